"""Runs the Python client with the protocol in tests/support/client_drivers.py."""

import json

import rtgp_client
from rtgp_client import AdaptiveHandler, Client, RtgpError

options, handler = json.loads(input()), None
rtgp_client.Client = lambda *values, **named: Client(*values, **{**named, "timeout_s": options["request_timeout_s"]})
response = None
while True:
    try:
        if handler is None:
            handler = AdaptiveHandler(options["link"], options["participant"], patience_s=options["retry_timeout_s"])
        if response:
            handler.addResponse(rt=response.pop("rt_s", None), **response)
        if response is not None and options["pauses"]:
            print("{}", flush=True)
        else:
            next(handler, None)
            print(json.dumps(handler.trial), flush=True)
    except RtgpError as error:
        print(json.dumps({"error": str(error)}), flush=True)
    response = json.loads(input())

"""Debian's Firefox, driven over WebDriver BiDi. Playwright's own protocol needs a patched build."""

import json
import shutil
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

from tests.support.pages import skip_or_fail
from tests.support.servers import wait_until


class Firefox:
    def __init__(self, connection):
        self._connection = connection
        self._send_command("session.new", capabilities={})
        self._context = self._send_command("browsingContext.create", type="tab")["context"]

    def navigate(self, url):
        self._send_command("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        expression = f"JSON.stringify(({expression}) ?? null)"
        reply = self._send_command(
            "script.evaluate", expression=expression, target={"context": self._context}, awaitPromise=False
        )
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def wait_for(self, expression):
        wait_until(lambda: self.evaluate(f"Boolean({expression})"), expression, timeout_s=60)

    def wait_for_selector(self, selector):
        self.wait_for(f"document.querySelector({json.dumps(selector)})")

    def press_key(self, key):
        """`key` is a character, or WebDriver's code point for a special key."""
        actions = [{"type": action_type, "value": key} for action_type in ("keyDown", "keyUp")]
        self._send_command(
            "input.performActions", context=self._context, actions=[{"type": "key", "id": "keys", "actions": actions}]
        )

    def _send_command(self, method, **parameters):
        self._connection.send(json.dumps({"id": 0, "method": method, "params": parameters}))
        reply = json.loads(self._connection.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]


@contextmanager
def open_firefox(profile_directory):
    executable_path = shutil.which("firefox-esr")
    if executable_path is None:
        skip_or_fail("needs firefox-esr on PATH")
    command = [executable_path, "--headless", "--profile", profile_directory, "--remote-debugging-port", "0"]
    address_file = profile_directory / "WebDriverBiDiServer.json"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: address_file.exists() and address_file.stat().st_size, "Firefox to start")
            port = json.loads(address_file.read_text())["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=120) as connection:
                yield Firefox(connection)
        finally:
            process.terminate()

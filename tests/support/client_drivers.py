"""One interface to the four clients, each in its own runtime, and a proxy that injects faults into their requests.

A driver in tests/clients/drivers reads one line of JSON options, joins, and prints the first trial. For each further
line, a response or null, it responds and prints the next trial; with the option `pauses`, a response prints `{}` and
does not ask for a trial. It prints a failure as `{"error": MESSAGE}`.
"""

import http.client
import json
import os
import shutil
import subprocess
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.pages import skip_or_fail
from tests.support.servers import ROOT

DRIVERS_DIRECTORY = ROOT / "tests" / "clients" / "drivers"


def find_program(name):
    return shutil.which(name) or skip_or_fail(f"needs {name}: install the Debian packages in .ci/run")


def create_octave_command(*arguments):
    options = ["--norc", "--no-history", "--quiet", "--path", ROOT / "clients" / "matlab"]
    return [find_program("octave-cli"), *options, *arguments]


def compile_csharp(output_path, *source_paths):
    """Compile `source_paths` with the C# client, and return the command that runs the program."""
    options = ["-warnaserror", "-r:System.Net.Http", f"-out:{output_path}"]
    client_path = ROOT / "clients" / "csharp" / "RtgpSession.cs"
    subprocess.run([find_program("mcs"), *options, client_path, *source_paths], check=True)
    return [find_program("mono"), output_path]


class Driver:
    """Subclasses implement `launch_client`, `send_response`, `read_trial`, `crash` and `read_storage`."""

    def start(self):
        """Join or resume, and return the first trial."""
        self.launch_client()
        return self.read_trial()

    def advance(self, **response):
        """Send `response`, if it has fields, and return the next trial."""
        self.send_response(**response)
        return self.read_trial()

    def restart(self):
        self.crash()
        return self.start()


class ProcessDriver(Driver):
    def __init__(self, options, command, directory, environment):
        self.options, self.directory = options, directory
        self._command, self._environment, self._process = command, {**os.environ, **environment}, None
        directory.mkdir()

    def launch_client(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(self._command, cwd=self.directory, env=self._environment, **pipes)
        self._write_line(self.options)

    def send_response(self, **response):
        self._write_line(response or None)

    def read_trial(self):
        watchdog = threading.Timer(90, self._process.kill)
        watchdog.start()
        line = self._process.stdout.readline()
        watchdog.cancel()
        return json.loads(line)

    def crash(self):
        if self._process:
            with self._process:
                self._process.kill()

    def list_files(self):
        return sorted(path for path in self.directory.rglob("*") if path.is_file())

    def read_storage(self):
        return "".join(path.read_text(encoding="utf-8") for path in self.list_files())

    def _write_line(self, value):
        self._process.stdin.write(json.dumps(value).encode() + b"\n")
        self._process.stdin.flush()


class BrowserDriver(Driver):
    def __init__(self, options, page, url):
        self.options, self._page, self._url = options, page, url

    def launch_client(self):
        self._page.goto(f"{self._url}/driver.html")
        self.send_response()

    def send_response(self, **response):
        script = "(values) => { window.result = null; advance(...values).then((trial) => (window.result = trial)) }"
        self._page.evaluate(script, [self.options, response or None])

    def read_trial(self):
        return self._page.wait_for_function("window.result", polling=10).json_value()

    def crash(self):
        self._page.goto("about:blank")

    def read_storage(self):
        return self._page.evaluate("JSON.stringify({ ...localStorage })")


class FaultProxy(ThreadingHTTPServer):
    """Forwards requests to `upstream_url`, and serves driver.html.

    `faults` maps a path's last segment to a list of functions. Each takes a `ProxiedRequest`, and handles one request.
    A request to `next` that carries a response counts as "response".
    """

    def __init__(self, upstream_url):
        super().__init__(("127.0.0.1", 0), ProxiedRequest)
        self.upstream_address, self.url = urlsplit(upstream_url).netloc, f"http://127.0.0.1:{self.server_port}"
        self.faults = {}
        self.requests = []
        self.has_failed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)

    def wait_for_failure(self):
        """Block until a request has met a fault or an unreachable server."""
        assert self.has_failed.wait(timeout=90)

    def clear_faults(self):
        self.faults.clear()
        self.has_failed.clear()


class ProxiedRequest(BaseHTTPRequestHandler):
    """A fault that sends no reply closes the connection."""

    def handle_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.cors_headers, segment = {}, self.path.rpartition("/")[2]
        self.server.requests.append((self.command, segment))
        faults = self.server.faults.get("response" if segment == "next" and b'"response"' in self.body else segment)
        with suppress(OSError, http.client.HTTPException):
            if self.path == "/driver.html":
                return self.send_reply(200, (DRIVERS_DIRECTORY / "driver.html").read_bytes(), "text/html")
            if not faults:
                return self.send_reply(*self.forward_request())
            faults.pop(0)(self)
        return self.server.has_failed.set()

    do_GET = do_OPTIONS = do_POST = do_PUT = handle_request

    def forward_request(self):
        """Return the server's status, body and media type."""
        prefixes = ("authorization", "content-type", "origin", "access-control-")
        headers = {name: value for name, value in self.headers.items() if name.lower().startswith(prefixes)}
        with closing(http.client.HTTPConnection(self.server.upstream_address)) as connection:
            connection.request(self.command, self.path, self.body, headers)
            reply = connection.getresponse()
            self.cors_headers = {name: value for name, value in reply.getheaders() if name.startswith(prefixes[-1])}
            return reply.status, reply.read(), reply.getheader("Content-Type")

    def send_reply(self, status, body, media_type="application/json", **headers):
        self.send_response_only(status)
        for header in {"Content-Type": media_type, "Content-Length": len(body), **self.cors_headers, **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

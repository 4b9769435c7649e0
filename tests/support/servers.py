"""Private servers on loopback, for tests and benchmarks: rtgp itself, a Postgres cluster and the reverse proxy."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
import psycopg

from rtgp_client import Client

KEY = "a-key-for-servers-on-loopback"
ROOT = Path(__file__).parents[2]


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition: Callable[[], object], what: str, timeout_s: float = 180) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out waiting for {what}")
        time.sleep(0.02)


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class LiveServer:
    """`rtgp serve` in `directory`. Use it in a `with` block; after `stop` or `kill`, `start` reuses the port."""

    def __init__(
        self,
        directory: Path,
        database: str | None = None,
        workers: int | None = 1,
        environment: dict[str, str] | None = None,
        command: Sequence[str | Path] = (sys.executable, "-m", "rtgp_cli", "serve"),
        key: str | None = KEY,
    ) -> None:
        self.directory, self.command, self.key = directory, command, key
        self.database = database or str(directory / "rtgp.db")
        self.url = ""
        self._log = directory / f"server-{uuid.uuid4().hex[:8]}.log"
        settings = {"RTGP_DATABASE": self.database, "RTGP_WORKERS": workers, "RTGP_API_KEY": key, "RTGP_PORT": "0"}
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("RTGP_")},
            **{name: str(value) for name, value in settings.items() if value},
            **(environment or {}),
        }

    def start(self, wait: bool = True) -> Self:
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.directory, env=self.environment, stdout=log, stderr=log
            )
        return self.wait() if wait else self

    def wait(self) -> Self:
        wait_until(lambda: "is serving at" in self.log or self.process.poll() is not None, "the server to start")
        ready = re.search(r"is serving at http://\S+:(\d+)", self.log)
        if not ready:
            raise RuntimeError(f"the server did not start:\n{self.log}")
        self.url, self.environment["RTGP_PORT"] = f"http://127.0.0.1:{ready[1]}", ready[1]
        return self

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def restart(self) -> None:
        self.kill()
        self.start()

    @property
    def log(self) -> str:
        return self._log.read_text()

    def client(self) -> Client:
        """With the researcher's key."""
        return Client(self.url, self.key)

    def descendants(self) -> list[psutil.Process]:
        return [each for each in psutil.Process(self.process.pid).children(recursive=True) if is_running(each)]

    def get_proposal_workers(self) -> list[psutil.Process]:
        """Return the fork server's children, except the analysis workers."""
        analysis_workers = self.get_analysis_workers()
        return [each for each in self.descendants() if each.ppid() != self.process.pid and each not in analysis_workers]

    def get_analysis_workers(self) -> list[psutil.Process]:
        niceness = min(psutil.Process(self.process.pid).nice() + 10, 19)
        return [each for each in self.descendants() if each.nice() >= niceness]

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()


def find_postgres_programs() -> Path | None:
    """Return the directory of `initdb`, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Postgres:
    """A cluster of its own in a temporary directory, with one user, `rtgp`, who logs in by password."""

    def __init__(self, fsync: bool = True) -> None:
        """Without `fsync` it starts and recovers faster, and still survives a crash of its own processes."""
        self._fsync = fsync
        programs = find_postgres_programs()
        if programs is None:
            raise FileNotFoundError("Postgres is not installed: apt-get install postgresql")
        self.programs, self.port, self.password = programs, find_free_port(), uuid.uuid4().hex
        self._directory = Path(tempfile.mkdtemp(prefix="rtgp-postgres-"))
        self._user = "postgres" if os.geteuid() == 0 else None  # Postgres refuses to run as root

    def __enter__(self) -> Self:
        (self._directory / "password").write_text(self.password)
        for path in (self._directory, self._directory / "password") if self._user else ():
            shutil.chown(path, self._user)
        self._run("initdb", "-Urtgp", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        shutil.rmtree(self._directory)

    def start(self) -> None:
        options = f"-p {self.port} -c fsync={self._fsync} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self) -> None:
        """As abruptly as a crash: the next start has to recover."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def get_pid(self) -> int:
        return int((self._directory / "data" / "postmaster.pid").read_text().split()[0])

    def forbid_writes(self) -> None:
        """Until the next start, every write to a file fails, as on a full disk. Linux only."""
        main = psutil.Process(self.get_pid())
        for process in (main, *main.children()):
            subprocess.run(["prlimit", "--fsize=0", f"--pid={process.pid}"], user=self._user, group=self._user)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://rtgp:{self.password}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement: str) -> None:
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def create_database(self) -> str:
        """The URL of a new, empty database."""
        name = f"rtgp_{uuid.uuid4().hex[:8]}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program: str, *arguments: str) -> None:
        command = [self.programs / program, *arguments, "-D", "data"]
        subprocess.run(
            command, cwd=self._directory, user=self._user, group=self._user, check=True, stdout=subprocess.DEVNULL
        )


class Proxy:
    """Caddy with the project's Caddyfile, on plain HTTP in front of the servers at `urls`."""

    def __init__(self, directory: Path, urls: Sequence[str], program: str = "caddy") -> None:
        self._directory, self._program, self._port = directory, program, find_free_port()
        self._upstreams = " ".join(url.removeprefix("http://") for url in urls)
        self.url = f"http://127.0.0.1:{self._port}"

    def __enter__(self) -> Self:
        config = self._directory / "Caddyfile"
        config.write_text((ROOT / "Caddyfile").read_text().replace("admin off", "admin off\ndefault_bind 127.0.0.1"))
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self._directory),
            "RTGP_DOMAIN": self.url,
            "RTGP_UPSTREAMS": f"to {self._upstreams}",
        }
        with (self._directory / "proxy.log").open("w") as log:
            self._process = subprocess.Popen([self._program, "run", "--config", config], env=environment, stderr=log)
        try:
            Client(self.url, patience_s=60).request("GET", "/healthz")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._process.terminate()
        self._process.wait()

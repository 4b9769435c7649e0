"""Running the server until it receives a signal to stop."""

import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rtgp_server.errors import ApiError
from rtgp_server.platforms import IS_WINDOWS, STOP_SIGNALS, get_uvicorn_loop
from rtgp_server.settings import Settings
from rtgp_server.workers.process import start_importing

if TYPE_CHECKING:
    from rtgp_server.services.container import Services

SHUTDOWN_TIMEOUT_S = 8
"""How long requests in progress have to finish; Docker waits 10 s."""


def serve(settings: Settings, on_ready: Callable[[Services, str], None]) -> None:
    """Serve until SIGINT, SIGTERM or SIGHUP. `on_ready` gets the services and the URL once requests are accepted."""
    with _bind_socket(settings.host, settings.port) as listener:
        with _forward_sighup_to_sigterm():
            start_importing()
        # Imported here, so that these load while the fork server loads torch.
        gc.disable()
        import uvicorn

        from rtgp_server.app import create_app
        from rtgp_server.services.container import Services
        from rtgp_server.storage.database import Database

        gc.freeze()
        gc.enable()
        # A trial releases the GIL dozens of times. During an export, each could wait for the default 5 ms.
        # Much shorter intervals cost throughput when many threads are waiting.
        sys.setswitchinterval(0.001)
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("rtgp_server").setLevel(settings.log_level.upper())
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"

        class Server(uvicorn.Server):
            async def startup(self, sockets: list[socket.socket] | None = None) -> None:
                await super().startup(sockets)
                print(f"rtgp is serving at {url}, with its data in {database}", flush=True)
                on_ready(services, url)

        with Database(settings.database, settings.database_password_file) as database:
            services = Services(settings, database)
            services.key.ensure_key()
            config = uvicorn.Config(
                create_app(services),
                log_config=None,
                access_log=False,  # it would print join tokens and participants' names
                ws="none",
                loop=get_uvicorn_loop(),
                # A proxy in another container has no fixed address. Its X-Forwarded-Proto keeps redirects on HTTPS,
                # and nothing depends on the client's address.
                forwarded_allow_ips="*",
                lifespan="on",
                timeout_keep_alive=130,  # longer than a proxy's idle timeout, and than the time between two trials
                timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
            )
            # Uvicorn raises the signal again after shutting down, which would skip closing the database.
            for signal_number in STOP_SIGNALS:
                signal.signal(signal_number, signal.SIG_IGN)
            Server(config).run([listener])


@contextmanager
def _forward_sighup_to_sigterm() -> Iterator[None]:
    """From the end of the block, handle SIGHUP like SIGTERM. Processes started within it ignore SIGHUP.

    A closing terminal signals the whole process group, and the workers must finish the requests in progress.
    """
    # Windows has no SIGHUP, and under `nohup` it is already ignored and stays so.
    should_forward = hasattr(signal, "SIGHUP") and signal.signal(signal.SIGHUP, signal.SIG_IGN) != signal.SIG_IGN
    yield
    if should_forward:
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def _bind_socket(host: str, port: int) -> socket.socket:
    """Bind the port before the slow part of starting. It refuses connections until the server listens."""
    try:
        family, socket_type, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, socket_type, protocol)
        if not IS_WINDOWS:  # there, the option would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise ApiError(f"cannot listen on {host}:{port}: {error.strerror}; choose another --host or --port") from None
    return listener

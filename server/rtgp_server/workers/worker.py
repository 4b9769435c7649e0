"""The server's handle on one worker process."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any, Self

import psutil

from rtgp.session.history import History
from rtgp_server.platforms import is_blocked
from rtgp_server.workers.history_transfer import HistoryEncoder
from rtgp_server.workers.process import CONTEXT, PRELOADED_MODULES, JobFailedError, run_job_loop

STALL_TIMEOUT_S = 5.0
"""A blocked process that has a job and uses no CPU time for this long is treated as hung."""
UNKNOWN_STATE_STALL_TIMEOUT_S = 30.0
"""The same, for a process that may only be waiting for a CPU."""
START_TIMEOUT_S = 600.0

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, niceness: int) -> None:
        self._connection, child_connection = CONTEXT.Pipe()
        self._child = CONTEXT.Process(
            target=run_job_loop, args=(child_connection, niceness, PRELOADED_MODULES), daemon=True
        )
        with child_connection:
            self._child.start()  # blocks until torch is loaded
        self._process = psutil.Process(self._child.pid)
        self._executor = ThreadPoolExecutor(max_workers=1)  # pipes block, and Windows cannot poll them
        self._encoder = HistoryEncoder()
        self.is_alive = True

    @classmethod
    async def start(cls, niceness: int, warm_up: str, on_exit: Callable[[], None]) -> Self:
        loop = asyncio.get_running_loop()
        worker = await _await_with_watchdog(
            loop.run_in_executor(None, cls, niceness), _find_fork_servers, START_TIMEOUT_S
        )
        try:
            await worker.run_job(warm_up, (), START_TIMEOUT_S)
        except BaseException:
            worker.close()
            raise

        def wait_for_exit() -> None:
            wait([worker._child.sentinel])
            worker.is_alive = False
            with suppress(RuntimeError):  # the event loop is closed
                loop.call_soon_threadsafe(on_exit)

        threading.Thread(target=wait_for_exit, daemon=True).start()
        return worker

    async def run_job(self, function_path: str, arguments: tuple[Any, ...], timeout_s: float, key: str = "") -> Any:
        """Run one job to completion, and kill the process if it hangs.

        Of a `History` among `arguments`, only the changes since the last one with the same `key` are sent.
        """
        clears_histories = self._encoder.is_empty
        encoded = [self._encoder.encode_history(key, each) if isinstance(each, History) else each for each in arguments]
        reply = asyncio.wrap_future(
            self._executor.submit(self._send_and_receive, function_path, encoded, clears_histories)
        )
        result, error = await _await_with_watchdog(reply, lambda: [self._process], timeout_s)
        if error:
            raise error
        return result

    def clear_histories(self) -> None:
        """The process drops its copies with its next job."""
        self._encoder = HistoryEncoder()

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            self._process.kill()
        self._executor.submit(self._connection.close)
        self._executor.shutdown(wait=False)

    def _send_and_receive(self, function_path: str, *payload: object) -> tuple[Any, Exception | None]:
        try:
            self._connection.send((function_path, *payload))
            result, error = self._connection.recv()
        except EOFError, OSError:
            self.is_alive = False
            return None, JobFailedError(f"worker process {self._child.pid} died while running {function_path}")
        return result, error


async def _await_with_watchdog[T](
    future: asyncio.Future[T], get_processes: Callable[[], list[psutil.Process]], timeout_s: float
) -> T:
    """Await `future`. Kill the processes that compute it if they stall or exceed `timeout_s`, which makes it fail."""
    deadline, cpu_s, poll_interval_s = time.monotonic() + timeout_s, None, STALL_TIMEOUT_S / 5
    progress_time = time.monotonic()
    while not (await asyncio.wait([future], timeout=min(poll_interval_s, timeout_s)))[0]:
        with suppress(psutil.NoSuchProcess):
            processes, poll_interval_s = get_processes(), STALL_TIMEOUT_S
            previous_cpu_s, cpu_s = cpu_s, sum(sum(process.cpu_times()[:2]) for process in processes)
            if cpu_s != previous_cpu_s:
                progress_time = time.monotonic()
            for process in processes:
                stalled = cpu_s == previous_cpu_s and is_blocked(process)
                if stalled is None:
                    stalled = time.monotonic() - progress_time >= UNKNOWN_STATE_STALL_TIMEOUT_S
                if stalled or time.monotonic() >= deadline:
                    log.warning("killing process %d, which stalled or exceeded %g s", process.pid, timeout_s)
                    process.kill()
    return future.result()


def _find_fork_servers() -> list[psutil.Process]:
    return [child for child in psutil.Process().children() if "multiprocessing.forkserver" in " ".join(child.cmdline())]

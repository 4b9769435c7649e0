"""The worker process: its start method, its job loop, and its termination when the server exits."""

import multiprocessing
import os
import pkgutil
import signal
import traceback
from importlib import import_module
from multiprocessing import forkserver
from multiprocessing.connection import Connection

from rtgp_server.platforms import can_fork, exit_with_parent, lower_priority
lazy from rtgp.design.errors import FieldError  # this module must load before the import of torch starts
lazy from rtgp_server.workers.history_transfer import HistoryDecoder, HistoryDelta

CONTEXT = multiprocessing.get_context("forkserver") if can_fork() else multiprocessing.get_context("spawn")
PRELOADED_MODULES: list[str] = []
"""What a worker has imported when it takes its first job: from the fork server, or else by itself."""


class JobFailedError(Exception):
    """A job raised an exception, or its worker process exited."""


def limit_to_one_thread() -> None:
    """Call before numpy or torch is imported. Small matrices gain nothing from threads, and sums keep their order."""
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"


def start_importing() -> None:
    """Start importing torch in the background, while this process loads the web server."""
    limit_to_one_thread()
    PRELOADED_MODULES[:] = ["rtgp_server.workers.preload"]
    if can_fork():
        # By default glibc returns each large temporary to the kernel, and page faults add a tenth to a proposal.
        os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(16 * 2**20))
        os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(64 * 2**20))
        forkserver.set_forkserver_preload(PRELOADED_MODULES)
        forkserver.ensure_running()


def run_job_loop(connection: Connection, niceness: int, preloaded_modules: list[str]) -> None:
    """Reply to each `(function_path, arguments, clears_histories)` with `(result, error)` until the pipe closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the process group; the server stops workers
    exit_with_parent()
    for name in preloaded_modules:
        import_module(name)
    lower_priority(niceness)
    decoder = HistoryDecoder()
    while True:
        try:
            function_path, arguments, clears_histories = connection.recv()
        except EOFError, OSError:
            return
        if clears_histories:
            decoder = HistoryDecoder()
        arguments = [decoder.decode_history(each) if isinstance(each, HistoryDelta) else each for each in arguments]
        try:
            connection.send((pkgutil.resolve_name(function_path)(*arguments), None))
        except FieldError as error:
            connection.send((None, error))
        except Exception:
            # As text: unpickling one of torch's errors would import torch.
            connection.send((None, JobFailedError(traceback.format_exc())))

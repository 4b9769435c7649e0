"""The code paths of Windows and macOS, run on Linux with their system calls replaced."""

import asyncio
import os
import socket
import sys
from asyncio.proactor_events import BaseProactorEventLoop
from pathlib import Path

import psutil
import pytest
import uvicorn

from rtgp_server import platforms
from rtgp_server.settings import Settings
from rtgp_server.workers import worker
from rtgp_server.workers.process import JobFailedError
from tests.support.api import ApiTestClient, get_json, simulate_trials
from tests.support.servers import ROOT, LiveServer, is_running, wait_until


@pytest.mark.parametrize(
    ("files", "cpu_count"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_the_default_worker_count_obeys_the_cpu_quota(tmp_path, monkeypatch, files, cpu_count):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(platforms, "_CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert (platforms.count_cpus(), Settings().workers) == (cpu_count, min(cpu_count, 4))
    monkeypatch.setattr(platforms, "IS_LINUX", False)
    assert Settings().workers == min(cpu_count, 2)


def test_windows_lowers_the_priority_class(monkeypatch):
    priorities = []
    monkeypatch.setattr(platforms, "IS_WINDOWS", True)
    monkeypatch.setattr(psutil.Process, "nice", lambda _, priority: priorities.append(priority))
    monkeypatch.setattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", "below normal", raising=False)
    monkeypatch.setattr(psutil, "IDLE_PRIORITY_CLASS", "idle", raising=False)
    for niceness in (0, 3, 13):
        platforms.lower_priority(niceness)
    assert priorities == ["below normal", "idle"]


def test_a_stalled_worker_is_killed_where_every_process_reports_that_it_is_running(monkeypatch):
    async def run_stalled_job():
        stalled_worker = await worker.Worker.start(0, "os.getpid", on_exit=lambda: None)
        monkeypatch.setattr(platforms, "IS_LINUX", False)
        monkeypatch.setattr(psutil.Process, "status", lambda _: psutil.STATUS_RUNNING)
        monkeypatch.setattr(worker, "STALL_TIMEOUT_S", 0.05)
        monkeypatch.setattr(worker, "UNKNOWN_STATE_STALL_TIMEOUT_S", 0.2)
        try:
            async with asyncio.timeout(60):
                await stalled_worker.run_job("time.sleep", (600,), timeout_s=600)
        finally:
            stalled_worker.close()

    with pytest.raises(JobFailedError, match="died"):
        asyncio.run(run_stalled_job())


class FailingProactor:
    """Its first two accepts fail, as after a client's reset, and the third succeeds."""

    def __init__(self):
        self.results = [OSError(64, "The specified network name is no longer available")] * 2 + [("socket", "address")]

    def set_loop(self, loop):
        self.loop = loop

    def select(self, timeout):
        return []

    def close(self):
        pass

    def accept(self, listener):
        future = self.loop.create_future()
        if self.results:
            result = self.results.pop(0)
            (future.set_exception if isinstance(result, OSError) else future.set_result)(result)
        return future


@pytest.mark.parametrize("is_default_loop", [True, False])
def test_a_failed_accept_closes_the_listener_only_in_the_default_windows_loop(monkeypatch, is_default_loop):
    monkeypatch.setattr(platforms, "IS_WINDOWS", True)
    monkeypatch.setattr(asyncio, "IocpProactor", FailingProactor, raising=False)
    monkeypatch.setattr(asyncio, "ProactorEventLoop", BaseProactorEventLoop, raising=False)
    create_loop = uvicorn.Config(None, loop=platforms.get_uvicorn_loop(), log_config=None).get_loop_factory()

    async def serve_one_connection(listener):
        loop, accepted = asyncio.get_running_loop(), []
        loop.set_exception_handler(lambda *_: None)
        loop._make_socket_transport = lambda connection, *_, **__: accepted.append(connection)
        async with await loop.create_server(asyncio.Protocol, sock=listener):
            while not accepted and listener.fileno() != -1:
                await asyncio.sleep(0)
            return accepted

    loop = BaseProactorEventLoop(FailingProactor()) if is_default_loop else create_loop()
    loop._stop_serving = lambda listener: [future.cancel() for future in loop._accept_futures.values()]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        accepted = asyncio.run(serve_one_connection(listener), loop_factory=lambda: loop)
    assert accepted == ([] if is_default_loop else ["socket"])


def test_spawned_workers_are_preloaded_and_replaced_and_exit_with_the_server(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("from rtgp_server import platforms\nplatforms.IS_LINUX = False\n")
    python_path = os.pathsep.join(map(str, [tmp_path, ROOT / "server", *sys.path]))
    with LiveServer(tmp_path, environment={"PYTHONPATH": python_path}) as server, ApiTestClient(server) as api:

        def list_workers():
            return [process for process in server.descendants() if "--multiprocessing-fork" in process.cmdline()]

        workers = list_workers()
        assert len(workers) >= 2
        assert all("libtorch" in Path(f"/proc/{process.pid}/maps").read_text() for process in workers)
        session = api.session()
        get_json(session.add(simulate_trials(10)), 201)
        assert session.step()["source"] == "model"
        workers[0].kill()
        wait_until(lambda: set(list_workers()) - set(workers), "a replacement worker")
        workers = list_workers()
        server.kill()
        wait_until(lambda: not any(map(is_running, workers)), "the workers to exit")

"""The pool, on jobs from the standard library."""

import asyncio
import os
import signal
import time

import psutil
import pytest

from rtgp_server.api.limits import MAX_WAITING_JOBS_PER_KEY
from rtgp_server.errors import TooManyRequestsError
from rtgp_server.workers import overload, worker
from rtgp_server.workers.pool import WorkerPool
from rtgp_server.workers.process import JobFailedError


def with_pool(size, timeout_s=60, **options):
    def decorate(test):
        async def run_test(tmp_path, monkeypatch):
            pool = WorkerPool(size, timeout_s, **options)
            async with asyncio.timeout(120), pool.run_workers():
                await test(pool, WorkerBlocker(tmp_path), monkeypatch)

        return lambda tmp_path, monkeypatch: asyncio.run(run_test(tmp_path, monkeypatch))

    return decorate


class WorkerBlocker:
    """Blocks workers until `release` is called, independently of the machine's speed."""

    def __init__(self, directory):
        self.directory = directory

    async def block_worker(self, pool, key):
        code = f"import os, time\nwhile not os.path.exists({str(self.directory / 'released')!r}): time.sleep(0.001)"
        task = asyncio.create_task(pool.run_job("builtins.exec", code, affinity_key=key))
        await asyncio.sleep(0)
        return task

    def release(self):
        (self.directory / "released").touch()


def warm_up():
    os.environ["WARM"] = "yes"


@with_pool(2, niceness=3)
async def test_a_key_has_affinity_to_one_worker(pool, blocker, monkeypatch):
    pids = [await pool.run_job("os.getpid", affinity_key=key) for key in "abab"]
    assert pids[:2] == pids[2:]
    assert len({os.getpid(), *pids}) == 3
    assert psutil.Process(pids[0]).nice() == min(psutil.Process().nice() + 3, 19)


@with_pool(2, warm_up="tests.server.workers.test_pool.warm_up")
async def test_a_worker_runs_its_warm_up_before_it_counts_as_idle(pool, blocker, monkeypatch):
    assert pool.idle_count == 2
    with pytest.raises(JobFailedError):
        await pool.run_job("os._exit", 1, affinity_key="a")
    while pool.idle_count < 2:
        await asyncio.sleep(0.01)
    assert [await pool.run_job("os.getenv", "WARM", affinity_key=key) for key in "ab"] == ["yes", "yes"]


@with_pool(2)
async def test_one_key_cannot_occupy_every_worker(pool, blocker, monkeypatch):
    blocking_tasks = [await blocker.block_worker(pool, "busy") for _ in range(1 + MAX_WAITING_JOBS_PER_KEY)]
    with pytest.raises(TooManyRequestsError):
        await pool.run_job("os.getpid", affinity_key="busy")
    assert [await pool.run_job("math.sqrt", 4, affinity_key=key) for key in "abc"] == [2, 2, 2]
    blocker.release()
    await asyncio.gather(*blocking_tasks)


@with_pool(1)
async def test_prefetch_jobs_run_last_and_stale_jobs_never_run(pool, blocker, monkeypatch):
    def create_logging_job(name):
        return "builtins.exec", f"print({name!r}, file=open({str(blocker.directory / 'ran')!r}, 'a'), flush=True)"

    for key in "ab":
        await pool.run_job("os.getpid", affinity_key=key)
    blocking_task = await blocker.block_worker(pool, "slow")
    pool.submit_prefetch_job(*create_logging_job("prefetch"), affinity_key="a")
    pool.submit_prefetch_job(*create_logging_job("superseded prefetch"), affinity_key="b")
    proposal = asyncio.create_task(pool.run_job(*create_logging_job("proposal"), affinity_key="b"))
    cancelled = asyncio.create_task(pool.run_job(*create_logging_job("cancelled"), affinity_key="c"))
    with pytest.raises(TimeoutError):
        await pool.run_job(*create_logging_job("expired"), affinity_key="d", start_by=time.monotonic() + 0.05)
    cancelled.cancel()
    blocking_task.cancel()
    blocker.release()
    await proposal
    await asyncio.sleep(0.05)
    await pool.run_job("os.getpid", affinity_key="e")
    assert (blocker.directory / "ran").read_text().splitlines() == ["proposal", "prefetch"]
    assert pool.restart_count == 0


@with_pool(1)
async def test_a_job_that_cannot_start_by_its_deadline_is_rejected_immediately(pool, blocker, monkeypatch):
    for _ in range(2):
        await pool.run_job("time.sleep", 0.1, affinity_key="a")
    blocking_tasks = [await blocker.block_worker(pool, str(key)) for key in range(30)]
    rejected_task = asyncio.create_task(pool.run_job("os.getpid", affinity_key="b", start_by=time.monotonic() + 2))
    await asyncio.sleep(0)
    assert isinstance(rejected_task.exception(), TimeoutError)
    blocker.release()
    await asyncio.gather(*blocking_tasks)


@with_pool(1)
async def test_economy_arguments_apply_only_while_a_queue_has_formed(pool, blocker, monkeypatch):
    def submit_job(key):
        return asyncio.create_task(pool.run_job("builtins.str", "full", affinity_key=key, economy_arguments=("less",)))

    assert await submit_job("a") == "full"
    await blocker.block_worker(pool, "slow")
    tasks = [submit_job(key) for key in "abc"]
    await asyncio.sleep(2 * overload.OVERLOAD_WAIT_S)
    blocker.release()
    assert await asyncio.gather(*tasks) == ["less", "less", "full"]


@with_pool(2)
async def test_a_long_job_does_not_hold_up_the_keys_that_share_its_worker(pool, blocker, monkeypatch):
    pids = {key: await pool.run_job("os.getpid", affinity_key=key) for key in "abc"}
    assert pids["a"] == pids["c"]
    blocking_task = await blocker.block_worker(pool, "a")
    assert await pool.run_job("os.getpid", affinity_key="c") == pids["b"]
    blocker.release()
    await blocking_task


@with_pool(1)
async def test_a_failed_job_keeps_its_worker_and_a_dead_worker_is_replaced(pool, blocker, monkeypatch):
    pid = await pool.run_job("os.getpid", affinity_key="a")
    with pytest.raises(JobFailedError, match="ValueError"):
        await pool.run_job("math.sqrt", -1, affinity_key="a")
    assert await pool.run_job("os.getpid", affinity_key="a") == pid
    with pytest.raises(JobFailedError, match="died"):
        await pool.run_job("os.kill", pid, signal.SIGKILL, affinity_key="a")
    assert await pool.run_job("os.getpid", affinity_key="a") != pid


@with_pool(1)
async def test_a_stalled_worker_is_killed(pool, blocker, monkeypatch):
    monkeypatch.setattr(worker, "STALL_TIMEOUT_S", 0.2)
    with pytest.raises(JobFailedError):
        await pool.run_job("time.sleep", 600, affinity_key="a")
    monkeypatch.undo()
    assert await pool.run_job("math.sqrt", 4, affinity_key="a") == 2


@with_pool(1, timeout_s=0.3)
async def test_a_busy_worker_is_killed_after_the_timeout(pool, blocker, monkeypatch):
    with pytest.raises(JobFailedError):
        await pool.run_job("builtins.exec", "while True: pass", affinity_key="a")

import asyncio
import os
from pathlib import Path

from rtgp_server.workers.pool import WorkerPool
from rtgp_server.workers.registry import Job


def write_pid_file():
    Path(f"{os.getpid()}.pid").touch()


def test_a_broadcast_job_runs_on_every_worker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def broadcast():
        pool = WorkerPool(2, timeout_s=60)
        async with pool.run_workers(), asyncio.timeout(120):
            pool.broadcast_job(f"{__name__}:write_pid_file")
            while len(list(tmp_path.glob("*.pid"))) < 2:
                await asyncio.sleep(0.01)
            assert await pool.run_job(Job.CLEAR_FIT_CACHE, affinity_key="test") is None

    asyncio.run(broadcast())

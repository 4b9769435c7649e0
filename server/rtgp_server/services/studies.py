"""Fitting an experiment's sessions as one study, in the background and with progress."""

import asyncio
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from cachetools import TTLCache
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from rtgp.design.errors import FieldError
from rtgp.design.study_results import validate_study
from rtgp_server.errors import ConflictError, ServiceUnavailableError
from rtgp_server.services.background import Refresher
from rtgp_server.storage import studies
from rtgp_server.storage.database import Database
from rtgp_server.storage.studies import FileName, StudyFile, StudySelection, StudyVersion
from rtgp_server.storage.tables import get_utc_now
from rtgp_server.workers.pool import WorkerPool
from rtgp_server.workers.process import JobFailedError
from rtgp_server.workers.registry import Job

NICENESS = 15
SESSIONS_PER_JOB_TIMEOUT = 100
"""A study's timeout is that of one job for every so many sessions."""
RUNNING_REFRESH_INTERVAL = timedelta(minutes=2)
"""How old a result may get, on the dashboard, while only running sessions change."""
RETRY_DELAY_S = 60
FAILURE_MESSAGE = "the study's fit failed; the server's log has the cause"


class FitProgress(BaseModel):
    done_count: int
    total_count: int


class StudyStatus(BaseModel):
    computed_at: datetime | None
    """Of the stored result, which may be outdated."""
    problem: str | None
    """Why there is no result."""
    is_updating: bool
    progress: FitProgress | None
    """The people who are fitted so far, and their total. Null while the population is fitted."""


class StudyBuilder:
    def __init__(self, database: Database, job_timeout_s: float) -> None:
        self._database, self._job_timeout_s = database, job_timeout_s
        self._refresher = Refresher(self._build_result, "the study's result")
        self._fit_lock = asyncio.Lock()
        self._progress_files: dict[str, Path] = {}
        self._failed_versions: TTLCache[str, StudyVersion] = TTLCache(1024, RETRY_DELAY_S)

    async def get_file(self, experiment_id: str, name: FileName) -> bytes:
        """Return a file of the result for the current data, waiting for a fit if necessary."""
        requested_at = get_utc_now()
        selection, stored = await self._load_state(experiment_id)
        if stored is None or stored.version != selection.version:
            await asyncio.shield(self._refresher.request_update(experiment_id))
            stored = await self._find_file(experiment_id, "problem.txt")
            if stored is None or (stored.version != selection.version and stored.computed_at < requested_at):
                raise ServiceUnavailableError(f"a session was deleted during the fit, or {FAILURE_MESSAGE}")
        return await self.get_stored_file(experiment_id, name)

    async def get_stored_file(self, experiment_id: str, name: FileName) -> bytes:
        """Return a file of the latest result, even an outdated one."""
        if file := await self._find_file(experiment_id, name):
            return file.content
        problem = await self._find_file(experiment_id, "problem.txt")
        raise ConflictError(
            f"the study has no result: {problem.content.decode() if problem else 'it is not fitted yet'}"
        )

    async def get_status(self, experiment_id: str) -> StudyStatus:
        """Return at once, and start a fit if the stored result is outdated."""
        selection, stored = await self._load_state(experiment_id)
        has_failed = self._failed_versions.get(experiment_id) == selection.version
        if not (has_failed or self._refresher.is_updating(experiment_id)) and _needs_refresh(stored, selection.version):
            self._refresher.request_update(experiment_id)
        return StudyStatus(
            computed_at=stored.computed_at if stored else None,
            problem=FAILURE_MESSAGE if has_failed else (stored.content.decode() or None) if stored else None,
            is_updating=self._refresher.is_updating(experiment_id),
            progress=self._read_progress(experiment_id),
        )

    async def _build_result(self, experiment_id: str) -> None:
        async with self._fit_lock:
            selection, stored = await self._load_state(experiment_id)
            if selection.version in (stored and stored.version, self._failed_versions.get(experiment_id)):
                return
            try:
                files = await self._render_files(selection)
            except FieldError as error:
                files = {"problem.txt": str(error).encode()}
            except JobFailedError:
                self._failed_versions[experiment_id] = selection.version
                return
            await run_in_threadpool(studies.store_study_files, self._database, selection, files)

    async def _render_files(self, selection: StudySelection) -> dict[FileName, bytes]:
        """A process of its own keeps this long job from delaying estimates, and frees its memory afterwards."""
        sessions, notes = await run_in_threadpool(studies.load_study_sessions, self._database, selection)
        validate_study(sessions)
        pool = WorkerPool(1, self._job_timeout_s * (1 + len(sessions) / SESSIONS_PER_JOB_TIMEOUT), NICENESS)
        with TemporaryDirectory(prefix="rtgp-study-", ignore_cleanup_errors=True) as directory:
            progress_file = self._progress_files[selection.experiment_id] = Path(directory, "progress")
            try:
                async with pool.run_workers():
                    files: dict[FileName, bytes] = await pool.run_job(
                        Job.RENDER_STUDY, selection.experiment, sessions, notes, progress_file, affinity_key="study"
                    )
            finally:
                del self._progress_files[selection.experiment_id]
        return files

    def _read_progress(self, experiment_id: str) -> FitProgress | None:
        with suppress(KeyError, OSError, ValueError):  # no fit, no file yet, or a write in progress
            done_count, total_count = map(int, self._progress_files[experiment_id].read_text().split())
            return FitProgress(done_count=done_count, total_count=total_count)
        return None

    async def _load_state(self, experiment_id: str) -> tuple[StudySelection, StudyFile | None]:
        selection = await run_in_threadpool(studies.select_study_sessions, self._database, experiment_id)
        return selection, await self._find_file(experiment_id, "problem.txt")

    async def _find_file(self, experiment_id: str, name: FileName) -> StudyFile | None:
        return await run_in_threadpool(studies.find_study_file, self._database, experiment_id, name)


def _needs_refresh(stored: StudyFile | None, version: StudyVersion) -> bool:
    if stored is None or stored.version.finished != version.finished:
        return True
    return stored.version != version and abs(get_utc_now() - stored.computed_at) > RUNNING_REFRESH_INTERVAL

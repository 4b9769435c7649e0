"""Routes that download files. Tables of sessions stream, so that neither memory nor the first byte waits for all."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import quote

from anyio import from_thread
from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from rtgp.design.results import Estimate
from rtgp.session.history import History
from rtgp_server.api.dependencies import ServicesDep, StaffExperimentDep, StaffSessionDep
from rtgp_server.exports.rows import FitFailedError, iterate_estimates_csv, iterate_trials_csv
from rtgp_server.services.container import Services
from rtgp_server.storage.sessions import StoredSession, get_session_definition, list_sessions
from rtgp_server.storage.studies import DownloadName
from rtgp_server.workers.process import JobFailedError
from rtgp_server.workers.registry import Job

_CSV_RESPONSES: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}
router = APIRouter(tags=["exports"], default_response_class=StreamingResponse, responses=_CSV_RESPONSES)


@router.get("/v1/sessions/{session_id}/trials.csv")
def export_session_trials(server: ServicesDep, session: StaffSessionDep) -> StreamingResponse:
    """A row for each finished trial of the session."""
    experiment = get_session_definition(server.database, session)
    return _create_download_response(
        iterate_trials_csv(server.database, experiment, [session]), f"{session.participant} trials"
    )


@router.get("/v1/experiments/{experiment_id}/trials.csv")
def export_experiment_trials(server: ServicesDep, stored: StaffExperimentDep) -> StreamingResponse:
    """A row for each finished trial of every session."""
    chunks = iterate_trials_csv(server.database, stored.experiment, list_sessions(server.database, stored.id))
    return _create_download_response(chunks, f"{stored.experiment.name} trials")


@router.get("/v1/sessions/{session_id}/estimates.csv")
def export_session_estimate(
    server: ServicesDep, session: StaffSessionDep, along: str | None = None
) -> StreamingResponse:
    """The session's estimate as one row."""
    experiment = get_session_definition(server.database, session)
    chunks = iterate_estimates_csv(server.database, experiment, [session], partial(_estimate_in_worker, server), along)
    return _create_download_response(chunks, f"{session.participant} estimates")


@router.get("/v1/experiments/{experiment_id}/estimates.csv")
def export_experiment_estimates(server: ServicesDep, stored: StaffExperimentDep) -> StreamingResponse:
    """A row for each session, with its estimate."""
    sessions = list_sessions(server.database, stored.id)
    chunks = iterate_estimates_csv(server.database, stored.experiment, sessions, partial(_estimate_in_worker, server))
    return _create_download_response(chunks, f"{stored.experiment.name} estimates")


@router.get(
    "/v1/experiments/{experiment_id}/study/{name}",
    responses={200: {"content": {"text/html": {"schema": {"type": "string"}}}}},
)
async def export_study_file(server: ServicesDep, stored: StaffExperimentDep, name: DownloadName) -> StreamingResponse:
    """The study's report, or one of its tidy tables. It waits for a fit if the data have changed."""
    stem, _, extension = name.partition(".")
    content = await server.studies.get_file(stored.id, name)
    return _create_download_response(iter([content]), f"{stored.experiment.name} {stem}", extension)


def _estimate_in_worker(server: Services, session: StoredSession, history: History, along: str | None) -> Estimate:
    """Called in the thread that iterates the response body. The pool belongs to the event loop."""
    run_job = partial(server.analysis_pool.run_job, Job.ESTIMATE, history, None, along, affinity_key=session.id)
    try:
        estimate: Estimate = from_thread.run(run_job)
    except JobFailedError:
        raise FitFailedError("the fit failed; the server's log has the cause") from None
    return estimate


def _create_download_response(chunks: Iterator[bytes], title: str, extension: str = "csv") -> StreamingResponse:
    name = re.sub(r"\W+", "_", title).strip("_")[-80:]  # `title` may hold a participant's input
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}.{extension}",
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(chunks, media_type=f"text/{extension}", headers=headers)

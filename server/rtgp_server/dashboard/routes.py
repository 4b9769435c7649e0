"""Sign-in, and the data of the dashboard's pages. All other actions on those pages use the API's ordinary routes."""

from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from rtgp.design.config_files import ExperimentFileError
from rtgp.design.experiment import Experiment
from rtgp.design.pool_directories import is_stimulus_name
from rtgp.design.results import QualityWarning
from rtgp.design.types import FrozenModel
from rtgp.session.log import EndReason, LoggedTrial
from rtgp_server.api.dependencies import (
    REQUIRE_RESEARCHER,
    REQUIRE_STAFF,
    ServicesDep,
    StaffExperimentDep,
    StaffScopeDep,
    StaffSessionSummaryDep,
    TokenDep,
)
from rtgp_server.api.media import MediaContents
from rtgp_server.api.results import LevelQuery, ProbabilityQuery
from rtgp_server.auth.keys import SignIn
from rtgp_server.dashboard.quality_warnings import get_quality_warnings
from rtgp_server.participant.pool_files import needs_media, validate_media
from rtgp_server.services.studies import StudyStatus
from rtgp_server.storage import dashboard as queries
from rtgp_server.storage.database import Database
from rtgp_server.storage.estimates import Headline, get_headlines
from rtgp_server.storage.experiments import StoredExperiment, create_experiment
from rtgp_server.storage.history import iterate_trials, load_history
from rtgp_server.storage.sessions import SessionSummary, list_session_summaries
from rtgp_server.workers.registry import Job

TRIALS_PER_PAGE = 20


class ExperimentText(FrozenModel):
    text: str
    """TOML or JSON."""
    media: MediaContents | None = None
    """The files of the pool, by name, in base64; null if another program presents them."""


class SessionProgress(BaseModel):
    id: str
    participant: str
    person_id: str | None
    visit: int | None
    group: str | None
    condition: str | None
    exclusion_reason: str | None
    max_trials: int | None
    finished_trials: int
    counted_trials: int
    revision: int
    end_reason: EndReason | None
    updated_at: datetime


class SessionRow(SessionProgress):
    flags: list[QualityWarning] | None
    """Null until they are computed; repeat the request."""
    estimate: Headline | None
    is_estimate_pending: bool = False


class SessionPage(BaseModel):
    session: SessionProgress
    flags: list[QualityWarning]
    trials: list[LoggedTrial]


router = APIRouter(prefix="/v1/dashboard", tags=["dashboard"], dependencies=[REQUIRE_STAFF])


@router.post("/sign-ins", status_code=201)
def create_sign_in(server: ServicesDep, token: TokenDep, response: Response) -> SignIn:
    """Exchange a key for a token that expires and can be revoked."""
    response.headers["Cache-Control"] = "no-store"
    return server.key.create_sign_in(token)


@router.delete("/sign-ins/current", status_code=204)
def revoke_sign_in(server: ServicesDep, token: TokenDep) -> None:
    """Revoke the sign-in token that this request carries."""
    server.key.revoke_sign_in(token)


@router.get("/experiments")
def list_experiment_rows(server: ServicesDep, scope: StaffScopeDep) -> list[queries.ExperimentRow]:
    """Every experiment that the key is for, with its session count, newest first."""
    return [row for row in queries.list_experiment_rows(server.database) if scope in (None, row.id)]


@router.post("/experiments", status_code=201, response_model=StoredExperiment, dependencies=[REQUIRE_RESEARCHER])
def create_experiment_from_text(server: ServicesDep, file: ExperimentText) -> StoredExperiment | JSONResponse:
    """Create an experiment from the text of its file. A 422 response lists `problems`, each with its line."""
    try:
        experiment = Experiment.from_text(file.text, list_directory=lambda _: file.media or {})
    except ExperimentFileError as error:
        return JSONResponse({"detail": str(error), "problems": list(map(asdict, error.problems))}, 422)
    contents = {name: content for name, content in (file.media or {}).items() if is_stimulus_name(name)}
    has_media = contents or (file.media is not None and needs_media(experiment))
    files = validate_media(experiment, contents) if has_media else []
    return create_experiment(server.database, experiment, media_files=files)


@router.get("/experiments/{experiment_id}/sessions")
async def list_session_rows(server: ServicesDep, experiment: StaffExperimentDep) -> list[SessionRow]:
    """Every session with its progress, stored estimate and warnings, newest first."""
    rows = await run_in_threadpool(_load_session_rows, server.database, experiment.id)
    for session, row in rows:
        row.is_estimate_pending = bool(row.end_reason) and not row.estimate and not server.estimates.has_failed(session)
    if any(row.is_estimate_pending for _, row in rows):
        server.estimates.refresh(experiment.id)
    return [row for _, row in rows]


def _load_session_rows(database: Database, experiment_id: str) -> list[tuple[SessionSummary, SessionRow]]:
    sessions = list_session_summaries(database, experiment_id)[::-1]
    warnings, headlines = get_quality_warnings(database, sessions), get_headlines(database, experiment_id)
    rows = []
    for session in sessions:
        flags, headline = warnings.get(session.id), headlines.get(session.id)
        if flags is not None and headline:
            flags = list({flag.label: flag for flag in [*flags, *headline.warnings]}.values())
        rows.append((session, SessionRow(**vars(session), flags=flags, estimate=headline)))
    return rows


@router.get("/experiments/{experiment_id}/study")
async def get_study_status(server: ServicesDep, experiment: StaffExperimentDep) -> StudyStatus:
    """Whether the study has a result, and the progress of its fit, which this starts if the result is outdated."""
    return await server.studies.get_status(experiment.id)


@router.get("/experiments/{experiment_id}/results")
async def get_study_results(server: ServicesDep, experiment: StaffExperimentDep) -> Response:
    """The study's latest result as text, figures and tables."""
    return Response(await server.studies.get_stored_file(experiment.id, "results.json"), media_type="application/json")


@router.get("/sessions/{session_id}", response_model_exclude={"trials": {"__all__": {"metadata"}}})
def get_session_page(
    server: ServicesDep,
    session: StaffSessionSummaryDep,
    before: Annotated[int | None, Query(ge=1)] = None,
) -> SessionPage:
    """A session's progress and quality warnings, and the page of trials before the index `before`, without metadata."""
    stop = min(before or session.next_index, session.next_index)
    return SessionPage(
        session=SessionProgress(**vars(session)),
        flags=get_quality_warnings(server.database, [session])[session.id],
        trials=queries.list_trials_without_metadata(server.database, session.id, stop - TRIALS_PER_PAGE, stop),
    )


@router.get("/sessions/{session_id}/trial-metadata")
def get_trial_metadata(
    server: ServicesDep, session: StaffSessionSummaryDep, start: Annotated[int, Query(ge=0)] = 0
) -> dict[int, dict[str, Any]]:
    """The metadata of the finished trials in the page that begins at the index `start`, by index."""
    truncated = session.model_copy(update={"next_index": min(start + TRIALS_PER_PAGE, session.next_index)})
    return {trial.index: trial.metadata for trial in iterate_trials(server.database, truncated, start) if trial.outcome}


@router.get("/sessions/{session_id}/results")
async def get_results(
    server: ServicesDep, session: StaffSessionSummaryDep, probability: ProbabilityQuery = None, level: LevelQuery = None
) -> Response:
    """The session's estimate, figures and tables."""
    results_json = await _run_render_job(server, session, Job.RENDER_RESULTS, probability, level)
    return Response(results_json, media_type="application/json")


@router.get("/sessions/{session_id}/report.html", response_class=HTMLResponse)
async def get_report(
    server: ServicesDep, session: StaffSessionSummaryDep, probability: ProbabilityQuery = None, level: LevelQuery = None
) -> HTMLResponse:
    """The session's results as a self-contained HTML file."""
    page = await _run_render_job(server, session, Job.RENDER_REPORT, probability, level, session.participant)
    return HTMLResponse(page, headers={"Content-Disposition": f'attachment; filename="report-{session.id}.html"'})


async def _run_render_job(server: ServicesDep, session: SessionSummary, job: Job, *arguments: object) -> str:
    history = await run_in_threadpool(load_history, server.database, session)
    waits_s = await run_in_threadpool(queries.get_proposal_durations_s, server.database, session.id)
    # All rendering has one affinity key, so it occupies at most one worker and leaves the others for estimates.
    text: str = await server.analysis_pool.run_job(job, history, waits_s, *arguments, affinity_key="dashboard")
    return text

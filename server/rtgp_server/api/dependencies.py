"""Authorization. Each dependency checks the bearer token, then returns the resource that the path identifies.

The researcher's key authorizes every route. An experiment's key authorizes running and watching that experiment; both
are staff. A dashboard sign-in authorizes what its key does, except creating a sign-in. A join token or personal token
authorizes starting sessions in its experiment. A session's token authorizes running that session.
"""

from typing import Annotated

from fastapi import Depends, Path, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.concurrency import run_in_threadpool

from rtgp_server.auth.tokens import PERSONAL_TOKEN_PREFIX
from rtgp_server.errors import ApiError, ForbiddenError, SessionDeletedError, UnauthorizedError
from rtgp_server.services.container import Services
from rtgp_server.storage.erasure import is_deleted_token
from rtgp_server.storage.experiments import StoredExperiment, get_definition, get_experiment
from rtgp_server.storage.people import Joiner, resolve_link_token
from rtgp_server.storage.sessions import (
    StoredSession,
    TimedSession,
    find_by_token,
    get_session,
    get_session_without_metadata,
)

Id = Annotated[str, Path(pattern=r"^[^\x00]*$")]
_bearer = HTTPBearer(
    auto_error=False, description="A key, a sign-in's token, a join token, a personal token or a session's token"
)


async def _get_services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _get_bearer_token(credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> str:
    if credentials is None:
        raise UnauthorizedError("send the header `Authorization: Bearer TOKEN`")
    return credentials.credentials


ServicesDep = Annotated[Services, Depends(_get_services)]
TokenDep = Annotated[str, Depends(_get_bearer_token)]


def _create_rejection(server: Services, token: str) -> ApiError:
    database = server.database
    if find_by_token(database, token) or resolve_link_token(database, token) or server.key.find_experiment_id(token):
        return ForbiddenError("this token does not authorize this route for this id")
    return UnauthorizedError("the bearer token is unknown, expired or revoked")


def require_researcher(server: ServicesDep, token: TokenDep) -> None:
    if not server.key.accepts_token(token):
        raise _create_rejection(server, token)


def _get_staff_scope(server: ServicesDep, token: TokenDep) -> str | None:
    if server.key.accepts_token(token):
        return None
    if experiment_id := server.key.find_experiment_id(token):
        return experiment_id
    raise _create_rejection(server, token)


def _get_researcher_experiment(server: ServicesDep, token: TokenDep, experiment_id: Id) -> StoredExperiment:
    require_researcher(server, token)
    return get_experiment(server.database, experiment_id)


def _get_staff_experiment(server: ServicesDep, token: TokenDep, experiment_id: Id) -> StoredExperiment:
    if _get_staff_scope(server, token) not in (None, experiment_id):
        raise _create_rejection(server, token)
    return get_experiment(server.database, experiment_id)


def _get_joiner(server: ServicesDep, token: TokenDep, experiment_id: Id) -> Joiner:
    link = resolve_link_token(server.database, token)
    if link and link.experiment.id == experiment_id:
        return link
    if token.startswith(PERSONAL_TOKEN_PREFIX) and is_deleted_token(server.database, token):
        raise SessionDeletedError("this participant has been deleted")
    return Joiner(_get_staff_experiment(server, token, experiment_id), has_key=True)


def _get_researcher_session(server: ServicesDep, token: TokenDep, session_id: Id) -> StoredSession:
    require_researcher(server, token)
    return get_session(server.database, session_id)


def _get_staff_session_summary(server: ServicesDep, token: TokenDep, session_id: Id) -> TimedSession:
    scope = _get_staff_scope(server, token)
    session = get_session_without_metadata(server.database, session_id)
    if scope not in (None, session.experiment_id):
        raise _create_rejection(server, token)
    return session


def _get_staff_session(server: ServicesDep, token: TokenDep, session_id: Id) -> StoredSession:
    return get_session(server.database, _get_staff_session_summary(server, token, session_id).id)


async def _get_participant_session(server: ServicesDep, token: TokenDep, session_id: Id) -> StoredSession:
    database = server.database
    # This runs for every trial. A SQLite read never waits for a writer, and is faster than dispatching to a thread.
    if database.file:
        session = find_by_token(database, token)
    else:
        session = await run_in_threadpool(find_by_token, database, token)
    if session and session.id == session_id:
        return session
    return await run_in_threadpool(_get_staff_session, server, token, session_id)


def _get_estimate_session(server: ServicesDep, token: TokenDep, session: ParticipantSessionDep) -> StoredSession:
    if not get_definition(server.database, session.experiment_id).participants.show_estimate:
        _get_staff_scope(server, token)
    return session


REQUIRE_RESEARCHER = Depends(require_researcher)
REQUIRE_STAFF = Depends(_get_staff_scope)
StaffScopeDep = Annotated[str | None, REQUIRE_STAFF]
"""The id of the only experiment that the key is for; None for the researcher's key."""
ResearcherExperimentDep = Annotated[StoredExperiment, Depends(_get_researcher_experiment)]
"""For the researcher only."""
StaffExperimentDep = Annotated[StoredExperiment, Depends(_get_staff_experiment)]
"""Also for the experiment's key."""
JoinerDep = Annotated[Joiner, Depends(_get_joiner)]
"""Also for the experiment's join token and personal tokens."""
ResearcherSessionDep = Annotated[StoredSession, Depends(_get_researcher_session)]
"""For the researcher only."""
StaffSessionDep = Annotated[StoredSession, Depends(_get_staff_session)]
"""Also for the experiment's key."""
StaffSessionSummaryDep = Annotated[TimedSession, Depends(_get_staff_session_summary)]
"""The same, without reading the session's metadata."""
ParticipantSessionDep = Annotated[StoredSession, Depends(_get_participant_session)]
"""Also for the session's token."""
EstimateSessionDep = Annotated[StoredSession, Depends(_get_estimate_session)]
"""Also for the session's token, if the experiment shows participants their estimates."""

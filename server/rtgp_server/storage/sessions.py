"""Stored sessions: finding, updating and ending them."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from rtgp.design.experiment import Experiment
from rtgp.design.sections import Stop
from rtgp.session.log import EndReason
from rtgp_server.auth import tokens
from rtgp_server.errors import NotFoundError
from rtgp_server.storage.database import Database
from rtgp_server.storage.experiments import get_definition
from rtgp_server.storage.tables import get_utc_now, people, session_metadata, sessions
from rtgp_server.storage.timer import Timer

MAX_SESSIONS_PER_EXPERIMENT = 10_000


class SessionSummary(BaseModel):
    """The columns of a session that need no JSON parsing."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    id: str
    experiment_id: str
    participant: str
    person_id: str | None = None
    """Shared by the sessions of one enrolled or imported person. A session without one is a person of its own."""
    visit: int | None = None
    """Its number among that person's sessions, from 1."""
    group: str | None = None
    condition: str | None = None
    exclusion_reason: str | None = None
    """Set while the session is left out of study results and priors."""
    started_with_key: bool = False
    definition_version: int = 0
    max_trials: int | None = None
    """For an extended session, the limit that replaces the experiment's stopping rules."""
    seed: int
    population_id: str | None
    """The population prior that it started from, if any."""
    prior_erased_at_index: int | None = None
    """The number of trials when its population prior was erased, because a participant in that prior was deleted."""
    next_index: int
    """The number of trials, including a pending one."""
    finished_trials: int
    counted_trials: int
    """Finished trials except practice, as `stop.max_trials` counts them."""
    revision: int
    """Increases when a trial is excluded or included again, the population prior is erased, or by an amendment."""
    end_reason: EndReason | None
    """Null while it runs."""
    created_at: datetime
    first_proposed_at: datetime | None
    updated_at: datetime
    """The time of the latest proposal, response, import or stop."""
    joined_twice: bool
    """Whether it has no `person_id`, and an earlier session or a person of the experiment has the same name."""

    @property
    def has_pending_trial(self) -> bool:
        return self.next_index > self.finished_trials

    @property
    def data_version(self) -> int:
        """Increases whenever the data to fit change."""
        return self.finished_trials + self.revision


class TimedSession(SessionSummary):
    timer: Timer | None = Field(default=None, exclude=True)
    """Null before the first proposal."""


class StoredSession(TimedSession):
    metadata: dict[str, Any]


_other = sessions.alias()
_IS_EARLIER_UNDER_SAME_NAME = sa.and_(
    _other.c.experiment_id == sessions.c.experiment_id,
    _other.c.participant == sessions.c.participant,
    sa.tuple_(_other.c.created_at, _other.c.id) < sa.tuple_(sessions.c.created_at, sessions.c.id),
)
_JOINED_TWICE = sessions.c.person_id.is_(None) & (
    sa.exists().where(_IS_EARLIER_UNDER_SAME_NAME)
    | sa.exists().where(
        people.c.experiment_id == sessions.c.experiment_id, people.c.participant == sessions.c.participant
    )
)
_VISIT = sa.select(sa.func.count() + 1).where(_IS_EARLIER_UNDER_SAME_NAME, _other.c.person_id == sessions.c.person_id)
_SELECT_WITHOUT_METADATA = sa.select(
    sessions,
    _JOINED_TWICE.label("joined_twice"),
    sa.case((sessions.c.person_id.is_not(None), _VISIT.scalar_subquery())).label("visit"),
)
_SELECT = _SELECT_WITHOUT_METADATA.add_columns(
    sa.select(session_metadata.c.metadata).where(session_metadata.c.session_id == sessions.c.id).label("metadata")
)
_THIS_SESSION = sessions.c.id == sa.bindparam("session")
_SELECT_BY_ID = _SELECT.where(_THIS_SESSION)
_SELECT_BY_TOKEN = _SELECT.where(
    (sessions.c.token_digest == sa.bindparam("digest")) | (sessions.c.extension_digest == sa.bindparam("digest"))
)
_SELECT_FOR_UPDATE = _SELECT_BY_ID.with_for_update(of=sessions)
_UPDATE = sessions.update().where(_THIS_SESSION)
_UPDATE_IF_UNCHANGED = _UPDATE.where(
    sessions.c.next_index == sa.bindparam("expected_index"),
    sessions.c.revision == sa.bindparam("expected_revision"),
    sessions.c.end_reason.is_(None),
)


def get_session_definition(database: Database, session: SessionSummary) -> Experiment:
    return apply_extension(get_definition(database, session.experiment_id, session.definition_version), session)


def apply_extension(experiment: Experiment, session: SessionSummary) -> Experiment:
    """Return `experiment` with the stopping rule of the session's extension, if it has one."""
    if session.max_trials is None:
        return experiment
    return experiment.model_copy(update={"stop": Stop(max_trials=session.max_trials)})


def get_session(database: Database, session_id: str) -> StoredSession:
    with database.connect() as connection:
        return read_session(connection, session_id)


def get_session_without_metadata(database: Database, session_id: str) -> TimedSession:
    with database.connect() as connection:
        return TimedSession(**_read_row(connection, _SELECT_WITHOUT_METADATA.where(_THIS_SESSION), session_id))


def find_by_token(database: Database, token: str) -> StoredSession | None:
    with database.connect() as connection:
        return read_by_token(connection, token)


def read_by_token(connection: sa.Connection, token: str) -> StoredSession | None:
    row = connection.execute(_SELECT_BY_TOKEN, {"digest": tokens.hash_token(token)}).mappings().first()
    return StoredSession(**row) if row else None


def list_sessions(database: Database, experiment_id: str) -> list[StoredSession]:
    """Return the experiment's sessions, oldest first."""
    return _list_sessions_as(StoredSession, database, experiment_id)


def list_session_summaries(
    database: Database, experiment_id: str, *filters: sa.ColumnElement[bool]
) -> list[SessionSummary]:
    """Return the experiment's sessions, oldest first, without reading their metadata."""
    return _list_sessions_as(SessionSummary, database, experiment_id, *filters)


def list_person_sessions(database: Database, experiment_id: str, person_id: str) -> list[SessionSummary]:
    return list_session_summaries(database, experiment_id, sessions.c.person_id == person_id)


def _list_sessions_as[Model: SessionSummary](
    model: type[Model], database: Database, experiment_id: str, *filters: sa.ColumnElement[bool]
) -> list[Model]:
    query = _SELECT.with_only_columns(*(_SELECT.selected_columns[name] for name in model.model_fields))
    query = query.where(sessions.c.experiment_id == experiment_id, *filters).order_by(
        sessions.c.created_at, sessions.c.id
    )
    with database.connect() as connection:
        rows = connection.execute(query).mappings().all()
    return [model(**row) for row in rows]


def stop_session(database: Database, session_id: str) -> StoredSession:
    """End a session early. A pending trial can still be answered."""
    with database.begin_write(session_id) as connection:
        session = read_session(connection, session_id, lock=True)
        return session if session.end_reason else update_session(connection, session, end_reason="stopped")


def read_session(connection: sa.Connection, session_id: str, lock: bool = False) -> StoredSession:
    """Every write to a session or its trials first locks its row, as `lock=True` does. That synchronizes replicas."""
    return StoredSession(**_read_row(connection, _SELECT_FOR_UPDATE if lock else _SELECT_BY_ID, session_id))


def _read_row(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]], session_id: str) -> sa.RowMapping:
    if (row := connection.execute(query, {"session": session_id}).mappings().first()) is None:
        raise NotFoundError(f"there is no such session: {session_id!r:.80}")
    return row


def update_session(connection: sa.Connection, session: StoredSession, **changes: object) -> StoredSession:
    """Apply `changes`, and set `updated_at` to now unless they include it."""
    changes.setdefault("updated_at", get_utc_now())
    connection.execute(_UPDATE, {"session": session.id, **changes})
    return session.model_copy(update=changes)


def update_running_session(connection: sa.Connection, expected: SessionSummary, **changes: object) -> bool:
    """Lock the row and apply `changes`. Return False if the session has ended, or has changed since `expected`."""
    key = {"session": expected.id, "expected_index": expected.next_index, "expected_revision": expected.revision}
    return bool(connection.execute(_UPDATE_IF_UNCHANGED, {**key, **changes, "updated_at": get_utc_now()}).rowcount)

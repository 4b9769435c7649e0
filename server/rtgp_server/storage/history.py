"""Loading a session: as the `History` that a proposal needs, as logged trials, or as a whole log."""

from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from rtgp.design.experiment import Experiment
from rtgp.design.sections import MAX_TRIALS
from rtgp.design.study_results import StudySession
from rtgp.design.trials import ANSWER_FIELDS, Trial
from rtgp.session.blocks import count_trials, follows_break
from rtgp.session.history import History, WarmState, parse_warm_state
from rtgp.session.log import LoggedTrial, SessionLog, select_applicable_prior
from rtgp_server.storage.amendments import list_amendments
from rtgp_server.storage.cache import CachedState, CachedTrials
from rtgp_server.storage.database import Database
from rtgp_server.storage.populations import find_prior
from rtgp_server.storage.sessions import SessionSummary, StoredSession, TimedSession, get_session_definition
from rtgp_server.storage.tables import trials, warm_states
from rtgp_server.storage.timer import Timer

_PAGE_SIZE = 1000
_THIS_SESSION = trials.c.session_id == sa.bindparam("session")
_IN_RANGE = (_THIS_SESSION, trials.c.index >= sa.bindparam("start"), trials.c.index < sa.bindparam("stop"))
_SELECT_ALL_COLUMNS = trials.select().where(*_IN_RANGE).order_by(trials.c.index)
_SELECT_FIT_COLUMNS = _SELECT_ALL_COLUMNS.with_only_columns(
    *trials.c["stimulus", "shown", "rt_s", "outcome", "source", "flags", "excluded", "version"],
    *trials.c["confidence", "target", "selected", *ANSWER_FIELDS],
)
_SELECT_PENDING = trials.select().where(_THIS_SESSION, trials.c.outcome.is_(None))
_SELECT_WARM_STATE = sa.select(warm_states.c.state).where(warm_states.c.session_id == sa.bindparam("session"))


def is_history_cached(database: Database, session: SessionSummary) -> bool:
    """Whether `load_history` needs to read neither trials nor the warm state."""
    trial_count = len(_get_cached_trials(database, session))
    return trial_count == session.next_index and _find_cached_state(database, session) is not None


def load_history(database: Database, session: SessionSummary) -> History:
    state = _load_warm_state(database, session)
    experiment = get_session_definition(database, session)
    timer = session.timer if isinstance(session, TimedSession) else None
    finished = load_finished_trials(database, session)
    return History(
        experiment,
        finished,
        session.seed,
        state,
        select_applicable_prior(experiment, find_prior(database, session.population_id)),
        _get_elapsed_s(timer, experiment, finished) if timer else 0.0,
    )


def _find_cached_state(database: Database, session: SessionSummary) -> CachedState | None:
    cached = database.caches.states.get(session.id)
    return cached if cached and (cached.next_index, cached.revision) == (session.next_index, session.revision) else None


def _load_warm_state(database: Database, session: SessionSummary) -> WarmState | None:
    if cached := _find_cached_state(database, session):
        return cached.state
    with database.connect() as connection:
        return parse_warm_state(connection.scalar(_SELECT_WARM_STATE, {"session": session.id}))


def _get_elapsed_s(timer: Timer, experiment: Experiment, finished: list[Trial]) -> float:
    """A client takes a break before or after it requests a block's first trial, so there only RTs count."""
    count = count_trials(finished) if experiment.schedule.block_size else 0
    if follows_break(experiment, count) or follows_break(experiment, count - 1):
        return timer.elapsed_s + (finished[-1].rt_s or 0.0)
    return timer.get_elapsed_s()


def load_finished_trials(database: Database, session: SessionSummary) -> list[Trial]:
    """Return the finished trials in order. Only those that are not yet cached are read."""
    finished = list(_get_cached_trials(database, session))
    if len(finished) == session.next_index:
        return finished
    with database.connect() as connection:
        index_range = {"session": session.id, "start": len(finished), "stop": session.next_index}
        rows = connection.execute(_SELECT_FIT_COLUMNS, index_range).mappings().all()
    # Trials after a pending one are not cached, because their positions in the list change when it is answered.
    prefix_length = len(finished) + next(
        (offset for offset, row in enumerate(rows) if row["outcome"] is None), len(rows)
    )
    finished += [_parse_finished_trial(row) for row in rows if row["outcome"] is not None]
    database.caches.trials.put(session.id, CachedTrials(session.revision, tuple(finished[:prefix_length])))
    return finished


def _get_cached_trials(database: Database, session: SessionSummary) -> tuple[Trial, ...]:
    cached = database.caches.trials.get(session.id)
    return cached.trials[: session.next_index] if cached and cached.revision == session.revision else ()


def cache_finished_trial(database: Database, session: SessionSummary, row: Mapping[Any, Any]) -> None:
    """Append a committed row to the cached trials if it follows them, so that the next proposal reads nothing."""
    if len(cached := _get_cached_trials(database, session)) == row["index"]:
        database.caches.trials.put(session.id, CachedTrials(session.revision, (*cached, _parse_finished_trial(row))))


def load_trials_uncached(database: Database, session_id: str) -> list[Trial]:
    """Return the finished trials. A reader of many sessions would evict the running ones from the cache."""
    with database.connect() as connection:
        rows = (
            connection.execute(_SELECT_FIT_COLUMNS, {"session": session_id, "start": 0, "stop": MAX_TRIALS})
            .mappings()
            .all()
        )
    return [_parse_finished_trial(row) for row in rows if row["outcome"] is not None]


def load_study_session(database: Database, session: SessionSummary, participant: str) -> StudySession:
    return StudySession(
        participant, session.id, session.group, session.condition, load_trials_uncached(database, session.id)
    )


def get_pending_trial(database: Database, session_id: str) -> LoggedTrial | None:
    with database.connect() as connection:
        row = connection.execute(_SELECT_PENDING, {"session": session_id}).mappings().first()
    return parse_trial_row(row) if row else None


def iterate_trials(database: Database, session: SessionSummary, start: int = 0) -> Iterator[LoggedTrial]:
    """Yield the trials from index `start`, including a pending one. No connection is held between pages."""
    for page_start in range(start, session.next_index, _PAGE_SIZE):
        page_stop = min(page_start + _PAGE_SIZE, session.next_index)
        with database.connect() as connection:
            index_range = {"session": session.id, "start": page_start, "stop": page_stop}
            rows = connection.execute(_SELECT_ALL_COLUMNS, index_range).mappings().all()
        yield from map(parse_trial_row, rows)


def load_log(database: Database, session: StoredSession) -> SessionLog:
    return SessionLog(
        session_id=session.id,
        participant=session.participant,
        metadata=session.metadata,
        experiment=get_session_definition(database, session),
        amendments=list_amendments(database, session.experiment_id, session.id),
        seed=session.seed,
        population=find_prior(database, session.population_id),
        prior_erased_at_index=session.prior_erased_at_index,
        end_reason=session.end_reason,
        trials=list(iterate_trials(database, session)),
    )


def parse_trial_row(row: sa.RowMapping) -> LoggedTrial:
    return LoggedTrial(**{name: value for name, value in row.items() if value is not None and name != "session_id"})


def _parse_finished_trial(row: Mapping[Any, Any]) -> Trial:
    """Convert a row that has the columns of `_SELECT_FIT_COLUMNS`."""
    return Trial(
        row["shown"] or row["stimulus"],
        next((row[name] for name in ANSWER_FIELDS if row[name] is not None), None),
        row["rt_s"],
        row["outcome"],
        row["source"],
        tuple(row["flags"] or ()),
        row["excluded"],
        proposed=row["stimulus"] if row["version"] else None,
        confidence=row["confidence"],
        target=row["target"],
        selected=row["selected"],
    )

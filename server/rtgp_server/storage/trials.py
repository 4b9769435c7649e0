"""The trial protocol: a proposal is stored before it is shown, and a response before it is acknowledged."""

from functools import partial
from typing import Any, NamedTuple

import sqlalchemy as sa

from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.sections import MAX_TRIALS
from rtgp.design.trials import ANSWER_FIELDS, UNBOUNDED_SOURCES, Response, Source
from rtgp.design.types import FrozenModel, Stimulus, WholeNumber
from rtgp.session.history import Done, History, Proposal
from rtgp.session.log import EndReason, Exclusion, LoggedTrial, get_environment
from rtgp.session.stopping import has_reached_max_trials
from rtgp_server.errors import ConflictError, NotFoundError
from rtgp_server.storage.cache import CachedState
from rtgp_server.storage.database import Database
from rtgp_server.storage.history import cache_finished_trial, parse_trial_row
from rtgp_server.storage.sessions import (
    StoredSession,
    apply_extension,
    get_session_definition,
    read_session,
    update_running_session,
    update_session,
)
from rtgp_server.storage.tables import get_utc_now, trials, warm_states
from rtgp_server.storage.timer import Timer

_THIS_SESSION = trials.c.session_id == sa.bindparam("session")
_THIS_TRIAL = _THIS_SESSION & (trials.c.index == sa.bindparam("trial_index"))
_SELECT = trials.select().where(_THIS_TRIAL)
_SELECT_RECOVERED = trials.select().where(_THIS_SESSION, trials.c.original_index == sa.bindparam("trial_index"))
_COUNT_RECOVERED = sa.select(sa.func.count(trials.c.original_index)).where(_THIS_SESSION)
_UPDATE = trials.update().where(_THIS_TRIAL)
_INSERT = trials.insert()
_UPDATE_WARM_STATE = warm_states.update().where(warm_states.c.session_id == sa.bindparam("session"))


class ReceivedProposal(FrozenModel):
    stimulus: Stimulus
    source: Source
    target: WholeNumber | None = None


class StoredResponse(NamedTuple):
    session: StoredSession
    """As of the commit."""
    trial_index: int
    """Of the trial that holds the response."""
    answered_row: dict[str, Any] | None = None
    """The row of the pending trial, if this response answered it."""


async def store_step(
    database: Database, expected: StoredSession, history: History, step: Proposal | Done, compute_s: float
) -> bool:
    """Commit a proposal with its warm state, or the end. Return False if the session is no longer as `expected`."""
    is_stored = await database.commit_write(expected.id, partial(_write_step, expected, history, step, compute_s))
    if is_stored and isinstance(step, Proposal):
        database.caches.states.put(expected.id, CachedState(step.index + 1, expected.revision, step.state))
    return is_stored


def _write_step(
    expected: StoredSession, history: History, step: Proposal | Done, compute_s: float, connection: sa.Connection
) -> bool:
    if isinstance(step, Done):
        return update_running_session(connection, expected, end_reason=step.reason)
    proposed_at = get_utc_now()
    if not update_running_session(
        connection,
        expected,
        next_index=step.index + 1,
        first_proposed_at=expected.first_proposed_at or proposed_at,
        timer=Timer.start(history.elapsed_s + compute_s if expected.timer else 0.0).model_dump(),
    ):
        return False
    row = {
        "session_id": expected.id,
        "index": step.index,
        "stimulus": step.stimulus,
        "source": step.source,
        "target": step.target,
        "mode": None if step.mode == "full" else step.mode,
        "fixed": history.fixed or None,
        "excluded": False,
        "proposed_at": proposed_at,
        "seed": expected.seed,
        "trials_seen": step.trials_seen,
        "probability": step.probability,
        "compute_s": compute_s,
        "version": get_environment(),
    }
    connection.execute(_INSERT, row)
    state_json = step.state and step.state.model_dump_json()
    connection.execute(_UPDATE_WARM_STATE, {"session": expected.id, "state": state_json})
    return True


async def store_response(
    database: Database, session: StoredSession, index: int, response: Response, proposal: ReceivedProposal | None = None
) -> StoredResponse:
    """Commit the response to trial `index`.

    Repeating a response changes nothing; a different one raises `ConflictError`. If trial `index` is missing or is not
    `proposal`, as after a restore, the response is appended as a recovered trial.
    """
    experiment = get_session_definition(database, session)
    write = partial(_write_response, experiment, session.id, index, response, proposal)
    stored = await database.commit_write(session.id, write)
    if stored.answered_row:
        cache_finished_trial(database, stored.session, stored.answered_row)
    return stored


def _write_response(
    experiment: Experiment,
    session_id: str,
    index: int,
    response: Response,
    proposal: ReceivedProposal | None,
    connection: sa.Connection,
) -> StoredResponse:
    session = read_session(connection, session_id, lock=True)
    if proposal is None or not 0 <= index < MAX_TRIALS:
        rows = [_read_trial(connection, session, index)]
    elif not (rows := _find_matching_trials(connection, experiment, session, index, proposal)):
        return _append_recovered_trial(connection, experiment, session, index, proposal, response)
    for row in rows:
        columns = create_response_columns(experiment, response, row["stimulus"], row["source"], row["target"])
        if row["outcome"] is None:
            key = {"session": session.id, "trial_index": index}
            connection.execute(_UPDATE, {**key, **columns, "answered_at": get_utc_now()})
            session = update_progress(connection, experiment, session, 1, int(row["source"] != "practice"))
            return StoredResponse(session, index, {**row, **columns})
        if not (differing := [name for name, value in columns.items() if value != row[name]]):
            return StoredResponse(session, row["index"])
    raise ConflictError(f"trial {index} already has a response, which differs in {', '.join(differing)}")


def _find_matching_trials(
    connection: sa.Connection, experiment: Experiment, session: StoredSession, index: int, proposal: ReceivedProposal
) -> list[sa.RowMapping]:
    """Return the trials that were sent to a client as `index` with the stimulus and the target of `proposal`."""
    key = {"session": session.id, "trial_index": index}
    rows = [row for row in connection.execute(_SELECT, key).mappings() if row["original_index"] is None]

    def is_match(row: sa.RowMapping, stimulus: Stimulus) -> bool:
        return row["stimulus"] == stimulus and proposal.target in (None, row["target"])

    if rows and rows[0]["outcome"] is None and is_match(rows[0], proposal.stimulus):
        return rows  # the usual case, which needs no scan for recovered trials
    rows += connection.execute(_SELECT_RECOVERED, key).mappings()
    stimulus = _validate_proposal(experiment, proposal)
    return [row for row in rows if is_match(row, stimulus)]


def _append_recovered_trial(
    connection: sa.Connection,
    experiment: Experiment,
    session: StoredSession,
    original_index: int,
    proposal: ReceivedProposal,
    response: Response,
) -> StoredResponse:
    """Append a trial that has no logged proposal, so that replay treats it like an imported one."""
    index = session.next_index
    recovered_count = connection.execute(_COUNT_RECOVERED, {"session": session.id}).scalar_one()
    # The session's token must not add more trials than the session could have proposed.
    if index >= MAX_TRIALS or recovered_count >= experiment.stop.max_trials + len(experiment.schedule.practice):
        raise ConflictError(f"session {session.id} is full: it has {index} trials, {recovered_count} of them recovered")
    stimulus = _validate_proposal(experiment, proposal)
    connection.execute(
        _INSERT,
        {
            "session_id": session.id,
            "index": index,
            "original_index": original_index,
            "stimulus": stimulus,
            "source": proposal.source,
            "excluded": False,
            "answered_at": get_utc_now(),
            **create_response_columns(experiment, response, stimulus, proposal.source, proposal.target),
        },
    )
    session = update_session(connection, session, next_index=index + 1)
    session = update_progress(connection, experiment, session, 1, int(proposal.source != "practice"))
    return StoredResponse(session, index)


def _validate_proposal(experiment: Experiment, proposal: ReceivedProposal) -> Stimulus:
    try:
        return experiment.space.validate_stimulus(proposal.stimulus, bounded=proposal.source not in UNBOUNDED_SOURCES)
    except FieldError as error:
        raise error.with_path_prefix("proposal", "stimulus") from None


def set_exclusion(database: Database, session_id: str, index: int, reason: str | None) -> LoggedTrial:
    """Exclude a trial from the fit, starting with the next proposal. With `reason=None`, include it again."""
    with database.begin_write(session_id) as connection:
        session = read_session(connection, session_id, lock=True)
        stored = _read_trial(connection, session, index)
        if stored["outcome"] is None:
            raise ConflictError(f"trial {index} has no response yet")
        earlier = stored["exclusions"] or []
        if reason != (earlier[-1]["reason"] if earlier else None):
            exclusions = [*earlier, Exclusion(reason=reason, from_index=session.next_index).model_dump()]
            changes = {"excluded": reason is not None, "exclusions": exclusions}
            connection.execute(_UPDATE, {"session": session_id, "trial_index": index, **changes})
            update_session(connection, session, revision=session.revision + 1, updated_at=session.updated_at)
        return parse_trial_row(_read_trial(connection, session, index))


def _read_trial(connection: sa.Connection, session: StoredSession, index: int) -> sa.RowMapping:
    if not 0 <= index < session.next_index:
        raise NotFoundError(f"trial {index} has not been proposed")
    return connection.execute(_SELECT, {"session": session.id, "trial_index": index}).mappings().one()


def create_response_columns(
    experiment: Experiment, response: Response, proposed: Stimulus, source: Source, target: int | None
) -> dict[str, Any]:
    """Validate `response`, and return the columns of `trials` that hold it."""
    trial = response.to_trial(experiment, proposed, source, target)
    return {
        "shown": None if trial.stimulus == proposed else trial.stimulus,
        **dict.fromkeys(ANSWER_FIELDS),
        experiment.response_type.field_name: trial.choice,
        "confidence": trial.confidence,
        "target": trial.target,
        "selected": trial.selected,
        "rt_s": trial.rt_s,
        "outcome": trial.outcome,
        "flags": list(trial.flags) or None,
        "onset_s": response.onset_s,
        "metadata": response.metadata or None,
    }


def update_progress(
    connection: sa.Connection,
    experiment: Experiment,
    session: StoredSession,
    added_finished_trials: int,
    added_counted_trials: int,
    end_reason: EndReason | None = None,
) -> StoredSession:
    """Add to the session's trial counts. Its last trial ends it, whether or not the client requests another."""
    finished_trials = session.finished_trials + added_finished_trials
    counted_trials = session.counted_trials + added_counted_trials
    experiment = apply_extension(experiment, session)  # it may be newer than `experiment`
    is_complete = has_reached_max_trials(experiment, counted_trials) and finished_trials == session.next_index
    end_reason = session.end_reason or ("max_trials" if is_complete else end_reason)
    return update_session(
        connection, session, finished_trials=finished_trials, counted_trials=counted_trials, end_reason=end_reason
    )

"""Storing trials that were collected elsewhere."""

from collections.abc import Sequence
from typing import Any

from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.sections import MAX_TRIALS
from rtgp.design.trials import UNBOUNDED_SOURCES, Response, Source
from rtgp.design.types import Stimulus
from rtgp.session.log import EndReason, Exclusion
from rtgp_server.storage import people
from rtgp_server.storage.database import Database
from rtgp_server.storage.experiments import get_definition, lock_experiment
from rtgp_server.storage.sessions import StoredSession, read_session, update_session
from rtgp_server.storage.tables import trials
from rtgp_server.storage.trials import create_response_columns, update_progress


def import_trials(
    database: Database, session: StoredSession, rows: Sequence[dict[str, Any]], end_reason: EndReason | None = None
) -> StoredSession:
    """Append rows from `create_imported_row` in one transaction. A pending trial keeps its index.

    A session that was started with a key becomes one of the person who has its name.
    """
    experiment = get_definition(database, session.experiment_id)
    with database.begin_write(session.id) as connection:
        if session.started_with_key and session.person_id is None:
            lock_experiment(connection, session.experiment_id)
            person = people.ensure_person(connection, session.experiment_id, session.participant)
            people.link_session(connection, person, read_session(connection, session.id, lock=True))
        session = read_session(connection, session.id, lock=True)
        start = session.next_index
        if start + len(rows) > MAX_TRIALS:
            raise FieldError(("trials",), f"a session holds at most {MAX_TRIALS} trials, and this one has {start}")
        if rows:
            indexed_rows = [{**row, "session_id": session.id, "index": index} for index, row in enumerate(rows, start)]
            connection.execute(trials.insert(), indexed_rows)
        session = update_session(connection, session, next_index=start + len(rows))
        non_practice_count = sum(row["source"] != "practice" for row in rows)
        return update_progress(connection, experiment, session, len(rows), non_practice_count, end_reason)


def create_imported_row(
    experiment: Experiment,
    stimulus: Stimulus,
    response: Response,
    source: Source = "imported",
    exclusion_reason: str | None = None,
    target: int | None = None,
) -> dict[str, Any]:
    """Validate one trial that was collected elsewhere, and return its database row."""
    try:
        stimulus = experiment.space.validate_stimulus(stimulus, bounded=source not in UNBOUNDED_SOURCES)
    except FieldError as error:
        raise error.with_path_prefix("stimulus") from None
    excluded = exclusion_reason is not None
    exclusions = [Exclusion(reason=exclusion_reason, from_index=0).model_dump()] if excluded else None
    response_columns = create_response_columns(experiment, response, stimulus, source, target)
    return {"stimulus": stimulus, "source": source, "excluded": excluded, "exclusions": exclusions, **response_columns}

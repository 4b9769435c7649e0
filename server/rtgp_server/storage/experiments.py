"""Stored experiments. A definition changes only by an amendment, which increases its version."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel

from rtgp.design.errors import prefix_field_errors
from rtgp.design.experiment import Experiment
from rtgp.design.response_types import TIE
from rtgp_server.auth import tokens
from rtgp_server.errors import ConflictError, ExperimentNotFoundError
from rtgp_server.storage.cache import CachedDefinition
from rtgp_server.storage.database import Database
from rtgp_server.storage.eviction import evict_deleted_rows
from rtgp_server.storage.media import MediaFile, copy_media, insert_media, list_media
from rtgp_server.storage.tables import amendments, experiments, get_utc_now, sessions

DEFINITION_VERSION = (
    sa.select(sa.func.count())
    .where(amendments.c.experiment_id == experiments.c.id, amendments.c.session_id.is_(None))
    .label("definition_version")
)
_SELECT_WITHOUT_DEFINITION = sa.select(
    *experiments.c["id", "join_token", "closed", "created_at", "cloned_from"], DEFINITION_VERSION
)


class StoredExperiment(BaseModel):
    id: str
    join_token: str
    closed: bool
    created_at: datetime
    cloned_from: str | None = None
    definition_version: int = 0
    experiment: Experiment


def create_experiment(
    database: Database, experiment: Experiment, cloned_from: str | None = None, media_files: Sequence[MediaFile] = ()
) -> StoredExperiment:
    """A clone gets a copy of the media of `cloned_from`."""
    experiment.validate_live()
    with prefix_field_errors("participants"):
        has_media = bool(media_files or (cloned_from and list_media(database, cloned_from)))
        answer_count = experiment.alternatives or sum(choice != TIE for choice in experiment.response_type.choices)
        experiment.participants.validate_answers(experiment.parameters, experiment.guess_rate, has_media, answer_count)
    experiment_id = tokens.generate_id()
    row = {
        "id": experiment_id,
        "join_token": tokens.generate_token(),
        "closed": False,
        "created_at": get_utc_now(),
        "cloned_from": cloned_from,
        # Includes the defaults, so that a later release cannot change a running study.
        "definition": experiment.model_dump(mode="json"),
    }
    with database.begin_write() as connection:
        connection.execute(experiments.insert(), row)
        insert_media(connection, experiment_id, media_files)
        if cloned_from:
            copy_media(connection, cloned_from, experiment_id)
    return get_experiment(database, experiment_id)


def clone_experiment(database: Database, original: StoredExperiment, name: str | None = None) -> StoredExperiment:
    name = name or f"{original.experiment.name:.193} (copy)"
    return create_experiment(database, original.experiment.replace(name=name), cloned_from=original.id)


def get_definition(database: Database, experiment_id: str, min_version: int = 0) -> Experiment:
    """Versions differ only in their bounds, so a caller that needs no bounds can omit `min_version`."""
    cached = database.caches.definitions.get(experiment_id)
    if cached is None or cached.version < min_version:
        with database.connect() as connection:
            cached = database.caches.definitions.put(experiment_id, read_definition(connection, experiment_id))
    return cached.experiment


def read_definition(connection: sa.Connection, experiment_id: str) -> CachedDefinition:
    query = sa.select(DEFINITION_VERSION, experiments.c.definition).where(experiments.c.id == experiment_id)
    if (row := connection.execute(query).first()) is None:
        raise ExperimentNotFoundError(experiment_id)
    return CachedDefinition(row.definition_version, Experiment.model_validate(row.definition))


def get_experiment(database: Database, experiment_id: str) -> StoredExperiment:
    if matches := _select_experiments(database, experiments.c.id == experiment_id):
        return matches[0]
    raise ExperimentNotFoundError(experiment_id)


def find_by_join_token(database: Database, join_token: str) -> StoredExperiment | None:
    if not join_token.isalnum():  # Postgres rejects a string that contains NUL
        return None
    return next(iter(_select_experiments(database, experiments.c.join_token == join_token)), None)


def list_experiments(database: Database) -> list[StoredExperiment]:
    """Return all experiments, newest first."""
    return _select_experiments(database, sa.true())


def set_closed(database: Database, experiment_id: str, closed: bool) -> StoredExperiment:
    with database.begin_write(experiment_id) as connection:
        connection.execute(experiments.update().where(experiments.c.id == experiment_id), {"closed": closed})
    return get_experiment(database, experiment_id)


def delete_experiment(database: Database, experiment_id: str) -> None:
    """Delete an experiment that has no sessions, so that one mistaken request cannot erase a study."""
    with database.begin_erasure(experiment_id) as connection:
        lock_experiment(connection, experiment_id)
        if connection.scalar(sa.select(sa.exists().where(sessions.c.experiment_id == experiment_id))):
            raise ConflictError(f"experiment {experiment_id} has sessions; close it, or delete them first")
        connection.execute(experiments.delete().where(experiments.c.id == experiment_id))
    evict_deleted_rows(database)


def lock_experiment(connection: sa.Connection, experiment_id: str) -> bool:
    """Lock the experiment's row to serialize changes to its sessions and priors. Return its `closed` flag."""
    query = sa.select(experiments.c.closed).where(experiments.c.id == experiment_id).with_for_update(key_share=True)
    if (closed := connection.scalar(query)) is None:
        raise ExperimentNotFoundError(experiment_id)
    return bool(closed)


def _select_experiments(database: Database, condition: sa.ColumnElement[bool]) -> list[StoredExperiment]:
    query = _SELECT_WITHOUT_DEFINITION.where(condition).order_by(experiments.c.created_at.desc())
    with database.connect() as connection:
        rows = connection.execute(query).mappings().all()
    # The definition is validated already, and validating a large pool again is slow.
    return [
        StoredExperiment.model_construct(
            **row, experiment=get_definition(database, row["id"], row["definition_version"])
        )
        for row in rows
    ]

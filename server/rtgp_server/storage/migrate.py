"""Migrating a database to the schema of this release."""

from importlib.resources import files

import sqlalchemy as sa
lazy from alembic import command  # it would add a tenth of a second to every start
lazy from alembic.config import Config

from rtgp_server.errors import ApiError
from rtgp_server.storage.tables import REVISION, alembic_version, researcher_key, schema

_MIGRATION_LOCK_ID = int.from_bytes(b"rtgp")


def get_schema_revision(connection: sa.Connection) -> str | None:
    return connection.scalar(alembic_version.select()) if sa.inspect(connection).has_table("alembic_version") else None


def migrate_schema(connection: sa.Connection, create: bool) -> None:
    """Create or upgrade the schema in the caller's write transaction, so that concurrent servers migrate once."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK_ID)))
    revision = get_schema_revision(connection)
    if revision is None:
        if not create:
            raise ApiError("this is not an rtgp database")
        schema.create_all(connection, checkfirst=False)
        connection.execute(researcher_key.insert(), {"id": 1})
        connection.execute(alembic_version.insert(), {"version_num": REVISION})
    elif revision > REVISION:
        raise ApiError(f"this database is from a newer release (schema {revision}); upgrade rtgp to open it")
    elif revision < REVISION:
        upgrade_schema(connection)


def upgrade_schema(connection: sa.Connection, revision: str = REVISION) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(files("rtgp_migrations")).replace("%", "%%"))
    command.upgrade(config, revision)

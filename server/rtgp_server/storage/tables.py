"""The schema. A change here needs a revision in `rtgp_migrations`, with the next number as `REVISION`."""

from datetime import UTC, datetime

import sqlalchemy as sa

from rtgp.design.response_types import Choice

REVISION = "0003"


def get_utc_now() -> datetime:
    return datetime.now(UTC)


class UTCDateTime(sa.TypeDecorator[datetime]):
    """A time in UTC, which SQLite would return without its time zone."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class ChoiceText(sa.TypeDecorator[Choice]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Choice | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Choice | None:
        return int(value) if value and value.isdecimal() else value


Json = sa.JSON(none_as_null=True)
schema = sa.MetaData()

alembic_version = sa.Table(
    "alembic_version",
    schema,
    sa.Column("version_num", sa.String(32)),
    sa.PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)

researcher_key = sa.Table(
    "researcher_key",
    schema,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("digest", sa.Text),
)

sign_ins = sa.Table(
    "sign_ins",
    schema,
    sa.Column("token_digest", sa.Text, primary_key=True),
    sa.Column("key_digest", sa.Text, nullable=False),  # of the key that signed in, so that a new key revokes it
    sa.Column("created_at", UTCDateTime, nullable=False),
    sa.Column("expires_at", UTCDateTime, nullable=False),
    sa.Column("experiment_id", sa.Text),  # if that key is one experiment's
)

experiments = sa.Table(
    "experiments",
    schema,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("definition", Json, nullable=False),
    sa.Column("join_token", sa.Text, nullable=False, unique=True),
    sa.Column("closed", sa.Boolean, nullable=False),
    sa.Column("created_at", UTCDateTime, nullable=False),
    sa.Column("cloned_from", sa.Text),
)

experiment_keys = sa.Table(
    "experiment_keys",
    schema,
    sa.Column("experiment_id", sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("digest", sa.Text, nullable=False, unique=True),
)

# The files of a pool. `content` is last, since SQLite reads through a long value to reach the columns after it.
media = sa.Table(
    "media",
    schema,
    sa.Column("experiment_id", sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("index", sa.Integer, primary_key=True),
    sa.Column("item", sa.Text, nullable=False),
    sa.Column("media_type", sa.Text, nullable=False),
    sa.Column("byte_count", sa.Integer, nullable=False),
    sa.Column("thumbnail", sa.LargeBinary),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# The people whose sessions belong together. One that only an import has named has no token.
people = sa.Table(
    "people",
    schema,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("experiment_id", sa.ForeignKey("experiments.id", ondelete="CASCADE"), nullable=False),
    sa.Column("participant", sa.Text, nullable=False),
    sa.Column("token_digest", sa.Text, unique=True),
    sa.Column("group", sa.Text),
    sa.Column("conditions", Json, nullable=False),
    sa.Column("exclusion_reason", sa.Text),
    sa.Column("created_at", UTCDateTime, nullable=False),
    sa.UniqueConstraint("experiment_id", "participant"),
)

populations = sa.Table(
    "populations",
    schema,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("experiment_id", sa.ForeignKey("experiments.id"), nullable=False, index=True),
    sa.Column("prior", Json, nullable=False),
    sa.Column("members", Json),  # null for a prior that was deactivated under schema 0001
    sa.Column("is_active", sa.Boolean, nullable=False, server_default=sa.false()),
)

sessions = sa.Table(
    "sessions",
    schema,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("experiment_id", sa.ForeignKey("experiments.id"), nullable=False),
    sa.Column("participant", sa.Text, nullable=False),
    sa.Column("token_digest", sa.Text, nullable=False, unique=True),
    sa.Column("seed", sa.BigInteger, nullable=False),
    sa.Column("population_id", sa.ForeignKey("populations.id")),
    sa.Column("next_index", sa.Integer, nullable=False),
    sa.Column("finished_trials", sa.Integer, nullable=False),
    sa.Column("counted_trials", sa.Integer, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("end_reason", sa.Text),
    sa.Column("created_at", UTCDateTime, nullable=False),
    sa.Column("first_proposed_at", UTCDateTime),
    sa.Column("updated_at", UTCDateTime, nullable=False),
    sa.Column("prior_erased_at_index", sa.Integer),
    sa.Column("timer", Json),
    sa.Column("person_id", sa.Text),
    sa.Column("group", sa.Text),
    sa.Column("condition", sa.Text),
    sa.Column("exclusion_reason", sa.Text),
    sa.Column("max_trials", sa.Integer),
    sa.Column("extension_digest", sa.Text),  # of the token in an extension's link, which is also a session token
    sa.Column("started_with_key", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("definition_version", sa.Integer, nullable=False, server_default="0"),
    sa.Index("sessions_by_extension", "extension_digest", unique=True),
    sa.Index("sessions_by_start", "experiment_id", "created_at"),
    sa.Index("sessions_by_participant", "experiment_id", "participant", "created_at"),
)

# Separate from `sessions`, since SQLite reads through a long value to reach the columns after it.
session_metadata = sa.Table(
    "session_metadata",
    schema,
    sa.Column("session_id", sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("metadata", Json, nullable=False),
)

# A change of a definition has one row without a session, and one for each session that it affected.
amendments = sa.Table(
    "amendments",
    schema,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("experiment_id", sa.ForeignKey("experiments.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("session_id", sa.ForeignKey("sessions.id", ondelete="CASCADE"), index=True),
    sa.Column("from_index", sa.Integer, nullable=False),
    sa.Column("change", Json, nullable=False),
)

# This table and the next are caches. A row is valid for one `version` of the data and of rtgp.
estimates = sa.Table(
    "estimates",
    schema,
    sa.Column("session_id", sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("along", sa.Text, primary_key=True),  # empty for the parameter that the fit selects
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("parameter", sa.Text),
    sa.Column("headline", sa.Text, nullable=False),
    sa.Column("estimate", sa.Text, nullable=False),
)

study_results = sa.Table(
    "study_results",
    schema,
    sa.Column("experiment_id", sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("computed_at", UTCDateTime, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# The digests of deleted sessions and people, so that neither a secret nor a restored backup recreates them.
tombstones = sa.Table("tombstones", schema, sa.Column("token_digest", sa.Text, primary_key=True))

# Separate from `sessions`, whose rows are rewritten with every response: a state can reach 150 KB.
warm_states = sa.Table(
    "warm_states",
    schema,
    sa.Column("session_id", sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("state", sa.Text),
)

trials = sa.Table(
    "trials",
    schema,
    sa.Column("session_id", sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("index", sa.Integer, primary_key=True),
    sa.Column("stimulus", Json, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("shown", Json),
    sa.Column("choice", ChoiceText),
    sa.Column("rt_s", sa.Double),
    sa.Column("outcome", sa.Text),
    sa.Column("flags", Json),
    sa.Column("onset_s", sa.Double),
    sa.Column("metadata", Json),
    sa.Column("excluded", sa.Boolean, nullable=False),
    sa.Column("exclusions", Json),
    sa.Column("proposed_at", UTCDateTime),
    sa.Column("answered_at", UTCDateTime),
    sa.Column("seed", sa.BigInteger),
    sa.Column("trials_seen", sa.Integer),
    sa.Column("probability", sa.Double),
    sa.Column("compute_s", sa.Double),
    sa.Column("version", sa.Text),
    sa.Column("original_index", sa.Integer),
    sa.Column("fixed", Json),
    sa.Column("value", sa.Double),
    sa.Column("rating", sa.Integer),
    sa.Column("confidence", sa.Integer),
    sa.Column("target", sa.Integer),
    sa.Column("selected", sa.Integer),
    sa.Column("mode", sa.Text),  # null for "full"
    sa.CheckConstraint(
        "CAST(choice IS NOT NULL AS INTEGER) + CAST(rating IS NOT NULL AS INTEGER)"
        " + CAST(value IS NOT NULL AS INTEGER) = CAST(coalesce(outcome, '') = 'answered' AS INTEGER)",
        name="one_answer_if_answered",
    ),
    sa.Index(
        "one_pending_trial",
        "session_id",
        unique=True,
        sqlite_where=sa.text("outcome IS NULL"),
        postgresql_where=sa.text("outcome IS NULL"),
    ),
)

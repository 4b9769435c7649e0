"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    moment = sa.DateTime(timezone=True)
    keys = op.create_table(
        "researcher_key",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("digest", sa.Text),
    )
    op.bulk_insert(keys, [{"id": 1, "digest": None}])
    op.create_table(
        "experiments",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("definition", sa.JSON, nullable=False),
        sa.Column("join_token", sa.Text, nullable=False, unique=True),
        sa.Column("closed", sa.Boolean, nullable=False),
        sa.Column("created_at", moment, nullable=False),
    )
    op.create_table(
        "populations",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("experiment_id", sa.Text, sa.ForeignKey("experiments.id"), nullable=False, index=True),
        sa.Column("prior", sa.JSON, nullable=False),
        sa.Column("members", sa.JSON),
    )
    op.create_table(
        "sessions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("experiment_id", sa.Text, sa.ForeignKey("experiments.id"), nullable=False),
        sa.Column("participant", sa.Text, nullable=False),
        sa.Column("metadata", sa.JSON, nullable=False),
        sa.Column("token_digest", sa.Text, nullable=False, unique=True),
        sa.Column("seed", sa.BigInteger, nullable=False),
        sa.Column("population_id", sa.Text, sa.ForeignKey("populations.id")),
        sa.Column("next_index", sa.Integer, nullable=False),
        sa.Column("finished_trials", sa.Integer, nullable=False),
        sa.Column("counted_trials", sa.Integer, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("end_reason", sa.Text),
        sa.Column("created_at", moment, nullable=False),
        sa.Column("first_proposed_at", moment),
        sa.Column("updated_at", moment, nullable=False),
    )
    op.create_index("sessions_by_start", "sessions", ["experiment_id", "created_at"])
    op.create_index("sessions_by_participant", "sessions", ["experiment_id", "participant"])
    op.create_table(
        "warm_states",
        sa.Column("session_id", sa.Text, sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("state", sa.Text),
    )
    op.create_table(
        "trials",
        sa.Column("session_id", sa.Text, sa.ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("index", sa.Integer, primary_key=True),
        sa.Column("stimulus", sa.JSON, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
        sa.Column("shown", sa.JSON),
        sa.Column("choice", sa.Text),
        sa.Column("rt_s", sa.Double),
        sa.Column("outcome", sa.Text),
        sa.Column("flags", sa.JSON),
        sa.Column("onset_s", sa.Double),
        sa.Column("metadata", sa.JSON),
        sa.Column("excluded", sa.Boolean, nullable=False),
        sa.Column("exclusions", sa.JSON),
        sa.Column("proposed_at", moment),
        sa.Column("answered_at", moment),
        sa.Column("seed", sa.BigInteger),
        sa.Column("trials_seen", sa.Integer),
        sa.Column("probability", sa.Double),
        sa.Column("compute_s", sa.Double),
        sa.Column("version", sa.Text),
        sa.CheckConstraint(
            "(coalesce(outcome, '') = 'answered') = (choice IS NOT NULL)", name="only_answers_have_choices"
        ),
    )
    pending = sa.text("outcome IS NULL")
    op.create_index(
        "one_pending_trial", "trials", ["session_id"], unique=True, sqlite_where=pending, postgresql_where=pending
    )

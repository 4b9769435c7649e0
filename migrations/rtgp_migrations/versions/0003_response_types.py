"""Add ratings, values, confidence, the positions of a forced choice, and the mode of each proposal."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # SQLite cannot alter a constraint, so there this copies the table.
    with op.batch_alter_table("trials") as trials:
        trials.add_column(sa.Column("value", sa.Double))
        for name in ("rating", "confidence", "target", "selected"):
            trials.add_column(sa.Column(name, sa.Integer))
        trials.add_column(sa.Column("mode", sa.Text))
        trials.drop_constraint("only_answers_have_choices", type_="check")
        trials.create_check_constraint(
            "one_answer_if_answered",
            "CAST(choice IS NOT NULL AS INTEGER) + CAST(rating IS NOT NULL AS INTEGER)"
            " + CAST(value IS NOT NULL AS INTEGER) = CAST(coalesce(outcome, '') = 'answered' AS INTEGER)",
        )

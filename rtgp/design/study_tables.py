"""From a table of many people's trials to the sessions of a study."""

import pandas as pd

from rtgp.design.column_names import get_column_name
from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.study_results import StudySession
from rtgp.design.tables import parse_trial_table


def parse_study_table(experiment: Experiment, table: pd.DataFrame) -> list[StudySession]:
    """One session for each combination of labels, in order of first appearance. Labels are read as text."""
    if not isinstance(table, pd.DataFrame):
        raise FieldError(("trials",), f"must be a pandas table, not a {type(table).__name__}; read_trials reads a file")
    if "participant" not in table:
        raise FieldError(("participant",), f"no such column; the table has {list(table.columns)}")
    names = [get_column_name(name, experiment.parameters) for name in ("participant", "session", "group", "condition")]
    labels = table.reindex(columns=names).astype(object).map(_format_label).set_axis(range(len(table)))
    if not (is_named := labels["participant"] != "").all():
        raise FieldError((f"row {table.index[int(is_named.argmin())]}", "participant"), "missing")
    sessions = []
    for key, rows in labels.groupby(names, sort=False):
        participant, session, group, condition = map(str, key)
        trials = parse_trial_table(experiment, table.iloc[rows.index].drop(columns="participant"))
        sessions.append(StudySession(participant, session, group or None, condition or None, trials))
    return sessions


def _format_label(value: object) -> str:
    """A column of whole numbers holds floats as soon as one of its cells is empty."""
    if value is None or value is pd.NA or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)

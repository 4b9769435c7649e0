import io

import numpy as np
import pandas as pd
import pytest

from rtgp.design.errors import FieldError
from rtgp.design.tables import create_trial_table, parse_trial_table
from rtgp.design.trials import Trial
from tests.support.simulated import UNIT_RANGE, create_experiment


def test_trials_survive_a_csv_file():
    study = create_experiment(parameters={"x": UNIT_RANGE, "block": {"categories": ["01", "02"]}})
    trials = [
        Trial({"x": 0.5, "block": "01"}, 1, 0.6, source="model", flags=("seen_twice", "tab_hidden")),
        Trial({"x": 0.25, "block": "02"}, None, outcome="timeout"),
        Trial({"x": 7.0, "block": "02"}, 0, source="catch"),
        Trial({"x": 1.0, "block": "01"}, 0, 0.4, excluded=True),
    ]
    text = create_trial_table(study, trials).to_csv(index=False)
    assert parse_trial_table(study, pd.read_csv(io.StringIO(text))) == trials


def test_labels_are_found_in_another_spelling_unless_it_could_mean_two():
    def read_labels(*cells):
        study = create_experiment(
            parameters={"x": UNIT_RANGE, "kind": {"categories": ["red", "true", "2", "01", "001", "A", "a"]}}
        )
        table = pd.DataFrame({"x": 0.5, "kind": cells, "choice": 1})
        return [trial.stimulus["kind"] for trial in parse_trial_table(study, table)]

    assert read_labels("RED", True, 2.0, "01", "a") == ["red", "true", "2", "01", "a"]
    with pytest.raises(FieldError, match="'1' is not one of"):
        read_labels(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x_b": [0.1, np.nan]}, "row 8.x_b: missing"),
        ({"x_a": [0.1, 3]}, "row 8.x_a: 3 is outside"),
        ({"choice": ["a", 1]}, 'row 8.choice: must be "a" or "b"'),
        ({"choice": ["a", None]}, "row 8.choice: missing"),
        ({"rt_s": [-1, 1]}, "row 7.rt_s"),
        ({"participant": [1, 2]}, "holds 2 people"),
    ],
)
def test_a_bad_cell_is_named_by_row_and_column(change, message):
    columns = {"x_a": [0.1, 0.2], "x_b": [0.3, 0.2], "choice": ["a", "b"], "rt_s": [1, 2], **change}
    with pytest.raises(FieldError, match=message):
        parse_trial_table(create_experiment("pair"), pd.DataFrame(columns, index=[7, 8]))


def test_times_without_a_unit_are_refused_and_a_faulty_excluded_row_is_not():
    table = pd.DataFrame({"x": [0.1, 0.2], "choice": [1, None], "RT": [0.5, -1], "excluded": [False, True]})
    with pytest.raises(FieldError, match="RT: response times need their unit"):
        parse_trial_table(create_experiment(), table)
    assert [trial.fitted for trial in parse_trial_table(create_experiment(), table.rename(columns={"RT": "rt_s"}))] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("settings", "name", "trial_fields"),
    [
        ({"task": "continuous"}, "value", {"choice": -2.5}),
        ({"task": "rating", "rating_levels": 5}, "Rating", {"choice": 4}),
        ({"confidence_levels": 3}, "confidence", {"choice": 1, "confidence": 2}),
        ({"task": "forced_choice", "alternatives": 3}, "target", {"choice": 0, "target": 2, "selected": 1}),
    ],
)
def test_a_parameter_keeps_the_name_of_an_answer_column(settings, name, trial_fields):
    experiment = create_experiment(parameters={name: UNIT_RANGE}, **settings)
    trials = [Trial({name: 0.5}, **trial_fields)]
    table = create_trial_table(experiment, trials)
    assert table[name].tolist() == [0.5] and f"rtgp_{name.lower()}" in table
    assert parse_trial_table(experiment, table) == trials

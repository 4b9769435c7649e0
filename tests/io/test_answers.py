import re

import numpy as np
import pytest

from rtgp.io.errors import TrialFileError
from rtgp.io.options import ReadOptions
from rtgp.io.study import read_study
from tests.support.simulated import UNIT_RANGE, create_experiment

SETS = "x_a,x_b,x_c,choice\n1,2,3,{}\n2,3,1,{}\n"
RESPONSE_KEYS = {"task", "chance", "alternatives", "allow_ties", "confidence_levels", "option_count", "rating_levels"}


@pytest.fixture
def read_study_text(tmp_path):
    def read_study_text(text, experiment=None, parameters=(), **options):
        (tmp_path / "trials.csv").write_text(text)
        return read_study([tmp_path / "trials.csv"], ReadOptions(**options), experiment, parameters)

    return read_study_text


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Pilot\n\nx,Rating\n1,3\n2,None\n3,7.0\n", {}, {"rating": [3, 7]}),
        ("x;value\n0,5;-1,25\n1,5;1e3\n2;\n", {}, {"value": [-1.25, 1000]}),
        ("x,key\n1,bad\n2,GOOD\n3,q\n", {"rating": "key", "labels": ["bad", "fair", "good"]}, {"rating": [1, 3]}),
        ("x,key\n1,-1\n2,1\n", {"rating": "key", "labels": [-1, 0, 1]}, {"rating": [1, 3]}),
        ("x,dial\n1,-1\n2,5\n", {"value": "dial", "timeout": -1}, {"value": [np.nan, 5]}),
        ("value,rtgp_value\n1,8\n2,9\n", {}, {"value": [1, 2], "rtgp_value": [8, 9]}),
        ("x,rating,choice\n1,4,0\n2,5,1\n", {}, {"rating": [4, 5], "choice": [0, 1]}),
        (SETS.format("C", "c"), {}, {"choice": ["c", "c"]}),
        (SETS.format(3, 1), {"labels": [1, 2, 3]}, {"choice": ["c", "a"]}),
        ("x_a,x_b,choice\n1,2,=\n2,1,j\n", {"labels": ["f", "j", "="]}, {"choice": ["tie", "b"]}),
        ("x,target,selected\n1,2,2\n2,0,3\n3,1,\n", {}, {"choice": [1, 0], "target": [2, 0], "selected": [2, 3]}),
        (
            "x,side,key,sure\n1,up,up,3\n2,left,up,None\n",
            {"selected": "key", "target": "side", "labels": ["left", "up", "right"], "confidence": "sure"},
            {"choice": [1, 0], "target": [1, 0], "selected": [1, 1], "confidence": [3, np.nan]},
        ),
    ],
)
def test_answers_of_each_type_are_read(read_text, text, options, expected):
    table = read_text(text, **options)
    np.testing.assert_equal({name: table[name].tolist() for name in expected}, expected)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,value\n1,3O\n2,4\n", {}, "row 2, column 'value': '3O' is not a number"),
        ("value,response\n1,f\n2,j\n", {}, "`choice`, `rating` or `value`. Candidates: 'response', 'value'"),
        ("rating,value\n1,2\n2,3\n", {}, "Candidates: 'rating', 'value'"),
        ("x,rating\n1,good\n", {}, "no row has a number. The column 'rating' holds 'good' (1)"),
        ("x,rating\n1,0\n2,4\n", {}, "these run from 0 to 4. List the scale's `labels`"),
        (SETS.format(1, 2), {"task": "best_of"}, "each option, as `labels`"),
        ("x,target,selected\n1,,1\n", {}, "row 2, column 'target': '' is no position"),
        ("x,choice\n1,f\n", {"labels": ["f", "j"]}, "`labels` needs `rating`"),
        ("", {"choice": "a", "value": "b"}, "`choice` and `value` both name"),
        ("", {"rating": "a", "task": "pair"}, "`rating` does not apply to the task pair"),
        ("", {"rating": "a", "positive": 1}, "apply to two choices only"),
    ],
)
def test_unclear_answers_are_refused_with_the_cause(read_study_text, text, options, message):
    with pytest.raises(TrialFileError, match=re.escape(message)):
        read_study_text(text, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,rating\n1,2\n2,5\n", {"task": "rating", "rating_levels": 5}),
        ("x,value\n1,2\n2,5\n", {"task": "continuous"}),
        (SETS.format("a", "b"), {"task": "best_of", "option_count": 3}),
        (SETS.format("a", "b").replace("_a", "_A"), {"task": "best_of", "option_count": 3}),
        ("x_a,x_b,choice\n1,2,tie\n2,1,a\n", {"task": "pair", "allow_ties": True}),
        ("x,choice,confidence\n1,0,4\n2,1,\n", {"task": "yes_no", "confidence_levels": 4}),
        ("x,choice,confidence\n1,0,85\n2,1,0\n", {"task": "yes_no"}),
        ("x,target,selected,choice\n1,0,3,0\n2,1,1,1\n", {"task": "forced_choice", "alternatives": 4}),
        ("x,target,selected,choice\n1,1,2,0\n2,3,4,0\n", {"task": "forced_choice", "chance": 0.25}),
    ],
)
def test_the_task_is_inferred_and_no_answer_becomes_a_parameter(read_study_text, text, expected):
    study = read_study_text(text)
    assert study.experiment.model_dump(include=RESPONSE_KEYS, exclude_defaults=True) == expected
    assert list(study.experiment.parameters) == ["x"]
    assert [len(trials) for trials in study.parse_sessions().values()] == [2]


def test_parameters_keep_their_names_beside_mapped_columns(read_study_text):
    experiment = create_experiment("continuous", parameters={"value": UNIT_RANGE})
    [[trial]] = read_study_text("value,dial\n0.5,12\n", experiment, value="dial").parse_sessions().values()
    assert (trial.stimulus, trial.choice) == ({"value": 0.5}, 12)
    experiment = create_experiment(confidence_levels=3, parameters={"confidence": UNIT_RANGE})
    study = read_study_text("confidence,choice,sure\n0.5,1,2\n", experiment, confidence="sure")
    [[trial]] = study.parse_sessions().values()
    assert (trial.stimulus, trial.confidence) == ({"confidence": 0.5}, 2)


def test_placeholders_in_a_timeouts_row_are_ignored(read_study_text):
    text = "x,target,selected,confidence,choice\n1,0,2,3,0\n2,1,1,1,1\n3,1,-1,-1,late\n"
    study = read_study_text(text, timeout="late")
    assert (study.experiment.alternatives, study.experiment.confidence_levels) == (3, 3)
    [[*_, timeout]] = study.parse_sessions().values()
    assert (timeout.outcome, timeout.target, timeout.selected, timeout.confidence) == ("timeout", 1, None, None)


def test_ties_are_left_out_if_the_experiment_has_none(read_study_text):
    study = read_study_text("x_a,x_b,choice\n0,1,tie\n1,0,a\n0,1,b\n", create_experiment("pair"))
    assert study.table.choice.tolist() == ["a", "b"]

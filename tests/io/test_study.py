from types import SimpleNamespace

import pytest

from rtgp import Experiment
from rtgp.io.errors import TrialFileError, render_message
from rtgp.io.options import ReadOptions
from rtgp.io.study import read_study

TABLE = """\
participant,trial,contrast,size,colour,screen,choice,rt_s
p1,1,0.001,2,red,lcd,1,0.5
p1,2,0.01,3,green,lcd,0,1.2
p2,1,0.1,4,red,lcd,1,0.7
p2,2,1,1,green,lcd,0,0.9
"""
EXPERIMENT = Experiment.model_validate(
    {"task": "yes_no", "parameters": {"contrast": {"low": 0, "high": 1}, "colour": {"categories": ["red", "green"]}}}
)
LAB_OPTIONS = ReadOptions(choice="key", rt="rt", rt_unit="ms", positive="f", negative="j")


@pytest.fixture
def load_study(tmp_path):
    def load_study(files, read_options=None, experiment=None, parameters=()):
        files = files if isinstance(files, dict) else {"trials.csv": files}
        for name, text in files.items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        result = read_study([tmp_path / name for name in files], read_options or ReadOptions(), experiment, parameters)
        trials = {key.participant: trials for key, trials in result.parse_sessions().items()}
        return SimpleNamespace(experiment=result.experiment, trials=trials, notes=[*map(render_message, result.notes)])

    return load_study


def test_bounds_come_from_the_data(load_study):
    study = load_study(TABLE)
    assert study.experiment.model_dump(exclude_defaults=True)["parameters"] == {
        "contrast": {"low": 0.001, "high": 1, "scale": "log"},
        "size": {"low": 1, "high": 4},
        "colour": {"categories": ["green", "red"]},
    }
    assert {name: [trial.choice for trial in trials] for name, trials in study.trials.items()} == {
        "p1": [1, 0],
        "p2": [1, 0],
    }
    assert "contrast 0.001 to 1 (log scale)" in study.notes[1]


def test_items_without_features_become_a_pool(load_study):
    study = load_study("item_a,item_b,choice\ncat,dog,a\nowl,cat,b\n")
    assert list(study.experiment.pool) == ["cat", "dog", "owl"]
    [trials] = study.trials.values()
    assert trials[1].stimulus == {"a": {"item": "owl"}, "b": {"item": "cat"}}


def test_pairs_span_both_sides(load_study):
    study = load_study("x_a,x_b,choice\n1,2,a\n3,5,b\n")
    assert study.experiment.task == "pair"
    assert (study.experiment.parameters["x"].low, study.experiment.parameters["x"].high) == (1, 5)
    assert study.trials[""][1].stimulus == {"a": {"x": 3}, "b": {"x": 5}}


def test_an_experiment_finds_its_columns_in_any_letter_case(load_study):
    header, rows = TABLE.split("\n", 1)
    assert (
        load_study(f"{header.upper()}\n{rows}", experiment=EXPERIMENT).trials
        == load_study(TABLE, experiment=EXPERIMENT).trials
    )


def test_categories_that_look_like_numbers_stay_text(load_study):
    experiment = EXPERIMENT.replace(parameters={"x": {"low": 0, "high": 1}, "room": {"categories": ["01", "None"]}})
    trials = load_study("x,room,choice\n0,01,1\n1,None,0\n", experiment=experiment).trials[""]
    assert [trial.stimulus["room"] for trial in trials] == ["01", "None"]


def test_fixed_parameters_keep_their_types(load_study):
    constants = {"third": 1 / 3, "dots": 40, "room": "01"}
    fixed = {name: {"fixed": value} for name, value in constants.items()}
    experiment = EXPERIMENT.replace(parameters={"x": {"low": 0, "high": 1}, **fixed})
    [trial] = load_study("x,third,dots,room,choice\n0,0.333333333,40,01,1\n", experiment=experiment).trials[""]
    assert trial.stimulus == {"x": 0, **constants}


def test_several_files_are_named_for_their_participants(load_study):
    text = "x,key,rt\n,f,4000\n1,f,500\n2,j,600\n"
    study = load_study(
        {"sub-01_run-1.tsv": text, "sub-01_run-2.tsv": text, "ana.csv": text}, LAB_OPTIONS, parameters=["x"]
    )
    assert {name: len(trials) for name, trials in study.trials.items()} == {"sub-01": 4, "ana": 2}
    assert study.notes[2].startswith("ana.csv: used 2 of 3 rows. Left out: 1 with no stimulus (the first is row 2).")


def test_untimed_timeouts_need_timeout_s(load_study):
    text = "contrast,colour,choice,rt_s,outcome\n0,red,,,timeout\n1,red,1,0.5,answered\n"
    assert load_study(text, experiment=EXPERIMENT).notes[-1].endswith("timeout_s: 1.")
    assert len(load_study(text, experiment=EXPERIMENT.replace(timeout_s=3)).notes) == 1


def test_participants_that_differ_only_in_case_are_reported(load_study):
    assert "differ only in letter case" in load_study(TABLE.replace("p2", "P1")).notes[-1]


@pytest.mark.parametrize(
    ("files", "options", "pattern"),
    [
        (TABLE.replace("0.1,", "ca. 0.1,"), {}, "row 4, column 'contrast': 'ca. 0.1' is not a plain number"),
        ("x,choice\n1 deg,1\n2 deg,0\n", {}, "row 2, column 'x': '1 deg' is not a plain number"),
        (TABLE.replace("4,red", "4,RED"), {}, "row 4, column 'colour': is 'RED' the same as 'red'"),
        (TABLE.replace("p2,1,", ",1,"), {}, "row 4 names no participant"),
        (TABLE.replace("0.1,", ","), {}, "row 4, column 'contrast': missing"),
        (TABLE.replace("0.1,", "7,"), {"experiment": EXPERIMENT}, "row 4, column 'contrast': 7 is outside"),
        (TABLE.replace("0.1,", "oops,"), {"experiment": EXPERIMENT}, "row 4, column 'contrast'.*'oops'"),
        (TABLE.replace("colour", "color"), {"experiment": EXPERIMENT}, "no column 'colour'.*Candidates: 'color'"),
        ({"a.csv": TABLE, "b.csv": TABLE.replace("0.1,", "7,")}, {"experiment": EXPERIMENT}, r"row 4 of .*b\.csv"),
        ("x,y,key,rt\n1,3,f,500\n2,4,j,600\n", {"read_options": LAB_OPTIONS}, "`parameter`.*Candidates: 'x', 'y'$"),
        (TABLE, {"parameters": ["screen"]}, "'screen' has 1 different labels"),
        (TABLE, {"experiment": EXPERIMENT, "parameters": ["size"]}, "leave out"),
    ],
    ids=range(12),
)
def test_errors_name_the_row_and_column(load_study, files, options, pattern):
    with pytest.raises(TrialFileError, match=pattern):
        load_study(files, **options)


def test_group_and_condition_are_carried_along_and_are_parameters_only_if_named(tmp_path):
    path = tmp_path / "trials.csv"
    path.write_text("participant,Group,condition,x,choice\np1,patient,on,1,0\np1,patient,off,2,1\np2,control,on,3,1\n")
    study = read_study([path], ReadOptions())
    assert list(study.experiment.parameters) == ["x"]
    assert study.table[["group", "condition"]].iloc[2].tolist() == ["control", "on"]
    assert list(read_study([path], ReadOptions(), None, ["x", "condition"]).experiment.parameters) == ["x", "condition"]

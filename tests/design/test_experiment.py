import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from rtgp.design.errors import FieldError, extract_field_errors
from rtgp.design.experiment import Experiment
from rtgp.design.sampling import sample_neighbours
from tests.support.simulated import UNIT_RANGE, create_experiment


def test_defaults_follow_the_task():
    assert (create_experiment().goal_kind, create_experiment().target_probability) == ("threshold", 0.5)
    assert create_experiment("forced_choice").target_probability == 0.75
    assert create_experiment("forced_choice", chance=1 / 3).target_probability == pytest.approx(2 / 3)
    assert (create_experiment("pair").goal_kind, create_experiment("pair").rt_limit_s) == ("optimum", 600)
    assert create_experiment("best_of", option_count=3).schedule.initial_trials == 3


BEST_OF_4 = {"task": "best_of", "option_count": 4}
POOL = {"one": {"x": 0.5}, "two": {"x": 1}}


def create_parameter(**parameter):
    return {"parameters": {"x": parameter}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"modle": "auto"}, "modle: unknown key"),
        (create_parameter(low=0, high=1, sacle="log"), "parameters.x.sacle: unknown key"),
        (create_parameter(low=1, high=1), "parameters.x.low: must be below high"),
        (create_parameter(low=0, high=float("nan")), "parameters.x.high"),
        (create_parameter(low=0, high=1, scale="log"), "above 0 on a log scale"),
        (create_parameter(low=0, high=1, step=2), "parameters.x.step"),
        (create_parameter(low=0, high=1, step=0.1, levels=3), "not both"),
        (create_parameter(low=0.5, high=3, integer=True), "whole numbers"),
        (create_parameter(categories=["red", "red"]), "twice"),
        (create_parameter(categories=[1, 2]), "for numbers, write values"),
        (create_parameter(values=[1, "two"]), "parameters.x.values: must be a list of numbers"),
        (create_parameter(values=[1, 1.0]), "two different numbers"),
        (create_parameter(values=[1, 2], low=0), "cannot be combined"),
        ({**create_parameter(values=[1, 2, 5]), "schedule": {"opening": [{"x": 4}]}}, "that can is 5"),
        ({"task": "pair", "timeout_choice": 0}, "timeout_choice: applies to single stimuli"),
        ({"task": "forced_choice", "timeout_choice": 1}, "timeout_choice: must be 0"),
        ({"schedule": {"catch": {"stimuli": [{"x": 1}], "expected": [1, 0]}}}, "2 answers for 1 stimuli"),
        (create_parameter(fixed=3), "at least one must vary"),
        (create_parameter(fixed=True), "parameters.x.fixed: must be a number or text"),
        ({"parameters": {"x": [0, 1]}}, "parameters.x: Input should be a table with low and high"),
        ({"population_prior": True, "gp": {"priors": "paper"}}, "gp.priors: the paper's priors cannot"),
        ({"parameters": {"Choice": UNIT_RANGE}}, "parameters.Choice: this name is taken"),
        ({"chance": 0.25}, "chance: applies to forced_choice only"),
        ({"task": "forced_choice", "chance": 0.25, "model": "wiener"}, "needs chance = 0.5"),
        ({"task": "forced_choice", "goal": {"probability": 0.5}}, "goal.probability: must be above chance"),
        ({"task": "pair", "goal": {"kind": "threshold"}}, "comparisons have no threshold"),
        ({"goal": {"intensity": "y"}}, "goal.intensity: 'y' is not one of"),
        ({"pool": {"one": {"x": 0.5}, "two": {"x": 2}}}, "pool.two.x: 2 is outside the bounds"),
        (
            {**create_parameter(low=0, high=1, step=0.5), "schedule": {"opening": [{"x": 0.3}]}},
            "0.x: 0.3 cannot be shown",
        ),
        (
            {**create_parameter(low=0, high=1, step=0.5), "schedule": {"catch": {"stimuli": [{"x": 0.3}]}}},
            "that can is 0.5",
        ),
        (
            {**create_parameter(low=0, high=3, integer=True), "schedule": {"practice": [{"x": 4.5}]}},
            "must be a whole number",
        ),
        (
            {**create_parameter(low=0, high=1, levels=5), "pool": POOL | {"odd": {"x": 0.3}}},
            "pool.odd.x: 0.3 cannot be shown",
        ),
        ({"pool": POOL, "schedule": {"opening": [{"x": 1}]}}, "opening.0: must be an item of the pool, as in { item"),
        ({"pool": POOL, "schedule": {"opening": [{"item": "one", "x": 1}]}}, "must be an item of the pool"),
        ({"task": "pair", "schedule": {"opening": [{"a": {"x": 1}, "b": {"x": 1}}]}}, "a stimulus with itself"),
        ({"task": "forced_choice", "schedule": {"catch": {"stimuli": [{"x": 1}], "expected": 0}}}, "means correct"),
        ({"schedule": {"practice": [{"y": 1}]}}, "schedule.practice.0.y: unknown parameter"),
        ({"schedule": {"catch": {"stimuli": [{"x": 1}], "expected": "a"}}}, "must be 1 or 0"),
        ({**BEST_OF_4, **create_parameter(categories=["a", "b", "c"])}, "option_count: is 4, but a first trial can"),
        ({**BEST_OF_4, **create_parameter(low=0, high=180, step=60, period=180)}, "only 3 different settings"),
        ({**BEST_OF_4, **create_parameter(low=0, high=9, step=1, start=1)}, "only 2 different settings"),
        ({**BEST_OF_4, "gp": {"link": "probit"}}, "gp.link: best_of is a multinomial logit"),
        ({**BEST_OF_4, "pool": POOL}, "only 2 different settings"),
        ({**create_parameter(low=0, high=1, period=1), "goal": {"intensity": "x"}}, "'x' has period = 1"),
        ({"task": "continuous", "schedule": {"catch": {"stimuli": [{"x": 1}]}}}, "catch.expected: missing"),
        (
            {"task": "continuous", "schedule": {"catch": {"stimuli": [{"x": 1}], "expected": 2.5}}},
            "catch.tolerance: missing",
        ),
        ({"schedule": {"catch": {"stimuli": [{"x": 1}], "tolerance": 1}}}, "catch.tolerance: applies to ratings"),
        ({"stop": {"max_trials": 20, "precision": 0.1, "min_trials": 40}}, "stop.min_trials"),
    ],
)
def test_an_impossible_design_names_its_cause(changes, message):
    with pytest.raises(ValidationError) as caught:
        create_experiment(**changes)
    assert message in str(extract_field_errors(caught.value)[0])


def test_listed_stimuli_may_be_rounded_and_a_catch_trial_may_leave_the_steps_and_the_pool():
    schedule = {"opening": [{"item": "dim"}], "catch": {"stimuli": [{"x": 0}]}}
    pool = {"dim": {"x": 0.3367}, "bright": {"x": 1}}
    assert (
        create_experiment(**create_parameter(low=0.005, high=1, levels=4), pool=pool, schedule=schedule).space.pool[
            "dim"
        ]["x"]
        == 0.3367
    )


@pytest.mark.parametrize(
    ("stimulus", "message"),
    [
        ({"a": {"x": 0.5}}, "exactly the keys"),
        ({"a": {"x": 0.5}, "b": {}}, "b.x: missing"),
        ({"a": {"x": float("nan")}, "b": {"x": 0.5}}, "a.x: must be a finite number"),
        ({"a": {"x": True}, "b": {"x": 0.5}}, "a.x: must be a finite number"),
        ({"a": {"x": 10**400}, "b": {"x": 0.5}}, "a.x: must be a finite number"),
        ({"a": {"x": 1.1}, "b": {"x": 0.5}}, "a.x: 1.1 is outside the bounds"),
    ],
)
def test_a_bad_stimulus_names_its_field(stimulus, message):
    with pytest.raises(FieldError, match=re.escape(message)):
        create_experiment("pair").space.validate_stimulus(stimulus)


MIXED = create_experiment(
    parameters={
        "grey": {"low": 1 / 255, "high": 1, "levels": 255, "scale": "log"},
        "dots": {"low": 2, "high": 11, "integer": True, "step": 2},
        "tilt": {"low": -1, "high": 1, "step": 0.1},
        "colour": {"categories": ["red", "green", "blue"]},
        "size": {"fixed": 2},
    }
)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_every_point_decodes_to_a_showable_stimulus_that_survives_a_round_trip(point):
    space = MIXED.space
    stimulus = space.decode(np.array(point))
    assert 255 * stimulus["grey"] == pytest.approx(round(255 * stimulus["grey"]))
    assert stimulus["dots"] in (2, 4, 6, 8, 10) and isinstance(stimulus["dots"], int)
    assert stimulus["tilt"] == round(stimulus["tilt"], 1)
    assert space.decode(space.encode([space.validate_stimulus(stimulus)])[0]) == stimulus


def test_a_pool_may_be_a_directory_only_where_the_caller_has_a_path(tmp_path):
    (tmp_path / "faces").mkdir()
    for name in ("b.png", "a.png", "notes.txt", ".hidden.png"):
        (tmp_path / "faces" / name).touch()
    (tmp_path / "study.toml").write_text('task = "pair"\npool = "faces"')
    assert list(Experiment.from_file(tmp_path / "study.toml").pool) == ["a.png", "b.png"]
    assert list(Experiment(task="pair", pool=tmp_path / "faces").pool) == ["a.png", "b.png"]
    with pytest.raises(ValidationError, match="a directory needs an experiment file"):
        Experiment.model_validate({"task": "pair", "pool": str(tmp_path / "faces")})


def test_a_periodic_value_is_moved_into_the_bounds_by_whole_periods():
    space = create_experiment(**create_parameter(low=-45, high=45, period=180)).space
    assert [space.validate_stimulus({"x": x})["x"] for x in (170, -200, 45, 405)] == [-10, -20, 45, 45]
    with pytest.raises(FieldError, match="90 is outside the bounds"):
        space.validate_stimulus({"x": 90})


def test_neighbours_cross_the_ends_of_a_period():
    space = create_experiment(**create_parameter(low=0, high=360, period=360)).space
    points = sample_neighbours(space, np.array([[0.0]]), 200, 0.05, np.random.default_rng(0))
    assert 0.4 < (points > 0.75).mean() < 0.6
    assert len(np.unique(points)) == 200

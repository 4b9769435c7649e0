import pytest

import rtgp
from rtgp.design.trials import Trial
from rtgp.session.history import History
from rtgp.session.schedule import get_scheduled_step
from tests.support.simulated import create_experiment


def list_sources(schedule, imported, count, seed=0):
    experiment = create_experiment(schedule={"initial_trials": 1000, **schedule}, stop={"max_trials": 1000})
    trials = list(imported)
    for _ in range(count):
        step = get_scheduled_step(History(experiment, trials, seed))
        trials.append(Trial(step.stimulus, 1, source=step.source))
    return [trial.source for trial in trials[len(imported) :]]


@pytest.mark.parametrize("source", ["catch", "validation"])
@pytest.mark.parametrize("imported_count", [0, 100, 134])
def test_imported_trials_do_not_suppress_later_scheduled_ones(source, imported_count):
    imported = [Trial({"x": 1}, 1, source="imported" if index % 10 else source) for index in range(imported_count)]
    sources = list_sources({source: {"every": 10, "stimuli": [{"x": 1}]}}, imported, 80)
    assert 7 <= sources.count(source) <= 9


@pytest.mark.parametrize("seed", range(5))
def test_catch_and_validation_trials_keep_their_rates_when_they_collide(seed):
    sources = list_sources({"catch": {"every": 3, "stimuli": [{"x": 1}]}, "validation": {"every": 3}}, [], 150, seed)
    assert sources.count("catch") == 50
    assert 48 <= sources.count("validation") <= 50


def test_a_period_longer_than_any_session_is_refused_and_a_stored_one_still_runs():
    schedule = {"validation": {"every": 10**20}}
    with pytest.raises(ValueError, match=r"schedule\.validation\.every: must be at most 50000"):
        rtgp.Session(create_experiment(schedule=schedule))
    assert list_sources(schedule, [], 3) == ["initial"] * 3


def test_the_right_option_of_a_catch_set_takes_every_slot():
    options = {"a": {"x": 1}, "b": {"x": 0}, "c": {"x": 0.1}}
    experiment = create_experiment("best_of", option_count=3, schedule={"catch": {"every": 2, "stimuli": [options]}})
    steps = [get_scheduled_step(History(experiment, [], seed)) for seed in range(40)]
    stimuli = [step.stimulus for step in steps if step.source == "catch"]
    assert {experiment.get_expected_choice(stimulus) for stimulus in stimuli} == set("abc")
    assert all(stimulus[experiment.get_expected_choice(stimulus)] == {"x": 1} for stimulus in stimuli)


def test_a_catch_value_is_right_within_its_tolerance():
    catch = {"stimuli": [{"x": 1}], "expected": 2.5, "tolerance": 1}
    experiment = create_experiment("continuous", schedule={"catch": catch})
    assert [experiment.is_catch_correct({"x": 1}, value) for value in (1.5, 3.6, None)] == [True, False, None]


@pytest.mark.parametrize(
    "parameter",
    [
        {"categories": list("abcdefghi")},
        {"low": 0, "high": 180, "step": 20, "period": 180},
        {"low": 1, "high": 20, "integer": True, "start": 9},
    ],
)
def test_a_set_shows_different_settings_even_if_it_needs_them_all(parameter):
    experiment = create_experiment("best_of", option_count=9, parameters={"x": parameter})
    for seed in range(5):
        values = [setting["x"] for setting in get_scheduled_step(History(experiment, [], seed)).stimulus.values()]
        assert len({0 if value == 180 else value for value in values}) == 9

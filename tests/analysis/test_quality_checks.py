from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rtgp.analysis.quality_checks import run_quality_checks
from rtgp.design.experiment import Experiment
from rtgp.design.tables import parse_trial_table
from rtgp.design.trials import Response, Trial
from rtgp.planning.observers import Observer


def create_experiment(task="yes_no", **settings):
    return Experiment.model_validate({"task": task, "parameters": {"x": {"low": 0, "high": 1}}, **settings})


def simulate_trials(count=60, labels=(1, 0), rate=0.7, seed=0):
    """Choice `labels[0]` is given above a threshold, which `rate` of the stimuli exceed."""
    rng = np.random.default_rng(seed)
    trials = []
    for x in rng.random(count):
        stimulus = {"a": {"x": x}, "b": {"x": 1 - rate}} if "a" in labels else {"x": x}
        trials.append(Trial(stimulus, labels[int(x < 1 - rate)], rng.lognormal(-0.3, 0.3), source="model"))
    return trials


def list_warning_kinds(trials, task="yes_no", **settings):
    return [warning.kind for warning in run_quality_checks(create_experiment(task, **settings), trials)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda index, trial: {}, []),
        (lambda index, trial: {"rt_s": None}, []),
        (lambda index, trial: {"choice": 1}, ["one_key"]),
        (lambda index, trial: {"rt_s": 3.0 * index + trial.rt_s}, ["rt_growing"]),
        (lambda index, trial: {"rt_s": 1000 * trial.rt_s}, ["rt_milliseconds"]),
        (lambda index, trial: {"rt_s": 30 + trial.rt_s}, ["rt_offset"]),
        (lambda index, trial: {"rt_s": trial.rt_s / 1000}, ["rt_too_short"]),
        (lambda index, trial: {"rt_s": 0.1} if index % 4 == 0 else {}, ["fast_guesses"]),
        (lambda index, trial: {"choice": None, "outcome": "timeout"} if index % 4 == 0 else {}, ["timeouts"]),
        (lambda index, trial: {"choice": None, "outcome": "skipped"} if index % 4 == 0 else {}, ["skipped"]),
        (lambda index, trial: {"flags": ("tab_hidden",)} if index % 3 == 0 else {}, ["untrusted_times"]),
        (lambda index, trial: {"source": "fallback"} if index % 10 == 0 else {}, ["fallbacks"]),
        (lambda index, trial: {"source": "catch", "choice": index % 2} if index < 10 else {}, ["catch_at_chance"]),
        (lambda index, trial: {"source": "catch", "choice": int(index > 0)} if index < 10 else {}, []),
        (lambda index, trial: {"rt_s": 0.1, "excluded": True} if index % 4 == 0 else {}, []),
        (lambda index, trial: {"rt_s": 0.1, "source": "practice"} if index < 10 else {}, []),
    ],
)
def test_each_fault_raises_its_own_flag_and_no_other(change, expected):
    trials = [replace(trial, **change(index, trial)) for index, trial in enumerate(simulate_trials())]
    assert list_warning_kinds(trials, schedule={"catch": {"stimuli": [{"x": 1}]}}) == expected


def test_catch_trials_are_judged_only_by_an_experiment_that_gives_their_answer():
    blanks = [Trial({"x": 0}, 0, source="catch")] * 10
    assert (
        list_warning_kinds(blanks, schedule={"catch": {"stimuli": [{"x": 0}], "expected": 0}})
        == list_warning_kinds(blanks)
        == []
    )


def test_each_catch_stimulus_can_have_its_own_answer():
    schedule = {"catch": {"stimuli": [{"x": 0}, {"x": 1}], "expected": [0, 1]}}
    assert list_warning_kinds([Trial({"x": x}, x, source="catch") for x in (0, 1) * 5], schedule=schedule) == []
    assert list_warning_kinds([Trial({"x": x}, 1, source="catch") for x in (0, 1) * 5], schedule=schedule) == [
        "catch_at_chance"
    ]


def test_a_session_without_trials_has_no_flags():
    assert list_warning_kinds([]) == []


def test_giving_up_halfway_through_pairs_is_one_key():
    trials = simulate_trials(labels=("a", "b"), rate=0.5)
    assert list_warning_kinds(trials, "pair") == []
    assert list_warning_kinds(trials + [replace(trial, choice="b") for trial in trials[:30]], "pair") == ["one_key"]


def test_slow_deliberation_over_pairs_is_not_milliseconds():
    assert (
        list_warning_kinds(
            [replace(trial, rt_s=150 * trial.rt_s) for trial in simulate_trials(labels=("a", "b"))], "pair"
        )
        == []
    )


@pytest.mark.parametrize("task", ["yes_no", "forced_choice", "pair"])
def test_guessers_are_flagged_after_60_trials_and_noisy_observers_are_not(task):
    def compute_flag_rate(lapse_rate):
        labels, rng, flags = ("a", "b") if task == "pair" else (1, 0), np.random.default_rng(1), []
        for seed in range(50):
            trials = simulate_trials(labels=labels, rate=0.5, seed=seed)
            rows = rng.random(60) < lapse_rate
            if task == "forced_choice":
                rows |= [trial.choice == 0 for trial in trials]
            for row in np.flatnonzero(rows):
                trials[row] = replace(trials[row], choice=labels[rng.integers(2)])
            flags.append(list_warning_kinds(trials, task) == ["at_chance"])
        return np.mean(flags)

    assert compute_flag_rate(1) >= 0.9
    assert compute_flag_rate(0.15) <= 0.04


def test_few_comparisons_of_many_items_are_not_called_guesses():
    pool = Experiment(task="pair", pool=[str(item) for item in range(40)])
    for seed in range(20):
        rng = np.random.default_rng(seed)
        utilities, pairs = rng.normal(size=40), [rng.choice(40, 2, replace=False) for _ in range(60)]
        trials = [
            Trial(
                {"a": {"item": str(a)}, "b": {"item": str(b)}}, "ba"[int(utilities[a] - utilities[b] > rng.logistic())]
            )
            for a, b in pairs
        ]
        assert run_quality_checks(pool, trials) == []


def simulate_observer_trials(settings, slope=8, count=80, **options):
    experiment, rng = create_experiment(**settings), np.random.default_rng(0)
    observer, trials = (
        Observer(experiment, lambda x: 50 * (settings["task"] == "continuous") + slope * (x["x"] - 0.6), **options),
        [],
    )
    for index in range(count):
        stimulus = experiment.space.decode(rng.random(experiment.layout.slot_count))
        target = index % experiment.alternatives if experiment.alternatives else None
        trials.append(
            Response(**observer.respond(stimulus, target)).create_trial(experiment, stimulus, "model", target)
        )
    return trials


ALTERNATIVES, BEST_OF = {"task": "forced_choice", "alternatives": 4}, {"task": "best_of", "option_count": 4}
RATING, TIES = {"task": "rating", "rating_levels": 5}, {"task": "pair", "allow_ties": True}


@pytest.mark.parametrize(
    ("settings", "change", "expected"),
    [
        (ALTERNATIVES, lambda trial: {"selected": 1, "choice": int(trial.target == 1)}, "one_key"),
        (BEST_OF, lambda trial: {"choice": "c"}, "one_key"),
        (TIES, lambda trial: {"choice": "tie"}, "one_key"),
        (RATING, lambda trial: {"choice": 3}, "one_key"),
        ({"task": "yes_no", "confidence_levels": 4}, lambda trial: {"confidence": 4}, "constant_confidence"),
    ],
)
def test_a_constant_answer_of_any_type_is_flagged(settings, change, expected):
    trials = simulate_observer_trials(settings)
    assert list_warning_kinds(trials, **settings) == []
    assert list_warning_kinds([replace(trial, **change(trial)) for trial in trials], **settings) == [expected]


@pytest.mark.parametrize("settings", [BEST_OF, TIES, RATING, {"task": "continuous"}])
def test_answers_of_any_type_that_ignore_the_stimulus_are_at_chance(settings):
    assert "at_chance" in list_warning_kinds(simulate_observer_trials(settings, slope=0), **settings)


def test_wrong_answers_that_favour_a_position_are_flagged():
    trials = simulate_observer_trials(ALTERNATIVES, side_bias=2.5)
    assert list_warning_kinds(trials, **ALTERNATIVES) == ["position_bias"]


def test_a_typing_error_is_flagged_and_a_narrow_peak_is_not():
    xs = np.linspace(0, 1, 200)
    values = 50 + 100 * np.exp(-(((xs - 0.5) / 0.02) ** 2)) + 10 * xs + np.random.default_rng(0).normal(size=200)
    trials = [Trial({"x": x}, value) for x, value in zip(xs, values, strict=True)]
    assert list_warning_kinds(trials, "continuous") == []
    [warning] = run_quality_checks(create_experiment("continuous"), [*trials, Trial({"x": 0.1}, 5.1)])
    assert warning.detail.startswith("1 of 201 values lie far from those of similar stimuli, such as 5.1.")


def test_real_sessions_raise_no_false_alarm(shared):
    for path in sorted((shared / "data").glob("*.csv")):
        design, table = Experiment.from_file(path.with_suffix(".toml")), pd.read_csv(path)
        for _, rows in table.groupby(table.get("participant", np.zeros(len(table)))):
            assert run_quality_checks(design, parse_trial_table(design, rows)) == []

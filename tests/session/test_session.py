import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import rtgp
from rtgp.models.engine import Engine
from rtgp.planning.observers import Observer
from rtgp.session.propose import propose
from rtgp.session.schedule import create_fallback_proposal
from rtgp.session.session import fit_session_model
from tests.support.simulated import (
    UNIT_RANGE,
    compute_linear_log_odds,
    compute_peaked_utility,
    create_experiment,
    create_grid,
    run_session,
    simulate_table,
)


@pytest.fixture(scope="module")
def finished():
    return run_session(create_experiment(goal={"intensity": "x"}, stop={"max_trials": 50}), compute_linear_log_odds)


def test_a_session_finds_the_threshold_and_spends_its_trials_near_it(finished):
    threshold, trials = finished.estimate().threshold, finished.trials
    assert threshold.low < 0.4 < threshold.high < threshold.low + 0.25
    assert trials["source"].tolist() == ["initial"] * 10 + ["model"] * 40
    assert (trials["x"][10:] - 0.4).abs().median() < 0.15
    assert finished.done.reason == "max_trials"


def test_the_warm_fit_agrees_with_a_cold_one(finished):
    cold = rtgp.fit(finished.experiment, finished.trials).predict(create_grid())["probability"]
    np.testing.assert_allclose(finished.model.predict(create_grid())["probability"], cold, atol=0.03)


def test_an_exclusion_leaves_the_warm_state_usable(finished):
    history = finished.history
    trials = [replace(trial, excluded=row % 10 == 0) for row, trial in enumerate(history.trials)]
    warm = fit_session_model(replace(history, trials=trials))
    cold = rtgp.fit(history.experiment, warm.trials)
    assert warm.trials_seen == 45
    np.testing.assert_allclose(
        warm.predict(create_grid())["probability"], cold.predict(create_grid())["probability"], atol=0.04
    )


def test_a_late_fit_serves_the_proposal_after_its_fallback(monkeypatch):
    session = rtgp.Session(create_experiment(), seed=0)
    session.add(simulate_table(session.experiment, compute_linear_log_odds, 20))
    history = session.history
    propose(history)
    substitute = create_fallback_proposal(history)
    monkeypatch.setattr(Engine, "fit_cold", None)  # calling it would fail
    later = replace(history, trials=[*history.trials, history.trials[0]], state=substitute.state)
    assert (substitute.source, propose(later).trials_seen) == ("fallback", 21)


def test_pairs_are_never_ties_and_favour_no_side():
    study = create_experiment(
        "pair", parameters={"x": {**UNIT_RANGE, "levels": 4}}, model="choice", stop={"max_trials": 50}
    )
    trials = run_session(study, compute_peaked_utility).trials
    assert (trials["x_a"] != trials["x_b"]).all()
    assert 0.25 < (trials["choice"][10:] == "a").mean() < 0.75


@pytest.mark.parametrize("task", ["yes_no", "forced_choice", "pair"])
@pytest.mark.parametrize("kind", ["optimum", "explore"])
def test_only_showable_stimuli_are_proposed(task, kind):
    parameters = {"x": {**UNIT_RANGE, "step": 0.25}, "colour": {"categories": ["red", "blue"]}, "size": {"fixed": 2}}
    study = create_experiment(task, parameters=parameters, goal={"kind": kind}, stop={"max_trials": 12})
    session = run_session(study, compute_peaked_utility)
    suffix = "_b" if study.layout.is_comparison else ""
    assert set(session.trials["x" + suffix]) <= {0, 0.25, 0.5, 0.75, 1}
    assert set(session.trials["size" + suffix]) == {2}
    assert session.estimate().kind == kind


def test_scheduled_trials_come_in_their_places_and_stay_out_of_the_fit():
    schedule = {
        "practice": [{"x": 2}] * 3,
        "opening": [{"x": 1}, {"x": 0}],
        "catch": {"every": 5, "stimuli": [{"x": 1.5}]},
        "validation": {"every": 10},
    }
    session = run_session(
        create_experiment(model="choice", schedule=schedule, stop={"max_trials": 23}), compute_linear_log_odds
    )
    sources = session.trials["source"].tolist()
    assert session.trials["x"][:5].tolist() == [2, 2, 2, 1, 0]
    assert len(sources) == 26
    assert sources.count("catch") in (4, 5) and sources.count("validation") in (2, 3)
    assert session.model.trials_seen == 23 - sources.count("catch") - sources.count("validation")


def test_a_session_stops_on_precision_and_on_time():
    precise = run_session(
        create_experiment(goal={"intensity": "x"}, stop={"precision": 0.25, "min_trials": 15}), compute_linear_log_odds
    )
    assert precise.done.reason == "precision"
    assert 15 <= len(precise.trials) < 100 and precise.estimate().precision <= 0.25
    timed = rtgp.Session(create_experiment(stop={"max_minutes": 2})).history
    assert propose(replace(timed, elapsed_s=121)).reason == "max_minutes"


def test_a_session_says_when_it_stops_because_no_threshold_is_in_range():
    study = create_experiment(goal={"intensity": "x"}, stop={"precision": 0.1})
    assert run_session(study, lambda setting: -8).done.reason == "no_threshold"


def test_a_threshold_between_two_values_is_not_called_precise():
    study = create_experiment(
        parameters={"x": {"values": [0, 1]}},
        model="choice",
        stop={"precision": 0.1, "min_trials": 30, "max_trials": 35},
    )
    session = run_session(study, compute_linear_log_odds)
    assert (session.done.reason, set(session.trials["x"])) == ("max_trials", {0, 1})


def test_an_item_that_is_always_skipped_is_given_up():
    pool = {f"item {number}": {"x": number / 10} for number in range(11)}
    session = rtgp.Session(create_experiment(pool=pool, model="choice", stop={"max_trials": 40}), seed=0)
    observer = Observer(session.experiment, compute_linear_log_odds)
    for trial in session:
        broken = trial.stimulus["item"] == "item 4"
        session.tell(**({"outcome": "skipped"} if broken else observer.respond(trial.stimulus)))
    assert 1 <= (session.trials["outcome"] == "skipped").sum() <= 4


def test_silence_is_an_answer_only_if_the_experiment_says_so():
    def run_detection_session(**settings):
        session = rtgp.Session(create_experiment(timeout_s=2, stop={"max_trials": 30}, **settings), seed=0)
        for trial in session:
            session.tell(**({"choice": 1, "rt_s": 0.5} if trial.stimulus["x"] > 0.6 else {"outcome": "timeout"}))
        return session.estimate()

    assert run_detection_session(timeout_choice=0).threshold.value == pytest.approx(0.6, abs=0.08)
    estimate = run_detection_session()
    assert estimate.threshold.value is None and "set timeout_choice" in estimate.summary


def test_validation_trials_are_scored():
    session = run_session(
        create_experiment(model="choice", schedule={"validation": {"every": 3}}, stop={"max_trials": 45}),
        compute_linear_log_odds,
    )
    held_out, score = session.trials.query("source == 'validation'"), session.estimate().validation
    errors = session.model.predict(held_out[["x"]])["probability"] - held_out["choice"]
    assert (score.trials, score.brier) == (15, pytest.approx((errors**2).mean()))
    assert score.brier < score.base_rate_brier <= 0.25


def test_a_bad_response_stores_nothing_and_a_slow_one_is_flagged():
    session = rtgp.Session(create_experiment(), seed=0)
    with pytest.raises(RuntimeError, match="ask"):
        session.tell(choice=1)
    trial = session.ask()
    for bad in ({"choice": "a"}, {"choice": 1, "rt_s": -1}, {"choice": 1, "rt": 1}, {"choice": 1, "shown": {"x": 2}}):
        with pytest.raises(ValueError, match=list(bad)[-1]):
            session.tell(**bad)
    assert session.ask() is trial and session.trials.empty
    session.tell(choice=np.True_, rt_ms=61_000, shown={"x": 0.5})
    assert session.trials.loc[0, ["x", "choice", "rt_s", "flags"]].tolist() == [0.5, 1, 61, "too_long"]


def test_looking_at_done_commits_to_no_trial():
    session = rtgp.Session({"task": "yes_no", "parameters": {"x": UNIT_RANGE}, "stop": {"max_trials": 5}})
    assert session.done is None
    session.add(simulate_table(session.experiment, compute_linear_log_odds, 5))
    assert session.done.reason == "max_trials"


def test_the_schedule_needs_no_torch():
    code = "import sys, rtgp.session.schedule, rtgp.design.tables; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_initial_trials_visit_every_tenth_of_every_range():
    schedule = {"practice": [{"x": 1, "y": 1}] * 3, "validation": {"every": 3}}
    study = create_experiment(parameters={"x": UNIT_RANGE, "y": UNIT_RANGE}, schedule=schedule, stop={"max_trials": 16})
    initial = run_session(study, compute_linear_log_odds).trials.query("source == 'initial'")
    assert sorted(initial["x"] * 10 // 1) == sorted(initial["y"] * 10 // 1) == list(range(10))

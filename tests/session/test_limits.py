"""Constraints, limits on increases, fixed values and blocks, whatever the source of a trial."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rtgp
from rtgp.design.trials import Response
from rtgp.session import session as session_module
from rtgp.session.history import History
from rtgp.session.propose import propose
from rtgp.session.schedule import create_fallback_proposal, get_scheduled_step
from tests.support.simulated import compute_linear_log_odds, create_experiment, run_session, simulate_table

AUDIOGRAM = {
    "level": {"low": 0, "high": 100, "start": 30, "max_increase": 10},
    "frequency": {"low": 250, "high": 8000, "scale": "log"},
    "ear": {"categories": ["left", "right"]},
}


def create_random_design(rng):
    task = ["yes_no", "forced_choice", "pair"][rng.integers(3)]
    start, increase, ceiling = (int(rng.integers(*bounds)) for bounds in ((20, 40), (5, 20), (45, 70)))
    level = {"low": 0, "high": 100, "start": start, "max_increase": increase, **[{}, {"step": 5}][rng.integers(2)]}
    design = {
        "parameters": {**AUDIOGRAM, "level": level},
        "constraints": [f"level <= {ceiling} or frequency < 1000", "ear == 'left' or frequency > 300"],
        "goal": {"acquisition": "sobol"} if rng.random() < 0.15 else {},
        "schedule": {"initial_trials": 4, "validation": {"every": 6}},
        "model": "choice",
    }
    if rng.random() < 0.3:
        levels = 5 * rng.integers(21, size=80)
        design["pool"] = {
            f"tone {index}": {
                "level": int(value),
                "frequency": 500 * (1 + index % 4),
                "ear": ["left", "right"][index // 40],
            }
            for index, value in enumerate(levels)
        }
    elif task != "pair":
        soft = {"level": 20, "frequency": 1000, "ear": "left"}
        design["schedule"] |= {"practice": [soft], "catch": {"every": 5, "stimuli": [soft]}, "balance": ["ear"]}
    return create_experiment(task, **design), start, increase, ceiling


@pytest.mark.parametrize("seed", range(6))
def test_no_trial_breaks_a_rule_whatever_its_source(seed):
    rng = np.random.default_rng(seed)
    experiment, start, increase, ceiling = create_random_design(rng)
    history, highest, sources = History(experiment, [], seed), {}, set()
    for _ in range(28):
        history = replace(history, fixed={"frequency": 2000.0} if rng.random() < 0.2 and not experiment.pool else {})
        step = (
            (get_scheduled_step(history) or create_fallback_proposal(history))
            if rng.random() < 0.4
            else propose(history)
        )
        settings = experiment.layout.split_stimulus(step.stimulus)
        for setting in settings:
            assert setting["level"] <= ceiling or setting["frequency"] < 1000
            assert setting["ear"] == "left" or setting["frequency"] > 300
            assert setting["level"] <= highest.get(setting["ear"], start - increase) + increase + 1e-9
            assert history.fixed.items() <= setting.items()
        for setting in settings:
            highest[setting["ear"]] = max(highest.get(setting["ear"], 0), setting["level"])
        # Nothing is heard, so the model wants the loudest stimulus that it can get.
        trial = Response(choice=experiment.response_type.decode_choice(0)).to_trial(
            experiment, step.stimulus, step.source
        )
        history, sources = replace(history, trials=[*history.trials, trial], state=step.state), sources | {step.source}
    assert "fallback" in sources


def test_a_loud_trial_permits_nothing_in_another_ear_or_at_a_distant_frequency():
    session = rtgp.Session(create_experiment(parameters=AUDIOGRAM), seed=0)
    for level in range(30, 90, 10):
        assert session.ask(fixed={"level": level, "frequency": 4000, "ear": "left"}).stimulus["level"] == level
        session.tell(choice=0)
    for fixed in ({"frequency": 4000, "ear": "right"}, {"frequency": 500, "ear": "left"}):
        with pytest.raises(ValueError, match="fixed: no stimulus with level = 35"):
            session.ask(fixed={"level": 35, **fixed})
    assert session.ask(fixed={"level": 90, "frequency": 5000, "ear": "left"}).stimulus["level"] == 90


def test_imported_and_shown_values_never_raise_the_limit():
    session, tone = rtgp.Session(create_experiment(parameters=AUDIOGRAM), seed=0), {"frequency": 1000, "ear": "left"}
    session.add(
        pd.DataFrame(
            [{"level": 95, **tone, "choice": 0, "source": source} for source in ("imported", "catch", "model")]
        )
    )
    session.ask(fixed={"level": 30, **tone})
    session.tell(choice=0, shown={"level": 90, **tone})
    with pytest.raises(ValueError, match="fixed"):
        session.ask(fixed={"level": 41, **tone})


def test_fixed_values_leave_the_rest_adaptive_and_are_safe_to_repeat():
    study = create_experiment(names="xy", model="choice", goal={"intensity": "x"})
    session = rtgp.Session(study, seed=0)
    session.add(simulate_table(study, compute_linear_log_odds, 60))
    assert session.done is None
    trial = session.ask(fixed={"y": 0.3})
    assert (trial.source, trial.stimulus["y"], trial.stimulus["x"]) == ("model", 0.3, pytest.approx(0.4, abs=0.25))
    assert session.ask(fixed={"y": 0.3}) is trial is session.ask()
    for fixed, message in [
        ({"y": 0.4}, "awaits its response"),
        ({"z": 1}, r"fixed\.z"),
        ({"y": 2}, "outside the bounds"),
    ]:
        with pytest.raises(ValueError, match=message):
            session.ask(fixed=fixed)


def test_each_block_is_balanced():
    parameters = {"x": {"low": 0, "high": 1}, "ear": AUDIOGRAM["ear"], "size": {"values": [1, 2, 4]}}
    schedule = {"block_size": 6, "balance": ["ear", "size"], "initial_trials": 9}
    session, blocks = (
        rtgp.Session(create_experiment(parameters=parameters, schedule=schedule, stop={"max_trials": 18}), 0),
        [],
    )
    for trial in session:
        blocks.append(trial.block)
        session.tell(choice=int(trial.stimulus["x"] > 0.5))
    assert blocks == [0] * 6 + [1] * 6 + [2] * 6
    for _, rows in session.trials.groupby(np.array(blocks)):
        assert (Counter(rows["ear"]), Counter(rows["size"])) == ({"left": 3, "right": 3}, {1: 2, 2: 2, 4: 2})


def test_a_break_does_not_count_towards_the_time_limit(monkeypatch):
    clock = [1.0]
    monkeypatch.setattr(session_module.time, "monotonic", lambda: clock[0])
    schedule = {"block_size": 3, "initial_trials": 100}
    session = rtgp.Session(create_experiment(schedule=schedule, stop={"max_minutes": 1}), seed=0)
    for trial in session:
        clock[0] += 10 + 600 * (trial.index == 3)
        session.tell(choice=1, rt_s=10)
    assert (session.done.reason, len(session.trials)) == ("max_minutes", 6)


def test_slow_responses_after_each_break_are_modelled():
    study = create_experiment(model="chronometric", schedule={"block_size": 20})
    trials = simulate_table(study, compute_linear_log_odds, 400)
    trials["rt_s"] *= np.exp(0.7 * np.exp(-(trials.index % 20) / 2) * (trials.index >= 20))
    assert rtgp.fit(study, trials).parameters["chronometric"]["log_rt_after_break"] == pytest.approx(0.7, abs=0.25)


def test_estimates_stay_inside_the_allowed_region():
    study = create_experiment(names="xy", goal={"intensity": "x"}, model="choice", constraints=["x <= 0.3 or y < 0.5"])
    model = rtgp.fit(study, simulate_table(study, compute_linear_log_odds, 150))
    assert model.estimate({"y": 0.2}).threshold.value == pytest.approx(0.4, abs=0.1)
    forbidden = model.estimate({"y": 0.8}).threshold
    assert forbidden.value is None and "constraints" in forbidden.note and (forbidden.high or 0) <= 0.3
    best = (
        run_session(
            create_experiment("pair", model="choice", constraints=["x <= 0.6"], stop={"max_trials": 20}),
            compute_linear_log_odds,
        )
        .estimate()
        .best
    )
    assert 0.45 < best.stimulus["x"] <= best.intervals["x"][1] <= 0.6

"""Every type of response runs through every interface, with one simulated session for each type."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import rtgp
from rtgp.design.tables import parse_trial_table
from rtgp.io.export import format_experiment_file
from rtgp.planning.observers import Observer
from tests.support.api import get_json
from tests.support.simulated import UNIT_RANGE, create_experiment, simulate_table

TRIAL_COUNT, INITIAL_COUNT = 14, 12
THRESHOLD_GOAL = {"intensity": "x"}


class Case(NamedTuple):
    settings: dict
    prediction: str
    """The column of `predict` that rises with x, or with the x of option a."""


CASES = {
    "alternatives": Case({"task": "forced_choice", "alternatives": 4, "goal": THRESHOLD_GOAL}, "probability"),
    "confidence": Case({"confidence_levels": 4, "goal": THRESHOLD_GOAL}, "probability"),
    "ties": Case({"task": "pair", "allow_ties": True}, "probability"),
    "best_of": Case({"task": "best_of", "option_count": 3}, "probability_a"),
    "rating": Case({"task": "rating", "rating_levels": 5, "goal": THRESHOLD_GOAL | {"level": 3}}, "mean"),
    "continuous": Case({"task": "continuous", "parameters": {"x": UNIT_RANGE | {"period": 2}}}, "mean"),
}


def compute_truth(setting):
    return 12 * (setting["x"] - 0.5)


@pytest.fixture(scope="module", params=CASES)
def case(request):
    return CASES[request.param]


@pytest.fixture(scope="module")
def experiment(case):
    schedule = {"schedule": {"initial_trials": INITIAL_COUNT}, "stop": {"max_trials": TRIAL_COUNT}, "deadline_s": 120}
    return create_experiment(**case.settings, **schedule)


@pytest.fixture(scope="module")
def session(experiment):
    session, observer = rtgp.Session(experiment, seed=0), Observer(experiment, compute_truth)
    for trial in session:
        session.tell(**observer.respond(trial.stimulus, trial.target))
    return session


@pytest.fixture(autouse=True)
def experiment_file(experiment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(format_experiment_file(experiment))


def list_stimuli(experiment):
    """A low and a high x, beside medium options if there are any."""
    others = [{"x": 0.45}, {"x": 0.55}][: experiment.layout.slot_count - 1]
    return [experiment.layout.join_settings([{"x": x}, *others]) for x in (0.1, 0.9)]


def assert_answer_is_right(estimate):
    if estimate.get("threshold"):
        assert estimate["threshold"]["value"] == pytest.approx(0.5, abs=0.25)
    else:
        assert estimate["best"]["stimulus"]["x"] > 0.7


def test_a_session_and_a_fit_of_its_table_find_the_answer(case, experiment, session):
    assert session.trials.source.tolist()[INITIAL_COUNT:] == ["model"] * (TRIAL_COUNT - INITIAL_COUNT)
    assert session.trials[experiment.answer_fields].notna().all(axis=None)
    for model in (session.model, rtgp.fit(experiment, session.trials)):
        low, high = model.predict(list_stimuli(experiment))[case.prediction]
        assert high > low + 0.2
        assert_answer_is_right(model.estimate().model_dump())


def test_a_server_runs_the_same_session_and_replays_exports_and_imports_it(case, experiment, session, api, run_command):
    stored = get_json(api.post("/v1/experiments", json=experiment.model_dump(mode="json")), 201)
    remote, observer = api.session(stored), Observer(experiment, compute_truth)
    trial = remote.next()
    for index in range(TRIAL_COUNT):
        response = observer.respond(trial["stimulus"], trial.get("target"))
        trial = get_json(api.post(f"{remote.path}/next", json={"index": index, "response": response}))
    assert_answer_is_right(remote.get("/estimate"))
    reply = get_json(api.post(f"{remote.path}/predictions", json={"stimuli": list_stimuli(experiment)}))
    expected = session.model.predict(list_stimuli(experiment))[case.prediction]
    np.testing.assert_allclose([each[case.prediction] for each in reply["predictions"]], expected, atol=0.05)

    store = f"--server {api.server.url} --key {api.server.key}"
    assert f"all {TRIAL_COUNT} proposals are identical" in run_command(f"replay --session {remote.id} {store}")
    run_command(f"export --session {remote.id} --out first.csv {store}")
    exported = rtgp.read_trials("first.csv")
    assert parse_trial_table(experiment, exported) == list(session.history.trials)
    output = run_command(f"import first.csv --into {stored['id']} --again {store}")
    run_command(f"export --session {output.split('new session ')[1].split('.')[0]} --out second.csv {store}")
    identifiers = ["session", "session_id"]
    pd.testing.assert_frame_equal(
        rtgp.read_trials("second.csv").drop(columns=identifiers), exported.drop(columns=identifiers)
    )


def test_the_file_commands_work(experiment, session, run_command):
    session.trials.to_csv("trials.csv", index=False)
    run_command("init inferred.toml --from trials.csv")
    assert rtgp.Experiment.from_file("inferred.toml").task == experiment.task
    run_command("fit trials.csv study.toml --jobs 1")
    assert "<img" in Path("trials.html").read_text(encoding="utf-8")
    estimate = pd.read_csv("trials.estimates.csv").iloc[0]
    assert 0.25 < estimate["threshold"] < 0.75 if experiment.has_threshold else estimate["best_x"] > 0.7
    assert "auto has the lowest" in run_command("compare trials.csv study.toml --model auto --folds 2 --jobs 1")
    run_command("simulate study.toml --participants 1 --jobs 1 --scores scores.csv")
    assert pd.read_csv("scores.csv")["trials"].max() == TRIAL_COUNT


def test_a_study_finds_the_answer(experiment):
    tables = [simulate_table(experiment, compute_truth, 20, seed).assign(participant=seed) for seed in range(2)]
    study = rtgp.fit_study(experiment, pd.concat(tables).drop(columns="rt_s"), jobs=1)
    assert_answer_is_right(study.estimate().model_dump())
    assert_answer_is_right(study.participants["0"].estimate().model_dump())

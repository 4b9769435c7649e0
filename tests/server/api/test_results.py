import json

import pytest

import rtgp
from tests.support.api import ONE_PARAMETER_EXPERIMENT, get_json, simulate_trials

TWO_PARAMETERS = {"x": {"low": 0, "high": 1}, "y": {"low": 1, "high": 10}}


def test_predictions_match_the_library(api):
    import pandas as pd

    session, rows, stimuli = api.session(), simulate_trials(30), [{"x": 0.1}, {"x": 0.4}, {"x": 0.9}]
    get_json(session.add(rows), 201)
    served = get_json(api.post(f"{session.path}/predictions", json={"stimuli": stimuli}))["predictions"]
    table = pd.DataFrame([{**row["stimulus"], "choice": row["choice"], "rt_s": row["rt_s"]} for row in rows])
    expected = rtgp.fit(rtgp.Experiment.model_validate(ONE_PARAMETER_EXPERIMENT), table).predict(stimuli)
    for column in ("probability", "probability_low", "probability_high"):
        assert [each[column] for each in served] == pytest.approx(list(expected[column]), abs=0.01)


def test_a_session_with_no_trials_answers_from_the_prior(sqlite_api):
    session = sqlite_api.session()
    path = f"{session.path}/predictions"
    (prediction,) = get_json(sqlite_api.post(path, json={"stimuli": [{"x": 0.5}]}))["predictions"]
    assert prediction["probability_low"] < 0.2 < 0.8 < prediction["probability_high"]
    assert get_json(sqlite_api.post(path, json={"stimuli": []})) == {"predictions": []}
    assert get_json(sqlite_api.post(path, json={"stimuli": [{"x": 0}, {}]}), 422)["detail"] == "stimuli.1.x: missing"
    assert session.get("/estimate")["trials_seen"] == 0


def test_the_threshold_is_read_at_any_probability(sqlite_api):
    session = sqlite_api.session(goal={"intensity": "x"})
    get_json(session.add(simulate_trials(60)), 201)
    default, high = session.get("/estimate"), session.get("/estimate", probability=0.75, corrected=True)
    assert (high["probability"], high["corrected"], default["corrected"]) == (0.75, True, False)
    distance = high["threshold"]["value"] - default["threshold"]["value"]
    assert distance == pytest.approx(default["psychometric"]["jnd"]["value"], rel=0.5)
    assert sqlite_api.get(f"{session.path}/estimate", params={"probability": 1}).status_code == 422


def test_a_level_set_of_values_is_read_at_any_level(sqlite_api):
    session = sqlite_api.session(task="continuous", goal={"level": 5})
    rows = [{"stimulus": {"x": step / 20}, "value": step / 2 + 0.1 * (-1) ** step} for step in range(21)]
    get_json(session.add(rows), 201)
    estimate = session.get("/estimate", level=7)
    assert (estimate["level"], estimate["threshold"]["value"]) == (7, pytest.approx(0.7, abs=0.05))


def test_the_threshold_is_read_at_a_context(sqlite_api):
    session = sqlite_api.session(parameters=TWO_PARAMETERS, goal={"intensity": "x"})
    for y, threshold in ((1, 0.25), (10, 0.75)):
        get_json(
            session.add([{**row, "stimulus": {**row["stimulus"], "y": y}} for row in simulate_trials(30, threshold)]),
            201,
        )
    for y, threshold in ((1, 0.25), (10, 0.75)):
        estimate = session.get("/estimate", context=json.dumps({"y": y}))["threshold"]
        assert estimate["value"] == pytest.approx(threshold, abs=0.08)


@pytest.mark.parametrize(
    "query", [{"context": "y=3"}, {"context": '{"y": 99}'}, {"context": '{"z": 1}'}, {"along": "z"}]
)
def test_an_invalid_context_is_named_in_the_error(sqlite_api, query):
    session = sqlite_api.session(parameters=TWO_PARAMETERS)
    assert next(iter(query)) in get_json(sqlite_api.get(f"{session.path}/estimate", params=query), 422)["detail"]

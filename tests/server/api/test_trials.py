import pytest

import rtgp
from tests.support.api import (
    ONE_PARAMETER_EXPERIMENT,
    SPACE_FILLING_SCHEDULE,
    create_auth_header,
    get_json,
    simulate_response,
    simulate_trials,
)


def test_the_server_proposes_what_a_python_session_does(api):
    settings = {"stop": {"max_trials": 14}, "participants": {"completion_url": "https://lab.example.org/done"}}
    served = api.session(seed=7, **settings)
    local = rtgp.Session(rtgp.Experiment.model_validate({**ONE_PARAMETER_EXPERIMENT, **settings}), seed=7)
    for proposal in local:
        trial = served.next()
        assert trial == served.next()
        assert (trial["index"], trial["stimulus"], trial["source"]) == (
            proposal.index,
            proposal.stimulus,
            proposal.source,
        )
        assert (trial["trials_done"], trial["max_trials"]) == (proposal.index, 14)
        get_json(served.respond(trial["index"], **simulate_response(trial["stimulus"])))
        local.tell(**simulate_response(trial["stimulus"]))
    assert (trial["source"], trial["trials_seen"]) == ("model", 13)
    assert served.get()["end_reason"] == "max_trials"
    end = served.next()
    assert (end["done"], end["reason"], end["completion_url"]) == (True, "max_trials", "https://lab.example.org/done")


def test_a_trial_records_its_proposal_and_its_response(api):
    session = api.session(seed=3)
    proposed = session.next()["stimulus"]
    assert (session.trials()[0]["choice"], session.trials()[0]["outcome"]) == (None, None)
    metadata = {"key": "f", "odd\u0000text": ["é", 1.5, None, 10**30]}
    response = {"choice": True, "rt_ms": 90_000, "shown": {"x": 0.25}, "onset_s": 12.5, "metadata": metadata}
    assert session.respond(0, **response).status_code == session.respond(0, **response).status_code == 200
    (trial,) = session.trials()
    expected = {"stimulus": proposed, "shown": {"x": 0.25}, "choice": 1, "rt_s": 90, "flags": ["too_long"], "seed": 3}
    assert trial.items() >= {**expected, "onset_s": 12.5, "metadata": metadata, "trials_seen": 0}.items()
    assert trial["version"].startswith(f"rtgp {rtgp.__version__}")
    assert trial["compute_s"] > 0
    assert trial["proposed_at"] < trial["answered_at"]


def test_a_second_different_response_is_a_conflict(api):
    session = api.session()
    assert session.respond(0, choice=1).status_code == 404
    session.next()
    get_json(session.respond(0, choice=1, rt_s=0.5))
    get_json(session.respond(0, choice=True, rt_ms=500))
    assert "rt_s" in get_json(session.respond(0, choice=1, rt_s=0.6), 409)["detail"]
    assert [(trial["choice"], trial["rt_s"]) for trial in session.trials()] == [(1, 0.5)]


@pytest.mark.parametrize(
    ("response", "field"),
    [
        ('{"choice": 1, "rt_s": NaN}', "rt_s"),
        ('{"choice": 1, "rt_s": 1e999}', "rt_s"),
        ('{"choice": 1, "rt_s": -0.1}', "rt_s"),
        ('{"choice": 1, "rt": 0.5}', "rt"),
        ('{"choice": 1, "rt_s": 0.5, "rt_ms": 500}', "rt_ms"),
        ('{"choice": "a"}', "choice"),
        ('{"choice": 2}', "choice"),
        ('{"rt_s": 0.5}', "choice"),
        ('{"choice": 1, "outcome": "timeout"}', "choice"),
        ('{"choice": 1, "shown": {"x": 2}}', "shown.x"),
        ('{"choice": 1, "shown": {"x": NaN}}', "shown.x"),
        ('{"choice": 1, "shown": {"y": 0}}', "shown.y"),
        ('{"choice": 1, "shown": {}}', "shown.x"),
        ('{"choice": 1, "metadata": {"a": [NaN]}}', "metadata"),
        ('{"choice": 1, "metadata": {"a": "\\ud800"}}', "body"),
        ('{"choice": 1', "body"),
    ],
)
def test_an_invalid_response_names_its_field_and_stores_nothing(sqlite_api, response, field):
    session = sqlite_api.session()
    session.next()
    headers = {"Content-Type": "application/json", **create_auth_header(session.token)}
    problem = get_json(sqlite_api.put(f"{session.path}/trials/0/response", content=response, headers=headers), 422)
    assert [error["field"] for error in problem["errors"]] == [field]
    assert session.trials()[0]["outcome"] is None
    assert session.step()["index"] == 0


def test_a_form_content_type_is_rejected_with_the_expected_header(sqlite_api):
    reply = sqlite_api.post(
        "/v1/experiments", content="{}", headers={"Content-Type": "application/x-www-form-urlencoded"}
    )
    assert "Content-Type: application/json" in get_json(reply, 422)["detail"]


def test_pairs_accept_a_or_b_and_unanswered_outcomes(api):
    session = api.session(task="pair", timeout_s=3, schedule={"initial_trials": 3})
    for index, response in enumerate(
        [{"choice": "b"}, {"outcome": "timeout"}, {"outcome": "skipped"}, {"choice": "a"}]
    ):
        assert session.next()["timeout_s"] == 3
        assert session.respond(index, choice=1).status_code == 422
        get_json(session.respond(index, **response))
    trial = session.next()
    assert (trial["source"], trial["trials_seen"], set(trial["stimulus"])) == ("model", 3, {"a", "b"})
    assert [each["choice"] for each in session.trials()] == ["b", None, None, "a", None]


def test_an_import_is_atomic(api):
    session = api.session()
    problem = get_json(session.add([*simulate_trials(5), {"stimulus": {"x": 7}, "choice": 1}]), 422)
    assert problem["errors"][0]["field"] == "trials.5.stimulus.x"
    assert session.trials() == []
    assert get_json(session.add(simulate_trials(12)), 201) == {"imported": 12, "first_index": 0}
    assert {trial["source"] for trial in session.trials()} == {"imported"}
    assert session.next().items() >= {"index": 12, "source": "model", "trials_seen": 12}.items()


def test_an_import_keeps_exclusions_and_sources(api):
    session, rows = api.session(), simulate_trials(14)
    for row, label in zip(
        rows, [{"source": "practice"}, {"source": "catch"}, {"excluded": True}, {"source": "model"}], strict=False
    ):
        row.update(label)
    get_json(session.add(rows), 201)
    assert [trial["source"] for trial in session.trials()[:4]] == ["practice", "catch", "imported", "model"]
    assert session.next().items() >= {"trials_seen": 11, "trials_done": 13}.items()


def test_imports_exclusions_and_reads_in_mid_session_all_replay(api):
    session = api.session(schedule={"initial_trials": 4})
    for _ in range(6):
        session.step()
    pending = session.next()
    get_json(session.add(simulate_trials(3)), 201)
    assert session.get("/estimate")["trials_seen"] == 9
    assert api.put(f"{session.path}/trials/6/exclusion", json={"reason": "early"}).status_code == 409
    excluded = get_json(api.put(f"{session.path}/trials/2/exclusion", json={"reason": "sneezed"}))
    assert excluded["exclusions"] == [{"reason": "sneezed", "from_index": 10}]
    assert session.get("/estimate")["trials_seen"] == 8
    assert session.step()["stimulus"] == pending["stimulus"]
    assert session.step().items() >= {"index": 10, "trials_seen": 9}.items()
    assert not get_json(api.delete(f"{session.path}/trials/2/exclusion"))["excluded"]
    assert session.step()["trials_seen"] == 11
    assert str(session.replay()) == "all 9 proposals are identical"


def test_a_late_fit_gives_a_labelled_fallback_that_replays(api):
    session = api.session(deadline_s=1e-6, schedule={"initial_trials": 2})
    assert [session.step()["source"] for _ in range(4)] == ["initial", "initial", "fallback", "fallback"]
    assert session.replay().identical == 4


@pytest.mark.parametrize(
    ("stop", "reason"), [({"max_minutes": 1e-6}, "max_minutes"), ({"precision": 0.9, "min_trials": 12}, "precision")]
)
def test_the_end_reason_is_stored(api, stop, reason):
    session = api.session(stop=stop)
    while not session.next()["done"]:
        session.step()
    assert session.next()["reason"] == session.get()["end_reason"] == reason
    assert session.replay().difference is None


def test_trials_are_listed_across_pages_and_from_a_start(api):
    session = api.session(**SPACE_FILLING_SCHEDULE)
    get_json(session.add(simulate_trials(2100)), 201)
    assert [trial["index"] for trial in session.get("/trials", start=50)["trials"]] == list(range(50, 2100))


def test_next_commits_a_response_as_put_does(api):
    session = api.session(schedule={"initial_trials": 9}, stop={"max_trials": 2})
    path, body = f"{session.path}/next", {"index": session.next()["index"], "response": {"choice": 1, "rt_s": 0.5}}
    assert [get_json(api.post(path, json=body))["index"] for _ in range(2)] == [1, 1]
    assert get_json(api.post(path, content="{}", headers={"Content-Type": "text/plain"}))["index"] == 1
    assert api.post(path, json={"index": 0, "response": {"choice": 0}}).status_code == 409
    assert get_json(api.post(path, json={"index": 1}), 422)["errors"][0]["field"] == "response"
    assert get_json(api.post(path, json={**body, "index": 1}))["done"]
    assert [(trial["choice"], trial["rt_s"]) for trial in session.trials()] == [(1, 0.5)] * 2


def test_next_keeps_fixed_values_limits_and_blocks_and_replays(api):
    parameters = {
        "x": {"low": 0, "high": 1, "start": 0.1, "max_increase": 0.05},
        "ear": {"categories": ["left", "right"]},
    }
    session = api.session(parameters=parameters, schedule={"block_size": 4, "initial_trials": 3})
    headers, highest, blocks = create_auth_header(session.token), 0.1, []
    assert api.post(f"{session.path}/next", json={"fixed": {"ear": "both"}}, headers=headers).status_code == 422
    for index in range(8):
        trial = get_json(api.post(f"{session.path}/next", json={"fixed": {"ear": "right"}}, headers=headers))
        assert trial["stimulus"]["ear"] == "right"
        assert trial["stimulus"]["x"] <= highest + 0.05 + 1e-9
        highest = max(highest, trial["stimulus"]["x"])
        blocks.append(trial["block"])
        get_json(session.respond(index, choice=0))
    assert blocks == [0] * 4 + [1] * 4
    assert session.replay().identical == 8


def test_a_rejected_fixed_is_told_apart_from_a_rejected_response(api):
    session = api.session(constraints=["x < 0.9"], **SPACE_FILLING_SCHEDULE)
    path = f"{session.path}/next"
    for index, fixed in enumerate([{"x": 2}, {"y": 0}, {"x": 0.95}, [0.5], 0]):
        session.next()
        problem = get_json(api.post(path, json={"index": index, "response": {"choice": 2}, "fixed": fixed}), 422)
        assert (problem.get("code"), problem["errors"][0]["field"]) == (None, "response.choice")
        assert session.trials()[-1]["outcome"] is None
        body = {"index": index, "response": {"choice": 1}, "fixed": fixed}
        problem = get_json(api.post(path, json=body), 422)
        assert (problem["code"], problem["errors"][0]["field"][:5]) == ("fixed_rejected", "fixed")
        assert session.trials()[-1]["choice"] == 1
    assert get_json(api.post(path, json={**body, "fixed": {"x": 0.5}}))["stimulus"] == {"x": 0.5}
    assert get_json(api.post(path, json={**body, "fixed": {"x": 0.6}}), 409)["code"] == "fixed_rejected"
    assert "code" not in get_json(api.post(path, json={**body, "response": {"choice": 0}}), 409)

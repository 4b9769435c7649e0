"""Every type of response is validated, stored, compared, imported and exported. No test here needs a fit."""

import csv
import io

import pytest

from tests.support.api import SPACE_FILLING_SCHEDULE, get_json

# The experiment's settings, a response, and another that differs only in its last field.
CASES = {
    "confidence": ({"confidence_levels": 5}, {"choice": 0, "confidence": 5}, {"confidence": 4}),
    "alternatives": ({"task": "forced_choice", "alternatives": 4}, {"selected": 0}, {"selected": 3}),
    "tie": ({"task": "pair", "allow_ties": True}, {"choice": "tie"}, {"choice": "a"}),
    "best_of": ({"task": "best_of", "option_count": 4}, {"choice": "d"}, {"choice": "c"}),
    "rating": ({"task": "rating", "rating_levels": 7}, {"rating": 7}, {"rating": 1}),
    "continuous": ({"task": "continuous"}, {"value": 0.0}, {"value": -1 / 3}),
}
ANSWER_COLUMNS = ("stimulus", "choice", "rating", "value", "confidence", "target", "selected")


@pytest.mark.parametrize(("settings", "response", "change"), CASES.values(), ids=CASES)
def test_a_response_is_stored_compared_exported_and_imported(api, settings, response, change):
    session = api.session(**settings, **SPACE_FILLING_SCHEDULE)
    (field,), responses, trials = change, [response, response | change], [session.next()]
    for index, sent in enumerate(responses):
        trials.append(get_json(api.post(f"{session.path}/next", json={"index": index, "response": sent})))
        assert trials[-1] == session.next()
        get_json(session.respond(index, **sent))
    assert field in get_json(session.respond(0, **responses[1]), 409)["detail"]

    stored = session.trials()[:2]
    for row, trial, sent in zip(stored, trials, responses, strict=False):
        assert row.items() >= {**sent, "target": trial.get("target")}.items()
        assert ("target" in trial) == ("alternatives" in settings)
        assert "target" not in trial or row["choice"] == (sent["selected"] == trial["target"])
    assert get_json(api.get(f"/v1/dashboard/sessions/{session.id}"))["trials"][1][field] == change[field]
    exported = list(csv.DictReader(io.StringIO(api.get(f"{session.path}/trials.csv").content.decode("utf-8-sig"))))
    assert exported[1][field] == str(change[field])
    assert session.replay().identical == 3

    copy, rows = api.session(session.experiment), [{name: row[name] for name in ANSWER_COLUMNS} for row in stored]
    get_json(copy.add(rows), 201)
    assert [{name: row[name] for name in ANSWER_COLUMNS} for row in copy.trials()] == rows


@pytest.mark.parametrize(
    ("case", "response", "field", "allowed"),
    [
        ("confidence", {"choice": 1, "confidence": 6}, "confidence", "from 1 to 5"),
        ("confidence", {"choice": 1, "confidence": 2.5}, "confidence", "from 1 to 5"),
        ("alternatives", {"selected": "a"}, "selected", "from 0 to 3"),
        ("continuous", {"value": True}, "value", "a number"),
        ("continuous", {"value": [1]}, "value", "a number"),
        ("alternatives", {"selected": 4}, "selected", "from 0 to 3"),
        ("tie", {"choice": "c"}, "choice", '"a", "b" or "tie"'),
        ("best_of", {"choice": "e"}, "choice", '"a", "b", "c" or "d"'),
        ("rating", {"rating": 8}, "rating", "from 1 to 7"),
        ("rating", {"rating": 2.5}, "rating", "from 1 to 7"),
        ("rating", {"choice": 1}, "choice", "from 1 to 7"),
        ("continuous", {"value": "high"}, "value", "a number"),
        ("continuous", {"value": 1e300}, "value", "1e+15"),
    ],
)
def test_an_unsuitable_response_names_its_field_and_the_allowed_values(sqlite_api, case, response, field, allowed):
    session = sqlite_api.session(**CASES[case][0])
    session.next()
    (error,) = get_json(session.respond(0, **response), 422)["errors"]
    assert error["field"] == field
    assert allowed in error["problem"]
    assert session.trials()[0]["outcome"] is None


def test_a_response_to_a_lost_proposal_is_scored_against_the_target_that_was_shown(api):
    session = api.session(**CASES["alternatives"][0])
    trial = session.next()
    proposal = {"stimulus": trial["stimulus"], "source": trial["source"], "target": (trial["target"] + 1) % 4}
    for _ in range(2):
        assert get_json(session.respond(0, selected=proposal["target"], proposal=proposal)) == {"index": 1}
    assert [(row["target"], row["choice"]) for row in session.trials()] == [
        (trial["target"], None),
        (proposal["target"], 1),
    ]

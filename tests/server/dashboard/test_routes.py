from rtgp_server.dashboard.quality_warnings import TRIALS_PER_CALL


def get_flag_kinds(study):
    rows = study.get(f"experiments/{study.id}/sessions")
    return [row["flags"] and [flag["kind"] for flag in row["flags"]] for row in rows]


def test_lists_reflect_new_trials_and_exclusions(each_server, study):
    study.join("attentive", trial_count=100)
    fast = study.join("fast", trial_count=5, rt_s=0.1)
    row = next(row for row in study.get("experiments") if row["id"] == study.id)
    assert (row["name"], row["task"], row["sessions"], row["finished"]) == ("<b>study</b>", "yes_no", 2, 1)
    assert get_flag_kinds(study) == [["fast_guesses"], []]

    study.client.request("PUT", f"/v1/sessions/{fast.id}/trials/0/exclusion", {"reason": "slip"})
    assert get_flag_kinds(study) == [[], []]
    study.join("attentive")
    assert get_flag_kinds(study) == [["joined_twice"], [], []]


def test_pressing_one_key_fails_catch_pairs(each_server, study):
    catch = {"every": 2, "stimuli": [{"a": {"x": 1}, "b": {"x": 0}}]}
    pairs = {**study.settings, "task": "pair", "schedule": {"catch": catch, "initial_trials": 100}}
    study.id = study.client.create_experiment(pairs)["id"]
    one_key, attentive = study.join("one_key", seed=0), study.join("attentive", seed=0)
    for index in range(30):
        pair = attentive.next()["stimulus"]
        attentive.respond(index, choice="a" if pair["a"]["x"] > pair["b"]["x"] else "b")
        one_key.respond(one_key.next()["index"], choice="a")
    assert get_flag_kinds(study) == [[], ["catch_at_chance"]]


def test_a_large_study_gets_its_flags_over_several_calls(study):
    study.join("first", trial_count=5, rt_s=700)
    study.join("long", trial_count=TRIALS_PER_CALL)
    assert get_flag_kinds(study) == [[], None]
    assert get_flag_kinds(study) == [[], ["rt_milliseconds"]]


def test_trials_are_paginated(study):
    session = study.join("p", trial_count=30)

    def get_indices(query):
        return [trial["index"] for trial in study.get(f"sessions/{session.id}{query}")["trials"]]

    assert get_indices("") == get_indices("?before=999") == list(range(10, 30))
    assert get_indices("?before=10") == list(range(10))


def test_rendering_results_changes_no_proposal(each_server, study):
    watched, unwatched = (study.join(name, trial_count=10, seed=1) for name in ("watched", "unwatched"))
    for session in watched, unwatched:
        session.respond(session.next()["index"], choice=1)
    results = study.get(f"sessions/{watched.id}/results")
    assert results["headline"] == watched.estimate()["summary"]
    assert results["pictures"][-1]["title"] == "Wait between trials"
    assert "Gaussian-process prior" in results["methods"]
    assert watched.next()["stimulus"] == unwatched.next()["stimulus"]


def test_results_are_read_at_a_requested_probability(study, http):
    session = study.join("p", trial_count=10)
    query = "?probability=0.6"
    estimate = http.get(f"/v1/sessions/{session.id}/estimate{query}").json()
    assert study.get(f"sessions/{session.id}/results{query}")["headline"] == estimate["summary"]
    assert http.get(f"/v1/dashboard/sessions/{session.id}/report.html?level=3").status_code == 422


def test_the_index_page_is_public_and_has_a_strict_content_security_policy(anonymous_client):
    index_page = anonymous_client.get("/", follow_redirects=True)
    assert index_page.url.path == "/dashboard/"
    assert "default-src 'none'" in index_page.headers["Content-Security-Policy"]
    assert "unsafe" not in index_page.headers["Content-Security-Policy"]
    assert anonymous_client.get("/dashboard/routes.py").status_code == 404
    assert anonymous_client.get("/v1/dashboard/experiments").status_code == 401

"""Each response is stored exactly once, and failures are reported to the participant."""

from urllib.parse import urlencode

import pytest

from tests.support.pages import answer_trial, expect_notice, read_storage, route_responses, wait_for_trial
from tests.support.servers import wait_until


def test_reload_resumes_and_flags_the_repeated_trial(page, new_study):
    study = new_study(trial_count=3)
    page.goto(study.link)
    answer_trial(page, 0, "y")
    wait_for_trial(page, 1)
    page.reload()
    answer_trial(page, 1, "n")
    answer_trial(page, 2, "y")
    page.wait_for_selector("#end")
    assert study.get_stored("choice", "flags") == [(1, []), (0, ["seen_twice"]), (1, [])]
    assert page.errors == []


def test_completion_redirect_waits_until_the_last_response_is_stored(page, new_study, server):
    completion_url = f"{server.url}/healthz?cc=C1A2B3"
    study = new_study(trial_count=1, participants={"completion_url": completion_url})
    prolific = {"PROLIFIC_PID": "5f8 é&b", "STUDY_ID": "s1", "SESSION_ID": "x2"}
    page.goto(f"{study.link}&{urlencode(prolific)}")
    wait_for_trial(page, 0)
    page.context.set_offline(True)
    page.keyboard.press("y")
    expect_notice(page, "Your answers are saved")
    assert page.url.startswith(study.page_url)
    assert study.get_stored("choice") == []

    page.context.set_offline(False)
    page.wait_for_url(completion_url)
    assert study.get_stored("choice") == [1]
    assert [(item["participant"], item["metadata"]) for item in study.list_sessions()] == [("5f8 é&b", prolific)]


def test_the_next_trial_is_fetched_during_the_gap(page, new_study):
    study = new_study()
    page.add_init_script(
        "window.setTimeout = ((set) => (callback, ms) => window.paused || set(callback, ms))(setTimeout)"
    )
    page.goto(study.link)
    wait_for_trial(page, 0)
    page.evaluate("window.paused = true")  # the gap never ends
    page.keyboard.press("y")
    page.wait_for_function("window.pendingIndex === 1")
    assert page.locator("#stimulus").is_hidden()


def test_invalid_link_is_reported_as_expired(page, new_study):
    study = new_study()
    page.goto(study.link[:-1])
    assert page.inner_text("h1") == "This link has expired"
    for query in ("", f"?rtgp_experiment={study.id}&rtgp_token=%E2%80%A6%0A", "?rtgp_experiment=gone&rtgp_token=x"):
        page.goto(study.page_url + query)
        expect_notice(page, "This link has expired")


def test_only_allowed_origins_can_start_sessions(page, new_study, server):
    study = new_study()
    definition = {"task": "yes_no", "parameters": {"level": {"low": 0, "high": 1}}}

    def open_experiment(**participants):
        created = server.client().create_experiment({**definition, "participants": participants})
        page.goto(f"{study.page_url}?rtgp_experiment={created['id']}&rtgp_token={created['join_token']}")

    open_experiment(allowed_origins=[study.page_url])
    wait_for_trial(page, 0)
    open_experiment()
    expect_notice(page, "The study's server cannot be reached")


def test_a_session_runs_where_storage_is_blocked(page, new_study):
    study = new_study()
    page.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('blocked') } })")
    page.goto(study.link)
    answer_trial(page, 0)
    answer_trial(page, 1)
    page.wait_for_selector("#end")
    assert study.get_stored("choice") == [1, 1]


def test_an_invalid_response_is_reported_and_does_not_block_the_session(page, new_study):
    study = new_study(trial_count=1)
    page.goto(study.link)
    wait_for_trial(page, 0)
    body = '{"index": 0, "response": {"choice": "left"}}'
    page.route("**/next", lambda route: route.continue_(post_data=body), times=1)
    page.keyboard.press("y")
    expect_notice(page, "Please tell the researcher")
    wait_until(lambda: page.title() is not None and page.errors, "the error")
    assert "422" in page.errors[0]
    assert "choice" in page.errors[0]
    page.reload()
    answer_trial(page, 0, "n")
    page.wait_for_selector("#end")
    assert study.get_stored("choice", "flags") == [(0, ["seen_twice"])]


def test_server_errors_never_discard_a_response(page, new_study):
    study = new_study(trial_count=1)
    page.goto(study.link)
    reply = {"status": 500, "json": {"detail": "fault"}, "headers": {"Access-Control-Allow-Origin": "*"}}
    route_responses(page, lambda route: route.fulfill(**reply))
    answer_trial(page, 0, "n")
    expect_notice(page, "Your answers are saved")
    page.unroute_all(behavior="ignoreErrors")
    page.wait_for_selector("#end")
    assert study.get_stored("choice", "flags") == [(0, [])]


def test_hanging_request_is_reported_before_it_times_out(page, new_study):
    study = new_study(trial_count=1)
    hanging_routes = []
    route_responses(page, lambda route: hanging_routes.append(route))
    page.goto(study.link)
    answer_trial(page, 0)
    expect_notice(page, "taking longer than usual")
    (route,) = hanging_routes  # the first attempt is still pending
    route.continue_()
    page.locator("#rtgp-notice").wait_for(state="detached")


@pytest.mark.parametrize("reloads", [False, True])
def test_deleted_session_is_erased_from_the_browser_and_not_recreated(page, new_study, reloads):
    study = new_study()
    link = f"{study.link}&PROLIFIC_PID=person-one&STUDY_ID=study-one&SESSION_ID=visit-one"
    page.goto(link)
    wait_for_trial(page, 0)
    session_id = study.list_sessions()[0]["id"]
    study.delete_session()
    if reloads:
        page.reload()
    else:
        page.keyboard.press("y")
    expect_notice(page, "have been deleted")
    storage = read_storage(page)
    assert [text for text in ("-one", session_id, "secret", "choice", "level") if text in storage] == []
    page.goto(link)
    expect_notice(page, "have been deleted")
    assert study.list_sessions() == []

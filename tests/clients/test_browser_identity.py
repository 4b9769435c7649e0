"""A reload resumes a session, and other people who use the same browser get their own."""

import json

import pytest

from tests.support.pages import (
    answer_resume_dialog,
    answer_trial,
    expect_notice,
    read_storage,
    route_responses,
    wait_for_trial,
)
from tests.support.servers import wait_until

PROLIFIC_QUERY = "&PROLIFIC_PID=p01&STUDY_ID=s1&SESSION_ID=v1"


def get_trial_counts(study):
    return [session["counted_trials"] for session in study.list_sessions()]


@pytest.mark.usefixtures("node_modules")
@pytest.mark.parametrize("page_name", ["study.html", "jspsych.html"])
def test_second_person_starts_a_new_session_and_unsent_responses_reach_the_first(page, new_study, page_name):
    study = new_study(page_name, trial_count=3)
    page.goto(study.link)
    route_responses(page, lambda route: route.abort())
    with page.expect_event("requestfailed"):
        answer_trial(page, 0, "n")
    page.goto(study.link)
    page.wait_for_selector("#rtgp-resume")
    page.unroute_all(behavior="ignoreErrors")
    page.keyboard.press("Enter")  # the default is a new session
    answer_trial(page, 0, "y")
    wait_for_trial(page, 1)
    page.reload()
    wait_for_trial(page, 1)
    wait_until(lambda: get_trial_counts(study) == [1, 1], "both responses")
    assert [study.get_stored("choice", session_index=index) for index in (0, 1)] == [[0], [1]]
    assert len({session["participant"] for session in study.list_sessions()}) == 2


def test_second_person_is_not_sent_to_the_completion_url(page, new_study, server):
    completion_url = f"{server.url}/healthz"
    study = new_study(trial_count=1, participants={"completion_url": completion_url})
    for _ in range(2):
        page.goto(study.link)
        answer_trial(page, 0)
        page.wait_for_url(completion_url)
    assert get_trial_counts(study) == [1, 1]


@pytest.mark.parametrize(
    "second_query",
    [PROLIFIC_QUERY.replace(*change) for change in [("p01", "p02"), ("s1", "s2"), ("v1", "v2")]],
    ids=["PROLIFIC_PID", "STUDY_ID", "SESSION_ID"],
)
def test_each_prolific_submission_has_its_own_session(page, new_study, second_query):
    study = new_study()
    for query in (PROLIFIC_QUERY, second_query):
        page.goto(study.link + query)
        answer_trial(page, 0)
        wait_for_trial(page, 1)
    page.goto(study.link + PROLIFIC_QUERY)
    answer_trial(page, 1)
    page.wait_for_selector("#end")
    assert get_trial_counts(study) == [2, 1]


def test_same_name_in_another_browser_starts_a_new_session(new_page, new_study):
    study = new_study()
    first_page, second_page = new_page(), new_page()
    first_page.goto(f"{study.link}&participant=p01")
    answer_trial(first_page, 0)
    wait_for_trial(first_page, 1)
    second_page.goto(f"{study.link}&participant=p01")
    wait_for_trial(second_page, 0)
    assert get_trial_counts(study) == [1, 0]
    assert study.list_sessions()[1]["joined_twice"]


def test_two_tabs_can_share_a_session_and_the_first_response_is_kept(page, new_study):
    study = new_study()
    page.goto(study.link)
    wait_for_trial(page, 0)
    second_tab = page.context.new_page()
    second_tab.goto(study.link)
    answer_resume_dialog(second_tab, is_same_person=True)
    answer_trial(second_tab, 0, "n")
    wait_for_trial(second_tab, 1)
    page.keyboard.press("y")
    answer_trial(page, 1, "y")
    page.wait_for_selector("#end")
    assert study.get_stored("choice") == [0, 1]
    assert all("seen_twice" in flags for flags in study.get_stored("flags"))


def test_closed_experiment_rejects_a_new_visitor_but_a_started_session_can_finish(page, new_study):
    study = new_study(trial_count=1)
    page.goto(study.link)
    wait_for_trial(page, 0)
    study.close()
    page.goto(study.link)
    answer_resume_dialog(page, is_same_person=False)
    expect_notice(page, "This study is closed")
    page.goto(study.link)
    answer_resume_dialog(page, is_same_person=True)
    answer_trial(page, 0)
    page.wait_for_selector("#end")
    assert study.get_stored("choice") == [1]


@pytest.mark.parametrize(
    ("name", "query", "dialog_answer", "expected_counts"),
    [
        (None, "", True, [1]),
        (None, "", False, [1, 0]),
        ("p01", "&participant=p01", None, [1]),
        ("p01", "&participant=p02", None, [1, 0]),
        ("p01", PROLIFIC_QUERY, True, [1]),
    ],
)
def test_unsent_response_in_the_first_storage_format_is_delivered(
    page, new_study, server, name, query, dialog_answer, expected_counts
):
    study = new_study()
    state = {"secret": "0123456789abcdef" * 4, "participant": name or "anonymous-0123456789"}
    session = study.client.start_session(study.id, **state)
    session.next()
    state |= {"id": session.id, "shown": 0, "unsent": [{"index": 0, "response": {"choice": 0, "rt_ms": 500}}]}
    key = "rtgp:" + json.dumps([server.url, study.id, name, None], separators=(",", ":"))
    page.goto(study.page_url)
    page.evaluate("([key, text]) => localStorage.setItem(key, text)", [key, json.dumps(state)])

    page.goto(study.link + query)
    if dialog_answer is not None:
        answer_resume_dialog(page, is_same_person=dialog_answer)
    wait_for_trial(page, expected_counts[-1])
    wait_until(lambda: get_trial_counts(study) == expected_counts, "the unsent response")
    assert study.get_stored("choice", "rt_s", session_index=0) == [(0, 0.5)]
    assert "rtgp:[" not in read_storage(page)

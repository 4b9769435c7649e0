import json
from datetime import timedelta

import pandas as pd
import pytest
from playwright.sync_api import expect

from rtgp import Experiment
from rtgp.planning.observers import Observer
from rtgp_server.storage.database import Database
from rtgp_server.storage.tables import get_utc_now, sessions, sign_ins
from tests.support.api import create_auth_header
from tests.support.browser import serve_static_site
from tests.support.pages import click_button

SCRIPT = "<img src=x onerror=alert(1)><script>alert(2)</script>&participant=other"
expect.set_options(timeout=120_000)


def test_the_pages_follow_a_simulated_participant_and_show_their_text_as_text(open_dashboard, study):
    page = open_dashboard(f"experiments/{study.id}", has_figures=True)
    expect(page.get_by_text("Nobody has joined yet.")).to_be_visible()
    expect(page.locator("h1")).to_have_text("<b>study</b>")
    session = study.join(SCRIPT, seed=0, metadata={SCRIPT: [SCRIPT]})
    observer = Observer(Experiment.model_validate(study.settings), lambda setting: 20 * (setting["x"] - 0.4), seed=0)

    def answer_trials(count):
        stimuli = [{"x": (index + 0.5) / count} for index in range(count)]
        session.add_trials([{"stimulus": x, **observer.respond(x), "metadata": {"note": SCRIPT}} for x in stimuli])

    expect(page.get_by_text("0 of 100")).to_be_visible()
    answer_trials(4)
    expect(page.get_by_text("4 of 100")).to_be_visible()

    page.get_by_role("link", name=SCRIPT).click()
    expect(page.get_by_text("4 of 4 trials")).to_be_visible()
    curve = page.get_by_alt_text("Psychometric function")
    initial_source = curve.get_attribute("src")
    answer_trials(8)
    expect(page.get_by_text("12 of 12 trials")).to_be_visible()
    expect(page.locator(".headline")).to_have_text(session.estimate()["summary"])
    assert curve.get_attribute("src") != initial_source

    expect(page.locator("h1")).to_have_text(SCRIPT)
    expect(page.get_by_text(f"note: {SCRIPT}")).to_have_count(12)
    expect(page.get_by_text(f'["{SCRIPT}"]')).to_be_visible()
    expect(page.locator("main script, main b, img[src=x]")).to_have_count(0)


def test_an_experiment_is_corrected_created_shared_and_closed(open_dashboard, http, tmp_path):
    text = 'name = "corrected"\ntask = "pair"\n\n[parameters.speed]\nlow = 0\nhigh = 1\nscale = "log"\n'
    (tmp_path / "study.toml").write_text(text, encoding="utf-8-sig")
    page = open_dashboard("new", key="wrong")
    expect(page.get_by_text("That is not this server's key.")).to_be_visible()
    open_dashboard("new")
    page.locator("input[accept='.toml,.json']").set_input_files(tmp_path / "study.toml")
    editor, problem = page.get_by_label("Experiment file"), page.locator(".problem")
    expect(editor).to_have_value(text)
    click_button(page, "Create")
    expect(problem).to_contain_text("parameters.speed.low: must be above 0")
    assert problem.bounding_box()["y"] - editor.bounding_box()["y"] == pytest.approx(4 * 22, abs=2)  # beside line 5

    editor.fill(text.replace("low = 0", "low = 0.1"))
    click_button(page, "Create")
    page.evaluate("window.setTimeout = () => 0; null")  # or "Copied" could disappear before the assertion
    click_button(page, "Copy link")
    expect(page.get_by_text("Copied")).to_be_visible()
    link, path = page.evaluate("navigator.clipboard.readText()"), "/v1" + page.url.partition("#")[2]
    assert http.get(link, follow_redirects=True).status_code == 200
    click_button(page, "Close to new participants")
    expect(page.get_by_text("Reopen")).to_be_visible()
    assert http.post(f"{path}/sessions", json={"participant": "late"}).status_code == 410
    expect(page.get_by_text("0.1 to 1, log scale")).to_be_visible()
    click_button(page, "Delete experiment…")
    click_button(page, "Delete")
    expect(page.locator("h1")).to_have_text("Experiments")
    assert http.get(path).status_code == 404

    click_button(page, "Sign out")
    expect(page.get_by_label("Researcher's key")).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_a_flagged_participant_is_filtered_excluded_exported_and_deleted(open_dashboard, study):
    study.join("other")
    study.join(SCRIPT, trial_count=5, rt_s=0.1)
    page = open_dashboard(f"experiments/{study.id}")
    page.get_by_label("Flagged only").check()
    expect(page.locator(".sessions tbody tr")).to_contain_text(["Fast guesses"])
    expect(page.locator(".sessions tbody tr")).to_have_count(1)
    page.get_by_role("link", name=SCRIPT).click()

    click_button(page.locator(".list tbody tr").first, "Exclude")
    page.get_by_label("Reason").fill(SCRIPT)
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"Excluded: {SCRIPT}")).to_be_visible()
    with page.expect_download() as table:
        click_button(page, "Trials CSV")
    assert pd.read_csv(table.value.path()).excluded.tolist() == [False] * 4 + [True]
    with page.expect_download() as report:
        click_button(page, "Report")
    assert "4 of 5 trials" in report.value.path().read_text(encoding="utf-8")
    click_button(page, "Include")
    expect(page.locator(".concern")).to_contain_text("Fast guesses")

    click_button(page, "Delete participant…")
    click_button(page, "Cancel")
    assert len(study.get(f"experiments/{study.id}/sessions")) == 2
    click_button(page, "Delete participant…")
    click_button(page, "Delete")
    expect(page.get_by_text("1 in all")).to_be_visible()
    assert [row["participant"] for row in study.get(f"experiments/{study.id}/sessions")] == ["other"]


def read_stored_values(page):
    """Everything that the browser stores for the page's origin."""
    return json.dumps([page.evaluate("({...sessionStorage})"), page.context.storage_state(indexed_db=True)])


def execute_statement(server, statement):
    with Database(server.database, create=False) as database, database.begin_write() as connection:
        connection.execute(statement)


def test_the_key_is_never_stored_and_signing_out_revokes_the_token(open_dashboard, server, http):
    page = open_dashboard("")
    expect(page.locator("h1")).to_have_text("Experiments")
    page.reload()
    expect(page.locator("h1")).to_have_text("Experiments")
    assert server.key not in read_stored_values(page)
    (token,) = page.evaluate("Object.values(sessionStorage)")
    assert http.get("/v1/experiments", headers=create_auth_header(token)).status_code == 200
    with page.expect_response("**/sign-ins/current"):
        click_button(page, "Sign out")
    assert http.get("/v1/experiments", headers=create_auth_header(token)).status_code == 401


def test_a_key_stored_by_an_earlier_release_is_removed(page, server):
    page.goto(f"{server.url}/dashboard/")
    page.evaluate("key => sessionStorage.setItem('rtgp-researcher-key', key)", server.key)
    page.reload()
    expect(page.get_by_label("Researcher's key")).to_be_visible()
    assert server.key not in read_stored_values(page)


def test_an_expired_sign_in_shows_the_form_and_keeps_the_edited_experiment(open_dashboard, server):
    page = open_dashboard("new")
    page.get_by_label("Experiment file").fill('name = "draft"')
    execute_statement(server, sign_ins.update().values(expires_at=get_utc_now()))
    click_button(page, "Create")
    page.get_by_label("Researcher's key").fill(server.key)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Experiment file")).to_have_value('name = "draft"')


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"], ids=["another port", "another site"])
def test_another_origin_in_the_same_tab_cannot_use_the_sign_in(page, server, tmp_path, host):
    page.goto(f"{server.url}/dashboard/")
    page.get_by_label("Researcher's key").fill(server.key)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Experiments")
    (tmp_path / "page.html").write_text("<p>another origin</p>")
    with serve_static_site(tmp_path / "page.html", tmp_path / "site", server.url) as site_url:
        page.goto(site_url.replace("127.0.0.1", host))
        assert page.evaluate("sessionStorage.length + localStorage.length") == 0
        assert page.context.cookies() == []
        url = f"{server.url}/v1/experiments"
        with page.expect_response(url) as response:
            page.evaluate("url => { location.href = url; }", url)
        assert response.value.status == 401


def test_trial_metadata_is_fetched_once_and_not_by_each_poll(open_dashboard, study):
    session = study.join("p1")
    session.add_trials([{"stimulus": {"x": 0.5}, "choice": 1, "metadata": {"note": "sent once"}}])
    page = open_dashboard(f"sessions/{session.id}")
    expect(page.get_by_text("note: sent once")).to_be_visible()
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    for _ in range(2):
        with page.expect_response(f"**/dashboard/sessions/{session.id}"):
            pass
    assert not any("metadata" in url for url in urls)


def test_excluding_a_trial_leaves_an_idle_session_idle(open_dashboard, server, study):
    session = study.join("p1", trial_count=2)
    hour_ago = get_utc_now() - timedelta(hours=1)
    execute_statement(server, sessions.update().where(sessions.c.id == session.id).values(updated_at=hour_ago))
    page = open_dashboard(f"sessions/{session.id}")
    click_button(page.locator(".list tbody tr").first, "Exclude")
    page.get_by_label("Reason").fill("blink")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Excluded: blink")).to_be_visible()
    assert page.get_by_text("2 of 100 trials").inner_text() == "Idle, 2 of 100 trials"

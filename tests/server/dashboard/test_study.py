"""A study in Chromium, with simulated participants who share one computer."""

import re

import numpy as np
from playwright.sync_api import expect

from tests.support.api import get_json
from tests.support.pages import answer_all, click_button, make_repeatable, skip_gaps
from tests.support.studies import enrol, simulate_choice

THRESHOLDS = {"control": 0.3, "patient": 0.7}
TRIAL_COUNT = 20
expect.set_options(timeout=120_000)


def open_link(page, link, button="Start"):
    page.goto(link)
    click_button(page, button)


def answer_trials(page, threshold, rng):
    def answer_stimulus():
        level = float(page.locator(".values:not(.invisible) dd").inner_text())
        page.keyboard.press("ArrowLeft" if simulate_choice(level, threshold, rng) else "ArrowRight")

    answer_all(page, ".values:not(.invisible)", "#result:not([hidden])", answer_stimulus)


def create_participant_page(new_page):
    page = new_page()
    skip_gaps(page)
    make_repeatable(page)
    return page


def list_sessions(api, experiment):
    return get_json(api.get(f"/v1/experiments/{experiment['id']}/sessions"))["sessions"]


def test_two_groups_and_two_visits_from_enrolment_to_the_contrast(open_dashboard, new_page, sqlite_api, tmp_path):
    experiment = sqlite_api.experiment(
        name="simulated study",
        model="choice",
        goal={"intensity": "x"},
        stop={"max_trials": TRIAL_COUNT},
        schedule={"initial_trials": 4},
        participants={"groups": list(THRESHOLDS), "conditions": ["before", "after"]},
    )
    dashboard, links = open_dashboard(f"experiments/{experiment['id']}"), {}
    expect(dashboard.get_by_text("a study needs at least 2 people")).to_be_visible()
    for name in ("control 1", "patient 1"):
        click_button(dashboard, "Enrol…")
        dashboard.get_by_label("Name", exact=True).fill(name)
        dashboard.get_by_label("Group").select_option(name.split()[0])
        dashboard.get_by_label("Conditions").fill("before\nafter")
        click_button(dashboard, "Enrol")
        links[name] = dashboard.get_by_label("Personal link").input_value()
        click_button(dashboard, "Done")
    dashboard.get_by_role("link", name="Experiments").click()

    page, rng, client = create_participant_page(new_page), np.random.default_rng(0), sqlite_api.server.client()

    def import_trials(session_id, group, count):
        levels = np.linspace(0, 1, count).tolist()
        trials = [{"stimulus": {"x": x}, "choice": simulate_choice(x, THRESHOLDS[group], rng)} for x in levels]
        client.session(session_id).add_trials(trials)

    for _ in range(2):  # each visit's first trial is answered in the page, and the others are imported
        for name, link in links.items():
            open_link(page, link)
            page.wait_for_selector(".values")
            import_trials(list_sessions(sqlite_api, experiment)[-1]["id"], name.split()[0], TRIAL_COUNT - 1)
            answer_trials(page, THRESHOLDS[name.split()[0]], rng)
    sessions = list_sessions(sqlite_api, experiment)
    assert [(each["participant"], each["visit"], each["condition"], each["counted_trials"]) for each in sessions] == [
        (name, visit, condition, TRIAL_COUNT) for visit, condition in ((1, "before"), (2, "after")) for name in links
    ]
    assert [each["population_id"] is not None for each in sessions] == [False] * 2 + [True] * 2
    for group in THRESHOLDS:
        session = client.start_session(experiment["id"], f"{group} 2", group=group, condition="before")
        import_trials(session.id, group, TRIAL_COUNT)

    dashboard.locator(f"a[href='#/experiments/{experiment['id']}']").click()
    contrast = dashboard.get_by_role("row").filter(has_text="patient minus control").filter(has_text="Threshold")
    low, high = re.search(r"\[(\S+), (\S+)\]", contrast.inner_text()).groups()
    assert 0 < float(low) < 0.4 < float(high)
    expect(dashboard.get_by_role("row").filter(has_text="visit 2, patient, after").first).to_contain_text("x 0.")
    expect(dashboard.get_by_text("Name joined twice")).to_have_count(0)
    with dashboard.expect_download() as download:
        click_button(dashboard, "Contrasts CSV")
    assert "group,control,patient,threshold" in download.value.path().read_text(encoding="utf-8")
    dashboard.screenshot(path=tmp_path / "study.png", full_page=True)


def test_a_personal_link_resumes_only_its_own_unfinished_visit(new_page, sqlite_api):
    experiment = sqlite_api.experiment(stop={"max_trials": 3})
    ana, ben = (enrol(sqlite_api, experiment, name)["link"] for name in ("ana", "ben"))
    page = create_participant_page(new_page)
    for link, button in ((ana, "Start"), (f"{ben}&group=from+link", "Start"), (ana, "Continue")):
        open_link(page, link, button)
        expect(page.locator("#count")).to_have_text("1 of 3")
    first, _ = list_sessions(sqlite_api, experiment)
    get_json(sqlite_api.post(f"/v1/sessions/{first['id']}/stop"))
    open_link(page, ana)
    answer_trials(page, 0.5, np.random.default_rng(0))
    page.reload()
    expect(page.locator("#result")).to_be_visible()

    extension = get_json(sqlite_api.put(f"/v1/sessions/{first['id']}/extension", json={"max_trials": 2}))
    open_link(page, extension["link"])
    answer_trials(page, 0.5, np.random.default_rng(0))
    assert [
        (each["participant"], each["group"], each["counted_trials"]) for each in list_sessions(sqlite_api, experiment)
    ] == [
        ("ana", None, 2),
        ("ben", "from link", 0),
        ("ana", None, 3),
    ]
    assert page.errors == []


def test_a_pilot_is_managed_from_the_pages(open_dashboard, sqlite_api):
    session = sqlite_api.session()
    experiment_id = session.experiment["id"]
    page = open_dashboard(f"sessions/{session.id}")
    for opener, label, text, confirm in (
        ("Exclude session…", "Reason", "<b>ill</b>", "Exclude"),
        ("Extend…", "Trials in all", "150", "Extend"),
    ):
        click_button(page, opener)
        page.get_by_label(label).fill(text)
        click_button(page, confirm)
    assert "token=person" in page.get_by_label("Link", exact=True).input_value()
    expect(page.get_by_text("Excluded. <b>ill</b>")).to_be_visible()
    expect(page.get_by_text("0 of 150 trials")).to_be_visible()

    page.goto(page.url.replace(f"sessions/{session.id}", f"experiments/{experiment_id}"))
    click_button(page, "Widen a range…")
    page.get_by_label("High").fill("2")
    click_button(page, "Widen")
    page.get_by_text("Experiment file, and changes (1)").click()
    expect(page.locator("details pre")).to_contain_text("high = 2.0")
    click_button(page, "Clone…")
    page.get_by_label("Name", exact=True).fill("main study")
    click_button(page, "Clone")
    expect(page.locator("h1")).to_have_text("main study")
    click_button(page, "Assistant's key…")
    click_button(page, "Continue")
    key = page.get_by_label("Key", exact=True).input_value()
    click_button(page, "Done")

    click_button(page, "Sign out")
    open_dashboard("", key).get_by_role("link", name="main study").click()
    expect(page.get_by_text("Nobody has joined yet.")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Delete|Enrol|Clone"))).to_have_count(0)

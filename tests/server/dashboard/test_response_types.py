"""The dashboard creates and displays an experiment of each type of response."""

from playwright.sync_api import expect

from tests.support.api import get_json
from tests.support.media import create_picture, upload
from tests.support.pages import click_button

expect.set_options(timeout=120_000)

EXAMPLES = {
    "Forced choice": ("Forced choice", "Threshold of contrast", {"choice": 0}, "wrong"),
    "Yes or no": ("Yes or no", "Threshold of level", {"choice": 1}, "yes"),
    "Pairs, with ties": ("Pairs, with ties", "The best setting", {"choice": "tie"}, "tie"),
    "Best of a set": ("Best of 4", "The best setting", {"choice": "d"}, "d"),
    "Ratings": ("Ratings, 1 to 7", "The best setting", {"rating": 6}, "6"),
    "Continuous responses": ("Continuous responses", "Threshold at 50 of level", {"value": 0}, "0"),
}


def get_fact(page, label):
    return page.locator(f".facts dt:text-is('{label}') + dd")


def open_session(page, session):
    page.evaluate("(id) => (location.hash = `#/sessions/${id}`)", session.id)
    return page.locator(".list tbody tr").last.locator("td")


def test_each_example_creates_an_experiment_whose_trials_are_listed(open_dashboard, server):
    page = open_dashboard("new")
    for name, (task, goal, response, answer) in EXAMPLES.items():
        page.evaluate("location.hash = '#/new'")
        page.get_by_label("Example").select_option(name)
        click_button(page, "Create")
        expect(get_fact(page, "Task")).to_have_text(task)
        expect(get_fact(page, "Goal")).to_have_text(goal)
        session = server.client().start_session(get_fact(page, "Id").inner_text(), "p01")
        session.respond(session.next()["index"], **response)
        expect(open_session(page, session).nth(2)).to_have_text(answer)
        expect(page.get_by_label("Threshold at")).to_be_visible(visible=goal.startswith("Threshold"))


def test_an_example_replaces_edited_text_only_after_confirmation(open_dashboard):
    page = open_dashboard("new")
    page.get_by_label("Experiment file").fill("edited")
    page.get_by_label("Example").select_option("Ratings")
    click_button(page, "Cancel")
    expect(page.get_by_label("Experiment file")).to_have_value("edited")


def test_a_trial_shows_its_pictures_position_and_confidence(open_dashboard, sqlite_api, server):
    pictures = {f"{level}.png": create_picture(level) for level in range(3)}
    best_of = get_json(upload(sqlite_api, pictures, task="best_of", option_count=3, confidence_levels=5), 201)
    session = server.client().start_session(best_of["id"], "p01")
    stimulus = session.next()["stimulus"]
    session.respond(0, choice="c", confidence=2)
    page = open_dashboard(f"sessions/{session.id}")
    expect(page.locator(".list img[src]")).to_have_count(3)
    expect(page.locator(".chosen")).to_have_text(f"c: {stimulus['c']['item']}")
    expect(page.get_by_role("cell", name="c, confidence 2")).to_be_visible()

    session = server.client().start_session(sqlite_api.experiment(task="forced_choice", alternatives=3)["id"], "p01")
    target = session.next()["target"]
    session.respond(0, selected=target)
    cells = open_session(page, session)
    expect(cells.nth(1)).to_contain_text(f"target {target}")
    expect(cells.nth(2)).to_have_text(f"correct, selected {target}")


def test_the_threshold_control_requests_a_probability_above_chance(open_dashboard, sqlite_api):
    page = open_dashboard(f"sessions/{sqlite_api.session(task='forced_choice', alternatives=4).id}")
    control = page.get_by_label("Threshold at probability")
    expect(control).to_have_value("0.625")
    control.fill("0.25")
    assert control.evaluate("(input) => input.validationMessage") == "Enter a number above 0.25 and below 1."
    control.fill("0.9")
    with page.expect_request("**/results?probability=0.9"):
        click_button(page, "Show")


def test_the_threshold_control_redraws_the_results_at_a_level(open_dashboard, sqlite_api, server):
    experiment = sqlite_api.experiment(task="rating", rating_levels=5, goal={"level": 3})
    session = server.client().start_session(experiment["id"], "p01")
    session.add_trials([{"stimulus": {"x": index / 19}, "rating": 1 + index // 4} for index in range(20)])
    page = open_dashboard(f"sessions/{session.id}")
    page.get_by_label("Threshold at mean rating").fill("2")
    expect(page.locator(".headline")).to_be_attached()
    page.unroute_all()
    click_button(page, "Show")
    expect(page.locator(".headline")).to_contain_text("mean rating of 2 is x = 0.")

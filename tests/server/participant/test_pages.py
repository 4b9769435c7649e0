"""The built-in pages, with scripted participants who respond to the rendered content."""

import math
import re
import sys

import httpx
import numpy as np
import pytest

from rtgp import Experiment
from rtgp.planning.observers import Observer
from rtgp_server.participant.demos import ensure_demos
from rtgp_server.participant.files import PAGES_DIRECTORY
from rtgp_server.storage.database import Database
from tests.support.pages import (
    answer_all,
    answer_resume_dialog,
    expect_notice,
    has_response,
    make_repeatable,
    skip_gaps,
)
from tests.support.servers import LiveServer, wait_until

PHONE_OPTIONS = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}

# A flash may end before the script reads it, so the page records the last visible patch.
RECORD_PATCHES = """new MutationObserver(() => {
    const patch = document.querySelector(".aperture canvas:not(.invisible)");
    if (patch) window.patch = { side: patch.id, size: patch.width, canvas: patch };
}).observe(document.body, { subtree: true, attributeFilter: ["class"] })"""
READ_MIDDLE_ROWS = """() => {
    const { data } = patch.canvas.getContext("2d").getImageData(0, patch.size / 2 - 10, patch.size, 20);
    const column = (x) => Array.from({ length: 20 }, (_, row) => data[4 * (row * patch.size + x)]);
    return [patch.side, Array.from({ length: patch.size }, (_, x) => column(x).reduce((a, b) => a + b) / 20).join()];
}"""


def start_demo(server, page, name):
    experiment = Experiment.from_file(PAGES_DIRECTORY / f"{name}.toml").replace(deadline_s=600)
    created = server.client().create_experiment(experiment.model_dump(mode="json"))
    page.requested_urls = []
    page.on("request", lambda request: page.requested_urls.append(request.url))
    skip_gaps(page)
    make_repeatable(page)
    page.goto(created["link"])
    return experiment, created["id"]


def list_sessions(server, experiment_id):
    client = server.client()
    listed = client.request("GET", f"/v1/experiments/{experiment_id}/sessions")["sessions"]
    return [client.session(item["id"]) for item in listed]


def assert_no_errors_or_overflow(server, page):
    assert page.errors == []
    assert all(url.startswith(server.url) for url in page.requested_urls)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def measure_gabor(levels):
    """Return the contrast and frequency of the Gabor patch whose middle row has the grey `levels`."""
    luminance = (np.array(levels.split(","), dtype=float) / 128) ** 2.2 - 1
    x = (np.arange(len(luminance)) + 0.5) / len(luminance) - 0.5
    frequencies = np.geomspace(2, 64, 400)
    gabors = np.exp(-(x**2) / (2 * 0.14**2)) * np.sin(2 * np.pi * frequencies[:, None] * x)
    norms = np.linalg.norm(gabors, axis=1)
    best = np.argmax(gabors @ luminance / norms)
    return {"contrast": max(gabors[best] @ luminance / norms[best] ** 2, 1e-4), "frequency": frequencies[best]}


def test_the_contrast_demo_recovers_a_sensitivity_curve_by_keyboard(server, page):
    def compute_true_threshold(frequency):
        return 0.015 * math.exp(0.4 * math.log(frequency / 12) ** 2)

    experiment, experiment_id = start_demo(server, page, "contrast")
    observer = Observer(
        experiment, lambda stimulus: 6 * math.log(stimulus["contrast"] / compute_true_threshold(stimulus["frequency"]))
    )
    measured = []

    def answer_stimulus():
        side, levels = page.evaluate(READ_MIDDLE_ROWS)
        measured.append(measure_gabor(levels))
        correct = observer.respond(measured[-1])["choice"]
        with page.expect_request(has_response):  # the trial ends only when the flash's offset has been measured
            page.keyboard.press("ArrowLeft" if (side == "left") == correct else "ArrowRight")

    page.evaluate(RECORD_PATCHES)
    page.wait_for_selector("#start:enabled")
    page.keyboard.press("Enter")
    answer_all(page, ".awaiting-response", "#result", answer_stimulus)

    (session,) = list_sessions(server, experiment_id)
    for trial, stimulus in zip(session.trials(), measured, strict=True):
        assert stimulus["contrast"] == pytest.approx(trial["stimulus"]["contrast"], rel=0.05, abs=0.002)
    curve = [point for point in session.estimate()["curve"] if 4 < point["context"]["frequency"] < 40]
    errors = [abs(math.log(point["value"] / compute_true_threshold(point["context"]["frequency"]))) for point in curve]
    assert np.mean(errors) < math.log(2)
    assert 0.5 < float(re.search(r"([\d.]+)%", page.inner_text("#summary"))[1]) < 3.5
    assert_no_errors_or_overflow(server, page)


def test_the_flower_demo_recovers_a_preference_on_a_phone(server, new_page):
    def compute_utility(flower):
        return -15 * ((flower["hue"] - 340) / 150) ** 2 - 15 * ((flower["petals"] - 7) / 11) ** 2

    page = new_page(**PHONE_OPTIONS)
    experiment, experiment_id = start_demo(server, page, "flowers")
    observer = Observer(experiment, compute_utility)

    def read_flower(flower):
        svg = page.inner_html(flower)
        return {"hue": float(re.search(r"hsl\((\S+)", svg)[1]), "petals": svg.count("<path") / 3}

    def answer_stimulus():
        choice = observer.respond({side: read_flower(f"#flower-{side}") for side in "ab"})["choice"]
        page.touchscreen.tap(90 if choice == "a" else 270, 360)

    assert list_sessions(server, experiment_id) == []
    page.tap("#start")
    answer_all(page, "#flower-a", "#result", answer_stimulus)

    all_utilities = [
        compute_utility({"hue": hue, "petals": petals}) for hue in range(190, 411) for petals in range(5, 17)
    ]
    assert compute_utility(read_flower("#favourite")) > np.quantile(all_utilities, 0.75)
    assert_no_errors_or_overflow(server, page)

    summary = page.inner_text("#summary")
    page.reload()
    page.wait_for_selector("#result")
    assert page.inner_text("#summary") == summary
    page.tap("#restart")
    page.tap("#start")
    page.get_by_text("1 of 30").wait_for()
    assert len(list_sessions(server, experiment_id)) == 2


@pytest.mark.parametrize(("task", "choice"), [("yes_no", 0), ("forced_choice", 0), ("pair", "b")])
def test_an_experiment_without_a_page_shows_its_values_as_text(server, page, task, choice):
    parameters = {"<i>roast</i>": {"categories": ["<b>luminance</b>", "<b>dark</b>"]}}
    created = server.client().create_experiment({"task": task, "parameters": parameters, "stop": {"max_trials": 1}})
    skip_gaps(page)
    page.goto(created["link"])
    page.click("#start")

    def answer_stimulus():
        assert re.match(r"<i>roast</i>\s+<b>", page.inner_text("#cards"))
        page.keyboard.press("ArrowRight")

    answer_all(page, ".values", "#result", answer_stimulus)
    [trial] = list_sessions(server, created["id"])[0].trials()
    assert (trial["choice"], trial["rt_s"] is None) == (choice, task == "forced_choice")


COUNT_LINES_AND_OVERFLOW = """(element) => {
    const range = new Range();
    range.selectNodeContents(element);
    const overflow_px = range.getBoundingClientRect().right - element.closest(".card").getBoundingClientRect().right;
    return [range.getClientRects().length, overflow_px > 0];
}"""


@pytest.mark.parametrize("task", ["yes_no", "pair"])
def test_numbers_are_displayed_exactly_and_on_one_line(server, new_page, task):
    parameters = {
        "frequency_of_the_carrier_hz": {"values": [1000.1, 1000.4]},
        "offset": {"low": -2e-6, "high": -1e-6},
        "count": {"fixed": 123456789012},
    }
    created = server.client().create_experiment({"task": task, "parameters": parameters})
    page = new_page(**PHONE_OPTIONS)
    page.goto(created["link"])
    page.tap("#start")
    page.wait_for_selector(".values")

    stimulus = list_sessions(server, created["id"])[0].trials()[0]["stimulus"]
    options = [stimulus["a"], stimulus["b"]] if task == "pair" else [stimulus]
    numbers = page.locator(".values dd").all()
    assert [float(number.inner_text()) for number in numbers] == [
        value for option in options for value in option.values()
    ]
    assert all(number.evaluate(COUNT_LINES_AND_OVERFLOW) == [1, False] for number in numbers)


def test_closed_study_is_reported_before_start_and_a_started_session_can_finish(server, page):
    definition = {"task": "yes_no", "parameters": {"level": {"low": 0, "high": 1}}, "stop": {"max_trials": 1}}
    created = server.client().create_experiment(definition)
    skip_gaps(page)
    page.goto(created["link"])
    page.click("#start")
    page.wait_for_selector(".values")
    server.client().request("PATCH", f"/v1/experiments/{created['id']}", {"closed": True})

    page.goto(created["link"])
    answer_resume_dialog(page, is_same_person=False)
    expect_notice(page, "This study is closed")
    assert page.locator("#start").is_hidden()

    page.goto(created["link"])
    answer_resume_dialog(page, is_same_person=True)
    page.click("#start")
    answer_all(page, ".values", "#result", lambda: page.keyboard.press("ArrowLeft"))
    (session,) = list_sessions(server, created["id"])
    assert session.trials()[0]["choice"] == 1


@pytest.mark.parametrize("show_estimate", [True, False])
@pytest.mark.parametrize("name", ["contrast", "flowers"])
def test_demo_without_an_estimate_thanks_the_participant(server, page, name, show_estimate):
    definition = Experiment.from_file(PAGES_DIRECTORY / f"{name}.toml").model_dump(mode="json")
    definition["participants"]["show_estimate"] = show_estimate
    created = server.client().create_experiment(definition)
    page.goto(created["link"])
    page.click("#start")
    page.wait_for_selector("#task")
    (session,) = list_sessions(server, created["id"])
    server.client().request("POST", f"/v1/sessions/{session.id}/stop")
    page.reload()
    page.wait_for_selector("#result")
    assert page.locator("#result h1").all_inner_texts() == ["Thank you"]
    assert page.errors == []


@pytest.mark.parametrize("name", ["contrast", "flowers", "hearing", "plain"])
def test_start_is_disabled_until_the_script_has_loaded(server, page, name):
    page.route("**/page.js", lambda route: route.abort())
    page.goto(f"{server.url}/pages/{name}.html")
    assert page.locator("#start").is_disabled()


def test_rtgp_demo_prints_links_that_persist_across_restarts(tmp_path):
    with LiveServer(tmp_path, command=(sys.executable, "-m", "rtgp_cli", "demo")) as server:
        wait_until(lambda: "Ctrl-C" in server.log, "the links")
        links = re.findall(r"http://\S+/join/\S+", server.log)
        pages = [httpx.get(link, follow_redirects=True, timeout=120).raise_for_status().url.path for link in links]
    assert pages == ["/pages/contrast.html", "/pages/flowers.html", "/pages/hearing.html"]
    with Database(server.database) as database:
        assert [demo.join_token for demo in ensure_demos(database)] == [link.split("=")[1] for link in links]

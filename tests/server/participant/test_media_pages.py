"""The default page with media and the researcher's texts, and the hearing demo."""

import time

import numpy as np
import pytest
from playwright.sync_api import expect

from rtgp import Experiment
from rtgp_client import participant_link
from rtgp_server.participant.files import PAGES_DIRECTORY
from tests.support.api import get_json
from tests.support.firefox import open_firefox
from tests.support.media import BASE_WIDTH_PX, SOUND_UNIT_S, create_picture, create_sound, upload
from tests.support.pages import answer_all, click_button, expect_notice, skip_gaps

PICTURES = {f"{level}.png": create_picture(level) for level in (0, 10, 20)}
PHONE_OPTIONS = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
RECORD_SOUNDS = """const start = AudioBufferSourceNode.prototype.start;
    window.sounds = [];
    AudioBufferSourceNode.prototype.start = function (time) {
        start.call(this, time);
        const samples = this.buffer.getChannelData(0);
        const peak = samples.reduce((peak, sample) => Math.max(peak, sample), 0);
        const sound = { peak, scheduled_s: Date.now() / 1000 };
        this.onended = () => (sound.ended_s ??= Date.now() / 1000);
        sounds.push(sound);
    }"""


def create_study(api, files=PICTURES, **settings):
    created = get_json(upload(api, files, **settings), 201)
    return created["id"], participant_link(api.server.url, created["id"], created["join_token"])


def list_sessions(api, experiment_id):
    return get_json(api.get(f"/v1/experiments/{experiment_id}/sessions"))["sessions"]


def list_trials(api, experiment_id):
    (session,) = list_sessions(api, experiment_id)
    return api.server.client().session(session["id"]).trials()


def test_consent_practice_a_break_and_the_end_in_german_on_a_phone(sqlite_api, new_page):
    texts = {"consent": "<b>Einwilligung</b>\n\nAbsatz", "question": "<i>Schöner?</i>", "answers": ["<dies>", "das"]}
    experiment_id, link = create_study(
        sqlite_api,
        stop={"max_trials": 2},
        schedule={
            "initial_trials": 9,
            "block_size": 1,
            "practice": [{"a": {"item": "0.png"}, "b": {"item": "10.png"}}],
        },
        participants={**texts, "language": "de-CH", "texts": {"end": "Tschüss"}, "show_estimate": True},
    )
    page = new_page(**PHONE_OPTIONS)
    skip_gaps(page)
    page.goto(link)
    assert page.inner_text("#message .text") == texts["consent"]
    click_button(page, "Ich stimme nicht zu")
    page.get_by_text("nicht teilgenommen").wait_for()
    assert list_sessions(sqlite_api, experiment_id) == []

    page.reload()
    click_button(page, "Ich stimme zu")
    for button, count, end in [
        ("Starten", "Übung", "Das war die Übung"),
        ("Weiter", "1 von 2", "kurze Pause"),
        ("Weiter", "2 von 2", "Tschüss"),
    ]:
        click_button(page, button)
        page.wait_for_selector(".frame img")
        assert page.inner_text("#task").split("\n")[0].strip() == count
        assert [page.inner_text("#question"), *page.locator("#answers bdi").all_inner_texts()] == [
            "<i>Schöner?</i>",
            *texts["answers"],
        ]
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        answer_all(page, ".frame img", "section:not(#task, [hidden])", lambda: page.locator(".frame").last.tap())
        page.get_by_text(end).wait_for()

    page.wait_for_selector("#best img")
    assert ".png" not in page.content()
    assert page.errors == []
    trials = list_trials(sqlite_api, experiment_id)
    assert [(each["choice"], each["flags"], each["metadata"]["device"]) for each in trials] == [("b", [], "touch")] * 3
    assert "consented_at" in list_sessions(sqlite_api, experiment_id)[0]["metadata"]


def test_forced_choice_scores_the_answer_against_the_items_category(sqlite_api, page):
    shapes = {"0.png": "triangle", "10.png": "heptagon", "20.png": "pentagon"}
    experiment_id, link = create_study(
        sqlite_api,
        task="forced_choice",
        chance=0.3333,
        parameters={"shape": {"categories": list(shapes.values())}},
        pool={item: {"shape": shape} for item, shape in shapes.items()},
        goal={"kind": "explore"},
        stop={"max_trials": 2},
        participants={"answer_parameter": "shape"},
    )
    offsets = iter([0, 1])

    def answer_stimulus():
        index = (page.evaluate("document.images[0].naturalWidth") - BASE_WIDTH_PX) // 10
        page.keyboard.press(str(1 + (index + next(offsets)) % 3))

    skip_gaps(page)
    page.goto(link)
    click_button(page, "Start")
    answer_all(page, ".frame img", "#result", answer_stimulus)
    first, second = list_trials(sqlite_api, experiment_id)
    assert (first["choice"], second["choice"], first["metadata"]["answer"]) == (1, 0, first["stimulus"]["shape"])
    assert first["rt_s"] > 0


@pytest.mark.parametrize("failure", [{"status": 503}, {"body": "not a picture"}])
def test_a_file_that_fails_to_load_yields_no_answer_until_it_loads(sqlite_api, page, failure):
    experiment_id, link = create_study(sqlite_api, task="yes_no", stop={"max_trials": 1})
    page.route("**/media/*", lambda route: route.fulfill(**failure))
    page.goto(link)
    click_button(page, "Start")
    expect_notice(page, "could not be loaded")
    page.keyboard.press("ArrowLeft")
    with page.expect_request("**/media/*"):
        page.get_by_role("button", name="Yes").click()
    assert [trial["outcome"] for trial in list_trials(sqlite_api, experiment_id)] == [None]
    page.unroute("**/media/*")
    answer_all(page, ".frame img", "#result", page.get_by_role("button", name="No").click)
    assert [trial["choice"] for trial in list_trials(sqlite_api, experiment_id)] == [0]


def test_a_preview_creates_no_session(sqlite_api, page):
    experiment_id, link = create_study(sqlite_api, stop={"max_trials": 2}, schedule={"block_size": 1})
    skip_gaps(page)
    page.goto(f"{link}&rtgp_preview=1")
    for button in ("Start", "Continue"):
        click_button(page, button)
        answer_all(page, ".frame img", "section:not(#task, [hidden])", lambda: page.keyboard.press("ArrowLeft"))
    expect(page.locator("#result")).to_be_visible()
    expect(page.locator("#preview")).to_be_visible()
    assert (list_sessions(sqlite_api, experiment_id), page.errors) == ([], [])


def test_a_pair_of_sounds_is_timed_from_the_onset_of_the_second(sqlite_api, page):
    duration_s = 25 * SOUND_UNIT_S
    experiment_id, link = create_study(
        sqlite_api, dict.fromkeys(["a.wav", "b.wav"], create_sound(24)), stop={"max_trials": 1}
    )
    page.add_init_script(RECORD_SOUNDS)
    page.goto(link)
    click_button(page, "Start")
    page.wait_for_function("() => sounds[1]?.ended_s")
    answer_all(page, ".awaiting-response", "#result", lambda: page.keyboard.press("ArrowLeft"))
    [trial], sound = list_trials(sqlite_api, experiment_id), page.evaluate("sounds[1]")
    # The bounds exclude the first sound and the end of the second, with a margin for a busy machine.
    assert sound["scheduled_s"] + duration_s < trial["onset_s"] < sound["ended_s"] - duration_s / 2


def test_the_hearing_demo_starts_softly_and_plays_the_stored_levels(sqlite_api, page, tmp_path):
    experiment = Experiment.from_file(PAGES_DIRECTORY / "hearing.toml")
    experiment = experiment.replace(stop={"max_trials": 6}, model="choice")
    created = sqlite_api.server.client().create_experiment(experiment.model_dump(mode="json"))
    levels_db = []

    def answer_stimulus():
        levels_db.append(20 * np.log10(page.evaluate("sounds.at(-1).peak")))
        page.keyboard.press("y" if levels_db[-1] > -75 else "n")

    skip_gaps(page)
    page.add_init_script(RECORD_SOUNDS)
    page.goto(created["link"])
    assert "uncalibrated" in page.inner_text("#intro")
    click_button(page, "Start")
    answer_all(page, ".awaiting-response", "#result", answer_stimulus)
    assert levels_db == pytest.approx(
        [each["stimulus"]["level"] for each in list_trials(sqlite_api, created["id"])], abs=0.1
    )
    assert all(level <= max([-60, *np.add(levels_db[:index], 6)]) + 0.1 for index, level in enumerate(levels_db))
    assert page.locator("#audiogram").is_visible()
    assert page.errors == []
    page.screenshot(path=tmp_path / "hearing.png")


def test_a_whole_session_in_firefox(sqlite_api, tmp_path):
    experiment_id, link = create_study(sqlite_api, stop={"max_trials": 4})
    expected_choices, frame_times_s, press_times_s = [], [], []
    with open_firefox(tmp_path) as firefox:
        firefox.navigate(link)
        firefox.wait_for_selector("#start:enabled")
        firefox.evaluate("""new MutationObserver(async () => {
            const getTime = () => (performance.timeOrigin + performance.now()) / 1000;
            window.times = null;
            if (!document.querySelector(".frame img:not(.invisible)")) return;
            const shown_s = getTime();
            await new Promise(requestAnimationFrame);
            const presented_s = getTime();
            await new Promise(requestAnimationFrame);
            window.times = [shown_s, presented_s];
        }).observe(document.getElementById("cards"), { subtree: true, attributeFilter: ["class"] })""")
        firefox.press_key("\ue006")  # Enter
        for number in range(1, 5):
            firefox.wait_for(f"document.getElementById('count').textContent === '{number} of 4' && window.times")
            frame_times_s.append(firefox.evaluate("times"))
            first, second = firefox.evaluate("[...document.images].map((image) => image.naturalWidth)")
            expected_choices.append("a" if first > second else "b")
            start_s = time.time()
            firefox.press_key("\ue012" if first > second else "\ue014")  # ArrowLeft, ArrowRight
            press_times_s.append((start_s, time.time()))
        firefox.wait_for_selector("#result:not([hidden])")

    trials, tolerance_s = list_trials(sqlite_api, experiment_id), 1 / 120
    assert [trial["choice"] for trial in trials] == expected_choices
    for trial, (shown_s, presented_s), (start_s, end_s) in zip(trials, frame_times_s, press_times_s, strict=True):
        assert shown_s - tolerance_s < trial["onset_s"] < presented_s + tolerance_s
        assert start_s - tolerance_s < trial["onset_s"] + trial["rt_s"] < end_s + tolerance_s

"""The default page runs each type of response by keyboard, mouse and touch."""

import pytest
from playwright.sync_api import expect

from rtgp.design.participants import PAGE_TEXT_NAMES
from rtgp_client import participant_link
from rtgp_server.participant.presentation import TEXTS_BY_LANGUAGE
from tests.support.api import get_json
from tests.support.media import BASE_WIDTH_PX, create_picture, upload
from tests.support.pages import has_response, skip_gaps, wait_for_onset
from tests.support.servers import wait_until

PHONE_OPTIONS = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
PICTURES = {f"{level}.png": create_picture(level) for level in range(9)}
STIMULUS_SELECTOR = "#cards :is(.values, img)"


@pytest.fixture
def start_page(sqlite_api, new_page):
    """Starts a session on a phone. `page.list_stored(*fields)` gives those fields of each finished trial."""

    def start_session(files=None, **settings):
        settings = {"model": "auto", "schedule": {"initial_trials": 100}, **settings}
        created = get_json(upload(sqlite_api, files, **settings), 201) if files else sqlite_api.experiment(**settings)

        def list_stored(*fields):
            (session,) = get_json(sqlite_api.get(f"/v1/experiments/{created['id']}/sessions"))["sessions"]
            trials = get_json(sqlite_api.get(f"/v1/sessions/{session['id']}/trials"))["trials"]
            return [tuple(trial[name] for name in fields) for trial in trials if trial["outcome"]]

        pages.append(page := new_page(**PHONE_OPTIONS))
        page.list_stored = list_stored
        skip_gaps(page)
        page.goto(participant_link(sqlite_api.server.url, created["id"], created["join_token"]))
        page.click("#start")
        wait_for_onset(page, STIMULUS_SELECTOR)
        return page

    pages = []
    yield start_session
    assert [page.errors for page in pages] == [[]] * len(pages)


def finish_trial(page, action):
    """Call `action`, which must end the trial, and wait for the next stimulus."""
    with page.expect_response(lambda reply: has_response(reply.request)):
        action()
    wait_for_onset(page, STIMULUS_SELECTOR)


def click_once(page, button):
    """`button.click` would retry, since the press hides the button before the release."""
    box = button.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


@pytest.mark.parametrize(
    ("settings", "keys", "label", "field", "expected"),
    [
        ({"task": "pair", "allow_ties": True}, ["ArrowDown"], "No preference", "choice", "tie"),
        ({"task": "best_of", "option_count": 9, "files": PICTURES}, ["9"], "9", "choice", "i"),
        ({"task": "rating", "rating_levels": 7}, ["7"], "7: Highest", "rating", 7),
        ({"task": "rating", "rating_levels": 21}, ["2", "ArrowLeft", "ArrowLeft", "Enter"], "20", "rating", 20),
        ({"task": "forced_choice", "alternatives": 4}, ["3"], "3", "selected", 2),
    ],
    ids=["tie", "best_of", "rating", "long scale", "alternatives"],
)
def test_each_device_gives_the_same_answer(start_page, settings, keys, label, field, expected):
    page = start_page(**settings)
    button = page.get_by_role("button", name=label, exact=True)
    for each in page.get_by_role("button").all():
        expect(each).to_be_in_viewport(ratio=0.99)
    for action in (lambda: press_keys(page, *keys), button.click, button.tap):
        finish_trial(page, action)
    stored = [(answer, metadata["device"]) for answer, metadata in page.list_stored(field, "metadata")]
    assert stored == [(expected, device) for device in ("keyboard", "mouse", "touch")]


def test_an_operator_sees_the_target_and_records_the_selected_position(start_page):
    page = start_page(task="forced_choice", alternatives=4)
    position = page.locator(".values div").filter(has_text="Target position").locator("dd").inner_text()
    finish_trial(page, lambda: page.keyboard.press(position))
    assert page.list_stored("choice", "target", "rt_s") == [(1, int(position) - 1, None)]


def test_an_items_category_is_displayed_at_the_target_position(start_page):
    shapes = {"0.png": "triangle", "1.png": "square", "2.png": "pentagon"}
    page = start_page(
        files={item: PICTURES[item] for item in shapes},
        task="forced_choice",
        alternatives=3,
        parameters={"shape": {"categories": list(shapes.values())}},
        pool={item: {"shape": shape} for item, shape in shapes.items()},
        goal={"kind": "explore"},
        participants={"answer_parameter": "shape"},
    )
    for offset in (0, 0, 0, 1):
        level = page.evaluate("document.images[0].naturalWidth") - BASE_WIDTH_PX
        finish_trial(page, page.get_by_role("button", name=shapes[f"{(level + offset) % 3}.png"]).tap)
    stored = [
        (choice, selected == target) for choice, selected, target in page.list_stored("choice", "selected", "target")
    ]
    assert stored == [(1, True)] * 3 + [(0, False)]


def test_confidence_follows_the_choice_and_is_optional(start_page):
    page = start_page(task="best_of", option_count=3, confidence_levels=4, participants={"language": "fr"})
    choice_times_s = []

    def choose_second_option():
        page.keyboard.press("2")
        choice_times_s.append(page.evaluate("(performance.timeOrigin + performance.now()) / 1000"))
        wait_for_onset(page, "#confidence")
        expect(page.locator("#confidence-question")).to_be_focused()

    for action in (
        lambda: page.keyboard.press("3"),  # also the key of an option, which must not flag the next trial
        page.get_by_role("button", name="4: Certitude totale").tap,
        lambda: click_once(page, page.get_by_role("button", name="Passer")),
    ):
        choose_second_option()
        finish_trial(page, action)
    choose_second_option()
    page.goto("about:blank")
    wait_until(lambda: len(page.list_stored("choice")) == 4, "the choice of a page that was closed")

    assert page.list_stored("choice", "confidence", "flags") == [("b", level, []) for level in (3, 4, None, None)]
    for (onset_s, rt_s), choice_time_s in zip(page.list_stored("onset_s", "rt_s"), choice_times_s, strict=True):
        assert onset_s < onset_s + rt_s < choice_time_s + 0.002


def test_a_number_is_read_with_either_decimal_mark_unless_it_is_ambiguous(start_page):
    page = start_page(task="continuous", participants={"language": "de"})
    submit_button = page.get_by_role("button", name="Absenden")
    for text in ("", "1.500", "1,2,3", "12 kg", "1" + "0" * 16):
        page.locator("input").fill(text)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("Bitte geben Sie eine Zahl")
    page.locator("input").clear()
    for text, action in (
        ("1,500", lambda: page.keyboard.press("Enter")),
        ("0", submit_button.click),
        ("2.5", lambda: (page.get_by_label("Vorzeichen wechseln").tap(), submit_button.tap())),
    ):
        page.keyboard.type(text)
        finish_trial(page, action)
    assert page.list_stored("value", "flags") == [(1.5, []), (0, []), (-2.5, [])]


def test_labels_name_each_level_of_a_scale(start_page):
    labels = ["<b>awful</b>", "poor", "fair", "good", "excellent"]
    page = start_page(files=PICTURES, task="rating", rating_levels=5, participants={"answers": labels})
    assert page.locator("#answers bdi").all_inner_texts() == labels
    expect(page.get_by_role("button", name="excellent")).to_be_in_viewport(ratio=0.99)


def test_each_language_has_every_text():
    english_names = TEXTS_BY_LANGUAGE["en"].keys()
    assert [texts.keys() for texts in TEXTS_BY_LANGUAGE.values()] == [english_names] * 4
    assert english_names >= set(PAGE_TEXT_NAMES)

"""From files to a panel's ranking, with scripted participants who respond to the decoded media."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.api import get_json
from tests.support.media import BASE_WIDTH_PX, SOUND_UNIT_S, create_picture, create_sound, record_clip
from tests.support.pages import answer_all, click_button, skip_gaps

RECORD_SOUNDS = """const start = AudioBufferSourceNode.prototype.start;
    window.durations = [];
    AudioBufferSourceNode.prototype.start = function (time) {
        durations.push(this.buffer.duration);
        start.call(this, time);
    }"""
SEED_SESSIONS = """const originalFetch = fetch;
    window.fetch = (url, options) => {
        const body = url.endsWith("/sessions") && JSON.parse(options.body);
        const seeded = body && { body: JSON.stringify({ ...body, seed: Number(body.participant) }) };
        return originalFetch(url, { ...options, ...seeded });
    }"""
READ_LEVELS = {
    "img": f"[...document.images].map((image) => image.naturalWidth - {BASE_WIDTH_PX})",
    "video": f"[...document.querySelectorAll('video')].map((video) => (video.videoWidth - {BASE_WIDTH_PX}) / 2)",
    "audio": f"durations.slice(-2).map((duration) => Math.round(duration / {SOUND_UNIT_S}) - 1)",
}


def submit_form(open_dashboard, text, files):
    dashboard = open_dashboard("new")
    dashboard.get_by_label("Experiment file").fill(text)
    payloads = [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
    dashboard.get_by_label("The pool's files").set_input_files(payloads)
    click_button(dashboard, "Create")
    return dashboard


@pytest.mark.parametrize(
    ("tag", "suffix", "item_count", "participant_count", "trial_count"),
    [("img", "png", 5, 2, 5), ("audio", "wav", 2, 1, 1), ("video", "webm", 2, 1, 1)],
)
def test_a_panel_ranks_uploaded_media(
    open_dashboard, page, sqlite_api, tag, suffix, item_count, participant_count, trial_count
):
    create_file = {"img": create_picture, "audio": create_sound, "video": lambda level: record_clip(page, level)}[tag]
    levels = {f"secret-{level}.{suffix}": level for level in range(item_count)}
    text = f"""task = "pair"
        model = "choice"
        pool = "stimuli"
        stop.max_trials = {trial_count}
        schedule.initial_trials = 1000"""
    dashboard = submit_form(open_dashboard, text, {name: create_file(level) for name, level in levels.items()})
    link = dashboard.get_by_label("Participant link").input_value()
    experiment_url = dashboard.url
    dashboard.get_by_role("link", name="Experiments").click()  # an open page would refit the study after each session

    def answer_stimulus():
        first, second = page.evaluate(READ_LEVELS[tag])
        assert "secret" not in page.content()
        page.keyboard.press("ArrowLeft" if first > second else "ArrowRight")

    skip_gaps(page)
    page.add_init_script(RECORD_SOUNDS)
    page.add_init_script(SEED_SESSIONS)
    for index in range(participant_count):
        page.goto(f"{link}&participant={index}")
        click_button(page, "Start")
        answer_all(page, ".awaiting-response" if tag == "audio" else f".frame {tag}", "#result", answer_stimulus)
    assert page.errors == []

    sessions = get_json(sqlite_api.get(f"/v1/experiments/{experiment_url.split('/')[-1]}/sessions"))["sessions"]
    trials = [trial for each in sessions for trial in sqlite_api.server.client().session(each["id"]).trials()]
    assert len(trials) == participant_count * trial_count
    for trial in trials:
        assert trial["choice"] == max("ab", key=lambda side: levels[trial["stimulus"][side]["item"]])
        assert trial["rt_s"] > 0

    if participant_count > 1:
        dashboard.goto(experiment_url)
    else:  # a fit does not depend on the type of the media, so a fixed ranking tests their players
        table = {"title": "Ranking", "header": ["Item"], "rows": [[name] for name in reversed(levels)]}
        results = {"headline": "", "facts": {}, "pictures": [], "tables": [table]}
        dashboard.route("**/results", lambda route: route.fulfill(json=results))
        dashboard.goto(f"{experiment_url.partition('#')[0]}#/sessions/{sessions[0]['id']}")
    cells = dashboard.locator(".thumbnail")
    expect(cells).to_have_count(item_count, timeout=180_000)
    assert np.corrcoef([levels[name.strip()] for name in cells.all_inner_texts()], range(item_count))[0, 1] < -0.4
    cells.first.scroll_into_view_if_needed()
    expect(cells.first.locator(f"{tag}[src]")).to_be_visible(timeout=60_000)
    cells.first.locator(tag).evaluate("(element) => element.decode?.()")


def test_the_form_names_a_missing_file(open_dashboard):
    dashboard = submit_form(open_dashboard, 'task = "pair"\npool = ["a.png", "b.png"]', {"a.png": create_picture()})
    expect(dashboard.locator(".problem")).to_have_text(
        "pool.b.png: the file is missing from the upload", timeout=60_000
    )

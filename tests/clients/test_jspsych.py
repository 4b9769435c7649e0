"""`adaptiveLoop` with real jsPsych."""

import time

import pytest

from tests.support.browser import press_key
from tests.support.pages import answer_trial, wait_for_trial

pytestmark = pytest.mark.usefixtures("node_modules")

GET_DATA_ROWS = "jsPsych.data.get().values().filter((row) => row.trial_type !== 'rtgp-gap')"


def test_parameters_are_timeline_variables_and_before_and_after_trials_run(page, new_study):
    study = new_study("jspsych.html")
    page.add_init_script("""
        const createShortTrial = (stimulus) => [{ type: jsPsychHtmlKeyboardResponse, stimulus, trial_duration: 1 }];
        window.options = () => ({ before: createShortTrial("cue"), after: createShortTrial("feedback") });
    """)
    page.goto(study.link)
    answer_trial(page, 0, "y")
    answer_trial(page, 1, "n")
    page.wait_for_selector("#end")

    rows = page.evaluate(GET_DATA_ROWS)
    assert [row["stimulus"] for row in rows[0::3] + rows[2::3]] == ["cue", "cue", "feedback", "feedback"]
    shown = [({"level": float(row["stimulus"])}, row["rtgp"]["choice"]) for row in rows[1::3]]
    assert shown == study.get_stored("stimulus", "choice")
    assert study.get_stored("choice", "flags") == [(1, []), (0, [])]
    assert page.errors == []


@pytest.mark.parametrize("device", ["keyboard", "mouse"])
def test_rt_ends_at_the_event_timestamp_and_not_at_the_handler(page, new_study, device):
    study = new_study("jspsych.html", trial_count=1)
    if device == "mouse":
        page.add_init_script(
            "window.options = () => ({ trial: { type: jsPsychHtmlButtonResponse }, choice: (data) => !data.response })"
        )
    page.goto(study.link)
    wait_for_trial(page, 0)
    button = page.locator("button").first.bounding_box() if device == "mouse" else {"x": 0, "y": 0}
    pressed_s = time.time()
    time.sleep(0.2)
    press_key(page.context.new_cdp_session(page), device, button["x"] + 5, button["y"] + 5, timestamp=pressed_s)
    page.wait_for_selector("#end")

    [(choice, rt_s, onset_s, metadata)] = study.get_stored("choice", "rt_s", "onset_s", "metadata")
    assert (choice, metadata["device"]) == (1, device)
    assert rt_s == pytest.approx(pressed_s - onset_s, abs=0.01)
    assert metadata["jspsych_rt_ms"] > 1000 * rt_s + 190


def test_press_that_ends_a_before_trial_is_not_flagged(page, new_study):
    study = new_study("jspsych.html", trial_count=1)
    page.add_init_script(
        "window.options = () => ({ before: [{ type: jsPsychHtmlKeyboardResponse, stimulus: 'Ready?' }] })"
    )
    page.goto(study.link)
    page.get_by_text("Ready?").wait_for()
    page.keyboard.press("y")
    answer_trial(page, 0, "n")
    page.wait_for_selector("#end")
    assert study.get_stored("choice", "flags") == [(0, [])]


def test_plugin_timing_sends_the_plugins_rt(page, new_study):
    study = new_study("jspsych.html", trial_count=1)
    page.add_init_script("window.options = () => ({ timing: 'plugin' })")
    page.goto(study.link)
    answer_trial(page, 0)
    page.wait_for_selector("#end")
    assert study.get_stored("rt_s") == [page.evaluate(GET_DATA_ROWS)[0]["rt"] / 1000]


def test_the_experiments_timeout_ends_a_trial(page, new_study):
    study = new_study("jspsych.html", trial_count=1, timeout_s=1)
    page.goto(study.link)
    page.wait_for_selector("#end")
    assert study.get_stored("outcome", "choice", "rt_s") == [("timeout", None, pytest.approx(1, rel=0.1))]


def test_reloads_and_held_keys_are_flagged_and_a_finished_session_runs_no_trial(page, new_study):
    study = new_study("jspsych.html")
    page.add_init_script("window.allowHeldKeys = true")
    page.goto(study.link)
    wait_for_trial(page, 0)
    page.reload()
    wait_for_trial(page, 0)
    page.keyboard.down("y")
    answer_trial(page, 1, "n")
    page.wait_for_selector("#end")
    page.reload()
    page.wait_for_selector("#end")
    assert study.get_stored("choice", "flags") == [(1, ["seen_twice"]), (0, ["held_key"])]
    assert page.evaluate(GET_DATA_ROWS) == []


def test_a_trial_gives_its_target_and_takes_a_position_and_then_a_confidence(page, new_study):
    study = new_study("jspsych.html", trial_count=3, task="forced_choice", alternatives=2, confidence_levels=3)
    page.add_init_script("""window.options = () => ({
        trial: { stimulus: () => `target ${jsPsych.evaluateTimelineVariable("target")}`, choices: ["0", "1"] },
        choice: undefined,
        response: (data) => ({ selected: Number(data.response) }),
        confidence: {
            trial: { type: jsPsychHtmlKeyboardResponse, stimulus: "How sure?", choices: ["1", "2", "3"] },
            level: (data) => Number(data.response),
        },
    })""")
    page.goto(study.link)
    for index in range(2):
        wait_for_trial(page, index)
        page.keyboard.press(page.inner_text("#jspsych-content")[-1])
        page.get_by_text("How sure?").wait_for()
        if index == 0:
            page.keyboard.press("1")  # also a key of the timed trial, which must not be flagged
    assert page.evaluate(GET_DATA_ROWS)[0]["rtgp"]["confidence"] == 1
    page.reload()
    wait_for_trial(page, 2)
    assert study.get_stored("choice", "confidence", "flags") == [(1, 1, []), (1, None, [])]
    assert page.errors == []

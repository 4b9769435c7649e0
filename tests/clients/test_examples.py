import math
import os
import re
import subprocess
import sys
import tomllib

import pytest

from rtgp import Experiment
from rtgp.planning.observers import Observer
from rtgp_cli import main
from tests.support.client_drivers import compile_csharp, create_octave_command
from tests.support.pages import answer_all, make_repeatable, skip_gaps
from tests.support.servers import ROOT

EXAMPLES_DIRECTORY = ROOT / "examples"


@pytest.fixture
def set_up_example(server, serve_page, page, tmp_path, capsys):
    """Follows the steps at the top of an example's page, and returns its experiment and link."""

    def set_up(name, replacements=None):
        page_url = serve_page(EXAMPLES_DIRECTORY / name / "index.html", server)
        text = (EXAMPLES_DIRECTORY / name / "experiment.toml").read_text().replace("http://127.0.0.1:8080/", page_url)
        text = text.replace("timeout_s = 5", "timeout_s = 600")
        for old_text, new_text in (replacements or {}).items():
            text = text.replace(old_text, new_text)
        (file := tmp_path / "experiment.toml").write_text("deadline_s = 600\n" + text)
        with pytest.raises(SystemExit, match="0"):
            main(["create", str(file), "--server", server.url, "--key", server.key])
        skip_gaps(page)
        make_repeatable(page)
        return Experiment.from_file(file), capsys.readouterr().out.strip()

    return set_up


def test_the_simulated_participant_gets_a_threshold_near_the_true_one(server):
    environment = {**os.environ, "RTGP_SERVER": server.url, "RTGP_API_KEY": server.key}
    output = subprocess.check_output(
        [sys.executable, EXAMPLES_DIRECTORY / "simulated_participant.py"], env=environment, text=True
    )
    assert 0.05 / 1.5 < float(re.search(r"contrast = ([\d.]+)", output)[1]) < 0.05 * 1.5


def test_the_browser_example_recovers_the_subjective_vertical(page, set_up_example):
    experiment, link = set_up_example("browser")
    observer = Observer(experiment, lambda stimulus: 3 * (stimulus["tilt_deg"] - 2))

    def answer_stimulus():
        tilt_deg = page.evaluate("parseFloat(document.querySelector('#line').style.rotate)")
        page.keyboard.press("ArrowRight" if observer.respond({"tilt_deg": tilt_deg})["choice"] else "ArrowLeft")

    page.goto(link)
    answer_all(page, "#line", "body:has(#line[hidden])", answer_stimulus)
    assert float(re.search(r"= (\S+)", page.get_by_text(re.compile("Thank you! .")).inner_text())[1]) == pytest.approx(
        2, abs=1.5
    )
    assert page.errors == []


@pytest.mark.usefixtures("node_modules")
def test_the_jspsych_example_recovers_a_threshold(page, set_up_example):
    experiment, link = set_up_example("jspsych")
    observer = Observer(experiment, lambda stimulus: 5 * math.log(stimulus["difference"] / 0.04))

    def answer_stimulus():
        left, right = page.locator(".discs div").evaluate_all("all => all.map((d) => d.getBoundingClientRect().width)")
        correct = observer.respond({"difference": max(left, right) / min(left, right) - 1}).get("choice", 1)
        page.keyboard.press("f" if (left > right) == correct else "j")

    page.goto(link)
    page.get_by_text("space bar").wait_for()
    page.keyboard.press(" ")
    page.wait_for_selector(".discs")
    answer_all(page, ".discs", "h1", answer_stimulus)
    assert 2 < float(re.search(r"differ by ([\d.]+)%", page.get_by_text("differ by").inner_text())[1]) < 8
    assert page.errors == []


@pytest.mark.parametrize("name", ["browser", "jspsych"])
def test_example_reports_a_client_that_fails_to_load(page, set_up_example, name):
    page.route("**/clients/*", lambda route: route.abort())
    page.goto(set_up_example(name)[1])
    assert page.get_by_text("The study cannot be reached").inner_text().endswith("Please try again later.")


@pytest.mark.usefixtures("node_modules")
@pytest.mark.parametrize(
    ("name", "stimulus_selector", "end_selector", "key"),
    [("browser", "#line", "body:has(#line[hidden])", "ArrowLeft"), ("jspsych", ".discs", "h1", "f")],
)
def test_example_ends_with_thanks_if_show_estimate_is_false(
    page, set_up_example, name, stimulus_selector, end_selector, key
):
    _, link = set_up_example(name, {"show_estimate = true": "", "max_trials = ": "max_trials = 1 # "})
    with page.expect_event("requestfinished", lambda request: request.url.endswith("/estimate")):
        page.goto(link)
        if name == "jspsych":
            page.get_by_text("space bar").wait_for()
            page.keyboard.press(" ")
            page.wait_for_selector(stimulus_selector)
        answer_all(page, stimulus_selector, end_selector, lambda: page.keyboard.press(key))
    page.wait_for_load_state("networkidle")
    assert re.fullmatch("Thank you!?", page.inner_text("html").strip())
    assert page.errors == []


@pytest.mark.parametrize(
    ("name", "parameters"), [("experiment", ["contrast", "frequency"]), ("rating", ["hue", "saturation"])]
)
def test_the_psychopy_examples_have_valid_experiments(name, parameters):
    assert list(Experiment.from_file(EXAMPLES_DIRECTORY / "psychopy" / f"{name}.toml").parameters) == parameters


@pytest.mark.parametrize("name", ["psychtoolbox", "unity"])
def test_example_runs_on_a_mock_of_its_toolkit(new_study, tmp_path, name):
    """The mock's participant responds correctly after 0.5 s, except in trial 1."""
    directory, mocks_directory = EXAMPLES_DIRECTORY / name, ROOT / "tests" / "clients" / "mocks"
    definition = tomllib.loads((directory / "experiment.toml").read_text())
    study = new_study(page=None, trial_count=4, **{**definition, "stop": {"max_trials": 4}})
    if name == "unity":
        sources = [directory / "CompareSpheres.cs", mocks_directory / "UnityEngine.cs"]
        command = compile_csharp(tmp_path / "Example.exe", *sources)
    else:
        command = create_octave_command("--path", directory, mocks_directory / "runWithMockPsychtoolbox.m")
    subprocess.run([*command, study.link], cwd=tmp_path, check=True, timeout=120)
    correct = (1, 0.5, "answered")
    assert study.get_stored("choice", "rt_s", "outcome") == [correct, (None, None, "timeout"), correct, correct]


@pytest.mark.parametrize("path", ["matlab/RtgpSession.m", "csharp/RtgpSession.cs"])
def test_the_client_that_an_example_needs_is_served(anonymous_client, path):
    reply = anonymous_client.get(f"/clients/{path.partition('/')[2]}")
    assert reply.content == (ROOT / "clients" / path).read_bytes()
    assert reply.content.isascii()  # older MATLAB releases read source files in the locale's encoding

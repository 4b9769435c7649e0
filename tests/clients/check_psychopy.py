"""The PsychoPy examples and the Builder recipe, in real PsychoPy. docs/psychopy.md says how to run this."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rtgp import Experiment
from tests.support.servers import ROOT

EXAMPLE_DIRECTORY = ROOT / "examples" / "psychopy"
SCRIPTS_DIRECTORY = Path(__file__).parent / "psychopy"


@pytest.fixture
def run_psychopy(tmp_path):
    """Runs a script in PsychoPy's environment, and returns the true response times that it printed."""

    def run_script(script, *arguments, expected_status=0):
        command = [
            "xvfb-run",
            "-a",
            "-s",
            "-screen 0 800x600x24",
            os.environ["PSYCHOPY_PYTHON"],
            SCRIPTS_DIRECTORY / script,
        ]
        environment = {**os.environ, "HOME": str(tmp_path), "PYTHONPATH": str(ROOT / "clients" / "python")}
        result = subprocess.run(
            [*command, *map(str, arguments)], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400
        )
        assert result.returncode == expected_status, result.stdout + result.stderr
        return [float(rt_s) for rt_s in re.findall(r"rt_s (\S+)", result.stdout)]

    return run_script


def test_the_gabor_example_survives_a_crash_and_recovers_a_threshold(new_study, run_psychopy, tmp_path):
    experiment = Experiment.from_file(EXAMPLE_DIRECTORY / "experiment.toml").replace(deadline_s=600)
    study = new_study(page=None, **experiment.model_dump(mode="json"))
    rts_before_crash_s = run_psychopy(
        "participant.py", 6, EXAMPLE_DIRECTORY / "gabor.py", study.link, "p01", expected_status=1
    )
    rts_after_crash_s = run_psychopy("participant.py", 0, EXAMPLE_DIRECTORY / "gabor.py", study.link, "p01")

    assert study.get_stored("flags") == [[]] * 5 + [["seen_twice"]] + [[]] * 54
    assert np.median(np.abs(np.subtract(study.get_stored("rt_s"), rts_before_crash_s + rts_after_crash_s))) < 1 / 60
    threshold = study.client.session(study.list_sessions()[0]["id"]).estimate()["threshold"]["value"]
    assert 0.025 < threshold < 0.1

    rows = pd.read_csv(tmp_path / "data" / "p01.csv")
    assert list(rows["trials.thisN"]) == list(range(5, 60))
    assert list(rows["trials.response"]) == study.get_stored("choice")[5:]
    assert list(rows["contrast"]) == pytest.approx([item["contrast"] for item in study.get_stored("stimulus")[5:]])
    assert [item["contrast"] for item in study.get_stored("shown")[5:]] == pytest.approx(
        list(rows["contrast"]), abs=0.002
    )
    assert (tmp_path / "data" / "p01.psydat").stat().st_size > 0


def test_the_rating_example_stores_each_rating_with_its_colour(new_study, run_psychopy, tmp_path):
    definition = tomllib.loads((EXAMPLE_DIRECTORY / "rating.toml").read_text())
    study = new_study(page=None, trial_count=6, **{**definition, "stop": {"max_trials": 6}})
    true_rts_s = run_psychopy("participant.py", 0, EXAMPLE_DIRECTORY / "rating.py", study.link, "p01")

    expected_ratings = [1 + round(6 * stimulus["saturation"]) for stimulus in study.get_stored("stimulus")]
    assert study.get_stored("rating") == expected_ratings
    assert np.median(np.abs(np.subtract(study.get_stored("rt_s"), true_rts_s))) < 1 / 60
    assert list(pd.read_csv(tmp_path / "data" / "p01.csv")["trials.response"]) == expected_ratings


def test_the_builder_recipe_runs_a_session(new_study, run_psychopy, tmp_path):
    study = new_study(page=None, trial_count=8, parameters={"contrast": {"low": 0.004, "high": 0.5, "scale": "log"}})
    run_psychopy("build.py", ROOT / "docs" / "psychopy.md", study.link, tmp_path / "built.py")
    true_rts_s = run_psychopy("participant.py", 0, tmp_path / "built.py")

    assert np.median(np.abs(np.subtract(study.get_stored("rt_s"), true_rts_s))) < 1 / 60
    assert set(study.get_stored("choice")) == {0, 1}
    rows = pd.read_csv(next((tmp_path / "data").glob("p01*.csv")))
    assert len(rows) == 9
    assert list(rows["contrast"][:8]) == pytest.approx([item["contrast"] for item in study.get_stored("stimulus")])
    assert list(rows["adaptive.rt"][:8]) == pytest.approx(study.get_stored("rt_s"))

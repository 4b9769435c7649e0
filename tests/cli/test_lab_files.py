"""`rtgp fit` on simulated data in the formats of other tools."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.usefixtures("estimates_only")

WEB_OPTIONS = "--positive yes --negative no --rt-unit ms"
PSYCHOPY = "psychopy_session_1.csv psychopy_session_2.csv --choice resp.keys --positive y --negative n"
PSYCHOPY += " --rt resp.rt --rt-unit s"
ACCURACY = "correct_or_not.csv --choice resp.corr --rt resp.rt --rt-unit s"


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "data", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "summary", "thresholds"),
    [
        (
            f"gorilla_export.csv --choice Response --rt 'Reaction Time' {WEB_OPTIONS}"
            " --where 'Zone Type=response_button_text'",
            "2 participants and 2 sessions",
            {("900001", ""): 3, ("900002", ""): 7},
        ),
        (
            f"labjs_jatos.txt --choice response --rt duration {WEB_OPTIONS}"
            " --where sender=probe --column participant=url.srid",
            "2 participants and 2 sessions",
            {("101", ""): 3, ("102", ""): 7},
        ),
        (PSYCHOPY, "1 participant and 2 sessions", {("p01", "001"): 20, ("p01", "002"): 40}),
        (f"{ACCURACY} --task forced_choice", "1 participant and 1 session", {("", ""): 35}),
        ("counts_per_level.csv --choice nYes --total nTotal", "1 participant and 1 session", {("", ""): 4.5}),
    ],
    ids=["gorilla", "jatos", "psychopy", "accuracy", "counts"],
)
def test_fit_recovers_the_threshold_of_each_session(run_command, arguments, summary, thresholds):
    assert f"Fitted {summary}." in run_command(f"fit {arguments} -p level --model choice --jobs 1 --out fit.html")
    estimates = pd.read_csv("fit.estimates.csv", dtype=str, keep_default_na=False)
    assert list(zip(estimates.participant, estimates.session, strict=True)) == list(thresholds)
    np.testing.assert_allclose(estimates.threshold.astype(float), list(thresholds.values()), rtol=0.2)


def test_accuracy_and_counts_need_an_option(run_command):
    assert "Give --task forced_choice" in run_command(f"fit {ACCURACY} -p level", status=1)
    assert "--total. Candidates: 'nTotal'" in run_command("fit counts_per_level.csv --choice nYes -p level", status=1)


def test_ddm_and_compare_keep_sessions_separate(run_command):
    run_command(f"ddm {PSYCHOPY} --by none --jobs 1 --out ddm.csv")
    assert pd.read_csv("ddm.csv", dtype=str).session.tolist() == ["001", "002"]
    compare = f"compare {PSYCHOPY} -p level --model choice --folds 2 --jobs 1 --out"
    assert "Fitted 1 participant and 2 sessions." in run_command(f"{compare} separate.csv")
    run_command(f"{compare} merged.csv --merge sessions")
    assert pd.read_csv("separate.csv").log_loss[0] < pd.read_csv("merged.csv").log_loss[0]


@pytest.mark.parametrize(
    ("arguments", "trial_count", "correct_count"),
    [
        ("osweb_jatos.txt --choice correct --rt response_time", 132, 66),
        ("psychtoolbox_log.dat --choice acc --rt RT", 66, 45),
    ],
    ids=["osweb", "psychtoolbox"],
)
def test_ddm_counts_every_trial(run_command, arguments, trial_count, correct_count):
    run_command(f"ddm {arguments} --rt-unit ms --by none --jobs 1 --out ddm.csv")
    table = pd.read_csv("ddm.csv")
    assert table.trials.sum() == trial_count
    assert (table.trials * table.proportion).sum() == pytest.approx(correct_count, abs=0.01)


def test_ddm_reports_that_collapsing_bounds_do_not_fit(run_command):
    shutil.copy(Path(__file__).parents[1] / "diffusion/reference/simulated_collapsing_bounds.csv", "bounds.csv")
    assert "does not fit" in run_command("ddm bounds.csv --by none --jobs 1")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_eprime_log_is_named(run_command, encoding):
    options = f"--encoding {encoding} --choice Probe.ACC --rt Probe.RT --rt-unit ms --by none"
    output = run_command(f"ddm eprime_log.txt {options}", status=1)
    assert "E-Prime log" in output
    assert "E-DataAid" in output


def test_a_pattern_that_the_shell_did_not_expand_matches_files(run_command):
    options = "--choice resp.corr --rt resp.rt --rt-unit s --by none --jobs 1"
    Path("data [1]").mkdir()
    for name in ("a.csv", "b.csv", "~$a.csv"):
        shutil.copy("correct_or_not.csv", Path("data [1]", name))
    assert "Fitted 2 participants" in run_command(f"ddm 'data [1]/*.csv' {options}")
    assert "no file matches *.tsv" in run_command(f"ddm *.tsv {options}", status=1)

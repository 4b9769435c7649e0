from pathlib import Path

import pandas as pd
import pytest

from tests.support.simulated import create_experiment
from tests.support.simulated_studies import simulate_groups


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rtgp.figures.summary.list_charts", lambda *_: [])  # only the study's figures are tested here
    return simulate_groups(create_experiment(), size=2)


def test_several_people_get_a_studys_report_beside_their_separate_fits(table, run_command):
    table.to_csv("trials.csv", index=False)
    output = run_command("fit trials.csv --along x --probability 0.8 --figures svg --jobs 1")
    assert "patient minus control" in output
    assert "patient minus control" in Path("trials.study.html").read_text()
    assert "trials.study.html" in Path("trials.html").read_text()
    assert Path("trials.figures/study_contrasts.svg").exists()
    contrast = pd.read_csv("trials.contrasts.csv").set_index("measure").loc["threshold"]
    assert contrast["difference"] == pytest.approx(0.26, abs=0.08)
    people = pd.read_csv("trials.participants.csv").query("fit == 'own'")
    assert people["threshold"].tolist() == pytest.approx(pd.read_csv("trials.estimates.csv")["threshold"].tolist())
    assert set(pd.read_csv("trials.groups.csv")["probability"]) == {0.8}


def test_a_study_that_cannot_be_fitted_keeps_the_separate_results(table, run_command):
    table.query("participant in ('control0', 'patient0')").to_csv("trials.csv", index=False)
    assert "not as a study: group: 'control' has one person" in run_command("fit trials.csv --jobs 1")
    assert len(pd.read_csv("trials.estimates.csv")) == 2
    assert not Path("trials.study.html").exists()

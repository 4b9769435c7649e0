import base64
import pickle
import re

import pytest

from rtgp.figures.report import write_report
from rtgp.figures.summary import summarize

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def summary(fit_simulated):
    def add_faults(table):
        """Times in the wrong unit, an excluded trial, a timeout, and a catch trial outside the bounds."""
        table = table.assign(rt_s=1000 * table.rt_s, excluded=table.index == 0, outcome="answered", source="imported")
        table.loc[1, ["choice", "rt_s", "outcome"]] = [None, None, "timeout"]
        table.loc[2, [SCRIPT, "source"]] = [5, "catch"]
        return table

    settings = {
        "name": SCRIPT,
        "task": "yes_no",
        "model": "chronometric",
        "parameters": {SCRIPT: {"low": 0, "high": 1}},
    }
    return summarize(fit_simulated(settings, lambda setting: 12 * (setting[SCRIPT] - 0.5), edit=add_faults))


def test_summary_counts_the_trials_and_can_be_pickled(summary):
    assert summary.facts["Answers fitted"] == "9 of 12 trials"
    assert (summary.facts["Timeouts"], summary.facts["Excluded"]) == ("1", "1")
    assert [flag.kind for flag in summary.flags] == ["rt_milliseconds"]
    assert pickle.loads(pickle.dumps(summary)).model_dump() == summary.model_dump()


def test_report_is_one_file_in_which_users_text_stays_text(summary, tmp_path):
    write_report(tmp_path / "report.html", {SCRIPT: summary}, notes=[SCRIPT])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert "<script" not in page
    assert "Participant &lt;script&gt;alert(1)&lt;/script&gt;" in page
    assert "RTs look like milliseconds" in page
    assert "(Balandat et al., 2020)" in page and "Balandat, M., Karrer" in page
    assert "look-ahead" not in page and "JND" in page
    assert len(sources) == 4
    assert all(base64.b64decode(each.removeprefix("data:image/png;base64,"))[1:4] == b"PNG" for each in sources)


def test_a_report_of_ratings_states_their_level_and_their_model(fit_simulated):
    settings = {"task": "rating", "model": "auto", "rating_levels": 5, "parameters": {"x": {"low": 0, "high": 1}}}
    model = fit_simulated(
        settings | {"goal": {"level": 3}},
        lambda setting: 12 * (setting["x"] - 0.5),
        count=25,
        edit=lambda table: table.drop(columns="rt_s"),
    )
    summary = summarize(model, level=3.5)
    assert summary.estimate == model.estimate(level=3.5)
    assert summary.facts["Median rating"] == f"{model.trials.rating.median():g}"
    for phrase in ("a rating from 1 to 5", "the mean rating is 3.5", "McCullagh, P."):
        assert phrase in summary.methods
    assert "JND" not in summary.methods


@pytest.mark.parametrize("people", [2, 41])
def test_many_participants_get_an_overview(summary, fit_simulated, tmp_path, people):
    absent = summarize(fit_simulated(summary.experiment.model_dump(), float, count=0))
    write_report(tmp_path / "report.html", {"absent": absent} | {f"$p^{{{n}$": summary for n in range(people - 1)})
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'alt="Thresholds"' in page
    assert page.count('href="#participant-') == page.count("<section") == people
    assert "no trial has been answered" in page

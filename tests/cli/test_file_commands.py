"""rtgp init, fit, compare, ddm, import and export, run as command lines."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rtgp
from rtgp.analysis.fitted import fit_trials
from rtgp.diffusion.simulate import sample_exact
from rtgp_cli import main
from tests.support.api import get_json

pytestmark = pytest.mark.usefixtures("estimates_only")

LAB_OPTIONS = "--choice key --rt time --rt-unit ms --positive f,space --negative j"


@pytest.fixture(autouse=True)
def trials(tmp_path, monkeypatch):
    """Two simulated diffusions, with thresholds at 0.3 and 0.7."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"participant": ["ana"] * 60 + ["=ben"] * 60, "x": np.tile([0, 0.5, 1], 40)})
    drift = 5 * (table.x - np.where(table.participant == "ana", 0.3, 0.7)).to_numpy()
    upper, time_s = sample_exact(drift, 1.0, 0.0, rng)
    table = table.assign(choice=upper.astype(int), rt_s=(time_s + 0.3).round(3))
    table.to_csv("trials.csv", index=False)
    ana = table[:60]
    pd.DataFrame({"X": ana.x, "key": ana.choice.map({1: "f", 0: "j"}), "time": 1000 * ana.rt_s}).to_csv("lab.csv")
    return table


def test_init_writes_a_file_and_never_overwrites_one(run_command):
    run_command("init --task pair")
    assert "exists already" in run_command("init", status=1)
    assert rtgp.Experiment.from_file("experiment.toml").task == "pair"
    run_command("init mine.toml --from trials.csv")
    assert rtgp.Experiment.from_file("mine.toml").parameters["x"].high == 1


def test_fit_writes_a_report_and_each_participants_estimate(run_command):
    output = run_command("fit trials.csv --model choice --jobs 2 --out results")
    assert "used all 120 rows" in output
    assert "bounds from the data: x 0 to 1" in output
    estimates = pd.read_csv("results/trials.estimates.csv")
    assert list(estimates.participant) == ["ana", "'=ben"]
    np.testing.assert_allclose(estimates.threshold, [0.3, 0.7], atol=0.15)
    assert "used all 120 rows" in Path("results/trials.html").read_text(encoding="utf-8")


def test_a_failed_fit_does_not_affect_other_sessions(run_command, monkeypatch, trials):
    def fit_or_fail(experiment, records):
        if records[0].rt_s == trials.rt_s[0]:
            raise FloatingPointError("not finite")
        return fit_trials(experiment, records)

    monkeypatch.setattr("rtgp.analysis.participants.fit_trials", fit_or_fail)
    assert "1 of 2 fits failed" in run_command("fit trials.csv --model choice --jobs 1", status=1)
    estimates = pd.read_csv("trials.estimates.csv")
    assert estimates.summary[0] == "The fit failed: not finite"
    assert estimates.threshold[1] > 0.5


def test_fit_reports_the_default_chance(run_command):
    line = "fit trials.csv --task forced_choice --where participant=ana --model choice"
    assert "give the --chance" in run_command(line)
    assert "--chance" not in run_command(f"{line} --chance 0.25")
    assert pd.read_csv("trials.estimates.csv").probability[0] == 0.625


def test_ddm_warns_of_implausible_times_and_requires_timeout_s(run_command, trials):
    trials.assign(rt_s=1000 * trials.rt_s).to_csv("slow.csv", index=False)
    assert "ana: RTs look like milliseconds" in run_command("ddm slow.csv --jobs 1")
    Path("late.csv").write_text("choice,rt_s,outcome\n1,0.5,answered\n,,timeout\n")
    assert "--timeout-s: needed" in run_command("ddm late.csv", status=1)


def test_compare_scores_models_on_a_labs_file(run_command):
    output = run_command(f"compare lab.csv {LAB_OPTIONS} -p x --model choice,wiener --folds 2 --jobs 2 -o scores.csv")
    assert "has the lowest log loss" in output
    scores = pd.read_csv("scores.csv")
    assert set(scores.model) == {"choice", "wiener"}
    assert (scores.log_loss < np.log(2)).all()


def test_ddm_summarises_each_participant_and_stimulus(run_command):
    run_command("ddm trials.csv --jobs 1 --non-decision-s 0.3 --out ddm.csv")
    drifts = pd.read_csv("ddm.csv").set_index(["participant", "x"]).drift
    assert len(drifts) == 6
    assert drifts["ana", 0] < 0 < drifts["ana", 1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit lab.csv", "as --choice. Candidates: 'key'"),
        ("fit lab.csv --choice key --rt time", "as --rt-unit"),
        (f"fit lab.csv {LAB_OPTIONS}", "stimulus --parameter"),
        (f"ddm lab.csv {LAB_OPTIONS}", "Candidates: 'X' (3 values)"),
        ("ddm trials.csv --value x", "a diffusion has two answers"),
        ("fit trials.csv --level 3", "applies to ratings and values only"),
        ("ddm trials.csv --no-rt", "needs response times"),
        ("ddm trials.csv --out trials.csv", "also an input"),
        ("fit trials.csv --where main", "COLUMN=LABEL"),
        ("fit trials.csv --along y", "'y' is not one of the numeric parameters"),
        ("fit trials.csv --out results.pdf", "an .html report or a directory"),
        ("fit trials.csv --chance 0.25", "forced_choice only"),
        ("fit missing.csv", "missing.csv: No such file"),
        ("export study.db", "there is no database"),
    ],
)
def test_error_messages_name_the_fix(run_command, line, message):
    assert message in run_command(line, status=1)


@pytest.fixture
def store(format_store_options, server):
    return format_store_options(server)


def test_imported_trials_are_exported(run_command, store, sqlite_api, trials):
    experiment = sqlite_api.experiment(model="choice")["id"]
    assert run_command(f"import trials.csv --into {experiment} --finish {store}").count("It is finished") == 2
    assert "have a session already" in run_command(f"import trials.csv --into {experiment} {store}", status=1)
    run_command(f"export --experiment {experiment} --out back.csv {store}")
    pd.testing.assert_frame_equal(rtgp.read_trials("back.csv")[list(trials)], trials)
    assert Path("back.csv").read_bytes() == sqlite_api.get(f"/v1/experiments/{experiment}/trials.csv").content
    run_command(f"export --experiment {experiment} --estimates --out estimates.csv {store}")
    np.testing.assert_allclose(pd.read_csv("estimates.csv").threshold, [0.3, 0.7], atol=0.15)
    assert "is not an experiment or a session" in run_command(f"export --session nothing {store}", status=1)


def test_all_thresholds_are_along_one_parameter(run_command, store, sqlite_api):
    x, y = np.random.default_rng(0).random((2, 90))
    names = np.repeat(["odd", "ana", "ben"], [25, 35, 30])
    choices = np.where(names == "odd", y, x) > 0.5
    pd.DataFrame({"participant": names, "x": x, "y": y, "choice": choices, "rt_s": 1}).to_csv("xy.csv", index=False)
    experiment = sqlite_api.experiment(model="choice", parameters={name: {"low": 0, "high": 1} for name in "xy"})["id"]
    run_command(f"import xy.csv --into {experiment} {store}")
    run_command(f"export --experiment {experiment} --estimates --out exported.csv {store}")
    Path("served.csv").write_bytes(sqlite_api.get(f"/v1/experiments/{experiment}/estimates.csv").content)
    pd.testing.assert_frame_equal(pd.read_csv("exported.csv"), pd.read_csv("served.csv"), rtol=1e-7)
    assert set(pd.read_csv("exported.csv").parameter) == {"x"}
    if store.startswith("--database"):
        run_command("fit xy.csv --model choice --jobs 1")
        assert set(pd.read_csv("xy.estimates.csv").parameter) == {"x"}


def test_an_imported_session_can_be_continued(run_command, store, sqlite_api):
    experiment = sqlite_api.experiment(model="choice")
    output = run_command(f"import lab.csv {LAB_OPTIONS} --into {experiment['id']} --participant ana {store}")
    secret = output.split("secret ")[1].split()[0]
    started = get_json(sqlite_api.join(experiment, "ana", secret=secret), 201)
    trial = get_json(sqlite_api.post(f"/v1/sessions/{started['id']}/next"))
    assert (trial["index"], trial["source"]) == (60, "model")

    assert "these trials already" in run_command(
        f"import lab.csv {LAB_OPTIONS} --into {started['id']} {store}", status=1
    )
    assert "one participant's trials" in run_command(f"import trials.csv --into {started['id']} {store}", status=1)
    run_command(f"import trials.csv --where participant==ben --into {started['id']} {store}")
    assert run_command(f"export --session {started['id']} {store}").count(",imported,") == 120


def test_an_unexpected_value_error_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr("rtgp_cli._read_options.read_study", lambda *_: int("bug"))
    with pytest.raises(ValueError, match="bug"):
        main(["fit", "trials.csv"])


def test_file_text_that_resembles_an_option_is_printed_unchanged(run_command):
    Path("quoted.csv").write_text("x,`rt`\n1,2\n")
    assert "as --choice. Candidates: 'x', '`rt`'" in run_command("fit quoted.csv", status=1)

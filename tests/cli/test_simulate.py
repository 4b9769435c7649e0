from pathlib import Path

import pandas as pd
import pytest

from rtgp_cli import main


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text('task = "yes_no"\nparameters.x = {low = 0, high = 1}\nstop.max_trials = 12')
    Path("constant.py").write_text("LOG_ODDS = 20\ndef truth(setting):\n    return LOG_ODDS")
    Path("empty.py").write_text("")


def run_simulate(options):
    with pytest.raises(SystemExit) as exit_info:
        main(["simulate", "study.toml", "--participants", "2", "--jobs", "1", *options.split()])
    return exit_info.value.code


def test_prints_a_plan_and_saves_the_figure_and_scores(capsys):
    assert run_simulate("--truth constant.py --behaviour diffusion --target-error 0.1 --scores scores.csv") == 0
    assert "need 10 trials to stay within an error of 0.1" in capsys.readouterr().out
    assert Path("study-plan.png").read_bytes().startswith(b"\x89PNG")
    assert pd.read_csv("scores.csv")["trials"].tolist() == [10, 12, 10, 12]


def test_a_pool_may_be_a_directory():
    Path("images").mkdir()
    for name in "abc":
        Path("images", f"{name}.png").touch()
    Path("study.toml").write_text('task = "pair"\npool = "images"\nstop.max_trials = 3')
    assert run_simulate("--scores scores.csv") == 0
    assert pd.read_csv("scores.csv")["trials"].max() == 3


def test_prints_the_power_to_find_a_difference(capsys):
    assert run_simulate("--difference 0.2 --between-sd 0.05 --participants 5 --scores power.csv") == 0
    assert "for 80%" in capsys.readouterr().out
    power = pd.read_csv("power.csv").set_index(["trials", "people"])["power"]
    assert power[12, 4] < 0.95 < power[12, 64]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--figure study.toml", "must end in .png"),
        ("--scores missing/scores.csv", "no directory missing"),
        ("--truth empty.py", "defines no function named truth"),
        ("--truth missing.py", "missing.py: No such file"),
        ("--between-sd 0.1", "applies only with --difference"),
        ("--within", "--within applies only with --difference"),
        ("--behaviour sleepy", "behaviour: must be one of"),
    ],
)
def test_bad_options_are_explained_before_anything_runs(options, message, capsys):
    assert run_simulate(options) == 1
    assert message in capsys.readouterr().err
    assert not Path("study-plan.png").exists()

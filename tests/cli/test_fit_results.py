import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from rtgp_cli import main

pytestmark = pytest.mark.usefixtures("estimates_only")

EARS = """task = "yes_no"
model = "choice"
parameters.noise = { low = 0, high = 80, unit = "dB" }
parameters.ear = { categories = ["left", "right"] }
"""


def run_fit(directory, experiment, trials, *options):
    (directory / "study.toml").write_text(experiment)
    trials.assign(rt_s=None).to_csv(directory / "trials.csv", index=False)
    arguments = ["fit", directory / "trials.csv", "--experiment", directory / "study.toml", "--out", directory]
    try:
        main([*map(str, arguments), "--jobs", "1", *options])
    except SystemExit as error:
        return error.code


def test_each_category_gets_a_row_at_the_requested_probability_and_figures_are_saved(tmp_path, capsys):
    rng = np.random.default_rng(0)
    trials = pd.DataFrame({"noise": rng.choice(np.arange(0, 81, 5), 500), "ear": rng.choice(["left", "right"], 500)})
    midpoints = trials.ear.map({"left": 25, "right": 55})
    trials["choice"] = (rng.random(500) < 0.2 + 0.8 * expit((midpoints - trials.noise) / 4)).astype(int)
    options = "--along noise --direction decreasing --probability 0.8 --corrected --figures svg --figures pdf"
    assert not run_fit(tmp_path, EARS, trials, *options.split())
    assert "At ear = right: JND" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "trials.estimates.csv")
    assert table[["at_ear", "unit", "corrected"]].to_numpy().tolist() == [["left", "dB", True], ["right", "dB", True]]
    assert table.threshold.to_numpy() == pytest.approx(np.array([25, 55]) - 4 * logit(0.8), abs=4)
    assert (table.slope_high < 0).all() and table.lower_asymptote.to_numpy() == pytest.approx(0.2, abs=0.1)
    assert b"<svg" in (tmp_path / "trials.figures" / "curve.svg").read_bytes()
    assert b"/FontFile2" in (tmp_path / "trials.figures" / "residuals.pdf").read_bytes()


def test_a_pool_gets_its_whole_ranking(tmp_path):
    pairs = [(a, b, "a" if a < b else "b") for a in "pqrs" for b in "pqrs" if a != b]
    trials = pd.DataFrame(pairs * 2, columns=["item_a", "item_b", "choice"])
    items = "".join(f"pool.{item} = {{ size = {size} }}\n" for size, item in enumerate("qspr"))
    assert not run_fit(tmp_path, f'task = "pair"\nparameters.size = {{ low = 0, high = 3 }}\n{items}', trials)
    table = pd.read_csv(tmp_path / "trials.ranking.csv")
    assert table[["rank", "item"]].to_numpy().tolist() == [[1, "p"], [2, "q"], [3, "r"], [4, "s"]]


def test_a_probability_out_of_range_is_refused_before_anything_is_written(tmp_path, capsys):
    assert run_fit(tmp_path, EARS, pd.DataFrame({"noise": [1], "ear": "left", "choice": 1}), "--probability", "90")
    assert "--probability must be above 0 and below 1, got 90" in capsys.readouterr().err
    assert not list(tmp_path.glob("*.html"))

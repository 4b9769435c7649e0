import numpy as np
import pandas as pd
import pytest

import rtgp
from rtgp import Experiment
from rtgp.planning.observers import Observer
from rtgp.planning.scoring import Scorer

UNIT = {"low": 0, "high": 1}


def create_scorer(truth, task="yes_no", parameters=None, **settings):
    return Scorer(Observer(Experiment(task=task, parameters=parameters or {"x": UNIT, "y": UNIT}, **settings), truth))


def fit_without_trials(scorer):
    """Its predictions are 1/2 everywhere, by symmetry."""
    return rtgp.fit(scorer.experiment, pd.DataFrame())


def test_the_threshold_error_is_the_area_between_the_thresholds():
    scorer = create_scorer(lambda setting: 10 * (setting["x"] - setting["y"] ** 2), goal={"probability": 0.9})
    assert scorer.compute_misclassified_fraction(np.ones(len(scorer.stimuli))) == pytest.approx(0.553, abs=0.015)
    assert scorer.compute_error(fit_without_trials(scorer)) == pytest.approx(np.mean(scorer.probabilities > 0.9))
    assert scorer.compute_misclassified_fraction(scorer.probabilities) == 0


def test_exploration_is_scored_by_the_root_mean_square_error():
    scorer = create_scorer(lambda setting: 100, goal={"kind": "explore"})
    assert scorer.compute_error(fit_without_trials(scorer)) == pytest.approx(0.49, abs=0.04)


def test_regret_is_measured_from_the_true_maximum():
    scorer = create_scorer(lambda setting: -900 * np.hypot(setting["x"] - 0.3, setting["y"] - 1) ** 2, "pair")
    assert scorer.compute_regret({"x": 0.4, "y": 1}) == pytest.approx(9, abs=1e-3)


def test_regret_counts_only_what_can_be_shown():
    def compute_utility(setting):
        return -abs(setting["x"] - 0.4)

    stepped = create_scorer(compute_utility, "pair", {"x": {**UNIT, "step": 0.25}})
    pooled = create_scorer(compute_utility, "pair", {"x": UNIT}, pool={"near": {"x": 0.1}, "far": {"x": 1.0}})
    assert stepped.compute_regret({"x": 0.5}) == pooled.compute_regret({"x": 0.1}) == 0
    assert pooled.compute_regret({"x": 1.0}) == pytest.approx(0.3)

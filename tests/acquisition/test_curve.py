"""The grid posterior of a single curve, and the trials that it selects."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import rtgp
from rtgp.acquisition.curve import sample_curves
from tests.support.simulated import create_experiment


@pytest.mark.parametrize("direction", ["increasing", "decreasing"])
def test_the_grid_agrees_with_importance_sampling_from_the_prior(direction):
    rng, count = np.random.default_rng(0), 200_000
    levels = np.linspace(0.1, 0.9, 9)
    upper_counts = rng.binomial(6, 0.2 + 0.75 * expit(20 * (levels - 0.4)))
    x = np.repeat(levels if direction == "increasing" else 1 - levels, 6)
    trials = pd.DataFrame({"x": x, "choice": (np.arange(6) < upper_counts[:, None]).ravel()})
    model = rtgp.fit(create_experiment(goal={"intensity": "x", "direction": direction}), trials)
    spec = model.posterior.spec
    sample = sample_curves(model.members["choice"], spec, spec.encode_trials(model.trial_records), rng)

    midpoint, log_slope = rng.normal([[0.5], [np.log(16)]], [[0.45], [1.2]], (2, count))
    lower, miss_rate = [[0.45], [0.3]] * rng.random((2, count)) ** 4
    probability = lower + (1 - miss_rate - lower) * expit(np.exp(log_slope) * (levels[:, None] - midpoint))
    weights = (probability ** upper_counts[:, None] * (1 - probability) ** (6 - upper_counts[:, None])).prod(axis=0)
    expected = np.average([midpoint, log_slope, lower], axis=1, weights=weights)
    actual = [each.mean() for each in (sample.midpoint, sample.slope.log(), sample.curves.lower)]
    assert (np.abs(actual - expected) < [0.015, 0.15, 0.02]).all()


def test_frequent_false_alarms_do_not_draw_the_trials_away_from_the_threshold():
    rng = np.random.default_rng(0)
    session = rtgp.Session(create_experiment(goal={"intensity": "x"}, stop={"max_trials": 70}), seed=0)
    for trial in session:
        session.tell(choice=bool(rng.random() < 0.3 + 0.68 * expit(30 * (trial.stimulus["x"] - 0.6))))
    assert session.model.estimate().threshold.value == pytest.approx(0.57, abs=0.06)

"""The optimum of responses that are not binary, and on a circle."""

import numpy as np
import pandas as pd
import pytest

import rtgp
from rtgp.planning.observers import Observer
from tests.support.simulated import compute_peaked_utility, create_experiment, simulate_table


@pytest.mark.parametrize(
    "settings", [{"task": "rating", "rating_levels": 7}, {"task": "continuous"}, {"task": "pair", "allow_ties": True}]
)
def test_the_optimum_is_found_with_its_mean_response(settings):
    def compute_latent(setting):
        return 2 * compute_peaked_utility(setting) + (1003 if settings["task"] == "continuous" else 3)

    experiment = create_experiment(**settings)
    estimate = rtgp.fit(experiment, simulate_table(experiment, compute_latent, 80).drop(columns="rt_s")).estimate()
    best, (low, high) = estimate.best, estimate.best.intervals["x"]
    assert low < 0.7 < high < low + 0.4
    if settings["task"] == "pair":
        assert best.mean_response is None
    else:
        expected = Observer(experiment, compute_latent).compute_mean_response(best.stimulus)
        assert best.mean_response.low < expected < best.mean_response.high < best.mean_response.low + 2
        assert f"mean {experiment.response_type.field_name} = " in estimate.summary


def test_a_precise_optimum_has_an_interval_finer_than_the_space_filling_points():
    rng = np.random.default_rng(0)
    trials = pd.DataFrame(rng.random((100, 3)), columns=list("xyz"))
    trials["value"] = rng.normal(-((trials - 0.4) ** 2).sum(axis=1), 0.003)
    for low, high in rtgp.fit(create_experiment("continuous", "xyz"), trials).estimate().best.intervals.values():
        assert 0.37 < low < 0.4 < high < 0.43


def test_the_interval_of_a_circular_parameter_runs_past_its_bound():
    experiment = create_experiment("continuous", parameters={"hue": {"low": 0, "high": 360, "period": 360}})
    trials = simulate_table(experiment, lambda setting: 3 * np.cos(np.radians(setting["hue"])), 60)
    estimate = rtgp.fit(experiment, trials).estimate()
    low, high = estimate.best.intervals["hue"]
    assert low <= estimate.best.stimulus["hue"] <= high
    assert low < 0 < high or low < 360 < high
    assert estimate.precision == pytest.approx((high - low) / 360)
    assert estimate.precision < 0.3

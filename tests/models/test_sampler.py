"""The sampler against importance sampling from the prior, and the limits on what RTs may change."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

import rtgp
from tests.support.simulated import create_experiment, create_grid, create_tensor


def simulate_choices(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 11, count) / 10
    return pd.DataFrame({"x": x, "choice": (rng.random(count) < 0.15 + 0.8 * expit(14 * (x - 0.5))).astype(int)})


@pytest.mark.parametrize(
    ("task", "goal"), [("yes_no", {"intensity": "x"}), ("yes_no", {}), ("forced_choice", {"intensity": "x"})]
)
def test_the_draws_agree_with_importance_sampling_from_the_prior(task, goal):
    trials, rng, count = simulate_choices(30, seed=0), np.random.default_rng(0), 200_000
    model = rtgp.fit(create_experiment(task, goal=goal), trials)
    prior, limits = model.members["choice"].prior, model.posterior.spec.asymptote_prior
    grid, scale_prior = create_tensor(np.linspace(0, 1, 11))[:, None], prior.get_scale_prior()
    latent = rng.multivariate_normal(
        prior.compute_mean(grid).numpy(), prior.compute_covariance(grid, grid).numpy(), count, method="eigh"
    )
    scale = rng.lognormal(scale_prior.loc, scale_prior.scale, (count, 1))
    log_odds = scale * (latent + rng.normal(0, prior.get_offset_sd(), (count, 1)))
    lower = limits.guess_rate + limits.max_false_alarm_rate * rng.random((count, 1)) ** 4 - 0.001
    upper = 1.001 - limits.max_miss_rate * rng.random((count, 1)) ** 4
    probability = (lower + (upper - lower) * expit(log_odds)).clip(limits.guess_rate, 1)
    at_trials = probability[:, (10 * trials["x"]).round().astype(int)]
    weights = np.where(trials["choice"], at_trials, 1 - at_trials).prod(axis=1)

    predicted = model.predict(create_grid(11))
    np.testing.assert_allclose(predicted["probability"], weights @ probability / weights.sum(), atol=0.03)
    expected = np.quantile(probability, [0.025, 0.975], axis=0, weights=weights, method="inverted_cdf")
    actual = predicted[["probability_low", "probability_high"]].to_numpy().T
    assert np.abs(actual - expected).mean() < 0.025


@pytest.mark.parametrize(("names", "goal"), [("x", {"intensity": "x"}), ("x", {}), ("xy", {"intensity": "x"})])
def test_rts_that_peak_elsewhere_do_not_move_the_point_of_equality(names, goal):
    """The choices are shifted by 0.5 log-odds from x = 0.5, where RTs are slowest."""
    shifts = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        log_odds = rng.integers(-4, 5, 150) * 0.75
        trials = pd.DataFrame({"x": 0.5 + log_odds / 8, "y": rng.integers(0, 3, 150) / 2})
        trials["choice"] = (rng.random(150) < expit(log_odds - 0.5)).astype(int)
        trials["rt_s"] = (0.4 + 0.6 * np.exp(-(log_odds**2) / 4)) * rng.lognormal(0, 0.15, 150)
        models = [
            rtgp.fit(create_experiment(names=names, goal=goal, model=name), trials) for name in ("auto", "choice")
        ]
        with_rt, without_rt = (model.estimate(along="x").threshold.value for model in models)
        shifts.append(8 * (with_rt - without_rt))
    assert abs(np.mean(shifts)) < 0.08


def test_a_cold_fit_has_converged():
    model = rtgp.fit(create_experiment(goal={"intensity": "x"}), simulate_choices(400, seed=1).eval("x = 0.4 + x / 5"))
    spec, member = model.posterior.spec, model.ensemble[0]
    fit = spec.engine.fit_sites(
        member.gp.prior, member.gp.link.likelihood, spec.encode_trials(model.trial_records), member.sites, 0
    )
    with torch.no_grad():
        for _ in range(20):
            fit = spec.engine.tune_hyperparameters(fit, max_sweeps=4)
    assert model.parameters["choice"]["slope"] == pytest.approx(float(fit.prior["slope"]), rel=0.08)

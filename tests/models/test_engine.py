"""The engine against independent computations, and the recovery of known parameters."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

import rtgp
from rtgp.design.tables import parse_trial_table
from rtgp.diffusion.simulate import sample_exact
from rtgp.likelihoods.responses import Responses
from rtgp.models.engine import Engine
from rtgp.models.predictive import predict_mean_response
from rtgp.models.registry import create_likelihoods, fit_ensemble
from rtgp.models.sites import InducingFeatures, SitePosterior, Sites, TrainingData
from rtgp.models.specification import ModelSpec
from tests.support.simulated import (
    compute_linear_log_odds,
    compute_peaked_utility,
    create_experiment,
    create_grid,
    create_tensor,
    simulate_table,
)


def encode_table(study, trials):
    return ModelSpec.from_experiment(study).encode_trials(parse_trial_table(study, trials))


@pytest.mark.parametrize(("task", "goal"), [("yes_no", {"intensity": "x"}), ("pair", {})])
def test_the_site_posterior_is_gp_regression(task, goal):
    study = create_experiment(task, "xy", goal=goal)
    trials = simulate_table(study, compute_linear_log_odds, 12)
    data, prior = encode_table(study, pd.concat([trials, trials[:4]])), ModelSpec.from_experiment(study).create_prior()
    targets, noise = torch.linspace(-2, 3, 16, dtype=torch.float64), torch.linspace(0.5, 2, 16, dtype=torch.float64)
    posterior = SitePosterior(InducingFeatures(prior, data), Sites(1 / noise, targets / noise))

    mean, covariance = prior.compute_mean(data.points), prior.compute_covariance(data.points, data.points)
    gain = covariance @ torch.linalg.inv(covariance + noise.diag())
    expected = mean + gain @ (targets - mean), (covariance - gain @ covariance).diagonal()
    torch.testing.assert_close(tuple(posterior.compute_marginals()), expected, atol=1e-3, rtol=0)
    evidence = torch.distributions.MultivariateNormal(mean, covariance + noise.diag()).log_prob(targets)
    site_constants = torch.distributions.Normal(0, noise.sqrt()).log_prob(targets).sum()
    assert float(posterior.compute_log_evidence() + site_constants) == pytest.approx(float(evidence), abs=1e-3)


@pytest.mark.parametrize("model", ["choice", "wiener", "chronometric"])
def test_expectation_propagation_agrees_with_importance_sampling(model):
    study = create_experiment(model=model)
    data, prior = (
        encode_table(study, simulate_table(study, lambda s: 4 * (s["x"] - 0.5), 15)),
        ModelSpec.from_experiment(study).create_prior(),
    )
    likelihood = create_likelihoods(ModelSpec.from_experiment(study), data.responses)[model]
    fit = Engine().fit_sites(prior, likelihood, data, Sites.create_flat(15), max_sweeps=40)

    root = torch.linalg.cholesky(prior.compute_covariance(data.points, data.points) + 1e-6 * torch.eye(15))
    draws = torch.randn(200_000, 15, dtype=torch.float64, generator=torch.Generator().manual_seed(0)) @ root.T
    weights = likelihood.log_prob(draws, data.responses).sum(dim=1).softmax(dim=0)
    mean = weights @ draws
    sd = (weights @ (draws - mean) ** 2).sqrt()
    assert ((fit.latents.marginal.mean - mean).abs() < 0.2 * sd).all()
    # Lapses give the true posterior heavy tails, which clipped sites leave out.
    torch.testing.assert_close(fit.latents.marginal.variance.sqrt(), sd, rtol=0.3, atol=0)


def simulate_diffusion_trials(count, seed, lapse_rate=0.05):
    """Bound 0.9, start 0.18, non-decision time 0.35 s, and log-odds 6 (x - 0.5)."""
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 11, count) / 10
    upper, decision_s = sample_exact(6 * (x - 0.5) / 1.8, 0.9, 0.18, rng)
    lapse = rng.random(count) < lapse_rate
    choice = np.where(lapse, rng.random(count) < 0.5, upper).astype(int)
    return pd.DataFrame(
        {"x": x, "choice": choice, "rt_s": np.where(lapse, rng.lognormal(0, 1, count), decision_s + 0.35)}
    )


def test_wiener_recovers_the_parameters_of_a_diffusion():
    model = rtgp.fit(create_experiment(model="wiener"), simulate_diffusion_trials(2000, seed=0))
    found = model.parameters["wiener"]
    assert found["bound"] == pytest.approx(0.9, rel=0.05)
    assert found["relative_start"] == pytest.approx(0.2, abs=0.04)
    assert found["non_decision_s"] == pytest.approx(0.35, abs=0.02)
    assert found["lapse_rate"] == pytest.approx(0.05, abs=0.025)
    np.testing.assert_allclose(model.predict(create_grid(5))["log_odds"], [-3, -1.5, 0, 1.5, 3], atol=0.4)


@pytest.mark.parametrize("side", [1, -1])
def test_evidence_that_levels_off_on_one_side_is_read_as_a_bend(side):
    def truth(setting):
        return side * (np.logaddexp(0, 25 * (setting["x"] - 0.5)) - 2)

    experiment = create_experiment(names="xy")  # RT members have no weight in a single curve
    model = rtgp.fit(experiment, simulate_table(experiment, truth, 400))
    assert side * model.parameters["wiener"]["bend"] > 0.3
    settings = [setting | {"y": 0.5} for setting in create_grid(6)[:4]]
    np.testing.assert_allclose(model.predict(settings)["probability"], expit(list(map(truth, settings))), atol=0.1)


def test_censoring_timeouts_beats_dropping_them():
    errors = {"censored": [], "dropped": []}
    for seed in range(3):
        trials = simulate_diffusion_trials(600, seed, lapse_rate=0)
        limit_s = float(trials["rt_s"].quantile(0.85))
        late, study = trials["rt_s"] > limit_s, create_experiment(model="wiener", timeout_s=limit_s)
        censored = trials.mask(late, axis=0).assign(x=trials["x"], outcome=np.where(late, "timeout", "answered"))
        for name, kept in (("censored", censored), ("dropped", trials[~late])):
            errors[name].append(abs(rtgp.fit(study, kept).parameters["wiener"]["bound"] - 0.9))
    assert np.mean(errors["censored"]) < min(0.04, np.mean(errors["dropped"]) / 3)


def test_a_drift_in_rt_is_recovered():
    trials = simulate_diffusion_trials(500, seed=1)
    trials["rt_s"] *= np.exp(0.4 * np.linspace(-0.5, 0.5, 500))
    for model in ("wiener", "chronometric"):
        likelihood = rtgp.fit(create_experiment(model=model), trials).members[model].link.likelihood
        responses = Responses.from_values(create_tensor([0, 0]))._replace(progress=create_tensor([0.1, 0.9]))
        assert float(likelihood.compute_log_rt_drift(responses).diff()) == pytest.approx(0.32, abs=0.1)


def test_inducing_points_predict_as_the_dense_fit_does():
    study = create_experiment(names="xy", model="wiener")
    data = encode_table(study, simulate_table(study, lambda s: compute_peaked_utility(s) + 4 * s["y"], 160))
    points = torch.rand(200, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    dense = predict_mean_response(fit_ensemble(ModelSpec.from_experiment(study), data), points).numpy()
    sparse = predict_mean_response(
        fit_ensemble(ModelSpec.from_experiment(study), TrainingData(data.points, data.responses, max_inducing=50)),
        points,
    ).numpy()
    assert np.abs(dense - sparse).mean() < 0.01


def test_a_side_bias_is_predicted_and_kept_out_of_the_utility():
    study = create_experiment("pair", model="choice")
    model = rtgp.fit(study, simulate_table(study, compute_peaked_utility, 500, side_bias=0.8))
    assert model.predict([{"a": {"x": 0.5}, "b": {"x": 0.5}}])["probability"][0] == pytest.approx(expit(0.8), abs=0.08)
    low, high = model.estimate().best.intervals["x"]
    assert 0.5 < low < 0.7 < high < 0.9


@pytest.mark.parametrize("frequency", [2, 25], ids=["smooth", "rough"])
def test_tuning_on_fewer_inducing_points_finds_the_same_hyperparameters(frequency):
    experiment = create_experiment("continuous", "xy")
    table = simulate_table(experiment, lambda each: 3 * np.sin(frequency * each["x"]) + each["y"], 90)
    spec = ModelSpec.from_experiment(experiment)
    data = spec.encode_trials(parse_trial_table(experiment, table))
    [likelihood] = create_likelihoods(spec, data.responses).values()
    coarse, full = (
        engine.fit_cold(spec.create_prior(), likelihood, data)
        for engine in (Engine(), Engine(coarse_inducing_counts=()))
    )
    assert coarse.posterior.basis.is_exact
    assert coarse.z_scores.tolist() == pytest.approx(full.z_scores.tolist(), abs=0.15)

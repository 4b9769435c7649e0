"""Best-of trials, against importance sampling and a plain multinomial logit."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

import rtgp
from rtgp.design.stimulus_layouts import SINGLE
from rtgp.design.tables import parse_trial_table
from rtgp.likelihoods.link import Link
from rtgp.models.best_of.gp import create_gp
from rtgp.models.best_of.options import split_options
from rtgp.models.best_of.sites import SetData
from rtgp.models.registry import create_likelihoods
from rtgp.models.sites import Sites
from rtgp.models.specification import ModelSpec
from tests.support.simulated import compute_peaked_utility, create_experiment, create_tensor, simulate_table


def encode_table(experiment, table):
    spec = ModelSpec.from_experiment(experiment)
    return spec, spec.encode_trials(parse_trial_table(experiment, table))


def fit_sites(spec, data):
    """The choices alone, at the hyperpriors' means."""
    likelihood = create_likelihoods(spec, data.responses)["choice"]
    sites = Sites.create_flat(len(data), data.latent_shape)
    return spec.engine.fit_sites(spec.create_prior(), likelihood, data, sites, max_sweeps=30)


def create_model(fit):
    return create_gp(fit, Link(fit.likelihood))


@pytest.mark.parametrize("option_count", [3, 5, 9])
def test_the_posterior_and_the_evidence_gradient_match_importance_sampling(option_count):
    experiment = create_experiment("best_of", option_count=option_count)
    table = simulate_table(experiment, compute_peaked_utility, 5, side_bias=1)
    spec, data = encode_table(experiment, table)
    fit, slots = fit_sites(spec, data), experiment.layout.slot_names
    settings = create_tensor(table[[f"x_{slot}" for slot in slots]].to_numpy()).reshape(-1, 1)

    # Draws of the prior, weighted by the multinomial logit with its lapses.
    rng, draw_count = np.random.default_rng(0), 100_000
    covariance = fit.prior.compute_covariance(settings, settings, SINGLE, SINGLE).numpy()
    utilities = rng.multivariate_normal(np.zeros(len(settings)), covariance, draw_count, method="eigh")
    biases = rng.normal(0, 0.3, (draw_count, 1, option_count))
    values = utilities.reshape(draw_count, 5, option_count) + biases
    chosen = softmax(values, axis=2)[:, range(5), [slots.index(choice) for choice in table["choice"]]]
    weights = (0.98 * chosen + 0.02 / option_count).prod(axis=1)
    contrasts = (values[..., :1] - values[..., 1:]).reshape(draw_count, -1)
    expected_mean = np.average(contrasts, axis=0, weights=weights)
    expected_sd = np.sqrt(np.average((contrasts - expected_mean) ** 2, axis=0, weights=weights))

    joint = create_model(fit).posterior(settings.reshape(5, 1, option_count)).distribution
    matrix = experiment.layout.contrast_matrix
    mean = (joint.mean.numpy() @ matrix.T).ravel()
    sd = np.sqrt(np.einsum("ij,njk,ik->ni", matrix, joint.covariance_matrix.numpy(), matrix)).ravel()
    assert np.abs((mean - expected_mean) / expected_sd).max() < 0.12
    assert sd == pytest.approx(expected_sd, rel=0.15)

    # d log evidence / d log(position_bias_sd) is the posterior mean of the prior's score.
    raw = fit.prior.raw.clone().requires_grad_()
    basis = type(fit.posterior.basis)(fit.prior.with_raw(raw), data)
    [gradient] = torch.autograd.grad(type(fit.posterior)(basis, fit.posterior.sites).compute_log_evidence(), raw)
    scores = ((biases / 0.3) ** 2 - 1).sum(axis=(1, 2))
    assert gradient[-1] == pytest.approx(np.average(scores, weights=weights), abs=0.12)


def test_many_trials_give_the_multinomial_logit_and_its_standard_errors():
    """As k - 1 independent pairs, a response would give intervals that are too narrow."""
    rng, items, count = np.random.default_rng(0), list("pqrstu"), 400
    shown = np.array([rng.permutation(6)[:4] for _ in range(count)])
    choices = (np.linspace(-1, 1, 6)[shown] + [0.6, 0, 0, -0.3] + rng.gumbel(size=shown.shape)).argmax(axis=1)
    table = pd.DataFrame(np.array(items)[shown], columns=[f"item_{slot}" for slot in "abcd"])
    model = rtgp.fit(
        rtgp.Experiment(task="best_of", option_count=4, pool=items), table.assign(choice=np.array([*"abcd"])[choices])
    )

    design = np.concatenate([np.eye(6)[shown], np.broadcast_to(np.eye(4), (count, 4, 4))], axis=2)
    weights = minimize(lambda w: -log_softmax(design @ w, axis=1)[range(count), choices].sum(), np.zeros(10)).x
    probabilities = softmax(design @ weights, axis=1)
    centred = design - np.einsum("nk,nkp->np", probabilities, design)[:, None]
    covariance = np.linalg.pinv(np.einsum("nk,nkp,nkq->pq", probabilities, centred, centred), rcond=1e-8)

    predicted, utilities = model.predict(table), model.utility([{"item": item} for item in items])
    columns = predicted[[f"probability_{slot}" for slot in "abcd"]].to_numpy()
    assert columns == pytest.approx(probabilities, abs=0.04)
    assert columns.sum(axis=1) == pytest.approx(1)
    assert utilities["utility"].to_numpy() == pytest.approx(weights[:6] - weights[:6].mean(), abs=0.1)  # with lapses
    widths = (utilities["utility_high"] - utilities["utility_low"]).to_numpy()
    assert widths == pytest.approx(3.92 * np.sqrt(covariance.diagonal()[:6]), rel=0.12)


def test_adding_a_trial_equals_a_fit_with_its_site():
    experiment = create_experiment("best_of", option_count=4)
    spec, data = encode_table(experiment, simulate_table(experiment, compute_peaked_utility, 9))
    fit, last = fit_sites(spec, data.select_rows(torch.arange(8))), data.select_rows(torch.tensor([8]))
    updated, site = create_model(fit).condition_on_response(last.points, last.responses)
    sites = Sites(*map(torch.cat, zip(fit.posterior.sites, site, strict=True)))
    expected = create_model(spec.engine.fit_sites(fit.prior, fit.likelihood, data, sites, max_sweeps=0))
    options = split_options(torch.linspace(0, 1, 4, dtype=torch.float64), 4)
    actual, expected = (each.compute_latent_posterior(options) for each in (updated, expected))
    assert site.precision.abs().max() > 0.01
    torch.testing.assert_close((actual.mean, actual.variance), (expected.mean, expected.variance), atol=1e-3, rtol=0)


def test_inducing_points_approximate_the_exact_fit():
    experiment = create_experiment("best_of", option_count=4)
    spec, data = encode_table(experiment, simulate_table(experiment, compute_peaked_utility, 40))
    exact, sparse = fit_sites(spec, data), fit_sites(spec, SetData(data.options, data.responses, max_inducing=16))
    assert not sparse.posterior.basis.is_exact
    torch.testing.assert_close(sparse.latents.cavity, exact.latents.cavity, atol=0.03, rtol=0.03)


def test_a_timeout_says_nothing_about_which_option_is_better():
    experiment = rtgp.Experiment(task="best_of", option_count=3, pool=list("pqr"), timeout_s=2, model="chronometric")
    table = pd.DataFrame([{"item_a": "p", "item_b": "q", "item_c": "r", "outcome": "timeout", "choice": None}] * 3)
    predicted = rtgp.fit(experiment, table).predict(table).iloc[0]
    assert predicted[["probability_a", "probability_b", "probability_c"]].tolist() == pytest.approx(
        [1 / 3] * 3, abs=0.02
    )


@pytest.mark.parametrize("member", ["chronometric", "confidence"])
def test_times_and_confidence_tell_a_close_choice_from_a_clear_one(member):
    """Both sets are always answered with their first item, so the choices alone cannot tell them apart."""
    rng, is_close = np.random.default_rng(0), np.arange(16) % 2 == 0
    table = pd.DataFrame(np.where(is_close[:, None], [*"pqr"], [*"stu"]), columns=["item_a", "item_b", "item_c"])
    if member == "chronometric":
        table["rt_s"] = rng.lognormal(0.4 * is_close, 0.1)
    else:
        table["confidence"] = np.where(is_close, 1, 3) + rng.integers(2, size=16)
    experiment = rtgp.Experiment(task="best_of", option_count=3, pool=list("pqrstu"), confidence_levels=4)
    model = rtgp.fit(experiment, table.assign(choice="a"))
    stimuli = torch.from_numpy(experiment.space.encode([trial.stimulus for trial in model.trial_records[:2]]))
    (close, clear), (first, second) = (
        model.members[name].compute_marginals(stimuli).mean.tolist() for name in (member, "choice")
    )
    assert first == pytest.approx(second, abs=0.05)
    assert clear > close + 1

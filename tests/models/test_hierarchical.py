"""The hierarchical model's algebra against dense Gaussian formulas, and its sites against quadrature."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import torch
from scipy.special import expit, logit, softmax

from rtgp.design.stimulus_layouts import SINGLE
from rtgp.design.study_results import StudySession
from rtgp.design.tables import parse_trial_table
from rtgp.likelihoods.asymmetric_choice import AsymmetricChoice
from rtgp.likelihoods.choice import Choice
from rtgp.likelihoods.responses import Task
from rtgp.models.hierarchical_basis import FeatureBasis
from rtgp.models.hierarchical_levels import CellPosterior, Conditional, StudyDesign, VarianceComponents
from rtgp.models.hierarchical_sets import SetSessionBatch
from rtgp.models.hierarchical_sites import CoefficientSites, SessionBatch
from rtgp.models.sites import Normal
from rtgp.models.specification import ModelSpec
from tests.support.simulated import compute_linear_log_odds, create_experiment, simulate_table

EXPERIMENT = create_experiment(goal={"intensity": "x"})
SPEC = ModelSpec.from_experiment(EXPERIMENT)
BASIS = FeatureBasis(SPEC, SPEC.create_prior())
LABELS = [("p", "a", "u"), ("p", "a", "v"), ("p", "a", "v"), ("q", "a", "u"), ("r", "b", "u"), ("r", "b", "v")]


def solve_dense(sites, components, rows):
    """The log evidence and the cells' moments, with every effect as a column of one linear model."""
    design, size = components.design, len(BASIS.blocks)
    cells = design.group_indices * len(design.conditions) + design.condition_indices
    effects = design.person_indices * len(design.conditions) + design.condition_indices
    blocks = [torch.eye(4)[cells], torch.eye(3)[design.person_indices], torch.eye(6)[effects], torch.eye(6)]
    groups = {"person": [0, 0, 1], "condition": [0, 0, 0, 0, 1, 1], "session": design.group_indices}
    deviation_sds = [components.compute_sd(level)[indices].flatten() for level, indices in groups.items()]
    membership, sd = torch.cat(blocks, dim=1), torch.cat([components.compute_cell_sd().repeat(4), *deviation_sds])
    matrix = torch.kron(membership[rows].double(), torch.eye(size, dtype=torch.float64))
    precision = sd.pow(-2).diag() + matrix.T @ torch.block_diag(*sites.precision[rows]) @ matrix
    shift, covariance = matrix.T @ sites.shift[rows].flatten(), precision.inverse()
    log_evidence = (shift @ covariance @ shift - precision.logdet()) / 2 - sd.log().sum()
    return log_evidence, (covariance @ shift)[: 4 * size], covariance[: 4 * size, : 4 * size]


def test_eliminating_sessions_and_people_matches_the_dense_model():
    rng, size = np.random.default_rng(0), len(BASIS.blocks)
    design = StudyDesign([StudySession(name, "", group, condition, []) for name, group, condition in LABELS])
    components = VarianceComponents(BASIS, design)
    components = components.with_raw(components.raw + torch.from_numpy(rng.normal(0, 0.5, len(components.raw))))
    roots = torch.from_numpy(rng.normal(0, 3, (6, size, size)))
    sites = CoefficientSites(roots @ roots.mT, torch.from_numpy(rng.normal(0, 3, (6, size))))
    posterior = CellPosterior(sites, components)

    log_evidence, mean, covariance = solve_dense(sites, components, list(range(6)))
    torch.testing.assert_close(posterior.log_evidence - components.compute_log_hyperprior(), log_evidence)
    group_means, group_covariances = posterior.cells.compute_moments()
    torch.testing.assert_close(group_means.flatten(), mean)
    torch.testing.assert_close(torch.block_diag(*group_covariances), covariance)
    _, mean_without_first, _ = solve_dense(sites, components, [3, 4, 5])
    torch.testing.assert_close(posterior.exclude_person(0).compute_moments()[0], mean_without_first[: 2 * size])


@pytest.mark.parametrize("is_set", [False, True])
def test_a_sessions_site_gives_the_moments_of_importance_sampling(is_set):
    """For truths near the prior. Far from it, the floor on a site's precision narrows the posterior."""
    experiment = (
        create_experiment("best_of", parameters={}, pool=list("abcd"), option_count=3) if is_set else EXPERIMENT
    )
    truth = (lambda setting: 1.0 * (setting["item"] in "bd")) if is_set else compute_linear_log_odds
    rng, spec = np.random.default_rng(0), ModelSpec.from_experiment(experiment)
    basis = FeatureBasis(spec, spec.create_prior())
    data = spec.encode_trials(parse_trial_table(experiment, simulate_table(experiment, truth, 20 if is_set else 40)))
    batch = (SetSessionBatch if is_set else SessionBatch)(basis, [data], [0])
    sd = torch.full((1, len(basis.blocks)), 0.4, dtype=torch.float64)
    for _ in range(4):
        site = batch.update_sites(Normal(0 * sd, sd**2), Choice(spec.create_task(data.responses)), 4)
    covariance = (site.precision[0] + sd[0].pow(-2).diag()).inverse()

    draws = rng.normal(0, 0.4, (50_000, len(basis.blocks)))
    features = (basis.compute_option_features(data.options) if is_set else basis.compute_features(data.points)).numpy()
    latents = np.exp(draws[:, -1]) * (features[..., -1:] + features[..., :-1] @ draws[:, :-1].T)
    if is_set:
        weights = (0.02 / 3 + 0.98 * softmax(latents, axis=1)[:, 0]).prod(axis=0)
    else:
        weights = (0.01 + 0.98 * expit(np.where(data.responses.upper[:, None], latents, -latents))).prod(axis=0)
    expected_sd = np.sqrt(np.cov(draws.T, aweights=weights).diagonal())
    error = (covariance @ site.shift[0]).numpy() - np.average(draws, axis=0, weights=weights)
    assert np.abs(error / expected_sd).max() < 0.1
    assert covariance.diagonal().sqrt().numpy() == pytest.approx(expected_sd, rel=0.15)


@pytest.mark.parametrize("symmetry", [1e-6, 1 - 1e-6])
def test_the_asymmetric_curve_runs_from_weibull_to_logistic(symmetry):
    likelihood = AsymmetricChoice(Task(0.25)).with_named_raw({"lapse_rate": -30, "symmetry": logit(symmetry)})
    family, latents = scipy.stats.logistic if symmetry > 0.5 else scipy.stats.gumbel_l, np.linspace(-4, 4, 9)
    expected = family.cdf(family.median() + np.ptp(family.interval(0.5)) / np.log(9) * latents)
    assert likelihood.choice_probability(torch.from_numpy(latents)).numpy() == pytest.approx(
        0.25 + 0.75 * expected, abs=1e-5
    )


def test_a_site_is_bounded_where_the_likelihood_is_not_log_concave():
    """Correct answers alone, which favour a steeper curve without limit."""
    table = pd.DataFrame({"x": [0.2, 0.8] * 10, "choice": [0, 1] * 10})
    batch = SessionBatch(BASIS, [SPEC.encode_trials(parse_trial_table(EXPERIMENT, table))], [0])
    variance = torch.full((1, len(BASIS.blocks)), 0.5, dtype=torch.float64)
    site = batch.update_sites(Normal(0 * variance, variance), Choice(Task()), 6)
    assert site.shift[0, -1] > 0.1
    assert Conditional.from_sites(site, 100 * variance).compute_log_evidence() < 2


def test_features_of_a_pool_let_every_item_differ():
    spec = ModelSpec.from_experiment(create_experiment("pair", parameters={}, pool=list("abcde")))
    features = FeatureBasis(spec, spec.create_prior()).compute_features(
        torch.from_numpy(spec.space.pool_points), SINGLE
    )
    assert torch.linalg.matrix_rank(features - features.mean(dim=0)) == 4

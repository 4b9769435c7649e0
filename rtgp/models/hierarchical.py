"""The hierarchical GP of a study: rounds of session sites, variance components and likelihood hyperparameters.

The variance components are then integrated out by importance sampling, which gives small groups their heavy tails.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.stats
import torch
from torch import Tensor

from rtgp.design.parameters import Array
from rtgp.design.study_results import StudySession
from rtgp.likelihoods.asymmetric_choice import AsymmetricChoice
from rtgp.likelihoods.base import BaseLikelihood
from rtgp.likelihoods.choice import Choice
from rtgp.likelihoods.hyperparameters import Parameterized
from rtgp.likelihoods.link import Link
from rtgp.models.base_prior import is_set
from rtgp.models.gp import SiteGP
from rtgp.models.hierarchical_basis import FeatureBasis
from rtgp.models.hierarchical_levels import CellPosterior, StudyDesign, VarianceComponents
from rtgp.models.hierarchical_sets import SetSessionBatch
from rtgp.models.hierarchical_sites import (
    CoefficientSites,
    SessionBatch,
    concatenate_responses,
    list_batch_indices,
)
from rtgp.models.inducing import subsample_indices
from rtgp.models.posterior import DRAW_COUNT
from rtgp.models.registry import create_likelihoods
from rtgp.models.sites import Normal
from rtgp.models.specification import ModelSpec
from rtgp.models.threads import use_one_thread

LogDensity = Callable[[Tensor], Tensor]
"""A function of hyperparameters' z-scores."""
MAX_CHUNK_VALUES = 250_000
"""Proposals are evaluated together while their precision matrices hold at most this many values."""


@dataclass(frozen=True)
class HierarchicalOptions:
    pilot_trials_per_dimension: int = 150
    max_pilot_trials: int = 900
    """The kernel is tuned on a subsample of all people's trials."""
    max_round_count: int = 20
    tolerance: float = 0.1
    """Rounds end once no cell moves by this many posterior SDs, and no z-score of the likelihood by this much."""
    initial_sweeps: int = 6
    sweeps_per_round: int = 2
    steps_per_round: int = 3
    max_z_step: float = 1.0
    """A session's site holds only near the prior that it was computed under, so a round moves that by few SDs."""
    first_likelihood_round: int = 2
    """Until the slopes are roughly right, lapse rates would make up for them."""
    max_tuning_trials: int = 4000
    """The likelihood is tuned on at most this many trials."""
    proposal_counts: tuple[int, int] = (128, 1024)
    """A small study gets more: they cost little, and its variance components are the least certain."""
    proposal_inflation: float = 1.2


OPTIONS = HierarchicalOptions()


class StudyDraws(NamedTuple):
    cells: Tensor
    """`S x G x K x M` coefficients."""
    person_sd: Tensor
    total_variance: Tensor
    """Of a session around its cell. It is `S x G x M`, like `person_sd`."""
    likelihood: BaseLikelihood
    """With `p x S` hyperparameters."""


class HierarchicalFit(NamedTuple):
    basis: FeatureBasis
    design: StudyDesign
    posterior: CellPosterior
    """At the most probable variance components."""
    draws: StudyDraws
    cavities: list[Normal]
    """For each session, the leave-one-out posterior of its trials' latents."""


@use_one_thread()
@torch.no_grad()
def fit_hierarchy(spec: ModelSpec, sessions: Sequence[StudySession]) -> HierarchicalFit:
    """Every session must have an answer."""
    data, design = [spec.encode_trials(session.trials) for session in sessions], StudyDesign(sessions)
    basis, likelihood = _fit_pilot(spec, sessions)
    batch_type = SetSessionBatch if is_set(spec.space.layout) else SessionBatch
    batches = [batch_type(basis, data, indices) for indices in list_batch_indices(basis, data)]
    components, size = VarianceComponents(basis, design), len(basis.blocks)
    variance = torch.tensor([1.0] * (size - 1) + [0.7**2], dtype=torch.float64).expand(len(data), size)
    prior = Normal(torch.zeros_like(variance), variance)
    sites = CoefficientSites(variance.new_zeros(len(data), size, size), torch.zeros_like(variance))

    def compute_log_evidence(z_scores: Tensor) -> Tensor:
        return CellPosterior(sites, apply_z_scores(components, z_scores)).log_evidence

    component_z, likelihood_z = torch.zeros_like(components.raw), torch.zeros_like(likelihood.raw)
    for round_index in range(OPTIONS.max_round_count):
        tuned = apply_z_scores(likelihood, likelihood_z)
        for batch in batches:
            batch_prior = Normal(*(moment[batch.indices] for moment in prior))
            update = batch.update_sites(
                batch_prior, tuned, OPTIONS.sweeps_per_round if round_index else OPTIONS.initial_sweeps
            )
            sites.precision[batch.indices], sites.shift[batch.indices] = update
        component_z = maximize_density(compute_log_evidence, component_z, OPTIONS.steps_per_round)
        posterior = CellPosterior(sites, apply_z_scores(components, component_z))
        prior, change = _update_session_priors(prior, posterior, apply_z_scores(components, component_z))
        likelihood_density = _create_likelihood_density(likelihood, batches)
        if round_index >= OPTIONS.first_likelihood_round:
            previous_z, likelihood_z = likelihood_z, maximize_density(likelihood_density, likelihood_z, 2)
            if max(change, float((likelihood_z - previous_z).abs().max())) < OPTIONS.tolerance:
                break
    component_z = maximize_density(compute_log_evidence, component_z, 4 * OPTIONS.steps_per_round)
    posterior = CellPosterior(sites, apply_z_scores(components, component_z))

    rng = np.random.default_rng(0)
    noise = torch.from_numpy(rng.standard_normal((len(likelihood_z), DRAW_COUNT)))
    likelihood_draws = likelihood_z[:, None] + _compute_laplace_root(likelihood_density, likelihood_z) @ noise
    root = _compute_laplace_root(compute_log_evidence, component_z)
    draws = StudyDraws(
        *_sample_cells(sites, components, component_z, root, rng), apply_z_scores(likelihood, likelihood_draws)
    )
    return HierarchicalFit(basis, design, posterior, draws, _split_cavities(batches))


def apply_z_scores[Owner: Parameterized](owner: Owner, z_scores: Tensor) -> Owner:
    """`z_scores` has shape `p` or `p x S`."""
    return owner.with_raw((owner.hyperprior.loc + owner.hyperprior.scale * z_scores.t()).t())


def maximize_density(log_density: LogDensity, start: Tensor, max_step_count: int) -> Tensor:
    def compute_loss(position: Array) -> tuple[float, Array]:
        value, gradient = _differentiate(log_density, torch.tensor(position))
        return -value, -gradient.numpy()

    options = {"maxiter": max_step_count, "maxfun": 2 * max_step_count, "gtol": 0.1, "ftol": 0}
    bounds = scipy.optimize.Bounds((start - 2).clamp_min(-6).numpy(), (start + 2).clamp_max(6).numpy())
    result = scipy.optimize.minimize(
        compute_loss, start.numpy(), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return torch.from_numpy(result.x)


@torch.enable_grad()
def _differentiate(log_density: LogDensity, position: Tensor) -> tuple[float, Tensor]:
    position = position.clone().requires_grad_()
    value = log_density(position)
    return value.item(), torch.autograd.grad(value, position)[0]


def _compute_laplace_root(log_density: LogDensity, mode: Tensor, step: float = 0.05) -> Tensor:
    """A square root of the inverse Hessian, by finite differences. It is no wider than the standard normal prior."""
    offsets = step * torch.eye(len(mode), dtype=torch.float64)
    gradients = torch.stack([_differentiate(log_density, mode + offset)[1] for offset in offsets])
    hessian = (_differentiate(log_density, mode)[1] - gradients) / step
    curvatures, vectors = torch.linalg.eigh((hessian + hessian.T) / 2)
    root: Tensor = vectors / curvatures.clamp_min(1).sqrt()
    return root


def _fit_pilot(spec: ModelSpec, sessions: Sequence[StudySession]) -> tuple[FeatureBasis, BaseLikelihood]:
    """The likelihood has neither times nor confidence: groups can differ in those alone."""
    trials = [trial for session in sessions for trial in session.trials if trial.fitted]
    count = min(OPTIONS.pilot_trials_per_dimension * spec.space.dimension, OPTIONS.max_pilot_trials)
    rows = subsample_indices(len(trials), max(count, 10 * len(spec.space.pool)))
    data = spec.encode_trials([trials[row] for row in rows.tolist()])
    data.responses = data.responses.keep_values()
    likelihood = next(iter(create_likelihoods(spec, data.responses).values()))
    if not spec.response_type.choices:
        spec = replace(spec, value_scale=(likelihood.task.value_centre, likelihood.task.value_scale))
    if type(likelihood) is Choice and likelihood.task.guess_rate and spec.asymptote_prior:
        likelihood = AsymmetricChoice(likelihood.task)
    # The pilot of a single curve only gives the rounds their initial slope.
    engine = replace(spec.engine, max_cycle_count=1) if spec.is_single_curve else spec.engine
    pilot = engine.fit_cold(spec.create_prior(data), likelihood, data)
    raw = pilot.prior.get_named_raw()
    if "slope" in raw:  # differences between people flatten their pooled curve
        raw["slope"] = max(raw["slope"] + 0.3, pilot.prior.hyperpriors["slope"].loc)
    shared = SiteGP.from_fit(pilot, Link(pilot.likelihood)) if spec.has_shared_shape else None
    return FeatureBasis(spec, pilot.prior.with_named_raw(raw), shared), likelihood


def _update_session_priors(
    previous: Normal, posterior: CellPosterior, components: VarianceComponents
) -> tuple[Normal, float]:
    """Independent normals on each session's coefficients, and the largest change of a mean, in SDs of its cell.

    They only set where a session's site approximates its likelihood.
    """
    design, (mean, covariance) = posterior.design, posterior.cells.compute_moments()
    mean, variance = (
        moment.unflatten(1, (len(design.conditions), -1))[design.group_indices, design.condition_indices]
        for moment in (mean, covariance.diagonal(dim1=1, dim2=2))
    )
    deviation = components.compute_total_variance()
    limit = OPTIONS.max_z_step * previous.variance.sqrt()
    prior = Normal(mean.clamp(previous.mean - limit, previous.mean + limit), variance + deviation[design.group_indices])
    return prior, float(((mean - previous.mean).abs() / variance.sqrt().clamp_min(1e-9)).max())


def _create_likelihood_density(likelihood: BaseLikelihood, batches: Sequence[SessionBatch]) -> LogDensity:
    responses = concatenate_responses([batch.responses for batch in batches])
    rows = subsample_indices(len(responses.value), OPTIONS.max_tuning_trials)
    mean, variance = (torch.cat(parts)[rows] for parts in zip(*(batch.cavity for batch in batches), strict=True))
    responses = responses.select_rows(rows)

    def compute_log_density(z_scores: Tensor) -> Tensor:
        tilted = apply_z_scores(likelihood, z_scores).compute_tilted_moments(mean, variance, responses)
        return tilted.log_normaliser.sum() - z_scores.square().sum() / 2

    return compute_log_density


def _sample_cells(
    sites: CoefficientSites, components: VarianceComponents, mode: Tensor, root: Tensor, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Sampling-importance-resampling from the Laplace approximation, with weights truncated as in Ionides (2008)."""
    cell_shape = (len(components.design.groups), len(components.design.conditions) * sites.shift.shape[1])
    chunk_size = max(MAX_CHUNK_VALUES // (len(sites.shift) * cell_shape[1] ** 2), 1)
    count = int(np.clip(2 ** (3 + chunk_size.bit_length()), *OPTIONS.proposal_counts))
    draw_count = round(DRAW_COUNT / count**0.5)
    normal = torch.from_numpy(scipy.stats.qmc.MultivariateNormalQMC(np.zeros(len(mode)), rng=rng).random(count))
    noise = torch.from_numpy(rng.standard_normal((count, *cell_shape, draw_count)))

    def evaluate_proposal(offset: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        proposal = apply_z_scores(components, mode + OPTIONS.proposal_inflation * root @ offset)
        posterior = CellPosterior(sites, proposal)
        log_weight = posterior.log_evidence + offset.square().sum() / 2
        spreads = proposal.compute_sd("person"), proposal.compute_total_variance()
        return log_weight, posterior.cells.transform_noise(noise), *spreads

    log_weights, cells, person_sd, variance = torch.vmap(evaluate_proposal, chunk_size=chunk_size)(normal, noise)
    cumulative = log_weights.softmax(dim=0).clamp_max(count**-0.5).cumsum(dim=0)
    positions = torch.arange(DRAW_COUNT)
    rows = torch.searchsorted(cumulative, cumulative[-1] * (positions + 0.5) / DRAW_COUNT)
    cells = cells[rows, :, :, positions % draw_count].unflatten(-1, (len(components.design.conditions), -1))
    return cells, person_sd[rows], variance[rows]


def _split_cavities(batches: Sequence[SessionBatch]) -> list[Normal]:
    cavities: dict[int, Normal] = {}
    for batch in batches:
        parts = zip(batch.indices, *(moment.split(batch.trial_counts) for moment in batch.cavity), strict=True)
        cavities |= {index: Normal(mean, variance) for index, mean, variance in parts}
    return [cavities[index] for index in sorted(cavities)]

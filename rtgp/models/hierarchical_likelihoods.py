"""What people, or one person's visits, share of their likelihoods' hyperparameters and of their asymptotes.

Each is a z-score under its default prior, so it has no unit of time. A session's z-score is the shared one plus a
deviation with the standard deviation `PERSON_HYPERPRIOR_SD`, and the sum is standard normal.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from rtgp.design.study_results import StudySession
from rtgp.likelihoods.base import BaseLikelihood
from rtgp.likelihoods.quadrature import GAUSS_HERMITE
from rtgp.likelihoods.responses import Responses
from rtgp.models.hierarchical import HierarchicalFit, apply_z_scores, maximize_density
from rtgp.models.inducing import subsample_indices
from rtgp.models.population import PERSON_HYPERPRIOR_SD
from rtgp.models.posterior import Posterior
from rtgp.models.registry import create_likelihoods
from rtgp.models.sites import Normal

SHARED_VARIANCE = 1 - PERSON_HYPERPRIOR_SD**2
MAX_POOLED_SESSIONS = 12
MAX_ASYMPTOTE_SESSIONS = 40
MAX_POOLED_TRIALS = 200
"""Of each session."""
Z_GRID = torch.cartesian_prod(*[torch.linspace(-3, 3, 11, dtype=torch.float64)] * 2)
"""Pairs of the asymptotes' z-scores."""


def pool_likelihoods(fit: HierarchicalFit, sessions: Sequence[StudySession]) -> dict[str, dict[str, float]]:
    """For each member. The first is the study's own likelihood."""
    terms: dict[str, list[tuple[BaseLikelihood, Normal, Responses]]] = {}
    for cavity, responses, rows in _sample_sessions(fit, sessions, MAX_POOLED_SESSIONS):
        for name, likelihood in create_likelihoods(fit.basis.spec, responses).items():
            terms.setdefault(name, []).append((likelihood, cavity, responses.select_rows(rows)))
    z_scores = {name: _pool_z_scores(each) for index, (name, each) in enumerate(terms.items()) if index}
    own, first = fit.draws.likelihood.with_raw(fit.draws.likelihood.raw.mean(dim=1)), next(iter(terms))
    if own.uses_rt:  # the study's fit saw no times
        return z_scores | {first: _pool_z_scores(terms[first])}
    return z_scores | {first: dict(zip(own.hyperpriors, own.z_scores.tolist(), strict=True))}


def pool_asymptotes(fit: HierarchicalFit, sessions: Sequence[StudySession]) -> tuple[float, float] | None:
    """The posterior mean on `Z_GRID`, from each trial's leave-one-out prediction."""
    if (prior := fit.basis.spec.asymptote_prior) is None:
        return None
    curves = prior.create_curves(Z_GRID[:, None, None])
    log_deviations = (-(torch.cdist(Z_GRID, Z_GRID) ** 2) / (2 * PERSON_HYPERPRIOR_SD**2)).log_softmax(dim=1)
    log_posterior = -Z_GRID.square().sum(dim=1) / (2 * SHARED_VARIANCE)
    for cavity, responses, rows in _sample_sessions(fit, sessions, MAX_ASYMPTOTE_SESSIONS):
        upper = GAUSS_HERMITE.compute_mean(curves.compute_probability(GAUSS_HERMITE.get_nodes(*cavity)))
        log_choices = upper.where(responses.upper[rows], 1 - upper).clamp_min(1e-9).log() * responses.answered[rows]
        log_posterior += (log_deviations + log_choices.sum(dim=1)).logsumexp(dim=1)
    false_alarm_z, miss_z = (log_posterior.softmax(dim=0) @ Z_GRID).tolist()
    return false_alarm_z, miss_z


def get_shared_z_scores(likelihood: BaseLikelihood) -> dict[str, float]:
    """From one visit's fitted likelihood."""
    raw = likelihood.get_named_raw()
    return {name: SHARED_VARIANCE * (raw[name] - each.loc) / each.scale for name, each in likelihood.declare().items()}


def match_asymptotes(posterior: Posterior) -> tuple[float, float] | None:
    """From one visit: the z-scores whose asymptotes are nearest to the posterior's medians."""
    if (prior := replace(posterior.spec, population=None).asymptote_prior) is None:
        return None
    z_scores = torch.linspace(-3, 3, 61, dtype=torch.float64)
    curves = prior.create_curves(z_scores[:, None].expand(-1, 2))
    errors = torch.stack([curves.lower, curves.upper]) - posterior.asymptotes.median(dim=1, keepdim=True).values
    false_alarm_z, miss_z = z_scores[errors.abs().argmin(dim=1)].tolist()
    return false_alarm_z, miss_z


def _sample_sessions(
    fit: HierarchicalFit, sessions: Sequence[StudySession], count: int
) -> Iterator[tuple[Normal, Responses, Tensor]]:
    """For at most `count` sessions: the cavities at some rows, all the responses, and those rows."""
    for index in subsample_indices(len(sessions), count).tolist():
        responses = fit.basis.spec.encode_trials(sessions[index].trials).responses
        rows = subsample_indices(len(responses.value), MAX_POOLED_TRIALS)
        yield Normal(*(moment[rows] for moment in fit.cavities[index])), responses, rows


def _pool_z_scores(terms: list[tuple[BaseLikelihood, Normal, Responses]]) -> dict[str, float]:
    """The joint mode of the shared z-scores and of each session's deviations."""
    names = list(dict.fromkeys(name for likelihood, _, _ in terms for name in likelihood.hyperpriors))
    mean_sd = SHARED_VARIANCE**0.5

    def compute_log_density(position: Tensor) -> Tensor:
        mean, *deviations = position.reshape(-1, len(names))
        total = -position.square().sum() / 2
        for (likelihood, cavity, responses), deviation in zip(terms, deviations, strict=True):
            z_scores = (mean_sd * mean + PERSON_HYPERPRIOR_SD * deviation)[
                list(map(names.index, likelihood.hyperpriors))
            ]
            total = total + apply_z_scores(likelihood, z_scores).compute_tilted_moments(*cavity, responses)[0].sum()
        return total

    mode = maximize_density(compute_log_density, torch.zeros((len(terms) + 1) * len(names), dtype=torch.float64), 8)
    return dict(zip(names, (mean_sd * mode[: len(names)]).tolist(), strict=True))

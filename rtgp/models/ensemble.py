"""Several GPs, weighted by their leave-one-out (LOO) predictions of choices. A named model is an ensemble of one."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from rtgp.likelihoods.link import Link
from rtgp.likelihoods.quadrature import GAUSS_HERMITE
from rtgp.likelihoods.responses import Responses
from rtgp.likelihoods.wiener import Diffusion
from rtgp.models.best_of.gp import create_gp
from rtgp.models.engine import FitResult
from rtgp.models.gp import SiteGP
from rtgp.models.sites import Sites


@dataclass(frozen=True)
class EnsembleOptions:
    choice_tempering: float = 0.5
    """LOO scores are noisy, so one nat of a member's score on choices adds only this much to its log weight."""
    rt_tempering: float = 0.3
    """The same for the joint score of choice and RT, which divides the prior weight of the members that use RT."""
    confidence_log_weight: float = 1.0
    """The log prior weight of a member that uses confidence, which learns by itself to ignore a useless one."""
    log_slope_sd: float = 0.4
    """The prior on the factor that recalibrates a diffusion's log-odds."""


OPTIONS = EnsembleOptions()


class Member(NamedTuple):
    name: str
    weight: float
    gp: SiteGP
    sites: Sites | None = None
    """One for each fitted trial; None for a composite model."""

    def condition_on_response(self, point: Tensor, response: Responses) -> Member:
        assert self.sites is not None
        gp, site = self.gp.condition_on_response(point, response)
        if not gp.weights.isfinite().all():
            raise FloatingPointError(f"the weights of the member {self.name!r} are not finite")
        return self._replace(gp=gp, sites=Sites(*map(torch.cat, zip(self.sites, site, strict=True))))


Ensemble = list[Member]


def combine_fits(fits: dict[str, FitResult]) -> Ensemble:
    if len(fits) == 1:
        return [
            Member(name, 1.0, create_gp(fit, Link(fit.likelihood)), fit.posterior.sites) for name, fit in fits.items()
        ]
    links = {name: _create_calibrated_link(fit) for name, fit in fits.items()}
    scores = torch.stack([_compute_loo_log_likelihood(fit, links[name]) for name, fit in fits.items()])
    log_weights = OPTIONS.choice_tempering * scores + _compute_log_prior_weights(list(fits.values()))
    weights = zip(fits, torch.softmax(log_weights, dim=0).tolist(), strict=True)
    return [
        Member(name, weight, create_gp(fits[name], links[name]), fits[name].posterior.sites) for name, weight in weights
    ]


def _compute_log_prior_weights(fits: list[FitResult]) -> Tensor:
    """Members that model the same data split their prior weight by their joint scores; choices separate them slowly."""
    rivals = [row for row, fit in enumerate(fits) if fit.likelihood.uses_rt and not fit.likelihood.uses_confidence]
    log_weights = torch.tensor(
        [OPTIONS.confidence_log_weight * fit.likelihood.uses_confidence for fit in fits]
    ).double()
    if len(rivals) > 1:
        scores = torch.stack([_compute_loo_score(fits[row], fits[row].data.responses) for row in rivals])
        log_weights[rivals] = torch.log_softmax(OPTIONS.rt_tempering * scores, dim=0) + math.log(len(rivals))
    return log_weights


def _compute_loo_score(fit: FitResult, responses: Responses) -> Tensor:
    """The log probability of the responses, each predicted without its own trial."""
    return fit.likelihood.compute_tilted_moments(*fit.latents.cavity, responses).log_normaliser.sum()


def _compute_loo_log_likelihood(fit: FitResult, link: Link) -> Tensor:
    """The same for the choices alone, under `link`."""
    responses = fit.data.responses
    if fit.likelihood.task.choice_count != 2:
        return _compute_loo_score(fit, responses.keep_values())
    upper = GAUSS_HERMITE.compute_mean(link.compute_response(GAUSS_HERMITE.get_nodes(*fit.latents.cavity)))
    return (upper.where(responses.upper, 1 - upper).log() * responses.answered).sum(dim=-1)


def _create_calibrated_link(fit: FitResult) -> Link:
    """People are often more accurate than a diffusion with their RTs could be, so its slope is refitted."""
    likelihood = fit.likelihood
    if not isinstance(likelihood, Diffusion):
        return Link(fit.likelihood)
    minimum = likelihood.task.guess_rate  # a biased start would otherwise predict less than chance
    z_scores = torch.linspace(-2.25, 3, 8, dtype=torch.float64)
    slopes = torch.exp(OPTIONS.log_slope_sd * z_scores)[:, None, None]
    scores = _compute_loo_log_likelihood(fit, Link(likelihood, slopes, minimum))
    log_slope = OPTIONS.log_slope_sd * z_scores @ torch.softmax(scores - z_scores**2 / 2, dim=0)
    return Link(likelihood, float(log_slope.exp()), minimum)

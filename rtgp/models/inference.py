"""Two ways to compute the sites: expectation propagation (EP), and variational inference."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from rtgp.likelihoods.base import BaseLikelihood
from rtgp.likelihoods.quadrature import GAUSS_HERMITE
from rtgp.likelihoods.responses import Responses
from rtgp.models.sites import InducingFeatures, Normal, SitePosterior, Sites

CONVERGENCE_TOLERANCE = 0.02
"""Sweeps end once no posterior mean moves by more than this many standard deviations."""


class LatentMarginals(NamedTuple):
    """The posterior of each trial's latent. Every tensor has shape `n`."""

    marginal: Normal
    cavity: Normal
    """The marginal without the trial's own site, which is its leave-one-out prediction."""
    residual: Tensor
    """Variance that the inducing points do not explain; both distributions include it."""

    @classmethod
    def from_posterior(cls, posterior: SitePosterior, residual: Tensor) -> LatentMarginals:
        mean, variance = posterior.compute_marginals()
        precision, shift = posterior.sites
        variance_ratio = (1 - precision * variance).clamp_min(1e-6)
        cavity = Normal((mean - variance * shift) / variance_ratio, variance / variance_ratio + residual)
        return cls(Normal(mean, variance + residual), cavity, residual)


class Damping:
    """The fraction of each update that is applied. It halves whenever the posterior oscillates."""

    def __init__(self, fraction: float) -> None:
        self.fraction = fraction
        self._previous_step: Tensor | None = None

    def mix_sites(self, sites: Sites, update: Sites) -> Sites:
        return Sites(*(old.lerp(new, self.fraction) for old, new in zip(sites, update, strict=True)))

    def record_step(self, step: Tensor) -> bool:
        """Take the change of the posterior means, in standard deviations; return whether they have converged."""
        previous, self._previous_step = self._previous_step, step
        if previous is not None and step @ previous < -0.5 * (previous @ previous):
            self.fraction /= 2
        return bool((step.abs() < CONVERGENCE_TOLERANCE).all())


class Inference(ABC):
    """With lapses or a guess rate a likelihood is not log-concave. Both schemes then clip a site's precision at 0."""

    damping: float
    sweep_multiplier: int

    @abstractmethod
    def compute_objective(self, likelihood: BaseLikelihood, latents: LatentMarginals, responses: Responses) -> Tensor:
        """Each trial's term in the evidence, as a function of the likelihood's hyperparameters."""

    @abstractmethod
    def compute_site_update(self, likelihood: BaseLikelihood, latents: LatentMarginals, responses: Responses) -> Sites:
        """The sites that an undamped step would give."""

    def create_posterior(self, basis: InducingFeatures, sites: Sites) -> SitePosterior:
        return SitePosterior(basis, sites)

    def update_sites(
        self, basis: InducingFeatures, likelihood: BaseLikelihood, sites: Sites, max_sweeps: int
    ) -> tuple[SitePosterior, LatentMarginals]:
        """Update all sites in parallel, until they converge or for `max_sweeps` sweeps."""
        residual = basis.compute_residual_variance()
        posterior = SitePosterior(basis, sites)
        latents = LatentMarginals.from_posterior(posterior, residual)
        damping = Damping(self.damping)
        for _ in range(max_sweeps * self.sweep_multiplier):
            sites = damping.mix_sites(sites, self.compute_site_update(likelihood, latents, basis.data.responses))
            posterior, previous = SitePosterior(basis, sites), latents.marginal
            latents = LatentMarginals.from_posterior(posterior, residual)
            if damping.record_step((latents.marginal.mean - previous.mean) / previous.variance.sqrt()):
                break
        return posterior, latents


class ExpectationPropagation(Inference):
    """Each site matches the mean and variance of its cavity times the true likelihood."""

    damping = 0.7
    sweep_multiplier = 1

    def compute_objective(self, likelihood: BaseLikelihood, latents: LatentMarginals, responses: Responses) -> Tensor:
        return likelihood.compute_tilted_moments(*latents.cavity, responses).log_normaliser

    def compute_site_update(self, likelihood: BaseLikelihood, latents: LatentMarginals, responses: Responses) -> Sites:
        mean, variance = latents.cavity
        tilted = likelihood.compute_tilted_moments(mean, variance, responses)
        # The first derivative of the log normaliser with respect to the cavity mean, and minus the second.
        gradient = (tilted.mean - mean) / variance
        curvature = (1 - tilted.variance / variance).clamp(0, 0.999) / variance
        projected_variance = variance - latents.residual
        precision = curvature / (1 - curvature * projected_variance)
        return Sites(precision, gradient + precision * (mean + gradient * projected_variance))


class Variational(Inference):
    """Natural-gradient steps on the evidence lower bound, with Gauss-Hermite quadrature."""

    damping = 0.4
    sweep_multiplier = 3

    def compute_objective(self, likelihood: BaseLikelihood, latents: LatentMarginals, responses: Responses) -> Tensor:
        return GAUSS_HERMITE.compute_mean(likelihood.log_prob(GAUSS_HERMITE.get_nodes(*latents.marginal), responses))

    def compute_site_update(self, likelihood: BaseLikelihood, latents: LatentMarginals, responses: Responses) -> Sites:
        with torch.enable_grad():
            marginal = Normal(*(moment.detach().requires_grad_() for moment in latents.marginal))
            objective = self.compute_objective(likelihood, latents._replace(marginal=marginal), responses)
            mean_gradient, variance_gradient = torch.autograd.grad(objective.sum(), marginal)
        precision = (-2 * variance_gradient).clamp_min(0)
        return Sites(precision, mean_gradient + precision * latents.marginal.mean)


INFERENCE = {"ep": ExpectationPropagation(), "variational": Variational()}

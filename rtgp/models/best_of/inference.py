"""Expectation propagation with one site on the contrasts of each trial."""

import math

import torch
from torch import Tensor

from rtgp.likelihoods.base import BaseLikelihood
from rtgp.likelihoods.responses import Responses
from rtgp.models.best_of.options import (
    MultiNormal,
    compute_margin_moments,
    compute_trial_margins,
    get_quadrature_nodes,
)
from rtgp.models.best_of.sites import SetSitePosterior
from rtgp.models.inference import Damping, ExpectationPropagation, LatentMarginals
from rtgp.models.sites import InducingFeatures, Sites

MAX_EXPLAINED_FRACTION = 0.9
"""One trial removes at most this much of the variance in any direction, which bounds the quadrature's error."""


class SetExpectationPropagation(ExpectationPropagation):
    """Its `LatentMarginals` are those of each trial's margin, on which the likelihood is tuned and scored."""

    def create_posterior(self, basis: InducingFeatures, sites: Sites) -> SetSitePosterior:
        return SetSitePosterior(basis, sites)

    def update_sites(
        self, basis: InducingFeatures, likelihood: BaseLikelihood, sites: Sites, max_sweeps: int
    ) -> tuple[SetSitePosterior, LatentMarginals]:
        responses, posterior, damping = basis.data.responses, SetSitePosterior(basis, sites), Damping(self.damping)
        marginal, residual = posterior.compute_contrasts(), posterior.compute_residual_covariance()
        for _ in range(max_sweeps if len(basis.data) else 0):
            update, _ = match_sites(likelihood, compute_cavity(marginal, sites), responses, residual)
            sites = damping.mix_sites(sites, update)
            posterior, previous = SetSitePosterior(basis, sites), marginal
            marginal = posterior.compute_contrasts()
            sd = (previous.covariance + residual).diagonal(dim1=1, dim2=2).sqrt()
            if damping.record_step(((marginal.mean - previous.mean) / sd).flatten()):
                break
        margins = (
            compute_margin_moments(MultiNormal(mean, covariance + residual), responses)
            for mean, covariance in (marginal, compute_cavity(marginal, sites))
        )
        return posterior, LatentMarginals(next(margins), next(margins), residual[:, 0, 0])


def compute_cavity(marginal: MultiNormal, sites: Sites) -> MultiNormal:
    """Each trial's contrasts without its own site."""
    mean, covariance = marginal
    ratio = torch.linalg.inv(torch.eye(mean.shape[-1]) - covariance @ sites.precision)
    cavity_covariance = ratio @ covariance
    cavity_mean = ratio @ (mean[..., None] - covariance @ sites.shift[..., None])
    return MultiNormal(cavity_mean[..., 0], (cavity_covariance + cavity_covariance.mT) / 2)


def match_sites(
    likelihood: BaseLikelihood, cavity: MultiNormal, responses: Responses, residual: Tensor | float = 0.0
) -> tuple[Sites, Tensor]:
    """The sites that match the moments of each cavity times its likelihood, and the `n` log normalisers.

    `residual` is covariance that the likelihood sees beside the cavity's, and that no site can reduce.
    """
    log_normaliser, gradient, curvature = _differentiate_log_normaliser(
        likelihood, MultiNormal(cavity.mean, cavity.covariance + residual), responses
    )
    precision = torch.linalg.solve(torch.eye(gradient.shape[1]) - curvature @ cavity.covariance, curvature)
    shift = gradient + precision @ (cavity.mean[..., None] + cavity.covariance @ gradient)
    return Sites((precision + precision.mT) / 2, shift[..., 0]), log_normaliser


def _differentiate_log_normaliser(
    likelihood: BaseLikelihood, cavity: MultiNormal, responses: Responses
) -> tuple[Tensor, Tensor, Tensor]:
    """log Z, its gradient in the cavity's mean (`n x r x 1`), and minus its Hessian, clipped to be semi-definite.

    With c = mean + L z and the score s = d log p / dc, they are E s and -L'^-1 Cov(z, s) under the tilted distribution.
    Unlike the moments of c, these have no quadrature noise in directions that the likelihood ignores.
    """
    nodes, root = get_quadrature_nodes(cavity), cavity.compute_root()
    with torch.enable_grad():
        contrasts = cavity.transform_nodes(nodes).detach().requires_grad_()
        log_prob = likelihood.log_prob(compute_trial_margins(contrasts, responses), responses)
        [scores] = torch.autograd.grad(log_prob.sum(), contrasts)
    log_normaliser = log_prob.detach().logsumexp(dim=0)
    weights = (log_prob.detach() - log_normaliser).exp()
    weighted_scores = (weights * scores).permute(2, 1, 0)
    gradient = weighted_scores.sum(dim=1, keepdim=True)
    whitened = ((nodes @ weights).T[..., None] * gradient - nodes @ weighted_scores) @ root
    fractions, vectors = torch.linalg.eigh((whitened + whitened.mT) / 2)
    vectors = torch.linalg.solve_triangular(root.mT, vectors, upper=True)
    curvature = vectors * fractions.clamp(0, MAX_EXPLAINED_FRACTION)[:, None] @ vectors.mT
    return log_normaliser - math.log(nodes.shape[1]), gradient.mT, curvature

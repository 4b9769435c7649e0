"""Sessions of best-of trials, each of which has one site on its `r` contrasts."""

import torch
from torch import Tensor

from rtgp.likelihoods.base import BaseLikelihood
from rtgp.models.best_of.inference import compute_cavity, match_sites
from rtgp.models.best_of.options import MultiNormal, compute_margin_moments
from rtgp.models.hierarchical_basis import FeatureBasis
from rtgp.models.hierarchical_sites import NodePosterior, SessionBatch, solve_nodes
from rtgp.models.sites import Normal, Sites


class SetSessionBatch(SessionBatch):
    """`features`, means and designs have `n r` rows. A `Normal` of a node's posterior holds covariance matrices."""

    def _compute_trial_features(self, basis: FeatureBasis, points: Tensor) -> Tensor:
        options = basis.compute_option_features(points.unflatten(1, (basis.spec.space.layout.slot_count, -1)))
        return options[:, :1] - options[:, 1:]

    def _condition_on_sites(self, mean: Tensor, design: Tensor) -> NodePosterior:
        precision, shift = map(self._pad_trials, self._sites)
        shape, mean = shift.shape[-2:], mean.view_as(shift)
        weighted = (precision @ design.mT.unflatten(-2, shape)).flatten(-3, -2).mT
        root, projected, whitened = solve_nodes(
            design, weighted, (shift - _apply_matrices(precision, mean)).flatten(-2)
        )
        factor = projected.mT.unflatten(-2, shape)[self._mask]
        marginal = MultiNormal((mean + (whitened.mT @ projected).view_as(mean))[self._mask], factor @ factor.mT)
        return NodePosterior(root, whitened, Normal(*marginal), Normal(*compute_cavity(marginal, self._sites)))

    def _match_sites(self, posterior: NodePosterior, likelihood: BaseLikelihood) -> Sites:
        return match_sites(likelihood, MultiNormal(*posterior.cavity), self._node_responses)[0]

    def _reduce_cavity(self, cavity: Normal) -> Normal:
        return compute_margin_moments(MultiNormal(*cavity), self.responses)

    def _compute_trial_terms(self, posterior: NodePosterior, mean: Tensor, likelihood: BaseLikelihood) -> Tensor:
        (precision, shift), cavity = self._sites, MultiNormal(*posterior.cavity)
        at_prior_mean, at_cavity_mean = (
            (x * (shift - _apply_matrices(precision, x) / 2)).sum(dim=-1)
            for x in (mean.unflatten(-1, (-1, shift.shape[1]))[self._mask], cavity.mean)
        )
        residual = shift - _apply_matrices(precision, cavity.mean)
        log_ratio = (torch.eye(shift.shape[1]) + precision @ cavity.covariance).logdet()
        spread = (residual * _apply_matrices(posterior.marginal.variance, residual)).sum(dim=-1) - log_ratio
        return at_prior_mean + match_sites(likelihood, cavity, self._node_responses)[1] - at_cavity_mean - spread / 2


def _apply_matrices(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices @ vectors[..., None])[..., 0]

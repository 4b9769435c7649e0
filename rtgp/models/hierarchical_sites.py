"""Each session's likelihood as one Gaussian site on its coefficients, by expectation propagation (EP) at two levels.

Given the gain, a session is an ordinary GP, and its trials get the engine's sites. That is done at `k` quadrature nodes
of the gain, which EP's evidence then weights. The moments of (w, a) give the session's site. A batch has `b` sessions.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from rtgp.likelihoods.base import BaseLikelihood
from rtgp.likelihoods.quadrature import create_gauss_hermite_rule
from rtgp.likelihoods.responses import Responses
from rtgp.models.hierarchical_basis import FeatureBasis
from rtgp.models.inference import INFERENCE, LatentMarginals
from rtgp.models.sites import Normal, Sites, TrainingData

NODE_COUNT = 5
GAIN_RULE = create_gauss_hermite_rule(NODE_COUNT)
MIN_VARIANCE_RATIO = 0.1
"""The nodes cannot resolve a posterior of the gain whose variance is less than this fraction of their own."""
MAX_BATCH_ROWS = 1024
DAMPING = 0.7


class CoefficientSites(NamedTuple):
    """exp(shift . c - c' precision c / 2), with shapes `... x M x M` and `... x M`."""

    precision: Tensor
    shift: Tensor


class NodePosterior(NamedTuple):
    """At each node, the z-scores of w have the precision `root root'` and the mean `root'^-1 whitened`."""

    root: Tensor
    whitened: Tensor
    marginal: Normal
    cavity: Normal
    """Of each trial's latent. Like `marginal` it is flat, node by node."""


class SessionBatch:
    """Sessions of similar length, padded with zeros to `b x n` trials."""

    def __init__(self, basis: FeatureBasis, sessions: Sequence[TrainingData], indices: list[int]) -> None:
        self.indices = indices
        self.trial_counts = [len(sessions[index]) for index in indices]
        features = self._compute_trial_features(basis, torch.cat([sessions[index].points for index in indices]))
        self.features = pad_sequence(list(features.split(self.trial_counts)), batch_first=True).flatten(1, -2)
        is_trial = torch.arange(max(self.trial_counts)) < torch.tensor(self.trial_counts)[:, None]
        self._mask = is_trial.expand(NODE_COUNT, -1, -1)
        self.responses = concatenate_responses([sessions[index].responses for index in indices]).keep_values()
        self._node_responses = concatenate_responses([self.responses] * NODE_COUNT)
        self._sites = Sites.create_flat(NODE_COUNT * len(features), sessions[0].latent_shape)
        self._log_gain: Normal | None = None
        """The last posterior, on which the nodes are placed."""
        self.cavity = Normal(*Sites.create_flat(len(features)))
        """Of each trial, at the central node."""

    def update_sites(self, prior: Normal, likelihood: BaseLikelihood, sweep_count: int) -> CoefficientSites:
        """Sweep the trials' sites under `b x M` independent priors on the coefficients; return the sessions' sites."""
        sd, placement = prior.variance.sqrt(), self._log_gain or Normal(prior.mean[:, -1], prior.variance[:, -1])
        log_gains = GAIN_RULE.get_nodes(*placement)
        gains = log_gains.exp()[..., None]
        mean = gains * (self.features[..., -1] + (self.features[..., :-1] * prior.mean[:, None, :-1]).sum(dim=-1))
        design = gains[..., None] * (self.features[..., :-1] * sd[:, None, :-1]).mT
        posterior = self._condition_on_sites(mean, design)
        for _ in range(sweep_count):
            update = self._match_sites(posterior, likelihood)
            self._sites = Sites(*(old.lerp(new, DAMPING) for old, new in zip(self._sites, update, strict=True)))
            posterior = self._condition_on_sites(mean, design)
        self.cavity = self._reduce_cavity(
            Normal(*(each.chunk(NODE_COUNT)[NODE_COUNT // 2] for each in posterior.cavity))
        )

        gain_z = (log_gains - prior.mean[:, -1]) / sd[:, -1]
        log_weights = GAIN_RULE.weights.log() + (GAIN_RULE.nodes**2 - gain_z**2) / 2
        weights = (log_weights + self._compute_log_evidence(posterior, mean, likelihood)).softmax(dim=0)
        z_mean, z_covariance = _mix_nodes(posterior, gain_z, weights)
        z_covariance[:, -1, -1].clamp_(min=MIN_VARIANCE_RATIO * placement.variance / prior.variance[:, -1])
        gain_mean = prior.mean[:, -1] + sd[:, -1] * z_mean[:, -1]
        # Nodes that had to move far stay wide, since the posterior may lie beyond them.
        gain_variance = prior.variance[:, -1] * z_covariance[:, -1, -1]
        self._log_gain = Normal(gain_mean, gain_variance.maximum((gain_mean - placement.mean) ** 2 / 8))
        return _divide_by_prior(z_mean, z_covariance, prior.mean, sd)

    def _compute_trial_features(self, basis: FeatureBasis, points: Tensor) -> Tensor:
        return basis.compute_features(points)

    def _condition_on_sites(self, mean: Tensor, design: Tensor) -> NodePosterior:
        """The latents are `mean` (`k x b x n`) plus the z-scores of w times `design` (`k x b x (M - 1) x n`)."""
        precision, shift = map(self._pad_trials, self._sites)
        root, projected, whitened = solve_nodes(design, design * precision[..., None, :], shift - precision * mean)
        marginal = Normal(
            (mean + (whitened.mT @ projected)[..., 0, :])[self._mask],
            projected.square().sum(dim=-2)[self._mask].clamp_min(1e-9),
        )
        ratio = (1 - self._sites.precision * marginal.variance).clamp_min(1e-6)
        cavity = Normal((marginal.mean - marginal.variance * self._sites.shift) / ratio, marginal.variance / ratio)
        return NodePosterior(root, whitened, marginal, cavity)

    def _match_sites(self, posterior: NodePosterior, likelihood: BaseLikelihood) -> Sites:
        latents = LatentMarginals(posterior.marginal, posterior.cavity, torch.zeros_like(posterior.cavity.mean))
        return INFERENCE["ep"].compute_site_update(likelihood, latents, self._node_responses)

    def _reduce_cavity(self, cavity: Normal) -> Normal:
        """The distribution of the one latent that the likelihood reads."""
        return cavity

    def _compute_log_evidence(self, posterior: NodePosterior, mean: Tensor, likelihood: BaseLikelihood) -> Tensor:
        """`k x b`: the integral of the prior times the sites, each scaled to its trial's true normaliser."""
        trial_terms = self._pad_trials(self._compute_trial_terms(posterior, mean, likelihood)).sum(dim=-1)
        log_determinant = posterior.root.diagonal(dim1=-2, dim2=-1).log().sum(dim=-1)
        return trial_terms + posterior.whitened.square().sum(dim=(-2, -1)) / 2 - log_determinant

    def _compute_trial_terms(self, posterior: NodePosterior, mean: Tensor, likelihood: BaseLikelihood) -> Tensor:
        """The log of each scaled site at the prior mean."""
        (precision, shift), (_, _, marginal, cavity) = self._sites, posterior
        at_prior_mean, at_cavity_mean = (x * (shift - precision * x / 2) for x in (mean[self._mask], cavity.mean))
        log_ratio = (cavity.variance / marginal.variance).log()
        spread = (shift - precision * cavity.mean) ** 2 * marginal.variance - log_ratio
        log_normaliser = likelihood.compute_tilted_moments(*cavity, self._node_responses).log_normaliser
        return at_prior_mean + log_normaliser - at_cavity_mean - spread / 2

    def _pad_trials(self, values: Tensor) -> Tensor:
        return values.new_zeros(*self._mask.shape, *values.shape[1:]).index_put((self._mask,), values)


def solve_nodes(design: Tensor, weighted_design: Tensor, residual: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`root`, `root^-1 design` and `whitened`, from the sites' precision times `design` and their shift at the mean."""
    root = torch.linalg.cholesky(torch.eye(design.shape[-2], dtype=torch.float64) + weighted_design @ design.mT)
    projected = torch.linalg.solve_triangular(root, design, upper=False)
    return root, projected, projected @ residual[..., None]


def _mix_nodes(posterior: NodePosterior, gain_z: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (`b x M`) and covariance of the coefficients' z-scores."""
    means = torch.linalg.solve_triangular(posterior.root.mT, posterior.whitened, upper=True)[..., 0]
    means = torch.cat([means, gain_z[..., None]], dim=-1)
    mean = (weights[..., None] * means).sum(dim=0)
    between = (means - mean)[..., None] * (means - mean)[..., None, :]
    within = pad(torch.cholesky_inverse(posterior.root), (0, 1, 0, 1))
    return mean, (weights[..., None, None] * (between + within)).sum(dim=0)


def _divide_by_prior(mean: Tensor, covariance: Tensor, prior_mean: Tensor, prior_sd: Tensor) -> CoefficientSites:
    """From the moments of z-scores to sites on the coefficients. Low precisions are raised, keeping the mean.

    A site with a slope and no curvature is unbounded, so it would favour any large variance between people. Along each
    eigenvector, the precision is therefore at least half the square of the mean.
    """
    variances, vectors = torch.linalg.eigh(covariance)
    eigenvalues = (1 / variances.clamp_min(1e-12) - 1).maximum((mean[:, None] @ vectors)[:, 0] ** 2 / 2)
    precision = vectors * eigenvalues[:, None] @ vectors.mT
    shift = mean + (precision @ (mean + prior_mean / prior_sd)[..., None])[..., 0]
    return CoefficientSites(precision / prior_sd[:, None] / prior_sd[..., None], shift / prior_sd)


def list_batch_indices(basis: FeatureBasis, sessions: Sequence[TrainingData]) -> Iterator[list[int]]:
    remaining = sorted(range(len(sessions)), key=lambda index: -len(sessions[index]))
    while remaining:
        row_count = len(sessions[remaining[0]]) * len(basis.spec.space.layout.contrast_matrix)
        count = max(MAX_BATCH_ROWS // max(row_count, len(basis.blocks)), 1)
        yield remaining[:count]
        remaining = remaining[count:]


def concatenate_responses(parts: Sequence[Responses]) -> Responses:
    return Responses(*map(torch.cat, zip(*parts, strict=True)))

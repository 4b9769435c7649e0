"""Acquisition functions. Each scores `batch x 1 x kd` stimuli, and is differentiable.

The information in a response comes from the likelihood's `ResponseTable`, so RT counts as far as the model trusts it.
"""

import math

import torch
from botorch.acquisition.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor

from rtgp.design.stimulus_layouts import SINGLE
from rtgp.likelihoods.quadrature import create_gauss_hermite_rule
from rtgp.models.gp import LatentPosterior, SiteGP

_LEGENDRE_NODES = (0.5 - 12**-0.5, 0.5 + 12**-0.5)
"""The two-point Gauss-Legendre rule on the unit interval, whose weights are equal."""
_FANTASY_QUADRATURE = create_gauss_hermite_rule(8)


class OneTrial(AcquisitionFunction):
    """The value of a single further trial."""

    def __init__(self, model: SiteGP, use_rt: bool = True) -> None:
        super().__init__(model)
        self.gp = model
        self.use_rt = use_rt

    @t_batch_mode_transform(expected_q=1)  # type: ignore[arg-type]  # BoTorch types `self` as the base class
    def forward(self, X: Tensor) -> Tensor:
        return self.score(self.gp.compute_latent_posterior(X.reshape(-1, X.shape[-1]))).reshape(X.shape[:-2])

    def score(self, candidates: LatentPosterior) -> Tensor:
        """From the posterior at `n` candidates to their `n` values."""
        raise NotImplementedError

    def compute_update_sd(self, candidates: LatentPosterior, reference: LatentPosterior) -> Tensor:
        """The signed standard deviation of the update to each reference mean. Shape `n x r`."""
        gain = self.gp.outcomes.compute_gain(candidates.mean, candidates.variance, self.use_rt)
        return candidates.compute_covariance(reference) * gain.clamp_min(1e-30).sqrt()[:, None]


class LevelSetLookahead(OneTrial):
    """The expected drop in p (1 - p), where p = P(g > level), averaged over `reference` (`r x d`).

    With h a point's distance from the level in standard deviations, and r the fraction of its variance that the
    response explains, the drop is the integral of exp(-h^2 / (1 + sin t)) / 2 pi over t from 0 to arcsin r.
    """

    MAX_EXTRA_SQUARED_DISTANCE = 10

    def __init__(self, model: SiteGP, reference: Tensor, level: float, use_rt: bool = True) -> None:
        super().__init__(model, use_rt)
        latent = model.compute_latent_posterior(reference)
        squared_distance = (latent.mean - level) ** 2 / latent.variance
        # The others contribute less than exp(-5) as much as the nearest point does.
        [rows] = torch.where(squared_distance < squared_distance.min() + self.MAX_EXTRA_SQUARED_DISTANCE)
        self.reference, self.reference_count = latent.select_rows(rows), len(reference)
        self.squared_distance = squared_distance[rows].clamp_max(50).float()

    def score(self, candidates: LatentPosterior) -> Tensor:
        explained = self.compute_update_sd(candidates, self.reference).square() / self.reference.variance
        # Single precision is several times quicker, and the clamps keep it out of its slow subnormal range.
        angle = torch.asin(explained.float().clamp(1e-12, 0.999))
        integrand = sum(torch.exp(-self.squared_distance / (1 + torch.sin(node * angle))) for node in _LEGENDRE_NODES)
        return (angle * integrand).sum(dim=-1).double() / (2 * math.pi * len(_LEGENDRE_NODES) * self.reference_count)


class Straddle(OneTrial):
    """1.96 sd(g) - |E g - threshold| (Bryan et al. 2005)."""

    def __init__(self, model: SiteGP, target_latent: float) -> None:
        super().__init__(model)
        self.target_latent = target_latent

    def score(self, candidates: LatentPosterior) -> Tensor:
        return 1.96 * candidates.variance.sqrt() - (candidates.mean - self.target_latent).abs()


class KnowledgeGradient(OneTrial):
    """E max(mean + sqrt(w) update) - max(mean), over the utilities of `options` (`r x d`).

    One response seldom changes which option has the highest mean, so the exploration weight w inflates the update.
    """

    EXPLORATION_WEIGHT = 16

    def __init__(self, model: SiteGP, options: Tensor, use_rt: bool = True) -> None:
        super().__init__(model, use_rt)
        self.options = model.compute_latent_posterior(options, SINGLE)

    def score(self, candidates: LatentPosterior) -> Tensor:
        update_sd = self.compute_update_sd(candidates, self.options) * math.sqrt(self.EXPLORATION_WEIGHT)
        maximum = (self.options.mean + _FANTASY_QUADRATURE.nodes[..., None] * update_sd).amax(dim=-1)
        return self.gp.link.slope * (_FANTASY_QUADRATURE.compute_mean(maximum) - self.options.mean.max())


class InformationGain(OneTrial):
    """The mutual information between the response and the latent function."""

    def score(self, candidates: LatentPosterior) -> Tensor:
        return self.gp.outcomes.compute_information(candidates.mean, candidates.variance, self.use_rt)


def compute_target_latent(model: SiteGP, response: float) -> float:
    """The latent at which the model's mean response is `response`; +-8 if that lies beyond an asymptote."""
    latent = float(model.link.compute_latent(response))
    return latent if abs(latent) < 1e6 else math.copysign(8, latent)

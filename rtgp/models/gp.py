"""A fitted GP as a BoTorch model."""

import copy
from functools import cached_property
from typing import Any, NamedTuple

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from botorch.posteriors.gpytorch import GPyTorchPosterior
from botorch.posteriors.posterior import Posterior
from gpytorch.distributions import MultivariateNormal
from linear_operator import to_linear_operator
from torch import Tensor
from torch.nn.functional import pad

from rtgp.design.stimulus_layouts import StimulusLayout
from rtgp.likelihoods.link import Link
from rtgp.likelihoods.response_table import ResponseTable
from rtgp.likelihoods.responses import Responses
from rtgp.models.base_prior import Prior
from rtgp.models.engine import FitResult
from rtgp.models.inference import INFERENCE, LatentMarginals
from rtgp.models.sites import CHUNK_SIZE, Normal, Sites

MIN_VARIANCE = 1e-9
MAX_JOINT_POINTS = 64
"""For this few, one call of the kernel that includes their own covariance is quicker than a second for the variance."""


class SiteUpdate(NamedTuple):
    """The effect of one more site on a posterior.

    With c the covariance with the latent of `trial`, the mean gains `mean_step` c, and the covariance loses
    `variance_step` c c'.
    """

    trial: LatentPosterior
    mean_step: Tensor
    variance_step: Tensor

    @property
    def direction(self) -> Tensor:
        """The vector d for which c = Kxz d, once the trial has joined z."""
        return torch.cat([-self.trial.reduced[0], self.mean_step.new_ones(1)])


class SiteGP(Model):
    """The posterior of the latent. For pairs, it is the log-odds of "a" at a stimulus and the utility at a setting.

    With z the `m` `datapoints`, the mean is m(x) + Kxz `weights`, and the covariance is Kxx - Kxz `reduction` Kzx.
    """

    def __init__(self, prior: Prior, link: Link, datapoints: Tensor, weights: Tensor, reduction: Tensor) -> None:
        super().__init__()
        self.prior = prior
        self.link = link
        self.datapoints = datapoints
        self.weights = weights
        self.reduction = reduction
        self.last_update: SiteUpdate | None = None
        """Set by `condition_on_response`."""
        self.known_posteriors: list[LatentPosterior] = []
        """`compute_latent_posterior` returns one of these where it has the same points."""

    @classmethod
    def from_fit(cls, fit: FitResult, link: Link) -> SiteGP:
        return cls(fit.prior, link, fit.posterior.basis.inducing_points, *fit.posterior.compute_predictive_weights())

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size()

    @property
    def outcomes(self) -> ResponseTable:
        return self.link.response_table

    @property
    def uses_rt(self) -> bool:
        return self.link.likelihood.uses_rt

    def compute_latent_posterior(self, points: Tensor, layout: StimulusLayout | None = None) -> LatentPosterior:
        """The posterior at `... x n x kd` stimuli, or with the layout `SINGLE` at `... x n x d` settings."""
        layout = layout or self.prior.domain.layout
        if points.requires_grad:
            return LatentPosterior(self, points, layout)
        for known in self.known_posteriors:
            if known.layout is layout and known.points.equal(points):
                return known
        if points.shape[:-1] != (1,):
            return LatentPosterior(self, points, layout)
        # A proposed stimulus is needed twice: for its prediction, and to condition on its response.
        self.known_posteriors = [LatentPosterior(self, points.clone(), layout)]
        return self.known_posteriors[0]

    def with_known_posteriors(self, posteriors: list[LatentPosterior]) -> SiteGP:
        """A copy that takes these posteriors as its own."""
        updated = copy.copy(self)
        updated.known_posteriors = posteriors
        return updated

    def compute_marginals(self, points: Tensor, layout: StimulusLayout | None = None) -> Normal:
        """The mean and variance at any number of points (`n x kd`), in bounded memory."""
        chunks = (self.compute_latent_posterior(chunk, layout) for chunk in points.split(CHUNK_SIZE))
        return Normal(*map(torch.cat, zip(*((chunk.mean, chunk.variance) for chunk in chunks), strict=True)))

    def predict_rt_s(self, points: Tensor, latent: Normal) -> Tensor:
        """The median RT at `n` stimuli, given the latent there; NaN if the model has none."""
        return self.outcomes.predict_rt_s(*latent)

    def posterior(
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
        layout: StimulusLayout | None = None,
        **kwargs: Any,
    ) -> Posterior:
        """The joint latent at `batch x q x kd` stimuli."""
        if observation_noise is not False:
            raise ValueError(f"observation_noise must be False, got {observation_noise}; apply `link` to the latent")
        latent = self.compute_latent_posterior(X, layout)
        # As an operator, a singular covariance (two equal stimuli) is factorised lazily, and with jitter.
        covariance = to_linear_operator(latent.compute_covariance(latent))
        posterior = GPyTorchPosterior(MultivariateNormal(latent.mean, covariance))
        return posterior if posterior_transform is None else posterior_transform(posterior)

    def condition_on_response(self, point: Tensor, response: Responses) -> tuple[SiteGP, Sites]:
        """Add one trial (`point` is `1 x kd`) by a rank-one update. Returns the new model and the trial's site."""
        latent = self.compute_latent_posterior(point)
        cavity = Normal(latent.mean, latent.variance)
        marginals = LatentMarginals(cavity, cavity, residual=torch.zeros_like(cavity.mean))
        site = INFERENCE["ep"].compute_site_update(self.link.likelihood, marginals, response)
        gain = 1 / (1 + site.precision * cavity.variance)
        update = SiteUpdate(latent, gain * (site.shift - site.precision * cavity.mean), gain * site.precision)
        direction = update.direction
        weights = pad(self.weights, (0, 1)) + update.mean_step * direction
        reduction = pad(self.reduction, (0, 1, 0, 1)).addr_(update.variance_step * direction, direction)
        conditioned = SiteGP(self.prior, self.link, torch.cat([self.datapoints, point]), weights, reduction)
        conditioned.last_update = update
        return conditioned, site


class LatentPosterior:
    """The posterior at `... x n` points. It keeps Kxz (`cross`) and Kxz R (`reduced`) for later covariances."""

    def __init__(self, gp: SiteGP, points: Tensor, layout: StimulusLayout) -> None:
        self.prior = gp.prior
        self.points = points
        self.layout = layout
        count = len(gp.datapoints)
        is_small = points.dim() == 2 and len(points) <= MAX_JOINT_POINTS and not points.requires_grad
        if is_small and layout is gp.prior.domain.layout:
            joint = gp.prior.compute_covariance(points, torch.cat([gp.datapoints, points]))
            self.cross, self.prior_variance = joint[:, :count], joint.diagonal(count)
        else:
            cross = gp.prior.compute_covariance(points.reshape(-1, points.shape[-1]), gp.datapoints, layout)
            self.cross = cross.reshape(*points.shape[:-1], count)
        self.reduced = self.cross @ gp.reduction
        self.mean = gp.prior.compute_mean(points, layout) + self.cross @ gp.weights
        self.known_covariances: dict[LatentPosterior, Tensor] = {}
        """Results of `other.compute_covariance(self)`, by `other`."""

    @cached_property
    def prior_variance(self) -> Tensor:
        return self.prior.compute_variance(self.points, self.layout)

    @cached_property
    def variance(self) -> Tensor:
        return (self.prior_variance - (self.reduced * self.cross).sum(dim=-1)).clamp_min(MIN_VARIANCE)

    def select_rows(self, rows: Tensor) -> LatentPosterior:
        """`rows` holds indices."""
        selected = copy.copy(self)
        for name in ("points", "cross", "reduced", "mean", "prior_variance", "variance"):
            setattr(selected, name, getattr(self, name).index_select(0, rows))
        selected.known_covariances = {key: each.index_select(1, rows) for key, each in self.known_covariances.items()}
        return selected

    def compute_covariance(self, other: LatentPosterior) -> Tensor:
        """Shape `... x n x m`, for the `m` points of `other`."""
        if self in other.known_covariances:
            return other.known_covariances[self]
        prior = self.prior.compute_covariance(self.points, other.points, self.layout, other.layout)
        return prior - self.reduced @ other.cross.mT

    def store_covariance(self, other: LatentPosterior) -> Tensor:
        """`compute_covariance`, after which later calls for `other` cost nothing."""
        other.known_covariances[self] = self.compute_covariance(other)
        return other.known_covariances[self]

    def apply_update(self, update: SiteUpdate) -> LatentPosterior:
        """The conditioned GP's posterior at the same `n x kd` points."""
        [covariance] = update.trial.store_covariance(self)
        updated = copy.copy(self)
        updated.cross = torch.column_stack([self.cross, covariance + self.cross @ update.trial.reduced[0]])
        updated.reduced = pad(self.reduced, (0, 1)).addr_(update.variance_step * covariance, update.direction)
        updated.mean = self.mean + update.mean_step * covariance
        updated.variance = (self.variance - update.variance_step * covariance.square()).clamp_min(MIN_VARIANCE)
        updated.known_covariances = {}
        return updated

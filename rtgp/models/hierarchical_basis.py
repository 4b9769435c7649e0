"""The features that all people in a study share.

A session's latent is g(x) = exp(a) (m(x) + phi(x) . w), with m the prior's mean. Its coefficients are the `M` values
(w, a). Along an intensity, the gain exp(a) is the slope and w moves the threshold, so the two vary independently.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from rtgp.design.sampling import sample_space_filling_points
from rtgp.design.space import Space
from rtgp.design.stimulus_layouts import SINGLE, StimulusLayout
from rtgp.models.base_prior import Prior, is_set
from rtgp.models.gp import SiteGP
from rtgp.models.kernels import Embedding
from rtgp.models.specification import ModelSpec

BLOCKS = ("offset", "linear", "smooth", "gain")
"""The coefficients of a block share one variance between people. For comparisons, the offset is the position bias."""
MAX_ANCHOR_COUNT = 256
FEATURES_PER_DIMENSION = 20
MAX_FEATURE_COUNT = 96
MIN_VARIANCE_FRACTION = 1e-5
MIN_MEAN_WEIGHT = 0.5


def sample_anchors(space: Space) -> Tensor:
    """The `z x d` settings at which a function is stored."""
    count = MAX_ANCHOR_COUNT if space.pool else min(32 * space.dimension**2, MAX_ANCHOR_COUNT)
    return torch.from_numpy(np.unique(sample_space_filling_points(space, count, seed=0), axis=0))


class FeatureBasis:
    """A constant, linear terms, and the leading eigenfunctions of what they leave of the kernel.

    Each feature is scaled so that its coefficient is standard normal under `prior`. If `prior` has no mean, `pilot` may
    give the shape that people share: the feature that contributes most to it becomes m, as an intensity would.
    """

    def __init__(self, spec: ModelSpec, prior: Prior, pilot: SiteGP | None = None) -> None:
        self.spec, self.prior = spec, prior
        self.anchors = sample_anchors(spec.space)
        self._embedding = Embedding(spec.space.varied)
        kernel = prior.compute_covariance(self.anchors, self.anchors, SINGLE, SINGLE)
        trend = self._compute_trend(self.anchors)
        regression = torch.linalg.pinv(trend)
        projection = torch.eye(len(trend), dtype=torch.float64) - trend @ regression
        variances, vectors = torch.linalg.eigh(projection @ kernel @ projection)
        limit = len(spec.space.pool) or min(FEATURES_PER_DIMENSION * spec.space.dimension, MAX_FEATURE_COUNT)
        kept = (variances > MIN_VARIANCE_FRACTION * kernel.trace()).nonzero()[-limit:, 0]
        self._kernel_weights = vectors[:, kept] / variances[kept].sqrt()
        self._trend_weights = regression @ kernel @ self._kernel_weights
        self._trend_sd = (regression @ kernel @ regression.T).diagonal().clamp_min(0).sqrt()
        blocks = torch.arange(3).repeat_interleave(torch.tensor([1, trend.shape[1] - 1, len(kept)]))
        features, mean = self._compute_all_features(self.anchors), prior.compute_mean(self.anchors, SINGLE)
        self._mean_weights = torch.zeros(len(blocks), dtype=torch.float64)
        self._is_free = torch.ones(len(blocks), dtype=torch.bool)
        self.has_mean = bool(mean.any()) or pilot is not None
        if self.has_mean:
            shape = pilot.compute_marginals(self.anchors, SINGLE).mean if pilot and not mean.any() else mean
            weights = torch.linalg.pinv(features) @ shape
            index = int((weights * features.std(dim=0)).abs().argmax())
            self._is_free[index] = False  # its coefficient is the gain
            if not mean.any():
                self._mean_weights[index] = weights[index].abs().clamp_min(MIN_MEAN_WEIGHT).copysign(weights[index])
        self._extra_bias_count = spec.space.layout.slot_count - 1 if is_set(spec.space.layout) else 0
        """Each slot of a set has an offset of its own."""
        free_blocks = pad(blocks[self._is_free], (self._extra_bias_count, 0))
        self.blocks = pad(free_blocks, (0, 1), value=BLOCKS.index("gain"))
        """For each coefficient, its index in `BLOCKS`."""

    def compute_features(self, points: Tensor, layout: StimulusLayout | None = None) -> Tensor:
        """`n x M`: the columns phi, and then m. The points are stimuli with one latent or, with `SINGLE`, settings."""
        layout = layout or self.spec.space.layout
        [weights] = layout.contrast_matrix.tolist()
        slots = zip(weights, points.chunk(layout.slot_count, dim=-1), strict=True)
        features = torch.stack([weight * self._compute_setting_features(slot) for weight, slot in slots]).sum(dim=0)
        if self.spec.space.layout.is_comparison:
            features[:, 0] = float(layout.is_comparison)
        return pad(features, (self._extra_bias_count, 0))

    def compute_option_features(self, options: Tensor) -> Tensor:
        """From the `n x k x (d + 1)` options of sets to `n x k x M` features."""
        features = self.compute_features(options[..., :-1].flatten(0, 1), SINGLE).view(*options.shape[:2], -1)
        features[..., : options.shape[1]] = one_hot(options[..., -1].long(), options.shape[1])
        return features

    def _compute_setting_features(self, settings: Tensor) -> Tensor:
        features = self._compute_all_features(settings)
        mean = self.prior.compute_mean(settings, SINGLE) + features @ self._mean_weights
        return torch.cat([features[:, self._is_free], mean[:, None]], dim=1)

    def _compute_all_features(self, settings: Tensor) -> Tensor:
        trend = self._compute_trend(settings)
        cross = self.prior.compute_covariance(settings, self.anchors, SINGLE, SINGLE)
        return torch.cat([trend * self._trend_sd, cross @ self._kernel_weights - trend @ self._trend_weights], dim=1)

    def _compute_trend(self, settings: Tensor) -> Tensor:
        return pad(self._embedding.embed_settings(settings), (1, 0), value=1.0)


def compute_latents(features: Tensor, coefficients: Tensor) -> Tensor:
    """From `n x M` features and `S x M` coefficients to `n x S` latents."""
    return coefficients[:, -1].exp() * (features[:, -1:] + features[:, :-1] @ coefficients[:, :-1].T)

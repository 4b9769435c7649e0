"""The posterior as the prior times one Gaussian site for each trial.

Site i is exp(shift_i g_i - precision_i g_i^2 / 2). The latent is written g = mean + Phi' u with u ~ N(0, I), where
Phi = chol(Kzz)^-1 Kzx and z are the `m` inducing points. While every distinct stimulus is one of them, this is exact.
"""

import copy
import math
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rtgp.likelihoods.responses import Responses
from rtgp.models.base_prior import Prior
from rtgp.models.inducing import select_inducing_indices

MAX_INDUCING_POINTS = 256
CHUNK_SIZE = 512
"""Points in one call of the kernel, whose many passes are quicker while they stay in the processor's cache."""
RELATIVE_JITTER = 1e-7


class Normal(NamedTuple):
    """Independent normal distributions."""

    mean: Tensor
    variance: Tensor


class Sites(NamedTuple):
    """Natural parameters, each of shape `n`; with `r` latents in a trial, `n x r x r` and `n x r`."""

    precision: Tensor
    shift: Tensor

    @classmethod
    def create_flat(cls, count: int, latent_shape: tuple[int, ...] = ()) -> Sites:
        shift = torch.zeros(count, *latent_shape, dtype=torch.float64)
        return cls(shift.new_zeros(*shift.shape, *latent_shape), shift)

    @classmethod
    def from_table(cls, table: Tensor, latent_shape: tuple[int, ...]) -> Sites:
        """The inverse of `to_table`."""
        size = math.prod(latent_shape)
        precision, shift = table.split([size**2, size], dim=1)
        return cls(
            precision.reshape(len(table), *latent_shape, *latent_shape), shift.reshape(len(table), *latent_shape)
        )

    def to_table(self) -> Tensor:
        """A row for each trial: its precision, and then its shift."""
        return torch.cat([column[..., None].flatten(1) for column in self], dim=1)


class TrainingData:
    """`n` trials, with repeated stimuli merged so that the cost follows the number of distinct ones."""

    has_angle_responses = False

    def __init__(self, points: Tensor, responses: Responses, max_inducing: int = MAX_INDUCING_POINTS) -> None:
        self.points = points
        self.responses = responses
        self.max_inducing = max_inducing
        _, first_rows, rows = np.unique(points.numpy(), axis=0, return_index=True, return_inverse=True)
        # In order of first appearance, which does not depend on the order of parameters or categories.
        self.distinct = points[torch.from_numpy(np.sort(first_rows))]
        self.rows = torch.from_numpy(first_rows.argsort().argsort()[rows.ravel()])
        """For each trial, its row of `distinct`."""
        self._inducing_indices: dict[type[Prior], Tensor] = {}

    def __len__(self) -> int:
        return len(self.points)

    @property
    def latent_shape(self) -> tuple[int, ...]:
        """Of one trial."""
        return ()

    def get_inducing_indices(self, prior: Prior) -> Tensor:
        """Rows of `distinct`. They are selected once, at the hyperpriors' means, so tuning never changes them."""
        if type(prior) not in self._inducing_indices:
            untuned = prior.with_raw(prior.hyperprior.loc)
            self._inducing_indices[type(prior)] = select_inducing_indices(untuned, self.distinct, self.max_inducing)
        return self._inducing_indices[type(prior)]

    def with_max_inducing(self, max_inducing: int) -> Self:
        limited = copy.copy(self)
        limited.max_inducing, limited._inducing_indices = max_inducing, {}
        return limited

    def select_rows(self, rows: Tensor) -> TrainingData:
        return TrainingData(self.points[rows], self.responses.select_rows(rows), self.max_inducing)

    def sum_by_stimulus(self, values: Tensor) -> Tensor:
        """From a value for each trial to a sum for each distinct stimulus."""
        return values.new_zeros(len(self.distinct)).index_add(0, self.rows, values)


class InducingFeatures:
    """The prior at the `s` distinct stimuli: its `mean` (shape `s`) and the `features` Phi (`m x s`)."""

    def __init__(self, prior: Prior, data: TrainingData) -> None:
        self.prior = prior
        self.data = data
        self.mean = prior.compute_mean(data.distinct)
        indices = data.get_inducing_indices(prior)
        self.inducing_points = data.distinct[indices]
        chunks = [prior.compute_covariance(self.inducing_points, chunk) for chunk in data.distinct.split(CHUNK_SIZE)]
        cross = torch.cat(chunks, dim=1)
        square = cross[:, indices]
        self.root = torch.linalg.cholesky(square + torch.diag(RELATIVE_JITTER * square.diagonal()))
        self.is_exact = len(indices) == len(data.distinct)
        self.features = self.root.T if self.is_exact else torch.linalg.solve_triangular(self.root, cross, upper=False)

    def compute_residual_variance(self) -> Tensor:
        """For each trial, the prior variance that the inducing points do not explain."""
        if self.is_exact:
            return self.mean.new_zeros(self.data.rows.shape)
        residual: Tensor = self.prior.compute_variance(self.data.distinct) - self.features.square().sum(dim=0)
        return residual.clamp_min(0)[self.data.rows]


class SitePosterior:
    """u ~ N(A^-1 b, A^-1), with A = I + Phi diag(precision) Phi' and b = Phi (shift - precision * mean).

    `root` is the Cholesky factor L of A, and `whitened` is L^-1 b.
    """

    def __init__(self, basis: InducingFeatures, sites: Sites) -> None:
        self.basis = basis
        self.sites = sites
        self.precision, self.shift = map(basis.data.sum_by_stimulus, sites)
        features = basis.features
        self._factorize_precision(
            features * self.precision, features, features @ (self.shift - self.precision * basis.mean)
        )

    def _factorize_precision(self, weighted_features: Tensor, features: Tensor, projected_shift: Tensor) -> None:
        identity = torch.eye(len(features), dtype=torch.float64)
        self.root = torch.linalg.cholesky(torch.addmm(identity, weighted_features, features.T))
        self.whitened = torch.linalg.solve_triangular(self.root, projected_shift[:, None], upper=False)[:, 0]

    def compute_log_evidence(self) -> Tensor:
        """log of the integral of the prior times the sites. At a fixed point it has the true evidence's gradient."""
        log_sites_at_mean = self.compute_log_sites_at_mean()
        evidence: Tensor = log_sites_at_mean + self.whitened.square().sum() / 2 - self.root.diagonal().log().sum()
        return evidence

    def compute_log_sites_at_mean(self) -> Tensor:
        """The log of the sites' product at the prior mean."""
        mean = self.basis.mean
        return (mean * (self.shift - self.precision * mean / 2)).sum()

    def compute_lost_information(self) -> float:
        """The sites' precision times the residual variance, summed over the trials: what the inducing points miss."""
        return float(self.sites.precision @ self.basis.compute_residual_variance())

    def compute_marginals(self) -> Normal:
        """The latent at each trial, without its residual variance."""
        projected = torch.linalg.solve_triangular(self.root, self.basis.features, upper=False)
        rows = self.basis.data.rows
        return Normal((self.basis.mean + self.whitened @ projected)[rows], projected.square().sum(dim=0)[rows])

    def compute_predictive_weights(self) -> tuple[Tensor, Tensor]:
        """`(w, R)`, of shapes `m` and `m x m`: the mean is m(x) + Kxz w, and the covariance Kxx - Kxz R Kzx."""
        identity = torch.eye(len(self.root), dtype=torch.float64)
        prior_inverse = torch.linalg.solve_triangular(self.basis.root, identity, upper=False)
        posterior_inverse = torch.linalg.solve_triangular(self.root, prior_inverse, upper=False)
        reduction = prior_inverse.T @ prior_inverse - posterior_inverse.T @ posterior_inverse
        return self.whitened @ posterior_inverse, reduction

    def compute_weight_draws(self, whitened: Tensor) -> Tensor:
        """From `m x S` values that are standard normal under this posterior to draws of w."""
        inducing = torch.linalg.solve_triangular(self.root.T, self.whitened[:, None] + whitened, upper=True)
        weights: Tensor = torch.linalg.solve_triangular(self.basis.root.T, inducing, upper=True)
        return weights

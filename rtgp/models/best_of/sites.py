"""Training data and the posterior when each trial's site is on `r` contrasts."""

import torch
from torch import Tensor

from rtgp.likelihoods.responses import Responses
from rtgp.models.best_of.options import MultiNormal, rotate_options, split_options, subtract_from_first
from rtgp.models.sites import InducingFeatures, SitePosterior, Sites, TrainingData


class SetData(TrainingData):
    """`n` trials. A row of `points` holds `k` options, the chosen one first, so every response has the value 1.

    `distinct` holds options, and `rows` is `n x k`.
    """

    def __init__(self, options: Tensor, responses: Responses, max_inducing: int) -> None:
        super().__init__(options.flatten(0, 1), responses, max_inducing)
        self.options = options
        self.points = options.flatten(1)
        self.rows = self.rows.view(options.shape[:2])

    @classmethod
    def from_stimuli(cls, stimuli: Tensor, responses: Responses, slot_count: int, max_inducing: int) -> SetData:
        """From `n x kd` stimuli, and responses whose value is the chosen slot."""
        options = rotate_options(split_options(stimuli, slot_count), responses.value.long())
        return cls(options, responses._replace(value=responses.answered.double()), max_inducing)

    @property
    def latent_shape(self) -> tuple[int, ...]:
        return (self.options.shape[1] - 1,)

    def select_rows(self, rows: Tensor) -> SetData:
        return SetData(self.options[rows], self.responses.select_rows(rows), self.max_inducing)


class SetSitePosterior(SitePosterior):
    """Site i is exp(shift_i . c_i - c_i' precision_i c_i / 2), for the contrasts c_i of trial i."""

    def __init__(self, basis: InducingFeatures, sites: Sites) -> None:
        self.basis = basis
        self.sites = sites
        self._prior_mean = subtract_from_first(basis.mean[basis.data.rows])
        self._precision_mean = (sites.precision @ self._prior_mean[..., None])[..., 0]
        features = self._gather_contrasts(basis.features)
        weighted, flat = (sites.precision @ features).flatten(0, 1), features.flatten(0, 1)
        self._factorize_precision(weighted.T, flat.T, (sites.shift - self._precision_mean).flatten() @ flat)

    def compute_log_sites_at_mean(self) -> Tensor:
        return (self._prior_mean * (self.sites.shift - self._precision_mean / 2)).sum()

    def compute_residual_covariance(self) -> Tensor:
        """`n x r x r`: of the contrasts, if what the inducing points miss is independent between options."""
        variance = self.basis.compute_residual_variance()
        return variance[:, :1, None] + variance[:, 1:].diag_embed()

    def compute_lost_information(self) -> float:
        return float((self.sites.precision * self.compute_residual_covariance()).sum())

    def compute_contrasts(self) -> MultiNormal:
        """Of each trial, without their residual variance."""
        projected = self._gather_contrasts(torch.linalg.solve_triangular(self.root, self.basis.features, upper=False))
        return MultiNormal(self._prior_mean + projected @ self.whitened, projected @ projected.mT)

    def _gather_contrasts(self, features: Tensor) -> Tensor:
        """From `m x s` features of distinct options to `n x r x m` features of contrasts."""
        options = features.T[self.basis.data.rows]
        return options[:, :1] - options[:, 1:]

"""Choosing inducing points, and subsamples of trials, so that no regular design can alias with the choice."""

import numpy as np
import torch
from scipy.linalg.lapack import dpstrf
from torch import Tensor

from rtgp.models.base_prior import Prior

CANDIDATES_PER_BLOCK = 128
PIVOTS_PER_BLOCK = 64
RELATIVE_TOLERANCE = 1e-7
"""A point is redundant once the chosen ones leave this fraction of the largest prior variance."""


def subsample_indices(total_count: int, max_count: int) -> Tensor:
    """At most `max_count` ascending indices below `total_count`, pseudo-random and stable as `total_count` grows."""
    keys = np.random.default_rng(0).random(total_count)
    return torch.from_numpy(np.sort(keys.argsort()[:max_count]))


@torch.no_grad()
def select_inducing_indices(prior: Prior, points: Tensor, max_count: int) -> Tensor:
    """The rows of `points` (`n x d`) that a blocked, randomly pivoted Cholesky factorisation of the prior selects.

    Each block samples candidates in proportion to their residual variance, so that inducing points follow the density
    of the trials, and a region that is not yet represented is never skipped.
    """
    if len(points) <= max_count:
        return torch.arange(len(points))
    residual = prior.compute_variance(points)
    tolerance = RELATIVE_TOLERANCE * float(residual.max())
    keys = torch.from_numpy(np.random.default_rng(0).exponential(size=len(points)))
    factor, selected = points.new_zeros(0, len(points)), torch.zeros(0, dtype=torch.int64)
    while len(selected) < max_count and residual.max() > tolerance:
        priority = residual.where(residual > tolerance, 0) / keys
        candidates = priority.argsort(descending=True, stable=True)[:CANDIDATES_PER_BLOCK]
        block = (
            prior.compute_covariance(points[candidates], points[candidates])
            - factor[:, candidates].T @ factor[:, candidates]
        )
        # The ramp breaks the ties of a symmetric design, which rounding errors would otherwise decide.
        block += torch.linspace(tolerance / 2, 0, len(block), dtype=torch.float64).diag()
        root, order, rank, _ = dpstrf(block.numpy(), tol=tolerance / 2, lower=True)
        count = min(rank, PIVOTS_PER_BLOCK, max_count - len(selected))
        pivots = candidates[order[:count] - 1]
        cross = prior.compute_covariance(points[pivots], points) - factor[:, pivots].T @ factor
        rows = torch.linalg.solve_triangular(torch.from_numpy(root[:count, :count]), cross, upper=False)
        factor, selected = torch.cat([factor, rows]), torch.cat([selected, pivots])
        residual = (residual - rows.square().sum(dim=0)).index_fill(0, selected, 0)
    return selected

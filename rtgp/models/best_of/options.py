"""Options, their margins, and quadrature over their joint distribution."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

from rtgp.likelihoods.responses import Responses
from rtgp.models.sites import Normal

JITTER = 1e-8


class MultiNormal(NamedTuple):
    """`n` independent normal vectors: `mean` is `n x r`, and `covariance` is `n x r x r`."""

    mean: Tensor
    covariance: Tensor

    def compute_root(self) -> Tensor:
        root: Tensor = torch.linalg.cholesky(self.covariance + JITTER * torch.eye(self.mean.shape[-1]))
        return root

    def transform_nodes(self, nodes: Tensor) -> Tensor:
        """From `r x S` standard normal nodes to `r x S x n` nodes of these distributions."""
        return (self.mean[..., None] + self.compute_root() @ nodes).permute(1, 2, 0).contiguous()

    def compute_contrasts(self) -> MultiNormal:
        """The distribution of the first coordinate minus each other one."""
        return MultiNormal(subtract_from_first(self.mean), subtract_from_first(subtract_from_first(self.covariance).mT))


def split_options(stimuli: Tensor, slot_count: int) -> Tensor:
    """From `... x kd` stimuli to `... x k x (d + 1)` options, whose last coordinate is the slot's index."""
    settings = stimuli.unflatten(-1, (slot_count, stimuli.shape[-1] // slot_count))
    slots = torch.arange(slot_count, dtype=stimuli.dtype)[:, None].expand(*settings.shape[:-1], 1)
    return torch.cat([settings, slots], dim=-1)


def rotate_options(options: Tensor, first_slots: Tensor) -> Tensor:
    """Rotate each of `n` sets of options (`n x k x (d + 1)`) to start at its entry of `first_slots`."""
    slot_count = options.shape[1]
    return options[torch.arange(len(options))[:, None], (first_slots[:, None] + torch.arange(slot_count)) % slot_count]


def subtract_from_first(values: Tensor) -> Tensor:
    """From `... x k` values to `... x r` contrasts."""
    return values[..., :1] - values[..., 1:]


def compute_margins(values: Tensor) -> Tensor:
    """From `k x ...` values to each option's margin, in the same shape."""
    log_probability = values.log_softmax(dim=0).clamp_max(-1e-15)
    return log_probability - torch.log(-torch.expm1(log_probability))


def compute_trial_margins(contrasts: Tensor, responses: Responses | None = None) -> Tensor:
    """From `r x S x n` contrasts to the first option's `S x n` margins; for a timeout, the best option's."""
    margins = -(-contrasts).logsumexp(dim=0)
    if responses is None or responses.answered.all():
        return margins
    values = torch.cat([torch.zeros_like(contrasts[:1]), -contrasts])
    return margins.where(responses.answered, compute_margins(values).amax(dim=0))


def compute_margin_moments(contrasts: MultiNormal, responses: Responses | None = None) -> Normal:
    """The mean and variance of `compute_trial_margins`."""
    margins = compute_trial_margins(contrasts.transform_nodes(get_quadrature_nodes(contrasts)), responses)
    mean = margins.mean(dim=0)
    return Normal(mean, (margins - mean).square().mean(dim=0))


def get_quadrature_nodes(normal: MultiNormal) -> Tensor:
    """Equally weighted standard normal nodes, `r x S`: from 128 for 3 or 4 options to 512 for 8 or 9."""
    dimension = normal.mean.shape[-1]
    return create_normal_nodes(dimension, 128 * 2 ** ((dimension - 1) // 3))


@cache
@torch.inference_mode(False)
def create_normal_nodes(dimension: int, count: int) -> Tensor:
    """`dimension x count` Sobol points and their negatives, whitened so that moments up to the third are exact."""
    uniform = SobolEngine(dimension, scramble=True, seed=0).draw((count + 1) // 2, dtype=torch.float64)
    half = torch.special.ndtri(uniform.clamp_min(1e-9)).T
    nodes = torch.cat([half, -half], dim=1)[:, :count]
    whitened: Tensor = torch.linalg.solve_triangular(torch.linalg.cholesky(nodes @ nodes.T / count), nodes, upper=False)
    return whitened

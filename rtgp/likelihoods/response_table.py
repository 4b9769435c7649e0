"""The distribution of the next response on a grid of latents, from which acquisition computes its information."""

import torch
from torch import Tensor

from rtgp.likelihoods.base import BaseLikelihood

# Steps of 0.1 near 0 that widen out to 60, because likelihoods flatten as the response becomes certain.
_ANGLE_STEP = 0.05
LATENT_GRID = 2 * torch.sinh(_ANGLE_STEP * torch.arange(-82, 83, dtype=torch.float64))
_LOG_RELATIVE_RT_RANGE = (-1.5, 2.5)
_RT_BIN_COUNTS = (40, 24)
"""With two responses, and with more."""


class ResponseTable:
    """P(response | g), with a row for each latent of `LATENT_GRID`. Means and variances have any one shape."""

    def __init__(self, likelihood: BaseLikelihood) -> None:
        self.relative_latent_noise = likelihood.relative_latent_noise
        self.without_rt = likelihood.tabulate_responses(LATENT_GRID)
        self.with_rt = self.without_rt
        """A column for each response and RT bin."""
        self.median_rt_s = torch.full_like(LATENT_GRID, torch.nan)
        if likelihood.uses_rt and likelihood.task.timed:
            untimed = likelihood.enumerate_responses()
            count = len(untimed.value)
            log_rts = torch.linspace(*_LOG_RELATIVE_RT_RANGE, _RT_BIN_COUNTS[count > 2], dtype=torch.float64)
            rt_s = likelihood.task.median_rt_s * log_rts.exp()
            responses = untimed.select_rows(torch.arange(count).repeat_interleave(len(rt_s)))
            responses = responses._replace(timed=responses.answered, rt_s=rt_s.repeat(count))
            log_mass = likelihood.log_prob(LATENT_GRID[:, None], responses) + responses.rt_s.log()
            self.with_rt = torch.softmax(log_mass, dim=-1)
            mass = self.with_rt.reshape(-1, count, len(rt_s)).sum(dim=1)
            # The fractions of each bin that lie below the median sum to the median's fractional index.
            index = ((0.5 - mass.cumsum(dim=-1) + mass) / mass.clamp_min(1e-300)).clamp(0, 1).sum(dim=-1) - 0.5
            self.median_rt_s = rt_s[0] * (rt_s[1] / rt_s[0]) ** index

    def predict_rt_s(self, mean: Tensor, variance: Tensor) -> Tensor:
        """The geometric mean, over the latent, of the median RT in mid-session."""
        return torch.exp(_discretize_normal(mean, variance)[0] @ self.median_rt_s.log())

    def compute_gain(self, mean: Tensor, variance: Tensor, use_rt: bool = True) -> Tensor:
        """Var(E[g | response]) / variance^2.

        A response is expected to lower the variance of any other latent by this times their squared covariance.
        """
        table = self.with_rt if use_rt else self.without_rt
        mass, widened = _discretize_normal(mean, variance)
        deviation = LATENT_GRID - (mass @ LATENT_GRID)[..., None]
        gain = (((mass * deviation) @ table).square() / (mass @ table).clamp_min(1e-30)).sum(dim=-1) / widened**2
        gain = gain / (1 + gain * (self.relative_latent_noise * mean) ** 2)
        return torch.minimum(gain, 0.999 / variance)

    def compute_information(self, mean: Tensor, variance: Tensor, use_rt: bool = True) -> Tensor:
        """The mutual information, in nats, between the response and the latent."""
        table = self.with_rt if use_rt else self.without_rt
        mass, widened = _discretize_normal(mean, variance)
        entropy: Tensor = torch.special.entr((mass @ table).clamp_min(1e-30)).sum(dim=-1)
        conditional_entropy: Tensor = mass @ torch.special.entr(table).sum(dim=-1)
        return (entropy - conditional_entropy) * variance / widened


def interpolate_table(table: Tensor, latent: Tensor) -> Tensor:
    """Read each row of `table` (`n x grid`), which is tabulated on `LATENT_GRID`, at its row of `latent` (`n x c`)."""
    # asinh, written with log, which is several times faster.
    angle = torch.log(latent.abs() / 2 + torch.sqrt(latent.square() / 4 + 1)).copysign(latent)
    index = (angle / _ANGLE_STEP + len(LATENT_GRID) // 2).clamp_(0, len(LATENT_GRID) - 1 - 1e-9)
    cell = index.long()
    return table.gather(1, cell).lerp_(table.gather(1, cell + 1), index - cell)


def _get_grid_step(latent: Tensor) -> Tensor:
    return _ANGLE_STEP * torch.sqrt(4 + latent**2)


def _discretize_normal(mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Normal distributions as masses on the grid, and their variances once widened enough for it to resolve them."""
    widened = variance + _get_grid_step(mean) ** 2 / 2
    log_mass = _get_grid_step(LATENT_GRID).log() - (LATENT_GRID - mean[..., None]) ** 2 / (2 * widened[..., None])
    # The clamp keeps masses out of the subnormal range, where arithmetic is a hundred times slower.
    return torch.softmax(log_mass, dim=-1).clamp_min(1e-100), widened

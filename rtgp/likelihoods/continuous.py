"""Continuous responses, with noise that has heavy tails and may grow with the value."""

import math
from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from rtgp.likelihoods.base import BaseLikelihood, TiltedMoments
from rtgp.likelihoods.hyperparameters import Hyperprior, positive
from rtgp.likelihoods.responses import Responses

LATENT_PER_SCALE = 3.0
"""The spread of the responses on the latent's scale, for which the kernels' hyperpriors are set."""
MIN_NOISE_SD = 0.003
TAIL_SD_RATIO = 2.5
MAX_SCALE_RATIO = 2.0


class Continuous(BaseLikelihood):
    """y = 3 (value - centre) / scale is a mixture of N(g, s^2), N(g, (2.5 s)^2) and a Cauchy that ignores g.

    The last takes typing errors, however large. The noise s is `noise_sd` softplus(`noise_growth` g / 3) / log 2. It is
    evaluated at the leave-one-out mean of g, as in reweighted least squares, so the tilted moments have a closed form.
    """

    relative_latent_noise = 0.0

    def declare(self) -> dict[str, Hyperprior]:
        return {
            "noise_sd": positive(1.2, 1.0),
            "noise_growth": Hyperprior(0, 0.5),
            "tail_rate": Hyperprior.from_logit_normal(0.05, 1.2),
            "lapse_rate": Hyperprior.from_logit_normal(0.01, 1.2),
        }

    @property
    def latent_unit(self) -> float:
        """One unit of the latent, in the response's units."""
        return self.task.value_scale / LATENT_PER_SCALE

    def compute_mean_response(self, latent: Tensor) -> Tensor:
        return self.task.value_centre + self.latent_unit * latent

    def compute_log_odds(self, latent: Tensor) -> Tensor:
        """A value has no odds, so its utility is the mean response."""
        return self.compute_mean_response(latent)

    def compute_response_variance(self, latent: Tensor) -> Tensor:
        """Var(value | g), without lapses."""
        return (self.latent_unit * self._compute_noise_sd(latent)) ** 2 * (
            1 + self["tail_rate"] * (TAIL_SD_RATIO**2 - 1)
        )

    def log_prob(self, latent: Tensor, responses: Responses) -> Tensor:
        return self.compute_tilted_moments(latent, torch.zeros_like(latent), responses).log_normaliser

    def compute_tilted_moments(self, mean: Tensor, variance: Tensor, responses: Responses) -> TiltedMoments:
        observed = (responses.value - self.task.value_centre) / self.latent_unit
        residual, noise_variance = observed - mean, self._compute_noise_sd(mean) ** 2
        # The first axis has the narrow and the wide normal.
        total_variance = torch.stack([variance + noise_variance, variance + TAIL_SD_RATIO**2 * noise_variance])
        narrow, wide = -(residual**2 / total_variance + torch.log(2 * math.pi * total_variance)) / 2
        log_masses = torch.stack([narrow + torch.log1p(-self["tail_rate"]), wide + self["tail_rate"].log()])
        log_lapse = -torch.log(math.pi * (LATENT_PER_SCALE + observed**2 / LATENT_PER_SCALE))
        log_normaliser = self.mix_lapses(log_masses.logsumexp(dim=0), log_lapse)
        weights = (1 - self["lapse_rate"]) * (log_masses - log_normaliser).exp() * responses.answered
        gains = variance / total_variance
        shift = (weights * gains).sum(dim=0) * residual
        variance_change = (weights * gains * (gains * residual**2 - variance)).sum(dim=0) - shift**2
        log_density = log_normaliser - math.log(self.latent_unit)
        return TiltedMoments(log_density * responses.answered, mean + shift, variance + variance_change)

    def tabulate_responses(self, latents: Tensor) -> Tensor:
        """Each column is the interval of values that are nearest to one of `latents`."""
        edges, column = (latents[1:] + latents[:-1]) / 2, latents[:, None]
        cumulative = torch.special.ndtr((edges - column) / self._compute_noise_sd(column))
        return pad(pad(cumulative, (1, 0)), (0, 1), value=1).diff(dim=-1).clamp_min(1e-30)

    def get_values(self) -> dict[str, float]:
        return {**super().get_values(), "noise_sd": self.latent_unit * float(self["noise_sd"])}

    def get_named_raw(self) -> dict[str, float]:
        """With the centre and the scale, since warm sites and hyperparameters are relative to them."""
        return {**super().get_named_raw(), "value_centre": self.task.value_centre, "value_scale": self.task.value_scale}

    def can_resume(self, raw: Mapping[str, float]) -> bool:
        return super().can_resume(raw) and (
            abs(math.log(raw["value_scale"] / self.task.value_scale)) < math.log(MAX_SCALE_RATIO)
        )

    def with_named_raw(self, raw: Mapping[str, float]) -> Self:
        resumed = super().with_named_raw(raw)
        resumed.task = self.task._replace(value_centre=raw["value_centre"], value_scale=raw["value_scale"])
        return resumed

    def _compute_noise_sd(self, latent: Tensor) -> Tensor:
        growth = softplus(self["noise_growth"] * latent / LATENT_PER_SCALE) / math.log(2)
        return MIN_NOISE_SD + self["noise_sd"] * growth

"""The choice, and an RT that follows a learned curve of difficulty. It assumes no decision process."""

import math

import torch
from torch import Tensor

from rtgp.likelihoods.base import TimedLikelihood
from rtgp.likelihoods.choice import Choice
from rtgp.likelihoods.hyperparameters import Hyperprior, positive
from rtgp.likelihoods.responses import Responses

MIN_LOG_RT_SCALE = 0.03  # keeps the density finite when RTs lie on a coarse grid


class Chronometric(TimedLikelihood, Choice):
    """log RT is Student-t, with 4 degrees of freedom, around

        log(peak_rt_s) + log(1 - b + b / sqrt(1 + (k g)^2)),

    with an offset between the two choices. The speed-up b differs between the sides of g = 0, since in a forced
    choice one side is seeing clearly and the other is guessing. At b = 0 this is `Choice`.
    """

    def declare(self) -> dict[str, Hyperprior]:
        return {
            **super().declare(),
            "peak_rt_s": positive(1.2 * self.task.median_rt_s, 0.4),
            "speed_up": Hyperprior.from_logit_normal(0.4, 1.0),
            "speed_up_asymmetry": Hyperprior(0, 1.0 if self.task.guess_rate else 0.4),
            "steepness": positive(0.3, 0.35),
            "log_rt_scale": positive(0.2, 0.5),
            "log_rt_choice_gap": Hyperprior(0, 0.1),
        }

    @property
    def log_rt_scale(self) -> Tensor:
        return MIN_LOG_RT_SCALE + self["log_rt_scale"]

    def get_values(self) -> dict[str, float]:
        return {**super().get_values(), "log_rt_scale": float(self.log_rt_scale)}

    def _compute_z_score(self, latent: Tensor, upper: Tensor, rt_s: Tensor) -> Tensor:
        """The distance of log RT from the curve, in units of its scale."""
        odds, asymmetry = torch.logit(self["speed_up"]), self["speed_up_asymmetry"]
        speed_up = torch.sigmoid(odds + asymmetry).where(latent > 0, torch.sigmoid(odds - asymmetry))
        curve = torch.log(1 - speed_up + speed_up * torch.rsqrt(1 + (self["steepness"] * latent) ** 2))
        log_rt = (rt_s / self["peak_rt_s"]).log() - self["log_rt_choice_gap"] * ((upper == 1).double() - 0.5)
        return (log_rt - curve) / self.log_rt_scale

    def log_attentive_density(self, latent: Tensor, upper: Tensor, rt_s: Tensor) -> Tensor:
        t = self._compute_z_score(latent, upper, rt_s)
        log_density = math.log(3 / 8) - (rt_s * self.log_rt_scale).log() - 2.5 * torch.log(1 + t**2 / 4)
        return self.log_attentive_choice(latent, upper) + log_density

    def log_attentive_survival(self, latent: Tensor, rt_s: Tensor) -> Tensor:
        parts = []
        for upper in self.get_choices(Responses.from_values(self.enumerate_values())):
            t = self._compute_z_score(latent, upper, rt_s)
            x = t * torch.rsqrt(4 + t**2)
            parts.append(self.log_attentive_choice(latent, upper) + torch.log((1 - x) ** 2 * (2 + x) / 4))
        return torch.stack(parts).logsumexp(dim=0)

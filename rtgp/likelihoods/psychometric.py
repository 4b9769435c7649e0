"""The psychometric function that results are reported under, and the prior on its two asymptotes."""

from typing import NamedTuple

import torch
from torch import Tensor

TAIL_CUTOFF = 0.001
"""The sigmoid is stretched by this much at both ends and then clipped, so that it can reach `guess_rate` and 1. Normal
and Weibull curves come within rounding error of their asymptotes where a logistic one does not."""
RATE_EXPONENT = 4
"""A rate is its limit times U^4, with U uniform. The median is 6% of the limit, and no value below it is ruled out."""


class AsymptotePrior(NamedTuple):
    """The lower asymptote is `guess_rate` plus a false-alarm rate, and the upper one is 1 minus a miss rate."""

    guess_rate: float
    max_false_alarm_rate: float
    max_miss_rate: float
    z_mean: tuple[float, float] = (0.0, 0.0)
    z_sd: float = 1.0
    """A population moves and narrows the distribution of the two rates' z-scores."""

    def create_curves(self, z_scores: Tensor) -> PsychometricCurves:
        """From `... x 2` standard normal values to curves of shape `...`."""
        z_scores = z_scores.new_tensor(self.z_mean) + self.z_sd * z_scores
        false_alarm_rate, miss_rate = (torch.special.ndtr(z_scores) ** RATE_EXPONENT).unbind(-1)
        lower = self.guess_rate + self.max_false_alarm_rate * false_alarm_rate - TAIL_CUTOFF
        return PsychometricCurves(self.guess_rate, lower, 1 - self.max_miss_rate * miss_rate + TAIL_CUTOFF)


class PsychometricCurves(NamedTuple):
    """P(choice 1 | g) = clip(lower + (upper - lower) sigmoid(g), guess_rate, 1)."""

    guess_rate: float
    lower: Tensor
    upper: Tensor

    def compute_probability(self, log_odds: Tensor) -> Tensor:
        return torch.addcmul(self.lower, self.upper - self.lower, log_odds.sigmoid()).clamp_(self.guess_rate, 1)

"""The probability that a trial is answered. Without it, a stimulus that is always skipped would always score best."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rtgp.design.space import Space
from rtgp.design.trials import UNFITTED_SOURCES, Trial
from rtgp.models.kernels import Embedding

RECENT_TRIAL_COUNT = 300
BANDWIDTH = 0.1
"""Of the Gaussian kernel that smooths the response rate, as an RMS distance in the unit cube."""


class ResponseRate:
    """The fraction of recent trials that were answered, with one pseudo-answer so that an untried setting has 1.

    It is the lower of two rates: at the setting itself, as for a video that does not load, and around it, as for
    speeds that the operator will not run.
    """

    def __init__(self, space: Space, trials: Sequence[Trial]) -> None:
        recent = [
            each for each in trials[-RECENT_TRIAL_COUNT:] if not each.excluded and each.source not in UNFITTED_SOURCES
        ]
        answered = [trial.outcome == "answered" for trial in recent]
        self.space, self.dimension = space, space.dimension
        self.is_always_answered = all(answered)
        if not self.is_always_answered:
            points = torch.from_numpy(space.encode([trial.stimulus for trial in recent]))
            self.settings = points.reshape(-1, self.dimension)
            self.answered = torch.tensor(answered, dtype=torch.float64).repeat_interleave(space.layout.slot_count)

    def predict_rate(self, points: Tensor) -> Tensor:
        """At `n x kd` stimuli: the product of the rates of their slots."""
        if self.is_always_answered:
            return points.new_ones(len(points))
        settings, count = points.reshape(-1, self.dimension), len(self.space.varied)
        weights = (torch.cdist(settings, self.settings) < 1e-6).double()[None]
        if count:
            embed = Embedding(self.space.varied).embed_settings
            distance = torch.cdist(embed(settings), embed(self.settings)) / math.sqrt(count)
            weights = torch.stack([weights[0], torch.exp(-((distance / BANDWIDTH) ** 2) / 2)])
        rates = (1 + weights @ self.answered) / (1 + weights.sum(dim=-1))
        return rates.amin(dim=0).reshape(len(points), -1).prod(dim=1)

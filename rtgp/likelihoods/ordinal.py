"""Ratings: ordered categories, with cut points on the latent."""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, one_hot, pad

from rtgp.likelihoods.base import BaseLikelihood
from rtgp.likelihoods.hyperparameters import Hyperprior, positive
from rtgp.likelihoods.responses import Responses

OUTER_CUT_POINT = 1e3


def compute_log_level_probability(location: Tensor, cut_points: Tensor, level: Tensor) -> Tensor:
    """log P(`level`), counted from 0, where P(at most level k) = sigmoid(cut_points[k] - location).

    `cut_points` ascend along their last axis, and their other axes broadcast against `level`.
    """
    selector = one_hot(level.long(), cut_points.shape[-1] + 1)
    lower = (pad(cut_points, (1, 0), value=-OUTER_CUT_POINT) * selector).sum(dim=-1)
    upper = (pad(cut_points, (0, 1), value=OUTER_CUT_POINT) * selector).sum(dim=-1)
    return logsigmoid(upper - location) + logsigmoid(location - lower) + torch.log(-torch.expm1(lower - upper))


class Ordinal(BaseLikelihood):
    """Proportional odds (McCullagh 1980). With probability `lapse_rate` the rating is uniform.

    The cut points are centred on 0. Level k lies between two that are `spacing` times `width_k` apart.
    """

    relative_latent_noise = 0.0

    def declare(self) -> dict[str, Hyperprior]:
        level_count = self.task.choice_count
        return {
            "lapse_rate": Hyperprior.from_logit_normal(0.01, 1.0),
            "spacing": positive(5 / math.sqrt(level_count), 0.5),
            **{f"width_{level}": positive(1.0, 0.5) for level in range(2, level_count)},
        }

    @property
    def cut_points(self) -> Tensor:
        widths = [self[f"width_{level}"] for level in range(2, self.task.choice_count)]
        positions = self["spacing"][..., None] * torch.stack([0 * self["spacing"], *widths], dim=-1).cumsum(dim=-1)
        return positions - positions.mean(dim=-1, keepdim=True)

    def log_prob(self, latent: Tensor, responses: Responses) -> Tensor:
        log_attentive = compute_log_level_probability(latent, self.cut_points, responses.value)
        return self.mix_lapses(log_attentive, -math.log(self.task.choice_count)) * responses.answered

    def compute_mean_response(self, latent: Tensor) -> Tensor:
        attentive = sum((torch.sigmoid(latent - each) for each in self.cut_points.unbind(-1)), torch.tensor(1.0))
        return attentive + self["lapse_rate"] * ((1 + self.task.choice_count) / 2 - attentive)

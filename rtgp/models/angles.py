"""Continuous responses that are themselves angles, as when a participant reproduces an orientation.

Such a response rises by one period over its circular parameter, so no periodic function fits it. It is a line in that
parameter plus a periodic bias.
"""

import math

import torch
from torch import Tensor

from rtgp.design.parameters import Range
from rtgp.design.space import Space

MIN_RESULTANT_LENGTH = 0.5
MIN_RAYLEIGH_STATISTIC = 6.0
"""Uniform errors exceed it in about one session of 400."""


def has_period(space: Space) -> bool:
    return any(parameter.period for parameter in space.ranges.values())


def unwrap_angles(space: Space, points: Tensor, values: Tensor) -> Tensor | None:
    """The `n` values within half a period of the circular parameter that they follow; None if they follow none."""
    for axis, parameter in enumerate(space.varied.values()):
        if isinstance(parameter, Range) and (period := parameter.period) and len(values):
            angles = torch.from_numpy(parameter.from_unit(points[:, axis].numpy()))
            length, constant_length = (_compute_resultant_length(each / period) for each in (values - angles, values))
            is_concentrated = len(values) * length**2 > MIN_RAYLEIGH_STATISTIC
            if is_concentrated and length > max(MIN_RESULTANT_LENGTH, constant_length):
                return angles + (values - angles + period / 2) % period - period / 2
    return None


def _compute_resultant_length(turns: Tensor) -> float:
    """1 if all angles are equal, and near 0 if they are uniform."""
    return float(torch.exp(1j * math.tau * turns).mean().abs())

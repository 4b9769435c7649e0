"""Hyperparameters as one unconstrained vector with a normal prior."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, Self

import torch
from gpytorch.priors import NormalPrior
from torch import Tensor


class Hyperprior(NamedTuple):
    """The value is `transform(raw)`, with raw ~ Normal(loc, scale)."""

    loc: float
    scale: float
    transform: Callable[[Tensor], Tensor] = torch.positive

    @classmethod
    def from_logit_normal(cls, median: float, scale: float) -> Hyperprior:
        """A value between 0 and 1, whose log-odds have the standard deviation `scale`."""
        return cls(math.log(median / (1 - median)), scale, torch.sigmoid)


def positive(median: float, spread: float) -> Hyperprior:
    """A log-normal prior; `spread` is the standard deviation of the logarithm."""
    return Hyperprior(math.log(median), spread, torch.exp)


class Parameterized:
    """An immutable object with `p` named hyperparameters. `self["name"]` is the constrained value of one."""

    def __init__(self, hyperpriors: dict[str, Hyperprior]) -> None:
        self.hyperpriors = hyperpriors
        loc, scale = torch.tensor([each[:2] for each in hyperpriors.values()], dtype=torch.float64).T
        self.hyperprior = NormalPrior(loc, scale, validate_args=False)
        self._set_raw(loc)

    def __getitem__(self, name: str) -> Tensor:
        return self._values[name]

    def with_raw(self, raw: Tensor) -> Self:
        """A copy at these unconstrained values: shape `p`, or `p x n` to give each trial its own."""
        updated = copy.copy(self)
        updated._set_raw(raw)
        return updated

    @property
    def z_scores(self) -> Tensor:
        """The raw values, standardised by their priors."""
        z_scores: Tensor = (self.raw - self.hyperprior.loc) / self.hyperprior.scale
        return z_scores

    def with_z_scores(self, z_scores: Tensor) -> Self:
        return self.with_raw(self.hyperprior.loc + self.hyperprior.scale * z_scores)

    def can_resume(self, raw: Mapping[str, float]) -> bool:
        """Whether `raw`, from an earlier fit's `get_named_raw`, can be this one's starting point."""
        return self.get_named_raw().keys() <= raw.keys()

    def with_named_raw(self, raw: Mapping[str, float]) -> Self:
        """The inverse of `get_named_raw`. `raw` may hold other names too."""
        return self.with_raw(torch.tensor([raw[name] for name in self.hyperpriors], dtype=torch.float64))

    def get_named_raw(self) -> dict[str, float]:
        return dict(zip(self.hyperpriors, self.raw.tolist(), strict=True))

    def get_values(self) -> dict[str, float]:
        """The constrained values, as `FittedModel.parameters` shows them."""
        return {name: float(value) for name, value in self._values.items()}

    def compute_log_hyperprior(self) -> Tensor:
        density: Tensor = self.hyperprior.log_prob(self.raw)
        return density.sum()

    def _set_raw(self, raw: Tensor) -> None:
        self.raw = raw
        rows = zip(self.hyperpriors.items(), raw.unbind(), strict=True)
        self._values = {name: hyperprior.transform(row) for (name, hyperprior), row in rows}

"""Covariance functions of settings, which combine with `+` and `*`.

A kernel reads its hyperparameters by name from `values` on each call, so that a fit can differentiate through it and
share it between members. `left` is `... x n x d`, `right` is `... x m x d`, and results broadcast to `... x n x m`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import gpytorch
import torch
from gpytorch.kernels import MaternKernel, RBFKernel
from torch import Tensor
from torch.nn.functional import one_hot

from rtgp.design.parameters import Categorical, Range
from rtgp.design.space import NO_ITEM
from rtgp.likelihoods.hyperparameters import Parameterized

FeatureMap = Callable[[Parameterized, Tensor], Tensor]
"""From hyperparameters and `... x n x d` settings to `... x n x f` features."""


class Kernel(ABC):
    @abstractmethod
    def __call__(self, values: Parameterized, left: Tensor, right: Tensor) -> Tensor: ...

    def __add__(self, other: Kernel) -> Kernel:
        return Sum(self, other)

    def __mul__(self, other: Kernel) -> Kernel:
        return Product(self, other)


@dataclass(frozen=True)
class Sum(Kernel):
    first: Kernel
    second: Kernel

    def __call__(self, values: Parameterized, left: Tensor, right: Tensor) -> Tensor:
        return self.first(values, left, right) + self.second(values, left, right)


@dataclass(frozen=True)
class Product(Kernel):
    first: Kernel
    second: Kernel

    def __call__(self, values: Parameterized, left: Tensor, right: Tensor) -> Tensor:
        return self.first(values, left, right) * self.second(values, left, right)


@dataclass(frozen=True)
class Constant(Kernel):
    """k = scale^exponent, where `scale` is a number or the name of a hyperparameter."""

    scale: float | str
    exponent: int = 2

    def __call__(self, values: Parameterized, left: Tensor, right: Tensor) -> Tensor:
        return (
            values[self.scale].pow(self.exponent)
            if isinstance(self.scale, str)
            else left.new_full((), self.scale**self.exponent)
        )


@dataclass(frozen=True)
class DotProduct(Kernel):
    """k = sd^2 phi(x) . phi(x'), where `sd` names a hyperparameter, or is None for 1."""

    compute_features: FeatureMap
    sd: str | None = None

    def __call__(self, values: Parameterized, left: Tensor, right: Tensor) -> Tensor:
        features = self.compute_features(values, left)
        scaled = values[self.sd].square() * features if self.sd else features
        return scaled @ (features if right is left else self.compute_features(values, right)).mT


class SameItem(Kernel):
    """k = 1 between two settings that are the same item of the pool, else 0."""

    def __call__(self, values: Parameterized, left: Tensor, right: Tensor) -> Tensor:
        items = left[..., :, None, -1]
        return ((items == right[..., None, :, -1]) & (items != NO_ITEM)).double()


class Embedding:
    """Settings as centred Euclidean vectors.

    A range is a line of length 1, or with a `period` an arc of that length. The labels of a category are all at
    distance 1.
    """

    def __init__(self, parameters: Mapping[str, Range | Categorical]) -> None:
        self.parameters = list(parameters.values())
        self.length_scale_names = [f"length_scale.{name}" for name in parameters]
        is_linear = [isinstance(each, Range) and not each.period for each in self.parameters]
        self._is_linear, self._is_cube = torch.tensor(is_linear, dtype=torch.float64)[:, None], all(is_linear)
        widths = [_embed_parameter(each, torch.zeros(1, dtype=torch.float64)).shape[-1] for each in self.parameters]
        self.axes = torch.arange(len(widths)).repeat_interleave(torch.tensor(widths, dtype=torch.int64))
        """For each coordinate of the embedding, its parameter's axis."""
        is_numeric = torch.tensor([isinstance(each, Range) for each in self.parameters], dtype=torch.bool)[self.axes]
        pairs = ((self.axes[:, None] < self.axes) & is_numeric[:, None] & is_numeric).nonzero()
        # Multiplying by a matrix of zeros and ones selects columns several times faster than indexing does.
        self._pair_selectors = tuple(torch.eye(len(self.axes), dtype=torch.float64)[:, each] for each in pairs.T)
        self._interaction_count = math.comb(sum(isinstance(each, Range) for each in self.parameters), 2)

    def embed_settings(self, settings: Tensor, scales: Tensor | None = None) -> Tensor:
        """Each parameter's coordinates are divided by its entry of `scales`, which has shape `d`."""
        settings = settings[..., : len(self.parameters)]  # without a pool's item coordinate
        if self._is_cube:
            return settings - 0.5 if scales is None else (settings - 0.5) / scales
        embedded = torch.cat(list(map(_embed_parameter, self.parameters, settings.unbind(-1), strict=True)), dim=-1)
        return embedded if scales is None else embedded / scales[self.axes]

    def compute_linear_features(self, _: Parameterized, settings: Tensor) -> Tensor:
        return self.embed_settings(settings)

    def compute_interaction_features(self, _: Parameterized, settings: Tensor) -> Tensor:
        """The products of pairs of numeric parameters, scaled so that their variances over the space sum to 1."""
        embedded, (first, second) = self.embed_settings(settings), self._pair_selectors
        return (embedded @ first) * (embedded @ second) * (12 / math.sqrt(self._interaction_count))

    def compute_quadratic_feature(self, values: Parameterized, settings: Tensor) -> Tensor:
        """`bowl` times the centred squared distance from the middle of the ranges. A circle has no middle."""
        return values["bowl"] * (((settings[..., : len(self.parameters)] - 0.5).square() - 1 / 12) @ self._is_linear)


def _embed_parameter(parameter: Range | Categorical, unit: Tensor) -> Tensor:
    """From `...` unit coordinates to `... x f` coordinates whose mean over the parameter's values is 0."""
    if isinstance(parameter, Categorical):
        count = len(parameter.categories)
        return (one_hot((unit * count).long().clamp(0, count - 1), count).to(unit) - 1 / count) / math.sqrt(2)
    if not parameter.period:
        return unit[..., None] - 0.5
    radius = parameter.period / parameter.span / math.tau
    angle, mean_cosine = (unit - 0.5) / radius, 2 * radius * math.sin(0.5 / radius)
    return radius * torch.stack([angle.sin(), angle.cos() - mean_cosine], dim=-1)


class Stationary(Kernel):
    """GPyTorch's Matern 5/2 or RBF correlation, with the length scale `length_scale.NAME` for each parameter."""

    def __init__(self, embedding: Embedding, name: str) -> None:
        self.embedding = embedding
        self.base_kernel: gpytorch.kernels.Kernel = (
            (MaternKernel(nu=2.5) if name == "matern" else RBFKernel()).double().requires_grad_(False)
        )
        self.base_kernel.lengthscale = torch.tensor(1.0, dtype=torch.float64)

    def __call__(self, values: Parameterized, left: Tensor, right: Tensor) -> Tensor:
        if (left is right and left.shape[-2] == 1) or not self.embedding.parameters:  # every distance is 0
            return left.new_ones(*left.shape[:-1], right.shape[-2])
        scales = torch.stack([values[name] for name in self.embedding.length_scale_names])
        left, right = (self.embedding.embed_settings(settings, scales) for settings in (left, right))
        return self.base_kernel.forward(left, right).to_dense()


@dataclass(frozen=True)
class SlotSymmetric(Kernel):
    """A kernel of whole stimuli (`... x n x kd`) that is invariant to rotating their `k` slots.

    For pairs it is (k(a, a') k(b, b') + k(a, b') k(b, a')) / 2.
    """

    kernel: Kernel
    slot_count: int

    def __call__(self, values: Parameterized, left: Tensor, right: Tensor) -> Tensor:
        lefts, rights = left.chunk(self.slot_count, dim=-1), right.chunk(self.slot_count, dim=-1)
        products = [
            torch.stack(
                [
                    self.kernel(values, slot, rights[(index + shift) % self.slot_count])
                    for index, slot in enumerate(lefts)
                ]
            ).prod(dim=0)
            for shift in range(self.slot_count)
        ]
        return torch.stack(products).mean(dim=0)

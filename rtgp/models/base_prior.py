"""The interface of a GP prior on the latent log-odds.

A prior is a mean and a kernel of settings. At a stimulus, the latent is its layout's contrast of the values at its
slots. For pairs that, plus a position bias, gives the preference kernel of Houlsby et al. (2011).

A set of three or more has no single latent. Its points are options: a setting, and then the index of its slot. The
latent at an option is the setting's utility plus the slot's position bias.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from rtgp.design.parameters import Categorical, Range
from rtgp.design.stimulus_layouts import SINGLE, StimulusLayout
from rtgp.likelihoods.hyperparameters import Hyperprior, Parameterized, positive
from rtgp.models.kernels import Constant, DotProduct, Embedding, Kernel, SameItem, Stationary

POSITION_BIAS_SD = 0.3
"""In log-odds, for a pair. A set has a hyperparameter with this median."""


@dataclass(frozen=True)
class Domain:
    """The inputs of a GP."""

    parameters: Mapping[str, Range | Categorical]
    layout: StimulusLayout = SINGLE
    kernel_name: str = "matern"
    has_pool: bool = False
    """If so, a setting's last coordinate identifies its item."""

    @property
    def dimension(self) -> int:
        return max(len(self.parameters), 1)

    def create_stationary_kernel(self) -> Stationary:
        return Stationary(Embedding(self.parameters), self.kernel_name)

    def create_linear_kernel(self) -> Kernel:
        return DotProduct(Embedding(self.parameters).compute_linear_features, "plane")

    def add_item_term(
        self, kernel: Kernel, hyperpriors: dict[str, Hyperprior], item_sd: Hyperprior
    ) -> tuple[Kernel, dict[str, Hyperprior]]:
        """Give each item of a pool an independent term, for what its features do not explain."""
        if not self.has_pool:
            return kernel, hyperpriors
        return kernel + Constant("item_sd") * SameItem(), {**hyperpriors, "item_sd": item_sd}

    def create_length_scale_priors(self, median: float, spread: float) -> dict[str, Hyperprior]:
        return {f"length_scale.{name}": positive(median, spread) for name in self.parameters}


class Prior(Parameterized):
    """Points are `... x n x kd` for a layout with `k` slots; by default, the layout is the domain's."""

    def __init__(self, domain: Domain, kernel: Kernel, hyperpriors: dict[str, Hyperprior]) -> None:
        self.domain = domain
        self.kernel = kernel
        bias = {"position_bias_sd": positive(POSITION_BIAS_SD, 0.7)} if is_set(domain.layout) else {}
        super().__init__(hyperpriors | bias)

    def get_scale_prior(self) -> Hyperprior:
        """The prior on a factor of the whole latent, which represents the uncertainty of the tuned amplitudes."""
        return positive(1.0, 0.4)

    def get_offset_sd(self) -> float:
        """Of a constant that the sampler adds to the latent. In a comparison it is part of the position bias."""
        return 0.1 if self.domain.layout.is_comparison else 1.0

    def compute_setting_mean(self, settings: Tensor) -> Tensor:
        return settings.new_zeros(settings.shape[:-1])

    def compute_mean(self, points: Tensor, layout: StimulusLayout | None = None) -> Tensor:
        """Shape `... x n`."""
        layout = layout or self.domain.layout
        return _apply_contrasts(self.compute_setting_mean(_stack_slots(points, layout)), layout)

    def compute_covariance(
        self,
        left: Tensor,
        right: Tensor,
        left_layout: StimulusLayout | None = None,
        right_layout: StimulusLayout | None = None,
    ) -> Tensor:
        """Shape `... x n x m`."""
        left_layout, right_layout = left_layout or self.domain.layout, right_layout or self.domain.layout
        covariance = self.kernel(self, _stack_slots(left, left_layout), _stack_slots(right, right_layout))
        covariance = _apply_contrasts(_apply_contrasts(covariance, right_layout).mT, left_layout).mT
        if is_set(left_layout) and is_set(right_layout):
            return covariance + self["position_bias_sd"] ** 2 * (left[..., :, None, -1] == right[..., None, :, -1])
        has_bias = left_layout.is_comparison and right_layout.is_comparison
        return covariance + POSITION_BIAS_SD**2 if has_bias else covariance

    def compute_variance(self, points: Tensor, layout: StimulusLayout | None = None) -> Tensor:
        """Shape `... x n`."""
        batch = points[..., None, :]
        return self.compute_covariance(batch, batch, layout, layout)[..., 0, 0]

    def get_values(self) -> dict[str, float]:
        """With length scales in their parameters' units."""
        values = super().get_values()
        for name, parameter in self.domain.parameters.items():
            values[f"length_scale.{name}"] *= parameter.span if isinstance(parameter, Range) else 1.0
        return values


def is_set(layout: StimulusLayout) -> bool:
    """Whether a stimulus shows more than a pair."""
    return layout.slot_count > 2


def _stack_slots(points: Tensor, layout: StimulusLayout) -> Tensor:
    """From `... x n x kd` stimuli to `... x kn x d` settings, slot by slot."""
    if is_set(layout):
        return points[..., :-1]
    return torch.cat(points.chunk(layout.slot_count, dim=-1), dim=-2) if layout.is_comparison else points


def _apply_contrasts(values: Tensor, layout: StimulusLayout) -> Tensor:
    """From `... x kn` values at `_stack_slots(points)` to the `... x n` latents of a layout with one contrast."""
    if not layout.is_comparison or is_set(layout):
        return values
    [weights] = layout.contrast_matrix.tolist()
    first, *others = values.unflatten(-1, (layout.slot_count, values.shape[-1] // layout.slot_count)).unbind(-2)
    latent: Tensor = weights[0] * first
    for weight, slot in zip(weights[1:], others, strict=True):
        latent = latent.add(slot, alpha=weight)
    return latent

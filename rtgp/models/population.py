"""A GP prior that starts from what other participants showed."""

import copy
import math
from collections.abc import Callable, Hashable, Mapping
from functools import partial

import torch
from torch import Tensor

from rtgp.design.population import PooledHyperparameters, PopulationPrior
from rtgp.design.space import NO_ITEM
from rtgp.design.stimulus_layouts import SINGLE
from rtgp.likelihoods.base import BaseLikelihood
from rtgp.likelihoods.hyperparameters import Hyperprior, Parameterized, positive
from rtgp.models.base_prior import Domain, Prior
from rtgp.models.kernels import Constant, DotProduct, Kernel
from rtgp.models.priors import SmoothPrior

PERSON_HYPERPRIOR_SD = 0.7
"""How far a person's likelihood hyperparameters lie from the population's, in SDs of their default hyperpriors."""


def shift_hyperpriors(likelihood: BaseLikelihood, z_scores: Mapping[str, float]) -> BaseLikelihood:
    """A copy whose hyperpriors are narrower, and centred on these z-scores of the default ones."""
    hyperpriors = {
        name: each._replace(loc=each.loc + each.scale * z_scores[name], scale=PERSON_HYPERPRIOR_SD * each.scale)
        if name in z_scores
        else each
        for name, each in likelihood.declare().items()
    }
    shifted = copy.copy(likelihood)
    Parameterized.__init__(shifted, hyperpriors)
    return shifted


class CachedFunction:
    """A function of settings that has no tuned hyperparameter. A fit evaluates it at the same trials on every step."""

    MAX_RESULT_COUNT = 3

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function = function
        self._results: dict[Hashable, Tensor] = {}

    def __call__(self, *settings: Tensor) -> Tensor:
        if any(each.requires_grad for each in settings) or torch.is_inference_mode_enabled():
            return self.function(*settings)
        key = tuple((each.shape, each.numpy().tobytes()) for each in settings)
        result = self._results[key] if key in self._results else self.function(*settings)
        self._results = dict([*self._results.items()][1 - self.MAX_RESULT_COUNT :]) | {key: result}
        return result


class FixedKernel(Kernel):
    """The kernel of `prior`, at that prior's own hyperparameters."""

    def __init__(self, prior: Prior) -> None:
        self._compute_covariance = CachedFunction(partial(prior.kernel, prior))

    def __call__(self, values: Parameterized, left: Tensor, right: Tensor) -> Tensor:
        return self._compute_covariance(left, right)


class PooledPrior(Prior):
    """g = gain (population mean + components . u + individuality f), where f has the usual kernel, monotone or not.

    `individuality` has a wide hyperprior, so it grows for a participant who is unlike the others.
    """

    def __init__(self, default: Prior, population: PopulationPrior, pooled: PooledHyperparameters) -> None:
        self.base = default.with_named_raw(default.get_named_raw() | pooled.kernel)
        self.anchors = torch.tensor(population.points, dtype=torch.float64)
        curves = torch.tensor([population.mean, *population.components], dtype=torch.float64)
        curves[0] -= self.base.compute_setting_mean(self.anchors)
        square = self.base.compute_covariance(self.anchors, self.anchors, SINGLE, SINGLE)
        coefficients = torch.linalg.solve(square + (1e-8 * square.diagonal()).diag(), curves.T)
        self._interpolate_curves = CachedFunction(partial(_interpolate_curves, self.base, self.anchors, coefficients))
        kernel = DotProduct(self._compute_components) + Constant("individuality") * FixedKernel(self.base)
        hyperpriors = {"gain": positive(1.0, pooled.log_gain_sd), "individuality": positive(pooled.individuality, 1.2)}
        super().__init__(default.domain, Constant("gain") * kernel, hyperpriors)

    def compute_setting_mean(self, settings: Tensor) -> Tensor:
        return self["gain"] * (self.base.compute_setting_mean(settings) + self._interpolate_curves(settings)[..., 0])

    def get_scale_prior(self) -> Hyperprior:
        """The latent is proportional to `gain`, so this integrates over that hyperparameter."""
        return self.hyperpriors["gain"]._replace(loc=-math.log(self["gain"]))

    def get_offset_sd(self) -> float:
        return 0.3 * super().get_offset_sd()

    def get_values(self) -> dict[str, float]:
        return self.base.get_values() | Parameterized.get_values(self)

    def _compute_components(self, _: Parameterized, settings: Tensor) -> Tensor:
        return self._interpolate_curves(settings)[..., 1:]


class PopulationInformedPrior(Prior):
    """A stored prior of version 1: its mean and covariance, plus `SmoothPrior` scaled by `individuality`."""

    def __init__(self, domain: Domain, population: PopulationPrior) -> None:
        # The population is known at fixed points; the untuned smooth prior interpolates between them.
        self.interpolator = SmoothPrior(domain)
        self.anchors = torch.tensor(population.points, dtype=torch.float64)
        if domain.has_pool and self.anchors.shape[1] == len(domain.parameters):  # stored without item coordinates
            self.anchors = torch.nn.functional.pad(self.anchors, (0, 1), value=NO_ITEM)
        curves = torch.tensor([population.mean, *population.components], dtype=torch.float64)
        square = self.interpolator.compute_covariance(self.anchors, self.anchors, SINGLE, SINGLE)
        self.coefficients = torch.linalg.solve(square + 1e-5 * torch.eye(len(square), dtype=torch.float64), curves.T)
        hyperpriors = {
            **self.interpolator.hyperpriors,
            "individuality": positive(0.16, 1.0),
            "sensitivity_sd": positive(0.2, 0.5),
        }
        kernel = DotProduct(self._compute_components) + Constant("individuality") * self.interpolator.kernel
        super().__init__(domain, kernel, hyperpriors)

    def compute_setting_mean(self, settings: Tensor) -> Tensor:
        return self._interpolate_curves(settings)[..., 0]

    def get_scale_prior(self) -> Hyperprior:
        return positive(1.0, 0.25)

    def get_offset_sd(self) -> float:
        return 0.3 * super().get_offset_sd()

    def _compute_components(self, values: Parameterized, settings: Tensor) -> Tensor:
        """The mean is a component too, because people differ in their gain."""
        curves = self._interpolate_curves(settings)
        return torch.cat([values["sensitivity_sd"] * curves[..., :1], curves[..., 1:]], dim=-1)

    def _interpolate_curves(self, settings: Tensor) -> Tensor:
        return _interpolate_curves(self.interpolator, self.anchors, self.coefficients, settings)


def _interpolate_curves(interpolator: Prior, anchors: Tensor, coefficients: Tensor, settings: Tensor) -> Tensor:
    """The mean and then each component, in the last axis."""
    flat = settings.reshape(-1, settings.shape[-1])
    curves: Tensor = interpolator.compute_covariance(flat, anchors, SINGLE, SINGLE) @ coefficients
    return curves.reshape(*settings.shape[:-1], curves.shape[-1])

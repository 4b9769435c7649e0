"""The GP priors that experiments use, with their hyperpriors."""

import math
from dataclasses import dataclass

import torch
from gpytorch.priors import GammaPrior
from torch import Tensor

from rtgp.design.parameters import Range
from rtgp.likelihoods.choice import PROBIT_SCALE
from rtgp.likelihoods.hyperparameters import Hyperprior, Parameterized, positive
from rtgp.models.base_prior import Domain, Prior
from rtgp.models.kernels import Constant, DotProduct, Embedding


@dataclass(frozen=True)
class PriorOptions:
    """The hyperpriors' medians that `benchmarks.calibration` selects by leaving one data set out."""

    length_scale: float = 0.4
    """In the unit cube, per square root of the dimension."""
    amplitude: float = 4.0
    saddle: float = 0.5
    context_length_scale: float = 0.3
    relative_amplitude: float = 0.28
    """With an intensity: the spread of the threshold over contexts, as a fraction of the range."""


OPTIONS = PriorOptions()


class SmoothPrior(Prior):
    """A stationary function plus a linear one, a constant, pairwise products, and a bowl or dome.

    The bowl is centred on the middle of the space, because bounds tend to be set around what is of interest. With
    `has_winding` a line along each circular parameter is added, for a response that is itself an angle.
    """

    OFFSET_SD = 2.0

    def __init__(self, domain: Domain, has_winding: bool = False) -> None:
        quadratic = DotProduct(Embedding(domain.parameters).compute_quadratic_feature)
        trend = domain.create_linear_kernel() + quadratic + Constant(self.OFFSET_SD)
        hyperpriors = {
            **domain.create_length_scale_priors(OPTIONS.length_scale * math.sqrt(domain.dimension), 0.3),
            "amplitude": positive(OPTIONS.amplitude, 0.6),
            "plane": positive(4.0, 1.0),
            "bowl": positive(4.0, 0.6),
        }
        if sum(isinstance(each, Range) for each in domain.parameters.values()) > 1:
            trend += DotProduct(Embedding(domain.parameters).compute_interaction_features, "saddle")
            hyperpriors["saddle"] = positive(OPTIONS.saddle, 1.2)
        if has_winding:
            trend += DotProduct(self._compute_circular_positions, "winding")
            hyperpriors |= {
                "winding": positive(10.0, 0.5),
                "amplitude": positive(0.3, 1.0),
                "plane": positive(0.3, 1.0),
            }
        kernel = Constant("amplitude") * domain.create_stationary_kernel() + trend
        if domain.parameters:
            super().__init__(domain, *domain.add_item_term(kernel, hyperpriors, positive(0.7, 1.0)))
        else:
            super().__init__(domain, *domain.add_item_term(Constant(self.OFFSET_SD), {}, positive(1.5, 0.6)))

    def _compute_circular_positions(self, _: Parameterized, settings: Tensor) -> Tensor:
        parameters = self.domain.parameters.values()
        axes = [axis for axis, each in enumerate(parameters) if isinstance(each, Range) and each.period]
        return settings[..., axes] - 0.5


class SemiParametricPrior(Prior):
    """g = slope (x - 1/2 + f(c) + (x - pivot) h(c)): nearly linear in the intensity x, given the context c.

    f and h are GPs relative to the mean slope, so the spread of thresholds does not depend on how steep the curve is.
    `pivot` is the intensity at which contexts differ least.
    """

    OFFSET_SD = 0.25

    def __init__(self, domain: Domain, intensity: str, sign: int) -> None:
        self.sign = sign
        self.axis = list(domain.parameters).index(intensity)
        variance = Constant("amplitude") + Constant("slope_variation") * DotProduct(self._compute_pivot_distance)
        relative = (
            variance * domain.create_stationary_kernel() + domain.create_linear_kernel() + Constant(self.OFFSET_SD)
        )
        hyperpriors = {
            **domain.create_length_scale_priors(
                OPTIONS.context_length_scale * math.sqrt(max(domain.dimension - 1, 1)), 0.35
            ),
            f"length_scale.{intensity}": positive(2.0, 0.25),
            "amplitude": positive(OPTIONS.relative_amplitude, 0.6),
            "plane": positive(0.2, 0.6),
            "slope": positive(10.0, 0.9) if domain.dimension > 1 else positive(16.0, 1.2),
            "slope_variation": positive(0.6 if domain.dimension > 1 else 0.2, 0.5),
            "pivot": Hyperprior(0.5, 0.7 if domain.dimension > 1 else 0.2),
        }
        super().__init__(domain, *domain.add_item_term(Constant("slope") * relative, hyperpriors, positive(0.3, 1.0)))

    def get_scale_prior(self) -> Hyperprior:
        """The latent is proportional to `slope`, so this integrates over that hyperparameter."""
        hyperprior = self.hyperpriors["slope"]
        return hyperprior._replace(loc=hyperprior.loc - math.log(self["slope"]))

    def get_offset_sd(self) -> float:
        return self.OFFSET_SD * float(self["slope"])

    def compute_setting_mean(self, settings: Tensor) -> Tensor:
        return self.sign * self["slope"] * (settings[..., self.axis] - 0.5)

    def _compute_pivot_distance(self, values: Parameterized, settings: Tensor) -> Tensor:
        return settings[..., self.axis, None] - values["pivot"]


class Shvartsman2024Prior(Prior):
    """Appendix A of Shvartsman et al. (2024): length scales InverseGamma(4.6, 1), and a variance uniform on 1 to 4.

    That variance is on the probit scale, to which the latent of every likelihood is converted.
    """

    INVERSE_LENGTH_SCALE = GammaPrior(torch.tensor(4.6, dtype=torch.float64), torch.tensor(1.0, dtype=torch.float64))

    def __init__(self, domain: Domain) -> None:
        hyperpriors = {
            **domain.create_length_scale_priors(0.25, 0.5),
            "probit_variance": Hyperprior(0, 2, _map_to_variance_range),
        }
        kernel = Constant(PROBIT_SCALE) * Constant("probit_variance", exponent=1) * domain.create_stationary_kernel()
        super().__init__(domain, kernel, hyperpriors)

    def compute_log_hyperprior(self) -> Tensor:
        log_lengths = self.raw[: len(self.domain.parameters)]
        density: Tensor = self.INVERSE_LENGTH_SCALE.log_prob(torch.exp(-log_lengths)) - 2 * log_lengths
        return density.sum()


def _map_to_variance_range(raw: Tensor) -> Tensor:
    return 1 + 3 * torch.sigmoid(raw)

"""The forced-choice likelihood of a study, whose sigmoid may have any shape from Weibull to logistic."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from rtgp.likelihoods.base import Likelihood
from rtgp.likelihoods.hyperparameters import Hyperprior


class AsymmetricChoice(Likelihood):
    """P(wrong | g) = (1 - guess_rate) (1 + s exp(a + b g))^(-1 / s), the family of Aranda-Ordaz (1981).

    The `symmetry` s is 1 for a logistic curve and 0 for a Weibull one. The constants a and b give every curve the
    midpoint and interquartile range of sigmoid(g). Without s, the fitted slope would depend on where the trials lie.
    """

    def declare(self) -> dict[str, Hyperprior]:
        return {**super().declare(), "symmetry": Hyperprior.from_logit_normal(0.45, 1.5)}

    def log_attentive_choice(self, latent: Tensor, upper: Tensor) -> Tensor:
        symmetry = self["symmetry"]
        low, middle, high = (torch.expm1(-symmetry * math.log1p(-level)).log() for level in (0.25, 0.5, 0.75))
        exponent = middle + (high - low) / math.log(9) * latent
        log_wrong = math.log1p(-self.task.guess_rate) - softplus(exponent) / symmetry
        return torch.log1p(-log_wrong.exp()).where(upper, log_wrong)

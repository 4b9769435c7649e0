"""The choice alone."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from rtgp.likelihoods.base import Likelihood
from rtgp.likelihoods.hyperparameters import Hyperprior, positive

PROBIT_SCALE = 1.702
"""Phi(g / 1.702) is within 0.01 of sigmoid(g), so both links share one latent scale."""


class Choice(Likelihood):
    """P(choice 1 | g) = guess_rate + (1 - guess_rate) sigmoid(g).

    With ties, P(a) = sigmoid(g - d) and P(b) = sigmoid(-g - d), where d is `tie_band` (Rao and Kupper 1967).
    """

    def declare(self) -> dict[str, Hyperprior]:
        return {**super().declare(), **({"tie_band": positive(0.7, 1.0)} if self.task.has_ties else {})}

    def log_attentive_choice(self, latent: Tensor, upper: Tensor) -> Tensor:
        if self.task.has_ties:
            band = self["tie_band"]
            log_a, log_b = logsigmoid(latent - band), logsigmoid(-latent - band)
            return log_a.where(upper == 1, log_b.where(upper == 0, log_a + log_b + torch.expm1(2 * band).log()))
        signed = latent.where(upper, -latent)
        log_link: Tensor = torch.special.log_ndtr(signed / PROBIT_SCALE) if self.task.probit else logsigmoid(signed)
        if not self.task.guess_rate:
            return log_link
        guess_rate = latent.new_tensor(self.task.guess_rate)
        return torch.logaddexp(torch.log1p(-guess_rate) + log_link, (guess_rate * upper).log())

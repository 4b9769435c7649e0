"""A confidence rating beside a choice."""

from torch import Tensor
from torch.nn.functional import softplus

from rtgp.likelihoods.base import Likelihood
from rtgp.likelihoods.choice import Choice
from rtgp.likelihoods.chronometric import Chronometric
from rtgp.likelihoods.hyperparameters import Hyperprior, Parameterized, positive
from rtgp.likelihoods.ordinal import compute_log_level_probability
from rtgp.likelihoods.responses import Responses, Task

TYPICAL_SUPPORT = 2.0

CONFIDENCE_HYPERPRIORS = {
    "confidence_slope": Hyperprior(0.8, 0.35),
    "confidence_error_ratio": Hyperprior(0.1, 0.35),
    "confidence_offset": Hyperprior(-0.5, 1.5),
    "confidence_spread": positive(1.4, 0.25),
}


def compute_log_confidence_probability(
    values: Parameterized, task: Task, support: Tensor, confidence: Tensor, shift: Tensor | float = 0.0
) -> Tensor:
    """log P(confidence | support), where `support` is the log-odds in favour of the choice; 0 without a confidence.

    It is proportional odds, with the location `confidence_slope` times the support. Negative support counts
    `confidence_error_ratio` times, since people seldom notice their errors. The cut points are the logits of the
    person's own cumulative frequencies, times `confidence_spread`. `values` holds the `CONFIDENCE_HYPERPRIORS`.
    """
    folded = support.where(support > 0, values["confidence_error_ratio"] * support)
    location = values["confidence_slope"] * (folded - TYPICAL_SUPPORT) + values["confidence_offset"] + shift
    cut_points = values["confidence_spread"][..., None] * support.new_tensor(task.confidence_frequencies).logit()
    return compute_log_level_probability(location, cut_points, (confidence - 1).clamp_min(0)) * (confidence > 0)


class Confidence(Likelihood):
    """Multiplies another likelihood of the choice by that of its confidence."""

    uses_confidence = True

    def declare(self) -> dict[str, Hyperprior]:
        return {**super().declare(), **CONFIDENCE_HYPERPRIORS, "confidence_choice_gap": Hyperprior(0, 0.5)}

    def log_prob(self, latent: Tensor, responses: Responses) -> Tensor:
        sign = responses.upper.double() - (responses.value == 0).double()  # 0 for a tie
        # In forced choice, the evidence is the log-odds of being correct, less those of a guess.
        evidence = softplus(latent - latent.new_tensor(self.task.guess_rate).log()) if self.task.guess_rate else latent
        shift = self["confidence_choice_gap"] * sign / 2
        log_confidence = compute_log_confidence_probability(
            self, self.task, sign * evidence, responses.confidence, shift
        )
        return super().log_prob(latent, responses) + log_confidence


class ChoiceWithConfidence(Confidence, Choice):
    pass


class ChronometricWithConfidence(Confidence, Chronometric):
    pass

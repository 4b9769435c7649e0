"""The likelihood of a response given the latent g.

Shapes: a latent is `... x n` for `n` trials, and broadcasts against the fields of `Responses`.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from rtgp.likelihoods.hyperparameters import Hyperprior, Parameterized
from rtgp.likelihoods.quadrature import TRAPEZOID
from rtgp.likelihoods.responses import Responses, Task


class TiltedMoments(NamedTuple):
    """The log normaliser and the moments of N(g; mean, variance) p(response | g). Each has shape `n`."""

    log_normaliser: Tensor
    mean: Tensor
    variance: Tensor


class BaseLikelihood(Parameterized, ABC):
    """All that fitting, prediction and acquisition need to know about any type of response."""

    uses_rt = False
    uses_confidence = False
    relative_latent_noise = 0.5
    """Acquisition assumes noise with this standard deviation, relative to the latent. Otherwise the RTs of very easy
    trials, where every model of RT is least exact, would seem to teach the most."""

    def __init__(self, task: Task) -> None:
        self.task = task
        super().__init__(self.declare())

    @abstractmethod
    def declare(self) -> dict[str, Hyperprior]:
        """The hyperparameters and their priors."""

    @abstractmethod
    def log_prob(self, latent: Tensor, responses: Responses) -> Tensor:
        """log p(response | g)."""

    @abstractmethod
    def compute_mean_response(self, latent: Tensor) -> Tensor:
        """E[response | g], or for choices P(choice 1 | g). It must not fall as g rises."""

    def enumerate_values(self) -> Tensor:
        """Every encoded response, or an evenly spaced grid of them."""
        return torch.arange(self.task.choice_count, dtype=torch.float64)

    def enumerate_responses(self) -> Responses:
        """Every combination of a value and a confidence, without times."""
        levels = range(1, len(self.task.confidence_frequencies) + 2) if self.uses_confidence else [0]
        pairs = torch.cartesian_prod(self.enumerate_values(), torch.tensor(levels, dtype=torch.float64))
        return Responses.from_values(pairs[:, 0])._replace(confidence=pairs[:, 1])

    def tabulate_responses(self, latents: Tensor) -> Tensor:
        """P(response | g) without times, with a row for each of `latents`."""
        return torch.softmax(self.log_prob(latents[:, None], self.enumerate_responses()), dim=-1)

    def mix_lapses(self, log_attentive: Tensor, log_lapse: Tensor | float) -> Tensor:
        """log((1 - lapse_rate) exp(log_attentive) + lapse_rate exp(log_lapse))."""
        return torch.logaddexp(torch.log1p(-self["lapse_rate"]) + log_attentive, self["lapse_rate"].log() + log_lapse)

    def compute_log_odds(self, latent: Tensor) -> Tensor:
        """The log-odds that a latent represents, where that is not g itself."""
        return latent

    def get_restart_points(self) -> list[Tensor]:
        """Raw hyperparameters to try beside the current ones, which can be in a local optimum of a mixture."""
        return [self.hyperprior.loc]

    def compute_tilted_moments(self, mean: Tensor, variance: Tensor, responses: Responses) -> TiltedMoments:
        """By quadrature; override it where there is a closed form. `mean` and `variance` have shape `n`."""
        latent = TRAPEZOID.get_nodes(mean, variance)
        log_mass = self.log_prob(latent, responses) + TRAPEZOID.weights.log()
        log_normaliser = log_mass.logsumexp(dim=0)
        mass = (log_mass - log_normaliser).exp()
        tilted_mean = (mass * latent).sum(dim=0)
        return TiltedMoments(log_normaliser, tilted_mean, (mass * (latent - tilted_mean) ** 2).sum(dim=0))


class Likelihood(BaseLikelihood):
    """One of two choices, where g is the log-odds of choice 1. With probability `lapse_rate` the choice is a guess."""

    @property
    def guess_probability(self) -> Tensor:
        """P(choice 1) on a lapse."""
        if self.task.has_lapse_bias:
            return self["lapse_bias"]
        return self.raw.new_tensor(self.task.guess_rate or 1 / self.task.choice_count)

    def declare(self) -> dict[str, Hyperprior]:
        bias = {"lapse_bias": Hyperprior.from_logit_normal(0.5, 1.5)} if self.task.has_lapse_bias else {}
        return {"lapse_rate": Hyperprior.from_logit_normal(0.02, 1.2), **bias}

    @abstractmethod
    def log_attentive_choice(self, latent: Tensor, upper: Tensor) -> Tensor:
        """log P(choice | g) when the trial is not a lapse. `upper` is whether the choice is 1."""

    def log_prob(self, latent: Tensor, responses: Responses) -> Tensor:
        """Only the choice counts, so a timeout has the log-likelihood 0."""
        upper = self.get_choices(responses)
        log_choice = self.mix_lapses(self.log_attentive_choice(latent, upper), self.log_lapse_choice(upper))
        return log_choice * responses.answered

    def choice_probability(self, latent: Tensor) -> Tensor:
        """P(choice 1 | g), lapses included."""
        attentive = self.log_attentive_choice(latent, torch.tensor(True)).exp()
        return attentive + self["lapse_rate"] * (self.guess_probability - attentive)

    def compute_mean_response(self, latent: Tensor) -> Tensor:
        return self.choice_probability(latent)

    def log_lapse_choice(self, upper: Tensor) -> Tensor:
        probability = self.guess_probability
        return probability.where(upper == 1, (1 - probability) / (self.task.choice_count - 1)).log()

    def get_choices(self, responses: Responses) -> Tensor:
        """What the other methods take as `upper`. With ties it is the code: 0 for "b", 1 for "a" and 2 for a tie."""
        return responses.value if self.task.has_ties else responses.upper


class TimedLikelihood(Likelihood):
    """A likelihood of choice and RT. It handles lapses, timeouts, missing times and a slow drift in RT.

    A subclass gives the choice probability, the joint density and the survival function of an attentive trial.
    """

    uses_rt = True
    LAPSE_LOG_RT_SCALE = 0.6

    def declare(self) -> dict[str, Hyperprior]:
        breaks = {"log_rt_after_break": Hyperprior(0.1, 0.3)} if self.task.has_breaks else {}
        return {**super().declare(), "log_rt_trend": Hyperprior(0, 0.2), "log_rt_warm_up": Hyperprior(0, 0.2), **breaks}

    @abstractmethod
    def log_attentive_density(self, latent: Tensor, upper: Tensor, rt_s: Tensor) -> Tensor:
        """log p(choice, RT | g), per second. It must stay finite, also for an impossible RT."""

    @abstractmethod
    def log_attentive_survival(self, latent: Tensor, rt_s: Tensor) -> Tensor:
        """log P(no answer by `rt_s` | g)."""

    def log_lapse_density(self, rt_s: Tensor) -> Tensor:
        """Log-logistic about the median RT: its tails cover both fast guesses and distraction."""
        z = (rt_s / self.task.median_rt_s).log() / self.LAPSE_LOG_RT_SCALE
        return logsigmoid(z) + logsigmoid(-z) - (self.LAPSE_LOG_RT_SCALE * rt_s).log()

    def log_lapse_survival(self, rt_s: Tensor) -> Tensor:
        return logsigmoid((self.task.median_rt_s / rt_s).log() / self.LAPSE_LOG_RT_SCALE)

    def compute_log_rt_drift(self, responses: Responses) -> Tensor:
        """The log of the factor by which RTs exceed the session's average: a line, and a decay from each start."""
        progress = responses.progress
        drift = self["log_rt_trend"] * (progress - 0.5) + self["log_rt_warm_up"] * (torch.exp(-5 * progress) - 0.2)
        return drift + self["log_rt_after_break"] * responses.warm_up if self.task.has_breaks else drift

    def log_prob(self, latent: Tensor, responses: Responses) -> Tensor:
        upper, answered, timed = self.get_choices(responses), responses.answered, responses.timed
        log_drift = self.compute_log_rt_drift(responses)
        # Untimed trials get the median, so that the branch that `where` discards has finite gradients.
        rt_s = responses.rt_s.where(timed, self.task.median_rt_s)
        detrended_rt_s = rt_s * torch.exp(-log_drift)
        log_prob = self.mix_lapses(
            self.log_attentive_density(latent, upper, detrended_rt_s) - log_drift,
            self.log_lapse_choice(upper) + self.log_lapse_density(rt_s),
        )
        if (timed & ~answered).any():
            censored = self.mix_lapses(
                self.log_attentive_survival(latent, detrended_rt_s), self.log_lapse_survival(rt_s)
            )
            log_prob = log_prob.where(answered, censored)
        if not timed.all():
            log_prob = log_prob.where(timed, super().log_prob(latent, responses))
        return log_prob

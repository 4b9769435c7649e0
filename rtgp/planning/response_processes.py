"""How a simulated participant of each response type turns true latents into an answer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit, softmax

from rtgp.design.experiment import Experiment
from rtgp.design.parameters import Array

MAX_LOG_ODDS = 100.0
CUT_POINT_SCALE = 2.0
"""Cut point j of a rating with K levels lies near this times logit(j / K)."""

type Decide = Callable[[float, Generator], tuple[bool, float]]
"""Draws whether the choice is 1, with the given log-odds, and the response time in seconds."""


@dataclass
class ResponseProcess(ABC):
    """`latents` holds the true function at each slot of a stimulus. An answer is given as its code."""

    experiment: Experiment
    rng: Generator
    side_bias: float
    tie_band: float
    noise_sd: float

    @abstractmethod
    def sample_answer(self, latents: Array, decide: Decide) -> tuple[float, float]:
        """The code and the response time in seconds."""

    @abstractmethod
    def sample_guess(self, latents: Array) -> float: ...

    @abstractmethod
    def compute_mean_response(self, latents: Array, guess_rate: float) -> float:
        """The probability of choice 1 or "a", the mean rating or the mean value."""


class DiscreteProcess(ResponseProcess):
    @abstractmethod
    def compute_probabilities(self, latents: Array) -> Array:
        """Of each code, on a trial that is not a guess."""

    def get_guess_probabilities(self) -> Array:
        count = len(self.experiment.response_type.choices)
        return np.full(count, 1 / count)

    def get_scores(self) -> Array:
        """What each code adds to the mean response."""
        return np.array([choice in (1, "a") for choice in self.experiment.response_type.choices], dtype=float)

    def sample_answer(self, latents: Array, decide: Decide) -> tuple[float, float]:
        """The time is that of a decision between the two best slots."""
        margin = float(np.ptp(np.sort(latents)[-2:]))
        return self._sample_code(self.compute_probabilities(latents)), decide(min(margin, MAX_LOG_ODDS), self.rng)[1]

    def sample_guess(self, latents: Array) -> float:
        return self._sample_code(self.get_guess_probabilities())

    def compute_mean_response(self, latents: Array, guess_rate: float) -> float:
        mixture = (1 - guess_rate) * self.compute_probabilities(latents) + guess_rate * self.get_guess_probabilities()
        return float(mixture @ self.get_scores())

    def _sample_code(self, probabilities: Array) -> int:
        return int(self.rng.choice(len(probabilities), p=probabilities))


class BinaryProcess(DiscreteProcess):
    def compute_probabilities(self, latents: Array) -> Array:
        return np.asarray(expit(self._compute_log_odds(latents) * np.array([-1, 1])))

    def get_guess_probabilities(self) -> Array:
        chance = self.experiment.guess_rate or 0.5
        return np.array([1 - chance, chance])

    def sample_answer(self, latents: Array, decide: Decide) -> tuple[float, float]:
        return decide(self._compute_log_odds(latents), self.rng)

    def sample_guess(self, latents: Array) -> float:
        return float(self.rng.random() < self.get_guess_probabilities()[1])

    def _compute_log_odds(self, latents: Array) -> float:
        log_odds = latents[0]
        if self.experiment.layout.is_comparison:
            log_odds = latents[0] - latents[1] + self.side_bias
        elif chance := self.experiment.guess_rate:
            log_odds = np.logaddexp(math.log(chance), log_odds) - math.log1p(-chance)
        return min(max(float(log_odds), -MAX_LOG_ODDS), MAX_LOG_ODDS)


class TieProcess(DiscreteProcess):
    """A tie if the difference of the utilities, plus logistic noise, is within `tie_band` of 0."""

    def compute_probabilities(self, latents: Array) -> Array:
        cut_points = np.array([-self.tie_band, self.tie_band])
        return _compute_ordinal_probabilities(latents[0] - latents[1] + self.side_bias, cut_points)[[0, 2, 1]]


class BestOfProcess(DiscreteProcess):
    """A multinomial logit."""

    def compute_probabilities(self, latents: Array) -> Array:
        return np.asarray(softmax(latents + self.side_bias * (np.arange(len(latents)) == 0)))


@dataclass
class RatingProcess(DiscreteProcess):
    """Proportional odds, with uneven cut points that differ between participants."""

    def __post_init__(self) -> None:
        shares = self.rng.dirichlet(np.full(len(self.experiment.response_type.choices), 12))
        self.cut_points = CUT_POINT_SCALE * logit(shares.cumsum()[:-1])

    def compute_probabilities(self, latents: Array) -> Array:
        return _compute_ordinal_probabilities(latents[0], self.cut_points)

    def get_scores(self) -> Array:
        return np.array(self.experiment.response_type.choices, dtype=float)


class ContinuousProcess(ResponseProcess):
    """The latent plus normal noise. A guess is a typing error, a shifted decimal point, and is no part of the mean."""

    def sample_answer(self, latents: Array, decide: Decide) -> tuple[float, float]:
        return self.rng.normal(latents[0], self.noise_sd), decide(0.0, self.rng)[1]

    def sample_guess(self, latents: Array) -> float:
        return float(self.rng.normal(latents[0], self.noise_sd) * self.rng.choice([0.1, 10]))

    def compute_mean_response(self, latents: Array, guess_rate: float) -> float:
        return float(latents[0])


def get_process_type(experiment: Experiment) -> type[ResponseProcess]:
    if experiment.response_type.is_binary:
        return BinaryProcess
    by_task = {"pair": TieProcess, "best_of": BestOfProcess, "rating": RatingProcess, "continuous": ContinuousProcess}
    return by_task[experiment.task]


def _compute_ordinal_probabilities(latent: float, cut_points: Array) -> Array:
    return np.asarray(np.diff(expit(cut_points - latent), prepend=0, append=1))

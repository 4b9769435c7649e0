"""Simulated participants, who answer from a known function.

observer = Observer(experiment, lambda setting: 8 * (setting["contrast"] - 0.4), seed=0)
trial = session.ask()
session.tell(**observer.respond(trial.stimulus, trial.target))
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit, roots_hermitenorm, softmax

from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.parameters import Array, validate_number
from rtgp.design.types import ParameterValues, Stimulus
from rtgp.diffusion.simulate import sample_exact
from rtgp.planning.response_processes import MAX_LOG_ODDS, Decide, DiscreteProcess, get_process_type

Truth = Callable[[ParameterValues], float]
"""A participant's latent function g of a setting in the user's units.

The probability of choice 1 is `chance + (1 - chance) sigmoid(g)`: g is the log-odds of yes, or in forced choice of
perceiving the answer. For comparisons g is a utility, and g(a) - g(b) is the log-odds of a against b. A rating rises
with g, over about -4 to 4. For a continuous response g is the mean.
"""

_COLLAPSING_BOUND = 1.5
_COLLAPSE_S = 3.0
_MEAN_CONFIDENCE_MARGIN = 2.2
_CONFIDENCE_NOISE_SD = 0.4


@dataclass(frozen=True)
class Behaviour:
    """How a participant turns log-odds into an answer and its time."""

    decide: Decide
    guess_rate: float = 0.02
    guess_rt_s: tuple[float, float] = (0.1, 3.0)


def _sample_first_passage(drift: float, bound: float, rng: Generator) -> tuple[bool, float]:
    upper, decision_time = sample_exact(np.array([drift]), bound, 0.0, rng)
    return bool(upper[0]), float(decision_time[0])


def _sample_non_decision_s(rng: Generator) -> float:
    return rng.uniform(0.25, 0.35)


def sample_diffusion(log_odds: float, rng: Generator) -> tuple[bool, float]:
    """An unbiased diffusion between bounds at +-1."""
    upper, decision_time = _sample_first_passage(log_odds / 2, 1.0, rng)
    return upper, decision_time + _sample_non_decision_s(rng)


def sample_collapsing_diffusion(log_odds: float, rng: Generator) -> tuple[bool, float]:
    """A diffusion between bounds that close in linearly and meet at time T, so that errors are slow.

    Given where it would be at T, the path is a Brownian bridge. On the clock s = tT / (T - t) that is a diffusion
    between fixed bounds, whose drift is normal around the true one with variance 1 / T. So the draw is exact.
    """
    drift = math.copysign(np.interp(abs(log_odds), *_tabulate_collapsing_drifts()), log_odds)
    upper, clock = _sample_first_passage(rng.normal(drift, _COLLAPSE_S**-0.5), _COLLAPSING_BOUND, rng)
    return upper, clock * _COLLAPSE_S / (clock + _COLLAPSE_S) + _sample_non_decision_s(rng)


@cache
def _tabulate_collapsing_drifts() -> tuple[Array, Array]:
    """Log-odds, and the drifts that give them under collapsing bounds."""
    drifts = np.linspace(0, MAX_LOG_ODDS / 2, 1001)
    nodes, weights = roots_hermitenorm(40)
    lower = expit(-2 * _COLLAPSING_BOUND * (drifts[:, None] + nodes / math.sqrt(_COLLAPSE_S))) @ weights
    return -logit(lower / weights.sum()), drifts


def sample_unrelated_rt(log_odds: float, rng: Generator) -> tuple[bool, float]:
    """A log-normal response time that says nothing about the stimulus."""
    return bool(rng.random() < expit(log_odds)), rng.lognormal(math.log(0.9), 0.4)


BEHAVIOURS = {
    "diffusion": Behaviour(sample_diffusion),
    "unrelated_rt": Behaviour(sample_unrelated_rt),
    "collapsing": Behaviour(sample_collapsing_diffusion),
    "fast_guesses": Behaviour(sample_diffusion, guess_rate=0.1, guess_rt_s=(0.1, 0.3)),
}


class Observer:
    """A simulated participant. `pace` multiplies every response time.

    `side_bias` adds to the log-odds of "a" or, among wrong alternatives, of position 0. `tie_band` is the half-width of
    indifference in log-odds, and `noise_sd` the standard deviation of a continuous response.
    """

    def __init__(
        self,
        experiment: Experiment,
        truth: Truth,
        seed: int = 0,
        behaviour: str | Behaviour = "diffusion",
        pace: float = 1.0,
        side_bias: float = 0.0,
        tie_band: float = 0.6,
        noise_sd: float = 1.0,
    ) -> None:
        if isinstance(behaviour, str) and behaviour not in BEHAVIOURS:
            raise FieldError(("behaviour",), f"{behaviour!r} is not one of {list(BEHAVIOURS)}")
        self.experiment = experiment
        self.truth = truth
        self.behaviour = BEHAVIOURS[behaviour] if isinstance(behaviour, str) else behaviour
        self.pace = pace
        self.side_bias = side_bias
        # A stream of its own, so that a session with the same seed shares no random numbers with it.
        self._rng = np.random.default_rng([seed, *b"observer"])
        self._process = get_process_type(experiment)(experiment, self._rng, side_bias, tie_band, noise_sd)
        # With its own stream, a seed gives the same choices whether or not confidence or positions are reported.
        self._report_rng = np.random.default_rng([seed, *b"reports"])
        shares = self._report_rng.dirichlet(np.full(experiment.confidence_levels or 1, 4))
        self._confidence_criteria = -_MEAN_CONFIDENCE_MARGIN * np.log1p(-shares.cumsum()[:-1])

    def compute_latent(self, setting: ParameterValues) -> float:
        """The true function, checked."""
        value = self.truth(setting)
        try:
            return validate_number(value)
        except ValueError as error:
            raise FieldError(("truth",), f"its value at {setting} {error}") from None

    def compute_mean_response(self, stimulus: Stimulus) -> float:
        """The true probability of choice 1 or "a", the mean rating or the mean value."""
        return self._process.compute_mean_response(self._compute_latents(stimulus), self.behaviour.guess_rate)

    def compute_probability(self, stimulus: Stimulus) -> float:
        """The true probability of choice 1, or "a", guesses included."""
        if self.experiment.response_type.field_name != "choice":
            raise TypeError(f"task {self.experiment.task!r} has no choice; call compute_mean_response")
        return self.compute_mean_response(stimulus)

    def respond(self, stimulus: Stimulus, target: int | None = None) -> dict[str, Any]:
        """The fields of a `Response`, ready for `Session.tell` or JSON. Given the `target`, they include `selected`."""
        experiment, latents = self.experiment, self._compute_latents(stimulus)
        if is_guess := self._rng.random() < self.behaviour.guess_rate:
            code, rt_s = self._process.sample_guess(latents), self._rng.uniform(*self.behaviour.guess_rt_s)
        else:
            code, rt_s = self._process.sample_answer(latents, self.behaviour.decide)
        rt_s *= self.pace
        if experiment.timeout_s and rt_s > experiment.timeout_s:
            return {"outcome": "timeout"}
        response_type = experiment.response_type
        response = {response_type.field_name: response_type.decode_choice(code), "rt_s": float(rt_s)}
        if experiment.confidence_levels:
            response["confidence"] = self._sample_confidence(0 * latents if is_guess else latents, int(code))
        if experiment.alternatives and target is not None:
            response["selected"] = target if code else self._sample_wrong_position(experiment.alternatives, target)
        return response

    def _compute_latents(self, stimulus: Stimulus) -> Array:
        return np.array([self.compute_latent(setting) for setting in self.experiment.layout.split_stimulus(stimulus)])

    def _sample_confidence(self, latents: Array, code: int) -> int:
        """The margin by which the answer won, with log-normal noise, against this participant's criteria.

        The margin is the answer's log-odds plus logistic noise, given that the sum is positive.
        """
        assert isinstance(self._process, DiscreteProcess)
        probability = self._process.compute_probabilities(latents)[code]
        if (chance := self.experiment.guess_rate) and not code:
            probability *= chance / (1 - chance)  # of one wrong alternative
        probability = np.clip(probability, 1e-12, 1 - 1e-12)
        margin = logit(probability) - logit(probability * self._report_rng.random())
        noise = self._report_rng.lognormal(0, _CONFIDENCE_NOISE_SD)
        return 1 + int(np.searchsorted(self._confidence_criteria, margin * noise))

    def _sample_wrong_position(self, count: int, target: int) -> int:
        positions = np.delete(np.arange(count), target)
        return int(self._report_rng.choice(positions, p=softmax(self.side_bias * (positions == 0))))

"""The part of an experiment that a model depends on, and the prior and training data that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from rtgp.design.experiment import Experiment
from rtgp.design.model_traits import MODEL_TRAITS
from rtgp.design.population import PopulationPrior
from rtgp.design.response_types import TIE, ResponseType
from rtgp.design.sections import GPSettings
from rtgp.design.space import Space
from rtgp.design.trials import Trial
from rtgp.likelihoods.base import BaseLikelihood
from rtgp.likelihoods.psychometric import AsymptotePrior
from rtgp.likelihoods.responses import Responses, Task
from rtgp.models.angles import has_period, unwrap_angles
from rtgp.models.base_prior import Domain, Prior, is_set
from rtgp.models.best_of.inference import SetExpectationPropagation
from rtgp.models.best_of.sites import SetData
from rtgp.models.engine import Engine
from rtgp.models.inference import INFERENCE
from rtgp.models.population import PERSON_HYPERPRIOR_SD, PooledPrior, PopulationInformedPrior, shift_hyperpriors
from rtgp.models.priors import SemiParametricPrior, Shvartsman2024Prior, SmoothPrior
from rtgp.models.sites import MAX_INDUCING_POINTS, TrainingData

MAX_POOL_INDUCING_POINTS = 1024
RT_CONTEXT_TRIALS = 40
"""Where only new trials are encoded, this many earlier ones help to decide whether their RTs are possible."""
WARM_UP_TRIALS = 2.0
"""The time constant, in trials, with which RTs return to normal after a break."""


@dataclass(frozen=True)
class ModelSpec:
    name: str
    space: Space
    response_type: ResponseType
    gp: GPSettings
    intensity: str | None = None
    sign: int = 1
    """Of the slope along the intensity."""
    timeout_s: float | None = None
    population: PopulationPrior | None = None
    block_size: int | None = None
    has_shared_shape: bool = False
    """Whether people's curves rise the same way, as they do around a threshold. Preferences may be opposite."""
    value_scale: tuple[float, float] | None = None
    """The centre and the scale of continuous responses, where several sessions share a latent; else the session's."""

    @classmethod
    def from_experiment(cls, experiment: Experiment, population: PopulationPrior | None = None) -> ModelSpec:
        return cls(
            experiment.model,
            experiment.space,
            experiment.response_type,
            experiment.gp,
            experiment.goal.intensity,
            experiment.goal.sign,
            experiment.timeout_s,
            population,
            experiment.schedule.block_size,
            experiment.has_threshold and bool(experiment.space.ranges),
            population.pooled.value_scale if population and population.pooled else None,
        )

    @property
    def domain(self) -> Domain:
        return Domain(self.space.varied, self.space.layout, self.gp.kernel, bool(self.space.pool))

    @property
    def is_single_curve(self) -> bool:
        """Whether the intensity alone varies. The level and the slope are then all there is to learn."""
        return self.intensity is not None and self.space.dimension == 1

    @property
    def has_curve_design(self) -> bool:
        """Whether `acquisition.curve` selects the trials, from the choices alone."""
        is_default = self.asymptote_prior is not None and self.population is None
        return self.is_single_curve and is_default and not self.response_type.confidence_levels

    @property
    def engine(self) -> Engine:
        engine = Engine(SetExpectationPropagation() if is_set(self.space.layout) else INFERENCE[self.gp.inference])
        # A pooled prior has a fixed kernel, and its other hyperparameters start near their optimum.
        return replace(engine, max_cycle_count=2) if self.population and self.population.pooled else engine

    @property
    def asymptote_prior(self) -> AsymptotePrior | None:
        """None for a model that is reported under its own link: not binary, a named diffusion, or the paper's."""
        is_psychometric = self.response_type.is_binary and MODEL_TRAITS[self.name].is_psychometric
        if not is_psychometric or self.gp != GPSettings(kernel=self.gp.kernel):
            return None
        prior = self._create_default_asymptote_prior()
        if self.population and (pooled := self.population.pooled) and pooled.asymptotes:
            return prior._replace(z_mean=pooled.asymptotes, z_sd=PERSON_HYPERPRIOR_SD)
        return prior

    def _create_default_asymptote_prior(self) -> AsymptotePrior:
        if self.space.layout.is_comparison:
            return AsymptotePrior(0.0, max_false_alarm_rate=0.1, max_miss_rate=0.1)
        guess_rate = self.response_type.guess_rate
        # The design fixes the guess rate, but a Weibull curve approaches it more slowly than a logistic one.
        return AsymptotePrior(guess_rate, max_false_alarm_rate=0.005 if guess_rate else 0.45, max_miss_rate=0.3)

    def create_prior(self, data: TrainingData | None = None) -> Prior:
        """`data` shows whether a continuous response is an angle."""
        if self.population is None:
            return self._create_default_prior(has_winding=data is not None and data.has_angle_responses)
        self.population.validate_space(self.space)
        if self.population.pooled is None:
            return PopulationInformedPrior(self.domain, self.population)
        default = self._create_default_prior(has_winding="winding" in self.population.pooled.kernel)
        return PooledPrior(default, self.population, self.population.pooled)

    def pool_likelihood(self, name: str, likelihood: BaseLikelihood) -> BaseLikelihood:
        """The likelihood of the member `name`, with the population's hyperpriors if there are any."""
        pooled = self.population and self.population.pooled
        return (
            shift_hyperpriors(likelihood, pooled.likelihoods[name])
            if pooled and name in pooled.likelihoods
            else likelihood
        )

    def _create_default_prior(self, has_winding: bool) -> Prior:
        if self.gp.priors == "paper":
            return Shvartsman2024Prior(self.domain)
        # A continuous response has no link that could bend a nearly linear latent.
        if self.intensity and self.response_type.choices:
            return SemiParametricPrior(self.domain, self.intensity, self.sign)
        return SmoothPrior(self.domain, has_winding)

    def create_task(self, responses: Responses) -> Task:
        response_type = self.response_type
        guess_rate, is_comparison = response_type.guess_rate, self.space.layout.is_comparison
        task = Task(
            guess_rate,
            probit=self.gp.link == "probit",
            has_lapse_bias=self.asymptote_prior is not None and not (guess_rate or is_comparison),
            has_breaks=self.block_size is not None,
            choice_count=len(response_type.choices),
            has_ties=TIE in response_type.choices,
        ).with_time_scale(responses)
        if self.value_scale:
            return task._replace(value_centre=self.value_scale[0], value_scale=self.value_scale[1])
        if response_type.confidence_levels:
            return task.with_confidence_scale(responses, response_type.confidence_levels)
        return task if response_type.choices else task.with_value_scale(responses)

    def encode_trials(self, trials: Sequence[Trial], start: int = 0) -> TrainingData:
        """The training data of those trials, from the index `start` on, that are to be fitted."""
        fitted = [trial for trial in trials[max(start - RT_CONTEXT_TRIALS, 0) :] if trial.fitted]
        points = torch.from_numpy(self.space.encode([trial.stimulus for trial in trials[start:] if trial.fitted]))
        # Each item has a term of its own, which no other inducing point can represent.
        layout = self.space.layout
        max_inducing = min(
            max(MAX_INDUCING_POINTS, len(self.space.pool) + len(layout.contrast_matrix)), MAX_POOL_INDUCING_POINTS
        )
        responses = Responses.from_trials(fitted, self.response_type, self.timeout_s)
        if self.block_size:
            is_fitted = [trial.fitted for trial in trials if trial.source != "practice"]
            indices = torch.arange(len(is_fitted), dtype=torch.float64)[torch.tensor(is_fitted, dtype=torch.bool)]
            indices = indices[len(indices) - len(fitted) :]
            decay = torch.exp(-(indices % self.block_size) / WARM_UP_TRIALS)
            responses = responses._replace(warm_up=decay * (indices >= self.block_size))
        unwrapped = self._unwrap_angles(fitted, responses)
        responses = (unwrapped or responses).select_rows(slice(len(fitted) - len(points), None))
        if is_set(layout):
            return SetData.from_stimuli(points, responses, layout.slot_count, max_inducing)
        data = TrainingData(points, responses, max_inducing)
        data.has_angle_responses = unwrapped is not None
        return data

    def _unwrap_angles(self, trials: Sequence[Trial], responses: Responses) -> Responses | None:
        """With each value within half a period of its stimulus; None unless the values are angles."""
        if self.response_type.choices or not has_period(self.space):
            return None
        answered = responses.answered
        points = torch.from_numpy(self.space.encode([trial.stimulus for trial in trials]))[answered]
        values = unwrap_angles(self.space, points, responses.value[answered])
        return None if values is None else responses._replace(value=responses.value.masked_scatter(answered, values))

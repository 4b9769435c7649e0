"""How each value of an experiment's `model` is fitted."""

from collections.abc import Callable

from rtgp.design.model_traits import MODEL_TRAITS, ModelTraits
from rtgp.likelihoods.base import BaseLikelihood
from rtgp.likelihoods.choice import Choice
from rtgp.likelihoods.chronometric import Chronometric
from rtgp.likelihoods.confidence import ChoiceWithConfidence, ChronometricWithConfidence
from rtgp.likelihoods.continuous import Continuous
from rtgp.likelihoods.moment_matched import LogNormal, ShiftedGamma, ShiftedInverseGamma, ShiftedLogNormal
from rtgp.likelihoods.ordinal import Ordinal
from rtgp.likelihoods.responses import Responses, Task
from rtgp.likelihoods.wiener import AsymmetricDriftWiener, NonNegativeDriftWiener, Wiener
from rtgp.models.engine import FitResult
from rtgp.models.ensemble import Ensemble, Member, combine_fits
from rtgp.models.gp import SiteGP
from rtgp.models.sites import TrainingData
from rtgp.models.specification import ModelSpec
from rtgp.models.stacked import fit_stacked
from rtgp.models.threads import use_one_thread

MIN_TIMED_TRIALS = 5

LIKELIHOODS: dict[str, type[BaseLikelihood]] = {
    "choice": Choice,
    "chronometric": Chronometric,
    "wiener": Wiener,
    "lognormal": LogNormal,
    "shifted_lognormal": ShiftedLogNormal,
    "shifted_gamma": ShiftedGamma,
    "shifted_inverse_gamma": ShiftedInverseGamma,
}
SCALE_LIKELIHOODS: dict[str, type[BaseLikelihood]] = {"rating": Ordinal, "value": Continuous}
"""For answers that are not choices, by the name of their field."""
COMPOSITE_MODELS: dict[str, Callable[[ModelSpec, TrainingData], SiteGP]] = {"stacked": fit_stacked}
"""Models of several GPs. Each has its own fitting function, and no warm start."""


def register_likelihood(name: str, likelihood: type[BaseLikelihood]) -> None:
    """Make `name` a value of `model`."""
    LIKELIHOODS[name] = likelihood
    MODEL_TRAITS.setdefault(name, ModelTraits())


def create_likelihoods(spec: ModelSpec, responses: Responses) -> dict[str, BaseLikelihood]:
    """The likelihood of each member of the ensemble. The first models the answer alone."""
    return {name: spec.pool_likelihood(name, each) for name, each in _create_members(spec, responses).items()}


def _create_members(spec: ModelSpec, responses: Responses) -> dict[str, BaseLikelihood]:
    task = spec.create_task(responses)
    if spec.name in LIKELIHOODS:
        return {spec.name: LIKELIHOODS[spec.name](task)}
    if (field_name := spec.response_type.field_name) in SCALE_LIKELIHOODS:
        return {field_name: SCALE_LIKELIHOODS[field_name](task)}
    members: dict[str, BaseLikelihood] = {"choice": Choice(task)}
    timed = _create_rt_likelihoods(spec, task, responses)
    if len(responses.confidence[responses.confidence > 0].unique()) < 2:
        return members | timed
    # Two members at most beside `choice`, so that a trial with confidence costs no more than one without.
    if timed:
        return members | {"chronometric": timed["chronometric"], "confidence": ChronometricWithConfidence(task)}
    return members | {"confidence": ChoiceWithConfidence(task)}


@use_one_thread()
def fit_ensemble(spec: ModelSpec, data: TrainingData, cache: dict[type, FitResult] | None = None) -> Ensemble:
    """Fit without a warm start. `cache` shares the fit of each likelihood between models of the same `data`."""
    if spec.name in COMPOSITE_MODELS:
        return [Member(spec.name, 1.0, COMPOSITE_MODELS[spec.name](spec, data))]
    prior, likelihoods = spec.create_prior(data), create_likelihoods(spec, data.responses)
    cache = {} if cache is None else cache
    for likelihood in likelihoods.values():
        if type(likelihood) not in cache:
            cache[type(likelihood)] = spec.engine.fit_cold(prior, likelihood, data)
    fits = {name: cache[type(likelihood)] for name, likelihood in likelihoods.items()}
    return combine_fits(fits)


def _create_rt_likelihoods(spec: ModelSpec, task: Task, responses: Responses) -> dict[str, BaseLikelihood]:
    if (responses.timed & responses.answered).sum() < MIN_TIMED_TRIALS:
        return {}
    members: dict[str, BaseLikelihood] = {"chronometric": Chronometric(task)}
    if task.guess_rate == 0.5:
        members["wiener"] = NonNegativeDriftWiener(task)
    elif not task.guess_rate and task.choice_count == 2:  # a diffusion decides between two answers
        # The slots of a pair are exchangeable, and along an intensity the prior already has the shape.
        is_symmetric = spec.space.layout.is_comparison or spec.intensity
        members["wiener"] = Wiener(task) if is_symmetric else AsymmetricDriftWiener(task)
    return members

"""The interface of a goal."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Protocol

import numpy as np
import torch
from botorch.acquisition.acquisition import AcquisitionFunction
from torch import Tensor

from rtgp.acquisition.response_rate import ResponseRate
from rtgp.acquisition.search import SearchOptions, rank_points, search_stimuli, shuffle_slots
from rtgp.acquisition.sets import SetAcquisition, SetInformationGain, restrict_candidates, search_sets
from rtgp.acquisition.shortlist import Shortlist
from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.parameters import Array
from rtgp.design.region import Region
from rtgp.design.results import Estimate
from rtgp.design.sampling import sample_space_filling_points
from rtgp.design.stimulus_layouts import SINGLE
from rtgp.design.trials import Trial
from rtgp.design.types import ParameterValues, Stimulus
from rtgp.models.base_prior import is_set
from rtgp.models.ensemble import Ensemble
from rtgp.models.gp import SiteGP
from rtgp.models.posterior import Posterior
from rtgp.models.specification import ModelSpec


@dataclass(frozen=True)
class EstimateRequest:
    context: ParameterValues = field(default_factory=dict)
    """Validated values for some of the parameters."""
    along: str | None = None
    """The parameter to read a threshold along."""
    probability: float | None = None
    """The threshold's target, if it is not the goal's."""
    corrected: bool = False
    """Whether the target refers to the curve scaled between its asymptotes."""
    level: float | None = None
    """The threshold's mean rating or value, if it is not the goal's."""

    def reject_threshold_options(self, kind: str) -> None:
        for name in ("along", "probability", "corrected", "level"):
            if getattr(self, name) != getattr(EstimateRequest, name):
                raise FieldError((name,), f"applies to a threshold only, and goal.kind is {kind!r}")


class GroundTruth(Protocol):
    """A simulated participant's true function."""

    @property
    def stimuli(self) -> list[Stimulus]: ...

    @property
    def probabilities(self) -> Array:
        """The mean response at each of `stimuli`: for two choices, P(choice 1)."""

    def compute_regret(self, setting: ParameterValues) -> float:
        """How far the setting's value is below the maximum."""


def sample_member_index(ensemble: Ensemble, rng: np.random.Generator) -> int:
    """One member, drawn by weight, chooses each trial: over a session that is their average, at a third of the cost."""
    return int(np.searchsorted(np.cumsum([member.weight for member in ensemble[:-1]]), rng.random()))


class Goal(ABC):
    """A subclass supplies `create_acquisition` and `compute_estimate`; the other methods have defaults."""

    has_threshold: ClassVar[bool] = False
    set_acquisition: ClassVar[type[SetAcquisition]] = SetInformationGain
    """For best-of trials, in place of `create_acquisition`."""
    search_options = SearchOptions()

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.space = experiment.space
        self.use_rt = experiment.goal.acquisition != "choice_lookahead"

    @abstractmethod
    def create_acquisition(self, gp: SiteGP, reference: Tensor, rng: np.random.Generator) -> AcquisitionFunction:
        """One member's acquisition function. `reference` (`r x d`) holds the settings that the estimate is about."""

    @abstractmethod
    def compute_estimate(self, posterior: Posterior, request: EstimateRequest) -> Estimate:
        """The answer. The caller adds `trials_seen`."""

    def compute_precision(self, posterior: Posterior) -> float:
        """The value that `stop.precision` is compared with; lower is more precise."""
        return self.compute_estimate(posterior, EstimateRequest()).precision

    def get_stop_reason(self, posterior: Posterior) -> Literal["precision", "no_threshold"]:
        """The reason to report once `stop.precision` is reached."""
        return "precision"

    @property
    def error_name(self) -> str:
        """What `compute_error` measures."""
        return "root mean square error of the probability"

    def compute_error(self, posterior: Posterior, truth: GroundTruth) -> float:
        return float(np.sqrt(np.mean((self.predict_means(posterior, truth.stimuli) - truth.probabilities) ** 2)))

    def select_search_points(self, gp: SiteGP, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The candidate settings for the next trial, and the reference settings."""
        options = self.search_options
        return self.sample_points(options.candidate_count, rng), self.sample_points(options.reference_count, rng)

    @property
    def uses_shortlist(self) -> bool:
        """Whether `create_shortlist` and `rank_shortlist` may replace `rank_stimuli`, to shorten the wait."""
        return not (is_set(self.space.layout) or ModelSpec.from_experiment(self.experiment).is_single_curve)

    @torch.inference_mode()
    def rank_stimuli(
        self, ensemble: Ensemble, region: Region, trials: Sequence[Trial], rng: np.random.Generator
    ) -> Tensor:
        """Stimuli in `region` (`n x kd`), from the most to the least useful as the next trial."""
        gp = ensemble[sample_member_index(ensemble, rng)].gp
        candidates, reference = self.select_search_points(gp, rng)
        if is_set(self.space.layout):
            candidates = restrict_candidates(region, candidates, rng, self.search_options)
            return search_sets(region, self.set_acquisition(gp, candidates, reference, rng), trials, rng)
        acquisition = self.create_acquisition(gp, reference, rng)
        return shuffle_slots(
            self.space, search_stimuli(region, acquisition, candidates, trials, rng, self.search_options), rng
        )

    @torch.inference_mode()
    def create_shortlist(self, gp: SiteGP, region: Region, trials: Sequence[Trial], seed: int) -> Shortlist | None:
        """None if the search finds nothing in `region`."""
        rng = np.random.default_rng([seed, 1])
        candidates, reference = self.select_search_points(gp, rng)
        gp = gp.with_known_posteriors([known := gp.compute_latent_posterior(reference, SINGLE)])
        acquisition = self.create_acquisition(gp, reference, np.random.default_rng(seed))
        ranked = search_stimuli(region, acquisition, candidates, trials, rng, self.search_options)
        return Shortlist(gp, ranked, known) if len(ranked) else None

    @torch.inference_mode()
    def rank_shortlist(self, gp: SiteGP, shortlist: Shortlist, trials: Sequence[Trial], seed: int) -> Tensor:
        """`rank_stimuli`, among the stimuli that `create_shortlist` listed with this `seed`."""
        points, reference = shortlist.candidates.points, shortlist.reference.points
        acquisition = self.create_acquisition(gp, reference, rng := np.random.default_rng(seed))
        ranked = rank_points(points, acquisition(points[:, None]), ResponseRate(self.space, trials))
        return shuffle_slots(self.space, ranked, rng)

    def sample_points(self, count: int, rng: np.random.Generator | None = None) -> Tensor:
        """At most `count` space-filling settings; without `rng`, always the same ones."""
        return torch.from_numpy(sample_space_filling_points(self.space, count, int(rng.integers(2**32)) if rng else 0))

    def predict_means(self, posterior: Posterior, stimuli: list[Stimulus]) -> Array:
        return posterior.compute_mean_responses(torch.from_numpy(self.space.encode(stimuli)))

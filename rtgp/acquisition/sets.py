"""Choosing the whole set of a best-of trial, one option at a time.

An acquisition function scores `n` sets of `j` options, given as `n x j` indices into `c` candidate settings. It reads
the choice probabilities off `S` joint draws of the candidates' utilities, and leaves out lapses and position biases.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rtgp.acquisition.functions import KnowledgeGradient
from rtgp.acquisition.response_rate import ResponseRate
from rtgp.acquisition.search import RESPONSE_RATE_EXPONENT, SearchOptions, sort_points
from rtgp.design.region import Region
from rtgp.design.stimulus_layouts import SINGLE
from rtgp.design.trials import Trial
from rtgp.models.gp import SiteGP

DRAW_COUNT = 128
RELATIVE_JITTER = 1e-6


class SetAcquisition(ABC):
    def __init__(self, gp: SiteGP, candidates: Tensor, reference: Tensor, rng: np.random.Generator) -> None:
        """`reference` (`r x d`) holds the settings that the estimate is about."""
        self.candidates = gp.compute_latent_posterior(candidates, SINGLE)
        covariance = self.candidates.compute_covariance(self.candidates)
        root = torch.linalg.cholesky(
            covariance + RELATIVE_JITTER * covariance.diagonal().max() * torch.eye(len(covariance))
        )
        deviations = root @ torch.from_numpy(rng.standard_normal((len(candidates), DRAW_COUNT // 2)))
        utilities = self.candidates.mean[:, None] + torch.cat([deviations, -deviations], dim=1)
        self._odds = utilities.softmax(dim=0).clamp_min(1e-100)

    @abstractmethod
    def score_sets(self, sets: Tensor) -> Tensor:
        """From `n x j` indices to `n` values."""

    def compute_probabilities(self, sets: Tensor) -> Tensor:
        """`n x j x S`: of choosing each option, under each draw."""
        odds = self._odds[sets]
        return odds / odds.sum(dim=1, keepdim=True)


class SetInformationGain(SetAcquisition):
    """The mutual information between the choice and the utility function."""

    def score_sets(self, sets: Tensor) -> Tensor:
        probabilities = self.compute_probabilities(sets)
        means = probabilities.mean(dim=2)
        return ((probabilities * probabilities.log()).mean(dim=2) - means * means.log()).sum(dim=1)


class SetKnowledgeGradient(SetAcquisition):
    """`KnowledgeGradient`, as a sum over the `j` possible choices.

    By Stein's lemma, P(choice) times the update to a mean is E[diag(p) - p p'] times its covariance with the options.
    """

    def __init__(self, gp: SiteGP, candidates: Tensor, reference: Tensor, rng: np.random.Generator) -> None:
        super().__init__(gp, candidates, reference, rng)
        latent = gp.compute_latent_posterior(reference, SINGLE)
        self._means = latent.mean - latent.mean.max()
        self._covariance = self.candidates.compute_covariance(latent) * math.sqrt(KnowledgeGradient.EXPLORATION_WEIGHT)

    def score_sets(self, sets: Tensor) -> Tensor:
        probabilities = self.compute_probabilities(sets)
        means = probabilities.mean(dim=2)
        jacobian = means.diag_embed() - probabilities @ probabilities.mT / DRAW_COUNT
        return (means[..., None] * self._means + jacobian @ self._covariance[sets]).amax(dim=2).sum(dim=1)


def restrict_candidates(region: Region, settings: Tensor, rng: np.random.Generator, options: SearchOptions) -> Tensor:
    """Distinct settings in `region`, in their order in `settings`, and enough to fill a set if the region has them."""
    points = region.restrict_points(settings.numpy())
    if region.is_restricted or len(np.unique(points, axis=0)) < region.space.layout.slot_count:
        points = np.vstack([points, rng.permutation(region.spanning_points)[: options.spanning_count]])
    return torch.from_numpy(points[np.sort(np.unique(points, axis=0, return_index=True)[1])])


def search_sets(
    region: Region, acquisition: SetAcquisition, trials: Sequence[Trial], rng: np.random.Generator
) -> Tensor:
    """Stimuli (`n x kd`), best first, each with its slots in random order.

    The set starts as the first candidate, and takes the option that adds most until it is full. Then the first
    candidate has to compete for its slot; the stimuli are the contenders for that slot.
    """
    settings, slot_count = acquisition.candidates.points, region.space.layout.slot_count
    weights = ResponseRate(region.space, trials).predict_rate(settings) ** RESPONSE_RATE_EXPONENT

    def rank_extensions(members: Tensor) -> Tensor:
        indices = torch.arange(len(settings))
        others = indices[~torch.isin(indices, members)]
        sets = torch.column_stack([members.expand(len(others), -1), others])
        scores = acquisition.score_sets(sets)
        if not scores.isfinite().all():
            raise FloatingPointError(f"the acquisition values of {int((~scores.isfinite()).sum())} sets are not finite")
        return sort_points(sets, (scores - scores.min() + 1e-12) * weights[others])

    members = weights.argmax()[None]
    while len(members) < slot_count:
        members = rank_extensions(members)[0]
    return settings[torch.from_numpy(rng.permuted(rank_extensions(members[1:]).numpy(), axis=1))].flatten(1)

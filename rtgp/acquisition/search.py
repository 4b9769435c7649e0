"""Maximising an acquisition function: score feasible candidates, and then the neighbours of the best ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from botorch.acquisition.acquisition import AcquisitionFunction
from torch import Tensor
from torch.quasirandom import SobolEngine

from rtgp.acquisition.response_rate import ResponseRate
from rtgp.design.parameters import Array
from rtgp.design.region import Region
from rtgp.design.sampling import sample_neighbours
from rtgp.design.space import Space
from rtgp.design.trials import Trial

RESPONSE_RATE_EXPONENT = 5
"""Scores are weighted by this power of the response rate. At 1, a stimulus that is never answered would still be
proposed every few trials."""


@dataclass(frozen=True)
class SearchOptions:
    candidate_count: int = 192
    reference_count: int = 256
    """The settings over which a look-ahead averages."""
    neighbour_count: int = 64
    neighbour_origin_count: int = 4
    """Neighbours are drawn around this many of the best candidates."""
    neighbour_radius: float = 0.08
    """A standard deviation in the unit cube."""
    spanning_count: int = 64
    """Further candidates for a restricted region, which may allow few of the others."""


def get_economy_options(space: Space) -> SearchOptions:
    """A few candidates cover a plane, but in more dimensions the best of them needs its neighbours."""
    if space.dimension * space.layout.slot_count <= 2:
        return SearchOptions(candidate_count=64, reference_count=64, neighbour_count=0)
    return SearchOptions(candidate_count=64, reference_count=128, neighbour_count=32)


def search_stimuli(
    region: Region,
    acquisition: AcquisitionFunction,
    settings: Tensor,
    trials: Sequence[Trial],
    rng: np.random.Generator,
    options: SearchOptions,
) -> Tensor:
    """Stimuli in `region` (`n x kd`), best first, from candidate `settings` (`s x d`) and the trials so far."""
    space = region.space
    if region.is_restricted:
        extra = rng.permutation(region.spanning_points)[: options.spanning_count]
        settings = torch.from_numpy(np.vstack([region.restrict_points(settings.numpy()), extra]))
    candidates = _combine_settings(space, settings, options.candidate_count, rng)
    if not len(candidates):
        return candidates
    response_rate, scores = ResponseRate(space, trials), acquisition(candidates[:, None])
    if options.neighbour_count:
        origins = rank_points(candidates, scores, response_rate)[: options.neighbour_origin_count].numpy()
        neighbours = sample_neighbours(space, origins, options.neighbour_count, options.neighbour_radius, rng)
        if region.is_restricted:
            neighbours = _restrict_stimuli(region, neighbours)
        if len(valid := _drop_repeated_settings(space, torch.from_numpy(neighbours))):
            candidates, scores = torch.cat([candidates, valid]), torch.cat([scores, acquisition(valid[:, None])])
    return rank_points(candidates, scores, response_rate)


def rank_points(points: Tensor, scores: Tensor, response_rate: ResponseRate) -> Tensor:
    """Best first, by their acquisition values and by how likely they are to be answered."""
    if not scores.isfinite().all():
        raise FloatingPointError(
            f"{int((~scores.isfinite()).sum())} of {len(scores)} acquisition values are not finite"
        )
    return sort_points(points, (scores - scores.min()) * response_rate.predict_rate(points) ** RESPONSE_RATE_EXPONENT)


def sample_sobol_stimulus(space: Space, seed: int, index: int) -> Tensor:
    """The non-adaptive baseline: a scrambled Sobol sequence's first feasible stimulus from `index` on."""
    sequence = SobolEngine(space.dimension * space.layout.slot_count, scramble=True, seed=seed).fast_forward(index)
    while True:
        point = space.round_points(sequence.draw(dtype=torch.float64).numpy())
        if len(valid := _drop_repeated_settings(space, torch.from_numpy(point))):
            return valid


def sort_points(points: Tensor, scores: Tensor) -> Tensor:
    """In descending order of score."""
    return points[scores.argsort(descending=True, stable=True)]


def _restrict_stimuli(region: Region, points: Array) -> Array:
    """Restrict `n x kd` points slot by slot. Where a setting is dropped, the later ones move up to other stimuli."""
    settings = region.restrict_points(points.reshape(-1, region.space.dimension))
    return settings[: len(settings) - len(settings) % region.space.layout.slot_count].reshape(-1, points.shape[1])


def _combine_settings(space: Space, settings: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """For a comparison, `count` random combinations, a third of them with the first setting in the first slot."""
    if not space.layout.is_comparison:
        return settings
    indices = torch.from_numpy(rng.integers(len(settings), size=(space.layout.slot_count, count)))
    indices[0, : count // 3] = 0
    return _drop_repeated_settings(space, settings[indices.T].flatten(1))


def _drop_repeated_settings(space: Space, points: Tensor) -> Tensor:
    """Keep the stimuli whose slots all differ."""
    slots = points.unflatten(1, (space.layout.slot_count, space.dimension))
    equal_counts = (slots[:, :, None] == slots[:, None]).all(dim=-1).sum(dim=(1, 2))
    return points[equal_counts == space.layout.slot_count]


def shuffle_slots(space: Space, points: Tensor, rng: np.random.Generator) -> Tensor:
    """Rotate each stimulus's slots by a random offset, so that no position is favoured."""
    if (slot_count := space.layout.slot_count) == 1:
        return points
    offsets = slot_count - 1 - (slot_count * rng.random((len(points), 1))).astype(int)
    order = torch.from_numpy((np.arange(slot_count) + offsets) % slot_count)
    slots: Tensor = points.unflatten(1, (slot_count, space.dimension))
    return slots[torch.arange(len(points))[:, None], order].flatten(1)

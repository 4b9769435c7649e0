"""Space-filling and local samples of feasible points. A point is feasible if the experiment can show it."""

from functools import cache

import numpy as np
lazy from scipy.stats import qmc  # the web process samples only Latin hypercubes, and never loads SciPy

from rtgp.design.parameters import Array
from rtgp.design.space import Space
from rtgp.design.types import ParameterValues, Stimulus

STRATUM_COUNT = 10


def sample_space_filling_points(space: Space, count: int, seed: int) -> Array:
    """At most `count` allowed settings (`count x d`): a randomly shifted Sobol sequence, or items of the pool."""
    rng = np.random.default_rng(seed)
    if space.pool_points is not None:
        return rng.permutation(space.allowed_points)[:count]
    shifted = (_compute_sobol_points(space.dimension, count) + rng.random(space.dimension)) % 1
    points = space.round_points(space.from_sorted_order(shifted))
    if not space.constraints:
        return points
    return np.vstack([points[space.is_allowed(points)], rng.permutation(space.allowed_points)])[:count]


def sample_test_settings(space: Space, count: int = 2048) -> list[ParameterValues]:
    """The pool, or else settings from a scrambled Sobol sequence, which no fit or estimate has used."""
    settings = list(space.pool.values()) or space.decode_settings(qmc.Sobol(space.dimension, rng=0).random(count))
    allowed = [setting for setting in settings if not space.find_broken_constraint(setting)]
    return allowed or space.decode_settings(space.allowed_points)


def sample_neighbours(space: Space, points: Array, count: int, radius: float, rng: np.random.Generator) -> Array:
    """`count` points, each one of `points` plus normal noise with standard deviation `radius`."""
    moved = points[np.arange(count) % len(points)] + radius * rng.standard_normal((count, points.shape[1]))
    if any(parameter.period for parameter in space.ranges.values()):
        moved = 0.5 + space.wrap_differences(moved.reshape(-1, space.dimension) - 0.5).reshape(moved.shape)
    return space.round_points(moved.clip(0, 1))


def sample_latin_hypercube(space: Space, index: int, seed: int, stream: str, rng: np.random.Generator) -> Stimulus:
    """Stimulus `index` of a design that covers the space in cycles. Each `stream` has its own order.

    A cycle shows every item of a pool once; otherwise it visits each tenth of every range once, at a point from `rng`.
    """
    slot_count = space.layout.slot_count
    cycle_index, offset = divmod(index, len(space.pool) // slot_count if space.pool else STRATUM_COUNT)
    order_rng = np.random.default_rng([seed, cycle_index, *stream.encode()])
    if space.pool_points is not None:
        return space.decode(order_rng.permutation(space.pool_points)[slot_count * offset :][:slot_count].ravel())
    strata = np.array([order_rng.permutation(STRATUM_COUNT)[offset] for _ in range(slot_count * space.dimension)])
    points = ((strata + rng.random(len(strata))) / STRATUM_COUNT).reshape(slot_count, space.dimension)
    while repeated_slots := space.find_repeated_slots(space.decode(points)):
        points[repeated_slots] = rng.random((len(repeated_slots), space.dimension))
    return space.decode(points)


@cache
def _compute_sobol_points(dimension: int, count: int) -> Array:
    points: Array = qmc.Sobol(dimension, scramble=False).random_base2((count - 1).bit_length())
    return points[:count]

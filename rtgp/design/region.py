"""The settings that one trial may show: within the constraints and the limits on increases, with its fixed values."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rtgp.design.errors import FieldError, prefix_field_errors
from rtgp.design.formatting import format_values
from rtgp.design.parameters import Array, Categorical
from rtgp.design.space import Space
from rtgp.design.types import ParameterValues, Stimulus

NEARBY_RADIUS = 0.15
"""A context is nearby if each of its `c` numeric parameters is within this fraction of its range, times sqrt(c)."""
RELATIVE_TOLERANCE = 1e-9
"""Of a range: covers the rounding between a value and its unit coordinate."""


class Region:
    """`proposed` holds the stimuli that the session has proposed so far, which raise the limits on increases."""

    def __init__(self, space: Space, proposed: Sequence[Stimulus] = (), fixed: ParameterValues | None = None) -> None:
        self.space = space
        self.proposed = proposed
        self.fixed = fixed or {}
        self.limited = {name: parameter for name, parameter in space.ranges.items() if parameter.has_limit}
        self.is_restricted = bool(self.fixed or self.limited or space.constraints)

    def restrict_points(self, points: Array) -> Array:
        """Give `n x d` settings the fixed values, lower them to the limits, and drop those that are not allowed."""
        if not self.is_restricted or not len(points):
            return points
        points = self.space.apply_context(points, self.fixed, may_be_empty=True).copy()
        for name, parameter in self.limited.items():
            if name not in self.fixed and not self.space.pool:
                ceilings = parameter.to_unit(parameter.round_down(self.compute_limits(name, points)))
                points[:, self.space.get_axis(name)] = np.minimum(points[:, self.space.get_axis(name)], ceilings)
        is_allowed = self.space.is_allowed(points)
        for name, parameter in self.limited.items():
            ceilings = parameter.to_unit(self.compute_limits(name, points))
            is_allowed &= points[:, self.space.get_axis(name)] <= ceilings + RELATIVE_TOLERANCE
        allowed: Array = points[is_allowed]
        return allowed

    def restrict_stimulus(self, stimulus: Stimulus) -> Stimulus | None:
        """The stimulus with the fixed values and lowered to the limits; None if that is not allowed."""
        if not self.is_restricted:
            return stimulus
        points = self.restrict_points(self.space.encode([stimulus]).reshape(-1, self.space.dimension))
        return self.decode_point(points.ravel()) if len(points) == self.space.layout.slot_count else None

    def decode_point(self, point: Array) -> Stimulus | None:
        """The stimulus of a restricted point, with exact fixed values and limits; None if rounding forbids it."""
        stimulus = self.space.decode(point)
        if not self.is_restricted:
            return stimulus
        settings = [setting | self.fixed for setting in self.space.layout.split_stimulus(stimulus)]
        for name, parameter in self.limited.items():
            for setting, limit in zip(
                settings, self.compute_limits(name, self.space.encode_settings(settings)), strict=True
            ):
                if not (parameter.discrete or self.space.pool) and math.isclose(
                    float(setting[name]), limit, abs_tol=1e-12
                ):
                    setting[name] = float(limit)
        stimulus = self.space.layout.join_settings(settings)
        return None if self.find_violation(stimulus) else stimulus

    def sample_stimulus(self, rng: np.random.Generator) -> Stimulus | None:
        """A random allowed stimulus; None if there is none."""
        points, slot_count = rng.permutation(self.spanning_points), self.space.layout.slot_count
        stimuli = (
            self.decode_point(points[row : row + slot_count].ravel()) for row in range(len(points) - slot_count + 1)
        )
        return next(filter(None, stimuli), None)

    def find_violation(self, stimulus: Stimulus) -> str | None:
        """The first rule that a validated stimulus breaks, in words."""
        settings = self.space.layout.split_stimulus(stimulus)
        if repeated_slots := self.space.find_repeated_slots(stimulus):
            return f"shows {format_values(settings[repeated_slots[0]])} twice"
        for setting in settings:
            if constraint := self.space.find_broken_constraint(setting):
                return f"{format_values(setting)} breaks the constraint {constraint.text!r}"
            for name, parameter in self.limited.items():
                [limit] = self.compute_limits(name, self._encode_clipped([setting]))
                if (
                    float(setting[name])
                    > limit + RELATIVE_TOLERANCE * (parameter.high - parameter.low) * parameter.discrete
                ):
                    return (
                        f"{name} = {setting[name]} is above {limit:g}, the limit that start and max_increase set here"
                    )
        return None

    def compute_limits(self, name: str, points: Array) -> Array:
        """The highest value of `name` at the contexts of `n x d` settings, in the user's units.

        It is `max_increase` above the highest value proposed in the same category and a nearby context. Where there is
        none it is `start`, or `max_increase` above the highest in the category if that is lower.
        """
        parameter, (values, earlier) = self.limited[name], self._proposed_values[name]
        in_category = np.ones((len(points), len(earlier)), dtype=bool)
        is_nearby, radius = in_category.copy(), NEARBY_RADIUS * math.sqrt(len(self.space.ranges) - 1)
        for axis, (other, each) in enumerate(self.space.varied.items()):
            distance = np.abs(points[:, axis, None] - earlier[:, axis])
            if isinstance(each, Categorical):
                in_category &= distance < RELATIVE_TOLERANCE
            elif other != name:
                if each.period:
                    distance = np.minimum(distance, each.period / each.span - distance)
                is_nearby &= distance <= radius
        highest, nearby = (
            np.where(mask, values, -np.inf).max(axis=1, initial=-np.inf)
            for mask in (in_category, in_category & is_nearby)
        )
        start = parameter.low if parameter.start is None else parameter.start
        first = np.where(highest > -np.inf, np.minimum(start, parameter.add_increase(highest)), start)
        return np.where(nearby > -np.inf, parameter.add_increase(nearby), first)

    @cached_property
    def spanning_points(self) -> Array:
        """Distinct allowed settings from all over the region; empty only if a dense sample finds none."""
        origins = [
            self.space.allowed_points[:512],
            self.space.round_points(self._encode_clipped(self._proposed_settings[-100:])),
        ]
        points = self.restrict_points(np.vstack(origins))
        if len(distinct := self._drop_duplicates(points)) >= self.space.layout.slot_count:
            return distinct
        return self._drop_duplicates(self.restrict_points(self.space.dense_points))

    def _drop_duplicates(self, points: Array) -> Array:
        """The two ends of a whole period are one value."""
        keys = points.copy()
        for name, parameter in self.space.ranges.items():
            if parameter.period:
                keys[:, self.space.get_axis(name)] %= parameter.period / parameter.span
        distinct: Array = points[np.unique(keys, axis=0, return_index=True)[1]]
        return distinct

    @cached_property
    def _proposed_settings(self) -> list[ParameterValues]:
        return [setting for stimulus in self.proposed for setting in self.space.layout.split_stimulus(stimulus)]

    @cached_property
    def _proposed_values(self) -> dict[str, tuple[Array, Array]]:
        """For each limited parameter, its proposed values and their points."""
        points = self._encode_clipped(self._proposed_settings)
        return {
            name: (np.array([each[name] for each in self._proposed_settings], float), points) for name in self.limited
        }

    def _encode_clipped(self, settings: Sequence[ParameterValues]) -> Array:
        """A practice or catch trial may lie outside the bounds, and then counts at the nearest one."""
        ranges = self.space.ranges.items()
        clipped = [each | {name: min(max(float(each[name]), p.low), p.high) for name, p in ranges} for each in settings]
        return self.space.encode_settings(clipped)


def validate_fixed_values(space: Space, fixed: object) -> ParameterValues:
    """Values that a client holds for one trial. In a comparison they apply to every slot."""
    with prefix_field_errors("fixed"):
        values = space.validate_partial(fixed, bounded=True)
        space.validate_steps(values)
    return values


def create_empty_region_error(region: Region) -> FieldError:
    rules = "the constraints, the pool, start and max_increase"
    if region.fixed:
        return FieldError(("fixed",), f"no stimulus with {format_values(region.fixed)} is allowed by {rules}")
    return FieldError(("constraints",), f"leave nothing to show: no stimulus is allowed by {rules}")


def has_values(space: Space, stimulus: Stimulus, values: ParameterValues) -> bool:
    """Whether every slot of the stimulus has these values."""
    return all(values.items() <= setting.items() for setting in space.layout.split_stimulus(stimulus))

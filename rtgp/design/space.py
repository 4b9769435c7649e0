"""The stimulus space: validates stimuli, and converts between the user's units and points of the unit cube.

A setting gives each parameter a value. Its point has one coordinate for each parameter that varies and, with a pool, a
last one for the item: `d` in all. A stimulus joins the points of its `k` slots, so it has `kd` coordinates.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from operator import and_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtgp.design.constraints import Constraint
from rtgp.design.errors import FieldError, prefix_field_errors
from rtgp.design.parameters import Array, Categorical, Fixed, Parameter, Range
from rtgp.design.stimulus_layouts import StimulusLayout
from rtgp.design.types import ParameterValues, Stimulus, Value

ITEM = "item"
DENSE_POINT_COUNT = 20_000
NO_ITEM = -1.0
"""The item coordinate of a setting that is not in the pool."""


class Space:
    def __init__(
        self,
        parameters: Mapping[str, Parameter],
        pool: Mapping[str, Any] | None,
        layout: StimulusLayout,
        constraints: Sequence[str] = (),
    ) -> None:
        self.parameters = parameters
        self.layout = layout
        self.varied: dict[str, Range | Categorical] = {
            name: parameter for name, parameter in parameters.items() if not isinstance(parameter, Fixed)
        }
        self.constraints: list[Constraint] = []
        for index, text in enumerate(constraints):
            with prefix_field_errors("constraints", index):
                self.constraints.append(Constraint(text, parameters))
        self.pool: dict[str, ParameterValues] = {}
        for item, features in (pool or {}).items():
            with prefix_field_errors("pool", item):
                self.pool[item] = {**self._validate_complete(features, bounded=True), ITEM: item}
                self.validate_steps(self.pool[item])
        self._item_coordinates = {item: (index + 0.5) / len(self.pool) for index, item in enumerate(self.pool)}
        counts = Counter(self._get_features(setting) for setting in self.pool.values())
        self._item_by_features = {
            key: item for item, each in self.pool.items() if counts[key := self._get_features(each)] == 1
        }
        self.pool_points = self.encode_settings(list(self.pool.values())) if self.pool else None

    @property
    def dimension(self) -> int:
        return len(self.varied) + bool(self.pool)

    @property
    def ranges(self) -> dict[str, Range]:
        """The numeric parameters that vary."""
        return {name: parameter for name, parameter in self.varied.items() if isinstance(parameter, Range)}

    @property
    def names(self) -> list[str]:
        """The keys of a setting."""
        return [*self.parameters, ITEM] if self.pool else list(self.parameters)

    @property
    def columns(self) -> list[str]:
        """The columns that hold a stimulus in a table."""
        return [name + suffix for suffix in self.layout.column_suffixes for name in self.names]

    def get_axis(self, name: str) -> int:
        """The index of a parameter's coordinate in a point."""
        return list(self.varied).index(name)

    def list_values(self, name: str) -> list[Value]:
        """A parameter's categories or listed values; empty if it has neither."""
        parameter = self.varied.get(name)
        if isinstance(parameter, Categorical):
            return list(parameter.categories)
        return list(dict.fromkeys(parameter.values or [])) if parameter else []

    @cached_property
    def dense_points(self) -> Array:
        """The pool, or else feasible settings that ignore the constraints, with some on each bound."""
        if self.pool_points is not None:
            return self.pool_points
        units = np.random.default_rng(0).uniform(-0.03, 1.03, (DENSE_POINT_COUNT, self.dimension))
        return self.round_points(self.from_sorted_order(units.clip(0, 1 - 1e-16)))

    @cached_property
    def allowed_points(self) -> Array:
        """Those of `dense_points` that satisfy the constraints."""
        return self.dense_points[self.is_allowed(self.dense_points)]

    def is_allowed(self, points: Array) -> NDArray[np.bool_]:
        """Whether each of `n x d` settings satisfies the constraints."""
        if not self.constraints:
            return np.ones(len(points), dtype=bool)
        columns = {name: np.array([each.fixed]) for name, each in self.parameters.items() if isinstance(each, Fixed)}
        for (name, parameter), unit in zip(self.varied.items(), points.T, strict=False):
            columns[name] = np.array(parameter.round_to_feasible(unit), dtype=str if self.get_labels(name) else float)
            if isinstance(parameter, Range):  # a step keeps its exact value, and any other number its own
                values = parameter.from_unit(unit)
                columns[name] = np.where(np.isclose(columns[name], values, rtol=1e-9, atol=0), columns[name], values)
        return reduce(and_, (each.is_satisfied(columns) for each in self.constraints), np.ones(len(points), dtype=bool))

    def find_broken_constraint(self, setting: ParameterValues) -> Constraint | None:
        columns = {name: np.array([value]) for name, value in setting.items()}
        return next((each for each in self.constraints if not each.is_satisfied(columns).all()), None)

    def get_labels(self, name: str) -> list[str]:
        """The strings that this key of a setting can hold; empty if it holds numbers."""
        parameter = self.parameters.get(name)
        if isinstance(parameter, Categorical):
            return parameter.categories
        if isinstance(parameter, Fixed) and isinstance(parameter.fixed, str):
            return [parameter.fixed]
        return list(self.pool) if name == ITEM else []

    def validate_stimulus(self, stimulus: object, bounded: bool = True) -> Stimulus:
        """The stimulus with constants and pool features filled in, or a `FieldError`."""
        settings = []
        for slot_name, setting in zip(self.layout.slot_names, self.layout.split_stimulus(stimulus), strict=True):
            try:
                settings.append(self.validate_setting(setting, bounded))
            except FieldError as error:
                raise error.with_path_prefix(*filter(None, [slot_name])) from None
        return self.layout.join_settings(settings)

    def validate_setting(self, setting: object, bounded: bool = True) -> ParameterValues:
        if not (self.pool and isinstance(setting, Mapping) and ITEM in setting):
            if not self.varied:
                raise FieldError((ITEM,), f"missing from {setting!r:.60}")
            return self._validate_complete(setting, bounded)
        item = setting[ITEM]
        if not isinstance(item, str) or item not in self.pool:
            raise FieldError((ITEM,), f"{item!r:.40} is not in the pool")
        features = {name: value for name, value in {**self.pool[item], **setting}.items() if name != ITEM}
        return {**self._validate_complete(features, bounded), ITEM: item}

    def validate_feasible(self, stimulus: object, bounded: bool) -> None:
        """A stimulus that is to be proposed must also match the steps and the pool; a reported one need not."""
        validated = self.validate_stimulus(stimulus, bounded)
        if self.find_repeated_slots(validated):
            raise FieldError((), f"compares a stimulus with itself: {stimulus!r:.100}")
        for setting in self.layout.split_stimulus(validated):
            self.validate_steps(setting)
            if bounded and self.pool and setting not in self.pool.values():
                raise FieldError((), f'must be an item of the pool, as in {{ item = "{next(iter(self.pool))}" }}')

    def find_repeated_slots(self, stimulus: Stimulus) -> list[int]:
        """The indices of the slots whose setting another slot has too. Values a period apart are equal."""
        periods = {name: each.period for name, each in self.ranges.items() if each.period}
        settings = [
            setting | {name: round(float(setting[name]) / period, 12) % 1 for name, period in periods.items()}
            for setting in self.layout.split_stimulus(stimulus)
        ]
        return [index for index, setting in enumerate(settings) if settings.count(setting) > 1]

    def wrap_differences(self, differences: Array) -> Array:
        """Reduce `... x d` differences of points to the shortest ones along each parameter with a period."""
        wrapped = differences.copy()
        for name, parameter in self.ranges.items():
            if parameter.period:
                column, period = wrapped[..., self.get_axis(name)], parameter.period / parameter.span
                column -= period * np.round(column / period)
        return wrapped

    def validate_context(self, context: object) -> ParameterValues:
        """A context gives values to some of the parameters."""
        with prefix_field_errors("context"):
            values = self.validate_partial(context, bounded=True)
        if not self.has_labels(labels := {name: value for name, value in values.items() if isinstance(value, str)}):
            raise FieldError(("context",), f"{labels} matches no item of the pool")
        return values

    def has_labels(self, labels: Mapping[str, Value]) -> bool:
        """Whether a feasible setting has these values of categorical parameters."""
        return not self.pool or any(labels.items() <= item.items() for item in self.pool.values())

    def validate_steps(self, setting: ParameterValues) -> None:
        for name, parameter in self.ranges.items():
            try:
                if name in setting:
                    parameter.validate_step(float(setting[name]))
            except ValueError as error:
                raise FieldError((name,), str(error)) from None

    def _validate_complete(self, setting: object, bounded: bool) -> ParameterValues:
        values = self.validate_partial(setting, bounded)
        for name in self.varied:
            if name not in values:
                raise FieldError((name,), "missing")
        return {name: each.fixed if isinstance(each, Fixed) else values[name] for name, each in self.parameters.items()}

    def validate_partial(self, setting: object, bounded: bool) -> ParameterValues:
        if not isinstance(setting, Mapping):
            raise FieldError((), f"must give values by name, for {list(self.varied)}; got {setting!r:.60}")
        values = {}
        for name, value in setting.items():
            if name not in self.parameters:
                raise FieldError((f"{name!s:.64}",), f"unknown parameter; the experiment has {list(self.parameters)}")
            try:
                values[name] = self.parameters[name].validate_value(value, bounded)
            except ValueError as error:
                raise FieldError((name,), str(error)) from None
        return values

    def encode(self, stimuli: Sequence[Stimulus]) -> Array:
        """Validated stimuli as `n x kd` points."""
        settings = [setting for stimulus in stimuli for setting in self.layout.split_stimulus(stimulus)]
        return self.encode_settings(settings).reshape(len(stimuli), self.layout.slot_count * self.dimension)

    def encode_settings(self, settings: Sequence[ParameterValues]) -> Array:
        columns = [parameter.to_unit([each[name] for each in settings]) for name, parameter in self.varied.items()]
        if self.pool:
            # A setting without an item's name is that item if it alone has these features.
            items = [each.get(ITEM) or self._item_by_features.get(self._get_features(each)) for each in settings]
            columns.append(np.array([self._item_coordinates.get(str(item), NO_ITEM) for item in items]))
        return np.column_stack(columns)

    def _get_features(self, setting: ParameterValues) -> tuple[Value, ...]:
        return tuple(setting[name] for name in self.varied)

    def clear_items(self, points: Array) -> Array:
        """The `n x d` points of settings that have the same features, and are no particular item."""
        return np.column_stack([points[:, :-1], np.full(len(points), NO_ITEM)]) if self.pool else points

    def decode(self, point: Array) -> Stimulus:
        """The feasible stimulus nearest to one point."""
        return self.layout.join_settings(self.decode_settings(point.reshape(-1, self.dimension)))

    def decode_settings(self, points: Array) -> list[ParameterValues]:
        if self.pool_points is not None:
            items = list(self.pool.values())
            return [dict(items[row]) for row in self._find_nearest_items(points)]
        units = zip(self.varied, points.T, strict=True)
        columns = {name: self.varied[name].round_to_feasible(unit) for name, unit in units}
        return [
            {
                name: each.fixed if isinstance(each, Fixed) else columns[name][row]
                for name, each in self.parameters.items()
            }
            for row in range(len(points))
        ]

    def round_points(self, points: Array) -> Array:
        """Move the points of `n` settings or stimuli to the nearest feasible ones."""
        settings = points.reshape(-1, self.dimension)
        if self.pool_points is not None:
            return self.pool_points[self._find_nearest_items(settings)].reshape(points.shape)
        pairs = zip(self.varied.values(), settings.T, strict=True)
        columns = [parameter.to_unit(parameter.round_to_feasible(unit)) for parameter, unit in pairs]
        return np.column_stack(columns).reshape(points.shape)

    def _find_nearest_items(self, points: Array) -> list[int]:
        """By their features; the item coordinate only breaks ties."""
        assert self.pool_points is not None
        weights = np.append(np.ones(len(self.varied)), 1e-9)
        return [
            int((np.square(self.wrap_differences(self.pool_points - point)) @ weights).argmin()) for point in points
        ]

    def apply_context(self, points: Array, context: ParameterValues, may_be_empty: bool = False) -> Array:
        """Give `n x d` points the context's values. Of a pool's points, keep those that already have them."""
        names = [name for name in self.varied if name in context]
        axes = [self.get_axis(name) for name in names]
        values = np.array([self.varied[name].to_unit([context[name]])[0] for name in names])
        if not self.pool:
            points = points.copy()
            points[:, axes] = values
            return points
        matching: Array = points[(points[:, axes] == values).all(axis=1)]
        if not (len(matching) or may_be_empty):
            raise FieldError(("context",), f"{context} matches no item of the pool")
        return matching

    def from_sorted_order(self, points: Array) -> Array:
        """Read `n x d` points as if parameters and categories were declared in sorted order, and encode them.

        A fixed sequence of points then gives the same stimuli whatever order the experiment lists them in.
        """
        columns = dict(zip(sorted(self.varied), points.T, strict=True))
        for name, parameter in self.varied.items():
            if isinstance(parameter, Categorical):
                labels = np.sort(parameter.categories)
                columns[name] = parameter.to_unit(labels[(columns[name] * len(labels)).astype(int)])
        return np.column_stack([columns[name] for name in self.varied])

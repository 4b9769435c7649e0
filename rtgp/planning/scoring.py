"""Comparing estimates with a simulated participant's true function."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from rtgp.design.parameters import Array
from rtgp.design.sampling import sample_test_settings
from rtgp.design.types import ParameterValues, Stimulus
from rtgp.planning.observers import Observer
lazy from rtgp.analysis.fitted import FittedModel


class Scorer:
    """The `GroundTruth` of an observer."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.experiment = observer.experiment
        self.settings = sample_test_settings(self.experiment.space)

    def compute_error(self, model: FittedModel) -> float:
        return model.goal.compute_error(model.posterior, self)

    def compute_misclassified_fraction(self, predicted: ArrayLike) -> float:
        """The fraction of `stimuli` whose predicted mean response is on the wrong side of the target."""
        target = self.experiment.target_response
        return float(np.mean((np.asarray(predicted) > target) != (self.probabilities > target)))

    def compute_regret(self, setting: ParameterValues) -> float:
        return max(self._best_value - self._compute_value(setting), 0.0)

    @cached_property
    def stimuli(self) -> list[Stimulus]:
        layout = self.experiment.layout
        if not layout.is_comparison:
            return self.settings
        shuffled = [self.settings[row] for row in np.random.default_rng(0).permutation(len(self.settings))]
        shifts = range(layout.slot_count - 1, -1, -1)
        return [layout.join_settings([shuffled[row - shift] for shift in shifts]) for row in range(len(shuffled))]

    @cached_property
    def probabilities(self) -> Array:
        """The mean response at each of `stimuli`."""
        return np.array([self.observer.compute_mean_response(stimulus) for stimulus in self.stimuli])

    def _compute_value(self, setting: ParameterValues) -> float:
        return (
            self.observer.compute_latent(setting)
            if self.experiment.layout.is_comparison
            else self.observer.compute_mean_response(setting)
        )

    @cached_property
    def _best_value(self) -> float:
        space = self.experiment.space
        top_settings = sorted(self.settings, key=self._compute_value)[-5:]
        # Powell needs no gradient, which a stepped or categorical parameter lacks.
        results = [
            minimize(
                lambda point: -self._compute_value(space.decode_settings(point[None])[0]),
                start,
                method="Powell",
                bounds=[(0, 1)] * space.dimension,
            )
            for start in ([] if space.pool else space.encode_settings(top_settings))
        ]
        return max([self._compute_value(top_settings[-1]), *(-float(result.fun) for result in results)])

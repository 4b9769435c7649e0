"""The answers of a fitted session beside their fitted distributions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rtgp.design.parameters import Array

MIN_GROUP_SIZE = 5
BIN_COUNT = 10

type Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Residuals:
    """The `n` answered trials of a fit, in the order collected. Each answer is one of `C` categories."""

    trial_numbers: Indices
    """Counted from 1, over all trials of the session."""
    points: Array
    """`n x kd` encoded stimuli."""
    categories: Indices
    distributions: Array
    """`n x C` fitted probabilities."""
    scores: Array
    """`C` ascending numbers, one for each category. A residual is the observed score minus the expected one."""
    fitted: Array
    """What trials are grouped by, such as the probability of choice 1 or the mean rating."""
    fitted_label: str
    category_labels: tuple[str, ...]

    @cached_property
    def expected_scores(self) -> Array:
        return np.asarray(self.distributions @ self.scores)

    @property
    def errors(self) -> Array:
        return np.asarray(self.scores[self.categories] - self.expected_scores)

    @cached_property
    def variances(self) -> Array:
        return np.asarray((self.distributions * np.square(self.scores - self.expected_scores[:, None])).sum(axis=1))

    @cached_property
    def groups(self) -> Indices:
        """Each trial's group: its stimulus if stimuli repeat, and otherwise its quantile bin of `fitted`."""
        stimuli = np.unique(self.points, axis=0, return_inverse=True)[1]
        group_limit = max(len(stimuli) // MIN_GROUP_SIZE, 1)
        if stimuli.max(initial=0) < group_limit:
            return stimuli
        edges = np.quantile(self.fitted, np.linspace(0, 1, min(BIN_COUNT, group_limit) + 1)[1:-1])
        return np.unique(np.searchsorted(edges, self.fitted), return_inverse=True)[1]

"""How many settings a stimulus shows, and how their utilities combine into the latent that a response depends on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rtgp.design.errors import FieldError
from rtgp.design.parameters import Array
from rtgp.design.response_types import OPTION_NAMES
from rtgp.design.types import ParameterValues, Stimulus


class StimulusLayout(ABC):
    """A stimulus has `k` slots with one setting each. Its latents are `contrast_matrix @ utilities`."""

    slot_names: tuple[str, ...]
    contrast_matrix: Array
    """Shape `r x k`, for `r` latents."""

    @property
    def slot_count(self) -> int:
        return len(self.slot_names)

    @property
    def is_comparison(self) -> bool:
        """Whether responses depend only on differences of utilities."""
        return self.slot_count > 1

    @property
    def column_suffixes(self) -> list[str]:
        """What each slot adds to a parameter's name in a table."""
        return [name and f"_{name}" for name in self.slot_names]

    @abstractmethod
    def split_stimulus(self, stimulus: Any) -> list[ParameterValues]:
        """The setting in each slot, or a `FieldError` if the stimulus has another structure."""

    @abstractmethod
    def join_settings(self, settings: Sequence[ParameterValues]) -> Stimulus:
        """The inverse of `split_stimulus`."""

    def flatten_stimulus(self, stimulus: Stimulus) -> ParameterValues:
        """The stimulus as the cells of one table row."""
        slots = zip(self.column_suffixes, self.split_stimulus(stimulus), strict=True)
        return {name + suffix: value for suffix, setting in slots for name, value in setting.items()}

    def rotate_slots(self, stimulus: Stimulus, offset: int) -> Stimulus:
        """The stimulus in which the setting of slot `offset` comes first."""
        settings = self.split_stimulus(stimulus)
        return self.join_settings(settings[offset:] + settings[:offset])


class Single(StimulusLayout):
    """One setting, which is itself the stimulus."""

    slot_names = ("",)
    contrast_matrix = np.array([[1.0]])

    def split_stimulus(self, stimulus: Any) -> list[ParameterValues]:
        return [stimulus]

    def join_settings(self, settings: Sequence[ParameterValues]) -> Stimulus:
        return settings[0]


class Comparison(StimulusLayout):
    """`k` settings, `{"a": ..., "b": ..., ...}`. Each latent is the utility of a minus that of another slot."""

    def __init__(self, slot_count: int) -> None:
        self.slot_names = OPTION_NAMES[:slot_count]
        self.contrast_matrix = np.column_stack([np.ones(slot_count - 1), -np.eye(slot_count - 1)])

    def split_stimulus(self, stimulus: Any) -> list[ParameterValues]:
        if not isinstance(stimulus, Mapping) or set(stimulus) != set(self.slot_names):
            raise FieldError((), f"needs exactly the keys {list(self.slot_names)}, got {stimulus!r:.60}")
        return [stimulus[name] for name in self.slot_names]

    def join_settings(self, settings: Sequence[ParameterValues]) -> Stimulus:
        return dict(zip(self.slot_names, settings, strict=True))


SINGLE = Single()
COMPARISONS = {count: Comparison(count) for count in range(2, len(OPTION_NAMES) + 1)}
PAIR = COMPARISONS[2]

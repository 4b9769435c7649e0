"""Responses as tensors, and the properties of a task that a likelihood is built from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rtgp.design.response_times import find_impossible_times
from rtgp.design.response_types import ResponseType
from rtgp.design.trials import Trial

INITIAL_VALUE_COUNT = 10
NORMAL_INTERQUARTILE_RANGE = 1.349


class Responses(NamedTuple):
    """Each field has shape `n`, for `n` trials."""

    value: Tensor
    """The encoded response, as a float; 0 if there was none."""
    answered: Tensor
    timed: Tensor
    """Whether `rt_s` holds a trusted time. A trial that is timed but not answered is censored at that time."""
    rt_s: Tensor
    progress: Tensor
    """The trial's relative position in the session, from 0 to 1."""
    warm_up: Tensor
    """1 on the first trial after a break, decaying to 0."""
    confidence: Tensor
    """From 1; 0 if there was none."""

    @classmethod
    def from_trials(cls, trials: Sequence[Trial], response_type: ResponseType, timeout_s: float | None) -> Responses:
        codes = [0 if trial.choice is None else response_type.encode_choice(trial.choice) for trial in trials]
        rt_s = torch.tensor([_get_trusted_time_s(trial, timeout_s) for trial in trials], dtype=torch.float64)
        rows = [row for row, trial in enumerate(trials) if trial.choice is not None and trial.rt_s is not None]
        is_impossible = find_impossible_times(np.array([trials[row].rt_s for row in rows], dtype=float))
        timed = rt_s > 0
        timed[rows] &= torch.from_numpy(~is_impossible)
        return cls(
            value=torch.tensor(codes, dtype=torch.float64),
            answered=torch.tensor([trial.outcome == "answered" for trial in trials], dtype=torch.bool),
            timed=timed,
            rt_s=rt_s.where(timed, 1.0),
            progress=(torch.arange(len(trials), dtype=torch.float64) + 0.5) / max(len(trials), 1),
            warm_up=torch.zeros_like(rt_s),
            confidence=torch.tensor([trial.confidence or 0 for trial in trials], dtype=torch.float64),
        )

    @classmethod
    def from_values(cls, value: Tensor, rt_s: Tensor | None = None) -> Responses:
        """Answers from the middle of a session, with or without times."""
        answered = torch.ones(len(value), dtype=torch.bool)
        rt_s, timed = (torch.ones_like(value), ~answered) if rt_s is None else (rt_s, answered)
        return cls(value, answered, timed, rt_s, torch.full_like(value, 0.5), *value.new_zeros(2, len(value)))

    @property
    def upper(self) -> Tensor:
        """For two choices: whether it was 1 or "a", which is a diffusion's upper bound."""
        return self.value == 1

    def keep_values(self) -> Responses:
        """Without times and confidence."""
        return self._replace(timed=torch.zeros_like(self.timed), confidence=torch.zeros_like(self.confidence))

    def select_rows(self, rows: Tensor | slice) -> Responses:
        return Responses(*(column[rows] for column in self))


def _get_trusted_time_s(trial: Trial, timeout_s: float | None) -> float:
    if trial.flags:
        return 0.0
    return trial.rt_s or (timeout_s if trial.outcome == "timeout" else None) or 0.0


class Task(NamedTuple):
    """A likelihood's context. The session's RTs set the scale of every prior on time, so the unit changes nothing."""

    guess_rate: float = 0.0
    """Chance in forced choice, else 0."""
    probit: bool = False
    has_lapse_bias: bool = False
    """Whether lapses may favour one choice, as false alarms do."""
    has_breaks: bool = False
    timed: bool = False
    """Whether any trial has a time. If none has, the times below are placeholders."""
    median_rt_s: float = 1.0
    fast_rt_s: float = 0.5
    """The 10th percentile, which fast guesses hardly move."""
    rt_range_s: tuple[float, float] = (0.1, 10.0)
    choice_count: int = 2
    has_ties: bool = False
    confidence_frequencies: tuple[float, ...] = ()
    """The person's cumulative frequency of each confidence level but the last."""
    value_centre: float = 0.0
    value_scale: float = 1.0
    """A robust standard deviation of continuous responses."""

    def with_time_scale(self, responses: Responses) -> Task:
        if not responses.timed.any():
            return self
        fastest, fast, median, slowest = np.quantile(responses.rt_s[responses.timed].numpy(), [0, 0.1, 0.5, 1]).tolist()
        return self._replace(timed=True, median_rt_s=median, fast_rt_s=fast, rt_range_s=(fastest, slowest))

    def with_confidence_scale(self, responses: Responses, level_count: int) -> Task:
        counts = torch.bincount(responses.confidence.long(), minlength=level_count + 1)[1:].double() + 0.5
        return self._replace(confidence_frequencies=tuple((counts.cumsum(dim=0) / counts.sum())[:-1].tolist()))

    def with_value_scale(self, responses: Responses) -> Task:
        """The first trials count on their own too, because later ones gather at the optimum or the level."""
        if not len(values := responses.value[responses.answered].numpy()):
            return self
        centre = float(np.median(values))
        spreads = (np.ptp(np.quantile(each, [0.25, 0.75])) for each in (values, values[:INITIAL_VALUE_COUNT]))
        scale = max(spreads) / NORMAL_INTERQUARTILE_RANGE or values.std() or abs(centre) or 1.0
        return self._replace(value_centre=centre, value_scale=float(scale))

"""The server's loop, in process."""

import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import pandas as pd
import torch

from rtgp.analysis.fitted import FittedModel
from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.population import PopulationPrior
from rtgp.design.region import has_values, validate_fixed_values
from rtgp.design.results import Estimate
from rtgp.design.tables import create_trial_table, parse_trial_table
from rtgp.design.trials import Response, Trial
from rtgp.models.threads import use_one_thread
from rtgp.session.blocks import count_trials, follows_break
from rtgp.session.history import Done, History, Proposal, WarmState
from rtgp.session.propose import prepare, propose
from rtgp.session.refit import refit


@use_one_thread()
@torch.no_grad()
def fit_session_model(history: History) -> FittedModel:
    """The model that `propose` would use. It changes no state."""
    return FittedModel(history.experiment, history.trials, refit(history)[0], history.population)


class Session:
    """One participant's run of an experiment.

    for trial in session:
        session.tell(choice=..., rt_s=...)
    """

    def __init__(
        self, experiment: Experiment, seed: int | None = None, population: PopulationPrior | None = None
    ) -> None:
        self.experiment = Experiment.coerce(experiment)
        self.experiment.validate_live()
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise FieldError(("seed",), f"must be a whole number, 0 or more, not {seed!r}")
        self.seed = secrets.randbits(32) if seed is None else seed
        if population is not None:
            population.validate_space(self.experiment.space)
        self.population = population
        self._trials: list[Trial] = []
        self._state: WarmState | None = None
        self._step: Proposal | Done | None = None
        self._asked = False
        self._model: FittedModel | None = None
        self._started_s: float | None = None
        self._answered_s: float | None = None

    @property
    def history(self) -> History:
        elapsed_s = 0.0 if self._started_s is None else time.monotonic() - self._started_s
        return History(self.experiment, tuple(self._trials), self.seed, self._state, self.population, elapsed_s)

    def _get_next_step(self) -> Proposal | Done:
        if self._step is None:
            self._step = propose(self.history)
        return self._step

    @property
    def done(self) -> Done | None:
        """Why the session has ended, or None while there is a next trial."""
        step = self._get_next_step()
        return step if isinstance(step, Done) else None

    def ask(self, fixed: Mapping[str, Any] | None = None) -> Proposal:
        """The next trial, which stays the same until it is answered. `fixed` holds some parameters for this trial."""
        values = validate_fixed_values(self.experiment.space, {} if fixed is None else fixed)
        if values and not self._asked and not isinstance(self._step, Done):
            self._step = propose(replace(self.history, fixed=values))
        step = self._get_next_step()
        if isinstance(step, Done):
            raise RuntimeError(f"the session has ended ({step.reason})")
        if not has_values(self.experiment.space, step.stimulus, values):
            raise FieldError(("fixed",), f"{values} differs from trial {step.index}, which awaits its response")
        self._asked = True
        self._started_s = self._started_s or time.monotonic()
        return step

    def prepare(self) -> None:
        """Do ahead of time what needs no response, to shorten the next `ask`. It changes no result."""
        if isinstance(self._step, Proposal):
            prepare(self.history, self._step)

    def __iter__(self) -> Iterator[Proposal]:
        while not self.done:
            trial = self.ask()
            yield trial
            if self._step is trial:
                raise RuntimeError("call tell() for each trial of the loop")

    def tell(self, choice: int | str | None = None, **response: Any) -> None:
        """Record the response to the trial asked for.

        The answer is `choice`, `rating`, `value` or `selected`. The other fields of `Response` are optional:
        `confidence`, `rt_s` or `rt_ms`, `outcome`, `shown` and `flags`.
        """
        step = self._step
        if not (self._asked and isinstance(step, Proposal)):
            raise RuntimeError("no trial awaits a response; call ask() first")
        validated = Response.model_validate({"choice": choice, **response})
        trial, now_s = validated.to_trial(self.experiment, step.stimulus, step.source, step.target), time.monotonic()
        if self._started_s and self._answered_s and follows_break(self.experiment, count_trials(self._trials)):
            self._started_s += max(now_s - self._answered_s - (trial.rt_s or 0.0), 0.0)  # the break does not count
        self._trials.insert(step.index, trial)
        self._answered_s = now_s
        self._state, self._step, self._asked, self._model = step.state, None, False, None

    def add(self, trials: pd.DataFrame) -> None:
        """Add a table of trials that were collected elsewhere: all of them or, on an error, none."""
        self._trials += parse_trial_table(self.experiment, trials)
        self._model = None
        if not self._asked and isinstance(self._step, Proposal):  # only `done` has looked at it
            self._step = None

    @property
    def trials(self) -> pd.DataFrame:
        return create_trial_table(self.experiment, self._trials)

    @property
    def model(self) -> FittedModel:
        """The model of every response so far. Reading it changes no later trial."""
        if self._model is None:
            self._model = fit_session_model(self.history)
        return self._model

    def estimate(
        self,
        context: Mapping[str, Any] | None = None,
        along: str | None = None,
        *,
        probability: float | None = None,
        corrected: bool = False,
        level: float | None = None,
    ) -> Estimate:
        return self.model.estimate(context, along, probability=probability, corrected=corrected, level=level)

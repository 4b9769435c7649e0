"""The refit after a response, in two stages.

`get_cached_fit` fits the trials up to the warm state's `horizon`. It does not need the latest response, so it can run
while the participant views the stimulus. `Refit` then adds the few newer trials by rank-one updates.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

import torch
from cachetools import LRUCache
from torch import Tensor

from rtgp.acquisition.shortlist import Shortlist
from rtgp.likelihoods.responses import Responses
from rtgp.models.engine import FitResult
from rtgp.models.ensemble import Ensemble, combine_fits
from rtgp.models.registry import COMPOSITE_MODELS, fit_ensemble
from rtgp.models.specification import ModelSpec
from rtgp.session.history import History, MemberState, WarmState
from rtgp.session.warm_start import OPTIONS, WarmStart, create_next_state

CACHE_BYTES = 192 * 2**20
MIN_ENTRY_BYTES = CACHE_BYTES // 512
SHORTLIST_BYTES_PER_DATAPOINT = 8192


class PendingFit:
    """The fit of the trials up to a history's horizon, computed one member at a time."""

    def __init__(self, history: History) -> None:
        self.mode, self.population, self.state = history.mode, history.population, history.warm_state
        self.trials = tuple(history.trials[: self.state.horizon])
        spec = ModelSpec.from_experiment(history.experiment, history.population)
        self._start: WarmStart | None = WarmStart(spec, self.state, self.trials, history.mode)
        self._fits: dict[str, FitResult] = {}
        self.member_states: dict[str, MemberState] = {}
        self.ensemble: Ensemble = []

    def is_fit_of(self, history: History) -> bool:
        state = history.warm_state
        has_same_start = (state.turn, state.members) == (self.state.turn, self.state.members)
        has_same_trials = tuple(history.trials[: state.horizon]) == self.trials
        return has_same_start and has_same_trials and history.population == self.population

    def run_step(self) -> None:
        """Fit one more member or, once all are fitted, combine them into `ensemble`."""
        if self._start is None:
            return
        if len(self._fits) < len(self._start.names):
            name = self._start.names[len(self._fits)]
            self._fits[name], self.member_states[name] = self._start.fit_member(name)
        else:
            self.ensemble = combine_fits(self._fits)
            self._start, self._fits = None, {}  # they hold a column for every trial


class CachedFit:
    """A session's finished fit, its latest update with newer trials, and what `prepare` has computed ahead."""

    def __init__(self, fit: PendingFit) -> None:
        while not fit.ensemble:
            fit.run_step()
        self.fit, self.ensemble = fit, fit.ensemble
        self._added_rows = torch.zeros(0)
        self._updated_ensemble = self.ensemble
        self.next_fit: PendingFit | None = None
        self.shortlist: Shortlist | None = None
        self.shortlist_inputs: object = None

    def count_bytes(self) -> int:
        size = sum(2 * member.gp.reduction.nbytes + member.gp.outcomes.with_rt.nbytes for member in self.ensemble)
        if self.fit.mode == "full":
            size += SHORTLIST_BYTES_PER_DATAPOINT * len(self.ensemble[0].gp.datapoints)
        return min(max(size, MIN_ENTRY_BYTES), CACHE_BYTES)

    def add_trials(self, points: Tensor, responses: Responses) -> Ensemble:
        """The ensemble after a rank-one update for each of `n` trials. It continues from the last call where it can."""
        rows = torch.column_stack([points, *responses])
        if not rows[: len(self._added_rows)].equal(self._added_rows):
            self._added_rows, self._updated_ensemble = rows[:0], self.ensemble
        for index in range(len(self._added_rows), len(rows)):
            point, response = points[index : index + 1], responses.select_rows(slice(index, index + 1))
            self._updated_ensemble = [each.condition_on_response(point, response) for each in self._updated_ensemble]
            self._added_rows = rows[: index + 1]
        return self._updated_ensemble


fit_cache: LRUCache[Hashable, CachedFit] = LRUCache(CACHE_BYTES, getsizeof=CachedFit.count_bytes)


def get_cached_fit(history: History) -> CachedFit:
    # A session has one entry for each mode, which its next horizon replaces.
    key = (history.experiment.model_dump_json(), history.seed, repr([*history.trials[:1]]), history.mode)
    cached = fit_cache.get(key)
    if cached is None or not cached.fit.is_fit_of(history):
        started = cached and cached.next_fit
        cached = fit_cache[key] = CachedFit(started if started and started.is_fit_of(history) else PendingFit(history))
    return cached


class Refit:
    """The model of a history's fitted trials. A composite model has no warm start, and so no `cached` fit."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.spec = ModelSpec.from_experiment(history.experiment, history.population)
        self.cached = None if self.spec.name in COMPOSITE_MODELS else get_cached_fit(history)
        horizon = history.warm_state.horizon
        self._new_trials, data = history.trials[horizon:], self.spec.encode_trials(history.trials, start=horizon)
        self.new_points = data.points
        self._new_responses = data.responses._replace(progress=torch.ones_like(data.responses.progress))

    @cached_property
    def ensemble(self) -> Ensemble:
        if self.cached is None:
            return fit_ensemble(self.spec, self.spec.encode_trials(self.history.trials))
        return self.cached.add_trials(self.new_points, self._new_responses)

    @cached_property
    def previous_ensemble(self) -> Ensemble:
        """Without the last trial's rank-one update, if it has one. It costs less when it is read before `ensemble`."""
        if self.cached is None or not (self._new_trials and self._new_trials[-1].fitted):
            return self.ensemble
        return self.cached.add_trials(self.new_points[:-1], self._new_responses.select_rows(slice(-1)))

    @property
    def next_state(self) -> WarmState:
        trials, state, mode = self.history.trials, self.history.warm_state, self.history.mode
        if self.cached is None:
            return WarmState(horizon=len(trials))
        lag = OPTIONS.get_lag(state.horizon, mode) if state.members else 0
        is_quick_to_refit = bool(state.members) or mode == "economy"  # else a cold fit, which is stored at once
        if is_quick_to_refit and len(self._new_trials) - lag < OPTIONS.get_refit_interval(self.history):
            return state
        return create_next_state(state, self.cached.fit.member_states, self.ensemble, trials[: len(trials) - lag], mode)

    def prepare_next_fit(self) -> None:
        """Where the next state lags, run one step of its fit. That does not need the last trial."""
        history, cached, state = self.history, self.cached, self.history.warm_state
        horizon = state.horizon + OPTIONS.get_refit_interval(history)
        if cached is None or not OPTIONS.get_lag(state.horizon, history.mode) or horizon >= len(history.trials):
            return
        if cached.next_fit:
            cached.next_fit.run_step()
        else:
            trials = history.trials[:horizon]
            state = create_next_state(state, cached.fit.member_states, self.previous_ensemble, trials, history.mode)
            cached.next_fit = PendingFit(replace(history, state=state))


def refit(history: History) -> tuple[Ensemble, WarmState]:
    """The model of all fitted trials, and the warm state for the next refit."""
    result = Refit(history)
    return result.ensemble, result.next_state

"""Fitting an ensemble from a warm state, and writing the next state."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from rtgp.design.trials import Trial
from rtgp.models.engine import FitResult
from rtgp.models.ensemble import Ensemble
from rtgp.models.registry import create_likelihoods
from rtgp.models.sites import Sites
from rtgp.models.specification import ModelSpec
from rtgp.session.history import History, MemberState, Mode, WarmState


@dataclass(frozen=True)
class RefitOptions:
    short_session_trial_count: int = 12
    """Up to here, a cold fit has one cycle of tuning, and in economy mode none: the next refits tune it further."""
    lag_trial_count: int = 400
    """From here, a refit may outlast a trial, so it is spread over `lag` trials before it is used."""
    lag: int = 6
    long_session_trial_count: int = 1200
    converged_z_step: float = 0.2
    converged_growth: float = 1.15
    """Once tuning moves no z-score by `converged_z_step`, the next waits until the trials have grown by this factor."""
    catch_up_rounds: int = 5
    """Of tuning, for a member whose trials were all added in economy mode; fewer in proportion."""

    def get_refit_interval(self, history: History) -> int:
        """The number of trials between full EP refits. Trials in between use rank-one updates."""
        count = len(history.trials)
        if history.mode == "economy":
            # It varies with the seed, so that participants who start together do not all need a refit at once.
            return min(max(count // 3, 4), 16) + history.seed % 13
        return 16 if count >= self.long_session_trial_count else min(max(count // 12, 2), 8)

    def get_lag(self, horizon: int, mode: Mode) -> int:
        return self.lag if mode == "full" and horizon >= self.lag_trial_count else 0

    def get_sweep_counts(self, trial_count: int) -> tuple[int, int]:
        """For every member, and after tuning. A long session sweeps only the tuned one."""
        return (0, 1) if trial_count >= self.long_session_trial_count else (2, 3)


OPTIONS = RefitOptions()


class WarmStart:
    """The fit of `trials` from `state`: of every member's sites, and of one member's hyperparameters, round-robin.

    Economy mode has only the first member, which uses neither RT nor confidence, and never fits it to convergence.
    """

    def __init__(self, spec: ModelSpec, state: WarmState, trials: Sequence[Trial], mode: Mode) -> None:
        self.state, self.mode, self.engine = state, mode, spec.engine
        self.data, self.fitted = spec.encode_trials(trials), _get_fitted_mask(trials)
        self.prior = spec.create_prior(self.data)
        self.likelihoods = create_likelihoods(spec, self.data.responses)
        self.names = list(self.likelihoods)[: 1 if mode == "economy" else None]
        self.is_short = len(self.data) <= OPTIONS.short_session_trial_count
        if self.is_short:
            self.engine = replace(self.engine, max_cycle_count=1)

    def fit_member(self, name: str) -> tuple[FitResult, MemberState]:
        """The state has no sites, since `create_next_state` takes those of a later ensemble."""
        prior, likelihood, warm = self.prior, self.likelihoods[name], self.state.members.get(name)
        if warm and prior.can_resume(raw := warm.hyperparameters) and likelihood.can_resume(raw):
            sites = _decode_sites(warm.sites, self.fitted, self.data.latent_shape)
            has_flat_sites = self.mode == "full" and warm.stale_trial_count > 0
            sweeps = self.engine.initial_sweeps if has_flat_sites else OPTIONS.get_sweep_counts(len(self.data))[0]
            prior, likelihood = prior.with_named_raw(raw), likelihood.with_named_raw(raw)
            return self._tune_member(name, self.engine.fit_sites(prior, likelihood, self.data, sites, sweeps), warm)
        if self.mode == "economy":
            sites = Sites.create_flat(len(self.data), self.data.latent_shape)
            fit = self.engine.fit_sites(prior, likelihood, self.data, sites, self.engine.initial_sweeps)
            untuned = _describe_fit(fit, stale_trial_count=self.state.horizon)
            return (fit, untuned) if self.is_short else self._tune_member(name, fit, untuned)
        fit = self.engine.fit_cold(prior, likelihood, self.data)
        return fit, _describe_fit(fit, tuning_horizon=int(OPTIONS.converged_growth * self.state.horizon))

    def _tune_member(self, name: str, fit: FitResult, warm: MemberState) -> tuple[FitResult, MemberState]:
        horizon, stale_trial_count, tuning_horizon = self.state.horizon, warm.stale_trial_count, warm.tuning_horizon
        round_count = int(name == self.names[self.state.turn % len(self.names)] and horizon >= tuning_horizon)
        if self.mode == "full" and stale_trial_count:
            round_count = max(round_count, round(OPTIONS.catch_up_rounds * stale_trial_count / horizon))
            stale_trial_count = 0
        for _ in range(round_count):
            start, fit = fit, self.engine.tune_hyperparameters(fit, OPTIONS.get_sweep_counts(len(self.data))[1])
            has_converged = (fit.z_scores - start.z_scores).abs().max() < OPTIONS.converged_z_step
            tuning_horizon = int(OPTIONS.converged_growth * horizon) if has_converged else 0
        return fit, _describe_fit(fit, stale_trial_count=stale_trial_count, tuning_horizon=tuning_horizon)


def create_next_state(
    state: WarmState, member_states: Mapping[str, MemberState], ensemble: Ensemble, trials: Sequence[Trial], mode: Mode
) -> WarmState:
    """The state whose horizon is the end of `trials`. `ensemble` has seen those, and possibly later ones."""
    fitted, members = _get_fitted_mask(trials), {}
    for member in ensemble:
        assert member.sites is not None
        table = member.sites.to_table().numpy()
        rows = np.zeros((len(trials), table.shape[1]), dtype="<f4")  # one for every trial, so any can be excluded later
        rows[fitted] = table[: fitted.sum()]
        members[member.name] = member_states[member.name].model_copy(update={"sites": _encode_bytes(rows.tobytes())})
    if mode == "economy":
        for name, each in (state.members | members).items():
            # A member that was not fitted gets flat sites, whose bytes are all 0, for the new trials.
            sites = _encode_bytes(base64.b64decode(each.sites).ljust(rows.nbytes, b"\0"))
            stale_trial_count = each.stale_trial_count + len(trials) - state.horizon
            members[name] = each.model_copy(update={"sites": sites, "stale_trial_count": stale_trial_count})
    return WarmState(horizon=len(trials), turn=state.turn + 1, members=members)


def _describe_fit(fit: FitResult, **fields: int) -> MemberState:
    return MemberState(hyperparameters=fit.prior.get_named_raw() | fit.likelihood.get_named_raw(), sites="", **fields)


def _get_fitted_mask(trials: Sequence[Trial]) -> NDArray[np.bool_]:
    return np.array([trial.fitted for trial in trials], dtype=bool)


def _encode_bytes(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _decode_sites(text: str, fitted: NDArray[np.bool_], latent_shape: tuple[int, ...]) -> Sites:
    width = Sites.create_flat(0, latent_shape).to_table().shape[1]
    table = np.frombuffer(base64.b64decode(text), dtype="<f4").reshape(-1, width)
    return Sites.from_table(torch.from_numpy(table[fitted].astype(np.float64)), latent_shape)

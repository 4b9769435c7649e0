"""Replay: feeding a session's log through the functions that served it, and finding the first difference."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from rtgp.design.trials import Trial
from rtgp.models.predictive import predict_mean_response
from rtgp.models.threads import use_one_thread
from rtgp.session.history import Done, History, Proposal, WarmState
from rtgp.session.log import LoggedTrial, SessionLog, get_environment, select_applicable_prior
from rtgp.session.propose import propose
from rtgp.session.refit import refit
from rtgp.session.schedule import create_fallback_proposal, get_scheduled_step

EARLIER_MODEL_RELEASES = ("rtgp 0.1.", "rtgp 0.2.")
"""How the `version` of a proposal starts if another model made it."""
EXACT_FIELDS = ("source", "trials_seen", "target")
"""The fields of a proposal that rounding errors cannot change."""
TOLERANCE = 0.01
"""The largest accepted difference in probability, for proposals from other library versions or another processor."""


@dataclass
class Replay:
    identical: int = 0
    """Proposals that equal the logged ones exactly."""
    close: int = 0
    """Proposals from another environment, whose model agrees on the logged stimulus within the tolerance."""
    changed: int = 0
    """Proposals of an earlier release's model. Their probabilities are compared, and may differ by any amount."""
    skipped: int = 0
    """Proposals that cannot be recomputed, because a deletion erased the population prior that they used."""
    largest_gap: float = 0.0
    """The largest absolute difference between a replayed probability and the logged one."""
    difference: str | None = None
    """A description of the first difference, at which replay stops."""

    def __str__(self) -> str:
        if self.difference:
            return f"differs at {self.difference}"
        if self.changed:
            return (
                f"the model has changed since {self.changed} of these proposals were made; the largest difference in "
                f"probability is {self.largest_gap:.2g}"
            )
        if self.skipped:
            return (
                f"{self.skipped} proposals cannot be replayed, because deleting a participant erased their population "
                f"prior; of the others, {self.identical} are identical and {self.close} agree within the tolerance"
            )
        if self.close:
            return (
                f"{self.identical} proposals are identical, and {self.close} from another environment agree "
                f"(largest gap in probability {self.largest_gap:.1g})"
            )
        return f"all {self.identical} proposals are identical"


def replay(log: SessionLog, tolerance: float = TOLERANCE, on_trial: Callable[[], object] = lambda: None) -> Replay:
    """Propose every trial again from the logged responses before it."""
    result, is_exact = Replay(), True
    trials: list[Trial] = []
    state: WarmState | None = None
    experiment = log.get_experiment_at(0)
    # Erasing the prior also cleared the warm state, so later proposals start from `state=None` again.
    first_replayable_index = log.prior_erased_at_index or 0
    trials_with_exclusions = [logged for logged in log.trials if logged.exclusions]

    def build_history() -> History:
        for logged in trials_with_exclusions:
            if logged.index < len(trials) and (trial := logged.get_trial_at(len(trials))):
                trials[logged.index] = trial
        return History(experiment, list(trials), log.seed, state, select_applicable_prior(experiment, log.population))

    for index, logged in enumerate(log.trials):
        if logged.index != index or (logged.version and len(trials) != index):
            result.difference = f"trial {index}: the log lacks a trial or a response up to here"
            return result
        if amendments := [each for each in log.amendments if each.from_index == index]:
            experiment = log.get_experiment_at(index)
            if any(each.parameter for each in amendments):  # a warm state is valid for one set of bounds
                state = None
        if logged.version and index < first_replayable_index:
            result.skipped += 1
        elif logged.version and logged.version.startswith(EARLIER_MODEL_RELEASES):
            is_exact, result.changed = False, result.changed + 1
            if logged.probability is not None:
                probability, state = _predict_logged_trial(logged, build_history())
                result.largest_gap = max(result.largest_gap, abs(probability - logged.probability))
        elif logged.version:  # imported and recovered trials have no logged proposal
            # Rounding differences persist in the warm state, so one proposal from another environment ends exactness.
            is_exact = is_exact and logged.version == get_environment()
            history = replace(build_history(), fixed=logged.fixed, mode=logged.mode)
            step = (
                (get_scheduled_step(history) or create_fallback_proposal(history))
                if logged.source == "fallback"
                else propose(history)
            )
            if problem := _compare_proposal(logged, step, history, None if is_exact else tolerance, result):
                result.difference = f"trial {index}: {problem}"
                return result
            assert isinstance(step, Proposal)
            state = step.state
        if trial := logged.get_trial_at(index):
            trials.append(trial)
        on_trial()
    if (
        is_exact
        and _has_replayable_precision_stop(log)
        and getattr(propose(build_history()), "reason", None) != log.end_reason
    ):
        result.difference = f"trial {len(trials)}: the log stops for {log.end_reason}, and replay continues"
    return result


def _compare_proposal(
    logged: LoggedTrial, step: Proposal | Done, history: History, tolerance: float | None, result: Replay
) -> str | None:
    """Count the proposal in `result`, or return a description of how it differs."""
    if isinstance(step, Done):
        return f"the log continues, and replay stops for {step.reason}"
    differing = [
        f"the log has {name} {getattr(logged, name)!r}, and replay gives {getattr(step, name)!r}"
        for name in (*EXACT_FIELDS, "stimulus", "probability")
        if getattr(logged, name) != getattr(step, name)
    ]
    if not differing:
        result.identical += 1
        return None
    if tolerance is None or any(getattr(logged, name) != getattr(step, name) for name in EXACT_FIELDS):
        return differing[0]
    if logged.probability is not None:
        probability, _ = _predict_logged_trial(logged, history)
        gap = abs(probability - logged.probability)
        if not gap <= tolerance:
            return (
                f"the log has probability {logged.probability:.4f} for its stimulus, and replay gives {probability:.4f}"
            )
        result.largest_gap = max(result.largest_gap, gap)
    result.close += 1
    return None


@use_one_thread()
@torch.no_grad()
def _predict_logged_trial(logged: LoggedTrial, history: History) -> tuple[float, WarmState]:
    """The probability that a proposal of the logged stimulus would have, and the warm state after it."""
    ensemble, state = refit(history)
    points = torch.from_numpy(history.experiment.space.encode([logged.stimulus]))
    return predict_mean_response(ensemble, points).item(), state


def _has_replayable_precision_stop(log: SessionLog) -> bool:
    """Return whether the precision rule ended the session, and its inputs cannot have changed since."""
    if len(log.trials) in (log.prior_erased_at_index, *(each.from_index for each in log.amendments)):
        return False
    has_late_exclusion = any(each.from_index >= len(log.trials) for logged in log.trials for each in logged.exclusions)
    return (
        log.end_reason in ("precision", "no_threshold")
        and bool(log.trials and log.trials[-1].version)
        and not has_late_exclusion
    )

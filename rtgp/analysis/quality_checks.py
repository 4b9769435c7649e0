"""Signs that a session needs the researcher's attention. Nothing here needs a fitted model, or imports torch."""

from collections.abc import Iterator, Sequence

import numpy as np

from rtgp.analysis.answer_checks import check_answers, check_catch_trials
from rtgp.design import response_times
from rtgp.design.experiment import Experiment
from rtgp.design.results import QualityWarning
from rtgp.design.trials import Trial, has_one_sided_timeouts


def run_quality_checks(experiment: Experiment, trials: Sequence[Trial]) -> list[QualityWarning]:
    """The warnings for a session. Practice trials and excluded ones are ignored."""
    included = [trial for trial in trials if trial.source != "practice" and not trial.excluded]
    checks = (check_catch_trials, check_answers, _check_times, _check_outcomes, _check_timing_flags, _check_fallbacks)
    return [warning for check in checks for warning in check(experiment, included)]


def lacks_timeout_choice(experiment: Experiment, trials: Sequence[Trial]) -> bool:
    """Whether timeouts seem to stand for the other answer of a yes/no task."""
    is_yes_no = experiment.response_type.is_binary and not (experiment.guess_rate or experiment.layout.is_comparison)
    return is_yes_no and has_one_sided_timeouts(trials)


def _check_times(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    times_s = [trial.rt_s for trial in trials if trial.choice is not None and trial.rt_s is not None]
    is_deliberate = experiment.layout.is_comparison or experiment.response_type.field_name != "choice"
    return check_response_times(times_s, is_deliberate, experiment.max_rt_s)


def check_response_times(
    times_s: Sequence[float], is_deliberate: bool = False, max_rt_s: float | None = None
) -> Iterator[QualityWarning]:
    """At most one warning, as a broken clock or a wrong unit would trigger the later checks too."""
    if len(times_s) < 5:
        return
    times = np.array(times_s, dtype=float)
    median_s, run_length = np.median(times), response_times.compute_rising_run_length(times)
    if run_length >= response_times.MIN_RISING_RUN_LENGTH:
        detail = (
            f"{run_length} response times in a row each exceed the last. Reset the clock when each stimulus appears."
        )
        yield QualityWarning(kind="rt_growing", label="RTs only grow", detail=detail)
    elif median_s > max(300 if is_deliberate else 100, max_rt_s or 0):
        detail = f"The median response time is {median_s:,.0f} s. Milliseconds belong in rt_ms, not in rt_s."
        yield QualityWarning(kind="rt_milliseconds", label="RTs look like milliseconds", detail=detail)
    elif response_times.has_fixed_delay(times):
        detail = (
            f"Even quick answers take {np.quantile(times, 0.05):.3g} s, and the median only {median_s:.3g} s. "
            "The clock seems to start long before the participant can answer."
        )
        yield QualityWarning(kind="rt_offset", label="RTs hold a fixed delay", detail=detail)
    elif median_s < response_times.MIN_MEDIAN_S:
        detail = f"The median response time is {1000 * median_s:.2g} ms. Seconds belong in rt_s, not in rt_ms."
        yield QualityWarning(kind="rt_too_short", label="RTs too short to be real", detail=detail)
    elif response_times.has_fast_guesses(times):
        limit_s = response_times.MIN_DECISION_TIME_S
        detail = f"{sum(times < limit_s)} of {len(times)} answers came within {limit_s} s, too soon to be decisions."
        yield QualityWarning(kind="fast_guesses", label="Fast guesses", detail=detail)


def _check_outcomes(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    outcomes = [trial.outcome for trial in trials]
    if _is_frequent(timeouts := outcomes.count("timeout"), len(trials), fraction=0.15):
        cause = "The participant may be away, or need more time."
        if lacks_timeout_choice(experiment, trials):
            cause = "If not responding is itself an answer, set timeout_choice."
        detail = f"{timeouts} of {len(trials)} trials timed out. {cause}"
        yield QualityWarning(kind="timeouts", label="Many timeouts", detail=detail)
    if _is_frequent(skipped := outcomes.count("skipped"), len(trials), fraction=0.15):
        yield QualityWarning(
            kind="skipped", label="Many skipped", detail=f"{skipped} of {len(trials)} trials were skipped."
        )


def _check_timing_flags(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    flagged = [trial.flags for trial in trials if trial.flags]
    if _is_frequent(len(flagged), len(trials), fraction=0.2):
        reasons = ", ".join(sorted({flag.replace("_", " ") for flags in flagged for flag in flags}))
        detail = f"{len(flagged)} of {len(trials)} trials count as choices alone ({reasons})."
        yield QualityWarning(kind="untrusted_times", label="Untrusted RTs", detail=detail)


def _check_fallbacks(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    count = sum(trial.source == "fallback" for trial in trials)
    if count and count >= 0.02 * len(trials):
        detail = (
            f"In {count} of {len(trials)} trials the fit failed or missed its deadline of {experiment.deadline_s:g} s. "
            "The answers count, but teach less. See the server's log, or give it more workers."
        )
        yield QualityWarning(kind="fallbacks", label="Fallback trials", detail=detail)


def _is_frequent(count: int, total: int, fraction: float) -> bool:
    return count >= max(5, fraction * total)

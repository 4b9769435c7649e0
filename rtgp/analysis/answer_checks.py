"""Signs in the answers that a participant is not doing the task. NumPy and SciPy only, for use in the web process."""

import math
from collections.abc import Iterator

import numpy as np
lazy from scipy.special import bdtrc

from rtgp.analysis.guessing import is_guessing
from rtgp.design.experiment import Experiment
from rtgp.design.formatting import format_number
from rtgp.design.parameters import Array
from rtgp.design.response_times import compute_longest_run
from rtgp.design.results import QualityWarning
from rtgp.design.trials import Trial

MIN_ANSWER_COUNT = 20
POSITION_SIGNIFICANCE_LEVEL = 0.001
MIN_POSITION_ODDS_RATIO = 3.0
"""Nearly everyone has a slight bias, which a long session would detect."""
OUTLIER_DISTANCE = 3.0
"""Beyond the central 80% of all values, and beyond that of the nearest stimuli, in widths of each."""
NEIGHBOUR_COUNT = 11
MAX_OUTLIER_CANDIDATES = 200


def check_catch_trials(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    results = [experiment.is_catch_correct(each.stimulus, each.choice) for each in trials if each.source == "catch"]
    correct_count, error_count = results.count(True), results.count(False)
    chance, attentive_rate = experiment.guess_rate or 1 / max(experiment.layout.slot_count, 2), 0.9
    log_odds_of_guessing = correct_count * math.log(chance / attentive_rate)
    log_odds_of_guessing += error_count * math.log((1 - chance) / (1 - attentive_rate))
    if log_odds_of_guessing > math.log(10):
        detail = (
            f"{correct_count} of {correct_count + error_count} catch trials were right. "
            "The participant may be guessing."
        )
        yield QualityWarning(kind="catch_at_chance", label="Fails catch trials", detail=detail)


def check_answers(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    """Repeating one answer would trigger the later checks too, so it is reported alone."""
    answered = [trial for trial in trials if trial.choice is not None and trial.source != "catch"]
    if one_key := list(_check_one_key(experiment, answered)):
        yield from one_key
    elif len(answered) >= MIN_ANSWER_COUNT:
        for check in (_check_guessing, _check_position_bias, _check_confidence, _check_outliers):
            yield from check(experiment, answered)


def _check_one_key(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    """A forced choice records correctness, so without `selected` one key shows as chance."""
    keys = np.array(
        [key for each in trials if (key := each.selected if experiment.guess_rate else each.choice) is not None]
    )
    modal_count = np.unique_counts(keys).counts.max(initial=0)
    run_length = 1 + compute_longest_run(keys[1:] == keys[:-1])
    # Positions are shuffled. Valid yes/no answers run longer: up to 41 in the gambles of Botvinik-Nezer et al.
    is_shuffled = experiment.layout.is_comparison or bool(experiment.guess_rate)
    field_name = experiment.response_type.field_name
    answers = "answers" if field_name == "choice" else f"{field_name}s"
    if len(keys) >= MIN_ANSWER_COUNT and modal_count >= (0.9 if is_shuffled else 0.98) * len(keys):
        evidence = f"{modal_count} of {len(keys)} {answers} were the same."
    elif run_length >= (25 if is_shuffled else 60):
        evidence = f"{run_length} {answers} in a row were the same."
    else:
        return
    advice = "Check the keys and the instructions" + ("." if is_shuffled else ", and that the range is wide enough.")
    label = "One key only" if field_name == "choice" else f"One {field_name} only"
    yield QualityWarning(kind="one_key", label=label, detail=f"{evidence} {advice}")


def _check_guessing(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    if not is_guessing(experiment, trials):
        return
    if experiment.guess_rate:
        detail = (
            f"Only {sum(trial.choice == 1 for trial in trials)} of {len(trials)} answers were right. "
            "The participant may be guessing or pressing one key, or every stimulus may be too hard."
        )
    else:
        detail = (
            f"The {len(trials)} answers show no dependence on the stimulus. "
            "The participant may be guessing, or the stimuli may be too similar."
        )
    yield QualityWarning(kind="at_chance", label="At chance", detail=detail)


def _check_position_bias(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    """Without a bias, and with balanced targets, each position gets an equal share of the wrong answers."""
    errors = [trial.selected for trial in trials if trial.selected is not None and not trial.choice]
    if not (errors and experiment.alternatives):
        return
    counts, chance = np.bincount(errors), experiment.guess_rate
    count, other_count = int(counts.max()), len(errors) - int(counts.max())
    p_value = experiment.alternatives * bdtrc(count - 1, len(errors), chance)
    if p_value < POSITION_SIGNIFICANCE_LEVEL and count * (1 - chance) > MIN_POSITION_ODDS_RATIO * other_count * chance:
        detail = (
            f"Position {counts.argmax()} (counted from 0) got {count} of {len(errors)} wrong answers, where "
            f"{chance:.0%} are expected. Check the display and the keys; a bias can raise the threshold."
        )
        yield QualityWarning(kind="position_bias", label="Position bias", detail=detail)


def _check_confidence(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    levels = [trial.confidence for trial in trials if trial.confidence is not None]
    if len(levels) >= MIN_ANSWER_COUNT and len(set(levels)) == 1:
        detail = f"All {len(levels)} confidence ratings were {levels[0]}, so only the choices inform the fit."
        yield QualityWarning(kind="constant_confidence", label="Constant confidence", detail=detail)


def _check_outliers(experiment: Experiment, trials: list[Trial]) -> Iterator[QualityWarning]:
    if experiment.response_type.choices:
        return
    space, values = experiment.space, np.array([trial.choice for trial in trials], dtype=float)
    if not len(candidates := np.flatnonzero(_is_outlying(values, values))[:MAX_OUTLIER_CANDIDATES]):
        return
    points, outliers = space.encode([trial.stimulus for trial in trials]), []
    for row in candidates:
        nearest = np.square(space.wrap_differences(points - points[row])).sum(axis=1).argsort(kind="stable")
        if _is_outlying(values[[row]], values[nearest[nearest != row][:NEIGHBOUR_COUNT]]).item():
            outliers.append(values[row])
    if outliers:
        detail = (
            f"{len(outliers)} of {len(values)} values lie far from those of similar stimuli, such as "
            f"{', '.join(map(format_number, outliers[:3]))}. They may be typing errors; the fit discounts them."
        )
        yield QualityWarning(kind="outlying_values", label="Outlying values", detail=detail)


def _is_outlying(values: Array, reference: Array) -> np.typing.NDArray[np.bool_]:
    low, high = np.quantile(reference, [0.1, 0.9])
    return np.asarray((np.maximum(low - values, values - high) > OUTLIER_DISTANCE * (high - low)) & (high > low))

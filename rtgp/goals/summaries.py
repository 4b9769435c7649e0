"""A threshold estimate as text."""

from rtgp.design.experiment import Experiment
from rtgp.design.formatting import format_interval, format_values
from rtgp.design.results import Estimate, QualityWarning, Threshold


def get_quantity_name(experiment: Experiment) -> str:
    return "probability" if experiment.response_type.is_binary else experiment.response_type.quantity_label.lower()


def format_target(experiment: Experiment, target: float) -> str:
    return f"{100 * target:.3g}%" if experiment.response_type.is_binary else f"{target:g}"


def format_threshold_summary(experiment: Experiment, estimate: Estimate) -> str:
    """One sentence for each category, so that none is hidden behind another."""
    assert estimate.parameter and estimate.threshold
    target = "corrected threshold" if estimate.corrected else "threshold"
    if estimate.probability is not None:
        target = f"{format_target(experiment, estimate.probability)} {target}"
    else:
        target = f"{target} for a {get_quantity_name(experiment)} of {estimate.level:g}"
    unit = experiment.space.ranges[estimate.parameter].unit
    return " ".join(_format_threshold(each, target, estimate.parameter, unit) for each in estimate.thresholds)


def list_threshold_warnings(estimate: Estimate) -> list[QualityWarning]:
    """One warning if any category has no threshold within the bounds."""
    contexts = [format_values(threshold.context) for threshold in estimate.thresholds if threshold.value is None]
    if not contexts:
        return []
    location = f" at {'; '.join(contexts)}" if any(contexts) else ""
    detail = f"The curve does not cross the target within the bounds of {estimate.parameter}{location}."
    return [QualityWarning(kind="no_threshold", label="No threshold within the bounds", detail=detail)]


def _format_threshold(threshold: Threshold, target: str, name: str, unit: str | None) -> str:
    context = f" at {format_values(threshold.context)}" if threshold.context else ""
    if threshold.value is None or threshold.low is None or threshold.high is None:
        text = f"No {target} lies within the bounds of {name}{context}"
    else:
        text = f"The {target}{context} is {format_interval(name, threshold.value, threshold.low, threshold.high, unit)}"
    return f"{text}: {threshold.note}." if threshold.note else f"{text}."

"""Estimates as table rows: one for each category, each point of a threshold curve, or each item of a ranking."""

from collections.abc import Sequence

from rtgp.design.experiment import Experiment
from rtgp.design.parameters import Range
from rtgp.design.results import Estimate, Psychometric, QualityWarning, Ranked, Threshold

RANKING_COLUMNS = ("rank", *Ranked.model_fields)
_INTERVAL_SUFFIXES = ("", "_low", "_high")
_THRESHOLD_COLUMNS = ("threshold", "threshold_low", "threshold_high", "note")
_PSYCHOMETRIC_COLUMNS = tuple(name + suffix for name in Psychometric.model_fields for suffix in _INTERVAL_SUFFIXES)
_VALIDATION_COLUMNS = ("validation_trials", "validation_brier", "validation_base_rate_brier")

type Cells = dict[str, object]


def get_estimate_columns(experiment: Experiment) -> list[str]:
    goal_columns = []
    if experiment.has_threshold:
        goal_columns = [
            *get_curve_columns(experiment),
            *(_PSYCHOMETRIC_COLUMNS if experiment.goal.level is None else ()),
        ]
    elif experiment.goal_kind == "optimum":
        goal_columns = ["best_item"] * bool(experiment.pool) + [
            f"best_{name}{suffix}"
            for name, parameter in experiment.space.varied.items()
            for suffix in (_INTERVAL_SUFFIXES if isinstance(parameter, Range) else [""])
        ]
    validation = _VALIDATION_COLUMNS if experiment.schedule.validation else ()
    return ["trials", *goal_columns, "precision", *validation, "concerns", "summary"]


def get_curve_columns(experiment: Experiment) -> list[str]:
    varied = experiment.space.varied
    # Without an intensity, any parameter may be part of the context.
    context = [f"at_{name}" for name in varied if len(varied) > 1 and name != experiment.goal.intensity]
    if experiment.goal.level is not None:
        return ["parameter", "level", *context, *_THRESHOLD_COLUMNS, "unit"]
    return ["parameter", "probability", *context, *_THRESHOLD_COLUMNS, "corrected", "unit"]


def create_estimate_rows(
    experiment: Experiment, estimate: Estimate, warnings: Sequence[QualityWarning] = ()
) -> list[list[object]]:
    """A row for each category, or else one. `warnings` are listed before the estimate's own."""
    cells: Cells = {"trials": estimate.trials_seen, "precision": estimate.precision, "summary": estimate.summary}
    if estimate.validation:
        cells |= {f"validation_{name}": value for name, value in estimate.validation}
    if estimate.best:
        cells |= {f"best_{name}": value for name, value in estimate.best.stimulus.items()}
        for name, (low, high) in estimate.best.intervals.items():
            cells |= {f"best_{name}_low": low, f"best_{name}_high": high}
    curves: list[tuple[Threshold | None, Psychometric | None]] = [
        (category.threshold, category.psychometric) for category in estimate.categories
    ]
    category_cells = [
        _create_threshold_cells(experiment, estimate, threshold) | _create_psychometric_cells(psychometric)
        for threshold, psychometric in curves or [(estimate.threshold, estimate.psychometric)]
    ]
    return [_create_row(experiment, cells | each, [*warnings, *estimate.warnings]) for each in category_cells]


def create_failure_row(experiment: Experiment, reason: str, warnings: Sequence[QualityWarning] = ()) -> list[object]:
    """The row of a session whose fit failed."""
    return _create_row(experiment, {"summary": reason}, warnings)


def create_curve_rows(experiment: Experiment, estimate: Estimate) -> list[list[object]]:
    """Rows under `get_curve_columns`; none if the curve is only the one threshold."""
    points = estimate.curve if len(estimate.curve) > 1 else []
    rows = (_create_threshold_cells(experiment, estimate, point) for point in points)
    return [[cells.get(name) for name in get_curve_columns(experiment)] for cells in rows]


def create_ranking_rows(estimate: Estimate) -> list[list[object]]:
    """Rows under `RANKING_COLUMNS`, best first."""
    return [[rank, *dict(item).values()] for rank, item in enumerate(estimate.ranking, start=1)]


def _create_row(experiment: Experiment, cells: Cells, warnings: Sequence[QualityWarning]) -> list[object]:
    cells = cells | {"concerns": "; ".join(dict.fromkeys(warning.label for warning in warnings))}
    return [cells.get(name) for name in get_estimate_columns(experiment)]


def _create_threshold_cells(experiment: Experiment, estimate: Estimate, point: Threshold | None) -> Cells:
    if point is None or estimate.parameter is None:
        return {}
    return {
        "parameter": estimate.parameter,
        "probability": estimate.probability,
        "level": estimate.level,
        "corrected": estimate.corrected,
        "unit": experiment.space.ranges[estimate.parameter].unit,
        **{f"at_{name}": value for name, value in point.context.items()},
        **dict(zip(_THRESHOLD_COLUMNS, (point.value, point.low, point.high, point.note), strict=True)),
    }


def _create_psychometric_cells(psychometric: Psychometric | None) -> Cells:
    return {
        name + suffix: value
        for name, interval in psychometric or ()
        for suffix, value in zip(_INTERVAL_SUFFIXES, (interval.value, interval.low, interval.high), strict=True)
    }

"""Goodness of fit: tests on the residuals, observed minus expected scores, of a session's answered trials.

Each p-value compares a statistic with its values in seeded simulations from the fitted distributions at the same
stimuli. Given the earlier trials a residual has mean 0, so this holds for adaptive and constant stimuli alike.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from rtgp.design.parameters import Array
from rtgp.design.residuals import MIN_GROUP_SIZE, Indices, Residuals
from rtgp.design.results import ChangeTest, FitCheck, FitTest, QualityWarning

MIN_TRIAL_COUNT = 20
SIGNIFICANCE_LEVEL = 0.005
"""Of each of the four tests, so at most 2% of well-described sessions get a warning."""
SIMULATION_COUNT = 1999
MAX_BATCH_SIZE = 2_000_000
"""Simulated answers in memory at once."""
BLOCK_LENGTH = 10
SPLIT_COUNT = 19

type Statistic = Callable[[Indices], Array]
"""From `n x S` categories to `S` values, which are larger for a worse fit."""


def check_residuals(residuals: Residuals) -> FitCheck:
    trial_count = len(residuals.categories)
    if trial_count < MIN_TRIAL_COUNT:
        return FitCheck(trials=trial_count)
    splits = np.unique(np.linspace(0, trial_count, SPLIT_COUNT + 2, dtype=int)[1:-1])
    centred = residuals.fitted - residuals.fitted.mean()
    contrasts = [_create_change_contrasts(residuals, weights, splits) for weights in (np.ones(trial_count), centred)]
    statistics = [_create_deviance(residuals), _create_dispersion(residuals)]
    statistics += [_create_maximum_score(residuals, each) for each in contrasts]
    deviance, dispersion, *changes = _run_tests(residuals, statistics)
    peaks = [np.abs(each @ residuals.errors).argmax() for each in contrasts]
    shift, sensitivity = (
        ChangeTest(**dict(test), trial=int(residuals.trial_numbers[splits[peak]]))
        for test, peak in zip(changes, peaks, strict=True)
    )
    check = FitCheck(
        trials=trial_count, deviance=deviance, overdispersion=dispersion, shift=shift, sensitivity_change=sensitivity
    )
    return check.model_copy(update={"warnings": _list_warnings(check)})


def _run_tests(residuals: Residuals, statistics: list[Statistic]) -> list[FitTest]:
    rng, trial_count = np.random.default_rng(0), len(residuals.categories)
    upper_tails = residuals.distributions[:, :0:-1].cumsum(axis=1).T[..., None]
    observed = np.array([statistic(residuals.categories[:, None]) for statistic in statistics])
    exceedance_counts = np.zeros(len(statistics))
    batch_size = max(MAX_BATCH_SIZE // trial_count, 1)
    for start in range(0, SIMULATION_COUNT, batch_size):
        uniform = rng.random((trial_count, min(batch_size, SIMULATION_COUNT - start)))
        categories = (uniform < upper_tails).sum(axis=0)
        exceedance_counts += (np.array([each(categories) for each in statistics]) >= observed - 1e-9).sum(axis=1)
    p_values = (1 + exceedance_counts) / (1 + SIMULATION_COUNT)
    return [FitTest(statistic=value, p_value=p_value) for [value], p_value in zip(observed, p_values, strict=True)]


def _create_summation(groups: Indices) -> csr_array:
    """The `g x n` matrix that sums trials by group."""
    return csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def _create_deviance(residuals: Residuals) -> Statistic:
    """2 sum O log(O / E), over the categories in each group. Simulations are not refitted, which is conservative."""
    summation = _create_summation(residuals.groups)
    expected_counts = (summation @ residuals.distributions).T[..., None]

    def compute_deviance(categories: Indices) -> Array:
        terms = [rel_entr(summation @ (categories == code), each) for code, each in enumerate(expected_counts)]
        return np.asarray(2 * np.sum(terms, axis=(0, 1)))

    return compute_deviance


def _create_dispersion(residuals: Residuals) -> Statistic:
    """The variance of the scores' sums in blocks of consecutive trials, over the fitted one: about 1 if stable."""
    summation = _create_summation(np.arange(len(residuals.categories)) // BLOCK_LENGTH)
    expected, variance = summation @ residuals.expected_scores[:, None], residuals.variances.sum()
    return lambda categories: np.square(summation @ residuals.scores[categories] - expected).sum(axis=0) / variance


def _create_change_contrasts(residuals: Residuals, weights: Array, splits: Indices) -> Array:
    """Row k of this `k x n` matrix, times the residuals, is the z-score of their weighted sum before `splits[k]`.

    Adaptive stimuli drift, so a fit absorbs part of a change over time, and a static misfit can resemble one. The
    rows are therefore made orthogonal to smooth functions of the stimulus, as in an efficient score test.
    """
    sds = np.sqrt(residuals.variances)[:, None]
    fitted = (residuals.fitted - residuals.fitted.mean()) / (np.ptp(residuals.fitted) or 1)
    nuisance = np.column_stack([np.vander(fitted, 4), residuals.points])
    # With few trials the stimulus coordinates would span every contrast.
    nuisance = sds * nuisance[:, : len(sds) // MIN_GROUP_SIZE]
    steps = sds * weights[:, None] * (np.arange(len(sds))[:, None] < splits)
    steps -= nuisance @ np.linalg.lstsq(nuisance, steps, rcond=1e-8)[0]
    return np.asarray((steps / sds / np.linalg.norm(steps, axis=0).clip(1e-9)).T)


def _create_maximum_score(residuals: Residuals, contrasts: Array) -> Statistic:
    expected = contrasts @ residuals.expected_scores[:, None]
    return lambda categories: np.abs(contrasts @ residuals.scores[categories] - expected).max(axis=0)


def _list_warnings(check: FitCheck) -> list[QualityWarning]:
    """A change over time also inflates the dispersion, so only the more specific finding is listed."""
    assert check.deviance and check.overdispersion and check.shift and check.sensitivity_change
    warnings = []
    if check.deviance.p_value <= SIGNIFICANCE_LEVEL:
        detail = f"The answers depart from the fitted curve ({check.deviance.format_p_value()}), so it may be biased."
        warnings.append(QualityWarning(kind="poor_fit", label="Poor fit", detail=detail))
    change = max(check.shift, check.sensitivity_change, key=lambda test: (-test.p_value, test.statistic))
    if change.p_value <= SIGNIFICANCE_LEVEL:
        detail = (
            f"The {'answers shifted' if change is check.shift else 'sensitivity changed'} near trial {change.trial} "
            f"({change.format_p_value()}), so the estimate mixes the trials before and after."
        )
        warnings.append(QualityWarning(kind="change_over_time", label="Changes over time", detail=detail))
    elif check.overdispersion.p_value <= SIGNIFICANCE_LEVEL:
        detail = (
            f"Blocks of trials vary {check.overdispersion.statistic:.1f} times as much as the model expects "
            f"({check.overdispersion.format_p_value()}), so the intervals may be too narrow."
        )
        warnings.append(QualityWarning(kind="overdispersion", label="Overdispersed", detail=detail))
    return warnings

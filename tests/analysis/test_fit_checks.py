import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom, power_divergence

import rtgp
from rtgp.analysis.fit_checks import check_residuals
from rtgp.design.residuals import Residuals

EXPERIMENT = rtgp.Experiment(
    task="yes_no", model="choice", parameters={"level": {"low": 0, "high": 80}}, goal={"intensity": "level"}
)
LEVELS = np.random.default_rng(0).choice(np.linspace(22, 58, 10), 300)
SMOOTH = expit((LEVELS - 40) / 6)
IS_LATE = np.arange(300) >= 150


def sample_choices(probabilities, seed=1):
    return (np.random.default_rng(seed).random(len(probabilities)) < probabilities).astype(float)


def check_choices(choices, probabilities=SMOOTH):
    distributions = np.column_stack([1 - probabilities, probabilities])
    return check_categories(choices.astype(int), distributions)


def check_categories(categories, distributions):
    scores = np.arange(distributions.shape[1], dtype=float)
    trials = (np.arange(1, 301), LEVELS[:, None] / 80, categories, distributions)
    return check_residuals(Residuals(*trials, scores, distributions @ scores, "", ()))


def fit_choices(choices):
    return rtgp.fit(EXPERIMENT, pd.DataFrame({"level": LEVELS[: len(choices)], "choice": choices, "rt_s": None}))


def test_deviance_and_its_p_value_match_the_g_test():
    choices = sample_choices(SMOOTH)
    table = pd.DataFrame({"yes": choices, "no": 1 - choices, "p": SMOOTH, "q": 1 - SMOOTH}).groupby(LEVELS).sum()
    observed, expected = (table[names].to_numpy().ravel() for names in (["yes", "no"], ["p", "q"]))
    g_test = power_divergence(observed, expected, ddof=9, lambda_="log-likelihood")
    deviance = check_choices(choices).deviance
    assert deviance.statistic == pytest.approx(g_test.statistic)
    assert deviance.p_value == pytest.approx(g_test.pvalue, abs=0.1)


def test_the_deviance_of_several_categories_matches_the_g_test():
    distributions = binom.pmf(np.arange(4), 3, 0.25 + 0.5 * SMOOTH[:, None])
    categories = np.random.default_rng(1).binomial(3, 0.25 + 0.5 * SMOOTH)
    observed, expected = (pd.DataFrame(each).groupby(LEVELS).sum() for each in (np.eye(4)[categories], distributions))
    g_test = power_divergence(observed.stack(), expected.stack(), ddof=9, lambda_="log-likelihood")
    deviance = check_categories(categories, distributions).deviance
    assert (deviance.statistic, deviance.p_value) == (
        pytest.approx(g_test.statistic),
        pytest.approx(g_test.pvalue, abs=0.12),
    )


def test_p_values_are_uniform_under_the_true_probabilities():
    checks = [check_choices(sample_choices(SMOOTH, seed)) for seed in range(1, 61)]
    for name in ("deviance", "overdispersion", "shift", "sensitivity_change"):
        assert np.mean([getattr(check, name).p_value for check in checks]) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(
    ("probabilities", "kind", "phrase"),
    [
        (np.where(LEVELS == 50, 0.3, SMOOTH), "poor_fit", "depart"),
        (expit((LEVELS - 40) / np.where(IS_LATE, 25, 1)), "change_over_time", "sensitivity changed"),
        (expit((LEVELS - 40) / 4 + 2 * (-1) ** (np.arange(300) // 10)), "overdispersion", "Blocks"),
    ],
)
def test_each_misfit_has_its_own_warning(probabilities, kind, phrase):
    *_, warning = check_choices(sample_choices(probabilities)).warnings
    assert warning.kind == kind and phrase in warning.detail


def test_a_jump_of_the_threshold_is_located_and_stated_in_the_summary():
    model = fit_choices(sample_choices(expit((LEVELS - np.where(IS_LATE, 50, 30)) / 2)))
    estimate = model.estimate()
    assert model.check_fit().shift.trial == pytest.approx(151, abs=15)
    assert [warning.kind for warning in estimate.warnings] == ["change_over_time"]
    assert estimate.summary.endswith(estimate.warnings[0].detail)


def test_a_stable_observer_has_no_warning():
    assert fit_choices(sample_choices(SMOOTH)).estimate().warnings == []


def test_a_threshold_outside_the_bounds_is_a_warning():
    assert [warning.kind for warning in fit_choices(np.zeros(100)).estimate().warnings] == ["no_threshold"]


@pytest.mark.parametrize("trial_count", [0, 19])
def test_too_few_trials_are_not_tested(trial_count):
    check = fit_choices(sample_choices(SMOOTH[:trial_count])).check_fit()
    assert (check.trials, check.deviance, check.shift, check.warnings) == (trial_count, None, None, [])

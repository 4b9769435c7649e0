import numpy as np
import pytest
import scipy.stats

from rtgp.planning.power import PowerAnalysis, simulate_power
from tests.support.simulated import create_experiment

EXPERIMENT = create_experiment(goal={"acquisition": "sobol"}, stop={"max_trials": 15})


def test_power_matches_simulated_t_tests():
    analysis, rng = PowerAnalysis(EXPERIMENT, 0.1, 0.05, {20: 0.1}), np.random.default_rng(0)
    tests = scipy.stats.ttest_ind(rng.normal(0, 0.1, (8, 20_000)), rng.normal(0.1, 0.1, (8, 20_000)))
    assert analysis.compute_power().loc[20, 8] == pytest.approx((tests.pvalue < 0.05).mean(), abs=0.015)
    assert analysis.find_group_size(20) == 17  # Cohen's table, for d = 1


def test_power_within_people_matches_simulated_paired_t_tests():
    analysis = PowerAnalysis(EXPERIMENT, 0.1, 0.05, {20: 0.1}, within=True)
    tests = scipy.stats.ttest_1samp(np.random.default_rng(0).normal(0.1, 0.1, (8, 20_000)), 0)
    assert analysis.compute_power().loc[20, 8] == pytest.approx((tests.pvalue < 0.05).mean(), abs=0.015)
    assert "two conditions' thresholds" in str(analysis)


def test_measurement_error_adds_to_the_spread_and_falls_with_trials():
    """Within people; the command's test covers two groups."""
    analysis = simulate_power(EXPERIMENT, 0.1, 0.02, within=True, participants=5, jobs=1)
    assert list(analysis.total_sd) == [10, 15]
    assert analysis.total_sd[10] > analysis.total_sd[15] > 0.06


@pytest.mark.parametrize(
    ("experiment", "arguments", "message"),
    [
        (EXPERIMENT, (1.5,), "difference: must be above 0 and below the range of x"),
        (EXPERIMENT, (0.1, -1), "between_sd: must be from 0"),
        (create_experiment("pair"), (0.1,), "needs a threshold"),
        (create_experiment(names="xy"), (0.1,), "goal.intensity: missing"),
    ],
)
def test_bad_arguments_are_explained(experiment, arguments, message):
    with pytest.raises(ValueError, match=message):
        simulate_power(experiment, *arguments)

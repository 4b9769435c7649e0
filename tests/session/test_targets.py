import numpy as np
import pytest

from rtgp.design.trials import Trial
from rtgp.session.history import History
from rtgp.session.schedule import create_fallback_proposal, get_scheduled_step
from rtgp.session.targets import sample_target
from tests.support.simulated import create_experiment

TRIAL_COUNT = 96


def list_targets(experiment, seed):
    trials = []
    for _ in range(TRIAL_COUNT):
        trials.append(Trial({"x": 0}, 1, target=sample_target(History(experiment, trials, seed))))
    return [trial.target for trial in trials]


@pytest.mark.parametrize("alternatives", [2, 4])
def test_targets_are_balanced_and_counting_them_gains_little(alternatives):
    experiment = create_experiment(task="forced_choice", alternatives=alternatives, stop={"max_trials": TRIAL_COUNT})
    is_target = np.eye(alternatives)[[list_targets(experiment, seed) for seed in range(40)]]
    counts = is_target.cumsum(axis=1)
    binomial_sd = np.sqrt(TRIAL_COUNT * (alternatives - 1)) / alternatives
    assert counts[:, -1].std() < 0.4 * binomial_sd
    is_rarest_correct = (counts - is_target).argmin(axis=2) == is_target.argmax(axis=2)
    assert is_rarest_correct.mean() < 1 / alternatives + 0.08  # shuffled cycles give about 0.25 more than chance
    assert is_rarest_correct[:, -1].mean() < 0.85


def test_scheduled_and_fallback_trials_have_the_same_target():
    experiment = create_experiment(task="forced_choice", alternatives=5)
    histories = [History(experiment, [], seed) for seed in range(30)]
    targets = [get_scheduled_step(history).target for history in histories]
    assert set(targets) == set(range(5))
    assert [create_fallback_proposal(history).target for history in histories] == targets
    assert get_scheduled_step(History(create_experiment(), [], 0)).target is None

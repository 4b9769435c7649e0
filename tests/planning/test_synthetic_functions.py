import numpy as np
import pytest

from rtgp import Experiment
from rtgp.design.sampling import sample_test_settings
from rtgp.planning.observers import Observer
from rtgp.planning.synthetic_functions import RandomLatentFunction

PARAMETERS = {
    "contrast": {"low": 0.001, "high": 1, "scale": "log"},
    "size": {"low": 1, "high": 9, "integer": True},
    "colour": {"categories": ["red", "green", "blue"]},
    "distance": {"fixed": 57},
}


def sample_values(experiment):
    return sample_test_settings(experiment.space)[:128]


@pytest.mark.parametrize("seed", range(4))
def test_each_context_has_one_threshold_within_the_bounds(seed):
    experiment = Experiment(task="forced_choice", parameters=PARAMETERS, goal={"intensity": "contrast"})
    observer = Observer(experiment, RandomLatentFunction(experiment, seed))
    for context in sample_values(experiment)[:12]:
        curve = [observer.compute_probability({**context, "contrast": level}) for level in np.geomspace(0.001, 1, 8)]
        assert curve == sorted(curve)
        assert curve[0] < 0.75 < curve[-1]


@pytest.mark.parametrize("names", [["contrast"], ["colour"], list(PARAMETERS)])
def test_the_target_divides_a_space_without_an_intensity(names):
    experiment = Experiment(task="yes_no", parameters={n: PARAMETERS[n] for n in names}, goal={"probability": 0.8})
    observer = Observer(experiment, RandomLatentFunction(experiment, 0))
    assert 0.25 < np.mean([observer.compute_probability(setting) > 0.8 for setting in sample_values(experiment)]) < 0.75


def test_people_differ_in_their_optimum_and_a_seed_repeats_one():
    experiment = Experiment(task="pair", parameters=PARAMETERS)
    first, again, other = (
        list(map(RandomLatentFunction(experiment, seed), sample_values(experiment))) for seed in (0, 0, 1)
    )
    assert first == again
    assert np.argmax(first) != np.argmax(other)
    assert 3 < np.ptp(first) < 9


def test_a_blank_catch_trial_is_as_hard_as_the_lowest_level():
    experiment = Experiment(task="yes_no", parameters={"x": PARAMETERS["contrast"]}, goal={"intensity": "x"})
    truth = RandomLatentFunction(experiment, 0)
    assert truth({"x": 0}) == truth({"x": 0.001})


@pytest.mark.parametrize(
    ("settings", "level"), [({"task": "rating", "rating_levels": 7}, 5.5), ({"task": "continuous"}, 300)]
)
def test_a_level_set_lies_within_the_bounds_and_a_circle_closes(settings, level):
    parameters = {"x": {"low": 0, "high": 1}, "hue": {"low": 0, "high": 360, "period": 360}}
    experiment = Experiment(parameters=parameters, goal={"intensity": "x", "level": level}, **settings)
    observer = Observer(experiment, RandomLatentFunction(experiment, 0))
    low, high, wrapped = (observer.compute_mean_response({"x": x, "hue": hue}) for x, hue in [(0, 0), (1, 0), (1, 360)])
    assert low < level < high == pytest.approx(wrapped)

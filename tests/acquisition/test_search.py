"""The search that serves live trials, against exhaustive evaluation."""

import itertools

import numpy as np
import pytest
import torch

import rtgp
from rtgp.acquisition.search import SearchOptions, search_stimuli
from rtgp.design.region import Region
from rtgp.design.sampling import sample_space_filling_points
from rtgp.design.trials import Trial
from tests.support.simulated import UNIT_RANGE, compute_peaked_utility, create_experiment, create_tensor, simulate_table


def run_search(space, acquisition, trials=(), seed=0):
    settings = torch.from_numpy(sample_space_filling_points(space, 192, seed))
    return search_stimuli(Region(space), acquisition, settings, trials, np.random.default_rng(seed), SearchOptions())


@pytest.mark.parametrize(
    ("task", "goal"),
    [
        ("yes_no", {}),
        ("forced_choice", {"acquisition": "choice_lookahead"}),
        ("yes_no", {"acquisition": "straddle"}),
        ("yes_no", {"kind": "optimum"}),
        ("pair", {}),
        ("pair", {"kind": "explore"}),
    ],
)
def test_the_search_finds_the_top_percentiles_of_an_exhaustive_grid(task, goal):
    study = create_experiment(task, "xy", model="choice", goal=goal)
    model = rtgp.fit(study, simulate_table(study, lambda s: compute_peaked_utility(s) + 3 * s["y"], 20))
    acquisition = model.goal.create_acquisition(
        model.members["choice"], model.goal.sample_points(32), np.random.default_rng(0)
    )
    axis = np.linspace(0, 1, 6 if task == "pair" else 30)
    grid = create_tensor(list(itertools.product(axis, repeat=2 * study.layout.slot_count)))
    best = run_search(study.space, acquisition)[0]
    # The slots of a pair are shuffled after the search, and the position bias makes their order count a little.
    value = acquisition(torch.stack([best, best.roll(2)])[:, None]).max()
    assert value >= acquisition(grid[:, None]).quantile(0.9 if task == "pair" else 0.98)


def test_results_are_feasible_and_sorted_by_score():
    space = create_experiment(parameters={"x": {**UNIT_RANGE, "step": 0.1}, "y": UNIT_RANGE}).space

    def compute_score(points):
        return -(points[:, 0] - create_tensor([0.33, 0.6])).square().sum(dim=-1)

    ranked = run_search(space, compute_score)
    assert space.decode(ranked[0].numpy()) == {"x": 0.3, "y": pytest.approx(0.6, abs=0.03)}
    assert (compute_score(ranked[:, None]).diff() <= 0).all()
    np.testing.assert_allclose(space.round_points(ranked.numpy()), ranked)


def test_a_region_that_is_always_skipped_loses_its_rank():
    space = create_experiment().space
    skipped = [Trial({"x": 0.95}, None, outcome="skipped")] * 3
    assert run_search(space, lambda points: points[:, 0, 0])[0] > 0.98
    assert run_search(space, lambda points: points[:, 0, 0], skipped)[0] < 0.75


def test_values_that_are_not_finite_are_an_error():
    with pytest.raises(FloatingPointError, match="not finite"):
        run_search(create_experiment().space, lambda points: points[:, 0, 0] * torch.nan)

"""Choosing sets, against brute force and in whole sessions."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

import rtgp
from rtgp.acquisition import sets
from rtgp.design.stimulus_layouts import SINGLE
from rtgp.planning.observers import Observer
from rtgp.session.propose import propose
from rtgp.session.refit import fit_cache
from tests.support.simulated import compute_peaked_utility, create_experiment, run_session, simulate_table


def test_acquisition_values_match_brute_force(monkeypatch):
    monkeypatch.setattr(sets, "DRAW_COUNT", 20_000)
    experiment = create_experiment("best_of", option_count=3, model="choice")
    gp = rtgp.fit(experiment, simulate_table(experiment, compute_peaked_utility, 6)).members["choice"]
    settings, rng = torch.linspace(0, 1, 9, dtype=torch.float64)[:, None], np.random.default_rng(0)
    indices = torch.tensor([[0, 4, 8], [5, 6, 7], [8, 3, 6]])
    latent = gp.compute_latent_posterior(settings, SINGLE)
    mean = latent.mean.numpy()
    draws = rng.multivariate_normal(mean, latent.compute_covariance(latent).numpy(), 200_000)
    probabilities = softmax(draws[:, indices], axis=2)

    information = entropy(probabilities.mean(axis=0), axis=1) - entropy(probabilities, axis=2).mean(axis=0)
    actual = sets.SetInformationGain(gp, settings, settings, rng).score_sets(indices)
    assert actual.numpy() == pytest.approx(information, rel=0.05)

    updates = np.einsum("snk,sr->nkr", probabilities, draws - mean) / probabilities.sum(axis=0)[..., None]
    maxima = (mean + np.sqrt(sets.KnowledgeGradient.EXPLORATION_WEIGHT) * updates).max(axis=2)
    actual = sets.SetKnowledgeGradient(gp, settings, settings, rng).score_sets(indices)
    assert actual.numpy() == pytest.approx((probabilities.mean(axis=0) * maxima).sum(axis=1) - mean.max(), rel=0.08)


@pytest.mark.parametrize("kind", ["optimum", "explore"])
def test_sets_obey_constraints_and_replay_from_the_warm_state(kind):
    experiment = create_experiment(
        "best_of",
        "xy",
        option_count=4,
        goal={"kind": kind},
        constraints=["x + y < 1.2"],
        schedule={"initial_trials": 3},
    )
    session, observer = rtgp.Session(experiment, seed=0), Observer(experiment, compute_peaked_utility)
    for index in range(9):
        trial = session.ask({"y": 0.25} if index == 5 else None)
        settings = list(trial.stimulus.values())
        assert len({tuple(setting.values()) for setting in settings}) == 4
        assert all(each["x"] + each["y"] < 1.2 and (index != 5 or each["y"] == 0.25) for each in settings)
        session.tell(**observer.respond(trial.stimulus))
    trial = session.ask()
    fit_cache.clear()
    assert trial.source == "model"
    assert propose(session.history) == trial


@pytest.mark.parametrize("item_count", [4, 12])
def test_a_session_finds_the_best_item_and_shows_it_in_every_slot(item_count):
    items = [f"item {index}" for index in range(item_count)]
    experiment = rtgp.Experiment(
        task="best_of",
        option_count=4,
        pool=items,
        model="choice",
        schedule={"initial_trials": 0},
        stop={"max_trials": 24},
    )
    session = run_session(experiment, lambda setting: 3 * (setting["item"] == "item 2"))
    assert session.estimate().ranking[0].item == "item 2"
    assert (session.trials[[f"item_{slot}" for slot in "abcd"]] == "item 2").any().all()

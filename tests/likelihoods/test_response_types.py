"""Ratings, values, ties and confidence, against SciPy and numerical integration."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.special import expit

import rtgp
from rtgp.likelihoods.choice import Choice
from rtgp.likelihoods.chronometric import Chronometric
from rtgp.likelihoods.confidence import ChoiceWithConfidence, ChronometricWithConfidence
from rtgp.likelihoods.continuous import Continuous
from rtgp.likelihoods.ordinal import Ordinal
from rtgp.likelihoods.responses import Responses, Task
from tests.support.simulated import create_experiment, create_grid, create_tensor

LATENTS = create_tensor([-9, -1.3, 0, 0.4, 6])[:, None]
TIES = Task(choice_count=3, has_ties=True, confidence_frequencies=(0.2, 0.7))


def perturb_hyperparameters(likelihood, seed):
    return likelihood.with_z_scores(create_tensor(np.random.default_rng(seed).normal(size=len(likelihood.raw))))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "likelihood",
    [
        Ordinal(Task(choice_count=2)),
        Ordinal(Task(choice_count=7)),
        Choice(TIES),
        ChronometricWithConfidence(TIES),
        ChoiceWithConfidence(Task(guess_rate=0.25, confidence_frequencies=(0.1, 0.5, 0.6))),
    ],
)
def test_the_probabilities_of_all_responses_sum_to_one(likelihood, seed):
    likelihood = perturb_hyperparameters(likelihood, seed)
    np.testing.assert_allclose(likelihood.log_prob(LATENTS, likelihood.enumerate_responses()).exp().sum(dim=1), 1)


def test_ratings_follow_proportional_odds():
    likelihood = perturb_hyperparameters(Ordinal(Task(choice_count=5)), 0)
    lapse_rate, cumulative = float(likelihood["lapse_rate"]), expit((likelihood.cut_points - LATENTS).numpy())
    expected = (1 - lapse_rate) * np.diff(cumulative, prepend=0, append=1) + lapse_rate / 5
    np.testing.assert_allclose(likelihood.tabulate_responses(LATENTS[:, 0]), expected)
    np.testing.assert_allclose(likelihood.compute_mean_response(LATENTS[:, 0]), expected @ np.arange(1, 6))


def test_a_tie_with_its_rt_integrates_to_the_band_of_a_logistic_difference():
    likelihood, rt_s = perturb_hyperparameters(Chronometric(TIES), 0), torch.logspace(-4, 4, 4001, dtype=torch.float64)
    density = likelihood.log_prob(LATENTS, Responses.from_values(torch.full_like(rt_s, 2), rt_s)).exp()
    band, lapse_rate = float(likelihood["tie_band"]), float(likelihood["lapse_rate"])
    attentive = np.diff(stats.logistic.cdf([-band, band], LATENTS.numpy()))[:, 0]
    np.testing.assert_allclose(torch.trapezoid(density, rt_s), (1 - lapse_rate) * attentive + lapse_rate / 3, rtol=1e-3)


@pytest.mark.parametrize("value", [100, 113, 190, 1e4])
def test_the_moments_of_a_value_agree_with_integration(value):
    likelihood = Continuous(Task(value_centre=100, value_scale=30))
    grid, noise_sd = np.linspace(-20, 20, 40_001), 10 * 1.203
    attentive = sum(
        weight * stats.norm.pdf(value, 100 + 10 * grid, ratio * noise_sd) for weight, ratio in ((0.95, 1), (0.05, 2.5))
    )
    mass = stats.norm.pdf(grid, 1, 2) * (0.99 * attentive + 0.01 * stats.cauchy.pdf(value, 100, 30)) / 1000
    mean = np.average(grid, weights=mass)
    actual = likelihood.compute_tilted_moments(
        *create_tensor([[1], [4]]), Responses.from_values(create_tensor([value]))
    )
    expected = [np.log(mass.sum()), mean, np.average((grid - mean) ** 2, weights=mass)]
    np.testing.assert_allclose(torch.cat(actual), expected, rtol=1e-5)


def test_values_with_typing_errors_and_growing_noise_are_recovered_in_any_unit():
    rng = np.random.default_rng(0)
    x = rng.random(80)
    values = (10 + 90 * x) * rng.normal(1, 0.1, 80)
    values[[2, 30, 61]] *= [10, 1000, -1]
    experiment = create_experiment("continuous")
    predicted, rescaled = (
        rtgp.fit(experiment, pd.DataFrame({"x": x, "value": each})).predict(create_grid(5))
        for each in (values, 1e6 * values + 1e9)
    )
    np.testing.assert_allclose(predicted["mean"], np.linspace(10, 100, 5), rtol=0.05, atol=2)
    assert predicted["value_sd"][4] > 3 * predicted["value_sd"][0]
    np.testing.assert_allclose((rescaled["mean"] - 1e9) / 1e6, predicted["mean"], rtol=1e-3)


@pytest.mark.parametrize(
    ("settings", "answers"),
    [({"task": "continuous"}, {"value": 7}), ({"task": "rating", "rating_levels": 7}, {"rating": 7})],
)
def test_a_session_whose_answers_never_vary_predicts_that_answer(settings, answers):
    session = rtgp.Session(create_experiment(**settings, stop={"max_trials": 16}), seed=0)
    for _ in session:
        session.tell(**answers)
    np.testing.assert_allclose(session.model.predict(create_grid(3))["mean"], 7, atol=0.6)


def test_confidence_gains_a_slope_only_if_it_follows_the_stimulus():
    rng = np.random.default_rng(0)
    x = rng.random(150)
    evidence = 10 * (x - 0.5) + rng.logistic(size=150)
    trials, experiment = pd.DataFrame({"x": x, "choice": evidence > 0}), create_experiment(confidence_levels=3)
    informative, random, constant = (
        rtgp.fit(experiment, trials.assign(confidence=confidence)).parameters
        for confidence in (np.digitize(abs(evidence), [0, 1.5, 3]), rng.integers(1, 4, 150), 2)
    )
    assert informative["confidence"]["confidence_slope"] > 0.5 > 0.2 > abs(random["confidence"]["confidence_slope"])
    assert list(constant) == ["choice"]


@pytest.mark.parametrize("is_live", [False, True])
def test_a_reproduced_angle_is_a_line_plus_a_circular_bias(is_live):
    rng, experiment = (
        np.random.default_rng(0),
        create_experiment(
            "continuous",
            parameters={"x": {"low": 0, "high": 180, "period": 180}},
            goal={"kind": "explore"},
            stop={"max_trials": 40},
        ),
    )

    def sample_value(x):
        return (x + 6 * np.sin(np.pi * x / 90) + rng.normal(0, 4, np.shape(x))) % 180

    if is_live:
        session = rtgp.Session(experiment, seed=0)
        for trial in session:
            session.tell(value=float(sample_value(trial.stimulus["x"])))
        model = session.model
    else:
        model = rtgp.fit(experiment, pd.DataFrame({"x": (x := rng.uniform(0, 180, 60)), "value": sample_value(x)}))
    predicted = model.predict([{"x": x} for x in (1, 45, 135, 179)])
    np.testing.assert_allclose(predicted["mean"], [1, 51, 129, 179], atol=4)


@pytest.mark.parametrize("scale", [0, 1])
def test_a_slider_at_the_end_of_its_scale_is_no_misfit(scale):
    rng = np.random.default_rng(0)
    x = rng.random(80)
    trials = pd.DataFrame({"x": x, "value": scale * np.clip(200 * (x - 0.5) + rng.normal(0, 5, 80), 0, 100)})
    assert not rtgp.fit(create_experiment("continuous"), trials).check_fit().warnings


def test_a_session_reads_a_level_set_at_any_level_and_rejects_a_boolean_rating():
    session = rtgp.Session(create_experiment("rating", rating_levels=5, goal={"level": 3}), seed=0)
    for _ in range(14):
        session.tell(rating=round(1 + 4 * session.ask().stimulus["x"]))
    assert session.estimate(level=4).threshold.value == pytest.approx(0.75, abs=0.1)
    session.ask()
    with pytest.raises(ValueError, match="rating"):
        session.tell(rating=True)

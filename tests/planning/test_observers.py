import json

import numpy as np
import pytest
from scipy import stats

from rtgp import Experiment
from rtgp.design.errors import FieldError
from rtgp.design.trials import Response
from rtgp.planning.observers import BEHAVIOURS, Observer, _tabulate_collapsing_drifts, sample_collapsing_diffusion


def create_observer(task="yes_no", settings=None, **options):
    experiment = Experiment(task=task, parameters={"x": {"low": -50, "high": 50}}, **settings or {})
    return Observer(experiment, lambda setting: setting["x"], **options)


def simulate_answers(observer, stimulus, field, count=1500):
    return np.array([observer.respond(stimulus).get(field) for _ in range(count)])


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
@pytest.mark.parametrize(("task", "settings"), [("yes_no", {}), ("forced_choice", {"chance": 1 / 3})])
def test_choices_follow_the_stated_probability(behaviour, task, settings):
    observer = create_observer(task, settings, behaviour=behaviour)
    choices = simulate_answers(observer, {"x": -1.2}, "choice")
    assert stats.binomtest(choices.sum(), len(choices), observer.compute_probability({"x": -1.2})).pvalue > 0.001


def test_probability_runs_from_chance_to_the_lapse_ceiling():
    observer = create_observer("forced_choice", {"chance": 0.25})
    probabilities = [observer.compute_probability({"x": x}) for x in (-1e6, 0, 1e6)]
    assert probabilities == pytest.approx([0.25, 0.98 * 0.625 + 0.005, 0.985])


def test_pairs_prefer_the_higher_utility_and_the_favoured_side():
    pair = {"a": {"x": 1}, "b": {"x": 3}}
    assert (simulate_answers(create_observer("pair"), pair, "choice", 300) == "b").mean() > 0.8
    assert create_observer("pair", side_bias=2).compute_probability(pair) == pytest.approx(0.5)


def test_diffusion_times_have_the_textbook_mean():
    times = simulate_answers(create_observer(pace=2), {"x": 4}, "rt_s")
    assert times.mean() == pytest.approx(2 * (0.98 * (0.3 + np.tanh(2) / 2) + 0.02 * 1.55), rel=0.04)


def test_unrelated_times_do_not_depend_on_difficulty():
    observer = create_observer(behaviour="unrelated_rt")
    assert (
        stats.ks_2samp(
            simulate_answers(observer, {"x": 0}, "rt_s"), simulate_answers(observer, {"x": 9}, "rt_s")
        ).pvalue
        > 0.001
    )


def test_collapsing_bounds_match_a_random_walk():
    rng, step_s = np.random.default_rng(0), 0.001
    times = np.arange(1, 3001) * step_s
    drift = np.interp(1.5, *_tabulate_collapsing_drifts())
    paths = rng.normal(drift * step_s, step_s**0.5, (2000, len(times))).cumsum(axis=1)
    ends = (np.abs(paths) >= 1.5 * (1 - times / 3)).argmax(axis=1)
    upper, rt_s = np.array([sample_collapsing_diffusion(1.5, rng) for _ in range(2000)]).T
    assert (paths[np.arange(2000), ends] > 0).mean() == pytest.approx(upper.mean(), abs=0.04)
    assert stats.ks_2samp(times[ends] + rng.uniform(0.25, 0.35, 2000), rt_s).pvalue > 0.001
    assert rt_s[upper == 0].mean() > rt_s[upper == 1].mean() + 0.05


def test_slow_answers_time_out_and_every_response_is_valid_json():
    observer = create_observer(settings={"timeout_s": 1.0})
    responses = [Response(**json.loads(json.dumps(observer.respond({"x": 0})))) for _ in range(100)]
    assert {response.outcome for response in responses} == {"answered", "timeout"}
    assert max(response.rt_s or 0 for response in responses) <= 1


def test_the_seed_fixes_the_answers():
    first, again, other = (
        simulate_answers(create_observer(seed=seed), {"x": 0}, "rt_s", 5).tolist() for seed in (1, 1, 2)
    )
    assert first == again != other


def test_bad_behaviour_or_truth_is_named():
    with pytest.raises(FieldError, match="'sleepy' is not one of"):
        create_observer(behaviour="sleepy")
    with pytest.raises(FieldError, match=r"truth: its value at .* finite number"):
        create_observer().compute_probability({"x": float("nan")})


def test_best_of_follows_a_multinomial_logit_and_close_options_take_longer():
    observer = create_observer("best_of", {"option_count": 3}, side_bias=np.log(2))
    stimulus = {"a": {"x": 0}, "b": {"x": np.log(3)}, "c": {"x": np.log(5)}}
    counts = np.unique_counts(simulate_answers(observer, stimulus, "choice")).counts
    assert stats.chisquare(counts, counts.sum() * (0.98 * np.array([0.2, 0.3, 0.5]) + 0.02 / 3)).pvalue > 0.001
    close, distant = (simulate_answers(observer, stimulus | {"c": {"x": x}}, "rt_s", 100) for x in (1, 8))
    assert np.median(close) > 1.4 * np.median(distant)


def test_ties_come_from_a_band_of_indifference():
    observer = create_observer("pair", {"allow_ties": True}, tie_band=np.log(3))
    equal, unequal = (simulate_answers(observer, {"a": {"x": x}, "b": {"x": 0}}, "choice", 500) for x in (0, 9))
    assert [(equal == "tie").mean(), (unequal == "a").mean()] == pytest.approx([0.5, 0.98], abs=0.06)


def test_ratings_and_values_have_the_stated_mean():
    rater = create_observer("rating", {"rating_levels": 7})
    ratings = simulate_answers(rater, {"x": 1}, "rating")
    assert set(ratings) == set(range(1, 8))
    assert stats.ttest_1samp(ratings, rater.compute_mean_response({"x": 1})).pvalue > 0.001
    values = simulate_answers(create_observer("continuous", noise_sd=2), {"x": 40}, "value")
    is_typing_error = np.abs(values - 40) > 20
    assert is_typing_error.mean() == pytest.approx(0.02, abs=0.012)
    assert stats.kstest(values[~is_typing_error], stats.norm(40, 2).cdf).pvalue > 0.001


def test_confidence_rises_with_ease_and_changes_no_choice():
    observer = create_observer(settings={"confidence_levels": 5})
    choices = [simulate_answers(each, {"x": 0}, "choice", 50).tolist() for each in (observer, create_observer())]
    assert choices[0] == choices[1]
    hard, easy = (simulate_answers(observer, {"x": x}, "confidence", 300) for x in (0, -5))
    assert set(hard) == {1, 2, 3, 4, 5}
    assert easy.mean() > hard.mean() + 1


def test_the_selected_position_agrees_with_the_choice_and_shows_the_bias():
    observer = create_observer("forced_choice", {"alternatives": 4}, side_bias=3)
    responses = [observer.respond({"x": 0}, target=2) for _ in range(200)]
    assert all(response["choice"] == (response["selected"] == 2) for response in responses)
    assert np.mean([response["selected"] == 0 for response in responses if not response["choice"]]) > 0.8

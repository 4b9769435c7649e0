import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, log_loss, mean_squared_error

import rtgp
from rtgp.analysis.compare import compute_held_out_losses
from rtgp.design.tables import parse_trial_table
from rtgp.diffusion.simulate import sample_exact
from tests.support.simulated import compute_linear_log_odds, create_experiment, simulate_table

EXPERIMENT = rtgp.Experiment(task="yes_no", parameters={"x": {"low": 0, "high": 1}})


def simulate_trials(trials, slope=8.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(trials)
    upper, time = sample_exact(slope / 2 * (x - 0.5), 1.0, 0.0, rng)
    return pd.DataFrame({"x": x, "choice": upper.astype(int), "rt_s": time + 0.3})


def test_leaving_one_out_matches_fits_made_by_hand():
    table, experiment = simulate_trials(8), EXPERIMENT.replace(model="choice")
    predicted = pd.concat(rtgp.fit(experiment, table.drop(row)).predict(table.loc[[row]]) for row in table.index)
    (found,) = rtgp.compare(EXPERIMENT, table, ["choice"], folds=8).to_dict("records")
    squared_errors = (predicted["probability"] - table["choice"]) ** 2
    assert found["brier"] == pytest.approx(brier_score_loss(table["choice"], predicted["probability"]))
    assert found["log_loss"] == pytest.approx(log_loss(table["choice"], predicted["probability"]))
    assert found["expected_brier"] == pytest.approx(found["brier"] + (predicted["probability_sd"] ** 2).mean())
    assert found["brier_se"] == pytest.approx(squared_errors.std() / np.sqrt(8))


@pytest.mark.parametrize(
    ("settings", "field", "labels"),
    [
        ({"task": "rating", "rating_levels": 3}, "rating", [1, 2, 3]),
        ({"task": "pair", "allow_ties": True, "model": "choice"}, "choice", ["a", "b", "tie"]),
        ({"task": "continuous"}, "value", []),
    ],
)
def test_scores_of_other_types_match_scikit_learn(settings, field, labels):
    experiment = create_experiment(**settings)
    table = simulate_table(experiment, compute_linear_log_odds, 30)
    held_out, trials = table[20:], parse_trial_table(experiment, table)
    losses = compute_held_out_losses(experiment, trials, np.arange(20), np.arange(20, 30)).mean()
    model = rtgp.fit(experiment, table.assign(source=np.where(table.index < 20, "imported", "validation")))
    predicted = model.predict(held_out)
    if labels:
        probabilities = predicted[[f"probability_{label}" for label in labels]]
        expected = brier_score_loss(held_out[field], probabilities, labels=labels, scale_by_half=True)
        assert losses["log_loss"] == pytest.approx(log_loss(held_out[field], probabilities, labels=labels))
    else:
        expected = mean_squared_error(held_out[field], predicted["mean"])
    assert losses.iloc[0] == pytest.approx(expected) == model.estimate().validation.brier


def test_by_default_every_model_that_suits_is_ranked():
    oddity = EXPERIMENT.replace(task="forced_choice", chance=1 / 3)
    ranking = rtgp.compare(oddity, simulate_trials(30), folds=2)
    assert sorted(ranking["model"]) == ["auto", "choice", "chronometric", "stacked"]
    assert ranking["log_loss"].is_monotonic_increasing
    np.testing.assert_allclose(ranking["log_loss_gap"], ranking["log_loss"] - ranking["log_loss"][0], atol=1e-12)
    assert (ranking["log_loss_gap_se"] < ranking["log_loss_se"]).all()


def test_people_with_opposite_habits_are_fitted_apart():
    table = pd.concat(
        [simulate_trials(60).assign(participant="p1"), simulate_trials(60, slope=-8, seed=1).assign(participant="p2")]
    )
    apart, pooled = (rtgp.compare(EXPERIMENT, t, "choice", folds=2) for t in (table, table.drop(columns="participant")))
    assert apart["trials"][0] == 120
    assert apart["brier"][0] < 0.18 < 0.23 < pooled["brier"][0]


def test_only_fitted_answers_are_scored_and_the_seed_fixes_the_folds():
    table = simulate_trials(30).assign(excluded=np.arange(30) < 4, outcome="answered")
    table.loc[27:, ["choice", "outcome"]] = np.nan, "timeout"
    first, again, other = (rtgp.compare(EXPERIMENT, table, ["choice"], folds=2, seed=seed) for seed in (0, 0, 1))
    assert first["trials"][0] == 23
    assert first.equals(again)
    assert not first.equals(other)


def test_processes_change_no_score():
    alone, shared = (
        rtgp.compare(EXPERIMENT, simulate_trials(30), ["choice", "wiener"], folds=2, jobs=n) for n in (1, 2)
    )
    pd.testing.assert_frame_equal(alone, shared)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (10, {"models": ["weiner"]}, "models.weiner: .*'wiener'"),
        (10, {"models": []}, "at least one"),
        (10, {"folds": 1}, "2 or more"),
        (10, {"jobs": 0}, "at least 1"),
        (4, {}, "more than the 4 answered trials"),
        (0, {}, "more than the 0 answered trials"),
    ],
)
def test_bad_input_names_its_cause(rows, arguments, message):
    with pytest.raises(ValueError, match=message):
        rtgp.compare(EXPERIMENT, simulate_trials(rows), **arguments)

"""Held-out scores of ratings, continuous responses and confidence on real people, beside the standard models.

    python -m benchmarks.response_types.held_out DIRECTORY ratings values confidence

DIRECTORY holds studies/. Each split trains on random trials of one person, and tests on up to 400 of the others.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.metrics import brier_score_loss

import rtgp
from rtgp.design.parameters import Array

TEST_COUNT = 400
GAMBLES = {"gain": {"low": 5, "high": 40}, "loss": {"low": 5, "high": 20}}
Scores = Iterator[tuple[str, str, float]]
"""The data, the method and its loss."""


def split_trials(path: Path, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One person's trials in random order: those to train on, and those to test on. Seeds take the people in turn."""
    table = pd.read_csv(path)
    people = table["participant"].unique()
    trials = table[table["participant"] == people[seed % len(people)]].sample(frac=1, random_state=seed)
    trials = trials.drop(columns=["session", "group"], errors="ignore")
    return trials[:60], trials[60 : 60 + TEST_COUNT]


def predict_proportional_odds(training: pd.DataFrame, testing: pd.DataFrame) -> Array:
    """`n x 4` probabilities, linear in gain and loss. Without its weak normal priors the fit diverges."""

    def predict_levels(weights: Array, table: pd.DataFrame) -> Array:
        location = (table[["gain", "loss"]].to_numpy() - [22.5, 12.5]) / [35, 15] @ weights[:2]
        cut_points = weights[2] + np.array([-np.exp(weights[3]), 0, np.exp(weights[4])])
        return np.diff(expit(cut_points - location[:, None]), prepend=0, append=1).clip(1e-12)

    def compute_loss(weights: Array) -> float:
        log_prior = -(((weights - [0, 0, 0, 1, 1]) / [10, 10, 5, 1, 1]) ** 2).sum() / 2
        return len(training) * compute_log_loss(predict_levels(weights, training), training) - log_prior

    return predict_levels(minimize(compute_loss, np.zeros(5)).x, testing)


def compute_log_loss(probabilities: Array, trials: pd.DataFrame) -> float:
    return float(-np.log(probabilities[np.arange(len(trials)), trials["rating"] - 1]).mean())


def score_ratings(directory: Path, seed: int) -> Scores:
    training, testing = split_trials(directory / "narps_gamble_ratings.csv", seed)
    experiment = rtgp.Experiment.model_validate({"task": "rating", "rating_levels": 4, "parameters": GAMBLES})
    for count in (20, 60):
        ours = rtgp.fit(experiment, training[:count]).predict(testing).filter(regex=r"probability_\d").to_numpy()
        standard = predict_proportional_odds(training[:count], testing)
        for method, probabilities in (("proportional odds", standard), ("rtgp", ours)):
            yield f"gambles, {count} trials, log loss", method, compute_log_loss(probabilities, testing)


def score_values(directory: Path, seed: int) -> Scores:
    """The adjusted orientation itself, and its error as a circular function."""
    training, testing = split_trials(directory / "pascucci_orientation_adjustment.csv", seed)
    for name, period in (("orientation", None), ("circular error", 180)):
        parameters = {"orientation_deg": {"low": 0, "high": 180, "period": period}}
        experiment = rtgp.Experiment.model_validate({"task": "continuous", "parameters": parameters})
        if period:
            training, testing = (each.eval("value = value - orientation_deg") for each in (training, testing))
        points, values = experiment.space.encode(testing[["orientation_deg"]].to_dict("records")), testing["value"]
        for count in (20, 60):
            model = rtgp.fit(experiment, training[:count])
            mean, sd = predict_regression(training[:count], testing, period)
            log_densities = model.posterior.compute_log_densities(torch.tensor(points), torch.tensor(values.to_numpy()))
            results = {
                "scikit-learn": (mean, norm.logpdf(values, mean, sd)),
                "rtgp": (model.predict(testing)["mean"], log_densities),
            }
            for method, (means, scores) in results.items():
                yield f"{name}, {count} trials, log loss", method, float(-scores.mean())
                yield f"{name}, {count} trials, squared error", method, float(((means - values) ** 2).mean())


def predict_regression(training: pd.DataFrame, testing: pd.DataFrame, period: float | None) -> tuple[Array, Array]:
    def encode_orientations(table: pd.DataFrame) -> Array:
        turns = table["orientation_deg"].to_numpy()[:, None] / 180
        return np.hstack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)]) if period else turns

    # With the default bounds and one start, it often settles on no noise at all.
    kernel = ConstantKernel() * Matern(1, (0.1, 100), nu=2.5) + WhiteKernel(0.3, (1e-3, 10))
    regression = GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=2, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        regression.fit(encode_orientations(training), training["value"])
    return regression.predict(encode_orientations(testing), return_std=True)


def score_confidence(directory: Path, seed: int) -> Scores:
    """Brier scores of choices. A gamble's rating is a choice with two levels of confidence."""
    motion = split_trials(directory / "hellmann_motion_confidence.csv", seed)
    gambles = [
        each.assign(choice=(each["rating"] > 2) * 1, confidence=each["rating"].isin([1, 4]) + 1).drop(columns="rating")
        for each in split_trials(directory / "narps_gamble_ratings.csv", seed)
    ]
    coherence = {"coherence": {"low": 0.016, "high": 0.256, "scale": "log"}}
    studies = {
        "motion": (motion, 5, {"task": "forced_choice", "parameters": coherence, "goal": {"intensity": "coherence"}}),
        "gambles": (gambles, 2, {"task": "yes_no", "parameters": GAMBLES}),
    }
    for name, ((training, testing), level_count, settings) in studies.items():
        experiment = rtgp.Experiment.model_validate({**settings, "confidence_levels": level_count})
        plain, random = training.drop(columns="confidence"), np.random.default_rng(seed).integers(level_count, size=20)
        tables = {
            "30 without": plain[:30],
            "20 without": plain[:20],
            "20 with": training[:20],
            "20 with random": plain[:20].assign(confidence=random + 1),
        }
        stimuli = testing[list(settings["parameters"])]
        for method, table in tables.items():
            probability = rtgp.fit(experiment, table).predict(distinct := stimuli.drop_duplicates())["probability"]
            predicted = stimuli.merge(distinct.assign(probability=probability), how="left")["probability"]
            yield f"{name}, Brier score", method, brier_score_loss(testing["choice"], predicted, pos_label=1)


def summarize_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Each method's mean loss, and its paired difference from the first method's."""
    first = scores.groupby(["data", "seed"])["loss"].transform("first")
    groups = scores.assign(difference=scores["loss"] - first).groupby(["data", "method"], sort=False)
    return groups[["loss", "difference"]].mean().assign(se=groups["difference"].sem())


PARTS: dict[str, Callable[[Path, int], Scores]] = {
    "ratings": score_ratings,
    "values": score_values,
    "confidence": score_confidence,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    for part in arguments.parts:
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
        rows = [(seed, *row) for seed in seeds for row in PARTS[part](arguments.directory / "studies", seed)]
        print(summarize_scores(pd.DataFrame(rows, columns=["seed", "data", "method", "loss"])).round(4).to_string())

"""Best-of trials with the defaults: held-out scores on real data, and regret, coverage and cost in simulation.

python -m benchmarks.response_types.best_of DIRECTORY [--parts real regret coverage cost] [--seeds 16]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax

import rtgp
from rtgp.design.parameters import Array
from rtgp.design.sampling import sample_test_settings
from rtgp.design.types import ParameterValues, Stimulus
from rtgp.models.threads import use_one_thread
from rtgp.planning.observers import Observer, Truth
from rtgp.session.propose import warm_up_worker
from tests.support.simulated import create_experiment

Row = dict[str, Any]

SLOTS = ["a", "b", "c"]
DATA_SETS = {"krajbich_three_snacks": ("liking", 1, 10), "visconti_three_faces": ("share", 0, 100)}
"""The options' one feature, and its bounds."""
TRAINING_COUNTS = (20, 60)
LOGIT_PRIOR_SDS = np.array([10.0, 0.5, 0.5, 0.5])
"""Of the baseline's slope over the feature's range and its position biases. It diverges without a prior."""

PROBLEMS = ("two peaks, 2-D", "dome, 4-D", "pool of 30")
NOISE_SD = np.pi / np.sqrt(6)
"""That of the logit's Gumbel noise, so that utilities are roughly log-odds."""
LAPSE_RATE = 0.02
COST_TRIAL_COUNT = 60


def predict_logit(training: pd.DataFrame, testing: pd.DataFrame, columns: list[str], span: float) -> Array:
    """`n x 3` probabilities under a multinomial logit that is linear in the feature."""

    def compute_log_probabilities(weights: Array, table: pd.DataFrame) -> Array:
        return np.asarray(log_softmax(weights[0] * table[columns].to_numpy() / span + weights[1:], axis=1))

    def compute_loss(weights: Array) -> float:
        log_likelihood = compute_log_probabilities(weights, training)[encode_choices(training)].sum()
        return float(((weights / LOGIT_PRIOR_SDS) ** 2).sum() / 2 - log_likelihood)

    return np.exp(compute_log_probabilities(minimize(compute_loss, np.zeros(4)).x, testing))


def encode_choices(table: pd.DataFrame) -> np.typing.NDArray[np.bool_]:
    return np.asarray(table["choice"].to_numpy()[:, None] == np.array(SLOTS))


def score_real_data(directory: Path) -> Iterator[Row]:
    """For each person, train on random trials and test on the rest."""
    for name, (feature, low, high) in DATA_SETS.items():
        experiment = create_experiment("best_of", parameters={feature: {"low": low, "high": high}}, option_count=3)
        columns, rng = [f"{feature}_{slot}" for slot in SLOTS], np.random.default_rng(0)
        people = pd.read_csv(directory / f"{name}.csv").groupby("participant")[[*columns, "choice", "rt_s"]]
        for (_, table), count in product(people, TRAINING_COUNTS):
            is_training = rng.permutation(len(table)) < count
            training, testing = table[is_training], table[~is_training]
            model, chosen = rtgp.fit(experiment, training), encode_choices(testing)
            stimuli = testing[columns].drop_duplicates()
            predicted = testing[columns].merge(stimuli.join(model.predict(stimuli)), how="left")
            ours = predicted[[f"probability_{slot}" for slot in SLOTS]].to_numpy()
            baseline = predict_logit(training, testing, columns, high - low)
            loss, logit_loss = (-np.log(each[chosen]).mean() for each in (ours, baseline))
            brier, logit_brier = (((each - chosen) ** 2).sum(axis=1).mean() for each in (ours, baseline))
            yield {
                "case": f"{name}, {count} trials",
                "log loss": loss,
                "logit's": logit_loss,
                "difference": loss - logit_loss,
                "Brier difference": brier - logit_brier,
                "RT weight": model.rt_weight,
            }


def create_problem(name: str, option_count: int, seed: int) -> tuple[rtgp.Experiment, Truth]:
    """An experiment and a random utility function, which is the same for every `option_count`."""
    rng = np.random.default_rng([seed, PROBLEMS.index(name)])
    task = {"task": "pair"} if option_count == 2 else {"task": "best_of", "option_count": option_count}
    if name == "pool of 30":
        utilities = {f"item {index}": rng.normal(0, 1.5) for index in range(30)}
        return create_experiment(names="", pool=list(utilities), **task), lambda setting: utilities[
            str(setting["item"])
        ]
    names = "wxyz" if name == "dome, 4-D" else "xy"
    centres = rng.uniform(0.1, 0.9, (2, len(names)))

    def compute_utility(setting: ParameterValues) -> float:
        distances = ((np.array([setting[each] for each in names]) - centres) ** 2).sum(axis=1)
        return float(-8 * distances[0] if name == "dome, 4-D" else np.max([6, 4] * np.exp(-distances / 0.1)))

    return create_experiment(names=names, **task), compute_utility


def sample_response(utilities: Array, rng: np.random.Generator) -> Row:
    """Thurstone's observer, who adds normal noise to each utility and is slower when the best two seem close."""
    perceived = rng.normal(utilities * (rng.random() > LAPSE_RATE), NOISE_SD)
    second, first = np.sort(perceived)[-2:]
    return {"choice": "abcdefghi"[perceived.argmax()], "rt_s": 0.3 + rng.lognormal(0, 0.3) * 3 / (2 + first - second)}


def run_trials(session: rtgp.Session, truth: Truth, count: int, rng: np.random.Generator) -> None:
    for _ in range(count):
        settings = session.experiment.layout.split_stimulus(session.ask().stimulus)
        session.tell(**sample_response(np.array([truth(setting) for setting in settings]), rng))


def find_best_setting(experiment: rtgp.Experiment, truth: Truth) -> ParameterValues:
    start = max(sample_test_settings(experiment.space), key=truth)
    if experiment.space.pool:
        return start
    result = minimize(lambda point: -truth(dict(zip(start, point, strict=True))), np.array([*start.values()]))
    return dict(zip(start, result.x, strict=True))


def score_regret(seed_count: int) -> Iterator[Row]:
    """The utility by which the estimated best setting falls short of the true one."""
    for name, seed in product(PROBLEMS, range(seed_count)):
        row: Row = {"case": name}
        for label, option_count, counts in (("sets", 4, [20]), ("pairs", 2, [30, 40])):
            experiment, truth = create_problem(name, option_count, seed)
            session, rng = rtgp.Session(experiment, seed), np.random.default_rng(seed)
            for count in counts:
                run_trials(session, truth, count - len(session.trials), rng)
                best = session.estimate().best
                assert best is not None
                row[f"{count} {label}"] = truth(find_best_setting(experiment, truth)) - truth(best.stimulus)
        yield row | {f"sets - {count} pairs": row["20 sets"] - row[f"{count} pairs"] for count in (30, 40)}


def score_coverage(seed_count: int) -> Iterator[Row]:
    """How often 95% intervals hold the truth after an adaptive session with a multinomial logit observer."""
    for name, seed in product(PROBLEMS, range(seed_count)):
        option_count, trial_count = ((3, 40), (4, 20), (4, 40), (9, 20))[seed % 4]
        experiment, truth = create_problem(name, option_count, seed)
        session, observer = rtgp.Session(experiment, seed), Observer(experiment, truth, seed, side_bias=0.3)
        for _ in range(trial_count):
            session.tell(**observer.respond(session.ask().stimulus))
        yield {"case": name, **measure_coverage(session.model, observer, np.random.default_rng(seed))}


def measure_coverage(model: rtgp.FittedModel, observer: Observer, rng: np.random.Generator) -> Row:
    experiment, truth, layout = model.experiment, observer.truth, model.experiment.layout
    settings = sample_test_settings(experiment.space, 256)
    stimuli: list[Stimulus] = [
        layout.join_settings([settings[index] for index in rng.choice(len(settings), layout.slot_count, replace=False)])
        for _ in range(100)
    ]
    predicted, utilities = model.predict(stimuli), model.utility(settings)
    probabilities = pd.Series([observer.compute_mean_response(stimulus) for stimulus in stimuli])
    true_utilities = pd.Series([truth(setting) for setting in settings])
    best, true_best = model.estimate().best, find_best_setting(experiment, truth)
    assert best is not None
    covered = pd.Series([low <= float(true_best[name]) <= high for name, (low, high) in best.intervals.items()])
    return {
        "probability": probabilities.between(predicted["probability_a_low"], predicted["probability_a_high"]).mean(),
        "utility": (true_utilities - true_utilities.mean())
        .between(utilities["utility_low"], utilities["utility_high"])
        .mean(),
        "best setting": covered.mean(),
    }


def measure_cost() -> Iterator[Row]:
    """Mean CPU milliseconds of a model-chosen trial: in all, and after the response if the rest is done in advance."""
    warm_up_worker()
    for option_count in (2, 4, 9):
        experiment, truth = create_problem(PROBLEMS[0], option_count, 0)
        session, rng = rtgp.Session(experiment, 0), np.random.default_rng(0)
        run_trials(session, truth, experiment.schedule.initial_trials + 1, rng)
        for _ in range(COST_TRIAL_COUNT):
            start_s = time.process_time()
            session.ask()
            wait_s = time.process_time() - start_s
            session.prepare()
            run_trials(session, truth, 1, rng)
            yield {
                "case": f"{option_count} options",
                "all": 1e3 * (time.process_time() - start_s),
                "wait": 1e3 * wait_s,
            }


def summarize_rows(rows: Iterator[Row]) -> pd.DataFrame:
    """Means and standard errors by case, and over all cases."""
    table = pd.DataFrame(rows)
    return pd.concat([table, table.assign(case="all")]).groupby("case", sort=False).agg(["mean", "sem"])


def main() -> None:
    parts: dict[str, Callable[[], Iterator[Row]]] = {
        "real": lambda: score_real_data(arguments.directory),
        "regret": lambda: score_regret(arguments.seeds),
        "coverage": lambda: score_coverage(arguments.seeds),
        "cost": measure_cost,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help=f"holds the CSV files of {' and '.join(DATA_SETS)}")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=16, help="simulated participants for each problem")
    arguments = parser.parse_args()
    for part in arguments.parts:
        with use_one_thread():
            print(f"\n{part}\n{summarize_rows(parts[part]()).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()

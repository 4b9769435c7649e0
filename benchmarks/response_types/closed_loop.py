"""Adaptive sessions of each response type with simulated observers: interval coverage, and the wait for a trial.

    python -m benchmarks.response_types.closed_loop --seeds 20

The wait is the median CPU time of `tell` and `ask` with no viewing time, relative to the binary task in the same run.
"""

import argparse
import time

import numpy as np
import pandas as pd

import rtgp
from rtgp.design.types import ParameterValues
from rtgp.planning.observers import Observer
from rtgp.session.propose import warm_up_worker
from tests.support.simulated import create_experiment, sample_stimuli

TRIAL_COUNT = 40
RATING = {"task": "rating", "rating_levels": 7}
DESIGNS = {
    "yes/no": {},
    "confidence": {"confidence_levels": 4},
    "4 alternatives": {"task": "forced_choice", "alternatives": 4},
    "rating, level set": {**RATING, "goal": {"level": 4.5}},
    "rating, optimum": RATING,
    "value, level set": {"task": "continuous", "goal": {"level": 1}},
    "value, optimum": {"task": "continuous"},
    "pair": {"task": "pair"},
    "ties": {"task": "pair", "allow_ties": True},
}


def create_observer(name: str, seed: int) -> Observer:
    """The truth is a tilted plane with a bump of random height, width and position."""
    rng = np.random.default_rng(seed)
    centre, tilt = rng.uniform(0.2, 0.8, 2), rng.normal(0, 3, 2)
    height, width = rng.uniform(4, 8), rng.uniform(0.2, 0.4)

    def compute_truth(setting: ParameterValues) -> float:
        point = np.array([setting["x"], setting["y"]], dtype=float)
        return float(tilt @ (point - 0.5) + height * (np.exp(-((point - centre) ** 2).sum() / (2 * width**2)) - 0.5))

    return Observer(create_experiment(names="xy", **DESIGNS[name]), compute_truth, seed)


def score_session(name: str, seed: int) -> dict[str, object]:
    observer, waits_s = create_observer(name, seed), []
    session = rtgp.Session(observer.experiment, seed)
    trial = session.ask()
    for _ in range(TRIAL_COUNT):
        response, started_s = observer.respond(trial.stimulus, trial.target), time.process_time()
        session.tell(**response)
        trial = session.ask()
        waits_s.append(time.process_time() - started_s)
    stimuli = sample_stimuli(observer.experiment, 100, np.random.default_rng(seed))
    truth, predicted = np.array(list(map(observer.compute_mean_response, stimuli))), session.model.predict(stimuli)
    low, high = (predicted.filter(regex=f"_{end}$").iloc[:, 0] for end in ("low", "high"))
    coverage = ((low <= truth) & (truth <= high)).mean()
    return {"design": name, "coverage": coverage, "wait_ms": 1000 * np.median(waits_s[10:])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    warm_up_worker()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    groups = pd.DataFrame(score_session(name, seed) for seed in seeds for name in DESIGNS).groupby("design", sort=False)
    table = groups.mean().assign(coverage_se=groups["coverage"].sem())
    print(table.assign(wait_ratio=table["wait_ms"] / table.loc["yes/no", "wait_ms"]).round(3).to_string())

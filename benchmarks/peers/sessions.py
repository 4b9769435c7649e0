"""AEPsych beside rtgp in closed loop: on real people's recorded trials, and on simulated ratings and values.

python -m benchmarks.peers.sessions DIRECTORY AEPSYCH_PYTHON wallis kang rating value --seeds 6
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import rtgp
from benchmarks.calibration.real_people import DATA_SETS, RecordedObserver
from benchmarks.peers.aepsych_process import SEMI_PARAMETRIC_BOUND, create_configuration, start_aepsych
from benchmarks.response_types.closed_loop import create_observer

INITIAL_TRIAL_COUNT = 10
RECORDED_TRIAL_COUNT = 60
OPTIMUM_TRIAL_COUNTS = (20, 40)
Scores = Iterator[tuple[str, float]]
"""The method with its number of trials, and its error."""


def score_recorded(call: Callable[..., Any], directory: Path, name: str, seed: int) -> Scores:
    """The error of `benchmarks.calibration`, whose part `real` scores rtgp. Trials move to the nearest recorded one."""
    person = DATA_SETS[name](directory, seed)
    experiment = rtgp.Experiment.model_validate(person.settings)
    observer, space = RecordedObserver(person.trials, list(person.names), seed), experiment.space
    settings = "semi-parametric" if experiment.goal.intensity else "accuracy"
    bound = SEMI_PARAMETRIC_BOUND
    scale, offset = np.array([[2 * bound, 1], [-bound, 0]] if experiment.goal.intensity else [[1, 1], [0, 0]])
    call("start", config=create_configuration(experiment, settings, INITIAL_TRIAL_COUNT), paired=False, seed=seed)

    def encode_stimuli(stimuli: list[dict]) -> list[list[float]]:
        return (space.encode(stimuli) * scale + offset).tolist()

    for _ in range(RECORDED_TRIAL_COUNT):
        stimulus = space.decode((call("ask") - offset) / scale)
        call("tell", points=encode_stimuli([stimulus]), choices=[observer.respond(stimulus)["choice"]])
    error = person.compute_error(lambda stimuli: np.array(call("predict", points=encode_stimuli(stimuli))))
    yield f"AEPsych, {RECORDED_TRIAL_COUNT}", error


def score_optimum(call: Callable[..., Any], name: str, seed: int) -> Scores:
    """The regret, in the true latent, of the highest posterior mean on a grid."""
    observer = create_observer(f"{name}, optimum", seed)
    experiment, grid = observer.experiment, [list(each) for each in product(np.linspace(0, 1, 25).tolist(), repeat=2)]
    stimuli, response_type = [experiment.space.decode(np.array(each)) for each in grid], experiment.response_type
    truth = np.array(list(map(observer.compute_latent, stimuli)))
    session = rtgp.Session(experiment, seed)
    call(
        "start", config=create_configuration(experiment, experiment.task, INITIAL_TRIAL_COUNT), paired=False, seed=seed
    )
    for count in range(1, max(OPTIMUM_TRIAL_COUNTS) + 1):
        session.tell(**observer.respond(session.ask().stimulus))
        answer = observer.respond(experiment.space.decode(np.array(point := call("ask"))))[name]
        call("tell", points=[point], choices=[response_type.encode_choice(answer)])
        if count in OPTIMUM_TRIAL_COUNTS:
            yield f"rtgp, {count}", truth.max() - truth[session.model.predict(stimuli)["mean"].argmax()]
            means = call("predict", points=grid, probability_space=False)
            yield f"AEPsych, {count}", truth.max() - truth[np.argmax(means)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="holds data/ and studies/")
    parser.add_argument("python", type=Path, help="of an environment with AEPsych")
    parser.add_argument("parts", nargs="+", choices=[*DATA_SETS, "rating", "value"])
    parser.add_argument("--seeds", type=int, default=6)
    arguments = parser.parse_args()
    with start_aepsych(arguments.python) as call_aepsych:
        for part in arguments.parts:
            rows = [
                row
                for seed in range(arguments.seeds)
                for row in (
                    score_recorded(call_aepsych, arguments.directory, part, seed)
                    if part in DATA_SETS
                    else score_optimum(call_aepsych, part, seed)
                )
            ]
            errors = pd.DataFrame(rows, columns=["method", "error"]).groupby("method")["error"]
            print(f"\n{part}\n{errors.agg(['mean', 'sem']).round(4).to_string()}", flush=True)

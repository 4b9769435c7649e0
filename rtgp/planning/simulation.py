"""Run simulated participants through an experiment, to see how many trials and minutes it needs."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from rtgp.analysis.fitted import FittedModel
from rtgp.analysis.study_jobs import TaskRunner
from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.population import PopulationPrior
from rtgp.planning.observers import BEHAVIOURS, Observer, Truth
from rtgp.planning.results import Simulation
from rtgp.planning.scoring import Scorer
from rtgp.planning.synthetic_functions import RandomLatentFunction
from rtgp.session.session import Session

CHECKPOINTS = frozenset(step * 10**power for step in (10, 15, 20, 30, 40, 50, 60, 80) for power in range(4))


class Checkpoint(NamedTuple):
    trials: int
    """As `stop.max_trials` counts them."""
    minutes: float
    model: FittedModel
    stopped: str | None
    """Why the session ended here, if it did."""


def simulate(
    experiment: Experiment,
    truth: Truth | Sequence[Truth] | None = None,
    *,
    participants: int = 20,
    behaviour: str = "mixed",
    typical_rt_s: float | None = None,
    gap_s: float = 1.0,
    noise_sd: float = 1.0,
    population: PopulationPrior | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> Simulation:
    """Simulate whole sessions, and score the answer of each at several numbers of trials.

    `truth` is the participants' function (see `Truth`), or several that they take in turn; by default each gets a
    plausible one of their own. `behaviour` is one of `BEHAVIOURS`, or "mixed" for each in turn. `typical_rt_s` is the
    response time on a hard trial, and `gap_s` all the rest of a trial's time. `noise_sd` is the standard deviation
    of a continuous response. Sessions run in `jobs` processes, by default one a core, or on a Dask `cluster` given as
    an object or an address. Neither changes the results.
    """
    experiment = Experiment.coerce(experiment)
    if not 0 <= gap_s <= 86_400:
        raise FieldError(("gap_s",), f"must be from 0 to 86,400, got {gap_s!r:.60}")
    observers = create_observers(experiment, truth, participants, behaviour, typical_rt_s, seed, noise_sd)
    tasks = [partial(_score_session, *each, gap_s, population) for each in observers]
    tables = TaskRunner(jobs, cluster, progress).run_tasks(tasks, "participant")
    scores = pd.concat(dict(enumerate(tables)), names=["participant"]).reset_index("participant")
    return Simulation(experiment, scores.reset_index(drop=True))


def create_observers(
    experiment: Experiment,
    truth: Truth | Sequence[Truth] | None,
    participants: int,
    behaviour: str,
    typical_rt_s: float | None,
    seed: int,
    noise_sd: float = 1.0,
) -> list[tuple[Observer, int]]:
    """Each participant, with the seed of their session. The arguments are those of `simulate`."""
    experiment.validate_live()
    if typical_rt_s is None:
        typical_rt_s = min(3.5 if experiment.layout.is_comparison else 1.0, (experiment.timeout_s or math.inf) / 3)
    truths = [truth] if callable(truth) else truth
    behaviours = list(BEHAVIOURS) if behaviour == "mixed" else [behaviour]
    arguments = locals()
    for name, valid, problem in [
        ("truth", truths is None or (truths and all(map(callable, truths))), "must be a function or a list of them"),
        ("participants", 1 <= participants <= 10_000, "must be from 1 to 10,000"),
        ("behaviour", behaviours[0] in BEHAVIOURS, f"must be one of {['mixed', *BEHAVIOURS]}"),
        ("typical_rt_s", 0 < typical_rt_s <= 3600, "must be above 0 and at most 3,600"),
        ("noise_sd", 0 < noise_sd <= 1e12, "must be above 0 and at most 1e12"),
        ("seed", seed >= 0, "must not be negative"),
    ]:
        if not valid:
            raise FieldError((name,), f"{problem}, got {arguments[name]!r:.60}")

    observers = []
    for index in range(participants):
        participant_seed = 10_000 * seed + index
        participant_truth = (
            truths[index % len(truths)] if truths else RandomLatentFunction(experiment, participant_seed)
        )
        observer = Observer(
            experiment,
            participant_truth,
            participant_seed,
            behaviours[index % len(behaviours)],
            typical_rt_s,
            noise_sd=noise_sd,
        )
        observers.append((observer, participant_seed))
    return observers


def run_session(
    observer: Observer,
    seed: int,
    checkpoints: Collection[int] = CHECKPOINTS,
    gap_s: float = 1.0,
    population: PopulationPrior | None = None,
) -> Iterator[Checkpoint]:
    """The observer's session, seen at the given numbers of trials and at its end."""
    experiment, stop = observer.experiment, observer.experiment.stop
    # The time limit is kept here, on the participant's clock and not the computer's.
    session = Session(experiment.replace(stop={**stop.model_dump(), "max_minutes": None}), seed, population)
    trials, minutes, stopped = 0, 0.0, None
    while not stopped:
        trial = session.ask()
        response = observer.respond(trial.stimulus, trial.target)
        session.tell(**response)
        trials += trial.source != "practice"
        minutes += (gap_s + response.get("rt_s", experiment.timeout_s or 0.0)) / 60
        if stop.max_minutes and minutes >= stop.max_minutes and trials < stop.max_trials:
            stopped = "max_minutes"
        elif done := session.done:
            stopped = done.reason
        if stopped or trials in checkpoints:
            yield Checkpoint(trials, minutes, session.model, stopped)


def _score_session(observer: Observer, seed: int, gap_s: float, population: PopulationPrior | None) -> pd.DataFrame:
    scorer = Scorer(observer)
    rows = [
        (trials, minutes, scorer.compute_error(model), model.goal.compute_precision(model.posterior), stopped)
        for trials, minutes, model, stopped in run_session(observer, seed, gap_s=gap_s, population=population)
    ]
    return pd.DataFrame(rows, columns=["trials", "minutes", "error", "precision", "stopped"])

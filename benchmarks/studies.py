"""A study's contrasts on simulated people, its predictions of real people, and its speed.

python -m benchmarks.studies contrasts | atypical | speed
python -m benchmarks.studies pooling | visits --directory DIRECTORY
"""

import argparse
import math
import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import batched, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.special
import scipy.stats
import torch

import rtgp
from rtgp.analysis.fitted import fit_trials
from rtgp.analysis.population import create_population_prior, create_visit_prior
from rtgp.analysis.study import fit_study_sessions
from rtgp.analysis.study_measures import Slice, compute_difference
from rtgp.design.parameters import Array
from rtgp.design.population import PopulationPrior
from rtgp.design.study_results import StudySession
from rtgp.design.study_tables import parse_study_table
from rtgp.design.trials import Trial
from rtgp.goals.threshold import ThresholdGoal
from rtgp.planning.observers import Observer
from rtgp.planning.synthetic_functions import RandomLatentFunction
from tests.support.simulated import create_experiment, simulate_random_trials

DETECTION = rtgp.Experiment.coerce(
    {
        "task": "forced_choice",
        "parameters": {"contrast": {"low": 0.001, "high": 1, "scale": "log"}},
        "goal": {"intensity": "contrast"},
        "stop": {"max_trials": 50},
    }
)
CONTROL_THRESHOLD, CONTROL_SD, CONTROL_SHAPE = -1.7, 0.18, 3.0
GROUP_SIZES = (9, 5)
STUDIES_PER_PRIOR = 25
TIMED_PERSON_COUNT = 10
THRESHOLD_DIFFERENCE, JND_RATIO = 0.35, 2.0
"""Thresholds and JNDs are in decades."""


LEVELS = np.linspace(-3, 0, 121)
"""The log10 contrasts of the grid methods."""


def compute_weibull(
    levels: Array | float, threshold: Array | float, shape: Array | float, lapse_rate: Array | float
) -> Array:
    """The probability of a correct answer. `levels` and `threshold`, which has 75% correct, are log10 contrasts."""
    at_threshold = -np.log(1 - 0.25 / (0.5 - lapse_rate))
    return np.asarray(0.5 - (0.5 - lapse_rate) * np.expm1(-at_threshold * 10.0 ** (shape * (levels - threshold))))


class WeibullObserver(NamedTuple):
    threshold: float
    shape: float
    lapse_rate: float

    def sample_trial(self, level: float, rng: np.random.Generator) -> Trial:
        return Trial({"contrast": 10**level}, int(rng.random() < compute_weibull(level, *self)))


Design = Callable[[WeibullObserver, np.random.Generator], list[Trial]]
"""Runs one session."""


def run_staircase(observer: WeibullObserver, rng: np.random.Generator) -> list[Trial]:
    """A weighted up-down rule for 75% correct, whose steps shrink."""
    level, trials = -0.7, []
    for index in range(DETECTION.stop.max_trials):
        trials.append(observer.sample_trial(level, rng))
        step = max(0.25 * 0.8**index, 0.05)
        level = min(max(level + (-step if trials[-1].choice else 3 * step), -3), 0)
    return trials


def run_particle_session(curves: Array, observer: WeibullObserver, rng: np.random.Generator) -> list[Trial]:
    """A cheap model of `run_session`: it reweights draws of the prior at `LEVELS`, and aims at the same targets."""
    offsets, weights, trials = ThresholdGoal.LEVEL_OFFSETS, np.ones(curves.shape[1]), []
    for offset in rng.choice(list(offsets), DETECTION.stop.max_trials, p=list(offsets.values())):
        row = np.abs(curves @ weights / weights.sum() - 0.5 - 0.5 * scipy.special.expit(offset)).argmin()
        trials.append(observer.sample_trial(LEVELS[row], rng))
        weights *= curves[row] if trials[-1].choice else 1 - curves[row]
    return trials


def run_session(prior: PopulationPrior, observer: WeibullObserver, rng: np.random.Generator) -> list[Trial]:
    session, trials = rtgp.Session(DETECTION, int(rng.integers(2**31)), prior), []
    for proposal in session:
        trials.append(observer.sample_trial(math.log10(proposal.stimulus["contrast"]), rng))
        session.tell(choice=trials[-1].choice)
    return trials


def sample_observers(
    count: int, rng: np.random.Generator, shift: float = 0, sd: float = CONTROL_SD, jnd_ratio: float = 1
) -> list[WeibullObserver]:
    """Skewed thresholds, with exactly this mean and SD, log-normal slopes and lapse rates up to 4%."""
    thresholds = CONTROL_THRESHOLD + shift + sd * scipy.stats.zscore(rng.gamma(6, size=count))
    shapes = CONTROL_SHAPE / jnd_ratio * np.exp(0.3 * scipy.stats.zscore(rng.normal(size=count)))
    return list(map(WeibullObserver, thresholds, shapes, rng.uniform(0, 0.04, count), strict=True))


def create_sessions(groups: dict[str, list[list[Trial]]]) -> list[StudySession]:
    return [
        StudySession(f"{group}{index}", "", group, None, trials)
        for group, people in groups.items()
        for index, trials in enumerate(people)
    ]


def create_design(name: str, rng: np.random.Generator) -> Design:
    """A prior comes from ten controls, who take no further part."""
    if name == "staircase":
        return run_staircase
    people = [run_staircase(each, rng) for each in sample_observers(10, rng)]
    prior = create_population_prior(DETECTION, create_sessions({"pilot": people}))
    if name == "session":
        return partial(run_session, prior)
    points = torch.from_numpy(DETECTION.space.encode([{"contrast": 10**level} for level in LEVELS]))
    return partial(run_particle_session, fit_trials(DETECTION, [], prior).posterior.sample_responses(points).numpy())


def fit_separately(trials: list[Trial]) -> list[float]:
    """The posterior medians of the threshold and of the log shape, on a grid of the observers' own Weibull family."""
    axes = LEVELS, np.linspace(math.log(0.5), math.log(12), 15)
    levels = np.log10([trial.stimulus["contrast"] for trial in trials])
    correct = compute_weibull(levels, axes[0][:, None, None], np.exp(axes[1])[:, None], 0.02)
    posterior = np.where([trial.choice for trial in trials], correct, 1 - correct).prod(axis=-1)
    marginals = (posterior.sum(axis=axis) / posterior.sum() for axis in (1, 0))
    return [np.interp(0.5, each.cumsum() - each / 2, axis) for each, axis in zip(marginals, axes, strict=True)]


def sample_studies(options: argparse.Namespace, rng: np.random.Generator) -> Iterator[list[list[list[Trial]]]]:
    """Each study's two groups. With `--people`, both are resampled from one bank, which is a null difference."""
    if options.people:
        design = create_design(options.design, rng)
        bank = [design(each, rng) for each in sample_observers(options.people, rng)]
        for _ in range(options.count):
            yield [[bank[row] for row in rng.integers(len(bank), size=size)] for size in GROUP_SIZES]
        return
    shift, jnd_ratio = (THRESHOLD_DIFFERENCE, JND_RATIO) if options.different else (0, 1)
    groups = [
        batched(sample_observers(options.count * size, rng, *traits), size, strict=True)
        for size, traits in zip(GROUP_SIZES, [(), (shift, 1.3 * CONTROL_SD, jnd_ratio)], strict=True)
    ]
    for index, observers in enumerate(zip(*groups, strict=True)):
        if index % STUDIES_PER_PRIOR == 0:
            design = create_design(options.design, rng)
        yield [[design(each, rng) for each in group] for group in observers]


def measure_contrasts(options: argparse.Namespace, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    intervals, p_values, line = [], [], Slice("contrast", {}, 0.75)
    for groups in sample_studies(options, rng):
        study = fit_study_sessions(DETECTION, create_sessions(dict(zip("ab", groups, strict=True))))
        posteriors = study.get_contrast_posteriors("group", "a", "b")
        differences = [compute_difference(posteriors, measure, line) for measure in ("threshold", "jnd")]
        intervals.append([(each.value, each.low, each.high) for each in differences])
        samples = [list(map(fit_separately, group)) for group in groups]
        p_values.append([scipy.stats.ttest_ind(*samples, equal_var=equal).pvalue for equal in (True, False)])
    control_jnd = math.log10(math.log(4) / math.log(4 / 3)) / 2 / CONTROL_SHAPE
    truths = options.different * np.array([THRESHOLD_DIFFERENCE, (JND_RATIO - 1) * control_jnd])
    for index, (measure, truth) in enumerate(zip(("threshold", "jnd"), truths, strict=True)):
        value, low, high = np.array(intervals)[:, index].T
        student, welch = (np.array(p_values)[..., index] < 0.05).mean(axis=0)
        yield {
            "measure": measure,
            "studies": options.count,
            "truth": truth,
            "mean": value.mean(),
            "se": scipy.stats.sem(value),
            "coverage": np.mean((low <= truth) & (truth <= high)),
            "excludes 0": np.mean((low > 0) | (high < 0)),
            "Student": student,
            "Welch": welch,
        }


def measure_atypical(options: argparse.Namespace, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    """The pooled and the separate interval of one person among 13 controls."""
    design = create_design(options.design, rng)
    controls = [run_staircase(each, rng) for each in sample_observers(200, rng)]
    for z_score in options.sds:
        rows = []
        for observer in sample_observers(options.count, rng, z_score * CONTROL_SD, sd=0):
            trials = design(observer, rng)
            sessions = create_sessions({"all": [trials, *(controls[row] for row in rng.choice(200, 13, False))]})
            member_prior = fit_study_sessions(DETECTION, sessions).priors.create_member_prior(0)
            thresholds = [fit_trials(DETECTION, trials, each).estimate().threshold for each in (member_prior, None)]
            bounds = np.array([(each.value, each.low, each.high) for each in thresholds if each], dtype=np.float64)
            rows.append(np.log10(bounds) - observer.threshold)
        for fit, (value, low, high) in zip(("pooled", "alone"), np.transpose(rows, (1, 2, 0)), strict=True):
            yield {
                "SDs": z_score,
                "fit": fit,
                "people": len(rows),
                "bias": np.nanmean(value),
                "width": np.nanmean(high - low),
                "coverage": np.mean((low <= 0) & (high >= 0)),
            }


def load_sessions(directory: Path, name: str) -> tuple[rtgp.Experiment, list[StudySession]]:
    """With the data set's own experiment file, or else the shortest one that describes it."""
    if (path := directory / "data" / f"{name}.toml").exists():
        experiment = rtgp.Experiment.from_file(path)
        return experiment, parse_study_table(experiment, pd.read_csv(path.with_suffix(".csv")))
    table = pd.read_csv(directory / "studies" / f"{name}.csv")
    task, chance, names, scale = {
        "mihali_adhd_orientation": ("yes_no", None, ["tilt"], "linear"),
        "narps_gamble_ratings": ("yes_no", None, ["gain", "loss"], "linear"),
        "hellmann_motion_confidence": ("forced_choice", None, ["coherence"], "log"),
        "wallis_letter_distortion": ("forced_choice", 0.25, ["amplitude", "frequency"], "log"),
    }[name]
    if "rating" in table:
        table["choice"] = (table["rating"] >= 3).astype(int)
    parameters = {each: {"low": table[each].min(), "high": table[each].max(), "scale": scale} for each in names}
    experiment = create_experiment(task, parameters=parameters, chance=chance, goal={"intensity": names[0]})
    columns = [*names, "choice", "rt_s", *table.columns.intersection(["participant", "session", "group"])]
    return experiment, parse_study_table(experiment, table[columns])


def score_fit(
    experiment: rtgp.Experiment, trials: list[Trial], held_out: list[Trial], prior: PopulationPrior | None = None
) -> float:
    """The Brier score."""
    predicted = fit_trials(experiment, trials, prior).predict([trial.stimulus for trial in held_out])["probability"]
    return float(np.mean((predicted - [trial.choice in (1, "a") for trial in held_out]) ** 2))


def shuffle_trials(trials: list[Trial], rng: np.random.Generator) -> list[Trial]:
    return [trials[row] for row in rng.permutation(len(trials))]


def measure_pooling(options: argparse.Namespace, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    """Each split takes at most `--people` people, and scores each on up to 300 other trials of their first session."""
    for name in options.data or (
        "narps_gambles",
        "tavares_orientation_pairs",
        "hellmann_motion_confidence",
        "mihali_adhd_orientation",
        "narps_gamble_ratings",
    ):
        experiment, sessions = load_sessions(options.directory, name)
        people, scores = list({each.participant: each for each in reversed(sessions)}.values()), []
        for _ in range(options.count):
            rows = rng.permutation(len(people))[: options.people]
            shuffled = [replace(people[row], trials=shuffle_trials(people[row].trials, rng)) for row in rows]
            study = fit_study_sessions(experiment, [replace(each, trials=each.trials[:20]) for each in shuffled])
            for index, person in enumerate(shuffled):
                trials, held_out = person.trials, person.trials[50:350]
                pooled = score_fit(experiment, trials[:20], held_out, study.priors.create_member_prior(index))
                scores.append([pooled, *(score_fit(experiment, trials[:n], held_out) for n in options.alone)])
        yield _summarize_scores(name, scores, ["pooled 20", *(f"alone {n}" for n in options.alone)])


def measure_visits(options: argparse.Namespace, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    """The first visit is 40 trials of a session. Every column is fitted to the next session, and scored on it."""
    for name in options.data or ("wallis_letter_distortion", "hellmann_motion_confidence"):
        experiment, sessions = load_sessions(options.directory, name)
        pairs = [pair for pair in pairwise(sessions) if pair[0].participant == pair[1].participant]
        scores = []
        for row in np.resize(rng.permutation(len(pairs)), options.count):
            first, second = (shuffle_trials(each.trials, rng) for each in pairs[row])
            prior, held_out = (
                create_visit_prior(experiment, [replace(pairs[row][0], trials=first[:40])]),
                second[max(options.alone) :],
            )
            returning = score_fit(experiment, second[:20], held_out, prior)
            scores.append([returning, *(score_fit(experiment, second[:n], held_out) for n in options.alone)])
        yield _summarize_scores(name, scores, ["second visit 20", *(f"alone {n}" for n in options.alone)])


def _summarize_scores(name: str, scores: list[list[float]], columns: list[str]) -> dict[str, object]:
    table = pd.DataFrame(scores, columns=columns)
    standard_error = (table[columns[0]] - table[columns[-1]]).sem()
    return {
        "data": name,
        "fits": len(table),
        **dict(zip(columns, table.mean(), strict=True)),
        "se of the last gap": standard_error,
    }


def simulate_speed_table(person_count: int, rng: np.random.Generator) -> tuple[rtgp.Experiment, pd.DataFrame]:
    experiment = create_experiment(names="xy", goal={"intensity": "x"})
    observers = (Observer(experiment, RandomLatentFunction(experiment, seed), seed) for seed in range(person_count))
    tables = {str(index): simulate_random_trials(each, 100, rng) for index, each in enumerate(observers)}
    return experiment, pd.concat(tables, names=["participant"]).reset_index("participant")


def measure_speed(options: argparse.Namespace, rng: np.random.Generator) -> Iterator[dict[str, object]]:
    """CPU seconds for people with 100 timed trials over two parameters."""
    for person_count in (options.people // 10, options.people):
        experiment, table = simulate_speed_table(person_count, rng)
        start = time.process_time()
        study = rtgp.fit_study(experiment, table, jobs=1)
        fit_s = time.process_time() - start
        priors = [study.priors.create_member_prior(index) for index in range(TIMED_PERSON_COUNT)]
        start = time.process_time()
        for session, prior in zip(study.sessions, priors, strict=False):
            fit_trials(experiment, session.trials, prior)
        yield {
            "people": person_count,
            "study_s": fit_s,
            "each_participant_s": (time.process_time() - start) / TIMED_PERSON_COUNT,
            "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        }


PARTS: dict[str, tuple[Callable[[argparse.Namespace, np.random.Generator], Iterator[dict[str, object]]], int, int]] = {
    "contrasts": (measure_contrasts, 500, 0),
    "atypical": (measure_atypical, 100, 0),
    "pooling": (measure_pooling, 3, 12),
    "visits": (measure_visits, 30, 0),
    "speed": (measure_speed, 0, 200),
}
"""Each part, with its default `--count` and `--people`."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--directory", type=Path, help="holds data/ and studies/")
    parser.add_argument("--data", nargs="+", help="names of data sets")
    parser.add_argument("--design", choices=("staircase", "particles", "session"), default="staircase")
    parser.add_argument("--different", action="store_true", help="give the groups a true difference")
    parser.add_argument("--count", type=int, help="of studies, splits or visits")
    parser.add_argument("--people", type=int)
    parser.add_argument("--sds", type=float, nargs="+", default=[2.5], help="how far an atypical person lies")
    parser.add_argument("--alone", type=int, nargs="+", default=[40], help="trials of the separate fits, up to 50")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    measure, count, people = PARTS[options.part]
    options.count, options.people = options.count or count, options.people or people
    print(pd.DataFrame(measure(options, np.random.default_rng(options.seed))).round(4).to_string(index=False))


if __name__ == "__main__":
    main()

"""The power to find a difference in threshold between two groups or two conditions, by people and by trials.

One simulated study is fitted at several numbers of trials. Each fit gives the standard error of the contrast, which is
scaled to other group sizes, and power then follows from the noncentral t distribution.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.stats
lazy from matplotlib.figure import Figure  # takes half a second

from rtgp.analysis.study import fit_study_sessions
from rtgp.analysis.study_jobs import TaskRunner
from rtgp.analysis.study_measures import NoThresholdError
from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.parameters import Array
from rtgp.design.population import PopulationPrior
from rtgp.design.study_results import StudySession
from rtgp.design.trials import Trial
from rtgp.design.types import ParameterValues
from rtgp.planning.observers import Observer, Truth
from rtgp.planning.simulation import CHECKPOINTS, create_observers, run_session
from rtgp.planning.synthetic_functions import SLOPE_RANGE, RandomLatentFunction
lazy from rtgp.figures import style

GROUP_SIZES = (4, 6, 8, 12, 16, 24, 32, 48, 64)
MAX_GROUP_SIZE = 10_000
MAX_CHECKPOINT_COUNT = 6
DEFAULT_BETWEEN_SD = 0.07
"""Of thresholds, as a fraction of the intensity's range. People's own effects of a condition vary half as much."""


class TTest(NamedTuple):
    degrees_of_freedom: Array
    standard_error: Array
    """Of the difference, for an SD of 1."""

    @classmethod
    def from_size(cls, size: Array, within: bool) -> TTest:
        sample_count = 1 if within else 2
        return cls(sample_count * (size - 1), np.sqrt(sample_count / size))

    @property
    def critical_value(self) -> Array:
        return np.asarray(scipy.stats.t.isf(0.025, self.degrees_of_freedom))


@dataclass(frozen=True, eq=False)
class PowerAnalysis:
    """Of a two-sided test at the 5% level. `difference` and `between_sd` are in the intensity's units, or decades."""

    experiment: Experiment
    difference: float
    between_sd: float
    total_sd: dict[int, float]
    """By the number of trials in a session: `between_sd` with the error of measurement added."""
    within: bool = False
    """Whether each person is measured in two conditions. `between_sd` then refers to their own differences."""

    @property
    def size_label(self) -> str:
        return "people" if self.within else "people in each group"

    def compute_power(self, group_sizes: Sequence[int] | Array = GROUP_SIZES) -> pd.DataFrame:
        """A row for each number of trials, and a column for each number of people in a group."""
        sizes = np.asarray(group_sizes)
        test = TTest.from_size(sizes, self.within)
        noncentrality = abs(self.difference) / test.standard_error / np.array([*self.total_sd.values()])[:, None]
        power = sum(
            scipy.stats.nct.sf(test.critical_value, test.degrees_of_freedom, sign * noncentrality.clip(0, 30))
            for sign in (1, -1)
        )
        return pd.DataFrame(power, pd.Index(list(self.total_sd), name="trials"), pd.Index(sizes, name="people"))

    def find_group_size(self, trial_count: int, power: float = 0.8) -> int | None:
        """The fewest people in each group that give `power`; None if `MAX_GROUP_SIZE` do not."""
        row = self.compute_power(range(2, MAX_GROUP_SIZE + 1)).loc[trial_count].to_numpy()
        return 2 + int(np.argmax(row >= power)) if row[-1] >= power else None

    def __str__(self) -> str:
        table = self.compute_power().map("{:.0%}".format)
        table["for 80%"] = [str(self.find_group_size(count) or f"over {MAX_GROUP_SIZE:,}") for count in table.index]
        levels, spread = (
            ("conditions", "people's own differences") if self.within else ("groups", "thresholds in a group")
        )
        return (
            f"The power to find a difference of {self.difference:g} between two {levels}' thresholds, by the "
            f"{self.size_label}, if {spread} have an SD of {self.between_sd:.3g}.\n\n{table.to_string()}"
        )

    def plot(self) -> Figure:
        figure = style.create_figure(9, 4.2)
        [axes] = style.add_panels(figure, 1)
        for trial_count, row in self.compute_power(range(2, GROUP_SIZES[-1] + 1)).iterrows():
            axes.plot(row.index, row, label=f"{trial_count} trials")
        axes.axhline(0.8, color=style.GREY, linewidth=0.7, linestyle=":")
        axes.set(xlabel=self.size_label, ylabel="power", ylim=(0, 1.02))
        style.add_title(figure, f"{style.escape_label(self.experiment.name, 50)}: a difference of {self.difference:g}")
        style.add_legend(figure, axes)
        return figure


def simulate_power(
    experiment: Experiment,
    difference: float,
    between_sd: float | None = None,
    truth: Truth | None = None,
    *,
    within: bool = False,
    participants: int = 20,
    behaviour: str = "mixed",
    typical_rt_s: float | None = None,
    noise_sd: float = 1.0,
    population: PopulationPrior | None = None,
    seed: int = 0,
    jobs: int | None = None,
    cluster: Any = None,
    progress: bool = False,
) -> PowerAnalysis:
    """Simulate `participants` people in each of two groups, whose thresholds lie `difference` apart around `truth`'s.

    `between_sd` is the SD of true thresholds within a group. If `within`, one group has a session in each of two
    conditions, and it is the SD of people's own differences. The other arguments are those of `simulate`.
    """
    experiment, runner = Experiment.coerce(experiment), TaskRunner(jobs, cluster, progress)
    name = _get_intensity(experiment)
    span = experiment.space.ranges[name].span
    between_sd = DEFAULT_BETWEEN_SD * span / (1 + within) if between_sd is None else between_sd
    if not 0 < abs(difference) < span:
        raise FieldError(
            ("difference",), f"must be above 0 and below the range of {name}, {span:g}; got {difference:g}"
        )
    if not 0 <= between_sd < span:
        raise FieldError(("between_sd",), f"must be from 0 to the range of {name}, {span:g}; got {between_sd:g}")
    if not 5 <= participants <= 5000:
        raise FieldError(("participants",), f"must be from 5 to 5,000 for a power analysis, got {participants}")

    shifts = _create_shifts(participants, difference, between_sd, DEFAULT_BETWEEN_SD * span if within else None)
    truth = truth or _create_typical_function(experiment, name)
    is_log = experiment.space.ranges[name].scale == "log"
    truths = [partial(_evaluate_shifted, truth, name, is_log, float(shift)) for shift in shifts]
    observers = create_observers(experiment, truths, len(truths), behaviour, typical_rt_s, seed, noise_sd)
    sessions = runner.run_tasks([partial(_collect_trials, *each, population) for each in observers], "participant")
    longest = max(map(len, sessions))
    trial_counts = [*sorted(count for count in CHECKPOINTS if count < longest), longest]
    trial_counts = trial_counts[:: -math.ceil(len(trial_counts) / MAX_CHECKPOINT_COUNT)][::-1]
    tasks = [partial(_measure_sd, experiment, [each[:count] for each in sessions], within) for count in trial_counts]
    total_sd = (max(sd, between_sd) for sd in runner.run_tasks(tasks, "fit"))
    return PowerAnalysis(experiment, difference, between_sd, dict(zip(trial_counts, total_sd, strict=True)), within)


def _create_shifts(size: int, difference: float, between_sd: float, baseline_sd: float | None) -> Array:
    """The `size` thresholds of the first level, then those of the second. Only conditions have a `baseline_sd`."""
    # Normal quantiles with exactly this SD, so that only the measurement error is left to chance.
    z_scores = scipy.stats.zscore(scipy.stats.norm.ppf((np.arange(size) + 0.5) / size), ddof=1)
    if baseline_sd is None:
        return np.ravel(np.add.outer([-difference / 2, difference / 2], between_sd * z_scores))
    baselines = baseline_sd * np.random.default_rng(0).permutation(z_scores)
    return np.asarray(baselines + np.outer([-0.5, 0.5], difference + between_sd * z_scores)).ravel()


def _get_intensity(experiment: Experiment) -> str:
    if not (experiment.has_threshold and experiment.space.ranges):
        problem = f"a power analysis needs a threshold along a numeric parameter; goal.kind is {experiment.goal_kind!r}"
        raise FieldError(("goal", "kind"), problem)
    if experiment.infers_threshold_parameter:
        raise FieldError(
            ("goal", "intensity"), "missing; a power analysis needs the parameter that thresholds differ in"
        )
    return experiment.goal.intensity or next(iter(experiment.space.ranges))


def _create_typical_function(experiment: Experiment, intensity: str) -> Truth:
    """Of middling steepness, with its thresholds around the middle of the range."""
    function = RandomLatentFunction(
        experiment.replace(goal={**experiment.goal.model_dump(), "intensity": intensity}), 0
    )
    function.midpoint, function.slope = 0.0, math.sqrt(math.prod(SLOPE_RANGE))
    return function


def _evaluate_shifted(truth: Truth, name: str, is_log: bool, shift: float, setting: ParameterValues) -> float:
    value = float(setting[name])
    return truth({**setting, name: value / 10**shift if is_log else value - shift})


def _collect_trials(observer: Observer, seed: int, population: PopulationPrior | None) -> list[Trial]:
    *_, end = run_session(observer, seed, checkpoints=(), population=population)
    return [trial for trial in end.model.trial_records if trial.source != "practice"]


def _measure_sd(experiment: Experiment, trials: list[list[Trial]], within: bool) -> float:
    """From the width of the contrast's interval. Infinite if the trials do not place both thresholds."""
    size = len(trials) // 2
    sessions = [
        StudySession(str(index % size), "", None, "ab"[index // size], each)
        if within
        else StudySession(str(index), "", "ab"[index // size], None, each)
        for index, each in enumerate(trials)
    ]
    study, test = fit_study_sessions(experiment, sessions), TTest.from_size(np.array(size, dtype=float), within)
    try:
        contrast = (study.compare_conditions if within else study.compare_groups)("a", "b")
    except NoThresholdError:
        return math.inf
    return float((contrast.high - contrast.low) / 2 / test.critical_value / test.standard_error)

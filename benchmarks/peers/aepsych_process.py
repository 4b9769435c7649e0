"""AEPsych 0.8.0 in a process of its own, because it needs an older BoTorch than rtgp does."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import Any

from rtgp.design.experiment import Experiment

_THRESHOLD = """
model = GPClassificationModel
refit_every = {refit_every}
[OptimizeAcqfGenerator]
acqf = GlobalMI
restarts = 2
samps = 100
"""
_SEMI_PARAMETRIC = """
model = HadamardSemiPModel
refit_every = 5
[HadamardSemiPModel]
stim_dim = 0
inducing_size = 25
likelihood = BernoulliObjectiveLikelihood
[BernoulliObjectiveLikelihood]
objective = FloorLogitObjective
[FloorLogitObjective]
floor = $guess_rate
[OptimizeAcqfGenerator]
acqf = BernoulliMCMutualInformation
restarts = 2
samps = 100
[BernoulliMCMutualInformation]
objective = FloorLogitObjective
"""
_OPTIMUM = """
refit_every = 5
[OptimizeAcqfGenerator]
acqf = qLogNoisyExpectedImprovement
restarts = 2
samps = 100
"""
_ORDINAL = "[OrdinalGPModel]\nlikelihood = OrdinalLikelihood\n[OrdinalLikelihood]\nn_levels = $rating_levels"
SETTINGS = {
    "accuracy": _THRESHOLD.format(refit_every=5),
    # Those of AEPsych's own PsychoPy example.
    "speed": _THRESHOLD.format(refit_every=20) + "max_gen_time = 0.5\n[GPClassificationModel]\nmax_fit_time = 1.0",
    "pairs": "model = PairwiseProbitModel\n[OptimizeAcqfGenerator]\nacqf = qLogNoisyExpectedImprovement",
    "semi-parametric": _SEMI_PARAMETRIC,
    "rating": "model = OrdinalGPModel" + _OPTIMUM + _ORDINAL,
    "continuous": "model = GPRegressionModel" + _OPTIMUM,
}
OUTCOME_TYPES = {"rating": "ordinal", "continuous": "continuous"}
SEMI_PARAMETRIC_BOUND = 1.5
"""The semi-parametric model expects an intensity that is centred on 0."""


def create_configuration(experiment: Experiment, settings: str, initial_trials: int) -> str:
    """The experiment on its unit cube, so that AEPsych has the benefit of the same log scales."""
    names = [f"x{index}" for index in range(experiment.space.dimension)]
    bounds = dict.fromkeys(names, (0.0, 1.0))
    if settings == "semi-parametric":
        bounds["x0"] = (-SEMI_PARAMETRIC_BOUND, SEMI_PARAMETRIC_BOUND)
    parameters = "".join(
        f"[{name}]\npar_type = continuous\nlower_bound = {low}\nupper_bound = {high}\n"
        for name, (low, high) in bounds.items()
    )
    model = Template(SETTINGS[settings]).substitute(
        guess_rate=experiment.guess_rate, rating_levels=experiment.rating_levels
    )
    return f"""
[common]
parnames = [{", ".join(names)}]
stimuli_per_trial = {2 if experiment.layout.is_comparison else 1}
outcome_types = [{OUTCOME_TYPES.get(experiment.task, "binary")}]
strategy_names = [opening, adaptive]
[GlobalMI]
target = {experiment.target_probability}
{parameters}
[opening]
generator = SobolGenerator
min_total_tells = {initial_trials}
min_total_outcome_occurrences = 0
[adaptive]
generator = OptimizeAcqfGenerator
min_total_tells = 100000
{model.strip()}
"""


@contextmanager
def start_aepsych(python: Path) -> Iterator[Callable[..., Any]]:
    """Yields `call(method, **arguments)`, for the methods of `aepsych_driver.Driver`."""
    command = [python.absolute(), "-E", "-P", Path(__file__).with_name("aepsych_driver.py").resolve()]
    # AEPsych writes a log directory wherever it is started.
    with (
        TemporaryDirectory() as directory,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=directory) as process,
    ):

        def call(method: str, **arguments: object) -> Any:
            print(json.dumps([method, arguments]), file=process.stdin, flush=True)
            if not (reply := process.stdout.readline()):
                raise RuntimeError(f"AEPsych stopped during {method}; its error is above")
            return json.loads(reply)

        yield call

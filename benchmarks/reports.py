"""The CPU time of figures, reports and `compare`, beside that of another checkout of rtgp.

python -m benchmarks.reports --baseline ../rtgp-0.1.0 [--repeats 3] [--cases ...] [--jobs ...]

Each checkout runs this file in a process of its own, on the same simulated tables, through the public API only.
"""

import argparse
import io
import json
import os
import resource
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import rtgp
from rtgp.figures.report import write_report
from rtgp.figures.summary import summarize

CASES = {
    "1-D": ("yes_no", 1, 200),
    "2-D": ("yes_no", 2, 200),
    "6-D": ("forced_choice", 6, 1000),
    "pairs": ("pair", 3, 200),
}
"""The task, the number of parameters and the number of trials."""


def simulate_case(task: str, dimension: int, trial_count: int) -> tuple[dict[str, Any], pd.DataFrame]:
    rng, names = np.random.default_rng(0), [f"x{index}" for index in range(dimension)]
    first, second = rng.random((2, trial_count, dimension))
    settings: dict[str, Any] = {"task": task, "parameters": {name: {"low": 0, "high": 1} for name in names}}
    if task == "pair":
        probability = expit(8 * (np.square(second - 0.6) - np.square(first - 0.6)).sum(axis=1))
        table = pd.DataFrame(np.hstack([first, second]), columns=[f"{name}_{slot}" for slot in "ab" for name in names])
        table["choice"] = np.where(rng.random(trial_count) < probability, "a", "b")
    else:
        chance = 0.5 * (task == "forced_choice")
        probability = chance + (1 - chance) * expit(12 * (first[:, 0] - 0.4) - np.sin(3 * first[:, 1:]).sum(axis=1))
        table = pd.DataFrame(first, columns=names).assign(choice=rng.binomial(1, probability))
        settings["goal"] = {"intensity": names[0]}
    return settings, table.assign(rt_s=0.3 + rng.lognormal(-1 + 3 * probability * (1 - probability), 0.4))


def measure_cpu_s(function: Callable[[], object]) -> float:
    """Of this process and its children."""

    def read_clock_s() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    started_s = read_clock_s()
    function()
    return read_clock_s() - started_s


def measure_job(job: str, case: str, directory: Path) -> float:
    """`figure` and `report` start from a new fit, so they include its sampling. `command` includes the imports."""
    settings, table = simulate_case(*CASES[case])
    experiment, report_path = rtgp.Experiment.model_validate(settings), directory / "report.html"
    if job == "fit":
        return measure_cpu_s(lambda: rtgp.fit(experiment, table))
    if job == "compare":
        return measure_cpu_s(lambda: rtgp.compare(experiment, table, ["choice", "chronometric", "wiener", "auto"]))
    if job == "command":
        (experiment_path := directory / "experiment.json").write_text(json.dumps(settings), encoding="utf-8")
        table.to_csv(table_path := directory / "trials.csv", index=False)
        project = tomllib.loads((Path(rtgp.__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
        code = f"import pkgutil; pkgutil.resolve_name({project['project']['scripts']['rtgp']!r})()"
        command = [sys.executable, "-Pc", code, "fit", table_path, "--experiment", experiment_path, "-o", report_path]
        return measure_cpu_s(lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True))
    model = rtgp.fit(experiment, table)
    if job == "figure":
        return measure_cpu_s(lambda: model.plot().savefig(io.BytesIO(), format="png"))
    return measure_cpu_s(lambda: write_report(report_path, {"": summarize(model)}))


def main() -> None:
    jobs = ["fit", "figure", "report", "command", "compare"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="a checkout; without it, print this process's times as JSON")
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--jobs", nargs="*", choices=jobs, default=jobs)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.baseline is None:
        with TemporaryDirectory() as directory:
            settings, table = simulate_case("yes_no", 1, 5)
            summarize(rtgp.fit(rtgp.Experiment.model_validate(settings), table))  # loads the fonts and the modules
            times_s = {
                f"{job}, {case}": np.median([measure_job(job, case, Path(directory)) for _ in range(options.repeats)])
                for job in options.jobs
                for case in options.cases
            }
        print(json.dumps(times_s))
        return
    arguments = ["--repeats", str(options.repeats), "--cases", *options.cases, "--jobs", *options.jobs]
    table = pd.DataFrame()
    for name, root in {"baseline_s": options.baseline, "current_s": Path(__file__).parents[1]}.items():
        search_path = os.pathsep.join(str(root.resolve() / each) for each in ("", "server", "migrations"))
        environment = os.environ | {"PYTHONPATH": search_path, "OMP_NUM_THREADS": "1"}
        output = subprocess.check_output([sys.executable, "-P", __file__, *arguments], env=environment)
        table[name] = pd.Series(json.loads(output))
    print(table.assign(ratio=table.baseline_s / table.current_s).round(2).to_string())


if __name__ == "__main__":
    main()

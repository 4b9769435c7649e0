"""Time everything that a user calls, through Python, HTTP and the command line, on one core, with peak memory.

    python -m benchmarks.speed                    # a sample that covers every study, size and model
    python -m benchmarks.speed --full             # every combination
    python -m benchmarks.speed --trials 6000 --parameters 8 --interface http --operation wait estimate
    python -m benchmarks.speed --psignifit        # only a 1-D fit of choices, beside psignifit's

A filter selects from the sample, or with --full from every combination. Inputs are random plausible participants.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pandas as pd
import psignifit
import psutil
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import rtgp
from benchmarks import RESULTS
from benchmarks.calibration.curves import simulate_constant_trials
from benchmarks.calibration.observers import CELLS, CurveObserver
from benchmarks.problems import create_unit_cube
from benchmarks.stopwatch import (
    Wait,
    get_peak_mb,
    simulate_answered_trials,
    start_session,
    time_action,
    time_http_wait,
    use_one_core,
    wait_for_model_trials,
)
from rtgp.design.model_traits import MODEL_TRAITS
from rtgp.figures.style import to_png
from rtgp.planning.observers import Observer
from rtgp.planning.synthetic_functions import RandomLatentFunction
from rtgp.session.propose import warm_up_worker
from tests.support.servers import LiveServer

STUDIES = [
    f"{task}/{goal}"
    for goal in ("threshold", "optimum", "explore")
    for task in ("yes_no", "forced_choice", "pair")
    if (task, goal) != ("pair", "threshold")
] + ["best_of/optimum", "rating/optimum", "continuous/optimum", "confidence/threshold", "ties/optimum"]
TASK_SETTINGS = {
    "best_of": {"option_count": 4},
    "rating": {"rating_levels": 7},
    "confidence": {"task": "yes_no", "confidence_levels": 5},
    "ties": {"task": "pair", "allow_ties": True},
}
PARAMETERS, TRIALS, INTERFACES = (1, 3, 8), (20, 200, 1000, 6000), ("python", "http", "cli")
OPERATIONS = ("start-up", "import", "fit", "wait", "predict", "estimate", "figures", "compare", "export", "replay")
PREREQUISITES = ("import", "fit")
WAITS, STIMULI = 3, 1000
RTGP = (sys.executable, "-m", "rtgp_cli")

Operations = Iterator[tuple[str, Callable[[], object]]]


class Cell(NamedTuple):
    interface: str
    study: str = STUDIES[0]
    parameters: int = 3
    trials: int = 200
    model: str = "auto"


class Peak(NamedTuple):
    """The memory of a process that has ended."""

    mb: float


def list_cells(full: bool) -> list[Cell]:
    sizes = list(itertools.product(TRIALS, PARAMETERS))
    if full:
        chosen = [Cell(way, study, d, n) for way in INTERFACES for study in STUDIES for n, d in sizes]
    else:
        rotation = [(study, d, n) for study, (n, d) in zip(itertools.cycle(STUDIES), sizes)]
        chosen = [Cell(way, *each) for way in ("python", "http") for each in [*zip(STUDIES), *rotation]]
        chosen += [Cell("cli"), Cell("cli", "pair/optimum", 1, 20), Cell("cli", parameters=8, trials=6000)]
    others = [Cell(way, model=model) for way in (INTERFACES if full else ["python"]) for model in list(MODEL_TRAITS)]
    return list(dict.fromkeys(chosen + others))


class Inputs:
    """A simulated participant's finished trials, in each form that an interface takes."""

    def __init__(self, cell: Cell, seed: int, directory: Path) -> None:
        task, goal = cell.study.split("/")
        self.experiment = experiment = rtgp.Experiment(
            **{"task": task, **TASK_SETTINGS.get(task, {})},
            model=cell.model,
            parameters=create_unit_cube(cell.parameters),
            goal={"kind": goal},
            stop={"max_trials": 50_000},
        )
        self.observer = Observer(experiment, RandomLatentFunction(experiment, seed), seed, "collapsing")
        self.trials = simulate_answered_trials(self.observer, cell.trials, seed)
        self.stimuli = [trial["stimulus"] for trial in simulate_answered_trials(self.observer, STIMULI, seed + 1)]
        self.table = pd.DataFrame(
            experiment.layout.flatten_stimulus(trial["stimulus"]) | trial for trial in self.trials
        ).drop(columns="stimulus")
        has_choices = experiment.response_type.field_name == "choice"
        self.compared_models = sorted({cell.model, "choice"} if has_choices else {cell.model})
        self.directory, self.csv, self.json = directory, directory / "trials.csv", directory / "study.json"
        self.table.to_csv(self.csv, index=False)
        self.json.write_text(experiment.model_dump_json(exclude_defaults=True))


def list_python_operations(inputs: Inputs, _: LiveServer) -> Operations:
    experiment, session = inputs.experiment, rtgp.Session(inputs.experiment, seed=0)
    model = cache(lambda: rtgp.fit(experiment, inputs.table))
    yield "import", lambda: session.add(rtgp.read_trials(inputs.csv, task=experiment.task))
    yield "fit", model
    yield "predict", lambda: model().predict(inputs.stimuli)
    yield "estimate", lambda: model().estimate()
    yield "figures", lambda: to_png(model().plot())
    yield "export", lambda: session.trials.to_csv(inputs.directory / "export.csv")
    yield "compare", lambda: rtgp.compare(experiment, inputs.table, inputs.compared_models)

    def wait() -> Wait:
        response, started = inputs.observer.respond(session.ask().stimulus), time.perf_counter()
        session.tell(**response)
        session.ask()
        return Wait(time.perf_counter() - started, fallback=False)

    yield from [("wait", wait)] * WAITS


def list_http_operations(inputs: Inputs, server: LiveServer) -> Operations:
    client = server.client()
    _, session = start_session(client, inputs.observer)
    yield "import", lambda: session.add_trials(inputs.trials)
    yield "fit", lambda: wait_for_model_trials(session, inputs.observer)
    yield from [("wait", lambda: time_http_wait(session, inputs.observer, viewing_s=0.5))] * WAITS
    yield "predict", lambda: session.predict(inputs.stimuli)
    yield "estimate", session.estimate
    yield "figures", lambda: client.send("GET", f"/v1/dashboard/sessions/{session.id}/results")
    yield "export", lambda: client.send("GET", f"/v1/sessions/{session.id}/trials.csv")


def list_cli_operations(inputs: Inputs, server: LiveServer) -> Operations:
    def command(*arguments: object) -> Callable[[], Peak]:
        return partial(run_command, [*RTGP, *map(str, arguments)], inputs.directory, server.environment)

    _, session = start_session(server.client(), inputs.observer)
    yield "import", command("import", inputs.csv, "--into", session.id)
    yield "export", command("export", "--session", session.id, "--out", "export.csv")
    yield "figures", command("fit", inputs.csv, "--experiment", inputs.json)
    models = ",".join(inputs.compared_models)
    yield "compare", command("compare", inputs.csv, "--experiment", inputs.json, "--model", models)
    wait_for_model_trials(session, inputs.observer)
    for _ in range(WAITS):
        time_http_wait(session, inputs.observer, viewing_s=0)
    yield "replay", command("replay", "--session", session.id)


THROUGH = {"python": list_python_operations, "http": list_http_operations, "cli": list_cli_operations}


def run_command(command: list[str], directory: Path, environment: dict[str, str] | None = None) -> Peak:
    """Run a command. Its peak is read while it lives, since the one reported at exit includes its parent's."""
    with (directory / "output.txt").open("w") as output:
        process, peak = subprocess.Popen(command, cwd=directory, env=environment, stdout=output, stderr=output), 0.0
        while process.poll() is None:
            peak = max(peak, get_peak_mb(process.pid))
            time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{(directory / 'output.txt').read_text()}")
    return Peak(peak)


def measure_action(action: Callable[[], object], server: LiveServer | None = None) -> dict[str, float]:
    """Seconds, CPU seconds, and the peak memory of the largest process that does the work."""

    def list_processes() -> list[psutil.Process]:
        return [psutil.Process(server.process.pid), *server.descendants()] if server else [psutil.Process()]

    def cpu_s() -> float:
        return sum(sum(process.cpu_times()[:4]) for process in list_processes())

    for process in list_processes():
        with suppress(OSError):
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
    cpu_before_s, started = cpu_s(), time.perf_counter()
    result = action()
    elapsed_s = time.perf_counter() - started
    return {
        "seconds": result.seconds if isinstance(result, Wait) else elapsed_s,
        "cpu_s": cpu_s() - cpu_before_s,
        "peak_mb": result.mb if isinstance(result, Peak) else max(get_peak_mb(each.pid) for each in list_processes()),
    }


def measure_cell(cell: Cell, operations: list[str], seed: int, server: LiveServer) -> Iterator[dict]:
    with tempfile.TemporaryDirectory() as directory:
        for operation, action in THROUGH[cell.interface](Inputs(cell, seed, Path(directory)), server):
            if operation in operations:
                measured = measure_action(action, server if cell.interface == "http" else None)
                yield {**cell._asdict(), "operation": operation, **measured}
            elif operation in PREREQUISITES:
                action()


def time_start_up(server: LiveServer) -> list[dict]:
    session = [sys.executable, "-c", "import os, rtgp; rtgp.Session; os._exit(0)"]
    actions = {
        "python": partial(run_command, session, server.directory),
        "cli": partial(run_command, [*RTGP, "--help"], server.directory),
    }
    actions["http"] = lambda: Peak(max(get_peak_mb(each.pid) for each in server.start().descendants()))
    return [{"interface": name, "operation": "start-up", **measure_action(action)} for name, action in actions.items()]


def time_curve_fits(seed: int) -> str:
    """A fit and its threshold's interval, from choices at constant stimuli."""
    observer = CurveObserver(CELLS["normal"], seed)
    table = simulate_constant_trials(observer).drop(columns="rt_s")
    experiment = rtgp.Experiment.model_validate(observer.cell.create_settings(len(table)))
    counts = table.groupby("level")["choice"].agg(["sum", "size"]).reset_index().to_numpy()
    ours_s = median(time_action(lambda: rtgp.fit(experiment, table).estimate()) for _ in range(3))
    theirs_s = time_action(lambda: psignifit.psignifit(counts, experiment_type="yes/no"))
    return f"rtgp takes {ours_s:.2f} s and psignifit {theirs_s:.2f} s: {theirs_s / ours_s:.1f} times as long."


def print_report(table: pd.DataFrame) -> None:
    starts = table["operation"] == "start-up"
    print(f"Start-up\n{table.loc[starts, ['interface', 'seconds', 'peak_mb']].round(2).to_string(index=False)}")
    for interface, rows in table[~starts].groupby("interface", sort=False):
        by_cell = ["model", "trials", "parameters", "study"]
        rows = rows.astype({"trials": int, "parameters": int})
        wide = rows.pivot_table("seconds", by_cell, "operation", "median")
        wide = wide[[name for name in OPERATIONS if name in wide]].round(3)
        wide["peak_mb"] = rows.groupby(by_cell)["peak_mb"].max().round()
        print(f"\nSeconds through {interface}\n{wide.reset_index().to_string(index=False, na_rep='')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--psignifit", action="store_true")
    for name, choices in zip(Cell._fields, (INTERFACES, STUDIES, PARAMETERS, TRIALS, list(MODEL_TRAITS)), strict=True):
        parser.add_argument(f"--{name}", nargs="+", type=type(choices[0]), choices=choices, default=choices)
    parser.add_argument("--operation", nargs="+", choices=OPERATIONS, default=OPERATIONS)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    chosen = [cell for cell in list_cells(given.full) if all(v in vars(given)[k] for k, v in cell._asdict().items())]
    if not chosen:
        parser.error("nothing matches these filters; --full has more to choose from")

    use_one_core()
    if given.psignifit:
        with threadpool_limits(1):
            print(time_curve_fits(given.seed))
        return
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as directory, threadpool_limits(1):
        server = LiveServer(Path(directory), workers=None)
        rows = time_start_up(server)
        try:
            warm_up_worker()
            for cell in tqdm(chosen, unit="cell"):
                rows += measure_cell(cell, given.operation, given.seed, server)
        finally:
            server.stop()
            RESULTS.mkdir(exist_ok=True)
            pd.DataFrame(rows).to_csv(RESULTS / "speed.csv", index=False)
    print_report(pd.DataFrame(rows))
    print(f"\n{len(chosen)} cells took {(time.perf_counter() - started) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()

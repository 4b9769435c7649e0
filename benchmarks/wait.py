"""The wait between trials over HTTP with defaults, beside AEPsych in process, each in turn on the same one core.

    python -m benchmarks.wait --aepsych AEPSYCH_ENV/bin/python

It also times the floor and start-up. Run it on an idle machine.
"""

import argparse
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from benchmarks import RESULTS
from benchmarks.peers.aepsych_process import create_configuration, start_aepsych
from benchmarks.problems import PROBLEMS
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
from tests.support.servers import LiveServer

MODELS = 3
"""The members of `auto`."""


class Case(NamedTuple):
    problem: str
    trials: int
    """The middle of the timed stretch; the trials before it are imported."""
    timed: int
    sessions: int = 1
    viewing_s: float = 0.5


# In order of size, since a worker's peak memory only rises.
OURS = {
    "3-D pairs, 50": Case("ridge", 50, timed=20, sessions=2),
    "3-D pairs, 50, no viewing": Case("ridge", 50, timed=20, sessions=2, viewing_s=0),
    "6-D, 200": Case("hartmann", 200, timed=24, sessions=2),
    "6-D, 200, no viewing": Case("hartmann", 200, timed=24, viewing_s=0),
    "6-D, 5,000": Case("hartmann", 5000, timed=40),
    "6-D, 5,000, no viewing": Case("hartmann", 5000, timed=24, viewing_s=0),
}
# 20 trials are one full cycle of cold and warm fits under the speed settings.
THEIRS = {"speed": Case("hartmann", 200, timed=20), "pairs": Case("ridge", 50, timed=5)}


def time_ours(server: LiveServer, case: Case) -> dict[str, float]:
    waits, late = [], 0
    for seed in range(case.sessions):
        observer = PROBLEMS[case.problem].observer(seed)
        _, session = start_session(server.client(), observer, seed)
        session.add_trials(simulate_answered_trials(observer, case.trials - case.timed // 2, seed))
        late += wait_for_model_trials(session, observer)
        waits += [time_http_wait(session, observer, case.viewing_s) for _ in range(case.timed)]
    worker_mb = max(get_peak_mb(worker.pid) for worker in server.get_proposal_workers())
    return {**summarize_waits(waits), "fallbacks_after_import": late, "worker_mb": worker_mb}


def time_theirs(call: Callable[..., Any], settings: str, case: Case) -> dict[str, float]:
    observer = PROBLEMS[case.problem].observer(0)
    experiment, space = observer.experiment, observer.experiment.space
    earlier = simulate_answered_trials(observer, case.trials - case.timed // 2)
    call(
        "start",
        config=create_configuration(experiment, settings, len(earlier)),
        paired=experiment.layout.is_comparison,
        seed=0,
    )
    points = space.encode([trial["stimulus"] for trial in earlier]).tolist()
    call("tell", points=points, choices=[trial["choice"] in (1, "a") for trial in earlier])
    point, waits = call("ask"), []
    for _ in range(case.timed):
        choice = observer.respond(space.decode(np.array(point)))["choice"] in (1, "a")
        point, waited_s = call("tell_and_ask", point=point, choice=choice)
        waits.append(Wait(waited_s, fallback=False))
    return summarize_waits(waits)


def summarize_waits(waits: list[Wait]) -> dict[str, float]:
    waits_s, fallbacks = zip(*waits, strict=True)
    median_ms, p99_ms = 1000 * np.quantile(waits_s, [0.5, 0.99])
    return {
        "waits": len(waits),
        "median_ms": median_ms,
        "p99_ms": p99_ms,
        "p99_over_median": p99_ms / median_ms,
        "fallback_share": np.mean(fallbacks),
    }


def time_floor_ms(directory: Path, trials: int) -> float:
    """One committed write, plus a dense Cholesky and solve of this size for each model."""
    matrix, vector = np.eye(trials) + 1, np.ones(trials)
    solve_s = min(
        time_action(lambda: cho_solve(cho_factor(matrix, check_finite=False), vector, check_finite=False))
        for _ in range(1 + 2000 // trials)
    )
    with closing(sqlite3.connect(directory / "floor.db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE IF NOT EXISTS t (x)")
        write_s = median(time_action(lambda: database.execute("INSERT INTO t VALUES (1)")) for _ in range(21))
    return 1000 * (write_s + MODELS * solve_s)


def time_start_up(directory: Path, repeats: int) -> str:
    botorch_s, ready_s = [], []
    for _ in range(repeats):
        # Up to the end of the import, without the interpreter's slow exit.
        command = [sys.executable, "-c", "import botorch, os; os._exit(0)"]
        botorch_s.append(time_action(lambda command=command: subprocess.run(command, check=True)))
        server = LiveServer(Path(tempfile.mkdtemp(dir=directory)), workers=None)
        try:
            ready_s.append(time_action(lambda server=server: server.start().client().request("GET", "/healthz")))
        finally:
            server.stop()
    command = [sys.executable, "-X", "importtime", "-m", "rtgp_cli", "--help"]
    imports = subprocess.run(command, check=True, capture_output=True, text=True).stderr.split()
    return (
        f"The server is ready in {median(ready_s):.2f} s and BoTorch imports in {median(botorch_s):.2f} s: "
        f"{median(ready_s) / median(botorch_s):.2f} times as long.\n"
        f"rtgp --help {'imports' if 'torch' in imports else 'does not import'} torch."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--aepsych", type=Path, help="the Python of an environment with aepsych==0.8.0")
    parser.add_argument("--only", default="", help="a regular expression for the cases to run, such as 200 or pairs")
    parser.add_argument("--timed", type=int, help="time this many waits of one session in each case, for a quick look")
    given = parser.parse_args()
    use_one_core()
    shorter = {"timed": given.timed, "sessions": 1} if given.timed else {}
    ours = {name: case._replace(**shorter) for name, case in OURS.items() if re.search(given.only, name)}
    if not ours:
        parser.error(f"--only matches none of {list(OURS)}")

    rows, peer_ms = {}, {}
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        directory = Path(scratch)
        floors = {trials: time_floor_ms(directory, trials) for trials in {case.trials for case in ours.values()}}
        with LiveServer(directory, workers=None) as server:
            for name, case in tqdm(ours.items(), desc="rtgp", unit="case"):
                rows[name] = {**time_ours(server, case), "floor_ms": floors[case.trials]}
        if given.aepsych:
            problems = {case.problem for case in ours.values()}
            theirs = {name: case._replace(**shorter) for name, case in THEIRS.items() if case.problem in problems}
            with start_aepsych(given.aepsych) as call:
                for settings, case in tqdm(theirs.items(), desc="AEPsych", unit="case"):
                    row = rows[f"AEPsych, {settings}, {case.trials}"] = time_theirs(call, settings, case)
                    peer_ms[case.problem] = row["median_ms"]
            for name, case in ours.items():
                rows[name]["times_shorter"] = peer_ms[case.problem] / rows[name]["median_ms"]
        start_up = time_start_up(directory, repeats=1 if given.timed or given.only else 3)

    table = pd.DataFrame.from_dict(rows, orient="index").round(2)
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / "wait.csv", index_label="case")
    print(f"{table.to_string(na_rep='')}\n\n{start_up}")


if __name__ == "__main__":
    main()

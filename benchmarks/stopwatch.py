"""What the speed benchmarks share. Affinity and peak memory need Linux."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from scipy.stats import qmc

from rtgp.planning.observers import Observer
from rtgp_client import Client, Session


class Wait(NamedTuple):
    seconds: float
    fallback: bool


def use_one_core() -> None:
    """For this process and all that it starts: client, server and workers then share one core."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["OMP_NUM_THREADS"] = "1"


def time_action(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def get_peak_mb(pid: int) -> float:
    """The most resident memory that the process has held, shared pages included; 0 once it has exited."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0.0


def simulate_answered_trials(observer: Observer, count: int, seed: int = 0) -> list[dict]:
    """Responses to space-filling stimuli, which are all distinct and so the costliest kind to fit."""
    space = observer.experiment.space
    points = qmc.Halton(space.dimension * space.layout.slot_count, rng=seed).random(count)
    return [{"stimulus": stimulus, **observer.respond(stimulus)} for stimulus in map(space.decode, points)]


def start_session(client: Client, observer: Observer, seed: int = 0) -> tuple[str, Session]:
    """A new experiment's id and its one session, with every default but the limit on trials."""
    settings = observer.experiment.model_dump(mode="json", exclude_defaults=True)
    created = client.create_experiment({**settings, "stop": {"max_trials": 50_000}})
    return created["id"], client.start_session(created["id"], "simulated", seed=seed)


def time_http_wait(session: Session, observer: Observer, viewing_s: float) -> Wait:
    """Look at the pending trial, then time from sending the response to holding the next trial."""
    trial = session.next()
    response = observer.respond(trial["stimulus"])
    time.sleep(viewing_s)
    started = time.perf_counter()
    trial = session.next(index=trial["index"], response=response)
    waited_s = time.perf_counter() - started
    if trial["source"] == "model" and trial["trials_seen"] != trial["index"]:
        raise RuntimeError(f"trial {trial['index']} had seen only {trial['trials_seen']} responses")
    return Wait(waited_s, trial["source"] == "fallback")


def wait_for_model_trials(session: Session, observer: Observer) -> int:
    """Get past the cold fit that follows an import. Returns how many fallback trials it caused."""
    fallbacks, late = 0, session.next()["source"] == "fallback"
    while late:
        fallbacks += 1
        if fallbacks > 120:
            raise RuntimeError("the model never caught up with the import")
        late = time_http_wait(session, observer, 0.5).fallback
    return fallbacks

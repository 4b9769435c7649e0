"""Simulated participants against servers that this script starts on loopback. Each part stops by itself.

python -m benchmarks.load {crowd,accuracy,memory,kills}
"""

import argparse
import itertools
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from tqdm import tqdm, trange

from benchmarks.crowd import compare_accuracy, run_crowd
from tests.support.scripted_participants import Participant, audit_responses, create_plane_experiment
from tests.support.servers import LiveServer, Postgres, Proxy
lazy from rtgp.session.log import SessionLog
lazy from rtgp.session.replay import replay

DEFAULT_SIZES = {"crowd": (200, 40), "accuracy": (200, 0), "memory": (1000, 13), "kills": (6, 20)}
"""The numbers of participants, and of trials in each session."""


def measure_memory(server: LiveServer, sessions: int, trials: int, idle_s: float = 20) -> None:
    experiment = server.client().create_experiment(create_plane_experiment(trials))
    processes = [psutil.Process(server.process.pid), *server.descendants()]
    with ThreadPoolExecutor(4) as threads:
        runs = threads.map(Participant.run, (Participant(server.url, experiment, seed) for seed in range(sessions)))
        for finished, _ in enumerate(tqdm(runs, total=sessions, unit="session"), start=1):
            if finished % max(1, sessions // 10) == 0:
                # PSS counts once the pages that forked workers share.
                sizes = [process.memory_full_info().pss / 2**20 for process in processes]
                tqdm.write(f"{finished} sessions: {sum(sizes):.0f} MB in all, {sizes[0]:.0f} MB in the web process")
    time.sleep(2)
    before = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(idle_s)
    used_s = sum(sum(process.cpu_times()[:2]) for process in processes) - before
    print(f"idle: {used_s:.2f} s of CPU in {idle_s:g} s")


def run_kill_test(directory: Path, kills: int, size: int, trials: int, caddy: str) -> None:
    """Each round kills a replica with SIGKILL and restarts it. Some also kill a worker, or crash Postgres."""
    rng, seeds, stop_event = random.Random(0), itertools.count(), threading.Event()
    crowd: list[Participant] = []
    faults = Counter[str]()

    def run_sessions() -> None:
        while not stop_event.is_set():
            crowd.append(participant := Participant(proxy.url, experiment, next(seeds), period_s=0.5))
            participant.run()

    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        database = postgres.create_database()
        replicas = [stack.enter_context(LiveServer(directory, database)) for _ in range(2)]
        proxy = stack.enter_context(Proxy(directory, [each.url for each in replicas], caddy))
        experiment = replicas[0].client().create_experiment(create_plane_experiment(trials))
        with ThreadPoolExecutor(size) as threads:
            runs = [threads.submit(run_sessions) for _ in range(size)]
            try:
                for _ in trange(kills, unit="kill"):
                    time.sleep(rng.uniform(0, 1))
                    victim, other = rng.sample(replicas, 2)
                    victim.kill()
                    extra = rng.choices(["none", "worker", "postgres"], [6, 3, 1])[0]
                    if extra == "worker":
                        with suppress(psutil.NoSuchProcess):
                            other.get_proposal_workers()[0].kill()
                    elif extra == "postgres":
                        postgres.stop()
                        postgres.start()
                    faults.update({"replica", extra} - {"none"})
                    victim.start()
            finally:
                stop_event.set()
        for run in runs:
            run.result()
        researcher = replicas[0].client()
        cut_off = (directory / "proxy.log").read_text().count('"status": 502')
        print(f"killed: {dict(faults)}; requests cut off: {cut_off}")
        print(f"{len(crowd)} sessions: {audit_responses(researcher, crowd)}")
        print(f"sources: {dict(Counter(source for each in crowd for source, _ in each.waits))}")
        logs = [researcher.send("GET", f"/v1/sessions/{each.session_id}/log") for each in crowd]
    results = [replay(SessionLog.model_validate_json(log)) for log in tqdm(logs, desc="replay")]
    print(f"replayed identically: {sum(result.identical == trials for result in results)} of {len(results)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=DEFAULT_SIZES)
    parser.add_argument("--participants", type=int, help="default: 200, but 1000 for memory and 6 for kills")
    parser.add_argument("--trials", type=int, help="in each session; default: 40, but 13 for memory and 20 for kills")
    parser.add_argument("--period-s", type=float, default=2.0, help="between a participant's responses in a crowd")
    parser.add_argument("--logs", type=Path, help="the file of session logs that crowd writes and accuracy reads")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--postgres", action="store_true", help="instead of SQLite; kills always uses it")
    parser.add_argument("--replicas", type=int, default=1, help="for crowd; several have one worker each")
    parser.add_argument("--caddy", default="caddy", help="the proxy's program")
    options = parser.parse_args()
    default_size, default_trials = DEFAULT_SIZES[options.part]
    size, trials = options.participants or default_size, options.trials or default_trials
    if options.part == "accuracy":
        return compare_accuracy(options.logs or parser.error("accuracy needs --logs"), size)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if options.part == "kills":
            return run_kill_test(directory, options.kills, size, trials, options.caddy)
        postgres = stack.enter_context(Postgres()) if options.postgres else None
        database, workers = postgres and postgres.create_database(), 1 if options.replicas > 1 else None
        servers = [stack.enter_context(LiveServer(directory, database, workers)) for _ in range(options.replicas)]
        if options.part == "memory":
            return measure_memory(servers[0], size, trials)
        logs = run_crowd(servers, postgres and postgres.get_pid(), size, trials, options.period_s)
    if options.logs:
        options.logs.write_text("".join(f"{log.model_dump_json()}\n" for log in logs))
    return None


if __name__ == "__main__":
    main()

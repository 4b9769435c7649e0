"""Many simulated participants at once: what they are served, what it costs, and how accurate their thresholds are."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from tqdm import tqdm

from rtgp.design.experiment import Experiment
from rtgp.planning.observers import Observer
from rtgp.session.log import SessionLog
from rtgp_client import Client
from tests.support.scripted_participants import Participant, audit_responses, create_plane_experiment
from tests.support.servers import LiveServer
lazy from rtgp.planning.scoring import Scorer
lazy from rtgp.session.history import History
lazy from rtgp.session.session import Session, fit_session_model


def create_observer(experiment: Experiment, seed: int) -> Observer:
    return Observer(experiment, lambda setting: 10 * (setting["x"] - 0.3 - 0.4 * setting["y"] ** 2), seed=seed)


@dataclass
class PacedParticipant(Participant):
    """Makes one request a trial. The time to view a stimulus is what the wait leaves of `period_s`."""

    replica_urls: Sequence[str] = ()
    """Each request goes to a random one, as it does behind the project's proxy."""

    def run(self) -> None:
        observer = create_observer(Experiment.model_validate(self.experiment["experiment"]), self.seed)
        time.sleep(self.delay_s)
        clients, body, rng = [Client(url) for url in self.replica_urls], None, random.Random(self.seed)
        session = clients[0].start_session(
            self.experiment["id"], f"p{self.seed}", self.experiment["join_token"], seed=self.seed
        )
        self.session_id, stimulus = session.id, None
        while True:
            client, sent_at = rng.choice(clients), time.monotonic()
            trial = client.request("POST", f"/v1/sessions/{session.id}/next", body, session.token, repeatable=True)
            if body:
                self.acknowledged[body["index"]] = {"stimulus": stimulus, **body["response"]}
            if trial["done"]:
                break
            self.waits.append((trial["source"], time.monotonic() - sent_at))
            stimulus = trial["stimulus"]
            body = {"index": trial["index"], "response": observer.respond(stimulus)}
            time.sleep(max(0.0, sent_at + self.period_s - time.monotonic()))
        for client in clients:
            client.close()


def read_cpu_times_s(servers: list[LiveServer], postgres_pid: int | None) -> dict[str, float]:
    groups = {
        "web": [psutil.Process(server.process.pid) for server in servers],
        "workers": [process for server in servers for process in server.descendants()],
        "load generator": [psutil.Process()],
    }
    if postgres_pid:
        groups["Postgres"] = [psutil.Process(postgres_pid), *psutil.Process(postgres_pid).children()]
    return {name: sum(sum(each.cpu_times()[:2]) for each in processes) for name, processes in groups.items()}


def run_crowd(
    servers: list[LiveServer], postgres_pid: int | None, size: int, trial_count: int, period_s: float
) -> list[SessionLog]:
    """Everyone joins within one period."""
    researcher = servers[0].client()
    experiment = researcher.create_experiment(create_plane_experiment(trial_count))
    initial_count = experiment["experiment"]["schedule"]["initial_trials"]
    delays_s = np.random.default_rng(0).uniform(0, period_s, size)
    urls = [server.url for server in servers]
    crowd = [
        PacedParticipant(urls[0], experiment, seed, period_s, delays_s[seed], replica_urls=urls) for seed in range(size)
    ]
    samples = []  # while everyone is past the space-filling trials, and nobody has finished
    with ThreadPoolExecutor(size) as threads, tqdm(total=size * trial_count, unit="trial") as progress:
        runs = [threads.submit(participant.run) for participant in crowd]
        while wait(runs, timeout=1).not_done:
            counts = [len(each.waits) for each in crowd]
            progress.update(sum(counts) - progress.n)
            if min(counts) > initial_count and not any(run.done() for run in runs):
                samples.append((time.monotonic(), sum(counts), read_cpu_times_s(servers, postgres_pid)))
    for run in runs:
        run.result()
    print(f"{size} participants: {audit_responses(researcher, crowd)}")
    logs = [
        SessionLog.model_validate_json(researcher.send("GET", f"/v1/sessions/{each.session_id}/log")) for each in crowd
    ]
    _print_trial_kinds(logs, initial_count)
    waits_ms = [1000 * wait_s for each in crowd for _, wait_s in each.waits[initial_count:]]
    print("wait: p50 {:.0f} ms, p99 {:.0f} ms, longest {:.0f} ms".format(*np.percentile(waits_ms, [50, 99, 100])))
    if len(samples) < 2:
        raise SystemExit(f"{trial_count} trials are too few to measure CPU time; raise --trials")
    (start_s, start_count, start_cpu_s), (end_s, end_count, end_cpu_s) = samples[0], samples[-1]
    costs_ms = {name: 1000 * (end_cpu_s[name] - start_cpu_s[name]) / (end_count - start_count) for name in end_cpu_s}
    costs = ", ".join(f"{name} {cost_ms:.1f}" for name, cost_ms in costs_ms.items())
    print(f"{(end_count - start_count) / (end_s - start_s):.1f} trials a second; CPU ms a trial: {costs}")
    return logs


def _print_trial_kinds(logs: list[SessionLog], initial_count: int) -> None:
    trials = [trial for log in logs for trial in log.trials[initial_count:]]
    kinds = Counter(trial.mode if trial.source == "model" else trial.source for trial in trials)
    adaptive_count = sum(trial.source == "model" and trial.trials_seen == trial.index for trial in trials)
    print(f"model-chosen, having seen the last response: {adaptive_count / len(trials):.2%} of {dict(kinds)}")


def compare_accuracy(log_file: Path, size: int) -> None:
    """Score the first `size` logs, and `Session` with the same seeds, which proposes what an idle server does."""
    errors = []
    for line in tqdm(log_file.read_text().splitlines()[:size], unit="session"):
        log = SessionLog.model_validate_json(line)
        observer, idle = create_observer(log.experiment, log.seed), Session(log.experiment, log.seed)
        for proposal in idle:
            idle.tell(**observer.respond(proposal.stimulus))
        served = [trial for each in log.trials if (trial := each.get_trial_at(len(log.trials)))]
        models = [fit_session_model(History(log.experiment, each, log.seed)) for each in (served, idle.history.trials)]
        errors.append(list(map(Scorer(observer).compute_error, models)))
    loaded_errors, idle_errors = np.array(errors).T
    ratio = loaded_errors.mean() / idle_errors.mean()
    standard_error = np.std(loaded_errors - ratio * idle_errors, ddof=1) / np.sqrt(len(errors)) / idle_errors.mean()
    print(f"threshold error: {loaded_errors.mean():.4f} under load, {idle_errors.mean():.4f} idle")
    print(f"ratio {ratio:.2f}, with a standard error of {standard_error:.2f}, over {len(errors)} sessions")

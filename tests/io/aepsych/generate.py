"""Write the SQL dumps in this directory, by sending simulated responses to AEPsych 0.8.0 in process.

Run it in a Python 3.11 environment with `aepsych==0.8.0 torch==2.8.0`. NAME.sql is the database, without AEPsych's
serialized objects, and NAME.json lists the valid trials that were sent. No socket is opened.
"""

import json
import os
import random
import sqlite3
from contextlib import chdir, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

DIRECTORY = Path(__file__).resolve().parent
CONFIG = """\
[common]
parnames = [{parameters}]
stimuli_per_trial = {stimulus_count}
outcome_types = [{outcome_type}]
strategy_names = [opening]

[metadata]
participant_id = {participant}

[level]
par_type = continuous
lower_bound = 0
upper_bound = 10

[size]
par_type = integer
lower_bound = 1
upper_bound = 9

[ear]
par_type = fixed
value = left

[opening]
generator = {generator}
min_asks = 40

[SobolGenerator]
seed = 1
"""


class Recorder:
    def __init__(self, database_path):
        from aepsych.server import AEPsychServer  # the import creates a log directory in the working directory

        self.server = AEPsychServer(database_path=database_path)
        self.random = random.Random(0)
        self.trials = []

    def send(self, message_type, message, **fields):
        return self.server.handle_request({"type": message_type, "message": message, **fields})

    def send_invalid(self, message_type, message):
        with suppress(Exception):
            self.send(message_type, message)

    def start_session(
        self, participant, stimulus_count=1, parameters="level, size", generator="SobolGenerator", outcome_type="binary"
    ):
        self.participant = participant
        self.send("setup", {"config_str": CONFIG.format(**locals())})

    def run_trials(self, trial_count, rt_in_extra_info=False, **fields):
        for _ in range(trial_count):
            stimulus = self.send("ask", "")["config"]
            level = stimulus["level"][0]
            # Outcome 1 of a pair means that the second stimulus won.
            utility = level[1] - level[0] if isinstance(level, list) else level - 5
            outcome = int(utility + self.random.gauss(0, 1) > 0)
            rt = round(self.random.uniform(0.3, 1.5), 3)
            message = {"config": stimulus, "outcome": outcome, **fields}
            if rt_in_extra_info:
                self.send("tell", message, extra_info={"responseTime": rt})
            else:
                self.send("tell", {**message, "rt": rt})
            self.trials.append({"participant": self.participant, **message, "rt": rt})


def record_single(recorder):
    for participant in ("p01", "007", "p01"):
        recorder.start_session(participant, parameters="level, size, ear")
        recorder.run_trials(4)


def record_pairwise(recorder):
    recorder.start_session("p01", stimulus_count=2)
    recorder.run_trials(10)


def record_extra_info(recorder):
    recorder.start_session("p01")
    recorder.run_trials(2, rt_in_extra_info=True)
    recorder.send_invalid("tell", {"config": {"level": [1.0], "size": [2]}})
    recorder.run_trials(2, rt_in_extra_info=True)


def record_invalid_tells(recorder):
    recorder.start_session("p01")
    recorder.run_trials(1, model_data=False)
    recorder.run_trials(2)
    stimulus = {"level": [1.0], "size": [2]}
    for message in (
        {"config": {"levle": [1.0], "size": [2]}, "outcome": 1},
        {"config": stimulus},
        {"config": stimulus, "outcome": "1"},
        {"config": stimulus, "outcome": 2},
        {"config": stimulus, "outcome": float("nan")},
        {"config": {**stimulus, "level": [float("nan")]}, "outcome": 1},
        {"config": {**stimulus, "level": [99.0]}, "outcome": 1},
        {"config": {**stimulus, "level": ["high"]}, "outcome": 1},
    ):
        recorder.send_invalid("tell", message)
    recorder.start_session("p02")
    recorder.run_trials(2)


def record_failed_setup(recorder):
    recorder.start_session("p01")
    recorder.run_trials(2)
    with suppress(Exception):
        recorder.start_session("failed", generator="MisspelledGenerator")
    for participant in ("p02", "p03"):
        recorder.start_session(participant)
        recorder.run_trials(2)


def record_batch(recorder):
    recorder.start_session("p01")
    recorder.run_trials(1)
    recorder.send_invalid("tell", {"config": {"level": [1.0, 2.0, 3.0], "size": [4, 5, 6]}, "outcome": [0, 0, 1]})
    recorder.send_invalid("tell", {"config": {"level": 7.0, "size": 8}, "outcome": 1})
    recorder.send_invalid("tell", {"config": {"level": [8.0], "size": [8]}, "outcome": {"outcome_1": 1}})
    recorder.run_trials(1)


def record_scales(recorder):
    for outcome_type, outcomes in (("ordinal", [0, 4, 2]), ("continuous", [-1.5, 0, 12.25])):
        recorder.start_session(outcome_type, outcome_type=outcome_type)
        for outcome in outcomes:
            message = {"config": recorder.send("ask", "")["config"], "outcome": outcome}
            recorder.send("tell", message)
            recorder.trials.append({"participant": recorder.participant, **message})


def dump_database(database_path):
    with closing(sqlite3.connect(database_path)) as connection:
        connection.execute("UPDATE config_data SET config = NULL")
        connection.execute("UPDATE strat_data SET strat = NULL")
        return "\n".join(connection.iterdump()) + "\n"


if __name__ == "__main__":
    for record in (
        record_single,
        record_pairwise,
        record_extra_info,
        record_invalid_tells,
        record_failed_setup,
        record_batch,
        record_scales,
    ):
        name = record.__name__.removeprefix("record_")
        with TemporaryDirectory() as directory, chdir(directory):
            database_path = os.fspath(Path(directory, "recorded.db"))
            recorder = Recorder(database_path)
            record(recorder)
            (DIRECTORY / f"{name}.sql").write_text(dump_database(database_path))
        (DIRECTORY / f"{name}.json").write_text("[\n" + ",\n".join(map(json.dumps, recorder.trials)) + "\n]\n")

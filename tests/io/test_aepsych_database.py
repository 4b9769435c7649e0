"""The databases were written by AEPsych 0.8.0, from simulated responses: see aepsych/generate.py."""

import json
import os
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtgp import read_trials
from rtgp.io.aepsych.pickles import decode_plain_pickle
from rtgp.io.errors import TrialFileError
from rtgp.io.options import ReadOptions
from rtgp.io.study import read_study
from rtgp_cli import main

RECORDINGS = Path(__file__).with_name("aepsych")
RT = {"rt": "rt", "rt_unit": "s"}
WITHOUT_SETUPS = "DELETE FROM replay_data WHERE message_type = 'setup';"
WITHOUT_TRIAL_TABLES = "DROP TABLE raw_data; DROP TABLE param_data; DROP TABLE outcome_data;"


@pytest.fixture
def load_recording(tmp_path):
    def load_recording(name, script=""):
        path = tmp_path / f"{name} #1.db"
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript((RECORDINGS / f"{name}.sql").read_text() + script)
        return path, json.loads((RECORDINGS / f"{name}.json").read_text())

    return load_recording


def assert_has_trials(table, sent):
    expected = [
        [trial["participant"], *trial["config"]["level"], *trial["config"]["size"], trial["outcome"], trial["rt"]]
        for trial in sent
    ]
    assert table[["participant", "level", "size", "choice", "rt_s"]].to_numpy().tolist() == expected


@pytest.mark.parametrize("script", ["", WITHOUT_SETUPS, WITHOUT_TRIAL_TABLES])
def test_single_stimuli_are_exactly_those_sent(load_recording, script):
    path, sent = load_recording("single", script)
    content = path.read_bytes()
    table = read_trials(path, **RT)
    assert_has_trials(table, sent)
    assert list(table.session) == [1] * 4 + [2] * 4 + [3] * 4
    assert path.read_bytes() == content
    assert list(read_study([path], ReadOptions(**RT)).experiment.parameters) == ["level", "size"]


@pytest.mark.parametrize("script", ["", WITHOUT_SETUPS, WITHOUT_TRIAL_TABLES])
def test_pairs_are_exactly_those_sent_and_outcome_0_is_side_a(load_recording, script):
    path, sent = load_recording("pairwise", script)
    (trials,) = read_study([path], ReadOptions(**RT)).parse_sessions().values()
    assert [[trial.stimulus[side]["level"] for side in "ab"] for trial in trials] == [
        trial["config"]["level"][0] for trial in sent
    ]
    table = read_trials(path, **RT)
    assert list(zip(table.choice, table.rt_s, strict=True)) == [("ab"[trial["outcome"]], trial["rt"]) for trial in sent]
    clear = table[(table.level_a - table.level_b).abs() > 2]  # the simulated observer prefers the higher level
    assert list(clear.choice) == ["a" if is_higher else "b" for is_higher in clear.level_a > clear.level_b]


def test_response_times_in_extra_info_are_matched_past_a_refused_tell(load_recording):
    path, sent = load_recording("extra_info")
    assert_has_trials(read_trials(path, rt="responseTime", rt_unit="s"), sent)
    with pytest.raises(TrialFileError, match="Candidates: 'responseTime'"):
        read_trials(path)


def test_invalid_tells_are_reported_and_omitted(load_recording):
    path, sent = load_recording("invalid_tells")
    table = read_trials(path, **RT)
    assert_has_trials(table, sent[1:])
    assert table.attrs["left_out"] == {
        "sent with model_data false": 1,
        "with a missing or extra value of 'level'": 1,
        "whose outcome is not the number 0 or 1": 3,
        "in which 'level' is not a number": 2,
        "in which 'level' is outside its bounds": 1,
    }


def test_trials_filed_under_another_participant_are_reported_and_omitted(load_recording):
    path, sent = load_recording("failed_setup")
    table = read_trials(path, **RT)
    assert_has_trials(table, sent[:2])
    assert "2 filed under 'p02' after a failed setup, but sent for 'p03'" in table.attrs["summary"]
    assert table.attrs["rows"] == len(sent)


def test_a_participant_who_retried_a_failed_setup_keeps_their_trials(load_recording):
    path, sent = load_recording("failed_setup", "UPDATE master SET participant_id = 'p02' WHERE unique_id = 2;")
    assert_has_trials(read_trials(path, **RT), sent[:4])


def test_a_tell_may_hold_several_trials_or_scalars(load_recording):
    table = read_trials(load_recording("batch")[0], **RT)
    assert table[["level", "choice"]][1:-1].to_numpy().tolist() == [[1, 0], [2, 0], [3, 1], [7, 1], [8, 1]]


@pytest.mark.parametrize(
    ("task", "participant", "field", "offset"),
    [("rating", "ordinal", "rating", 1), ("continuous", "continuous", "value", 0)],
)
def test_ordinal_outcomes_become_ratings_from_1_and_continuous_ones_values(
    load_recording, task, participant, field, offset
):
    path, sent = load_recording("scales")
    expected = [trial["outcome"] + offset for trial in sent if trial["participant"] == participant]
    assert read_trials(path, task=task)[field].tolist() == expected
    assert read_study([path], ReadOptions(task=task)).experiment.parameters.keys() == {"level", "size"}


def test_pickles_are_never_executed(load_recording, tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "executed"),)

    blob = f"X'{pickle.dumps(DirectoryCreator()).hex()}'"
    script = f"UPDATE raw_data SET extra_data = {blob}; UPDATE config_data SET config = {blob};"
    path, sent = load_recording("single", f"{script} UPDATE replay_data SET message_contents = {blob};")
    assert len(read_trials(path)) == len(sent)
    assert not (tmp_path / "executed").exists()


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()


@given(st.recursive(SCALARS, lambda values: st.lists(values) | st.dictionaries(st.text(), values), max_leaves=10))
def test_plain_pickles_decode_to_their_values(value):
    value = json.loads(json.dumps(value))  # as a request arrives, without shared containers
    for protocol in (2, 4, 5):
        assert decode_plain_pickle(pickle.dumps(value, protocol)) == value


def test_other_databases_are_named(load_recording):
    with pytest.raises(TrialFileError, match="not one of AEPsych"):
        read_trials(load_recording("single", "DROP TABLE master;")[0])


def test_init_takes_its_parameters_from_a_database(load_recording, tmp_path):
    with pytest.raises(SystemExit, match="0"):
        main(["init", str(tmp_path / "study.toml"), "--from", str(load_recording("pairwise")[0])])
    assert 'task = "pair"' in (tmp_path / "study.toml").read_text()

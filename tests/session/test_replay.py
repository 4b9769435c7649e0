from pathlib import Path

import pytest

from rtgp.design.experiment import Experiment
from rtgp.session.log import LoggedTrial, SessionLog, get_environment
from rtgp.session.replay import replay
from rtgp.session.session import Session

RECORDINGS = Path(__file__).parents[1] / "recordings"


@pytest.mark.parametrize("task", ["yes_no", "forced_choice", "pair"])
def test_recorded_sessions_replay(task):
    log = SessionLog.from_file(RECORDINGS / f"{task}.json")
    result = replay(log)
    assert result.difference is None, "if proposals were meant to change: python -m tests.recordings.regenerate"
    assert result.identical + result.close == len(log.trials) >= 30
    assert sum(trial.source == "model" for trial in log.trials) >= 15


@pytest.mark.parametrize("task", ["yes_no", "forced_choice", "pair"])
@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_log_of_an_earlier_release_replays_and_says_that_the_model_has_changed(release, task):
    result = replay(SessionLog.from_file(RECORDINGS / f"release_{release}" / f"{task}.json"))
    assert (result.difference, result.changed >= 30) == (None, True)
    assert 0 < result.largest_gap < 0.35
    assert "the model has changed" in str(result) and f"{result.largest_gap:.2g}" in str(result)


@pytest.fixture(scope="module")
def log():
    """Recorded in this environment, so that replay must be exact."""
    design = {"task": "yes_no", "parameters": {"x": {"low": 0, "high": 1}}, "stop": {"max_trials": 14}}
    session, trials = Session(Experiment.model_validate(design), seed=2), []
    for proposal in session:
        response = {"choice": int(proposal.stimulus["x"] > 0.4), "rt_s": 1.2 - abs(proposal.stimulus["x"] - 0.4)}
        proposed = {name: value for name, value in vars(proposal).items() if name not in ("state", "block")}
        trials.append(LoggedTrial(**proposed, **response, outcome="answered", version=get_environment()))
        session.tell(**response)
    return SessionLog(session_id="s", participant="simulated", experiment=design, seed=2, trials=trials)


def replace_trial(log, index, **changes):
    trials = [trial.model_copy(update=changes) if trial.index == index else trial for trial in log.trials]
    return log.model_copy(update={"trials": trials})


def test_replay_is_exact_only_in_the_same_environment(log):
    assert str(replay(log)) == "all 14 proposals are identical"
    rounded = replace_trial(log, 11, probability=log.trials[11].probability + 1e-9)
    assert replay(rounded).difference.startswith("trial 11: the log has probability")
    result = replay(replace_trial(rounded, 0, version="elsewhere"))
    assert (result.difference, result.identical, result.close) == (None, 13, 1)


@pytest.mark.parametrize("version", [get_environment(), "elsewhere"], ids=["here", "elsewhere"])
def test_a_changed_log_differs_at_the_first_affected_proposal(log, version):
    log = replace_trial(log, 0, version=version)
    assert replay(replace_trial(log, 11, choice=1 - log.trials[11].choice)).difference.startswith("trial 12:")
    assert replay(replace_trial(log, 12, stimulus={"x": 0.99})).difference.startswith("trial 12:")
    assert replay(replace_trial(log, 4, source="model")).difference.startswith("trial 4:")


def test_a_gap_in_the_log_is_a_difference(log):
    assert (
        "trial 3: the log lacks"
        in replay(log.model_copy(update={"trials": log.trials[:3] + log.trials[4:]})).difference
    )
    assert "trial 4: the log lacks" in replay(replace_trial(log, 3, choice=None, outcome=None)).difference


def test_a_wrong_end_reason_is_a_difference(log):
    assert "replay stops for max_trials" in str(
        replay(log.model_copy(update={"experiment": log.experiment.replace(stop={"max_trials": 5})}))
    )
    early = log.model_copy(update={"trials": log.trials[:12], "end_reason": "precision"})
    assert "replay continues" in replay(early).difference

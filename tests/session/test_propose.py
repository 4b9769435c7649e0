"""The live path: its caches change no result, and its shortcuts agree with the direct computation."""

from dataclasses import replace

import pytest
import torch

from rtgp.design.tables import parse_trial_table
from rtgp.design.trials import Response
from rtgp.models.engine import Engine
from rtgp.models.kernels import Stationary
from rtgp.planning.observers import Observer
from rtgp.session.history import Done, History, WarmState
from rtgp.session.propose import prepare, propose
from rtgp.session.refit import fit_cache, refit
from rtgp.session.warm_start import WarmStart
from tests.support.simulated import UNIT_RANGE, compute_linear_log_odds, create_experiment, simulate_table

LIMITED = {"x": {**UNIT_RANGE, "start": 0.3, "max_increase": 0.2}, "y": UNIT_RANGE}


def add_response(history, proposal, observer, **changes):
    response = Response(**(changes if "outcome" in changes else observer.respond(proposal.stimulus) | changes))
    trial = response.to_trial(history.experiment, proposal.stimulus, proposal.source)
    return replace(history, trials=[*history.trials, trial], state=proposal.state)


def run_trials(experiment, count, mode="full"):
    history, observer = History(experiment, [], seed=3, mode=mode), Observer(experiment, compute_linear_log_odds)
    for _ in range(count):
        history = add_response(history, propose(history), observer)
    return history, observer


@pytest.mark.parametrize(
    ("task", "settings"),
    [("yes_no", {"parameters": LIMITED}), ("pair", {"model": "choice"}), ("best_of", {"option_count": 3})],
)
def test_proposals_depend_on_the_history_alone(task, settings):
    history, observer = run_trials(create_experiment(task, **settings), 10, "economy")
    proposal = propose(history)
    steps = [("economy", {}), ("full", {}), ("full", {"outcome": "skipped"}), ("full", {"shown": proposal.stimulus})]
    for mode, changes in steps:
        history = replace(history, mode=mode)
        prepare(history, proposal)
        history = add_response(history, proposal, observer, **changes)
        proposal = propose(history)
        assert (proposal.source, proposal.mode) == ("model", mode)
        # As after a restart: no cache, another global seed, and a state that has been through JSON.
        fit_cache.clear()
        torch.manual_seed(proposal.index)
        assert (
            propose(replace(history, state=WarmState.model_validate_json(history.state.model_dump_json()))) == proposal
        )


def test_a_long_session_spreads_its_refit_over_several_trials(monkeypatch):
    experiment = create_experiment(
        parameters={"x": {**UNIT_RANGE, "levels": 9}}, model="choice", stop={"max_trials": 500}
    )
    observer = Observer(experiment, compute_linear_log_odds)
    trials = parse_trial_table(experiment, simulate_table(experiment, compute_linear_log_odds, 400))
    proposal = propose(history := History(experiment, trials, seed=0))
    history = add_response(history, proposal, observer)
    proposal, fitted_at, fit_member = propose(history), [], WarmStart.fit_member
    monkeypatch.setattr(WarmStart, "fit_member", lambda *args: fitted_at.append(proposal.index) or fit_member(*args))
    while history.state.horizon == 400:
        prepare(history, proposal)
        history = add_response(history, proposal, observer)
        proposal = propose(history)
    assert (history.state.horizon, fitted_at) == (408, [409])
    fit_cache.clear()
    assert propose(history) == proposal


def test_after_prepare_the_kernel_is_evaluated_only_at_the_proposal(monkeypatch):
    history, observer = run_trials(create_experiment(parameters=LIMITED, model="choice"), 12)
    prepare(history, pending := propose(history))
    row_counts, evaluate = [], Stationary.__call__
    monkeypatch.setattr(
        Stationary, "__call__", lambda *args: row_counts.append(args[2][..., 0].numel()) or evaluate(*args)
    )
    assert propose(add_response(history, pending, observer)).trials_seen == 13
    assert set(row_counts) == {1}


def test_full_mode_catches_up_with_the_trials_of_economy_mode(monkeypatch):
    history, observer = run_trials(create_experiment("yes_no", "xy"), 11)
    history = replace(history, mode="economy")
    monkeypatch.setattr(Engine, "fit_cold", None)  # calling it would fail
    while history.state.horizon < 30:
        history = add_response(history, propose(history), observer)
    assert [member.name for member in refit(history)[0]] == ["choice"]
    warm, _ = refit(replace(history, mode="full"))
    monkeypatch.undo()
    cold, _ = refit(replace(history, mode="full", state=None))
    points = torch.rand(50, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for found, expected in zip(warm, cold, strict=True):
        mean, variance = expected.gp.compute_marginals(points)
        assert ((found.gp.compute_marginals(points).mean - mean).abs() / variance.sqrt()).mean() < 0.3


def test_economy_mode_stops_only_where_full_mode_would():
    experiment = create_experiment(goal={"intensity": "x"}, stop={"precision": 0.4, "min_trials": 10})
    history, observer = run_trials(experiment, 10, "economy")
    while not isinstance(step := propose(history), Done):
        history = add_response(history, step, observer)
    assert step == propose(replace(history, mode="full")) == Done("precision")

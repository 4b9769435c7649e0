"""Proposing a trial: the one pure function behind the server, `Session`, simulation and replay."""

from dataclasses import replace

import numpy as np
import torch

from rtgp.acquisition.search import sample_sobol_stimulus
from rtgp.design.experiment import Experiment
from rtgp.design.trials import Source, Trial
from rtgp.goals.base import Goal
from rtgp.goals.registry import create_goal
from rtgp.models.posterior import Posterior
from rtgp.models.predictive import predict_mean_response
from rtgp.models.registry import COMPOSITE_MODELS
from rtgp.models.threads import use_one_thread
from rtgp.session.blocks import create_region
from rtgp.session.history import Done, History, Proposal
from rtgp.session.refit import Refit
from rtgp.session.schedule import create_proposal, get_scheduled_step
from rtgp.session.trial_search import TrialSearch

RESERVE_RANKS = (4, 12, 24)
"""The ranks of the stimuli that are kept for fallback trials: low enough to differ from the proposal."""
ECONOMY_STOP_INTERVAL = 4
"""Economy mode tests `stop.precision` on one trial in this many."""


@use_one_thread()
@torch.no_grad()
def propose(history: History) -> Proposal | Done:
    """The next trial, or the reason why there is none. Equal histories give equal results."""
    step = get_scheduled_step(history)
    if step is not None:
        return step
    experiment, index = history.experiment, len(history.trials)
    space, goal, refit = experiment.space, create_goal(experiment), Refit(history)
    source: Source
    region, rng = create_region(history), np.random.default_rng([history.seed, index])
    if experiment.goal.acquisition == "sobol":
        source, ranked = "initial", sample_sobol_stimulus(space, history.seed, index)
        stimuli = [region.restrict_stimulus(space.decode(ranked[0].numpy()))]
    else:
        source, ranked = "model", TrialSearch(refit, goal, region).rank_stimuli()
        stimuli = [region.decode_point(ranked[rank].numpy()) for rank in (0, *RESERVE_RANKS) if rank < len(ranked)]
    trials_seen = sum(trial.fitted for trial in history.trials)
    if trials_seen >= experiment.stop.min_trials and (done := _test_precision(refit, goal)):
        return done
    reserve = [each for each in stimuli if each]
    stimulus = reserve.pop(0) if reserve else region.sample_stimulus(rng)
    assert stimulus is not None  # `create_region` has found one
    proposal = create_proposal(history, stimulus, source, refit.next_state.model_copy(update={"reserve": reserve}))
    probability = predict_mean_response(refit.ensemble, torch.from_numpy(space.encode([stimulus]))).item()
    return replace(proposal, trials_seen=trials_seen, probability=probability, mode=history.mode)


@use_one_thread()
@torch.no_grad()
def prepare(history: History, pending: Proposal) -> None:
    """Do the part of the next proposal that needs no response to `pending`, the proposal for `history`.

    It fills a cache and changes no result.
    """
    placeholder = Trial(pending.stimulus, None, outcome="timeout", source=pending.source, proposed=pending.stimulus)
    history = replace(history, trials=[*history.trials, placeholder], state=pending.state)
    experiment = history.experiment
    if history.warm_state is history.state and experiment.model not in COMPOSITE_MODELS:
        refit = Refit(history)
        if experiment.goal.acquisition != "sobol":
            TrialSearch(refit, create_goal(experiment), create_region(history)).prepare_shortlist()
        refit.prepare_next_fit()


def _test_precision(refit: Refit, goal: Goal) -> Done | None:
    """Only the full model ends a session, since that is the one whose estimate is reported."""
    history = refit.history
    is_due = history.mode == "full" or len(history.trials) % ECONOMY_STOP_INTERVAL == 0
    if not (is_due and (precision := history.experiment.stop.precision)):
        return None
    posterior = Posterior(refit.spec, history.trials, refit.ensemble)
    if not goal.compute_precision(posterior) <= precision:
        return None
    if history.mode == "economy":
        return _test_precision(Refit(replace(history, mode="full")), goal)
    return Done(goal.get_stop_reason(posterior))


def warm_up_worker() -> None:
    """Make one proposal, so that no participant waits for one-time initialisation."""
    settings = {"task": "yes_no", "parameters": {"x": {"low": 0, "high": 1}}, "schedule": {"initial_trials": 0}}
    propose(History(Experiment.model_validate(settings), [], seed=0))

"""The trials that need no model: practice, opening, catch, validation, space-filling and fallback ones.

Nothing here imports torch, so the web process can answer with these while every worker is busy.
"""

from itertools import islice

import numpy as np

from rtgp.design.region import create_empty_region_error, has_values
from rtgp.design.sampling import sample_latin_hypercube
from rtgp.design.sections import MAX_TRIALS
from rtgp.design.trials import Source
from rtgp.design.types import Stimulus
from rtgp.session.blocks import count_trials, create_region, get_block
from rtgp.session.history import Done, History, Proposal, WarmState
from rtgp.session.stopping import has_reached_max_trials
from rtgp.session.targets import sample_target


def get_scheduled_step(history: History) -> Proposal | Done | None:
    """The next step if the schedule determines it; None if it needs the model."""
    experiment, trials = history.experiment, history.trials
    schedule, stop = experiment.schedule, experiment.stop
    sources = [trial.source for trial in trials]
    counted = count_trials(trials)
    if has_reached_max_trials(experiment, counted):
        return Done("max_trials")
    if stop.max_minutes and history.elapsed_s >= 60 * stop.max_minutes:
        return Done("max_minutes")

    listed: list[tuple[Source, list[Stimulus]]] = []
    if schedule.practice and sources.count("practice") < len(schedule.practice):
        listed.append(("practice", schedule.practice))
    if schedule.opening and sources.count("opening") < len(schedule.opening):
        listed.append(("opening", schedule.opening))
    if schedule.catch and _is_due(history, sources, "catch", schedule.catch.every):
        listed.append(("catch", schedule.catch.stimuli))
    if schedule.validation and _is_due(history, sources, "validation", schedule.validation.every):
        listed.append(("validation", schedule.validation.stimuli))
    for source, stimuli in listed:
        if stimulus := _get_listed_stimulus(history, source, stimuli) if stimuli else _sample_stimulus(history, source):
            return create_proposal(history, stimulus, source, history.state)
    fitted_trials = islice((trial for trial in trials if trial.fitted), schedule.initial_trials)
    if len(list(fitted_trials)) < schedule.initial_trials:
        return create_proposal(history, _sample_stimulus(history, "initial"), "initial", history.state)
    return None


def create_fallback_proposal(history: History) -> Proposal:
    """For a fit that failed or is late: a lower-ranked stimulus of the last search, or else a space-filling one."""
    # Fixing the horizon lets a late fit, once it ends, serve the next proposal.
    state = history.warm_state
    stimulus = create_region(history).restrict_stimulus(state.reserve[0]) if state.reserve else None
    state = state.model_copy(update={"reserve": state.reserve[1:]})
    return create_proposal(history, stimulus or _sample_stimulus(history, "fallback"), "fallback", state)


def create_proposal(history: History, stimulus: Stimulus, source: Source, state: WarmState | None) -> Proposal:
    block = get_block(history.experiment, count_trials(history.trials))
    return Proposal(len(history.trials), stimulus, source, state, block=block, target=sample_target(history))


def _get_listed_stimulus(history: History, source: Source, stimuli: list[Stimulus]) -> Stimulus | None:
    """The next in the list, with the fixed values. None if that is not allowed now; it then stays due."""
    space, trials = history.experiment.space, history.trials
    listed = space.validate_stimulus(
        stimuli[sum(each.source == source for each in trials) % len(stimuli)], bounded=False
    )
    settings = space.layout.split_stimulus(listed)
    if space.pool and not has_values(space, listed, history.fixed):
        return None  # an item's features cannot be changed
    stimulus = space.layout.join_settings([setting | history.fixed for setting in settings])
    if source == "catch":  # in a fixed order of options, pressing one key would pass every catch trial
        offset = np.random.default_rng([history.seed, len(trials)]).integers(space.layout.slot_count)
        stimulus = space.layout.rotate_slots(stimulus, int(offset))
    return None if create_region(history, is_balanced=False).find_violation(stimulus) else stimulus


def _sample_stimulus(history: History, source: Source) -> Stimulus:
    """The next stimulus of this source's space-filling design, moved into the region that is allowed."""
    index = sum(trial.source == source for trial in history.trials)
    region, rng = create_region(history), np.random.default_rng([history.seed, len(history.trials)])
    stimulus = sample_latin_hypercube(history.experiment.space, index, history.seed, source, rng)
    allowed = region.restrict_stimulus(stimulus) or region.sample_stimulus(rng)
    if allowed is None:
        raise create_empty_region_error(region)
    return allowed


def _is_due(history: History, sources: list[Source], source: Source, every: int) -> bool:
    """One trial in each block of `every`, at a random index so that a participant cannot predict it.

    Only the current block and the previous one count, so imported trials with this source suppress no later ones.
    """
    in_blocks: list[Source] = [each for each in sources if each not in ("practice", "opening", "imported")]
    block, index = divmod(len(in_blocks), every)
    due_index = int(np.random.default_rng([history.seed, block, *source.encode()]).integers(min(every, MAX_TRIALS)))
    is_carried_over = block > 0 and source not in in_blocks[(block - 1) * every : block * every]
    return in_blocks[block * every :].count(source) < is_carried_over + (index >= due_index)

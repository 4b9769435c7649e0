"""The checks of an experiment's sections against each other. Each raises a `FieldError`."""

from typing import TYPE_CHECKING

import numpy as np

from rtgp.design.column_names import RESERVED_NAMES
from rtgp.design.errors import FieldError, prefix_field_errors
from rtgp.design.region import Region, create_empty_region_error
from rtgp.design.types import Stimulus

if TYPE_CHECKING:
    from rtgp.design.experiment import Experiment


def validate_experiment(experiment: Experiment) -> None:
    _validate_model(experiment)
    _validate_parameters(experiment)
    _validate_timeout_choice(experiment)
    _validate_level(experiment)
    _validate_goal(experiment)
    _validate_trial_counts(experiment)
    _validate_catch_answers(experiment)
    _validate_listed_trials(experiment)
    _validate_region(experiment)
    _validate_balance(experiment)


def _validate_parameters(experiment: Experiment) -> None:
    for name in experiment.parameters:
        if name.lower() in RESERVED_NAMES:  # files are read in any letter case
            raise FieldError(("parameters", name), "this name is taken by a column of the trial table")
    if not experiment.space.dimension:
        problem = "all are fixed; at least one must vary" if experiment.parameters else "missing; give them or a pool"
        raise FieldError(("parameters",), problem)


def _validate_timeout_choice(experiment: Experiment) -> None:
    if experiment.timeout_choice is None:
        return
    if experiment.layout.is_comparison or not experiment.response_type.is_binary:
        raise FieldError(
            ("timeout_choice",), f"applies to single stimuli with a choice, and task is {experiment.task!r}"
        )
    with prefix_field_errors("timeout_choice"):
        experiment.response_type.validate_choice(experiment.timeout_choice)
    if experiment.timeout_choice == 1 and experiment.guess_rate:
        raise FieldError(("timeout_choice",), "must be 0, since in forced choice 1 means correct")


def _validate_model(experiment: Experiment) -> None:
    model, traits, names = experiment.model, experiment.model_traits, experiment.response_type.list_model_names()
    if model not in names:
        raise FieldError(("model",), f"must be one of {list(names)} for task {experiment.task!r}, got {model!r}")
    if traits.is_diffusion and experiment.guess_rate not in (0, 0.5):
        problem = f"{model} is a diffusion between two answers, and needs chance = 0.5; got {experiment.chance}"
        raise FieldError(("chance",), problem)
    if traits.is_diffusion and experiment.gp.link == "probit":
        raise FieldError(("gp", "link"), f"cannot be probit, as {model} has the diffusion's own link")
    for key, expected in (("link", "logit"), ("inference", "ep")):
        if experiment.option_count and (value := getattr(experiment.gp, key)) != expected:
            raise FieldError(("gp", key), f"best_of is a multinomial logit fitted by ep, so it cannot be {value!r}")
    if experiment.population_prior and experiment.gp.priors == "paper":
        raise FieldError(("gp", "priors"), "the paper's priors cannot be combined with population_prior")
    if experiment.population_prior and not traits.has_utility:
        raise FieldError(("population_prior",), f"{model} has no single latent function to share")


def _validate_level(experiment: Experiment) -> None:
    goal, response_type = experiment.goal, experiment.response_type
    if response_type.field_name == "choice":
        if goal.level is not None:
            raise FieldError(("goal", "level"), f"applies to ratings and values only, and task is {experiment.task!r}")
    elif goal.probability is not None:
        raise FieldError(("goal", "probability"), f"applies to choices only; for task {experiment.task!r} give level")
    elif experiment.goal_kind == "psychometric":
        raise FieldError(("goal", "kind"), f"psychometric applies to choices only, and task is {experiment.task!r}")
    elif experiment.has_threshold and goal.level is None:
        raise FieldError(("goal", "level"), f"missing; a threshold needs the mean {response_type.field_name}")
    elif goal.level is not None and not experiment.has_threshold:
        raise FieldError(("goal", "level"), f"applies to a threshold only, and goal.kind is {experiment.goal_kind!r}")
    elif goal.level is not None and experiment.rating_levels and not 1 < goal.level < experiment.rating_levels:
        raise FieldError(("goal", "level"), f"must be above 1 and below {experiment.rating_levels}, got {goal.level:g}")


def _validate_goal(experiment: Experiment) -> None:
    goal, kind = experiment.goal, experiment.goal_kind
    if experiment.layout.is_comparison and experiment.has_threshold:
        raise FieldError(("goal", "kind"), f"comparisons have no threshold, got {kind!r}; use optimum or explore")
    if goal.probability is not None and not experiment.has_threshold:
        raise FieldError(("goal", "probability"), f"applies to a threshold only, and goal.kind is {kind!r}")
    if goal.acquisition == "straddle" and not experiment.has_threshold:
        problem = f"straddle applies to a threshold only, and goal.kind is {kind!r}"
        raise FieldError(("goal", "acquisition"), problem)
    if experiment.target_probability <= experiment.guess_rate:
        problem = f"must be above chance, {experiment.guess_rate:g}; got {experiment.target_probability:g}"
        raise FieldError(("goal", "probability"), problem)
    if goal.intensity is not None and goal.intensity not in experiment.space.ranges:
        problem = f"{goal.intensity!r} is not one of the numeric parameters {list(experiment.space.ranges)}"
        raise FieldError(("goal", "intensity"), problem)
    if goal.intensity is not None and (period := experiment.space.ranges[goal.intensity].period):
        problem = f"{goal.intensity!r} has period = {period:g}, so the response cannot only rise or fall along it"
        raise FieldError(("goal", "intensity"), problem)
    if goal.direction == "decreasing" and goal.intensity is None:
        raise FieldError(("goal", "direction"), "'decreasing' needs goal.intensity, the parameter that it applies to")
    if goal.intensity is not None and experiment.layout.is_comparison:
        raise FieldError(("goal", "intensity"), f"applies to single stimuli only, and task is {experiment.task!r}")


def _validate_trial_counts(experiment: Experiment) -> None:
    schedule, stop = experiment.schedule, experiment.stop
    if len(schedule.opening) > stop.max_trials:
        problem = f"has more trials ({len(schedule.opening)}) than stop.max_trials, {stop.max_trials}"
        raise FieldError(("schedule", "opening"), problem)
    if stop.precision and stop.min_trials > stop.max_trials:
        problem = f"{stop.min_trials} is above max_trials, {stop.max_trials}, so stop.precision has no effect"
        raise FieldError(("stop", "min_trials"), problem)
    if schedule.catch and schedule.validation and schedule.catch.every == schedule.validation.every == 2:
        raise FieldError(("schedule",), "catch.every = 2 and validation.every = 2 leave no trials to fit")


def _validate_catch_answers(experiment: Experiment) -> None:
    catch, response_type = experiment.schedule.catch, experiment.response_type
    if catch is None:
        return
    with prefix_field_errors("schedule", "catch", "expected"):
        if catch.expected is None and response_type.field_name != "choice":
            raise FieldError((), f"missing; it must be {response_type.describe_choices()}")
        answers = experiment.catch_answers
        if len(answers) != len(catch.stimuli):
            raise FieldError((), f"has {len(answers)} answers for {len(catch.stimuli)} stimuli")
        for answer in answers:
            response_type.validate_choice(answer)
        if experiment.guess_rate and 0 in answers:
            raise FieldError((), "must be 1, which in forced choice means correct; got 0")
    with prefix_field_errors("schedule", "catch", "tolerance"):
        if catch.tolerance is not None and response_type.field_name == "choice":
            raise FieldError((), f"applies to ratings and values only, and task is {experiment.task!r}")
        if catch.tolerance is None and response_type.field_name == "value":
            raise FieldError((), "missing; give the largest difference from expected that counts as correct")


def _validate_listed_trials(experiment: Experiment) -> None:
    schedule, catch, validation = experiment.schedule, experiment.schedule.catch, experiment.schedule.validation
    # Practice and catch trials are never fitted or predicted, so they may lie outside the bounds.
    proposed: list[Stimulus] = []
    for path, stimuli, bounded in [
        (["practice"], schedule.practice, False),
        (["opening"], schedule.opening, True),
        (["catch", "stimuli"], catch.stimuli if catch else [], False),
        (["validation", "stimuli"], validation.stimuli if validation else [], True),
    ]:
        for index, stimulus in enumerate(stimuli):
            with prefix_field_errors("schedule", *path, index):
                experiment.space.validate_feasible(stimulus, bounded)
                validated = experiment.space.validate_stimulus(stimulus, bounded)
                if violation := Region(experiment.space, proposed).find_violation(validated):
                    raise FieldError((), violation)
            if path[0] in ("practice", "opening"):  # these come first, in order, and so raise the limits
                proposed.append(validated)


def _validate_region(experiment: Experiment) -> None:
    region, option_count = Region(experiment.space), experiment.option_count
    if option_count and (setting_count := len(region.spanning_points)) < option_count:
        problem = f"is {option_count}, but a first trial can show only {setting_count} different settings"
        raise FieldError(("option_count",), problem)
    if region.is_restricted and not region.sample_stimulus(np.random.default_rng(0)):
        raise create_empty_region_error(region)


def _validate_balance(experiment: Experiment) -> None:
    for index, name in enumerate(names := experiment.schedule.balance):
        with prefix_field_errors("schedule", "balance", index):
            if experiment.layout.is_comparison:
                raise FieldError((), f"applies to single stimuli only, and task is {experiment.task!r}")
            if not (values := experiment.space.list_values(name)) or name in names[:index]:
                raise FieldError((), f"must name, once, a parameter with categories or values; got {name!r:.70}")
            if (block_size := experiment.schedule.block_size) and block_size < len(values):
                raise FieldError((), f"{name} has {len(values)} values, which a block of {block_size} cannot hold")

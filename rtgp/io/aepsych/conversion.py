"""Convert an AEPsych configuration to an experiment."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from rtgp.design.errors import extract_field_errors
from rtgp.design.experiment import Experiment, TaskKind
from rtgp.design.sections import MAX_TRIALS
from rtgp.io.aepsych.config import COMMON, Config
from rtgp.io.errors import Message, OptionName, TrialFileError
from rtgp.io.text import format_list, quote_text

type Definitions = dict[str, dict[str, Any]]

_DEFAULT_TARGET = 0.75
_TASKS_BY_OUTCOME_TYPE = {"binary": ["yes_no", "forced_choice"], "ordinal": ["rating"], "continuous": ["continuous"]}
_SPACE_FILLING_GENERATOR = re.compile(r"(Pairwise)?(Sobol|Random)Generator|SobolStrategy")
_ACQUISITIONS_BY_GOAL = {
    "threshold": r".*(LevelSetEstimation|LSE)|EAVC|(Approx)?(Global|Local)(MI|SUR)",
    "explore": r".*(PosteriorVariance|MutualInformation.*)",
    "optimum": r".*(Improvement|UpperConfidenceBound|KnowledgeGradient|ExpectedUtilityOfBestOption)",
}


def is_config_file(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() in (".ini", ".cfg") or bool(re.search(rb"(?m)^\W*\[common\]\s*$", file.read(4096)))


def convert_config(path: Path, task: TaskKind | None = None) -> tuple[Experiment, list[Message]]:
    """Return the experiment, and notes on every setting that it does not carry over unchanged."""
    try:
        return _convert_config(Config(path.read_text(encoding="utf-8-sig")), path.stem, task)
    except UnicodeError:
        raise TrialFileError(f"{path}: not UTF-8 text") from None
    except ValidationError as error:
        raise TrialFileError(f"{path}: the converted experiment is invalid: {extract_field_errors(error)[0]}") from None
    except TrialFileError as error:
        raise error.with_prefix(path) from None


def _convert_config(config: Config, default_name: str, task: TaskKind | None) -> tuple[Experiment, list[Message]]:
    stimulus_count, outcome_types = config.get_trial_kind()
    paired = stimulus_count == 2
    outcome_type = _select_outcome_type(config, outcome_types, task)
    if outcome_type != "binary" and paired:
        raise TrialFileError(f"[common] outcome_types is {outcome_type}, which needs stimuli_per_trial = 1, got 2")
    if task and task not in (["pair"] if paired else _TASKS_BY_OUTCOME_TYPE[outcome_type]):
        raise TrialFileError(
            t"{OptionName.TASK} is {task}, but a trial has {stimulus_count} stimuli and its outcome is {outcome_type}"
        )
    parameters = {name: _convert_scale(config, name, fields) for name, fields in config.get_parameters().items()}
    schedule, trial_count, model_phase = _convert_phases(config, parameters, paired)
    goal, chance = (
        _convert_goal(config, model_phase, parameters, paired) if model_phase else ({"acquisition": "sobol"}, None)
    )
    if outcome_type != "binary":
        goal, chance = _remove_target_probability(config, goal), None
    task = task or ("pair" if paired else "forced_choice" if chance else _TASKS_BY_OUTCOME_TYPE[outcome_type][0])
    experiment = Experiment.model_validate(
        {
            "name": config.get_text("metadata", "experiment_name") or default_name,
            "task": task,
            "chance": chance if task == "forced_choice" else None,
            "rating_levels": _get_level_count(config) if task == "rating" else None,
            "parameters": parameters,
            "goal": goal,
            "schedule": schedule,
            "stop": {"max_trials": trial_count} if trial_count else {},
        }
    )
    if config.get_text(COMMON, "extensions"):
        config.notes.append("Not carried over: [common] extensions, which were not run.")
    notes: list[Message] = list(dict.fromkeys(config.notes))
    notes += [f"Ignored in [{section}]: {', '.join(keys)}." for section, keys in config.list_unused_keys().items()]
    if paired:
        notes.append('Outcome 0 is now the choice "a", and outcome 1 is "b".')
    elif task == "rating":
        notes.append("Outcome 0 is now the rating 1, outcome 1 is the rating 2, and so on.")
    elif task == "yes_no":
        notes.append(
            t"Outcomes are taken as yes or no. If they mean correct or not, give {OptionName.TASK} forced_choice."
        )
    return experiment, notes


def _select_outcome_type(config: Config, outcome_types: list[str], task: TaskKind | None) -> str:
    """The type that suits `task`; otherwise binary, ordinal or continuous, in that order."""
    supported = [name for name in _TASKS_BY_OUTCOME_TYPE if name in outcome_types]
    if not supported:
        raise TrialFileError(f"[common] outcome_types must be binary, ordinal or continuous, got {outcome_types}")
    selected = next((name for name in supported if task in _TASKS_BY_OUTCOME_TYPE[name]), supported[0])
    if len(outcome_types) > 1:
        config.notes.append(f"Not carried over: outcome_types = {format_list(outcome_types)}, but for one {selected}.")
    return selected


def _get_level_count(config: Config) -> int:
    if (level_count := config.get_number("OrdinalLikelihood", "n_levels")) is None:
        raise TrialFileError("[OrdinalLikelihood] needs n_levels, the number of ordinal outcomes")
    return int(level_count)


def _remove_target_probability(config: Config, goal: dict[str, Any]) -> dict[str, Any]:
    """A target depends on AEPsych's link and its latent scale, so it gives no level in the response's units."""
    if goal.get("kind") != "threshold":
        return goal
    config.notes.append('Not carried over: the target. Set goal.kind = "threshold", and goal.level to the response.')
    return {"kind": "explore", "intensity": goal.get("intensity")}


def _convert_scale(config: Config, name: str, fields: dict[str, Any]) -> dict[str, Any]:
    if "low" not in fields or not config.get_boolean(name, "log_scale"):
        return fields
    if not isinstance(fields["low"], int | float) or fields["low"] <= 0:
        config.notes.append(f"Not carried over: [{name}] log_scale, which needs a lower bound above 0.")
        return fields
    if fields["low"] < 1:
        config.notes.append(
            f"[{name}] log_scale is now log10(x). With a lower bound under 1, AEPsych used log10(x + 1)."
        )
    return fields | {"scale": "log"}


def _convert_phases(config: Config, parameters: Definitions, paired: bool) -> tuple[dict[str, Any], int, str | None]:
    """Return the schedule, the number of trials in all phases, and the last phase that uses a model."""
    oldest_phases = filter(config.has_section, ("SobolStrategy", "ModelWrapperStrategy"))
    phases = config.get_list(COMMON, "strategy_names") or list(oldest_phases)
    if not phases:
        raise TrialFileError("[common] has no strategy_names")
    opening: list[Any] = []
    model_phases: list[str] = []
    trial_count = initial_count = 0
    for phase in phases:
        if not config.has_section(phase):
            raise TrialFileError(f"[common] strategy_names has {quote_text(phase)}, but there is no such section")
        generator = config.get_text(phase, "generator") or phase
        generator_class = config.get_class_name(generator)
        phase_count = _count_phase_trials(config, phase, trial_count)
        if generator_class == "ManualGenerator":
            points = _convert_points(config, generator, parameters, paired)
            opening += points
            phase_count = len(points)
            config.notes.append(f"The points of [{generator}] open each session, and are not shuffled.")
        elif generator_class == "SampleAroundPointsGenerator":
            samples_per_point = int(config.get_number(generator, "samples_per_point") or 0)
            phase_count = samples_per_point * len(config.get_array(generator, "points")) or phase_count
            config.notes.append(f"Not carried over: [{generator}]. Its trials now fill the whole space.")
        elif not _SPACE_FILLING_GENERATOR.fullmatch(generator_class):
            model_phases.append(phase)
        elif model_phases:
            config.notes.append(f"Not carried over: the generator of [{phase}]. The model now chooses its trials.")
        trial_count += phase_count
        initial_count = initial_count if model_phases else trial_count
    if len(model_phases) > 1:
        config.notes.append(f"An experiment has one goal, which is that of the last phase, [{model_phases[-1]}].")
    schedule = {"opening": opening, "initial_trials": min(initial_count, MAX_TRIALS)}
    return schedule, min(trial_count, MAX_TRIALS), model_phases[-1] if model_phases else None


def _count_phase_trials(config: Config, phase: str, earlier_count: int) -> int:
    """`min_asks` counts the phase's trials, and `min_total_tells` the session's."""
    if config.get_boolean(phase, "run_indefinitely"):
        config.notes.append(f"[{phase}] runs indefinitely, so stop.max_trials is its maximum, {MAX_TRIALS:,}.")
        return MAX_TRIALS
    min_asks = config.get_number(phase, "min_asks", "n_trials", "n_asks") or 0
    min_total_tells = config.get_number(phase, "min_total_tells") or 0
    max_asks = config.get_number(phase, "max_asks", "max_trials") or MAX_TRIALS
    if not (min_asks or min_total_tells) and max_asks < MAX_TRIALS:
        return int(max_asks)
    return int(min(max(min_asks, min_total_tells - earlier_count), max_asks))


def _convert_points(config: Config, generator: str, parameters: Definitions, paired: bool) -> list[Any]:
    """Pairs are points x parameters x 2. A point may omit the fixed parameters."""
    varied = [name for name, fields in parameters.items() if "fixed" not in fields]
    array = config.get_array(generator, "points")
    try:
        points = np.array(array, dtype=float, ndmin=2 + paired)
        names = varied if points.shape[1] == len(varied) else list(parameters)

        def convert_values(values: Any) -> dict[str, float]:
            return {name: value for name, value in zip(names, values.tolist(), strict=True) if name in varied}

        if paired:
            return [dict(zip("ab", map(convert_values, point.T), strict=True)) for point in points]
        return list(map(convert_values, points))
    except ValueError:
        raise TrialFileError(f"[{generator}] points must each have a value of {format_list(varied)}") from None


def _convert_goal(
    config: Config, phase: str, parameters: Definitions, paired: bool
) -> tuple[dict[str, Any], float | None]:
    """Return the goal, and the probability of a correct guess if the link has a floor."""
    generator = config.get_text(phase, "generator") or "experiment"
    if config.get_class_name(generator) == "EpsilonGreedyGenerator":
        generator = config.get_text(generator, "subgenerator") or generator
    acquisition = config.get_text(generator, "acqf") or config.get_text(phase, "acqf") or ""
    class_name = config.get_class_name(acquisition)
    kind = next((kind for kind, pattern in _ACQUISITIONS_BY_GOAL.items() if re.fullmatch(pattern, class_name)), None)
    if kind is None or (paired and kind == "threshold"):
        config.notes.append(
            f"Not carried over: acqf {quote_text(class_name)} of [{phase}]. The goal is the task's default."
        )
        return {}, None
    goal: dict[str, Any] = {"kind": kind}
    if paired:
        return goal, None
    if kind == "threshold":
        # An optional setting is inherited only by a section that exists.
        has_target = config.has_section(acquisition) or class_name != "MCLevelSetEstimation"
        goal["probability"] = (has_target and config.get_number(acquisition, "target")) or _DEFAULT_TARGET
    model = config.get_text(phase, "model") or config.get_text("experiment", "model") or COMMON
    indices = config.get_list(model, "monotonic_dims", "monotonic_idxs", "stim_dim")
    names = {str(index): name for index, name in enumerate(parameters) if "low" in parameters[name]}
    if len(indices) == 1 and indices[0] in names:
        goal["intensity"] = names[indices[0]]
    elif indices:
        config.notes.append(f"Not carried over: the monotonic dimensions of [{model}]. goal.intensity takes one name.")
    likelihood = config.get_text(model, "likelihood") or COMMON
    links = [config.get_text(section, "objective") or "" for section in (acquisition, likelihood)]
    floors = (
        config.get_number(link, "floor") or 0.5 for link in links if config.get_class_name(link).startswith("Floor")
    )
    return goal, next(floors, None)

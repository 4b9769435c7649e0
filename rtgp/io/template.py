"""A commented experiment file to start from."""

import json
import re
from typing import Any

from rtgp.design.experiment import Experiment, TaskKind
from rtgp.design.parameters import Parameter, Range
from rtgp.design.tasks import TASKS

_EXAMPLES: dict[TaskKind, tuple[str, dict[str, tuple[float, float, str]]]] = {
    "yes_no": ("tone detection", {"level_db": (0, 80, "linear"), "frequency_hz": (250, 8000, "log")}),
    "forced_choice": ("contrast detection", {"contrast": (0.003, 1, "log"), "frequency": (0.5, 16, "log")}),
    "pair": ("preferred gait", {"speed": (0.5, 2, "linear"), "step_height": (0.02, 0.15, "linear")}),
    "best_of": ("preferred colour", {"lightness": (20, 90, "linear"), "chroma": (0, 60, "linear")}),
    "rating": ("seat comfort", {"firmness": (1, 10, "linear"), "recline_deg": (0, 40, "linear")}),
    "continuous": ("perceived loudness", {"level_db": (20, 80, "linear"), "frequency_hz": (250, 8000, "log")}),
}
_EXAMPLE_OPTIONS = {"best_of": {"option_count": 4}, "rating": {"rating_levels": 7}}
_RESPONSE_OPTIONS = {
    # An example value, and a comment
    "chance": (0.5, "of a correct guess; 0.3333 for a three-way oddity task"),
    "alternatives": (2, "each trial then names the target's position; sets chance"),
    "allow_ties": (True, 'the choice may be "tie"'),
    "confidence_levels": (5, "a choice may come with a confidence, from 1 to this"),
    "option_count": (None, "options on a trial, 3 to 9"),
    "rating_levels": (None, "ratings run from 1 to this"),
}


def create_example_experiment(task: TaskKind) -> Experiment:
    name, ranges = _EXAMPLES[task]
    parameters = {key: {"low": low, "high": high, "scale": scale} for key, (low, high, scale) in ranges.items()}
    goal = {"intensity": next(iter(ranges))} if task in ("yes_no", "forced_choice") else {}
    settings = {"name": name, "task": task, "parameters": parameters, "goal": goal}
    return Experiment.model_validate(settings | _EXAMPLE_OPTIONS.get(task, {}))


def format_commented_toml(experiment: Experiment) -> str:
    """The experiment's name, task, parameters, goal and schedule, with common other settings as comments."""
    lines = [
        "# Only task and parameters are required. To use a setting that is commented out, remove its #.",
        "",
        f"name = {_format_toml_value(experiment.name)}",
        _add_comment(f'task = "{experiment.task}"', f"one of {', '.join(TASKS)}"),
    ]
    response_type = experiment.response_type
    if "choice" in response_type.list_model_names():
        lines.append(_add_comment('# model = "auto"', 'weighs several models; "choice" ignores response times'))
    for key in response_type.option_names:
        example, comment = _RESPONSE_OPTIONS[key]
        lines.append(_add_comment(_format_setting(key, getattr(experiment, key) or None, example), comment))
    lines += [
        _add_comment("# timeout_s = 5.0", "lets a trial end unanswered"),
        *[_add_comment("# timeout_choice = 0", "if no response means no, or wrong")]
        * (response_type.is_binary and not experiment.layout.is_comparison),
        "",
        "# One section for each stimulus parameter, in your own units. In place of low and high, a parameter",
        '# may have values = [1, 2, 5] or categories = ["left", "right"], or be a constant, fixed = 3.',
    ]
    for index, (name, parameter) in enumerate(experiment.parameters.items()):
        lines += [*_format_parameter(name, parameter, with_comments=index == 0), ""]
    lines += [
        *_format_goal(experiment),
        "",
        *_format_schedule(experiment),
        "[stop]",
        f"max_trials = {experiment.stop.max_trials}",
        "# max_minutes = 15",
        _add_comment("# precision = 0.1", "stop once the 95% interval spans this share of the range"),
    ]
    return "\n".join(lines) + "\n"


def _format_parameter(name: str, parameter: Parameter, with_comments: bool) -> list[str]:
    is_commented = with_comments and isinstance(parameter, Range)
    settings = parameter.model_dump(exclude_defaults=True, exclude={"scale"} if is_commented else None)
    lines = [f"[parameters.{_format_toml_key(name)}]", *(_format_setting(*item) for item in settings.items())]
    if with_comments and isinstance(parameter, Range):
        lines.append(_add_comment(f'scale = "{parameter.scale}"', '"linear", or "log" where ratios matter'))
        if not parameter.discrete:
            lines.append(_add_comment("# levels = 256", "if only so many evenly spaced values can be shown"))
        if not parameter.unit:
            lines.append(_add_comment('# unit = "dB"', "a label for axes and results"))
    return lines


def _format_goal(experiment: Experiment) -> list[str]:
    kinds = ("" if experiment.layout.is_comparison else '"threshold", ') + '"optimum" (the best setting) or "explore"'
    lines = ["[goal]", _add_comment(f'kind = "{experiment.goal_kind}"', kinds)]
    goal = experiment.goal
    if experiment.response_type.field_name != "choice":
        lines.append(
            f'# For a threshold, set kind = "threshold" and level to the mean {experiment.response_type.field_name}.'
        )
    elif experiment.has_threshold:
        probability = _format_setting("probability", goal.probability, round(experiment.target_probability, 6))
        lines.append(_add_comment(probability, "by default halfway between chance and 1"))
    if goal.intensity or (experiment.has_threshold and experiment.space.ranges):
        intensity = _format_setting("intensity", goal.intensity, next(iter(experiment.space.ranges)))
        direction = _format_setting("direction", goal.direction if goal.sign < 0 else None, "decreasing")
        lines += [_add_comment(intensity, "the response rises along it"), _add_comment(direction, "or falls")]
    if goal.acquisition != "lookahead":
        lines.append(_format_setting("acquisition", goal.acquisition))
    return lines


def _format_schedule(experiment: Experiment) -> list[str]:
    settings = experiment.schedule.model_dump(exclude_defaults=True)
    return ["[schedule]", *(_format_setting(*item) for item in settings.items()), ""] if settings else []


def _format_setting(key: str, value: object, example: object = None) -> str:
    """If `value` is None, the line is a comment that shows `example`."""
    if value is None:
        return f"# {_format_setting(key, example)}"
    return f"{_format_toml_key(key)} = {_format_toml_value(value)}"


def _add_comment(setting: str, comment: str) -> str:
    return f"{setting:<27} # {comment}"


def _format_toml_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _format_toml_value(key)


def _format_toml_value(value: Any) -> str:
    """TOML writes scalars as JSON does."""
    if isinstance(value, dict):
        return f"{{ {', '.join(_format_setting(*item) for item in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False)

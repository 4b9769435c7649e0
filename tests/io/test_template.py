import re

import pytest

from rtgp.design.experiment import Experiment
from rtgp.design.tasks import TASKS
from rtgp.io.template import create_example_experiment, format_commented_toml


@pytest.mark.parametrize("task", TASKS)
def test_the_file_is_valid_with_and_without_its_optional_settings(task):
    experiment = create_example_experiment(task)
    text = format_commented_toml(experiment)
    assert Experiment.from_text(text).parameters == experiment.parameters
    assert Experiment.from_text(text).task == task
    assert Experiment.from_text(re.sub(r"(?m)^# (\w+ = )", r"\1", text)).stop.max_minutes == 15


def test_special_characters_in_names_are_quoted():
    parameters = {'dots.size "px"': {"low": 1e-7, "high": 1}, "c\u00f4t\u00e9": {"categories": ["a\\b", "\U0001f600"]}}
    experiment = create_example_experiment("pair").replace(parameters=parameters)
    assert Experiment.from_text(format_commented_toml(experiment)).parameters == experiment.parameters

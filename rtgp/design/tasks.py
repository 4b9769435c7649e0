"""The values of an experiment's `task`: each is a response type and a stimulus layout."""

from typing import NamedTuple

from rtgp.design.response_types import BestOf, Continuous, ForcedChoice, Preference, Rating, ResponseType, YesNo
from rtgp.design.stimulus_layouts import PAIR, SINGLE, StimulusLayout


class TaskDefinition(NamedTuple):
    response_type: type[ResponseType]
    layout: StimulusLayout
    """`option_count` replaces it with a comparison of that many slots."""


TASKS: dict[str, TaskDefinition] = {}


def register_task(name: str, response_type: type[ResponseType], layout: StimulusLayout = SINGLE) -> None:
    TASKS[name] = TaskDefinition(response_type, layout)


register_task("yes_no", YesNo)
register_task("forced_choice", ForcedChoice)
register_task("pair", Preference, PAIR)
register_task("best_of", BestOf, PAIR)
register_task("rating", Rating)
register_task("continuous", Continuous)

"""Messages that name options, and the error type for trial files.

A message is a template string. Each interface renders its `OptionName` values in its own syntax, so the same message
reads `rt_unit` in Python and --rt-unit on the command line.
"""

from collections.abc import Callable
from enum import Enum
from string.templatelib import Template


class OptionName(Enum):
    """Each value is the option's spelling in Python."""

    BY = "by"
    CHANCE = "chance"
    CHOICE = "choice"
    COLUMNS = "columns"
    DECIMAL = "decimal"
    ENCODING = "encoding"
    EXPERIMENT = "experiment"
    LABELS = "labels"
    MERGE = "merge"
    NEGATIVE = "negative"
    NO_RT = "rt=False"
    PARAMETER = "parameter"
    POSITIVE = "positive"
    PRESS = "press"
    RATING = "rating"
    RT = "rt"
    RT_UNIT = "rt_unit"
    SELECTED = "selected"
    TARGET = "target"
    TASK = "task"
    TOTAL = "total"
    VALUE = "value"
    WHERE = "where"


type Message = str | Template


def format_python_option(option: OptionName) -> str:
    return f"`{option.value}`"


def render_message(message: object, format_option: Callable[[OptionName], str] = format_python_option) -> str:
    """Render a message, which may contain other messages."""
    if isinstance(message, OptionName):
        return format_option(message)
    if not isinstance(message, Template):
        return str(message)
    return "".join(part if isinstance(part, str) else render_message(part.value, format_option) for part in message)


class TrialFileError(ValueError):
    """A file cannot be read as trials with the given options."""

    def __init__(self, message: Message) -> None:
        super().__init__(message)
        self.message = message

    def __str__(self) -> str:
        return render_message(self.message)

    def with_prefix(self, prefix: object) -> TrialFileError:
        return TrialFileError(t"{prefix}: {self.message}")

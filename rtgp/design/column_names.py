"""The names of a trial table's standard columns."""

from collections.abc import Collection

PREFIX = "rtgp_"
RESERVED_NAMES = ("choice", "rt_s", "rt_ms", "outcome", "excluded", "flags", "participant", "source", "item")
"""No parameter may have one of these names."""


def get_column_name(name: str, parameters: Collection[str]) -> str:
    """A parameter keeps its name, so a standard column of the same name takes the prefix `rtgp_`."""
    return PREFIX + name if name.casefold() in map(str.casefold, parameters) else name


def find_standard_column(columns: Collection[str], name: str, parameters: Collection[str]) -> str | None:
    """The column that holds the standard field `name`: the prefixed one, or else one that is not a parameter's."""
    return match_column(columns, PREFIX + name) or match_column(columns, get_column_name(name, parameters))


def match_column(columns: Collection[str], name: str) -> str | None:
    """The column of this name or, failing that, the only one that differs from it in letter case alone."""
    matches = [column for column in columns if str(column).casefold() == name.casefold()]
    return name if name in matches else matches[0] if len(matches) == 1 else None

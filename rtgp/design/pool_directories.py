"""A pool that is given as a directory, whose files are its items."""

import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from rtgp.design.errors import FieldError

type DirectoryLister = Callable[[str], Iterable[str]]
"""Returns the file names in a directory. Validation never opens a path itself, since a request may supply it."""

_NON_STIMULUS_SUFFIXES = {".csv", ".db", ".ini", ".json", ".md", ".toml", ".txt"}


def list_files(directory: Path) -> dict[str, Path]:
    """Each file's path, by its name in NFC: the form of an experiment file's text, which macOS does not use."""
    if not directory.is_dir():
        raise FieldError((), f"{directory} is not a directory")
    return {unicodedata.normalize("NFC", path.name): path for path in directory.iterdir() if not path.is_dir()}


def is_stimulus_name(name: str) -> bool:
    """False for the hidden files and notes that a directory of stimuli may also hold."""
    return not name.startswith(".") and PurePosixPath(name).suffix.lower() not in _NON_STIMULUS_SUFFIXES


def list_pool_items(directory: str, list_directory: DirectoryLister | None) -> list[str]:
    if list_directory is None:
        problem = "a directory needs an experiment file, an upload or a pathlib.Path; otherwise list the items"
        raise FieldError((), f"{problem}. Got {directory!r:.200}")
    if len(names := sorted(filter(is_stimulus_name, list_directory(directory)))) < 2:
        raise FieldError((), f"needs at least 2 media files, and {directory!r:.200} has {len(names)}")
    return names

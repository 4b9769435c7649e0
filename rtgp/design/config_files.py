"""Read an experiment from TOML or JSON, with errors that point at the line and the key."""

import json
import re
import tomllib
import unicodedata
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rtgp.design.errors import FieldError, extract_field_errors

MAX_CHARACTERS = 8_000_000  # twice the largest pool
MAX_PROBLEMS = 20
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+[\w"'-]++[ \t]*+){32}""")  # tomllib is quadratic in a key's parts


@dataclass(frozen=True)
class Problem:
    message: str
    """Starts with the key, if the error has one."""
    line: int | None = None
    """Counts from 1. None if the error has no line, as when a top-level key is missing."""


class ExperimentFileError(ValueError):
    def __init__(self, source: str, problems: list[Problem]) -> None:
        super().__init__(source, problems)
        self.source = source
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(
            f"{self.source}{f', line {problem.line}' if problem.line else ''}: {problem.message}"
            for problem in self.problems
        )


def read_config[Model: BaseModel](model_type: type[Model], path: str | PathLike[str], context: object = None) -> Model:
    """Read a TOML or JSON file, or raise `ExperimentFileError`."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise ExperimentFileError(str(path), [Problem("not UTF-8 text; save it again as UTF-8")]) from None
    return parse_config(model_type, text, str(path), context)


def parse_config[Model: BaseModel](model_type: type[Model], text: str, source: str, context: object = None) -> Model:
    """Parse TOML or JSON, or raise `ExperimentFileError`. Messages call it `source`; validators get `context`."""
    if len(text) > MAX_CHARACTERS:
        raise ExperimentFileError(source, [Problem(f"longer than the limit of {MAX_CHARACTERS:,} characters")])
    text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))
    if not text.strip():
        raise ExperimentFileError(source, [Problem("empty; an experiment needs a task and parameters")])
    is_json = source.lower().endswith(".json") or text.lstrip().startswith("{")
    try:
        settings = json.loads(text, object_pairs_hook=_reject_duplicate_keys) if is_json else _load_toml(text)
    except RecursionError:
        raise ExperimentFileError(source, [Problem("nested too deeply")]) from None
    except ValueError as error:
        raise ExperimentFileError(source, [_locate_syntax_error(error, text, "JSON" if is_json else "TOML")]) from None
    try:
        return model_type.model_validate(settings, context=context)
    except ValidationError as error:
        problems = [_locate_field_error(each, settings, text) for each in extract_field_errors(error)[:MAX_PROBLEMS]]
        raise ExperimentFileError(source, sorted(problems, key=lambda problem: problem.line or 0)) from None


def _load_toml(text: str) -> dict[str, Any]:
    if _DEEP_KEY.search(text):
        raise RecursionError
    return tomllib.loads(text)


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """By default, `json` silently keeps the last of two equal keys."""
    values = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"the key {key!r:.70} is given twice")
        values[key] = value
    return values


def _locate_syntax_error(error: ValueError, text: str, language: str) -> Problem:
    if not isinstance(error, tomllib.TOMLDecodeError | json.JSONDecodeError):
        return Problem(f"not valid {language}: {error}")
    lines = text.rstrip().split("\n")
    line = min(error.lineno, len(lines))  # an unexpected end is reported at the last non-blank line
    # repr() shows invisible characters, such as a no-break space.
    return Problem(f"not valid {language}: {error.msg}, in {lines[line - 1].strip()[:80]!r}", line)


def _locate_field_error(error: FieldError, settings: Any, text: str) -> Problem:
    """Follow the error's path through the settings and the text together, as far as it was written."""
    code = re.sub(r"""("(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')|#.*""", r"\1", text)  # without comments
    line, start = None, 0
    for key in error.path:
        if not isinstance(settings, dict) or key not in settings:
            break
        settings = settings[key]
        match = re.compile(rf"""(?<![\w-]){re.escape(str(key))}["']?[ \t]*[=:.\]]""").search(code, start)
        if match:
            line, start = code.count("\n", 0, match.start()) + 1, match.end()
    else:
        if error.problem.startswith("Input should"):
            return Problem(f"{error}, not {settings!r:.60}", line)
    return Problem(str(error), line)

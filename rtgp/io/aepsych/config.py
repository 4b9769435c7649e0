"""Parse AEPsych's INI configuration, and record which settings were read."""

import configparser
import json
import math
import re
from typing import Any

from rtgp.io.errors import TrialFileError
from rtgp.io.text import parse_number, quote_text

COMMON = "common"
OUTCOME_TYPE_BY_FIELD = {"choice": "binary", "rating": "ordinal", "value": "continuous"}
_OLD_OUTCOME_TYPES = {
    "single_probit": (1, "binary"),
    "single_continuous": (1, "continuous"),
    "pairwise_probit": (2, "binary"),
}


class Config:
    """Every section inherits from [common], also one that does not exist."""

    def __init__(self, source: str | dict[str, Any]) -> None:
        """`source` is INI text, or a dictionary of sections."""
        self._inherited, self._own = (_parse_ini(source, default_section) for default_section in (COMMON, ""))
        self._used: set[tuple[str, str]] = set()
        self.notes: list[str] = []

    def has_section(self, section: str) -> bool:
        return self._own.has_section(section)

    def get_text(self, section: str, *keys: str) -> str | None:
        """The value of the first of `keys` that is set. Later keys are older spellings."""
        for owner in (section, COMMON):
            for key in keys:
                if self._own.has_option(owner, key):
                    self._used.add((owner, key))
                    try:
                        return self._inherited.get(section if self.has_section(section) else COMMON, key)
                    except configparser.Error as error:
                        raise TrialFileError(f"[{owner}] {key}: {error.message}") from None
        return None

    def get_list(self, section: str, *keys: str) -> list[str]:
        text = (self.get_text(section, *keys) or "").strip("[]")
        return [item for part in text.split(",") if (item := part.strip().strip("'\""))]

    def get_number(self, section: str, *keys: str) -> float | None:
        text = self.get_text(section, *keys)
        if text and not _is_finite_number(text):
            self.notes.append(f"Ignored [{section}] {keys[0]}: {quote_text(text)} is not a number.")
            return None
        return parse_number(text) if text else None

    def get_boolean(self, section: str, key: str) -> bool:
        return self._own.BOOLEAN_STATES.get((self.get_text(section, key) or "").lower(), False)

    def get_array(self, section: str, key: str) -> Any:
        """A list of numbers, which may be nested. Empty if the key is not set."""
        text = self.get_text(section, key) or "[]"
        try:
            array = json.loads(
                re.sub(r"[^\s,\[\]]+", lambda match: repr(float(match[0])), re.sub(r",\s*\]", "]", text))
            )
        except ValueError, RecursionError:
            raise TrialFileError(f"[{section}] {key} must be a list of numbers, got {quote_text(text)}") from None
        return array if isinstance(array, list) else [array]

    def get_class_name(self, section: str) -> str:
        """Resolve an alias, which is a section with the key `class`."""
        return (self.has_section(section) and self.get_text(section, "class")) or section

    def list_unused_keys(self) -> dict[str, list[str]]:
        keys = {
            section: [key for key in self._own.options(section) if (section, key) not in self._used]
            for section in self._own.sections()
        }
        return {section: names for section, names in keys.items() if names}

    def get_trial_kind(self) -> tuple[int, list[str]]:
        """The number of stimuli in a trial, and the type of each outcome."""
        old_name = self.get_text(COMMON, "outcome_type") or "single_probit"
        stimulus_count, outcome_type = _OLD_OUTCOME_TYPES.get(old_name, (1, old_name))
        stimulus_count = int(self.get_number(COMMON, "stimuli_per_trial") or stimulus_count)
        if stimulus_count not in (1, 2):
            raise TrialFileError(f"[common] stimuli_per_trial must be 1 or 2, got {stimulus_count}")
        return stimulus_count, self.get_list(COMMON, "outcome_types") or [outcome_type]

    def get_parameters(self) -> dict[str, dict[str, Any]]:
        """Each parameter as an experiment file defines it, on a linear scale."""
        names = self.get_list(COMMON, "parnames")
        if not names:
            raise TrialFileError("[common] has no parnames")
        used_before = set(self._used)
        definitions = {name: definition for name in names if (definition := self._get_parameter(name))}
        if not (incomplete := [name for name in names if name not in definitions]):
            return definitions
        self._used = used_before  # AEPsych takes all bounds from lb and ub if any section is incomplete
        lows, highs = self.get_array(COMMON, "lb"), self.get_array(COMMON, "ub")
        if not len(lows) == len(highs) == len(names):
            raise TrialFileError(
                f"[{incomplete[0]}] needs par_type with its bounds or value, or else [common] needs lb and ub "
                f"with {len(names)} numbers each"
            )
        return {name: _create_range(low, high) for name, low, high in zip(names, lows, highs, strict=True)}

    def _get_parameter(self, name: str) -> dict[str, Any] | None:
        match self.get_text(name, "par_type"):
            case "continuous" | "integer" as kind:
                low, high = self.get_number(name, "lower_bound"), self.get_number(name, "upper_bound")
                return None if low is None or high is None else _create_range(low, high, kind == "integer")
            case "binary":
                return _create_range(0, 1, is_integer=True)
            case "categorical" if choices := self.get_list(name, "choices"):
                return {"categories": choices}
            case "fixed" if value := self.get_text(name, "value"):
                return {"fixed": parse_number(value) if _is_finite_number(value) else value}
        return None


def _is_finite_number(text: str) -> bool:
    return (number := parse_number(text)) is not None and math.isfinite(number)


def _create_range(low: float, high: float, is_integer: bool = False) -> dict[str, Any]:
    return {"fixed": low} if low == high else {"low": low, "high": high, "integer": is_integer}


def _parse_ini(source: str | dict[str, Any], default_section: str) -> configparser.ConfigParser:
    parser = configparser.ConfigParser(
        default_section=default_section,
        allow_no_value=True,
        inline_comment_prefixes="#",
        interpolation=configparser.ExtendedInterpolation(),
    )
    try:
        if isinstance(source, str):
            parser.read_string(source, "the configuration")
        else:
            parser.read_dict({name: section for name, section in source.items() if isinstance(section, dict)})
    except (configparser.Error, ValueError) as error:
        raise TrialFileError(" ".join(str(error).split())) from None
    return parser

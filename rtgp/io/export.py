"""The export format: rtgp's own table format, with further columns for the rest of the trial log."""

import csv
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from rtgp.design.column_names import get_column_name
from rtgp.design.experiment import Experiment
from rtgp.design.types import Stimulus
from rtgp.io.errors import TrialFileError
from rtgp.io.text import normalize_cell
from rtgp.session.log import LoggedTrial

TEXT_COLUMNS = ("exclusion_reason", "metadata", "session_metadata")
"""Columns that are read back as text, whatever they hold."""

_SESSION_COLUMNS = ("session_metadata", "group", "condition", "end_reason", "session_exclusion_reason", "identified")


class ExportedSession(NamedTuple):
    """What every row of a session repeats. The fields from `metadata` on are `_SESSION_COLUMNS`."""

    participant: str
    id: str
    metadata: Mapping[str, Any]
    group: str | None
    condition: str | None
    end_reason: str | None
    exclusion_reason: str | None
    identified: bool
    """Whether enrolment or an import says who this is. If not, the name does not join it to other sessions."""


def format_experiment_file(experiment: Experiment) -> str:
    """TOML, without the settings that have their default."""
    settings = experiment.model_dump(mode="json", exclude_defaults=True)
    if experiment.option_count:  # its default is not the field's
        settings.setdefault("schedule", {})["initial_trials"] = experiment.schedule.initial_trials
    return tomli_w.dumps(settings)


def find_exported_parameters(columns: Collection[str]) -> list[str]:
    """The stimulus columns of an export, which are those with a `proposed_` counterpart. Empty for other tables."""
    return [name for name in columns if f"proposed_{name}" in columns]


def get_prediction_column(experiment: Experiment) -> str:
    return "predicted_probability" if experiment.response_type.field_name == "choice" else "predicted_mean"


def get_trial_columns(experiment: Experiment) -> list[str]:
    stimulus_columns = experiment.space.columns
    leading = ["participant", "session_id", "trial"]
    trailing = [
        *experiment.answer_fields,
        *("rt_s", "outcome", "source", "flags", "excluded", "exclusion_reason"),
        *(f"proposed_{name}" for name in stimulus_columns),
        *(get_prediction_column(experiment), "trials_seen", "onset_s", "proposed_at", "answered_at", "compute_s"),
        *("metadata", *_SESSION_COLUMNS),
    ]
    return [
        *(get_column_name(name, stimulus_columns) for name in leading),
        *stimulus_columns,
        *(get_column_name(name, stimulus_columns) for name in trailing),
    ]


def iterate_trial_rows(
    experiment: Experiment,
    session: ExportedSession,
    trials: Iterable[LoggedTrial],
) -> Iterator[list[object]]:
    """Yield a row under `get_trial_columns` for each trial that is not pending.

    All trials of an excluded session are marked `excluded`, so that a fit of the file leaves them out too.
    """
    space, (participant, session_id, *session_cells) = experiment.space, session
    answer_fields = experiment.answer_fields

    def flatten_stimulus(stimulus: Stimulus) -> list[object]:
        return [values.get(name) for values in space.layout.split_stimulus(stimulus) for name in space.names]

    for trial in trials:
        if trial.outcome is None:
            continue
        excluded = trial.excluded or session.exclusion_reason is not None
        reason = trial.exclusions[-1].reason if trial.exclusions else None
        times = (time and time.isoformat(timespec="milliseconds") for time in (trial.proposed_at, trial.answered_at))
        yield [
            *(participant, session_id, trial.index),
            *flatten_stimulus(trial.shown or trial.stimulus),
            *(getattr(trial, name) for name in answer_fields),
            *(trial.rt_s, trial.outcome, trial.source, " ".join(trial.flags), excluded, reason),
            *flatten_stimulus(trial.stimulus),
            *(trial.probability, trial.trials_seen, trial.onset_s, *times, trial.compute_s),
            *(trial.metadata, *session_cells),
        ]


def read_exported_sessions(experiment: Experiment, path: Path) -> list[ExportedSession]:
    """Return each session of an export. Any other file gives an empty list.

    A reader of trials would convert a label such as 01 to a number.
    """
    stimulus_columns = experiment.space.columns
    names = [get_column_name(name, stimulus_columns) for name in ("participant", "session_id", *_SESSION_COLUMNS)]
    if not path.is_file():
        return []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        header = file.readline(csv.field_size_limit())
        if not set(names) <= set(header.strip().split(",")):
            return []
        file.seek(0)
        sessions, reader = {}, csv.DictReader(file, restval="")
        try:
            for row in reader:
                if row[names[1]] and row[names[1]] not in sessions:
                    sessions[row[names[1]]] = _parse_session([row[name] for name in names])
        except (csv.Error, json.JSONDecodeError, RecursionError) as error:
            raise TrialFileError(f"{path}: line {reader.line_num} has no valid session_metadata: {error}") from None
    return list(sessions.values())


def _parse_session(cells: list[str]) -> ExportedSession:
    participant, session_id, metadata, group, condition, end_reason, reason, identified = map(normalize_cell, cells)
    return ExportedSession(
        *(participant, session_id, json.loads(metadata or "{}")),
        *(group or None, condition or None, end_reason or None, reason or None),
        identified.lower() == "true",
    )

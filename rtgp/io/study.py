"""Read one or many trial files as an experiment and its sessions."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from rtgp.analysis.participants import SessionKey
from rtgp.design.column_names import get_column_name
from rtgp.design.errors import FieldError
from rtgp.design.experiment import Experiment
from rtgp.design.parameters import Fixed, Range
from rtgp.design.space import ITEM
from rtgp.design.stimulus_layouts import StimulusLayout
from rtgp.design.tables import parse_trial_table
from rtgp.design.trials import UNBOUNDED_SOURCES, Trial
from rtgp.io.columns import find_column, require_column
from rtgp.io.errors import Message, OptionName, TrialFileError
from rtgp.io.identity import label_files, separate_parts, split_sessions
from rtgp.io.options import ReadLog, ReadOptions
from rtgp.io.reading import read_file
from rtgp.io.schema_inference import MAX_INFERRED_PARAMETERS, find_parameters, infer_experiment
from rtgp.io.task_inference import infer_task
from rtgp.io.text import format_list, quote_text


@dataclass(frozen=True)
class TrialFile:
    path: Path
    table: pd.DataFrame
    log: ReadLog


@dataclass(frozen=True)
class Study:
    experiment: Experiment
    paths: Sequence[Path]
    table: pd.DataFrame
    """The rows of all files, not yet validated against the experiment."""
    notes: list[Message]
    """What was used and what was assumed."""

    def iterate_sessions(self) -> Iterator[tuple[SessionKey, pd.DataFrame]]:
        return split_sessions(self.table, self.experiment.parameters)

    def parse_sessions(self) -> dict[SessionKey, list[Trial]]:
        """Validate every row, and return each session's trials."""
        try:
            return {key: parse_trial_table(self.experiment, rows) for key, rows in self.iterate_sessions()}
        except FieldError as error:
            raise locate_error(self.paths, error) from None


def read_study(
    paths: Sequence[Path],
    options: ReadOptions,
    experiment: Experiment | None = None,
    parameters: Sequence[str] = (),
    chance: float | None = None,
) -> Study:
    """Without `experiment`, infer one from the columns `parameters`, which are optional in rtgp's own table format."""
    if experiment:
        if parameters or chance is not None or options.task not in (None, experiment.task):
            raise TrialFileError(
                t"the {OptionName.EXPERIMENT} file sets these; "
                t"leave out {OptionName.TASK}, {OptionName.PARAMETER} and {OptionName.CHANCE}"
            )
        options = replace(options, task=experiment.task, allows_ties=experiment.allow_ties)
        names = list(experiment.parameters)
        files = read_files(paths, options, experiment, names)
        files = [_select_stimulus_rows(file, names, experiment.layout, experiment) for file in files]
        table, notes = join_files(files, options, names)
    else:
        experiment, table, notes = _read_without_experiment(paths, options, parameters, chance)
    return Study(experiment, paths, table, [*notes, *_check_timeouts(table, experiment), *_check_letter_case(table)])


def _read_without_experiment(
    paths: Sequence[Path], options: ReadOptions, parameters: Sequence[str], chance: float | None
) -> tuple[Experiment, pd.DataFrame, list[Message]]:
    files = read_files(paths, options, None, parameters)
    all_rows = pd.concat(file.table for file in files)
    declared = list(dict.fromkeys(name for file in files for name in file.log.parameters))
    task = infer_task(all_rows, {file.log.answer_field for file in files}, options, [*parameters, *declared], chance)
    stimulus_rows = all_rows.drop(columns=task.answer_columns)
    names = list(parameters) or _infer_parameters(declared, stimulus_rows, options, task.layout)
    table, notes = join_files([_select_stimulus_rows(file, names, task.layout, None) for file in files], options, names)
    bounded_rows = table[~table["source"].isin(UNBOUNDED_SOURCES)] if "source" in table else table
    try:
        experiment = infer_experiment(bounded_rows, names, task, paths[0].stem if len(paths) == 1 else "trials")
    except TrialFileError as error:
        raise locate_error(paths, error) from None
    return experiment, table, [*notes, *_describe_parameters(experiment), *task.notes]


def locate_error(paths: Sequence[Path], error: FieldError | TrialFileError) -> TrialFileError:
    """Add the file name to an error about joined files. With several files, the row label has it already."""
    if isinstance(error, FieldError):
        match error.path:
            case (row, column, *_):
                error = TrialFileError(f"{row}, column {quote_text(str(column))}: {error.problem}")
            case _:
                error = TrialFileError(str(error))
    return error.with_prefix(paths[0]) if len(paths) == 1 else error


def read_files(
    paths: Sequence[Path], options: ReadOptions, experiment: Experiment | None = None, parameters: Collection[str] = ()
) -> list[TrialFile]:
    files = [TrialFile(path, *read_file(path, options, experiment, parameters)) for path in dict.fromkeys(paths)]
    for file in files:
        if file.table["rt_s"].notna().any():  # exposes a wrong unit or column
            file.log.notes.append(f"Median response time: {file.table['rt_s'].median():.3g} s.")
    return files


def join_files(
    files: Sequence[TrialFile], options: ReadOptions, parameters: Collection[str] = ()
) -> tuple[pd.DataFrame, list[Message]]:
    """Concatenate the files into a table whose index gives each row's origin. Also return the notes on reading them."""
    notes: list[Message] = [t"{file.path.name}: {file.log.format_summary()}" for file in files]
    if len(files) == 1:
        return files[0].table, notes
    session_column = get_column_name("session", parameters)
    table = pd.concat(
        # As objects, integer identifiers do not become floats next to a file that has none.
        file.table.astype({name: object for name in ("participant", session_column) if name in file.table})
        for file in files
    )
    origins = [f"{row} of {file.path}" for file in files for row in file.table.index]
    labels = pd.Series(label_files([file.path for file in files]).values()).repeat([len(file.table) for file in files])
    table, part_notes = separate_parts(
        table.reset_index(drop=True), labels.reset_index(drop=True), options, session_column, "file"
    )
    return table.set_axis(origins), notes + part_notes


def _infer_parameters(
    declared: list[str], table: pd.DataFrame, options: ReadOptions, layout: StimulusLayout
) -> list[str]:
    """The parameters of a table in rtgp's own format. Other formats have too many unrelated columns to infer them."""
    names = [
        name for name in find_parameters(table, layout, declared) if name not in (options.answer_column, options.rt)
    ]
    if not names and all(find_column(table, ITEM + suffix) for suffix in layout.column_suffixes):
        return [ITEM]
    if (declared or options.answer_column is None) and 0 < len(names) <= MAX_INFERRED_PARAMETERS:
        return names
    advice = t"name each stimulus {OptionName.PARAMETER}, or give an {OptionName.EXPERIMENT} file"
    if layout.is_comparison:
        advice += t". Options have the columns NAME_a, NAME_b, ..., to which {OptionName.COLUMNS} can rename others"
    complete_first = sorted(names, key=lambda name: name in table and table[name].hasnans)
    raise TrialFileError(t"{advice}. Candidates: {format_list(map(quote_text, complete_first or table.columns), 30)}")


def _select_stimulus_rows(
    file: TrialFile, names: list[str], layout: StimulusLayout, experiment: Experiment | None
) -> TrialFile:
    """Rename the stimulus columns to the parameters' spelling, and drop rows with no stimulus, such as instructions."""
    table = file.table
    sides = layout.column_suffixes
    item_columns = [f"item{side}" for side in sides if experiment and experiment.pool and f"item{side}" in table]
    advice = t" for the stimulus; {OptionName.COLUMNS} can rename one"
    renames = {}
    try:
        for name in names:
            is_optional = item_columns or (experiment and isinstance(experiment.parameters[name], Fixed))
            for column in (name + side for side in sides):
                if not is_optional or find_column(table, column):
                    renames[require_column(table, column, advice)] = column
    except TrialFileError as error:
        raise error.with_prefix(file.path) from None
    table = table.rename(columns=renames)
    is_blank = table[[*renames.values(), *item_columns]].isna().all(axis=1).to_numpy()
    if is_blank.all():
        raise TrialFileError(f"{file.path}: no answered row has a value of {format_list(map(quote_text, renames))}")
    if is_blank.any():
        blank_rows = table.index[is_blank].unique()
        file.log.record_dropped(f"with no stimulus (the first is row {blank_rows.min()})", len(blank_rows))
        table = table[~is_blank]
    return replace(file, table=table)


def _describe_parameters(experiment: Experiment) -> Iterator[Message]:
    ranges = [
        f"{name} {parameter.low:.4g} to {parameter.high:.4g}{' (log scale)' if parameter.scale == 'log' else ''}"
        if isinstance(parameter, Range)
        else f"{name} ({format_list(map(quote_text, parameter.categories), 5)})"
        for name, parameter in experiment.space.varied.items()
    ]
    if not ranges:
        yield f"The stimuli are taken as a pool of {len(experiment.space.pool):,} items."
        return
    yield f"Parameters, with bounds from the data: {'; '.join(ranges)}."
    if experiment.goal.kind == "optimum":
        yield "Categories have no threshold, so the answer is the setting with the highest mean response."


def _check_timeouts(table: pd.DataFrame, experiment: Experiment) -> Iterator[str]:
    if "outcome" in table and experiment.timeout_s is None and experiment.timeout_choice is None:
        untimed_count = ((table["outcome"] == "timeout") & table["rt_s"].isna()).sum()
        if untimed_count:
            yield f"Timeouts that the fit cannot use as the experiment has no timeout_s: {untimed_count:,}."


def _check_letter_case(table: pd.DataFrame) -> Iterator[str]:
    names = dict.fromkeys(map(str, table["participant"].unique())) if "participant" in table else {}
    counts = Counter(name.casefold() for name in names)
    if similar := [quote_text(name) for name in names if counts[name.casefold()] > 1]:
        yield f"These participants differ only in letter case, and are fitted separately: {format_list(similar)}."

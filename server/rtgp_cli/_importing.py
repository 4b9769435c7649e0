"""Store the sessions of `rtgp import`, one at a time, so that an interrupted import can be run again.

A session's trials are committed in one transaction. Stored sessions are recognized by a digest of their trials.
"""

import hashlib
import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from pydantic import BaseModel, ValidationError

from rtgp.analysis.participants import SessionKey
from rtgp.design.column_names import get_column_name
from rtgp.design.errors import FieldError, extract_field_errors
from rtgp.design.experiment import Experiment
from rtgp.design.types import Label
from rtgp.io.columns import to_identifiers
from rtgp.io.export import ExportedSession
from rtgp.io.records import create_trial_records, read_session_metadata
from rtgp.io.study import Study, locate_error
from rtgp.io.text import format_list
from rtgp.session.log import LoggedTrial
from rtgp_cli._errors import CommandError
from rtgp_cli._stores import Store
from rtgp_server.api.imports import Import, ImportedTrial
from rtgp_server.api.limits import MAX_IMPORTED_TRIALS
from rtgp_server.api.schemas import NewSession
from rtgp_server.auth.tokens import generate_token
from rtgp_server.storage.sessions import StoredSession


class Fingerprint(NamedTuple):
    participant: str
    trial_count: int
    digest: str

    @property
    def seed(self) -> int:
        """The new session's seed. It marks a session that was created but never received its trials."""
        return int(self.digest[:8], 16) >> 1


class SessionImport(BaseModel):
    participant: Label
    session: NewSession
    exclusion_reason: Label | None = None
    batch: Import


def iterate_imports(
    study: Study, participant: str | None, finish: bool, exported: Mapping[str, ExportedSession]
) -> Iterator[SessionImport]:
    """Validate and yield each session, as the server would validate it.

    `participant` overrides the file's. `exported` holds the sessions of those files that are exports, by id.
    """
    experiment = study.experiment
    for key, rows in study.iterate_sessions():
        if len(rows) > MAX_IMPORTED_TRIALS:
            raise CommandError(key.add_label(f"{len(rows):,} trials exceed the limit of {MAX_IMPORTED_TRIALS:,}"))
        try:
            records = create_trial_records(experiment, rows)
            session = exported.get(key.session) or _describe_session(experiment, key, rows)
            if session.exclusion_reason:  # an export marks all of its trials, and those with a reason are excluded too
                records = [record | {"excluded": "exclusion_reason" in record} for record in records]
            trials = [
                _validate_record(experiment, record, row) for record, row in zip(records, rows.index, strict=True)
            ]
        except FieldError as error:
            raise locate_error(study.paths, error) from None
        yield _create_import(session, participant or key.participant or study.paths[0].stem, trials, finish)


def _create_import(
    session: ExportedSession, participant: str, trials: list[ImportedTrial], finish: bool
) -> SessionImport:
    new_session = NewSession(
        participant=participant,
        metadata=dict(session.metadata),
        group=session.group,
        condition=session.condition,
        assign=False,
        anonymous=not session.identified,
    )
    batch = Import.model_validate({"trials": trials, "finish": finish, "end_reason": session.end_reason})
    return SessionImport(
        participant=participant, session=new_session, exclusion_reason=session.exclusion_reason, batch=batch
    )


def _describe_session(experiment: Experiment, key: SessionKey, rows: pd.DataFrame) -> ExportedSession:
    """For a file that is not an export. A column gives the session's group or condition if it has one value."""
    labels = []
    for name in ("group", "condition"):
        column = get_column_name(name, experiment.parameters)
        values = to_identifiers(rows[column]).dropna().unique() if column in rows else []
        labels.append(str(values[0]) if len(values) == 1 else None)
    metadata = read_session_metadata(experiment, rows, key.session)
    return ExportedSession(key.participant, key.session, metadata, labels[0], labels[1], None, None, identified=True)


def _validate_record(experiment: Experiment, record: object, row: object) -> ImportedTrial:
    try:
        trial = ImportedTrial.model_validate(record)
        trial.create_row(experiment)
    except ValidationError as error:
        raise extract_field_errors(error)[0].with_path_prefix(f"row {row}") from None
    except FieldError as error:
        raise error.with_path_prefix(f"row {row}") from None
    return trial


def append_trials(store: Store, session: StoredSession, session_import: SessionImport, again: bool) -> None:
    """Add trials to an existing session, unless it holds the same sequence already."""
    new = list(map(_get_trial_content, session_import.batch.trials))
    stored = list(map(_get_trial_content, store.list_trials(session)))
    starts = (index for index, content in enumerate(stored) if content == new[0])
    if not again and any(stored[start : start + len(new)] == new for start in starts):
        raise CommandError("the session has these trials already; --again adds them once more")
    store.import_trials(session, session_import.batch.model_copy(update={"end_reason": None}))
    print(f"{session.participant}: added {len(new):,} trials to session {session.id}.")


def create_sessions(store: Store, experiment_id: str, imports: Iterable[SessionImport], again: bool) -> None:
    """Validate all sessions, then store the missing ones. In between they are in a temporary file, not in memory."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n") as spool:
        fingerprints = []
        for session_import in imports:
            fingerprints.append(_compute_fingerprint(session_import.participant, session_import.batch.trials))
            print(session_import.model_dump_json(exclude_defaults=True), file=spool)
        is_missing = _find_missing_sessions(store, experiment_id, fingerprints, again)
        if not all(is_missing):
            print(f"Resuming: {is_missing.count(False):,} of {len(is_missing):,} sessions are stored already.")
        spool.seek(0)
        created: list[StoredSession] = []
        try:
            for line, fingerprint, missing in zip(spool, fingerprints, is_missing, strict=True):
                if missing:
                    session_import, secret = SessionImport.model_validate_json(line), generate_token()
                    new_session = session_import.session.model_copy(update={"seed": fingerprint.seed})
                    created.append(store.start_session(experiment_id, new_session, secret))
                    if session_import.exclusion_reason:
                        store.exclude_session(created[-1], session_import.exclusion_reason)
                    store.import_trials(created[-1], session_import.batch)
                    _print_created(store.get_session(created[-1].id), secret)
        except Exception:
            for session in created:
                store.delete_session(session)
            print(f"The import failed, so its {len(created):,} new sessions were deleted.")
            raise


def _print_created(session: StoredSession, secret: str) -> None:
    """Flushed at once, since the secret is stored nowhere."""
    state = "It is finished." if session.end_reason else f"A client continues it with the secret {secret}"
    print(
        f"{session.participant}: {session.finished_trials:,} trials in the new session {session.id}. {state}",
        flush=True,
    )


def _find_missing_sessions(
    store: Store, experiment_id: str, fingerprints: list[Fingerprint], again: bool
) -> list[bool]:
    """Return whether each session must be stored, and delete the empty sessions that an interrupted import left.

    The sessions with the fewest stored copies are the missing ones, so that an interrupted `--again` resumes too.
    """
    by_participant = defaultdict(set)
    for fingerprint in fingerprints:
        by_participant[fingerprint.participant].add(fingerprint)
    stored_counts, unrelated, abandoned = Counter[Fingerprint](), [], []
    for session in store.list_sessions(experiment_id):
        if not (candidates := by_participant.get(session.participant)):
            continue
        if session.next_index == 0 and any(session.seed == each.seed for each in candidates if each.trial_count):
            abandoned.append(session)
        elif match := _match_session(store, session, candidates):
            stored_counts[match] += 1
        else:
            unrelated.append(session)

    # Identical sessions in the files share their stored copies in turn.
    multiplicities, occurrences, copy_counts = Counter(fingerprints), Counter[Fingerprint](), []
    for fingerprint in fingerprints:
        copy_counts.append(
            len(range(occurrences[fingerprint], stored_counts[fingerprint], multiplicities[fingerprint]))
        )
        occurrences[fingerprint] += 1
    min_copy_count = min(copy_counts)
    if min_copy_count and not again:
        raise CommandError("these participants have a session already, with the same trials; nothing was added")
    is_missing = [count == min_copy_count for count in copy_counts]
    names = {fingerprint.participant for fingerprint, missing in zip(fingerprints, is_missing, strict=True) if missing}
    conflicts = [f"{session.participant} ({session.id})" for session in unrelated if session.participant in names]
    if conflicts and not again:
        raise CommandError(
            f"these participants have a session already, with other trials: {format_list(conflicts)}. "
            "Add to one with --into ID, or start others with --again"
        )
    for session in abandoned:
        store.delete_session(session)
    return is_missing


def _match_session(store: Store, session: StoredSession, candidates: set[Fingerprint]) -> Fingerprint | None:
    """The longest candidate that the session starts with. A client may have continued it since its import."""
    trials = store.list_trials(session)
    for trial_count in sorted({candidate.trial_count for candidate in candidates}, reverse=True):
        fingerprint = _compute_fingerprint(session.participant, trials[:trial_count])
        if fingerprint in candidates and (trial_count or session.seed == fingerprint.seed):
            return fingerprint
    return None


def _compute_fingerprint(participant: str, trials: Sequence[ImportedTrial | LoggedTrial]) -> Fingerprint:
    content = json.dumps([participant, *map(_get_trial_content, trials)], sort_keys=True)
    return Fingerprint(participant, len(trials), hashlib.sha256(content.encode()).hexdigest())


def _get_trial_content(trial: ImportedTrial | LoggedTrial) -> tuple[object, ...]:
    answer = next((each for each in (trial.choice, trial.rating, trial.value) if each is not None), None)
    return trial.shown or trial.stimulus, answer, trial.rt_s

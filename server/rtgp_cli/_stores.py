"""Two implementations of one interface to stored sessions: through a running server, or directly in a database."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

from tqdm import tqdm

from rtgp.design.results import Estimate
from rtgp.io.text import format_list
from rtgp.session.history import History
from rtgp.session.log import LoggedTrial, SessionLog
from rtgp_cli._errors import CommandError
from rtgp_cli._options import create_researcher_client
from rtgp_client import Client, RtgpError
from rtgp_server.api.imports import Import
from rtgp_server.api.schemas import NewSession
from rtgp_server.auth import tokens
from rtgp_server.errors import NotFoundError
from rtgp_server.exports import rows
from rtgp_server.storage import (
    erasure,
    exclusions,
    experiments,
    history,
    imports,
    people,
    session_starts,
    sessions,
    studies,
)
from rtgp_server.storage.database import Database
from rtgp_server.storage.experiments import StoredExperiment
from rtgp_server.storage.sessions import StoredSession
lazy from rtgp_server.workers.jobs import compute_estimate  # imports torch
lazy from rtgp_server.workers.study_jobs import render_study_files


class ServerStore:
    def __init__(self, client: Client) -> None:
        self.client = client

    def list_experiments(self) -> list[StoredExperiment]:
        return [StoredExperiment(**fields) for fields in self.client.request("GET", "/v1/experiments")["experiments"]]

    def list_sessions(self, experiment_id: str) -> list[StoredSession]:
        reply = self.client.request("GET", f"/v1/experiments/{experiment_id}/sessions")
        return [StoredSession(**fields) for fields in reply["sessions"]]

    def get_session(self, session_id: str) -> StoredSession:
        try:
            return StoredSession(**self._request_session("GET", session_id))
        except RtgpError as error:
            raise NotFoundError() if error.status == 404 else error from None

    def list_trials(self, session: StoredSession) -> list[LoggedTrial]:
        return [LoggedTrial(**fields) for fields in self._request_session("GET", session.id, "/trials")["trials"]]

    def load_log(self, session: StoredSession) -> SessionLog:
        return SessionLog(**self._request_session("GET", session.id, "/log"))

    def iterate_trials_csv(self, stored: StoredExperiment, sessions: Iterable[StoredSession]) -> Iterator[bytes]:
        """One request for each session, since the client holds a whole reply in memory."""
        for index, session in enumerate(sessions):
            content = self.client.send("GET", f"/v1/sessions/{session.id}/trials.csv")
            yield content.partition(b"\n")[2] if index else content

    def iterate_estimates_csv(self, stored: StoredExperiment, session: StoredSession | None) -> Iterator[bytes]:
        """The estimate of `session`, or of all the experiment's sessions."""
        resource = f"sessions/{session.id}" if session else f"experiments/{stored.id}"
        yield self.client.send("GET", f"/v1/{resource}/estimates.csv")

    def get_study_files(self, stored: StoredExperiment) -> dict[str, bytes]:
        with tqdm(desc="Fitting", unit="participant", delay=2) as bar:
            while (status := self.client.request("GET", f"/v1/dashboard/experiments/{stored.id}/study"))["is_updating"]:
                progress = status["progress"] or {"done_count": bar.n, "total_count": bar.total}
                done_count, bar.total = progress["done_count"], progress["total_count"]
                bar.update(done_count - bar.n)
                time.sleep(0.5)
        path = f"/v1/experiments/{stored.id}/study"
        return {name: self.client.send("GET", f"{path}/{name}") for name in get_args(studies.DownloadName)}

    def start_session(self, experiment_id: str, new: NewSession, secret: str) -> StoredSession:
        body = {**new.model_dump(mode="json"), "secret": secret}
        started = self.client.request("POST", f"/v1/experiments/{experiment_id}/sessions", body, repeatable=True)
        return self.get_session(started["id"])

    def exclude_session(self, session: StoredSession, reason: str) -> None:
        self._request_session("PUT", session.id, "/exclusion", {"reason": reason})

    def import_trials(self, session: StoredSession, batch: Import) -> None:
        self._request_session("POST", session.id, "/trials", batch.model_dump(mode="json", exclude_defaults=True))

    def delete_session(self, session: StoredSession) -> None:
        self._request_session("DELETE", session.id)

    def _request_session(self, method: str, session_id: str, subpath: str = "", body: object = None) -> Any:
        return self.client.request(method, f"/v1/sessions/{quote(session_id, safe='')}{subpath}", body)


class DatabaseStore:
    """Safe while a server uses the same database, as one more replica would be."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def list_experiments(self) -> list[StoredExperiment]:
        return experiments.list_experiments(self._database)

    def list_sessions(self, experiment_id: str) -> list[StoredSession]:
        return sessions.list_sessions(self._database, experiment_id)

    def get_session(self, session_id: str) -> StoredSession:
        return sessions.get_session(self._database, session_id)

    def list_trials(self, session: StoredSession) -> list[LoggedTrial]:
        return list(history.iterate_trials(self._database, session))

    def load_log(self, session: StoredSession) -> SessionLog:
        return history.load_log(self._database, session)

    def iterate_trials_csv(self, stored: StoredExperiment, sessions: Iterable[StoredSession]) -> Iterator[bytes]:
        return rows.iterate_trials_csv(self._database, stored.experiment, sessions)

    def iterate_estimates_csv(self, stored: StoredExperiment, session: StoredSession | None) -> Iterator[bytes]:
        """The estimate of `session`, or of all the experiment's sessions."""
        selected = [session] if session else self.list_sessions(stored.id)
        return rows.iterate_estimates_csv(self._database, stored.experiment, selected, _estimate_in_process)

    def get_study_files(self, stored: StoredExperiment) -> dict[str, bytes]:
        selection = studies.select_study_sessions(self._database, stored.id)
        files = render_study_files(selection.experiment, *studies.load_study_sessions(self._database, selection))
        return {name: files[name] for name in get_args(studies.DownloadName)}

    def start_session(self, experiment_id: str, new: NewSession, secret: str) -> StoredSession:
        token = tokens.derive_session_token(experiment_id, secret)
        assert new.participant
        person = None if new.anonymous else people.find_enrolled_person(self._database, experiment_id, new.participant)
        options = session_starts.StudyOptions(
            person.id if person else None, not new.anonymous, new.group, new.condition, new.assign
        )
        return session_starts.start_session(
            self._database, experiment_id, new.participant, token, new.seed, new.metadata, options=options
        )

    def exclude_session(self, session: StoredSession, reason: str) -> None:
        exclusions.set_session_exclusion(self._database, session, reason)

    def import_trials(self, session: StoredSession, batch: Import) -> None:
        trial_rows = batch.create_rows(sessions.get_session_definition(self._database, session))
        imports.import_trials(self._database, session, trial_rows, batch.get_end_reason())

    def delete_session(self, session: StoredSession) -> None:
        erasure.delete_sessions(self._database, session.experiment_id, [session.id])


def _estimate_in_process(session: StoredSession, session_history: History, along: str | None) -> Estimate:
    try:
        return compute_estimate(session_history, None, along)
    except (ArithmeticError, RuntimeError) as error:
        raise rows.FitFailedError(str(error)) from error


Store = ServerStore | DatabaseStore


@contextmanager
def open_store(
    server: str | None, api_key: str | None, key_file: Path | None, database: str, password_file: Path | None
) -> Iterator[Store]:
    if server is None:
        with Database(database, password_file, create=False) as opened:
            yield DatabaseStore(opened)
    else:
        with open_server_store(server, api_key, key_file) as store:
            yield store


def resolve_identifier(store: Store, identifier: str | None) -> tuple[StoredExperiment, StoredSession | None]:
    """Find an experiment by its id or name, or a session by its id. None selects the only experiment."""
    all_experiments = store.list_experiments()
    matches = [stored for stored in all_experiments if identifier in (None, stored.id, stored.experiment.name)]
    if len(matches) == 1:
        return matches[0], None
    if matches:
        raise CommandError(
            f"several experiments match; select one with --experiment ID: {_format_experiments(matches)}"
        )
    if not all_experiments:
        raise CommandError("there are no experiments here yet")
    try:
        session = store.get_session(identifier or "")
    except NotFoundError:
        raise CommandError(
            f"{identifier!r} is not an experiment or a session. "
            f"The experiments are {_format_experiments(all_experiments)}"
        ) from None
    return next(stored for stored in all_experiments if stored.id == session.experiment_id), session


def resolve_experiment(store: Store, identifier: str | None) -> StoredExperiment:
    stored, session = resolve_identifier(store, identifier)
    if session:
        raise CommandError(f"--experiment: {identifier!r} is a session, of the experiment {stored.id}")
    return stored


def resolve_session(store: Store, session_id: str) -> StoredSession:
    try:
        return store.get_session(session_id)
    except NotFoundError:
        raise CommandError(f"there is no session with the id {session_id!r}; its dashboard page shows the id") from None


def _format_experiments(all_experiments: Sequence[StoredExperiment]) -> str:
    return format_list(
        f"{stored.id} ({stored.experiment.name}, {stored.created_at:%Y-%m-%d})" for stored in all_experiments
    )


@contextmanager
def open_server_store(server: str, api_key: str | None, key_file: Path | None) -> Iterator[ServerStore]:
    with closing(create_researcher_client(server, api_key, key_file)) as client:
        yield ServerStore(client)

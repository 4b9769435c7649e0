"""A client for an rtgp server. Copy this file beside your script: it needs Python 3.8 and nothing else.

In PsychoPy, or any script that shows stimuli:

    handler = AdaptiveHandler(link, participant="p01")
    for stimulus in handler:
        ...
        handler.addResponse(choice, rt)

As a researcher:

    client = Client("http://127.0.0.1:8000", key)
    experiment = client.create_experiment({"task": "yes_no", "parameters": {"level": {"low": 0, "high": 1}}})
    session = client.start_session(experiment["id"], "p01")
    for trial in session:
        session.respond(trial["index"], choice=1, rt_s=0.62)
    print(session.estimate()["summary"])
"""

from __future__ import annotations

import copy
import hashlib
import http.client
import json
import math
import os
import random
import re
import secrets
import ssl
import time
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, Sequence
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

Json = Dict[str, Any]
_PERSONAL_TOKEN_PREFIX = "person"
_CHOICES = (0, 1, *"abcdefghi", "tie")
_ANSWER_FIELDS = ("choice", "rating", "value", "selected")

_random = random.Random()  # retry jitter must not advance the script's seeded global generator


class RtgpError(Exception):
    """A failed request. `status` is the HTTP status, or None without a reply; `code` is the error body's, if any."""

    def __init__(self, message: str, status: int | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class Client:
    """An HTTP client of the server at `address`. Only the researcher's requests need `key`.

    `patience_s` is the total time for which an idempotent request is retried, for example during a server restart.
    `timeout_s` is the socket timeout of each attempt.
    """

    def __init__(
        self,
        address: str = "http://127.0.0.1:8000",
        key: str | None = None,
        patience_s: float = 30.0,
        timeout_s: float = 120.0,
    ) -> None:
        self._idle_connections: list[http.client.HTTPConnection] = []  # reused to avoid handshakes
        self._url = urlsplit(address.rstrip("/"))
        if self._url.scheme not in ("http", "https") or not self._url.hostname or self._url.query:
            raise ValueError(f"address must be a server URL such as http://127.0.0.1:8000, got {address!r}")
        self.address = self._url.geturl()
        self.key = key
        self.patience_s = patience_s
        self.timeout_s = timeout_s

    def create_experiment(self, experiment: Json) -> Json:
        """Return the new experiment's `id`, `join_token` and participants' `link`."""
        created: Json = self.request("POST", "/v1/experiments", experiment)
        return {**created, "link": participant_link(self.address, created["id"], created["join_token"])}

    def start_session(
        self, experiment_id: str, participant: str, join_token: str | None = None, **fields: Any
    ) -> Session:
        """Start a session, with the key, the join token or a personal token, which ignores `participant`.

        `fields` may give `seed`, `metadata`, `group`, `condition` and `secret`. The same `secret` always returns the
        same session.
        """
        body = {"participant": participant, "secret": secrets.token_hex(32), **fields}
        path = f"/v1/experiments/{quote(str(experiment_id), safe='')}/sessions"
        start = partial(self.request, "POST", path, body, token=join_token, repeatable=True)
        started = start()
        session = Session(self, started["id"], started["token"], restart=start)
        session.group, session.condition = started.get("group"), started.get("condition")
        body.update({name: started[name] for name in ("group", "condition") if name in started})  # for a restart
        return session

    def session(self, session_id: str) -> Session:
        """Open an existing session with the researcher's key."""
        return Session(self, session_id)

    def request(
        self, method: str, path: str, body: Any = None, token: str | None = None, repeatable: bool | None = None
    ) -> Any:
        """Send a JSON request and parse the reply. `repeatable` (idempotent) defaults to True, except for POST."""
        content = None if body is None else _encode_json(body).encode()
        reply = self.send(method, path, content, token, repeatable)
        try:
            return json.loads(reply) if reply else None
        except ValueError:
            raise RtgpError(f"{method} {self.address}{path}: the reply is not JSON; is this an rtgp server?") from None

    def send(
        self,
        method: str,
        path: str,
        content: bytes | None = None,
        token: str | None = None,
        repeatable: bool | None = None,
    ) -> bytes:
        """Like `request`, but the body and the reply are bytes. Use it to download a file."""
        repeatable = method != "POST" if repeatable is None else repeatable
        headers = {"Content-Type": "application/json"} if content else {}
        bearer = token or self.key
        if bearer:
            headers["Authorization"] = f"Bearer {bearer.strip()}"
        description = f"{method} {self.address}{path}"
        retry_deadline = time.monotonic() + self.patience_s
        backoff_s = 0.1
        while True:
            try:
                reply, reply_body = self._send_once(method, path, content, headers, repeatable)
            except (OSError, http.client.HTTPException) as cause:
                refused = isinstance(cause, ConnectionRefusedError)
                advice = "Is the server running there?" if repeatable or refused else "It may have been executed."
                error = RtgpError(f"{description}: no reply ({cause}). {advice}")
                retry = (repeatable or refused) and not isinstance(cause, ssl.SSLCertVerificationError)
            else:
                if reply.status < 300:
                    return reply_body
                error = _create_http_error(description, reply, reply_body)
                retry = reply.status == 429 or (repeatable and (reply.status == 408 or reply.status >= 500))
                retry_after = reply.getheader("Retry-After", "")
                backoff_s = max(backoff_s, int(retry_after) if retry_after.isdecimal() else 0)
            if not retry or time.monotonic() + backoff_s > retry_deadline:
                raise error
            time.sleep(backoff_s * _random.uniform(1, 1.25))  # jitter desynchronizes the clients' retries
            backoff_s = min(2 * backoff_s, 2.0)

    def close(self) -> None:
        while self._idle_connections:
            self._idle_connections.pop().close()

    __del__ = close

    def _send_once(
        self, method: str, path: str, content: bytes | None, headers: dict[str, str], repeatable: bool
    ) -> tuple[http.client.HTTPResponse, bytes]:
        def send_on(connection: http.client.HTTPConnection) -> tuple[http.client.HTTPResponse, bytes]:
            try:
                connection.request(method, self._url.path + path, content, headers)
                reply = connection.getresponse()
                reply_body = reply.read()
            except BaseException:
                connection.close()
                raise
            self._idle_connections.append(connection)
            return reply, reply_body

        # The server may have closed an idle connection, so only an idempotent request reuses one.
        if repeatable:
            try:
                return send_on(self._idle_connections.pop())
            except (IndexError, ConnectionError, ssl.SSLEOFError):
                pass
        self.close()
        connection_class = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        return send_on(connection_class(self._url.netloc, timeout=self.timeout_s))


class Session:
    """One participant's session. `next` and `respond` use the session's token; the rest need the researcher's key."""

    def __init__(
        self, client: Client, id: str, token: str | None = None, restart: Callable[[], Json] | None = None
    ) -> None:
        """`restart` repeats the request that started the session, and returns its `id` and `token`."""
        self.client = client
        self.id = id
        self.token = token
        self.group: str | None = None
        self.condition: str | None = None
        self._restart = restart
        self._proposals: dict[int, Json] = {}
        self._is_iterating = False
        self._prefetched_trial: Json | None = None

    def __iter__(self) -> Iterator[Json]:
        """Yield each trial until the session is done. In this loop, `respond` also prefetches the next trial."""
        self._is_iterating = True
        try:
            while not (trial := self._prefetched_trial or self.next())["done"]:
                self._prefetched_trial = None
                yield trial
        finally:
            self._is_iterating, self._prefetched_trial = False, None

    def next(self, fixed: Json | None = None, *, index: int | None = None, response: Json | None = None) -> Json:
        """Return the pending trial (`index` and `stimulus`), unchanged until it is answered; or `done` and `reason`.

        `response` to trial `index` is committed first, in the same request. `fixed` maps parameter names to the
        values that a newly proposed trial must have.
        """
        self._prefetched_trial = None
        body = {"index": index, "response": response and self._attach_proposal(index, response), "fixed": fixed or None}
        given_fields = {name: value for name, value in body.items() if value is not None}
        trial = self._request_as_participant("POST", "next", given_fields or None)
        if not trial["done"]:
            self._proposals[trial["index"]] = _copy_proposal(trial)
        return trial

    def respond(self, index: int, **response: Any) -> None:
        """Store a response: `choice` and `rt_s`, or any other fields of the API. Returns once it is committed."""
        if self._is_iterating:
            self._prefetched_trial = self.next(index=index, response=response)
        else:  # a proposal now would ignore the `fixed` of a later call to `next`
            self._request_as_participant("PUT", f"trials/{index}/response", self._attach_proposal(index, response))

    def add_trials(self, trials: Sequence[Json]) -> None:
        """Import trials collected elsewhere, each with `stimulus`, `choice` and `rt_s`; all or none are stored."""
        self.client.request("POST", f"{self._path}/trials", {"trials": list(trials)})

    def trials(self) -> list[Json]:
        """List the trials, without one that `respond` has prefetched and the loop has not yet yielded."""
        trials = self.client.request("GET", f"{self._path}/trials")["trials"]
        prefetched_index = (self._prefetched_trial or {}).get("index")
        return [trial for trial in trials if trial["outcome"] or trial["index"] != prefetched_index]

    def predict(self, stimuli: Sequence[Json]) -> list[Json]:
        """For each stimulus, the `probability` of choice 1 or "a", with `probability_low` and `probability_high`."""
        reply = self.client.request("POST", f"{self._path}/predictions", {"stimuli": list(stimuli)}, repeatable=True)
        return list(reply["predictions"])

    def estimate(self) -> Json:
        """Return the estimate, with intervals. The session's token suffices if `show_estimate` is true."""
        estimate: Json = self.client.request("GET", f"{self._path}/estimate", token=self.client.key or self.token)
        return estimate

    @property
    def _path(self) -> str:
        return f"/v1/sessions/{quote(str(self.id), safe='')}"

    def _attach_proposal(self, index: int | None, response: Json) -> Json:
        """After a database restore, `index` alone may denote another stimulus."""
        return {"proposal": self._proposals[index], **response} if index in self._proposals else response

    def _request_as_participant(self, method: str, path: str, body: Json | None = None) -> Json:
        """Send an idempotent request with the session's token.

        401 means that the session was deleted, or is missing from a restored database. Starting it again with the
        same secret then raises 410, or recreates it, possibly with a new id.
        """

        def send_request() -> Json:
            reply: Json = self.client.request(method, f"{self._path}/{path}", body, self.token, repeatable=True)
            return reply

        try:
            return send_request()
        except RtgpError as error:
            if error.status != 401 or self._restart is None:
                raise
        started = self._restart()
        self.id, self.token = started["id"], started["token"]
        return send_request()


class AdaptiveHandler:
    """A loop of adaptive trials with the interface of a PsychoPy staircase, for use in an `ExperimentHandler`.

    `addResponse` saves the response in `folder` and returns; during the gap, a thread exchanges it for the next trial
    in one request. After a crash, the same link and participant resume the same session.
    """

    isTrials = True

    def __init__(
        self,
        link: str,
        participant: str | None = None,
        name: str = "trials",
        folder: str | os.PathLike[str] = "data",
        patience_s: float = 60.0,
        secret: str | None = None,
        **fields: Any,
    ) -> None:
        """`link` is the experiment's link for participants, or a personal link, which needs no `participant`.

        `fields` may give the session's `seed`, `metadata`, `group` and `condition`; the link may give the last two.
        `secret` resumes a session that was started elsewhere, for example by `rtgp import`.
        """
        address, experiment_id, join_token = _parse_link(link)
        is_personal = join_token.startswith(_PERSONAL_TOKEN_PREFIX)
        if participant is None and not is_personal:
            raise TypeError("participant is required, unless link is a personal link")
        query = parse_qs(urlsplit(link.strip()).query)
        fields = {**{name: query[name][0] for name in ("group", "condition") if name in query}, **fields}
        identity = [join_token, fields.get("condition")] if is_personal else str(participant)
        self.name = name
        self.finished = False
        self.thisN = -1
        self.thisTrial: Json = {}
        self.trial: Json = {}
        """The server's full reply, with `source`, `timeout_s` and, if there are `alternatives`, `target`."""
        self._experiment_handler: Any = None
        self._flags: list[str] = []

        digest = hashlib.sha256(_encode_json([experiment_id, identity, name, secret]).encode()).hexdigest()[:16]
        self._store = _ResumeStore(Path(folder).resolve(), f"rtgp-resume-{digest}")
        initial_state = {"participant": str(participant), "secret": secret or secrets.token_hex(32)}
        self._state: Json = self._store.read_state(timeout_s=patience_s) or initial_state
        if self._state.get("deleted"):
            raise self._create_deletion_error()
        self._save_state()

        client = Client(address, patience_s=patience_s, timeout_s=15.0)
        fields["secret"] = self._state["secret"]
        with self._handle_deletion():
            self.session = client.start_session(experiment_id, str(participant), join_token, **fields)
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._next_trial: Future[Json] | None = self._executor.submit(self._fetch_next_trial)

    def __iter__(self) -> AdaptiveHandler:
        return self

    def __next__(self) -> Json:
        """Return the next stimulus, blocking until it arrives. Without an `addResponse`, the last one is repeated."""
        if self.finished:
            raise StopIteration
        next_trial, self._next_trial = self._next_trial, None
        with self._handle_deletion():
            try:
                self.trial = next_trial.result() if next_trial else self._fetch_next_trial()
            except RtgpError as error:
                if error.status in (413, 422):  # an invalid response would block the session permanently
                    self._save_state(unsent=None)
                raise
        if self.trial["done"]:
            self._end_loop()
            raise StopIteration
        self.thisN, proposal = self.trial["index"], _copy_proposal(self.trial)
        self.thisTrial = _flatten_stimulus(self.trial["stimulus"])
        is_repeat = self._state.get("shown") == self.thisN and self._state.get("proposal", proposal) == proposal
        self._flags = ["seen_twice"] if is_repeat else []
        self._save_state(shown=self.thisN, proposal=proposal, unsent=None)
        return dict(self.trial["stimulus"])

    @property
    def ready(self) -> bool:
        """Whether the next trial has arrived. Until then, `next` would block the frame loop."""
        return self._next_trial is None or self._next_trial.done()

    def addResponse(self, choice: Any = ..., rt: float | None = None, **fields: Any) -> None:
        """Record 1 or 0 (yes, or correct), an option's letter, "tie", or None for a timeout. `rt` is in seconds.

        `fields` may give `rating`, `value` or `selected` in place of `choice`, and `confidence`, `shown`, `flags`,
        `onset_s`, `metadata` or `outcome="skipped"`.
        """
        if self.thisN < 0 or self.finished or self._state.get("unsent"):
            raise RuntimeError("addResponse takes one response for each stimulus, but no stimulus is pending")
        if choice not in (*_CHOICES, None, ...):
            problem = f'choice must be 1 or 0, "a" to "i", "tie", or None for a timeout, not {choice!r}'
            raise ValueError(f"{problem}; pass another kind of answer as rating=, value= or selected=")
        if choice is not ...:
            fields["choice"] = choice
        if not fields.keys() & {*_ANSWER_FIELDS, "outcome"}:
            raise TypeError("addResponse needs choice, rating, value or selected; None stands for a timeout")
        answer = next((fields[name] for name in _ANSWER_FIELDS if fields.get(name) is not None), None)
        flags = sorted({*self._flags, *fields.get("flags", ())})
        # PsychoPy reports a missing RT as [] or NaN, and a press before the clock's reset as a negative RT.
        if rt is not None and ((isinstance(rt, list) and not rt) or math.isnan(rt)):
            rt = None
        elif rt is not None and rt < 0:
            rt, flags = None, sorted({*flags, "early_press"})
        response = {"rt_s": rt, "outcome": "timeout" if answer is None else "answered", **fields, "flags": flags}
        self._save_state(unsent={"index": self.thisN, "proposal": self._state["proposal"], **response})
        self._next_trial = self._executor.submit(self._fetch_next_trial)
        row = {"response": answer, "rt": rt, "outcome": response["outcome"], "flags": " ".join(flags)}
        details = {**self.trial, **response}
        row.update({name: details[name] for name in ("target", "confidence") if name in details})
        for column, value in {**row, "source": self.trial["source"], "session": self.session.id}.items():
            self.addOtherData(f"{self.name}.{column}", value)

    def addOtherData(self, dataName: str, value: Any) -> None:
        """Add a column to this trial's row of PsychoPy's data file."""
        if self._experiment_handler is not None:
            self._experiment_handler.addData(dataName, value)

    def setExp(self, exp: Any) -> None:
        self._experiment_handler = exp

    def getExp(self) -> Any:
        return self._experiment_handler

    def __getstate__(self) -> Json:
        """PsychoPy pickles its loops into the .psydat file, which must contain neither the thread nor the token."""
        return {name: getattr(self, name) for name in ("name", "finished", "thisN", "thisTrial")}

    def _fetch_next_trial(self) -> Json:
        """Deliver the unsent response, if any, and return the next trial."""
        unsent = dict(self._state.get("unsent") or {})
        if unsent:
            index = unsent.pop("index")
            try:
                return self.session.next(index=index, response=unsent)
            except RtgpError as error:
                # 409: the trial has another response. 404: a restore lost the trial, and a resume file in the first
                # format has no `proposal` to describe it.
                if error.status not in ((409,) if "proposal" in unsent else (409, 404)):
                    raise
                warnings.warn(f"The response to trial {index} was not stored. {error}", stacklevel=1)
        return self.session.next()

    @contextmanager
    def _handle_deletion(self) -> Iterator[None]:
        """If the server reports the session as deleted, replace the resume file's contents with a tombstone."""
        try:
            yield
        except RtgpError as error:
            if error.code != "session_deleted":
                raise
            self._state = {}
            self._save_state(deleted=True)
            raise self._create_deletion_error() from error

    def _create_deletion_error(self) -> RtgpError:
        message = f"This participant's session was deleted. To start a new one, remove {self._store.pattern}"
        return RtgpError(message, 410, "session_deleted")

    def _end_loop(self) -> None:
        self.finished = True
        self._executor.shutdown()
        self._store.clear_state()
        if self._experiment_handler is not None:
            self._experiment_handler.loopEnded(self)

    def _save_state(self, **changes: Any) -> None:
        text = _encode_json({**self._state, **changes})
        self._store.write_state(text)
        self._state = json.loads(text)


class _ResumeStore:
    """A session's state, in the files `STEM.VERSION.json`. The highest version that is complete is the current one.

    On Windows, replacing or deleting a file raises `PermissionError` (WinError 5 or 32) for as long as a virus scanner
    or sync tool has it open. So every write creates a new file, and no write depends on deleting an older one.
    """

    def __init__(self, directory: Path, stem: str) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory, self._stem = directory, stem
        self.pattern = directory / f"{stem}*.json"

    def read_state(self, timeout_s: float) -> Json:
        """Return the current state, or {}. Wait up to `timeout_s` for a file that another process has locked."""
        deadline = time.monotonic() + timeout_s
        versions = self._list_versions()
        while versions:
            try:
                return dict(json.loads(versions[-1][1].read_text(encoding="utf-8")))
            except (ValueError, FileNotFoundError):  # a crash interrupted the write, or a pending deletion completed
                versions.pop()
            except PermissionError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
        return {}

    def write_state(self, text: str) -> None:
        older_versions = self._list_versions()
        version = older_versions[-1][0] + 1 if older_versions else 1
        path = self._directory / f"{self._stem}.{version}.json"
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        for _, older_path in older_versions:
            with suppress(OSError):  # the next write tries again
                older_path.unlink()

    def clear_state(self) -> None:
        """Delete all versions. If one is locked, an empty state remains to supersede it."""
        self.write_state("{}")
        with suppress(OSError):
            for _, path in self._list_versions():
                path.unlink()

    def _list_versions(self) -> list[tuple[int, Path]]:
        """Return (version, path) in ascending order. `STEM.json`, the first format's only file, is version 0."""
        matches = (re.fullmatch(rf"{self._stem}(?:\.(\d+))?\.json", path.name) for path in self._directory.iterdir())
        return sorted((int(match[1] or 0), self._directory / match[0]) for match in matches if match)


def participant_link(address: str, experiment_id: str, join_token: str) -> str:
    """Return the link with which participants join an experiment."""
    return f"{address.rstrip('/')}/join/{quote(str(experiment_id), safe='')}?{urlencode({'token': join_token})}"


def _parse_link(link: str) -> tuple[str, str, str]:
    """Return the server's URL, the experiment's id and the join token."""
    url = urlsplit(link.strip())
    prefix, separator, experiment_id = url.path.rpartition("/join/")
    tokens = parse_qs(url.query).get("token")
    if not (separator and experiment_id and tokens):
        raise ValueError(f"link must have the form http://127.0.0.1:8000/join/ID?token=TOKEN, got {link!r}")
    return f"{url.scheme}://{url.netloc}{prefix}", unquote(experiment_id), tokens[0]


def _flatten_stimulus(stimulus: Json) -> Json:
    """Convert a stimulus to a table row; a comparison has the columns NAME_a, NAME_b and so on."""
    if not isinstance(stimulus.get("a"), dict):
        return dict(stimulus)
    return {f"{name}_{slot}": value for slot, setting in stimulus.items() for name, value in setting.items()}


def _encode_json(value: Any) -> str:
    def convert_numpy(other: Any) -> Any:
        if hasattr(other, "tolist"):  # NumPy's numbers and arrays
            return other.tolist()
        raise TypeError(f"{other!r} is not JSON serializable")

    return json.dumps(value, default=convert_numpy, allow_nan=False)


def _copy_proposal(trial: Json) -> Json:
    """Return the `proposal` field of a response: a deep copy, since the caller may modify the trial."""
    return {name: copy.deepcopy(trial[name]) for name in ("stimulus", "source", "target") if name in trial}


def _create_http_error(description: str, reply: http.client.HTTPResponse, reply_body: bytes) -> RtgpError:
    """Create the error for a reply with status 300 or above, which may come from a proxy and not be JSON."""
    try:
        body = json.loads(reply_body)
        detail, code = body["detail"], body.get("code")
    except (ValueError, LookupError, TypeError):
        detail, code = reply.reason, None
    if reply.getheader("Location"):  # following a redirect would send the token to another URL
        detail = f"the server has moved to {reply.getheader('Location')}"
    return RtgpError(f"{description}: {reply.status} {detail}", reply.status, code)

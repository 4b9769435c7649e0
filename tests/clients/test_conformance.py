"""The four clients follow one protocol: each response is stored exactly once, with the stimulus that was shown."""

import json
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from functools import cache

import pytest

from tests.support.client_drivers import (
    DRIVERS_DIRECTORY,
    BrowserDriver,
    FaultProxy,
    ProcessDriver,
    compile_csharp,
    create_octave_command,
    find_program,
)
from tests.support.pages import skip_or_fail
from tests.support.servers import ROOT, LiveServer, wait_until

DESKTOP_CLIENTS = ["python", "matlab", "csharp"]
CLIENTS = [*DESKTOP_CLIENTS, "browser"]
each_client = pytest.mark.parametrize("name", CLIENTS)
each_desktop_client = pytest.mark.parametrize("name", DESKTOP_CLIENTS)


@pytest.fixture(scope="module")
def get_command(tmp_path_factory):
    @cache
    def get_command(name):
        if name == "csharp":
            return compile_csharp(tmp_path_factory.mktemp("csharp") / "Driver.exe", DRIVERS_DIRECTORY / "Driver.cs")
        if name == "matlab":
            return create_octave_command(DRIVERS_DIRECTORY / "driver.m")
        return [sys.executable, "-S", DRIVERS_DIRECTORY / "driver.py"]  # -S leaves only the standard library

    return get_command


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A locale with a decimal comma and an encoding other than UTF-8."""
    directory, locale = tmp_path_factory.mktemp("locales"), "de_DE.ISO-8859-1"
    if subprocess.call([find_program("localedef"), "-i", "de_DE", "-f", "ISO-8859-1", directory / locale]):
        skip_or_fail("needs the de_DE locale source: apt-get install locales")
    paths = {"LOCPATH": directory, "TMPDIR": directory, "PYTHONPATH": ROOT / "clients" / "python"}
    return {"LC_ALL": locale, "PYTHONUTF8": "0", **paths}


@pytest.fixture
def new_client(request, new_study, server, get_command, environment, tmp_path):
    """Creates a driver, with a `study` and a `proxy` of its own."""

    def create_client(name, server=server, retry_timeout_s=80, request_timeout_s=15, participant="p01", **settings):
        proxy = stack.enter_context(FaultProxy(server.url))
        pauses = settings.pop("pauses", False)
        page_origin = f"http://{settings.pop('page_host', '127.0.0.1')}:{proxy.server_port}"
        participants = {"allowed_origins": [page_origin], **settings.pop("participants", {})}
        study = new_study(page=None, server=server, participants=participants, **settings)
        options = {
            "server": proxy.url,
            "pauses": pauses,
            "link": study.link.replace(server.url, proxy.url),
            "experiment": study.id,
            "token": study.join_token,
            "participant": participant,
            "secret": None,
            "retry_timeout_s": retry_timeout_s,
            "request_timeout_s": request_timeout_s,
        }
        if name == "browser":
            client = BrowserDriver(options, request.getfixturevalue("new_page")(locale="de-DE"), page_origin)
        else:
            client = ProcessDriver(options, get_command(name), tmp_path / f"{study.id} [1] $HOME's", environment)
            stack.callback(client.crash)
        client.study, client.proxy = study, proxy
        return client

    with ExitStack() as stack:
        yield create_client


def drop_request(request):
    pass


def drop_reply(request):
    request.forward_request()


def truncate_reply(request):
    status, body, _ = request.forward_request()
    request.send_reply(status, body[:5], **{"Content-Length": len(body)})


def wait_for_disconnect(request):
    request.rfile.read()


def reply_with(status, body=b"<h1>Error</h1>", **headers):
    return lambda request: request.send_reply(status, body, **headers)


@each_client
def test_a_trial_takes_one_request_which_does_not_wait_for_the_program(new_client, name):
    """A page on localhost has another origin than the server."""
    client = new_client(name, task="rating", rating_levels=3, trial_count=3, pauses=True, page_host="localhost")
    trial = client.start()
    for index in range(3):
        assert (trial["index"], client.advance(rating=index + 1)) == (index, {})
        wait_until(lambda rating=index + 1: rating in client.study.get_stored("rating"), "the response")
        trial = client.advance()
    assert trial["done"]
    requests = Counter(each for each in client.proxy.requests if each[0] != "GET")  # GET loads the page
    preflights = {("OPTIONS", "sessions"): 1, ("OPTIONS", "next"): 1} if name == "browser" else {}
    assert requests == {("POST", "sessions"): 1, ("POST", "next"): 1 + 3, **preflights}


@each_client
@pytest.mark.parametrize(
    ("settings", "response"),
    [
        ({"task": "best_of", "option_count": 9, "confidence_levels": 4}, {"choice": "i", "confidence": 4}),
        ({"task": "continuous"}, {"value": 0}),
    ],
    ids=["best_of", "continuous"],
)
def test_each_type_of_response_is_stored(new_client, name, settings, response):
    """Other tests in this file send ratings, ties and selected positions."""
    client = new_client(name, **settings)
    client.start()
    assert client.advance(**response, rt_s=0.5)["index"] == 1
    assert client.study.get_stored(*response, "rt_s", "outcome") == [(*response.values(), 0.5, "answered")]


@each_client
def test_lost_replies_and_server_errors_are_retried(new_client, name):
    client = new_client(name)
    faults = client.proxy.faults
    faults.update(sessions=[drop_reply], next=[truncate_reply], response=[drop_request, drop_reply])
    first_trial = client.start()
    second_trial = client.advance(choice=1, rt_s=0.5)
    faults["response"] += [reply_with(500, b'{"detail": "fault"}'), reply_with(502)]
    faults["response"] += [reply_with(429, **{"Retry-After": 0}), reply_with(408)]
    assert client.advance(choice=0)["done"]
    assert not any(faults.values())
    assert client.study.get_stored("stimulus", "choice", "rt_s", "flags") == [
        (pytest.approx(first_trial["stimulus"]), 1, 0.5, []),
        (pytest.approx(second_trial["stimulus"]), 0, None, []),
    ]


@each_client
def test_a_request_without_a_reply_times_out_and_is_retried(new_client, name):
    client = new_client(name, request_timeout_s=1, trial_count=1)
    client.start()
    client.proxy.faults["response"] = [wait_for_disconnect]
    assert client.advance(outcome="timeout")["done"]
    assert client.proxy.faults["response"] == []
    assert client.study.get_stored("choice", "outcome") == [(None, "timeout")]


@each_client
def test_a_refused_response_is_reported_and_its_trial_is_repeated(new_client, name):
    client = new_client(name, trial_count=1)
    trial = client.start()
    error = client.advance(choice=1, shown={"level": 99})["error"]
    assert "422" in error
    assert "shown" in error
    assert client.advance() == trial
    assert client.advance(choice=0)["done"]
    assert client.study.get_stored("choice", "flags") == [(0, ["seen_twice"])]


@each_client
def test_a_conflicting_response_keeps_the_first_and_the_session_continues(new_client, name):
    client = new_client(name)
    client.start()
    client.study.client.session(client.study.list_sessions()[0]["id"]).respond(0, choice=1)
    assert client.advance(choice=0)["index"] == 1
    assert client.study.get_stored("choice") == [1]


@each_client
def test_a_crashed_client_resumes(new_client, name):
    """It crashes before a response, before the server has stored one, and before it has acknowledged one."""
    client = new_client(name, trial_count=3)
    assert client.start() == client.restart()
    for index, fault in enumerate([reply_with(503), drop_reply]):
        client.proxy.clear_faults()
        client.proxy.faults["response"] = [fault] * 1000
        client.send_response(choice=index, rt_s=0.25)
        client.proxy.wait_for_failure()
        client.crash()
        assert len(client.study.get_stored("choice")) == 2 * index
        client.proxy.clear_faults()
        assert client.start()["index"] == index + 1
    assert client.advance(choice=1)["done"]
    assert client.study.get_stored("choice", "rt_s", "flags") == [
        (0, 0.25, ["seen_twice"]),
        (1, 0.25, []),
        (1, None, []),
    ]


@each_client
def test_a_deleted_session_is_erased_and_not_recreated(new_client, name):
    client = new_client(name, participant="person-one")
    client.start()
    assert "person-one" in client.read_storage()
    client.study.delete_session()
    assert "deleted" in client.advance(choice=1)["error"]
    assert [text for text in ("person-one", "secret", "choice", "level") if text in client.read_storage()] == []
    assert "deleted" in client.restart()["error"]
    assert client.study.list_sessions() == []


@each_client
def test_text_numbers_and_unknown_fields_pass_through(new_client, name):
    def add_trial_field(request):
        status, body, _ = request.forward_request()
        request.send_reply(status, json.dumps({**json.loads(body), "future": extra}).encode())

    def remove_response_field(request):
        body = json.loads(request.body)
        received.append(body["response"].pop("future"))
        request.body = json.dumps(body).encode()
        request.send_reply(*request.forward_request())

    text, received = 'Zoë 聴 😀 "%s" \\n $(x) {,}', []
    extra = {"text": text, "numbers": [0.5, -1234.5], "nested": {"flag": True}}
    parameters = {"Größe (°)": {"low": 1e-9, "high": 1e-6}, "word": {"categories": [text, f"{text}\\"]}}
    client = new_client(name, participant=text, task="pair", allow_ties=True, parameters=parameters, trial_count=1)
    client.proxy.faults.update(next=[add_trial_field], response=[remove_response_field])
    trial = client.start()
    metadata = {"größe": text, "tiny": 1.5e-20, "large": 1234567.125}
    assert client.advance(choice="tie", rt_s=1 / 3, metadata=metadata, flags=["held_key"], future=extra)["done"]

    assert [trial["future"], *received] == [extra, extra]
    assert client.study.list_sessions()[0]["participant"] == text
    ((stimulus, *response),) = client.study.get_stored("stimulus", "choice", "rt_s", "metadata", "flags", "source")
    assert response == ["tie", 1 / 3, metadata, ["held_key"], "initial"]
    assert trial["stimulus"] == {side: pytest.approx(stimulus[side], abs=1e-15) for side in "ab"}
    assert client.study.get_stored("original_index") == [None]  # the proposal matched exactly


@each_desktop_client
def test_a_response_survives_the_retry_timeout_and_a_redirect_is_not_followed(new_client, name):
    client = new_client(name, retry_timeout_s=0, trial_count=1)
    client.start()
    client.proxy.faults["response"] = [reply_with(500), reply_with(307, Location="/moved"), reply_with(200)]
    assert "500" in client.advance(choice=1, rt_s=-0.01)["error"]
    assert "has moved to /moved" in client.advance()["error"]
    assert "an rtgp server" in client.advance()["error"]
    assert client.advance()["done"]
    assert ("POST", "moved") not in client.proxy.requests
    assert client.study.get_stored("choice", "rt_s", "flags") == [(1, None, ["early_press"])]
    assert client.list_files() == []


@each_desktop_client
def test_stale_and_truncated_resume_files_are_ignored(new_client, name):
    """A stale file remains if it was locked during its deletion, and a truncated one after a crash during a write."""
    client = new_client(name)
    client.start()
    (stale_path,) = client.list_files()
    stale_content = stale_path.read_bytes()
    client.advance(choice=1)
    client.crash()
    stale_path.write_bytes(stale_content)
    stale_path.with_name(stale_path.name.replace(".json", "00.json")).write_bytes(stale_content[:-1])
    assert client.start()["index"] == 1
    assert client.advance(choice=0)["done"]
    assert client.study.get_stored("choice", "flags") == [(1, []), (0, ["seen_twice"])]
    assert client.list_files() == []


@pytest.mark.parametrize("name", ["matlab", "csharp"])
def test_a_secret_resumes_an_imported_session_and_its_estimate_is_readable(new_client, name):
    client = new_client(name, participants={"show_estimate": True})
    client.options["secret"] = "as rtgp import prints it"
    session = client.study.client.start_session(client.study.id, "p01", secret=client.options["secret"])
    session.add_trials([{"stimulus": {"level": 1}, "choice": 1}])
    assert client.start()["index"] == 1
    assert client.advance(choice=0)["estimate"]["summary"] == session.estimate()["summary"]


def test_matlab_arrays_are_encoded_as_json(new_study, tmp_path):
    study = new_study(page=None)
    script = f"""session = RtgpSession('{study.link}', 7, 'metadata', struct());
        session.nextTrial();
        session.respond('choice', true, 'rt_s', NaN, 'flags', 'held_key', 'metadata', struct( ...
            'matrix', [1 2 3; 4 5 Inf], 'integer', int32(-3), 'text', '', 'records', struct('x', {{1, false}})));"""
    subprocess.run(create_octave_command("--eval", script), cwd=tmp_path, check=True)
    metadata = {"matrix": [[1, 2, 3], [4, 5, None]], "integer": -3, "text": "", "records": [{"x": 1}, {"x": False}]}
    assert study.get_stored("choice", "rt_s", "flags", "metadata") == [(1, None, ["held_key"], metadata)]
    assert study.list_sessions()[0]["participant"] == "7"


def test_all_clients_continue_after_a_server_restart_and_a_restore(new_client, tmp_path):
    """The backup has the first session of each client, with trial 0 pending, and lacks the second.

    The response that waits during the restart is the only wrong one, and is scored against the restored `target`.
    """
    backup_path = tmp_path / "backup.db"
    with LiveServer(tmp_path) as server:
        settings = {"server": server, "trial_count": 4, "task": "forced_choice", "alternatives": 3}
        clients = [new_client(name, **settings) for name in CLIENTS * 2]
        trials = [client.start() for client in clients[: len(CLIENTS)]]
        with closing(sqlite3.connect(server.database)) as source, closing(sqlite3.connect(backup_path)) as backup:
            source.backup(backup)
        trials += [client.start() for client in clients[len(CLIENTS) :]]
        trials = [client.advance(selected=trial["target"]) for client, trial in zip(clients, trials, strict=True)]

        server.kill()
        for client, trial in zip(clients, trials, strict=True):
            client.send_response(selected=(trial["target"] + 1) % 3)
        for client in clients:
            client.proxy.wait_for_failure()
        for path in tmp_path.glob("rtgp.db*"):
            path.unlink()
        backup_path.rename(server.database)
        server.start()

        for client, trial in zip(clients, trials, strict=True):
            client.advance(selected=client.read_trial()["target"])
            stored = client.study.get_stored("choice", "stimulus", "target")
            assert sorted(choice for choice, *_ in stored) == [0, 1]
            assert (0, pytest.approx(trial["stimulus"]), trial["target"]) in stored

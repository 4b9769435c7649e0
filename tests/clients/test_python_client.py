import errno
import hashlib
import json
import os
import pickle
import random
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import rtgp_client
from rtgp_client import AdaptiveHandler, Client, RtgpError
from tests.support.servers import find_free_port, wait_until

DROP_CONNECTION = None
SESSION_STARTED_REPLY = (201, {"id": "s", "token": "t"})


@pytest.fixture
def mock_server():
    """A server that sends `replies`, each (status, body, headers) or DROP_CONNECTION, and records the `requests`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def send_reply(self):
            server.requests.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            server.ports.append(self.client_address[1])
            reply = server.replies.pop(0)
            if reply is DROP_CONNECTION:
                self.close_connection = True
                return
            status, body, *headers = reply
            content = (body if isinstance(body, str) else json.dumps(body)).encode()
            self.send_response_only(status)
            for header in [("Content-Length", len(content)), *headers]:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = send_reply

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.requests, server.ports = [], [], []
        server.client = Client(f"http://127.0.0.1:{server.server_port}", "key")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def sleep_durations(monkeypatch):
    monkeypatch.setattr(rtgp_client.time, "sleep", (sleep_durations := []).append)
    return sleep_durations


def test_start_session_retries_with_the_same_secret_and_honours_retry_after(mock_server, sleep_durations):
    mock_server.replies += [
        DROP_CONNECTION,
        (502, "<h1>Bad gateway</h1>"),
        (429, {}, ("Retry-After", "5")),
        SESSION_STARTED_REPLY,
    ]
    state = random.getstate()
    assert mock_server.client.start_session("e", "p01").token == "t"
    assert len(mock_server.requests) == 4
    assert len(set(mock_server.requests)) == 1
    assert sleep_durations[-1] >= 5
    assert random.getstate() == state


@pytest.mark.parametrize(("reply", "message"), [(DROP_CONNECTION, "may have been executed"), ((503, "down"), "503")])
def test_an_import_is_never_sent_twice(mock_server, reply, message):
    mock_server.replies.append(reply)
    with pytest.raises(RtgpError, match=message):
        mock_server.client.session("s").add_trials([])
    assert len(mock_server.requests) == 1


def test_a_connection_is_reused_and_replaced_at_once_when_it_has_closed(mock_server, sleep_durations):
    mock_server.replies += [(200, {}), DROP_CONNECTION, (200, {"done": True})]
    session = mock_server.client.session("s")
    session.respond(0, choice=1)
    assert list(session) == []
    assert mock_server.ports[0] == mock_server.ports[1] != mock_server.ports[2]
    assert sleep_durations == []


@pytest.mark.parametrize(
    ("reply", "message"),
    [((308, "", ("Location", "/elsewhere")), "moved to /elsewhere"), ((200, "<html>"), "is this an rtgp server")],
)
def test_redirects_and_non_json_replies_raise_clear_errors(mock_server, reply, message):
    mock_server.replies.append(reply)
    with pytest.raises(RtgpError, match=message):
        mock_server.client.session("s").trials()


def test_errors_name_the_address_and_the_field(server):
    address = f"http://127.0.0.1:{find_free_port()}"
    with pytest.raises(RtgpError, match=f"POST {address}/v1/experiments: no reply"):
        Client(address, patience_s=0.15).create_experiment({})
    with pytest.raises(RtgpError, match=f"{server.url}/v1/experiments: 422 .*parameters") as raised:
        server.client().create_experiment({"task": "yes_no"})
    assert raised.value.status == 422
    with pytest.raises(ValueError, match="address must be a server URL"):
        Client("localhost:8000")
    with pytest.raises(ValueError, match="link must have the form"):
        AdaptiveHandler(server.url, "p01")


def test_a_researcher_imports_and_predicts(new_study):
    study = new_study(page=None, trial_count=50)
    session = study.client.start_session(study.id, "p01")
    levels = np.linspace(0, 1, 20, dtype=np.float32)
    session.add_trials([{"stimulus": {"level": level}, "choice": level > 0.5} for level in levels])
    low, high = session.predict([{"level": 0.1}, {"level": 0.9}])
    assert low["probability"] < 0.5 < high["probability"]


def test_a_loop_takes_one_request_a_trial_and_hides_the_prefetched_trial(new_study, monkeypatch):
    study, paths, send = new_study(page=None, trial_count=4), [], Client.send
    session = study.client.start_session(study.id, "p01")
    monkeypatch.setattr(Client, "send", lambda *arguments: paths.append(arguments[2]) or send(*arguments))
    for trial in session:
        session.respond(trial["index"], choice=1)
        assert [each["choice"] for each in session.trials()] == [1] * (trial["index"] + 1)
        if trial["index"] == 1:
            break
    assert [path.rpartition("/")[2] for path in paths if not path.endswith("/trials")] == ["next"] * 3

    assert session.next()["index"] == 2
    trial = session.next({"level": 0.25}, index=2, response={"choice": 0})
    assert (trial["index"], trial["stimulus"]) == (3, {"level": 0.25})


def test_the_handler_adds_each_type_of_answer_to_psychopys_data(new_study, tmp_path):
    study, row = new_study(page=None, task="forced_choice", alternatives=3, confidence_levels=4), {}
    handler = AdaptiveHandler(study.link, "p01", folder=tmp_path)
    handler.setExp(SimpleNamespace(addData=row.__setitem__))
    next(handler)
    with pytest.raises(TypeError, match="needs choice, rating, value or selected"):
        handler.addResponse(rt=0.5)
    handler.addResponse(selected=0, rt=0.5, confidence=np.float64(3))
    columns = [row[f"trials.{name}"] for name in ("response", "outcome", "confidence", "target")]
    assert columns == [0, "answered", 3, handler.trial["target"]]
    next(handler)
    assert study.get_stored("selected", "confidence") == [(0, 3)]


def test_the_handler_runs_a_session_and_cleans_up(new_study, tmp_path):
    study = new_study(page=None, trial_count=3, timeout_s=2)
    handler = AdaptiveHandler(study.link, "Zoë/01", folder=tmp_path)
    responses = iter([(np.True_, np.float32(0.5)), (None,), (0,)])
    stimuli = []
    for stimulus in handler:
        stimuli.append(stimulus)
        handler.addResponse(*next(responses))
    assert study.get_stored("stimulus") == stimuli
    assert study.get_stored("choice", "rt_s", "outcome") == [
        (1, 0.5, "answered"),
        (None, None, "timeout"),
        (0, None, "answered"),
    ]
    assert handler.finished
    assert list(handler) == list(tmp_path.iterdir()) == []


def test_the_handler_does_not_wait_for_the_network_until_the_next_trial(new_study, tmp_path, monkeypatch):
    study = new_study(page=None)
    handler = AdaptiveHandler(study.link, "p01", folder=tmp_path)
    next(handler)
    network_available, send = threading.Event(), Client.send
    monkeypatch.setattr(Client, "send", lambda *arguments: network_available.wait() and send(*arguments))
    handler.addResponse(1, 0.4)
    ready_without_network = handler.ready
    network_available.set()
    wait_until(lambda: handler.ready, "the next trial")
    assert not ready_without_network
    assert study.get_stored("rt_s") == [0.4]


def test_invalid_responses_are_rejected_without_blocking_the_session(new_study, tmp_path):
    study = new_study(page=None, trial_count=1)
    handler = AdaptiveHandler(study.link, "p01", folder=tmp_path)
    next(handler)
    with pytest.raises(ValueError, match="not 'left'"):
        handler.addResponse("left", 0.4)
    handler.addResponse(1, 0.4, shown={"level": 99})
    with pytest.raises(RuntimeError, match="one response for each"):
        handler.addResponse(1, 0.4)
    with pytest.raises(RtgpError, match="shown"):
        next(handler)
    for _ in handler:
        handler.addResponse(1, 0.4)
    assert study.get_stored("rt_s", "flags") == [(0.4, ["seen_twice"])]


def test_a_choice_without_a_valid_rt_is_stored(new_study, tmp_path):
    study = new_study(page=None, trial_count=3)
    handler = AdaptiveHandler(study.link, "p01", folder=tmp_path)
    times = iter([-0.004, float("nan"), []])
    for _ in handler:
        handler.addResponse(1, next(times))
    assert study.get_stored("choice", "rt_s", "flags") == [(1, None, ["early_press"]), (1, None, []), (1, None, [])]


def test_the_handler_resumes_an_imported_session(new_study, tmp_path):
    study = new_study(page=None)
    secret = "as rtgp import prints it"
    study.client.start_session(study.id, "p01", secret=secret).add_trials([{"stimulus": {"level": 1}, "choice": 1}])
    handler = AdaptiveHandler(study.link, "p01", folder=tmp_path, secret=secret)
    for _ in handler:
        handler.addResponse(0)
    assert study.get_stored("source", "choice") == [("imported", 1), ("initial", 0)]


def test_a_pair_is_flattened_and_the_pickle_contains_no_token(new_study, tmp_path):
    handler = AdaptiveHandler(new_study(page=None, task="pair").link, "p01", folder=tmp_path)
    pair = next(handler)
    pickled = pickle.dumps(handler)
    assert handler.session.token.encode() not in pickled
    assert pickle.loads(pickled).thisTrial == {"level_a": pair["a"]["level"], "level_b": pair["b"]["level"]}


def test_the_handler_keeps_a_response_after_a_server_error(mock_server, tmp_path):
    trial = {"done": False, "index": 0, "stimulus": {"a": {"level": 0.1}, "b": {"level": 0.9}}, "source": "model"}
    mock_server.replies += [
        SESSION_STARTED_REPLY,
        (200, trial),
        (500, {"detail": "fault"}),
        (200, {"done": True}),
    ]
    handler = AdaptiveHandler(f"{mock_server.client.address}/join/e?token=t", "p01", folder=tmp_path, patience_s=0)
    next(handler)["a"].clear()  # the proposal must not share state with the caller's stimulus
    handler.addResponse("a", 0.4)
    with pytest.raises(RtgpError, match="500 fault"):
        next(handler)
    assert list(handler) == []
    failed_body, retried_body = map(json.loads, mock_server.requests[2:4])
    assert failed_body == retried_body
    assert retried_body["response"]["proposal"] == {"stimulus": trial["stimulus"], "source": "model"}


@pytest.mark.parametrize("restarts", [False, True])
def test_a_deleted_session_is_erased_from_the_resume_file_and_not_recreated(new_study, tmp_path, restarts):
    study = new_study(page=None)
    handler = AdaptiveHandler(study.link, "p01", folder=tmp_path)
    next(handler)
    study.delete_session()
    if not restarts:
        handler.addResponse(1, 0.4)
    with pytest.raises(RtgpError, match="session was deleted") as raised:
        AdaptiveHandler(study.link, "p01", folder=tmp_path) if restarts else next(handler)
    assert raised.value.code == "session_deleted"
    assert [json.loads(path.read_text()) for path in tmp_path.iterdir()] == [{"deleted": True}]
    with pytest.raises(RtgpError, match="session was deleted"):
        AdaptiveHandler(study.link, "p01", folder=tmp_path)
    assert study.list_sessions() == []


def test_an_unsent_response_in_the_first_resume_file_format_is_delivered(new_study, tmp_path):
    study = new_study(page=None, trial_count=1)
    state = {"participant": "p01", "secret": "0123456789abcdef" * 4}
    session = study.client.start_session(study.id, **state)
    session.next()
    state |= {"id": session.id, "shown": 0, "unsent": {"index": 0, "choice": 0, "rt_s": 0.5, "flags": []}}
    digest = hashlib.sha256(json.dumps([study.id, "p01", "trials", None]).encode()).hexdigest()[:16]
    (tmp_path / f"rtgp-resume-{digest}.json").write_text(json.dumps(state))
    assert list(AdaptiveHandler(study.link, "p01", folder=tmp_path)) == []
    assert study.get_stored("choice", "rt_s") == [(0, 0.5)]


@pytest.fixture
def locked_paths(monkeypatch):
    """Paths that another process has open on Windows, where deleting or replacing them raises WinError 5 or 32."""

    def inject_fault(function):
        def call_unless_locked(*paths, **options):
            if locked_paths.intersection(map(Path, paths)):
                raise PermissionError(errno.EACCES, "The file is being used by another process")
            return function(*paths, **options)

        return call_unless_locked

    locked_paths = set()
    for name in ("unlink", "remove", "rename", "replace"):
        monkeypatch.setattr(os, name, inject_fault(getattr(os, name)))
    return locked_paths


def test_locked_resume_files_neither_lose_a_response_nor_end_the_session(
    new_study, tmp_path, locked_paths, monkeypatch
):
    study = new_study(page=None)
    handler = AdaptiveHandler(study.link, "p01", folder=tmp_path)
    next(handler)
    locked_paths.update(tmp_path.iterdir())
    monkeypatch.setattr(handler.session, "next", lambda **_: sys.exit())  # a crash before the delivery
    handler.addResponse(1, 0.4)
    locked_paths.update(tmp_path.iterdir())

    for _ in (handler := AdaptiveHandler(study.link, "p01", folder=tmp_path)):
        locked_paths.update(tmp_path.iterdir())
        handler.addResponse(0, 0.7)
    assert study.get_stored("choice", "rt_s", "flags") == [(1, 0.4, []), (0, 0.7, [])]

    locked_paths.clear()
    for _ in (handler := AdaptiveHandler(study.link, "p01", folder=tmp_path)):
        handler.addResponse(1)
    assert study.get_stored("choice", session_index=1) == [1, 1]  # the stale files did not resume the first session
    assert list(tmp_path.iterdir()) == []


def test_resuming_waits_for_an_unreadable_resume_file(new_study, tmp_path, monkeypatch, sleep_durations):
    def read_unless_locked(path, **options):
        if len(sleep_durations) < 3:
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return read_text(path, **options)

    study, read_text = new_study(page=None), Path.read_text
    session_id = AdaptiveHandler(study.link, "p01", folder=tmp_path).session.id
    monkeypatch.setattr(Path, "read_text", read_unless_locked)
    with pytest.raises(PermissionError, match="rtgp-resume"):
        AdaptiveHandler(study.link, "p01", folder=tmp_path, patience_s=0)
    assert AdaptiveHandler(study.link, "p01", folder=tmp_path).session.id == session_id


def test_personal_links_share_a_directory_and_serve_one_visit_after_another(server, tmp_path):
    client = server.client()
    settings = {"task": "yes_no", "parameters": {"level": {"low": 0, "high": 1}}, "stop": {"max_trials": 1}}
    path = f"/v1/experiments/{client.create_experiment(settings)['id']}"
    ana, ben = (
        client.request("POST", f"{path}/participants", {"participant": name})["link"] for name in ("ana", "ben")
    )
    unfinished = AdaptiveHandler(ana, folder=tmp_path)
    assert AdaptiveHandler(f"{ben}&group=patient", folder=tmp_path).session.group == "patient"
    resumed = AdaptiveHandler(ana, folder=tmp_path)
    assert resumed.session.id == unfinished.session.id
    for _ in resumed:
        resumed.addResponse(1, 0.5)
    AdaptiveHandler(ana, folder=tmp_path)
    sessions = client.request("GET", f"{path}/sessions")["sessions"]
    assert [(each["participant"], each["visit"]) for each in sessions] == [("ana", 1), ("ben", 1), ("ana", 2)]

"""One server with its default key, tested as an administrator uses it."""

import dataclasses
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from rtgp_cli import main
from rtgp_server.api import limits
from rtgp_server.settings import Settings
from rtgp_server.storage.sessions import MAX_SESSIONS_PER_EXPERIMENT
from tests.support.api import ApiTestClient, create_auth_header, get_json
from tests.support.servers import ROOT, LiveServer, wait_until


@pytest.fixture(scope="module")
def default_server(tmp_path_factory):
    settings = {"RTGP_LOG_LEVEL": "debug", "RTGP_SESSIONS_PER_MINUTE": "3"}
    with LiveServer(tmp_path_factory.mktemp("own"), key=None, environment=settings) as server:
        yield server


@pytest.fixture
def api(default_server):
    default_server.key = (default_server.directory / "rtgp.key").read_text().strip()
    with ApiTestClient(default_server) as client:
        yield client


def test_the_key_is_stored_shown_and_replaced_while_serving(api, capsys, monkeypatch):
    def run_key_command(*options):
        with pytest.raises(SystemExit):
            main(["key", *options])
        return "".join(capsys.readouterr()).strip()

    monkeypatch.chdir(api.server.directory)
    monkeypatch.delenv("RTGP_API_KEY", raising=False)
    session = api.session()
    assert run_key_command() == api.server.key
    assert Path("rtgp.key").stat().st_mode & 0o077 == 0
    Path("rtgp.key").unlink()
    assert "--replace" in run_key_command()
    new = run_key_command("--replace")
    assert run_key_command() == new
    assert api.get("/v1/experiments").status_code == 401
    assert api.get("/v1/experiments", headers=create_auth_header(new)).status_code == 200
    assert session.step()["index"] == 0
    assert not any(new.encode() in path.read_bytes() for path in Path().glob("rtgp.db*"))


def test_a_join_token_starts_sessions_at_a_limited_rate(api):
    experiment = api.experiment()
    replies = [api.join(experiment, secret=f"{number:016}") for number in (1, 2, 3, 4, 1)]
    assert [reply.status_code for reply in replies] == [201, 201, 201, 429, 201]
    assert replies[3].headers["retry-after"] == "5"
    get_json(api.post(f"/v1/experiments/{experiment['id']}/sessions", json={"participant": "by the researcher"}), 201)


def test_logs_and_metrics_count_requests_without_tokens_or_data(api):
    session = api.session(participant="Ada Example", schedule={"initial_trials": 1})
    session.step()
    session.step()
    session.respond(0, choice=1, rt_s=0.314159)
    api.get(
        f"/join/{session.experiment['id']}", params={"token": session.experiment["join_token"], "PROLIFIC_PID": "Ada"}
    )
    metrics = api.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(metrics) for sample in family.samples]
    assert any(each[:3] == ("rtgp_proposal_seconds_count", {"source": "model"}, 1) for each in samples)
    assert "PUT /v1/sessions/{session_id}/trials/{index}/response 409" in api.server.log
    for private in (api.server.key, session.token, session.experiment["join_token"], "Ada", "0.314159"):
        assert private not in api.server.log + metrics


def test_the_web_process_has_no_torch_and_idle_workers_use_no_cpu(api):
    def are_workers_idle():
        before = [each.cpu_times() for each in api.server.descendants()]
        time.sleep(1)
        return before == [each.cpu_times() for each in api.server.descendants()]

    session = api.session()
    session.step()
    session.get("/estimate")
    libraries = " ".join(each.path for each in psutil.Process(api.server.process.pid).memory_maps())
    assert not re.findall("/(torch|scipy|pandas)/", libraries)
    wait_until(are_workers_idle, "the workers to be idle", timeout_s=30)


def test_a_port_in_use_gives_a_one_line_error(default_server, tmp_path):
    command = [sys.executable, "-m", "rtgp_cli", "serve", "--port", default_server.url.rpartition(":")[2]]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "choose another --host or --port" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_help_imports_no_large_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rtgp_cli", "--help"], capture_output=True, text=True
    )
    assert {"serve", "key", "replay", "backup", "restore"} <= set(result.stdout.split())
    assert not re.findall(r"\| +(torch|numpy|fastapi|sqlalchemy)$", result.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("module", "forbidden_modules"),
    [
        ("rtgp_server.app", {"torch", "scipy", "pandas", "alembic"}),
        ("rtgp_server.workers.preload", {"pandas", "typer"}),
    ],
)
def test_starting_imports_only_what_a_trial_needs(module, forbidden_modules):
    loaded = subprocess.check_output([sys.executable, "-c", f"import {module}, sys; print(*sys.modules)"], text=True)
    assert not forbidden_modules & set(loaded.split())


def test_every_setting_and_limit_is_documented(capsys):
    manual = (ROOT / "docs" / "deployment.md").read_text()
    with pytest.raises(SystemExit):
        main(["serve", "--help"])
    options = capsys.readouterr().out
    for setting in dataclasses.fields(Settings):
        flag = f"--{setting.name.replace('_', '-')}"
        assert f"`{flag}`" in manual
        assert flag in options
        assert f"RTGP_{setting.name.upper()}" in options
    assert f"{MAX_SESSIONS_PER_EXPERIMENT:,} sessions" in manual
    for name, limit in vars(limits).items():
        if name.isupper():
            assert f"{limit:,}" in manual, name

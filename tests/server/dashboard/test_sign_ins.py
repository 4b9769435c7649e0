"""Each `ResearcherKey` here has its own connections to the database, as a replica of the server does."""

from contextlib import ExitStack

import pytest

from rtgp_cli import main
from rtgp_server.api.limits import MAX_BODY_BYTES
from rtgp_server.auth import keys, tokens
from rtgp_server.settings import Settings
from rtgp_server.storage import sign_ins as sign_in_storage
from rtgp_server.storage.database import Database
from rtgp_server.storage.tables import sign_ins
from tests.support.api import create_auth_header, get_json

SIGN_INS_PATH = "/v1/dashboard/sign-ins"


@pytest.fixture
def create_replica(database_url, tmp_path):
    with ExitStack() as stack:

        def create_key(api_key=None):
            database = stack.enter_context(Database(database_url))
            key = keys.ResearcherKey(Settings(api_key=api_key, key_file=tmp_path / "rtgp.key"), database)
            key.ensure_key()
            return key

        yield create_key


@pytest.fixture
def run_key_command(database_url, tmp_path, monkeypatch):
    monkeypatch.delenv("RTGP_API_KEY", raising=False)

    def run_command(*options):
        with pytest.raises(SystemExit) as exit_info:
            main(["key", "--database", database_url, "--key-file", str(tmp_path / "rtgp.key"), *options])
        assert not exit_info.value.code

    return run_command


def read_sign_in_rows(database_url):
    with Database(database_url) as database, database.connect() as connection:
        return connection.execute(sign_ins.select()).all()


def test_signing_out_revokes_only_that_sign_in(api):
    first, second = (create_auth_header(get_json(api.post(SIGN_INS_PATH), 201)["token"]) for _ in range(2))
    assert api.get("/v1/experiments", headers=first).status_code == 200
    assert api.post(SIGN_INS_PATH, headers=first).status_code == 403
    assert api.delete(f"{SIGN_INS_PATH}/current", headers=first).status_code == 204
    assert api.get("/v1/experiments", headers=first).status_code == 401
    assert api.get("/v1/experiments", headers=second).status_code == 200


def test_a_sign_in_has_the_researchers_body_limit(sqlite_api):
    headers = create_auth_header(get_json(sqlite_api.post(SIGN_INS_PATH), 201)["token"])
    text = 'task = "pair"\nparameters.x = {low = 0, high = 1}\n#' + "x" * MAX_BODY_BYTES
    assert sqlite_api.post("/v1/dashboard/experiments", json={"text": text}, headers=headers).status_code == 201


def test_a_sign_in_and_its_revocation_apply_to_every_replica(create_replica):
    first, second = create_replica(), create_replica()
    token = first.create_sign_in(first.load_key()).token
    assert first.accepts_token(token)
    assert second.accepts_token(token)
    second.revoke_sign_in(token)
    assert not first.accepts_token(token)


def test_a_sign_in_expires_and_is_then_deleted(create_replica, database_url, monkeypatch):
    key = create_replica("configured")
    sign_in = key.create_sign_in("configured")
    assert key.accepts_token(sign_in.token)
    monkeypatch.setattr(sign_in_storage, "get_utc_now", lambda: sign_in.expires_at)
    assert not key.accepts_token(sign_in.token)
    key.create_sign_in("configured")
    assert len(read_sign_in_rows(database_url)) == 1


def test_replacing_a_generated_key_revokes_its_sign_ins(create_replica, run_key_command):
    key = create_replica()
    token = key.create_sign_in(key.load_key()).token
    run_key_command("--replace")
    assert not key.accepts_token(token)


def test_changing_a_configured_key_revokes_its_sign_ins(create_replica):
    token = create_replica("old").create_sign_in("old").token
    assert create_replica("old").accepts_token(token)
    assert not create_replica("new").accepts_token(token)


@pytest.mark.parametrize("api_key", [None, "configured"])
def test_the_command_revokes_every_sign_in_and_keeps_the_key(create_replica, run_key_command, api_key):
    key = create_replica(api_key)
    secret = api_key or key.load_key()
    sign_in_tokens = [key.create_sign_in(secret).token for _ in range(2)]
    run_key_command("--revoke-sign-ins", *(["--api-key", api_key] if api_key else []))
    assert not any(map(key.accepts_token, sign_in_tokens))
    assert key.accepts_token(secret)


def test_the_database_holds_neither_the_token_nor_an_unsalted_digest_of_the_key(create_replica, database_url):
    token = create_replica("configured").create_sign_in("configured").token
    (row,) = read_sign_in_rows(database_url)
    assert not {token, "configured", tokens.hash_token("configured")} & set(row)

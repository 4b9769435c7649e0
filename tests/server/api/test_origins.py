import pytest

from tests.support.api import create_auth_header

LISTED_ORIGIN = "https://lab.example.org"
ALLOW_ORIGIN_HEADER = "access-control-allow-origin"


@pytest.fixture
def session(sqlite_api):
    return sqlite_api.session(participants={"allowed_origins": [LISTED_ORIGIN]})


def send_preflight(api, path, origin, method="POST", header=ALLOW_ORIGIN_HEADER):
    request_headers = {
        "Access-Control-Request-Method": method,
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    return api.options(path, headers={"Origin": origin, **request_headers}).headers.get(header)


def test_only_listed_origins_may_run_sessions(sqlite_api, session):
    for path in (f"/v1/experiments/{session.experiment['id']}/sessions", f"{session.path}/trials/0/response"):
        assert send_preflight(sqlite_api, path, LISTED_ORIGIN, "PUT") == LISTED_ORIGIN
        assert send_preflight(sqlite_api, path, "https://other.example.org") is None
    assert send_preflight(sqlite_api, f"{sqlite_api.session().path}/next", LISTED_ORIGIN) is None
    assert send_preflight(sqlite_api, f"{session.path}/trials", LISTED_ORIGIN) is None


def test_the_preflight_of_next_may_be_cached_for_two_hours(sqlite_api, session):
    assert send_preflight(sqlite_api, f"{session.path}/next", LISTED_ORIGIN, header="access-control-max-age") == "7200"


def test_a_page_can_read_error_responses(sqlite_api, session):
    headers = {"Origin": LISTED_ORIGIN, **create_auth_header(session.token)}
    rejected = sqlite_api.put(f"{session.path}/trials/0/response", content=b" " * 70_000, headers=headers)
    assert (rejected.status_code, rejected.headers[ALLOW_ORIGIN_HEADER]) == (413, LISTED_ORIGIN)
    assert rejected.headers["access-control-expose-headers"] == "Retry-After"
    unauthorized = sqlite_api.post(
        "/v1/sessions/deleted/next", headers={"Origin": LISTED_ORIGIN, **create_auth_header("old")}
    )
    assert (unauthorized.status_code, unauthorized.headers[ALLOW_ORIGIN_HEADER]) == (401, "*")

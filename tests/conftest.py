import os
from pathlib import Path

import httpx
import pytest
from hypothesis.internal.conjecture import providers

from tests.support.api import ApiTestClient
from tests.support.servers import LiveServer, Postgres, find_postgres_programs

pytest_plugins = ["tests.support.pages"]

# Tests run side by side, and threads only slow small matrices down.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Even when derandomized, Hypothesis draws on the constants of whichever modules earlier tests happened to import.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def shared():
    """The directory of licensed data sets and lab files, which a clone does not include."""
    directory = Path(os.environ.get("RTGP_SHARED", Path(__file__).parents[2] / "shared"))
    if not (directory / "data").is_dir():
        pytest.skip("needs the licensed data sets, which are not in the repository; set RTGP_SHARED to their directory")
    return directory


@pytest.fixture(scope="session")
def postgres():
    """A private cluster; `create_database()` gives the URL of an empty database in it."""
    if find_postgres_programs() is None and not os.environ.get("CI"):
        pytest.skip("needs Postgres: apt-get install postgresql")
    with Postgres(fsync=False) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server on SQLite for all tests. Make your own experiments in it, and leave it running."""
    with LiveServer(tmp_path_factory.mktemp("server")) as live:
        yield live


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory, postgres):
    with LiveServer(tmp_path_factory.mktemp("server"), postgres.create_database()) as live:
        yield live


@pytest.fixture(params=["sqlite", "postgres"])
def each_server(request):
    """Runs a test on both shared servers."""
    return request.getfixturevalue("server" if request.param == "sqlite" else "postgres_server")


@pytest.fixture
def http(server):
    """An HTTP client of `server` that sends the researcher's key."""
    with httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {server.key}"}, timeout=120) as client:
        yield client


@pytest.fixture
def api(each_server):
    """Runs a test on SQLite and on Postgres."""
    with ApiTestClient(each_server) as client:
        yield client


@pytest.fixture
def sqlite_api(server):
    """For tests that the database has no part in."""
    with ApiTestClient(server) as client:
        yield client


@pytest.fixture
def anonymous_client(server):
    """A client with no token."""
    with httpx.Client(base_url=server.url, timeout=180, verify=False) as client:
        yield client


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, tmp_path):
    """A database that nothing has opened yet."""
    if request.param == "sqlite":
        return str(tmp_path / "rtgp.db")
    return request.getfixturevalue("postgres").create_database()

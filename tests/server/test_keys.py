from rtgp_server.auth.keys import ResearcherKey
from rtgp_server.settings import Settings
from rtgp_server.storage.database import Database


def test_a_configured_key_is_stripped_of_its_trailing_newline(tmp_path):
    with Database(tmp_path / "rtgp.db") as database:
        key = ResearcherKey(Settings(api_key="from-a-file\n"), database)
        assert key.accepts_token("from-a-file")
        assert not key.accepts_token("")

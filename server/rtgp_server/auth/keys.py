"""The researcher's key, the keys for one experiment, and the dashboard sign-ins that are issued in exchange for them.

The first is configured in the settings, or generated once and written to a file, with its digest in the database.
"""

import os
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import BaseModel

from rtgp_server.auth import tokens
from rtgp_server.errors import ApiError, ForbiddenError
from rtgp_server.settings import Settings
from rtgp_server.storage import sign_ins
from rtgp_server.storage.database import Database
from rtgp_server.storage.keys import find_experiment_key, read_key_digest, set_experiment_key, write_key_digest
from rtgp_server.storage.tables import get_utc_now

SIGN_IN_LIFETIME = timedelta(hours=8)
_CONFIGURED_KEY_MARKER = "given"
"""Stored instead of a digest if the server was last started with a configured key."""


class SignIn(BaseModel):
    token: str
    expires_at: datetime
    experiment_id: str | None = None
    """Set if the key is for one experiment."""


class ResearcherKey:
    """Nothing is cached, so replacing the key or revoking a sign-in takes effect on every replica immediately."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._configured_key = (settings.api_key or "").strip()  # a header cannot carry a key file's final newline
        self._database = database
        self.file = settings.key_file or (database.file.with_suffix(".key") if database.file else Path("rtgp.key"))

    def accepts_token(self, token: str) -> bool:
        """Return whether `token` is the key, or the token of an active sign-in issued for the current key."""
        return self._matches_key(token, self._get_digest())

    def find_experiment_id(self, token: str) -> str | None:
        """Return the experiment for which `token` is the key, or the token of an active sign-in with that key."""
        found = find_experiment_key(self._database, tokens.hash_token(token))
        return found[0] if found and self._matches_key(token, found[1]) else None

    def _matches_key(self, token: str, key_digest: str | None) -> bool:
        return tokens.verify_token(token, key_digest) or sign_ins.is_sign_in_active(
            self._database, tokens.hash_token(token), _salt_digest(key_digest, token)
        )

    def create_sign_in(self, key: str) -> SignIn:
        """Require the key itself: a sign-in that could create another would never expire."""
        found = find_experiment_key(self._database, tokens.hash_token(key))
        experiment_id, key_digest = found or (None, self._get_digest())
        if not tokens.verify_token(key, key_digest):
            raise ForbiddenError("only a key can create a sign-in")
        token, expires_at = tokens.generate_token(), get_utc_now() + SIGN_IN_LIFETIME
        sign_ins.insert_sign_in(
            self._database, tokens.hash_token(token), _salt_digest(key_digest, token), expires_at, experiment_id
        )
        return SignIn(token=token, expires_at=expires_at, experiment_id=experiment_id)

    def revoke_sign_in(self, token: str) -> None:
        sign_ins.delete_sign_in(self._database, tokens.hash_token(token))

    def ensure_key(self) -> None:
        """Generate the key if there is neither a configured key nor a stored digest."""
        with self._database.begin_write() as connection:
            if self._configured_key:
                write_key_digest(connection, _CONFIGURED_KEY_MARKER)
            elif read_key_digest(connection, lock=True) in (None, _CONFIGURED_KEY_MARKER):
                # An existing file is reused, since it may hold the only copy of another database's key.
                key = self._read_file() or tokens.generate_token()
                write_key_digest(connection, tokens.hash_token(key))
                self._write_file(key)

    def load_key(self) -> str:
        self._require_generated_key()
        self.ensure_key()
        key = self._read_file()
        if not tokens.verify_token(key, self._get_digest()):
            raise ApiError(f"{self.file} does not hold this database's key; `rtgp key --replace` makes a new one")
        return key

    def replace_key(self) -> str:
        self._require_generated_key()
        key = tokens.generate_token()
        with self._database.begin_write() as connection:
            write_key_digest(connection, tokens.hash_token(key))
            self._write_file(key)
        return key

    def _get_digest(self) -> str | None:
        return tokens.hash_token(self._configured_key) if self._configured_key else self._read_stored_digest()

    def _read_stored_digest(self) -> str | None:
        with self._database.connect() as connection:
            return read_key_digest(connection)

    def _require_generated_key(self) -> None:
        if self._configured_key or self._read_stored_digest() == _CONFIGURED_KEY_MARKER:
            raise ApiError("the server's key comes from RTGP_API_KEY; to change it, set it there and restart")

    def _read_file(self) -> str:
        return self.file.read_text().strip() if self.file.exists() else ""

    def _write_file(self, key: str) -> None:
        if key != self._read_file():
            with open(self.file, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(key + "\n")


def replace_experiment_key(database: Database, experiment_id: str) -> str:
    key = tokens.generate_token()
    set_experiment_key(database, experiment_id, tokens.hash_token(key))
    return key


def _salt_digest(key_digest: str | None, sign_in_token: str) -> str:
    """A configured key may be guessable, so its digest is stored only salted with the token, which is never stored."""
    return tokens.hash_token(f"{sign_in_token}:{key_digest}")

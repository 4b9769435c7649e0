"""Removing deleted rows from this process's caches."""

from itertools import batched

import sqlalchemy as sa

from rtgp_server.storage.database import Database
from rtgp_server.storage.tables import experiments, populations, sessions

_IDS_PER_QUERY = 1000


def evict_deleted_rows(database: Database) -> bool:
    """Evict whatever this process or another one has deleted, and return whether there was any."""
    caches, has_evicted = database.caches, False
    for cache, table in (
        (caches.trials, sessions),
        (caches.states, sessions),
        (caches.warnings, sessions),
        (caches.priors, populations),
        (caches.definitions, experiments),
    ):
        for cached_ids in batched(cache.list_ids(), _IDS_PER_QUERY, strict=False):
            with database.connect() as connection:
                stored_ids = set(connection.scalars(sa.select(table.c.id).where(table.c.id.in_(cached_ids))))
            cache.evict(set(cached_ids) - stored_ids)
            has_evicted |= len(stored_ids) < len(cached_ids)
    return has_evicted

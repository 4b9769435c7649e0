"""CORS for the routes that a participant's page calls, from the origins that its experiment lists."""

import re

from cachetools import LRUCache
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from rtgp_server.api.exception_handlers import DATABASE_ERRORS, create_error_response
from rtgp_server.errors import ApiError, NotFoundError
from rtgp_server.storage.database import Database
from rtgp_server.storage.experiments import get_definition
from rtgp_server.storage.sessions import get_session

_PARTICIPANT_PATH = re.compile(
    r"/v1/experiments/(?P<experiment>\w+)/(sessions|presentation|media/\d+)"
    r"|/v1/sessions/(?P<session>\w+)/(next|estimate|trials/\d+/response)"
)


class ExperimentCorsMiddleware:
    def __init__(self, app: ASGIApp, database: Database) -> None:
        self.app, self.database = app, database
        self._policies: LRUCache[tuple[str | None, str], ASGIApp] = LRUCache(4096)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        match = (
            scope["type"] == "http" and "origin" in Headers(scope=scope) and _PARTICIPANT_PATH.fullmatch(scope["path"])
        )
        if match:
            try:
                app = await self._get_policy(match["experiment"], match["session"])
            except NotFoundError:
                # The route will return an error. A page that could not read it would retry indefinitely.
                app = self._create_policy(["*"])
            except (ApiError, *DATABASE_ERRORS) as error:
                app = create_error_response(error)
        await app(scope, receive, send)

    async def _get_policy(self, experiment_id: str | None, session_id: str) -> ASGIApp:
        key = experiment_id, session_id
        if key not in self._policies:
            self._policies[key] = await run_in_threadpool(self._load_policy, *key)
        return self._policies[key]

    def _load_policy(self, experiment_id: str | None, session_id: str) -> ASGIApp:
        experiment_id = experiment_id or get_session(self.database, session_id).experiment_id
        return self._create_policy(get_definition(self.database, experiment_id).participants.origins)

    def _create_policy(self, origins: list[str]) -> ASGIApp:
        return CORSMiddleware(
            self.app,
            allow_origins=origins,
            allow_methods=["GET", "POST", "PUT"],
            allow_headers=["Authorization"],
            expose_headers=["Retry-After"],
            max_age=7200,
        )

"""Rejects a body that is too large, too deep or not JSON, before any route parses it."""

from fastapi import Request
from fastapi.security.utils import get_authorization_scheme_param
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rtgp.design.errors import FieldError
from rtgp_server.api.exception_handlers import DATABASE_ERRORS, create_error_response
from rtgp_server.api.limits import MAX_BODY_BYTES, MAX_RESEARCHER_BODY_BYTES, MAX_UPLOAD_BODY_BYTES
from rtgp_server.auth.keys import ResearcherKey
from rtgp_server.errors import ApiError, PayloadTooLargeError

UTF8_BOM = b"\xef\xbb\xbf"
_UPLOAD_PATHS = ("/v1/uploads", "/v1/dashboard/experiments")


class BodyLimitMiddleware:
    def __init__(self, app: ASGIApp, key: ResearcherKey) -> None:
        self.app, self.key = app, key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        try:
            buffered_bodies = [await self._read_body(Request(scope, receive))]
        except ClientDisconnect:
            return None
        except (ApiError, FieldError, *DATABASE_ERRORS) as error:
            return await create_error_response(error)(scope, receive, send)

        async def replay_body() -> Message:
            return {"type": "http.request", "body": buffered_bodies.pop()} if buffered_bodies else await receive()

        return await self.app(scope, replay_body, send)

    async def _read_body(self, request: Request) -> bytes:
        limit = await self._check_size(request, int(request.headers.get("content-length", 0)), MAX_BODY_BYTES)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            limit = await self._check_size(request, len(body), limit)
        if body and "json" in request.headers.get("content-type", "").lower():
            try:
                # Unlike FastAPI's parser, this one rejects deep nesting and invalid Unicode.
                from_json(body.removeprefix(UTF8_BOM))
            except ValueError as error:
                raise FieldError(("body",), f"is not valid JSON: {error}") from None
        return bytes(body)

    async def _check_size(self, request: Request, size: int, limit: int) -> int:
        """Return the limit that applies. The researcher's key is checked only if `size` exceeds `limit`."""
        researcher_limit = (
            MAX_UPLOAD_BODY_BYTES if request.scope["path"] in _UPLOAD_PATHS else MAX_RESEARCHER_BODY_BYTES
        )
        if size > limit:
            _, token = get_authorization_scheme_param(request.headers.get("authorization"))
            if await run_in_threadpool(self.key.accepts_token, token):
                limit = researcher_limit
        if size > limit:
            raise PayloadTooLargeError(
                f"a body may have {MAX_BODY_BYTES} bytes, or {researcher_limit} with the researcher's key"
            )
        return limit

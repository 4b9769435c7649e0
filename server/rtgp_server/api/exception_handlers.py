"""Converts every expected exception to a `Problem` response."""

import logging

import sqlalchemy as sa
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from rtgp.design.errors import FieldError, extract_field_errors
from rtgp_server.errors import (
    ApiError,
    DatabaseBusyError,
    DatabaseReplacedError,
    ErrorCode,
    InternalError,
    InvalidFixedError,
    ServiceUnavailableError,
    UnauthorizedError,
)
from rtgp_server.workers.process import JobFailedError

MAX_LISTED_ERRORS = 20
DATABASE_ERRORS = (sa.exc.DBAPIError, sa.exc.TimeoutError)

log = logging.getLogger(__name__)


class BadField(BaseModel):
    field: str
    problem: str


class Problem(BaseModel):
    detail: str
    code: ErrorCode | None = Field(default=None, exclude_if=lambda code: code is None)
    errors: list[BadField] = Field(default_factory=list)


def create_error_response(error: Exception) -> JSONResponse:
    """Clients discard a response that gets a 4xx, so only errors in the request itself may give one."""
    match error:
        case InvalidFixedError():
            return _create_invalid_input_response([error.field_error], error.code)
        case ApiError():
            headers = {"Retry-After": str(error.retry_after_s)} if error.retry_after_s else {}
            if isinstance(error, UnauthorizedError):
                headers["WWW-Authenticate"] = "Bearer"
            if isinstance(error, DatabaseBusyError | DatabaseReplacedError):
                log.error("database: %s", error)
            return JSONResponse(Problem(detail=str(error), code=error.code).model_dump(), error.status, headers)
        case FieldError():
            return _create_invalid_input_response([error])
        case RequestValidationError():
            return _create_invalid_input_response(_extract_request_errors(error))
        case ValidationError():
            # Without a traceback, which would quote participants' data.
            log.error("invalid %s: %s", error.title, [(each["loc"], each["type"]) for each in error.errors()[:5]])
            return create_error_response(InternalError("the server holds invalid data; its log has the cause"))
        case JobFailedError():
            detail = "the model could not be computed; the server's log has the cause"
        case _:
            # Only the first line: Postgres goes on to quote the row.
            log.error("database: %s", str(getattr(error, "orig", error)).partition("\n")[0])
            detail = "the database is unavailable, locked or cannot be written to; try again"
    return create_error_response(ServiceUnavailableError(detail))


def _create_invalid_input_response(field_errors: list[FieldError], code: ErrorCode | None = None) -> JSONResponse:
    errors = [
        BadField(field=".".join(f"{part!s:.200}" for part in each.path), problem=each.problem)
        for each in field_errors[:MAX_LISTED_ERRORS]
    ]
    detail = "; ".join(f"{each.field}: {each.problem}" if each.field else each.problem for each in errors)
    return JSONResponse(Problem(detail=detail, code=code, errors=errors).model_dump(), 422)


def _extract_request_errors(error: RequestValidationError) -> list[FieldError]:
    if isinstance(error.body, bytes):
        return [FieldError(("body",), "send JSON, with the header `Content-Type: application/json`")]
    # FastAPI starts each path with the value's location: body, query or path.
    field_errors = extract_field_errors(error)  # type: ignore[arg-type]  # it has pydantic's `errors()`
    return [FieldError(each.path[1:] or each.path, each.problem) for each in field_errors]


def register_exception_handlers(app: FastAPI) -> None:
    async def handle_error(_: Request, error: Exception) -> JSONResponse:
        return create_error_response(error)

    for error_type in (ApiError, FieldError, ValidationError, RequestValidationError, JobFailedError, *DATABASE_ERRORS):
        app.add_exception_handler(error_type, handle_error)

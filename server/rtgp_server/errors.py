"""The errors that reject a request, whether it came over HTTP or from the command line."""

from typing import Literal

lazy from rtgp.design.errors import FieldError

ErrorCode = Literal["experiment_closed", "session_deleted", "fixed_rejected"]


class ApiError(Exception):
    """An error whose message is safe to send to the caller."""

    status = 400
    code: ErrorCode | None = None
    """Distinguishes errors that share a `status`."""
    retry_after_s: int | None = None


class UnauthorizedError(ApiError):
    status = 401


class ForbiddenError(ApiError):
    status = 403


class NotFoundError(ApiError):
    status = 404


class ExperimentNotFoundError(NotFoundError):
    def __init__(self, experiment_id: str) -> None:
        super().__init__(f"there is no such experiment: {experiment_id!r:.80}")


class ParticipantNotFoundError(NotFoundError):
    def __init__(self, participant: str) -> None:
        super().__init__(f"this experiment has no such participant: {participant!r:.200}")


class ConflictError(ApiError):
    status = 409


class FixedConflictError(ConflictError):
    code = "fixed_rejected"


class InvalidFixedError(ApiError):
    """`fixed` is invalid. A response in the same request has been stored."""

    status = 422
    code = "fixed_rejected"

    def __init__(self, field_error: FieldError) -> None:
        super().__init__(str(field_error))
        self.field_error = field_error


class ExperimentClosedError(ApiError):
    status = 410
    code = "experiment_closed"


class SessionDeletedError(ApiError):
    status = 410
    code = "session_deleted"


class PayloadTooLargeError(ApiError):
    status = 413


class TooManyRequestsError(ApiError):
    status = 429
    retry_after_s = 5


class InternalError(ApiError):
    status = 500


class ServiceUnavailableError(ApiError):
    status = 503
    retry_after_s = 1


class DatabaseBusyError(ServiceUnavailableError):
    """Another connection holds a lock that the request needs."""


class DatabaseReplacedError(ServiceUnavailableError):
    """The SQLite file at the configured path is no longer the one that the server opened."""

"""Errors in the shape that BigQuery gives them."""

from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]

_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    412: "FAILED_PRECONDITION",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}


class ApiError(Exception):
    """Becomes an HTTP error, or the status of a failed job."""

    def __init__(self, status: int, reason: str, message: str, details: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.status, self.reason, self.message, self.details = status, reason, message, details

    def entries(self) -> list[Json]:
        return [{"reason": self.reason, "message": text} for text in (self.message, *self.details)]

    def body(self) -> Json:
        errors = [{**entry, "domain": "global"} for entry in self.entries()]
        status = _STATUS_NAMES.get(self.status, "UNKNOWN")
        return {"error": {"code": self.status, "message": self.message, "errors": errors, "status": status}}


class SchemaMismatch(ApiError):
    """A schema conflict, which BigQuery may report on submission or in the job."""

    def __init__(self, message: str) -> None:
        super().__init__(400, "invalid", message)


def invalid(message: str, details: Sequence[str] = ()) -> ApiError:
    return ApiError(400, "invalid", message, details)


def invalid_query(message: str) -> ApiError:
    return ApiError(400, "invalidQuery", message)


def not_found(what: str) -> ApiError:
    return ApiError(404, "notFound", f"Not found: {what}")


def duplicate(what: str) -> ApiError:
    return ApiError(409, "duplicate", f"Already Exists: {what}")


def unsupported(what: str) -> ApiError:
    """A refusal. Neither Google's clients nor dlt retry a 400 with the reason `invalid`."""
    return invalid(f"The BigQuery stand-in does not support {what}")

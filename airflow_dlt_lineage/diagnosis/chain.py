"""Walks an exception's chain, and reads each link without importing the library that raised it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

MAX_LINKS = 1000
_CAUSES = (
    "__cause__",
    "exception",
    "dbapi_exception",
    "client_exception",
    "job_exception",
    "cause",
    "inner_exc",
    "orig",
)


def attribute(owner: object, name: str) -> Any:
    """`owner.name`, or None: a property of a foreign object may raise anything."""
    try:
        return getattr(owner, name, None)
    except Exception:
        return None


def class_names(error: BaseException) -> set[str]:
    """The error's classes as "top_level_package.Class"."""
    return {f"{str(cls.__module__).partition('.')[0]}.{cls.__name__}" for cls in type(error).__mro__}


def generations(error: BaseException) -> Iterator[list[BaseException]]:
    """Yield the error with its explicit causes, outermost first; then likewise what was being handled meanwhile."""
    seen: set[int] = set()
    pending = [error]
    while pending:
        links = []
        for link in pending:
            if id(link) not in seen and len(seen) < MAX_LINKS:
                seen.add(id(link))
                links.append(link)
                pending += _causes(link)
        if links:
            yield links
        contexts = (link.__context__ for link in links if not link.__suppress_context__)
        pending = [context for context in contexts if context is not None]


def _causes(error: BaseException) -> list[BaseException]:
    found = [attribute(error, name) for name in _CAUSES]
    for name in ("args", "exceptions"):
        if isinstance(members := attribute(error, name), tuple | list):
            found += members[:MAX_LINKS]
    return [cause for cause in found if isinstance(cause, BaseException)]


def message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def describe(error: BaseException) -> str:
    """All that one link says: its class, its message and the job details that it carries."""
    said = message(error)
    name = type(error).__name__
    if name.lower() == "error":  # alone, that would read as a label, not as another program's exception
        name = f"{type(error).__module__}.{name}"
    parts = [f"{name}: {said}"]
    failed_message = attribute(error, "failed_message")
    if isinstance(failed_message, str) and failed_message not in said:
        parts.append(failed_message)
    return "\n".join([*parts, job_details(error)]).strip()


def job_details(job: object) -> str:
    """The `error_result` and `errors` of a job, or of an exception of Google's client."""
    details = (attribute(job, "error_result"), attribute(job, "errors"))
    return "\n".join(flatten(detail) for detail in details if isinstance(detail, Mapping | list | tuple) and detail)


def flatten(details: object) -> str:
    """Error entries as text, so that they are read by the same rules as their printed form."""
    try:
        return json.dumps(details, ensure_ascii=False, skipkeys=True, default=_jsonable)
    except Exception:
        try:
            return repr(details)
        except Exception:
            return ""


def _jsonable(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else str(value)

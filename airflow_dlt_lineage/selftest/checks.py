"""One thing that was tried, and how it went."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from airflow_dlt_lineage.diagnosis import Verdict, chain, classify, redact
from airflow_dlt_lineage.errors import UnhealableError

log = logging.getLogger(__name__)

_GOOGLE_PERMISSION = re.compile(
    r"(?:Permission '?|does not have (?:the required permissions? \(')?)((?:bigquery|storage|serviceusage)\.\w+\.\w+)"
)
#: What PostgreSQL and SQL Server say, and the grant that it asks for.
_GRANTS = {
    r"permission denied for database \S+\s+DETAIL: +User does not have CONNECT": "CONNECT on the database",
    r"permission denied for database (?!\S+\s+DETAIL)": "CREATE on the database",
    r"permission denied to create temporary tables": "TEMPORARY on the database",
    r"CREATE SCHEMA permission denied": "CREATE SCHEMA in the database",
    r"CREATE TABLE permission denied": "CREATE TABLE in the database",
}


class Wrong(Exception):
    """The warehouse raised no error, and the result is not what it must be. The text holds nothing of the user's."""


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    #: In our own words, with no name of the user's.
    result: str = ""
    missing_permissions: tuple[str, ...] = ()
    #: The warehouse's words, which may name a project, a host or an account.
    message: str = ""

    def shareable(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "message"}


def attempt(name: str, action: Callable[[], str | None]) -> Check:
    log.info("Trying: %s", name)
    try:
        return Check(name, True, action() or "")
    except Exception as error:
        return failure(name, error)


def failure(name: str, error: Exception) -> Check:
    if isinstance(error, Wrong):
        return Check(name, False, str(error))
    if isinstance(error, UnhealableError):
        result, message = f"refused ({error.refusals[0].code})", str(error)
    elif (found := classify(error)).verdict is Verdict.UNKNOWN:
        result, message = type(error).__name__, str(error)
    else:
        result, message = f"{found.verdict} error ({found.kind})", found.message
    return Check(name, False, result, _missing_permissions(error), redact(message.strip()))


def _missing_permissions(error: BaseException) -> tuple[str, ...]:
    text = "\n".join(chain.describe(link) for generation in chain.generations(error) for link in generation)
    grants = (grant for words, grant in _GRANTS.items() if re.search(words, text))
    return tuple(sorted({*_GOOGLE_PERMISSION.findall(text), *grants}))

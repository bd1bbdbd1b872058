"""The few errors of a source that no retry can help. Others keep their retries: people use them to wait for data."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from traceback import walk_tb
from urllib.parse import urlsplit

from airflow_dlt_lineage.diagnosis import chain
from airflow_dlt_lineage.diagnosis.classifier import classify
from airflow_dlt_lineage.diagnosis.patterns import lazy
from airflow_dlt_lineage.diagnosis.reading import diagnosis
from airflow_dlt_lineage.diagnosis.redaction import redact
from airflow_dlt_lineage.diagnosis.rules.bigquery.context import MAY_PASS
from airflow_dlt_lineage.diagnosis.text import shorten
from airflow_dlt_lineage.model.error_kinds import Diagnosis, Kind

_GONE = {Kind.NOT_FOUND: "table", Kind.UNRECOGNIZED_NAME: "column", Kind.MISSING_COLUMN: "column"}
_REFLECTION = lazy(
    r"requested table\(s\) not available in .*: \((?P<table>.*)\)|Cursor column `?(?P<column>[^` ]+)`? does"
)
_PARSE_ERRORS = {
    "_csv.Error",
    "builtins.UnicodeDecodeError",
    "gzip.BadGzipFile",
    "json.JSONDecodeError",
    "pandas.ParserError",
    "pyarrow.ArrowInvalid",
    "simplejson.JSONDecodeError",
    "xml.ParseError",
    "zipfile.BadZipFile",
}
#: The arguments by which pandas and Arrow take a path.
_PATH_ARGUMENTS = ("filepath_or_buffer", "path_or_buf", "source")
_REJECTED = {400: Kind.INVALID_REQUEST, 401: Kind.ACCESS_DENIED, 403: Kind.ACCESS_DENIED, 422: Kind.INVALID_REQUEST}


def hopeless(error: BaseException) -> Diagnosis | None:
    """A table or column that is gone, or a file that cannot be parsed."""
    links = next(chain.generations(error))
    return next(filter(None, (*map(_gone, reversed(links)), _unparsable(links))), None)


def rejected_request(error: BaseException) -> Diagnosis | None:
    """An HTTP answer that is hopeless once it repeats. Some APIs give these codes to a rate limit too."""
    for link in next(chain.generations(error)):
        response = chain.attribute(link, "response")
        response = link if response is None else response  # urllib's error is its own response
        status = chain.attribute(response, "status_code") or chain.attribute(response, "status")
        if not isinstance(status, int) or status not in _REJECTED:
            continue
        headers = {str(k).lower(): v for k, v in dict(chain.attribute(response, "headers") or {}).items()}
        is_limited = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
        words = str(chain.attribute(response, "text") or "")[:10_000].lower().replace("expired", "")
        if is_limited or re.search(MAY_PASS, words):
            return None
        url = urlsplit(str(chain.attribute(response, "url") or ""))
        return diagnosis(_REJECTED[status], f"HTTP {status} from {url.hostname or ''}{url.path}")
    return None


def _gone(link: BaseException) -> Diagnosis | None:
    names, said = chain.class_names(link), chain.message(link)
    families = {name.partition(".")[2] for name in names}
    if "sqlalchemy.NoSuchTableError" in names:
        return _lacks(Kind.NOT_FOUND, f"no table {said}")
    if names & {"sqlalchemy.InvalidRequestError", "builtins.KeyError"} and (named := _REFLECTION.search(said)):
        if named["column"]:
            return _lacks(Kind.UNRECOGNIZED_NAME, f"no column {named['column']}", named["column"])
        return _lacks(Kind.NOT_FOUND, f"no table {named['table']}")
    if "DatabaseError" in families and (found := classify(link)).kind in _GONE:
        kind = Kind.NOT_FOUND if found.kind is Kind.NOT_FOUND else Kind.UNRECOGNIZED_NAME
        return _lacks(kind, f"no such {_GONE[found.kind]}: {found.message}", found.column)
    return None


def _lacks(kind: Kind, what: str, column: str | None = None) -> Diagnosis:
    advice = (
        f"Restore the {_GONE[kind]} in the source, or take it out of the source's query or settings. "
        f"To wait for it, set HealPolicy(keep_retrying=[{str(kind)!r}])."
    )
    return replace(diagnosis(kind, shorten(f"The source has {what}"), column), advice=advice)


def _unparsable(links: list[BaseException]) -> Diagnosis | None:
    link = next((link for link in reversed(links) if chain.class_names(link) & _PARSE_ERRORS), None)
    if link is None or any("requests.RequestException" in chain.class_names(link) for link in links):
        return None
    said = chain.message(link)
    file = min(_files_being_read(link), default=None)
    if file is None or re.search(r"timed out|connection|\[errno \d", said.lower()):
        return None
    found = diagnosis(Kind.BAD_VALUE, f"The source's file {file[1]} cannot be parsed: {shorten(redact(said))}")
    advice = (
        "Correct that file or move it away. To wait for a file that is still being written, set "
        "HealPolicy(keep_retrying=['bad_value'])."
    )
    return replace(found, advice=advice)


def _files_being_read(error: BaseException) -> Iterator[tuple[tuple[int, int], str]]:
    """Each with its rank: dlt's own item, which has the whole URL, and then the innermost."""
    for depth, (frame, _) in enumerate(walk_tb(error.__traceback__)):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        for name, value in frame.f_locals.items():
            if type(value).__name__ == "FileItemDict":
                yield (0, -depth), str(value.get("file_url"))
            elif isinstance(value, io.IOBase) and isinstance(path := chain.attribute(value, "name"), str):
                if "r" in str(chain.attribute(value, "mode") or "r") and not path.startswith("<"):
                    yield (1, -depth), path
            elif package in ("pandas", "pyarrow") and name in _PATH_ARGUMENTS:
                is_path = hasattr(value, "__fspath__") or (isinstance(value, str) and not value.startswith("http"))
                yield from [((1, -depth), str(value))] * is_path

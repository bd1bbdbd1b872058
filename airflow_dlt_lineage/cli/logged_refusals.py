"""Reads our own refusals back from a log, or from their pasted text."""

import re
from collections.abc import Iterator

from airflow_dlt_lineage.cli.logs import LoggedException
from airflow_dlt_lineage.diagnosis import Verdict, classify
from airflow_dlt_lineage.model.plan import Refusal

_MAX_PASTED = 200_000
_RAISED_AS = re.compile(r"(?:\w+\.)*(?:AirflowFailException|UnhealableError|ApprovalNeeded|Rejected): ")
_WAY_OUT = re.compile(r"\nWhat to do: (.*)((?:\n {2,}\S(?s:.{0,10000}?);$)*)", re.M)
_PLACE = re.compile(r"(?:table ([^\n]+?)(?:, |(?=: )))?(?:column ([^\n]+?))?: ")
_LOG_PREFIX = re.compile(r"^(?:.{0,200}? )?(?:INFO|WARNING|ERROR) +- ", re.M)
#: The command line prints advice under these, also for errors that pass.
_NO_REFUSAL = re.compile("^(?:Error|Verdict): ", re.M)


def refusals_in(log: str, exceptions: list[LoggedException]) -> list[Refusal]:
    """Those that the log ends with. A later error that says nothing, such as a pod's exit code, does not hide them."""
    if not exceptions:
        return _pasted(log[-_MAX_PASTED:])
    for exception in reversed(exceptions):
        raised = _RAISED_AS.match(exception.text)
        if raised and (refusals := list(_read(exception.text[raised.end() :]))):
            is_last = exception is exceptions[-1]
            return refusals if is_last or classify(log[exception.end :]).verdict is Verdict.UNKNOWN else []
    return []


def _pasted(text: str) -> list[Refusal]:
    text = _LOG_PREFIX.sub("", text).strip()
    if opening := re.search(f"^(?:Problem: |{_RAISED_AS.pattern})", text, re.M):
        text = text[opening.end() :].replace("\nProblem: ", "\n")
    return [] if _NO_REFUSAL.search(text) else list(_read(text))


def _read(text: str) -> Iterator[Refusal]:
    """The reverse of ``str(refusal)``."""
    start = 0
    for way_out in _WAY_OUT.finditer(text):
        cause, table, column = text[start : way_out.start()].strip(), None, None
        if place := _PLACE.match(cause[:2000]):
            cause, (table, column) = cause[place.end() :], place.groups()
        sql = tuple(statement.strip() for statement in f"{way_out[2]}\n".split(";\n")[:-1])
        yield Refusal(cause, way_out[1].strip(), table, column, sql)
        start = way_out.end()

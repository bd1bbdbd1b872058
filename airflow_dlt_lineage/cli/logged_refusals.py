"""Reads our own refusals back from a log, or from their pasted text."""

import re
from collections.abc import Iterator

from airflow_dlt_lineage.cli.logs import TASK_FAILED, LoggedException
from airflow_dlt_lineage.diagnosis import Verdict, classify
from airflow_dlt_lineage.model.refusal import TO_SEE_THE_ROWS, Refusal, Remedy

_MAX_PASTED = 200_000
_RAISED_AS = re.compile(r"(?:\w+\.)*(?:AirflowFailException|UnhealableError|ApprovalNeeded|Rejected): ")
_WAY_OUT = re.compile(r"\nWhat to do: (.*)((?:\n {2,}\S(?s:.{0,10000}?);$)*)", re.M)
_HEADLINE = re.compile(r"== (?:Stopped|Dry run|Healed|Loaded|Failed|Waiting)\b")
_SQL = r"(?:\n {4,}\S(?s:.{0,10000}?);$)*"
_PROBLEM = re.compile(
    rf"^Problem: ((?s:.{{1,5000}}?))(?:\nChanged: .*)?\nWhat to do:((?:\n *\d+\. .*{_SQL})+)"
    rf"(?:\n{TO_SEE_THE_ROWS}({_SQL}))?",
    re.M,
)
_CHOICE = re.compile(rf"\n *\d+\. (.*)({_SQL})", re.M)
_PLACE = re.compile(r"(?:table ([^\n]+?)(?:, |(?=: )))?(?:column ([^\n]+?))?: ")
_LOG_PREFIX = re.compile(r"^(?:.{0,200}? )?(?:INFO|WARNING|ERROR) +- ", re.M)
#: The command line prints advice under these, also for errors that pass.
_NO_REFUSAL = re.compile("^(?:Error|Verdict): ", re.M)


def refusals_in(log: str, exceptions: list[LoggedException]) -> list[Refusal]:
    """Those that the log ends with. A later error that says nothing, such as a pod's exit code, does not hide them."""
    if told := _as_a_task_tells(log):
        return told
    if not exceptions:
        return _pasted(log[-_MAX_PASTED:])
    for exception in reversed(exceptions):
        raised = _RAISED_AS.match(exception.text)
        if raised and (refusals := list(_read(exception.text[raised.end() :]))):
            is_last = exception is exceptions[-1]
            return refusals if is_last or classify(log[exception.end :]).verdict is Verdict.UNKNOWN else []
    return []


def _as_a_task_tells(log: str) -> list[Refusal]:
    """The reverse of ``prose.refusal_text``, unless the log goes on to another try."""
    text = _LOG_PREFIX.sub("", log[-_MAX_PASTED:])
    *_, ending = _HEADLINE.split(text)
    if TASK_FAILED in ending:
        return []
    refusals = []
    for problem, choices, query in _PROBLEM.findall(ending):
        remedies = [Remedy("by_hand", text.strip(), _statements(sql)) for text, sql in _CHOICE.findall(choices)]
        sql = [*(statement for remedy in remedies for statement in remedy.sql), *_statements(query)]
        cause, table, column = _placed(problem)
        refusals.append(Refusal(cause, "", table, column, sql, remedies=remedies))
    return refusals


def _pasted(text: str) -> list[Refusal]:
    text = _LOG_PREFIX.sub("", text).strip()
    if opening := re.search(f"^(?:Problem: |{_RAISED_AS.pattern})", text, re.M):
        text = text[opening.end() :].replace("\nProblem: ", "\n")
    return [] if _NO_REFUSAL.search(text) else list(_read(text))


def _read(text: str) -> Iterator[Refusal]:
    """The reverse of ``str(refusal)``."""
    start = 0
    for way_out in _WAY_OUT.finditer(text):
        cause, table, column = _placed(text[start : way_out.start()].strip())
        yield Refusal(cause, way_out[1].strip(), table, column, _statements(way_out[2]))
        start = way_out.end()


def _placed(problem: str) -> tuple[str, str | None, str | None]:
    place = _PLACE.match(problem[:2000])
    return (problem[place.end() :], place[1], place[2]) if place else (problem, None, None)


def _statements(lines: str) -> tuple[str, ...]:
    return tuple(statement.strip() for statement in f"{lines}\n".split(";\n")[:-1])

"""Finds, in the text of a log, the errors that it ended with."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, takewhile

TRACEBACK = "Traceback (most recent call last):"
TASK_FAILED = "Task failed with exception"
_MAX_EXCEPTIONS = 20
_MAX_LENGTH = 200_000

_OPENING = re.compile(f"{re.escape(TRACEBACK)}|{TASK_FAILED}")
_RECORD = re.compile(r"^(?:\[?\d{4}-\d\d-\d\d[T, ]|(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)(?: -|:)|::\w*group::)", re.M)
_NO_MESSAGE = re.compile(r'\s*File "|Traceback \(|During handling of the above|The above exception was')
_LEVEL = re.compile(r"^.{0,200}?\b(DEBUG|INFO|WARNING|ERROR|CRITICAL) +- +(.+)", re.M)
_HEALED = re.compile(r"== (?:Healed|Failed: a retry may help)|Healed after: ")
_HEALED_CAUSE = re.compile(r"(?:^|(?<=[-\]] ))(?:Cause|Healed after): .*", re.M)


@dataclass(frozen=True)
class LoggedException:
    #: Its class and its message.
    text: str
    #: Where the next one is announced, or the log ends.
    end: int


def exceptions(log: str) -> list[LoggedException]:
    """The last ones, in order. What fails after the task has, such as a callback, is left out."""
    failed = log.rfind(TASK_FAILED)
    after = _RECORD.search(log, failed) if failed >= 0 else None
    openings = list(deque(_OPENING.finditer(log, 0, after.start() if after else len(log)), _MAX_EXCEPTIONS))
    ends = [*(opening.start() for opening in openings[1:]), len(log)]
    found = (LoggedException(_exception(log, opening), end) for opening, end in zip(openings, ends, strict=False))
    return [exception for exception in found if exception.text]


def last_words(log: str) -> str | None:
    """For a log with no exception: its last error, or else its last line. ``None`` if the text is no log."""
    records = [match.groups() for match in _LEVEL.finditer(log[-_MAX_LENGTH:])]
    errors = [message for level, message in records if level in ("ERROR", "CRITICAL")]
    lines = [message for _, message in records if not message.startswith("::")]
    return (errors or lines or [None])[-1]


def without_healed_errors(log: str) -> str:
    """A heal's report quotes the error that it cured. Only for a log with an exception, which tells of any other."""
    headings = deque(_HEALED.finditer(log), 1)
    return _HEALED_CAUSE.sub("", log[headings[0].start() :]) if headings else log


def _exception(log: str, opening: re.Match[str]) -> str:
    prefix = log[log.rfind("\n", 0, opening.start()) + 1 : opening.start()]
    lines = _unprefixed(log[opening.end() : opening.end() + _MAX_LENGTH].split("\n")[1:], prefix[:200])
    message = dropwhile(lambda line: not line or line[0].isspace(), lines)
    return "\n".join(takewhile(lambda line: not _RECORD.match(line) and not _NO_MESSAGE.match(line), message)).strip()


def _unprefixed(lines: list[str], prefix: str) -> Iterator[str]:
    """A pod's or a subprocess's output is logged line by line, each under the same prefix but for its digits."""
    pattern = re.compile(re.sub(r"\d", r"\\d", re.escape(prefix.rstrip())) + " ?")
    if not prefix or not lines or not pattern.match(lines[0]):
        return iter(lines)
    return (match.string[match.end() :] for match in takewhile(bool, map(pattern.match, lines)) if match)

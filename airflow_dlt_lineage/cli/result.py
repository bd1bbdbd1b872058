"""What a command answers: an exit code, lines for a person, and the same as JSON."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from airflow_dlt_lineage.cli.policy_options import OPTIONS
from airflow_dlt_lineage.diagnosis import Verdict, redact
from airflow_dlt_lineage.model.plan import Refusal

FORMAT_VERSION = 1

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Exit(IntEnum):
    OK = 0
    NEEDS_FIX = 1
    BAD_INPUT = 2
    REFUSED = 3
    TRANSIENT = 4
    UNKNOWN = 5
    INTERRUPTED = 130


EXIT_OF_VERDICT = {
    Verdict.FIXABLE: Exit.NEEDS_FIX,
    Verdict.PERMANENT: Exit.REFUSED,
    Verdict.TRANSIENT: Exit.TRANSIENT,
    Verdict.UNKNOWN: Exit.UNKNOWN,
}


@dataclass(frozen=True)
class Result:
    exit: Exit
    lines: Sequence[str]
    data: dict[str, Any] = field(default_factory=dict)


def printable(text: str) -> str:
    """Names and messages come from outside, and must not steer the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def statements(sql: Iterable[str]) -> list[str]:
    return [f"  {statement};" for statement in sql]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def refusal_data(refusals: Iterable[Refusal]) -> list[dict[str, Any]]:
    return [refusal.edited(redact).to_dict() for refusal in refusals]


def refusal_lines(refusals: Sequence[Refusal]) -> Iterator[str]:
    yield from (str(refusal.edited(redact)) for refusal in refusals)
    for setting, option in OPTIONS.items():
        if any(setting in remedy.policy for refusal in refusals for remedy in refusal.remedies):
            yield f"On the command line, {setting} is {option}."

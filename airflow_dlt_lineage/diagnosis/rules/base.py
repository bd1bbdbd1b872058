"""What a rule is, and what it finds."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from airflow_dlt_lineage.model.error_kinds import Kind

_PLACEHOLDERS = {
    "<column>": r"""['"`\[]?(?P<column>(?<=')[^']{1,600}+(?=')|(?<=")[^"]{1,600}+(?=")|(?<=`)[^`]{1,600}+(?=`)"""
    r"""|[\w$@#][\w$@#.\[\]-]{0,4600}+)['"`]?""",
    "<words>": r"(?P<column>[^.;:'\"]{1,300}?)",
    "<table>": r"""['"`]?(?P<table>[\w$-][\w$.:-]{0,1300}+)['"`]?""",
}


class Weight(IntEnum):
    """How much a wording proves. A heavier finding outranks a lighter one, wherever each stands."""

    HINT = 1
    """A reason code or a wrapper's words."""
    CODE = 2
    """A database's code or class for an error that will recur."""
    GENERAL = 3
    """A status, a network fault, or a family of errors."""
    SPECIFIC = 4
    """A sentence that names the cause."""


@dataclass(frozen=True)
class Finding:
    kind: Kind
    weight: Weight
    start: int
    end: int
    column: str | None = None
    table: str | None = None


@dataclass(frozen=True)
class Code:
    """What an exception's SQLSTATE, error number or class says, apart from its text."""

    kind: Kind
    column: str | None = None
    table: str | None = None


class Rule:
    """The wordings of one kind of error.

    A wording is a regular expression over lower-cased text with single spaces, in which `<column>`, `<words>` (a
    column name with spaces) and `<table>` capture names. To keep the search linear and quick it starts with a literal
    and bounds every repeat. With `needs`, the rule counts only in a text where that pattern occurs too; with
    `unless`, only where no reading of the text has it.
    """

    def __init__(
        self,
        kind: Kind,
        *wordings: str,
        weight: Weight = Weight.SPECIFIC,
        needs: str | None = None,
        unless: str | None = None,
    ) -> None:
        self.kind = kind
        self.wordings = wordings
        self.weight = weight
        self.needs = needs
        self.unless = unless

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        return [re.compile(re.sub(r"(?<!P)<\w+>", lambda m: _PLACEHOLDERS[m[0]], wording)) for wording in self.wordings]

    def is_ruled_out(self, plain: str) -> bool:
        return bool(self.unless and re.search(self.unless, plain))

    def find(self, plain: str, shown: str) -> Iterator[Finding]:
        """Yield the first and the last occurrence of each wording: no other can decide."""
        firsts = [first for pattern in self._patterns if (first := pattern.search(plain))]
        if not firsts or (self.needs and not re.search(self.needs, plain)):
            return
        for first in firsts:
            for match in (first, *deque(first.re.finditer(plain, first.end()), maxlen=1)):
                column, table = (_name(match, group, shown) for group in ("column", "table"))
                yield Finding(self.kind, self.weight, match.start(), match.end(), column, table)


def _name(match: re.Match[str], group: str, shown: str) -> str | None:
    if group not in match.re.groupindex or match[group] is None:
        return None
    start, end = match.span(group)
    name = shown[start:end].replace("\n", " ")
    if shown[start - 1 : start] == shown[end : end + 1] == '"':
        return name
    return re.sub(r"\[\d{0,9}\]", "", name).rstrip(".:]") or None

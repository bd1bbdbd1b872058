"""Why something is not healed, and the ways forward."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

#: Stands, in the SQL of a remedy, for the value that only the user knows.
BLANK = "<value>"
#: What a remedy ``loses`` that may load a row twice.
DUPLICATES = "the protection against duplicate rows"
#: Introduces the query of a refusal.
TO_SEE_THE_ROWS = "To see the rows, run this in the warehouse:"


def query_in(sql: Sequence[str], of_remedies: Iterable[Sequence[str]]) -> list[str]:
    """Of a refusal's SQL, what only shows the rows at fault, and belongs to none of its remedies."""
    taken = {statement for statements in of_remedies for statement in statements}
    return [statement for statement in sql if statement.startswith("SELECT ") and statement not in taken]


def risk_of(loses: str | None) -> str:
    return "This may create duplicates." if loses == DUPLICATES else f"This loses {loses}." if loses else ""


@dataclass(frozen=True)
class Remedy:
    """One way forward. ``name`` is for programs, and ``summary``, in whole sentences, for people."""

    name: str
    summary: str
    #: What it runs, where that can be known.
    sql: tuple[str, ...] = ()
    #: The rows or values that it would lose.
    loses: str | None = None
    #: The arguments of ``HealPolicy`` that permit it. Empty for an action, and for what a person does.
    policy: Mapping[str, Any] = field(default_factory=dict, hash=False)
    #: For the blank in its SQL: the column's ``type``, and the ``escapes`` of the warehouse's literals.
    takes: Mapping[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "sql", tuple(self.sql))

    def with_note(self, sentences: str) -> "Remedy":
        return replace(self, summary=f"{self.summary} {sentences}")

    def __str__(self) -> str:
        return f"{self.summary} {risk_of(self.loses)}" if self.loses else self.summary


@dataclass(frozen=True, init=False)
class Refusal:
    """``way_out`` is what a person can do, and becomes the remedy ``by_hand`` with ``sql``. Others are ``remedies``."""

    cause: str
    table: str | None
    column: str | None
    sql: tuple[str, ...]
    #: The kind of refusal, for programs.
    code: str
    #: Those that lose nothing come first.
    remedies: tuple[Remedy, ...]

    def __init__(
        self,
        cause: str,
        way_out: str = "",
        table: str | None = None,
        column: str | None = None,
        sql: Iterable[str] = (),
        *,
        code: str = "other",
        remedies: Iterable[Remedy | Mapping[str, Any]] = (),
    ) -> None:
        sql, ways = tuple(sql), [r if isinstance(r, Remedy) else Remedy(**r) for r in remedies]
        if way_out and way_out != _in_one_line(ways):  # they are equal in what ``to_dict`` wrote
            ways.append(Remedy("by_hand", way_out, sql))
        ways.sort(key=lambda remedy: remedy.loses is not None)
        vars(self).update(cause=cause, table=table, column=column, sql=sql, code=code, remedies=tuple(ways))

    @property
    def way_out(self) -> str:
        return _in_one_line(self.remedies)

    @property
    def query(self) -> list[str]:
        return query_in(self.sql, (remedy.sql for remedy in self.remedies))

    def edited(self, edit: Callable[[str], str]) -> "Refusal":
        """A copy with all of its prose passed through ``edit``."""
        remedies = tuple(replace(r, summary=edit(r.summary), loses=r.loses and edit(r.loses)) for r in self.remedies)
        return replace(self, cause=edit(self.cause), remedies=remedies)

    def to_dict(self) -> dict[str, Any]:
        """``Refusal(**…)`` reads it back."""
        remedies = [asdict(remedy) | {"sql": list(remedy.sql)} for remedy in self.remedies]
        return asdict(self) | {"way_out": self.way_out, "sql": list(self.sql), "remedies": remedies}

    def __str__(self) -> str:
        place = ", ".join(f"{what} {name}" for what, name in (("table", self.table), ("column", self.column)) if name)
        way_out = f"{self.way_out} {TO_SEE_THE_ROWS}" if self.query else self.way_out
        lines = [f"{place}: {self.cause}" if place else self.cause, f"What to do: {way_out}"]
        return "\n".join([*lines, *(f"  {statement};" for statement in self.sql)])


def _in_one_line(remedies: Iterable[Remedy]) -> str:
    texts = list(map(str, remedies))
    return texts[0] if len(texts) == 1 else " ".join(f"({n}) {text}" for n, text in enumerate(texts, 1))

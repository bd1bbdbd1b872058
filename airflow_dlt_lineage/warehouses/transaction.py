"""Statements that take effect together, and only if their guard finds its row."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from airflow_dlt_lineage.model.schema import TableRef


class GuardFailed(Exception):
    """The guard changed no row, so nothing was written."""


@dataclass
class Transaction:
    #: An UPDATE that must change exactly one row. It runs first.
    guard: str | None = None
    #: Other writers wait for these tables until the end.
    locks: set[TableRef] = field(default_factory=set)
    #: Each with the root table that it is for, if any.
    statements: list[tuple[str, str | None]] = field(default_factory=list)
    #: Long texts that are sent beside the SQL, by name, where the length of SQL is limited.
    parameters: dict[str, str] = field(default_factory=dict)
    #: After a failure, the table of the statement that failed, where the warehouse tells.
    failed_table: str | None = None

    def add(self, statements: Iterable[str], table: str | None = None) -> None:
        self.statements += ((sql.strip().removesuffix(";"), table) for sql in statements)

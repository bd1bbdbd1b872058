"""Rows that a load wrote straight into a table and never completed. Only plain dlt and earlier releases leave any."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from airflow_dlt_lineage.runs.notes import Notes

NOTE = "partial-rows"


@dataclass(frozen=True)
class PartialRows:
    load_id: str
    #: The root table. ``None`` if that is not known: each table is then searched once, and ``searched`` lists them.
    table: str | None
    #: Whether the rows carry the load's id, and so can be told from others.
    has_load_id: bool = True
    #: Nested rows may have arrived without their parents.
    has_orphans: bool = True
    #: Nobody chose to set these rows aside, so they are deleted without asking.
    is_given_up: bool = False
    searched: list[str] = field(default_factory=list)


def noted(notes: Notes) -> list[PartialRows]:
    return [PartialRows(**rows) for rows in (notes.read(NOTE) or {}).get("loads", ())]


def as_note(partial: Iterable[PartialRows]) -> dict[str, Any]:
    unique = {(rows.load_id, rows.table): rows for rows in partial}
    return {NOTE: {"loads": [asdict(rows) for rows in unique.values()]}}

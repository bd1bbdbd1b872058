"""Which hints the resources give while they run. dlt adds them to its schema, and never takes one out."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dlt import Schema

#: How a merge picks and orders its rows. A key is a column's hint, so these are looked at apart.
TABLE_HINTS = (
    "x-merge-strategy",
    "x-boundary-timestamp",
    "x-stage-data-deduplicated",
    "x-merge-source-filter",
    "x-merge-destination-scope",
    "x-merge-skip-unchanged-rows",
)


@dataclass
class DeclaredTable:
    #: The resource that wrote the table before this extraction.
    previous_resource: str | None = None
    resources: set[str] = field(default_factory=set)
    dispositions: set[str] = field(default_factory=set)
    hints: set[str] = field(default_factory=set)
    #: By column, the hints that have a value.
    columns: dict[str, set[str]] = field(default_factory=dict)

    def add(self, table: Any) -> None:
        self.hints.update(hint for hint in TABLE_HINTS if table.get(hint))
        for name, column in table.get("columns", {}).items():
            given = (hint for hint, value in column.items() if value is not None and value is not False)
            self.columns.setdefault(name, set()).update(given)

    def having(self, hint: str) -> set[str]:
        return {name for name, hints in self.columns.items() if hint in hints}


@contextmanager
def recording(schema: Schema) -> Iterator[dict[str, DeclaredTable]]:
    """By table. It also sees hints that come with the rows: from Arrow, from a late reflection, or for a variant."""
    found: dict[str, DeclaredTable] = {}
    update, writers = schema.update_table, {name: table.get("resource") for name, table in schema.tables.items()}

    def update_table(*args: Any, **options: Any) -> Any:
        table: Any = update(*args, **options)
        if options.get("merge_compound_props") is False:  # as the extractors call it
            declared = found.setdefault(table["name"], DeclaredTable(writers.get(table["name"])))
            declared.add(table)
            declared.resources.update(filter(None, [table.get("resource")]))
            declared.dispositions.update(filter(None, [table.get("write_disposition")]))
        return table

    vars(schema)["update_table"] = update_table
    try:
        yield found
    finally:
        del vars(schema)["update_table"]


def is_default_hint(schema: Schema, hint: Any, column: str) -> bool:
    """Whether the schema's own settings give it to every column of that name."""
    return hint in schema._compiled_hints and bool(schema._infer_hint(hint, column))

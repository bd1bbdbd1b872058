"""The columns that a job's schema declares larger than its table has them."""

from collections.abc import Iterator
from typing import Protocol

from airflow_dlt_lineage.model.changes import Widen
from airflow_dlt_lineage.model.schema import DataType
from airflow_dlt_lineage.planning.jobs.fields import (
    REQUIRED,
    Fields,
    by_path,
    children,
    mode_of,
    sql_type,
    type_of,
    walk,
)
from airflow_dlt_lineage.planning.jobs.table_edit import TableSchema


class TypeRules(Protocol):
    def parse(self, sql: str) -> DataType: ...

    def holding_both(self, live: DataType, wanted: DataType) -> DataType | None: ...


def widenings(table: TableSchema, declared: Fields, types: TypeRules) -> Iterator[Widen]:
    """A field that gives no size declares none: that is how most schemas are written, whatever the table's limit."""
    fields = by_path(declared)
    for path, had in walk(table.fields):
        field = fields.get(path.lower())
        if field is None or children(had) or children(field):
            continue
        is_big = (type_of(had), type_of(field)) == ("NUMERIC", "BIGNUMERIC")
        if not (is_big or field.get("maxLength") or field.get("precision")):
            continue
        old, wanted = (types.parse(sql_type({**f, "mode": None})) for f in (had, field))
        if old.family == wanted.family and (is_big or not old.holds(wanted)):
            like = DataType(wanted.sql if is_big else old.sql, old.family, old.scale, old.size)
            if new := types.holding_both(like, wanted):
                yield Widen(table.ref, path, old, new, mode_of(had) != REQUIRED)

"""Which partition a row is in, and how many one job may change."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from .catalog import Table
from .errors import ApiError, invalid
from .fields import by_name

_DIGITS = {"YEAR": 4, "MONTH": 6, "DAY": 8, "HOUR": 10}


def check_layout(table: Table) -> None:
    """Fails when the partition or cluster columns are not in the schema, or have the wrong type."""
    columns = by_name(table.fields)
    if name := table.partition_column:
        if name.lower() not in columns:
            raise invalid(f"The field specified for partitioning cannot be found in the schema: {name}")
        types = ("INTEGER",) if "rangePartitioning" in table.options else ("DATE", "TIMESTAMP", "DATETIME")
        if columns[name.lower()]["type"] not in types:
            raise invalid(f"The field specified for partitioning can only be of type {', '.join(types)}: {name}")
    for name in table.options.get("clustering", {}).get("fields", ()):
        if name.lower() not in columns:
            raise invalid(f"The field specified for clustering cannot be found in the schema: {name}")
        if (kind := columns[name.lower()]["type"]) in ("FLOAT", "TIME", "BYTES", "JSON", "RECORD"):
            raise invalid(f"Field {name} has type {kind}, which is not supported for clustering.")
    if table.requires_filter and not table.partitioning:
        raise invalid("Cannot set require_partition_filter on a table that is not partitioned")


def of_rows(table: Table, data: pa.Table) -> list[str]:
    """The partition id of each row; none if the table is not partitioned by a column."""
    if not table.partition_column:
        return []
    return of_values(table, data[by_name(table.fields)[table.partition_column.lower()]["name"]].to_pylist())


def of_values(table: Table, values: Iterable[Any]) -> list[str]:
    return ["__NULL__" if value is None else _partition(table, value) for value in values]


def _partition(table: Table, value: Any) -> str:
    if ranged := table.options.get("rangePartitioning"):
        start, end, step = (int(ranged["range"][key]) for key in ("start", "end", "interval"))
        return str(value - (value - start) % step) if start <= value < end else "__UNPARTITIONED__"
    if not 1960 <= value.year <= 2159:
        return "__UNPARTITIONED__"
    return str(value.strftime("%Y%m%d%H")[: _DIGITS[table.options["timePartitioning"].get("type", "DAY")]])


def check_count(ids: Iterable[str], limit: int) -> None:
    if (count := len(set(ids))) > limit:
        raise ApiError(
            400,
            "resourcesExceeded",
            "Resources exceeded during query execution: "
            f"Too many partitions produced by query, allowed {limit}, query produces at least {count} partitions",
        )

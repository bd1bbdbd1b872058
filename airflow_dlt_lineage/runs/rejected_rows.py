"""``_dlt_rejected_rows``: the bad rows that publishes left out, each whole, with its reason and its run."""

from collections.abc import Collection
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import cast, get_args

from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.warehouses.base import Warehouse

TABLE = "_dlt_rejected_rows"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class RejectedRow:
    format_version: int
    id: str
    rejected_at: datetime
    pipeline_name: str
    tenant: str | None
    dag_id: str | None
    task_id: str | None
    run_id: str | None
    load_id: str
    table_name: str
    #: As the code of the refusal that it would have caused.
    reason_code: str
    reason: str
    #: JSON. The row by column, less its NULLs, and lists of such rows by nested table. Bytes are hexadecimal.
    row_data: str
    nested_rows: str
    #: The row's ``_dlt_id``, and a digest of its values and those of its nested rows, less dlt's ids.
    row_id: str | None
    digest: str
    #: JSON, with the fields of ``Layout``.
    layout: str
    replayed_at: datetime | None = None


@dataclass(frozen=True)
class Layout:
    """What a replay must know of the tables."""

    #: As ``RunRecord.write_disposition``.
    write: str
    #: The primary key of a merge.
    key: list[str]
    id_column: str
    load_id_column: str
    #: Each nested table after its parent, as its name, that parent, and the column that refers to it.
    nested: list[list[str]]
    #: Why the row must not be replayed.
    obstacle: str | None
    #: The column and the direction by which a merge chooses among one load's rows of a key.
    dedup_sort: list[str] | None = None
    #: The fills and renames that its tables had had by then, each as its table, column, kind and old name.
    marks: list[list[str]] = field(default_factory=list)
    #: The name that the root key has, or gets if a heal adds it.
    root_key: str = "_dlt_root_id"

    @property
    def updates(self) -> bool:
        """Whether a stored row with the same key is replaced."""
        return self.write != "insert-only"


COLUMNS: dict[str, type] = {f.name: (get_args(f.type) or [cast(type, f.type)])[0] for f in fields(RejectedRow)}


def table_beside(table: TableRef) -> TableRef:
    return replace(table, name=TABLE)


def source(warehouse: Warehouse, table: TableRef, load_ids: Collection[str] | None = None) -> str:
    """What follows FROM for a root table's rejected rows, or for those of these loads."""
    conditions = [f"{warehouse.quote('table_name')} = {warehouse.literal(table.name)}"]
    conditions += [] if load_ids is None else [f"{warehouse.quote('load_id')} {warehouse.among(load_ids)}"]
    return f"{warehouse.table(table_beside(table))} WHERE {' AND '.join(conditions)}"


def delete_rejected_rows(warehouse: Warehouse, table: TableRef, load_ids: Collection[str]) -> list[str]:
    """Statements for the transaction that takes these loads out of a root table. None if nothing was ever rejected."""
    if not load_ids or not warehouse.describe([table_beside(table)]):
        return []
    return [f"DELETE FROM {source(warehouse, table, load_ids)}"]

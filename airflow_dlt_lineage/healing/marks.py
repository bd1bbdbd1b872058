"""Reads and writes a dataset's marks."""

from collections.abc import Collection

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.marks import COLUMNS, FORMAT_VERSION, Mark, marks_beside
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.warehouses.base import Warehouse


def read_marks(warehouse: Warehouse, beside: TableRef) -> frozenset[Mark]:
    table = marks_beside(beside)
    rows = warehouse.read_table(table, list(COLUMNS))
    if any(row[0] > FORMAT_VERSION for row in rows):
        cause = "a newer release of airflow-dlt-lineage wrote this table."
        raise UnhealableError(Refusal(cause, "Upgrade this worker.", str(table), code="newer_format"))
    return frozenset(Mark(*row[1:]) for row in rows)


def write_marks(warehouse: Warehouse, beside: TableRef, marks: Collection[Mark]) -> None:
    warehouse.append_rows(marks_beside(beside), COLUMNS, [mark.to_row() for mark in marks])

"""Where a transaction takes no DDL, a refresh drops a table only if it would come out different."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.model.schema import LiveColumn, LiveTable, TableRef, WantedColumn


def keeps_its_shape(warehouse: Any, package: Package, root: str, live: Mapping[TableRef, LiveTable]) -> bool:
    """Whether a refresh would make the tables again as they are. They are then only emptied, in the transaction."""
    if root not in package.chains:
        return True
    chain = package.chains[root]
    for name, table in zip(package.tables[root], chain.tables, strict=True):
        if table.ref not in live:
            continue
        stored = [c for c in live[table.ref].columns if table.column(c.name) or c.name != chain.load_id_column]
        if chain.autodetected or set(map(_shape, table.columns)) != set(map(_shape, stored)):
            return False
        if warehouse.abilities.has_layouts:
            from airflow_dlt_lineage.loading.publish.bigquery_tables import has_layout

            if not has_layout(warehouse, table.ref, package.schema.tables[name]):
                return False
    return True


def _shape(column: LiveColumn | WantedColumn) -> tuple[object, ...]:
    return column.name, replace(column.type, sql=""), column.nullable

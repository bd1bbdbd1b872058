"""Outlines many tables of one dataset with two queries, instead of one ``tables.get`` each."""

import json
from collections.abc import Sequence

from airflow_dlt_lineage.model.schema import LiveColumn, LiveTable, TableRef
from airflow_dlt_lineage.warehouses.base import Warehouse
from airflow_dlt_lineage.warehouses.bigquery.tables import UNFINISHED

#: INFORMATION_SCHEMA may lag, so it is not believed about a table that changed this recently.
SETTLING_SECONDS = 60


def settled_tables(warehouse: Warehouse, refs: Sequence[TableRef]) -> dict[TableRef, LiveTable]:
    """Those of ``refs`` that are plain tables and have not changed lately. The caller must look up the others."""
    dataset = f"{warehouse.quote(refs[0].catalog)}.{warehouse.quote(refs[0].dataset)}"
    by_name = {ref.name: ref for ref in refs}
    # One row a table keeps the result to a page or two.
    described = warehouse.query(
        "SELECT c.table_name, STRING_AGG(TO_JSON_STRING([c.column_name, c.data_type, c.is_nullable, "
        f"IFNULL(c.column_default, 'NULL'), IF(p.description = {warehouse.literal(UNFINISHED)}, 'YES', 'NO')]), ',' "
        f"ORDER BY c.ordinal_position) FROM {dataset}.INFORMATION_SCHEMA.COLUMNS AS c "
        f"JOIN {dataset}.INFORMATION_SCHEMA.COLUMN_FIELD_PATHS AS p "
        "ON p.table_name = c.table_name AND p.field_path = c.column_name "
        f"JOIN {dataset}.INFORMATION_SCHEMA.TABLES AS t ON t.table_name = c.table_name "
        "WHERE t.table_type = 'BASE TABLE' AND c.is_hidden = 'NO' "
        f"AND c.table_name IN ({', '.join(map(warehouse.literal, by_name))}) GROUP BY c.table_name"
    )
    # Asked second, so that it also tells of a change made during the first query.
    settled = {
        row[0]
        for row in warehouse.query(
            f"SELECT table_id FROM {dataset}.__TABLES__ "
            f"WHERE last_modified_time <= UNIX_MILLIS(CURRENT_TIMESTAMP()) - {1000 * SETTLING_SECONDS}"
        )
    }
    return {
        by_name[name]: LiveTable(
            by_name[name], tuple(_column(warehouse, *c) for c in json.loads(f"[{columns}]")), is_outline=True
        )
        for name, columns in described
        if name in settled
    }


def _column(warehouse: Warehouse, name: str, sql: str, nullable: str, default: str, unfinished: str) -> LiveColumn:
    return LiveColumn(
        name,
        warehouse.parse_type(sql),
        nullable=nullable == "YES" or sql.startswith("ARRAY"),
        unfinished=unfinished == "YES",
        has_default=default != "NULL",
    )

"""The tables and columns that dlt itself adds when it loads."""

from collections.abc import Sequence

from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.model.changes import AddColumn, CreateTable
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.preview import Preview, Unseen


def additions(run: RunContext, packages: Sequence[Package], plan: Plan) -> Preview:
    """The preview of a load that goes through after ``plan``. A table that a refresh drops counts as new."""
    ours = {(c.table, c.column) for c in plan.changes if isinstance(c, AddColumn | CreateTable)}
    tables, columns, unseen = {}, {}, []
    for package in packages:
        kept = (chain for root, chain in package.chains.items() if root not in package.dropped)
        live = run.target.warehouse.inspect(table.ref for chain in kept for table in chain.tables)
        for chain in package.chains.values():
            for table in (table for table in chain.tables if table.has_jobs and (table.ref, None) not in ours):
                found, name = live.get(table.ref), str(table.ref)
                new = {
                    column.name: column.type.sql
                    for column in table.columns
                    if not (found and found.column(column.name)) and (table.ref, column.name) not in ours
                }
                if found is None:
                    tables[name] = new
                elif new:
                    columns[name] = new
                if new and chain.autodetected:
                    text = f"BigQuery picks the types of the new columns of {name}."
                    unseen.append(Unseen("autodetect", text))
    return Preview(
        outcome="healed" if plan.changes else "loaded", new_tables=tables, new_columns=columns, unseen=tuple(unseen)
    )

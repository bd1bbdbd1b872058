"""Drift that shows in what a load brings, also when its schema has not changed."""

from collections.abc import Iterator

from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.table_write import TableWrite
from airflow_dlt_lineage.model import advice, phrases
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.policy import names_column
from airflow_dlt_lineage.model.schema import Write
from airflow_dlt_lineage.runs.batch import Batch


def notices_of(run: RunContext, batch: Batch, write: TableWrite) -> Iterator[Notice]:
    yield from run.repairs.notices.untold(list(_folded_names(batch, write)))
    yield from _shrunk(batch, write)
    yield from _new_columns(run, write)


def _folded_names(batch: Batch, write: TableWrite) -> Iterator[Notice]:
    package = write.package
    for found in batch.findings:
        if (found.kind, found.source) == ("folded_names", package.schema.name) and found.table in package.tables[
            write.root
        ]:
            way_out = 'In the source, rename one of the fields, or set the naming convention to "direct".'
            text = (
                f"A row has the fields {found.value}. dlt puts both into the column `{found.name}`, so one of the two "
                f"values is lost. {way_out}"
            )
            yield Notice(NoticeKind.FOLDED_NAMES, str(package.ref(found.table)), found.name, text, way_out)


def _shrunk(batch: Batch, write: TableWrite) -> Iterator[Notice]:
    root = write.chain.root.ref
    if write.chain.write is not Write.REPLACE or batch.refresh or root not in write.live or write.rows is None:
        return
    if write.rows * 2 < (before := write.warehouse.row_count(root)):
        way_out = "Check that the source gave all of its rows."
        text = f"This load replaces {phrases.count(before, 'row')} of `{root.name}` with {write.rows:,}. {way_out}"
        yield Notice(NoticeKind.TABLE_SHRANK, str(root), None, text, way_out)


def _new_columns(run: RunContext, write: TableWrite) -> Iterator[Notice]:
    """A cursor does not go back for the values that a migration gave to old rows."""
    policy, package = run.policy, write.package
    if write.resource.reads == "all" or not write.has_stored_rows:
        return
    renamed = (".".join([*old.split(".")[:-1], new]) for old, new in policy.rename_columns.items())
    filled = [*policy.fill_columns, *renamed]
    for name, table in zip(package.tables[write.root], write.chain.tables, strict=True):
        live, hints = write.live.get(table.ref), package.schema.tables[name]["columns"]
        variants = {column.casefold() for column in hints if hints[column].get("variant")}
        for column in table.columns if live and table.has_jobs else ():
            is_plain = column.nullable and not column.roles and column.name.casefold() not in variants
            if live and is_plain and not live.column(column.name) and not names_column(filled, table.ref, column.name):
                way_out = (
                    f'To give those rows a value, set HealPolicy(fill_columns={{"{name}.{column.name}": …}}). '
                    f"To read their values from the source, {advice.reloading(name)}"
                )
                text = (
                    f"`{column.name}` is new. It stays NULL in the existing rows, because an incremental load does not "
                    f"read them again. {way_out}"
                )
                yield Notice(NoticeKind.NEW_COLUMN, str(table.ref), column.name, text, way_out)

"""An upsert finds a row's nested rows by a hash of its key as the source wrote it, which differs for 7 and "7"."""

from airflow_dlt_lineage.loading.table_write import TableWrite
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import Role


def changed_ids_sql(write: TableWrite) -> str | None:
    """A query for each staged key that is stored under another row id, with nested rows that would then stay."""
    warehouse, chain, quote = write.warehouse, write.chain, write.warehouse.quote
    root, stage = chain.root, write.stage_of(chain.root)
    children = [table for table in chain.nested if table.parent == root.ref and table.ref in write.live]
    is_kept = write.has_stored_rows and write.root not in write.package.emptied_in_part
    key = root.with_role(Role.PRIMARY_KEY)
    if not (chain.write.hashes_keys and is_kept and children and key and root.has_jobs and stage):
        return None
    if not all(write.live[root.ref].column(name) for name in (chain.id_column, *(column.name for column in key))):
        return None
    stored, staged = (warehouse.exact(f"{alias}.{quote(chain.id_column)}") for alias in "ds")
    parents = " UNION ALL ".join(
        f"SELECT {quote(str(table.name_of(Role.PARENT_KEY)))} FROM {warehouse.table(table.ref)} "
        f"WHERE 1 = 1{warehouse.all_rows(table.ref)}"
        for table in children
    )
    return (
        f"SELECT {', '.join(f's.{quote(column.name)}' for column in key)} FROM {warehouse.table(stage)} AS s "
        f"JOIN {warehouse.table(root.ref)} AS d ON {write.same_key('d', 's')[0]} "
        f"WHERE {stored} <> {staged} AND {stored} IN ({parents}){warehouse.all_rows(root.ref, 'd')}"
    )


def refusal(write: TableWrite, count: int, example: str) -> Refusal:
    root, keys = write.chain.root, "1 primary key is" if count == 1 else f"{count:,} primary keys are"
    cause = (
        f"{keys} stored in `{write.name}` with another `{write.chain.id_column}` than in this load, such as {example}. "
        f'That happens when the source writes a key in two ways, as 7 and "7". The strategy {write.chain.write} would '
        "leave the old nested rows beside the new ones. The table is unchanged."
    )
    again = advice.set_aside('In the source, write the key as before, or use the strategy "delete-insert"')
    column = root.with_role(Role.PRIMARY_KEY)[0].name
    return Refusal(cause, "", str(root.ref), column, code="row_id_changed", remedies=[again])

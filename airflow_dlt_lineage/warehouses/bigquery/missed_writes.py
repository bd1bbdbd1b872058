"""Finds out whether a rewrite missed another writer's change, which BigQuery has no lock against.

The statement that replaces a table also labels it. The label is removed only once time travel has shown that the new
table began with exactly the rows that the old one ended with. So a worker that dies in between leaves the check to the
next load of that table, and a table that fails it takes no load until a person has removed the label.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from google.api_core.exceptions import BadRequest

from airflow_dlt_lineage.diagnosis import Verdict, classify
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.changes.backup import BACKUP_PREFIX
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import DataType, TableRef
from airflow_dlt_lineage.warehouses.bigquery import expiry, rewrite
from airflow_dlt_lineage.warehouses.bigquery.types import bare

if TYPE_CHECKING:
    from airflow_dlt_lineage.warehouses.bigquery.warehouse import BigQuery


def check(warehouse: "BigQuery", ref: TableRef) -> None:
    """Raises ``UnhealableError`` unless the table's last rewrite is known to have missed nothing."""
    table = warehouse.resource(ref)
    labels = dict(table.get("labels", {}))
    if labels.pop(rewrite.UNCHECKED, None) is None:
        return
    replaced_at = int(table["creationTime"])
    kept = replace(ref, name=f"{BACKUP_PREFIX}{ref.name[:900]}_before_{replaced_at}")
    unlabel = f"ALTER TABLE {warehouse.table(ref)} SET OPTIONS(labels={rewrite.labels_sql(warehouse, labels)})"
    if not warehouse.resource(kept):
        old, new = (_as_of(warehouse, ref, millis) for millis in (replaced_at - 1, replaced_at))
        try:
            is_whole = _have_same_rows(warehouse, old, new)
        except BadRequest as error:
            if (diagnosis := classify(error)).verdict is Verdict.TRANSIENT:
                raise
            raise UnhealableError(unchecked(ref, diagnosis.message, unlabel)) from error
        if is_whole:
            warehouse.remove_label(ref, rewrite.UNCHECKED)
            return
        warehouse.execute(f"CREATE TABLE IF NOT EXISTS {warehouse.table(kept)} {expiry.NEVER} AS SELECT * FROM {old}")
    raise UnhealableError(missed(ref, kept, unlabel))


def unchecked(ref: TableRef, error: str, unlabel: str) -> Refusal:
    cause = (
        f"{ref.name} was converted, but could not be checked for rows that another writer changed meanwhile: {error}"
    )
    way_out = f"Make sure that {ref.name} lacks no such change. Then run this in BigQuery, and rerun:"
    return Refusal(cause, way_out, str(ref), sql=[unlabel], code="heal_failed")


def missed(ref: TableRef, kept: TableRef, unlabel: str) -> Refusal:
    cause = (
        f"Another writer changed {ref.name} as its conversion ended, and the converted table lacks that change. "
        f"{kept} holds the rows as that writer left them, and does not expire."
    )
    way_out = f"Compare {ref.name} with {kept.name}, and make the missing change. Then run this in BigQuery, and rerun:"
    return Refusal(cause, way_out, str(ref), sql=[unlabel], code="heal_failed")


def _as_of(warehouse: "BigQuery", ref: TableRef, millis: int) -> str:
    """What follows FROM."""
    moment = f"FOR SYSTEM_TIME AS OF TIMESTAMP_MILLIS({millis})"
    return f"{warehouse.table(ref)} AS _t {moment} WHERE TRUE{warehouse.all_rows(ref)}"


def _have_same_rows(warehouse: "BigQuery", old: str, new: str) -> bool:
    """One statement cannot read a table at two times, so each version gives its count and a checksum."""
    old_types, new_types = (warehouse.result_types(f"SELECT * FROM {source} LIMIT 0") for source in (old, new))
    if old_types == new_types:
        raise BadRequest("time travel does not show the table from before its conversion.")
    if old_types.keys() != new_types.keys():
        return False
    changed = {name: kind for name, kind in new_types.items() if kind != old_types[name]}
    columns = {name: warehouse.quote(name) for name in new_types}
    converted = {name: rewrite.converted(warehouse, name, old_types[name], kind) for name, kind in changed.items()}
    try:
        expected = _checksum(warehouse, old, columns | converted, changed)
    except BadRequest as error:
        if rewrite.LOSSY in error.message:  # the rewrite would have failed on this value, had it seen it
            return False
        raise
    return expected == _checksum(warehouse, new, columns, changed)


def _checksum(
    warehouse: "BigQuery", source: str, values: Mapping[str, str], types: Mapping[str, DataType]
) -> Sequence[object]:
    typed = (f"CAST({value} AS {bare(types[name])})" if name in types else value for name, value in values.items())
    row = ", ".join(f"{value} AS c{number}" for number, value in enumerate(typed))
    fingerprint = f"FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({row})))"
    return warehouse.query(f"SELECT COUNT(*), SUM(CAST({fingerprint} AS NUMERIC)) FROM {source}")[0]

"""Tries what every load relies on: a transaction is published whole, once, or not at all."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from airflow_dlt_lineage.loading.api import run_with_heal
from airflow_dlt_lineage.loading.setup.backends import records_for
from airflow_dlt_lineage.loading.target import table_ref
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.offline.connect import connected
from airflow_dlt_lineage.runs.records import Records
from airflow_dlt_lineage.selftest.checks import Wrong
from airflow_dlt_lineage.selftest.scratch import Scratch
from airflow_dlt_lineage.warehouses.transaction import GuardFailed, Transaction

_NAME = "published"
_ROWS = 3


def publish(scratch: Scratch) -> str:
    started, rows = time.monotonic(), [{"id": number} for number in range(_ROWS)]
    run = run_with_heal(scratch.pipeline(_NAME), rows, table_name=_NAME)
    result = _cost(scratch, started, run.bytes_billed)
    with _records(scratch):
        return f"staged and published {result}"


def rival_publish(scratch: Scratch) -> str:
    """Two runs start from the same head. The one that comes second must change nothing."""
    with _records(scratch) as (records, table):
        started, head = time.monotonic(), records.head
        billed = _commit(records)
        records.head = head
        try:
            _commit(records, f"DELETE FROM {table} WHERE 1 = 1")
        except GuardFailed:
            return f"one of two got through, {_cost(scratch, started, billed)}"
        raise Wrong("both publishes were accepted")


def failed_publish(scratch: Scratch) -> str:
    with _records(scratch) as (records, table):
        started, head = time.monotonic(), records.head
        no_row_id = f"INSERT INTO {table} ({records.warehouse.quote('id')}) VALUES (1)"
        try:
            _commit(records, f"DELETE FROM {table} WHERE 1 = 1", no_row_id)
        except GuardFailed:
            raise
        except Exception:  # each warehouse has an error of its own for a NULL in a NOT NULL column
            if records.read_head() != head:
                raise Wrong("a publish that failed has moved the head") from None
            return f"rolled back {_cost(scratch, started, None)}"
        raise Wrong("a row with no _dlt_id was accepted")


@contextmanager
def _records(scratch: Scratch) -> Iterator[tuple[Records, str]]:
    """With the table's name. Afterwards, the table must have the rows of the first publish."""
    with connected(pipeline := scratch.pipeline(_NAME), HealPolicy()) as target:
        records, ref = records_for(pipeline, target, None), table_ref(target.client, _NAME)
        if (head := records.read_head()) is None:
            raise Wrong("the publish left no head")
        records.head = head
        yield records, target.warehouse.table(ref)
        if (found := target.warehouse.count(ref)) != _ROWS:
            raise Wrong(f"wrong rows: {found} where {_ROWS} is right")


def _commit(records: Records, *sql: str) -> int:
    transaction = Transaction()
    transaction.add(sql)
    return records.commit(transaction, [], lambda send: send()).bytes_billed


def _cost(scratch: Scratch, started: float, billed: int | None) -> str:
    is_billed = scratch.kind == "bigquery" and billed is not None
    return f"in {time.monotonic() - started:.1f} s" + (f", {billed:,} bytes billed" if is_billed else "")

"""A refresh of a whole range has read many intervals at once. A later append of one of them must not double it."""

from datetime import datetime

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.publish.reruns import add_rows, business_columns, differences, identifying_columns
from airflow_dlt_lineage.loading.table_write import TableWrite
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import Role
from airflow_dlt_lineage.runs.batch import Batch
from airflow_dlt_lineage.runs.run_record import RELOADED_RANGES


def keep_reloaded_rows(run: RunContext, batch: Batch, write: TableWrite) -> Notice | None:
    """Gives a notice if the refresh has loaded all of these rows, so that nothing is left to load."""
    resource, owner, root = write.resource, batch.owner, write.chain.root
    is_appended = resource.write == "append" and resource.is_by_interval and write.has_stored_rows and write.rows != 0
    reloaded = (run.records.read(RELOADED_RANGES) or {}).get(resource.key)
    if (
        not (is_appended and reloaded and owner.interval_start and owner.interval_end)
        or write.is_skipped
        or batch.refresh
    ):
        return None
    start, end = (datetime.fromisoformat(reloaded[bound]) for bound in ("start", "end"))
    if run.policy.on_rerun == "append" or owner.interval_end <= start or end <= owner.interval_start:
        return None
    old, key = write.stored({reloaded["load_id"]}), identifying_columns(write)
    stored = old.count()
    lacking, new = differences(write, old, root, key) if stored else (0, 0)
    if lacking == stored:
        return None
    # With no primary key, rows that share a cursor value may be other rows.
    is_keyed = bool(root.with_role(Role.PRIMARY_KEY))
    if not new and (is_keyed or not differences(write, old, root, business_columns(write, root))[1]):
        write.is_skipped = True
        text = f"A refresh of `{write.name}` has already loaded all rows of {owner}, so they were not added again."
        return Notice(NoticeKind.NOT_RELOADED, str(root.ref), None, text)
    cause = (
        f"A refresh loaded `{write.name}` from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M %Z}, and with that "
        f"{stored - lacking:,} of the rows of {owner}. Adding them would duplicate those. The table is unchanged."
    )
    way_out = f"In the warehouse, delete this interval's rows from `{write.name}` and its nested tables, and rerun."
    raise UnhealableError(Refusal(cause, way_out, str(root.ref), code="earlier_rows_unknown", remedies=[add_rows()]))

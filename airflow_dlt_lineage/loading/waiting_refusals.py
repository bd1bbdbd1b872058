"""Why a batch that waits cannot be published at all."""

from collections.abc import Sequence

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.phrases import quoted
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.runs.batch import Batch, Owner
from airflow_dlt_lineage.runs.run_record import WITH_ROWS, RunRecord
from airflow_dlt_lineage.runs.status import BatchStatus


def gone(batch: Batch) -> UnhealableError:
    cause = f"The files of {batch} are damaged or not on this worker. None of its rows reached the tables."
    way_out = "Rerun on the worker that has the files, or pass the source so that it is extracted again."
    return UnhealableError(Refusal(cause, way_out, code="package_gone", remedies=[advice.set_aside()]))


def stale(batch: Batch, status: BatchStatus, since: Sequence[RunRecord]) -> UnhealableError:
    """``since`` are the pipeline's records from after the batch was extracted."""
    resources = [resource for resource in batch.resources if resource.key in status.stale]
    tables = quoted(dict.fromkeys(table for resource in resources for table in resource.tables or [resource.name]))
    others = (record for record in since if record.batch_id != batch.id and record.event in WITH_ROWS)
    later = next((record for record in others if any(map(record.is_about, resources))), None)
    if later and not status.would_skip_rows:
        who = Owner(task_id=later.task_id, run_id=later.run_id) if later.run_id else f"load {later.load_id}"
        what = f"{who} loaded `{later.table_name or later.resource}`"
    else:
        what = f"the cursor or state of {tables} was changed by another load, an undo or a restore of the dataset"
    cause = (
        f"While {batch} was waiting, {what}. Loading the batch now could overwrite, duplicate or skip rows. None of "
        f"its waiting rows reached {tables}."
    )
    remedies = [advice.set_aside()]
    remedies += (
        [advice.trust("Make sure that the tables do not hold these rows already")] if status.may_be_trusted else []
    )
    return UnhealableError(Refusal(cause, code="overtaken", remedies=remedies))

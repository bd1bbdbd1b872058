"""With no stage to leave a row out of, a time in the future refuses the whole extraction."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from dlt import Schema
from dlt.extract import DltSource

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.dlt_compat.future_cursors import holding_cursors
from airflow_dlt_lineage.model.cursor_times import NEAR_FUTURE, FutureValues
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.refusal import Refusal


@contextmanager
def refusing_future_times(policy: HealPolicy, source: DltSource, _: Schema) -> Iterator[None]:
    future = FutureValues(datetime.now(UTC) + NEAR_FUTURE)
    with holding_cursors(() if policy.allow_future_cursors else source.resources.extracted, future):
        yield
    for resource, value in future.earliest.items():
        cause = (
            f"A row would move the cursor of `{resource}` to {value}, over a day in the future, and later runs would "
            "read nothing until then. Nothing was loaded."
        )
        way_out = (
            "Correct the time in the source, and rerun. If it is right, set HealPolicy(allow_future_cursors=True)."
        )
        raise UnhealableError(Refusal(cause, way_out, resource, code="future_cursor"))

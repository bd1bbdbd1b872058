"""What a task instance remembers from try to try. Airflow before 3.3 has nowhere to keep it."""

from __future__ import annotations

import logging
import uuid
from typing import TYPE_CHECKING, Any

from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.reporting.model import Report
from airflow_dlt_lineage.provider.reporting.report import to_json
from airflow_dlt_lineage.provider.reporting.run_record import RunRecord

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.sdk.execution_time.context import TaskStateStoreAccessor

log = logging.getLogger(__name__)

#: In a run's conf, the remedies that it asks for.
CONF_KEY = "dlt_remedy"
#: And what it asks to be done with a batch that waits.
PENDING_KEY = "dlt_pending"
#: What was chosen on the page.
CHOICE_KEY = "dlt_heal.choice"
#: Begins the key of each event of the timeline. Its value is a report.
EVENT_PREFIX = "dlt_heal.event."


class StateValue:
    """One value in Airflow's task state store, read at most once."""

    def __init__(self, store: TaskStateStoreAccessor | None, key: str, *, is_empty: bool) -> None:
        self._store, self._key = store, key
        self._value: dict[str, Any] | None = None
        self._is_known = is_empty

    def get(self) -> dict[str, Any] | None:
        if self._store is not None and not self._is_known:
            found = self._store.get(self._key)
            self._value, self._is_known = found if isinstance(found, dict) else None, True
        return self._value

    def set(self, value: dict[str, Any]) -> None:
        if self._store is not None:
            self._store.set(self._key, value)
        self._value, self._is_known = value, True


class TaskState:
    def __init__(self, context: Context, *, resumed: bool) -> None:
        ti, store = context["ti"], context.get("task_state_store")
        is_first = ti.try_number <= 1 and not resumed
        self._store, self._ti = store, ti
        self.choice = StateValue(store, CHOICE_KEY, is_empty=ti.try_number <= 1)
        self.heals = StateValue(store, "dlt_heal.heals", is_empty=is_first)
        self.approval = StateValue(store, "dlt_heal.approval", is_empty=is_first)
        self.attempt = Attempt(
            dag_id=ti.dag_id,
            task_id=ti.task_id,
            run_id=ti.run_id,
            map_index=-1 if ti.map_index is None else ti.map_index,
            try_number=ti.try_number,
            epoch=ti.max_tries,
            memory=None if store is None else StateValue(store, "dlt_heal.load", is_empty=is_first),
        )

    def add_event(self, event: Report, name: str | None = None) -> None:
        """Adds a report to the timeline, which outlasts a clear. One with the same ``name`` is replaced."""
        if self._store is None:
            return
        key = f"{EVENT_PREFIX}{name or uuid.uuid4().hex}"
        try:
            self._store.set(key, to_json(event), retention=compat.never_expire())
        except Exception as error:
            log.warning("The Schema heals page will not show this event, because saving it failed: %s", error)

    def record_run(self, key: str, record: RunRecord) -> None:
        """Leaves how the try ended for the status view."""
        try:
            value = record.model_dump(mode="json")
            if self._store is not None and compat.keeps_state_after_success():
                self._store.set(key, value, retention=compat.never_expire())
            elif compat.CAN_SHOW_PAGE:
                self._ti.xcom_push(key=key, value=value)
        except Exception as error:
            log.warning("The Schema heals page will not show this run, because saving it failed: %s", error)

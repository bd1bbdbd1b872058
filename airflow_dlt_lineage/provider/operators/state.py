"""What a task instance remembers from try to try. Airflow before 3.3 has nowhere to keep it."""

import logging
import uuid
from collections.abc import Mapping
from typing import Any

from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.reporting import report, run_record
from airflow_dlt_lineage.provider.reporting.model import Report

log = logging.getLogger(__name__)

#: In a run's conf, the remedies that it asks for.
CONF_KEY = "dlt_remedy"
#: What was chosen on the page.
CHOICE_KEY, CHOICE_VERSION = "dlt_heal.choice", 1
#: Begins the key of each event of the timeline. Its value is a report.
EVENT_PREFIX = "dlt_heal.event."


class Slot:
    """One value in Airflow's task state store, read at most once."""

    def __init__(self, store: Any, key: str, *, fresh: bool) -> None:
        self._store, self._key = store, key
        self._value: dict[str, Any] | None = None
        self._known = fresh or store is None

    def get(self) -> dict[str, Any] | None:
        if not self._known:
            self._value, self._known = self._store.get(self._key), True
        return self._value

    def set(self, value: dict[str, Any]) -> None:
        if self._store is not None:
            self._store.set(self._key, value)
        self._value, self._known = value, True


class TaskState:
    def __init__(self, context: Mapping[str, Any], *, resumed: bool) -> None:
        ti, store = context["ti"], context.get("task_state_store")
        fresh = ti.try_number <= 1 and not resumed
        self._store, self._ti = store, ti
        self.choice = Slot(store, CHOICE_KEY, fresh=ti.try_number <= 1)
        self.heals = Slot(store, "dlt_heal.heals", fresh=fresh)
        self.approval = Slot(store, "dlt_heal.approval", fresh=fresh)
        self.attempt = Attempt(
            dag_id=ti.dag_id,
            task_id=ti.task_id,
            run_id=ti.run_id,
            map_index=-1 if ti.map_index is None else ti.map_index,
            try_number=ti.try_number,
            epoch=ti.max_tries,
            memory=None if store is None else Slot(store, "dlt_heal.load", fresh=fresh),
        )

    def keep(self, event: dict[str, Any], name: str | None = None) -> None:
        """Adds a report to the timeline, which outlasts a clear. One with the same ``name`` is replaced."""
        if self._store is None:
            return
        key = f"{EVENT_PREFIX}{name or uuid.uuid4().hex}"
        try:
            value = report.bounded(event | {"try_number": self.attempt.try_number})
            self._store.set(key, value, retention=compat.never_expire())
        except Exception as error:
            log.warning("This will be missing from the Schema heals page: %s", error)

    def record_run(self, ended: dict[str, Any], task: Any) -> None:
        """Leaves how the try ended for the status view. ``ended`` is its report."""
        try:
            whole = Report.model_validate(ended)
            key = run_record.key(run_record.pipeline_id_of(task), run_record.result_of(whole))
            value = run_record.record_of(whole, task).model_dump(mode="json")
            if self._store is not None and compat.keeps_state_after_success():
                self._store.set(key, value, retention=compat.never_expire())
            elif compat.CAN_SHOW_PAGE:
                self._ti.xcom_push(key=key, value=value)
        except Exception as error:
            log.warning("This run will be missing from the Schema heals page: %s", error)

"""Renders a plan, checks it against the policy, applies it and records it."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from airflow_dlt_lineage.bigquery_jobs.schemas import edit_table
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.healing.healer import Healer, check_plan
from airflow_dlt_lineage.healing.history import TABLE, History
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.changes import AddColumn, AmendRequest, Change, DropNotNull
from airflow_dlt_lineage.model.plan import Plan, Step
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.planning.jobs.job_planner import JobPlan
from airflow_dlt_lineage.warehouses.bigquery import BigQuery


class Applier:
    def __init__(self, warehouse: BigQuery, policy: HealPolicy, attempt: Attempt, beside: TableRef) -> None:
        """The history is kept in the dataset of ``beside``."""
        self._warehouse, self._policy = warehouse, policy
        self._history = History(warehouse, replace(beside, name=TABLE), attempt)

    def render(self, plan: Plan) -> Plan:
        """With the DDL that equals each change; a comment stands for one that DDL cannot make."""
        return replace(plan, steps=tuple(Step(0, c.table, (c,), tuple(self._sql(c))) for c in plan.changes))

    def apply(
        self, planned: JobPlan, trigger: str | None = None, job_id: str | None = None, approved: Collection[str] = ()
    ) -> Heal:
        plan, history = self.render(planned.plan), replace(self._history, load_id=job_id)
        check_plan(plan, self._policy, approved, trigger)
        healer = Healer(self._warehouse, self._policy)
        try:
            for edit in planned.edits:
                healer.patiently(partial(edit_table, self._warehouse.client, edit))
        except Exception as error:
            history.failed(plan, str(error))
            raise
        heal = Heal(plan, trigger)
        if plan.changes:
            history.healed(heal)
        return heal

    def record(self, refusal: UnhealableError, job_id: str | None = None) -> None:
        replace(self._history, load_id=job_id).refused(refusal)

    def _sql(self, change: Change) -> Iterator[str]:
        table = self._warehouse.table(change.table)
        column = ".".join(map(self._warehouse.quote, change.column.split("."))) if change.column else None
        if isinstance(change, AmendRequest):
            yield f"-- the job for {table}: " + (f"send {column} as NULLABLE" if column else "send an explicit schema")
        elif isinstance(change, AddColumn):
            nested = f"-- a schema update of {table}: add {column} {' '.join(change.sql_type.split())}"
            yield from [nested] if "." in change.column else change.statements([change], self._warehouse)
        elif isinstance(change, DropNotNull):
            nested = f"-- a schema update of {table}: make {column} NULLABLE"
            yield from [nested] if "." in change.column else change.statements([change], self._warehouse)

"""Applies a job's plan. Its tables are changed by schema updates, which unlike DDL can reach into a RECORD."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from google.cloud import bigquery

from airflow_dlt_lineage.bigquery_jobs.schemas import edit_table
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.healing.applying import apply_plan
from airflow_dlt_lineage.healing.history import TABLE, History
from airflow_dlt_lineage.model.attempt import Attempt, Decision
from airflow_dlt_lineage.model.changes import Stage
from airflow_dlt_lineage.model.plan import Plan, Step
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.model.schema import LiveTable, TableRef
from airflow_dlt_lineage.planning.jobs.fields import walk
from airflow_dlt_lineage.planning.jobs.job_planner import JobPlan
from airflow_dlt_lineage.planning.jobs.table_edit import TableEdit
from airflow_dlt_lineage.warehouses.base import Outcome
from airflow_dlt_lineage.warehouses.bigquery import BigQuery, tables


class Applier:
    def __init__(self, warehouse: BigQuery, policy: HealPolicy, attempt: Attempt, beside: TableRef) -> None:
        """The history is kept in the dataset of ``beside``."""
        self._client, self._policy = warehouse.client, policy
        self._history = History(warehouse, replace(beside, name=TABLE), attempt)

    def render(self, plan: Plan) -> Plan:
        return _BySchemaUpdates(self._client, ()).render(plan)

    def planned(self, plan_under: Callable[[HealPolicy], JobPlan]) -> JobPlan:
        """Under the policy, with the SQL of each remedy if it is refused."""
        planned = plan_under(self._policy)
        if not planned.plan.refusals:
            return planned
        from airflow_dlt_lineage.healing.remedy_sql import with_sql

        warehouse = _BySchemaUpdates(self._client, ())
        return replace(planned, plan=with_sql(planned.plan, self._policy, lambda p: plan_under(p).plan, warehouse))

    def apply(
        self,
        planned: JobPlan,
        trigger: str | None = None,
        job_id: str | None = None,
        approved: Collection[str] = (),
        earlier_heals: int | None = None,
    ) -> Heal:
        warehouse, history = _BySchemaUpdates(self._client, planned.edits), replace(self._history, load_id=job_id)
        plan = warehouse.render(planned.plan)
        return apply_plan(
            plan, warehouse, self._policy, history, trigger=trigger, approved_sql=approved, earlier_heals=earlier_heals
        )

    def record(self, refusal: UnhealableError, job_id: str | None = None) -> None:
        replace(self._history, load_id=job_id).refused(refusal)

    def decided(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            self._history.decided(decision)


class _BySchemaUpdates(BigQuery):
    """A column is a dotted path. A plan shows the DDL that equals each change, or a comment where there is none."""

    def __init__(self, client: bigquery.Client, edits: Sequence[TableEdit]) -> None:
        super().__init__(client)
        self._edits = {edit.table.ref: edit for edit in edits if edit.add or edit.relax}

    def render(self, plan: Plan) -> Plan:
        steps = (Step(int(c.stage), c.table, (c,), tuple(c.statements([c], self))) for c in plan.changes)
        return replace(plan, steps=tuple(sorted(steps, key=lambda step: step.stage)))

    def run(self, step: Step) -> list[Outcome]:
        if step.stage != Stage.COLUMNS:
            return super().run(step)
        if edit := self._edits.get(step.table):  # all of the table's steps at once
            edit_table(self.client, edit)
            self._edits.pop(step.table, None)
        return []

    def inspect(self, refs: Iterable[TableRef]) -> dict[TableRef, LiveTable]:
        def by_path(table: LiveTable) -> LiveTable:
            fields = walk(self.resource(table.ref).get("schema", {}).get("fields", ()))
            return replace(table, columns=tuple(tables.live_column({**field, "name": path}) for path, field in fields))

        return {ref: by_path(table) for ref, table in super().inspect(refs).items()}

    def is_visible(self, columns: Iterable[tuple[TableRef, str]]) -> bool:
        """A job does not read INFORMATION_SCHEMA, which is what may lag."""
        return True

    def add_columns(self, ref: TableRef, types: Mapping[str, str], unfinished: Collection[str] = ()) -> list[str]:
        [(path, sql)] = types.items()
        if "." in path:
            return [f"-- a schema update of {self.table(ref)}: add {self._path(path)} {' '.join(sql.split())}"]
        return super().add_columns(ref, types)

    def drop_not_null(self, ref: TableRef, types: Mapping[str, str]) -> list[str]:
        [path] = types
        if "." in path:
            return [f"-- a schema update of {self.table(ref)}: make {self._path(path)} NULLABLE"]
        return super().drop_not_null(ref, types)

    def _path(self, path: str) -> str:
        return ".".join(map(self.quote, path.split(".")))

"""The heal rounds of one run: before a load, and after each of its failures."""

import logging
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any

from dlt import Pipeline

from airflow_dlt_lineage.diagnosis import Kind, Verdict, classify
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.healing import history
from airflow_dlt_lineage.healing.healer import Healer, check_plan
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.failures import Failure, refusal_if_permanent
from airflow_dlt_lineage.loading.heal import parquet_files, survey
from airflow_dlt_lineage.loading.heal.nulls import NullJudge
from airflow_dlt_lineage.loading.heal.root_keys import RootKeys
from airflow_dlt_lineage.loading.notices.watch import Watch
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import Target, table_ref
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.changes import Backfill, DropNotNull
from airflow_dlt_lineage.model.plan import Plan, Refusal
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.results import Heal
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.recovery.notes import Notes

log = logging.getLogger(__name__)

_NULLS = {Kind.NULL_IN_REQUIRED, Kind.TABLE_STRICTER}
#: Permanent as messages, but a column or table dropped by hand gives them too.
_DROPPED = {Kind.UNRECOGNIZED_NAME, Kind.NOT_FOUND}
#: Never healed, but the planner may name the cause better than the message does.
_EXPLAINED = {Kind.TYPE_CHANGE, Kind.BAD_VALUE, Kind.MERGE_SETUP, Kind.INVALID_SQL}


class Repairs:
    def __init__(
        self,
        pipeline: Pipeline,
        target: Target,
        policy: HealPolicy,
        attempt: Attempt,
        approved_sql: Collection[str],
        on_heal: Callable[[Heal], None] | None,
        notes: Notes | None = None,
    ) -> None:
        self._pipeline = pipeline
        self._target = target
        self._policy = policy
        self._attempt = attempt
        self._approved_sql = approved_sql
        self._on_heal = on_heal
        self._root_keys = RootKeys(target, notes)
        self.notices = Watch(pipeline, target, policy, notes, self.history)
        self._answered: set[object] = set()
        self.heals: list[Heal] = []
        #: Schemas that the destination has completed a load with.
        self.known_hashes: set[str] = set()

    @cached_property
    def healer(self) -> Healer:
        return Healer(self._target.warehouse, self._policy)

    def history(self, load_id: str | None) -> history.History:
        table = table_ref(self._target.client, history.TABLE)
        return history.History(self._target.warehouse, table, self._attempt, self._pipeline.pipeline_name, load_id)

    def before_load(self, packages: Sequence[Package], *, resumed: bool) -> None:
        is_new = resumed or any(p.schema.stored_version_hash not in self.known_hashes for p in packages)
        self.notices.look_at(packages, schema_is_new=is_new)
        marks = not self._target.warehouse_class.abilities.transactional_ddl
        doubtful = self._root_keys.doubtful(packages) if self._policy.preflight else {}
        if (
            (self._policy.preflight and is_new)
            or self._root_keys.any_nullable(doubtful)
            or (marks and survey.has_unfinished_heal(self._target.warehouse, packages))
        ):
            self._apply(self._plan(packages, doubtful), packages[0], None)
        if not any(isinstance(change, Backfill) for heal in self.heals for change in heal.plan.changes):
            self._root_keys.settle()  # after a backfill the next run reads the history, which may call a table shared

    def fit_files(self, package: Package) -> None:
        """Call just before the package's jobs start, each time they do."""
        if self._target.warehouse_class.abilities.checks_file_modes:
            parquet_files.match_modes(self._target.warehouse, package)

    def after_failure(self, failure: Failure, package: Package, judge: NullJudge) -> None:
        """Returns if the package is worth loading again."""
        diagnosis = failure.diagnosis
        heals = diagnosis.verdict is Verdict.FIXABLE or diagnosis.kind in _DROPPED
        if not heals and diagnosis.kind not in _EXPLAINED:
            raise failure.refuse()
        plan_again = partial(
            self._plan,
            [package],
            null_failed=diagnosis.kind in _NULLS,
            blamed=diagnosis.column,
            table_failed=diagnosis.kind is Kind.NOT_FOUND,
        )
        plan = plan_again()
        if diagnosis.kind in _NULLS and not plan.refusals and self._relax_schema(failure, package, plan, judge):
            plan = plan_again()
        if plan.refusals or (
            heals and plan.changes and plan.fingerprint not in (h.plan.fingerprint for h in self.heals)
        ):
            self._apply(plan, package, diagnosis.message)
        elif diagnosis.verdict is not Verdict.FIXABLE:
            raise failure.refuse()
        elif (diagnosis.kind, failure.table, diagnosis.column) in self._answered:
            raise failure.refuse("The tables already allow all that the load's schema asks, so no heal can help.")
        else:
            log.info("The tables need no change now; another task may have healed them. Loading again.")
            self._wait_for_others(package, diagnosis.column)
        self._answered.add((diagnosis.kind, failure.table, diagnosis.column))

    def _plan(self, packages: Sequence[Package], doubtful: Collection[TableRef] = (), **failure: Any) -> Plan:
        filled = {result.table for heal in self.heals for result in heal.filled}
        warehouse = self._target.warehouse
        return self.healer.patiently(
            lambda: survey.plan_for(self._pipeline, warehouse, self._policy, packages, filled, doubtful, **failure)
        )

    def _relax_schema(self, failure: Failure, package: Package, plan: Plan, judge: NullJudge) -> bool:
        """Make dlt's schema allow NULL where the resource now does, unless the tables alone explain the error."""
        loading = [name for names in package.tables.values() for name in names]
        suspects = (
            package.tables.get(failure.table or "", loading)
            if failure.in_merge or not failure.table
            else [failure.table]
        )
        refs, column = {package.ref(name).name for name in suspects}, (failure.diagnosis.column or "").casefold()
        if any(
            isinstance(c, DropNotNull) and c.table.name in refs and c.column.casefold() == column for c in plan.changes
        ):
            return False
        columns = judge.to_relax(package.schema, loading, suspects, failure.diagnosis.column, failure.diagnosis.message)
        package.edit_schema(lambda schema: schemas.make_nullable(schema, columns))
        return bool(columns)

    def _wait_for_others(self, package: Package, column: str | None) -> None:
        if column:
            live = self._target.warehouse.inspect(ref for chain in package.chains.values() for ref in chain.refs)
            self.healer.wait_visible([(ref, column) for ref, table in live.items() if table.column(column)])

    def _apply(self, plan: Plan, package: Package, trigger: str | None) -> None:
        if plan.changes and not plan.refusals and len(self.heals) >= self._policy.max_heals:
            first = plan.changes[0]
            cause = f"a heal is needed, and this try has used all {self._policy.max_heals} that max_heals allows."
            way_out = "Raise HealPolicy(max_heals=…) and rerun, or run this yourself:"
            raise UnhealableError(
                Refusal(cause, way_out, str(first.table), first.column, plan.sql), plan=plan, trigger=trigger
            )
        check_plan(plan, self._policy, self._approved_sql, trigger)
        if not plan.changes:
            self.notices.add(plan.notices, package.load_id)
            return
        log.info("Healing %d tables. %s", len({c.table for c in plan.changes}), trigger or "Found before the load.")
        try:
            heal = self.healer.apply(plan, trigger)
        except Exception as error:
            self.history(package.load_id).failed(plan, classify(error).message)
            if refusal := refusal_if_permanent(error, plan.sql):
                raise refusal from error
            raise
        self.heals.append(heal)
        self.history(package.load_id).healed(heal)
        if self._on_heal:
            self._on_heal(heal)
        self.notices.healed(heal.notices, package.load_id)

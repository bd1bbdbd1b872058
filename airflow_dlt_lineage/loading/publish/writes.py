"""Decides, for each table of a staged batch, which stored rows go and which staged rows are written."""

from collections.abc import Iterator, Sequence

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.checks.stage_checks import StageChecks
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import stage_step
from airflow_dlt_lineage.loading.dlt_tables import DltTables
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.publish import later_loads, reruns, shared_tables
from airflow_dlt_lineage.loading.publish.partial_rows import delete_partial_rows
from airflow_dlt_lineage.loading.publish.reloaded_range import keep_reloaded_rows
from airflow_dlt_lineage.loading.stage.tables import stage_tables
from airflow_dlt_lineage.loading.table_write import TableWrite
from airflow_dlt_lineage.loading.waiting import WaitingBatch
from airflow_dlt_lineage.model.policy import names_column
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import Role, TableRef
from airflow_dlt_lineage.runs import partial_rows, rejected_rows, status
from airflow_dlt_lineage.runs.batch import Resource
from airflow_dlt_lineage.runs.run_record import WITH_ROWS, Event


class Writes:
    """Raises the refusals of all tables as one."""

    def __init__(
        self, run: RunContext, waiting: WaitingBatch, packages: Sequence[Package], resources: Sequence[Resource]
    ) -> None:
        assert waiting.stage
        self._run, self._batch, self._stage, self._resources = run, waiting.batch, waiting.stage, resources
        own = [record for record in run.records.since(self._batch) if record.batch_id == self._batch.id]
        #: Root tables that an earlier transaction of this batch has written.
        self.written = {record.table_name for record in own if record.event == Event.WRITTEN}
        # Whoever follows _dlt_loads has seen the load of the resources that went first, so the rest is a new one.
        is_later_part = any(record.event in WITH_ROWS for record in own)
        begun = {record.source: record.load_id for record in own if record.event == Event.WRITTEN}
        #: What each package is published under.
        self.load_ids = {
            p.load_id: begun.get(p.schema.name) or (run.new_load_id() if is_later_part else p.load_id) for p in packages
        }
        self.live = run.warehouse.describe(ref for package in packages for ref in self._refs(package))
        self.all = [write for package in packages for write in self._writes_of(package)]
        self.partial_rows_left = partial_rows.noted(run.records)
        self._decide(waiting)

    def of(self, package: Package) -> list[TableWrite]:
        return [write for write in self.all if write.package is package]

    def removing_own_rows(self, package: Package, root: str) -> list[str]:
        if root not in package.emptied_in_part or root in package.not_emptied:
            return []
        rows = shared_tables.own_rows(self._run, package, root)
        if rows.share_ids():
            cause = (
                f"In `{root}`, rows of other tenants or pipelines have the same `_dlt_id` as the rows to replace, so "
                "their nested rows would be deleted too. The table is unchanged."
            )
            way_out = "In the source, make _dlt_id differ between tenants, or load each into a table of its own."
            raise UnhealableError(Refusal(cause, way_out, str(package.ref(root)), code="shared_ids"))
        return rows.delete_sql()

    def _refs(self, package: Package) -> Iterator[TableRef]:
        for client in (package.client, self._run.target.client):
            yield from DltTables(self._run.warehouse, client).refs
        for chain in package.chains.values():
            yield from chain.refs
        yield rejected_rows.table_beside(package.ref("_"))
        for tables in (*package.dropped.values(), *package.truncated.values()):
            yield from (package.ref(table["name"]) for table in tables)
        yield from map(package.ref, package.emptied_in_part)
        yield from (self._stage.ref(package.load_id, name) for name in self._stage.tables[package.load_id])

    def _writes_of(self, package: Package) -> Iterator[TableWrite]:
        run, load_id = self._run, self.load_ids[package.load_id]
        [load] = (load for load in self._batch.loads if load.id == package.load_id)
        self._extend_stage(package)
        stage_step.read_from_stage(package.client, lambda name: self._stage.ref(package.load_id, name))
        for root, chain in package.chains.items():
            resources = [r for r in self._resources if r.source == package.schema.name and root in r.tables]
            live = self.live
            if root in package.dropped:
                live = {ref: table for ref, table in live.items() if ref not in chain.by_ref}
            is_marked = bool(chain.root.with_role(Role.LOAD_ID)) and root not in load.with_foreign_ids
            if chain.root.with_role(Role.LOAD_ID):
                is_stamped = is_marked and load_id != package.load_id
            else:
                is_stamped = not names_column(run.policy.protect_columns, chain.root.ref, chain.load_id_column)
            stamped = chain.load_id_column if is_stamped else None
            yield TableWrite(
                run.warehouse,
                package,
                root,
                chain,
                resources,
                self._stage,
                live,
                load_id,
                stamped,
                is_marked,
                load.rows.get(root, 0),
            )

    def _extend_stage(self, package: Package) -> None:
        """A merge reads every column of every nested table, also those that other loads have added since."""
        warehouse, stage = self._run.warehouse, self._stage
        merged = {ref for chain in package.chains.values() if chain.write.merges for ref in chain.refs}
        changed = []
        for table in stage_tables(warehouse, stage, package, self.live, as_merged=True) if merged else ():
            if table.target not in merged:
                continue
            if (found := self.live.get(table.ref)) is None:
                stage.stages.create([table])
                stage.tables[package.load_id].append(table.target.name)
            elif missing := {c.name: c.type.sql for c in table.columns if not found.column(c.name)}:
                warehouse.alter_if(None, warehouse.add_columns(table.ref, missing))
            else:
                continue
            changed.append(table.ref)
        self.live |= warehouse.describe(changed)

    def _decide(self, waiting: WaitingBatch) -> None:
        run, batch, refusals = self._run, self._batch, list[Refusal]()
        appends = any(write.resource.write == "append" and write.has_stored_rows for write in self.all)
        earlier = run.records.same_work(batch) if appends else []
        later = status.later_loads(batch, run.records.since(batch))
        unwritten = [write for write in self.all if write.name not in self.written]
        checks = StageChecks(run, waiting, unwritten)
        for write in unwritten:
            try:
                checks.before(write)
                self.partial_rows_left = delete_partial_rows(run, write, self.partial_rows_left)
                reruns.replace_earlier_rows(run, batch, write, earlier)
                skipped = later_loads.keep_newer_rows(run, batch, write, later)
                skipped = skipped or keep_reloaded_rows(run, batch, write)
                if waiting.is_resumed:
                    later_loads.keep_rows_of_plain_dlt(run, batch, write)
                notices = [*filter(None, [skipped]), *shared_tables.overwritten_tenants(run, write)]
                run.repairs.notices.add(notices, write.load_id)
                checks.after(write)
            except UnhealableError as error:
                refusals += error.refusals
        if refusals:
            raise UnhealableError(*refusals)

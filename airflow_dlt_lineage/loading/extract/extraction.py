"""Extracts a run's data once, and normalizes it."""

import logging
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from dlt import Pipeline
from dlt.extract import DltSource
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Kind
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import internals, interval, working_dir
from airflow_dlt_lineage.loading.dlt_compat.extract_step import SourceBySource
from airflow_dlt_lineage.loading.extract.declared import Declaration, apply_relax_columns, read_declarations
from airflow_dlt_lineage.loading.failures import Failure, refuse_hopeless_extraction
from airflow_dlt_lineage.loading.heal.nulls import NullJudge
from airflow_dlt_lineage.loading.oversized import widen_outgrown_integers
from airflow_dlt_lineage.loading.packages import edit_pipeline_schema
from airflow_dlt_lineage.loading.resume import cursors
from airflow_dlt_lineage.loading.resume.worker_folder import Stamp, copy_state
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.recovery.batch import Origin

log = logging.getLogger(__name__)


class Extraction:
    """The data of one run. It is made on first use, so a try that only finishes a package need not make it."""

    def __init__(
        self, pipeline: Pipeline, make_data: Callable[[], Any] | None, hints: dict[str, Any], refresh: Any
    ) -> None:
        self._pipeline = pipeline
        self._make_data = make_data
        self._hints = hints
        self.has_data = make_data is not None
        #: Refreshes of abandoned batches that this extraction makes up for.
        self._repeated: dict[str, list[str]] = {}
        self.refresh = refresh or pipeline.refresh
        self._declarations: dict[str, Declaration] | None = None
        #: An error that came from the user's code, whatever it looks like.
        self.source_error: Exception | None = None

    @cached_property
    def data(self) -> Any:
        try:
            return self._make_data() if self._make_data else None
        except Exception as error:
            self.source_error = error
            raise

    def declarations(self) -> dict[str, Declaration]:
        if self._declarations is None:
            sources = [] if self.data is None else internals.as_sources(self._pipeline, self.data, self._hints)
            self._declarations = read_declarations(self._pipeline, sources, self.data)
        return self._declarations

    def extract(self, run: RunContext, versions_seen: dict[str, str]) -> Origin | None:
        """Extracts in a scratch folder, which then becomes the worker's. ``None`` if there is nothing to load."""
        pipeline, folder, data = self._pipeline, run.folder, self.data
        self._declarations, self._repeated = {}, {}
        step = SourceBySource(pipeline, partial(self._prepare, run))
        working_dir.save_live_schemas(pipeline)
        with folder.scratch() as content:
            copy_state(folder.path, content)
            try:
                with working_dir.extracting_into(pipeline, content):
                    cursors.correct(run)
                    self._extract(data, step)
                    working_dir.save_live_schemas(pipeline)
                    origin = self._origin(run, step, versions_seen)
            except BaseException:
                working_dir.reread(pipeline)
                raise
            head = None if origin else run.journal.head
            folder.install(content, Stamp(run.journal.id, run.place, head, origin))
        if origin is None:
            normalize(pipeline, None)  # which deletes empty packages
        return origin

    def _extract(self, data: Any, step: SourceBySource) -> None:
        try:
            with step.hooked():
                self._pipeline.extract(data, refresh=self.refresh, **self._hints)
        except Exception as error:
            refuse_hopeless_extraction(error)
            self.source_error = error
            raise

    def _prepare(self, run: RunContext, source: DltSource) -> list[str] | None:
        pipeline, name, receipt = self._pipeline, source.schema.name, run.journal.receipt(run.attempt.key)
        if receipt and name in receipt.loads.values():
            log.info("An earlier try of this run has loaded source %s, so it is not extracted again.", name)
            return None
        if self.refresh in ("drop_resources", "drop_data"):
            _refuse_to_empty_parents(pipeline, [source])
        apply_relax_columns(pipeline, [source], run.policy)
        self._declarations = (self._declarations or {}) | read_declarations(pipeline, [source], self.data)
        mode, *owed = run.journal.refreshes.get(name, [""])
        owed = [resource for resource in owed if mode == "drop_sources" or resource in source.resources.selected]
        if not owed or (mode == "drop_sources" and name in self._repeated):
            return []
        self._repeated[name] = [self.refresh or mode, *self._repeated.get(name, [""])[1:], *owed]
        if mode == "drop_data":  # which a replace does anyway
            owed = [resource for resource in owed if source.resources[resource].write_disposition != "replace"]
        if not owed or (self.refresh and mode != "drop_sources"):
            return []
        log.warning("An abandoned refresh or replace had emptied %s. It is loaded from the start now.", ", ".join(owed))
        return [mode, *owed]

    def _origin(self, run: RunContext, step: SourceBySource, versions_seen: dict[str, str]) -> Origin | None:
        pipeline, before = self._pipeline, self._declarations or {}
        load_ids = [i for i in pipeline.list_extracted_load_packages() if working_dir.has_work(pipeline, i)]
        if not load_ids:
            return None
        after = read_declarations(pipeline, step.sources, None)
        origin = cursors.origin_of(
            pipeline,
            load_ids,
            owner=run.attempt.key,
            limits=run.attempt.limits,
            revision=run.journal.revision,
            state_is_split=step.state_is_split,
            replaces_set_aside=run.on_pending.startswith("set_aside"),
            declared_late={
                n: sorted(late) for n, d in after.items() if (late := d.required - before.get(n, d).required)
            },
            refreshes=self._repeated,
            versions_seen=versions_seen,
        )
        if self.refresh and origin.refreshes and interval.is_bound_to_interval():
            cause = "This refresh would empty the tables and load only this run's data interval into them."
            way_out = (
                "To read that interval again, clear its task without refresh. To reload everything, call "
                "dlt.current.interval.set((start, end)) in the source with the whole range."
            )
            raise UnhealableError(Refusal(cause, way_out, code="refresh_of_one_interval"))
        return origin


def _refuse_to_empty_parents(pipeline: Pipeline, sources: list[DltSource]) -> None:
    """dlt refreshes a transformer's parents with it, and loads only what is selected."""
    for source in sources:
        if not pipeline.schemas.has_schema(source.schema.name):
            continue
        parents = {parent for parent, _ in source.resources.selected_dag} - set(source.resources.selected)
        for table in pipeline.schemas[source.schema.name].data_tables(seen_data_only=True):
            if (parent := table.get("resource")) in parents:
                cause = f"this refresh would empty it and not load it again: {parent} feeds a selected transformer."
                raise UnhealableError(Refusal(cause, f"Select {parent} too.", table["name"]))


def normalize(pipeline: Pipeline, judge: NullJudge | None) -> None:
    """With no ``judge``, NOT NULL is never relaxed."""
    widen_outgrown_integers(pipeline)
    while pipeline.list_extracted_load_packages():
        try:
            pipeline.normalize()
            return
        except PipelineStepFailed as error:
            failure = Failure.of(error)
            if failure.may_pass:
                raise
            is_null = failure.diagnosis.kind is Kind.NULL_IN_REQUIRED
            if not (is_null and judge and failure.load_id and _relax(pipeline, failure, failure.load_id, judge)):
                raise failure.refuse() from error


def _relax(pipeline: Pipeline, failure: Failure, load_id: str, judge: NullJudge) -> bool:
    info = pipeline.get_load_package_info(load_id)
    schema = pipeline.schemas[info.schema.name]
    roots = {job.job_file_info.table_name for job in info.jobs["new_jobs"]} - set(schema.dlt_table_names())
    loading = [name for names in schemas.chain_tables(schema, roots).values() for name in names]
    table, diagnosis = failure.table or failure.diagnosis.table, failure.diagnosis
    columns = judge.to_relax(
        schema, loading, [table] if table in loading else loading, diagnosis.column, diagnosis.message
    )
    edit_pipeline_schema(pipeline, schema.name, partial(schemas.make_nullable, columns=columns))
    return bool(columns)

"""Extracts a run's data once, and normalizes it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from dlt import Pipeline
from dlt.extract import DltSource
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Kind
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.extract.declared import Declaration, apply_relax_columns, read_declarations
from airflow_dlt_lineage.loading.failures import Failure, refuse_hopeless_extraction
from airflow_dlt_lineage.loading.heal.nulls import NullJudge
from airflow_dlt_lineage.loading.packages import edit_pipeline_schema
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.policy import HealPolicy


class Extraction:
    """The data of one run. It is made on first use, so a try that only finishes a package need not make it."""

    def __init__(self, pipeline: Pipeline, make_data: Callable[[], Any], hints: dict[str, Any], refresh: Any) -> None:
        self._pipeline = pipeline
        self._make_data = make_data
        self._hints = hints
        self.refresh = refresh or pipeline.refresh
        self._declarations: dict[str, Declaration] | None = None
        #: An error that came from the user's code, whatever it looks like.
        self.source_error: Exception | None = None

    @cached_property
    def data(self) -> Any:
        try:
            return self._make_data()
        except Exception as error:
            self.source_error = error
            raise

    def declarations(self) -> dict[str, Declaration]:
        if self._declarations is None:
            sources = [] if self.data is None else internals.as_sources(self._pipeline, self.data, self._hints)
            self._declarations = read_declarations(self._pipeline, sources, self.data)
        return self._declarations

    def extract(self, policy: HealPolicy) -> dict[str, list[str]]:
        """Returns, by resource, the columns that it declared NOT NULL only while it ran."""
        pipeline, data = self._pipeline, self.data
        try:
            sources = internals.as_sources(pipeline, data, self._hints)
            if self.refresh in ("drop_resources", "drop_data"):
                _refuse_to_empty_parents(pipeline, sources)
            apply_relax_columns(pipeline, sources, policy)
            before = self._declarations = read_declarations(pipeline, sources, data)
            if sources:
                file_format = self._hints.get("loader_file_format")
                with internals.state_with_each_source(pipeline, sources):
                    pipeline.extract(sources, refresh=self.refresh, loader_file_format=file_format)
        except Exception as error:
            refuse_hopeless_extraction(error)
            self.source_error = error
            raise
        after = read_declarations(pipeline, sources, None)
        return {name: sorted(late) for name, d in after.items() if (late := d.required - before[name].required)}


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

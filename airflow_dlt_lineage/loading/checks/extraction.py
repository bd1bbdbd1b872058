"""What only the extraction can show. It goes with the batch as findings, which are judged before the publish."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import partial
from pathlib import Path

from dlt import Pipeline, Schema
from dlt.extract import DltSource

from airflow_dlt_lineage.loading.checks import remembered_hints
from airflow_dlt_lineage.loading.dlt_compat import declared_hints, internals, state_lookups, working_dir
from airflow_dlt_lineage.loading.dlt_compat.around_extract import around_each_source
from airflow_dlt_lineage.loading.dlt_compat.declared_hints import DeclaredTable
from airflow_dlt_lineage.loading.dlt_compat.future_cursors import holding_cursors
from airflow_dlt_lineage.loading.dlt_compat.resource_errors import ResourceErrors
from airflow_dlt_lineage.loading.dlt_compat.working_dir import EXTRACTED
from airflow_dlt_lineage.loading.files.arrow_values import changed_values
from airflow_dlt_lineage.loading.files.folded_names import folded_names
from airflow_dlt_lineage.model.cursor_times import NEAR_FUTURE, FutureValues
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.runs.batch import Finding


@dataclass
class ExtractionChecks:
    pipeline: Pipeline
    policy: HealPolicy
    now: datetime
    #: The user built the sources or gave a schema. Otherwise a source comes with a copy of the pipeline's schema.
    has_own_schemas: bool
    _found: list[Finding] = field(default_factory=list)

    def watching(self, state_looked_for: set[str]) -> AbstractContextManager[None]:
        return around_each_source(self.pipeline, partial(self._around, state_looked_for))

    def findings(self, folder: Path, load_ids: list[str], errors: ResourceErrors) -> list[Finding]:
        packages = working_dir.packages_in(folder, EXTRACTED)
        found = list(self._found)
        for load_id in load_ids:
            schema, path = packages.load_schema(load_id), folder / EXTRACTED / load_id
            found += (*folded_names(schema, path), *changed_values(schema, path, errors.failed_tables(schema.name)))
        return found

    @contextmanager
    def _around(self, state_looked_for: set[str], source: DltSource, own_schema: Schema) -> Iterator[None]:
        future = FutureValues(self.now + NEAR_FUTURE)
        watched = () if self.policy.allow_future_cursors else source.resources.extracted
        by_hand = own_schema.clone().tables if self.has_own_schemas else {}
        with (
            declared_hints.recording(source.schema) as tables,
            holding_cursors(watched, future),
            state_lookups.while_extracting(state_looked_for),
        ):
            yield
        for resource, value in future.earliest.items():
            text = value.isoformat() if isinstance(value, date) else str(value)
            self._found.append(Finding("future_cursor", source.name, "", resource, text))
        for name, declared in () if internals.has_import_schema(self.pipeline) else tables.items():
            declared.add(by_hand.get(name, {}))
            if (table := source.schema.tables.get(name)) and not _is_shared(source, name, declared):
                remembered_hints.forget_sizes(table, declared)
                if declared.dispositions == {"merge"} and not table.get("parent"):
                    self._found += remembered_hints.forget_merge_settings(source.schema, table, declared)


def _is_shared(source: DltSource, table: str, declared: DeclaredTable) -> bool:
    """Whether a resource that gave no rows this time may have declared its hints."""
    normalize = source.schema.naming.normalize_tables_path
    writers = {
        resource.name
        for resource in source.resources.values()
        if resource.name == declared.previous_resource
        or (isinstance(resource.table_name, str) and normalize(resource.table_name) == table)
    }
    return bool(declared.resources and writers - declared.resources)

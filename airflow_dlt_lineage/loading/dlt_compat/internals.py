"""What a pipeline object does only privately: its clients, its sources and its trace."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any, cast

from dlt import Pipeline, Schema
from dlt.common.configuration import inject_section
from dlt.common.configuration.specs import ConfigSectionContext
from dlt.common.destination import TDestinationReferenceArg
from dlt.common.destination.client import DestinationClientConfiguration
from dlt.common.pipeline import LoadInfo
from dlt.common.schema.utils import normalize_schema_name
from dlt.destinations.job_client_impl import SqlJobClientBase
from dlt.extract import DltSource
from dlt.extract.extract import data_to_sources
from dlt.pipeline.pipeline import with_runtime_trace

from airflow_dlt_lineage.loading.dlt_compat.clients import adapted


def point_at(
    pipeline: Pipeline,
    destination: TDestinationReferenceArg,
    staging: TDestinationReferenceArg,
    dataset_name: str | None,
    credentials: Any,
) -> None:
    """What ``Pipeline.run`` does with these arguments."""
    pipeline.activate()
    if any(given is not None for given in (destination, staging, credentials)):
        pipeline._set_destinations(destination=destination, destination_credentials=credentials, staging=staging)
    pipeline._set_dataset_name(dataset_name)


def job_client(pipeline: Pipeline, schema: Schema | None = None) -> SqlJobClientBase:
    """The client for a schema that need not be the pipeline's. With none, for the dataset that has its plain name."""
    config, single = pipeline.config, pipeline.config.use_single_dataset
    config.use_single_dataset = single or schema is None
    try:
        with inject_section(ConfigSectionContext(pipeline_name=pipeline.pipeline_name)):  # as in its own steps
            named = schema or Schema(normalize_schema_name(pipeline.pipeline_name))
            return cast(SqlJobClientBase, adapted(pipeline._get_destination_clients(named)[0]))
    finally:
        config.use_single_dataset = single


@contextmanager
def capabilities_from(pipeline: Pipeline, resolved: DestinationClientConfiguration) -> Iterator[None]:
    """Inside, the destination's capabilities follow from this configuration. dlt would resolve one at each use.

    A client still resolves its own, so credentials that change during a long extraction are picked up.
    """
    original = pipeline._destination  # which other pipelines may share
    ours = copy(original)
    vars(ours)["capabilities"] = lambda config=None, naming=None: original.capabilities(
        resolved if config is None else config, naming
    )
    pipeline._destination = ours
    try:
        yield
    finally:
        pipeline._destination = original


def schema_named(pipeline: Pipeline, name: str) -> Schema:
    """The pipeline's schema of that name, or else an empty one."""
    if pipeline.schemas.has_schema(name):
        return pipeline.schemas[name]
    with pipeline._maybe_destination_capabilities():
        return Schema(name)


def as_one_run(pipeline: Pipeline, steps: Callable[[], LoadInfo | None]) -> None:
    """Traces ``steps`` as ``Pipeline.run`` traces its own. They return the ``LoadInfo``."""

    def run(_: Pipeline) -> LoadInfo | None:
        return steps()

    with_runtime_trace()(run)(pipeline)


def client_like(pipeline: Pipeline, client: SqlJobClientBase, schema: Schema) -> SqlJobClientBase:
    """For another schema, with the configuration of ``client``, which is not resolved again."""
    return cast(SqlJobClientBase, adapted(pipeline.destination.client(schema, client.config)))


def client_for(
    pipeline: Pipeline, client: SqlJobClientBase, schema: Schema, default_schema: str | None
) -> SqlJobClientBase:
    """With a ``default_schema``, the schemas of other names have datasets of their own."""
    config = client.config
    if default_schema:
        config = copy(config)
        config.default_schema_name = default_schema
    destination = pipeline.destination  # while a stage is loaded, its own ``client`` gives clients of the stage
    return cast(SqlJobClientBase, adapted(type(destination).client(destination, schema, config)))


def default_schema_of(pipeline: Pipeline) -> str | None:
    """For ``client_for``."""
    return None if pipeline.config.use_single_dataset else pipeline.default_schema_name


def for_reading(client: SqlJobClientBase) -> SqlJobClientBase:
    """A copy for a schema whose tables stay as they are. To prepare one table, BigQuery's client scans them all."""
    reader, schema = copy(client), client.schema
    reader.schema = object.__new__(type(schema))  # ``copy`` would leave out its naming
    vars(reader.schema).update(vars(schema), dlt_table_names=schema.dlt_table_names().copy)
    return reader


def as_sources(pipeline: Pipeline, data: Any, hints: dict[str, Any]) -> list[DltSource]:
    """What ``Pipeline.extract`` makes of its data and hints."""
    with pipeline._maybe_destination_capabilities():
        return data_to_sources(data, pipeline, **hints)


def create_table_sql(client: SqlJobClientBase, table_name: str) -> tuple[str, ...]:
    columns = list(client.prepare_load_table(table_name)["columns"].values())
    return tuple(client._get_table_update_sql(table_name, columns, False))


def save_dataset_name(pipeline: Pipeline) -> None:
    """Each of dlt's steps takes the dataset from the saved state, whatever the object says."""
    if pipeline.state.get("dataset_name") != pipeline.dataset_name:
        with pipeline.managed_state():
            pass


def has_import_schema(pipeline: Pipeline) -> bool:
    return bool(pipeline._schema_storage_config.import_schema_path)


def nested_hints(resource: Any) -> dict[Any, Any]:
    return dict(resource.nested_hints or {})


def table_update_sql(
    client: SqlJobClientBase, columns: Mapping[str, Iterable[str]]
) -> tuple[list[str], dict[str, Any]]:
    """dlt's DDL for tables that have these columns now, or none, and its description of what that adds."""
    found: Any = [(table, {name: {"name": name} for name in names}) for table, names in columns.items()]
    statements, added = client._build_schema_update_sql(found)
    return list(statements), dict(added)


def store_schema(client: SqlJobClientBase) -> None:
    client._update_schema_in_storage(client.schema)


def autodetect_layout(client: Any, table: Any, config: Any) -> Any:
    """Gives a load job's configuration the partitioning and clustering that dlt asks for with autodetect."""
    return client._set_user_hints_with_schema_autodetection(table, config)


def has_synced(pipeline: Pipeline) -> bool:
    """Whether this object has run before. ``Pipeline.run`` then keeps its schemas, whichever dataset it is given."""
    return bool(pipeline._state_restored)


def mark_synced(pipeline: Pipeline) -> None:
    pipeline._state_restored = True


def extracted_rows(pipeline: Pipeline, load_id: str) -> dict[str, int | None]:
    """By root table, for a package that this run has extracted. ``last_trace`` is still the previous run's."""
    extracted = pipeline._trace.last_extract_info if pipeline._trace else None
    rows: dict[str, Any] = {}
    for part in extracted.metrics.get(load_id, ()) if extracted else ():
        rows |= {name: rows.get(name, 0) + table.items_count for name, table in part["table_metrics"].items()}
    return rows

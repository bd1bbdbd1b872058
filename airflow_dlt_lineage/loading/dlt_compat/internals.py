"""Every use of dlt beyond its public API. ``tests/unit/test_dlt_internals.py`` breaks when one of them moves."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dlt import Pipeline, Schema
from dlt.common.configuration import inject_section
from dlt.common.configuration.container import Container
from dlt.common.configuration.specs import ConfigSectionContext
from dlt.common.pipeline import StateInjectableContext
from dlt.common.schema.utils import normalize_schema_name
from dlt.common.versioned_state import json_decode_state
from dlt.extract import DltSource
from dlt.extract.extract import data_to_sources

#: In a pipeline's working directory: what another worker needs in order to finish its loads.
PORTABLE_PATHS = ("state.json", "schemas", "load/normalized", "load/.version")


def point_at(pipeline: Pipeline, destination: Any, staging: Any, dataset_name: str | None, credentials: Any) -> None:
    """What ``Pipeline.run`` does with these arguments."""
    pipeline.activate()
    pipeline._set_destinations(destination=destination, destination_credentials=credentials, staging=staging)
    pipeline._set_dataset_name(dataset_name)


def sync(pipeline: Pipeline, *, again: bool) -> None:
    """Restore state and schemas as ``Pipeline.run`` does: once for each pipeline object, unless ``again``."""
    if pipeline.config.restore_from_destination and not pipeline.dev_mode and (again or not pipeline._state_restored):
        pipeline.sync_destination()
        pipeline._state_restored = True


def job_client(pipeline: Pipeline, schema: Schema | None = None) -> Any:
    """The destination's client for a package's schema, which need not be the pipeline's current one."""
    with inject_section(ConfigSectionContext(pipeline_name=pipeline.pipeline_name)):  # as in the pipeline's own steps
        return pipeline._get_destination_clients(schema or Schema(normalize_schema_name(pipeline.pipeline_name)))[0]


def client_like(pipeline: Pipeline, client: Any, schema: Schema) -> Any:
    """``job_client`` without resolving the configuration again, where that of ``client`` still holds."""
    if pipeline.config.use_single_dataset and client.config.dataset_name == pipeline.dataset_name:
        return pipeline.destination.client(schema, client.config)
    return job_client(pipeline, schema)


def as_sources(pipeline: Pipeline, data: Any, hints: dict[str, Any]) -> list[DltSource]:
    """What ``Pipeline.extract`` makes of its data and hints."""
    with pipeline._maybe_destination_capabilities():
        return data_to_sources(data, pipeline, **hints)


@contextmanager
def state_with_each_source(pipeline: Pipeline, sources: list[DltSource]) -> Iterator[None]:
    """Inside, ``Pipeline.extract`` puts the state into each source's own package, as it does with a dataset each.

    Otherwise one package carries the cursors of all, and a worker that lacks the others skips or doubles their rows.
    """
    extract_source = pipeline._extract_source
    last = {source.name: source for source in sources}

    def extract_with_state(step: Any, source: DltSource, *args: Any, **kwargs: Any) -> str:
        load_id = extract_source(step, source, *args, **kwargs)
        # The state table is looked for under the default schema's naming convention.
        if last.get(source.name) is source and type(source.schema.naming) is type(pipeline.default_schema.naming):
            state = Container()[StateInjectableContext].state
            restores = pipeline.config.restore_from_destination
            pipeline._bump_version_and_extract_state(state, restores, step, schema=source.schema)
        return load_id

    if not pipeline.config.use_single_dataset or len({*last, pipeline.default_schema_name or sources[0].name}) == 1:
        yield
        return
    vars(pipeline)["_extract_source"] = extract_with_state
    try:
        yield
    finally:
        del vars(pipeline)["_extract_source"]


def create_table_sql(client: Any, table_name: str) -> tuple[str, ...]:
    columns = list(client.prepare_load_table(table_name)["columns"].values())
    return tuple(client._get_table_update_sql(table_name, columns, False))


def reread_working_dir(pipeline: Pipeline) -> None:
    """Make a pipeline object notice that its files were replaced."""
    dataset_name = pipeline.dataset_name
    pipeline.schemas.live_schemas.clear()  # type: ignore[attr-defined]
    pipeline._state_to_props(pipeline._get_state())
    pipeline.dataset_name = dataset_name
    save_dataset_name(pipeline)


def save_dataset_name(pipeline: Pipeline) -> None:
    """Each of dlt's steps takes the dataset from the saved state, whatever the object says."""
    if pipeline.state.get("dataset_name") != pipeline.dataset_name:
        with pipeline.managed_state():
            pass


def state_before(package: Path) -> dict[str, Any]:
    """The pipeline's state from before a pending package was extracted."""
    return dict(json_decode_state((package / ".restore" / "state.json").read_text(encoding="utf-8")))


def set_source_states(pipeline: Pipeline, sources: dict[str, Any]) -> None:
    """The next extraction sends the state to the destination, even if it ends up as it last was."""
    with pipeline.managed_state() as state:
        state["sources"] = sources
        state["_local"].pop("_last_extracted_hash", None)


def running_load_config(collector: Any) -> Any:
    """The settings of the one load step that reports to this collector."""
    from dlt.load import Load

    steps = (ref() for ref in Load.RUNNING.valuerefs())
    return next(s.config for s in steps if isinstance(s, Load) and getattr(s, "collector", None) is collector)


def prepare_load_storage(pipeline: Pipeline) -> None:
    from dlt.common.storages import LoadStorage

    LoadStorage(True, [], config=pipeline._load_storage_config())


def has_work(pipeline: Pipeline, load_id: str) -> bool:
    """Whether an extracted package will become a load. Normalizing deletes the empty ones."""
    return not pipeline._get_normalize_storage().extracted_packages.is_empty_package(load_id)


def has_import_schema(pipeline: Pipeline) -> bool:
    return bool(pipeline._schema_storage_config.import_schema_path)


def nested_hints(resource: Any) -> dict[Any, Any]:
    return dict(resource.nested_hints or {})


def save_package_schema(package: Path, schema: Schema) -> None:
    part = package / "schema.json.part"
    part.write_text(schema.to_pretty_json(remove_defaults=False), encoding="utf-8")
    part.replace(package / "schema.json")


def restart_package(package: Path) -> None:
    """Make dlt migrate and truncate again, for the tables that have new jobs, before it runs them."""
    if (applied := package / "applied_schema_updates.json").exists():
        applied.replace(package / "schema_updates.json")
    elif not (package / "schema_updates.json").exists():
        (package / "schema_updates.json").write_text("{}")


def recorded_outcome(package: Path, file_name: str) -> Path:
    """Where dlt notes a job's outcome between its end and the move of its file."""
    return package / ".pending_transitions" / file_name

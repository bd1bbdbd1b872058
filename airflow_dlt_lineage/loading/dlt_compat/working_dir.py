"""The files of a pipeline's working directory and of its packages."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dlt import Pipeline
from dlt.common.storages import FileStorage, LoadStorage, NormalizeStorage, NormalizeStorageConfiguration
from dlt.common.versioned_state import json_decode_state, json_encode_state
from dlt.pipeline.state_sync import default_pipeline_state

STATE, SCHEMAS = "state.json", "schemas"
EXTRACTED, NORMALIZED, LOADED = "normalize/extracted", "load/normalized", "load/loaded"
NEW, STARTED, COMPLETED = "new_jobs", "started_jobs", "completed_jobs"


def mend(folder: Path) -> None:
    """Repairs what dlt cannot start from after a kill: a half-made layout, and a schema that was being saved."""
    for name in (SCHEMAS, EXTRACTED, NORMALIZED, LOADED, "load/new"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, version in (("load", LoadStorage.STORAGE_VERSION), ("normalize", NormalizeStorage.STORAGE_VERSION)):
        path = folder / name / ".version"
        if not path.is_file() or path.read_bytes().count(b".") != 2 or not path.read_bytes()[-1:].isdigit():
            path.write_text(version)
    for path in (folder / SCHEMAS).iterdir():
        if not path.name.endswith(".schema.json"):
            path.unlink()


def unreadable(folder: Path) -> list[Path]:
    """Of its state and its schemas."""
    found = []
    for path in (folder / STATE, *(folder / SCHEMAS).glob("*.schema.json")):
        try:
            json.loads(path.read_bytes())["_local" if path.name == STATE else "tables"]
        except (OSError, ValueError, TypeError, KeyError):
            found.append(path)
    return found


def read_state(folder: Path) -> dict[str, Any]:
    return dict(json_decode_state((folder / STATE).read_text(encoding="utf-8")))


def write_new_state(pipeline_name: str, folder: Path, local: dict[str, Any]) -> None:
    """The state of a pipeline that has never run, with the worker's own settings of ``local``."""
    state: Any = default_pipeline_state()
    state["_local"] |= {key: value for key, value in local.items() if not key.startswith("_last_extracted")}
    state["_local"]["first_run"] = True
    state |= {"pipeline_name": pipeline_name, "default_schema_name": None, "schema_names": []}
    (folder / STATE).write_text(json_encode_state(state), encoding="utf-8")


def reread(pipeline: Pipeline) -> None:
    """Makes a pipeline object notice that its files were replaced. Schemas that callers hold stay live."""
    dataset_name, storage = pipeline.dataset_name, pipeline._schema_storage
    for name in list(storage.live_schemas):
        if storage.has_schema(name):
            storage.set_live_schema(storage.load_schema(name))
        else:
            del storage.live_schemas[name]
    pipeline._state_to_props(pipeline._get_state())
    pipeline.dataset_name = dataset_name


@contextmanager
def extracting_into(pipeline: Pipeline, folder: Path) -> Iterator[None]:
    """Inside, the pipeline's state, schemas and extracted packages are those of ``folder``."""
    schemas = pipeline._schema_storage
    before = pipeline._pipeline_storage, schemas.storage
    pipeline._pipeline_storage, schemas.storage = FileStorage(str(folder)), FileStorage(str(folder / SCHEMAS))
    packages = NormalizeStorageConfiguration(normalize_volume_path=str(folder / "normalize"))
    vars(pipeline)["_normalize_storage_config"] = packages.copy
    try:
        yield
    finally:
        pipeline._pipeline_storage, schemas.storage = before
        del vars(pipeline)["_normalize_storage_config"]


def save_live_schemas(pipeline: Pipeline) -> None:
    """Also one that was passed in and has not changed, which dlt keeps in memory only."""
    storage = pipeline._schema_storage
    for schema in storage.live_schemas.values():
        if schema.is_modified or not storage.has_schema(schema.name):
            storage._save_schema(schema)


def has_work(pipeline: Pipeline, load_id: str) -> bool:
    """Whether an extracted package will become a load. Normalizing deletes the empty ones."""
    return not pipeline._get_normalize_storage().extracted_packages.is_empty_package(load_id)


def snapshot_of(package: Path | str) -> Path:
    """The pipeline's state and schemas from before a package's extraction."""
    return Path(package, ".restore")


def emptied_tables(package: Path | str) -> list[dict[str, Any]]:
    """The tables that a package's refresh drops or truncates."""
    state = json.loads(Path(package, "load_package_state.json").read_bytes())
    return [*state.get("dropped_tables", ()), *state.get("truncated_tables", ())]


def empty_with(package: Path, root: str, nested: Iterable[Any]) -> None:
    """Has the package's refresh drop or truncate these tables too, whichever it does to ``root``."""
    name = "load_package_state.json"
    state = json.loads((package / name).read_bytes())
    for emptied in (state.get("dropped_tables", []), state.get("truncated_tables", [])):
        if root in (names := {table["name"] for table in emptied}):
            emptied += [table for table in nested if table["name"] not in names]
    FileStorage.save_atomic(str(package), name, json.dumps(state))


def was_set_up(package: Path) -> bool:
    return (package / "applied_schema_updates.json").exists()


def restart_package(package: Path) -> None:
    """Make dlt migrate and truncate again, for the tables that have new jobs, before it runs them."""
    (package / "package_completed.json").unlink(missing_ok=True)
    if was_set_up(package):
        (package / "applied_schema_updates.json").replace(package / "schema_updates.json")
    elif not (package / "schema_updates.json").exists():
        (package / "schema_updates.json").write_text("{}")


def recorded_outcome(package: Path, file_name: str) -> Path:
    """Where dlt notes a job's outcome between its end and the move of its file."""
    return package / ".pending_transitions" / file_name

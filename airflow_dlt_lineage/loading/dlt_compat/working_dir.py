"""The files of a pipeline's working directory and of its packages."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dlt import Pipeline
from dlt.common.json import json as dlt_json
from dlt.common.storages import (
    FileStorage,
    LoadStorage,
    LoadStorageConfiguration,
    NormalizeStorage,
    NormalizeStorageConfiguration,
    PackageStorage,
)
from dlt.common.versioned_state import json_decode_state, json_encode_state
from dlt.pipeline.state_sync import default_pipeline_state

STATE, SCHEMAS = "state.json", "schemas"
EXTRACTED, NORMALIZED, LOADED = "normalize/extracted", "load/normalized", "load/loaded"
PACKAGE_SCHEMA, PACKAGE_STATE = "schema.json", "load_package_state.json"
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


def write_state(folder: Path, state: Any) -> None:
    FileStorage.save_atomic(str(folder), STATE, json_encode_state(state))


def write_new_state(pipeline_name: str, folder: Path, local: dict[str, Any]) -> None:
    """The state of a pipeline that has never run, with the worker's own settings of ``local``."""
    state: Any = default_pipeline_state()
    state["_local"] |= {key: value for key, value in local.items() if not key.startswith("_last_extracted")}
    state["_local"]["first_run"] = True
    state |= {"pipeline_name": pipeline_name, "default_schema_name": None, "schema_names": []}
    write_state(folder, state)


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
def working_in(pipeline: Pipeline, folder: Path) -> Iterator[None]:
    """Inside, the pipeline's state, schemas and packages are those of ``folder``."""
    schemas = pipeline._schema_storage
    before = pipeline._pipeline_storage, schemas.storage
    mend(folder)
    pipeline._pipeline_storage, schemas.storage = FileStorage(str(folder)), FileStorage(str(folder / SCHEMAS))
    vars(pipeline).update(
        _normalize_storage_config=NormalizeStorageConfiguration(normalize_volume_path=str(folder / "normalize")).copy,
        _load_storage_config=LoadStorageConfiguration(load_volume_path=str(folder / "load")).copy,
    )
    try:
        reread(pipeline)
        yield
    finally:
        pipeline._pipeline_storage, schemas.storage = before
        del vars(pipeline)["_normalize_storage_config"], vars(pipeline)["_load_storage_config"]
        reread(pipeline)


def folder_of(pipeline: Pipeline) -> Path:
    """The one that it is working in."""
    return Path(pipeline._pipeline_storage.storage_path)


def packages_in(folder: Path, step: str = NORMALIZED) -> PackageStorage:
    state: Any = step.rpartition("/")[2]
    return PackageStorage(FileStorage(str(folder / step)), state)


def load_ids(folder: Path, *steps: str) -> list[str]:
    """Of the packages that are extracted or normalized, unless ``steps`` say otherwise."""
    return sorted({path.name for step in steps or (EXTRACTED, NORMALIZED) for path in (folder / step).glob("*/")})


def package_path(folder: Path, load_id: str) -> Path:
    normalized = folder / NORMALIZED / load_id
    return normalized if normalized.exists() else folder / EXTRACTED / load_id


def copy_state(source: Path, target: Path) -> None:
    """With the schemas."""
    shutil.copy(source / STATE, target / STATE)
    if (source / SCHEMAS).is_dir():
        shutil.copytree(source / SCHEMAS, target / SCHEMAS, dirs_exist_ok=True)


def copy_packages(source: Path, target: Path, load_ids: Iterable[str]) -> None:
    """With the state and the schemas, so that ``target`` is a working directory."""

    def copy(file: str, to: str) -> None:
        (link if Path(file).parent.name.endswith("_jobs") else shutil.copy)(Path(file), Path(to))

    copy_state(source, target)
    for path in (package_path(source, load_id) for load_id in load_ids):
        shutil.copytree(path, target / path.relative_to(source), copy_function=copy)
    mend(target)


def link(source: Path, target: Path) -> None:
    """A file of rows is never rewritten, so two folders can share it. Some file systems have no links."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy(source, target)


def save_live_schemas(pipeline: Pipeline) -> None:
    """Also one that was passed in and has not changed, which dlt keeps in memory only."""
    storage = pipeline._schema_storage
    for schema in storage.live_schemas.values():
        if schema.is_modified or not storage.has_schema(schema.name):
            storage._save_schema(schema)


def has_work(folder: Path, load_id: str) -> bool:
    """Whether an extracted package will become a load. Normalizing deletes the empty ones."""
    return not packages_in(folder, EXTRACTED).is_empty_package(load_id)


def snapshot_of(package: Path | str) -> Path:
    """The pipeline's state and schemas from before a package's extraction."""
    return Path(package, ".restore")


def package_state(package: Path | str) -> dict[str, Any]:
    """It has the package's ``created_at``, and the ``dropped_tables`` or ``truncated_tables`` of its refresh."""
    return dict(json_decode_state(Path(package, PACKAGE_STATE).read_text(encoding="utf-8")))


def reset_package(package: Path) -> None:
    """Makes dlt take a package for one whose load has not begun."""
    (package / "package_completed.json").unlink(missing_ok=True)
    (package / "applied_schema_updates.json").unlink(missing_ok=True)
    (package / "schema_updates.json").write_text("{}")


def note_schema_update(package: Path, tables: dict[str, Any]) -> None:
    """What ``LoadInfo`` gives as a loaded package's ``schema_update``."""
    (package / "applied_schema_updates.json").write_text(dlt_json.dumps(tables), encoding="utf-8")


def recorded_outcome(package: Path, file_name: str) -> Path:
    """Where dlt notes a job's outcome between its end and the move of its file."""
    return package / ".pending_transitions" / file_name

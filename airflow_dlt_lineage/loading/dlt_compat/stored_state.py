"""dlt's state: how it is stored, and how it is cut into parts that are published apart."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from dlt import Pipeline
from dlt.common.configuration.container import Container
from dlt.common.json import json
from dlt.common.pipeline import StateInjectableContext
from dlt.common.versioned_state import compress_state, decompress_state
from dlt.pipeline.state_sync import generate_pipeline_state_version_hash, mark_state_extracted, migrate_state_to_current

from airflow_dlt_lineage.runs.batch import StateParts

State = dict[str, Any]


def is_restored(pipeline: Pipeline) -> bool:
    """If not, the working directory has the only copy of the state."""
    return bool(pipeline.config.restore_from_destination and not pipeline.dev_mode)


def decoded(pipeline_name: str, stored: str) -> State:
    return dict(migrate_state_to_current(pipeline_name, decompress_state(stored)))


def encoded(state: State) -> str:
    shared: Any = {key: value for key, value in state.items() if key != "_local"}
    return compress_state(shared)


def with_version(state: State, version: int) -> State:
    changed: Any = state | {"_state_version": version}
    return changed | {"_version_hash": generate_pipeline_state_version_hash(changed)}


def as_stored(state: State, local: Mapping[str, Any]) -> State:
    """For a worker's folder: dlt will not send it to the destination again until it changes."""
    marked: Any = state | {"_local": {**local, "first_run": False}}
    mark_state_extracted(marked, state["_version_hash"])
    return marked


def last_stored_hash(state: State) -> str | None:
    return state["_local"].get("_last_extracted_hash")


def being_extracted() -> State:
    """The state that the running extraction reads and changes."""
    state: Any = Container()[StateInjectableContext].state
    return state


def parts_of(state: Mapping[str, Any]) -> StateParts:
    """Without the empty entries that dlt makes for whatever has looked for its state."""
    parts: dict[str, Any] = {}
    for source, entries in (state.get("sources") or {}).items():
        parts |= {f"{source}/{name}": value for name, value in entries.get("resources", {}).items() if value}
        parts |= {f"{source}/:{key}": value for key, value in entries.items() if key != "resources"}
    return {name: json.typed_dumps(value, sort_keys=True) for name, value in parts.items()}


def set_parts(state: State, parts: Mapping[str, str | None]) -> None:
    """``None`` removes a part."""
    for part, value in parts.items():
        source, _, name = part.partition("/")
        entries = state.setdefault("sources", {}).setdefault(source, {})
        if not name.startswith(":"):
            entries = entries.setdefault("resources", {})
        if value is None:
            entries.pop(name.removeprefix(":"), None)
        else:
            entries[name.removeprefix(":")] = json.typed_loads(value)


def with_parts(state: State, parts: Mapping[str, str | None]) -> State:
    set_parts(changed := deepcopy(state), parts)
    return changed

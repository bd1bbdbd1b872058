"""A pipeline's working directory: a cache of its published state and schemas, and the batches that wait here.

Each batch has a folder of its own, laid out as a working directory is, where plain ``pipeline.run`` does not look.
"""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path

from dlt import Pipeline

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.dlt_compat import internals, stored_state, working_dir
from airflow_dlt_lineage.loading.dlt_compat.working_dir import EXTRACTED, LOADED, NORMALIZED, SCHEMAS, STATE
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.runs.store import DamagedError, Folder

log = logging.getLogger(__name__)

_METADATA = "heal-folder.json"
#: A whole new content, which any later run finishes moving in.
_INCOMING = "heal-incoming"
_LOADS_KEPT = 20
_SCRATCH = "heal-scratch"
_DAMAGED_STATE = f"{STATE}.damaged"


@dataclass(frozen=True)
class FolderMetadata:
    """What the folder's state and schemas were copied from."""

    place: str | None = None
    tenant: str | None = None
    #: The load that stored the state.
    load_id: str | None = None
    #: The hash of each schema. The folder's copy may have been edited since.
    schemas: dict[str, str] = field(default_factory=dict)


def read_metadata(folder: Path) -> FolderMetadata:
    try:
        document = Folder.at(folder).read(_METADATA) or {}
    except DamagedError:
        return FolderMetadata()
    return FolderMetadata(**{f.name: document[f.name] for f in fields(FolderMetadata) if f.name in document})


def clear_damage(folder: Path) -> bool:
    """dlt cannot even build a pipeline on a damaged state or schema. The next run restores what this removes."""
    damaged = [path for path in working_dir.unreadable(folder) if path.exists()]
    if damaged:
        log.warning("Cannot read %s. The destination's copy is used instead.", ", ".join(map(str, damaged)))
    for path in damaged:
        if path.name == STATE:
            shutil.copy(path, folder / _DAMAGED_STATE)
            working_dir.write_new_state(folder.name, folder, {})
        else:
            path.unlink()
    return bool(damaged)


class WorkerFolder:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self.path = Path(pipeline.working_dir)
        self.metadata = FolderMetadata()

    def open(self, *, was_in_use: bool) -> None:
        """Call with the folder locked."""
        for scratch in self.path.glob(f"{_SCRATCH}*"):
            shutil.rmtree(scratch, ignore_errors=True)
        moved_in = self._move_in()
        working_dir.mend(self.path)
        self.finish_normalizing(self.path)
        was_damaged = clear_damage(self.path)
        if (self.path / _DAMAGED_STATE).exists() and not stored_state.is_restored(self._pipeline):
            raise UnhealableError(damaged_state(self.path))
        (self.path / _DAMAGED_STATE).unlink(missing_ok=True)
        self.metadata = read_metadata(self.path)
        if moved_in or was_in_use or was_damaged:
            working_dir.reread(self._pipeline)
        internals.save_dataset_name(self._pipeline)

    def finish_normalizing(self, folder: Path) -> None:
        """dlt removes an extracted package after it has normalized it, and a kill may come in between."""
        for load_id in working_dir.load_ids(folder, NORMALIZED):
            self.remove(folder / EXTRACTED / load_id)

    def note(self, **changes: object) -> None:
        if (metadata := replace(self.metadata, **changes)) != self.metadata:  # type: ignore[arg-type]
            Folder.at(self.path).write(_METADATA, asdict(metadata))
            self.metadata = metadata

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder that a kill may leave in any state."""
        path = Path(tempfile.mkdtemp(dir=self.path, prefix=_SCRATCH))
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def replacing(self, metadata: FolderMetadata) -> Iterator[Path]:
        """What is put into the folder that this gives replaces its counterpart here: all of it, or none."""
        with self.scratch() as content:
            yield content
            Folder.at(content).write(_METADATA, asdict(metadata))
            content.rename(self.path / _INCOMING)
        self._move_in()
        self.metadata = metadata
        working_dir.reread(self._pipeline)
        internals.save_dataset_name(self._pipeline)

    def reset(self) -> None:
        """Forgets the state and the schemas."""
        with self.replacing(FolderMetadata()) as content:
            (content / SCHEMAS).mkdir()
            working_dir.write_new_state(self.path.name, content, dict(self._pipeline.state["_local"]))

    def drop_packages(self) -> None:
        """Those that plain dlt would load. The state and the schemas go back to what they were before them."""
        before = working_dir.snapshot_of(working_dir.package_path(self.path, working_dir.load_ids(self.path)[0]))
        with self.replacing(FolderMetadata()) as content:
            for name in (SCHEMAS, EXTRACTED, NORMALIZED):
                (content / name).mkdir(parents=True)
            if working_dir.unreadable(before):
                working_dir.write_new_state(self.path.name, content, dict(self._pipeline.state["_local"]))
            else:
                working_dir.copy_state(before, content)

    def keep_loaded(self, package: Path) -> None:
        """Where dlt's own commands look for a load that is complete. Only the latest few stay."""
        for load_id in (*working_dir.load_ids(self.path, LOADED)[:-_LOADS_KEPT], package.name):
            self.remove(self.path / LOADED / load_id)
        package.rename(self.path / LOADED / package.name)

    def remove(self, path: Path) -> None:
        """In one step."""
        if path.exists():
            with self.scratch() as trash:
                path.rename(trash / path.name)

    def _move_in(self) -> bool:
        incoming = self.path / _INCOMING
        if not incoming.exists():
            return False
        names = (path.name for path in incoming.glob("*.json"))
        for name in (NORMALIZED, EXTRACTED, SCHEMAS, *sorted(names, key=lambda name: name != STATE)):
            if (incoming / name).exists():
                if (incoming / name).is_dir():
                    self.remove(self.path / name)
                (self.path / name).parent.mkdir(exist_ok=True)
                (incoming / name).replace(self.path / name)
        self.remove(incoming)
        return True


def damaged_state(folder: Path) -> Refusal:
    cause = (
        f"dlt's state file {folder / STATE} cannot be read, and the destination keeps no copy of its cursors. It is "
        f"kept as {_DAMAGED_STATE}. Nothing was loaded."
    )
    way_out = (
        f"On this worker, put a good copy in place of {STATE}, delete {_DAMAGED_STATE}, and rerun. With no copy, the "
        "sources start over, and an append loads its rows a second time."
    )
    return Refusal(cause, way_out, code="damaged_state")

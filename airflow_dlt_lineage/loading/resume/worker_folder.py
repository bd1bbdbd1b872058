"""A pipeline's working directory. Its state, schemas and packages are replaced together or not at all."""

import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dlt import Pipeline

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.dlt_compat import internals, stored_state, working_dir
from airflow_dlt_lineage.loading.dlt_compat.working_dir import EXTRACTED, LOADED, NORMALIZED, SCHEMAS, STATE
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.recovery import parking, version_1
from airflow_dlt_lineage.recovery.batch import Origin
from airflow_dlt_lineage.recovery.store import DamagedError, Folder

log = logging.getLogger(__name__)

#: What another worker needs in order to finish a batch.
PORTABLE = (NORMALIZED, SCHEMAS, STATE)

_STAMP = "heal-stamp.json"
#: A whole new content, which any later run finishes moving in.
_INCOMING = "heal-incoming"
_SCRATCH = "heal-scratch"
_DAMAGED_STATE = f"{STATE}.damaged"


@dataclass(frozen=True)
class Stamp:
    """Which dataset a folder belongs to, and what it knows of the batch in it."""

    journal_id: str | None = None
    place: str | None = None
    #: The journal's head, while the folder's state and schemas are the pipeline's latest.
    head: str | None = None
    origin: Origin | None = None
    is_published: bool = False
    is_parked: bool = False
    #: As ``Batch.start``.
    start: str | None = None
    #: Version 1's record of a batch that was fetched from its store.
    pending: dict[str, Any] | None = None
    #: The stamp, the state or a schema could not be read.
    is_damaged: bool = False


def read_stamp(folder: Path) -> Stamp:
    try:
        document = Folder.at(folder).read(_STAMP) or {}
        return replace(Stamp(**document), origin=document.get("origin") and Origin(**document["origin"]))
    except (DamagedError, TypeError):
        return Stamp(is_damaged=True)


def clear_damage(folder: Path) -> bool:
    """dlt cannot even build a pipeline on a damaged state or schema. The next run restores what this removes."""
    damaged = [path for path in working_dir.unreadable(folder) if path.exists()]
    if damaged:
        log.warning("Cannot read %s. The destination's copy is used instead.", ", ".join(map(str, damaged)))
        Folder.at(folder).write(_STAMP, asdict(replace(read_stamp(folder), head=None, is_damaged=True)))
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
        self.stamp = Stamp()

    def open(self, *, was_in_use: bool) -> None:
        """Call with the folder locked."""
        for scratch in self.path.glob(f"{_SCRATCH}*"):
            shutil.rmtree(scratch, ignore_errors=True)
        moved_in = self._move_in()
        working_dir.mend(self.path)
        for load_id in set(self._ids(NORMALIZED)) & set(self._ids(EXTRACTED)):
            self._remove(self.path / EXTRACTED / load_id)
        was_damaged = clear_damage(self.path)
        if (self.path / _DAMAGED_STATE).exists() and not stored_state.is_restored(self._pipeline):
            cause = f"{self.path / _DAMAGED_STATE} cannot be read, and the destination keeps no copy of its cursors."
            way_out = f"Put a good copy in place of {STATE}, or let the sources start over; then delete that file."
            raise UnhealableError(Refusal(cause, way_out, code="damaged_state"))
        (self.path / _DAMAGED_STATE).unlink(missing_ok=True)
        self.stamp = read_stamp(self.path)
        if moved_in or was_in_use or was_damaged:
            working_dir.reread(self._pipeline)
        internals.save_dataset_name(self._pipeline)

    def load_ids(self) -> list[str]:
        return sorted({*self._ids(EXTRACTED), *self._ids(NORMALIZED)})

    def package(self, load_id: str) -> Path:
        normalized = self.path / NORMALIZED / load_id
        return normalized if normalized.exists() else self.path / EXTRACTED / load_id

    def pending(self) -> version_1.Pending | None:
        if self.stamp.pending:
            return version_1.Pending(**self.stamp.pending)
        return None if self.stamp.origin else version_1.local_pending(self.path)

    def restamp(self, **changes: Any) -> None:
        self.stamp = replace(self.stamp, **changes)
        Folder.at(self.path).write(_STAMP, asdict(self.stamp))
        if self.stamp.origin is None or self.stamp.is_published:
            (self.path / version_1.PENDING_FILE).unlink(missing_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder that a kill may leave in any state."""
        path = Path(tempfile.mkdtemp(dir=self.path, prefix=_SCRATCH))
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def install(self, content: Path, stamp: Stamp) -> None:
        """The folder's state, schemas and packages become those of a scratch folder."""
        for name in (SCHEMAS, EXTRACTED, NORMALIZED):
            (content / name).mkdir(parents=True, exist_ok=True)
        Folder.at(content).write(_STAMP, asdict(stamp))
        content.rename(self.path / _INCOMING)
        self._move_in()
        self.stamp = stamp
        working_dir.reread(self._pipeline)
        internals.save_dataset_name(self._pipeline)

    def reset(self, stamp: Stamp) -> None:
        """Forgets the state and the schemas."""
        with self.scratch() as content:
            working_dir.write_new_state(self.path.name, content, dict(self._pipeline.state["_local"]))
            self.install(content, stamp)

    def discard(self) -> None:
        """Drops the batch. The state and schemas go back to what they were before it."""
        stamp, load_ids = Stamp(self.stamp.journal_id, self.stamp.place), self.load_ids()
        before = working_dir.snapshot_of(self.package(load_ids[0])) if load_ids else self.path
        if not load_ids:
            self.restamp(**vars(stamp))
        elif working_dir.unreadable(before):
            self.reset(stamp)
        else:
            with self.scratch() as content:
                copy_state(before, content)
                self.install(content, stamp)

    def keep_aside(self, aside: Folder) -> None:
        if self.load_ids():
            parking.park(parking.new_place_aside(aside), self.path, (*PORTABLE, EXTRACTED))

    def retire(self, load_id: str) -> None:
        """Removes a package that has been loaded."""
        self._remove(self.package(load_id))

    def _move_in(self) -> bool:
        incoming = self.path / _INCOMING
        if not incoming.exists():
            return False
        for name in (NORMALIZED, EXTRACTED, SCHEMAS, STATE, _STAMP):
            if (incoming / name).exists():
                if (incoming / name).is_dir():
                    self._remove(self.path / name)
                (self.path / name).parent.mkdir(exist_ok=True)
                (incoming / name).replace(self.path / name)
        (self.path / version_1.PENDING_FILE).unlink(missing_ok=True)
        for load_id in self.load_ids():  # dlt would take a finished copy for the package itself
            self._remove(self.path / LOADED / load_id)
        self._remove(incoming)
        return True

    def _remove(self, path: Path) -> None:
        if path.exists():
            with self.scratch() as trash:
                path.rename(trash / path.name)

    def _ids(self, name: str) -> list[str]:
        return [path.name for path in (self.path / name).glob("*/")]


def copy_state(source: Path, target: Path) -> None:
    shutil.copy(source / STATE, target / STATE)
    if (source / SCHEMAS).is_dir():
        shutil.copytree(source / SCHEMAS, target / SCHEMAS)

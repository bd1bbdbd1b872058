"""Format version 1 kept what it knew in the package store or on the worker: packages, receipts, leases and notes."""

import hashlib
import logging
import time
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.runs import locks
from airflow_dlt_lineage.runs.migrations.old_load import OldLoad, lost_rows, owner_of, unpack
from airflow_dlt_lineage.runs.partial_rows import PartialRows
from airflow_dlt_lineage.runs.store import DamagedError, Folder, check_version

log = logging.getLogger(__name__)
T = TypeVar("T")

PENDING_FILE = "heal-pending.json"
_MANIFEST, _LOST, _CURSORS = "manifest.json", "lost.json", "cursors.json"


def old_load(pending: Mapping[str, Any], target: str, *, is_copy: bool = False) -> OldLoad:
    """``target`` is where this run loads, as version 1 wrote it."""
    done = pending.get("done", {})
    return OldLoad(
        owner_of(pending.get("owner")),
        list(pending.get("load_ids", ())),
        elsewhere=None if pending["target"] in ("", target) else pending["target"],
        is_copy=is_copy,
        replaces_set_aside=pending.get("replaces_set_aside", False),
        declared_late=pending.get("declared_late", {}),
        arrived=lambda load_id, keys: (set(done.get(load_id, ())), set()),
        retries=pending.get("retries", {}),
        row_counts=pending.get("row_counts", {}),
        was_in_store=pending.get("parked", False),
    )


def in_worker_folder(working_dir: Path, target: str, *, has_store: bool) -> OldLoad | None:
    def parse(pending: dict[str, Any]) -> OldLoad:
        return old_load(pending, target, is_copy=has_store and pending.get("parked", False))

    return _read(Folder.at(working_dir), PENDING_FILE, parse)


def calls_table_shared(detail: str | None) -> bool:
    """It had no marks. Only these words of a heal's warning in the history said that another source writes a table."""
    return "It is searched for NULL root keys before every merge." in (detail or "")


class Folders:
    """For one pipeline. ``dataset`` is its dataset's folder in the store or, with no store, on the worker."""

    def __init__(self, dataset: Folder, pipeline_name: str) -> None:
        self._leases = dataset / "leases"
        self._home = dataset / "pipelines" / pipeline_name
        self._pending = self._home / "pending"

    def rival(self, lease_name: str) -> str | None:
        """Who holds a lease on the pipeline, or on any table. A lease in a newer format raises."""
        for name in self._leases.names():
            claim = _read(self._leases, name, lambda c: (c["holder"], list(c["names"]), float(c["expires_at"])))
            if claim and claim[2] > time.time() and not locks.has_ended_here(name.removesuffix(".json")):
                if held := next((n for n in claim[1] if n == lease_name or n.startswith("table ")), None):
                    return f"{claim[0]} is using {held}"
            else:
                self._leases.delete(name)
        return None

    def has_package(self) -> bool:
        return "pending" in self._names and _MANIFEST in self._pending.names()

    def fetch(self, into: Path, target: str) -> OldLoad:
        """``into`` stays empty if the archive is damaged. Without its manifest, an archive still says what it holds."""
        archive = next((name for name in self._pending.names() if name.endswith(".tar")), "package.tar")
        found = _read(self._pending, _MANIFEST, lambda m: (old_load(m["pending"], target), m["archive"], m["sha256"]))
        load, archive, sha256 = found or (OldLoad(was_in_store=True), archive, "")
        try:
            unpack(self._pending, archive, sha256, into)
        except DamagedError as error:
            log.warning("%s, so its load cannot be finished from the store.", error)
        return load

    def remove_package(self, aside: Folder | None = None) -> None:
        """The manifest goes first, since it alone says that a package waits."""
        for name in sorted(self._pending.names(), key=lambda name: name != _MANIFEST):
            self._pending.move_to(aside, name) if aside else self._pending.delete(name)

    def receipt(self, attempt: Attempt) -> tuple[list[str], tuple[int | None, int | None]] | None:
        """The loads that an earlier try of this run extracted. With them, the try that reported success, if one did."""
        if attempt.key is None or attempt.try_number == 1:
            return None
        if value := attempt.memory.get() if attempt.memory else None:
            return _parsed("This run's receipt", lambda: _receipt(check_version(value, "This run's receipt")))
        folder, suffix = self._home / "receipts", f"-{hashlib.sha256(attempt.key.encode()).hexdigest()[:32]}.json"
        names = [name for name in folder.names() if name.endswith(suffix)] if "receipts" in self._names else []
        return _read(folder, max(names), _receipt) if names else None

    def partial_rows(self) -> list[PartialRows]:
        return (_read(self._home, _LOST, lambda lost: lost_rows(**lost)) if _LOST in self._names else None) or []

    def cursors(self) -> dict[str, Any] | None:
        """The ``sources`` of dlt's state as they should be. The stored state of ``state_version`` is wrong."""
        if _CURSORS not in self._names:
            return None
        return _read(self._home, _CURSORS, lambda note: {key: note[key] for key in ("state_version", "sources")})

    def remove_notes(self) -> None:
        self._home.delete(*(name for name in (_LOST, _CURSORS) if name in self._names))

    @cached_property
    def _names(self) -> list[str]:
        return self._home.names()


def _receipt(document: dict[str, Any]) -> tuple[list[str], tuple[int | None, int | None]]:
    reported = (document["try_number"], document["epoch"]) if document.get("reported") else (None, None)
    return list(document["load_ids"]), reported


def _read(folder: Folder, name: str, parse: Callable[[dict[str, Any]], T]) -> T | None:
    return _parsed(f"{folder}/{name}", lambda: None if (document := folder.read(name)) is None else parse(document))


def _parsed(where: str, parse: Callable[[], T | None]) -> T | None:
    try:
        return parse()
    except (DamagedError, KeyError, TypeError, ValueError):
        log.warning("%s is damaged, and is passed over.", where)
        return None

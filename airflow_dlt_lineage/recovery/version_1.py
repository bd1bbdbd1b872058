"""Reads all that format version 1 stored: parked packages, receipts, leases and notes.

Its note of root keys that were checked is not carried over: each such table is checked once more.
"""

import hashlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.recovery import locks
from airflow_dlt_lineage.recovery.journal import Receipt
from airflow_dlt_lineage.recovery.store import DamagedError, Folder, check_version

log = logging.getLogger(__name__)

T = TypeVar("T")

PENDING_FILE = "heal-pending.json"
_MANIFEST, _LOST, _CURSORS = "manifest.json", "lost.json", "cursors.json"


@dataclass(frozen=True)
class Pending:
    """Extracted data that was not loaded yet."""

    target: str
    owner: str | None = None
    load_ids: list[str] = field(default_factory=list)
    uses_store: bool = False
    parked: bool = False
    checked: bool = False
    replaces_set_aside: bool = False
    declared_late: dict[str, list[str]] = field(default_factory=dict)
    #: For tables whose rows carry no id: how many rows they held before the first job.
    row_counts: dict[str, int] = field(default_factory=dict)
    #: For each load id: the files that need no more loading, and the retry count that each other file has reached.
    done: dict[str, list[str]] = field(default_factory=dict)
    retries: dict[str, dict[str, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Lost:
    """Loads that will never finish."""

    load_ids: list[str]
    #: The root tables that they may have written; ``None`` if that is not known.
    tables: list[str] | None = None
    cleared: list[str] = field(default_factory=list)


def local_pending(working_dir: Path) -> Pending | None:
    return _read(Folder.at(working_dir), PENDING_FILE, lambda document: Pending(**document))


class Version1:
    """For one pipeline. ``dataset`` is its dataset's folder in the store or, with no store, on the worker."""

    def __init__(self, dataset: Folder, pipeline_name: str) -> None:
        self._leases = dataset / "leases"
        self._home = dataset / "pipelines" / pipeline_name
        self.parking = self._home / "pending"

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

    def has_parked(self) -> bool:
        return "pending" in self._names and _MANIFEST in self.parking.names()

    def parked(self) -> tuple[Pending, list[str]]:
        """With its archive's name and SHA-256. Without its manifest, an archive still says what it holds."""
        found = _read(self.parking, _MANIFEST, lambda m: (Pending(**m["pending"]), [m["archive"], m["sha256"]]))
        archive = next((name for name in self.parking.names() if name.endswith(".tar")), "package.tar")
        return found or (Pending("", uses_store=True, parked=True), [archive, ""])

    def retire_parked(self, aside: Folder | None = None) -> None:
        """The manifest goes first, since it alone says that something is parked."""
        for name in sorted(self.parking.names(), key=lambda name: name != _MANIFEST):
            self.parking.move_to(aside, name) if aside else self.parking.delete(name)

    def receipt(self, attempt: Attempt) -> list[str]:
        """The loads that an earlier try of this run extracted, unless the task has been cleared since it succeeded."""
        if attempt.key is None or attempt.try_number == 1:
            return []
        if value := attempt.memory.get() if attempt.memory else None:
            found = _parsed("This run's receipt", lambda: _receipt(check_version(value, "This run's receipt")))
        else:
            folder, suffix = self._home / "receipts", f"-{hashlib.sha256(attempt.key.encode()).hexdigest()[:32]}.json"
            names = [name for name in folder.names() if name.endswith(suffix)] if "receipts" in self._names else []
            found = _read(folder, max(names), _receipt) if names else None
        return list(found.loads) if found and found.binds(attempt) else []

    def lost(self) -> Lost | None:
        return _read(self._home, _LOST, lambda document: Lost(**document)) if _LOST in self._names else None

    def cursors(self) -> dict[str, Any] | None:
        """As ``Journal.cursors``."""
        if _CURSORS not in self._names:
            return None
        return _read(self._home, _CURSORS, lambda note: {key: note[key] for key in ("state_version", "sources")})

    def forget_notes(self) -> None:
        """Call once the journal has them."""
        self._home.delete(*(name for name in (_LOST, _CURSORS) if name in self._names))

    @cached_property
    def _names(self) -> list[str]:
        return self._home.names()


def _receipt(document: dict[str, Any]) -> Receipt:
    reported = [document["try_number"], document["epoch"]] if document.get("reported") else None
    return Receipt(0, 0, dict.fromkeys(document["load_ids"], ""), reported=reported)


def _read(folder: Folder, name: str, parse: Callable[[dict[str, Any]], T]) -> T | None:
    return _parsed(f"{folder}/{name}", lambda: None if (document := folder.read(name)) is None else parse(document))


def _parsed(where: str, parse: Callable[[], T | None]) -> T | None:
    try:
        return parse()
    except (DamagedError, KeyError, TypeError, ValueError):
        log.warning("%s is damaged, and is passed over.", where)
        return None

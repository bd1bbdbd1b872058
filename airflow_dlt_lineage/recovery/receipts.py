"""Remembers which loads hold a run's data, so that its retry does not extract the data again."""

import hashlib
import time
from dataclasses import asdict, dataclass
from typing import Any

from airflow_dlt_lineage.model.attempt import Attempt, Memory
from airflow_dlt_lineage.recovery.store import FORMAT_VERSION, Folder, check_version, damaged

_KEEP_WEEKS = 5
_WEEK = 7 * 24 * 3600


@dataclass(frozen=True)
class Receipt:
    load_ids: list[str]
    try_number: int | None
    epoch: int
    #: A try of this run saw these loads complete and went on to report success.
    reported: bool = False

    def binds(self, attempt: Attempt) -> bool:
        """False for a rerun of a task that had succeeded, which asks for a new extraction."""
        if not self.reported:
            return True
        later_try = attempt.try_number is None or attempt.try_number > (self.try_number or 0)
        return later_try and attempt.epoch == self.epoch


class Receipts:
    """Kept in the scheduler's memory if it has one, else in a folder for about a month."""

    def __init__(self, attempt: Attempt, folder: Folder) -> None:
        self._attempt = attempt
        self._memory: Memory | None = attempt.memory or (_Files(folder, attempt.key) if attempt.key else None)

    def find(self) -> Receipt | None:
        value = self._memory.get() if self._memory else None
        if not value:
            return None
        try:
            receipt = Receipt(**check_version(value, "This run's receipt"))
        except TypeError as error:
            raise damaged("This run's receipt", error) from None
        return receipt if receipt.load_ids and receipt.binds(self._attempt) else None

    def write(self, load_ids: list[str], *, reported: bool = False) -> None:
        if self._memory:
            receipt = Receipt(load_ids, self._attempt.try_number, self._attempt.epoch, reported)
            self._memory.set({"format_version": FORMAT_VERSION, **asdict(receipt)})


class _Files:
    """A file's name starts with its week, so that a listing is enough to find the expired ones."""

    def __init__(self, folder: Folder, key: str) -> None:
        self._folder = folder
        self._suffix = f"-{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"

    def get(self) -> dict[str, Any] | None:
        week = int(time.time() // _WEEK)
        names = self._folder.names()
        self._folder.delete(*(name for name in names if name < f"{week - _KEEP_WEEKS:05d}"))
        latest = max((name for name in names if name.endswith(self._suffix)), default=None)
        value = self._folder.read(latest) if latest else None
        return value and {"format_version": FORMAT_VERSION, **value}

    def set(self, value: dict[str, Any]) -> None:
        self._folder.write(f"{int(time.time() // _WEEK):05d}{self._suffix}", value)

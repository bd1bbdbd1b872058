"""Format version 2 kept a journal in the dataset, and a stamp in each worker's folder.

It numbered the writes of a load, its *steps*, and made each under a *permit*. Revoking the permit stops a worker that
is still writing, and tells which steps were done.
"""

import base64
import hashlib
import json
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.runs import locks
from airflow_dlt_lineage.runs.backends.base import key_of
from airflow_dlt_lineage.runs.migrations import m1_folders
from airflow_dlt_lineage.runs.migrations.old_load import OldLoad, lost_rows, owner_of, unpack
from airflow_dlt_lineage.runs.partial_rows import PartialRows
from airflow_dlt_lineage.runs.run_record import Event, RunRecord
from airflow_dlt_lineage.runs.store import DamagedError, Folder, check_version
from airflow_dlt_lineage.warehouses.base import Warehouse

if TYPE_CHECKING:
    from airflow_dlt_lineage.warehouses.bigquery import BigQuery

#: Those that were done, and those that were begun.
Steps = tuple[set[int], set[int]]

STAMP_FILE, LOCAL_JOURNAL_FILE = "heal-stamp.json", "heal-journal.json"
_TABLE = "_dlt_journal"
_UNRECORDED = "unrecorded loads"
#: A holder renewed its lease for 60 seconds at a time. One that claims much longer had a wrong clock.
_LONGEST_LEASE = 120


@dataclass
class Journal:
    document: dict[str, Any]
    #: The steps of its open batch that were done, and those that may have had an effect.
    done: set[int] = field(default_factory=set)
    begun: set[int] = field(default_factory=set)

    @property
    def batch(self) -> dict[str, Any] | None:
        return self.document["batch"]

    @property
    def notes(self) -> dict[str, Any]:
        return {name: note for name, note in self.document["notes"].items() if name != _UNRECORDED}

    @property
    def first_receipt_at(self) -> datetime | None:
        times = [receipt[1] for receipt in self.document["receipts"].values()]
        return datetime.fromtimestamp(min(times), UTC) if times else None

    def records(self) -> Iterator[RunRecord]:
        """Its receipts. A batch that was set aside had an empty one, under the key of its first load id."""
        for run_key, (revision, _, loads, is_whole, reported) in self.document["receipts"].items():
            try_number, max_tries = reported or (None, None)
            record = RunRecord(event="", sequence=revision, run_key=run_key, try_number=try_number, max_tries=max_tries)
            if not loads:
                yield replace(record, event=Event.SET_ASIDE.value)
            event = Event.PUBLISHED if is_whole else Event.PUBLISHED_IN_PART
            yield from (replace(record, event=event.value, load_id=i, source=name or None) for i, name in loads.items())

    def partial_rows(self) -> Iterator[PartialRows]:
        for left in self.document["leftovers"]:
            yield _partial(left, has_orphans=left["orphans"], is_given_up=left["unasked"])
        for lost in self.document["notes"].get(_UNRECORDED, {}).get("loads", ()):
            yield from lost_rows(**lost)

    def emptied(self) -> dict[str, list[str]]:
        """By source, the resources whose tables an abandoned refresh or replace had emptied."""
        return {source: resources for source, (_, *resources) in self.document["refreshes"].items()}

    def waiting(self) -> list[dict[str, Any]]:
        return [load for load in self.batch["loads"] if load["completion_step"] not in self.done] if self.batch else []

    def is_written(self, load: dict[str, Any]) -> bool:
        """Whether all that it lacks is its row in ``_dlt_loads``."""
        return bool(load["needed"]) and self.done.issuperset(load["needed"])

    def rows_of(self, load: dict[str, Any]) -> list[PartialRows]:
        """What it had appended."""
        written, found = self.done | self.begun, []
        for append in load["appends"]:
            root, *nested = append["tables"]
            whole = {table["name"] for table in append["tables"] if self.done.issuperset(table["steps"])}
            early = (t for t in nested if t["parent"] not in whole and t["steps"] != root["steps"])
            if any(written.intersection(table["steps"]) for table in append["tables"]):
                found.append(
                    _partial(append, has_orphans=any(written.intersection(t["steps"]) for t in early), is_given_up=True)
                )
        return found

    def emptied_by(self, load: dict[str, Any]) -> list[str]:
        """The resources whose old rows it may have removed."""
        assert self.batch
        if load["setup_step"] not in self.done | self.begun:
            return []
        _, *refreshed = self.batch["origin"]["refreshes"].get(load["schema"], [""])
        return [*refreshed, *(found["resource"] for found in load["replacements"])]

    def old_load(self, stamp: dict[str, Any]) -> OldLoad:
        """Only a folder that saw the batch's latest start knows how far its jobs got."""
        assert self.batch
        trusts_folder = bool(self.batch["start"]) and stamp.get("start") == self.batch["start"]
        return replace(_of_origin(self.batch["origin"]), arrived=self._arrived, trusts_folder=trusts_folder)

    def fetch(self, home: Folder, into: Path) -> None:
        """``home`` is the pipeline's folder in the store. Raises ``DamagedError``."""
        assert self.batch
        name, sha256 = self.batch["payload"]
        unpack(self._payloads(home), name, sha256, into)

    def remove_package(self, home: Folder, place: str, aside: Folder | None) -> None:
        if self.batch and self.batch["payload"] and self.batch["place"] == place:  # a clone does not own it
            name = self.batch["payload"][0]
            self._payloads(home).move_to(aside, name) if aside else self._payloads(home).delete(name)

    def _payloads(self, home: Folder) -> Folder:
        assert self.batch
        digest = hashlib.sha256(f"{self.document['id']} {self.batch['place']}".encode()).hexdigest()
        return home / f"batches-{digest[:16]}"

    def _arrived(self, load_id: str, keys: Sequence[str]) -> tuple[set[str], set[str]]:
        """Files were numbered in the order of their keys. A merge with no key was one step for all of its files."""
        done, begun = set[str](), set[str]()
        for load in (load for load in self.waiting() if load["id"] == load_id):
            steps = {key: load["setup_step"] + n for n, key in enumerate(sorted(keys), 1)}
            for table in (table for append in load["appends"] for table in append["tables"]):
                for key in (key for key in keys if key.partition(".")[0].casefold() == table["name"].casefold()):
                    needed = {steps[key]} if steps[key] in table["steps"] else set(table["steps"])
                    (done if needed <= self.done else begun if needed & self.begun else set()).add(key)
        return done, begun


class Journals:
    """The journal of one pipeline, where version 2 kept it."""

    def __init__(self, warehouse: Warehouse, beside: TableRef, pipeline_name: str, place: str) -> None:
        self._warehouse = warehouse
        self._place, self._name = place, pipeline_name
        self._shared = replace(beside, name=_TABLE)
        self._is_in_descriptions = warehouse.abilities.keeps_jobs
        self._ref = (
            replace(beside, name=f"{_TABLE}_{key_of(pipeline_name)}") if self._is_in_descriptions else self._shared
        )

    def read(self) -> Journal | None:
        try:
            text = self._text() if self._warehouse.describe([self._ref]) else None
            return None if text is None else Journal(check_version(json.loads(text), self._ref))
        except (DamagedError, ValueError, zlib.error) as error:
            raise UnhealableError(damaged_journal(self._ref, error)) from None

    def rival(self) -> str | None:
        holder = journal.document["holder"] if (journal := self.read()) else None
        if (
            holder
            and 0 < holder["expires_at"] - time.time() < _LONGEST_LEASE
            and not locks.has_ended_here(holder["token"])
        ):
            return f"{holder['name']} is using pipeline {self._name} with an earlier release"
        return None

    def revoked(self, with_retries: Callable[[Callable[[], Steps]], Steps], max_wait: float) -> Journal | None:
        """Once this returns, no earlier worker can write. Safe to repeat."""
        if not (journal := self.read()):
            return None
        if batch := journal.batch:
            journal.done, journal.begun = set(batch["done"]), set(batch["begun"])
        if permit := journal.document["permit"]:
            if self._is_in_descriptions:
                from airflow_dlt_lineage.runs.migrations.m2_job_ids import revoke

                done, begun = revoke(self._bigquery.client, permit, self._place, max_wait)
            else:
                done, begun = with_retries(lambda: self._revoke(f"permit {permit['id']}"))
            journal.done |= done - {0}
            journal.begun = (journal.begun | begun) - journal.done - {0}
        return journal

    def remove(self, journal: Journal) -> None:
        """The table that all pipelines shared goes with the last of them."""
        warehouse = self._warehouse
        if self._is_in_descriptions:
            warehouse.drop_table(self._ref)
            listing = self._bigquery.client.list_tables(f"{self._ref.catalog}.{self._ref.dataset}", timeout=60)
            is_last = not any(table.table_id.startswith(f"{_TABLE}_") for table in listing)
        else:
            table, permit = warehouse.table(self._ref), (journal.document["permit"] or {}).get("id", "none")
            warehouse.execute(
                f"DELETE FROM {table} WHERE {self._row} OR name LIKE {warehouse.literal(f'permit {permit}%')}"
            )
            is_last = not warehouse.exists(f"{table} WHERE name LIKE 'pipeline %'")
        if is_last:
            warehouse.drop_table(self._shared)

    @property
    def _bigquery(self) -> "BigQuery":
        return cast("BigQuery", self._warehouse)

    @property
    def _row(self) -> str:
        return f"name = {self._warehouse.literal(f'pipeline {key_of(self._name)}')}"

    def _text(self) -> str | None:
        warehouse = self._warehouse
        if self._is_in_descriptions:
            packed = "".join(f.get("description") or "" for f in self._bigquery.resource(self._ref)["schema"]["fields"])
            return zlib.decompress(base64.b64decode(packed)).decode()
        rows = warehouse.query(f"SELECT document FROM {warehouse.table(self._ref)} WHERE {self._row}")
        return rows[0][0] if rows else None

    def _revoke(self, permit: str) -> Steps:
        """Each write read the permit's row under a shared lock, and committed a row of its own."""
        warehouse, table = self._warehouse, self._warehouse.table(self._ref)
        with warehouse.transaction():
            warehouse.execute(f"DELETE FROM {table} WHERE name = {warehouse.literal(permit)}")
        done, begun = set[int](), set[int]()
        for (name,) in warehouse.query(f"SELECT name FROM {table} WHERE name LIKE {warehouse.literal(f'{permit} %')}"):
            step, _, part = name.removeprefix(f"{permit} ").partition(" ")
            (begun if part else done).add(int(step))
        return done, begun


def read_stamp(working_dir: Path) -> dict[str, Any]:
    try:
        return Folder.at(working_dir).read(STAMP_FILE) or {}
    except DamagedError:
        return {}


def in_worker_folder(stamp: dict[str, Any], place: str, target: str) -> OldLoad | None:
    """For a batch that the journal does not have open. What it had written has been taken back, or is noted."""
    if stamp.get("pending"):
        return m1_folders.old_load(stamp["pending"], target)
    if not stamp.get("origin"):
        return None
    is_known = stamp["is_published"]
    elsewhere = None if stamp["place"] in (None, place) else stamp["place"]
    return replace(
        _of_origin(stamp["origin"]), elsewhere=elsewhere, is_copy=stamp["is_parked"], trusts_folder=not is_known
    )


def local_receipts(working_dir: Path) -> list[RunRecord]:
    """On a destination that is not healed, the journal was a file."""
    try:
        document = Folder.at(working_dir).read(LOCAL_JOURNAL_FILE)
        return list(Journal(document).records()) if document else []
    except (DamagedError, KeyError, TypeError, ValueError):
        return []


def _of_origin(origin: dict[str, Any]) -> OldLoad:
    return OldLoad(
        owner_of(origin["owner"], origin.get("limits")),
        origin["load_ids"],
        origin["revision"],
        replaces_set_aside=origin["replaces_set_aside"],
        declared_late=origin["declared_late"],
        asks_tables=False,
    )


def _partial(append: dict[str, Any], *, has_orphans: bool, is_given_up: bool) -> PartialRows:
    has_load_id = append["load_id_column"] is not None
    return PartialRows(append["load_id"], append["tables"][0]["name"], has_load_id, has_orphans, is_given_up)


def damaged_journal(table: TableRef, error: Exception) -> Refusal:
    cause = (
        f"The journal in {table}, where an earlier release recorded its runs, was changed by hand and cannot be read "
        f"({type(error).__name__}). No table was changed."
    )
    way_out = (
        f"In the warehouse, restore {table}, and rerun. Or, if no load is half done, delete this pipeline's journal "
        "from it: a retry of an earlier run may then load its rows a second time."
    )
    return Refusal(cause, way_out, code="damaged_journal")

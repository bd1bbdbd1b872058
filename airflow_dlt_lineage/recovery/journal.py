"""A pipeline's journal in one dataset, as a value, and how each event changes it."""

import hashlib
import json
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any, NamedTuple

from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.recovery.batch import Append, Batch, Origin

KEEP_RECEIPTS_SECONDS = 35 * 24 * 3600
MAX_RECEIPTS = 5000


@dataclass(frozen=True)
class Holder:
    """Whose turn it is."""

    token: str
    name: str
    expires_at: float


@dataclass(frozen=True)
class Permit:
    """Nothing is written without one, and nothing can be once it has been revoked."""

    id: str
    #: It covers the steps from 0 to this one.
    last_step: int
    #: The root tables that no other pipeline may load meanwhile.
    roots: list[str]
    place: str
    issued_at: float


class Receipt(NamedTuple):
    """What a run has loaded. A batch that was set aside has an empty one, under its first load id."""

    revision: int
    written_at: int
    #: The schema's name, by load id.
    loads: dict[str, str]
    #: False when only some sources of the run completed.
    is_whole: bool = False
    #: The try that went on to report success, and its epoch.
    reported: list[int | None] | None = None

    def binds(self, attempt: Attempt) -> bool:
        """False for a rerun of a task that had succeeded, which asks for a new extraction."""
        if self.reported is None:
            return True
        try_number, epoch = self.reported
        return epoch == attempt.epoch and (attempt.try_number is None or attempt.try_number > (try_number or 0))


@dataclass(frozen=True)
class Journal:
    id: str
    #: dlt had loaded nothing into the dataset when the journal was made.
    began_empty: bool
    #: Counts the batches that were closed. ``head`` is new with each, so that it also tells a clone from its original.
    revision: int = 0
    head: str = ""
    #: The last revision that stored dlt's state, and the last whose receipt has expired.
    state_revision: int = 0
    forgotten_revision: int = 0
    holder: Holder | None = None
    permit: Permit | None = None
    batch: Batch | None = None
    receipts: dict[str, Any] = field(default_factory=dict)
    #: By name: the ``hash`` of the schema's last completed load, and the time of the newest stored version ``seen``.
    schemas: dict[str, dict[str, str]] = field(default_factory=dict)
    #: Rows of abandoned batches that are still in their tables.
    leftovers: list[Append] = field(default_factory=list)
    #: What abandoned batches had emptied, as in ``Origin.refreshes``. The next extraction loads it from the start.
    refreshes: dict[str, list[str]] = field(default_factory=dict)
    #: The ``sources`` of dlt's state as they should be, while the stored state of ``state_version`` has them wrong.
    cursors: dict[str, Any] | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    def receipt(self, key: str | None) -> Receipt | None:
        found = self.receipts.get(_digest(key)) if key else None
        return Receipt(*found) if found else None

    def with_receipt(self, key: str | None, receipt: Receipt) -> "Journal":
        if key is None:
            return self
        receipts: dict[str, Any] = self.receipts | {_digest(key): list(receipt)}
        newest = sorted(receipts.items(), key=lambda item: -item[1][0])
        oldest = time.time() - KEEP_RECEIPTS_SECONDS
        kept = {digest: found for digest, found in newest[:MAX_RECEIPTS] if found[1] >= oldest}
        forgotten = max([self.forgotten_revision, *(found[0] for digest, found in newest if digest not in kept)])
        return replace(self, receipts=kept, forgotten_revision=forgotten)

    def has_superseded(self, origin: Origin) -> bool:
        """Whether a batch was set aside, or its run has loaded another since."""
        receipt = self.receipt(origin.owner)
        is_redone = receipt is not None and receipt.revision > origin.revision
        is_forgotten = origin.owner is not None and origin.revision < self.forgotten_revision
        return is_redone or is_forgotten or self.receipt(origin.load_ids[0]) is not None

    def closed(self, *, unasked: bool = False, emptied: Mapping[str, Sequence[str]] | None = None) -> "Journal":
        """The batch is over. Loads that it had not completed are abandoned, and their rows become leftovers.

        ``emptied`` gives, by load id, the resources whose tables such a load had begun to replace.
        """
        batch, revision = self.batch, self.revision + 1
        assert batch
        origin, schemas, refreshes = batch.origin, dict(self.schemas), dict(self.refreshes)
        for load in batch.loads:
            mode, *resources = origin.refreshes.get(load.schema, ["drop_data"])
            owed_mode, *owed = refreshes.get(load.schema, [mode])
            if load in batch.completed:
                schemas[load.schema] = {"hash": load.schema_hash, "seen": origin.versions_seen.get(load.schema, "")}
                if owed_mode == "drop_data":  # which a replace does too
                    resources += [found.resource for found in load.replacements]
                owed = [] if mode == "drop_sources" else [name for name in owed if name not in resources]
            elif load.setup_step in batch.done | batch.begun or (emptied or {}).get(load.id):
                schemas.setdefault(load.schema, {})
                resources += (emptied or {}).get(load.id, ())
                owed_mode, owed = max(mode, owed_mode), sorted({*owed, *resources})  # the modes sort by what they drop
            refreshes[load.schema] = [owed_mode, *owed]
        renewed = {root for load in batch.completed for root in load.empties}
        appended = [replace(append, unasked=unasked and append.is_revocable) for append in batch.appended()]
        stored_state = origin.has_state and bool(batch.completed)
        closed = replace(
            self,
            revision=revision,
            head=uuid.uuid4().hex[:16],
            state_revision=revision if stored_state else self.state_revision,
            permit=None,
            batch=None,
            schemas=schemas,
            leftovers=[*(left for left in self.leftovers if left.root not in renewed), *appended],
            refreshes={schema: owed for schema, owed in refreshes.items() if owed[1:]},
            cursors=None if batch.completed and origin.revision == self.revision else self.cursors,
        )
        if not batch.completed:
            return closed
        earlier = self.receipt(origin.owner)
        loads = (earlier.loads if earlier else {}) | {load.id: load.schema for load in batch.completed}
        return closed.with_receipt(origin.owner, Receipt(revision, int(time.time()), loads, not batch.waiting))

    def without_revival(self, origin: Origin) -> "Journal":
        """No worker that still has this batch may load it."""
        return self.with_receipt(origin.load_ids[0], Receipt(self.revision, int(time.time()), {}))

    def to_dict(self) -> dict[str, Any]:
        return json.loads(json.dumps(self, default=lambda value: vars(value) if is_dataclass(value) else sorted(value)))

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> "Journal":
        parts: dict[str, Any] = {
            "holder": document["holder"] and Holder(**document["holder"]),
            "permit": document["permit"] and Permit(**document["permit"]),
            "batch": document["batch"] and Batch.from_dict(document["batch"]),
            "leftovers": [Append.from_dict(append) for append in document["leftovers"]],
        }
        return cls(**document | parts)


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:20]

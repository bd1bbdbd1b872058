"""The rows of ``_dlt_runs``: what each run did with each resource and table. They are only ever inserted."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from enum import StrEnum
from typing import Any, cast, get_args

from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.runs.batch import Owner, Resource, StateParts
from airflow_dlt_lineage.runs.store import FORMAT_VERSION

TABLE = "_dlt_runs"
#: Notes in the head that save a query: the sequence of each resource's last refresh, and the latest interval's end.
REFRESHES, LATEST_INTERVAL = "refreshes", "latest-interval"
#: A note too: for each resource that reads an interval, the ``start``, ``end`` and ``load_id`` of its last refresh.
RELOADED_RANGES = "reloaded-ranges"
#: The ``detail`` of a table that was left as it was: the rows were the same, or newer ones were there.
SKIPPED = "nothing to change"
#: Begins the ``detail`` of a refusal that ends once someone approves a plan.
AWAITS_APPROVAL = "Waiting for approval: "


class Event(StrEnum):
    PUBLISHED = "published"
    #: Other resources of the run are still to come.
    PUBLISHED_IN_PART = "published in part"
    #: On BigQuery, a refresh has emptied tables that it must drop before it can publish.
    EMPTIED = "emptied"
    #: On BigQuery, tables of a batch that takes several transactions. The last one records it as published.
    WRITTEN = "written"
    #: A try found that another run had published its batch.
    CONFIRMED = "confirmed"
    NO_ROWS = "no rows"
    REFUSED = "refused"
    SET_ASIDE = "set aside"
    UNDONE = "undone"


WITH_ROWS = (Event.PUBLISHED, Event.PUBLISHED_IN_PART)


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """docs/records.md describes each column."""

    format_version: int = FORMAT_VERSION
    pipeline_name: str = ""
    tenant: str = ""
    sequence: int = 0
    recorded_at: datetime | None = None
    event: str
    dag_id: str | None = None
    task_id: str | None = None
    run_id: str | None = None
    map_index: int | None = None
    try_number: int | None = None
    max_tries: int | None = None
    interval_start: datetime | None = None
    interval_end: datetime | None = None
    batch_id: str | None = None
    load_id: str | None = None
    source: str | None = None
    resource: str | None = None
    table_name: str | None = None
    write_disposition: str | None = None
    refresh: str | None = None
    reads: str | None = None
    row_count: int | None = None
    replaced_rows: int | None = None
    cursor_column: str | None = None
    cursor_from: str | None = None
    cursor_to: str | None = None
    detail: str | None = None
    run_key: str | None = None
    work_key: str | None = None
    redone_by: str | None = None
    has_load_id: int | None = None
    state_before: str | None = None
    state_after: str | None = None

    @classmethod
    def of(cls, event: Event, owner: Owner, attempt: Attempt | None = None, **values: Any) -> "RunRecord":
        """The try is recorded only if ``attempt`` belongs to the owner's run."""
        if attempt and attempt.run_key == owner.run_key:
            values |= {"try_number": attempt.try_number, "max_tries": attempt.epoch}
        named = {name: value for name, value in vars(owner).items() if name in COLUMNS}
        return cls(event=event.value, **named, **values)

    @property
    def resource_key(self) -> str:
        return f"{self.source}/{self.resource}"

    @property
    def parts_before(self) -> dict[str, str | None]:
        """The parts of the state that hold the resource's cursor, as its extraction found them."""
        return dict(json.loads(self.state_before or "{}"))

    @property
    def has_moved_state(self) -> bool:
        before = {part: value for part, value in self.parts_before.items() if value is not None}
        return self.state_before is not None and not self.left_state(before)

    def is_about(self, resource: Resource) -> bool:
        """Earlier releases recorded a load's source, or only its id."""
        return bool(self.load_id) and self.source in (None, resource.source) and self.resource in (None, resource.name)

    def left_state(self, state: StateParts) -> bool:
        """Whether the resource's cursor is still where this load left it."""
        return self.state_after == state_digest(state, self.parts_before)


COLUMNS: dict[str, type] = {f.name: (get_args(f.type) or [cast(type, f.type)])[0] for f in fields(RunRecord)}
INDEXES = (("pipeline_name", "sequence"), ("run_key",), ("work_key",), ("table_name", "pipeline_name"))


def state_digest(state: Mapping[str, str], parts: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps([state.get(part) for part in sorted(parts)]).encode()).hexdigest()[:16]


def about_resource(resource: Resource, start: StateParts, after: StateParts) -> dict[str, Any]:
    """The columns that are the same for each of its tables."""
    values = {"source": resource.source, "resource": resource.name, "reads": resource.reads}
    values |= {name: getattr(resource, name) for name in ("cursor_column", "cursor_from", "cursor_to")}
    # With no cursor of its own, it may keep one in its source's state.
    of_source = [part for part in resource.shared_parts if part.startswith(f"{resource.source}/:")]
    if not (parts := {"cursor": resource.cursor_parts, "all": of_source}.get(resource.reads)):
        return values
    before = json.dumps({part: start.get(part) for part in parts})
    return values | {"state_before": before, "state_after": state_digest(after, parts)}


def still_standing(records: Sequence[RunRecord]) -> list[RunRecord]:
    """Without those that an undo took back."""
    undone = {(r.load_id, r.resource_key) for r in records if r.event == Event.UNDONE}
    gone = {(r.run_key, r.sequence) for r in records if (r.load_id, r.resource_key) in undone}
    last = {key: max(sequence for other, sequence in gone if other == key) for key, _ in gone}
    return [
        record
        for record in records
        if (record.load_id, record.resource_key) not in undone
        and not (record.event == Event.CONFIRMED and record.sequence < last.get(record.run_key, 0))
    ]

"""A batch: all that one extraction made. This describes it to a worker that did not extract it."""

import json
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any, Literal

from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.policy import last_part
from airflow_dlt_lineage.runs.partial_rows import PartialRows
from airflow_dlt_lineage.runs.store import FORMAT_VERSION, check_version, damaged

#: How a resource chooses its rows. One that reads "all" may be a queue, which gives each row once.
Reads = Literal["cursor", "interval", "all"]
#: dlt's state, cut into parts that are published apart: each resource's, and each other key of a source's.
#: A part is named ``source/resource`` or ``source/:key``, and its value is JSON.
StateParts = dict[str, str]


@dataclass(frozen=True)
class Owner:
    """The run that extracted a batch."""

    dag_id: str | None = None
    task_id: str | None = None
    run_id: str | None = None
    map_index: int = -1
    #: As ``Attempt.run_key`` and ``Attempt.work_key``.
    run_key: str | None = None
    work_key: str | None = None
    interval_start: datetime | None = None
    interval_end: datetime | None = None
    #: As in ``Attempt``.
    cleared_run_due_at: datetime | None = None
    limits: dict[str, Any] | None = None

    @classmethod
    def of(cls, attempt: Attempt) -> "Owner":
        start, end = attempt.interval or (None, None)
        limits = dict(attempt.limits) if attempt.limits else None
        names = attempt.dag_id, attempt.task_id, attempt.run_id, attempt.map_index
        return cls(*names, attempt.run_key, attempt.work_key, start, end, attempt.cleared_run_due_at, limits)

    def __str__(self) -> str:
        task = f"task `{self.task_id}` in " if self.task_id else ""
        return f"{task}run `{self.run_id}`" if self.run_id else "an earlier run"


@dataclass(frozen=True)
class Resource:
    source: str
    name: str
    #: The root tables that it writes or empties, by dlt's names.
    tables: list[str] = field(default_factory=list)
    reads: Reads = "all"
    #: "append", "replace", or a merge strategy.
    write: str = "append"
    #: The parts of the state that hold its cursor: its own, and those of the resources that feed it.
    cursor_parts: list[str] = field(default_factory=list)
    #: Parts that belong to no one resource: those of its source, and any other that changed.
    shared_parts: list[str] = field(default_factory=list)
    #: It reads the run's interval or was given the run's date, so a later interval has newer rows.
    is_dated: bool = False
    cursor_column: str | None = None
    cursor_from: str | None = None
    cursor_to: str | None = None
    #: Its cursor was put back to read the rows of these loads again.
    rereads: list[str] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{self.source}/{self.name}"

    @property
    def state_parts(self) -> list[str]:
        return [*self.cursor_parts, *self.shared_parts]

    @property
    def is_by_interval(self) -> bool:
        """It reads its run's data interval, and not a range that the source has set."""
        return self.is_dated and self.reads == "interval"

    @property
    def can_read_again(self) -> bool:
        return self.reads != "all" or self.write == "replace" or not self.tables

    @property
    def writes_whole_table(self) -> bool:
        """Whether rows that it lacks are removed or retired."""
        return self.write in ("replace", "scd2", "cdc")


@dataclass(frozen=True)
class Load:
    """One of dlt's packages."""

    id: str
    schema: str
    #: The tables that it has files for, with their rows where those are known.
    rows: dict[str, int | None] = field(default_factory=dict)
    #: Of its files' names and sizes. Empty until it is normalized.
    digest: str = ""
    #: Root tables whose rows bring a load id of their own, such as Arrow rows from another dataset.
    with_foreign_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Finding:
    """Something that only the extraction or the normalizing could see, for the checks before a publish."""

    kind: Literal["remembered", "future_cursor", "folded_names", "null", "arrow_value"]
    source: str
    table: str
    #: The setting, the resource or the column.
    name: str
    value: str = ""
    #: Of rows, where that is known.
    count: int = 0


@dataclass(frozen=True)
class Batch:
    #: Its first load id, which tells when it was extracted, by the warehouse's clock.
    id: str
    loads: list[Load]
    resources: list[Resource]
    owner: Owner = Owner()
    #: The head that it was extracted from.
    head_version: str = ""
    sequence: int = 0
    #: The published state at that time, the state that the extraction began with, and the one that it ended with.
    state_before: StateParts = field(default_factory=dict)
    state_start: StateParts = field(default_factory=dict)
    state_after: StateParts = field(default_factory=dict)
    refresh: str | None = None
    #: What a refresh of resources that read an interval has read.
    reloaded_range: tuple[datetime, datetime] | None = None
    #: With a dataset for each source, the source whose dataset has the plain name.
    default_schema: str | None = None
    #: By schema: the time of the newest stored version that the extraction knew.
    versions_seen: dict[str, str] = field(default_factory=dict)
    #: It replaces a batch that was set aside, so a retry of its run must not set it aside in turn.
    replaces_set_aside: bool = False
    #: Its run has other resources, which a refusal held back.
    is_partial: bool = False
    #: The batch that its resources were taken out of, because they could not be normalized.
    split_from: str | None = None
    #: Columns that each resource declared NOT NULL only while it ran.
    declared_late: dict[str, list[str]] = field(default_factory=dict)
    #: What its loads had written before it was staged, and its files no longer hold.
    partial_rows: list[PartialRows] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def load_ids(self) -> list[str]:
        return [load.id for load in self.loads]

    @property
    def is_normalized(self) -> bool:
        return all(load.digest for load in self.loads)

    def __str__(self) -> str:
        return f"the batch of {self.owner} (load {', '.join(self.load_ids)})"

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, default=datetime.isoformat)

    @classmethod
    def from_json(cls, text: str | bytes, where: object) -> "Batch":
        from pydantic import TypeAdapter  # a healthy run reads no batch, and is spared the import

        try:
            return TypeAdapter(cls).validate_python(check_version(json.loads(text), where))
        except ValueError as error:
            raise damaged(where, type(error).__name__) from None


def roots_of(table: str | None, resources: Iterable[Resource]) -> list[str]:
    """Their tables that are this one or may hold it. A new nested table is in no schema yet, so names must tell."""
    name = f"{last_part(table or '').casefold()}__"
    return [root for resource in resources for root in resource.tables if name.startswith(f"{root.casefold()}__")]


def groups_of(resources: Iterable[Resource]) -> list[list[Resource]]:
    """Those that are published together or not at all: they share a table, a parent or a part of the state."""
    groups: list[tuple[set[str], list[Resource]]] = []
    for resource in resources:
        links, members = {*resource.tables, *resource.state_parts}, [resource]
        for linked in [group for group in groups if not links.isdisjoint(group[0])]:
            groups.remove(linked)
            links, members = links | linked[0], linked[1] + members
        groups.append((links, members))
    return [members for _, members in groups]


def with_their_groups(resources: Iterable[Resource], keys: Collection[str]) -> set[str]:
    return {r.key for group in groups_of(resources) if any(r.key in keys for r in group) for r in group}

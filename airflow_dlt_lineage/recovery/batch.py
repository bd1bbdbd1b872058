"""A batch: all packages of one extraction, as the journal describes them to a worker that lacks their files.

Each write of a batch has a number, its *step*: a package's set-up, each file, each merge, and its completion.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from airflow_dlt_lineage.model.attempt import Limits

#: The step of our own statements, which belong to no package.
OWN_STEP = 0


@dataclass(frozen=True)
class AppendedTable:
    name: str
    #: The steps that add rows to it.
    steps: list[int]
    parent: str | None = None
    parent_key: str | None = None


@dataclass(frozen=True)
class Append:
    """A root table and its nested ones, each after its parent, in which loading twice would double rows."""

    load_id: str
    #: What follows the pipeline's dataset name in the name of this load's dataset.
    dataset_suffix: str
    tables: list[AppendedTable]
    id_column: str
    #: ``None`` when the rows do not carry this load's id, and so cannot be taken back.
    load_id_column: str | None
    #: Nested rows may have arrived without their parents, which only plain dlt and version 1 allow.
    orphans: bool = False
    #: Nobody chose to set these rows aside, so they are taken back without asking.
    unasked: bool = False

    @property
    def root(self) -> str:
        return f"{self.dataset_suffix}.{self.tables[0].name}"

    @property
    def steps(self) -> set[int]:
        return {step for table in self.tables for step in table.steps}

    @property
    def is_revocable(self) -> bool:
        return self.load_id_column is not None and not self.orphans

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> "Append":
        return replace(cls(**document), tables=[AppendedTable(**table) for table in document["tables"]])


@dataclass(frozen=True)
class Replacement:
    """A root table that a load replaces."""

    table: str
    resource: str
    #: Once any of these is done, the old rows are gone.
    steps: list[int]


@dataclass(frozen=True)
class Load:
    """One package."""

    id: str
    schema: str
    schema_hash: str
    dataset_suffix: str = ""
    #: Of its files' names and sizes.
    digest: str = ""
    setup_step: int = OWN_STEP
    completion_step: int = OWN_STEP
    #: With these steps done, all of its rows are in place.
    needed: list[int] = field(default_factory=list)
    #: The root tables that it writes, and those of them that it empties first.
    roots: list[str] = field(default_factory=list)
    empties: list[str] = field(default_factory=list)
    appends: list[Append] = field(default_factory=list)
    replacements: list[Replacement] = field(default_factory=list)

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> "Load":
        return replace(
            cls(**document),
            appends=[Append.from_dict(append) for append in document["appends"]],
            replacements=[Replacement(**found) for found in document["replacements"]],
        )


@dataclass(frozen=True)
class Origin:
    """What is known when an extraction ends."""

    load_ids: list[str]
    #: The ``Attempt.key`` of the run that extracted it.
    owner: str | None = None
    #: The journal's revision at that time.
    revision: int = 0
    moves_cursors: bool = False
    has_state: bool = False
    #: Each package holds the cursors of its own source, and none of a later one.
    state_is_split: bool = False
    #: It replaces something that was set aside, so a retry of its run must not set it aside in turn.
    replaces_set_aside: bool = False
    #: Columns that each resource declared NOT NULL only while it ran.
    declared_late: dict[str, list[str]] = field(default_factory=dict)
    #: By schema: the mode of its refresh, then the resources.
    refreshes: dict[str, list[str]] = field(default_factory=dict)
    #: By schema: the time of the newest stored version that the extraction knew.
    versions_seen: dict[str, str] = field(default_factory=dict)
    limits: Limits | None = None


@dataclass(frozen=True)
class Batch:
    origin: Origin
    loads: list[Load]
    #: Where the dataset was when the batch was published. A clone has the batch too, and does not own its payload.
    place: str = ""
    #: The payload's name in the package store, and its SHA-256.
    payload: list[str] | None = None
    #: The pipeline loaded something else between this batch's extraction and its publication.
    is_late: bool = False
    done: frozenset[int] = frozenset()
    #: Steps that are not done and may have had an effect.
    begun: frozenset[int] = frozenset()
    #: New each time that its packages start again. Only a folder with the same mark knows how far they got.
    start: str | None = None

    @property
    def completed(self) -> list[Load]:
        return [load for load in self.loads if load.completion_step in self.done]

    @property
    def waiting(self) -> list[Load]:
        return [load for load in self.loads if load.completion_step not in self.done]

    @property
    def is_written(self) -> bool:
        """Whether only completions are left, which need no payload."""
        return all(load.needed and self.done.issuperset(load.needed) for load in self.waiting)

    @property
    def is_revocable(self) -> bool:
        """Whether all that it wrote can be undone, or written again, without its payload."""
        cursors_astray = self.origin.moves_cursors and not self.origin.state_is_split and bool(self.completed)
        return not cursors_astray and all(append.is_revocable for append in self.appended())

    def appended(self) -> Iterator[Append]:
        """Where its unfinished loads have rows."""
        written = self.done | self.begun
        for append in (append for load in self.waiting for append in load.appends if append.steps & written):
            whole = {table.name: table.steps for table in append.tables if self.done.issuperset(table.steps)}
            early = (t for t in append.tables[1:] if t.parent not in whole and t.steps != append.tables[0].steps)
            yield replace(append, orphans=any(written.intersection(table.steps) for table in early))

    def with_steps(self, done: Collection[int], begun: Collection[int] = ()) -> "Batch":
        all_done = (self.done | set(done)) - {OWN_STEP}
        return replace(self, done=all_done, begun=(self.begun | set(begun)) - all_done - {OWN_STEP})

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> "Batch":
        loads = [Load.from_dict(load) for load in document["loads"]]
        steps: dict[str, Any] = {name: frozenset(document[name]) for name in ("done", "begun")}
        return replace(cls(**document | steps), origin=Origin(**document["origin"]), loads=loads)

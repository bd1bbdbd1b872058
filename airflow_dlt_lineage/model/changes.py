"""The changes that a heal can make. Each only widens a table or fills NULLs."""

from dataclasses import dataclass

from airflow_dlt_lineage.model.schema import TableRef


@dataclass(frozen=True)
class AddColumn:
    table: TableRef
    column: str
    sql_type: str
    #: A backfill follows, so the column must read as unfinished until then.
    unfinished: bool = False

    def __str__(self) -> str:
        return f"{self.table}: add {self.column} {self.sql_type} as nullable"


@dataclass(frozen=True)
class DropNotNull:
    table: TableRef
    column: str
    sql_type: str

    def __str__(self) -> str:
        return f"{self.table}: let {self.column} hold NULL"


@dataclass(frozen=True)
class Lookup:
    """Where a nested row finds its root: ``value`` in the row of ``table`` whose ``key`` is its parent key."""

    table: TableRef
    key: str
    value: str


@dataclass(frozen=True)
class Backfill:
    """Fill the NULLs of a root key: from ``lookup``, or with the parent key itself when there is none."""

    table: TableRef
    column: str
    parent_key: str
    depth: int
    lookup: Lookup | None = None
    #: The column reads as unfinished, and must stop doing so afterwards.
    unfinished: bool = False

    def __str__(self) -> str:
        return f"{self.table}: fill {self.column} from {self.lookup.table if self.lookup else self.parent_key}"


@dataclass(frozen=True)
class CreateTable:
    table: TableRef
    sql: tuple[str, ...]
    column: None = None

    def __str__(self) -> str:
        return f"{self.table}: create the table again, empty"


@dataclass(frozen=True)
class AmendRequest:
    """A change to the schema that a BigQuery job sends, not to its table. With no column, the job is given one."""

    table: TableRef
    column: str | None

    def __str__(self) -> str:
        what = f"{self.column} as NULLABLE" if self.column else "an explicit schema"
        return f"{self.table}: send {what} with the job"


Change = AddColumn | DropNotNull | Backfill | CreateTable | AmendRequest

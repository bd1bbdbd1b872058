"""What the statements of one query job share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..catalog import Catalog, Ref, Table
from ..errors import ApiError, Json, invalid, invalid_query, not_found
from .engine import Engine, Result
from .transaction import Queued, Transaction

TEMPORARY = "_SESSION"
_MB = 1024 * 1024


@dataclass
class Session:
    """Lives as long as its script, unless the client asked for a session."""

    temporary: dict[str, Table] = field(default_factory=dict)
    variables: dict[str, Result] = field(default_factory=dict)
    transaction: Transaction | None = None
    #: Whether it outlives the script, and an open transaction with it.
    kept: bool = False
    ended: bool = False

    def end_transaction(self) -> None:
        """Whatever was not committed is lost."""
        if self.transaction:
            self.transaction.end()
        self.transaction = None


@dataclass(frozen=True)
class Outcome:
    statement_type: str
    result: Result | None = None
    affected: int | None = None


@dataclass
class Context:
    catalog: Catalog
    engine: Engine
    project: str
    location: str | None = None
    default_dataset: Json = field(default_factory=dict)
    parameters: list[Json] = field(default_factory=list)
    session: Session = field(default_factory=Session)
    dry: bool = False
    byte_limit: int | None = None
    processed: int = 0
    billed: int = 0
    row_count: int | None = None
    #: How many statements of the job have run, and what the last one gave.
    ran: int = 0
    last: Outcome = field(default_factory=lambda: Outcome("SCRIPT"))
    #: The tables as the current statement found them.
    seen: dict[Ref, Table] = field(default_factory=dict)
    #: Told of each statement that succeeded.
    on_statement: Callable[["Context", str], None] | None = None
    referenced: dict[Ref, None] = field(default_factory=dict)

    def ref(self, path: list[str]) -> Ref:
        *scope, name = path
        if len(scope) > 2:
            raise invalid(f"Invalid project ID '{'.'.join(scope[:-1])}'.")
        if scope == [TEMPORARY] or (not scope and name in self.session.temporary):
            return Ref(self.project, TEMPORARY, name)
        if scope:
            return Ref(scope[0] if len(scope) == 2 else self.project, scope[-1], name)
        if not self.default_dataset:
            raise invalid(f'Table "{name}" must be qualified with a dataset (e.g. dataset.table).')
        return Ref(self.default_dataset.get("projectId") or self.project, self.default_dataset["datasetId"], name)

    def find(self, ref: Ref) -> Table | None:
        if ref.dataset == TEMPORARY:
            table = self.session.temporary.get(ref.table)
        else:
            table = (self.session.transaction or self.catalog).find(ref, self.location)
        if table:
            self.seen.setdefault(ref, table)
        return table

    def get(self, ref: Ref) -> Table:
        table = self.find(ref)
        if table is None:
            raise not_found(f"Table {ref} was not found in location {self.location or 'US'}")
        return table

    def save(self, table: Table, *, dml: bool = False) -> None:
        if table.ref.dataset == TEMPORARY:
            self.session.temporary[table.ref.table] = table
        elif dml and self.session.transaction:
            if not self.dry:
                self.session.transaction.save(table)
        elif self.may_change():
            self.catalog.put(table, dml=dml)

    def before_mutating(self, table: Table) -> None:
        """A transaction that comes second is cancelled. Other DML waits."""
        if table.ref.dataset == TEMPORARY or self.dry:
            return
        if self.session.transaction:
            try:
                self.session.transaction.check_rivals(table)
            except ApiError:
                self.session.end_transaction()
                raise
        elif table.ref in self.catalog.mutating:
            raise Queued

    def drop(self, ref: Ref) -> None:
        if ref.dataset == TEMPORARY:
            del self.session.temporary[ref.table]
        elif self.may_change():
            self.catalog.drop(ref)

    def may_change(self) -> bool:
        """False in a dry run. Fails inside a transaction, where only DML may change a permanent object."""
        if self.session.transaction:
            raise invalid_query("DDL statements on permanent entities are not supported inside transactions")
        return not self.dry

    def bill(self, size: int, tables: int) -> None:
        """On-demand billing: whole megabytes, and at least ten for each table."""
        billed = max(-(-size // _MB), 10 * tables) * _MB if size and not self.dry else 0
        if self.byte_limit and self.billed + billed > self.byte_limit:
            raise ApiError(
                400,
                "bytesBilledLimitExceeded",
                f"Query exceeded limit for bytes billed: {self.byte_limit}. {self.billed + billed} or higher required.",
            )
        self.processed += size
        self.billed += billed

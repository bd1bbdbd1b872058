"""The report of a try. The log, the XCom, the notifiers, the timeline and the page all have this one shape.

It is stored as JSON. Fields that a later release added have defaults, so older reports still open.
"""

from collections.abc import Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from airflow_dlt_lineage.model.refusal import query_in

FORMAT_VERSION = 1


class Change(BaseModel):
    kind: str
    dataset: str
    table: str
    parent: str | None = None
    column: str | None = None
    before: str
    after: str


class Backfill(BaseModel):
    dataset: str
    table: str
    parent: str | None = None
    depth: int | None = None
    rows_backfilled: int
    orphans: int


class Fill(BaseModel):
    dataset: str
    table: str
    column: str | None = None
    rows: int


class Backup(BaseModel):
    name: str
    table: str
    days: int
    restore_sql: str


class Notice(BaseModel):
    kind: str
    table: str
    column: str | None = None
    text: str


class Plan(BaseModel):
    model_config = ConfigDict(extra="allow")  # a dry run's plan has the fields of a heal

    fingerprint: str | None = None
    changes: list[Change]
    sql: list[str]
    warnings: list[str] = []
    estimated_bytes: int = 0

    @property
    def statements(self) -> list[str]:
        """Its SQL, less the comments that stand for a change to a job's request."""
        return [statement for statement in self.sql if not statement.startswith("--") or "\n" in statement]


class Heal(Plan):
    try_number: int | None = None
    at: str | None = None
    trigger: str | None = None
    notices: list[Notice] = []
    backfills: list[Backfill] = []
    fills: list[Fill] = []
    backups: list[Backup] = []
    rows_backfilled: int = 0
    orphans: int = 0
    bytes_billed: int = 0
    job_ids: list[str] = []


class TableRows(BaseModel):
    name: str
    #: ``None`` where they were not counted.
    rows: int | None = None


class TableSummary(BaseModel):
    table: str
    rows: int | None = None
    #: ``added``, ``merged``, ``replaced`` or ``none``; ``loaded`` where that is not known.
    action: str = "loaded"
    replaced: int = 0
    read: str = ""

    @property
    def has_rows(self) -> bool:
        return self.action != "none" and self.rows != 0


class ColumnType(BaseModel):
    sql: str
    family: str
    scale: int | None = None
    size: int | None = None
    zoned: bool = False


class Placeholder(BaseModel):
    type: ColumnType
    escapes: dict[str, str]


class Remedy(BaseModel):
    name: str = "by_hand"
    summary: str
    sql: list[str] = []
    loses: str | None = None
    policy: dict[str, Any] = {}
    takes: Placeholder | None = None


class Refusal(BaseModel):
    cause: str
    way_out: str
    code: str = "other"
    table: str | None = None
    column: str | None = None
    sql: list[str] = []
    remedies: list[Remedy] = []

    @property
    def place(self) -> str:
        return ".".join(filter(None, (self.table, self.column)))

    @property
    def query(self) -> list[str]:
        return query_in(self.sql, (remedy.sql for remedy in self.remedies)) if self.remedies else []


class User(BaseModel):
    id: str
    name: str


class Conf(BaseModel):
    name: str
    column: str | None = None
    refusal: str


class Offer(BaseModel):
    #: Positions, in the report and in that refusal.
    refusal: int
    remedy: int
    conf: Conf
    #: Why it cannot be chosen.
    barred: str | None = None
    approvers: list[User] = []
    #: The rows that it would rewrite, drop or delete.
    tables: list[TableRows] = []


class Chosen(BaseModel):
    name: str
    #: What it does, in a line.
    title: str = ""
    table: str | None = None
    column: str | None = None
    value: Any = None
    cause: str = ""
    sql: list[str] = []
    loses: str | None = None
    tables: list[TableRows] = []
    #: The argument that makes it permanent. An action has none.
    line: str | None = None
    #: ``page`` or ``conf``.
    via: str = "page"
    by: str | None = None
    at: str | None = None


class Approval(BaseModel):
    by: str
    at: str | None = None


class Report(BaseModel):
    format_version: int = FORMAT_VERSION
    outcome: str
    at: str | None = None
    try_number: int | None = None
    pipeline: str | None = None
    destination: str | None = None
    dataset: str | None = None
    #: The same in every run that loads this pipeline, dataset and tenant.
    pipeline_id: str | None = None
    load_ids: list[str] = []
    tables: list[TableRows] = []
    summary: list[TableSummary] = []
    #: The ids of other runs whose batches are refused and go on waiting.
    still_waiting: list[str] = []
    heals: list[Heal] = []
    notices: list[Notice] = []
    error: str | None = None
    plan: Plan | None = None
    #: The statements that a heal had run when it failed. ``None`` if no heal failed.
    sql_that_ran: list[str] | None = None
    refusals: list[Refusal] = []
    incomplete_tables: list[str] = []
    approval: Approval | None = None
    #: In the event of an answer, what was asked about: its columns and tables.
    asked_about: str | None = None
    offers: list[Offer] = []
    after_remedy: list[int] = []
    chosen: list[Chosen] = []
    remarks: list[str] = []
    already_applied: bool = False
    truncated: bool = False

    @model_validator(mode="after")
    def _without_stray_offers(self) -> Self:
        """A report that was cut may have lost an offer's refusal."""
        places = {(n, m) for n, refusal in enumerate(self.refusals) for m in range(len(refusal.remedies))}
        self.offers = [offer for offer in self.offers if (offer.refusal, offer.remedy) in places]
        return self

    def with_heals(self, heals: Sequence[Heal]) -> Self:
        """And with their notices."""
        return self.model_copy(update={"heals": list(heals), "notices": [n for heal in heals for n in heal.notices]})

    @property
    def is_success(self) -> bool:
        return not self.refusals and self.outcome not in ("failed", "awaiting_approval")

    @property
    def last_event(self) -> Self | None:
        """What the end of its try adds to the timeline, which has the heals and any rejection already."""
        event = self.model_copy(update={"heals": [], "notices": self.other_notices})
        if not self.is_success:
            return None if self.outcome == "rejected" else event
        is_news = event.notices or self.already_applied or self.remarks
        return event.model_copy(update={"outcome": "loaded", "chosen": [], "approval": None}) if is_news else None

    def offer(self, refusal: int, remedy: int) -> Offer | None:
        return next((offer for offer in self.offers if (offer.refusal, offer.remedy) == (refusal, remedy)), None)

    def open_offers(self, refusal: int) -> list[Offer]:
        return [offer for offer in self.offers if offer.refusal == refusal and not offer.barred]

    @property
    def has_choices(self) -> bool:
        """A remedy for only some of the refusals would change nothing."""
        first_met = [position for position in range(len(self.refusals)) if position not in self.after_remedy]
        return bool(first_met) and all(map(self.open_offers, first_met))

    @property
    def proposal(self) -> Plan | None:
        """The plan, if it could be applied. A refused one has no SQL, and lists only its harmless part."""
        return self.plan if self.plan and (self.plan.sql or not self.refusals) else None

    @property
    def other_notices(self) -> list[Notice]:
        """Those that did not come with a heal."""
        of_heals = {warning for heal in self.heals for warning in heal.warnings}
        return [notice for notice in self.notices if f"{notice.table}: {notice.text}" not in of_heals]

    @property
    def changes(self) -> list[Change]:
        return [change for plan in (*self.heals, self.proposal) if plan for change in plan.changes]

    @property
    def loaded(self) -> list[TableSummary]:
        return self.summary or [TableSummary(table=table.name, rows=table.rows) for table in self.tables]

    @property
    def rows(self) -> int | None:
        """In all tables. ``None`` if there were some, and another try counted them."""
        counts = [table.rows for table in self.loaded if table.has_rows]
        return None if None in counts else sum(filter(None, counts))

"""A report, as the page reads it. Any task may write an XCom or its own state, so its shape is checked."""

import json
from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel, ValidationError, field_validator, model_validator

#: The newest format of report that this page reads.
FORMAT_VERSION = 1

OUTCOMES = {
    "healed": "Healed",
    "notice": "Notice",
    "awaiting_approval": "Awaiting approval",
    "asked": "Approval asked",
    "approved": "Approved",
    "refused": "Refused",
    "chosen": "Remedy chosen",
    "rejected": "Rejected",
    "timed_out": "Timed out",
    "already_applied": "Already applied",
    "dry_run": "Dry run",
    "failed": "Failed",
}
MOVED_ON = "Nothing was changed: someone has chosen already, or the task has been cleared or has run again."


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
    depth: int | None = None
    rows_backfilled: int
    orphans: int


class Backup(BaseModel):
    name: str
    table: str
    days: int
    restore_sql: str


class Plan(BaseModel):
    changes: list[Change]
    sql: list[str]
    warnings: list[str] = []
    estimated_bytes: int = 0


class Heal(Plan):
    try_number: int | None = None
    trigger: str | None = None
    backfills: list[Backfill] = []
    backups: list[Backup] = []
    rows_backfilled: int = 0
    bytes_billed: int = 0


class ColumnType(BaseModel):
    sql: str
    family: str
    scale: int | None = None
    size: int | None = None
    zoned: bool = False


class Blank(BaseModel):
    type: ColumnType
    escapes: dict[str, str]


class Remedy(BaseModel):
    name: str = "by_hand"
    summary: str
    sql: list[str] = []
    loses: str | None = None
    policy: dict[str, Any] = {}
    takes: Blank | None = None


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
    barred: str | None = None
    approvers: list[User] = []


class Chosen(BaseModel):
    name: str
    column: str | None = None
    value: Any = None
    cause: str = ""
    sql: list[str] = []
    loses: str | None = None
    line: str | None = None
    via: str
    by: str | None = None


class Notice(BaseModel):
    kind: str
    table: str
    column: str | None = None
    text: str


class Refusal(BaseModel):
    cause: str
    way_out: str
    code: str = "other"
    table: str | None = None
    column: str | None = None
    sql: list[str] = []
    remedies: list[Remedy] = []


class Approval(BaseModel):
    by: str
    at: datetime | None = None

    @field_validator("at", mode="wrap")
    @classmethod
    def _if_known(cls, value: Any, parse: Any) -> Any:
        try:
            return parse(value)
        except ValidationError:
            return None


class Report(BaseModel):
    outcome: str
    try_number: int | None = None
    pipeline: str | None = None
    dataset: str | None = None
    error: str | None = None
    heals: list[Heal] = []
    plan: Plan | None = None
    refusals: list[Refusal] = []
    notices: list[Notice] = []
    approval: Approval | None = None
    incomplete_tables: list[str] = []
    truncated: bool = False
    offers: list[Offer] = []
    after_remedy: list[int] = []
    chosen: list[Chosen] = []
    remarks: list[str] = []
    already_applied: bool = False

    @model_validator(mode="after")
    def _without_stray_offers(self) -> Self:
        """A report that was cut may have lost an offer's refusal."""
        places = {(n, m) for n, refusal in enumerate(self.refusals) for m in range(len(refusal.remedies))}
        self.offers = [offer for offer in self.offers if (offer.refusal, offer.remedy) in places]
        return self

    def offer(self, refusal: int, remedy: int) -> Offer | None:
        return next((offer for offer in self.offers if (offer.refusal, offer.remedy) == (refusal, remedy)), None)

    def open_offers(self, refusal: int) -> list[Offer]:
        return [offer for offer in self.offers if offer.refusal == refusal and not offer.barred]

    @property
    def can_be_remedied(self) -> bool:
        """Nobody confirms SQL that was cut, and a remedy for some of the refusals would change nothing."""
        first_met = [position for position in range(len(self.refusals)) if position not in self.after_remedy]
        return bool(first_met) and all(map(self.open_offers, first_met)) and not self.truncated

    @property
    def proposal(self) -> Plan | None:
        """The plan, if it could be applied. A refused one has no SQL, and lists only its harmless part."""
        return self.plan if self.plan and (self.plan.sql or not self.refusals) else None

    @property
    def other_notices(self) -> list[Notice]:
        """Those that are not shown with a heal."""
        shown = {warning for heal in self.heals for warning in heal.warnings}
        return [notice for notice in self.notices if f"{notice.table}: {notice.text}" not in shown]

    @property
    def changes(self) -> list[Change]:
        return [change for plan in (*self.heals, self.proposal) if plan for change in plan.changes]


class Entry(BaseModel):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    task_state: str | None
    #: The task instance's latest try.
    task_try: int | None = None
    #: It is an event of the timeline, and not an XCom.
    is_lasting: bool = False
    at: datetime
    report: Report | None = None
    #: Why there is no report to show.
    unreadable: str | None = None

    @classmethod
    def read(cls, value: Any, **task: Any) -> "Entry":
        """``value`` is as the database holds it. It is never deserialized into a class that it names."""
        try:
            document = json.loads(value) if isinstance(value, str) else value
        except ValueError:
            document = value
        if isinstance(document, str) or (task.get("is_lasting") and "outcome" not in str(document)):
            backend = "state" if task.get("is_lasting") else "XCom"
            why = f"The report is kept in a custom {backend} backend, which this page does not read."
            return cls(**task, unreadable=why)
        version = document.get("format_version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            why = f"The report has format version {version}. Upgrade airflow-dlt-lineage on the API server."
            return cls(**task, unreadable=why)
        try:
            return cls(**task, report=Report.model_validate(document))
        except ValidationError:
            return cls(**task, unreadable="This does not have the form of a report.")

    @property
    def outcome(self) -> str:
        """A try that only loads, after an earlier one healed, counts as healed."""
        if not self.report:
            return "unreadable"
        if self.report.already_applied:
            return "already_applied"
        if any(refusal.code == "timed_out" for refusal in self.report.refusals):
            return "timed_out"
        if self.report.outcome == "awaiting_approval" and self.is_lasting and not self._stands("awaiting_input"):
            return "asked"
        if self.report.outcome == "loaded" and (self.report.heals or self.report.notices):
            return "healed" if self.report.heals else "notice"
        return self.report.outcome

    @property
    def can_be_remedied(self) -> bool:
        return self.is_lasting and self._stands("failed") and bool(self.report and self.report.can_be_remedied)

    def _stands(self, state: str) -> bool:
        return bool(self.report) and (self.task_state, self.task_try) == (state, self.report and self.report.try_number)

    def matches(self, outcome: str, text: str) -> bool:
        """With no ``outcome``, failures that have nothing to do with a schema are left out."""
        report = self.report or Report(outcome="")
        own = ("", self.outcome, *(["rejected"] if self.outcome == "timed_out" else ()))
        if outcome not in own or (not outcome and self.outcome == "failed" and not report.heals):
            return False
        names = [self.dag_id, self.run_id, self.task_id, report.pipeline, report.dataset]
        names += [chosen.column for chosen in report.chosen]
        names += [f"{change.dataset}.{change.table}.{change.column or ''}" for change in report.changes]
        names += [f"{about.table or ''}.{about.column or ''}" for about in report.refusals]
        names += [f"{notice.table}.{notice.column or ''}" for notice in report.notices]
        return any(text.strip().casefold() in name.casefold() for name in names if name)

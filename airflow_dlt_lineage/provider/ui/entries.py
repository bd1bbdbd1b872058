"""A task instance's report, as the page reads it. Any task may push an XCom, so its shape is checked."""

import json
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ValidationError

#: The newest format of report that this page reads.
FORMAT_VERSION = 1

OUTCOMES = {
    "healed": "Healed",
    "notice": "Notice",
    "awaiting_approval": "Awaiting approval",
    "refused": "Refused",
    "rejected": "Rejected",
    "dry_run": "Dry run",
    "failed": "Failed",
}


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


class Remedy(BaseModel):
    summary: str
    sql: list[str] = []
    loses: str | None = None


class Notice(BaseModel):
    kind: str
    table: str
    column: str | None = None
    text: str


class Refusal(BaseModel):
    cause: str
    way_out: str
    table: str | None = None
    column: str | None = None
    sql: list[str] = []
    remedies: list[Remedy] = []


class Approval(BaseModel):
    by: str


class Report(BaseModel):
    outcome: str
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
    at: datetime
    report: Report | None = None
    #: Why there is no report to show.
    unreadable: str | None = None

    @classmethod
    def read(cls, value: Any, **task: Any) -> "Entry":
        """``value`` is an XCom as the database holds it. It is never deserialized into a class that it names."""
        try:
            document = json.loads(value) if isinstance(value, str) else value
        except ValueError:
            document = value
        if isinstance(document, str):
            return cls(**task, unreadable="The report is kept in a custom XCom backend, which this page does not read.")
        version = document.get("format_version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            why = f"The report has format version {version}. Upgrade airflow-dlt-lineage on the API server."
            return cls(**task, unreadable=why)
        try:
            return cls(**task, report=Report.model_validate(document))
        except ValidationError:
            return cls(**task, unreadable="This XCom does not have the form of a report.")

    @property
    def outcome(self) -> str:
        """A try that only loads, after an earlier one healed, counts as healed."""
        if not self.report:
            return "unreadable"
        if self.report.outcome == "loaded" and (self.report.heals or self.report.notices):
            return "healed" if self.report.heals else "notice"
        return self.report.outcome

    def matches(self, outcome: str, text: str) -> bool:
        """With no ``outcome``, failures that have nothing to do with a schema are left out."""
        report = self.report or Report(outcome="")
        if outcome not in ("", self.outcome) or (not outcome and self.outcome == "failed" and not report.heals):
            return False
        names = [self.task_id, report.pipeline, report.dataset]
        names += [f"{change.dataset}.{change.table}.{change.column or ''}" for change in report.changes]
        names += [f"{about.table or ''}.{about.column or ''}" for about in report.refusals]
        names += [f"{notice.table}.{notice.column or ''}" for notice in report.notices]
        return any(text.strip().casefold() in name.casefold() for name in names if name)

"""What a run reports."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.phrases import count
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.schema import TableRef

if TYPE_CHECKING:
    from dlt.common.pipeline import LoadInfo


@dataclass(frozen=True)
class Filled:
    """The result of filling one column. ``orphans`` have no parent row, so their root key stays NULL."""

    table: TableRef
    rows: int
    orphans: int
    bytes_billed: int
    column: str | None = None


@dataclass(frozen=True)
class KeptBackup:
    """A clone of ``table`` from before the heal, which expires after ``days``. Both names are ``dataset.table``."""

    name: str
    table: str
    days: int
    #: Puts the table back as it was. Rows that were loaded since are then gone.
    restore_sql: str


@dataclass(frozen=True)
class Heal:
    """One plan, applied."""

    plan: Plan
    #: The error that led to it; ``None`` when it was found before the load.
    trigger: str | None = None
    filled: tuple[Filled, ...] = ()
    job_ids: tuple[str, ...] = ()
    backups: tuple[KeptBackup, ...] = ()

    @property
    def sql(self) -> tuple[str, ...]:
        return self.plan.sql

    @property
    def notices(self) -> tuple[Notice, ...]:
        text = (
            "could not be linked to a root row, because the parent row is missing. A merge will never replace such a "
            "row. `airflow-dlt-lineage check` gives the SQL to delete them."
        )
        orphans = (
            Notice(NoticeKind.ORPHANS, str(f.table), None, f"{count(f.orphans, 'nested row')} {text}")
            for f in self.filled
            if f.orphans
        )
        return (*self.plan.notices, *orphans)

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(map(str, self.notices))

    @property
    def rows_backfilled(self) -> int:
        """A row that got values in several columns counts once: each table counts its most filled column."""
        most: dict[TableRef, int] = {}
        for filled in self.filled:
            most[filled.table] = max(most.get(filled.table, 0), filled.rows)
        return sum(most.values())

    @property
    def orphans(self) -> int:
        return sum(f.orphans for f in self.filled)

    @property
    def bytes_billed(self) -> int:
        return sum(f.bytes_billed for f in self.filled)


@dataclass(frozen=True)
class TableSummary:
    """What a run did to one table."""

    table: str
    #: ``None`` when they were not counted.
    rows: int | None
    #: ``added``, ``merged``, ``replaced`` or ``none``.
    action: str
    #: Rows of earlier loads that it took the place of.
    replaced: int = 0
    #: The range that was read, such as "updated_at from 2026-03-01 00:00 to 2026-03-02 00:00".
    read: str = ""


@dataclass(frozen=True)
class HealRun:
    #: ``None`` when there was nothing to load, or an earlier try had loaded it all.
    load_info: "LoadInfo | None"
    heals: tuple[Heal, ...] = ()
    #: The loads that hold this run's data.
    load_ids: tuple[str, ...] = ()
    #: ``LoadInfo`` of each load that an earlier run left pending and this one finished.
    earlier_loads: tuple["LoadInfo", ...] = ()
    #: Drift that did not stop the load. Each is told by one run only.
    notices: tuple[Notice, ...] = ()
    summary: tuple[TableSummary, ...] = ()
    #: The ids of the loads that it finished for other runs. ``earlier_loads`` lacks one that was staged already.
    earlier_load_ids: tuple[str, ...] = ()
    #: The ids of other runs whose batches are refused and go on waiting.
    still_waiting: tuple[str, ...] = ()
    #: On BigQuery, for the publishes.
    bytes_billed: int = 0
    #: It only finished other runs' batches, and no run has loaded its data interval.
    is_interval_unread: bool = False

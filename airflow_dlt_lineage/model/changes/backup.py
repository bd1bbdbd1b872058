"""Clones a table before its values are rewritten, where no transaction can take that back."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from airflow_dlt_lineage.model.changes.base import Change, Stage
from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.schema import LiveTable, TableRef

#: In front, so that no wildcard query over the table's name matches its backup.
BACKUP_PREFIX = "_schema_heal_backup_"


@dataclass(frozen=True)
class Backup(Change):
    kind = "backup"
    shows_in_catalog = False
    before = "no backup"

    copy: TableRef
    days: int
    column: None = None

    @classmethod
    def ahead_of(cls, changes: Sequence[Change], days: int) -> Self:
        """Named after the changes, so that a plan has the same SQL each time that it is made."""
        table, digest = changes[0].table, hashlib.sha256("\0".join(map(str, changes)).encode()).hexdigest()
        return cls(table, replace(table, name=f"{BACKUP_PREFIX}{table.name[:900]}_{digest[:8]}"), days)

    @property
    def stage(self) -> int:
        return Stage.BACKUP

    @classmethod
    def statements(cls, changes: Sequence[Self], dialect: Dialect) -> list[str]:
        [backup] = changes
        return dialect.clone(backup.table, backup.copy, backup.days)

    def is_made(self, live: LiveTable | None) -> bool:
        return live is not None

    @property
    def shown_by(self) -> TableRef:
        return self.copy

    @property
    def after(self) -> str:
        return f"cloned to {self.copy} for {self.days} days"

    def __str__(self) -> str:
        return f"{self.table}: keep a clone as {self.copy} for {self.days} days"

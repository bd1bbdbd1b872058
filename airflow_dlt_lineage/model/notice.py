"""Drift that breaks no load, and that the readers of a table must hear of."""

from dataclasses import dataclass
from enum import StrEnum, auto


class NoticeKind(StrEnum):
    VARIANT_COLUMN = auto()
    POSSIBLE_RENAME = auto()
    VARIANT_LEFT_BEHIND = auto()
    RENAME_IGNORED = auto()
    NULL_IN_OLD_ROWS = auto()
    HINT_IGNORED = auto()
    ORPHANS = auto()
    EXTRA_VERSIONS = auto()
    EMPTY_COLUMN = auto()
    EMPTY_TABLE = auto()
    SHARED_TABLE = auto()
    MISSING_VALUES = auto()
    STRICT_JOB_SCHEMA = auto()
    NOT_RELOADED = auto()
    OLDER_INTERVAL = auto()
    SHARED_CURSOR = auto()
    TENANT_OVERWRITTEN = auto()
    FOLDED_NAMES = auto()
    TABLE_SHRANK = auto()
    NEW_COLUMN = auto()
    COLUMN_STOPPED = auto()
    REJECTED_ROWS = auto()


@dataclass(frozen=True)
class Notice:
    kind: NoticeKind
    #: As ``dataset.table``.
    table: str
    column: str | None
    #: What happens to the rows, and the setting that deals with it. It reads well after the table's name.
    text: str
    #: The end of ``text`` that says what to do, which a refusal offers as a choice.
    way_out: str = ""

    def __str__(self) -> str:
        return f"{self.table}: {self.text}"

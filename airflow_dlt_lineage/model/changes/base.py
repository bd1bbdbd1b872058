"""What every kind of change must say about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, Self

from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.schema import Abilities, LiveTable, TableRef


class Stage(IntEnum):
    """The order of a heal. DuckDB cannot alter a table after an UPDATE in one transaction, so rows come last."""

    BACKUP = 0
    TYPES = 1
    COLUMNS = 2
    VALUES = 3
    ROOT_KEYS = 4


@dataclass(frozen=True)
class Change(ABC):
    #: Its name in reports.
    kind: ClassVar[str]
    #: Whether all of a table's changes of this kind are one step.
    together: ClassVar[bool] = False
    #: Whether ``is_made`` shows that there is nothing left to do. The catalog cannot show that about rows.
    shows_in_catalog: ClassVar[bool] = True

    table: TableRef

    if TYPE_CHECKING:

        @property
        def column(self) -> str | None: ...

    @property
    def stage(self) -> int:
        return Stage.COLUMNS

    @property
    def shown_by(self) -> TableRef:
        """The table that ``is_made`` looks at."""
        return self.table

    def bytes_processed(self, size: Callable[[TableRef], int], abilities: Abilities) -> int:
        """An estimate of what it reads and rewrites."""
        return 0

    def rows_filled(self, affected: Sequence[int]) -> int | None:
        """From the rows that each of its statements affected; ``None`` for a change that fills none."""
        return None

    @classmethod
    @abstractmethod
    def statements(cls, changes: Sequence[Self], dialect: Dialect) -> list[str]:
        """The SQL of one step."""

    @abstractmethod
    def is_made(self, live: LiveTable | None) -> bool: ...

    @property
    @abstractmethod
    def before(self) -> str: ...

    @property
    @abstractmethod
    def after(self) -> str: ...

    @abstractmethod
    def __str__(self) -> str: ...

    def to_dict(self) -> dict[str, Any]:
        return {"change": type(self).__name__, **asdict(self)}


@dataclass(frozen=True)
class ColumnChange(Change):
    column: str

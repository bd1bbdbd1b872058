"""Where a batch's rows wait until they are published. Each attempt to stage a batch gets tables of its own."""

import hashlib
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from airflow_dlt_lineage.model.schema import LiveColumn, TableRef

if TYPE_CHECKING:
    from airflow_dlt_lineage.warehouses.base import Warehouse
    from airflow_dlt_lineage.warehouses.dbapi import DbApiWarehouse

PREFIX = "_dlt_stage_"
_RANDOM_DIGITS = 8


def target_name(table: str) -> str:
    """For the name of a table in an error, which may be that of a stage."""
    return re.sub(rf"(.*[.:])?{PREFIX}[0-9a-f]+_[0-9a-f]+_\d+[._]", "", table)


@dataclass(frozen=True)
class StageTable:
    ref: TableRef
    columns: tuple[LiveColumn, ...]
    #: The table that its rows are for. Whoever may not read them there must not read them here.
    target: TableRef | None = None
    #: Rows that omit a column get the target's default.
    takes_defaults: bool = False


@contextmanager
def naming(table: StageTable) -> Iterator[None]:
    """Gives an error the ``table_name`` that dlt's have, so that only this table is held back."""
    try:
        yield
    except Exception as error:
        if table.target:
            vars(error).setdefault("table_name", table.target.name)
        raise


class Stages(ABC):
    """Those of one pipeline in one dataset. A stage has a numbered part for each package of its batch."""

    warehouse: "Warehouse"

    def __init__(self, beside: TableRef, owner: str) -> None:
        """``beside`` is any table of the dataset."""
        self.beside = beside
        self.prefix = f"{PREFIX}{hashlib.sha256(f'{beside.dataset}/{owner}'.encode()).hexdigest()[:12]}_"

    def new_name(self) -> str:
        return self.prefix + uuid.uuid4().hex[:_RANDOM_DIGITS]

    def names(self) -> list[str]:
        return sorted({name[: len(self.prefix) + _RANDOM_DIGITS] for name in self._listed(self.prefix)})

    @abstractmethod
    def table(self, stage: str, part: int, name: str) -> TableRef: ...

    @abstractmethod
    def create(self, tables: Sequence[StageTable]) -> None: ...

    @abstractmethod
    def drop(self, stage: str) -> None:
        """Safe to repeat."""

    @abstractmethod
    def _listed(self, prefix: str) -> list[str]:
        """The schemas or tables whose names begin so."""


class SchemaStages(Stages):
    """A schema for each part, since dlt's Parquet jobs name their table without asking its client."""

    warehouse: "DbApiWarehouse"

    def __init__(self, warehouse: "DbApiWarehouse", beside: TableRef, owner: str) -> None:
        super().__init__(beside, owner)
        self.warehouse = warehouse

    def table(self, stage: str, part: int, name: str) -> TableRef:
        return replace(self.beside, dataset=f"{stage}_{part}", name=name)

    def create(self, tables: Sequence[StageTable]) -> None:
        warehouse, schemas = self.warehouse, sorted({table.ref.dataset for table in tables})
        for schema in schemas:
            with warehouse.transaction():  # PostgreSQL holds a lock for each table that a transaction makes
                if schema not in self._listed(schema):
                    for sql in warehouse.create_private_schema(schema):
                        warehouse.execute(sql)
                for table in (table for table in tables if table.ref.dataset == schema):
                    columns = ", ".join(map(warehouse.stage_column, table.columns))
                    with naming(table):
                        for sql in warehouse.create_private_table(table.ref, columns):
                            warehouse.execute(sql)

    def drop(self, stage: str) -> None:
        for schema in self._listed(stage):
            with self.warehouse.transaction():
                for sql in self.warehouse.drop_schema(schema):
                    self.warehouse.execute(sql)

    def _listed(self, prefix: str) -> list[str]:
        return sorted(name for (name,) in self.warehouse.query(self.warehouse.schemas_sql) if name.startswith(prefix))

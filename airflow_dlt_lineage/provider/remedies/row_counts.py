"""Counts the rows that a remedy would rewrite, drop or delete, so that a person sees them before choosing."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from airflow_dlt_lineage.model.policy import last_part
from airflow_dlt_lineage.model.refusal import Refusal, Remedy
from airflow_dlt_lineage.provider.reporting.model import TableRows

if TYPE_CHECKING:
    from dlt import Pipeline

log = logging.getLogger(__name__)

CountRows = Callable[[Refusal, Remedy], list[TableRows]]

_DELETE = re.compile(r"DELETE FROM ((.+?) WHERE .*)", re.DOTALL)


class RowCounts:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._counts: dict[str, int | None] = {}

    def __call__(self, refusal: Refusal, remedy: Remedy) -> list[TableRows]:
        table = last_part(refusal.table or "")
        if remedy.name == "refresh":
            names = self._dropped_with(table)
        elif remedy.name in ("fill", "convert"):
            names = [table] if table else []
        else:
            return self._deleted_by(remedy.sql)
        qualified = self._pipeline.sql_client().make_qualified_table_name
        return [TableRows(name=name, rows=self._count(qualified(name))) for name in names]

    def _deleted_by(self, sql: Iterable[str]) -> list[TableRows]:
        counts: dict[str, list[int | None]] = {}
        for found in filter(None, map(_DELETE.match, sql)):
            counts.setdefault(last_part(found[2]).strip('`"[]'), []).append(self._count(found[1]))
        return [TableRows(name=name, rows=None if None in n else sum(filter(None, n))) for name, n in counts.items()]

    def _dropped_with(self, table: str) -> list[str]:
        """The tables of its resource, nested ones included. A refresh is used only by a task with one resource."""
        tables = {str(t["name"]): t for schema in self._pipeline.schemas.values() for t in schema.data_tables()}

        def resource(name: str) -> str:
            parent = tables[name].get("parent")
            return resource(parent) if parent else tables[name].get("resource") or name

        return sorted(name for name in tables if table not in tables or resource(name) == resource(table))

    def _count(self, source: str) -> int | None:
        if source not in self._counts:
            try:
                with self._pipeline.sql_client() as client:
                    [(count,)] = client.execute_sql(f"SELECT COUNT(*) FROM {source}") or ()
                self._counts[source] = int(count)
            except Exception as error:  # the refusal holds without the count
                log.info("Could not count the rows of %s: %s", source.split()[0], type(error).__name__)
                self._counts[source] = None
        return self._counts[source]

"""Compares one table of a package with the same table as the last completed load left it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.files.file_rows import with_values
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import column_name
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.phrases import quoted
from airflow_dlt_lineage.model.policy import HealPolicy, names_column
from airflow_dlt_lineage.model.schema import LiveTable
from airflow_dlt_lineage.warehouses.base import Warehouse

#: For each way to lay a BigQuery table out: dlt's hints on a column, and its hint on the table.
_LAYOUTS = {
    "partition": (("partition", "x-bigquery-partition"), "x-bigquery-partition"),
    "cluster": (("cluster", "x-bigquery-cluster"), "x-bigquery-cluster-columns"),
}


@dataclass(frozen=True)
class TableDrift:
    """The schemas are compared first. The files and the warehouse are read only to confirm what they suggest."""

    package: Package
    warehouse: Warehouse
    policy: HealPolicy
    name: str
    #: dlt's description of the table; empty if no load has filled it.
    before: Mapping[str, Any]

    def variants(self) -> Iterator[Notice]:
        naming = self.package.schema.naming
        for name in self._arriving([name for name, column in self._new.items() if column.get("variant")]):
            base = naming.make_path(*naming.break_path(name)[:-1])
            yield self._notice(
                NoticeKind.VARIANT_COLUMN,
                base,
                f"Some values do not fit the type of `{base}`. dlt puts them in `{name}`, and leaves `{base}` NULL.",
                "In the source, cast the values, or declare a type that holds them all and set "
                f'HealPolicy(convert_columns=["{self.name}.{base}"]).',
            )

    def renames(self) -> Iterator[Notice]:
        new, old = self._plain(self._new), self._plain(self._old)
        renamed = self.policy.rename_columns
        old = {name: kind for name, kind in old.items() if kind in new.values() and not self._is_in(renamed, name)}
        began = self._arriving([name for name, kind in new.items() if kind in old.values()])
        alike = [name for name, kind in old.items() if kind in map(new.get, began)]
        still_arriving = self._arriving(alike)
        for name in alike:
            if name not in still_arriving and self._came_with_the_last_load(name):
                others = [other for other in began if new[other] == old[name]]
                yield self._notice(
                    NoticeKind.POSSIBLE_RENAME,
                    name,
                    f"`{name}` is empty in this load and {quoted(others)} {'are' if others[1:] else 'is'} new. "
                    "Was it renamed?",
                    "If so, copy its existing values with "
                    f'HealPolicy(rename_columns={{"{self.name}.{name}": "{others[0]}"}}).',
                )

    def nulls_in_old_rows(self) -> Iterator[Notice]:
        root = schemas.root_of(self.package.schema, self.name)
        if not self.before or not self.package.chains[root].keeps_rows:
            return
        renames = self.policy.rename_columns.items()
        filled = [*self.policy.fill_columns, *(".".join([*old.split(".")[:-1], new]) for old, new in renames)]
        for name in self._plain(self._new):
            column = self._new[name]
            is_key = bool(schemas.roles_of(self.package.schema, column))  # which the planner fills or refuses
            is_required = column.get("nullable") is False
            if is_required and not is_key and not self._is_in(filled, name) and self._is_null_somewhere(name):
                yield self._notice(
                    NoticeKind.NULL_IN_OLD_ROWS,
                    name,
                    f"`{name}` is new and declared NOT NULL, but is NULL in the existing rows.",
                    f'To give those rows a value, set HealPolicy(fill_columns={{"{self.name}.{name}": …}}).',
                )

    def ignored_layouts(self) -> Iterator[Notice]:
        for layout in _LAYOUTS if self.before else ():
            had = _laid_out_by(self.before, layout)
            for name, how in _laid_out_by(self._table, layout).items():
                if had.get(name) != how and self._live:
                    yield self._notice(
                        NoticeKind.HINT_IGNORED,
                        name,
                        f"The new {layout} hint on `{name}` has no effect, because dlt applies it only to a new table.",
                        f"Change the table in BigQuery, or {advice.reloading(self.name)}",
                    )

    @property
    def _table(self) -> Mapping[str, Any]:
        return self.package.schema.tables[self.name]

    @cached_property
    def _old(self) -> dict[str, Any]:
        return _typed(self.before)

    @cached_property
    def _new(self) -> dict[str, Any]:
        return {name: column for name, column in _typed(self._table).items() if name not in self._old}

    @cached_property
    def _live(self) -> LiveTable | None:
        ref = self.package.ref(self.name)
        return self.warehouse.inspect([ref]).get(ref)

    def _plain(self, columns: Mapping[str, Any]) -> dict[str, str]:
        """The types of the columns that the source itself brings."""
        return {
            name: column["data_type"]
            for name, column in columns.items()
            if not (column.get("variant") or column.get("x-valid-from") or column.get("x-valid-to"))
            and not name.casefold().startswith("_dlt")
        }

    def _arriving(self, names: list[str]) -> list[str]:
        if not names:
            return []
        files = [(f.path, f.name.file_format) for f in self.package.files(self.name)]
        found = with_values(files, names)
        return [name for name in names if name in found]

    def _came_with_the_last_load(self, name: str) -> bool:
        """Tells a column that has just stopped from one that is seldom filled, or stopped long ago."""
        live, warehouse = self._live, self.warehouse
        if not (live and (column := live.column(name))):
            return False
        table, everywhere = warehouse.table(live.ref), warehouse.all_rows(live.ref)
        where = f"{warehouse.quote(column.name)} IS NOT NULL{everywhere}"
        if found := live.column(column_name(self.package.client, "_dlt_load_id")):
            load_id, ours = warehouse.quote(found.name), warehouse.literal(self.package.load_id)
            where += f" AND {load_id} = (SELECT MAX({load_id}) FROM {table} WHERE {load_id} <> {ours}{everywhere})"
        return warehouse.exists(f"{table} WHERE {where}")

    def _is_null_somewhere(self, name: str) -> bool:
        live, warehouse = self._live, self.warehouse
        if not (live and live.has_rows):
            return False
        if not (column := live.column(name)):
            return True
        nulls = f"{warehouse.quote(column.name)} IS NULL{warehouse.all_rows(live.ref)}"
        return column.nullable and warehouse.exists(f"{warehouse.table(live.ref)} WHERE {nulls}")

    def _is_in(self, patterns: Any, column: str) -> bool:
        return names_column(patterns, self.package.ref(self.name), column)

    def _notice(self, kind: NoticeKind, column: str, text: str, way_out: str) -> Notice:
        return Notice(kind, str(self.package.ref(self.name)), column, f"{text} {way_out}", way_out)


def _typed(table: Mapping[str, Any]) -> dict[str, Any]:
    """dlt also lists columns that were only hinted at, or have only been NULL. The table does not have those."""
    return {name: column for name, column in table.get("columns", {}).items() if column.get("data_type")}


def _laid_out_by(table: Mapping[str, Any], layout: str) -> dict[str, Any]:
    on_column, on_table = _LAYOUTS[layout]
    given = table.get(on_table) or {}
    if given:
        return dict(given) if isinstance(given, Mapping) else dict.fromkeys(given, True)
    return {name: True for name, column in _typed(table).items() if any(map(column.get, on_column))}

"""What dlt's own tables in the destination say about earlier loads."""

import json
from collections.abc import Collection
from functools import cached_property
from typing import Any

from dlt import Schema

from airflow_dlt_lineage.loading.target import column_name, table_ref
from airflow_dlt_lineage.model.schema import Chain, Role, TableRef
from airflow_dlt_lineage.warehouses.base import Warehouse


class Ledger:
    """For the dataset and the schema name of one of dlt's clients."""

    def __init__(self, warehouse: Warehouse, client: Any) -> None:
        self._warehouse = warehouse
        self.client = client
        self.loads: TableRef = table_ref(client, client.schema.loads_table_name)
        self._versions = table_ref(client, client.schema.version_table_name)

    @cached_property
    def exists(self) -> bool:
        return len(self._warehouse.describe([self.loads, self._versions])) == 2

    def _column(self, name: str) -> str:
        return self._warehouse.quote(column_name(self.client, name))

    @property
    def completed_sql(self) -> str:
        loads = self._warehouse.table(self.loads)
        return f"SELECT {self._column('load_id')} FROM {loads} WHERE {self._column('status')} = 0"

    @property
    def _ours(self) -> str:
        return f"{self._column('schema_name')} = {self._warehouse.literal(self.client.schema.name)}"

    def _values(self, sql: str) -> list[Any]:
        return [row[0] for row in self._warehouse.query(sql)] if self.exists else []

    def completed(self, load_ids: Collection[str]) -> set[str]:
        listed = ", ".join(map(self._warehouse.literal, load_ids))
        return set(self._values(f"{self.completed_sql} AND {self._column('load_id')} IN ({listed})"))

    def from_load_on(self, load_id: str) -> dict[str, str]:
        """This schema's completed loads, of the one named and those extracted after it, with their schemas' hashes."""
        column, version = self._column("load_id"), self._column("schema_version_hash")
        sql = (
            f"SELECT {column}, {version} FROM {self._warehouse.table(self.loads)} "
            f"WHERE {self._column('status')} = 0 AND {self._ours} AND {column} >= {self._warehouse.literal(load_id)}"
        )
        return {row[0]: row[1] for row in self._warehouse.query(sql)} if self.exists else {}

    def has_state_of(self, load_id: str) -> bool:
        """Whether this load has stored dlt's state, which counts only once the load has completed."""
        warehouse, states = self._warehouse, table_ref(self.client, self.client.schema.state_table_name)
        of_load = f"{warehouse.table(states)} WHERE {self._column('_dlt_load_id')} = {warehouse.literal(load_id)}"
        return bool(warehouse.inspect([states])) and warehouse.exists(of_load)

    def stored_hashes(self) -> list[str]:
        """The schemas that dlt has applied: those of completed loads first, and the latest first among them."""
        table, version, when = self._warehouse.table, self._column("version_hash"), self._column("inserted_at")
        loaded = (
            f"SELECT {self._column('schema_version_hash')} AS h, MAX({when}) AS latest "
            f"FROM {table(self.loads)} WHERE {self._ours} GROUP BY {self._column('schema_version_hash')}"
        )
        return self._values(
            f"SELECT v.{version} FROM {table(self._versions)} AS v LEFT JOIN ({loaded}) AS l ON l.h = v.{version} "
            f"WHERE {self._ours} ORDER BY CASE WHEN l.latest IS NULL THEN 1 ELSE 0 END, l.latest DESC, v.{when} DESC"
        )

    def hash_that_last_wrote(self, chain: Chain) -> str | None:
        if not (load_id := chain.root.name_of(Role.LOAD_ID)):
            return None
        warehouse, root = self._warehouse, chain.root.ref
        last = (
            f"SELECT MAX({warehouse.quote(load_id)}) FROM {warehouse.table(root)} WHERE 1 = 1{warehouse.all_rows(root)}"
        )
        sql = f"SELECT {self._column('schema_version_hash')} FROM {warehouse.table(self.loads)}"
        return next(iter(self._values(f"{sql} WHERE {self._column('load_id')} = ({last})")), None)

    def other_schemas(self) -> list[Schema]:
        """The latest version of each schema of another name."""
        if not self.exists:
            return []
        name, version, when = map(self._column, ("schema_name", "version_hash", "inserted_at"))
        sql = f"SELECT {name}, {version}, {when} FROM {self._warehouse.table(self._versions)} WHERE NOT ({self._ours})"
        latest = {row[0]: row[1] for row in self._warehouse.query(f"{sql} ORDER BY 3")}
        return [schema for version_hash in latest.values() if (schema := self.schema(version_hash))]

    def schema(self, version_hash: str) -> Schema | None:
        with self.client:
            stored = self.client.get_stored_schema_by_hash(version_hash)
        return Schema.from_dict(json.loads(stored.schema), validate_schema=False) if stored else None

"""A dataset reached with dlt's configuration alone, and the nested tables that its stored schemas describe."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import dlt
from dlt import Pipeline, Schema

from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.dlt_tables import parse_schema
from airflow_dlt_lineage.loading.target import Target, table_ref
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.schema import Chain, LiveTable, Role, TableRef, WantedColumn, WantedTable
from airflow_dlt_lineage.offline.connect import connected, named_destination, setting_up

#: Tasks that share a schema's name may each store their own, so the latest need not have every table.
_VERSIONS_READ = 50


@dataclass(frozen=True)
class Dataset:
    pipeline: Pipeline
    target: Target
    name: str

    def find(self, table_name: str) -> LiveTable | None:
        """A table of dlt's or ours, also when the dataset was loaded with another naming convention."""
        usual = table_ref(self.target.client, table_name)
        names = (
            usual.name,
            self.target.client.schema.naming.normalize_table_identifier(table_name),
            table_name.upper(),
        )
        for dataset in dict.fromkeys((self.name, usual.dataset, usual.dataset.upper())):
            refs = [TableRef(dataset, name, usual.catalog) for name in dict.fromkeys(names)]
            for ref in refs:
                if found := self.target.warehouse.inspect([ref]):
                    return found[ref]
        return None

    def chains(self) -> list[Chain]:
        """Those with nested tables. All of a chain has a root key, or none."""
        return [self._with_live_root_key(chain, name) for chain, name in self._stored_chains() if chain.nested]

    def primary_keys(self) -> dict[str, set[str]]:
        """By root table."""
        roots = (chain.root for chain, _ in self._stored_chains())
        return {root.ref.name: {column.name for column in root.with_role(Role.PRIMARY_KEY)} for root in roots}

    def _stored_chains(self) -> list[tuple[Chain, str]]:
        """Each by the latest schema that has it, with the name that a root key would have."""
        if not (versions := self.find("_dlt_version")):
            raise SetupError(
                f"{self.target.server} has no dataset {self.name} that dlt has loaded: there is no _dlt_version table. "
                "Check the name, and where the credentials lead."
            )
        found: dict[TableRef, tuple[Chain, str]] = {}
        for schema in self._schemas(versions):
            client = internals.job_client(self.pipeline, schema)
            client.sql_client.dataset_name = versions.ref.dataset
            roots = [str(t["name"]) for t in schema.data_tables(seen_data_only=True) if not t.get("parent")]
            roots = [root for root in roots if table_ref(client, root) not in found]
            schemas.declare_root_keys(schema, roots)
            tables = schemas.chain_tables(schema, roots)
            for chain in schemas.read_chains(
                client, self.target.warehouse.parse_type, tables, with_staging=True
            ).values():
                root_key = client.capabilities.casefold_identifier(schema.naming.normalize_identifier("_dlt_root_id"))
                found[chain.root.ref] = chain, root_key
        return [found[ref] for ref in sorted(found)]

    def _with_live_root_key(self, chain: Chain, name: str) -> Chain:
        """A repair by hand adds the column before any stored schema declares it."""
        undeclared = [table.ref for table in chain.nested if not table.with_role(Role.ROOT_KEY)]
        live = self.target.warehouse.inspect(undeclared) if undeclared else {}
        known = [column for table in chain.nested for column in table.with_role(Role.ROOT_KEY)] + [
            WantedColumn(column.name, column.type, roles=frozenset({Role.ROOT_KEY}))
            for table in live.values()
            if (column := table.column(name))
        ]

        def declared(table: WantedTable) -> WantedTable:
            return replace(table, columns=(*table.columns, *known[:1])) if table.ref in undeclared else table

        return replace(chain, tables=tuple(map(declared, chain.tables)))

    def _schemas(self, versions: LiveTable) -> Iterator[Schema]:
        """Latest first."""
        warehouse = self.target.warehouse
        name, when, text = (
            warehouse.quote(column.name if (column := versions.column(usual)) else usual)
            for usual in ("schema_name", "inserted_at", "schema")
        )
        ranked = (
            f"SELECT {text}, {when}, ROW_NUMBER() OVER (PARTITION BY {name} ORDER BY {when} DESC) AS age "
            f"FROM {warehouse.table(versions.ref)}"
        )
        for (stored,) in warehouse.query(
            f"SELECT {text} FROM ({ranked}) AS v WHERE age <= {_VERSIONS_READ} ORDER BY {when} DESC"
        ):
            with setting_up(f"A schema in {versions.ref} cannot be read"):
                schema = parse_schema(stored)
            yield schema


@contextmanager
def open_dataset(name: str, destination: str, pipeline_name: str, policy: HealPolicy) -> Iterator[Dataset]:
    """``pipeline_name`` only selects a section of dlt's configuration: no pipeline's files are read or written."""
    with tempfile.TemporaryDirectory() as scratch:
        reference: Any = named_destination(destination)
        with setting_up("dlt cannot be set up"):
            pipeline = dlt.pipeline(pipeline_name, scratch, destination=reference, dataset_name=name)
        with connected(pipeline, policy) as target:
            yield Dataset(pipeline, target, name)

"""The warehouses that benchmarks load into, all on loopback."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dlt

from airflow_dlt_lineage import HealPolicy
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.testing import LocalBigQuery, local_bigquery
from tests.support.servers import postgres_server

POSTGRES, DUCKDB, BIGQUERY = "PostgreSQL", "DuckDB", "BigQuery"


@dataclass(frozen=True)
class Place:
    name: str
    address: str
    folder: Path

    @property
    def bq(self) -> LocalBigQuery:
        return LocalBigQuery(self.address)

    def destination(self) -> Any:
        if self.name == BIGQUERY:
            return self.bq.destination()
        return (dlt.destinations.postgres if self.name == POSTGRES else dlt.destinations.duckdb)(self.address)

    def pipeline(self, dataset: str) -> dlt.Pipeline:
        """A new object each time, as each scheduled run makes one. Its working directory stays."""
        return dlt.pipeline(dataset, str(self.folder), destination=self.destination(), dataset_name=dataset)

    def target(self, dataset: str) -> Target:
        return Target(self.pipeline(dataset), HealPolicy())

    def count(self, dataset: str, table: str, where: str = "1 = 1") -> int:
        with self.pipeline(dataset).sql_client() as client:
            rows = client.execute_sql(f"SELECT COUNT(*) FROM {client.make_qualified_table_name(table)} WHERE {where}")
        return int(rows[0][0]) if rows else 0


@contextmanager
def open_place(name: str, scratch: Path) -> Iterator[Place]:
    folder = scratch / name.split()[0].lower()
    folder.mkdir(exist_ok=True)
    if name == BIGQUERY:
        with local_bigquery() as bq:
            yield Place(name, bq.url, folder)
    elif name == POSTGRES:
        with postgres_server() as url:
            yield Place(name, url, folder)
    else:
        yield Place(name, str(folder / "warehouse.duckdb"), folder)

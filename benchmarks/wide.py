"""A dataset of many wide tables that dlt has loaded, and a package that brings one of them a NOT NULL column."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dlt
from dlt.common.schema.utils import new_table
from google.cloud import bigquery

from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.dlt_compat.working_dir import PACKAGE_SCHEMA
from benchmarks.places import BIGQUERY, Place

COLUMNS = 200


@dataclass(frozen=True)
class WideLoad:
    pipeline: dlt.Pipeline
    load_id: str
    #: When its tables last changed, by ``time.monotonic``.
    made_at: float


def wide_load(place: Place, tables: int) -> WideLoad:
    """Loading so many tables would take minutes, so they are created directly and recorded as dlt records them."""
    pipeline = place.pipeline(f"wide_{tables}")
    names = [f"t{number}" for number in range(tables)]
    pipeline.run(_rows(names[:1]), schema=dlt.Schema("wide"))
    pipeline.extract(_rows(names))
    [load_id] = pipeline.normalize().loads_ids
    info = pipeline.get_load_package_info(load_id)
    schema = info.schema
    for name in names:
        columns: Any = [{"name": f"c{n}", "data_type": "bigint"} for n in range(COLUMNS - 2)]
        schema.update_table(new_table(name, columns=columns), normalize_identifiers=False)
    client: Any = internals.job_client(pipeline, schema)
    with client:
        client.sql_client.drop_tables(names[0])
        for name in names:
            _create(place, client, name)
        first = client.sql_client.make_qualified_table_name(names[0])
        client.sql_client.execute_sql(f"INSERT INTO {first} (_dlt_id, _dlt_load_id) VALUES ('a', '0')")
        made_at = time.monotonic()
        schema._bump_version()
        client._update_schema_in_storage(schema)
        client.complete_load("0")
    schema.tables[names[0]]["columns"]["added"] = {"name": "added", "data_type": "text", "nullable": False}
    Path(info.package_path, PACKAGE_SCHEMA).write_text(schema.to_pretty_json(remove_defaults=False), encoding="utf-8")
    return WideLoad(pipeline, load_id, made_at)


def _rows(names: list[str]) -> Any:
    return dlt.resource([dlt.mark.with_table_name({"c0": 1}, name) for name in names], name="rows")


def _create(place: Place, client: Any, name: str) -> None:
    if place.name != BIGQUERY:
        for sql in internals.create_table_sql(client, name):
            client.sql_client.execute_sql(sql)
        return
    fields = [
        {
            "name": column["name"],
            "type": "STRING" if column["data_type"] == "text" else "INTEGER",
            "mode": "NULLABLE" if column.get("nullable", True) else "REQUIRED",
        }
        for column in client.schema.tables[name]["columns"].values()
    ]
    reference = bigquery.TableReference.from_string(client.sql_client.make_qualified_table_name(name, quote=False))
    table = {"tableReference": reference.to_api_repr(), "schema": {"fields": fields}}
    client.sql_client.native_connection.create_table(bigquery.Table.from_api_repr(table))

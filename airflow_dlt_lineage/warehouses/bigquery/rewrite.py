"""Writes a table again with other types, for the conversions that BigQuery cannot make in place.

One ``CREATE OR REPLACE`` succeeds whole or not at all. Unlike a swap of columns it keeps NOT NULL, the order of the
columns and wildcard queries, but it keeps only what it restates.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from google.api_core.exceptions import Forbidden
from google.cloud import bigquery

from airflow_dlt_lineage.model.dialect import Dialect
from airflow_dlt_lineage.model.schema import DataType, TableRef
from airflow_dlt_lineage.planning.jobs.fields import REPEATED, REQUIRED, Field, children, mode_of, sql_type, walk
from airflow_dlt_lineage.warehouses.bigquery import guards

Json = Mapping[str, Any]


def opening(dialect: Dialect, ref: TableRef) -> str:
    return f"CREATE OR REPLACE TABLE {dialect.table(ref)} ("


def rewrite_sql(dialect: Dialect, ref: TableRef, table: Json, types: Mapping[str, tuple[DataType, DataType]]) -> str:
    """``types`` are the old and the new type of each column that changes."""
    quote, fields = dialect.quote, table["schema"]["fields"]
    columns = [_definition(dialect, _retyped(f, types[f["name"]][1]) if f["name"] in types else f) for f in fields]
    if key := table.get("tableConstraints", {}).get("primaryKey", {}).get("columns"):
        columns.append(f"PRIMARY KEY ({', '.join(map(quote, key))}) NOT ENFORCED")
    values = (
        f"{dialect.cast(quote(name), *types[name])} AS {quote(name)}" if name in types else quote(name)
        for name in (field["name"] for field in fields)
    )
    clauses = "".join(_layout(dialect, table)) + _options(_settings(dialect, table))
    return (
        f"{opening(dialect, ref)}{', '.join(columns)}){clauses} "
        f"AS SELECT {', '.join(values)} FROM {dialect.table(ref)} AS _t WHERE TRUE{dialect.all_rows(ref)}"
    )


def expiry(table: Json) -> str | None:
    return table.get("expirationTime") and f"TIMESTAMP_MILLIS({int(table['expirationTime'])})"


def row_policies(client: bigquery.Client, table: bigquery.Table) -> list[str]:
    names = guards.row_policies(client, table)
    if names is None:
        return ["row access policies that cannot be seen without bigquery.rowAccessPolicies.list"]
    return [f"row access policy {name}" for name in names]


def would_lose(client: bigquery.Client, table: bigquery.Table, column: str) -> Iterator[str]:
    """What a rewrite cannot carry over, row access policies apart."""
    resource = table.to_api_repr()
    yield from (
        f"the policy tag on {path}" for path, field in walk(resource["schema"]["fields"]) if guards.is_guarded(field)
    )
    partitioning = resource.get("timePartitioning") or resource.get("rangePartitioning")
    if partitioning and partitioning.get("field", column).casefold() == column.casefold():
        yield "the partitioning"
    if resource.get("tableConstraints", {}).get("foreignKeys"):
        yield "the foreign keys"
    if resource.get("resourceTags"):
        yield "the resource tags"
    try:
        yield from (f"the grant of {binding['role']}" for binding in client.get_iam_policy(table).bindings)
    except Forbidden:
        yield "grants that cannot be seen without bigquery.tables.getIamPolicy"


def _retyped(field: Field, new: DataType) -> Field:
    of_the_old_type = ("maxLength", "precision", "scale", "collation", "roundingMode")
    result = {key: value for key, value in field.items() if key not in of_the_old_type} | {"type": new.sql}
    if new.family == "text" and re.fullmatch(r"-?[\d.]+", default := field.get("defaultValueExpression", "")):
        result["defaultValueExpression"] = f"'{default}'"
    return result


def _definition(dialect: Dialect, field: Field) -> str:
    if children(field):
        kind = f"STRUCT<{', '.join(_definition(dialect, child) for child in children(field))}>"
    else:
        kind = sql_type({**field, "mode": None})
    if collation := field.get("collation"):
        kind += f" COLLATE {dialect.literal(collation)}"
    if mode_of(field) == REPEATED:
        kind = f"ARRAY<{kind}>"
    if default := field.get("defaultValueExpression"):
        kind += f" DEFAULT {default}"
    texts = {"description": field.get("description"), "rounding_mode": field.get("roundingMode")}
    options = _options({name: text and dialect.literal(text) for name, text in texts.items()})
    return f"{dialect.quote(field['name'])} {kind}{' NOT NULL' * (mode_of(field) == REQUIRED)}{options}"


def _layout(dialect: Dialect, table: Json) -> Iterator[str]:
    if collation := table.get("defaultCollation"):
        yield f" DEFAULT COLLATE {dialect.literal(collation)}"
    if ranges := table.get("rangePartitioning"):
        bounds = ", ".join(str(ranges["range"][part]) for part in ("start", "end", "interval"))
        yield f" PARTITION BY RANGE_BUCKET({dialect.quote(ranges['field'])}, GENERATE_ARRAY({bounds}))"
    if name := table.get("timePartitioning", {}).get("field"):
        kind = next(f["type"] for f in table["schema"]["fields"] if f["name"].casefold() == name.casefold())
        column, unit = dialect.quote(name), table["timePartitioning"].get("type", "DAY")
        yield f" PARTITION BY {column if (kind, unit) == ('DATE', 'DAY') else f'{kind}_TRUNC({column}, {unit})'}"
    if names := table.get("clustering", {}).get("fields"):
        yield f" CLUSTER BY {', '.join(map(dialect.quote, names))}"


def _settings(dialect: Dialect, table: Json) -> dict[str, str | None]:
    literal, times = dialect.literal, table.get("timePartitioning", {})
    texts = {
        "description": table.get("description"),
        "friendly_name": table.get("friendlyName"),
        "kms_key_name": table.get("encryptionConfiguration", {}).get("kmsKeyName"),
        "default_rounding_mode": table.get("defaultRoundingMode"),
    }
    labels = ", ".join(f"({literal(key)}, {literal(value)})" for key, value in sorted(table.get("labels", {}).items()))
    return {name: text and literal(text) for name, text in texts.items()} | {
        "labels": labels and f"[{labels}]",
        "expiration_timestamp": expiry(table),
        "partition_expiration_days": times.get("expirationMs") and repr(int(times["expirationMs"]) / 86_400_000),
        "require_partition_filter": "TRUE" if table.get("requirePartitionFilter") else None,
    }


def _options(values: Mapping[str, str | None]) -> str:
    given = ", ".join(f"{name}={value}" for name, value in values.items() if value)
    return f" OPTIONS({given})" if given else ""

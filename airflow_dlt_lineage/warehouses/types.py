"""Sorts the spellings of SQL types into families that can be compared."""

import re
from collections.abc import Mapping
from functools import lru_cache

from airflow_dlt_lineage.model.schema import DataType

_FAMILIES = {
    "text": "string text varchar nvarchar char nchar character bpchar ntext",
    "integer": "int64 int integer bigint smallint tinyint hugeint int2 int4 int8",
    "decimal": "numeric decimal bignumeric bigdecimal",
    "float": "float64 float double real float4 float8",
    "boolean": "bool boolean bit",
    "timestamp": "timestamp timestamptz timestamp_s timestamp_ms timestamp_ns datetime datetime2 datetimeoffset",
    "binary": "bytes bytea blob binary varbinary",
    "json": "json jsonb",
    "record": "record struct",
}
_FAMILY_OF = {name: family for family, names in _FAMILIES.items() for name in names.split()}
_SPELLING = re.compile(r"\s*(\w*)[^(<]*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?")


def parse_type(sql: str, default_scales: Mapping[str, int]) -> DataType:
    """``default_scales`` gives the scale of each decimal type that has one when it is written bare."""
    name, written = _as_written(sql)
    is_bare_decimal = written.family == "decimal" and written.scale is None
    return DataType(sql, "decimal", default_scales.get(name)) if is_bare_decimal else written


@lru_cache(maxsize=1024)
def _as_written(sql: str) -> tuple[str, DataType]:
    match = _SPELLING.match(sql)
    assert match
    name, precision, scale = match[1].lower(), match[2], match[3]
    family = _FAMILY_OF.get(name, name)
    return name, DataType(sql, family, int(scale or 0) if family == "decimal" and precision else None)

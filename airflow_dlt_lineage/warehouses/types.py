"""Reads the spellings of SQL types into families and sizes that can be compared."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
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
_BITS = {"tinyint": 8, "smallint": 16, "int2": 16, "hugeint": 128} | dict.fromkeys(
    ("int", "integer", "int4", "real", "float4"), 32
)
#: A pattern and its replacement, which give a whole float the point that Python writes.
WHOLE_NUMBER = ("^(-?[0-9]+)$", r"\1.0")
_SPELLING = re.compile(r"\s*(\w*)[^(<]*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?")


@dataclass(frozen=True, eq=False)
class Types:
    """One warehouse's types. Names are lower-case."""

    #: The size and scale of a type that is written bare, where they are not the usual ones.
    bare: Mapping[str, tuple[int | None, int | None]] = field(default_factory=dict)
    #: The timestamps that are instants, besides those ``WITH TIME ZONE``.
    zoned: tuple[str, ...] = ("timestamptz", "datetimeoffset")
    max_decimal_digits: int = 38
    enforces_length: bool = True
    #: The roomiest text, float, decimal and timestamp with no zone, in which a value is compared with what is stored.
    widest: Mapping[str, str] = field(
        default_factory=lambda: {
            "text": "TEXT",
            "float": "DOUBLE PRECISION",
            "decimal": "DECIMAL(38,18)",
            "timestamp": "TIMESTAMP",
        }
    )

    @lru_cache(maxsize=4096)  # noqa: B019  (there is one instance a warehouse)
    def parse(self, sql: str) -> DataType:
        match = _SPELLING.match(sql)
        assert match
        name, first = match[1].lower(), None if match[2] is None else int(match[2])
        family = "array" if sql.endswith("]") else _FAMILY_OF.get(name, name)
        size, scale = self.bare.get(name, (None, None))
        if family in ("integer", "float"):
            size = size or _BITS.get(name, 64)
        elif family in ("timestamp", "time"):
            scale = next(digits for digits in (first, scale, 6) if digits is not None)
        elif family == "decimal" and first is not None:
            scale = int(match[3] or 0)
            size = first - scale
        elif family in ("text", "binary") and self.enforces_length:
            size = first
        is_zoned = family == "timestamp" and (name in self.zoned or "with time zone" in sql.lower())
        return DataType(sql, family, scale, size, is_zoned)

    def holding_both(self, live: DataType, wanted: DataType) -> DataType | None:
        """The type to widen ``live`` to, which is of the same family; ``None`` if the warehouse has none."""
        size, scale = _larger(live.size, wanted.size), _larger(live.scale, wanted.scale)
        if live.family == "decimal" and size is not None and scale is not None:
            sql = self.decimal(size, scale, live)
        elif live.zoned != wanted.zoned:
            sql = self.timestamp(replace(live, scale=scale))
        else:
            sql = wanted.sql
        return self.parse(sql) if sql else None

    def decimal(self, whole: int, scale: int, live: DataType) -> str | None:
        return f"DECIMAL({whole + scale},{scale})" if whole + scale <= self.max_decimal_digits else None

    def roomier_decimal(self, live: DataType) -> str:
        """For a stage: one that holds more, and whose values can be inserted into ``live`` with no cast."""
        if self.max_decimal_digits > 38 or live.size is None or live.scale is None:
            return "NUMERIC"
        return f"DECIMAL(38,{max(live.scale, min(9, 38 - live.size))})"

    def timestamp(self, like: DataType) -> str | None:
        return f"TIMESTAMP({like.scale}) {'WITH' if like.zoned else 'WITHOUT'} TIME ZONE"


def _larger(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else max(first, second)

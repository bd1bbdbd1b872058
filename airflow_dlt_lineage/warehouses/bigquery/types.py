"""BigQuery's types, and casts between them. A CAST there takes no length or precision."""

import re

from airflow_dlt_lineage.model.schema import DataType
from airflow_dlt_lineage.warehouses.types import Types


class BigQueryTypes(Types):
    def parse(self, sql: str) -> DataType:  # type: ignore[override]
        parsed = super().parse(sql)
        if bare(parsed) == "NUMERIC" and (parsed.size or 0) > 29:  # dlt writes such types, and BigQuery has none
            return super().parse(f"BIG{sql}")
        return parsed

    def decimal(self, whole: int, scale: int, live: DataType) -> str | None:
        if whole <= 29 and scale <= 9 and bare(live) == "NUMERIC":
            return f"NUMERIC({whole + scale},{scale})"
        if (whole, scale) == (38, 38):
            return "BIGNUMERIC"
        return f"BIGNUMERIC({whole + scale},{scale})" if max(whole, scale) <= 38 else None

    def roomier_decimal(self, live: DataType) -> str:
        return bare(live)


TYPES = BigQueryTypes(
    bare={"numeric": (29, 9), "bignumeric": (38, 38), "integer": (64, None), "int": (64, None)},
    zoned=("timestamp",),
    widest={"text": "STRING", "float": "FLOAT64", "decimal": "BIGNUMERIC", "timestamp": "DATETIME"},
)


def bare(kind: DataType) -> str:
    return re.sub(r"\s*\(.*", "", kind.sql).upper()


def changes_in_place(old: DataType, new: DataType) -> bool:
    if (old.family, new.family) == ("integer", "decimal"):
        return (new.size or 0) >= 19  # the digits of any INT64
    return old.family in ("integer", "decimal") and new.family == "float"


def try_cast(value: str, new: DataType) -> str:
    cast = f"SAFE_CAST({value} AS {bare(new)})"
    if new.family == "text" and new.size is not None:
        return f"IF(LENGTH({cast}) <= {new.size}, {cast}, NULL)"
    if new.family != "decimal":
        return cast
    widest = TYPES.parse(bare(new))
    cast = cast if new.scale == widest.scale else f"ROUND({cast}, {new.scale})"
    return cast if new.size == widest.size else f"IF(ABS({cast}) < 1e{new.size}, {cast}, NULL)"

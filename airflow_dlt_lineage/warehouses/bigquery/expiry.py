"""Keeps a dataset's default expiry off a table that is created in place of another, or as its copy.

A new table with no expiry of its own inherits the default, and its older partitions go at once. Nothing says that an
explicit NULL prevents this. So the table is created with an expiry that never comes, which is then removed.
"""

from collections.abc import Mapping
from typing import Any

Json = Mapping[str, Any]

_DAY = 86_400_000
_NEVER_MILLIS = 253_370_764_800_000  # 9999-01-01
#: Partitions begin in 1960.
_NEVER_DAYS = 100_000
TABLE, PARTITIONS = "expiration_timestamp", "partition_expiration_days"
_NEVER = {TABLE: f"TIMESTAMP_MILLIS({_NEVER_MILLIS})", PARTITIONS: str(_NEVER_DAYS)}
NEVER = f"OPTIONS({TABLE}={_NEVER[TABLE]})"
#: For a dataset that cannot be read.
ANY_DEFAULTS = {"defaultTableExpirationMs": "1", "defaultPartitionExpirationMs": "1"}


def own(table: Json) -> dict[str, str]:
    """The table's expiry as options of DDL."""
    end, kept = int(table.get("expirationTime", 0)), int(table.get("timePartitioning", {}).get("expirationMs", 0))
    found = {TABLE: f"TIMESTAMP_MILLIS({end})"} if 0 < end < _NEVER_MILLIS else {}
    return found | ({PARTITIONS: repr(kept / _DAY)} if 0 < kept < _NEVER_DAYS * _DAY else {})


def never(table: Json, dataset: Json) -> dict[str, str]:
    """The options that keep a copy of the table from inheriting an expiry that the table does not have."""
    inherited = {
        TABLE: dataset.get("defaultTableExpirationMs"),
        PARTITIONS: "timePartitioning" in table and dataset.get("defaultPartitionExpirationMs"),
    }
    return {option: _NEVER[option] for option, default in inherited.items() if default and option not in own(table)}


def removing(table: str, options: Mapping[str, str]) -> list[str]:
    return [f"ALTER TABLE {table} SET OPTIONS({', '.join(f'{name}=NULL' for name in options)})"] if options else []

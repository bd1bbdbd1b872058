"""The expiry that a new table inherits from its dataset, and the rows that a partition expiry removes."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from .errors import Json


def inherited(options: Json, dataset: Json, created: int) -> Json:
    """A default partition expiry, where it applies, takes the place of the default table expiry."""
    if "timePartitioning" in options and (default := dataset.get("defaultPartitionExpirationMs")):
        return options | {"timePartitioning": {"expirationMs": str(default)} | options["timePartitioning"]}
    if default := dataset.get("defaultTableExpirationMs"):
        return {"expirationTime": str(created + int(default))} | options
    return options


def expired(data: pa.Table, options: Json) -> pa.ChunkedArray | None:
    """For each row, whether its partition ended longer ago than the table keeps one. None if it keeps all."""
    partitioning = options.get("timePartitioning") or {}
    if not partitioning.get("expirationMs") or not partitioning.get("field"):
        return None
    name = next(name for name in data.column_names if name.lower() == partitioning["field"].lower())
    limit = datetime.now(UTC).replace(tzinfo=None) - timedelta(milliseconds=int(partitioning["expirationMs"]))
    oldest = pc.floor_temporal(pa.scalar(limit), unit=partitioning.get("type", "DAY").lower())
    return pc.less(data[name].cast(pa.timestamp("us")), oldest).fill_null(False)

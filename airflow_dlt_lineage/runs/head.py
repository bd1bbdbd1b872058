"""A pipeline's head: one row in the dataset, whose version changes whenever a batch is published or set aside."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from airflow_dlt_lineage.runs.store import FORMAT_VERSION, check_version

COLUMNS: dict[str, type] = {
    "pipeline_name": str,
    "format_version": int,
    "version": str,
    "sequence": int,
    "created_at": datetime,
    "schemas": str,
    "notes": str,
}


def _random() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Head:
    created_at: datetime
    #: Random, so that a restored dataset never comes to a version that it had before.
    version: str = field(default_factory=_random)
    #: Counts the versions. It puts the records of runs in order.
    sequence: int = 0
    #: By name: the ``hash`` of the published schema, and the time of the newest stored version that it has ``seen``.
    schemas: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)

    def next(self, schemas: Mapping[str, dict[str, str]], notes: Mapping[str, Any]) -> "Head":
        changed: dict[str, Any] = {"schemas": {**self.schemas, **schemas}, "notes": {**self.notes, **notes}}
        return replace(self, version=_random(), sequence=self.sequence + 1, **changed)

    def to_row(self, pipeline_name: str) -> dict[str, Any]:
        texts = json.dumps(self.schemas), json.dumps(self.notes)
        values = (pipeline_name, FORMAT_VERSION, self.version, self.sequence, self.created_at, *texts)
        return dict(zip(COLUMNS, values, strict=True))

    @classmethod
    def from_row(cls, row: Mapping[str, Any], where: object) -> "Head":
        check_version(dict(row), where)
        schemas, notes = (dict(json.loads(row[name])) for name in ("schemas", "notes"))
        return cls(row["created_at"], row["version"], row["sequence"], schemas, notes)

"""Writes each statement that ran to a file, with the tables that it found, for a stricter judge to read."""

import json
from pathlib import Path

from ..errors import Json
from .context import Context


def write(path: Path, context: Context, sql: str, labels: Json) -> None:
    record = {
        "sql": sql,
        "labels": labels,
        "parameters": {parameter["name"]: parameter["parameterType"] for parameter in context.parameters},
        "variables": {name: value.fields[0] for name, value in context.session.variables.items()},
        "tables": {".".join(ref): table.fields for ref, table in context.seen.items()},
    }
    with path.open("a") as file:
        print(json.dumps(record), file=file)

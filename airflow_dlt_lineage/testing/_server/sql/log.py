"""Writes each statement that ran to a file, with the tables that it found, for a stricter judge to read."""

import json
import re
from contextlib import suppress
from pathlib import Path

from ..errors import ApiError, Json
from .context import Context


def write(path: Path, context: Context, sql: str, labels: Json) -> None:
    for source in re.findall(r"\b(?:LIKE|CLONE|COPY)\s+(`[`\w.-]+`)", sql):  # IF NOT EXISTS may not have looked at it
        with suppress(ApiError):
            context.find(context.ref(source.replace("`", "").split(".")))
    record = {
        "sql": sql,
        "labels": labels,
        "parameters": {parameter["name"]: parameter["parameterType"] for parameter in context.parameters},
        "variables": {name: value.fields[0] for name, value in context.session.variables.items()},
        "tables": {".".join(ref): table.fields for ref, table in context.seen.items()},
    }
    with path.open("a") as file:
        print(json.dumps(record), file=file)

"""``history``: the heals and refusals that a dataset has recorded."""

from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC
from typing import Any

from airflow_dlt_lineage.cli.result import Exit, Result, count
from airflow_dlt_lineage.healing.history import TABLE, read_history
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.offline.dataset import open_dataset

_OF_A_COLUMN = ("table_name", "column_name", "detail", "statements", "rows_backfilled", "orphans", "bytes_billed")


def history(args: Namespace) -> Result:
    with open_dataset(args.dataset, args.destination, args.pipeline, HealPolicy()) as dataset:
        table = dataset.find(TABLE)
        events = _events(read_history(dataset.target.warehouse, table.ref) if table else [])
        is_dlts = bool(table or dataset.find("_dlt_version"))
    if args.table:
        events = [event for event in events if any(_is_on(row["table_name"], args.table) for row in event["columns"])]
    shown = events[: args.limit or None]
    lines = [line for event in shown for line in _lines(event, with_sql=args.sql)]
    if len(shown) < len(events):
        lines.append(f"And {count(len(events) - len(shown), 'older event')}: --limit 0 shows all.")
    if not events:
        doubt = "" if is_dlts else " dlt has not loaded into a dataset of that name either: check it."
        lines = [f"Nothing is recorded{f' for {args.table}' * bool(args.table)} in {args.dataset}.{doubt}"]
    return Result(Exit.OK, lines, {"dataset": args.dataset, "total": len(events), "events": shown})


def _events(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    events: dict[str, dict[str, Any]] = {}
    for row in rows:
        when = row["recorded_at"]
        shared = {name: value for name, value in row.items() if name not in (*_OF_A_COLUMN, "format_version")}
        shared["recorded_at"] = (when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)).isoformat()
        event = events.setdefault(row["event_id"], shared | {"columns": []})
        event["columns"].append({name: row[name] for name in _OF_A_COLUMN})
    return list(events.values())


def _is_on(recorded: str | None, table: str) -> bool:
    names = ((recorded or "").casefold(), (recorded or "").casefold().rpartition(".")[2])
    return any(name == table.casefold() or name.startswith(f"{table.casefold()}__") for name in names)


def _lines(event: dict[str, Any], *, with_sql: bool) -> Iterator[str]:
    labels = {"pipeline_name": "pipeline", "dag_id": "DAG", "task_id": "task", "run_id": "run", "try_number": "try"}
    who = ", ".join(f"{label} {event[name]}" for name, label in labels.items() if event[name])
    yield f"{event['recorded_at'][:19].replace('T', ' ')} UTC  {event['outcome']}  {who}".rstrip()
    if event["error"]:
        yield f"  Cause: {event['error']}"
    for row in event["columns"]:
        place, detail = ".".join(filter(None, (row["table_name"], row["column_name"]))), row["detail"] or ""
        for line in detail.splitlines():
            yield f"  {line}" if not place or line.startswith(row["table_name"] or place) else f"  {place}: {line}"
        if row["rows_backfilled"] is not None:
            yield f"  {row['table_name']}: filled {count(row['rows_backfilled'], 'row')}"
        if with_sql and row["statements"]:
            yield from (f"    {line}" for line in f"{row['statements']};".splitlines())
    yield ""

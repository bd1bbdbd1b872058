"""A heal that a command made, for a person and as JSON."""

from dataclasses import asdict
from typing import Any

from airflow_dlt_lineage.cli.result import count, statements
from airflow_dlt_lineage.model.results import Heal


def heal_lines(heal: Heal) -> list[str]:
    return [
        "Ran:",
        *statements(heal.sql),
        *(f"Filled {count(filled.rows, 'row')} of {filled.table}." for filled in heal.filled),
        *(f"Kept {b.name} for {count(b.days, 'day')}. To put it back: {b.restore_sql};" for b in heal.backups),
        *(f"Warning: {warning}" for warning in heal.warnings),
    ]


def heal_data(heal: Heal) -> dict[str, Any]:
    names = ("trigger", "sql", "warnings", "rows_backfilled", "orphans", "bytes_billed", "job_ids")
    return {
        "changes": heal.plan.to_dict()["changes"],
        "backups": list(map(asdict, heal.backups)),
        **{name: getattr(heal, name) for name in names},
    }

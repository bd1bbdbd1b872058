"""The options that set a ``HealPolicy``."""

from argparse import ArgumentParser
from typing import Any

from airflow_dlt_lineage.cli.values import a_name, whole_number


def policy_options(command: ArgumentParser) -> None:
    for option, what in (("relax", "may hold NULL though it is declared NOT NULL"), ("protect", "is never altered")):
        command.add_argument(
            f"--{option}-column",
            dest=f"{option}_columns",
            action="append",
            type=a_name,
            metavar="TABLE.COLUMN",
            help=f"a column that {what}; * is a wildcard",
        )
    command.add_argument(
        "--recreate-tables", action="store_true", default=None, help="create a dropped table again, empty"
    )
    limit_options(command)


def limit_options(command: ArgumentParser) -> None:
    command.add_argument("--max-backfill-bytes", type=whole_number, metavar="N", help="limit on cost (default: 1 TiB)")
    command.add_argument(
        "--max-wait-seconds", type=whole_number, metavar="N", help="for locks and rate limits (default: 1800)"
    )


def policy_settings(args: Any) -> dict[str, Any]:
    """The arguments of ``HealPolicy`` that were given as options."""
    names = ("relax_columns", "protect_columns", "recreate_tables", "max_backfill_bytes", "max_wait_seconds")
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}

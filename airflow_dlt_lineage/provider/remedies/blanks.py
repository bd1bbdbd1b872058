"""Puts a chosen value where a remedy leaves a blank. This is for people to read: a task plans its own SQL."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow_dlt_lineage.model.refusal import BLANK, Remedy
from airflow_dlt_lineage.model.schema import DataType
from airflow_dlt_lineage.model.values import as_text


def sql_with(sql: Sequence[str], takes: Mapping[str, Any] | None, value: Any) -> list[str]:
    """Raises ``ValueError`` for a value that the column cannot hold."""
    if takes is None:
        return list(sql)
    kind = DataType(**takes["type"])
    if (text := as_text(value, kind)) is None:
        raise ValueError(f"{kind.sql} cannot hold {value!r} exactly")
    return [statement.replace(BLANK, text.translate(str.maketrans(takes["escapes"]))) for statement in sql]


def settings_with(policy: Mapping[str, Any], value: Any) -> dict[str, Any]:
    """``policy`` is a remedy's."""
    return {name: dict.fromkeys(given, value) if name == "fill_columns" else given for name, given in policy.items()}


def describe_choice(conf: Mapping[str, Any], value: Any, cause: str, remedy: Remedy) -> dict[str, Any]:
    """As a report has it, less who chose and when. An action has no ``line`` for the DAG."""
    arguments = ", ".join(f"{name}={given!r}" for name, given in settings_with(remedy.policy, value).items())
    return {
        "name": remedy.name,
        "column": conf.get("column"),
        "value": value,
        "cause": cause,
        "sql": sql_with(remedy.sql, remedy.takes, value),
        "loses": remedy.loses,
        "line": f"policy=HealPolicy({arguments})" if arguments else None,
    }

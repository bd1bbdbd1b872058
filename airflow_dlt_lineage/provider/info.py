"""What Airflow's provider discovery reads."""

from typing import Any

from airflow_dlt_lineage import __version__


def _option(description: str, kind: str, default: str | None, example: str | None = None) -> dict[str, Any]:
    return {"description": description, "version_added": "0.1.0", "type": kind, "example": example, "default": default}


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-dlt-lineage",
        "name": "dlt lineage",
        "description": "Heals schema errors in dlt loads instead of retrying them.",
        "versions": [__version__],
        "task-decorators": [{"name": "dlt_heal", "class-name": f"{__package__}.decorator.dlt_heal_task"}],
        "extra-links": [f"{__package__}.links.BigQueryTableLink", f"{__package__}.links.BigQueryJobLink"],
        "config": {
            "dlt_lineage": {
                "description": "Defaults for the operators of airflow-dlt-lineage.",
                "options": {
                    "package_store": _option(
                        "Where load packages are kept, so that a try on another worker can finish them.",
                        "string",
                        None,
                        "gs://my-bucket/dlt-packages",
                    ),
                    "list_variables": _option(
                        "List the Variables once a task and ask only for those that exist. Turn it off when the API "
                        "server has a secrets backend that the workers' configuration does not name.",
                        "boolean",
                        "True",
                    ),
                },
            }
        },
    }

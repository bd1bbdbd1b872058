"""Puts the page into Airflow 3's UI. Airflow 2 ignores these attributes."""

from typing import Any

from airflow_dlt_lineage.provider import compat

_NAME = "Schema heals"
# Addresses are relative, so that they hold when Airflow is served under a path.
_PATH = "schema-heals"
_TOO_OLD = "The Schema heals page needs Airflow 3.2 or newer. Each task's log and XCom hold the same report."


async def _app(scope: Any, receive: Any, send: Any) -> None:
    """Every Airflow process loads plugins, and only the API server needs what this imports."""
    if compat.CAN_SHOW_PAGE:
        from airflow_dlt_lineage.provider.ui.app import app

        await app(scope, receive, send)
    else:
        from starlette.responses import PlainTextResponse

        await PlainTextResponse(_TOO_OLD, 501)(scope, receive, send)


class SchemaHealsPlugin(compat.AirflowPlugin):
    name = "schema_heals"
    fastapi_apps = [{"name": _NAME, "app": _app, "url_prefix": f"/{_PATH}"}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {"name": _NAME, "destination": "nav", "category": "browse", "url_route": "heals", "href": f"{_PATH}/"},
        {
            "name": _NAME,
            "destination": "task_instance",
            "url_route": "task-heals",
            "href": f"{_PATH}/task?dag_id={{DAG_ID}}&run_id={{RUN_ID}}&task_id={{TASK_ID}}&map_index={{MAP_INDEX}}",
        },
    ]

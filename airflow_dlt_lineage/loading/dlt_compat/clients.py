"""Which warehouse one of dlt's clients is for. dlt has one destination type for all that SQLAlchemy reaches."""

from typing import Any


def warehouse_name(client: Any) -> str:
    """For MySQL it asks the server, since others use the same dialect."""
    if _speaks_mysql(client):
        from airflow_dlt_lineage.loading.dlt_compat import mysql_client

        if mysql_client.is_supported(client):
            return "mysql"
    return str(client.config.destination_type)


def adapted(client: Any) -> Any:
    """The same client, which now gives its DDL, its types and its merges as SQL text."""
    if _speaks_mysql(client):
        from airflow_dlt_lineage.loading.dlt_compat import mysql_client

        mysql_client.adapt(client)
    return client


def _speaks_mysql(client: Any) -> bool:
    return bool(client.config.destination_type == "sqlalchemy" and client.config.get_backend_name() == "mysql")

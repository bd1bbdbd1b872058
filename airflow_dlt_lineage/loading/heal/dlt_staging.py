"""Keeps plain ``pipeline.run`` working after a heal or a refresh. We do not use dlt's shared staging tables."""

import logging
from collections.abc import Collection
from dataclasses import replace

from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import table_ref
from airflow_dlt_lineage.model.schema import TableRef
from airflow_dlt_lineage.warehouses.base import Warehouse

log = logging.getLogger(__name__)


def drop_copies(warehouse: Warehouse, package: Package, tables: Collection[TableRef]) -> None:
    """dlt would meet the same error there. With no record of a schema, it makes them again. Never raises."""
    versions = table_ref(package.client, package.schema.version_table_name, staging=True)
    try:
        if copies := sorted(warehouse.describe(replace(versions, name=table.name) for table in tables)):
            if warehouse.describe([versions]):
                warehouse.execute(f"DELETE FROM {warehouse.table(versions)} WHERE 1 = 1")
            for copy in copies:
                warehouse.drop_table(copy)
    except Exception as error:
        log.warning(
            "Could not drop dlt's copies of the changed tables in %s (%s). Drop that dataset before you go back to "
            "plain pipeline.run.",
            versions.dataset,
            type(error).__name__,
        )

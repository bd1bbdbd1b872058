"""The changes that a heal can make. Each kind is one file with its SQL, its check, its prose and its stored form."""

from airflow_dlt_lineage.model.changes.add_column import AddColumn
from airflow_dlt_lineage.model.changes.amend_request import AmendRequest
from airflow_dlt_lineage.model.changes.backfill import Backfill, Lookup
from airflow_dlt_lineage.model.changes.backup import Backup
from airflow_dlt_lineage.model.changes.base import Change, Stage
from airflow_dlt_lineage.model.changes.convert import Convert
from airflow_dlt_lineage.model.changes.create_table import CreateTable
from airflow_dlt_lineage.model.changes.drop_not_null import DropNotNull
from airflow_dlt_lineage.model.changes.fill import Fill
from airflow_dlt_lineage.model.changes.rename import Rename
from airflow_dlt_lineage.model.changes.widen import Widen

#: Within a stage, a table's changes are made in this order.
KINDS: tuple[type[Change], ...] = (
    Backup,
    Convert,
    Widen,
    CreateTable,
    AddColumn,
    DropNotNull,
    Rename,
    Fill,
    Backfill,
    AmendRequest,
)

__all__ = [
    "KINDS",
    "AddColumn",
    "AmendRequest",
    "Backfill",
    "Backup",
    "Change",
    "Convert",
    "CreateTable",
    "DropNotNull",
    "Fill",
    "Lookup",
    "Rename",
    "Stage",
    "Widen",
]

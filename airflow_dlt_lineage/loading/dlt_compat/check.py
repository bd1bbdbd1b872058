"""Fails a run at its start if dlt has moved a private name that we wrap. Wrapping nothing would lose a guarantee."""

from functools import cache
from inspect import signature

import dlt
from dlt.common.data_writers.buffered import BufferedDataWriter
from dlt.common.storages import LiveSchemaStorage, LoadStorage, PackageStorage
from dlt.common.storages.data_item_storage import DataItemStorage
from dlt.destinations.job_client_impl import SqlJobClientBase
from dlt.destinations.sql_client import SqlClientBase
from dlt.extract.extract import Extract
from dlt.extract.extractors import Extractor
from dlt.extract.incremental import Incremental
from dlt.extract.items_transform import LimitItem
from dlt.load import Load

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.refusal import Refusal

#: Each name, followed by the parameters that we pass or read by name.
_USED: dict[type, list[str]] = {
    dlt.Pipeline: [
        "__init__ pipeline_salt import_schema_path export_schema_path must_attach_to_local_pipeline config refresh",
        "_extract_source extract source refresh load_package_state_update",
        "_bump_version_and_extract_state state extract_state extract schema",
        "_normalize_storage_config",
        "_load_storage_config",
        "_get_destination_clients schema",
        "_get_destination_capabilities",
        "_maybe_destination_capabilities",
        "_set_destinations destination destination_credentials staging",
        "_set_dataset_name",
        "_state_to_props",
        "_get_state",
        "_save_state",
    ],
    BufferedDataWriter: ["_flush_items"],
    DataItemStorage: ["get_active_writer load_id schema_name table_name"],
    Extract: ["_extract_single_source load_id source max_parallel_items workers"],
    Extractor: ["write_items resource items meta", "_write_item table_name resource_name", "_import_item table_name"],
    Incremental: ["bind pipe", "_get_transform items"],
    dlt.Schema: ["_infer_hint", "update_table merge_compound_props"],
    LimitItem: ["__init__ max_items max_time count_rows", "bind pipe"],
    Load: ["RUNNING"],
    LoadStorage: ["STORAGE_VERSION"],
    LiveSchemaStorage: ["set_live_schema", "_save_schema"],
    PackageStorage: ["RESTORE_FOLDER", "save_pending_transition", "is_empty_package", "create_package"],
    SqlJobClientBase: [
        "_build_schema_update_sql",
        "_get_table_update_sql",
        "_update_schema_in_storage",
        "complete_load",
        "create_table_chain_completed_followup_jobs",
        "drop_tables",
        "initialize_storage",
        "prepare_load_table",
        "update_stored_schema",
    ],
    SqlClientBase: ["make_qualified_table_name_path quote casefold dataset_name", "is_staging_dataset_active"],
}

#: What ``Pipeline.__init__`` sets.
_SET_ON_A_PIPELINE = (
    "_destination",
    "_pipeline_storage",
    "_schema_storage",
    "_schema_storage_config",
    "_state_restored",
    "_trace",
)


@cache
def require_known_dlt() -> None:
    moved = [
        f"{owner.__name__}.{use.split()[0]}" for owner, uses in _USED.items() for use in uses if _moved(owner, use)
    ]
    moved += [f"Pipeline.{name}" for name in _SET_ON_A_PIPELINE if name not in dlt.Pipeline.__init__.__code__.co_names]
    if moved:
        cause = (
            f"dlt {dlt.__version__} has changed {', '.join(moved)}, so loading exactly once cannot be promised. "
            "Nothing was loaded."
        )
        way_out = "Install a version of dlt that airflow-dlt-lineage allows, or upgrade airflow-dlt-lineage."
        raise UnhealableError(Refusal(cause, way_out, code="unknown_dlt"))


def _moved(owner: type, use: str) -> bool:
    name, *parameters = use.split()
    found = getattr(owner, name, None)
    return found is None or bool(parameters and set(parameters) - set(signature(found).parameters))

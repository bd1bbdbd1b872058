"""The stage is ours, so its rows are written in the fastest format that stores the values which dlt's default would."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from dlt import Pipeline
from dlt.common.pipeline import NormalizeInfo
from dlt.common.storages import FileStorage
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.healing.healer import is_interrupt
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.dlt_compat import file_formats, working_dir
from airflow_dlt_lineage.loading.dlt_compat.working_dir import EXTRACTED, NEW
from airflow_dlt_lineage.loading.files.oversized import oversized_columns
from airflow_dlt_lineage.loading.files.repeated_keys import may_repeat_a_key

#: Of extracted files, which are compressed. Below this, importing pyarrow costs more than it saves.
LEAST_BYTES = 50_000


def normalize_in_bulk(pipeline: Pipeline, file_format: str | None) -> NormalizeInfo | None:
    """dlt's ``NormalizeInfo``, or ``None`` if the packages are left for the default format.

    A format that the user has named still wins. Parquet raises for a value that its column cannot hold. The default
    format then takes over, so that such a value is healed, kept as a bad row or refused as in a small load.
    """
    files = list(working_dir.folder_of(pipeline).glob(f"{EXTRACTED}/*/{NEW}/*.typed-jsonl*"))
    if not file_format or sum(path.stat().st_size for path in files) < LEAST_BYTES:
        return None
    if pipeline.staging or _cuts_times(pipeline) or any(map(_has_nul, files)) or _repeats_a_key(pipeline):
        return None
    try:
        with file_formats.preferring(pipeline, file_format):
            return pipeline.normalize()
    except PipelineStepFailed as error:
        if is_interrupt(error.exception):
            raise error.exception from None
        return None


def beyond_parquet(pipeline: Pipeline, load_id: str, among: Collection[str] | None = None) -> set[str]:
    """The root tables of dicts with a value that Parquet cannot write. In another format it would reach the stage."""
    schema = pipeline.get_load_package_info(load_id).schema
    files = working_dir.folder_of(pipeline).glob(f"{EXTRACTED}/{load_id}/{NEW}/*.typed-jsonl*")
    by_table: dict[str, list[Path]] = {}
    for path in files:
        by_table.setdefault(path.name.partition(".")[0], []).append(path)
    return {
        root
        for root, paths in by_table.items()
        # BigQuery would detect other types in another format.
        if root in schema.tables and not schema.tables[root].get("x-bigquery-autodetect-schema")
        if among is None or root in among
        if any(oversized_columns(pipeline, load_id, root)) and not any(map(_has_nul, paths))
    }


def cut_by_parquet(pipeline: Pipeline) -> set[str]:
    """As ``beyond_parquet``, of the tables that are bound for Parquet and whose times it would cut with no error."""
    found, folder = set[str](), working_dir.folder_of(pipeline)
    for load_id in working_dir.load_ids(folder, EXTRACTED) if _cuts_times(pipeline) else ():
        schema = working_dir.packages_in(folder, EXTRACTED).load_schema(load_id)
        roots = {schemas.root_of(schema, name) for name, table in schema.tables.items() if _has_coarse_times(table)}
        named = {root for root in roots if pipeline.staging or schema.tables[root].get("file_format") == "parquet"}
        found |= beyond_parquet(pipeline, load_id, named)
    return found


def _has_nul(path: Path) -> bool:
    """dlt's INSERT statements leave that character out, and Parquet would keep it."""
    with FileStorage.open_zipsafe_ro(str(path), "rb") as lines:
        return any(rb"\u0000" in line for line in lines)


def _repeats_a_key(pipeline: Pipeline) -> bool:
    """Which of such rows dlt's merge keeps depends on the order in which its files arrive, and so on their format."""
    folder = working_dir.folder_of(pipeline)
    packages, load_ids = working_dir.packages_in(folder, EXTRACTED), working_dir.load_ids(folder, EXTRACTED)
    return any(may_repeat_a_key(packages.load_schema(load_id), folder / EXTRACTED / load_id) for load_id in load_ids)


def _cuts_times(pipeline: Pipeline) -> bool:
    """Parquet silently cuts a time to its column's precision."""
    return any(_has_coarse_times(table) for schema in pipeline.schemas.values() for table in schema.tables.values())


def _has_coarse_times(table: Any) -> bool:
    columns = table["columns"].values()
    return any(c.get("data_type") in ("timestamp", "time") and c.get("precision") not in (None, 6) for c in columns)

"""Brings a working directory's schemas up to date with what other workers have loaded since.

dlt restores schemas only when the pipeline's state has changed. A worker that has not seen a nested table would
merge without deleting that table's old rows.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from dlt import Pipeline, Schema

from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.target import Target

_NEVER = datetime.fromtimestamp(0, UTC)
_MOST_SCHEMAS = 10


def catch_up(run: RunContext, downloaded: set[str]) -> set[str]:
    """Returns the hashes of schemas that are known to be the destination's. ``downloaded`` came from it just now."""
    pipeline, target, known = run.pipeline, run.target, set(downloaded)
    last_loads = {} if run.carrier.last_loaded_elsewhere() else {i.schema.name: i for i in _last_loads(pipeline)}
    for name in pipeline.schema_names if target.can_heal else ():
        schema, last = pipeline.schemas[name], last_loads.get(name)
        if schema.stored_version_hash not in downloaded and not _update(pipeline, target, schema, last) and last:
            known.add(last.schema.stored_version_hash)
    return known


def _last_loads(pipeline: Pipeline) -> Iterator[Any]:
    """The last package of each schema that this working directory loaded."""
    wanted = set(pipeline.schema_names)
    for load_id in islice(reversed(pipeline.list_completed_load_packages()), 2 * len(wanted) + 2):
        info = pipeline.get_load_package_info(load_id)
        if info.state == "loaded" and info.schema.name in wanted:
            wanted.remove(info.schema.name)
            yield info
        if not wanted:
            return


def _update(pipeline: Pipeline, target: Target, schema: Schema, last_load: Any) -> bool:
    """Says whether the destination has had another schema since ``last_load``."""
    since = last_load.completed_at if last_load else _NEVER
    ledger = Ledger(target.warehouse, internals.client_like(pipeline, target.client, schema))
    stored = ledger.stored_if_changed(since)
    newer = [s for version, at in stored[-_MOST_SCHEMAS:] if at > since and (s := ledger.schema(version))]
    if not newer:
        return False
    # A refresh drops tables, and every stored schema that knew them.
    if last_load and last_load.schema.stored_version_hash not in dict(stored):
        schema = newer[-1]
    else:
        for other in newer:
            _adopt(schema, other)
    pipeline.schemas.save_schema(schema)
    return True


def _adopt(schema: Schema, other: Schema) -> None:
    """Add the tables and columns that only ``other`` has. Hints that we have stay ours."""
    roots = [name for name, table in other.tables.items() if not table.get("parent")]
    for names in schemas.chain_tables(other, roots).values():
        for name in names:
            if name not in schema.tables:
                schema.update_table(other.tables[name], normalize_identifiers=False)
                continue
            ours = schema.tables[name]
            for column, hints in other.tables[name]["columns"].items():
                if "data_type" not in ours["columns"].get(column, {}):
                    ours["columns"][column] = {**hints, **ours["columns"].get(column, {})}
            if "x-normalizer" in other.tables[name]:
                ours["x-normalizer"] = other.tables[name]["x-normalizer"]
    schema.update_normalizers()

"""Brings a worker's state and schemas to where the pipeline's last load left them, on whichever worker.

dlt restores the newest schema of a name, which may be another pipeline's, and only when the state has changed. A
worker that has not seen a nested table would merge without deleting that table's old rows.
"""

from collections.abc import Collection
from datetime import UTC
from functools import cached_property

from dlt import Schema

from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import internals, stored_state, working_dir
from airflow_dlt_lineage.loading.dlt_tables import Ledger
from airflow_dlt_lineage.loading.resume.worker_folder import Stamp
from airflow_dlt_lineage.loading.target import column_name, table_ref

_MOST_SCHEMAS = 10


def catch_up(run: RunContext) -> dict[str, str]:
    """Gives ``Origin.versions_seen``."""
    pipeline, journal, folder = run.pipeline, run.journal, run.folder
    if not run.target.can_heal:
        stored_state.restore(pipeline, force=folder.stamp.journal_id is not None and folder.stamp.head is None)
        return {}
    # dlt forgets old cursors only when the dataset is absent, and the journal has made it by now.
    if folder.stamp.journal_id:
        is_of_another_dataset = folder.stamp.journal_id != journal.id
    else:
        is_of_another_dataset = journal.began_empty and not pipeline.first_run
    if is_of_another_dataset and stored_state.is_restored(pipeline):
        folder.reset(Stamp(journal.id, run.place))
    is_current = folder.stamp.head == journal.head and folder.stamp.journal_id == journal.id
    working_dir.save_live_schemas(pipeline)
    had = {
        name: pipeline.schemas[name].clone()
        for name in journal.schemas
        if not is_current and pipeline.schemas.has_schema(name)
    }
    has_run_here = folder.stamp.journal_id is not None or folder.stamp.is_damaged
    stored_state.restore(pipeline, journal.schemas, force=not is_current and (has_run_here or journal.revision > 0))
    names = sorted({*pipeline.schema_names, *journal.schemas})
    return {name: _StoredVersions(run, name).catch_up(had.get(name), is_current=is_current) for name in names}


class _StoredVersions:
    """Of the schemas of one name."""

    def __init__(self, run: RunContext, name: str) -> None:
        self._run = run
        self._local = internals.schema_named(run.pipeline, name)
        self._client = internals.client_like(run.pipeline, run.target.client, self._local)
        self._ledger = Ledger(run.target.warehouse, self._client)
        self._noted = run.journal.schemas.get(name, {})

    def catch_up(self, had: Schema | None, *, is_current: bool) -> str:
        """``had`` is the worker's schema from before dlt restored any. Returns the time of the newest version."""
        times, ours = self._times(), self._noted.get("hash")
        if not times:
            return ""
        schema = self._local if is_current or not ours else self._last_loaded(ours, had, times)
        before = schema.version_hash
        since = self._noted.get("seen") or times.get(ours or schema.stored_version_hash, "")
        is_gone = ours is not None and ours not in times
        known = {ours} if is_gone else {ours, schema.stored_version_hash, *schema.previous_hashes}
        newer = [version for version, at in times.items() if (at > since or is_gone) and version not in known]
        others = list(filter(None, map(self._ledger.schema, newer[-_MOST_SCHEMAS:])))
        if is_gone and others:  # a refresh drops tables, and every stored schema that knew them
            self._forget_refreshed(schema, others[-1])
        for other in others:
            self._adopt(schema, other, descends=schema.stored_version_hash in other.previous_hashes or is_gone)
        if schema is not self._local or schema.version_hash != before:
            schema.update_normalizers()
            self._run.pipeline.schemas.save_schema(schema, link_import_schema=False)
        if ours and not newer:
            self._run.repairs.known_hashes.add(ours)
        return max(times.values())

    def _times(self) -> dict[str, str]:
        """When each version was stored, by its hash, oldest first. On BigQuery this takes no query job."""
        columns = [column_name(self._client, name) for name in ("inserted_at", "version_hash", "schema_name")]
        rows = self._run.target.warehouse.read_table(table_ref(self._client, self._local.version_table_name), columns)
        times = (
            (at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC), h) for at, h, name in rows if name == self._local.name
        )
        return {version: at.isoformat(timespec="microseconds") for at, version in sorted(times)}

    def _last_loaded(self, version: str, had: Schema | None, stored: Collection[str]) -> Schema:
        if had and self._follows(had, version, stored):
            return self._local if had.stored_version_hash == self._local.stored_version_hash else had
        if self._local.stored_version_hash == version:
            return self._local
        if schema := self._ledger.schema(version) or had:
            return schema
        schema = self._local.clone()
        _drop(schema, [root for root in _roots(schema) if self._writer_of(root) == "another"])
        return schema

    def _follows(self, had: Schema, version: str, stored: Collection[str]) -> bool:
        """Whether ``had`` is that version or a later one.

        Hashes alone can mislead: after a refresh, a schema can come back to the hash that it had earlier.
        """
        if version not in had.previous_hashes or had.stored_version_hash == version:
            return had.stored_version_hash == version
        if not (loaded := self._ledger.schema(version)):
            return True
        known, needed = (set(schema.data_table_names(seen_data_only=True)) for schema in (had, loaded))
        return known == needed or (known > needed and had.stored_version_hash in stored)

    def _forget_refreshed(self, schema: Schema, newest: Schema) -> None:
        refs = {root: table_ref(self._client, root) for root in _roots(schema)}
        live = self._run.target.warehouse.inspect(refs.values())
        stale = {root for root, ref in refs.items() if root in newest.tables or ref not in live}
        _drop(schema, stale)

    def _adopt(self, schema: Schema, other: Schema, *, descends: bool) -> None:
        """Adds what only ``other`` has, but not other pipelines' tables, which ``drop_sources`` would then drop."""
        writers = ("we", "nobody") if descends else ("we",)
        roots = [root for root in _roots(other) if root in schema.tables or self._writer_of(root) in writers]
        for name in (name for names in schemas.chain_tables(other, roots).values() for name in names):
            if name not in schema.tables:
                schema.update_table(other.tables[name], normalize_identifiers=False)
                continue
            ours = schema.tables[name]
            for column, hints in other.tables[name]["columns"].items():
                if "data_type" not in ours["columns"].get(column, {}):  # hints that we have stay ours
                    ours["columns"][column] = {**hints, **ours["columns"].get(column, {})}
            if "x-normalizer" in other.tables[name]:
                ours["x-normalizer"] = other.tables[name]["x-normalizer"]

    def _writer_of(self, root: str) -> str:
        ref = table_ref(self._client, root)
        name = f"{ref.dataset.removeprefix(table_ref(self._run.target.client, '_').dataset)}.{ref.name}"
        pipelines = [pipeline for pipeline, roots in self._writers.items() if name in roots]
        return "we" if self._run.pipeline.pipeline_name in pipelines else "another" if pipelines else "nobody"

    @cached_property
    def _writers(self) -> dict[str, list[str]]:
        return self._run.turn.tables.writers()


def _roots(schema: Schema) -> list[str]:
    return [str(table["name"]) for table in schema.data_tables(seen_data_only=True) if not table.get("parent")]


def _drop(schema: Schema, roots: Collection[str]) -> None:
    names = [
        name for name in schema.data_table_names(include_incomplete=True) if schemas.root_of(schema, name) in roots
    ]
    schema.drop_tables(names)

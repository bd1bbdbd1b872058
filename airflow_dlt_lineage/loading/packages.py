"""A normalized load package on disk."""

import json
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from dlt import Pipeline, Schema
from dlt.common.storages.load_package import ParsedLoadJobFileName

from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.dlt_compat import internals, working_dir
from airflow_dlt_lineage.loading.dlt_compat.working_dir import COMPLETED, NEW, STARTED
from airflow_dlt_lineage.loading.target import Target, table_ref
from airflow_dlt_lineage.model.schema import Chain, TableRef, Write


@dataclass
class DataFile:
    """A file of rows, and the reference job that loads it from a staging bucket, once there is one."""

    path: Path
    name: ParsedLoadJobFileName
    references: list[Path] = field(default_factory=list)

    @property
    def key(self) -> str:
        return f"{self.name.table_name}.{self.name.file_id}"

    @property
    def retry_count(self) -> int:
        return max(_parse(path).retry_count for path in (self.path, *self.references))

    @property
    def was_started(self) -> bool:
        return self.retry_count > 0 or self.path.parent.name != NEW


class Package:
    def __init__(self, pipeline: Pipeline, target: Target, load_id: str) -> None:
        self._pipeline = pipeline
        self._target = target
        info = pipeline.get_load_package_info(load_id)
        self.load_id = load_id
        self.path = Path(info.package_path)
        self.schema: Schema = info.schema
        self.dropped = set(info.dropped_tables or ())
        self.truncated = set(info.truncated_tables or ())
        self.uses_bucket = pipeline.staging is not None

    @cached_property
    def client(self) -> Any:
        return internals.client_like(self._pipeline, self._target.client, self.schema)

    def ref(self, table_name: str) -> TableRef:
        return table_ref(self.client, table_name)

    @cached_property
    def dataset_suffix(self) -> str:
        """With a dataset for each source, what follows the pipeline's dataset name."""
        return self.ref("_").dataset.removeprefix(table_ref(self._target.client, "_").dataset)

    def root_name(self, root: str) -> str:
        """How the journal names a root table."""
        return f"{self.dataset_suffix}.{self.ref(root).name}"

    @cached_property
    def tables(self) -> dict[str, list[str]]:
        """By root, the tables of each chain that the package has files for. dlt's own tables are left out."""
        roots = {self.root_of(file) for file in self.files()} - set(self.schema.dlt_table_names())
        return schemas.chain_tables(self.schema, sorted(roots))

    @cached_property
    def chains(self) -> dict[str, Chain]:
        return self._read_chains(self.tables, {file.name.table_name for file in self.files()})

    def chain_of(self, file: DataFile) -> Chain:
        """Also for the file that carries dlt's state."""
        root = self.root_of(file)
        return self.chains.get(root) or self._read_chains({root: [root]}, [root])[root]

    def _read_chains(self, tables: dict[str, list[str]], with_jobs: Collection[str]) -> dict[str, Chain]:
        parse_type = self._target.warehouse_class.parse_type
        return schemas.read_chains(self.client, parse_type, tables, with_jobs, self.dropped | self.truncated)

    def root_of(self, file: DataFile) -> str:
        return schemas.root_of(self.schema, file.name.table_name)

    def is_streamed(self, file: DataFile) -> bool:
        return self.schema.tables[file.name.table_name].get("x-insert-api") == "streaming"

    def edit_schema(self, edit: Callable[[Schema], bool]) -> None:
        """Edit the package's schema and the pipeline's alike. ``edit`` says whether it changed anything."""
        if edit(self.schema):
            internals.save_package_schema(self.path, self.schema)
            self.schema = self._pipeline.get_load_package_info(self.load_id).schema
            for derived in ("client", "chains"):
                self.__dict__.pop(derived, None)
            edit_pipeline_schema(self._pipeline, self.schema.name, edit)

    def jobs(self, *folders: str) -> Iterator[tuple[Path, ParsedLoadJobFileName]]:
        for folder in folders or (NEW, STARTED, COMPLETED):
            for path in sorted((self.path / folder).glob("*")):
                yield path, _parse(path)

    def files(self) -> list[DataFile]:
        jobs = list(self.jobs())
        files = {
            (n.table_name, n.file_id): DataFile(p, n) for p, n in jobs if n.file_format not in ("sql", "reference")
        }
        for path, name in jobs:
            if name.file_format == "reference" and (file := files.get((name.table_name, name.file_id))):
                file.references.append(path)
        return list(files.values())

    def unfinished_roots(self) -> set[str]:
        return {schemas.root_of(self.schema, name.table_name) for _, name in self.jobs(NEW, STARTED)}

    def appends_directly(self, root: str) -> bool:
        """Whether each file stands alone. Other chains are emptied or staged first, so they finish as a whole."""
        chain = self.chains.get(root)
        return chain is None or (chain.write is Write.APPEND and not chain.truncated)

    def holds_back_nested(self, table_name: str) -> bool:
        """Whether the files of a nested table wait for this table's."""
        root = schemas.root_of(self.schema, table_name)
        nested = (name for name in self.tables.get(root, ()) if self.schema.tables[name].get("parent") == table_name)
        return self.appends_directly(root) and any(nested)

    def done(self) -> set[str]:
        """The files that, by this folder's own account, need no more loading."""
        unfinished = self.unfinished_roots()
        return {
            file.key
            for file in self.files()
            if (root := self.root_of(file)) not in unfinished or (self.appends_directly(root) and self._loaded(file))
        }

    def _loaded(self, file: DataFile) -> bool:
        last = file.references[-1] if file.references else file.path
        if last.parent.name == COMPLETED:
            return True
        outcome = working_dir.recorded_outcome(self.path, last.name)
        is_upload = self.uses_bucket and not file.references
        return not is_upload and outcome.exists() and json.loads(outcome.read_text())["state"] == "completed"

    def rewind(self, done: Collection[str]) -> None:
        """Start every other file afresh."""
        working_dir.restart_package(self.path)
        # A refresh lists the tables from before it, and so not a nested one that this package has filled since.
        for root in self.tables.keys() & (self.dropped | self.truncated):
            working_dir.empty_with(self.path, root, [self.schema.tables[name] for name in self.tables[root]])
        files = self.files()
        redone = {self.root_of(file) for file in files if file.key not in done}
        # Files move before follow-ups go, so that a crash in between leaves the chain unfinished.
        for file in files:
            if file.key not in done:
                file.path.replace(self.path / NEW / file.path.name)
            else:
                file.path.replace(self.path / COMPLETED / file.path.name)
        for path, name in list(self.jobs()):
            is_followup = name.file_format in ("sql", "reference")
            if is_followup and (
                path.parent.name != COMPLETED or schemas.root_of(self.schema, name.table_name) in redone
            ):
                path.unlink()
        for outcome in working_dir.recorded_outcome(self.path, "_").parent.glob("*"):
            outcome.unlink()

    def incomplete_tables(self) -> list[str]:
        """Tables that hold part of this load, or were emptied for it."""
        if not working_dir.was_set_up(self.path) and not any(f.was_started for f in self.files()):
            return []
        done, unfinished = self.done(), self.unfinished_roots()
        touched = {self.root_of(file) for file in self.files() if file.key in done}
        touched |= {n.table_name for p, n in self.jobs() if n.file_format == "sql"}
        touched |= {r for r, chain in self.chains.items() if not chain.keeps_rows and not chain.root.staging}
        return [str(t.ref) for r, chain in self.chains.items() if r in unfinished & touched for t in chain.tables]


def tables_with_jobs(info: Any) -> set[str]:
    """From dlt's description of a package, which need not be normalized yet."""
    return {job.job_file_info.table_name for jobs in info.jobs.values() for job in jobs}


def edit_pipeline_schema(pipeline: Pipeline, name: str, edit: Callable[[Schema], bool]) -> None:
    schema = pipeline.schemas[name]
    if edit(schema):
        pipeline.schemas.save_schema(schema)


def _parse(path: Path) -> ParsedLoadJobFileName:
    return ParsedLoadJobFileName.parse(path.name)

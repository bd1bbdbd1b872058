"""Finds out which files of an interrupted package reached the warehouse, and rewinds the others."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.healing.healer import Healer
from airflow_dlt_lineage.loading import files
from airflow_dlt_lineage.loading.packages import STARTED, DataFile, Package
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.advice import SET_ASIDE, TRUST
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.schema import Chain, Role
from airflow_dlt_lineage.recovery.pending import Pending
from airflow_dlt_lineage.warehouses.base import Warehouse

#: dlt raises after this many retries of a job, and an upload that fails leaves no job behind.
_LONGEST_GAP = 5


def job_id(file: DataFile, retry_count: int, package: Package) -> str:
    """The id that dlt gives the BigQuery job that loads a file."""
    name = file.name._replace(retry_count=retry_count)
    return (name.to_reference_file_name() if package.uses_bucket else name.file_name()).replace(".", "_")


def running_merges(warehouse: Warehouse, package: Package) -> list[str]:
    staged = [warehouse.table(c.root.staging) for c in package.chains.values() if c.root.staging]
    since = datetime.fromtimestamp(float(package.load_id) - 3600, UTC)
    queries = warehouse.running_queries(since) if staged else {}
    return [job for job, sql in queries.items() if any(table in sql for table in staged)]


def cancel_running(warehouse: Warehouse, package: Package) -> None:
    started = {(name.table_name, name.file_id) for _, name in package.jobs(STARTED)}
    loading = [f for f in package.files() if (f.name.table_name, f.name.file_id) in started]
    warehouse.cancel_jobs([*(job_id(f, f.retry_count, package) for f in loading), *running_merges(warehouse, package)])


@dataclass
class Resumption:
    warehouse: Warehouse
    healer: Healer
    package: Package
    pending: Pending
    #: The folder may be an older copy of one that went further.
    may_be_stale: bool
    trust: bool

    def __post_init__(self) -> None:
        self.done = self.package.done() | set(self.pending.done.get(self.package.load_id, ()))
        self.retry_counts = dict(self.pending.retries.get(self.package.load_id, {}))

    def investigate(self) -> None:
        package = self.package
        all_files = package.files()
        # A refresh empties its tables again whenever the package starts.
        self.done -= {f.key for f in all_files if package.root_of(f) in package.dropped | package.truncated}
        doubtful = [f for f in all_files if f.key not in self.done and (self.may_be_stale or f.was_started)]
        if not doubtful:
            return
        if self.warehouse.abilities.keeps_jobs:
            self.healer.wait_until("an earlier try's merge to end", lambda: not running_merges(self.warehouse, package))
            with ThreadPoolExecutor(self.warehouse.abilities.concurrency) as pool:
                loaded = [f for f, ran in zip(doubtful, pool.map(self._ask_jobs, doubtful), strict=True) if ran]
            self.done |= {f.key for f in loaded if package.appends_directly(package.root_of(f))}
        by_table: dict[str, list[DataFile]] = {}
        for file in doubtful:
            chain = package.chain_of(file)
            if not chain.repeatable and not self._has_a_job(file, chain):
                by_table.setdefault(file.name.table_name, []).append(file)
        for table_files in by_table.values():
            self.done |= {file.key for file in self._ask_rows(table_files)}

    def rewind(self) -> None:
        self.package.rewind(self.done, self.retry_counts)

    def _has_a_job(self, file: DataFile, chain: Chain) -> bool:
        """Whether a load job of a known id is what writes this file's rows into their final table."""
        by_job = self.warehouse.abilities.keeps_jobs and not chain.root.staging
        return by_job and not self.package.is_streamed(file) and file.name.file_format != "model"

    def _ask_jobs(self, file: DataFile) -> bool:
        """Whether any job loaded the file. Also finds the first retry count that no job has used."""
        reached, succeeded = max(file.retry_count, self.retry_counts.get(file.key, 0)), False
        for retry_count in count():
            if retry_count >= reached + _LONGEST_GAP:
                break
            outcome = self.warehouse.load_job_succeeded(job_id(file, retry_count, self.package))
            if outcome is not None:
                reached, succeeded = max(reached, retry_count + 1), succeeded or outcome
        self.retry_counts[file.key] = reached
        return succeeded

    def _ask_rows(self, doubtful: list[DataFile]) -> Iterator[DataFile]:
        """Those files of one table whose rows are in it. A file is written by one statement, so whole or not at all."""
        warehouse, package, name = self.warehouse, self.package, doubtful[0].name.table_name
        ref, chain = package.ref(name), package.chain_of(doubtful[0])
        live = warehouse.inspect([ref]).get(ref)
        if live is None or not live.has_rows:
            return
        hints = package.schema.tables[package.root_of(doubtful[0])]
        in_part = hints.get("x-insert-api") == "streaming" or any(
            c.get("hard_delete") for c in hints["columns"].values()
        )
        ids = [files.first_row_id(f, package.schema) for f in doubtful]
        if live.column(chain.id_column) and all(ids) and not in_part:
            listed = ", ".join(warehouse.literal(str(value)) for value in ids)
            column = warehouse.quote(chain.id_column)
            where = f"{column} IN ({listed}){warehouse.all_rows(ref)}"
            present = {row[0] for row in warehouse.query(f"SELECT {column} FROM {warehouse.table(ref)} WHERE {where}")}
            yield from (file for file, value in zip(doubtful, ids, strict=True) if value in present)
            return
        extra = self._unexplained_rows(name, chain)
        sizes = [files.count_rows(file) for file in doubtful]
        if extra == 0 or not any(size != 0 for size in sizes):
            return
        if extra is not None and None not in sizes and extra == sum(filter(None, sizes)):
            yield from doubtful
        elif extra is not None and sizes.count(extra) == 1 and sum(sorted(filter(None, sizes))[:2]) > extra:
            yield doubtful[sizes.index(extra)]
        elif not self.trust and (self.pending.parked or extra or any(self._was_cut_off(f, chain) for f in doubtful)):
            cause = f"load {package.load_id} was interrupted, and nothing tells whether its rows reached this table."
            raise UnhealableError(
                Refusal(cause, f"If they did not, {TRUST}. If they did, remove them and {SET_ASIDE}.", str(ref))
            )

    def _was_cut_off(self, file: DataFile, chain: Chain) -> bool:
        started = {name.table_name for _, name in self.package.jobs(STARTED)}
        return file.path.parent.name == STARTED or bool(chain.root.staging and file.name.table_name in started)

    def _unexplained_rows(self, name: str, chain: Chain) -> int | None:
        """Rows that this load added beyond the files known to be done, if they can be counted."""
        warehouse, ref = self.warehouse, self.package.ref(name)
        load_id = chain.root.name_of(Role.LOAD_ID) if ref == chain.root.ref else None
        if load_id and warehouse.inspect([ref])[ref].column(load_id):
            added = warehouse.count(ref, f"{warehouse.quote(load_id)} = {warehouse.literal(self.package.load_id)}")
        elif str(ref) in self.pending.row_counts:
            added = warehouse.count(ref) - self.pending.row_counts[str(ref)]
        else:
            return None
        known = (
            files.count_rows(f) or 0 for f in self.package.files() if f.name.table_name == name and f.key in self.done
        )
        return added - sum(known)


def rows_before(target: Target, packages: list[Package]) -> dict[str, int]:
    """Row counts of the tables where nothing else could tell whether an interrupted job had written."""
    refs = [
        chain.root.ref
        for package in packages
        for chain in package.chains.values()
        if not chain.repeatable
        and not chain.root.with_role(Role.ROW_KEY, Role.LOAD_ID)
        and (chain.root.staging or not target.warehouse_class.abilities.keeps_jobs)
    ]
    live = target.warehouse.inspect(refs) if refs else {}
    return {str(ref): target.warehouse.count(ref) if ref in live else 0 for ref in refs}

"""Takes over dlt's retries of a job within one try.

dlt starts a failed job again without asking whether only its answer was lost. That doubles appended rows, and swaps
an empty staging table in for the one that was just replaced.
"""

from collections import Counter
from dataclasses import replace

from dlt.common.runtime.collector import Collector
from dlt.common.storages.load_package import ParsedLoadJobFileName
from dlt.load.exceptions import LoadClientJobRetry
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.loading import files, resume
from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.packages import NEW, DataFile, Package
from airflow_dlt_lineage.model.schema import Chain, Write
from airflow_dlt_lineage.warehouses.base import Warehouse


class JobRetries:
    def __init__(self) -> None:
        #: dlt's ``raise_on_max_retries`` as the user set it; 0 is no limit.
        self._limit = 1
        self._config: object = None
        self._failures: Counter[str] = Counter()
        self._counts_at_start: dict[str, int] = {}

    def take_over(self, collector: Collector, package: Package) -> None:
        """Call when dlt starts on a package. Its load step then stops at a job's first failure."""
        config = internals.running_load_config(collector)
        if config is not self._config:
            self._config, self._limit, config.raise_on_max_retries = config, config.raise_on_max_retries, 1
        self._counts_at_start = {name.job_id(): name.retry_count for _, name in package.jobs()}

    def is_due(self, error: PipelineStepFailed, package: Package) -> bool:
        """Whether dlt would have gone on after this error."""
        if not isinstance(error.exception, LoadClientJobRetry):
            return False
        # Rewinding gives a chain's merge another id.
        keys = [name.table_name if name.file_format == "sql" else name.job_id() for name in self._failed(package)]
        self._failures.update(keys)
        return bool(keys) and not (self._limit and any(self._failures[key] % self._limit == 0 for key in keys))

    def can_simply_repeat(self, warehouse: Warehouse, package: Package) -> bool:
        """Whether each job that just failed did nothing, or nothing that a second run would do again."""
        try:
            return self._are_harmless(warehouse, package)
        except Exception:  # the job's own error says more
            return False

    def _are_harmless(self, warehouse: Warehouse, package: Package) -> bool:
        by_id = {(file.name.table_name, file.name.file_id): file for file in package.files()}
        for name in self._failed(package):
            if name.file_format == "sql":
                if not _merges_by_key(package.chains.get(name.table_name)) or resume.running_merges(warehouse, package):
                    return False
            elif file := by_id.get((name.table_name, name.file_id)):
                is_upload = package.uses_bucket and name.file_format not in ("reference", "model")
                if not is_upload and _may_have_written(warehouse, package, file, name.retry_count - 1):
                    return False
        return True

    def _failed(self, package: Package) -> list[ParsedLoadJobFileName]:
        return [n for _, n in package.jobs(NEW) if n.retry_count > self._counts_at_start.get(n.job_id(), 0)]


def _merges_by_key(chain: Chain | None) -> bool:
    return chain is not None and chain.write is not Write.REPLACE and replace(chain, truncated=False).repeatable


def _may_have_written(warehouse: Warehouse, package: Package, file: DataFile, retry_count: int) -> bool:
    if package.is_streamed(file):
        return False  # dlt goes on from the batch that failed, and nothing can tell what that batch wrote
    if file.name.file_format == "model":
        return True
    if warehouse.abilities.keeps_jobs:
        return bool(warehouse.load_job_succeeded(resume.job_id(file, retry_count, package)))
    chain, ref = package.chain_of(file), package.ref(file.name.table_name)
    written = chain.by_ref[ref].staging or ref
    if not (row_id := files.first_row_id(file, package.schema)):
        return True
    return warehouse.exists(
        f"{warehouse.table(written)} WHERE {warehouse.quote(chain.id_column)} = {warehouse.literal(str(row_id))}"
    )

"""Finds the rows of a load that did not finish, which loading them again would double."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from dlt.common.storages.load_package import ParsedLoadJobFileName

from airflow_dlt_lineage.loading.dlt_compat import working_dir
from airflow_dlt_lineage.loading.dlt_compat.working_dir import COMPLETED, NEW, STARTED
from airflow_dlt_lineage.loading.files import file_rows
from airflow_dlt_lineage.loading.packages import DataFile, Package
from airflow_dlt_lineage.loading.unstaged.stored_rows import OpenTableRows, StoredRows
from airflow_dlt_lineage.loading.unstaged.writes import is_refreshed, only_adds, write_of
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.phrases import quoted
from airflow_dlt_lineage.model.refusal import Refusal

CODE = "half_loaded"
_FOLLOW_UPS = ("sql", "reference")


@dataclass(frozen=True)
class Job:
    path: Path
    name: ParsedLoadJobFileName
    is_done: bool
    #: It was begun, and may have written its rows.
    is_in_doubt: bool


def named(load_id: str) -> str:
    """With its time, which leads to the task's try. Only a load that finished has stored its run."""
    return f"load {load_id} (extracted {datetime.fromtimestamp(float(load_id), UTC):%Y-%m-%d %H:%M} UTC)"


def restart_interrupted(package: Package) -> None:
    """Has dlt load a merge, a replace or a refresh from the start, if one of its files may be in already."""
    jobs = jobs_of(package)
    doubted = {job.name.table_name for job in jobs if job.is_in_doubt and job.name.file_format != "sql"}
    roots = {
        root
        for root, tables in package.tables.items()
        if doubted & set(tables) and write_of(package.client, package.schema, root) != "append"
    }
    if not roots:
        return
    roots |= {root for root in package.tables if is_refreshed(package, root)}  # dlt empties these again
    tables = {table for root in roots for table in package.tables[root]}
    working_dir.reset_package(package.path)
    # Jobs in doubt go last, so that a kill in between leaves them to be found again.
    for job in sorted((job for job in jobs if job.name.table_name in tables), key=lambda job: job.is_in_doubt):
        working_dir.recorded_outcome(package.path, job.path.name).unlink(missing_ok=True)
        if job.name.file_format in _FOLLOW_UPS:
            job.path.unlink()
        else:
            job.path.rename(package.path / NEW / job.name._replace(retry_count=0).file_name())


def own_refusals(package: Package, stored: StoredRows, *, has_bucket: bool) -> Iterator[Refusal]:
    """A package that was begun goes on only if its tables hold just the rows of its finished jobs."""
    jobs = [job for job in jobs_of(package) if job.is_done or job.is_in_doubt]
    begun = {job.name.table_name for job in jobs}
    roots = [r for r, names in package.tables.items() if begun & set(names) and only_adds(package, r)]
    roots = [root for root in roots if stored.exists(root)]

    def is_sound(root: str) -> bool:
        tables, written = package.tables[root], _written(package, stored, root, jobs, has_bucket)
        counts = [(file.name.table_name, file_rows.count(file.path, file.name.file_format)) for file in written]
        if not _has_own_load_id(package, stored, root) or any(rows is None for _, rows in counts):
            return not any(job.is_in_doubt and job.name.table_name in tables for job in jobs)
        return all(
            stored.count_of_load(table, package.load_id) == sum(rows or 0 for name, rows in counts if name == table)
            for table in tables
        )

    if unsound := [root for root in roots if not is_sound(root)]:
        cause = (
            f"The {named(package.load_id)} was interrupted while it appended to {quoted(unsound)}, and some of its "
            "rows may or may not have arrived. Going on could lose or double them, so nothing more was written. "
            "Readers see part of that load."
        )
        sql = [s for root in roots for s in _delete_sql(package, stored, root, package.load_id)]
        again = replace(advice.set_aside(_delete_them(stored, roots, package.load_id)), sql=tuple(sql))
        yield Refusal(cause, table=unsound[0], sql=sql, code=CODE, remedies=[again, advice.trust()])


def earlier_refusals(package: Package, stored: StoredRows, root: str, load_ids: Collection[str]) -> Iterator[Refusal]:
    """``load_ids`` did not finish, and their packages are on another worker or gone."""
    for load_id in load_ids:
        if not stored.has_column(root, stored.load_id):
            cause = (
                f"The {named(load_id)} did not finish, and may have appended rows to `{root}`. They cannot be counted, "
                f"since `{root}` has no `{stored.load_id}`. This run could append the same rows again, so it loaded "
                "nothing."
            )
            trust = advice.trust(f"In the warehouse, delete any rows that load {load_id} appended to `{root}`")
            yield Refusal(cause, table=root, code=CODE, remedies=[trust])
        elif rows := stored.count_of_load(root, load_id):
            cause = (
                f"The {named(load_id)} appended {rows:,} rows to `{root}` and did not finish. This run would append "
                "the same rows again, so it loaded nothing."
            )
            delete = _delete_them(stored, [root], load_id)
            way_out = f"Make sure that no task is still running that load. {delete}. Then rerun."
            sql = _delete_sql(package, stored, root, load_id)
            yield Refusal(cause, way_out, root, sql=sql, code=CODE, remedies=[advice.trust()])


def _delete_them(stored: StoredRows, roots: list[str], load_id: str) -> str:
    return (
        f"In the warehouse, delete the rows of {quoted(roots)} whose `{stored.load_id}` is '{load_id}', "
        "with their nested rows"
    )


def _delete_sql(package: Package, stored: StoredRows, root: str, load_id: str) -> list[str]:
    tables = package.tables[root] if stored.has_column(root, stored.load_id) else []
    return [sql for table in reversed(tables) for sql in stored.delete_sql(table, load_id)]


def _has_own_load_id(package: Package, stored: StoredRows, root: str) -> bool:
    """Arrow rows may have none, or the id of the load that wrote them elsewhere."""
    return stored.has_column(root, stored.load_id) and all(
        file.name.file_format not in ("parquet", "csv")
        or file_rows.first_value(file.path, file.name.file_format, stored.load_id) == package.load_id
        for file in package.files(root)
    )


def _written(package: Package, stored: StoredRows, root: str, jobs: list[Job], has_bucket: bool) -> list[DataFile]:
    """The files whose rows are in the table. A file's own job may only have staged it for a later one."""
    done = {(job.name.table_name, job.name.file_id, job.name.file_format) for job in jobs if job.is_done}
    followed = {(table, kind) for table, _, kind in done}

    def is_written(file: ParsedLoadJobFileName) -> bool:
        if isinstance(stored, OpenTableRows):
            return (file.table_name, "reference") in followed
        if write_of(package.client, package.schema, root).merges:
            return (root, "sql") in followed
        return (file.table_name, file.file_id, "reference" if has_bucket else file.file_format) in done

    return [file for table in package.tables[root] for file in package.files(table) if is_written(file.name)]


def jobs_of(package: Package) -> list[Job]:
    packages, jobs = working_dir.packages_in(package.path.parents[2]), []
    for folder in (NEW, STARTED, COMPLETED):
        for path in sorted((package.path / folder).glob("*")):
            name = ParsedLoadJobFileName.parse(path.name)
            outcome = packages.load_pending_transition(package.load_id, path.name) if folder == STARTED else None
            is_done = folder == COMPLETED or bool(outcome and outcome[0] == "completed")
            jobs.append(Job(path, name, is_done, not is_done and (folder == STARTED or name.retry_count > 0)))
    return jobs

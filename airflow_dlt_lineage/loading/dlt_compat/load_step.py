"""Puts every write of dlt's load step through us. Nothing outlives the step: only its own objects are changed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from dlt import Pipeline
from dlt.common.destination.client import RunnableLoadJob
from dlt.common.runtime.collector import Collector
from dlt.common.storages.load_package import ParsedLoadJobFileName
from dlt.load import Load

from airflow_dlt_lineage.healing.healer import is_interrupt


@dataclass(frozen=True)
class Job:
    """One of dlt's jobs, with its connection open. It is not an upload to a staging bucket."""

    name: ParsedLoadJobFileName
    path: Path
    sql_client: Any
    run: Callable[[], None]
    #: For Parquet through ADBC, which has a connection of its own: has a statement run on that before it commits.
    before_own_commit: Callable[[str], None] | None


class Hooks(Protocol):
    def on_package(self, load_id: str) -> None: ...

    def on_job_end(self) -> None: ...

    def on_interrupt(self) -> None: ...

    def may_start(
        self, new: Sequence[ParsedLoadJobFileName], running: Sequence[ParsedLoadJobFileName]
    ) -> list[bool]: ...

    def setting_up(self, sql_client: Any) -> AbstractContextManager[None]: ...

    def completing(self, sql_client: Any) -> AbstractContextManager[None]: ...

    def run_job(self, job: Job) -> None: ...


def load(pipeline: Pipeline, hooks: Hooks) -> Any:
    inner = pipeline.collector
    pipeline.collector = _Collector(inner, hooks)
    try:
        return pipeline.load()
    finally:
        pipeline.collector = inner


def _hook_step(step: Any, hooks: Hooks) -> None:
    get_client, create_job, start_new_jobs = step.get_destination_client, step._create_job, step.start_new_jobs
    storage, list_new_jobs = step.load_storage, step.load_storage.list_new_jobs

    def create(*args: Any, **kwargs: Any) -> Any:
        job, is_upload, *_ = created = create_job(*args, **kwargs)
        if isinstance(job, RunnableLoadJob) and not is_upload:
            vars(job)["run"] = partial(_run_job, job, job.run, hooks)
        return created

    def start(load_id: str, schema: Any, running: Sequence[Any]) -> Any:
        def startable(load_id: str) -> list[str]:
            paths = list_new_jobs(load_id)
            verdicts = hooks.may_start([*map(ParsedLoadJobFileName.parse, paths)], [j.job_file_info() for j in running])
            return [path for path, may in zip(paths, verdicts, strict=True) if may]

        storage.list_new_jobs = startable
        try:
            return start_new_jobs(load_id, schema, running)
        finally:
            storage.list_new_jobs = list_new_jobs

    step.get_destination_client = lambda schema: _hook_client(get_client(schema), hooks)
    step._create_job, step.start_new_jobs = create, start


def _run_job(job: Any, run: Callable[[], None], hooks: Hooks) -> None:
    own = partial(_before_adbc_commit, job) if hasattr(job, "_connect") else None
    hooks.run_job(Job(job.job_file_info(), Path(job._file_path), job._job_client.sql_client, run, own))


def _before_adbc_commit(job: Any, sql: str) -> None:
    connect = job._connect

    def connect_with_record() -> Any:
        connection = connect()
        commit = connection.commit

        def record_and_commit() -> None:
            with connection.cursor() as cursor:
                cursor.execute(sql)
            commit()

        connection.commit = record_and_commit
        return connection

    job._connect = connect_with_record


def _hook_client(client: Any, hooks: Hooks) -> Any:
    sql, has_dropped = client.sql_client, set[str]()
    drop, migrate, complete = client.drop_tables, client._execute_schema_update_sql, client.complete_load

    def drop_tables(*names: str, delete_schema: bool = True) -> None:
        with hooks.setting_up(sql):
            drop(*names, delete_schema=False)
        if delete_schema:
            has_dropped.add(sql.dataset_name)

    def update_schema(*args: Any, **kwargs: Any) -> Any:
        with hooks.setting_up(sql):
            update = migrate(*args, **kwargs)
            # dlt deletes them with the tables, and a kill then leaves no schema that knows the other tables.
            if sql.dataset_name in has_dropped:
                _delete_older_versions(client)
        return update

    def truncate(original: Callable[..., None], *names: str) -> None:
        if names:
            with hooks.setting_up(sql):
                original(*names)

    def complete_load(load_id: str) -> None:
        with hooks.completing(sql):
            complete(load_id)

    client.drop_tables, client._execute_schema_update_sql, client.complete_load = (
        drop_tables,
        update_schema,
        complete_load,
    )
    for name in ("truncate_tables", "truncate_tables_if_exist"):
        if hasattr(type(sql), name):
            setattr(sql, name, partial(truncate, getattr(sql, name)))
    _nest_transactions(sql)
    return client


def _delete_older_versions(client: Any) -> None:
    sql, schema = client.sql_client, client.schema
    name, version = client._norm_and_escape_columns("schema_name", "version_hash")
    table = sql.make_qualified_table_name(schema.version_table_name)
    sql.execute_sql(
        f"DELETE FROM {table} WHERE {name} = %s AND {version} <> %s", schema.name, schema.stored_version_hash
    )


def _nest_transactions(sql: Any) -> None:
    """A transaction that begins inside another becomes part of it."""
    begin, depth = sql.begin_transaction, [0]

    @contextmanager
    def begin_transaction() -> Iterator[Any]:
        depth[0] += 1
        try:
            if depth[0] > 1:
                yield sql
            else:
                with begin() as transaction:
                    yield transaction
        finally:
            depth[0] -= 1

    sql.begin_transaction = begin_transaction


class _Collector(Collector):
    """The way into the step. Passes everything on to the user's collector."""

    def __init__(self, inner: Collector, hooks: Hooks) -> None:
        self._inner = inner
        self._hooks = hooks
        self._is_hooked = False

    def _start(self, step: str) -> None:
        if not self._is_hooked:
            steps = (ref() for ref in Load.RUNNING.valuerefs())
            _hook_step(
                next(s for s in steps if isinstance(s, Load) and getattr(s, "collector", None) is self), self._hooks
            )
            self._is_hooked = True
        self._hooks.on_package(step.rpartition(" ")[2])
        self._inner(step).__enter__()

    def update(self, name: str, *args: Any, **kwargs: Any) -> None:
        self._inner.update(name, *args, **kwargs)
        if name == "Jobs" and not args and not kwargs:
            self._hooks.on_job_end()

    def __exit__(self, exc_type: Any, exc_val: BaseException, exc_tb: Any) -> None:
        # dlt waits for its running jobs right after this.
        if exc_val is not None and is_interrupt(exc_val):
            self._hooks.on_interrupt()
        self._stop()

    def _stop(self) -> None:
        self._inner.__exit__(None, None, None)  # type: ignore[arg-type]

    def on_start_trace(self, *args: Any) -> None:
        self._inner.on_start_trace(*args)

    def on_start_trace_step(self, *args: Any) -> None:
        self._inner.on_start_trace_step(*args)

    def on_end_trace_step(self, *args: Any) -> None:
        self._inner.on_end_trace_step(*args)

    def on_end_trace(self, *args: Any) -> None:
        self._inner.on_end_trace(*args)

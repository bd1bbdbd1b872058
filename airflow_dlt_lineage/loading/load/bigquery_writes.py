"""On BigQuery, sends each of dlt's writes as a job under its step's next id."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dlt.common.runtime.signals import sleep
from google.api_core.exceptions import GoogleAPICallError

from airflow_dlt_lineage.loading.dlt_compat.load_step import Job
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.recovery.keepers.bigquery_steps import Effect, StepJobs

_NOTHING = "SELECT 1"


@dataclass
class BigQueryWrites:
    jobs: StepJobs
    patiently: Callable[[Callable[[], Any]], Any]
    _errors: dict[int, Exception] = field(default_factory=dict)

    @contextmanager
    def statements(self, sql_client: Any, step: int, *, finishes: bool) -> Iterator[None]:
        def send(sql: str, config: Any) -> Any:
            return self.patiently(partial(self.jobs.query, step, Effect.ALL if finishes else Effect.PART, sql, config))

        with _queries_through(sql_client.native_connection, send):
            yield

    def run(self, job: Job, step: int, package: Package, first: Sequence[str]) -> None:
        """``first`` are statements that go before a merge."""
        name = job.name.table_name
        effect, chain = self.jobs.effect(step), package.chains.get(name)
        if effect is Effect.ALL:
            return
        is_script = job.name.file_format == "sql"
        is_streamed = not is_script and package.schema.tables[name].get("x-insert-api") == "streaming"
        if effect is Effect.PART and (is_streamed or (is_script and chain and not chain.repeatable)):
            raise self._errors[step]  # some of its inserts may be done: the package must start again
        try:
            if is_script or job.name.file_format == "model":
                self._run_sql(
                    job, step, first, is_atomic=not (is_script and chain and (chain.repeatable or chain.nested))
                )
            elif is_streamed:
                self._between_marks(step, job.run)
            else:
                self._run_load(job, step, is_awaited=package.holds_back_nested(name))
        except Exception as error:
            self._errors[step] = error
            raise

    def interrupt(self) -> None:
        self.jobs.interrupt()

    def _run_sql(self, job: Job, step: int, first: Sequence[str], *, is_atomic: bool) -> None:
        for sql in first:
            self.jobs.query(step, Effect.PART, sql)
        is_one_job = job.path.stat().st_size < job.sql_client.capabilities.max_query_length // 3
        effect = Effect.PART if not is_one_job else Effect.ALL if is_atomic else Effect.LAST
        with _queries_through(job.sql_client.native_connection, partial(self.jobs.query, step, effect)):
            job.run()
        if not is_one_job:
            self.jobs.query(step, Effect.ALL, _NOTHING)

    def _between_marks(self, step: int, stream: Callable[[], None]) -> None:
        """Streaming inserts are no jobs. Two that do nothing record their beginning and their end."""
        self.jobs.query(step, Effect.PART, _NOTHING)
        stream()
        self.jobs.query(step, Effect.ALL, _NOTHING)

    def _run_load(self, job: Job, step: int, *, is_awaited: bool) -> None:
        """dlt looks at a job once a second, which would add up where each level of tables waits for the one above."""
        client = job.sql_client.native_connection  # this job's own

        def under_our_id(start: Callable[..., Any], *args: Any, **options: Any) -> Any:
            started = self.jobs.load(step, lambda job_id: start(*args, **options | {"job_id": job_id}))
            if is_awaited and _succeeds(started):
                raise _Loaded
            return started

        for name in ("load_table_from_file", "load_table_from_uri"):
            setattr(client, name, partial(under_our_id, getattr(client, name)))
        with suppress(_Loaded):
            job.run()
        self.jobs.ended_well(step)


class _Loaded(Exception):
    """Leaves dlt's job before it begins to wait."""


def _succeeds(job: Any) -> bool:
    """Waits for a load job. A failure, of the job or of a look at it, is left for dlt to find and tell."""
    pause = 0.05
    with suppress(GoogleAPICallError):
        while not job.done():
            sleep(pause := min(2 * pause, 0.5))
        return job.output_rows is not None and job.error_result is None
    return False


@contextmanager
def _queries_through(client: Any, send: Callable[[str, Any], Any]) -> Iterator[None]:
    """dlt's SQL reaches Google's client as ``query_and_wait``, which takes no job id."""
    read = client.query_and_wait

    def query_and_wait(sql: str, *, job_config: Any = None, **options: Any) -> Any:
        is_read = sql.lstrip()[:6].upper() == "SELECT"
        return read(sql, job_config=job_config, **options) if is_read else send(sql, job_config)

    client.query_and_wait = query_and_wait
    try:
        yield
    finally:
        client.query_and_wait = read

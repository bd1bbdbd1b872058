"""The life of a job: its id, its state, faults, holds and cancellation."""

import re
import traceback
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from ..catalog import check_labels, now_ms
from ..errors import ApiError, Json, SchemaMismatch, duplicate, invalid, not_found, unsupported
from ..sql import log
from ..sql.context import Context
from ..sql.engine import Result
from ..sql.transaction import Queued
from ..state import State
from . import copy, load, query

_KINDS = ("query", "load", "copy")


@dataclass
class Job:
    reference: Json
    configuration: Json
    kind: str
    context: Context
    #: The entry in the request log, which learns whether the job failed.
    record: Json
    upload: bytes | None
    statistics: Json = field(default_factory=lambda: {"creationTime": now_ms(), "startTime": now_ms()})
    done: bool = False
    error: ApiError | None = None
    result: Result | None = None

    def resource(self) -> Json:
        status: Json = {"state": "DONE" if self.done else "RUNNING"}
        if self.error:
            status |= {"errorResult": self.error.entries()[0], "errors": self.error.entries()}
        return {
            "kind": "bigquery#job",
            "id": "{projectId}:{location}.{jobId}".format(**self.reference),
            "jobReference": self.reference,
            "configuration": {**self.configuration, "jobType": self.kind.upper()},
            "status": status,
            "user_email": (self.record["token"] or "").removeprefix("token-of-"),
            "statistics": self.statistics,
        }


class Jobs:
    def __init__(self, state: State) -> None:
        self._state = state
        self.all: dict[tuple[str, str], Job] = {}
        self.held: list[Job] = []
        #: DML that waits for a transaction to end.
        self.queued: list[Job] = []
        #: jobs.query runs once for each requestId.
        self.by_request: dict[str, Job] = {}

    def get(self, project: str, job_id: str, location: str | None) -> Job:
        job, searched = self.all.get((project, job_id)), (location.upper(),) if location else ("US", "EU")
        if job is None or job.reference["location"].upper() not in searched:
            raise not_found(f"Job {project}:{job_id}")
        return job

    def submit(self, project: str, body: Json, record: Json, upload: bytes | None = None) -> Job:
        job = self._new_job(project, body, record, upload)
        key, controls = (project, job.reference["jobId"]), self._state.controls
        if key in self.all:
            raise duplicate(f"Job {job.resource()['id']}")
        fault = controls.fault(record)
        if fault and fault.error and fault.on_submit:
            raise fault.error
        if job.kind == "query" and (
            session := query.join_session(self._state, job.context, job.configuration["query"])
        ):
            job.statistics["sessionInfo"] = {"sessionId": session}
        if fault:
            self._finish(job, fault.error)
        elif not job.context.dry and (hold := controls.hold(record)):
            if hold.statements:
                self._run(job, hold.statements)
            if not job.done:
                self.queued = [other for other in self.queued if other is not job]
                self.held.append(job)
                self._state.changed.notify_all()
        else:
            self._run(job)
        on_post = job.kind == "load" and self._state.catalog.switches.schema_mismatch_on_post
        if job.error and (job.context.dry or (on_post and isinstance(job.error, SchemaMismatch))):
            raise job.error
        if not job.context.dry:
            self.all[key] = job
        return job

    def _new_job(self, project: str, body: Json, record: Json, upload: bytes | None) -> Job:
        configuration, given = body.get("configuration") or {}, body.get("jobReference") or {}
        kind = next((kind for kind in _KINDS if kind in configuration), None)
        if kind is None:
            raise unsupported("jobs other than query, load and copy")
        config, job_id = configuration[kind], given.get("jobId") or f"job_{uuid.uuid4().hex}"
        target, limit = config.get("destinationTable"), config.get("maximumBytesBilled")
        record.update(
            kind=kind,
            job_id=job_id,
            sql=config.get("query"),
            table=target and f"{target.get('datasetId')}.{target.get('tableId')}",
            labels=configuration.get("labels") or {},
            maximum_bytes_billed=None if limit is None else int(limit),
            dry_run=bool(configuration.get("dryRun")),
        )
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,1024}", job_id):
            raise invalid(
                f'Invalid job ID "{job_id}". Job IDs must be alphanumeric (plus underscores and dashes) '
                "and must be at most 1024 characters long."
            )
        check_labels(record["labels"])
        context = Context(
            self._state.catalog, self._state.engine, project, given.get("location"), dry=record["dry_run"]
        )
        if self._state.sql_log:
            context.on_statement = partial(log.write, self._state.sql_log, labels=record["labels"])
        datasets = self._state.catalog.datasets
        locations = (datasets[key].resource["location"] for key in _datasets_of(config, project) if key in datasets)
        reference = {"projectId": project, "jobId": job_id, "location": given.get("location") or next(locations, "US")}
        return Job(reference, configuration, kind, context, record, upload)

    def _run(self, job: Job, statements: int | None = None) -> None:
        """Runs a job to its end, or only the first `statements` of a query."""
        config = job.configuration[job.kind]
        try:
            if statements:
                query.begin(job.context, config, statements)
                return
            if job.kind == "query":
                statistics, job.result = query.run(job.context, config)
            elif job.kind == "load":
                statistics = load.run(self._state, job.context, config, job.upload)
            else:
                statistics = copy.run(job.context, config)
        except Queued:
            self.queued.append(job)
        except ApiError as error:
            self._finish(job, _as_job_error(error))
        except Exception as error:
            traceback.print_exc()
            self._finish(job, unsupported(f"this job, and broke on it: {error!r}"))
        else:
            job.statistics |= statistics
            self._finish(job, None)

    def _finish(self, job: Job, error: ApiError | None) -> None:
        job.done, job.error, job.upload = True, error and error.with_traceback(None), None
        job.statistics["endTime"] = now_ms()
        job.record.update(failed=error is not None, error=error and error.message)
        if not job.context.session.kept:
            job.context.session.end_transaction()
        self._state.changed.notify_all()
        waiting, self.queued = self.queued, []
        for other in waiting:
            if not other.done:
                self._run(other)

    def release(self) -> None:
        while self.held:
            self._run(self.held.pop(0))

    def cancel(self, job: Job) -> None:
        if not job.done:
            self.held = [other for other in self.held if other is not job]
            self._state.controls.cancelled.append(job.reference["jobId"])
            self._finish(job, ApiError(499, "stopped", "Job execution was cancelled: User requested cancellation"))


def _datasets_of(config: Json, project: str) -> Iterator[tuple[str, str]]:
    """What a job may take its location from: the dataset that it is given, then those that its SQL seems to name."""
    given = config.get("destinationTable") or config.get("defaultDataset") or {}
    yield given.get("projectId") or project, given.get("datasetId", "")
    for path in re.findall(r"(?<![\w-])[\w-]+(?:\.[\w-]+)+", (config.get("query") or "").replace("`", "")):
        first, second, *_ = path.split(".")
        yield from ((first, second), (project, first))


def _as_job_error(error: ApiError) -> ApiError:
    if error.reason != "rateLimitExceeded":
        return error
    return ApiError(
        400,
        "jobRateLimitExceeded",
        "Job exceeded rate limits: Your table exceeded quota for table update operations. "
        "For more information, see https://cloud.google.com/bigquery/docs/troubleshoot-quotas",
    )

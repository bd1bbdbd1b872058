"""One try of a job operator. Google's ``execute`` runs each job; this decides which job that is, and what follows."""

from __future__ import annotations

import hashlib
import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from google.api_core.exceptions import Conflict
from pydantic import TypeAdapter

from airflow_dlt_lineage.bigquery_jobs.attempts import find_attempts, following
from airflow_dlt_lineage.bigquery_jobs.fingerprint import Work
from airflow_dlt_lineage.bigquery_jobs.healing import JobHealer, Progress
from airflow_dlt_lineage.bigquery_jobs.launcher import Launcher, has_failed, was_turned_down
from airflow_dlt_lineage.bigquery_jobs.request import Request
from airflow_dlt_lineage.diagnosis import Verdict, classify
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.planning.jobs.fields import walk
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.arguments import bad_argument
from airflow_dlt_lineage.provider.operators.jobs import refusals, settings
from airflow_dlt_lineage.provider.operators.jobs.reporting import JobReporter
from airflow_dlt_lineage.provider.reporting.model import Heal
from airflow_dlt_lineage.provider.reporting.report import to_json
from airflow_dlt_lineage.warehouses.bigquery.jobs import Job, may_have_started

if TYPE_CHECKING:
    from airflow.sdk import Context

log = logging.getLogger(__name__)

T = TypeVar("T")

#: On each job: the task instance that started it.
_OWNER = "schema-heal-task"
#: Google's ``execute`` rewrites these, and runs once for each round.
_REWRITTEN = ("job_id", "configuration", "src_fmt_configs")
#: May hold rendered secrets, so they are read back from BigQuery and not kept in Airflow's database.
_SQL = ("query", "queryParameters")
#: Ends the id that Google's operator makes: a hash, which is random under ``force_rerun``, and perhaps the try.
_SUFFIX = re.compile(r"([0-9a-f]{32})(?:_\d+)?$")
_STATE = "schema_heal_deferred"
_IF_ARGUMENTS_DIFFER = (
    "An earlier try started that job with other arguments, so check what it wrote. To run this one as well, clear "
    "the task. Keep what changes between tries, such as the current time, out of the arguments."
)


class _Deferred(NamedTuple):
    """What a deferred try needs to go on in another process. Its XCom is a list."""

    #: The stem of the ids of resubmissions, and the id and the location of the job.
    job: tuple[str, str | None, str | None]
    configuration: dict[str, Any]
    project: str
    heal_count: int
    idle: bool
    heals: list[Heal]


class JobAttempt:
    def __init__(self, task: settings.JobTask, context: Context, *, resumed: bool = False) -> None:
        self._reporter = JobReporter(task, context, resumed=resumed)
        self._task, self._context, self._attempt = task, context, self._reporter.attempt
        self._arguments = {name: deepcopy(getattr(task, name)) for name in _REWRITTEN if hasattr(task, name)}
        started = getattr(context.get("dag_run"), "start_date", None)
        # With force_delete each try drops what earlier ones loaded, so their jobs count no more.
        this_try = [self._attempt.try_number] if getattr(task, "force_delete", False) else []
        # A clear changes the epoch, and a run that is deleted and made again starts at another time.
        self._owner = _digest(self._attempt.key, self._attempt.epoch, started and started.timestamp(), *this_try)
        self._stem = f"airflow_{self._owner}"
        #: The job is to run once only, even after a clear; with a ``job_id``, in whichever DAG run.
        self._once = not task.force_rerun and not this_try
        #: Names the jobs that append. It outlasts a clear, so that the task then finds what it had loaded.
        self._instance = _digest(self._attempt.key) if task.force_rerun and not this_try else None
        self.killed = False
        self._progress: Progress | None = None
        self._submitted = self._resubmitting = self._is_id_taken = False
        self._job_id: str | None = None
        self._job_location: str | None = None
        self._turned_down: Exception | None = None

    def run(self, execute: Callable[[], T], answer: Mapping[str, Any] | None = None) -> T:
        """With an ``answer``, the job starts over: the one that led to the request wrote nothing."""
        while True:
            self._job_id = self._turned_down = None
            try:
                if answer:
                    self._reporter.decisions.record_answer(answer)
                    answer = None
                return self.done(execute())
            except UnhealableError as error:
                self._reporter.stop(error)
            except Exception as error:
                if not self.heal():
                    self.failed(error)
                    raise

    def done(self, result: T) -> T:
        if decisions := self._reporter.decisions.for_the_history():
            self._healer().decided(self._current().request, decisions)
        self._reporter.succeeded(self._reporter.report("healed" if self._reporter.heals else "loaded"))
        return result

    def submit(self, job_id: str, send: Callable[[dict[str, Any], str], Job]) -> Job:
        """Starts the job that Google's operator asks for, or the one that takes its place."""
        request, self._submitted = self._current().request, True
        if self.killed:
            raise compat.AirflowException("The task was stopped, so no further job is started.")
        first_id = _SUFFIX.sub(r"\1" if self._once else self._owner, job_id)
        if self._once and not self._arguments["job_id"]:
            self._stem = first_id
        places = [(self._stem, first_id)]
        if instance := request.appends and self._instance:
            self._stem, first_id = f"airflow_{instance}", _SUFFIX.sub(instance, job_id)
            # Format version 2 named these jobs as it named all others.
            places = [(self._stem, first_id), (f"airflow_{self._owner}", places[0][1])]
        asked_for, job_id, failed = job_id, first_id, None
        if self._resubmitting or self._once or self._attempt.is_retry or self._is_id_taken:
            earlier, next_id = self._last_job(places[:1] if self._resubmitting else places)
            if earlier and instance and self._was_loaded_before_clear(earlier):
                if not self._as_decided(lambda healer: self._appends_again(earlier, healer.policy)):
                    return self._noted(earlier)
            elif earlier and not self._may_follow(earlier):
                return self._noted(self._attach(earlier))
            if earlier or self._resubmitting:
                job_id, failed = next_id, earlier if earlier and has_failed(earlier) else None
        if not self._resubmitting and any(field.get("scale") for _, field in walk(request.sent)):
            self._progress, heal = self._as_decided(lambda healer: healer.before(self._current()))
            if heal:
                self._reporter.log_heal(heal, "Healed the schema before the job, which would have rounded values")
        labelled = following(failed, Work(request).labelled()).labelled({_OWNER: self._owner})
        self._job_id = job_id
        try:
            return self._noted(send(deepcopy(labelled.configuration), job_id))
        except Exception as error:
            if instance and isinstance(error, Conflict) and not self._is_id_taken:  # the run was deleted and made again
                self._is_id_taken = True
                return self.submit(asked_for, send)
            if may_have_started(error) and (job := self._launcher().started_anyway(request, job_id, error)):
                return self._noted(self._attach(job))
            self._turned_down = error if was_turned_down(error) else None
            raise

    def failed(self, error: Exception) -> None:
        """Call for an error that no heal answers, before it is raised again."""
        self._stop_if_hopeless_after_the_job(error)
        self._reporter.failed(error)

    def _stop_if_hopeless_after_the_job(self, error: Exception) -> None:
        """For a step such as reading ``max_id_key``. Any other error gets a retry, which finds the job done."""
        found = classify(error)
        if found.verdict not in (Verdict.FIXABLE, Verdict.PERMANENT) or found.kind in self._task.policy.keep_retrying:
            return
        job = self._launcher().find(self._job_id) if self._job_id else None
        if job and job.state == "DONE" and not job.error_result:
            refusal = refusals.after_the_job(job.job_id, self._current().request.destination, found)
            self._reporter.stop(UnhealableError(refusal, trigger=found.message))

    def locate(self) -> None:
        """Tells Google's operator where to look for the job of an earlier try."""
        self._task.location = self._launcher().location

    def heal(self) -> bool:
        """Whether the job certainly wrote nothing, and is now worth sending again."""
        try:
            failure = self._turned_down or self._failed_job()
            if failure is None:
                return False
            outcome = self._as_decided(lambda healer: healer.after(self._current(), failure))
        except UnhealableError as error:
            self._reporter.stop(error)
        if outcome is None:
            return False
        (self._progress, heal), self._resubmitting = outcome, True
        if heal:
            self._reporter.log_heal(heal, "Healed the schema, and sending the job again")
        for name, value in self._arguments.items():
            setattr(self._task, name, deepcopy(value))
        return True

    def save(self) -> None:
        """Keeps what a deferred try needs to go on in another process. ``dag.test()`` would drop ``defer``'s kwargs."""
        progress = self._current()
        request = progress.request.but(**dict.fromkeys(_SQL))
        job, heals = [self._stem, self._job_id, self._job_location], list(map(to_json, self._reporter.heals))
        state = [job, request.configuration, request.project, progress.heals, progress.idle, heals]
        self._context["ti"].xcom_push(key=_STATE, value=state)

    def restore(self) -> bool:
        """False for a task that was deferred while it was still Google's operator."""
        ti = self._context["ti"]
        state = ti.xcom_pull(task_ids=ti.task_id, key=_STATE, map_indexes=self._attempt.map_index)
        if not state:
            return False
        saved = TypeAdapter(_Deferred).validate_python(state)
        (self._stem, self._job_id, self._job_location), self._reporter.heals = saved.job, saved.heals
        self._progress = Progress(Request(saved.configuration, saved.project), saved.heal_count, saved.idle)
        return True

    def _current(self) -> Progress:
        if self._progress is None:
            task = self._task
            try:
                self._progress = Progress(
                    Request.read(task.configuration, task.project_id or task.bigquery_hook().project_id)
                )
            except ValueError as error:
                raise bad_argument(str(error), "In the DAG file, correct the task's arguments.") from None
            if self._once and self._arguments["job_id"]:
                self._stem = f"{self._arguments['job_id']}_{_digest(self._progress.request.body)}"
        return self._progress

    def _healer(self) -> JobHealer:
        decisions = self._reporter.decisions
        return JobHealer(self._launcher(), decisions.policy, self._attempt, decisions.approved_sql)

    def _as_decided(self, heal: Callable[[JobHealer], T]) -> T:
        """A remedy holds for one heal. No job is sent between a refusal and its remedy."""
        decisions, request = self._reporter.decisions, self._current().request
        while True:
            healer, decided = self._healer(), decisions.for_the_history()
            healer.decided(request, decided)
            try:
                result = heal(replace(healer, records_refusals=not any(decision.is_a_no for decision in decided)))
            except UnhealableError as error:
                decisions.resolve(error, repr(request.destination))
            else:
                if decisions.remedies:
                    decisions.remedies.reset()
                return result

    def _last_job(self, places: Sequence[tuple[str, str]]) -> tuple[Job | None, str]:
        """With the id of the one to follow it. Each place is the stem of resubmissions, and the first job's id."""
        launcher = self._launcher()
        attempts = [find_attempts(launcher, stem) for stem, _ in places]
        found = (
            r.last or (None if self._resubmitting else launcher.find(p[1]))
            for r, p in zip(attempts, places, strict=True)
        )
        return next(filter(None, found), None), attempts[0].next_id

    def _was_loaded_before_clear(self, job: Job) -> bool:
        return job.labels.get(_OWNER) != self._owner and job.state == "DONE" and not job.error_result

    def _appends_again(self, earlier: Job, policy: HealPolicy) -> bool:
        request = self._current().request
        if policy.on_rerun == "append" or Work(request).differences(earlier):
            return True
        if policy.on_rerun == "skip":
            log.info('Job %s has appended this already, and on_rerun="skip".', earlier.job_id)
            return False
        raise UnhealableError(refusals.appended_before(earlier.job_id, request.destination))

    def _may_follow(self, job: Job) -> bool:
        """Whether the job failed, and leaves its work to another. A script that is to run once may have half run."""
        request = self._current().request
        if not has_failed(job):
            return False
        return not self._once or not (request.may_half_run or Work(request).differences(job))

    def _attach(self, job: Job) -> Job:
        is_ours = job.labels.get(_OWNER) == self._owner
        if job.state == "DONE" and (not is_ours or (job.error_result and self._current().request.may_half_run)):
            raise UnhealableError(refusals.already_done(job.job_id, has_failed=bool(job.error_result)))
        if not is_ours and job.state not in self._task.reattach_states:
            raise compat.AirflowException(
                f"Job with id: {job.job_id} already exists and is in {job.state} state. "
                "To run it again set `force_rerun=True`; to wait for it add its state to `reattach_states`."
            )
        Work(self._current().request).require_of(job, _IF_ARGUMENTS_DIFFER)
        log.info("Job %s was started earlier and is %s, so nothing is sent again", job.job_id, job.state)
        return job

    def _noted(self, job: Job) -> Job:
        self._job_id, self._job_location = job.job_id, job.location
        # Google's operator reads, polls and cancels the job in this location.
        self._task.location = self._task.location or job.location
        return job

    def _failed_job(self) -> Job | None:
        job_id = self._job_id
        if not job_id and not self._submitted and self._task.job_id != self._arguments["job_id"]:
            job_id = self._task.job_id  # a durable operator has reconnected to the job of an earlier try
        job = self._launcher().find(job_id) if job_id else None
        if job is None or not has_failed(job):
            return None
        progress = self._current()
        if progress.request.kind == "query" and "query" not in progress.request.body:
            ran = job.to_api_repr()["configuration"]["query"]
            request = progress.request.but(**{key: ran.get(key) for key in _SQL})
            self._progress = Progress(request, progress.heals, progress.idle)
        return job

    def _launcher(self) -> Launcher:
        request, hook = self._current().request, self._task.bigquery_hook()
        location = self._task.location or hook.location or self._job_location
        return Launcher(hook.get_client(project_id=request.project, location=location), location).near(request)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]

"""The jobs of a permit. BigQuery takes each job id once, which makes ids both the record and the fence.

A step's jobs are numbered from 0, and the next is sent only after the last has ended. To revoke the permit, anyone
sends a job that does nothing under each step's first free id. A late writer then gets 409, and cannot get past it.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from enum import StrEnum
from itertools import count
from typing import Any

from google.api_core.exceptions import Conflict, Forbidden, GoogleAPICallError, NotFound
from google.cloud import bigquery

from airflow_dlt_lineage.diagnosis import Verdict, classify
from airflow_dlt_lineage.errors import BusyError, UnhealableError
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.recovery.journal import Permit

log = logging.getLogger(__name__)

#: A job's ``Effect``. Later releases read it, so its name and values must stay.
_LABEL = "schema-heal-effect"


class Effect(StrEnum):
    #: The job is the whole step, and does all of it or nothing.
    ALL = "all"
    #: It ends the step if it succeeds, and may leave part of its work if not.
    LAST = "last"
    PART = "part"
    #: It only uses up its id.
    NONE = "none"
    #: It revokes the permit.
    STOP = "stop"


class StepJobs:
    """One thread at a time works on a step."""

    def __init__(self, client: bigquery.Client, permit: Permit, max_wait: float) -> None:
        self._client = client
        self._permit = permit
        self._max_wait = max_wait
        self._next = Counter[int]()
        #: The id of each step's last job, until it is known how that job ended.
        self._unsettled: dict[int, str] = {}
        self._effects: dict[int, Effect] = {}
        self._load_steps: set[int] = set()
        self.is_revoked = False

    def effect(self, step: int) -> Effect:
        """``ALL``, ``PART`` or ``NONE``. A request whose answer was lost is waited for, or kept from arriving late."""
        if job_id := self._unsettled.get(step):
            self._settle(step, self._ended(self._occupy(job_id, Effect.NONE)))
        return self._effects.get(step, Effect.NONE)

    def load(self, step: int, start: Callable[[str], Any]) -> Any:
        """``start`` sends a load job under the id that it is given. The caller waits for the job."""
        self._load_steps.add(step)
        job = self._send(step, start)
        if self.is_revoked:  # while the file was being uploaded
            self._cancel(job.job_id)
        return job

    def query(self, step: int, effect: Effect, sql: str, config: bigquery.QueryJobConfig | None = None) -> Any:
        job = self._send(step, lambda job_id: self._start_query(job_id, effect, sql, config))
        try:
            return job.result(job_retry=None)
        finally:
            if job.state == "DONE":
                self._settle(step, job)

    def close(self, step: int) -> Effect:
        """Lets no more job of this step start, waits for one that runs, and says what they all did."""
        effect = Effect.NONE
        for number in count():
            job = self._ended(self._occupy(self._id(step, number), Effect.STOP))
            effect = _after(effect, job)
            if effect is Effect.ALL or _effect_of(job) is Effect.STOP:
                break
        return effect

    def interrupt(self) -> None:
        """Cancels the load jobs. A script is left to end: it is no transaction, and may be between two statements."""
        self.is_revoked = True
        for step, job_id in list(self._unsettled.items()):
            if step in self._load_steps:
                self._cancel(job_id)

    def ended_well(self, step: int) -> None:
        """The caller has seen the step's load job succeed."""
        self._effects[step] = Effect.ALL
        self._unsettled.pop(step, None)

    def _cancel(self, job_id: str) -> None:
        with suppress(NotFound):
            self._client.cancel_job(job_id, timeout=10)
            log.info("Cancelled BigQuery job %s", job_id)

    def _send(self, step: int, start: Callable[[str], Any]) -> Any:
        self.effect(step)
        self._refuse_if_revoked()
        job_id = self._unsettled[step] = self._id(step, self._next[step])
        self._next[step] += 1
        try:
            return start(job_id)
        except Conflict:  # our own request, repeated; or the permit has been revoked
            job = self._client.get_job(job_id)
        self.is_revoked |= _effect_of(job) is Effect.STOP
        self._refuse_if_revoked()
        return job

    def _settle(self, step: int, job: Any) -> None:
        self.is_revoked |= _effect_of(job) is Effect.STOP
        self._effects[step] = _after(self._effects.get(step, Effect.NONE), job)
        del self._unsettled[step]

    def _refuse_if_revoked(self) -> None:
        if self.is_revoked:
            raise BusyError("This run may no longer write: it was told to stop, or another run has taken over.")

    def _occupy(self, job_id: str, effect: Effect) -> Any:
        """The job that has this id, which is one that does nothing if there was none."""
        try:
            with suppress(NotFound):
                return self._client.get_job(job_id)
            with suppress(Conflict):
                return self._start_query(job_id, effect, "SELECT 1", None)
            return self._client.get_job(job_id)
        except Forbidden as error:
            if classify(error).verdict is not Verdict.PERMANENT:
                raise
            cause = f"Job {job_id} tells what an interrupted load wrote, and this account may not read it."
            way_out = "Rerun under the account that started the load, or grant bigquery.jobs.get on the project."
            raise UnhealableError(Refusal(cause, way_out, code="unreadable_jobs")) from error

    def _start_query(self, job_id: str, effect: Effect, sql: str, config: bigquery.QueryJobConfig | None) -> Any:
        config = deepcopy(config) or bigquery.QueryJobConfig()
        config.labels = {**config.labels, _LABEL: effect.value}
        return self._client.query(sql, job_config=config, job_id=job_id, job_retry=None)

    def _ended(self, job: Any) -> Any:
        deadline, pause = time.monotonic() + self._max_wait, 0.05
        while job.state != "DONE" and _effect_of(job) not in (Effect.NONE, Effect.STOP):
            if time.monotonic() >= deadline:
                raise BusyError(f"Gave up after {self._max_wait:g} s: job {job.job_id} of an earlier try still runs.")
            time.sleep(pause := min(2 * pause, 2))
            with suppress(GoogleAPICallError):
                job.reload()
        return job

    def _id(self, step: int, number: int) -> str:
        return f"dlt_load_{self._permit.id}_{step}_{number}"


def _effect_of(job: Any) -> Effect:
    return Effect((job.labels or {}).get(_LABEL, Effect.ALL))


def _after(before: Effect, job: Any) -> Effect:
    """What a step has done once this job of it has ended."""
    effect = _effect_of(job)
    if effect in (Effect.ALL, Effect.LAST) and not job.error_result:
        return Effect.ALL
    return Effect.PART if effect in (Effect.LAST, Effect.PART) else before

"""Reads the failure of one of dlt's steps."""

import hashlib
import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from dlt import Pipeline
from dlt.common.destination.exceptions import DestinationIncompatibleLoaderFileFormatException
from dlt.common.exceptions import DictValidationException, ValueErrorWithKnownValues
from dlt.extract.exceptions import InvalidResourceDataType, ResourceNameMissing
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Diagnosis, Kind, Verdict, classify, repeats, sources
from airflow_dlt_lineage.errors import BusyError, UnhealableError
from airflow_dlt_lineage.healing.healer import is_interrupt
from airflow_dlt_lineage.loading.files.oversized import oversized_columns
from airflow_dlt_lineage.loading.nulls.policy import declared_null_refusal
from airflow_dlt_lineage.loading.secrets import remember_configured_secrets
from airflow_dlt_lineage.model.advice import repeated, set_aside
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.model.refusal import Refusal, Remedy
from airflow_dlt_lineage.runs.notes import Notes
from airflow_dlt_lineage.warehouses.stages import target_name

log = logging.getLogger(__name__)

#: dlt's own, so never raised bare by a resource's code.
_BAD_ARGUMENTS = (
    DestinationIncompatibleLoaderFileFormatException,
    DictValidationException,
    InvalidResourceDataType,
    ResourceNameMissing,
    ValueErrorWithKnownValues,
)
_CORRECT = "Correct the task's arguments in the DAG file, or what the source returns, and rerun."
#: Extracting again would not help with these.
_NOT_OF_THE_PACKAGE = (Kind.ACCESS_DENIED, Kind.BILLING, Kind.BYTES_LIMIT)
#: The package keeps the hints that it was extracted with, so only extracting again helps with these.
_OF_THE_HINTS = (Kind.CONTRACT, Kind.INVALID_NAME, Kind.MERGE_SETUP, Kind.DLT_FAULT)
_LAST_ERROR = "last-error.json"
#: Calls with no run id count as tries of the same work if they are this close.
_SECONDS_BETWEEN_TRIES = 3600


@dataclass(frozen=True)
class Failure:
    diagnosis: Diagnosis
    load_id: str | None
    #: dlt's name of the table at fault. For a merge it is the chain's root.
    table: str | None
    in_merge: bool
    step: str = "load"
    find_oversized: Callable[[], tuple[str, str] | None] | None = field(default=None, compare=False)

    @classmethod
    def of(cls, error: PipelineStepFailed) -> "Failure":
        """Raises what dlt only wrapped: an interrupt, or an error of ours."""
        remember_configured_secrets()
        cause = error.exception
        if is_interrupt(cause) or isinstance(cause, UnhealableError | BusyError):
            raise cause from None
        job = str(getattr(cause, "job_id", None) or "")
        table = getattr(cause, "table_name", None) or job.partition(".")[0] or None
        find = None if error.step == "extract" else partial(_oversized, error, table if error.step == "load" else None)
        return cls(classify(error), error.load_id, table, job.endswith(".sql"), error.step, find)

    @property
    def may_pass(self) -> bool:
        return self.diagnosis.verdict in (Verdict.TRANSIENT, Verdict.UNKNOWN)

    def refuse(self, why: str = "", *, sql: tuple[str, ...] = (), way_out: str | None = None) -> UnhealableError:
        """With no ``way_out``, the choices are those for a package that waits."""
        diagnosis = self.diagnosis
        table, column = diagnosis.table or self.table, diagnosis.column
        if diagnosis.kind is Kind.BAD_VALUE and not column and self.find_oversized:
            # While it normalizes, dlt blames the file that it read last, whichever one it failed to write.
            table, column = self.find_oversized() or (table if self.step == "load" else diagnosis.table, None)
        cause, remedies = f"{diagnosis.message} {why}".strip(), [] if way_out else self._remedies(sql)
        refusal = Refusal(cause, way_out or "", table, column, sql, code=str(diagnosis.kind), remedies=remedies)
        return UnhealableError(refusal, trigger=diagnosis.message)

    def _remedies(self, sql: tuple[str, ...]) -> list[Remedy]:
        kind, advice = self.diagnosis.kind, self.diagnosis.advice
        if kind in _NOT_OF_THE_PACKAGE:
            return [Remedy("by_hand", f"{advice} Then rerun.", sql)]
        aside = set_aside()
        if kind is not Kind.BAD_VALUE:
            stale = "A change to the source or its hints does not reach the rows that are already extracted."
            if kind in _OF_THE_HINTS or (self.step != "load" and kind is not Kind.CONFIGURATION):
                return [replace(aside, summary=f"{advice} {stale} {aside.summary}")]
            if kind in (Kind.TYPE_CHANGE, Kind.REPEATED_CHANGE):
                retype = Remedy(
                    "by_hand", "In the warehouse, give the column the type that the load brings, and rerun.", sql
                )
                return [retype, replace(aside, summary=f"{advice} {stale} {aside.summary}")]
            return [Remedy("by_hand", f"{advice} Then rerun.", sql), replace(aside, summary=f"{aside.summary} {stale}")]
        again = set_aside("In the source, correct the value, or declare a type that holds it")
        alter = "If the value is right, alter its column in the warehouse to hold it, and rerun."
        widen = Remedy("by_hand", alter, sql)
        return [widen, again] if self.step == "load" else [again]


def _oversized(error: PipelineStepFailed, table: str | None) -> tuple[str, str] | None:
    try:
        return next(oversized_columns(cast(Pipeline, error.pipeline), error.load_id, table), None)
    except Exception as failure:  # the refusal holds without its column
        log.warning("Could not look for the value in load %s: %s", error.load_id, type(failure).__name__)
        return None


def refusal_if_permanent(error: Exception, sql: tuple[str, ...] = ()) -> UnhealableError | None:
    """For an error from the warehouse that we do not heal. ``sql`` is that of the heal that it ended."""
    remember_configured_secrets()
    diagnosis = classify(error)
    if isinstance(error, UnhealableError | BusyError) or diagnosis.verdict in (Verdict.TRANSIENT, Verdict.UNKNOWN):
        return None
    remedies = [Remedy("by_hand", f"{diagnosis.advice} Then rerun.")]
    remedies += (
        [Remedy("by_hand", "Have someone who may alter the table run this SQL in the warehouse, and rerun:", sql)]
        if sql
        else []
    )
    code = "heal_failed" if sql else str(diagnosis.kind)
    refusal = Refusal(diagnosis.message, "", diagnosis.table, diagnosis.column, sql, code=code, remedies=remedies)
    return UnhealableError(refusal, trigger=diagnosis.message)


def final_error(
    error: Exception,
    *,
    from_source: bool,
    load_ids: Collection[str],
    attempt: Attempt,
    policy: HealPolicy,
    notes: Notes,
) -> Exception:
    """What a run that met ``error`` ends with: a refusal if no retry can help, and otherwise an error to retry.

    ``load_ids`` name the batch that waits, and must be the same on each try of it.
    """
    remember_configured_secrets()
    if isinstance(error, BusyError):
        return error
    refusal = error if isinstance(error, UnhealableError) else None
    if refusal is None and from_source:
        refusal = _of_the_source(error) or _if_request_repeats(error, attempt, policy, notes)
    elif refusal is None:
        refusal = refusal_if_permanent(error) or _if_load_repeats(error, load_ids, policy, notes)
    if refusal is None:
        return error
    if not all(each.code in policy.keep_retrying for each in refusal.refusals):
        return refusal
    original = (error.__cause__ or error.__context__) if refusal is error else error
    return (
        original
        if isinstance(original, Exception) and not isinstance(original, UnhealableError)
        else RuntimeError(str(refusal))
    )


def _if_load_repeats(
    error: Exception, load_ids: Collection[str], policy: HealPolicy, notes: Notes
) -> UnhealableError | None:
    """An unknown error that is not the warehouse's own answer keeps its retries, and is only told to have repeated."""
    diagnosis, rejected, batch = classify(error), repeats.rejection(error), ", ".join(sorted(load_ids))
    if not load_ids or not (rejected or diagnosis.kind is Kind.UNKNOWN):
        return None
    times = _times_in_a_row(notes, batch, rejected or repeats.fingerprint(type(error).__name__, diagnosis.message))
    if times < 2:
        return None
    if rejected and diagnosis.kind not in policy.keep_retrying:
        table = diagnosis.table or (Failure.of(error).table if isinstance(error, PipelineStepFailed) else None)
        aside = set_aside("If the rows are at fault, correct the source")
        refusal = repeated(f"The warehouse rejected load {batch}", diagnosis, table and target_name(table), aside)
        return UnhealableError(refusal, trigger=diagnosis.message)
    text = (
        f"Load {batch} has failed {times} times in a row with this same error, "
        "so retries are not helping. The extracted rows are kept. Correct the cause of the error, and rerun."
    )
    log.warning("%s", text)
    error.add_note(text)
    return None


def _if_request_repeats(error: Exception, attempt: Attempt, policy: HealPolicy, notes: Notes) -> UnhealableError | None:
    diagnosis = sources.rejected_request(error)
    if diagnosis is None or diagnosis.kind in policy.keep_retrying:
        return None
    answer = f"{diagnosis.message[:8]} {repeats.fingerprint(diagnosis.message)}"
    within = None if attempt.key else _SECONDS_BETWEEN_TRIES
    if _times_in_a_row(notes, f"{attempt.key} {attempt.epoch}", answer, within) < 2:
        return None
    refusal = repeated("Nothing was extracted. The source's API rejected a request", diagnosis, None)
    return UnhealableError(refusal, trigger=diagnosis.message)


def _times_in_a_row(notes: Notes, work: str, failure: str, within: float | None = None) -> int:
    digest, now = hashlib.sha256(f"{work}\0{failure}".encode()).hexdigest()[:16], time.time()
    try:
        last = notes.read(_LAST_ERROR) or {}
        is_same = (last.get("format_version"), last.get("digest")) == (1, digest)
        times = last["times"] + 1 if is_same and (not within or now - last.get("at", 0) < within) else 1
        notes.write(_LAST_ERROR, {"format_version": 1, "digest": digest, "times": times, "at": int(now)})
    except Exception as error:
        log.warning("Could not note this error for the next try: %s", type(error).__name__)
        return 1
    return times


def _of_the_source(error: Exception) -> UnhealableError | None:
    if (diagnosis := sources.hopeless(error)) is None:
        return None
    cause = f"{diagnosis.message.rstrip('.')}. The tables that this affects are unchanged."
    refusal = Refusal(cause, diagnosis.advice, column=diagnosis.column, code=str(diagnosis.kind))
    return UnhealableError(refusal, trigger=diagnosis.message)


def refuse_hopeless_extraction(error: Exception) -> None:
    """Returns if extracting again may succeed."""
    if isinstance(error, _BAD_ARGUMENTS):
        raise UnhealableError(Refusal(str(error), _CORRECT)) from error
    if not isinstance(error, PipelineStepFailed):
        return
    failure, cause = Failure.of(error), error.exception
    if isinstance(cause, _BAD_ARGUMENTS):
        raise UnhealableError(Refusal(str(cause), _CORRECT)) from error
    diagnosis = failure.diagnosis
    if diagnosis.kind is Kind.NULL_IN_REQUIRED:
        raise UnhealableError(declared_null_refusal(None, diagnosis.column), trigger=diagnosis.message) from error
    if refusal := _of_the_source(error):
        raise refusal from error
    if not failure.may_pass:
        raise failure.refuse(way_out=f"{diagnosis.advice} Then rerun.") from error

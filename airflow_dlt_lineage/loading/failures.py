"""Reads the failure of one of dlt's steps."""

import hashlib
import logging
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from dlt import Pipeline
from dlt.common.destination.exceptions import DestinationIncompatibleLoaderFileFormatException
from dlt.common.exceptions import DictValidationException, ValueErrorWithKnownValues
from dlt.extract.exceptions import InvalidResourceDataType, ResourceNameMissing
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Diagnosis, Kind, Verdict, classify
from airflow_dlt_lineage.errors import BusyError, UnhealableError
from airflow_dlt_lineage.healing.healer import is_interrupt
from airflow_dlt_lineage.loading.heal.nulls import declared_null_refusal
from airflow_dlt_lineage.loading.oversized import oversized_column
from airflow_dlt_lineage.model.advice import set_aside
from airflow_dlt_lineage.model.refusal import Refusal, Remedy
from airflow_dlt_lineage.runs.notes import Notes

log = logging.getLogger(__name__)

#: dlt's own, so never raised bare by a resource's code.
_BAD_ARGUMENTS = (
    DestinationIncompatibleLoaderFileFormatException,
    DictValidationException,
    InvalidResourceDataType,
    ResourceNameMissing,
    ValueErrorWithKnownValues,
)
_CORRECT = "Correct the arguments, or what the source returns."
#: Extracting again would not help with these.
_NOT_OF_THE_PACKAGE = (Kind.ACCESS_DENIED, Kind.BILLING, Kind.BYTES_LIMIT)
_LAST_ERROR = "last-error.json"
#: Ids, times and counts, which differ between two tries that fail alike.
_VARIES = re.compile(r"[\w-]*\d[\w-]*")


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
            stale = "A change to the source or its hints does not reach the rows that wait. To extract them again:"
            return [Remedy("by_hand", f"{advice} Then rerun.", sql), replace(aside, summary=f"{stale} {aside.summary}")]
        stale = "The rows that wait still have it, and the old type. To extract them again:"
        declare = "If it is right, declare a type that holds it."
        again = replace(aside, summary=f"{advice} {declare} {stale} {aside.summary}")
        alter = "If the value is right, alter its column, in any staging table too, to hold it, and rerun."
        widen = Remedy("by_hand", alter, sql)
        return [widen, again] if self.step == "load" else [again]


def _oversized(error: PipelineStepFailed, table: str | None) -> tuple[str, str] | None:
    try:
        return oversized_column(cast(Pipeline, error.pipeline), error.load_id, table)
    except Exception as failure:  # the refusal holds without its column
        log.warning("Could not look for the value in load %s: %s", error.load_id, type(failure).__name__)
        return None


def refusal_if_permanent(error: Exception, sql: tuple[str, ...] = ()) -> UnhealableError | None:
    """For an error from the warehouse that we do not heal. ``sql`` is that of the heal that it ended."""
    diagnosis = classify(error)
    if isinstance(error, UnhealableError | BusyError) or diagnosis.verdict in (Verdict.TRANSIENT, Verdict.UNKNOWN):
        return None
    remedies = [Remedy("by_hand", f"{diagnosis.advice} Then rerun.")]
    remedies += [Remedy("by_hand", "Have someone with the right to do so run this, and rerun:", sql)] if sql else []
    code = "heal_failed" if sql else str(diagnosis.kind)
    refusal = Refusal(diagnosis.message, "", diagnosis.table, diagnosis.column, sql, code=code, remedies=remedies)
    return UnhealableError(refusal, trigger=diagnosis.message)


def tell_if_repeated(error: Exception, load_ids: Collection[str], notes: Notes) -> None:
    """Says, in the log and in a note on ``error``, that an unknown error came back the same from the same package.

    The error keeps its type and its retries, since nothing shows that it cannot pass. Never raises.
    """
    if not load_ids or isinstance(error, UnhealableError | BusyError):
        return
    diagnosis = classify(error)
    if diagnosis.kind is not Kind.UNKNOWN:
        return
    seen = [*sorted(load_ids), type(error).__name__, _VARIES.sub("", diagnosis.message)]
    digest = hashlib.sha256("\0".join(seen).encode()).hexdigest()[:16]
    try:
        last = notes.read(_LAST_ERROR) or {}
        times = last["times"] + 1 if (last.get("format_version"), last.get("digest")) == (1, digest) else 1
        notes.write(_LAST_ERROR, {"format_version": 1, "digest": digest, "times": times})
    except Exception as failure:
        log.warning("Could not note this error for the next try: %s", type(failure).__name__)
        return
    if times > 1:
        text = (
            f"Load {', '.join(sorted(load_ids))} has failed {times} times in a row with this same error, "
            "so retrying is not helping. Find its cause; the load is kept until then."
        )
        log.warning("%s", text)
        error.add_note(text)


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
    if not failure.may_pass:
        raise failure.refuse(way_out=f"{diagnosis.advice} Then rerun.") from error

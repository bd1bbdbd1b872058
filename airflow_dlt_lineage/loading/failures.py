"""Reads the failure of one of dlt's steps."""

from dataclasses import dataclass

from dlt.common.destination.exceptions import DestinationIncompatibleLoaderFileFormatException
from dlt.common.exceptions import DictValidationException, ValueErrorWithKnownValues
from dlt.extract.exceptions import InvalidResourceDataType, ResourceNameMissing
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Diagnosis, Kind, Verdict, classify
from airflow_dlt_lineage.errors import BusyError, UnhealableError
from airflow_dlt_lineage.healing.healer import is_interrupt
from airflow_dlt_lineage.loading.heal.nulls import declared_null_refusal
from airflow_dlt_lineage.model.advice import SET_ASIDE
from airflow_dlt_lineage.model.plan import Refusal

#: dlt's own, so never raised bare by a resource's code.
_BAD_ARGUMENTS = (
    DestinationIncompatibleLoaderFileFormatException,
    DictValidationException,
    InvalidResourceDataType,
    ResourceNameMissing,
    ValueErrorWithKnownValues,
)
_CORRECT = "Correct the arguments, or what the source returns."


@dataclass(frozen=True)
class Failure:
    diagnosis: Diagnosis
    load_id: str | None
    #: dlt's name of the table at fault. For a merge it is the chain's root.
    table: str | None
    in_merge: bool

    @classmethod
    def of(cls, error: PipelineStepFailed) -> "Failure":
        """Raises what dlt only wrapped: an interrupt, or an error of ours."""
        cause = error.exception
        if is_interrupt(cause) or isinstance(cause, UnhealableError | BusyError):
            raise cause from None
        job = str(getattr(cause, "job_id", None) or "")
        table = getattr(cause, "table_name", None) or job.partition(".")[0] or None
        return cls(classify(error), error.load_id, table, job.endswith(".sql"))

    @property
    def may_pass(self) -> bool:
        return self.diagnosis.verdict in (Verdict.TRANSIENT, Verdict.UNKNOWN)

    def refuse(self, why: str = "", *, sql: tuple[str, ...] = (), way_out: str | None = None) -> UnhealableError:
        diagnosis = self.diagnosis
        way_out = way_out or f"{diagnosis.advice} Then rerun. After a change to the source or its hints, {SET_ASIDE}."
        refusal = Refusal(
            f"{diagnosis.message} {why}".strip(), way_out, diagnosis.table or self.table, diagnosis.column, sql
        )
        return UnhealableError(refusal, trigger=diagnosis.message)


def refusal_if_permanent(error: Exception, sql: tuple[str, ...] = ()) -> UnhealableError | None:
    """For an error from the warehouse that we do not heal."""
    diagnosis = classify(error)
    if isinstance(error, UnhealableError | BusyError) or diagnosis.verdict in (Verdict.TRANSIENT, Verdict.UNKNOWN):
        return None
    way_out = f"{diagnosis.advice} Then rerun." + " Or have someone with the right to do so run this:" * bool(sql)
    refusal = Refusal(diagnosis.message, way_out, diagnosis.table, diagnosis.column, sql)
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
    # Whatever a resource raises arrives wrapped in one of dlt's errors, so a bare Arrow error is dlt's own writer's.
    if type(cause).__module__.startswith("pyarrow") and (inner := classify(str(cause))).kind is Kind.NULL_IN_REQUIRED:
        raise UnhealableError(declared_null_refusal(None, inner.column), trigger=inner.message) from error
    if failure.diagnosis.verdict is Verdict.PERMANENT:
        raise failure.refuse(way_out=f"{failure.diagnosis.advice} Then rerun.") from error

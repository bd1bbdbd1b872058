"""Errors that show themselves to be hopeless only by coming back."""

import hashlib
import re

from airflow_dlt_lineage.diagnosis import chain
from airflow_dlt_lineage.diagnosis.classifier import FailedJob, classify
from airflow_dlt_lineage.diagnosis.patterns import lazy
from airflow_dlt_lineage.diagnosis.rules.bigquery.context import MAY_PASS
from airflow_dlt_lineage.model.error_kinds import Kind

#: Ids, times and counts, which differ between two tries that fail alike.
_VARIES = lazy(r"[\w-]*\d[\w-]*")
_ANSWERS = {"dlt.DatabaseException", "google.BadRequest", "google.Forbidden", "duckdb.Error", "_duckdb.Error"}
#: DB-API's classes for trouble with the server or the connection, whatever the statement.
_NOT_OF_THE_STATEMENT = {"OperationalError", "InterfaceError", "OSError", "MemoryError", "ServerError", "RetryError"}
_JOB_MAY_PASS = ("stopped", "timeout", "resourcesExceeded", "quotaExceeded")


def fingerprint(*parts: str) -> str:
    """The same for two messages that differ only in ids, times and counts. It reveals nothing of them."""
    return hashlib.sha256("\0".join(_VARIES.sub("", part) for part in parts).encode()).hexdigest()[:16]


def rejection(error: BaseException | FailedJob) -> str | None:
    """The fingerprint of an unknown error that is the warehouse's own answer to a statement or a job.

    ``None`` for any other, and for one that speaks of an outage, a quota, a lock or a lost connection.
    """
    diagnosis = classify(error)
    # Another writer can be first to create something only once.
    if diagnosis.kind is not Kind.UNKNOWN and not (
        diagnosis.kind is Kind.CONFLICT and "already exists" in diagnosis.message.lower()
    ):
        return None
    said = _answer(error) if isinstance(error, BaseException) else _job_answer(error)
    if not said or re.search(MAY_PASS, said[:100_000].lower()):
        return None
    return fingerprint(said)


def _job_answer(job: FailedJob) -> str | None:
    result = job.error_result or {}
    return None if result.get("reason") in _JOB_MAY_PASS else result.get("message")


def _answer(error: BaseException) -> str | None:
    links = next(chain.generations(error))
    names = {name for link in links for name in chain.class_names(link)}
    families = {name.partition(".")[2] for name in names}
    if families & _NOT_OF_THE_STATEMENT:
        return None
    if names & _ANSWERS or "DatabaseError" in families:
        return chain.message(links[-1])
    return chain.attribute(links[-1], "failed_message")  # of a job that the warehouse ran by itself

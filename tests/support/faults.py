"""Makes dlt's jobs and our publish fail, on any warehouse, as a lost connection would."""

import re
from contextlib import contextmanager

import pytest
from dlt.common.destination.client import RunnableLoadJob
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.runs.records import Records

#: The files of the shop's root table, and of its first nested one.
ROOT, NESTED = r"^orders\.", r"^orders__items\."


@contextmanager
def load_fails_at(file_pattern):
    """Jobs whose file name matches do not run, and the block must end in dlt's own error."""
    original = RunnableLoadJob.run_managed

    def lost():
        raise ConnectionResetError(104, "Connection reset by peer")

    def run_managed(job, *args):
        if re.search(file_pattern, job.file_name()):
            job.run = lost
        original(job, *args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunnableLoadJob, "run_managed", run_managed)
        patch.setenv("LOAD__RAISE_ON_MAX_RETRIES", "1")
        with pytest.raises(PipelineStepFailed, match="step=load"):
            yield


@contextmanager
def publish_fails(when="before"):
    """The stage is complete. The connection breaks before the transaction, at its end, or after it has committed."""
    original = Records.commit

    def commit(records, transaction, *args, **options):
        if when == "inside":
            transaction.add([f"INSERT INTO {records.table} (no_such_column) VALUES (1)"])
            with pytest.raises(Exception, match="no_such_column"):
                original(records, transaction, *args, **options)
        elif when == "after":
            original(records, transaction, *args, **options)
        raise ConnectionResetError(104, "Connection reset by peer")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Records, "commit", commit)
        with pytest.raises(PipelineStepFailed, match="step=load"):
            yield


@contextmanager
def connection_breaks(file_pattern, *, after_the_work, times=1):
    """Gives the names of all the jobs that were started."""
    original, started, left = RunnableLoadJob.run_managed, [], [times]

    def run_managed(job, *args):
        work = job.run

        def broken():
            if after_the_work:
                work()
            raise ConnectionResetError(104, "Connection reset by peer")

        started.append(job.file_name())
        if left[0] and re.search(file_pattern, job.file_name()):
            left[0] -= 1
            job.run = broken
        original(job, *args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunnableLoadJob, "run_managed", run_managed)
        yield started
    assert left[0] < times

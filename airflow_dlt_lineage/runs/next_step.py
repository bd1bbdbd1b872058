"""What a run does next. Pure, and the only place that decides."""

from enum import Enum, auto

from airflow_dlt_lineage.model.policy import OnPending
from airflow_dlt_lineage.runs.status import BatchStatus, RunStatus


class Step(Enum):
    STOP = auto()
    EXTRACT = auto()
    #: The rest are about one batch. This removes the files and the stage of one that is finished.
    REMOVE = auto()
    PUBLISH = auto()
    SET_ASIDE = auto()
    REFUSE_GONE = auto()
    REFUSE_STALE = auto()
    REFUSE_AGAIN = auto()


def next_step(status: RunStatus, on_pending: OnPending) -> tuple[Step, BatchStatus | None]:
    for batch in status.batches:
        if batch.is_finished:
            return Step.REMOVE, batch
    if status.is_published and not any(batch.is_ours and not batch.is_superseded for batch in status.batches):
        return Step.STOP, None
    for batch in status.batches:
        may_set_aside = not batch.is_guarded and not (batch.is_ours and batch.replaces_set_aside)
        sets_aside = on_pending.startswith("set_aside") and may_set_aside
        if batch.is_superseded or (sets_aside and (batch.is_refused or not (batch.is_begun and batch.is_intact))):
            return Step.SET_ASIDE, batch
        if not batch.is_refused:
            return _for_batch(
                batch, trusts=on_pending == "trust" and batch.may_be_trusted, has_data=status.has_data
            ), batch
        if not status.has_data or (batch.is_ours and not (batch.can_read_again or status.refreshes)):
            return Step.REFUSE_AGAIN, batch
    # Any other refused batch holds back only what it shares with the extraction, which is not known yet.
    return Step.EXTRACT if status.has_data else Step.STOP, None


def _for_batch(batch: BatchStatus, *, trusts: bool, has_data: bool) -> Step:
    if not batch.is_intact:
        return Step.SET_ASIDE if has_data else Step.REFUSE_GONE
    if trusts or not batch.stale or batch.waiting - batch.stale:
        return Step.PUBLISH
    return Step.SET_ASIDE if batch.can_read_again and has_data else Step.REFUSE_STALE

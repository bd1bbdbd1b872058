"""What the records say of a run, and of a batch that waits. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.runs.batch import Batch, Resource, StateParts, with_their_groups
from airflow_dlt_lineage.runs.run_record import WITH_ROWS, Event, RunRecord


@dataclass(frozen=True)
class BatchStatus:
    id: str
    #: This run extracted it, and did so after setting another aside.
    is_ours: bool = False
    replaces_set_aside: bool = False
    #: It has been published or set aside, and only its files or its stage are left.
    is_finished: bool = False
    #: Its run has published the same resources from another batch since.
    is_superseded: bool = False
    #: Its rows are at hand, in files or in a complete stage.
    is_intact: bool = True
    #: It takes several transactions, and some have committed. It is finished if it can be.
    is_begun: bool = False
    #: The resources that are still to be published, and those of them that are stale.
    waiting: frozenset[str] = frozenset()
    stale: frozenset[str] = frozenset()
    #: The source gives the rows of all waiting resources again, or they are of no use any more.
    can_read_again: bool = False
    #: This run has tried it, and it cannot be published.
    is_refused: bool = False
    #: It is another task's, which has a stricter policy or approvers. Only that task may ask to set it aside.
    is_guarded: bool = False
    #: The dataset's cursor is behind where the batch began, after a restore or an undo. Publishing it would skip rows.
    would_skip_rows: bool = False

    @property
    def may_be_trusted(self) -> bool:
        return not (self.is_guarded or self.would_skip_rows)


@dataclass(frozen=True)
class RunStatus:
    #: Oldest first.
    batches: Sequence[BatchStatus] = ()
    #: An earlier try of this run has published its data.
    is_published: bool = False
    has_data: bool = True
    #: This run extracts even if that is all it takes to be refused again: it refreshes, which may be the way out.
    refreshes: bool = False


def last_publish(records: Sequence[RunRecord], attempt: Attempt, *, reruns: bool) -> list[RunRecord]:
    """The records of the data that this try must not load again. None after a clear, which asks for a rerun.

    Outside a scheduler there are no tries: a repeated run id is a retry unless ``reruns`` says otherwise.
    """
    own = [r for r in records if r.run_key == attempt.run_key and r.event in (*WITH_ROWS, Event.CONFIRMED)]
    if not own or own[-1].event == Event.PUBLISHED_IN_PART:
        return []
    last = own[-1]
    if attempt.try_number is None:
        is_retry = not reruns
    else:
        is_unreported = last.try_number is None  # another run published it for a task that had failed
        is_retry = is_unreported or (last.max_tries == attempt.epoch and attempt.try_number > (last.try_number or 0))
    if not is_retry or not (published := [record for record in own if record.event != Event.CONFIRMED]):
        return []
    earlier = [record for record in published if record.sequence != published[-1].sequence]
    return [*published_in_part(earlier, attempt.run_key), *published[len(earlier) :]]


def published_in_part(records: Sequence[RunRecord], run_key: str | None) -> list[RunRecord]:
    """What this run has published since it was last complete. Those resources are not extracted again."""
    own = [record for record in records if record.run_key == run_key and record.event in WITH_ROWS]
    complete = max((record.sequence for record in own if record.event == Event.PUBLISHED), default=-1)
    return [record for record in own if record.sequence > complete]


def status_of(batch: Batch, since: Sequence[RunRecord], state: StateParts, run_key: str | None) -> BatchStatus:
    """``since`` are the pipeline's records from after the batch was extracted, and ``state`` is the published one."""
    own = [record for record in since if record.batch_id == batch.id]
    others = [record for record in since if record.batch_id != batch.id and record.event in WITH_ROWS]
    done = {record.resource_key for record in own if record.event in WITH_ROWS}
    emptied = {record.resource_key for record in own if record.event == Event.EMPTIED}
    waiting = [resource for resource in batch.resources if resource.key not in done]
    moved = {r.key for r in waiting if r.key not in emptied and _has_moved(batch, r, state)}
    passed = {resource.key for resource in waiting if _is_passed(batch, resource, others)}
    of_its_run = [record for record in others if batch.owner.run_key and record.run_key == batch.owner.run_key]
    redone = {r.key for r in waiting if any(record.is_about(r) for record in of_its_run)}
    stale = with_their_groups(waiting, moved | passed | redone)
    return BatchStatus(
        batch.id,
        is_ours=run_key is not None and run_key == batch.owner.run_key,
        replaces_set_aside=batch.replaces_set_aside,
        is_finished=any(r.event == Event.SET_ASIDE or (r.event in WITH_ROWS and not waiting) for r in own),
        is_superseded=bool(redone) and all(r.key in redone for r in waiting if r.tables),
        is_begun=not stale and any(record.event in (Event.EMPTIED, Event.WRITTEN) for record in own),
        waiting=frozenset(resource.key for resource in waiting),
        stale=frozenset(stale),
        can_read_again=all(r.can_read_again or r.key in passed | redone for r in waiting),
    )


def would_skip_rows(batch: Batch, since: Sequence[RunRecord], state: StateParts, sequence: int) -> bool:
    """``sequence`` is the head's. A restored dataset counts again from a lower one."""
    if batch.refresh or not (
        moved := [r for r in batch.resources if r.write != "replace" and _has_moved(batch, r, state)]
    ):
        return False
    undone = {record.resource_key for record in since if record.event == Event.UNDONE}
    is_gone = (part in batch.state_before and part not in state for r in moved for part in r.state_parts)
    return sequence < batch.sequence or any(is_gone) or any(resource.key in undone for resource in moved)


def later_loads(batch: Batch, since: Sequence[RunRecord]) -> list[RunRecord]:
    """Those of the batch's task that were extracted after it and published before it."""
    task = batch.owner.dag_id, batch.owner.task_id
    return [
        r for r in since if r.event in WITH_ROWS and (r.batch_id or "") > batch.id and (r.dag_id, r.task_id) == task
    ]


def _has_moved(batch: Batch, resource: Resource, state: StateParts) -> bool:
    return any(state.get(part) != batch.state_before.get(part) for part in resource.state_parts)


def _is_passed(batch: Batch, resource: Resource, others: Sequence[RunRecord]) -> bool:
    """Whether publishing it now would undo a later load, or bring back rows that one has removed."""
    if batch.refresh:  # it lists what to drop when it is extracted
        return any(record.source == resource.source for record in others if record.table_name in resource.tables)
    if resource.reads == "interval" and batch.owner.work_key:
        same_work = (r for r in others if r.work_key == batch.owner.work_key and r.resource_key == resource.key)
        if any((record.batch_id or "") > batch.id for record in same_work):
            return True
    later = [record for record in later_loads(batch, others) if record.table_name in resource.tables]
    if resource.is_dated or resource.write == "append" or not later:
        return False
    return resource.writes_whole_table or any(r.refresh or r.write_disposition == "replace" for r in later)

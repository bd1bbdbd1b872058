"""What a run does next. Pure, and the only place that decides."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

OnPending = Literal["finish", "set_aside", "set_aside_and_delete", "trust"]


class Payload(Enum):
    HERE = auto()
    IN_STORE = auto()
    GONE = auto()


@dataclass(frozen=True)
class Waiting:
    """A batch that is not closed."""

    #: This run extracted it, and did so after setting another aside.
    is_ours: bool = False
    replaces_set_aside: bool = False
    #: Every one of its loads has completed.
    is_complete: bool = False
    #: Its rows are all in place, and only completions are left.
    is_written: bool = False
    #: All that it wrote can be undone, or written again, without its payload.
    is_revocable: bool = True
    #: The cursors, or the dataset, are no longer those that it was extracted against.
    is_outdated: bool = False
    payload: Payload = Payload.HERE
    #: It was tried in this run, and cannot be loaded.
    is_refused: bool = False
    #: The pipeline has gone on without it, and its run can extract again.
    is_overtaken: bool = False
    #: This run's refresh loads its tables from the start.
    is_reloaded: bool = False


@dataclass(frozen=True)
class Standing:
    #: The journal's open batch.
    open: Waiting | None = None
    #: A batch in this worker's folder that is not the open one.
    local: Waiting | None = None
    #: That one was set aside, or its run has loaded another since.
    local_is_void: bool = False
    #: That one was extracted for another dataset.
    local_is_misplaced: bool = False
    #: Version 1 parked a batch in the store.
    has_old_parked: bool = False
    #: A receipt says that all of this run's data is loaded.
    is_loaded: bool = False
    has_data: bool = True


class Action(Enum):
    STOP = auto()
    EXTRACT = auto()
    #: Of the open batch.
    LOAD = auto()
    FETCH = auto()
    COMPLETE = auto()
    CLOSE = auto()
    SET_ASIDE = auto()
    #: Abandon it, take its rows back, and leave its run to extract again.
    GIVE_UP = auto()
    REFUSE_GONE = auto()
    REFUSE_OUTDATED = auto()
    REFUSE_AGAIN = auto()
    #: Of a batch that the journal does not have open.
    PUBLISH_LOCAL = auto()
    FORGET_LOCAL = auto()
    SET_LOCAL_ASIDE = auto()
    REFUSE_MISPLACED = auto()
    FETCH_OLD = auto()


def next_action(standing: Standing, on_pending: OnPending) -> Action:
    if standing.is_loaded:
        return Action.STOP
    if standing.open:
        action = _for_open(standing.open, on_pending, has_data=standing.has_data)
        if action is Action.FETCH and standing.local:
            first = _for_local(standing.local, standing, on_pending)  # the folder holds one batch at a time
            return first if first in (Action.FORGET_LOCAL, Action.REFUSE_MISPLACED) else Action.SET_LOCAL_ASIDE
        return action
    if standing.local:
        return _for_local(standing.local, standing, on_pending)
    if standing.has_old_parked:
        return Action.FETCH_OLD
    return Action.EXTRACT if standing.has_data else Action.STOP


def _for_open(batch: Waiting, on_pending: OnPending, *, has_data: bool) -> Action:
    trusts = on_pending == "trust"
    if batch.is_complete:
        return Action.CLOSE
    is_outdated = batch.is_outdated and not trusts
    can_finish = not (is_outdated or batch.is_refused) and (batch.is_written or batch.payload is not Payload.GONE)
    # Rows that cannot be taken back would block the next load, so their batch is finished if it can be.
    if _sets_aside(batch, on_pending) and (batch.is_revocable or not can_finish):
        return Action.SET_ASIDE
    if can_finish:
        if batch.payload is Payload.HERE:
            return Action.LOAD
        return Action.COMPLETE if batch.is_written else Action.FETCH
    if batch.is_refused and not batch.is_overtaken:
        return Action.SET_ASIDE if batch.is_reloaded else Action.REFUSE_AGAIN
    if has_data and (batch.is_revocable or trusts):
        return Action.GIVE_UP
    if batch.is_reloaded:
        return Action.SET_ASIDE
    return Action.REFUSE_AGAIN if batch.is_refused else Action.REFUSE_OUTDATED if is_outdated else Action.REFUSE_GONE


def _for_local(batch: Waiting, standing: Standing, on_pending: OnPending) -> Action:
    sets_aside, trusts = _sets_aside(batch, on_pending), on_pending == "trust"
    if standing.local_is_misplaced and not trusts:
        return Action.SET_LOCAL_ASIDE if sets_aside else Action.REFUSE_MISPLACED
    if batch.is_complete:
        return Action.FORGET_LOCAL
    if sets_aside or standing.local_is_void:
        return Action.SET_LOCAL_ASIDE
    if batch.payload is Payload.GONE or (batch.is_outdated and not trusts):
        refusal = Action.REFUSE_GONE if batch.payload is Payload.GONE else Action.REFUSE_OUTDATED
        return Action.SET_LOCAL_ASIDE if standing.has_data else refusal
    if batch.is_refused:
        gives_way = batch.is_reloaded or (batch.is_overtaken and standing.has_data)
        return Action.SET_LOCAL_ASIDE if gives_way else Action.REFUSE_AGAIN
    return Action.PUBLISH_LOCAL


def _sets_aside(batch: Waiting, on_pending: OnPending) -> bool:
    return on_pending.startswith("set_aside") and not (batch.is_ours and batch.replaces_set_aside)

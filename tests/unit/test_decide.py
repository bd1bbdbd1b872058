"""Walks every state of ``next_action``, and holds each answer to the rules."""

from dataclasses import fields, replace
from itertools import product
from typing import get_args

import pytest
from airflow_dlt_lineage.runs.decide import Action, OnPending, Payload, Standing, Waiting, next_action

FLAGS = [field.name for field in fields(Waiting) if field.name != "payload"]
BATCHES = [
    Waiting(**dict(zip(FLAGS, values, strict=True)), payload=payload)
    for values in product([False, True], repeat=len(FLAGS))
    for payload in Payload
]
WRITES = {Action.LOAD, Action.COMPLETE, Action.FETCH, Action.PUBLISH_LOCAL}
REFUSALS = {action for action in Action if action.name.startswith("REFUSE")}
BOTH = [False, True]


def with_open(on_pending):
    for batch, local, has_data in product(BATCHES, [None, Waiting(), Waiting(is_complete=True)], BOTH):
        standing = Standing(batch, local, has_data=has_data)
        yield standing, next_action(standing, on_pending)


def with_local(on_pending):
    for batch, void, misplaced, old, has_data in product(BATCHES, BOTH, BOTH, BOTH, BOTH):
        standing = Standing(None, batch, void, misplaced, old, has_data=has_data)
        yield standing, next_action(standing, on_pending)


@pytest.mark.parametrize("on_pending", get_args(OnPending))
def test_an_open_batch(on_pending):
    trusts, sets_aside = on_pending == "trust", on_pending.startswith("set_aside")
    for standing, action in with_open(on_pending):
        batch, state = standing.open, (standing, action)
        assert action not in (Action.EXTRACT, Action.STOP, Action.PUBLISH_LOCAL, Action.FETCH_OLD), state
        assert (action is Action.CLOSE) == batch.is_complete, state
        if action in WRITES:
            assert not batch.is_refused, state
            assert trusts or not batch.is_outdated, state
        assert action is not Action.LOAD or batch.payload is Payload.HERE, state
        assert action is not Action.COMPLETE or batch.is_written, state
        assert action is not Action.FETCH or (batch.payload is Payload.IN_STORE and not standing.local), state
        if action is Action.GIVE_UP:
            assert standing.has_data, state
            assert batch.is_revocable or trusts, state
        if action is Action.SET_ASIDE:
            assert batch.is_reloaded or (sets_aside and not (batch.is_ours and batch.replaces_set_aside)), state
        if action in REFUSALS and not batch.is_refused:
            assert not (standing.has_data and batch.is_revocable), state
        assert next_action(replace(standing, is_loaded=True), on_pending) is Action.STOP


@pytest.mark.parametrize("on_pending", get_args(OnPending))
def test_a_batch_that_only_this_worker_has(on_pending):
    for standing, action in with_local(on_pending):
        batch, state = standing.local, (standing, action)
        assert action in {Action.PUBLISH_LOCAL, Action.FORGET_LOCAL, Action.SET_LOCAL_ASIDE, *REFUSALS}, state
        assert action is not Action.FORGET_LOCAL or batch.is_complete, state
        if action is Action.PUBLISH_LOCAL:
            assert not any((standing.local_is_void, batch.is_complete, batch.is_refused)), state
            assert batch.payload is not Payload.GONE, state
            assert on_pending == "trust" or not (batch.is_outdated or standing.local_is_misplaced), state
        if action is Action.SET_LOCAL_ASIDE and not on_pending.startswith("set_aside"):
            assert standing.local_is_void or standing.has_data or batch.is_reloaded, state


def test_setting_aside_gets_past_every_batch_but_its_own_replacement():
    for standing, action in (*with_open("set_aside"), *with_local("set_aside")):
        batch = standing.open or standing.local
        assert action not in REFUSALS or (batch.is_ours and batch.replaces_set_aside), (standing, action)


@pytest.mark.parametrize("on_pending", get_args(OnPending))
def test_with_nothing_waiting(on_pending):
    standings = [Standing(), Standing(has_data=False), Standing(is_loaded=True), Standing(has_old_parked=True)]
    actions = [next_action(standing, on_pending) for standing in standings]
    assert actions == [Action.EXTRACT, Action.STOP, Action.STOP, Action.FETCH_OLD]

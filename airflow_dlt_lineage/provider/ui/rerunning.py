"""Clears a red task, and records what was chosen for it, in one transaction. This is all that the page writes."""

from typing import Any

from fastapi import HTTPException
from sqlalchemy.exc import IntegrityError

from airflow_dlt_lineage.provider.operators.state import CHOICE_KEY, CHOICE_VERSION, CONF_KEY, EVENT_PREFIX
from airflow_dlt_lineage.provider.reporting import report
from airflow_dlt_lineage.provider.signatures import signed
from airflow_dlt_lineage.provider.ui import airflow_db
from airflow_dlt_lineage.provider.ui.access import approvers_of
from airflow_dlt_lineage.provider.ui.choosing import Picked
from airflow_dlt_lineage.provider.ui.entries import MOVED_ON, Entry


def run_again(stopped: Entry, user: Any) -> None:
    with airflow_db.session() as db:
        ti = _still_red(db, stopped)
        airflow_db.add_to_audit_log(db, ti, "clear", user, stopped.task)
        _cleared(db, ti, stopped, user)


def run_again_with(refused: Entry, picked: Picked, user: Any) -> None:
    who = {"via": "page", "by": user.get_name(), "at": report.now()}
    place = refused.report.model_dump(include={"pipeline", "dataset"}) if refused.report else {}
    chosen = [described.model_copy(update=who) for described in picked.described]
    event = report.bounded(report.build("chosen", [], try_number=refused.task_try, chosen=chosen, **place))
    with airflow_db.session() as db:
        ti = _still_red(db, refused)
        try:  # keys are unique, so only one person gets past this
            airflow_db.add_state(db, ti, f"{EVENT_PREFIX}chosen.{ti.try_number}", event)
        except IntegrityError:
            raise HTTPException(409, MOVED_ON) from None
        airflow_db.add_to_audit_log(db, ti, CONF_KEY, user, picked.choices)
        ti = _cleared(db, ti, refused, user)
        choice = {"format_version": CHOICE_VERSION, "epoch": ti.max_tries, "choices": picked.choices, **who}
        # The entry is task state too, so the task compares those whom the user was checked against with its own.
        choice["approvers"] = sorted(approvers_of(refused))
        airflow_db.delete_state(db, ti, CHOICE_KEY)
        airflow_db.add_state(db, ti, CHOICE_KEY, signed(choice, refused))


def _still_red(db: Any, entry: Entry) -> Any:
    ti = airflow_db.locked_instance(db, entry.task)
    if ti is None or (ti.state, ti.try_number) != ("failed", entry.task_try):
        raise HTTPException(409, MOVED_ON)
    return ti


def _cleared(db: Any, ti: Any, entry: Entry, user: Any) -> Any:
    """Returns the task instance that will run, which from Airflow 3.4 is another row."""
    airflow_db.clear(db, ti, user)
    db.flush()
    ti = airflow_db.locked_instance(db, entry.task)
    if ti is None or ti.state is not None:
        raise HTTPException(409, "The task could not be cleared. Is it still in the DAG?")
    return ti

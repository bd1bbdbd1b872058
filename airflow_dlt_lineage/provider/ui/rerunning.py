"""Records a choice and clears its task, in one transaction. This is all that the page ever writes."""

import json
from typing import Any

from airflow.api_fastapi.core_api.datamodels.task_instances import ClearTaskInstancesBody
from airflow.api_fastapi.core_api.routes.public.task_instances import post_clear_task_instances
from airflow.models.dagbag import DBDagBag
from airflow.models.log import Log
from airflow.models.task_state_store import TaskStateStoreModel
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from fastapi import HTTPException
from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from airflow_dlt_lineage.provider.operators.state import CHOICE_KEY, CHOICE_VERSION, CONF_KEY, EVENT_PREFIX
from airflow_dlt_lineage.provider.reporting import report
from airflow_dlt_lineage.provider.ui.choosing import Picked
from airflow_dlt_lineage.provider.ui.entries import MOVED_ON, Entry


def rerun(refused: Entry, picked: Picked, user: Any) -> None:
    task = refused.model_dump(include={"dag_id", "run_id", "task_id", "map_index"})
    who = {"via": "page", "by": user.get_name(), "at": report.now()}
    place = refused.report.model_dump(include={"pipeline", "dataset"}) if refused.report else {}
    chosen = [described | who for described in picked.described]
    event = report.bounded(report.build("chosen", [], try_number=refused.task_try, chosen=chosen, **place))
    with create_session(scoped=False) as session:
        ti = session.scalar(select(TaskInstance).filter_by(**task).with_for_update(of=TaskInstance))
        if ti is None or (ti.state, ti.try_number) != ("failed", refused.task_try):
            raise HTTPException(409, MOVED_ON)

        def keep(key: str, value: dict[str, Any]) -> None:
            session.add(TaskStateStoreModel(dag_run_id=ti.dag_run.id, **task, key=key, value=json.dumps(value)))
            session.flush()

        try:
            keep(f"{EVENT_PREFIX}chosen.{ti.try_number}", event)  # keys are unique, so only one person gets past this
        except IntegrityError:
            raise HTTPException(409, MOVED_ON) from None
        session.add(Log(CONF_KEY, ti, owner=who["by"], extra=json.dumps(picked.choices)))
        _clear(ti, user, session)
        if ti.state is not None:
            raise HTTPException(409, "The task could not be cleared. Is it still in the DAG?")
        session.execute(delete(TaskStateStoreModel).filter_by(**task, key=CHOICE_KEY))
        keep(CHOICE_KEY, {"format_version": CHOICE_VERSION, "epoch": ti.max_tries, "choices": picked.choices, **who})


def _clear(ti: Any, user: Any, session: Any) -> None:
    """As Airflow's own button does with "Downstream" and "Only failed"."""
    body = ClearTaskInstancesBody(
        dry_run=False,
        dag_run_id=ti.run_id,
        task_ids=[ti.task_id if ti.map_index < 0 else (ti.task_id, ti.map_index)],
        include_downstream=True,
        only_failed=True,
    )
    post_clear_task_instances(dag_id=ti.dag_id, dag_bag=DBDagBag(), body=body, session=session, user=user)

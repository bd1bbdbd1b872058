"""Who may read a DAG's entries, who may choose a remedy, and the proof that a choice was made on this page."""

from typing import Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.configuration import conf
from fastapi import HTTPException, Request
from itsdangerous import BadData, URLSafeTimedSerializer

from airflow_dlt_lineage.provider.ui.entries import Entry

_TICKET_SECONDS = 3600


def may_read(request: Request, user: Any, dag_id: str) -> bool:
    entities = (None, DagAccessEntity.TASK_INSTANCE, DagAccessEntity.XCOM)
    return all(_may(request, user, "GET", entity, dag_id) for entity in entities)


def require_reader(request: Request, user: Any, dag_id: str) -> None:
    if not may_read(request, user, dag_id):
        raise HTTPException(403, "You do not have access to the task instances and XComs of this DAG.")


def why_not_choose(request: Request, user: Any, dag_id: str, refused: Entry | None) -> str | None:
    if not _may(request, user, "PUT", DagAccessEntity.TASK_INSTANCE, dag_id):
        return "Choosing a remedy needs the right to edit this DAG's task instances."
    offers = refused.report.offers if refused and refused.report else []
    names = {approver.id: approver.name for offer in offers for approver in offer.approvers}
    if names and not get_auth_manager().is_authorized_hitl_task(assigned_users=set(names), user=user):
        return f"Only this task's approvers may choose a remedy: {', '.join(names.values())}."
    return None


def require_own_page(request: Request) -> None:
    """Browsers say this over HTTPS and on loopback. Elsewhere the ticket alone keeps other sites out."""
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise HTTPException(403, "This request came from another site.")


def ticket(user: Any, shown: dict[str, Any]) -> str:
    """Only the page that shows a plan has one, and another site cannot read that page."""
    return _signer(user).dumps(shown)


def read_ticket(user: Any, text: str) -> dict[str, Any]:
    try:
        return _signer(user).loads(text, max_age=_TICKET_SECONDS)
    except BadData:
        raise HTTPException(403, "This plan was not shown to you within the last hour. Choose again.") from None


def _signer(user: Any) -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(conf.get_mandatory_value("api", "secret_key"), salt=f"schema-heals {user.get_id()}")


def _may(request: Request, user: Any, method: Any, entity: DagAccessEntity | None, dag_id: str) -> bool:
    try:
        requires_access_dag(method, entity, dag_id)(request, user)
    except HTTPException:
        return False
    return True

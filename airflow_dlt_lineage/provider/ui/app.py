"""The page's routes. Each needs Airflow's login, and shows only DAGs whose XComs the user may read."""

from collections.abc import Awaitable, Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, field_validator

from airflow_dlt_lineage.provider.ui import access, choosing, store
from airflow_dlt_lineage.provider.ui.entries import FORMAT_VERSION, MOVED_ON, OUTCOMES, Entry, Report
from airflow_dlt_lineage.provider.ui.pages import render

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_NO_NUL = r"^[^\x00]*$"

app = FastAPI(openapi_url=None)
app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))


class Filters(BaseModel):
    dag_id: str = Field("", pattern=_NO_NUL)
    outcome: str = Field("", pattern=f"^({'|'.join(OUTCOMES)})?$")
    #: Part of the name of a DAG, run, task, pipeline, dataset, table or column.
    q: str = ""
    #: 0 for any time.
    days: int = Field(0, ge=0, le=36500)
    offset: int = Field(0, ge=0, le=10**6)
    limit: int = Field(25, ge=1, le=100)

    def link(self, offset: int) -> str:
        return "?" + urlencode(self.model_copy(update={"offset": offset}).model_dump(exclude_defaults=True))


class TaskKey(BaseModel):
    dag_id: str = Field(min_length=1, pattern=_NO_NUL)
    run_id: str = Field(pattern=_NO_NUL)
    task_id: str = Field(pattern=_NO_NUL)
    map_index: int = Field(-1, ge=-1, lt=2**31)

    @field_validator("map_index", mode="before")
    @classmethod
    def _unmapped(cls, value: Any) -> Any:
        return -1 if value == "{MAP_INDEX}" else value  # Airflow leaves it so for a task that is not mapped

    @property
    def query(self) -> str:
        return urlencode(self.model_dump())


@app.get("/", response_class=HTMLResponse)
def history_page(request: Request, user: GetUserDep, filters: Annotated[Filters, Query()]) -> str:
    dag_ids = _readable_dags(request, user)
    entries, more = _search(request, user, filters, dag_ids)
    return render("history", entries=entries, more=more, filters=filters, dag_ids=dag_ids)


@app.get("/api/heals")
def history(request: Request, user: GetUserDep, filters: Annotated[Filters, Query()]) -> dict[str, Any]:
    entries, more = _search(request, user, filters, _readable_dags(request, user))
    return {"format_version": FORMAT_VERSION, "entries": entries, "more": more}


@app.get("/task", response_class=HTMLResponse)
def task_page(request: Request, user: GetUserDep, key: Annotated[TaskKey, Query()]) -> str:
    return _task_page(request, user, key)


async def _form(request: Request) -> dict[str, str]:
    access.require_own_page(request)
    return {name: value for name, value in (await request.form()).items() if isinstance(value, str)}


Form = Annotated[dict[str, str], Depends(_form)]


@app.post("/review")
def review(request: Request, user: GetUserDep, key: Annotated[TaskKey, Query()], form: Form) -> Response:
    """Shows the plan that a choice leads to, and changes nothing."""
    refused, report = _choosable(request, user, key, form.get("try"))
    try:
        picked = choosing.picked(report, form)
    except ValueError as error:
        return HTMLResponse(_task_page(request, user, key, form, str(error)), 422)
    ticket = access.ticket(user, {"task": key.model_dump(), "form": form})
    return HTMLResponse(render("review", entry=refused, picked=picked, ticket=ticket, key=key))


@app.post("/confirm")
def confirm(request: Request, user: GetUserDep, form: Form) -> Response:
    shown = access.read_ticket(user, form.get("ticket", ""))
    key = TaskKey(**shown["task"])
    refused, report = _choosable(request, user, key, shown["form"]["try"])
    from airflow_dlt_lineage.provider.ui.rerunning import rerun  # which needs Airflow 3.3, as a timeline does

    rerun(refused, choosing.picked(report, shown["form"]), user)
    return RedirectResponse(f"task?{key.query}#confirmed", 303)


def _task_entries(request: Request, user: Any, key: TaskKey) -> list[Entry]:
    access.require_reader(request, user, key.dag_id)
    return list(store.entries([key.dag_id], **key.model_dump(exclude={"dag_id"})))


def _task_page(request: Request, user: Any, key: TaskKey, form: dict[str, str] | None = None, problem: str = "") -> str:
    entries = _task_entries(request, user, key)
    refused = entries[0] if entries and entries[0].can_be_remedied else None
    denial = refused and access.why_not_choose(request, user, key.dag_id, refused)
    state = entries[0].task_state if entries else store.task_state(**key.model_dump())
    return render("task", entries=entries, key=key, state=state, denial=denial, form=form or {}, problem=problem)


def _choosable(request: Request, user: Any, key: TaskKey, try_number: str | None) -> tuple[Entry, Report]:
    """The refusal that the user was looking at, if it still stands and they may remedy it."""
    latest = next(iter(_task_entries(request, user, key)), None)
    if denial := access.why_not_choose(request, user, key.dag_id, latest):
        raise HTTPException(403, denial)
    if not (latest and latest.report and latest.can_be_remedied and str(latest.task_try) == try_number):
        raise HTTPException(409, MOVED_ON)
    return latest, latest.report


def _search(request: Request, user: Any, filters: Filters, readable: list[str]) -> tuple[list[Entry], bool]:
    if filters.dag_id:
        access.require_reader(request, user, filters.dag_id)
    since = datetime.now(UTC) - timedelta(days=filters.days) if filters.days else None
    with closing(store.entries([filters.dag_id] if filters.dag_id else readable, since=since)) as entries:
        matching = (entry for entry in entries if entry.matches(filters.outcome, filters.q))
        found = list(islice(matching, filters.offset, filters.offset + filters.limit + 1))
    return found[: filters.limit], len(found) > filters.limit


def _readable_dags(request: Request, user: Any) -> list[str]:
    return [dag_id for dag_id in store.dags_with_reports() if access.may_read(request, user, dag_id)]


@app.middleware("http")
async def _with_headers(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await call_next(request)
    response.headers.update(_HEADERS)
    return response


@app.exception_handler(HTTPException)
def _denied(request: Request, error: HTTPException) -> Response:
    text = "Sign in to Airflow to see schema heals." if error.status_code == 401 else str(error.detail)
    return _problem(request, error.status_code, text)


@app.exception_handler(RequestValidationError)
def _invalid(request: Request, error: RequestValidationError) -> Response:
    return _problem(request, 422, " ".join(f"{found['loc'][-1]}: {found['msg']}." for found in error.errors()))


def _problem(request: Request, status: int, text: str) -> Response:
    if request.url.path.endswith("/api/heals"):
        return JSONResponse({"detail": text}, status)
    return HTMLResponse(render("problem", text=text, can_go_back=request.method == "POST" and status != 401), status)

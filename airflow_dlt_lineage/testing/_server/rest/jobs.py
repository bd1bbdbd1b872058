"""The jobs resource."""

from ..errors import Json
from ..jobs.registry import Job
from . import uploads
from .routing import PROJECT, Call, Reply, route
from .tables import page_of_rows

_PAGE, _LARGEST_PAGE = 50, 1000
_JOB_MEMBERS = ("labels", "dryRun", "jobTimeoutMs")
_REQUEST_MEMBERS = ("location", "requestId", "timeoutMs", "maxResults", "formatOptions", "jobCreationMode", "kind")


@route("POST", PROJECT + "/jobs", "submit")
def insert(call: Call, project: str) -> Json:
    return call.jobs.submit(project, call.json, call.record).resource()


@route("POST PUT", "/upload" + PROJECT + "/jobs", "upload")
def upload(call: Call, project: str) -> Json | Reply:
    return uploads.receive(call, lambda body, data: call.jobs.submit(project, body, call.record, data).resource())


@route("GET", PROJECT + "/jobs/{job_id}", "job")
def get(call: Call, project: str, job_id: str) -> Json:
    return call.jobs.get(project, job_id, call.query.get("location")).resource()


@route("POST", PROJECT + "/jobs/{job_id}/cancel", "cancel")
def cancel(call: Call, project: str, job_id: str) -> Json:
    job = call.jobs.get(project, job_id, call.query.get("location"))
    call.jobs.cancel(job)
    return {"kind": "bigquery#jobCancelResponse", "job": job.resource()}


@route("GET", PROJECT + "/jobs", "list")
def list_(call: Call, project: str) -> Json:
    states = {state.lower() for state in call.query_lists.get("stateFilter", ("done", "running"))}
    earliest, latest = int(call.query.get("minCreationTime", 0)), int(call.query.get("maxCreationTime", 2**63))
    # A page's token is the place of its first job, which newer jobs do not move.
    start = int(call.query.get("pageToken") or len(call.jobs.all))
    found = [
        (place, job)
        for place, job in reversed(list(enumerate(call.jobs.all.values(), 1))[:start])
        if job.reference["projectId"] == project
        and (call.flag("allUsers") or job.record["token"] == call.record["token"])
        and ("done" if job.done else "running") in states
        and earliest <= int(job.statistics["creationTime"]) <= latest
        and not call.query.get("parentJobId")
    ]
    size = min(int(call.query.get("maxResults") or _PAGE), _LARGEST_PAGE)
    listed = [{**job.resource(), "state": "DONE" if job.done else "RUNNING"} for _, job in found[:size]]
    return {"jobs": listed} | ({"nextPageToken": str(found[size][0])} if len(found) > size else {})


@route("POST", PROJECT + "/queries", "submit")
def query(call: Call, project: str) -> Json:
    body = call.json
    job = call.jobs.by_request.get(body.get("requestId", ""))
    if job is None:
        config = {key: value for key, value in body.items() if key not in _JOB_MEMBERS + _REQUEST_MEMBERS}
        configuration = {key: body[key] for key in _JOB_MEMBERS if key in body} | {"query": config}
        submitted = {"jobReference": {"location": body.get("location")}, "configuration": configuration}
        job = call.jobs.submit(project, submitted, call.record)
        if body.get("requestId") and not job.error:
            call.jobs.by_request[body["requestId"]] = job
    # BigQuery waits ten seconds before it admits that a job is still running; a test need not.
    _wait(call, job, min(int(body.get("timeoutMs", 1000)), 1000))
    return _results(job, body, micros=bool(body.get("formatOptions", {}).get("useInt64Timestamp")))


@route("GET", PROJECT + "/queries/{job_id}", "job")
def results(call: Call, project: str, job_id: str) -> Json:
    job = call.jobs.get(project, job_id, call.query.get("location"))
    _wait(call, job, min(int(call.query.get("timeoutMs", 10_000)), 10_000))
    return _results(job, call.query, micros=call.flag("formatOptions.useInt64Timestamp"))


def _wait(call: Call, job: Job, milliseconds: int) -> None:
    call.state.changed.wait_for(lambda: job.done, milliseconds / 1000)


def _results(job: Job, options: Json, *, micros: bool) -> Json:
    if job.error:
        raise job.error
    reply: Json = {"kind": "bigquery#queryResponse", "jobReference": job.reference, "jobComplete": job.done}
    statistics = job.statistics | job.statistics.get("query", {})
    reply |= {key: value for key, value in statistics.items() if key not in ("query", "referencedTables")}
    if job.result:
        reply |= page_of_rows(job.result.data, job.result.fields, options, micros=micros)
    elif job.done:
        reply["totalRows"] = "0"
    return reply

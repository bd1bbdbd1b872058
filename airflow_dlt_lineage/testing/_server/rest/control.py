"""The endpoints behind LocalBigQuery's own methods."""

import time
from dataclasses import asdict, replace

from ..catalog import Ref
from ..controls import LOST, Controls, Rule
from ..errors import ApiError, Json, invalid
from ..switches import Switches
from .routing import Call, route


@route("POST", "/stand-in/reset", None)
def reset(call: Call) -> Json:
    for job in [*call.jobs.queued, *call.jobs.held]:
        call.jobs.cancel(job)
    call.state.controls, call.state.catalog.switches = Controls(), Switches()
    return {}


@route("POST", "/stand-in/requests", None)
def requests(call: Call) -> Json:
    return {"requests": [{k: v for k, v in record.items() if k != LOST} for record in call.state.controls.log]}


@route("POST", "/stand-in/fail", None)
def fail(call: Call) -> Json:
    error = ApiError(**call.json["error"])
    call.state.controls.faults.append(Rule(**call.json["rule"], error=error))
    return {}


@route("POST", "/stand-in/hold", None)
def hold(call: Call) -> Json:
    call.state.controls.holds.append(Rule(**call.json))
    return {}


@route("POST", "/stand-in/release", None)
def release(call: Call) -> Json:
    call.state.controls.holds.clear()
    call.jobs.release()
    return {}


@route("POST", "/stand-in/jobs", None)
def jobs(call: Call) -> Json:
    call.state.changed.wait_for(lambda: call.jobs.held, call.json.get("wait", 0))
    held = [job.reference["jobId"] for job in call.jobs.held]
    return {"held": held, "cancelled": list(call.state.controls.cancelled)}


@route("POST", "/stand-in/latency", None)
def latency(call: Call) -> Json:
    call.state.controls.latency = float(call.json["seconds"])
    return {}


@route("POST", "/stand-in/configure", None)
def configure(call: Call) -> Json:
    catalog = call.state.catalog
    known = asdict(catalog.switches)
    if unknown := call.json.keys() - known.keys():
        raise invalid(f"Unknown switch {', '.join(sorted(unknown))}. The switches are: {', '.join(known)}")
    catalog.switches = replace(catalog.switches, **call.json)
    return {}


@route("POST", "/stand-in/streaming-buffer", None)
def streaming_buffer(call: Call) -> Json:
    catalog = call.state.catalog
    table = catalog.get(Ref(*call.json["table"]))
    until = time.monotonic() + call.json["seconds"]
    catalog.put(replace(table, streaming_until=until, streamed=table.buffered), dml=True)
    return {}

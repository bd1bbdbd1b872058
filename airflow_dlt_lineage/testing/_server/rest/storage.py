"""As much of Cloud Storage's JSON API as staging and gs:// loads need. Every bucket exists."""

import base64
import hashlib
import re
import time
from datetime import UTC, datetime
from urllib.parse import quote

import google_crc32c

from ..errors import ApiError, Json, unsupported
from ..state import Blob
from . import uploads
from .routing import Call, Reply, page, route

_BUCKET = "/storage/v1/b/{bucket}"


def _objects(call: Call, bucket: str) -> dict[str, Blob]:
    return call.state.buckets.setdefault(bucket, {})


def _blob(call: Call, bucket: str, name: str) -> Blob:
    if name not in _objects(call, bucket):
        raise ApiError(404, "notFound", f"No such object: {bucket}/{name}")
    return _objects(call, bucket)[name]


def _check_generation(call: Call, bucket: str, name: str) -> None:
    blob = _objects(call, bucket).get(name)
    if call.query.get("ifGenerationMatch") not in (None, blob.resource["generation"] if blob else "0"):
        raise ApiError(412, "conditionNotMet", "At least one of the pre-conditions you specified did not hold.")


def _count_write(call: Call, bucket: str, name: str) -> None:
    if not (interval := call.state.catalog.switches.object_write_interval) or call.record["kind"] != "storage":
        return
    writes, path, now = call.state.controls.object_writes, f"{bucket}/{name}", time.monotonic()
    if path in writes and now - writes[path] < interval:
        raise ApiError(429, "rateLimitExceeded", f"The object {path} exceeded the rate limit for object mutations.")
    writes[path] = now


def _store(call: Call, bucket: str, metadata: Json, data: bytes) -> Json:
    name, generation = metadata["name"], str(time.time_ns() // 1000)
    _check_generation(call, bucket, name)
    _count_write(call, bucket, name)
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    resource = {
        "contentType": "application/octet-stream",
        **{key: value for key, value in metadata.items() if value is not None},
        "kind": "storage#object",
        "id": f"{bucket}/{name}/{generation}",
        "bucket": bucket,
        "size": str(len(data)),
        "generation": generation,
        "metageneration": "1",
        "etag": generation,
        "timeCreated": now,
        "updated": now,
        "md5Hash": base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode(),
        "crc32c": base64.b64encode(google_crc32c.Checksum(data).digest()).decode(),
        "mediaLink": f"http://{call.headers['Host']}/download/storage/v1/b/{bucket}/o/{quote(name, safe='')}?alt=media",
    }
    _objects(call, bucket)[name] = Blob(data, resource)
    return resource


@route("POST", "/storage/v1/b", "storage")
def create_bucket(call: Call) -> Json:
    return get_bucket(call, call.json["name"])


@route("GET", _BUCKET, "storage")
def get_bucket(call: Call, bucket: str) -> Json:
    return {"kind": "storage#bucket", "id": bucket, "name": bucket, "location": "US"}


@route("GET", _BUCKET + "/o", "storage")
def list_objects(call: Call, bucket: str) -> Json:
    if call.query.get("matchGlob"):
        raise unsupported("matchGlob")
    prefix, delimiter = call.query.get("prefix", ""), call.query.get("delimiter")
    first, end = call.query.get("startOffset", ""), call.query.get("endOffset")
    items, prefixes = [], set()
    for name in sorted(name for name in _objects(call, bucket) if name.startswith(prefix)):
        if name < first or (end and name >= end):
            continue
        if delimiter and delimiter in name[len(prefix) :]:
            prefixes.add(name[: name.index(delimiter, len(prefix)) + len(delimiter)])
        else:
            items.append(_objects(call, bucket)[name].resource)
    return {"kind": "storage#objects", "prefixes": sorted(prefixes), **page(call, "items", items)}


@route("POST PUT", "/upload" + _BUCKET + "/o", "storage")
def upload(call: Call, bucket: str) -> Json | Reply:
    return uploads.receive(call, lambda metadata, data: _store(call, bucket, metadata, data))


@route("POST", "/stand-in/objects/{bucket}/{name*}", None)
def put(call: Call, bucket: str, name: str) -> Json:
    return _store(call, bucket, {"name": name}, call.body)


@route("POST", _BUCKET + "/o/{name}/{verb}/b/{to_bucket}/o/{to_name}", "storage")
def copy(call: Call, bucket: str, name: str, verb: str, to_bucket: str, to_name: str) -> Json:
    blob = _blob(call, bucket, name)
    resource = _store(call, to_bucket, {**blob.resource, "name": to_name}, blob.data)
    sizes = {"totalBytesRewritten": resource["size"], "objectSize": resource["size"]}
    return {"done": True, "resource": resource, **sizes} if verb == "rewriteTo" else resource


@route("GET", "(?:/download)?" + _BUCKET + "/o/{name*}", "storage")
def get(call: Call, bucket: str, name: str) -> Json | Reply:
    data, resource = _blob(call, bucket, name)
    _check_generation(call, bucket, name)
    if call.query.get("alt") != "media":
        return resource
    headers = {"Content-Type": resource["contentType"], "X-Goog-Generation": resource["generation"]}
    span = re.fullmatch(r"bytes=(\d*)-(\d*)", call.headers.get("Range", ""))
    if span is None:
        return Reply(200, data, headers | {"X-Goog-Hash": f"crc32c={resource['crc32c']},md5={resource['md5Hash']}"})
    start = int(span[1]) if span[1] else max(len(data) - int(span[2]), 0)
    part = data[start : int(span[2]) + 1 if span[1] and span[2] else None]
    if not part:
        raise ApiError(416, "requestedRangeNotSatisfiable", "The requested range is not satisfiable.")
    return Reply(206, part, headers | {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(data)}"})


@route("DELETE", _BUCKET + "/o/{name*}", "storage")
def delete(call: Call, bucket: str, name: str) -> Reply:
    _blob(call, bucket, name)
    _check_generation(call, bucket, name)
    _count_write(call, bucket, name)
    del _objects(call, bucket)[name]
    return Reply(204)

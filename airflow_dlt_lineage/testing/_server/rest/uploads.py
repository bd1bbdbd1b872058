"""Google's multipart and resumable uploads, which BigQuery and Cloud Storage share."""

import json
import re
import uuid
from collections.abc import Callable

from ..controls import LOST
from ..errors import Json, invalid, not_found
from .routing import Call, Reply


def receive(call: Call, finish: Callable[[Json, bytes], Json]) -> Json | Reply:
    """Takes one request of an upload, and calls `finish` with the metadata and the bytes once they are all here."""
    if "upload_id" in call.query:
        return _chunk(call, finish)
    named = {"name": call.query["name"]} if "name" in call.query else {}
    match call.query.get("uploadType"):
        case "resumable":
            upload_id = uuid.uuid4().hex
            call.state.uploads[upload_id] = named | call.json, bytearray()
            conditions = "".join(f"&{key}={value}" for key, value in call.query.items() if key.startswith("if"))
            url = f"http://{call.headers['Host']}{call.record['path']}?uploadType=resumable&upload_id={upload_id}"
            return Reply(headers={"Location": url + conditions})
        case "multipart":
            metadata, data = _parts(call)
            return finish(named | metadata, data)
    return finish(named, call.body)


def _parts(call: Call) -> tuple[Json, bytes]:
    boundary = re.escape((call.headers.get_boundary() or "").strip("'").encode())
    # Google's clients end these lines with CRLF, and gcsfs with LF.
    newline = b"\r\n" if re.match(rb"\s*--" + boundary + b"\r\n", call.body) else b"\n"
    parts = re.split(b"(?:^|" + newline + b")--" + boundary, call.body)[1:3]
    if len(parts) != 2:
        raise invalid("A multipart upload needs a metadata part and a media part")
    metadata, data = (part.partition(newline * 2)[2] for part in parts)
    return json.loads(metadata), data


def _chunk(call: Call, finish: Callable[[Json, bytes], Json]) -> Json | Reply:
    upload_id = call.query["upload_id"]
    if upload_id not in call.state.uploads:
        raise not_found(f"Upload {upload_id}")
    metadata, data = call.state.uploads[upload_id]
    span = re.fullmatch(r"bytes (?:(\d+)--?\d+|\*)/(\d+|\*)", call.headers.get("Content-Range", ""))
    data[int(span[1]) if span and span[1] else len(data) :] = call.body
    if span and (span[2] == "*" or len(data) < int(span[2])):
        return Reply(308, headers={"Range": f"bytes=0-{len(data) - 1}"} if data else {})
    # Kept after a 5xx, to which a client answers by sending the chunk again.
    reply = finish(metadata, bytes(data))
    if LOST not in call.record:
        del call.state.uploads[upload_id]
    return reply

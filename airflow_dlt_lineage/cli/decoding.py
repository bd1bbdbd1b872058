"""From a file's bytes to its text, however it was saved."""

import gzip
import io
import zlib
from typing import BinaryIO

from charset_normalizer import from_bytes

from airflow_dlt_lineage.errors import SetupError

#: Left to choose among all code pages, the library takes a Western log for an Eastern one.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Office document",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"%PDF": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
}
_AS_TEXT = "Pass the log as text, or compressed with gzip."
_CHUNK = 2**20


def read_text(file: BinaryIO, name: str, keep: int) -> str:
    """Of a longer file, about the last ``keep`` bytes: a log ends with what it died of."""
    stream: BinaryIO | gzip.GzipFile = io.BufferedReader(file)  # type: ignore[type-var]
    if stream.peek(2).startswith(b"\x1f\x8b"):  # type: ignore[union-attr]
        stream = gzip.GzipFile(fileobj=stream)
    try:
        data = bytearray(stream.read(_CHUNK))
        if kind := next((kind for start, kind in _NOT_TEXT.items() if data.startswith(start)), None):
            raise SetupError(f"{name} is {kind}. {_AS_TEXT}")
        while chunk := stream.read(_CHUNK):
            data += chunk
            del data[: max(0, len(data) - keep) // 4 * 4]
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise SetupError(f"{name} is a gzip file that is damaged or cut short.") from None
    # A log that was cut inside a UTF-8 character, at either end, is still UTF-8. So is one with stray bytes.
    whole = bytes(data).lstrip(bytes(range(0x80, 0xC0))).rstrip(bytes(range(0x80, 0x100)))
    found = from_bytes(whole, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    text = data.decode(found.encoding if found else "utf-8", "replace")
    if not found and text.count("\ufffd") > len(text) // 5:
        raise SetupError(f"{name} is not text. {_AS_TEXT}")
    return text.replace("\ufeff", "").replace("\0", "")

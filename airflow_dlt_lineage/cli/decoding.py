"""From a file's bytes to its text, however it was saved."""

import gzip
import zlib
from typing import BinaryIO

from charset_normalizer import from_bytes

from airflow_dlt_lineage.errors import SetupError

#: Left to choose among all code pages, the library takes a Western log for an Eastern one.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]
_CHUNK = 2**20


def read_text(file: BinaryIO, name: str, keep: int) -> str:
    """Of a longer file, about the last ``keep`` bytes: a log ends with what it died of."""
    stream, data = gzip.GzipFile(fileobj=file) if name.lower().endswith(".gz") else file, bytearray()
    try:
        while chunk := stream.read(_CHUNK):
            del data[: max(0, len(data) - keep) // 4 * 4]
            data += chunk
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise SetupError(f"{name} is not a whole gzip file: it is damaged or cut short.") from None
    if (found := from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()) is None:
        raise SetupError(f"{name} is not text in one encoding. Save it as UTF-8, or pass a .gz file by its name.")
    return str(found).replace("\ufeff", "").replace("\0", "")

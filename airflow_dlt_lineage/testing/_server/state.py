"""Everything that one stand-in holds."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .catalog import Catalog
from .controls import Controls
from .errors import Json
from .sql.context import Session
from .sql.engine import Engine


class Blob(NamedTuple):
    data: bytes
    resource: Json


@dataclass
class State:
    sql_log: Path | None = None
    catalog: Catalog = field(default_factory=Catalog)
    engine: Engine = field(default_factory=Engine)
    controls: Controls = field(default_factory=Controls)
    sessions: dict[str, Session] = field(default_factory=dict)
    buckets: dict[str, dict[str, Blob]] = field(default_factory=dict)
    #: Resumable uploads under way: what each was opened with, and its bytes so far.
    uploads: dict[str, tuple[Json, bytearray]] = field(default_factory=dict)
    #: Held while a request is served, and notified when a job changes state.
    changed: threading.Condition = field(default_factory=threading.Condition)

"""What the journal needs from the place that keeps it."""

import hashlib
import json
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.recovery import locks
from airflow_dlt_lineage.recovery.journal import Holder, Journal, Permit
from airflow_dlt_lineage.recovery.store import FORMAT_VERSION, DamagedError, check_version

TABLE = "_dlt_journal"
#: The version of a document that does not exist.
ABSENT = 0


class Steps(NamedTuple):
    done: set[int]
    #: Not known to be done, and may have had an effect.
    begun: set[int]


class Keeper(ABC):
    """Keeps one document for each pipeline, and one, under ``None``, for the whole dataset."""

    #: Where the dataset is. It holds no secret.
    place: str

    @abstractmethod
    def _read(self, pipeline_name: str | None) -> tuple[str | None, Any]: ...

    @abstractmethod
    def _write(self, pipeline_name: str | None, text: str, version: Any) -> Any: ...

    @abstractmethod
    def _where(self, pipeline_name: str | None) -> str: ...

    def revoke(self, permit: Permit) -> Steps:
        """Once this returns, nothing more can be written under the permit. Safe to repeat."""
        return Steps(set(), set())

    def execute(self, permit: Permit, statements: Sequence[str]) -> None:
        """Runs statements of our own, unless the permit has been revoked."""
        raise NotImplementedError

    def read(self, pipeline_name: str | None) -> tuple[dict[str, Any] | None, Any]:
        """The document and its version."""
        with self._reading(pipeline_name):
            text, version = self._read(pipeline_name)
            return None if text is None else check_version(json.loads(text), self._where(pipeline_name)), version

    def write(self, pipeline_name: str | None, document: dict[str, Any], version: Any) -> Any:
        """The new version, or ``None`` if the document no longer has ``version``."""
        text = json.dumps({"format_version": FORMAT_VERSION, **document}, separators=(",", ":"))
        return self._write(pipeline_name, text, version)

    def read_journal(self, pipeline_name: str) -> tuple[Journal | None, Any]:
        document, version = self.read(pipeline_name)
        with self._reading(pipeline_name):
            return None if document is None else Journal.from_dict(document), version

    def write_journal(self, pipeline_name: str, old: Journal, new: Journal, version: Any) -> Any:
        return self.write(pipeline_name, new.to_dict(), version)

    def is_alive(self, holder: Holder) -> bool:
        return holder.expires_at > time.time() and not locks.has_ended_here(holder.token)

    @contextmanager
    def for_another_thread(self) -> Iterator["Keeper"]:
        yield self

    @contextmanager
    def _reading(self, pipeline_name: str | None) -> Iterator[None]:
        try:
            yield
        except (json.JSONDecodeError, DamagedError, KeyError, TypeError) as error:
            cause = f"{self._where(pipeline_name)} was changed by hand and cannot be read ({type(error).__name__})."
            way_out = "Restore it. Or, once no load is half done, delete it: finished runs are then forgotten."
            raise UnhealableError(Refusal(cause, way_out, code="damaged_journal")) from None


def key_of(pipeline_name: str) -> str:
    """A name that any warehouse takes, and that differs for any two pipelines."""
    readable = re.sub(r"[^a-z0-9]+", "_", pipeline_name.lower())[:60]
    return f"{readable}_{hashlib.sha256(pipeline_name.encode()).hexdigest()[:8]}"

"""What a pipeline remembers from run to run, on whichever worker."""

from typing import Any, Protocol


class Notes(Protocol):
    """Small JSON documents by name. A write is stored by the end of the run, so a kill may lose it."""

    def read(self, name: str) -> dict[str, Any] | None: ...

    def write(self, name: str, document: dict[str, Any]) -> None: ...

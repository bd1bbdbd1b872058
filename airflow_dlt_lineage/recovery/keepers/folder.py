"""For destinations that we do not heal: the journal is a file in the working directory, and records no writes."""

from pathlib import Path
from typing import Any

from airflow_dlt_lineage.recovery.journal import Holder, Journal
from airflow_dlt_lineage.recovery.keepers.base import Keeper
from airflow_dlt_lineage.recovery.store import DamagedError, Folder

_NAME = "heal-journal.json"


class FolderKeeper(Keeper):
    """The lock on the working directory is all the exclusion that it needs."""

    def __init__(self, working_dir: Path, place: str) -> None:
        self._path = working_dir / _NAME
        self.place = place

    def read_journal(self, pipeline_name: str) -> tuple[Journal | None, Any]:
        try:
            document = Folder.at(self._path.parent).read(_NAME)
            return None if document is None else Journal.from_dict(document), 1
        except (DamagedError, KeyError, TypeError):
            return None, 1

    def is_alive(self, holder: Holder) -> bool:
        return False

    def _read(self, pipeline_name: str | None) -> tuple[str | None, Any]:
        return None, 1  # no other pipeline can see this folder

    def _write(self, pipeline_name: str | None, text: str, version: Any) -> Any:
        if pipeline_name is not None:
            part = self._path.with_suffix(".part")
            part.write_text(text, encoding="utf-8")
            part.replace(self._path)
        return 1

    def _where(self, pipeline_name: str | None) -> str:
        return str(self._path)

"""Which pipelines write each root table of a dataset. Two that share one share its staging copy, so they take turns."""

import logging
from collections.abc import Collection

from airflow_dlt_lineage.recovery.keepers.base import Keeper

log = logging.getLogger(__name__)


class SharedTables:
    def __init__(self, keeper: Keeper, pipeline_name: str) -> None:
        self._keeper = keeper
        self._name = pipeline_name
        self._warned: set[str] = set()

    def writers(self, adding: Collection[str] = ()) -> dict[str, list[str]]:
        """Root tables, by pipeline. ``adding`` are entered as this pipeline's."""
        while True:
            document, version = self._keeper.read(None)
            tables = (document or {}).get("tables", {})
            ours = tables.get(self._name, [])
            if set(adding) <= set(ours):
                return tables
            tables = tables | {self._name: sorted({*ours, *adding})}
            if self._keeper.write(None, {"tables": tables}, version) is not None:
                return tables

    def rival(self, roots: Collection[str]) -> str | None:
        """Who is loading one of these now. Asked after our permit is stored, so one of two rivals sees the other."""
        for name, theirs in self.writers(roots).items() if roots else ():
            if name == self._name or set(roots).isdisjoint(theirs):
                continue
            journal, _ = self._keeper.read_journal(name)
            if journal is None:
                continue
            if journal.permit and (common := _among(roots, journal.permit.roots)):
                if journal.holder and self._keeper.is_alive(journal.holder):
                    return f"{journal.holder.name} of pipeline {name} is loading table {common}"
                self._keeper.revoke(journal.permit)  # its batch stays as it is, for its own next try
            waiting = [root for load in journal.batch.waiting for root in load.roots] if journal.batch else []
            if name not in self._warned and (common := _among(roots, waiting)):
                self._warned.add(name)
                log.warning("Pipeline %s has an unfinished load in table %s, which this run loads too.", name, common)
        return None


def _among(ours: Collection[str], theirs: Collection[str]) -> str | None:
    common = min(set(ours) & set(theirs), default=None)
    return common and common.partition(".")[2]

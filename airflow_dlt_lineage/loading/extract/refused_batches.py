"""What a refused batch means for a new extraction.

The new one waits for it only where they share a resource or a table. If the source can be read again, the new batch
takes the old one's place, provided that the old one's rows have come back.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from dlt.extract import DltSource

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.extract import intervals
from airflow_dlt_lineage.loading.extract.returned_rows import have_returned
from airflow_dlt_lineage.loading.waiting import WaitingBatch
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.phrases import quoted
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.runs.batch import Resource, with_their_groups
from airflow_dlt_lineage.runs.status import BatchStatus

log = logging.getLogger(__name__)

#: These are about one run's own rows, and later runs have nothing to do with them.
_OF_ONE_RUN = ("rows_differ", "rows_missing", "earlier_rows_unknown", "older_hard_delete")
#: Someone is to decide about that very batch.
_LEFT_TO_OTHERS = ("other_task", "approval_needed", "dry_run")


@dataclass
class RefusedBatch:
    run: RunContext
    waiting: WaitingBatch
    status: BatchStatus
    #: The new extraction's refresh.
    refresh: str | None
    #: Its resources, or those that write its tables, which the new extraction has selected.
    met: set[str] = field(default_factory=set)
    #: The new extraction leaves those out.
    holds_back: bool = False

    @property
    def error(self) -> UnhealableError:
        assert self.waiting.refusal
        return self.waiting.refusal

    @property
    def resources(self) -> list[Resource]:
        return [resource for resource in self.waiting.batch.resources if resource.key in self.status.waiting]

    @property
    def is_in_the_way(self) -> bool:
        return self.status.is_ours or bool(self.met)

    def held_back(self, source: DltSource) -> set[str]:
        """Call before each source is extracted. Gives the names of those that must wait."""
        names = set(self._shared_with(source))
        self.met |= {f"{source.name}/{name}" for name in names}
        is_left_to_others = any(refusal.code in _LEFT_TO_OTHERS for refusal in self.error.refusals)
        if not names or self._is_reloaded or (self.status.can_read_again and not is_left_to_others):
            return set()
        if not self.run.policy.isolate_tables:
            raise self.error
        self.holds_back = True
        return names

    def gives_way_to(self, new: WaitingBatch) -> bool:
        """If not, ``error`` says why it stays."""
        unread = sorted(r.name for r in self.resources if r.tables and r.key not in self.met)
        if self._is_reloaded and unread:
            self.waiting.refusal = UnhealableError(partial_refresh(unread))
        is_new = {resource.key for resource in new.batch.resources}
        if self.holds_back or unread or not self.met <= is_new:
            return False
        refused = [refusal.column for refusal in self.error.refusals if refusal.column]
        pairs = ((r, table) for r in self.resources for table in r.tables if not self._is_reloaded)
        if lacking := [table for r, table in pairs if not have_returned(self.waiting, new, r, table, refused)]:
            log.warning(
                "The source no longer gives all rows of %s that %s holds. So that batch stays, also if its cause is "
                "corrected in the source. Extracting again would lose those rows.",
                quoted(lacking),
                self.waiting.batch,
            )
        return not lacking

    def keys_in(self, new: WaitingBatch) -> set[str]:
        """The resources of the new batch that cannot be published while this one waits."""
        return with_their_groups(new.batch.resources, self.met)

    @property
    def _is_reloaded(self) -> bool:
        return bool(self.refresh) and self.refresh != self.waiting.batch.refresh

    def _shared_with(self, source: DltSource) -> Iterator[str]:
        owner, attempt = self.waiting.batch.owner, self.run.attempt
        if not self.status.is_ours and all(refusal.code in _OF_ONE_RUN for refusal in self.error.refusals):
            return
        if not self.status.is_ours and self.waiting.batch.refresh and not self.refresh and self.status.can_read_again:
            return
        ours = self.resources
        if not self.status.is_ours and any(r.is_by_interval for r in ours) and intervals.is_of_another(attempt, owner):
            ours = [resource for resource in ours if not resource.is_by_interval]
        keys, tables = {r.key for r in ours}, {table for resource in ours for table in resource.tables}
        for name, resource in source.selected_resources.items():
            table = (
                None
                if callable(resource.table_name)
                else source.schema.naming.normalize_tables_path(resource.table_name)
            )
            if f"{source.name}/{name}" in keys or table in tables:
                yield name


def partial_refresh(unread: list[str]) -> Refusal:
    cause = (
        f"The failed batch also holds rows of {quoted(unread)}, which this refresh does not read again. "
        "Nothing was loaded."
    )
    way_out = f"Keep the refresh, and also {advice.SET_ASIDE}. The next run of {quoted(unread)} then reads the source."
    return Refusal(cause, code="partial_refresh", remedies=[replace(advice.set_aside(), summary=way_out)])

"""A run on a destination that we do not heal. dlt loads straight into its tables, and finishes what it left there.

Finished runs are kept in the pipeline's state, which dlt stores with the load, so that every worker knows them.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from dlt import Pipeline
from dlt.extract import DltSource
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Verdict
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.dlt_compat import internals, stored_state, working_dir
from airflow_dlt_lineage.loading.dlt_compat.extract_step import SourceHooks
from airflow_dlt_lineage.loading.extract.extraction import Extraction, without
from airflow_dlt_lineage.loading.extract.normalizing import normalize
from airflow_dlt_lineage.loading.extract.resources import reads_of
from airflow_dlt_lineage.loading.failures import Failure
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.loading.worker_folder import WorkerFolder
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.policy import HealPolicy, OnPending
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.results import HealRun
from airflow_dlt_lineage.runs import package_store
from airflow_dlt_lineage.runs.migrations import m2_journal
from airflow_dlt_lineage.runs.package_store import PackageStore
from airflow_dlt_lineage.runs.store import FORMAT_VERSION, Folder

log = logging.getLogger(__name__)

#: The name of a source that does not exist, under which the state holds the runs.
_RUNS = "airflow_dlt_lineage"
_MOST_RUNS = 500


@dataclass
class UnstagedRun:
    pipeline: Pipeline
    target: Target
    policy: HealPolicy
    attempt: Attempt
    on_pending: OnPending
    folder: WorkerFolder
    aside: Folder
    extraction: Extraction
    may_extract: Callable[[], bool]
    _notices: list[Notice] = field(default_factory=list)
    #: The resources that this extraction appends with no cursor, each with how it reads.
    _appended: dict[str, str] = field(default_factory=dict)

    def run(self) -> HealRun:
        log.info(
            "On %s, loads are not staged, tables are not healed, and a rerun cannot replace rows.", self.target.kind
        )
        earlier = None
        if pending := working_dir.load_ids(self.folder.path):
            begun = self._own_run() or {}
            is_ours = bool(set(pending) & set(begun.get("loads", ())))
            if self.on_pending.startswith("set_aside") and not (is_ours and begun.get("replaces_set_aside")):
                self._set_aside(pending)
            elif is_ours or not self.extraction.has_data:
                return HealRun(self._load(), load_ids=tuple(pending))
            else:
                earlier = self._load()
        self._restore()
        loads = tuple(filter(None, [earlier]))
        if (own := self._own_run()) and self._is_retry(own):
            log.info("This run's data is loaded already, so nothing is extracted again.")
            return HealRun(None, load_ids=tuple(own["loads"]), earlier_loads=loads)
        if not self.extraction.has_data or not self.may_extract():
            return HealRun(None, earlier_loads=loads)
        self._extract()
        info = self._load()
        return HealRun(info, (), tuple(info.loads_ids if info else ()), loads, tuple(self._notices))

    def _restore(self) -> None:
        """A long-lived pipeline object must see what other workers have loaded, so dlt is asked each time."""
        if stored_state.is_restored(self.pipeline):
            self.pipeline.sync_destination()
            internals.mark_synced(self.pipeline)
            self.folder.open(was_in_use=False)  # dlt empties the folder if the dataset is gone

    def _runs(self, state: Any = None) -> list[dict[str, Any]]:
        return list(((state or self.pipeline.state).get("sources") or {}).get(_RUNS, {}).get("runs", ()))

    def _own_run(self) -> dict[str, Any] | None:
        key = self.attempt.run_key
        if found := next((run for run in reversed(self._runs()) if key and run["run_key"] == key), None):
            return found
        old = [
            record for record in m2_journal.local_receipts(self.folder.path) if record.run_key == key and record.load_id
        ]
        return (
            {"loads": [r.load_id for r in old], "try": old[0].try_number, "max_tries": old[0].max_tries}
            if old
            else None
        )

    def _is_retry(self, own: dict[str, Any]) -> bool:
        attempt = self.attempt
        if attempt.try_number is None or self.policy.on_rerun == "skip":
            return self.policy.on_rerun in (None, "skip")
        return bool(own["try"] is None or (own["max_tries"] == attempt.epoch and attempt.try_number > own["try"]))

    def _extract(self) -> None:
        hooks = SourceHooks(self.pipeline, self._choose, self._note_appends, splits_state=True, at_end=self._note_run)
        self.extraction.extract(self.policy, hooks)

    def _choose(self, source: DltSource) -> DltSource | None:
        """Leaves out the resources whose rows this work has appended already."""
        attempt, names = self.attempt, set[str]()
        if self.policy.on_rerun == "append" or self.extraction.refresh:
            return source
        for run in self._runs():
            is_same_run = attempt.run_key and run["run_key"] == attempt.run_key
            is_same_work = attempt.work_key and run["work_key"] == attempt.work_key
            appended = {
                key for key, reads in run["appended"].items() if is_same_run or (is_same_work and reads == "interval")
            }
            names |= {name for name in source.selected_resources if f"{source.name}/{name}" in appended}
        for name in sorted(names):
            text = f"this work has appended rows before, which {self.target.kind} cannot replace. Nothing was loaded."
            way_out = 'To load them again, delete the earlier rows and set on_rerun="append".'
            if self.policy.on_rerun == "replace":
                raise UnhealableError(Refusal(text, way_out, name, code="earlier_rows_unknown"))
            self._notices.append(
                Notice(NoticeKind.NOT_RELOADED, f"{self.target.dataset}.{name}", None, f"{text} {way_out}", way_out)
            )
            log.warning("Notice (%s): %s", self._notices[-1].kind, self._notices[-1])
        return without(source, names)

    def _note_appends(self, source: DltSource) -> list[str]:
        state = stored_state.parts_of(stored_state.being_extracted())
        for name, resource in source.selected_resources.items():
            if resource.write_disposition == "append" and (reads := reads_of(source, resource, state)) != "cursor":
                self._appended[f"{source.name}/{name}"] = reads
        return []

    def _note_run(self, load_ids: list[str]) -> None:
        """Only with rows, so that a run with nothing new makes no load."""
        attempt, state = self.attempt, stored_state.being_extracted()
        if attempt.run_key and load_ids:
            run = {
                "run_key": attempt.run_key,
                "work_key": attempt.work_key,
                "try": attempt.try_number,
                "max_tries": attempt.epoch,
                "loads": load_ids,
                "appended": self._appended,
                "replaces_set_aside": self.on_pending.startswith("set_aside"),
            }
            runs = [*self._runs(state), run][-_MOST_RUNS:]
            state.setdefault("sources", {})[_RUNS] = {"format_version": FORMAT_VERSION, "runs": runs}

    def _load(self) -> Any:
        normalize(self.pipeline, None)
        try:
            info = self.pipeline.load()
        except PipelineStepFailed as error:
            failure = Failure.of(error)
            if failure.may_pass:
                raise
            if failure.diagnosis.verdict is not Verdict.FIXABLE:
                raise failure.refuse() from error
            way_out = (
                f"Make the column nullable yourself, fill it if it is a root key, and rerun. Or {advice.SET_ASIDE}."
            )
            raise failure.refuse(f"We cannot heal on {self.target.kind}.", way_out=way_out) from error
        if left := working_dir.load_ids(self.folder.path):
            raise RuntimeError(f"dlt returned before load {', '.join(left)} was complete. The package is kept.")
        return info

    def _set_aside(self, load_ids: list[str]) -> None:
        log.warning("Setting aside load %s. Rows that it has written stay in their tables.", ", ".join(load_ids))
        with self.folder.scratch() as copy:
            working_dir.copy_packages(self.folder.path, copy, load_ids)
            PackageStore(package_store.new_place_aside(self.aside, datetime.now(UTC))).save(load_ids[0], copy)
        self.folder.drop_packages()
        package_store.delete_expired(self.aside, datetime.now(UTC))

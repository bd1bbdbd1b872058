"""A run on a destination that we do not heal. dlt loads straight into its tables, and finishes what it left there.

Finished runs are kept in the pipeline's state, which dlt stores with the load, so that every worker knows them.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

from dlt import Pipeline
from dlt.common.destination.client import JobClientBase, WithStateSync
from dlt.common.destination.exceptions import DestinationUndefinedEntity
from dlt.common.pipeline import LoadInfo
from dlt.extract import DltSource
from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import Verdict
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.dlt_compat import direct_step, internals, stage_step, stored_state, working_dir
from airflow_dlt_lineage.loading.dlt_compat.around_extract import around_each_source
from airflow_dlt_lineage.loading.dlt_compat.extract_step import SourceHooks
from airflow_dlt_lineage.loading.extract import intervals
from airflow_dlt_lineage.loading.extract.extraction import Extraction, without
from airflow_dlt_lineage.loading.extract.normalizing import normalize
from airflow_dlt_lineage.loading.extract.resources import reads_of
from airflow_dlt_lineage.loading.failures import Failure
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.loading.unstaged import half_done
from airflow_dlt_lineage.loading.unstaged.future_times import refusing_future_times
from airflow_dlt_lineage.loading.unstaged.new_keys import key_refusals
from airflow_dlt_lineage.loading.unstaged.plain_files import PlainFiles, is_plain
from airflow_dlt_lineage.loading.unstaged.stored_rows import StoredRows, stored_rows
from airflow_dlt_lineage.loading.unstaged.writes import is_refreshed, only_adds
from airflow_dlt_lineage.loading.worker_folder import WorkerFolder
from airflow_dlt_lineage.model import advice
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.policy import HealPolicy, OnPending
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.results import HealRun
from airflow_dlt_lineage.runs import package_store
from airflow_dlt_lineage.runs.migrations import m2_journal, unstaged_runs
from airflow_dlt_lineage.runs.package_store import PackageStore
from airflow_dlt_lineage.runs.store import FORMAT_VERSION, Folder

log = logging.getLogger(__name__)

_MOST_RUNS = 500
#: The state's column may hold as few as 65,535 bytes, which the cursors need too.
_MOST_STATE_BYTES = 30_000
#: As often as dlt tries a job by default.
_TRIES = 5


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
    _resources: list[str] = field(default_factory=list)
    #: The source in hand is refreshed, and its tables have rows.
    _empties: bool = False
    #: The runs that the state held before this extraction.
    _earlier: list[dict[str, Any]] = field(default_factory=list)

    def run(self) -> HealRun:
        log.info(
            "On %s, loads are not staged, tables are not healed, and a rerun cannot replace rows.", self.target.kind
        )
        earlier = None
        if pending := working_dir.load_ids(self.folder.path):
            begun = self._own_run() or {}
            is_ours = bool(set(pending) & set(begun.get("loads", ())))
            is_given_up = self.on_pending.startswith("set_aside") and not (is_ours and begun.get("replaces_set_aside"))
            if is_given_up or self._is_superseded(pending):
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

    def _is_superseded(self, pending: list[str]) -> bool:
        """Whether another worker has done the waiting load's run, or this run's refresh is the way out of a refusal."""
        stored = self._stored_state()
        if stored and stored[0] not in pending:
            waiting = {run["run_key"]: run for run in self._runs() if set(run["loads"]) & set(pending)}
            known = [run["loads"] for run in self._runs()]
            if any(r["run_key"] in waiting and r["loads"] and r["loads"] not in known for r in self._runs(stored[1])):
                return True
            self._refuse_if_stale(pending[0], *stored)
        return bool(self.extraction.refresh and self.extraction.has_data and self._refusals())

    def _refuse_if_stale(self, load_id: str, stored_by: str, stored: stored_state.State) -> None:
        """dlt would keep the cursors of only one of the two loads, and the other's rows would be read again."""
        snapshot = working_dir.snapshot_of(working_dir.package_path(self.folder.path, load_id))
        if self.on_pending == "trust" or stored_by < load_id or working_dir.unreadable(snapshot):
            return
        before, after = map(stored_state.parts_of, (working_dir.read_state(snapshot), self.pipeline.state))
        moved = {
            part
            for part, value in after.items()
            if value != before.get(part) and not part.startswith(unstaged_runs.SOURCE)
        }
        if moved and stored_state.parts_of(stored) != after:
            cause = (
                f"An earlier try left {half_done.named(load_id)} on this worker, and another worker has since finished "
                f"{half_done.named(stored_by)}. Both moved the cursors of {', '.join(sorted(moved))}, so loading the "
                "first now could double rows. Nothing was loaded."
            )
            raise UnhealableError(Refusal(cause, code="stale", remedies=[advice.set_aside(), advice.trust()]))

    def _stored_state(self) -> tuple[str, stored_state.State] | None:
        """The destination's, with the load that stored it."""
        name, schema = self.pipeline.pipeline_name, self.pipeline.default_schema
        client: JobClientBase = internals.job_client(self.pipeline, schema)
        if not (stored_state.is_restored(self.pipeline) and isinstance(client, WithStateSync)):
            return None
        with client, suppress(DestinationUndefinedEntity):
            if client.is_storage_initialized() and (found := client.get_stored_state(name)):
                return found._dlt_load_id or "", stored_state.decoded(name, found.state)
        return None

    def _restore(self) -> None:
        """A long-lived pipeline object must see what other workers have loaded, so dlt is asked each time."""
        if stored_state.is_restored(self.pipeline):
            self.pipeline.sync_destination()
            internals.mark_synced(self.pipeline)
            self.folder.open(was_in_use=False)  # dlt empties the folder if the dataset is gone

    def _runs(self, state: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        return unstaged_runs.runs_in(state or self.pipeline.state)

    def _own_run(self) -> dict[str, Any] | None:
        key = self.attempt.run_key
        if found := next(
            (run for run in reversed(self._runs()) if key and run["run_key"] == key and run["loads"]), None
        ):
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
        self._earlier = self._runs()
        hooks = SourceHooks(self.pipeline, self._choose, self._note_appends, splits_state=True, at_end=self._note_run)
        with around_each_source(self.pipeline, partial(refusing_future_times, self.policy)):
            self.extraction.extract(self.policy, hooks)

    def _choose(self, source: DltSource) -> DltSource | None:
        """Leaves out the resources whose rows this work has appended already."""
        attempt, names = self.attempt, set[str]()
        stored = self.pipeline.schemas.get(source.schema.name) if self.extraction.refresh else None
        tables = stored.data_tables(seen_data_only=True) if stored else ()
        self._empties = any(table.get("resource") in source.selected_resources for table in tables)
        if self.policy.on_rerun == "append" or self.extraction.refresh:
            return source
        for run in self._earlier:
            is_same_run = attempt.run_key and run["run_key"] == attempt.run_key
            is_same_work = attempt.work_key and run["work_key"] == attempt.work_key
            appended = {
                key for key, reads in run["appended"].items() if is_same_run or (is_same_work and reads == "interval")
            }
            names |= {name for name in source.selected_resources if f"{source.name}/{name}" in appended}
            if is_same_run and self.policy.on_rerun == "replace":  # a cursor would only read on
                appends = {name for name, r in source.selected_resources.items() if r.write_disposition == "append"}
                names |= appends.intersection(run.get("resources", ()))
        for name in sorted(names):
            text = (
                f"An earlier try or run has appended the rows of `{name}` for this run or interval, and on "
                f"{self.target.kind} they cannot be replaced. `{name}` was left as it is."
            )
            way_out = (
                "To load them again, delete the earlier rows in the warehouse, and set "
                'HealPolicy(on_rerun="append") in the DAG file.'
            )
            if self.policy.on_rerun == "replace":
                raise UnhealableError(Refusal(text, way_out, name, code="earlier_rows_unknown"))
            self._notices.append(
                Notice(NoticeKind.NOT_RELOADED, f"{self.target.dataset}.{name}", None, f"{text} {way_out}", way_out)
            )
            log.warning("Notice (%s): %s", self._notices[-1].kind, self._notices[-1])
        return without(source, names)

    def _note_appends(self, source: DltSource) -> list[str]:
        state = stored_state.parts_of(stored_state.being_extracted())
        reads = {name: reads_of(source, resource, state) for name, resource in source.selected_resources.items()}
        for name, resource in source.selected_resources.items():
            if resource.write_disposition == "append" and reads[name] != "cursor":
                self._appended[f"{source.name}/{name}"] = reads[name]
        if self._empties and intervals.reads_only_its_own(self.attempt, has_reader="interval" in reads.values()):
            raise UnhealableError(intervals.refresh_refusal())
        self._resources += source.selected_resources
        if self._appended:  # each source's package may be the last that is loaded
            self._store_run([])
        return []

    def _note_run(self, load_ids: list[str]) -> None:
        """Only with rows, so that a run with nothing new makes no load."""
        if load_ids:
            self._store_run(load_ids)
        elif self._earlier:
            self._store_runs(self._earlier)
        else:
            stored_state.being_extracted().get("sources", {}).pop(unstaged_runs.SOURCE, None)

    def _store_run(self, load_ids: list[str]) -> None:
        """With no ``load_ids``, the run has more to load."""
        if (attempt := self.attempt).run_key:
            run = {
                "run_key": attempt.run_key,
                "work_key": attempt.work_key,
                "try": attempt.try_number,
                "max_tries": attempt.epoch,
                "loads": load_ids,
                "appended": dict(self._appended),
                "resources": list(self._resources),
                "replaces_set_aside": self.on_pending.startswith("set_aside"),
            }
            runs = [*self._earlier, run][-_MOST_RUNS:]
            while len(runs) > 1 and len(stored_state.encoded({"runs": runs})) > _MOST_STATE_BYTES:
                runs = runs[len(runs) // 10 + 1 :]
            self._store_runs(runs)

    def _store_runs(self, runs: list[dict[str, Any]]) -> None:
        sources = stored_state.being_extracted().setdefault("sources", {})
        sources[unstaged_runs.SOURCE] = {"format_version": FORMAT_VERSION, "runs": runs}

    def _packages(self) -> list[Package]:
        default = internals.default_schema_of(self.pipeline)
        load_ids = working_dir.load_ids(self.folder.path)
        return [Package(self.pipeline, self.target, load_id, default_schema=default) for load_id in load_ids]

    def _refusals(self) -> list[Refusal]:
        normalize(self.pipeline, None)
        refusals: list[Refusal] = []
        for package in self._packages():
            # Before the connection is open, since a DuckLake whose catalog is a DuckDB file allows only one.
            appended = self._appended_since(package) if self.on_pending != "trust" else {}
            with stored_rows(package.client) as stored:
                refusals += key_refusals(package, stored) if stored else ()
                refusals += self._half_done(package, stored, appended) if stored and self.on_pending != "trust" else ()
        return refusals

    def _appended_since(self, package: Package) -> dict[str, str]:
        """For each root table that is only added to, the load after which one may have been left half done.

        The last run that loaded the table's resource has dealt with whatever was unfinished before it.
        """
        pending, found = set(working_dir.load_ids(self.folder.path)), {}
        finished = [run for run in self._runs() if run["loads"] and not pending & set(run["loads"])]
        for root in package.tables:
            if only_adds(package, root) and not is_refreshed(package, root):
                resource = package.schema.tables[root].get("resource")
                since = [max(run["loads"]) for run in finished if resource in run.get("resources", ())]
                found[root] = max(since) if since else self._last_stored_by
        return found

    def _half_done(self, package: Package, stored: StoredRows, appended: dict[str, str]) -> Iterator[Refusal]:
        yield from half_done.own_refusals(package, stored, has_bucket=self.pipeline.staging is not None)
        pending = set(working_dir.load_ids(self.folder.path))
        for root, after in appended.items():
            if is_plain(package, root):
                files = PlainFiles(package, root)
                yield from (*files.own_refusals(), *files.earlier_refusals(after, pending))
            elif stored.exists(root):
                load_ids = stored.unfinished_loads(root, self.pipeline.pipeline_name, after)
                yield from half_done.earlier_refusals(package, stored, root, [i for i in load_ids if i not in pending])

    @cached_property
    def _last_stored_by(self) -> str:
        return (self._stored_state() or ("0",))[0]

    def _load(self) -> LoadInfo:
        """dlt would repeat a job whose answer was lost. Here the tables are looked at again before each try."""
        for tries_left in reversed(range(_TRIES)):
            if refusals := self._refusals():
                refused = UnhealableError(*refusals)
                refused.load_ids = tuple(working_dir.load_ids(self.folder.path))
                raise refused
            for package in self._packages():
                half_done.restart_interrupted(package)
            try:
                info = direct_step.load_in_order(self.pipeline)
                break
            except PipelineStepFailed as error:
                self._refuse_if_permanent(error)
                if not (tries_left and stage_step.is_transient_job_error(error.exception)):
                    raise
        if left := working_dir.load_ids(self.folder.path):
            raise RuntimeError(f"dlt returned before load {', '.join(left)} was complete. The package is kept.")
        return info

    def _refuse_if_permanent(self, error: PipelineStepFailed) -> None:
        failure = Failure.of(error)
        if failure.may_pass:
            return
        if failure.diagnosis.verdict is not Verdict.FIXABLE:
            raise failure.refuse() from error
        column = failure.diagnosis.column or "the column that the error names"
        way_out = (
            f"In the warehouse, let {column} hold NULL, adding it if need be, and fill it if it is a root key. "
            f"Then rerun. Or {advice.SET_ASIDE}."
        )
        raise failure.refuse(f"Tables on {self.target.kind} are not healed.", way_out=way_out) from error

    def _set_aside(self, load_ids: list[str]) -> None:
        log.warning("Setting aside load %s. Rows that it has written stay in their tables.", ", ".join(load_ids))
        with self.folder.scratch() as copy:
            working_dir.copy_packages(self.folder.path, copy, load_ids)
            PackageStore(package_store.new_place_aside(self.aside, datetime.now(UTC))).save(load_ids[0], copy)
        self.folder.drop_packages()
        package_store.delete_expired(self.aside, datetime.now(UTC))

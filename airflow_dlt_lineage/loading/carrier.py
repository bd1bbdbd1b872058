"""Keeps a pipeline's working directory and its package store in step."""

import logging
import shutil
from pathlib import Path

from dlt import Pipeline

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.cursors import Cursors
from airflow_dlt_lineage.loading.dlt_compat import internals
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.advice import SET_ASIDE
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.recovery.lost import LostLoads
from airflow_dlt_lineage.recovery.parking import Parking, delete_expired, new_place_aside
from airflow_dlt_lineage.recovery.pending import Pending
from airflow_dlt_lineage.recovery.store import Folder

log = logging.getLogger(__name__)

_PENDING = "heal-pending.json"
_LAST = "heal-last.json"


class Carrier:
    """With a store, the store says what is pending, and a working directory is only a copy."""

    def __init__(self, pipeline: Pipeline, target: Target, store: Folder | None) -> None:
        self._pipeline = pipeline
        self._target = target
        self._dir = Path(pipeline.working_dir)
        self._local = Folder.at(self._dir)
        dataset = (store or Folder.at(Path(pipeline.pipelines_dir, ".heal"))) / target.server / target.dataset
        self.leases = dataset / "leases" if store else None
        self.home = dataset / "pipelines" / pipeline.pipeline_name
        self.parking = Parking(self.home / "pending") if store else None
        self.lost = LostLoads(self.home)
        self.cursors = Cursors(pipeline, self.home)

    def local_load_ids(self) -> list[str]:
        return sorted({*self._pipeline.list_extracted_load_packages(), *self._pipeline.list_normalized_load_packages()})

    def local_pending(self) -> Pending | None:
        if not (load_ids := self.local_load_ids()):
            return None
        document = self._local.read(_PENDING)
        pending = Pending.from_dict(document, self._dir / _PENDING) if document else None
        if pending is None or (pending.load_ids and not set(pending.load_ids) & set(load_ids)):
            return Pending(str(self._target), load_ids=load_ids, checked=True)  # left by plain dlt
        if pending.target != str(self._target):
            cause = (
                f"Pipeline {self._pipeline.pipeline_name} has a load waiting for {pending.target}, not {self._target}."
            )
            raise UnhealableError(Refusal(cause, f"Give each dataset its own pipeline name, or {SET_ASIDE}."))
        pending.load_ids = pending.load_ids or load_ids
        return pending

    def save(self, pending: Pending) -> None:
        self._local.write(_PENDING, pending.to_dict())
        if self.parking and pending.parked:
            self.parking.checkpoint(pending)

    def park(self, pending: Pending) -> None:
        if self.parking and not pending.parked:
            pending.parked = True
            self.parking.park(pending, self._dir, internals.PORTABLE_PATHS)
        self._local.write(_PENDING, pending.to_dict())

    def restore(self, pending: Pending) -> None:
        assert self.parking
        log.info("Fetching load %s from %s", ", ".join(pending.load_ids), self.parking.folder)
        with self.parking.unpacked(self._dir) as files:
            self._local.write(_PENDING, pending.to_dict())
            internals.prepare_load_storage(self._pipeline)
            # dlt would take this worker's finished copy of a package for the one that is fetched.
            for load_id in set(pending.load_ids) & set(self._pipeline.list_completed_load_packages()):
                shutil.rmtree(self._pipeline.get_load_package_info(load_id).package_path)
            for path in internals.PORTABLE_PATHS:
                if (files / path).is_dir():
                    shutil.rmtree(self._dir / path, ignore_errors=True)
                (files / path).replace(self._dir / path)
        internals.reread_working_dir(self._pipeline)

    def finished(self) -> None:
        self.cursors.forget()
        if self.parking:
            self.parking.clear()
        self._local.write(_LAST, {"target": str(self._target)})
        self._local.delete(_PENDING)

    def last_loaded_elsewhere(self) -> bool:
        """Whether the working directory's last load went to another dataset, and so says nothing about this one."""
        last = self._local.read(_LAST)
        return last is not None and last.get("target") != str(self._target)

    def discard_local(self) -> None:
        """Forget the local packages. State and schemas go back to what they were before their extraction."""
        self._pipeline.abort_packages()
        self._local.delete(_PENDING)

    def set_local_aside(self, pending: Pending) -> None:
        paths = (*internals.PORTABLE_PATHS, "normalize")
        new_place_aside(self.home / "aside").park(pending, self._dir, paths)
        self.discard_local()

    def set_parked_aside(self) -> None:
        assert self.parking
        self.parking.copy_to(new_place_aside(self.home / "aside"))
        self.parking.clear()

    def tidy(self) -> None:
        try:
            delete_expired(self.home / "aside")
        except OSError as error:
            log.warning("Could not delete expired packages in %s: %s", self.home, type(error).__name__)

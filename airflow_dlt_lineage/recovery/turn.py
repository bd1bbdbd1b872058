"""One run at a time holds a pipeline's journal. Every change is made against the version that the run last read."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from airflow_dlt_lineage.errors import BusyError
from airflow_dlt_lineage.recovery import locks
from airflow_dlt_lineage.recovery.journal import Holder, Journal, Permit
from airflow_dlt_lineage.recovery.keepers.base import Keeper
from airflow_dlt_lineage.recovery.shared_tables import SharedTables

log = logging.getLogger(__name__)

#: A holder that has not renewed for this long loses its turn. A wrong clock costs a try, and no rows.
TIME_TO_LIVE = 60.0

Edit = Callable[[Journal], Journal]


class Turn:
    """Also the pipeline's ``Notes``."""

    journal: Journal

    def __init__(self, keeper: Keeper, pipeline_name: str, holder: str, max_wait: float) -> None:
        self.keeper = keeper
        self.tables = SharedTables(keeper, pipeline_name)
        self._name = pipeline_name
        self._holder = holder
        self._max_wait = max_wait
        self._token = uuid.uuid4().hex
        self._lock = threading.RLock()
        #: ``None`` after a write whose answer did not come.
        self._version: Any = None

    @contextmanager
    def held(self, is_empty: Callable[[], bool]) -> Iterator[None]:
        """``is_empty`` says whether dlt has never loaded into the dataset."""
        stop = threading.Event()
        heartbeat = threading.Thread(target=self._keep_alive, args=(stop,), daemon=True)
        with locks.sign_of_life(self._token):
            try:
                locks.wait_out(lambda: self._take(is_empty), self._max_wait)
            except BusyError:
                locks.forget(self._token)
                raise
            heartbeat.start()
            try:
                yield
            finally:
                stop.set()
                heartbeat.join()
                self._give_back()
                if self.journal.holder is None:
                    locks.forget(self._token)

    def update(self, edit: Edit, keeper: Keeper | None = None) -> None:
        """Raises ``BusyError`` if the turn has passed to another run."""
        with self._lock:
            while True:
                if self._version is None:
                    self._reread(keeper)
                version, self._version = self._version, None
                wanted = edit(self.journal)
                wanted = replace(wanted, holder=wanted.holder and self._renewed())
                self._version = (keeper or self.keeper).write_journal(self._name, self.journal, wanted, version)
                if self._version is not None:
                    self.journal = wanted
                    return
                # A client repeats a request whose answer was lost, and then hears of a conflict with itself.
                self._reread(keeper, unless=wanted)
                if self.journal == wanted:
                    return

    def check(self) -> None:
        with self._lock:
            self._reread(None)

    def permit(self, last_step: int, roots: Collection[str], edit: Edit) -> Permit:
        """Makes ``edit`` and issues a permit in one write, then waits until no other pipeline loads these tables."""
        while True:
            permit = Permit(uuid.uuid4().hex, last_step, sorted(roots), self.keeper.place, time.time())
            self.update(lambda journal: replace(edit(journal), permit=permit))  # noqa: B023  (called at once)
            if not self.tables.rival(roots):
                return permit
            self.withdraw()
            edit = _unchanged
            locks.wait_out(lambda: self.tables.rival(roots), self._max_wait)

    def withdraw(self) -> None:
        """Ends a permit under which nothing was sent."""
        self.update(lambda journal: replace(journal, permit=None))

    def revoke(self) -> None:
        """Ends the permit, whoever had it, and notes in the batch what was written under it."""
        if permit := self.journal.permit:
            steps = self.keeper.revoke(permit)
            self.update(lambda j: replace(j, permit=None, batch=j.batch and j.batch.with_steps(*steps)))

    def read(self, name: str) -> dict[str, Any] | None:
        return self.journal.notes.get(name)

    def write(self, name: str, document: dict[str, Any]) -> None:
        self.update(lambda journal: replace(journal, notes=journal.notes | {name: document}))

    def _take(self, is_empty: Callable[[], bool]) -> str | None:
        journal, version = self.keeper.read_journal(self._name)
        journal = journal or Journal(uuid.uuid4().hex, began_empty=is_empty())
        if journal.holder and journal.holder.token != self._token and self.keeper.is_alive(journal.holder):
            return f"{journal.holder.name} is using pipeline {self._name}"
        self.journal = replace(journal, holder=self._renewed())
        self._version = self.keeper.write_journal(self._name, journal, self.journal, version)
        if self._version is None:
            return f"another run has just taken pipeline {self._name}"
        if journal.holder and journal.holder.token != self._token:
            locks.forget(journal.holder.token)
        return None

    def _renewed(self) -> Holder:
        return Holder(self._token, self._holder, time.time() + TIME_TO_LIVE)

    def _reread(self, keeper: Keeper | None, unless: Journal | None = None) -> None:
        journal, version = (keeper or self.keeper).read_journal(self._name)
        if journal is None or not (journal == unless or (journal.holder and journal.holder.token == self._token)):
            raise BusyError(f"This run's turn at pipeline {self._name} ran out, and another run has taken over.")
        self.journal, self._version = journal, version

    def _keep_alive(self, stop: threading.Event) -> None:
        while not stop.wait(TIME_TO_LIVE / 4):
            try:
                with self.keeper.for_another_thread() as keeper:
                    self.update(_unchanged, keeper)
            except BusyError:
                return
            except Exception as error:
                log.warning("Could not renew the turn at pipeline %s: %s", self._name, type(error).__name__)

    def _give_back(self) -> None:
        if self.journal.holder is None:
            return
        try:
            with self.keeper.for_another_thread() as keeper:  # the run's own connection may be what failed
                self.update(lambda journal: replace(journal, holder=None), keeper)
        except Exception as error:
            log.info("The turn at pipeline %s is left to run out: %s", self._name, type(error).__name__)


def _unchanged(journal: Journal) -> Journal:
    return journal

"""Plays one history, and judges it.

Each table must be, after the runs and again after one more, what plain dlt makes of the same runs with no fault.
Runs that overlapped may count in either order.
"""

from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from itertools import product
from math import ceil

from tests.simulator.histories import INTERLOPER, PROBE, VICTIM, WARM_UP, History, Try
from tests.simulator.stages import Stage, empty_place
from tests.simulator.workers import Child, let_time_pass

_MOST_TRIES = 7
#: How long another run may be seen to wait for a frozen one, or for a job, before that goes on.
_PATIENCE_SECONDS = 8


class Wrong(Exception):
    pass


@dataclass
class Game:
    history: History
    stage: Stage
    story: list[str] = field(default_factory=list)
    was_struck: bool = False
    #: "rows" if green runs left wrong rows or cursors, "stuck" if a run could not be made green.
    wrong: str | None = None
    #: Runs that were struck and have not been green since.
    _unfinished: set[int] = field(default_factory=set)

    def play(self):
        with self.stage.warmed_up(self.history.warm_up_worker, has_store=self.history.has_store) as place:
            try:
                self._play(place)
            except Wrong as error:
                self.wrong = error.args[0]
                self.story.append(error.args[1])
        return self

    def _play(self, place):
        history, before = self.history, [WARM_UP] * self.history.script.has_warm_up
        first, *later = history.tries
        ends = self._first_try(place, first)
        if history.event:
            self.story.append(f"the dataset is {history.event}")
        if history.event == "dropped":
            place.dataset.drop()
            before = []
        if history.event == "cloned":
            clone = replace(place, dataset=place.dataset.clone(), folder=place.folder / "clone")
            self._until_green(clone, Try(VICTIM, "a"), at_home=False)
            self._unfinished.add(VICTIM)
            self._judge([clone.dataset.read(history.script)], [(*before, VICTIM)], "the clone")
        green = set()
        for step in later:
            outcome = self._try(place, step, ends if step is later[-1] or history.seed % 2 else None, may_wait_for=ends)
            green |= {step.run} if outcome.kind == "green" else set()
        ends()
        for step in later:
            if step.run not in green:
                self._until_green(place, replace(step, fault=None))
        seen = [place.dataset.read(history.script)]
        self._until_green(place, Try(PROBE, history.probe_worker))
        seen.append(place.dataset.read(history.script))
        orders = [(VICTIM, INTERLOPER), (INTERLOPER, VICTIM)] if history.script.interloper else [(VICTIM,)]
        orders = [(*before, *order) for order in orders]
        if history.script.interloper == "other" and history.script.refresh in ("drop_resources", "drop_sources"):
            orders.append((INTERLOPER, VICTIM))  # the other pipeline came between the victim's drop and its rows
        self._judge(seen, orders, "the dataset")

    def _first_try(self, place, step):
        """Gives a function that lets what the try left behind go on: its process, or its job."""
        if step.fault.action == "late":
            return self._leave_a_job(place, step)
        child = Child(place, step, self._moment(step.fault))
        while step.fault.action == "pause" and not child.has_ended(0.05):
            if child.was_struck:
                self.was_struck = True
                self._unfinished.add(step.run)
                self.story.append(f"{_told(step)}: frozen")

                def wake():
                    while not child.has_ended(0.2):
                        child.wake()
                    self.story.append(f"the frozen try wakes: {child.outcome().kind}")

                return cache(wake)
        self._note(step, child.outcome(), child.was_struck)
        return lambda: None

    def _leave_a_job(self, place, step):
        from airflow_dlt_lineage.testing import LocalBigQuery

        stand_in, fault = LocalBigQuery(place.dataset.address), step.fault
        writes = (
            None
            if fault.where == "load"
            else rf"(?=.*{place.dataset.name})(?=.*\b(INSERT|TRUNCATE|DROP|ALTER|CREATE|UPDATE)\b)"
        )
        halfway = {"statements": 1} if fault.where == "query" and self.history.seed % 3 == 0 else {}
        stand_in.hold(fault.where, writes, after=int(fault.when * 4), **halfway)
        child = Child(place, step)
        while not (held := stand_in.held(wait=0.1)) and not child.has_ended(0):
            pass
        self._note(step, child.outcome(within=0), bool(held))
        if not held:
            stand_in.release()
        return cache(stand_in.release)

    def _try(self, place, step, ends=None, may_wait_for=None):
        let_time_pass()
        lingers = may_wait_for and self.history.tries[0].fault.action in ("pause", "late")
        if not (step.fault or lingers):
            return self._note(step, place.run(step), False)
        child = Child(place, step, step.fault and self._moment(step.fault))
        if lingers and not child.has_ended(_PATIENCE_SECONDS):
            may_wait_for()
        outcome = self._note(step, child.outcome(), child.was_struck)
        if ends:
            ends()
        return outcome

    def _until_green(self, place, step, *, at_home=True):
        """Retries as Airflow would, and takes the way out that a refusal names."""
        tried = set()
        for _ in range(_MOST_TRIES):
            outcome = self._try(place, step)
            if outcome.kind == "green":
                return
            if outcome.kind == "refused":
                tried.add(step.worker)
                step = self._way_out(place, step, outcome, set(self.history.workers) - tried if at_home else ())
        raise Wrong("stuck", f"run {step.run} does not get through")

    def _way_out(self, place, step, refusal, other_workers):
        if "on the worker that has" in refusal.text and other_workers:
            return replace(step, worker=min(other_workers))
        if "Remove any rows" in refusal.text:
            self.story.append(f"a person deletes the unfinished load's rows from {', '.join(refusal.tables)}")
            for table, run in product(refusal.tables, self._unfinished):
                place.dataset.delete_rows_of(run, table)
            return replace(step, on_pending="trust")
        for way in ("set_aside_and_delete", "set_aside", "trust"):
            if f'on_pending="{way}"' in refusal.text and step.on_pending != way:
                return replace(step, on_pending=way)
        raise Wrong("stuck", "the refusal names no way out that is left")

    def _note(self, step, outcome, was_struck):
        self.was_struck |= was_struck
        if outcome.kind == "green":
            self._unfinished.discard(step.run)
        elif was_struck:
            self._unfinished.add(step.run)
        missed = " (not reached)" * bool(step.fault and not was_struck)
        self.story.append(f"{_told(step)}{missed}: {outcome.kind} {' '.join(outcome.text.split())[:330]}".rstrip())
        return outcome

    def _moment(self, fault):
        return max(ceil(fault.when * self.stage.writes.get(fault.where, 0)), 1)

    def _judge(self, seen, orders, what):
        for table in self.history.script.tables:
            got = [state[table.name] for state in seen]
            # An abandoned batch may have been merged, which scd2 remembers, or have emptied the table.
            leaves_a_trace = table.write == "scd2" or self.history.script.refresh or table.replaced_by == VICTIM
            again = [(*order, VICTIM) for order in orders[:1] if leaves_a_trace and INTERLOPER in order]
            twins = ([state[table.name] for state in _twin(self.history.script, order)] for order in orders + again)
            if not any(got == twin[: len(got)] for twin in twins):
                raise Wrong(
                    "rows", f"in {what}, {table.name} {_difference(got, _twin(self.history.script, orders[0]), table)}"
                )


def _told(step):
    fault = f", {step.fault.action} at {step.fault.when:.0%} of {step.fault.where}" if step.fault else ""
    return f"run {step.run} on {step.worker}{f' with {step.on_pending}' * (step.on_pending != 'finish')}{fault}"


def _difference(got, twin, table):
    for when, (rows, cursors), state in zip(("after the runs", "after one more"), got, twin, strict=False):
        right_rows, right_cursors = state[table.name]
        if (rows, cursors) != (right_rows, right_cursors):
            extra, missing = (
                [key[:2] for key in found.elements()][:4] for found in (rows - right_rows, right_rows - rows)
            )
            return f"{when} has extra {extra}, lacks {missing}, and has cursors {cursors} for {right_cursors}"
    return "differs"


@lru_cache(maxsize=16)
def _twin(script, runs):
    """What the tables hold after these runs, and after the last one."""
    with empty_place(script, "duckdb", None) as place:
        for run in runs:
            place.run_plainly(run)
        before = place.dataset.read(script)
        place.run_plainly(PROBE)
        return before, place.dataset.read(script)

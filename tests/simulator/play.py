"""Plays one history, and judges it.

Each table must be, after the runs and again after one more, what plain dlt makes of the same runs with no fault.
Runs that overlapped may count in either order. After each try, a reader must see whole loads only.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from math import ceil

from tests.simulator.histories import INTERLOPER, PROBE, VICTIM, WARM_UP, History, Try
from tests.simulator.sources import rejected_count
from tests.simulator.stages import Stage, empty_place
from tests.simulator.workers import Child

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
    #: "rows" if green runs left wrong rows or cursors, "torn" if part of a load showed, "stuck" if a run stayed red.
    wrong: str | None = None
    #: The runs that the dataset had before the victim's.
    _before: tuple[int, ...] = ()

    def play(self):
        with self.stage.warmed_up(self.history) as place:
            try:
                self._play(place)
            except Wrong as error:
                self.wrong = error.args[0]
                self.story.append(error.args[1])
        return self

    def _play(self, place):
        history, self._before = self.history, (WARM_UP,) * self.history.script.has_warm_up
        first, *later = history.tries
        ends = self._first_try(place, first)
        self._read_meanwhile(place)
        self._strike_dataset(place)
        green = set()
        for step in later:
            outcome = self._try(place, step, ends if step is later[-1] or history.seed % 2 else None, may_wait_for=ends)
            green |= {step.run} if outcome.kind == "green" else set()
            self._read_meanwhile(place)
        ends()
        for step in later:
            if step.run not in green:
                self._until_green(place, replace(step, fault=None))
        seen = [place.dataset.read(history.script)]
        self._last_run(place, Try(PROBE, history.probe_worker))
        orders = [*self._orders, *self._orders_across_a_drop]
        self._judge([*seen, place.dataset.read(history.script)], orders, "the dataset")
        for table in (table for table in history.script.tables if table.has_price):
            if (found := place.rejected(table)) != (right := rejected_count(history.script, table)):
                raise Wrong("rows", f"{found} rows of {table.name} are in quarantine, where {right} is right")

    @property
    def _orders(self):
        orders = [(VICTIM, INTERLOPER), (INTERLOPER, VICTIM)] if self.history.script.interloper else [(VICTIM,)]
        return [(*self._before, *order) for order in orders]

    @property
    def _orders_across_a_drop(self):
        """A first run's refresh does nothing in plain dlt. One that was extracted before the drop knows its tables."""
        history = self.history
        holds = history.event == "dropped" and history.script.refresh and history.script.interloper == "other"
        return [(WARM_UP, INTERLOPER, VICTIM)] if holds else []

    def _strike_dataset(self, place):
        event = self.history.event
        if event:
            self.story.append(f"the dataset is {event}")
        if event == "dropped":
            place.dataset.drop()
            self._before = ()
        if event == "restored":
            self.stage.restore_dataset()
        if event == "cloned":
            clone = replace(place, dataset=place.dataset.clone(), folder=place.folder / "clone")
            self._until_green(clone, Try(VICTIM, "a"))
            self._judge([clone.dataset.read(self.history.script)], [(*self._before, VICTIM)], "the clone")

    def _last_run(self, place, step):
        ending = self.history.ending
        if ending == "held":
            self._try(place, replace(step, is_broken=True))
        if ending == "refused":
            self._refuse_one_table(place, step)
        self._until_green(place, step)
        if ending == "undone":
            self.story.append(f"run {step.run} is undone")
            place.undo(step.run)
        if ending in ("rerun", "undone"):
            self._until_green(place, replace(step, worker="a", on_rerun="replace" if ending == "rerun" else None))

    def _refuse_one_table(self, place, step):
        """That table stays as it was, and the others get the run's rows."""
        script = self.history.script
        name, before = next(table.name for table in script.tables if table.has_price), place.dataset.read(script)
        outcome = self._try(place, replace(step, refused_table=name))
        unchanged = [table for table, found in place.dataset.read(script).items() if found == before[table]]
        if (outcome.kind, set(outcome.tables), unchanged) != ("refused", {name}, [name]):
            raise Wrong("rows", f"a bad row in {name} alone left these tables unchanged: {unchanged}")

    def _read_meanwhile(self, place):
        """A heal may have changed columns by now, so this compares only which run's rows are where."""
        script, warehouse = self.history.script, self.history.warehouse
        if warehouse != "bigquery" and self.history.tries[0].fault.action == "pause":
            seen = place.dataset.read_unless_locked(script)
        else:
            seen = place.dataset.read(script)
        possible = [state for order in self._orders for state in _twin(script, order)[len(self._before) : -1]]
        possible += [_twin(script, order)[-2] for order in self._orders_across_a_drop]
        # Where no table can be dropped in a transaction, a refresh that changes its columns empties it first.
        is_emptied = warehouse not in ("duckdb", "postgres") and script.refresh in ("drop_resources", "drop_sources")
        names = [name for name, (rows, _) in (seen or {}).items() if rows or not is_emptied]
        matches = [[_loads(state[name]) == _loads(seen[name]) for name in names] for state in possible]
        # Resources whose cursors another run or a drop has moved are extracted again, and come later.
        comes_in_parts = script.interloper or self.history.event == "dropped"
        if not (all(map(any, zip(*matches, strict=True))) if comes_in_parts else any(map(all, matches))):
            raise Wrong("torn", f"a reader sees part of a load: { ({name: _loads(seen[name]) for name in names}) }")

    def _first_try(self, place, step):
        """Gives a function that lets what the try left behind go on: its process, or its job."""
        if step.fault.action == "late":
            return self._leave_a_job(place, step)
        child = Child(place, step, self._moment(step.fault))
        while step.fault.action == "pause" and not child.has_ended(0.05):
            if child.was_struck:
                self.was_struck = True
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

    def _until_green(self, place, step):
        """Retries as Airflow would, and extracts again if a refusal offers that."""
        for _ in range(_MOST_TRIES):
            outcome = self._try(place, step)
            if outcome.kind == "green":
                return
            if outcome.kind == "refused":
                if 'on_pending="set_aside"' not in outcome.text or step.on_pending == "set_aside":
                    raise Wrong("stuck", "the refusal names no way out that is left")
                step = replace(step, on_pending="set_aside")
        raise Wrong("stuck", f"run {step.run} does not get through")

    def _note(self, step, outcome, was_struck):
        self.was_struck |= was_struck
        missed = " (not reached)" * bool(step.fault and not was_struck)
        self.story.append(f"{_told(step)}{missed}: {outcome.kind} {' '.join(outcome.text.split())[:330]}".rstrip())
        return outcome

    def _moment(self, fault):
        return max(ceil(fault.when * self.stage.writes.get(fault.where, 0)), 1)

    def _judge(self, seen, orders, what):
        for table in self.history.script.tables:
            got = [state[table.name] for state in seen]
            twins = [_twin(self.history.script, order)[-2:] for order in orders]
            if not any(got == [state[table.name] for state in twin[: len(got)]] for twin in twins):
                raise Wrong("rows", f"in {what}, {table.name} {_difference(got, twins[0], table)}")


def _loads(found):
    rows, cursors = found
    kept = (
        (name, *(value for column, value in values if column in ("id", "run"))) for name, values, *_ in rows.elements()
    )
    return Counter(kept), cursors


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


@lru_cache(maxsize=8)
def _twin(script, runs):
    """What the tables hold at first, after each of these runs, and after the last one."""
    with empty_place(script, "duckdb", None) as place:
        states = [place.dataset.read(script)]
        for run in (*runs, PROBE):
            place.run_plainly(run)
            states.append(place.dataset.read(script))
        return states

"""Checks each table of a staged batch. If all is well that takes one query, or none."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.checks import bad_rows, duplicate_keys, load_drift, quarantine, row_ids
from airflow_dlt_lineage.loading.checks.bad_rows import Rule
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.table_write import TableWrite
from airflow_dlt_lineage.loading.waiting import WaitingBatch
from airflow_dlt_lineage.model.advice import left_to_its_task
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.refusal import Refusal, Remedy
from airflow_dlt_lineage.runs import rejected_rows
from airflow_dlt_lineage.runs.rejected_rows import TABLE

#: Rejected rows pass through the worker's memory.
_MOST_OFFERED = 10_000


class StageChecks:
    """Call ``before`` ahead of every other decision about a write, and ``after`` when those are made."""

    def __init__(self, run: RunContext, waiting: WaitingBatch, writes: Sequence[TableWrite]) -> None:
        self._run, self._waiting, self._batch = run, waiting, waiting.batch
        self._rules = {id(write): list(self._rules_of(write)) for write in writes}
        self._counts = self._count([source for write in writes for source in self._sources(write)])
        self._broken: dict[int, list[Rule]] = {}
        self._earlier: dict[int, set[str]] = {}

    def before(self, write: TableWrite) -> None:
        """Refuses the table, or chooses the rows to leave out."""
        run, root = self._run, write.chain.root.ref
        if broken := list(self._broken_rules(write)):
            self._leave_out(write, broken)
        if (sql := duplicate_keys.duplicates_sql(write)) and (count := self._counts[f"({sql}) AS d"]):
            raise UnhealableError(
                duplicate_keys.refusal(write, count, duplicate_keys.first_key(write, run.policy, sql), sql)
            )
        if (sql := row_ids.changed_ids_sql(write)) and (count := self._counts[f"({sql}) AS d"]):
            raise UnhealableError(row_ids.refusal(write, count, duplicate_keys.first_key(write, run.policy, sql)))
        if rejected_rows.table_beside(root) in write.live and run.policy.on_rerun != "append":
            self._earlier[id(write)] = self._earlier_loads(write)
        write.changes_rejected_rows = bool(write.bad_rows or self._earlier.get(id(write)))

    def after(self, write: TableWrite) -> None:
        if write.is_skipped:
            return
        run, rules = self._run, self._broken.get(id(write))
        rows = quarantine.keep_rows(run, self._batch, write, rules) if rules else []
        write.rows = write.rows and max(write.rows - len(rows), 0)
        notices = list(load_drift.notices_of(run, self._batch, write))
        if rows:
            count = "1 bad row was" if len(rows) == 1 else f"{len(rows):,} bad rows were"
            dataset, destination = write.chain.root.ref.dataset, run.target.destination_type
            command = f"airflow-dlt-lineage replay {dataset} --destination {destination}"
            way_out = f"Once the column or constraint takes them, load them with: {command}"
            if all(row.reason_code == "future_cursor" for row in rows):
                way_out = (
                    "Correct the time in the source. A later run loads the row if its new time is past the cursor."
                )
            text = f"{count} left out and kept in {TABLE}: {rows[0].reason}. {way_out}"
            notices.append(Notice(NoticeKind.REJECTED_ROWS, str(write.chain.root.ref), None, text, way_out))
        run.repairs.notices.add(notices, write.load_id)
        statements = self._forgetting_sql(write, {row.digest for row in rows})
        write.first += [*statements, *(quarantine.moving_sql(write, rows) if rows else ())]
        write.changes_stage |= bool(rows)
        write.changes_rejected_rows = bool(statements or rows)

    def _rules_of(self, write: TableWrite) -> Iterator[Rule]:
        yield from bad_rows.size_rules(write)
        yield from bad_rows.arrow_rules(write, self._batch)
        yield from bad_rows.cursor_rules(write, self._batch)
        yield from bad_rows.suspected_rules(write, self._waiting.suspects)

    def _sources(self, write: TableWrite) -> Iterator[str]:
        """What follows FROM in each count."""
        yield from filter(None, (self._any_broken(write, table) for table in write.chain.tables))
        for sql in filter(None, [duplicate_keys.duplicates_sql(write), row_ids.changed_ids_sql(write)]):
            yield f"({sql}) AS d"

    def _any_broken(self, write: TableWrite, table: object) -> str | None:
        rules = [rule for rule in self._rules[id(write)] if rule.table is table and rule.condition]
        condition = " OR ".join(f"({rule.condition})" for rule in rules)
        return bad_rows.source_of(write, replace(rules[0], condition=condition)) if rules else None

    def _count(self, sources: Sequence[str]) -> dict[str, int]:
        counts = [f"SELECT {n} AS n, COUNT(*) AS found FROM {source}" for n, source in enumerate(sources)]
        # BigQuery lets one query read 1,000 tables, and DuckDB nests a union only so deep.
        queries = (" UNION ALL ".join(counts[start : start + 200]) for start in range(0, len(counts), 200))
        return {sources[n]: int(found) for sql in queries for n, found in self._run.warehouse.query(sql)}

    def _broken_rules(self, write: TableWrite) -> Iterator[Rule]:
        """With their counts and examples."""
        warehouse, rules = write.warehouse, self._rules[id(write)]
        doubtful = [t for t in write.chain.tables if self._counts.get(self._any_broken(write, t) or "")]
        counts = self._count([bad_rows.source_of(write, r) for r in rules if r.condition and r.table in doubtful])
        for rule in rules:
            count = counts.get(source := bad_rows.source_of(write, rule), 0)
            if count and rule.column and rule.example is None and not rule.refused:
                [(example,)] = warehouse.first_row(f"SELECT {warehouse.quote(rule.column)} FROM {source}")
                rule = replace(rule, example=example)
            if count:
                yield replace(rule, count=max(count, rule.count))
            elif rule.refused:
                raise UnhealableError(rule.refused)
            elif rule.count:
                yield replace(rule, condition=None, obstacle="SQL cannot tell them from the good rows")

    def _leave_out(self, write: TableWrite, rules: list[Rule]) -> None:
        policy, limits = self._run.policy, self._run.repairs.notices.limits
        if why := quarantine.obstacle(write, rules):
            raise self._refused(write, rules, f"The rest cannot be loaded without these rows, because {why}.")
        rows = quarantine.bad_roots(write, rules)
        count = rows.count()
        if policy.bad_rows == "quarantine" and count <= policy.max_bad_rows:
            if limits:
                raise UnhealableError(left_to_its_task(limits))
            write.bad_rows, self._broken[id(write)] = rows, rules
            return
        is_standing = policy.bad_rows == "quarantine"
        note = f"There are {count:,} bad rows, more than max_bad_rows={policy.max_bad_rows:,}." if is_standing else ""
        settings = {"bad_rows": "quarantine"} | ({"max_bad_rows": count} if count > policy.max_bad_rows else {})
        arguments = ", ".join(f"{name}={value!r}" for name, value in settings.items())
        summary = f"To load the rest and keep these rows in {TABLE}, set HealPolicy({arguments}) and rerun."
        keep = Remedy("quarantine", summary, policy=settings) if count <= _MOST_OFFERED else None
        raise self._refused(write, rules, note, keep)

    def _refused(self, write: TableWrite, rules: list[Rule], note: str, keep: Remedy | None = None) -> UnhealableError:
        refusals: list[Refusal] = [bad_rows.refusal(write, rule, self._run.policy, note, keep) for rule in rules]
        triggers = (self._waiting.suspects.triggers.get(r.table.ref.name.casefold()) for r in rules if r.refused)
        return UnhealableError(*refusals, trigger=next(triggers, None))

    def _earlier_loads(self, write: TableWrite) -> set[str]:
        """Those of the same work that have rejected rows of this table."""
        resource, rereads = write.resource, {load_id for each in write.resources for load_id in each.rereads}
        load_ids = {
            str(record.load_id)
            for record in self._run.records.same_work(self._batch)
            if record.table_name == write.name and (resource.reads != "cursor" or record.load_id in rereads)
        }
        found = load_ids and write.warehouse.exists(
            rejected_rows.source(write.warehouse, write.chain.root.ref, load_ids)
        )
        return load_ids if found else set()

    def _forgetting_sql(self, write: TableWrite, again: set[str]) -> list[str]:
        """Removes the rejected rows of the loads whose rows this one replaces. ``again`` are digests."""
        warehouse, root, records = write.warehouse, write.chain.root.ref, self._run.records
        everything = f"DELETE FROM {rejected_rows.source(warehouse, root)}"
        if write.root in write.package.emptied_in_part:
            statements = [f"{everything} AND {records.ours}"]
        elif not write.chain.keeps_rows:
            statements = [everything]
        elif not (earlier := self._earlier.get(id(write))):
            statements = []
        elif write.replaced_rows or write.resource.reads != "all" or self._run.policy.on_rerun == "replace":
            statements = rejected_rows.delete_rejected_rows(warehouse, root, earlier)
        else:  # it may be a queue, which does not give the others again
            same = f"{warehouse.quote('digest')} {warehouse.among(again)}"
            statements = [f"DELETE FROM {rejected_rows.source(warehouse, root, earlier)} AND {same}"] * bool(again)
        return statements if rejected_rows.table_beside(root) in write.live else []

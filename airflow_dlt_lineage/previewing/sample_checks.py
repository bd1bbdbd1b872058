"""The checks that a run makes on its stage, made on the sample's files. No value goes into their words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.checks import bad_rows, duplicate_keys, load_drift, quarantine
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.files import file_rows
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.stage.stage import Stage
from airflow_dlt_lineage.loading.table_write import TableWrite
from airflow_dlt_lineage.loading.waiting import WaitingBatch
from airflow_dlt_lineage.model.notice import Notice, NoticeKind
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.schema import Role
from airflow_dlt_lineage.offline.rejections import Misfit
from airflow_dlt_lineage.runs.rejected_rows import TABLE

#: A refusal of some rows, and how many of them the sample has.
_BadRows = tuple[Refusal, int]


def check_sample(
    run: RunContext, waiting: WaitingBatch, packages: Sequence[Package], misfits: Sequence[Misfit], *, is_whole: bool
) -> None:
    """Raises the refusals of all tables as one. ``is_whole`` says that the sample has all of the source's rows."""
    refusals: list[Refusal] = []
    for write in _writes(run, waiting, packages, is_whole):
        bad = [(misfit.refusal(), misfit.count) for misfit in misfits if misfit.table in write.chain.by_ref]
        bad += [*_nulls(write, waiting), *_future_cursors(write, waiting)]
        refusals += _arrow_values(run, write, waiting)
        count = sum(count for _, count in bad)
        is_left_out = run.policy.bad_rows == "quarantine" and count <= run.policy.max_bad_rows
        notices = list(load_drift.notices_of(run, waiting.batch, write))
        if bad and is_left_out and not quarantine.obstacle(write, []):
            text = f"Up to {count:,} of the sample's rows would be left out and kept in {TABLE}: {bad[0][0].cause}"
            notices.append(Notice(NoticeKind.REJECTED_ROWS, str(write.chain.root.ref), bad[0][0].column, text))
        else:
            refusals += (refusal for refusal, _ in bad)
        refusals += _duplicate_keys(write)
        run.repairs.notices.add(notices, write.load_id)
    if refusals:
        raise UnhealableError(*refusals)


def _writes(
    run: RunContext, waiting: WaitingBatch, packages: Sequence[Package], is_whole: bool
) -> Iterator[TableWrite]:
    batch, no_stage = waiting.batch, Stage(run.stages, "", waiting.batch)
    for package in packages:
        [load] = (load for load in batch.loads if load.id == package.load_id)
        live = run.warehouse.describe(
            ref for root, chain in package.chains.items() if root not in package.dropped for ref in chain.refs
        )
        for root, chain in package.chains.items():
            resources = [r for r in batch.resources if r.source == package.schema.name and root in r.tables]
            rows = load.rows.get(root, 0) if is_whole else None
            yield TableWrite(run.warehouse, package, root, chain, resources, no_stage, live, load.id, None, True, rows)


def _rows(write: TableWrite, table: str, columns: Sequence[str]) -> Iterator[tuple[object, ...]]:
    """``columns`` have the warehouse's names."""
    fold = write.package.client.capabilities.casefold_identifier
    spellings = [name for name in write.package.schema.tables[table]["columns"] if fold(name) in columns]
    for file in (file for file in write.package.files(table) if file.name.file_format != "model"):
        for row in file_rows.rows(file.path, file.name.file_format, {*spellings, *columns}):
            folded = {fold(name): value for name, value in row.items()}
            yield tuple(map(folded.get, columns))


def _nulls(write: TableWrite, waiting: WaitingBatch) -> Iterator[_BadRows]:
    for name, table in zip(write.package.tables[write.root], write.chain.tables, strict=True):
        for column in table.columns:
            if refusal := waiting.suspects.nulls.get((table.ref.name.casefold(), column.name.casefold())):
                yield refusal, sum(value is None for (value,) in _rows(write, name, [column.name])) or 1


def _future_cursors(write: TableWrite, waiting: WaitingBatch) -> Iterator[_BadRows]:
    for found in (finding for finding in waiting.batch.findings if finding.kind == "future_cursor"):
        if fed := [r for r in write.resources if f"{found.source}/{found.name}" in r.cursor_parts]:
            cause = f"At least 1 row has a time over a day in the future for the cursor of `{found.name}`."
            way_out = "Correct the time in the source. If it is right, set HealPolicy(allow_future_cursors=True)."
            yield Refusal(cause, way_out, str(write.chain.root.ref), fed[0].cursor_column, code="future_cursor"), 1


def _arrow_values(run: RunContext, write: TableWrite, waiting: WaitingBatch) -> Iterator[Refusal]:
    for rule in bad_rows.arrow_rules(write, waiting.batch):
        yield bad_rows.refusal(write, replace(rule, example=None), run.policy, "", None)


def _duplicate_keys(write: TableWrite) -> Iterator[Refusal]:
    """A merge with a ``source_filter`` may leave one of the rows out, which only SQL can tell."""
    key = [column.name for column in write.chain.root.with_role(Role.PRIMARY_KEY)]
    if write.chain.write.hashes_keys and key and not duplicate_keys.source_filter(write):
        counts = Counter(values for values in _rows(write, write.root, key) if None not in values)
        if repeated := sum(count > 1 for count in counts.values()):
            yield duplicate_keys.refusal(write, repeated)

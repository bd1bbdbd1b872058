"""``undo``: takes a run back, so that its rows are read again."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from airflow_dlt_lineage.cli.result import Exit, Result, count
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.offline.dataset import open_dataset
from airflow_dlt_lineage.offline.undo import Undo, undo_run


def undo(args: Namespace) -> Result:
    which = Attempt(dag_id=args.dag_id, task_id=args.task_id, run_id=args.run_id, tenant=args.tenant)
    with open_dataset(args.dataset, args.destination, args.pipeline, HealPolicy()) as dataset:
        found = undo_run(dataset, which, is_confirmed=args.yes)
    lines = list(_lines(found, is_done=args.yes))
    return Result(Exit.OK if args.yes else Exit.NEEDS_FIX, lines, {"done": args.yes, **asdict(found)})


def _lines(undo: Undo, *, is_done: bool) -> Iterator[str]:
    first, *later = undo.run_ids
    yield f"Undid run {first}." if is_done else f"This would undo run {first}."
    if later:
        yield f"{count(len(later), 'later run')} read on from its cursors, and {'went' if is_done else 'would go'} too:"
        yield from (f"  {run_id}" for run_id in later)
    for table, rows in undo.deleted.items():
        yield f"{table}: {'deleted' if is_done else 'delete'} {count(rows, 'row')}, with their nested rows."
    for resource, value in undo.cursors.items():
        yield f"{resource}: put the cursor back to {value or 'the start'}. The next run reads on from there."
    for table in undo.kept:
        yield f"{table}: its merged or replaced rows stay as they are, until they are loaded again."
    for table in undo.not_read_again:
        yield f"{table}: its resource has no cursor and reads no interval, so the source may not give those rows again."
    if not is_done:
        yield "Nothing was changed. Add --yes to do it."

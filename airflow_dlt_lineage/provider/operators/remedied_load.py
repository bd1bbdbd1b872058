"""Loads again, in the same try, under the remedies that were chosen for a dlt task's refusal."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading.dlt_compat.source_parts import iterators_in, resources_in
from airflow_dlt_lineage.model.notice import Notice
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.model.results import HealRun
from airflow_dlt_lineage.provider.operators.decisions import Decisions
from airflow_dlt_lineage.provider.operators.source import Source
from airflow_dlt_lineage.provider.remedies.row_counts import RowCounts

if TYPE_CHECKING:
    from dlt import Pipeline

_NOT_EXTRACTED = "This run loaded the batch that was waiting, and did not read the source. The next run reads it."


def load_again(
    load: Callable[..., HealRun],
    source: Source,
    error: UnhealableError,
    decisions: Decisions,
    place: str,
    dataset: str,
    pipeline: Pipeline,
) -> HealRun:
    """``load`` takes arguments of ``run_load``, and has just raised ``error``."""
    notices: tuple[Notice, ...] = ()
    refused: UnhealableError | None = error
    while True:
        if refused:
            decisions.resolve(refused, place, dataset, RowCounts(pipeline))
        remedies = decisions.remedies
        assert remedies
        # Settings that were chosen for a load that waits do not reach the rows that are extracted after it.
        source.must_not_extract, source.was_asked = remedies.are_settings and not source.extracted, False
        source.check = partial(_check, extracted=list(source.extracted), refreshes=remedies.refreshes)
        actions = {"on_pending": remedies.on_pending, "refresh": remedies.refreshes and "drop_resources"}
        try:
            run = load(**{name: action for name, action in actions.items() if action})
        except UnhealableError as again:
            refused = again
            continue
        notices, refused = (*notices, *run.notices), None
        if not (source.must_not_extract and source.was_asked):
            return replace(run, notices=notices)
        has_loaded = run.earlier_loads or run.earlier_load_ids or run.load_ids
        if remedies.is_by_conf and has_loaded and not run.is_interval_unread:
            # Such a run is triggered to put the batch right. A source with no cursor would send the same rows again.
            decisions.remark(_NOT_EXTRACTED)
            return replace(run, notices=notices)
        remedies.reset()


def _check(data: object, extracted: list[object], *, refreshes: bool) -> None:
    spent = [iterator for earlier in extracted for iterator in iterators_in(earlier)]
    if any(iterator is earlier for iterator in iterators_in(data) for earlier in spent):
        cause = (
            "The choice needs the source to be read again, and this try has used up an iterator that the source "
            "returns. Nothing more was loaded."
        )
        way_out = "In the DAG file, add the remedy to the task, or create the iterator inside the source function."
        raise UnhealableError(Refusal(cause, way_out))
    if refreshes and len(resources_in(data)) > 1:
        cause = "A refresh would drop the tables of every resource of this task, and it was chosen for one."
        cause += " Nothing was dropped."
        raise UnhealableError(
            Refusal(
                cause,
                'In the DAG file, run that resource alone once, with source_resources and refresh="drop_resources".',
            )
        )

"""Turns the notices that a policy fails on into refusals."""

from collections.abc import Collection, Iterable

from airflow_dlt_lineage.model.notice import Notice
from airflow_dlt_lineage.model.plan import Refusal


def refusals_of(notices: Iterable[Notice], fail_on: Collection[str]) -> tuple[Refusal, ...]:
    return tuple(
        Refusal(
            notice.text,
            f'To load it as it is, take "{notice.kind}" out of HealPolicy(fail_on=…) and rerun.',
            notice.table,
            notice.column,
        )
        for notice in notices
        if notice.kind in fail_on
    )

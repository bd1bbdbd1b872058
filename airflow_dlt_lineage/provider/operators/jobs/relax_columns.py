"""The one-time repair, as a task."""

from collections.abc import Sequence
from typing import Any

from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook

from airflow_dlt_lineage.bigquery_jobs.relaxing import relax_columns
from airflow_dlt_lineage.diagnosis import Verdict, classify
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.model.plan import Refusal
from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.jobs import settings, telling


class BigQueryRelaxColumnsOperator(compat.BaseOperator):
    """Makes REQUIRED columns NULLABLE, at any depth. Running it twice is harmless.

    :param table: ``[project.]dataset.table``; the table's name may be a pattern such as ``events_*``.
    :param columns: the columns to relax; a nested one is ``record.field``.
    :param like: in place of ``columns``, another table: relax what is NULLABLE there.
    :param dry_run: log and return the plan, and change nothing.
    :param policy: what may be changed.
    :param on_heal: with ``on_notice`` and ``on_refusal``, notifiers or callables, as on the dlt operator.
    :param gcp_conn_id: with ``project_id``, ``location`` and ``impersonation_chain``, as on Google's operators.
    """

    template_fields: Sequence[str] = (
        "table",
        "columns",
        "like",
        "relax_dry_run",
        "gcp_conn_id",
        "project_id",
        "impersonation_chain",
    )

    def __init__(
        self,
        *,
        table: str,
        columns: Sequence[str] | None = None,
        like: str | None = None,
        dry_run: bool | str = False,
        policy: HealPolicy | None = None,
        on_heal: Any = None,
        on_notice: Any = None,
        on_refusal: Any = None,
        gcp_conn_id: str = "google_cloud_default",
        project_id: str | None = None,
        location: str | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if (columns is None) == (like is None):
            raise ValueError("BigQueryRelaxColumnsOperator takes either columns or like.")
        self.table, self.columns, self.like = table, columns, like
        self.relax_dry_run = dry_run  # `dry_run` is a method of every operator
        self.policy = settings.checked(policy)
        self.on_heal, self.on_notice, self.on_refusal = on_heal, on_notice, on_refusal
        self.gcp_conn_id, self.impersonation_chain = gcp_conn_id, impersonation_chain
        self.project_id, self.location = project_id, location

    def execute(self, context: Any) -> dict[str, Any]:
        hook = BigQueryHook(gcp_conn_id=self.gcp_conn_id, impersonation_chain=self.impersonation_chain)
        client = hook.get_client(project_id=self.project_id or hook.project_id, location=self.location)
        try:
            dry_run = _flag(self.relax_dry_run)
            heal = relax_columns(
                client,
                self.table,
                columns=() if self.like else _names(self.columns),
                like=self.like,
                dry_run=dry_run,
                policy=settings.unattended(self.policy),
                attempt=settings.attempt_of(context),
            )
        except UnhealableError as error:
            telling.stop(context, error)
        except Exception as error:
            if (found := classify(error)).verdict is not Verdict.PERMANENT:
                raise
            telling.stop(context, UnhealableError(Refusal(found.message, found.advice, found.table, found.column)))
        outcome = "unchanged" if not heal.plan.changes else "dry_run" if dry_run else "healed"
        headline = {"unchanged": "Nothing to relax", "dry_run": "Dry run: nothing was changed", "healed": "Relaxed"}
        described = telling.describe(heal, context, headline[outcome], applied=not dry_run)
        return telling.summary(outcome, [described] if outcome == "healed" else [], plan=described if dry_run else None)


def _flag(value: Any) -> bool:
    """A template renders to text."""
    if str(value).lower() not in ("true", "false"):
        raise UnhealableError(Refusal(f"dry_run is {value!r}.", "Set it to True or False."))
    return str(value).lower() == "true"


def _names(columns: Any) -> list[str]:
    names = [columns] if isinstance(columns, str) else list(columns or ())
    if not names or not all(isinstance(name, str) and name for name in names):
        raise UnhealableError(Refusal(f"columns is {columns!r}.", "Give a list of column names."))
    return names

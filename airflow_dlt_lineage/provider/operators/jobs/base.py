"""What turns one of Google's job operators into a healing one."""

import inspect
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook

from airflow_dlt_lineage.model.policy import HealPolicy, checked_remedies
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.jobs import settings
from airflow_dlt_lineage.provider.operators.jobs.attempt import Try


class HealingJobOperator(compat.BaseOperator):
    """Goes before Google's operator among the bases. Relies on its ``_submit_job`` starting every job."""

    takes_remedies = True

    # Set by Google's operator.
    configuration: Any
    force_rerun: bool
    gcp_conn_id: str
    hook: Any
    impersonation_chain: Any
    job_id: str | None
    location: str | None
    project_id: str
    reattach_states: set[str]

    def __init__(
        self,
        *,
        policy: HealPolicy | None = None,
        on_heal: Any = None,
        on_notice: Any = None,
        on_refusal: Any = None,
        approvers: Sequence[Mapping[str, str]] = (),
        approval_timeout: timedelta | None = None,
        allow_remedies: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.on_heal, self.on_notice, self.on_refusal = on_heal, on_notice, on_refusal
        self.approvers, self.approval_timeout = approvers, approval_timeout
        self.allow_remedies = checked_remedies(allow_remedies)
        self.policy = settings.checked(policy)

    def execute(self, context: Any) -> Any:
        self._try = Try(self, context)
        return self._try.run(partial(self._execute_once, context))

    def execute_answered(self, context: Any, **answer: Any) -> Any:
        """Where the task resumes once its plan has been approved or rejected."""
        self._try = Try(self, context, resumed=True)
        return self._try.run(partial(self._execute_once, context), answer)

    def execute_complete(self, context: Any, event: dict[str, Any]) -> Any:
        self._try = Try(self, context, resumed=True)
        if compat.VERSION == (3, 0):
            # Deferring replaced each link's XCom with its URL, which that Airflow's Google provider cannot read back.
            self.operator_extra_links = ()
        if self._try.restore() and event["status"] == "error" and self._try.heal():
            return self._try.run(partial(self._execute_once, context))
        try:
            result = self._google().execute_complete(context, event)
        except Exception as error:
            self._try.stop_if_hopeless_after_the_job(error)
            raise
        return self._try.done(result)

    def defer(self, **options: Any) -> Any:
        self._try.save()
        super().defer(**options)

    def on_kill(self) -> None:
        if hasattr(self, "_try"):
            self._try.killed = True
        super().on_kill()

    def bigquery_hook(self) -> BigQueryHook:
        if self.hook is None:
            self.hook = BigQueryHook(gcp_conn_id=self.gcp_conn_id, impersonation_chain=self.impersonation_chain)
        return self.hook

    def _read_arguments(self) -> None:
        """Brings rendered arguments into the form that Google's operator takes. Raises ``ValueError``."""

    def _execute_once(self, context: Any) -> Any:
        try:
            self._read_arguments()
        except ValueError as error:
            raise compat.AirflowFailException(str(error)) from None
        # Without Airflow's guard against a second call of `execute` in one task.
        return inspect.unwrap(self._google().execute.__func__)(self, context)

    def _submit_job(self, hook: BigQueryHook, job_id: str) -> Any:
        def send(configuration: dict[str, Any], job_id: str) -> Any:
            self.configuration = configuration
            return self._google()._submit_job(hook, job_id)

        job = self._try.submit(job_id, send)
        if compat.VERSION == (3, 0):
            vars(self).pop("operator_extra_links", None)  # Google's operator now writes their XComs again
        return job

    def _google(self) -> Any:
        return super()

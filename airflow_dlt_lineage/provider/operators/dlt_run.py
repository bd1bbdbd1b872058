"""The operator. A DAG file imports this module, so dlt and Google's libraries are imported only in ``execute``."""

import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from airflow_dlt_lineage.model.policy import HealPolicy
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.links import BigQueryJobLink, BigQueryTableLink
from airflow_dlt_lineage.provider.reporting import assets

if TYPE_CHECKING:
    from airflow_dlt_lineage.provider.operators.load import Load

Callback = Callable[[Any], Any]


class _Terminated(BaseException):
    """Not an ``Exception``, so that neither dlt nor a source takes it for an error to retry."""


def configured_store() -> str | None:
    return compat.conf.get("dlt_lineage", "package_store", fallback=None) or None


class DltRunWithSchemaHealOperator(compat.BaseOperator):
    """Runs a dlt pipeline, and heals the schema when the warehouse rejects the load over REQUIRED and NULLABLE.

    An error that no retry can help fails the task at once. Any other error is left to Airflow's retries, which
    finish the same package. The task returns its report.

    :param source: a callable, or ``"package.module:name"``, that gives what ``pipeline.run`` takes.
    :param pipeline_name: dlt's pipeline name. (templated)
    :param dataset_name: the dataset or schema to load into. (templated)
    :param source_kwargs: arguments for ``source``. (templated)
    :param source_connections: more arguments for ``source``, each ``"conn_id"`` or ``"conn_id:field"``. (templated)
    :param source_resources: load only these resources of the source. (templated)
    :param destination: a name, a dlt destination, or a callable that gives one.
    :param staging: a bucket's URL (templated), or a dlt destination.
    :param gcp_conn_id: BigQuery's connection; ``None`` leaves the credentials to dlt. (templated)
    :param project_id: overrides the connection's project. (templated)
    :param location: overrides the connection's location. (templated)
    :param impersonation_chain: service accounts to impersonate, as on Google's operators. (templated)
    :param conn_id: the connection of a postgres, mssql or duckdb destination. (templated)
    :param policy: what a heal may do.
    :param on_heal: notifiers or callables, called after each heal with the context and ``heal`` in it.
    :param approvers: who may approve a plan, each ``{"id": …, "name": …}``.
    :param approval_timeout: how long a plan waits for its approval.
    :param package_store: where packages are parked for a try on another worker; by default
        ``[dlt_lineage] package_store``. With none, ``max_active_tis_per_dag`` defaults to 1. (templated)
    :param package_store_conn_id: the store's connection; for ``gs://`` by default ``gcp_conn_id``. (templated)
    :param on_pending: what to do with a package that an earlier run left. The run's ``dlt_pending`` overrides it.
    :param pipelines_dir: the folder for dlt's working directories. (templated)
    :param write_disposition: as in ``pipeline.run``; so are ``table_name`` (templated), ``primary_key``,
        ``loader_file_format``, ``schema_contract`` and ``refresh`` (templated).
    :param pipeline_kwargs: more arguments for ``dlt.pipeline``.
    :param dlt_config: dlt settings for this task alone, by dotted key.
    :param on_before_run: called with no arguments on every try, before the pipeline is built.
    :param save_load_info: also write dlt's load info to the table ``_load_info``.
    :param save_trace_info: also write dlt's trace to the table ``_trace``.
    :param wipe_local_data: delete the data files of finished loads from the worker.
    :param log_progress_period: seconds between dlt's progress lines; 0 for none.
    :param emit_assets: emit an asset event for each loaded table.
    """

    template_fields: Sequence[str] = (
        "pipeline_name",
        "dataset_name",
        "source_kwargs",
        "source_connections",
        "source_resources",
        "staging_url",
        "gcp_conn_id",
        "project_id",
        "location",
        "impersonation_chain",
        "conn_id",
        "package_store",
        "package_store_conn_id",
        "pipelines_dir",
        "table_name",
        "refresh",
    )
    shallow_copy_attrs: Sequence[str] = ("source", "destination", "staging", "pipeline_kwargs", "_load")
    operator_extra_links: Any = (BigQueryTableLink(), BigQueryJobLink())
    ui_color = "#c6d300"

    def __init__(
        self,
        *,
        source: Callable[..., Any] | str,
        pipeline_name: str,
        dataset_name: str,
        source_kwargs: Mapping[str, Any] | None = None,
        source_connections: Mapping[str, str] | None = None,
        source_resources: Sequence[str] | None = None,
        destination: Any = "bigquery",
        staging: Any = None,
        gcp_conn_id: str | None = "google_cloud_default",
        project_id: str | None = None,
        location: str | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
        conn_id: str | None = None,
        policy: HealPolicy | None = None,
        on_heal: Callback | Sequence[Callback] | None = None,
        approvers: Sequence[Mapping[str, str]] = (),
        approval_timeout: timedelta | None = None,
        package_store: Any = None,
        package_store_conn_id: str | None = None,
        on_pending: Literal["finish", "set_aside", "set_aside_and_delete", "trust"] = "finish",
        pipelines_dir: str | None = None,
        write_disposition: Any = None,
        table_name: str | None = None,
        primary_key: str | Sequence[str] | None = None,
        loader_file_format: str | None = None,
        schema_contract: Any = None,
        refresh: str | None = None,
        pipeline_kwargs: Mapping[str, Any] | None = None,
        dlt_config: Mapping[str, Any] | None = None,
        on_before_run: Callable[[], Any] | None = None,
        save_load_info: bool = False,
        save_trace_info: bool = False,
        wipe_local_data: bool = True,
        log_progress_period: float = 30,
        emit_assets: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.pipeline_name = pipeline_name
        self.dataset_name = dataset_name
        self.source_kwargs = {} if source_kwargs is None else source_kwargs
        self.source_connections = {} if source_connections is None else source_connections
        self.source_resources = source_resources
        self.destination = destination
        self.staging = staging
        # Airflow calls a callable in a template field and displays any other value, so only a URL goes in one.
        self.staging_url = staging if isinstance(staging, str) else None
        self.gcp_conn_id = gcp_conn_id
        self.project_id = project_id
        self.location = location
        self.impersonation_chain = impersonation_chain
        self.conn_id = conn_id
        self.policy = HealPolicy() if policy is None else policy
        self.on_heal = [on_heal] if callable(on_heal) else list(on_heal or ())
        self.approvers = approvers
        self.approval_timeout = approval_timeout
        self.package_store = configured_store() if package_store is None else package_store
        self.package_store_conn_id = package_store_conn_id
        self.on_pending = on_pending
        self.pipelines_dir = pipelines_dir
        self.write_disposition = write_disposition
        self.table_name = table_name
        self.primary_key = primary_key
        self.loader_file_format = loader_file_format
        self.schema_contract = schema_contract
        self.refresh = refresh
        self.pipeline_kwargs = {} if pipeline_kwargs is None else pipeline_kwargs
        self.dlt_config = {} if dlt_config is None else dlt_config
        self.on_before_run = on_before_run
        self.save_load_info = save_load_info
        self.save_trace_info = save_trace_info
        self.wipe_local_data = wipe_local_data
        self.log_progress_period = log_progress_period
        self.emit_assets = emit_assets
        if emit_assets:
            self.outlets = assets.with_alias(self.outlets)
        # Without a store nothing else keeps two workers from loading one pipeline at once.
        if not self.package_store and self.max_active_tis_per_dag is None:
            self.max_active_tis_per_dag = 1
        #: The report of this try, once it has one.
        self.report: dict[str, Any] | None = None
        self._load: Load | None = None
        self._thread: int | None = None

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """The scheduler never builds a mapped task's operator, so what it must know is set here."""
        partial: Any = super().partial(**kwargs)
        set_scheduling_defaults(partial.kwargs)
        return partial

    def source_arguments(self, context: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """What the source is called with."""
        return (), self.source_kwargs

    def execute(self, context: Any) -> dict[str, Any]:
        return self._run(context, None)

    def execute_complete(self, context: Any, **answer: Any) -> dict[str, Any]:
        """Where the task resumes once its plan has been approved or rejected."""
        return self._run(context, answer)

    def _run(self, context: Any, answer: dict[str, Any] | None) -> dict[str, Any]:
        try:
            self._thread = threading.get_ident()
            from airflow_dlt_lineage.provider.operators.execution import Execution

            execution = Execution(self, context, answer)
            self._load = execution.load
            return execution.run()
        except _Terminated as error:
            raise compat.AirflowException(str(error)) from None
        finally:
            self._thread = None

    def on_kill(self) -> None:
        """Airflow calls this from its SIGTERM handler, so what is raised here unwinds the load that it interrupted."""
        if self._thread == threading.get_ident():
            self._thread = None
            raise _Terminated("The task was told to stop. Its package is kept for the next try.")

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        from airflow_dlt_lineage.provider.reporting.openlineage import lineage

        return lineage(self.report, self._load.place, self._load.tables) if self.report and self._load else None


def set_scheduling_defaults(kwargs: dict[str, Any]) -> None:
    """Does to a mapped task's arguments what ``__init__`` does to a plain task."""
    store = kwargs.get("package_store")
    if not (configured_store() if store is None else store) and kwargs.get("max_active_tis_per_dag") is None:
        kwargs["max_active_tis_per_dag"] = 1
    if kwargs.get("emit_assets", True):
        kwargs["outlets"] = assets.with_alias(kwargs.get("outlets"))

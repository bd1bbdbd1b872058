"""The heals that finishing a pipeline's waiting loads would ask for, found without loading."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from dlt import Pipeline

from airflow_dlt_lineage.diagnosis import Kind, Verdict, classify
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.extract.extraction import normalize
from airflow_dlt_lineage.loading.failures import Failure
from airflow_dlt_lineage.loading.heal.nulls import NullJudge
from airflow_dlt_lineage.loading.heal.rounds import Repairs
from airflow_dlt_lineage.loading.packages import Package
from airflow_dlt_lineage.loading.target import Target
from airflow_dlt_lineage.model.attempt import Attempt
from airflow_dlt_lineage.model.plan import Plan
from airflow_dlt_lineage.model.policy import HealPolicy


def preview(pipeline: Pipeline, target: Target, policy: HealPolicy) -> Plan:
    """The heal before the load, then those that its recorded failures call for. Edits the working directory."""
    policy = replace(target.localized(policy), mode="dry_run", preflight=True)
    repairs, judge = Repairs(pipeline, target, policy, Attempt(), (), None, read_only=True), NullJudge(policy, dict, {})
    try:
        normalize(pipeline, judge)
    except UnhealableError as error:
        return Plan(refusals=error.refusals)
    # A schema's later packages can only be judged once its first is in.
    firsts: dict[str, Package] = {}
    for load_id in pipeline.list_normalized_load_packages():
        package = Package(pipeline, target, load_id)
        package.edit_schema(partial(schemas.declare_root_keys, roots=package.tables))
        firsts.setdefault(package.schema.name, package)
    if not firsts:
        return Plan()
    plan = _stopped_at(partial(repairs.before_load, list(firsts.values()), resumed=True, judge=judge))
    for package in firsts.values():
        for failure in _recorded_failures(pipeline, package.load_id):
            later = _stopped_at(partial(repairs.after_failure, failure, package, judge))
            # A message such as "not found" may be out of date, so only the planner's word on it counts.
            if failure.diagnosis.verdict is Verdict.FIXABLE or later.changes:
                plan = followed_by(plan, later, target)
    return plan


def _stopped_at(dry_run: Callable[[], None]) -> Plan:
    try:
        dry_run()
    except UnhealableError as error:
        return error.plan or Plan(refusals=error.refusals)
    return Plan()


def followed_by(first: Plan, later: Plan, target: Target) -> Plan:
    """``later`` was planned as if ``first`` had not run. Its SQL is that of a round of its own."""
    made = set(first.changes)
    changes = tuple(change for change in later.changes if change not in made)
    refusals = tuple(dict.fromkeys((*first.refusals, *later.refusals)))
    return Plan(
        (*first.changes, *changes),
        tuple(dict.fromkeys((*first.notices, *later.notices))),
        refusals,
        max(first.estimated_bytes, later.estimated_bytes),
        () if refusals else (*first.steps, *target.warehouse.render(Plan(changes)).steps),
    )


def _recorded_failures(pipeline: Pipeline, load_id: str) -> Iterator[Failure]:
    seen = set()
    for job in pipeline.get_load_package_info(load_id).jobs["new_jobs"]:
        if job.failed_message:
            diagnosis, name = classify(job.failed_message), job.job_file_info
            failure = Failure(diagnosis, load_id, name.table_name, name.file_format == "sql")
            key = (diagnosis.kind, diagnosis.column, name.table_name)
            if key not in seen and (diagnosis.verdict is Verdict.FIXABLE or diagnosis.kind is Kind.NOT_FOUND):
                seen.add(key)
                yield failure

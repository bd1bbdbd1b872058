"""Resources that fail before there is a stage leave their batch, so that the others can be published."""

import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from dlt.pipeline.exceptions import PipelineStepFailed

from airflow_dlt_lineage.diagnosis import classify
from airflow_dlt_lineage.errors import UnhealableError
from airflow_dlt_lineage.loading import schemas
from airflow_dlt_lineage.loading.context import RunContext
from airflow_dlt_lineage.loading.dlt_compat import working_dir
from airflow_dlt_lineage.loading.dlt_compat.working_dir import EXTRACTED
from airflow_dlt_lineage.loading.failures import refuse_hopeless_extraction
from airflow_dlt_lineage.loading.packages import data_files
from airflow_dlt_lineage.loading.waiting import WaitingBatch
from airflow_dlt_lineage.model.refusal import Refusal
from airflow_dlt_lineage.runs.batch import Batch, roots_of, with_their_groups


def is_hopeless(run: RunContext, error: Exception) -> bool:
    return isinstance(_as_step_error(run, error), UnhealableError)


def _as_step_error(run: RunContext, error: Exception) -> Exception:
    """What the extraction would have ended with: a refusal, or dlt's own error."""
    failed = PipelineStepFailed(run.pipeline, "extract", None, error, None)  # type: ignore[arg-type]
    failed.__cause__ = error
    try:
        refuse_hopeless_extraction(failed)
    except UnhealableError as refusal:
        return refusal
    return failed


def failed_resources(
    run: RunContext, batch: Batch, errors: Mapping[str, Exception], tables: Mapping[str, Collection[str]]
) -> Iterator[tuple[set[str], Exception]]:
    """For each error of the extraction, the resources that it holds back."""
    for error in dict.fromkeys(errors.values()):
        stopped = [resource for resource in batch.resources if errors.get(resource.key) is error]
        if isinstance(final := _as_step_error(run, error), UnhealableError):
            table = next(iter(stopped[0].tables), stopped[0].name)
            final.refusals = tuple(replace(refusal, table=refusal.table or table) for refusal in final.refusals)
        theirs = {name.casefold() for r in stopped for name in (*tables.get(r.key, ()), *run.records.tables_of(r))}
        sharing = [r for r in batch.resources if theirs & set(map(str.casefold, r.tables))]
        yield with_their_groups(batch.resources, [resource.key for resource in (*stopped, *sharing)]), final


def beside_refusals(error: Exception) -> UnhealableError:
    """For an error that a retry might get past, in a run that ends with no retry."""
    name = getattr(error.__cause__, "pipe_name", None)
    cause = f"Reading `{name}` from the source failed, so none of its rows were loaded: {classify(error).message}"
    return UnhealableError(Refusal(cause, "Rerun. The other resources are not loaded a second time.", name))


def split_off(run: RunContext, new: WaitingBatch, error: UnhealableError) -> WaitingBatch | None:
    """Moves the resources that normalizing has refused to a batch of their own. ``None`` if all, or unknown."""
    batch, keys = new.batch, _refused(new, error)
    held, rest = ([r for r in batch.resources if (r.key in keys) is is_held] for is_held in (True, False))
    loads = [load for load in batch.loads if load.schema in {resource.source for resource in held}]
    if len(loads) != 1 or not any(r.tables for r in rest) or not (new.path / EXTRACTED / loads[0].id).exists():
        return None
    [load], load_id = loads, run.new_load_id(batch.load_ids[-1])
    with run.folder.scratch() as scratch:
        (path := scratch / load_id).mkdir()
        working_dir.copy_packages(new.path, path, [load.id])
        shutil.move(path / EXTRACTED / load.id, path / EXTRACTED / load_id)
        own = replace(batch, id=load_id, loads=[replace(load, id=load_id)], resources=held, split_from=batch.id)
        split = WaitingBatch(own, path, is_resumed=False, refusal=error)
        split.keep_here(run)
    new.describe(replace(batch, resources=rest, is_partial=True))
    remove_files_of_others(split)
    error.load_ids = (load_id,)
    return split


def remove_files_of_others(waiting: WaitingBatch) -> None:
    """From its extracted packages: the files of tables that none of its resources writes."""
    for load_id in working_dir.load_ids(waiting.path, EXTRACTED):
        schema = working_dir.packages_in(waiting.path, EXTRACTED).load_schema(load_id)
        kept = {*schema.dlt_table_names(), *_tables(waiting.batch, schema.name)}
        for file in data_files(waiting.path / EXTRACTED / load_id):
            if file.name.table_name not in schema.tables or schemas.root_of(schema, file.name.table_name) not in kept:
                file.path.unlink()


def _tables(batch: Batch, source: str) -> Collection[str]:
    return [table for resource in batch.resources if resource.source == source for table in resource.tables]


def _refused(new: WaitingBatch, error: UnhealableError) -> set[str]:
    keys: set[str] = set()
    for refusal in error.refusals:
        if not (roots := roots_of(refusal.table, new.batch.resources)):
            return set()
        keys |= {resource.key for resource in new.batch.resources if max(roots, key=len) in resource.tables}
    return with_their_groups(new.batch.resources, keys)

"""Finds our tasks in a DAG file or folder."""

import os
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from airflow_dlt_lineage.errors import SetupError
from airflow_dlt_lineage.model.preview import Preview, Subject
from airflow_dlt_lineage.provider import compat
from airflow_dlt_lineage.provider.operators.load import Load
from airflow_dlt_lineage.provider.operators.settings import DltTask
from airflow_dlt_lineage.provider.preview.templates import rendered_context


def subjects(path: Path, dag_ids: Sequence[str], task_ids: Sequence[str]) -> list[Subject]:
    """The tasks that the patterns choose, and the files that cannot be imported and may hold one."""
    folder = _dags_folder(path)
    if folder not in sys.path:
        sys.path.append(folder)
    compat.use_own_database()
    for name, value in os.environ.items():  # a DAG file may read one past Airflow, which then has not masked it
        if name.startswith("AIRFLOW_VAR_"):
            compat.mask_secret(value, name)
    bag = compat.parse_dags(str(path))
    tasks = [task for _, dag in sorted(bag.dags.items()) for task in dag.tasks if _is_ours(task)]
    tasks = [task for task in tasks if _matches(task.dag_id, dag_ids) and _matches(task.task_id, task_ids)]
    found = [Subject(f"{task.dag_id}.{task.task_id}", partial(_preview, task, folder), compat.masked) for task in tasks]
    has_all = dag_ids and set(dag_ids) <= set(bag.dags)
    broken = [] if has_all else list(_broken_files(bag.import_errors, folder))
    unmatched = [
        f"--{option} {pattern}"
        for option, patterns in (("dag", dag_ids), ("task", task_ids))
        for pattern in patterns
        if not any(fnmatchcase(getattr(task, f"{option}_id"), pattern) for task in tasks)
    ]
    if not broken and (unmatched or not found):
        narrowed = f" for {', '.join(unmatched)}" if unmatched else ""
        raise SetupError(f"{path} has no task of airflow-dlt-lineage{narrowed}.")
    return [*broken, *found]


def _dags_folder(path: Path) -> str:
    """Where the DAGs' own modules and ``.dlt`` are."""
    configured = Path(compat.conf.get("core", "dags_folder")).resolve()
    return str(configured if path.is_relative_to(configured) else path if path.is_dir() else path.parent)


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(fnmatchcase(name, pattern) for pattern in patterns)


def _class_of(task: Any) -> type:
    """A mapped task only names it."""
    return type(task) if isinstance(task, compat.BaseOperator) else task.operator_class


def _is_ours(task: Any) -> bool:
    return any(base.__module__.startswith("airflow_dlt_lineage.") for base in _class_of(task).__mro__)


def _broken_files(errors: dict[str, str], folder: str) -> Iterator[Subject]:
    for file, text in sorted(errors.items()):
        why = f"The file cannot be imported: {text.strip().splitlines()[-1]}"
        yield Subject(file.removeprefix(f"{folder}/"), partial(_fail, why), compat.masked)


def _fail(why: str, limit: int | None) -> NoReturn:
    raise SetupError(why)


def _preview(task: Any, folder: str, limit: int | None) -> Preview:
    if not issubclass(_class_of(task), DltTask):
        raise SetupError("It is a plain BigQuery task, and only dlt loads can be previewed.")
    if not isinstance(task, DltTask) or task.get_closest_mapped_task_group():
        raise SetupError("It is a mapped task, which gets its arguments only in a run.")
    return Load(task, rendered_context(task)).preview(folder, limit)

"""A task's working directory: one for each pipeline, destination and dataset."""

import hashlib
import json
import logging
import shutil
from pathlib import Path

from dlt.common.pipeline import get_dlt_pipelines_dir
from dlt.pipeline.trace import load_trace

from airflow_dlt_lineage.loading.setup.place import Place
from airflow_dlt_lineage.loading.target import without_user

log = logging.getLogger(__name__)


def pipelines_dir_for(place: Place, dataset_name: str, root: str | None = None, tenant: str | None = None) -> Path:
    """dlt keeps state and packages by a pipeline's name alone, so two datasets or tenants must never share a folder."""
    identity = json.dumps(
        [place.kind, place.server, place.catalog, place.described, dataset_name, *filter(None, [tenant])]
    )
    parent = Path(root) if root else Path(get_dlt_pipelines_dir()).with_name("airflow")
    return parent / hashlib.sha256(identity.encode()).hexdigest()[:16]


def adopt_stuck_pipeline(working_dir: Path, place: Place, dataset_name: str, root: str | None = None) -> None:
    """Moves here the pipeline that plain dlt left with a pending package, if it was loading into the same place."""
    plain = Path(root or get_dlt_pipelines_dir(), working_dir.name)
    if not _has_pending_package(plain) or _dataset_of(plain) != dataset_name:
        return
    target = _last_target(plain)
    if target not in (None, place.described):
        return
    if target is None or working_dir.exists():
        doubt = "it does not say where it was loading" if target is None else "this task has run here before"
        log.warning("%s holds a pending package that is left alone, because %s.", plain, doubt)
        return
    log.info("Taking over %s, which holds a pending package for %s", plain, dataset_name)
    shutil.move(plain, working_dir)


def _has_pending_package(working_dir: Path) -> bool:
    return any(any(working_dir.glob(pattern)) for pattern in ("load/normalized/*/", "normalize/extracted/*/"))


def _dataset_of(working_dir: Path) -> str | None:
    # Read directly: attaching to the pipeline would write to a folder that is not ours yet.
    try:
        return json.loads((working_dir / "state.json").read_bytes()).get("dataset_name")
    except (OSError, ValueError):
        return None


def _last_target(working_dir: Path) -> str | None:
    trace = load_trace(str(working_dir))
    info = trace.last_load_info if trace else None
    return without_user(info.destination_displayable_credentials) if info else None

"""A folder of the selftest's own in the package store."""

from contextlib import suppress

from fsspec.implementations.local import LocalFileSystem

from airflow_dlt_lineage.errors import SetupError, UnhealableError
from airflow_dlt_lineage.runs.store import Folder
from airflow_dlt_lineage.selftest.checks import Wrong


def scratch_folder(location: str, name: str) -> Folder:
    try:
        store = Folder.at(location)
    except UnhealableError as error:
        raise SetupError(error.refusals[0].cause) from None
    if isinstance(store.fs, LocalFileSystem) and not store.fs.isdir(store.path):
        raise SetupError("--package-store names a folder that does not exist.")
    return store / name


def remove(folder: Folder) -> None:
    with suppress(FileNotFoundError):
        folder.fs.rm(folder.path, recursive=True)
    folder.fs.invalidate_cache()
    if folder.fs.find(folder.path):
        raise Wrong(f"left behind in the package store: {folder.path.rpartition('/')[2]}")

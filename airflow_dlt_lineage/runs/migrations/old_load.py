"""What the earlier formats give to the present one."""

import shutil
import tarfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import file_digest
from pathlib import Path
from typing import Any

from airflow_dlt_lineage.model.attempt import short_key
from airflow_dlt_lineage.runs.batch import Owner
from airflow_dlt_lineage.runs.partial_rows import PartialRows
from airflow_dlt_lineage.runs.store import Folder, damaged


@dataclass
class OldLoad:
    """What is known of packages that were loading straight into their tables. Of plain dlt's, nothing is."""

    owner: Owner = field(default_factory=Owner)
    #: All loads of its batch, also those that have completed.
    load_ids: list[str] = field(default_factory=list)
    sequence: int = 0
    #: Where its dataset is, if that is known to be another place.
    elsewhere: str | None = None
    #: Another worker has dealt with it: it was a copy of what the store had.
    is_copy: bool = False
    replaces_set_aside: bool = False
    declared_late: dict[str, list[str]] = field(default_factory=dict)
    #: Gives, for a load id and the keys of all its files, those that have arrived and those that may have.
    arrived: Callable[[str, Sequence[str]], tuple[set[str], set[str]]] = lambda load_id, keys: (set(), set())
    #: Whether the folder's own account of its jobs holds, and whether the tables must be asked about the rest.
    trusts_folder: bool = True
    asks_tables: bool = True
    #: By load id, the retry count that each file has reached. By table, its rows before the first job.
    retries: dict[str, dict[str, int]] = field(default_factory=dict)
    row_counts: dict[str, int] = field(default_factory=dict)
    was_in_store: bool = False


def owner_of(key: str | None, limits: dict[str, Any] | None = None) -> Owner:
    if key is None:
        return Owner(limits=limits)
    dag_id, task_id, rest = key.split("/", 2)
    run_id, _, map_index = rest.rpartition("/")
    return Owner(dag_id or None, task_id or None, run_id, int(map_index), short_key(key), limits=limits)


def lost_rows(
    load_ids: Iterable[str], tables: list[str] | None = None, cleared: Iterable[str] = ()
) -> list[PartialRows]:
    """Of loads that wrote with no record. The tables are named with their dataset."""
    searched = [name.rpartition(".")[2] for name in cleared]
    names = [None] if tables is None else [name.rpartition(".")[2] for name in tables]
    return [PartialRows(i, name, searched=searched) for i in load_ids for name in names if name not in searched]


def unpack(folder: Folder, name: str, sha256: str, into: Path) -> None:
    """Raises ``DamagedError`` unless the archive is there and whole. An empty checksum is not compared."""
    archive = into / "package.tar"
    try:
        with folder.reading(name) as source, archive.open("w+b") as file:
            shutil.copyfileobj(source, file)
            file.seek(0)
            if sha256 and file_digest(file, "sha256").hexdigest() != sha256:
                raise damaged(f"{folder}/{name}", "its checksum is wrong")
        with tarfile.open(archive) as tar:
            tar.extractall(into, filter="data")
    except (FileNotFoundError, tarfile.TarError) as error:
        raise damaged(f"{folder}/{name}", type(error).__name__) from None
    archive.unlink()

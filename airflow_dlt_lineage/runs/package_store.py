"""Keeps a batch's files where any worker can fetch them, and keeps for a time what was set aside."""

import hashlib
import logging
import shutil
import uuid
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import cast

from airflow_dlt_lineage.runs.store import Folder, damaged

log = logging.getLogger(__name__)

KEEP_ASIDE = timedelta(days=14)
_EXPIRY = "until-%Y%m%dT%H%M%SZ"
_PREFIX, _SUFFIX = "batch-", ".zip"
_CHUNK = 2**20


def folder_name(place: str) -> str:
    """Two databases may have one name, so batches are kept by where their dataset is."""
    return f"waiting-{hashlib.sha256(place.encode()).hexdigest()[:16]}"


@dataclass(frozen=True)
class PackageStore:
    """A batch is one zip file, not compressed, whose checksums show damage. No object is ever written twice."""

    folder: Folder

    def batch_ids(self) -> list[str]:
        names = (name for name in self.folder.names() if name.startswith(_PREFIX) and name.endswith(_SUFFIX))
        return [name.removeprefix(_PREFIX).removesuffix(_SUFFIX) for name in names]

    def save(self, batch_id: str, source: Path) -> None:
        with self.folder.writing(_name(batch_id)) as file, zipfile.ZipFile(file, "w") as archive:
            for path in sorted(source.rglob("*")):
                info = zipfile.ZipInfo.from_file(path, path.relative_to(source), strict_timestamps=False)
                if path.is_dir():
                    archive.writestr(info, b"")
                    continue
                with path.open("rb") as content, archive.open(info, "w") as member:
                    shutil.copyfileobj(content, member, _CHUNK)

    def fetch(self, batch_id: str, into: Path) -> None:
        """Raises ``DamagedError`` unless it is there and whole."""
        into = into.resolve()
        try:
            with self.folder.reading(_name(batch_id)) as file, zipfile.ZipFile(file) as archive:
                for info in archive.infolist():
                    _extract(archive, info, into)
        except (FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError, NotImplementedError) as error:
            raise damaged(f"{self.folder}/{_name(batch_id)}", type(error).__name__) from None

    def delete(self, batch_id: str) -> None:
        self.folder.delete(_name(batch_id))

    def move(self, batch_id: str, to: Folder) -> None:
        self.folder.move_to(to, _name(batch_id))


def new_place_aside(aside: Folder, now: datetime) -> Folder:
    expiry = now.astimezone(UTC) + KEEP_ASIDE
    place = aside / f"{expiry:{_EXPIRY}}_{uuid.uuid4().hex[:8]}"
    log.warning("Its files are kept in %s until %s UTC.", place, f"{expiry:%Y-%m-%d %H:%M}")
    return place


def delete_expired(aside: Folder, now: datetime) -> None:
    for name in aside.names():
        if name.startswith("until-") and name < f"{now.astimezone(UTC):{_EXPIRY}}":
            aside.fs.rm((aside / name).path, recursive=True)


def _extract(archive: zipfile.ZipFile, info: zipfile.ZipInfo, into: Path) -> None:
    """``ZipFile.extract`` copies 64 kB at a time, which takes a third longer."""
    if not (path := (into / info.filename).resolve()).is_relative_to(into):
        raise zipfile.BadZipFile(info.filename)
    (path if info.is_dir() else path.parent).mkdir(parents=True, exist_ok=True)
    if not info.is_dir():
        with cast("zipfile.ZipExtFile", archive.open(info)) as member, path.open("wb") as file:
            file.writelines(iter(partial(member.read1, _CHUNK), b""))


def _name(batch_id: str) -> str:
    return f"{_PREFIX}{batch_id}{_SUFFIX}"

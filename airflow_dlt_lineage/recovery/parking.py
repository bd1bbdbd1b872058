"""Keeps a batch's files where any worker can fetch them, and keeps for a time what was set aside."""

import hashlib
import logging
import shutil
import tarfile
import tempfile
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow_dlt_lineage.recovery.store import Folder, damaged

log = logging.getLogger(__name__)

KEEP_ASIDE = timedelta(days=14)

_EXPIRY = "until-%Y%m%dT%H%M%SZ"


def park(folder: Folder, root: Path, paths: Iterable[str]) -> list[str]:
    """Writes one archive under a new name, so no object is ever written twice. Gives its name and its SHA-256."""
    name = f"package-{uuid.uuid4().hex}.tar"
    with tempfile.TemporaryDirectory(dir=root, prefix="heal-scratch") as scratch:
        archive = Path(scratch, name)
        with tarfile.open(archive, "w", dereference=True) as tar:
            for path in paths:
                if (root / path).exists():
                    tar.add(root / path, path)
        folder.upload(name, archive)
        return [name, _digest(archive)]


def unpack(folder: Folder, payload: Sequence[str], into: Path) -> None:
    """Raises ``DamagedError`` unless the archive is there and whole. An empty checksum is not compared."""
    name, sha256 = payload
    archive = into / "package.tar"
    try:
        folder.download(name, archive)
        if sha256 and _digest(archive) != sha256:
            raise damaged(f"{folder}/{name}", "its checksum is wrong")
        with tarfile.open(archive) as tar:
            for member in tar:
                _extract(tar, member, into)
    except (FileNotFoundError, tarfile.TarError) as error:
        raise damaged(f"{folder}/{name}", type(error).__name__) from None
    archive.unlink()


def _extract(tar: tarfile.TarFile, member: tarfile.TarInfo, into: Path) -> None:
    """Folders and plain files only, and only below ``into``. ``extractall`` can be told so from Python 3.11.4."""
    target = into / member.name
    if not target.resolve().is_relative_to(into.resolve()) or member.issym() or member.isdev():
        raise tarfile.ExtractError(member.name)
    (target if member.isdir() else target.parent).mkdir(parents=True, exist_ok=True)
    if source := tar.extractfile(member):
        with target.open("wb") as file:
            shutil.copyfileobj(source, file)


def new_place_aside(aside: Folder) -> Folder:
    expiry = datetime.now(UTC) + KEEP_ASIDE
    place = aside / f"{expiry:{_EXPIRY}}_{uuid.uuid4().hex[:8]}"
    log.warning("Setting a waiting load aside in %s. It is kept until %s UTC.", place, f"{expiry:%Y-%m-%d %H:%M}")
    return place


def delete_expired(aside: Folder) -> None:
    now = f"{datetime.now(UTC):{_EXPIRY}}"
    for name in aside.names():
        if name.startswith("until-") and name < now:
            aside.fs.rm((aside / name).path, recursive=True)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

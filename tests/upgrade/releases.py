"""Earlier releases, taken from the repository's history."""

import subprocess
from pathlib import Path

import pytest

VERSION_1 = "86fe4a24e3920c2a8e75a386478db9fab977d269"
VERSION_2 = "47c677a58f60857a11aea7d3fd07ec48427d4918"


def checkout(folder, commit=VERSION_1):
    archive = subprocess.run(["git", "archive", commit], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"This copy of the repository lacks commit {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder

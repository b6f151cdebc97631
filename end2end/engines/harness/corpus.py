"""The corpus of tables that other engines wrote, which tests read in place and change only as copies."""

import hashlib
import json
import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.metadata import Record

FOLDER = os.environ.get("LAKEWARD_CORPUS")
FIGURES = ("format", "format_version", "current", "snapshots", "data_files", "delete_files", "columns")


def published(table_format: str) -> dict[str, Record]:
    """What expected.json says of each table of a format, by name."""
    expected = json.loads(Path(FOLDER, "expected.json").read_text()) if FOLDER else []
    return {Path(table["path"]).name: table for table in expected if table["format"] == table_format}


def each_of(
    tables: dict[str, Record], where: Callable[[Record], object] = bool, slow_above_rows: float = math.inf
) -> pytest.MarkDecorator:
    """Gives a test each table's `name`. Without a corpus there is one case, to be reported as skipped."""
    names = [
        pytest.param(name, marks=[pytest.mark.slow] if table["rows"] > slow_above_rows else [])
        for name, table in tables.items()
        if where(table)
    ]
    assert names or not FOLDER, "no table of the corpus fits"
    return pytest.mark.parametrize("name", names or ["corpus"])


def writable_copy(source: Path, folder: Path) -> Path:
    shutil.copytree(source, folder)
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755)
    return folder


@contextmanager
def left_alone(folder: Path) -> Iterator[None]:
    def digests() -> dict[Path, object]:
        return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*")}

    before = digests()
    yield
    assert digests() == before

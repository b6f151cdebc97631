"""Rows of which a compaction copies some columns' pages, merges others' dictionaries, and encodes the rest anew."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

import pyarrow.parquet as pq

from harness.metadata import Record

#: A page must have a quarter of its 20,000 rows to be copied.
ROWS_IN_A_FILE = 6000
COLUMNS = (
    "id bigint, token string, seen timestamp, region string, amount double, paid boolean, "
    "tags array<string>, address struct<city: string, floor: int>"
)


def token(id_: int) -> str:
    return sha256(str(id_).encode()).hexdigest()[:40]


def orders(file: int) -> list[Record]:
    return [
        {
            "id": id_,
            "token": token(id_) if id_ % 11 else None,
            "seen": datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=id_ * 7),
            "region": f"région {id_ * id_ % (5 + file * 4)}",
            "amount": None if file == 1 else id_ * 37 % 1000 / 4,
            "paid": id_ % 3 == 0,
            "tags": [token(id_ % 50)[:length] for length in range(id_ % 4)] if id_ % 5 else None,
            "address": {"city": token(id_ % 9), "floor": id_ % 7 or None} if id_ % 13 else None,
        }
        for id_ in range(file * ROWS_IN_A_FILE, (file + 1) * ROWS_IN_A_FILE)
    ]


def copied_from(inputs: Iterable[Path], output: Path) -> list[bool]:
    """For each input, whether the output has the compressed bytes of its tokens."""
    content, found = output.read_bytes(), []
    for file in inputs:
        group = pq.read_metadata(file).row_group(0)
        [chunk] = [own for own in map(group.column, range(group.num_columns)) if own.path_in_schema == "token"]
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        found.append(file.read_bytes()[start + 5000 : start + 50_000] in content)
    return found

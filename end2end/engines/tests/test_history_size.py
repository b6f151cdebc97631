"""What the header and Fleet say that history holds, and that is to free, is what a plan frees."""

import pyarrow as pa
import pytest

from harness.cli import APPLY
from harness.delta.table import AT_ONCE, Delta
from harness.delta.writer import Writer
from harness.samples import EVENTS, events
from harness.warehouse import append

NOW = ("--older-than", "0s")
NO_RETENTION = {"history.expire.max-snapshot-age-ms": 1}


def figures(lakeward, source, *table):
    """Held by history, and to free."""
    shown, totals = lakeward.json("show", *table), lakeward.json("fleet", source)["totals"]
    assert (shown["history_bytes_estimate"], shown["bytes_to_free_estimate"]) == (
        totals["history_bytes"],
        totals["bytes_to_free"],
    )
    return totals["history_bytes"], totals["bytes_to_free"]


def overwrite(writer, keys):
    writer.refresh().overwrite(pa.Table.from_pylist(events(keys), writer.schema().as_arrow()))


def revert(table, writer):
    writer.delete("id = 1")
    table.json("revert", writer.current_snapshot().snapshot_id, *APPLY)


def roll_back(table, writer):
    before = writer.current_snapshot().snapshot_id
    overwrite(writer, [5, 6, 7])
    table.json("rollback", "--to", before, *APPLY)
    append(writer, events([8]))


def tag_and_overwrite(_, writer):
    writer.manage_snapshots().create_tag(writer.snapshots()[1].snapshot_id, "kept").commit()
    overwrite(writer, [5, 6, 7])


HISTORIES = {
    "appends": lambda table, writer: None,
    "overwrite": lambda table, writer: overwrite(writer, [5, 6, 7]),
    "compaction": lambda table, writer: table.json("compact", "--rewrite-all", *APPLY),
    "manifests": lambda table, writer: table.json("rewrite-manifests", *APPLY),
    "revert": revert,
    "rollback": roll_back,
    "tag": tag_and_overwrite,
}


@pytest.mark.parametrize("history", HISTORIES)
@pytest.mark.parametrize("is_expirable", [True, False])
def test_iceberg(lakeward, warehouse, history, is_expirable):
    writer = warehouse.create(EVENTS, properties=NO_RETENTION if is_expirable else {})
    for key in range(3):
        append(writer, events([key]))
    table = warehouse.table(lakeward)
    HISTORIES[history](table, writer)
    most, usual = (table.json("expire", *options)["expire"]["bytes"] for options in (NOW, ()))
    assert (most > 0, usual) == (True, most if is_expirable else 0)

    assert figures(lakeward, warehouse.uri, *table.address) == (most, usual)

    table.json("expire", *NOW, *APPLY)
    assert figures(lakeward, warehouse.uri, *table.address) == (0, 0)


def test_nothing_is_to_free_while_the_way_back_from_a_wipe_is_kept(lakeward, warehouse):
    writer = warehouse.create(EVENTS, properties=NO_RETENTION)
    append(writer, events(range(10)))
    writer.delete()
    table = warehouse.table(lakeward)
    held, to_free = figures(lakeward, warehouse.uri, *table.address)
    assert (held > 0, to_free) == (True, 0)

    lakeward.acknowledge_all(*table.address)

    assert figures(lakeward, warehouse.uri, *table.address) == (held, table.json("expire")["expire"]["bytes"])


def test_delta(lakeward, tmp_path):
    writer = Writer(tmp_path / "lake/t").create(events([0]))
    writer.append(events([1]), mode="overwrite")
    writer.log.age(days=30)
    writer.append(events([2]), mode="overwrite")
    old, recent = (sum(file.stat().st_size for file in writer.log.needed(version)) for version in (0, 1))
    delta = Delta(lakeward, writer.location)

    assert figures(lakeward, tmp_path / "lake", delta.folder) == (old + recent, old)
    delta.vacuum()
    assert figures(lakeward, tmp_path / "lake", delta.folder) == (recent, 0)
    delta.vacuum(*AT_ONCE)
    assert figures(lakeward, tmp_path / "lake", delta.folder) == (0, 0)

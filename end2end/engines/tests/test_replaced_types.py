"""Tables in which CREATE OR REPLACE has given a column another type, and kept its id and the partition spec."""

import json
from datetime import date, datetime
from decimal import Decimal

import pytest
from pyiceberg.types import BinaryType

from harness.cli import APPLY, REFUSED
from harness.dialects import edit_json
from harness.metadata import avro_header
from harness.readers import read_pyiceberg
from harness.samples import parquet_file, schema_of
from harness.warehouse import append

#: The old type, a value, its literal and its label; then the new type and a value.
CHANGES = {
    "text to date": ("string", "2026-01-05", "'2026-01-05'", "2026-01-05", "date", date(2026, 1, 6)),
    "text to long": ("string", "2025", "'2025'", "2025", "long", 2026),
    "long to text": ("long", 2025, "2025", "2025", "string", "2026"),
    "date to timestamp": ("date", date(2026, 1, 5), "'2026-01-05'", "2026-01-05", "timestamp", datetime(2026, 1, 6)),
    "another scale": ("decimal(9, 2)", Decimal("1.25"), "1.25", "1.25", "decimal(9, 4)", Decimal("2.0000")),
}


@pytest.fixture(params=CHANGES)
def change(request):
    return CHANGES[request.param]


@pytest.fixture
def table(lakeward, warehouse, change):
    """The tag `old` has two commits of the old type, and main one of the new. Only `p` partitions."""
    old_type, old, *_, new_type, new = change
    writer = warehouse.create(schema_of(id="long", p=old_type, x=old_type), [("identity", "p", "p")])
    [_, head] = [append(writer, [{"id": each, "p": old, "x": old}]) for each in (0, 1)]
    table = warehouse.table(lakeward, readers=[read_pyiceberg])

    def replace(document):
        schema = json.loads(schema_of(id="long", p=new_type, x=new_type).model_dump_json())
        document["schemas"].append(schema | {"schema-id": 1})
        refs = {"old": {"snapshot-id": head, "type": "tag"}}
        document.update({"current-schema-id": 1, "current-snapshot-id": -1, "refs": refs})

    edit_json(table.metadata(), replace)
    append(warehouse.catalog.load_table("db.t"), [{"id": 2, "p": new, "x": new}])
    return table


def test_each_snapshot_is_read_pruned_and_shown_under_its_own_types(table, change):
    _, old, literal, label, _, new = change
    for column in ("p", "x"):
        rows = table.scan("--at", "old", "--where", f"{column} = {literal}")
        assert sorted(rows, key=str) == [{"id": each, "p": old, "x": old} for each in (0, 1)]
        assert table.json("scan", "--at", "old", "--count", "--where", f"{column} > {literal}") == 0
    assert table.scan() == [{"id": 2, "p": new, "x": new}]
    assert [each["label"] for each in table.json("partitions", "--at", "old")["partitions"]] == [f"p={label}"]
    assert table.json("check", "--deep")["problems"] == []


def test_clean_ups_follow_both_lines_of_history(table):
    assert table.json("orphans", "--older-than", "0s", "--force")["nothing_to_do"]
    table.json("tag", "old", "--drop", *APPLY)
    table.json("expire", "--older-than", "0s", *APPLY)
    assert len(list(table.folder.rglob("*.parquet"))) == 1
    assert [row["id"] for row in read_pyiceberg(table.metadata(), None, None)] == [2]


def test_rewritten_manifests_keep_the_types_of_their_files(table, change):
    old_type, _, literal, *_ = change
    table.json("branch", "before", "--at", "old", *APPLY)
    partitions = [
        file["partition"] for file in table.metadata().data_files(table.metadata().refs["old"]["snapshot-id"])
    ]

    table.json("rewrite-manifests", "--branch", "before", *APPLY)

    metadata = table.metadata()
    head = metadata.refs["before"]["snapshot-id"]
    [manifest] = metadata.manifests(head)
    written = json.loads(avro_header(metadata.path(manifest["manifest_path"]))["schema"])
    assert [field["type"] for field in written["fields"]] == ["long", old_type, old_type]
    assert [file["partition"] for file in metadata.data_files(head)] == partitions
    assert table.json("scan", "--at", head, "--count", "--where", f"p = {literal}") == 2


def test_a_rollback_across_the_change_needs_the_schema_of_that_time(table, change):
    _, old, literal, *_ = change
    assert "restor" in table.json("rollback", "--to", "old", "--set-current", exit_code=REFUSED)["error"]["message"]

    table.json("rollback", "--to", "old", "--set-current", "--restore-schema", *APPLY)
    table.json("compact", "--rewrite-all", *APPLY)

    rows = [{"id": each, "p": old, "x": old} for each in (0, 1)]
    assert sorted(read_pyiceberg(table.metadata(), None, None), key=str) == rows
    assert sorted(table.scan("--where", f"p = {literal}"), key=str) == rows


def test_a_search_reads_the_commits_from_before_the_change(table):
    first = table.metadata().ancestors("old")[0]
    found = table.json("find", "--where", "id = 0")
    assert [each["commit"]["id"] for each in found["commits"]] == [str(first)]
    assert found["next"] is None


def test_a_diff_across_the_change_shows_each_side_as_it_was(table, change):
    label = change[3]
    removed = [each["before"] for each in table.json("diff", "old", "main")["changes"] if each["kind"] == "removed"]
    # A date may be promoted to a timestamp, so it is compared as one.
    shown = f"{label}T00:00:00" if change[4] == "timestamp" else label
    assert removed == [[str(each), shown, shown] for each in (0, 1)]


@pytest.mark.parametrize("change", [CHANGES["text to long"]])
def test_files_of_the_two_types_never_meet_in_one_snapshot(table, tmp_path):
    table.json("branch", "before", "--at", "old", *APPLY)
    file = parquet_file(tmp_path / "in.parquet", [{"id": 3}], schema_of(id="long"))
    assert "another type" in table.refusal("append", file, "--branch", "before")
    assert "another type" in table.refusal("restore", "--to", "old", "--partition", "p=2025", "--ignore-later-changes")


def test_text_that_pyiceberg_promoted_to_binary_stays_one_partition(lakeward, warehouse):
    writer = warehouse.create(schema_of(id="long", p="string"), [("identity", "p", "p")])
    old = append(writer, [{"id": 0, "p": "a"}])
    writer.update_schema().update_column("p", BinaryType()).commit()
    append(writer, [{"id": 1, "p": b"a"}])
    table = warehouse.table(lakeward)

    assert table.scan("--at", old, "--where", "p = 'a'") == [{"id": 0, "p": "a"}]
    table.json("compact", "--rewrite-all", *APPLY)
    assert len(table.metadata().data_files()) == 1
    assert read_pyiceberg(table.metadata(), None, None) == [{"id": each, "p": b"a"} for each in (0, 1)]

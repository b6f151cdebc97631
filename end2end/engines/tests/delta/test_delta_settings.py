"""Table properties that bear on what Lakeward writes, and the files that other readers derive from the log."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.cli import APPLY, FAILED
from harness.delta.log import now_ms
from harness.samples import events
from harness.values import assert_same_rows, multiset

SYMLINKS = "delta.compatibility.symlinkFormatManifest.enabled"


@pytest.fixture
def optimized(table, writer):
    """Gives the action of the one file that an optimize writes under some properties."""

    def under(properties, notes=("a", "b")):
        writer.create(*([{"id": 1, "region": "eu", "note": note}] for note in notes), by=["region"])
        writer.set_properties({f"delta.{key}": value for key, value in properties.items()})
        [add] = table.log.actions(table.optimize().version, "add")
        return add

    return under


def test_random_prefixes_replace_the_partitions_folder(optimized):
    add = optimized({"randomizeFilePrefixes": "TRUE", "randomPrefixLength": "5"})
    assert re.fullmatch(r"[A-Za-z0-9]{5}/part-[^/]*", add["path"])


@pytest.mark.parametrize(
    ("length", "notes", "bounds"),
    [
        (None, ["a" * 40, "b" * 40], ["a" * 32, "b" * 32 + "\x7f"]),
        ("2", ["ééé", "üüü"], ["éé", "üü\U0010ffff"]),
        ("100", ["é" * 100, "ü" * 200], ["é" * 100, "ü" * 100 + "\U0010ffff"]),
    ],
)
def test_string_bounds_are_cut_to_the_prefix_length(optimized, length, notes, bounds):
    stats = json.loads(optimized({"dataSkippingStringPrefixLength": length} if length else {}, notes)["stats"])
    assert [stats["minValues"]["note"], stats["maxValues"]["note"]] == bounds


def test_only_the_listed_columns_get_statistics(optimized):
    stats = json.loads(optimized({"dataSkippingStatsColumns": "`NOTE`, `id,x`"})["stats"])
    assert list(stats["nullCount"]) == ["note"]


def test_partition_columns_are_stored_last_on_request(table, optimized):
    add = optimized({"writePartitionColumnsToParquet": "true"})
    assert pq.read_schema(table.log.path(add)).names == ["id", "note", "region"]


@pytest.mark.parametrize(("codec", "stored"), [("GZIP", "GZIP"), ("none", "UNCOMPRESSED")])
def test_data_files_and_checkpoints_have_the_tables_codec_and_pages(table, optimized, codec, stored):
    add = optimized({"parquet.compression.codec": codec, "parquet.format.version": "2.12.0"})
    table.checkpoint()

    for file in (table.log.path(add), table.log.file(table.log.head, "checkpoint.parquet")):
        chunk = pq.read_metadata(file).row_group(0).column(0)
        # A page's header starts with its type in zigzag form, and a data page of version 2 is of type 3.
        assert (chunk.compression, file.read_bytes()[chunk.data_page_offset + 1] >> 1) == (stored, 3)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("delta.parquet.compression.codec", "lzo"),
        ("delta.parquet.format.version", "3.0.0"),
        ("delta.randomizeFilePrefixes", "perhaps"),
        ("delta.dataSkippingNumIndexedCols", "all"),
        (SYMLINKS, "yes"),
    ],
)
def test_a_value_that_cannot_be_honoured_is_refused_by_name(table, writer, key, value):
    writer.create(events([0]), events([1])).set_properties({key: value})
    assert key in table.refusal("compact")


def test_a_z_order_rewrites_a_partitions_only_file(table, writer):
    writer.create(events([2, 0, 1]))
    assert table.optimize("--sort", "zorder(id, note)").job["receipt"]["compact"]["input_files"] == 1


def test_a_commit_at_the_checkpoint_interval_brings_its_checkpoint(table, writer):
    writer.create(events([0]), events([1]), properties={"delta.checkpointInterval": "3"})

    table.optimize()
    assert not table.log.checkpoints()
    table.hold("case-1")

    assert list(table.log.checkpoints()) == [3]
    assert json.loads((table.log.folder / "_last_checkpoint").read_text())["version"] == 3


def test_a_checkpoint_forgets_transactions_after_their_retention(table, writer):
    writer.create(events([0])).set_properties({"delta.setTransactionRetentionDuration": "interval 1 day"})
    ages = {"old": 2 * 86_400_000, "new": 0}
    table.log.commit(
        *({"txn": {"appId": app, "version": 1, "lastUpdated": now_ms() - age}} for app, age in ages.items())
    )

    table.apply("checkpoint")

    assert [each["txn"]["appId"] for each in table.log.checkpointed(table.log.head) if "txn" in each] == ["new"]


def test_a_table_with_version_checksums_gets_one_with_each_commit(table, writer):
    writer.create(events([0]), events([1]))
    assert table.log.file(table.hold("case-1").version, "crc").exists() is False
    state = table.log.state()
    own = {"numFiles": 2, "tableSizeBytes": sum(add["size"] for add in state.live.values())}
    definition = {"numMetadata": 1, "numProtocol": 1, "metadata": state.metadata, "protocol": state.protocol}
    table.log.file(2, "crc").write_text(json.dumps(own | definition))

    [add] = table.log.actions(table.optimize().version, "add")

    checksum = json.loads(table.log.file(3, "crc").read_text())
    assert checksum.items() >= (definition | {"numFiles": 1, "tableSizeBytes": add["size"]}).items()


def through_manifests(table):
    """The ids that a reader of the symlink manifests finds, by partition."""
    root = table.folder / "_symlink_format_manifest"
    return multiset(
        {"folder": str(manifest.parent.relative_to(root)), "id": key}
        for manifest in root.rglob("manifest")
        for line in manifest.read_text().splitlines()
        for key in pq.ParquetFile(Path(line.removeprefix("file:"))).read()["id"].to_pylist()
    )


def test_symlink_manifests_follow_each_commit(table, writer):
    folders = {"a b:c/d": "region=a b%3Ac%2Fd", None: "region=__HIVE_DEFAULT_PARTITION__", "us": "region=us"}
    writer.create(events([0], "a b:c/d"), events([1], "a b:c/d") + events([2], None), by=["region"])
    writer.set_properties({SYMLINKS: "true"})
    bad = writer.append(events([3], "us"))

    for command in (["compact"], ["revert", bad], ["rollback", "--to", 0]):
        assert table.json(*command, *APPLY)["receipt"]["warnings"] == []
        expected = multiset({"folder": folders[row["region"]], "id": row["id"]} for row in table.scan())
        assert_same_rows(through_manifests(table), expected, f"the manifests after {command}")
    assert table.log.state().properties[SYMLINKS] == "true"


def test_a_job_fails_if_its_commit_landed_without_the_manifests(table, writer):
    writer.create(events([0]), events([1])).set_properties({SYMLINKS: "true"})
    (table.folder / "_symlink_format_manifest").write_text("a file where the folder should be")

    job = table.json("compact", *APPLY, exit_code=FAILED)

    assert (job["state"], job["receipt"]["compact"]["output_files"]) == ("failed", 1)
    assert "GENERATE" in job["error"]["message"]
    table.assert_rows(events([0, 1]))


def test_a_file_does_not_return_with_a_vector_that_the_manifests_would_hide(table, writer):
    writer.create(events(range(3)))
    [add] = table.log.state().live.values()
    masked = writer.delete_by_vector(add["path"], [0])
    table.optimize()
    writer.set_properties({SYMLINKS: "true"})

    assert SYMLINKS in table.refusal("rollback", "--to", masked)


def test_manifests_that_were_generated_by_hand_are_left_with_a_warning(table, writer):
    writer.create([{"id": 0}], [{"id": 1}], schema=pa.schema({"id": pa.int64()}))
    manifest = table.folder / "_symlink_format_manifest" / "manifest"
    manifest.parent.mkdir()
    manifest.write_text("".join(f"file:{file}\n" for file in table.log.needed()))

    [warning] = table.optimize().job["receipt"]["warnings"]

    assert SYMLINKS in json.dumps(warning)

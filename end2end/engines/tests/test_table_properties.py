"""Iceberg's table properties and sort order, in the files that Lakeward writes."""

import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyiceberg.table.locations import ObjectStoreLocationProvider

from harness.cli import APPLY
from harness.data_files import metric
from harness.metadata import avro_header, read_avro
from harness.readers import duckdb_connection
from harness.samples import EVENTS, events, parquet_file
from harness.warehouse import Warehouse


def set_properties(table, properties):
    pairs = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
    table.json("evolve", f"SET TBLPROPERTIES ({pairs})", *APPLY)


@pytest.fixture
def load(table, tmp_path):
    """Appends the events with these ids, and returns the entry of the new file."""

    def load(ids):
        table.json("append", parquet_file(tmp_path / "in.parquet", events(ids), EVENTS), *APPLY)
        metadata = table.metadata()
        [entry] = [each for each in metadata.live_entries() if each["snapshot_id"] == metadata.head]
        return entry["data_file"]

    return load


def path_of(table, file):
    return table.metadata().path(file["file_path"])


def test_appends_and_compactions_keep_the_sort_order(table, load):
    table.evolve("WRITE ORDERED BY id DESC")
    order = table.metadata().json["default-sort-order-id"]

    def stored(file):
        return file["sort_order_id"], pq.read_table(path_of(table, file))["id"].to_pylist()

    assert stored(load([3, 5, 2])) == (order, [5, 3, 2])
    [unsorted] = table.compact("--rewrite-all", "--sort", "none").after.metadata.data_files()
    assert stored(unsorted) == (None, [0, 1, 5, 3, 2])
    [compacted] = table.compact("--rewrite-all").after.metadata.data_files()
    assert stored(compacted) == (order, [5, 3, 2, 1, 0])


@pytest.mark.parametrize("partitioned_paths", ["true", "false"])
def test_hashed_paths_are_those_that_pyiceberg_computes(table, load, partitioned_paths):
    set_properties(
        table, {"write.object-storage.enabled": "true", "write.object-storage.partitioned-paths": partitioned_paths}
    )
    path = load([2])["file_path"]
    name = re.search(r"(region=eu/)?[0-9a-f-]{36}\.parquet$", path)
    provider = ObjectStoreLocationProvider(table.metadata().json["location"], table.metadata().properties)
    assert (path, bool(name[1])) == (provider.new_data_location(name[0]), partitioned_paths == "true")
    table.assert_rows(events(range(3)))


def test_hashed_paths_in_a_shared_folder_name_the_table(table, load, tmp_path):
    set_properties(table, {"write.object-storage.enabled": "true", "write.data.path": f"file://{tmp_path}/shared"})
    below = path_of(table, load([2])).relative_to(tmp_path / "shared")
    assert re.fullmatch(r"([01]{4}/){3}[01]{8}/db/t/region=eu", str(below.parent))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("write.format.default", "orc"),
        ("write.location-provider.impl", "com.example.Vault"),
        ("write.py-location-provider.impl", "example.Vault"),
        ("write.folder-storage.path", "file:///elsewhere"),
        ("write.manifest.compression-level", "99"),
    ],
)
def test_what_cannot_be_honoured_refuses_the_write_by_name(table, tmp_path, key, value):
    set_properties(table, {key: value})
    assert key in table.refusal("compact", "--rewrite-all")
    assert key in table.refusal("append", parquet_file(tmp_path / "in.parquet", events([2]), EVENTS))
    assert table.json("compact")["nothing_to_do"]


@pytest.mark.parametrize(("codec", "in_header"), [("gzip", "deflate"), ("uncompressed", "null")])
def test_a_table_of_avro_files_gets_avro_files(table, load, codec, in_header):
    set_properties(table, {"write.format.default": "avro", "write.avro.compression-codec": codec})
    assert load([2])["file_format"] == "AVRO"
    table.json("compact", "--rewrite-all", "--verify", *APPLY)
    [file] = table.metadata().data_files()
    path = path_of(table, file)
    assert (file["file_format"], file["record_count"], file["file_size_in_bytes"]) == ("AVRO", 3, path.stat().st_size)
    assert (read_avro(path), avro_header(path)["avro.codec"]) == (events(range(3)), in_header)


def test_a_bloom_filter_stays_within_its_most_bytes(table, load):
    set_properties(
        table, {"write.parquet.bloom-filter-enabled.column.id": "true", "write.parquet.bloom-filter-max-bytes": 1500}
    )
    path = str(path_of(table, load(range(2, 5000))))
    sizes = duckdb_connection().execute("SELECT bloom_filter_length FROM parquet_metadata(?)", [path]).fetchall()
    assert [size and size // 100 for [size] in sizes] == [10, None, None]
    table.assert_rows(events([4321]), where="id = 4321")


def test_dictionaries_can_be_turned_off(table, load):
    set_properties(
        table, {"parquet.enable.dictionary": "false", "write.parquet.dict-encoding-enabled.column.note": "true"}
    )
    group = pq.read_metadata(path_of(table, load([2, 3]))).row_group(0)
    assert [group.column(at).has_dictionary_page for at in range(3)] == [False, False, True]


def test_row_groups_can_end_by_their_uncompressed_size(table, load):
    def row_groups(is_tracked):
        set_properties(
            table,
            {
                "write.parquet.row-group-size-bytes": 1 << 20,
                "write.parquet.row-group-size-track-uncompressed": is_tracked,
            },
        )
        return pq.read_metadata(path_of(table, load([7] * 100_000))).num_row_groups

    assert row_groups("false") == 1 < row_groups("true")


@pytest.mark.parametrize(("order", "bounded"), [("bucket(4, note)", set()), ("truncate(4, note)", {3})])
def test_only_an_order_that_bounds_can_serve_brings_them_back(table, load, order, bounded):
    set_properties(table, {"write.metadata.metrics.default": "none"})
    table.evolve(f"WRITE ORDERED BY {order}")
    assert metric(load([2]), "lower_bounds").keys() == bounded


def test_manifests_take_the_tables_codec_and_are_merged_if_it_asks(table, load):
    set_properties(table, {"write.manifest.compression-codec": "uncompressed", "commit.manifest.min-count-to-merge": 4})
    counts = []
    for each in (2, 3):
        load([each])
        metadata = table.metadata()
        manifests = metadata.manifests(metadata.head)
        counts.append([(manifest["added_files_count"], manifest["existing_files_count"]) for manifest in manifests])
    assert counts == [[(1, 0)] * 3, [(1, 0), (0, 3)]]
    assert {avro_header(metadata.path(each["manifest_path"]))["avro.codec"] for each in manifests} == {"null"}
    assert sorted(entry["sequence_number"] for entry in metadata.live_entries()) == [1, 2, 3, 4]
    table.assert_rows(events(range(4)))


def test_new_manifests_end_at_the_target_size(table, tmp_path):
    set_properties(table, {"commit.manifest.target-size-bytes": 1024})
    rows = [row for each in range(300) for row in events([each], f"r{each}")]
    table.json("append", parquet_file(tmp_path / "in.parquet", rows, EVENTS), *APPLY)
    metadata = table.metadata()
    assert [each["added_files_count"] for each in metadata.manifests(metadata.head)] == [250, 50, 1, 1]


def test_a_summary_has_each_partition_up_to_the_limit(table, load):
    set_properties(table, {"write.summary.partition-limit": 1})
    size = load([2, 3])["file_size_in_bytes"]
    summary = table.metadata().snapshots[table.metadata().head]["summary"]
    assert summary["partition-summaries-included"] == "true"
    assert summary["partitions.region=eu"] == f"added-data-files=1,added-records=2,added-files-size={size}"


def metadata_files(table):
    return set(table.folder.glob("metadata/*.json"))


TIDY = {"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": 1}


def test_metadata_files_that_leave_the_log_are_deleted(table, load):
    set_properties(table, TIDY)
    load([2])
    metadata = table.metadata()
    assert metadata_files(table) == {metadata.file, metadata.previous().file}
    table.assert_rows(events(range(3)))


def test_no_metadata_file_is_deleted_that_a_second_registration_may_need(table, warehouse, load):
    twin = warehouse.catalog.register_table("db.twin", warehouse.metadata_location("t"))
    set_properties(table, TIDY)
    load([2])
    assert Path(twin.metadata_location.removeprefix("file://")) in metadata_files(table)


def test_nor_one_that_a_registration_in_another_catalog_points_at(lakeward, table, warehouse, tmp_path):
    other = Warehouse(tmp_path / "other")
    other.catalog.register_table("db.t", warehouse.metadata_location("t"))
    config = tmp_path / "lakeward.toml"
    config.write_text(f'version = 1\n[sources.a]\nuri = "{warehouse.uri}"\n[sources.b]\nuri = "{other.uri}"\n')

    for key, value in [*TIDY.items(), ("owner", "me")]:
        job = lakeward.json("evolve", "a.db.t", f"SET TBLPROPERTIES ('{key}' = '{value}')", "--config", config, *APPLY)

    assert "Old metadata files stayed" in str(job["receipt"]["warnings"])
    other.table(lakeward).assert_rows(events([0, 1]))


def test_a_new_table_starts_with_its_metadata_codec(lakeward, tmp_path):
    file = parquet_file(tmp_path / "in.parquet", events([0]), EVENTS)
    lakeward.json("create", tmp_path / "t", file, "--property", "write.metadata.compression-codec=gzip", *APPLY)
    assert (tmp_path / "t/metadata/v1.gz.metadata.json").read_bytes().startswith(b"\x1f\x8b")
    assert lakeward.scan(tmp_path / "t") == events([0])

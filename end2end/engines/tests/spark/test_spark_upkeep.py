"""Rewritten manifests and delete files, repair, and orphan removal against Spark's procedure."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest

from harness.cli import FAILED
from harness.folders import backdate, litter
from harness.metadata import local_path
from harness.readers import read_duckdb
from harness.samples import events
from harness.spark import MERGE_ON_READ


@pytest.mark.parametrize("version", [2, 3])
def test_rewritten_manifests_keep_rows_sequence_numbers_and_row_ids(lakeward, create, version):
    writer = create(version=version, properties=MERGE_ON_READ)
    writer.insert(range(4))
    writer.delete_by_equality("eu", id=1)
    writer.insert([1])
    writer.sql("DELETE FROM {t} WHERE id = 2", "ALTER TABLE {t} ADD PARTITION FIELD bucket(2, id)")
    writer.insert([4])
    writer.insert([5])
    table = writer.under_test(lakeward, [read_duckdb])
    rows = writer.rows(lineage=version == 3)

    after = table.rewrite("rewrite-manifests").after.metadata

    kinds = sorted((each["partition_spec_id"], each["content"]) for each in after.manifests(after.head))
    assert kinds == [(0, 0), (0, 1), (1, 0)]
    assert writer.rows(lineage=version == 3) == rows
    writer.sql("DELETE FROM {t} WHERE id = 0")
    writer.expire_in_java()
    table.assert_rows(events([1, 3, 4, 5]))


def test_position_deletes_are_merged_and_after_an_upgrade_become_vectors(lakeward, create):
    writer = create(properties=MERGE_ON_READ | {"write.delete.granularity": "partition"})
    writer.insert(range(5))
    writer.insert(range(5, 10))
    writer.sql(*(f"DELETE FROM {{t}} WHERE id IN ({each}, {each + 5})" for each in range(3)))
    table = writer.under_test(lakeward)

    merged = table.rewrite("rewrite-deletes", "--min-input-files", 3)
    assert len(merged.after.metadata.delete_files()) < len(merged.before.metadata.delete_files())
    table.evolve("SET TBLPROPERTIES ('format-version' = '3')")
    vectors = table.rewrite("rewrite-deletes", "--rewrite-all").after.metadata.delete_files()

    assert [(file["file_format"], file["record_count"]) for file in vectors] == [("PUFFIN", 3)] * 2
    writer.sql("DELETE FROM {t} WHERE id = 3")
    writer.expire_in_java()
    table.assert_rows(events([4, 8, 9]))
    assert table.json("check", "--deep")["problems"] == []


def test_spark_reads_a_repaired_table_whose_lost_file_had_a_vector(lakeward, create):
    writer = create(version=3, properties=MERGE_ON_READ)
    writer.insert(range(3), "eu", "us")
    writer.sql("DELETE FROM {t} WHERE id = 0")
    table = writer.under_test(lakeward)
    [lost] = [file for file in table.metadata().data_files() if file["partition"]["region"] == "us"]
    local_path(lost["file_path"]).unlink()
    assert [each["kind"] for each in table.json("check", exit_code=FAILED)["problems"]] == ["missing"]

    lakeward.apply(table.json("repair"))

    assert len(table.metadata().delete_files()) == 1
    writer.insert([3], "us")
    writer.expire_in_java()
    table.assert_rows(events([1, 2]) + events([3], "us"))
    assert table.json("check", "--deep")["problems"] == []


def test_javas_expiry_spares_a_puffin_file_after_one_of_its_vectors_is_compacted_away(lakeward, create):
    writer = create(version=3, properties=MERGE_ON_READ)
    writer.insert(range(3), "eu", "us")
    writer.sql("DELETE FROM {t} WHERE id = 0")
    table = writer.under_test(lakeward)
    assert len({file["file_path"] for file in table.metadata().delete_files()}) == 1

    table.compact("--partition", "region=us", "--rewrite-all")

    writer.insert([3])
    writer.expire_in_java()
    table.assert_rows(events([1, 2, 3]) + events([1, 2], "us"))


@pytest.mark.parametrize(("catalog", "version"), [("hadoop", 3), ("shared", 2)])
def test_orphans_are_those_of_sparks_procedure(lakeward, create, catalog, version):
    properties = MERGE_ON_READ | {"write.wap.enabled": "true", "write.metadata.previous-versions-max": 3}
    writer = create(catalog, version, "id bigint, _region string, note string", "_region", properties)
    writer.insert(range(3), "eu", "a/b é+%2F#")
    writer.sql("DELETE FROM {t} WHERE id = 0", "ALTER TABLE {t} CREATE BRANCH side")
    writer.insert([3], into="{t}.branch_side")
    writer.stage("waiting", [4])
    writer.call("compute_table_stats")
    writer.call("compute_partition_stats")
    table = writer.under_test(lakeward)
    strays = litter(table.folder, "stray", "data/_region=eu/a b.parquet", "metadata/snap-1.avro", "other/deep/file")
    litter(table.folder, "data/_SUCCESS", "data/.hidden", "_temporary/0/part.parquet")
    backdate(table.folder, days=4)
    litter(table.folder, "data/young.parquet")
    by_spark = {
        local_path(row["orphan_file_location"]) for row in writer.call("remove_orphan_files", "dry_run => true")
    }

    outcome = table.apply("orphans")

    assert outcome.vanished == {Path(file["path"]) for file in outcome.plan["change"]["files"]} == by_spark
    old_metadata = outcome.vanished - strays
    assert strays < outcome.vanished
    assert all(file.name.endswith(".metadata.json") for file in old_metadata)
    writer.insert([5])
    assert table.rows().total() == 5


@pytest.mark.parametrize("file_format", ["parquet", "avro"])
def test_rewritten_deletes_have_one_target_each_and_the_settings_for_deletes(lakeward, create, file_format):
    settings = {"write.delete.format.default": file_format, "write.delete.parquet.compression-codec": "gzip"}
    writer = create(properties=MERGE_ON_READ | settings | {"write.delete.granularity": "partition"})
    writer.insert(range(5))
    writer.insert(range(5, 10))
    writer.sql("DELETE FROM {t} WHERE id % 5 < 2", "ALTER TABLE {t} UNSET TBLPROPERTIES ('write.delete.granularity')")
    table = writer.under_test(lakeward, ())

    metadata = table.rewrite("rewrite-deletes", "--rewrite-all").after.metadata

    targets = {file["referenced_data_file"] for file in metadata.delete_files()}
    assert targets == {file["file_path"] for file in metadata.data_files()}
    for file in metadata.delete_files():
        assert file["file_format"] == file_format.upper()
        if file_format == "parquet":
            assert pq.read_metadata(metadata.path(file["file_path"])).row_group(0).column(0).compression == "GZIP"
    table.assert_rows(events([2, 3, 4, 7, 8, 9]))

"""What a check says of an Iceberg table, and when a repair gives up its files."""

import shutil

import pytest

from harness.cli import FAILED
from harness.samples import EVENTS, events
from harness.warehouse import append


@pytest.fixture
def table(lakeward, warehouse):
    writer = warehouse.create(EVENTS, [("identity", "region", "region")])
    append(writer, events([0], "eu") + events([1], "us"))
    return warehouse.table(lakeward)


@pytest.mark.parametrize("left", ["nothing", "a mount point", "a link", "a link for one partition"])
def test_files_on_a_volume_that_is_away_are_not_given_up(table, tmp_path, left):
    folder = table.folder / ("data/region=us" if "partition" in left else "data")
    folder.rename(tmp_path / "away")
    if left == "a mount point":
        folder.mkdir()
    elif "link" in left:
        folder.symlink_to(tmp_path / "unmounted")

    assert "not mounted" in table.refusal("repair")
    assert table.json("check", exit_code=FAILED)["fixes"] == []


def test_a_lost_partition_folder_is_given_up(table):
    shutil.rmtree(table.folder / "data/region=us")
    table.lakeward.apply(table.json("repair"))
    table.assert_rows(events([0]))


def test_the_verdict_on_a_copy_says_that_engines_read_the_original(lakeward, table, tmp_path):
    copy = shutil.copytree(table.folder, tmp_path / "copy")
    assert lakeward.json("check", copy, "--deep")["recorded_location"] == f"file://{table.folder}"
    verdict = lakeward.run("check", copy, "--deep").stdout
    assert "The table is whole" not in verdict
    assert f"file://{table.folder}" in verdict
    assert "recorded_location" not in table.json("check")

"""The demo's tables, which Lakeward wrote from scratch, as PyIceberg, DuckDB and deltalake see them."""

import json
import os
import shutil
import subprocess

import pytest
import requests

from harness.data_files import check_data_file
from harness.delta.commits import check_statistics
from harness.delta.table import Delta
from harness.folders import restored_afterwards
from harness.metadata import DATA
from harness.values import assert_same_rows, multiset


@pytest.mark.slow
def test_other_engines_read_every_ref(demo_table):
    for ref in demo_table.json("show")["refs"]:
        shown, rows = demo_table.json("show", "--at", ref["name"]), demo_table.rows(int(ref["snapshot"]))
        assert 0 < rows.total() <= shown["rows"]
        assert rows.total() == shown["rows"] or shown["rows_estimated"]
        assert_same_rows(multiset(demo_table.scan("--at", ref["snapshot"])), rows, ref["name"])
    assert all(path.is_file() for path in demo_table.metadata().reachable())


def test_the_newest_files_match_their_manifest_entries(demo_table):
    metadata = demo_table.metadata()
    entries = [entry for entry in metadata.live_entries() if entry["data_file"]["content"] == DATA]
    newest = max(entries, key=lambda entry: metadata.snapshots[entry["snapshot_id"]]["timestamp-ms"])["snapshot_id"]
    for entry in entries:
        if entry["snapshot_id"] == newest:
            check_data_file(metadata, entry)


STORIES = {
    "shipments": [{"nulls"}],
    "invoices": [{"double_load"}],
    "cold_chain": [],
    "orders": [{"row_loss"}, {"partition_loss"}],
    "payments": [{"row_loss"}],
    "stock": [{"row_loss"}],
    "customers": [],
    "clicks": [],
    "fx_rates": [],
}


@pytest.mark.parametrize("name", STORIES)
def test_a_table_has_the_flags_of_its_story_and_no_others(lakeward, demo, name):
    commits = [entry["commit"] for entry in lakeward.json("history", demo[name])["entries"] if "commit" in entry]
    kinds = [{flag["kind"] for flag in commit["flags"]} - {"new_writer"} for commit in commits]
    assert [each for each in kinds if each] == STORIES[name]


def test_only_the_cold_chain_is_late(lakeward, demo):
    kinds = {name: [each["kind"] for each in lakeward.json("show", demo[name])["findings"]] for name in demo}
    assert [name for name in demo if "late" in kinds[name]] == ["cold_chain"]


def test_deltalake_reads_the_invoices_of_one_night_twice(lakeward, demo):
    table = Delta(lakeward, demo["invoices"])
    assert set(table.rows().values()) == {1, 2}
    for add in table.log.state().live.values():
        check_statistics(table.log, add)


def test_deltalake_reads_the_payments_before_and_after_their_upkeep(lakeward, demo):
    table = Delta(lakeward, demo["payments"])
    versions = table.log.versions
    assert table.rows().total() == table.json("show")["rows"] > 0
    assert table.rows(versions[len(versions) // 2])
    for add in table.log.state().live.values():
        check_statistics(table.log, add)
    with restored_afterwards(table.folder):
        table.optimize()
        table.restore(versions[-2])


@pytest.mark.parametrize("way", ["default", "variable", "configuration"])
def test_an_open_demo_leaves_the_users_own_state_alone(binary, demo, tmp_path, way):
    home, folder = tmp_path / "home", shutil.copytree(demo["payments"].parents[1], tmp_path / "demo")
    config = tmp_path / "lakeward.toml"
    config.write_text(f'version = 1\nstate = "{home}/state"\n')
    ways = {"variable": {"LAKEWARD_STATE": f"{home}/state"}, "configuration": {"LAKEWARD_CONFIG": str(config)}}
    environment = os.environ | {"HOME": str(home), "XDG_DATA_HOME": str(home)} | ways.get(way, {})
    command = [binary, "--json", "demo", "--dir", folder, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            requests.get(json.loads(process.stdout.readline())["url"]).raise_for_status()
        finally:
            process.kill()
    assert (folder / ".state/state.db").exists()
    assert not home.exists()

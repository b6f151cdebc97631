"""A look at the disk that fails never counts as finding nothing there."""

import subprocess
from itertools import count

import pytest

from harness.cli import APPLY
from harness.delta.table import AT_ONCE
from harness.delta.writer import Writer
from harness.folders import backdate
from harness.metadata import local_path
from harness.samples import EVENTS, events
from harness.undo import editors
from harness.undo.editors import customers
from harness.warehouse import Warehouse, append


@pytest.fixture
def assert_spared(lakeward, strace, tmp_path):
    """Runs a command with each look at a path failing in turn, once and from then on. No file in `folder` may go."""

    def sweep(folder, path, *arguments, because):
        backdate(folder, days=10)
        files, faults = [file for file in folder.rglob("*") if file.is_file()], 0
        for call in ("statx", "openat", "getdents64", "readlink"):
            for onwards in ("", "+"):
                for number in count(1):
                    fault = f"inject={call}:error=EIO:when={number}{onwards}"
                    command = [*strace, "-P", path, "-e", fault, *lakeward.command(*arguments, *APPLY)]
                    result = subprocess.run(command, capture_output=True, text=True)
                    assert [file for file in files if not file.exists()] == [], fault
                    assert "panicked" not in result.stderr
                    if "INJECTED" not in (tmp_path / "strace.log").read_text():
                        assert because in result.stdout + result.stderr
                        break
                    faults += 1
        assert faults

    return sweep


@pytest.fixture
def writer(warehouse):
    writer = warehouse.create(EVENTS)
    append(writer, events([1]))
    return writer


@pytest.fixture
def detour(warehouse, tmp_path):
    """A link to the warehouse. Its folder is what fails, since strace would fail a link's target too."""
    (tmp_path / "detour").mkdir()
    (link := tmp_path / "detour/link").symlink_to(warehouse.folder)
    return link


def test_a_vacuum_does_not_go_through_a_link(assert_spared, tmp_path):
    folder = Writer(tmp_path / "t").create(events([1]), by=["region"]).location
    (folder / "current").symlink_to("region=eu")
    assert_spared(folder / "region=eu", folder / "current", "expire", folder, *AT_ONCE, because="nothing to vacuum")


def test_an_expiry_does_not_miss_a_delta_log(assert_spared, lakeward, warehouse, writer):
    writer.delete()
    folder = local_path(writer.location())
    (folder / "_delta_log").mkdir()
    (folder / "_delta_log" / f"{0:020}.json").touch()
    command = ("expire", *warehouse.table(lakeward).address, "--older-than", "0s")
    assert_spared(folder, folder / "_delta_log", *command, because="_delta_log")


def test_a_catalog_in_a_tables_folder_does_not_become_an_orphan(assert_spared, lakeward, warehouse, writer, tmp_path):
    folder = local_path(writer.location())
    database = Warehouse(tmp_path / "second").database.rename(folder / "catalog.db")
    assert_spared(folder, database, "orphans", *warehouse.table(lakeward).address, because="catalog's database")


def test_an_expiry_does_not_miss_the_catalog_of_a_twin(assert_spared, warehouse, writer, tmp_path):
    second, config = Warehouse(tmp_path / "second"), tmp_path / "lakeward.toml"
    second.catalog.register_table("db.twin", writer.metadata_location)
    append(writer, events([2]))
    config.write_text(f'[sources.old]\nuri = "{warehouse.uri}"\n[sources.new]\nuri = "{second.folder}"\n')
    command = ("expire", "old.db.t", "--config", config, "--older-than", "0s")
    for path in (second.database, second.folder):
        assert_spared(local_path(writer.location()), path, *command, because="new.db.twin is this same table")


def test_an_expiry_does_not_miss_a_twin_behind_a_link(assert_spared, lakeward, warehouse, writer, detour):
    warehouse.catalog.register_table("db.twin", writer.metadata_location.replace(str(warehouse.folder), str(detour)))
    writer.overwrite(writer.scan().to_arrow())
    command = ("expire", *warehouse.table(lakeward).address, "--older-than", "0s")
    assert_spared(local_path(writer.location()), detour.parent, *command, because="twin")


def test_what_a_neighbour_writes_through_a_link_is_no_orphan(assert_spared, lakeward, warehouse, writer, detour):
    guest = warehouse.create(EVENTS, name="guest", properties={"write.data.path": f"file://{detour}/db/t/guest"})
    append(guest, events([2]))
    command = ("orphans", *warehouse.table(lakeward).address)
    assert_spared(local_path(writer.location()), detour.parent, *command, because="db.guest uses")


def test_a_link_to_a_dead_mount_hides_no_other_table(lakeward, warehouse, writer, strace, tmp_path):
    (link := warehouse.folder / "mount").symlink_to(tmp_path / "elsewhere")
    failing = [*strace, "-P", link, "-e", "inject=statx,readlink:error=ESTALE"]

    result = subprocess.run([*failing, *lakeward.command("tables", warehouse.folder)], capture_output=True, text=True)

    assert "db.t" in result.stdout
    assert "Stale file handle" in result.stdout + result.stderr


def test_a_revert_does_not_miss_an_erasure_that_it_cannot_read(lakeward, strace, tmp_path):
    """Only the files in between show that the customer was loaded again, and then erased."""
    table = editors.create("v2", lakeward, tmp_path / "lake", customers([0, 2, 4]))
    mistake = table.delete("id = 0")
    known = table.table.files().keys()
    table.append(customers([0]))
    table.delete("id = 0")
    head, faults = table.head(), 0

    for path in table.table.files().keys() - known:
        failing = [*strace, "-P", path, "-e", "inject=statx,openat:error=EIO"]
        command = lakeward.command("revert", *table.address, mistake, *APPLY)
        result = subprocess.run([*failing, *command], capture_output=True, text=True)
        assert table.head() == head, path
        assert "panicked" not in result.stderr
        faults += "INJECTED" in (tmp_path / "strace.log").read_text()

    assert faults

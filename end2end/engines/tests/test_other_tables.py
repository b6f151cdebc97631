"""No clean-up takes a file from another table that Lakeward knows of."""

import pytest

from harness.cli import APPLY, REFUSED
from harness.delta.table import AT_ONCE
from harness.delta.writer import Writer
from harness.folders import backdate
from harness.metadata import local_path
from harness.samples import EVENTS, events
from harness.values import multiset
from harness.warehouse import Warehouse, append, rows, sources


@pytest.mark.parametrize("command", ["expire", "orphans"])
def test_a_table_that_two_catalogs_have_is_not_cleaned_through_either(lakeward, warehouse, tmp_path, command):
    writer, second = warehouse.create(EVENTS), Warehouse(tmp_path / "second")
    append(writer, events([1]))
    twin = second.catalog.register_table("db.twin", writer.metadata_location)
    append(twin, events([2]))
    if command == "expire":
        writer.overwrite(writer.scan().to_arrow())
    backdate(local_path(writer.location()), days=10)
    options = [*sources(tmp_path, old=warehouse.uri, new=second.uri), "--older-than", "0s", *APPLY]

    job = lakeward.run("--json", command, "old.db.t", *options, *(["--force"] if command == "orphans" else []))

    assert rows(twin) == multiset(events([1, 2]))
    assert (job.returncode, "new.db.twin" in job.stdout) == (REFUSED, True)


def test_nothing_expires_while_another_catalog_is_down(lakeward, warehouse, tmp_path):
    writer = warehouse.create(EVENTS)
    append(writer, events([1]))
    append(writer, events([2]))
    (tmp_path / "broken.db").write_text("not a database")
    options = [*sources(tmp_path, prod=warehouse.uri, other=tmp_path / "broken.db"), "--older-than", "0s"]
    error = lakeward.json("expire", "prod.db.t", *options, exit_code=REFUSED)["error"]
    assert "whether a table of other refers" in error["message"]


def test_a_catalog_that_is_configured_twice_is_not_taken_for_two(lakeward, warehouse, tmp_path):
    writer = warehouse.create(EVENTS)
    append(writer, events([1]))
    append(writer, events([2]))
    config = sources(tmp_path, named=warehouse.uri, found=warehouse.folder)
    assert lakeward.json("expire", "named.db.t", *config, "--older-than", "0s", *APPLY)["receipt"]["expire"]["expired"]


def test_a_second_registration_that_keeps_its_metadata_elsewhere_keeps_its_new_files(lakeward, warehouse, tmp_path):
    writer = warehouse.create(EVENTS)
    twin = warehouse.catalog.register_table("db.twin", writer.metadata_location)
    twin.transaction().set_properties({"write.metadata.path": f"file://{tmp_path}/apart/metadata"}).commit_transaction()
    append(twin, events([2]))

    message = warehouse.table(lakeward).refusal("orphans", "--older-than", "0s", "--force")

    assert "db.twin is this same table" in message


@pytest.mark.parametrize("spelling", ["/db//t/", "/link/t/"])
def test_a_second_registration_is_found_however_its_path_is_spelt(lakeward, warehouse, spelling):
    writer = warehouse.create(EVENTS)
    append(writer, events([1]))
    (warehouse.folder / "link").symlink_to("db")
    warehouse.catalog.register_table("db.twin", writer.metadata_location.replace("/db/t/", spelling))
    append(writer, events([2]))
    assert "twin" in warehouse.table(lakeward).refusal("expire", "--older-than", "0s")


@pytest.mark.parametrize("inner", ["data", "data/region=eu"])
def test_a_delta_table_inside_an_iceberg_table_is_not_vacuumed(lakeward, warehouse, inner):
    writer = warehouse.create(EVENTS, [("identity", "region", "region")])
    append(writer, events([1], "eu"))
    folder = local_path(writer.location()) / inner
    Writer(folder).create(events([2]))
    backdate(folder, days=10)

    result = lakeward.run("expire", folder, *AT_ONCE, *APPLY)

    assert rows(writer) == multiset(events([1], "eu"))
    assert (result.returncode, "lies inside" in result.stderr) == (REFUSED, True)


def test_a_uniform_table_is_not_vacuumed_while_a_stranger_writes_into_it(lakeward, warehouse, tmp_path):
    delta = Writer(tmp_path / "delta").create(events([1]))
    delta.set_properties({"delta.universalFormat.enabledFormats": "iceberg"})
    stranger = warehouse.create(EVENTS, properties={"write.data.path": f"file://{delta.location}"})
    append(stranger, events([2]))
    backdate(delta.location, days=10)

    result = lakeward.run("expire", delta.location, *sources(tmp_path, prod=warehouse.uri), *AT_ONCE, *APPLY)

    assert rows(stranger) == multiset(events([2]))
    assert (result.returncode, "db.t uses" in result.stderr) == (REFUSED, True)

"""A path in a table's metadata reaches nothing outside `lakeward.allowed-locations`."""

import json
from hashlib import sha256

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.api import served
from harness.cli import APPLY, REFUSED
from harness.corpus import writable_copy
from harness.delta.writer import Writer
from harness.metadata import local_path
from harness.processes import free_port
from harness.samples import EVENTS, events
from harness.values import multiset
from harness.warehouse import append

SECRET = 424242


@pytest.fixture
def secret(warehouse):
    """The data file of another table of the same source."""
    other = warehouse.create(EVENTS, name="other")
    append(other, events([SECRET]))
    [task] = other.scan().plan_files()
    return local_path(task.file.file_path)


def table_id(api, name="t"):
    return api.get("/names", name=f"db.{name}")["id"]


@pytest.mark.parametrize("way", ["path", "link", "dots"])
def test_a_file_outside_is_neither_shown_nor_copied_nor_deleted(lakeward, warehouse, tmp_path, way):
    writer, secret = warehouse.create(EVENTS), tmp_path / "warehouse-2/secret.parquet"
    secret.parent.mkdir()
    pq.write_table(pa.table({"id": [424242]}), secret)
    (warehouse.folder / "link.parquet").symlink_to(secret)
    paths = {
        "path": secret,
        "link": warehouse.folder / "link.parquet",
        "dots": warehouse.folder / "../warehouse-2/secret.parquet",
    }
    append(writer, events([1]))
    writer.add_files([f"file://{paths[way]}"])
    table = ["db.t", "--catalog", warehouse.uri]
    confined = [*table, "--set", f"lakeward.allowed-locations={warehouse.folder}"]

    for command, *options in (["scan"], ["compact", "--rewrite-all", *APPLY]):
        result = lakeward.run(command, *confined, *options)
        assert result.returncode
        assert "lakeward.allowed-locations" in result.stderr
        assert "424242" not in result.stdout
    assert len(lakeward.scan(*table, "--set", f"lakeward.allowed-locations={warehouse.folder}, {secret.parent}")) == 2

    writer.delete("id = 424242")
    lakeward.acknowledge_all(*table)
    expiry = ["--older-than", "0s", *APPLY]
    lakeward.json("expire", *confined, *expiry, "--delete-outside", exit_code=REFUSED)
    assert secret.exists()

    lakeward.json("expire", *table, *expiry)
    lakeward.json("compact", *confined, "--rewrite-all", *APPLY)
    lakeward.json("orphans", *confined, "--older-than", "0s", "--force", *APPLY)
    assert multiset(lakeward.scan(*confined)) == multiset(events([1]))


def assert_rows_refused(api, table):
    answer = json.dumps(api.get("/tables/{table}/rows", 409, table=table))
    assert "lakeward.allowed-locations=table," in answer
    assert str(SECRET) not in answer


@pytest.mark.parametrize("way", ["path", "link", "write.data.path", "location"])
def test_a_server_keeps_a_table_from_its_neighbours_files(lakeward, warehouse, tmp_path, secret, way):
    writer, inside = warehouse.create(EVENTS), secret
    append(writer, events([1]))
    if way == "link":
        (inside := local_path(writer.location()) / "link.parquet").symlink_to(secret)
    writer.add_files([f"file://{inside}"], check_duplicate_files=False)
    table = warehouse.table(lakeward)
    claims = {
        "write.data.path": {"properties": {"write.data.path": f"file://{secret.parent}"}},
        "location": {"location": f"file://{warehouse.folder}"},
    }
    table.pointer().write_text(json.dumps(table.metadata().json | claims.get(way, {})))

    with served(lakeward, warehouse.uri) as api:
        name = table_id(api)
        assert_rows_refused(api, name)
        assert api.get("/tables/{table}/history", table=name)["view"]
        assert str(SECRET) in json.dumps(api.get("/tables/{table}/rows", table=table_id(api, "other")))
        if way == "path":
            assert "not counted" in json.dumps(api.get("/tables/{table}/storage", table=name))
        job = api.ended(api.start(name, "compact", rewrite_all=True))
        assert job["plan"] is None
        assert "lakeward.allowed-locations" in json.dumps(job)
        assert len(table.metadata().snapshots) == 2


@pytest.mark.parametrize("allowed", ["table, {}", "*"])
def test_a_server_reads_the_imported_files_that_it_is_told_to(lakeward, warehouse, secret, allowed):
    warehouse.create(EVENTS).add_files([f"file://{secret}"])
    with served(lakeward, warehouse.uri, "--set", f"lakeward.allowed-locations={allowed.format(secret.parent)}") as api:
        assert str(SECRET) in json.dumps(api.get("/tables/{table}/rows", table=table_id(api)))


def test_a_server_expires_no_file_of_a_folder_that_the_table_only_claims(lakeward, warehouse, secret):
    writer = warehouse.create(EVENTS)
    writer.add_files([f"file://{secret}"])
    writer.delete()
    writer.transaction().set_properties({"write.data.path": f"file://{secret.parent}"}).commit_transaction()
    lakeward.acknowledge_all("db.t", "--catalog", warehouse.uri)

    with served(lakeward, warehouse.uri) as api:
        job = api.ended(api.start(table_id(api), "expire", older_than="0s"))
    assert "lakeward.allowed-locations" in json.dumps(job)
    assert secret.exists()


def test_a_server_keeps_a_delta_table_from_its_neighbours_files(lakeward, warehouse, secret):
    writer = Writer(warehouse.folder / "delta/db/t", None)
    writer.create(events([1]))
    [add] = writer.log.actions(0, "add")
    writer.log.commit({"add": add | {"path": secret.as_uri(), "size": secret.stat().st_size, "stats": None}})

    with served(lakeward, warehouse.folder / "delta") as api:
        assert_rows_refused(api, table_id(api))
    assert len(lakeward.scan(writer.log.folder)) == 2


def test_a_server_keeps_a_hudi_table_from_files_that_it_links_to(lakeward, corpus, tmp_path):
    folder = writable_copy(corpus / "hudi/v8_cow_partitioned", tmp_path / "hudi/db/t")
    rows = lakeward.scan(folder)
    for file in [file for file in folder.rglob("*.parquet") if ".hoodie" not in file.parts]:
        file.symlink_to(file.rename(tmp_path / file.name))

    with served(lakeward, tmp_path / "hudi") as api:
        assert_rows_refused(api, table_id(api))
    assert lakeward.scan(folder) == rows != []


def test_the_ledger_gets_no_digest_of_a_file_that_old_metadata_links_to(lakeward, warehouse, secret):
    append(warehouse.create(EVENTS), events([1]))
    table, confined = warehouse.table(lakeward), ["--set", "lakeward.allowed-locations=table"]
    lakeward.json("audit", "sync", warehouse.uri, *confined)
    old = table.pointer()
    append(warehouse.catalog.load_table("db.t"), events([2]))
    old.unlink()
    old.symlink_to(secret)

    def is_recorded(*options):
        lakeward.run("audit", "sync", warehouse.uri, *options)
        return sha256(secret.read_bytes()).hexdigest() in json.dumps(lakeward.json("audit", "log"))

    assert not is_recorded(*confined)
    assert is_recorded()


def test_a_blank_list_allows_no_more_than_the_tables_folder(lakeward, warehouse, secret):
    warehouse.create(EVENTS).add_files([f"file://{secret}"])
    result = lakeward.run("scan", "db.t", "--catalog", warehouse.uri, "--set", "lakeward.allowed-locations=")
    assert "outside the allowed locations" in result.stderr


def test_no_engine_is_handed_a_table_that_names_a_neighbours_file(lakeward, warehouse, tmp_path, secret):
    writer, config = warehouse.create(EVENTS), tmp_path / "lakeward.toml"
    append(writer, events([1]))
    writer.add_files([f"file://{secret}"])
    config.write_text(
        f'[sources.prod]\nuri = "{warehouse.uri}"\nlakeward.allowed-locations = "table"\n'
        f'[engines.spark]\nuri = "sc://127.0.0.1:{free_port()}"\ncatalog = "lake"\nsource = "prod"\n'
    )
    options = ["--config", config, "--engine", "spark", "--rewrite-all"]
    assert str(secret) in lakeward.json("compact", "prod.db.t", *options, exit_code=REFUSED)["error"]["message"]


def test_no_orphan_goes_while_a_neighbours_folders_are_unknown(lakeward, warehouse, tmp_path):
    host = warehouse.create(EVENTS)
    append(host, events([1]))
    guest = warehouse.create(EVENTS, properties={"write.data.path": f"{host.location()}/guest"}, name="guest")
    append(guest, events([2]))
    metadata = local_path(guest.metadata_location).parent
    metadata.symlink_to(metadata.rename(tmp_path / "elsewhere"))

    options = ["--set", "lakeward.allowed-locations=table", "--older-than", "0s", "--force", *APPLY]
    error = lakeward.json("orphans", "db.t", "--catalog", warehouse.uri, *options, exit_code=REFUSED)
    assert "guest uses" in json.dumps(error)
    assert guest.scan().to_arrow()["id"].to_pylist() == [2]

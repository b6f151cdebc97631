"""A file in a bucket that may not be read, or cannot be, is never taken for one that is gone."""

import pytest
from pyiceberg.table.statistics import StatisticsFile

from harness.cli import APPLY, FAILED, REFUSED
from harness.delta.table import AT_ONCE
from harness.delta.writer import Writer
from harness.remote.catalogs import glue_error
from harness.remote.http_proxy import answer
from harness.remote.stores import deltalake_options, s3_error
from harness.remote.table import RemoteTable, read
from harness.remote.user import User
from harness.samples import events

DENIED = answer(s3_error(403, "AccessDenied"))
#: A failure that may pass, and that is not retried.
ABORTED = answer(s3_error(409, "OperationAborted"))


def confine(user, source, *others):
    user.configure(prod=source.settings | {"lakeward.allowed-locations": ",".join(["table", *others])})


@pytest.mark.parametrize("kind", ["sqlite-s3", "rest", "sqlite-abfss"])
def test_no_request_is_sent_for_a_neighbours_file(user, source, table):
    neighbour = RemoteTable(user, source, "t2")
    neighbour.append()
    [task] = neighbour.load().scan().plan_files()
    with table.load().transaction() as transaction, transaction.update_snapshot().fast_append() as commit:
        commit.append_data_file(task.file)
    confine(user, source)
    source.store.proxy.requests.clear()

    for command, *options in (["scan"], ["compact", "--rewrite-all", *APPLY]):
        result = user.run(command, table.id, *options)
        assert result.returncode
        assert "outside the allowed locations" in result.stderr
    assert source.store.proxy.seen(r"t2(/|%2F)data") == []

    confine(user, source, f"{neighbour.location}/data")
    assert len(user.scan(table.id)) == 4


def test_statistics_that_lie_out_of_bounds_do_not_keep_orphans_from_going(user, source, table):
    theirs, stray = f"{source.store.root}/elsewhere/statistics.puffin", f"{table.location}/data/stray.parquet"
    source.store.put(theirs)
    statistics = StatisticsFile(
        snapshot_id=max(table.commits),
        statistics_path=theirs,
        file_size_in_bytes=1,
        file_footer_size_in_bytes=1,
        blob_metadata=[],
    )
    table.load().update_statistics().set_statistics(statistics).commit()
    files = source.store.files()
    source.store.put(stray)
    confine(user, source)

    table.remove_orphans()

    assert source.store.files() == files


@pytest.mark.parametrize("kind", ["rest"])
def test_a_delta_log_out_of_bounds_still_protects_the_table(user, source):
    table = RemoteTable(user, source, **{"write.metadata.path": f"{source.store.root}/apart/metadata"})
    first, _ = table.append(2)
    source.store.put(f"{table.location}/_delta_log/{0:020}.json")
    confine(user, source, f"{table.location}/data")

    assert "_delta_log" in user.error("rollback", table.id, "--to", first, *APPLY, exit_code=REFUSED)["message"]


def test_an_expiry_stops_at_recent_metadata_that_cannot_be_read(user, table):
    """Only that file could tell of a branch that a running query still reads."""
    earlier = table.load().metadata.metadata_log[-1].metadata_file
    table.store.proxy.on(f"^GET .*{earlier.split('-')[-1].split('.')[0]}", DENIED, times=100)

    assert earlier in user.error("expire", table.id, "--older-than", "1h", exit_code=FAILED)["message"]


def test_a_log_clean_up_stops_if_it_cannot_check_the_checkpoint_against_the_version_before(user, s3):
    user.configure(lake={"uri": s3.root, **s3.properties, "lakeward.unsafe-folder-commits": "true"})
    writer = Writer(f"{s3.root}/db/t", deltalake_options(s3)).create(events([0]))
    for row in (1, 2):
        writer.append(events([row]))
        writer.open().create_checkpoint()
    s3.proxy.on(r"^GET .*0{19}1(\.|%2E)checkpoint", DENIED, times=100)

    message = user.error("clean-log", "lake.db.t", *AT_ONCE, exit_code=REFUSED)["message"]
    assert "nothing before that checkpoint is deleted" in message


def test_a_delta_commit_is_not_recorded_while_part_of_its_past_does_not_come(user, s3):
    user.configure(lake={"uri": s3.root, **s3.properties, "lakeward.unsafe-folder-commits": "true"})
    writer = Writer(f"{s3.root}/db/t", deltalake_options(s3)).create(events([0]))
    writer.append(events([1]))
    writer.open().create_checkpoint()
    writer.open().alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    writer.open().cleanup_metadata()
    writer.append(events([2]))
    writer.open().create_checkpoint()
    assert not any(file.endswith(f"{0:020}.json") for file in s3.files())
    s3.proxy.on(r"^GET [^?]*0{19}1(\.|%2E)checkpoint", ABORTED, times=1000)

    user.run("audit", "sync")

    s3.proxy.rules.clear()
    assert [entry for entry in user.json("audit", "log")["entries"] if entry.get("observation")] == []
    user.json("audit", "sync")
    assert [entry for entry in user.json("audit", "log")["entries"] if entry.get("observation")]


def test_no_orphan_goes_while_a_neighbours_metadata_does_not_come(user, source, table):
    guest = RemoteTable(user, source, "guest", **{"write.data.path": f"{table.location}/guest"})
    guest.append()
    source.store.proxy.on(r"^GET [^?]*/guest/metadata/", ABORTED, times=1000)

    result = user.run("orphans", table.id, "--older-than", "0s", "--force", *APPLY)

    source.store.proxy.rules.clear()
    assert read(guest.load()) == guest.expected()
    assert (result.returncode, "db.guest uses" in result.stderr) == (REFUSED, True)


@pytest.mark.parametrize("kind", ["rest"])
def test_a_failed_look_for_a_delta_log_does_not_count_as_finding_none(user, source, table):
    source.store.put(f"{table.location}/_delta_log/{0:020}.json")
    source.store.proxy.on(r"^GET .*delta(_|%5F)log", ABORTED, times=1000)
    before = table.state()

    assert user.run("rollback", table.id, "--to", next(iter(table.commits)), *APPLY).returncode
    source.store.proxy.rules.clear()
    assert table.state() == before


def test_a_hudi_table_is_not_called_damaged_when_its_store_fails(user, s3, corpus):
    user.configure(lake={"uri": s3.root, **s3.properties})
    folder = corpus / "hudi/v8_cow_partitioned"
    for file in (file for file in folder.rglob("*") if file.is_file()):
        s3.put(f"{s3.root}/db/t/{file.relative_to(folder)}", file.read_bytes())
    assert user.json("check", "lake.db.t", "--deep")["whole"]

    for failing in (r"\.commit", r"\.parquet"):
        s3.proxy.rules.clear()
        s3.proxy.on(f"^GET [^?]*{failing}", DENIED, times=1000)
        assert "Cannot get at" in user.error("check", "lake.db.t", "--deep", exit_code=FAILED)["message"]


@pytest.mark.parametrize("kind", ["rest"])
def test_a_store_that_never_lists_does_not_stop_a_managed_table_from_changing(source, table):
    source.store.proxy.on(r"^GET .*list-type", answer(s3_error(405, "MethodNotAllowed")), times=1000)
    table.user.change("compact", table.id, "--rewrite-all")
    source.store.proxy.rules.clear()
    assert table.rewrites() == 1
    table.assert_whole()


def test_a_rest_catalog_that_has_the_same_table_stops_an_expiry(user, source, table, open_source):
    rest = open_source("rest")
    rest.catalog.register_table("db.twin", table.load().metadata_location)
    table.compact()
    user.configure(prod=source.settings, other=rest.settings)

    error = user.error("expire", table.id, "--older-than", "0s", *APPLY, exit_code=REFUSED)
    assert "other.db.twin is this same table" in error["message"]


@pytest.mark.parametrize("kind", ["glue"])
def test_a_partial_listing_of_the_tables_own_catalog_stops_an_expiry(user, source, table):
    table.compact()
    user.configure(prod=source.settings | {"warehouse": "gs://elsewhere/lake"})
    source.proxy.on(r"\.GetTables$", answer(glue_error("InvalidInputException")), times=1000)

    error = User(user.binary, user.state.with_name("fresh")).error(
        "expire", table.id, "--older-than=0s", exit_code=REFUSED
    )
    assert "whether a table of prod" in error["message"]


def test_a_neighbour_whose_keys_cannot_be_had_just_now_stops_an_expiry(user, source, table, open_source, tmp_path):
    other = open_source("postgres")
    other.catalog.create_table("db.importer", table.load().schema())
    table.compact()
    role = {"s3.role-arn": "arn:aws:iam::123456789012:role/r", "s3.web-identity-token-file": str(tmp_path / "none")}
    user.configure(prod=source.settings, other=other.settings | role)

    error = user.error("expire", table.id, "--older-than", "0s", exit_code=REFUSED)
    assert "other.db.importer needs" in error["message"]

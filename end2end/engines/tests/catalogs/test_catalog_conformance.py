"""What must work with every catalog and every object store."""

import pytest

from harness.cli import APPLY, FAILED, REFUSED
from harness.remote.table import reachable, read, scan
from harness.samples import EVENTS, events, parquet_file
from harness.values import multiset
from harness.warehouse import append


@pytest.fixture(params=["rest", "postgres", "glue", "hive", "sqlite-s3", "sqlite-abfss", "sqlite-gcs"])
def kind(request):
    return request.param


def test_no_acknowledged_row_is_lost_beside_a_writer(table, user):
    first, good, bad = table.commits
    assert user.tables() == {table.id}
    table.assert_scanned()
    assert scan(user, table.id, "--at", first) == multiset([table.commits[first]])

    with table.busy():
        dropped = table.apply("rollback", "--to", good, "--drop-newer")["receipt"]["rollback"]["dropped"]
    assert dropped[-1] == str(bad)
    table.forget(dropped)
    table.assert_whole()

    before, acknowledged = reachable(table.load()), len(table.commits)
    with table.busy():
        table.compact()
        expiry = table.expire()["receipt"]["expire"]
    table.append()

    assert len(table.commits) > acknowledged + 1, "nothing was appended meanwhile"
    assert {str(first), str(good), str(bad)} <= set(expiry["expired"])
    assert expiry["failures"] == []
    table.assert_whole()
    table.assert_scanned()
    freed = before - reachable(table.load())
    assert any(file.endswith(".parquet") for file in freed)
    assert freed & table.files() == set()


def test_expiry_deletes_exactly_what_became_unreachable(table, user):
    user.change("compact", table.id, "--rewrite-all")
    files, needed = table.files(), reachable(table.load())

    user.change("expire", table.id, "--older-than", "0s")

    writer = table.load()
    assert [len(writer.snapshots()), len(writer.scan().plan_files())] == [1, 1]
    assert files - table.files() == needed - reachable(writer)
    table.assert_whole()


def test_a_table_is_created_evolved_tagged_and_reverted(user, source, tmp_path):
    file = parquet_file(tmp_path / "in.parquet", events([0]) + events([1], "us"), EVENTS)
    user.change("create", "prod.db.made", file, "--partition-by", "region")
    assert "exists already" in user.error("create", "prod.db.made", file, *APPLY, exit_code=REFUSED)["message"]
    writer = source.catalog.load_table("db.made")
    assert [field.name for field in writer.spec().fields] == ["region"]
    bad, last = append(writer, events([2])), append(writer, events([3]))

    user.change("tag", "prod.db.made", "before", "--max-ref-age", "36h")
    user.change("revert", "prod.db.made", bad)
    user.change("evolve", "prod.db.made", "ADD COLUMN score int", "SET TBLPROPERTIES ('team' = 'data')")
    append(writer, [events([4])[0] | {"score": 7}])

    kept = [row | {"score": None} for row in events([0, 3]) + events([1], "us")]
    assert read(writer) == multiset([*kept, events([4])[0] | {"score": 7}])
    assert read(writer, last) == multiset(events([0, 2, 3]) + events([1], "us"))
    assert (writer.refs()["before"].snapshot_id, writer.refs()["before"].max_ref_age_ms) == (last, 129_600_000)
    assert writer.properties["team"] == "data"


def test_orphans_are_removed_and_a_missing_file_is_found(table, user):
    store, files = table.store, table.files()
    store.put(f"{table.location}/data/a, é%2F+.parquet")
    store.put(f"{table.location}/metadata/lost.avro")
    sibling = store.put(f"{table.location}_2/data/other.parquet")
    assert user.json("orphans", table.id)["nothing_to_do"], "the files are young"

    table.remove_orphans()

    assert store.files() == files | {sibling}
    table.assert_whole()
    assert user.json("check", table.id)["whole"]
    lost = next(file for file in files if file.endswith(".parquet"))
    store.io.delete(lost)
    assert lost.rpartition("/")[2] in str(user.json("check", table.id, exit_code=FAILED)["problems"])
    assert user.error("show", "prod.db.absent", exit_code=FAILED)["kind"] == "not_found"


def test_a_branch_of_several_commits_is_published_after_a_compaction(table, user):
    writer = table.load()
    before = read(writer)
    user.change("branch", table.id, "audit")
    for id in (900, 901):
        append(writer, events([id]), "audit")
    user.change("compact", table.id, "--rewrite-all")

    user.change("fast-forward", table.id, "main", "audit")

    assert read(writer.refresh()) == before + multiset(events([900, 901]))
    assert writer.refs().keys() == {"main", "audit"}


def test_a_dropped_table_is_registered_with_the_commits_that_the_ledger_missed(table, user, source):
    user.json("audit", "sync", table.id)
    table.append(2)
    last = table.load().metadata_location
    assert "registered already" in user.error("register", "prod.db.twin", last, exit_code=REFUSED)["message"]
    source.catalog.drop_table(table.name)

    user.change("register", table.id)

    assert table.load().metadata_location == last
    table.append()
    table.compact()
    table.assert_whole()

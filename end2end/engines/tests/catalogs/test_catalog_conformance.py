"""What must work with every catalog and every object store."""

import pytest

from harness.cli import APPLY, FAILED, REFUSED
from harness.remote.catalogs import GLUE_COMMIT, HIVE4_COMMIT, HIVE_COMMIT, REST_COMMIT, SQL_COMMIT, glue_error
from harness.remote.http_proxy import ALWAYS, answer, first, lose_reply
from harness.remote.scripted_rest import rest_error
from harness.remote.servers import ACCESS_KEY, SECRET_KEY
from harness.remote.table import reachable, read, scan
from harness.samples import EVENTS, events, parquet_file
from harness.values import multiset
from harness.warehouse import append

CHANGES = {
    *("rollback", "revert", "restore", "dedupe", "tag", "branch", "fast-forward", "cherry-pick", "expire", "orphans"),
    *("quarantine", "compact", "rewrite-manifests", "rewrite-deletes", "repair", "evolve", "append", "create"),
    *("register", "hold", "delete", "erase", "keep", "analyze", "copy"),
}
REFS = {"tag", "branch", "fast-forward", "cherry-pick", "hold", "keep"}
#: What `doctor` takes each for, and the changes that it refuses.
CATALOGS = {
    "rest": ("An Iceberg REST catalog", set()),
    "polaris": ("Apache Polaris", set()),
    "gravitino": ("Apache Gravitino", set()),
    "lakekeeper": ("Lakekeeper", {"create"}),
    "s3tables": ("Amazon S3 Tables", {"create", "register", "orphans", "erase"}),
    "biglake": ("Google BigLake", set()),
    "onelake": ("An Iceberg REST catalog", CHANGES - {"copy"}),
    "nessie": ("Nessie", {"rollback", "revert", "restore", "dedupe", "delete", "erase", "expire", "orphans", *REFS}),
    "unity": ("Unity Catalog", {"register"}),
    "glue": ("AWS Glue", set()),
    "postgres": ("PostgreSQL", set()),
    "mysql": ("MySQL", set()),
    **dict.fromkeys(["hive", "hive3", "hive4"], ("Hive Metastore", set())),
    **dict.fromkeys(["sqlite-s3", "sqlite-abfss", "sqlite-gcs"], ("SQLite", set())),
}
ON_THE_NETWORK = [kind for kind in CATALOGS if not kind.startswith("sqlite") and kind != "onelake"]


def kinds_that(*changes, but=()):
    """`test_doctor_says_what_it_is_and_the_rest_is_refused` covers the others."""
    allowing = [kind for kind, (_, refused) in CATALOGS.items() if refused.isdisjoint(changes) and kind not in but]
    return pytest.mark.parametrize("kind", allowing)


@pytest.fixture
def own_keys(monkeypatch):
    """For what lies outside every table."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)


@pytest.fixture
def commit(kind):
    """The request that commits."""
    if kind.startswith("hive"):
        return HIVE4_COMMIT if kind == "hive4" else HIVE_COMMIT
    return {"glue": GLUE_COMMIT, "postgres": SQL_COMMIT, "mysql": SQL_COMMIT}.get(kind, REST_COMMIT)


def live_files(table):
    return len(table.load().scan().plan_files())


@kinds_that()
def test_doctor_says_what_it_is_and_the_rest_is_refused(table, user, kind, tmp_path):
    product, refused = CATALOGS[kind]
    assert user.tables() == {table.id}
    table.assert_scanned()

    [report] = user.json("doctor")["sources"]

    assert (report["product"], set(report["allows"])) == (product, CHANGES - refused)
    reasons = {action: each["reason"] for each in report["limits"] if each["refused"] for action in each["actions"]}
    assert reasons.keys() == refused
    assert all(reason in user.run("doctor").stdout for reason in reasons.values())
    head, before = list(table.commits)[-1], table.state()
    commands = {
        "rollback": [table.id, "--to", head],
        "revert": [table.id, head],
        "dedupe": [table.id],
        "tag": [table.id, "name"],
        "expire": [table.id],
        "orphans": [table.id],
        "compact": [table.id],
        "create": ["prod.db.made", parquet_file(tmp_path / "in.parquet", events([0]), EVENTS)],
        "register": ["prod.db.twin", before[0]],
    }
    for action in refused & commands.keys():
        assert reasons[action] in user.error(action, *commands[action], *APPLY, exit_code=REFUSED)["message"]
    assert table.state() == before
    with user.dashboard() as dashboard:
        page = dashboard.page(f"/tables/{table.id}")
    for action in ("expire", "compact"):
        assert (f'href="/tables/{table.id}/{action}' in page) == (action not in refused)


@kinds_that("erase")
def test_an_erasure_ends_every_snapshot_with_the_row_and_keeps_the_tags(table):
    first, erased, last = list(table.commits)[-3:]
    table.load().manage_snapshots().create_tag(last, "kept").commit()
    table.apply("analyze")
    [doomed] = (task.file.file_path for task in table.load().scan(f"id = {table.commits[erased]['id']}").plan_files())

    job = table.apply("erase", "--where", f"note = '{table.commits[erased]['note']}'", "--grace", "0s")

    table.forget([erased])
    table.assert_whole()
    writer = table.load()
    assert job["receipt"]["erase"]["certificate"]
    assert doomed not in table.files()
    assert read(writer, writer.refs()["kept"].snapshot_id) == table.expected()
    # No ref reaches the first any more, so older engines would delete its live files when they expire it.
    assert not {each.snapshot_id for each in writer.snapshots()} & {first, erased, last}
    assert writer.metadata.statistics == []


@kinds_that("analyze")
def test_statistics_reach_the_catalog_and_a_copy_leaves_it(table, user, tmp_path):
    table.apply("analyze")
    table.apply("copy", tmp_path / "copy")

    [sketches] = table.load().metadata.statistics
    assert sketches.blob_metadata[0].properties == {"ndv": str(len(table.commits))}
    assert scan(user, tmp_path / "copy") == table.expected()


@pytest.mark.parametrize("kind", ON_THE_NETWORK)
@pytest.mark.parametrize("rivals", [1, 2])
def test_a_lost_race_is_run_again(table, source, commit, rivals):
    if isinstance(commit, bytes):
        last_moment = rb"^.{8}lock" if commit.startswith(HIVE_COMMIT) else commit
        race = source.proxy.on(last_moment, lambda: table.append(rivals))
    else:
        race = source.proxy.on(commit, first(lambda: table.append(rivals)))

    table.compact()

    assert (race.hits, live_files(table)) == (1, 1 + rivals)
    table.assert_whole()


@pytest.mark.parametrize("kind", ON_THE_NETWORK)
def test_a_commit_whose_answer_is_lost_is_found(table, source, commit):
    is_tcp = isinstance(commit, bytes)
    loss = source.proxy.on(commit, lose_reply=True) if is_tcp else source.proxy.on(commit, lose_reply())

    table.compact()

    assert (loss.hits, live_files(table)) == (1, 1)
    table.append()
    table.assert_whole()


@pytest.mark.parametrize("kind", ON_THE_NETWORK)
def test_a_commit_that_is_turned_down_for_good_ends_with_the_reason(table, source, commit):
    before = table.load().metadata_location
    if commit == SQL_COMMIT:
        with source.catalog.engine.begin() as connection:
            rule = f"ADD CONSTRAINT frozen CHECK (metadata_location = '{before}')"
            connection.exec_driver_sql(f"ALTER TABLE iceberg_tables {rule}")
    elif commit in (HIVE_COMMIT, HIVE4_COMMIT):
        source.proxy.on(commit, lambda: (b"string", b"frozen"))
    else:
        source.proxy.on(
            commit, answer(glue_error("frozen") if commit == GLUE_COMMIT else rest_error(400, "frozen")), ALWAYS
        )

    job = table.compact(exit_code=FAILED)

    assert "frozen" in job["error"]["message"]
    assert table.load().metadata_location == before
    table.assert_whole()


@kinds_that("tag", "revert")
def test_a_table_with_history_is_tagged_and_reverted(table, user):
    oldest, bad, last = table.commits
    assert scan(user, table.id, "--at", oldest) == multiset([table.commits[oldest]])
    everything = table.expected()

    user.change("tag", table.id, "before", "--max-ref-age", "36h")
    table.compact()
    user.change("revert", table.id, bad)

    table.forget([bad])
    table.assert_whole()
    tag = table.load().refs()["before"]
    assert (tag.snapshot_id, tag.max_ref_age_ms, read(table.load(), last)) == (last, 129_600_000, everything)


@kinds_that("evolve")
def test_columns_are_added_moved_and_dropped(table, user):
    user.change("evolve", table.id, "ADD COLUMN score int FIRST", "SET TBLPROPERTIES ('team' = 'data')")
    user.change("evolve", table.id, "DROP COLUMN note")

    rows = [{"score": None, "id": row["id"], "region": row["region"]} for row in table.commits.values()]
    rows.append(rows[0] | {"score": 7})
    append(table.load(), rows[-1:])
    assert read(table.load()) == multiset(rows)
    assert table.load().properties["team"] == "data"


@kinds_that("rollback", "expire")
def test_no_acknowledged_row_is_lost_beside_a_writer(table, user, kind):
    oldest, good, bad = table.commits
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
    assert {str(oldest), str(good), str(bad)} <= set(expiry["expired"])
    assert expiry["failures"] == []
    table.assert_whole()
    table.assert_scanned()
    freed = before - reachable(table.load())
    assert any(file.endswith(".parquet") for file in freed)
    assert freed & table.files() == (freed if kind == "s3tables" else set()), "S3 Tables deletes them itself"


@kinds_that("expire", but=["s3tables"])
def test_expiry_deletes_exactly_what_became_unreachable(table, user):
    user.change("compact", table.id, "--rewrite-all")
    files, needed = table.files(), reachable(table.load())

    user.change("expire", table.id, "--older-than", "0s")

    writer = table.load()
    assert [len(writer.snapshots()), len(writer.scan().plan_files())] == [1, 1]
    assert files - table.files() == needed - reachable(writer)
    table.assert_whole()


@kinds_that("create")
def test_a_table_is_created(user, source, tmp_path, own_keys):
    file = parquet_file(tmp_path / "in.parquet", events([0]) + events([1], "us"), EVENTS)
    user.change("create", "prod.db.made", file, "--partition-by", "region")
    assert "exists already" in user.error("create", "prod.db.made", file, *APPLY, exit_code=REFUSED)["message"]
    writer = source.catalog.load_table("db.made")
    assert [field.name for field in writer.spec().fields] == ["region"]
    append(writer, events([2]))

    assert read(writer) == multiset(events([0, 2]) + events([1], "us"))


@kinds_that("orphans")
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


@kinds_that("branch")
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


@kinds_that("register", but=["nessie"])
def test_a_dropped_table_is_registered_with_the_commits_that_the_ledger_missed(table, user, source, own_keys):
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

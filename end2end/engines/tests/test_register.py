"""A dropped Iceberg table returns to its catalog with exactly the rows that it had, or not at all."""

import shutil
from dataclasses import replace

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from harness.api import eventually, served
from harness.cli import APPLY, REFUSED
from harness.metadata import local_path
from harness.samples import EVENTS, events
from harness.values import multiset
from harness.warehouse import Warehouse, append, rows, sources

NAME = "prod.db.t"


@pytest.fixture(autouse=True)
def config(warehouse, tmp_path, monkeypatch):
    file = sources(tmp_path, prod=warehouse.uri)[1]
    monkeypatch.setenv("LAKEWARD_CONFIG", str(file))
    return file


@pytest.fixture
def writer(lakeward, warehouse):
    """The ledger has seen its rows 0 and 1."""
    writer = warehouse.create(EVENTS)
    for commit in range(2):
        append(writer, events([commit]))
    lakeward.json("audit", "sync")
    return writer


def drop(lakeward, warehouse):
    warehouse.catalog.drop_table("db.t")
    lakeward.json("audit", "sync")


def refusal(lakeward, *arguments):
    return lakeward.json("register", *arguments, *APPLY, exit_code=REFUSED)["error"]["message"]


def assert_ids(warehouse, ids, name="db.t"):
    assert rows(warehouse.catalog.load_table(name)) == multiset(events(ids))


def stray_commit(warehouse, writer, row):
    """Leaves the files of a commit whose writer could not move the pointer. Returns its metadata file."""
    before = writer.refresh().metadata_location
    append(writer, events([row]))
    with warehouse.catalog.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE iceberg_tables SET metadata_location = ?", (before,))
    return writer.metadata_location


def test_the_incidents_repair_brings_the_table_back_and_closes_it(lakeward, warehouse, writer):
    drop(lakeward, warehouse)
    files = set(warehouse.folder.rglob("*"))
    [incident] = lakeward.json("incidents")["incidents"]
    assert incident["parts"][0]["repair"]["action"] == "register"

    plan = lakeward.json("register", NAME)
    assert (plan["warnings"], warehouse.catalog.list_tables("db")) == ([], [])
    job = lakeward.apply(plan)

    assert job["receipt"]["metadata_file"] == warehouse.metadata_location("t") == writer.metadata_location
    assert set(warehouse.folder.rglob("*")) == files
    append(warehouse.catalog.load_table("db.t"), events([2]))
    assert_ids(warehouse, range(3))
    assert [each["state"] for each in lakeward.json("incidents", "--all")["incidents"]] == ["repaired"]
    entries = [each for each in lakeward.json("audit", "log", NAME)["entries"] if each["action"] == "register"]
    assert {each["job"] for each in entries} == {job["id"]}
    assert "has this table already" in refusal(lakeward, NAME)


@pytest.mark.parametrize("keeps_old_metadata", [True, False])
@pytest.mark.parametrize("notices_the_drop", [True, False])
def test_commits_that_the_ledger_missed_are_kept(lakeward, warehouse, writer, keeps_old_metadata, notices_the_drop):
    if not keeps_old_metadata:
        brief = {"write.metadata.delete-after-commit.enabled": "true", "write.metadata.previous-versions-max": "1"}
        writer.transaction().set_properties(brief).commit_transaction()
    for commit in range(2, 5):
        append(writer, events([commit]))
    writer.delete("id = 0")
    warehouse.catalog.drop_table("db.t")
    if notices_the_drop:
        lakeward.json("audit", "sync")

    plan = lakeward.json("register", NAME)
    assert "newer than the last that the ledger saw" in plan["warnings"][0]["title"]
    lakeward.apply(plan)

    assert_ids(warehouse, range(1, 5))


def test_a_table_that_was_never_watched_is_known_from_its_jobs(lakeward, warehouse):
    writer = warehouse.create(EVENTS)
    append(writer, events([0]))
    lakeward.json("tag", NAME, "first", *APPLY)
    append(writer, events([1]))
    warehouse.catalog.drop_table("db.t")

    lakeward.json("register", "db.t", "--catalog", warehouse.uri, *APPLY)

    assert_ids(warehouse, range(2))


def test_a_commit_that_lost_its_race_is_passed_over(lakeward, warehouse, writer):
    stray = stray_commit(warehouse, writer, 99)
    for commit in (2, 3):
        append(writer, events([commit]))
    drop(lakeward, warehouse)

    assert "would be lost" in refusal(lakeward, NAME, stray)
    lakeward.json("register", NAME, *APPLY)

    assert_ids(warehouse, range(4))


def test_an_operator_chooses_between_two_possible_last_commits(lakeward, warehouse, writer):
    stray = stray_commit(warehouse, writer, 99)
    append(writer, events([2]))
    drop(lakeward, warehouse)

    message = refusal(lakeward, NAME)
    assert all(local_path(file).name in message for file in (stray, writer.metadata_location))
    lakeward.json("register", NAME, writer.metadata_location, *APPLY)

    assert_ids(warehouse, range(3))


def test_a_file_that_the_ledger_saw_the_catalog_ignore_is_not_taken(lakeward, warehouse, writer):
    append(writer, events([2]))
    last = writer.metadata_location
    stray_commit(warehouse, writer, 99)
    lakeward.json("audit", "sync")
    drop(lakeward, warehouse)

    assert "may never have landed" in refusal(lakeward, NAME)
    lakeward.json("register", NAME, last, *APPLY)

    assert_ids(warehouse, range(3))


def test_an_earlier_version_needs_consent_to_the_loss(lakeward, warehouse, writer):
    earlier = writer.metadata.metadata_log[-1].metadata_file
    drop(lakeward, warehouse)

    assert local_path(writer.metadata_location).name in refusal(lakeward, NAME, earlier)
    job = lakeward.json("register", NAME, earlier, "--ignore-newer", *APPLY)

    assert "later commits are lost" in job["plan_warnings"][0]["title"]
    assert_ids(warehouse, [0])


def test_a_plan_does_not_hold_for_another_version(lakeward, warehouse, writer):
    drop(lakeward, warehouse)
    plan = lakeward.json("register", NAME)
    append(warehouse.catalog.register_table("db.t", writer.metadata_location), events([2]))
    lakeward.json("audit", "sync")
    drop(lakeward, warehouse)

    assert "no longer holds" in refusal(lakeward, NAME, "--plan", plan["id"])


@pytest.mark.parametrize(
    ("harm", "words"),
    [("purge", "purged"), ("data", "not whole"), ("alter", "has changed since"), ("newer", "cannot be read")],
)
def test_a_table_that_is_not_whole_is_refused(lakeward, warehouse, writer, harm, words):
    seen = local_path(writer.metadata_location)
    match harm:
        case "data":
            next(warehouse.folder.rglob("*.parquet")).unlink()
        case "alter":
            seen.write_text(seen.read_text() + " ")
        case "newer":
            append(writer, events([2]))
            local_path(writer.metadata_location).write_text("{")
    (warehouse.catalog.purge_table if harm == "purge" else warehouse.catalog.drop_table)("db.t")

    assert words in refusal(lakeward, NAME)
    assert warehouse.catalog.list_tables("db") == []


def test_a_renamed_table_gets_no_second_entry(lakeward, warehouse, writer):
    warehouse.catalog.rename_table("db.t", "db.u")

    for arguments in ([NAME], ["prod.db.v", writer.metadata_location]):
        assert "registered already, as prod.db.u" in refusal(lakeward, *arguments)


def test_an_entry_in_a_catalog_that_only_the_ledger_knows_counts_too(lakeward, warehouse, writer, tmp_path):
    other = Warehouse(tmp_path / "other")
    warehouse.catalog.drop_table("db.t")
    other.catalog.register_table("db.moved", writer.metadata_location)
    lakeward.json("audit", "sync", "--catalog", other.uri)

    assert "registered already" in refusal(lakeward, NAME)


def test_a_replaced_table_returns_under_another_name(lakeward, warehouse, writer):
    warehouse.catalog.drop_table("db.t")
    append(warehouse.create(EVENTS), events([7]))
    lakeward.json("audit", "sync")

    assert str(local_path(writer.metadata_location)) in refusal(lakeward, NAME)
    lakeward.json("register", "prod.db.old", writer.metadata_location, *APPLY)

    assert_ids(warehouse, range(2), "db.old")
    assert_ids(warehouse, [7])


def test_what_cannot_be_registered_says_why(lakeward, warehouse, writer, tmp_path):
    assert "has no metadata file" in refusal(lakeward, "prod.db.never")
    write_deltalake(tmp_path / "delta", pa.table({"id": [1]}))
    assert "in a catalog" in refusal(lakeward, tmp_path / "delta")


def test_a_server_keeps_to_roles_folders_and_approvals(lakeward, warehouse, writer, config, tmp_path):
    config.write_text(config.read_text() + '[[approvals]]\non = "prod.db"\nactions = ["register"]\n')
    drop(lakeward, warehouse)
    outside = shutil.copy(local_path(writer.metadata_location), tmp_path)
    grants = {"vi": "viewer", "ann": "operator@prod.db", "bob": "operator@prod.db", "hr": "operator@prod.hr"}
    secrets = [lakeward.json("token", "issue", name, "--grant", grant)["secret"] for name, grant in grants.items()]
    request = {"action": "register"}

    with served(lakeward, "--watch-every", "1s") as api:
        viewer, ann, bob, clerk = (replace(api, token=secret) for secret in secrets)
        [incident] = eventually(lambda: api.get("/incidents")["incidents"]["items"])
        plans = "/tables/{table}/plans"
        viewer.post(plans, 403, table=NAME, request=request)
        clerk.post(plans, 404, table=NAME, request=request)
        assert "may not use" in ann.post(plans, 409, table=NAME, request=request | {"metadata": outside})["message"]
        named = request | {"metadata": writer.metadata_location}
        clerk.post(plans, 409, table=clerk.post("/names", name="prod.hr.mine"), request=named)
        ann.post(plans, 403, table=ann.post("/names", name="prod.db.mine"), request=named)
        assert ann.post(plans, table=NAME, request=named)["needs_approval"]
        assert "second person" in ann.ended(ann.start(NAME, "register"))["error"]["message"]

        confirmation = {"reason": "dropped by mistake"}
        approval = ann.post("/tables/{table}/approvals", table=NAME, request=request, confirmation=confirmation)["id"]
        bob.post("/approvals/{id}/decision", id=approval, verdict="approve", reason="agreed")
        confirmation["approval"] = approval
        job = ann.post("/tables/{table}/jobs", table=NAME, request=request, confirmation=confirmation)["job"]

        assert ann.ended(job)["state"] == "done"
        assert api.get("/incidents/{id}", id=incident["id"])["incident"]["state"] == "repaired"
    assert_ids(warehouse, range(2))

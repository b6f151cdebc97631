"""A run in Iceberg and Delta tables is planned and checked as a whole, and a second try finishes what failed."""

from dataclasses import replace

import pyarrow as pa
import pytest
from deltalake import CommitProperties

from harness.api import served
from harness.cli import APPLY, FAILED, REFUSED, USAGE, Lakeward
from harness.delta.readers import read_deltalake
from harness.delta.writer import Writer
from harness.remote.user import UNKNOWN
from harness.samples import EVENTS, events
from harness.values import multiset
from harness.warehouse import append, rows, sources

RUN = "application_7"
ROWS = events(range(50)) + events(range(50, 100), "us")
WIPED = events(range(50, 100), "us")
#: In the order in which they are reverted.
TABLES = ["lake.db.d", "prod.db.a", "prod.db.b"]


class Run:
    """Has deleted half the rows of each table."""

    def __init__(self, lakeward, warehouse, folder):
        self.delta = Writer(folder / "lake/db/d").create(ROWS, by=["region"])
        self.a, self.b = (warehouse.create(EVENTS, [("identity", "region", "region")], name=name) for name in "ab")
        self.config = sources(folder, prod=warehouse.uri, lake=folder / "lake")[1]
        stated = CommitProperties(custom_metadata={"txnId": RUN})
        self.delta.open().delete("region = 'eu'", commit_properties=stated)
        for writer in (self.a, self.b):
            append(writer, ROWS)
            writer.delete("region = 'eu'", snapshot_properties={"spark.app.id": RUN})
        [incident] = lakeward.json("--config", self.config, "incidents")["incidents"]
        self.id = incident["id"]
        self.command = ["revert", "--incident", self.id]

    def assert_rows(self, *expected):
        found = [multiset(read_deltalake(self.delta.location)), rows(self.a), rows(self.b)]
        assert found == [multiset(each) for each in expected]


@pytest.fixture
def run(lakeward, warehouse, tmp_path, monkeypatch):
    run = Run(lakeward, warehouse, tmp_path)
    monkeypatch.setenv("LAKEWARD_CONFIG", str(run.config))
    return run


def names(tables):
    return [each["table"]["id"] for each in tables]


def load(writer, ids, run):
    data = pa.Table.from_pylist(events(ids, "us"), writer.schema().as_arrow())
    writer.refresh().append(data, snapshot_properties={"spark.app.id": run})
    return str(writer.current_snapshot().snapshot_id)


def test_one_plan_takes_a_run_back_in_every_table_and_keeps_later_work(lakeward, run):
    run.a.delete("id < 90", snapshot_properties={"spark.app.id": RUN})
    append(run.b, events([100]))
    lakeward.json("compact", "prod.db.b", "--rewrite-all", *APPLY)

    plan = lakeward.json(*run.command)
    assert (names(plan["tables"]), [each["commits"] for each in plan["tables"]]) == (TABLES, [1, 2, 1])
    assert "Revert 4 commits in 3 tables" in lakeward.run(*run.command).stdout
    run.delta.append(events([101]))
    append(run.a, events([102]))
    receipt = lakeward.json(*run.command, "--plan", plan["id"], *APPLY)

    run.assert_rows(ROWS + events([101]), ROWS + events([102]), ROWS + events([100]))
    entries = lakeward.json("audit", "log")["entries"]
    done = {each["job"] for each in entries if (each["action"], each["event"]) == ("revert", "done")}
    assert done == {each["job"]["id"] for each in receipt["tables"]}
    assert [each["state"] for each in lakeward.json("incidents", "--all")["incidents"]] == ["repaired"]
    assert lakeward.json(*run.command, *APPLY)["tables"] == []


def sql(warehouse, *statements):
    with warehouse.catalog.engine.begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_a_failure_in_the_middle_stops_the_rest_and_the_same_command_finishes(lakeward, warehouse, run):
    refuse = "SELECT RAISE(ABORT, 'frozen')"
    sql(
        warehouse, f"CREATE TRIGGER fault BEFORE UPDATE ON iceberg_tables WHEN old.table_name = 'a' BEGIN {refuse}; END"
    )
    command = [*run.command, "--plan", lakeward.json(*run.command)["id"], *APPLY]

    receipt = lakeward.json(*command, exit_code=UNKNOWN)

    assert [each["done"] for each in receipt["tables"]] == [True, False, False]
    assert (receipt["error"]["message"].startswith("prod.db.a: "), receipt["tables"][2]["job"]) == (True, None)
    run.assert_rows(ROWS, WIPED, WIPED)

    sql(warehouse, "DROP TRIGGER fault")
    assert names(lakeward.json(*command)["tables"]) == TABLES[1:]
    run.assert_rows(ROWS, ROWS, ROWS)


def test_a_refusal_after_the_first_table_is_a_failure(lakeward, warehouse, run):
    hide = "UPDATE iceberg_tables SET table_name = 'hidden' WHERE table_name = 'b'"
    sql(warehouse, f"CREATE TRIGGER fault AFTER UPDATE ON iceberg_tables WHEN old.table_name = 'a' BEGIN {hide}; END")

    result = lakeward.run(*run.command, *APPLY)

    assert (result.returncode, "Done in 2 of 3 tables" in result.stdout) == (FAILED, True)
    sql(warehouse, "DROP TRIGGER fault", "UPDATE iceberg_tables SET table_name = 'b' WHERE table_name = 'hidden'")
    run.assert_rows(ROWS, ROWS, WIPED)
    assert names(lakeward.json(*run.command, *APPLY)["tables"]) == TABLES[2:]
    run.assert_rows(ROWS, ROWS, ROWS)


def test_one_refusal_stops_all_tables(lakeward, warehouse, run):
    next(warehouse.table(lakeward, "b").folder.glob("data/region=eu/*.parquet")).unlink()

    plan = lakeward.json(*run.command, exit_code=REFUSED)
    assert (plan["id"], [each["refusal"] is None for each in plan["tables"]]) == (None, [True, True, False])
    assert lakeward.json(*run.command, *APPLY, exit_code=REFUSED)["error"]["message"].startswith("prod.db.b: ")

    run.assert_rows(WIPED, WIPED, WIPED)


def test_a_plan_does_not_cover_a_commit_that_joins_the_incident_later(lakeward, run):
    plan = lakeward.json(*run.command)
    run.b.delete("id < 90", snapshot_properties={"spark.app.id": RUN})

    assert lakeward.json(*run.command, "--plan", plan["id"], *APPLY, exit_code=REFUSED)["error"]["kind"] == "stale"
    run.assert_rows(WIPED, WIPED, events(range(90, 100), "us"))


@pytest.mark.parametrize("choice", ["keep-later", "take-earlier"])
def test_a_conflict_in_the_last_table_stops_the_first_until_a_side_is_chosen(lakeward, run, choice):
    later = [{"id": 0, "region": "eu", "note": "entered again"}]
    append(run.b, later)
    keyed = [*run.command, "--key", "db.b=id"]

    tables = lakeward.json(*keyed, exit_code=REFUSED)["tables"]
    assert [each["preview"].get("question", {}).get("asks") for each in tables] == [None, None, "on_conflict"]
    assert "--on-conflict" in lakeward.json(*keyed, *APPLY, exit_code=REFUSED)["error"]["message"]
    run.assert_rows(WIPED, WIPED, WIPED + later)

    lakeward.json(*keyed, "--on-conflict", choice, *APPLY)
    run.assert_rows(ROWS, ROWS, later + ROWS[1:] if choice == "keep-later" else ROWS)


def test_the_runs_other_commits_are_named_and_go_only_if_asked(lakeward, warehouse, run):
    quiet = warehouse.create(EVENTS, name="quiet")
    load(quiet, [1], "application_6")
    own = load(quiet, [2], RUN)
    load(quiet, [3], "application_8")

    [other] = lakeward.json(*run.command)["unflagged"]
    assert (other["table"]["id"], [each["id"] for each in other["commits"]]) == ("prod.db.quiet", [own])
    assert own in lakeward.run(*run.command, *APPLY).stdout
    assert rows(quiet) == multiset(events([1, 2, 3], "us"))

    assert names(lakeward.json(*run.command, "--whole-run", *APPLY)["tables"]) == ["prod.db.quiet"]
    assert rows(quiet) == multiset(events([1, 3], "us"))
    run.assert_rows(ROWS, ROWS, ROWS)


def test_options_of_one_table_and_misspelt_tables_are_turned_down(lakeward, run):
    for options in (["--where", "id = 1"], ["--columns", "note"], ["--key", "id"], ["--key", "db.absent=id"]):
        assert lakeward.run(*run.command, *options, *APPLY).returncode == USAGE, options
    for options in (["--whole-run"], ["--key", "id", "--key", "note"]):
        assert lakeward.run("revert", "lake.db.d", 1, *options, *APPLY).returncode == USAGE, options
    assert lakeward.run("revert", "lake.db.d").returncode == USAGE
    run.assert_rows(WIPED, WIPED, WIPED)


def test_every_table_needs_its_role_and_its_approval_first(lakeward, run, binary, tmp_path, monkeypatch):
    run.config.write_text(run.config.read_text() + '[[approvals]]\non = "prod.db.b"\n')
    ann, bob = (lakeward.json("token", "issue", name, "--grant", "operator")["secret"] for name in ("ann", "bob"))
    partial = lakeward.json("token", "issue", "cy", "--grant", "viewer", "--grant", "operator@lake")["secret"]
    reverts, confirmation = "/incidents/{id}/reverts", {"reason": "bad run"}

    with served(lakeward, "--watch-every", "0s") as api:
        replace(api, token=partial).post(reverts, 403, id=run.id, confirmation=confirmation)
        assert "second person" in api.post(reverts, 409, id=run.id, confirmation=confirmation)["message"]
        monkeypatch.setenv("LAKEWARD_TOKEN", ann)
        monkeypatch.setenv("LAKEWARD_SERVER", api.origin)
        client = Lakeward(binary, tmp_path / "unused")
        [asked], [again] = (client.json(*run.command, "--ask", "--reason", "bad run")["approvals"] for _ in range(2))
        assert (asked["name"]["id"], asked["id"]) == ("prod.db.b", again["id"])
        assert asked["id"] in client.json(*run.command, *APPLY, exit_code=REFUSED)["error"]["message"]
        run.assert_rows(WIPED, WIPED, WIPED)

        replace(api, token=bob).post("/approvals/{id}/decision", id=asked["id"], verdict="approve", reason="agreed")
        plan = api.post("/incidents/{id}/revert-plans", id=run.id)
        receipt = replace(api, token=ann).post(reverts, id=run.id, confirmation=confirmation | {"plan": plan["id"]})

        assert (receipt["error"], api.get("/approvals/{id}", id=asked["id"])["state"]) == (None, "used")
    run.assert_rows(ROWS, ROWS, ROWS)


def test_an_emergency_overrides_only_the_tables_that_need_it(lakeward, run):
    run.config.write_text(run.config.read_text() + '[[approvals]]\non = "prod.db.b"\n')

    lakeward.json(*run.command, *APPLY, "--emergency", "nobody is awake")

    run.assert_rows(ROWS, ROWS, ROWS)
    [override] = lakeward.json("approvals", "list")["approvals"]
    assert (override["name"]["id"], override["state"]) == ("prod.db.b", "overridden")

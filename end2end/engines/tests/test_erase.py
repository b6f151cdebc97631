"""An erasure leaves no byte of a value under the table or the state folder, and every other row as it was."""

import hashlib
import json
import shutil
import time
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, Field, Schema, convert_to_deltalake, write_deltalake
from pyiceberg.types import StringType

from harness.api import eventually, served
from harness.cli import APPLY, FAILED, REFUSED, USAGE
from harness.delta.readers import read_deltalake
from harness.delta.writer import Writer
from harness.folders import backdate
from harness.races import kill_at_commit, race
from harness.samples import parquet_file, schema_of
from harness.traces import ERASED, ITS_BEGINNING, WHERE_ERASED, traces
from harness.undo import editors
from harness.undo.editors import CUSTOMERS, FORMATS, customers
from harness.values import multiset
from harness.warehouse import append, sources

JANE = customers([7], email=ERASED)
ERASE = ("erase", "--where", WHERE_ERASED)
AT_ONCE = (*ERASE, "--grace", "0s")


@pytest.fixture(params=FORMATS)
def table(request, lakeward, tmp_path):
    """Jane shares her file with others, and later commits have rewritten it."""
    table = editors.create(request.param, lakeward, tmp_path / "lake", customers(range(6)))
    table.append(JANE + customers(range(8, 40)))
    table.merge(customers([9], visits=1))
    table.append(customers([40, 41]))
    lakeward.json("audit", "sync", tmp_path / "lake")
    lakeward.acknowledge_all(*table.address)
    return table


def others(table):
    return [row for row in table.read() if row["email"] != ERASED]


def assert_gone(lakeward, folder, **search):
    assert traces(folder, lakeward.state, **search) == []
    assert lakeward.json("audit", "verify")["broken"] is None
    assert lakeward.json("erasures", folder)["erasures"][0]["state"] == "certified"


def places(plan):
    return {edit["subject"] for edit in plan["change"]["edits"]}


def test_the_rows_leave_every_file_and_all_others_stay(lakeward, table, tmp_path):
    expected = others(table)
    assert len(traces(tmp_path / "lake")) >= 4
    plan = table.plan(*AT_ONCE)
    assert {"live files", "files of the retained history"} <= places(plan)
    assert plan["rows"]["removed"] == 1

    job = lakeward.apply(plan)

    table.assert_rows(expected)
    assert_gone(lakeward, tmp_path / "lake")
    assert ITS_BEGINNING not in json.dumps(job)
    assert table.plan("check", "--deep")["problems"] == []
    assert lakeward.json("incidents", tmp_path / "lake")["incidents"] == []
    table.append(customers([50]))
    table.assert_rows(expected + customers([50]))


def test_rows_that_an_engine_deleted_earlier_go_with_its_predicate(lakeward, table, tmp_path):
    table.delete(WHERE_ERASED)
    table.compact()
    expected = table.read()
    table.plan("scan", "--where", WHERE_ERASED)

    lakeward.json(AT_ONCE[0], *table.address, *AT_ONCE[1:], "--apply", "--reason", f"asked for by {ERASED}")

    table.assert_rows(expected)
    assert_gone(lakeward, tmp_path / "lake")


def test_the_certificate_verifies_and_confirms_only_its_value(lakeward, table, tmp_path):
    job, file = lakeward.apply(table.plan(*AT_ONCE)), tmp_path / "certificate.json"
    lakeward.json("erasures", "--certificate", job["id"], "--output", file)
    key = lakeward.json("audit", "key")["public_key"]
    auditor = replace(lakeward, state=tmp_path / "elsewhere")

    verdict = auditor.json("audit", "verify", file, "--public-key", key, "--value", ERASED)

    assert (verdict["pinned"], verdict["is_about_values"], verdict["broken"]) == (True, True, None)
    statement = verdict["certificate"]
    assert hashlib.sha256(f"{statement['salt']}\n{ERASED}".encode()).hexdigest() in statement["digests"]
    assert "data files" in {each["kind"] for each in statement["searched"]}
    assert "old versions" in " ".join(statement["not_searched"])
    assert ITS_BEGINNING not in file.read_text()
    assert auditor.json("audit", "verify", file, "--value", "c1", exit_code=FAILED)["is_about_values"] is False
    auditor.json("audit", "verify", file, "--public-key", "ab" * 32, exit_code=FAILED)
    file.write_text(file.read_text().replace("engine test", "another test"))
    assert auditor.json("audit", "verify", file, exit_code=FAILED)["certificate"] is None


def test_the_files_outlive_the_rows_by_the_grace_period(lakeward, table, tmp_path):
    expected, lake = others(table), tmp_path / "lake"
    before = {file for file in lake.rglob("*") if file.is_file()}
    job = lakeward.apply(table.plan(*ERASE))

    table.assert_rows(expected)
    assert job["receipt"]["erase"]["files_go_ms"] - job["finished_ms"] == pytest.approx(86_400_000, abs=60_000)
    assert lakeward.json("erasures", lake, "--finish")["jobs"] == []
    assert [file for file in before if not file.exists()] == []
    assert traces(lakeward.state) == []
    assert (
        "no certificate" in lakeward.json("erasures", "--certificate", job["id"], exit_code=FAILED)["error"]["message"]
    )


@pytest.mark.parametrize("by", ["command", "server"])
def test_another_process_finishes_it_beside_later_commits(lakeward, table, tmp_path, by):
    expected, lake = others(table) + customers([50]), tmp_path / "lake"
    lakeward.apply(table.plan(*ERASE, "--grace", "1s"))
    table.append(customers([50]))
    time.sleep(1)

    if by == "command":
        assert [job["state"] for job in lakeward.json("erasures", lake, "--finish")["jobs"]] == ["done"]
    else:
        with served(lakeward, lake) as api:
            eventually(lambda: api.get("/erasures")["items"][0]["finishing_job"])
            [erasure] = api.get("/erasures")["items"]
            assert api.ended(erasure["finishing_job"])["error"] is None
            assert json.loads(api.get("/erasures/{job}/certificate", job=erasure["id"])) == erasure["certificate"]

    table.assert_rows(expected)
    assert_gone(lakeward, lake)


def test_rows_that_are_written_again_meanwhile_get_no_certificate_and_stay(lakeward, table, tmp_path):
    lakeward.apply(table.plan(*ERASE, "--grace", "1s"))
    table.append(JANE)
    expected = table.read()
    time.sleep(1)

    [erasure] = lakeward.json("erasures", tmp_path / "lake", "--finish", exit_code=FAILED)["erasures"]

    assert (erasure["state"], erasure["certificate"]) == ("incomplete", None)
    table.assert_rows(expected)
    lakeward.acknowledge_all(*table.address)
    lakeward.apply(table.plan(*AT_ONCE))
    assert_gone(lakeward, tmp_path / "lake")


@pytest.mark.parametrize("grace", ["0s", "1h"])
def test_nothing_brings_the_rows_back(lakeward, table, grace):
    before = table.head()
    deleting = table.delete(WHERE_ERASED)
    table.append(JANE)
    lakeward.acknowledge_all(*table.address)
    erasing = table.change(*ERASE, "--grace", grace)
    expected = table.read()

    for command in (["revert", deleting], ["revert", erasing], ["rollback", "--to", before]):
        result = lakeward.run(command[0], *table.address, *command[1:], *APPLY)
        assert result.returncode == REFUSED, result.stdout + result.stderr
    table.assert_rows(expected)


def test_a_legal_hold_refuses_it_also_during_the_grace_period(lakeward, table, tmp_path):
    table.change("hold", "case-17")
    assert "case-17" in table.refusal(*AT_ONCE)
    table.change("hold", "case-17", "--release")
    lakeward.apply(table.plan(*ERASE, "--grace", "1s"))
    table.change("hold", "case-18")
    held = traces(tmp_path / "lake")
    time.sleep(1)

    [erasure] = lakeward.json("erasures", tmp_path / "lake", "--finish", exit_code=FAILED)["erasures"]

    assert erasure["state"] == "waiting"
    assert "case-18" in erasure["problem"]
    assert traces(tmp_path / "lake") == held
    table.change("hold", "case-18", "--release")
    lakeward.json("erasures", tmp_path / "lake", "--finish")
    assert_gone(lakeward, tmp_path / "lake")


def test_it_does_not_end_the_way_back_from_an_open_incident(table):
    table.delete("id > 9")
    assert "suspicious change" in table.refusal(*AT_ONCE)


def test_orphans_with_the_rows_go_and_others_stay(lakeward, table, tmp_path):
    folder = table.table.folder
    parquet_file(folder / "left.parquet", JANE + customers([60]), CUSTOMERS)
    (folder / "export.csv").write_text(f"email\n{ERASED}\n")
    kept = parquet_file(folder / "other.parquet", customers([61]), CUSTOMERS)

    plan = table.plan(*AT_ONCE)
    assert "orphan files" in places(plan)
    lakeward.apply(plan)

    assert kept.exists()
    assert_gone(lakeward, tmp_path / "lake")


def test_a_table_without_the_rows_is_certified_and_not_changed(lakeward, table, tmp_path):
    files = set((tmp_path / "lake").rglob("*"))
    lakeward.apply(table.plan("erase", "--where", "email = 'nobody@example.com'", "--grace", "0s"))
    assert set((tmp_path / "lake").rglob("*")) == files
    assert_gone(lakeward, tmp_path / "lake", value="nobody@")


@pytest.mark.parametrize("where", ["true", "", f"mail = '{ERASED}'", f"id = '{ERASED}'", f"email = '{ERASED}"])
def test_a_slip_is_refused_and_its_value_is_not_kept(lakeward, table, where):
    head = table.head()
    result = lakeward.run("erase", *table.address, "--where", where, *APPLY)
    assert result.returncode in (USAGE, REFUSED), result.stderr
    assert table.head() == head
    assert traces(lakeward.state) == []


def test_tags_and_branches_survive_without_the_rows(lakeward, warehouse, version, tmp_path):
    writer = warehouse.create(CUSTOMERS, [("identity", "region", "region")], version=version)
    early = append(writer, customers(range(4)))
    with_jane = append(writer, JANE + customers(range(8, 12)))
    writer.manage_snapshots().create_tag(early, "early").create_tag(with_jane, "old-columns").commit()
    writer.manage_snapshots().create_branch(with_jane, "side").commit()
    writer.update_schema().delete_column("score").add_column("city", StringType()).commit()
    append(writer, customers([20], city="Oslo") + customers([21], email=ERASED), "side")
    append(writer, customers([30], city="Rome"))
    table = warehouse.table(lakeward)
    lakeward.acknowledge_all(*table.address)

    def by_ref():
        refs = writer.refresh().refs()
        scans = {name: writer.scan(snapshot_id=ref.snapshot_id) for name, ref in refs.items() if name != "side"}
        rows = {name: scan.to_arrow().to_pylist() for name, scan in scans.items()}
        return rows | {"side": lakeward.scan(*table.address, "--at", "side", "--columns", "id,email,city")}

    expected = {name: multiset(row for row in rows if row["email"] != ERASED) for name, rows in by_ref().items()}
    outcome = table.apply(*AT_ONCE)

    assert {name: multiset(rows) for name, rows in by_ref().items()} == expected
    assert {"tag old-columns", "branch side", "files of tags and branches"} <= places(outcome.plan)
    assert outcome.after.metadata.refs["early"]["snapshot-id"] == early
    [lost] = outcome.plan["change"]["commits"]
    gone = outcome.before.metadata.snapshots.keys() - outcome.after.metadata.snapshots.keys()
    assert {int(commit["id"]) for commit in lost["commits"]} == gone
    assert_gone(lakeward, warehouse.folder)


def test_a_quarantine_loses_the_files_with_the_rows_and_still_restores(lakeward, warehouse, tmp_path):
    append(warehouse.create(CUSTOMERS), customers(range(4)))
    table = warehouse.table(lakeward)
    parquet_file(table.folder / "data" / "left.parquet", JANE, CUSTOMERS)
    other = parquet_file(table.folder / "data" / "other.parquet", customers([61]), CUSTOMERS)
    backdate(table.folder, days=4)
    held = table.apply("orphans", "--quarantine", tmp_path / "held").job["receipt"]["files"]["quarantine"]

    assert "quarantined files" in places(table.apply(*AT_ONCE).plan)

    table.apply("quarantine", held, "--restore")
    assert other.exists()
    assert traces(tmp_path) == []


@pytest.mark.parametrize("kind", ["iceberg", "delta"])
@pytest.mark.parametrize(("column", "value", "sought"), [("email", ERASED, ITS_BEGINNING), ("id", 7, "id=7")])
def test_a_partition_named_by_the_value_goes_with_its_folder(lakeward, warehouse, kind, column, value, sought):
    loads = [customers(range(3)), JANE + customers([8]), customers([9])]
    if kind == "iceberg":
        writer = warehouse.create(CUSTOMERS, [("identity", column, column)], {"write.summary.partition-limit": 9})
        for rows in loads:
            append(writer, rows)
        address, read = warehouse.table(lakeward).address, lambda: writer.refresh().scan().to_arrow().to_pylist()
    else:
        folder = Writer(warehouse.folder / "d").create(*loads, schema=CUSTOMERS.as_arrow(), by=[column]).location
        address, read = [folder], lambda: read_deltalake(folder)
    lakeward.json("audit", "sync", warehouse.folder)
    lakeward.json("partitions", *address)
    assert traces(lakeward.state, value=sought)

    lakeward.json("erase", *address, "--where", f"{column} = {value!r}", "--grace", "0s", *APPLY)

    assert multiset(read()) == multiset(customers([0, 1, 2, 8, 9]))
    assert_gone(lakeward, warehouse.folder, value=sought)
    assert lakeward.json("audit", "verify")["redacted"] > 0
    assert lakeward.json("audit", "sync", warehouse.folder, "--rehash")["warnings"] == []
    lakeward.json("audit", "export", "--output", bundle := warehouse.folder / "bundle.json")
    lakeward.json("audit", "verify", bundle)
    assert sought not in bundle.read_text()


def test_a_deletion_vector_a_checkpoint_and_the_change_feed_hide_nothing(lakeward, tmp_path):
    table = editors.create("delta", lakeward, tmp_path / "lake", customers([1, 3]) + JANE + customers([9]))
    table.merge(customers([7], email=ERASED, visits=0))
    DeltaTable(tmp_path / "lake").create_checkpoint()
    [add] = table.writer.log.state().live.values()
    rows = pq.read_table(table.writer.log.path(add))["email"].to_pylist()
    table.writer.delete_by_vector(add["path"], [rows.index(ERASED)])
    lakeward.acknowledge_all(*table.address)

    plan = table.plan(*AT_ONCE)
    assert {"rows hidden by deletes", "change data files", "log entries, with their column bounds"} <= places(plan)
    lakeward.apply(plan)

    table.assert_rows(customers([1, 3, 9]))
    assert_gone(lakeward, tmp_path / "lake")


def test_no_snapshot_stays_that_older_engines_would_take_for_rolled_back(lakeward, warehouse):
    writer = warehouse.create(CUSTOMERS)
    for rows in (customers([1]), JANE + customers([8]), customers([9])):
        append(writer, rows)

    after = warehouse.table(lakeward).apply(*AT_ONCE).after

    assert len(after.metadata.snapshots) == 1
    assert multiset(writer.refresh().scan().to_arrow().to_pylist()) == multiset(customers([1, 8, 9]))


def test_a_staged_snapshot_is_not_lost(lakeward, warehouse):
    append(writer := warehouse.create(CUSTOMERS), JANE + customers([8]))
    staged = pa.Table.from_pylist(customers([50]), CUSTOMERS.as_arrow())
    writer.append(staged, branch=None, snapshot_properties={"wap.id": "w1"})
    table = warehouse.table(lakeward)

    assert "not yet published" in table.refusal(*AT_ONCE)
    table.apply("cherry-pick", "--wap-id", "w1")
    table.apply(*AT_ONCE)

    assert multiset(writer.refresh().scan().to_arrow().to_pylist()) == multiset(customers([8, 50]))


def test_a_column_that_once_had_the_name_is_pointed_out_and_can_be_searched(lakeward, warehouse):
    append(writer := warehouse.create(CUSTOMERS), JANE + customers([8]))
    dropped = f"email_dropped_{CUSTOMERS.find_field('email').field_id}"
    writer.update_schema().delete_column("email").commit()
    writer.update_schema().add_column("email", StringType()).commit()
    table = warehouse.table(lakeward)
    lakeward.acknowledge_all(*table.address)

    outcome = table.apply(*AT_ONCE)
    assert dropped in json.dumps(outcome.plan["warnings"])
    assert dropped in outcome.job["receipt"]["erase"]["certificate"]["statement"]

    both = table.apply("erase", "--where", f"{WHERE_ERASED} OR {dropped} = '{ERASED}'", "--grace", "0s")
    assert dropped not in json.dumps(both.plan["warnings"])
    assert_gone(lakeward, warehouse.folder)


def test_a_name_that_passes_to_another_column_meanwhile_gets_no_certificate(lakeward, warehouse):
    append(writer := warehouse.create(CUSTOMERS), JANE + customers([8]))
    warehouse.table(lakeward).apply(*ERASE, "--grace", "1s")
    writer.refresh().update_schema().rename_column("email", "address").commit()
    lake = (AT_ONCE[0], warehouse.folder, *AT_ONCE[1:], "--tables", "*")
    assert "name address" in lakeward.json(*lake, exit_code=REFUSED)["tables"][0]["refusal"]["message"]
    writer.update_schema().add_column("email", StringType()).commit()
    time.sleep(1)

    [erasure] = lakeward.json("erasures", "--finish", exit_code=FAILED)["erasures"]

    assert (erasure["state"], "name address" in erasure["problem"]) == ("incomplete", True)


def test_files_of_one_name_and_leftovers_in_the_log_are_told_apart(lakeward, tmp_path):
    folder = tmp_path / "lake"
    for part, rows in (("a", JANE + customers([8])), ("b", customers([9]))):
        (folder / f"p={part}").mkdir(parents=True)
        parquet_file(folder / f"p={part}" / "part-0.parquet", rows, CUSTOMERS)
    convert_to_deltalake(folder, partition_by=Schema([Field("p", "string")]), partition_strategy="hive")
    [first] = (folder / "_delta_log").glob("*.json")
    first.with_suffix(".json.tmp").write_text(ERASED)

    lakeward.json(AT_ONCE[0], folder, *AT_ONCE[1:], *APPLY)

    assert sorted(row["id"] for row in read_deltalake(folder)) == [8, 9]
    assert_gone(lakeward, folder)


def test_a_writer_that_began_in_the_grace_period_loses_no_rows(lakeward, tmp_path):
    folder, schema = tmp_path / "lake", CUSTOMERS.as_arrow()
    Writer(folder).create(JANE + customers([8]), schema=schema, by=["email"])
    lakeward.json(ERASE[0], folder, *ERASE[1:], "--grace", "3s", *APPLY)
    time.sleep(3)
    slow = DeltaTable(folder)
    for number in (10, 11):
        write_deltalake(folder, pa.Table.from_pylist(customers([number]), schema), mode="append")
    DeltaTable(folder).create_checkpoint()

    [erasure] = lakeward.json("erasures", "--finish", exit_code=FAILED)["erasures"]
    assert (erasure["state"], "writers that are running" in erasure["problem"]) == ("waiting", True)
    write_deltalake(slow, pa.Table.from_pylist(customers([12]), schema), mode="append")
    time.sleep(3)
    lakeward.json("erasures", "--finish")

    assert multiset(read_deltalake(folder)) == multiset(customers([8, 10, 11, 12]))
    assert_gone(lakeward, folder)


def test_a_later_condition_with_the_value_costs_no_versions(lakeward, tmp_path):
    table = editors.create("delta", lakeward, tmp_path / "lake", JANE + customers([8, 9]))
    erasing = table.change("erase", "--where", "id = 7", "--grace", "1s")
    table.delete("id > 7 AND id < 9")
    time.sleep(1)

    [erasure] = lakeward.json("erasures", "--finish")["erasures"]

    assert "1 commit since the erasure" in erasure["certificate"]["statement"]
    assert len(read_deltalake(tmp_path / "lake", int(erasing))) == 2


def test_a_copy_whose_log_has_a_gap_is_erased(lakeward, tmp_path):
    table, copy = editors.create("delta", lakeward, tmp_path / "lake", JANE + customers([8])), tmp_path / "copy"
    table.append(customers([9]))
    table.plan("copy", copy, *APPLY)
    table.delete(WHERE_ERASED)
    table.append(customers([10]))
    lakeward.acknowledge_all(*table.address)
    DeltaTable(tmp_path / "lake").create_checkpoint()
    table.plan("clean-log", "--older-than", "0s", "--force", *APPLY)
    table.plan("copy", copy, *APPLY)

    lakeward.json(AT_ONCE[0], copy, *AT_ONCE[1:], *APPLY)

    assert multiset(read_deltalake(copy)) == multiset(customers([8, 9, 10]))
    assert traces(copy) == []


def test_a_file_that_another_table_uses_refuses_it(lakeward, warehouse):
    writer = warehouse.create(CUSTOMERS)
    append(writer, JANE + customers([8]))
    warehouse.catalog.register_table("db.twin", writer.metadata_location)
    assert "twin" in warehouse.table(lakeward).refusal(*AT_ONCE)


def test_one_request_covers_every_table_with_the_column(lakeward, warehouse):
    append(first := warehouse.create(CUSTOMERS, name="first"), JANE + customers([8]))
    append(warehouse.create(CUSTOMERS, name="held"), JANE + customers([9]))
    append(warehouse.create(schema_of(id="long"), name="unrelated"), [{"id": 1}])
    delta = Writer(warehouse.folder / "delta").create(JANE + customers([10]), schema=CUSTOMERS.as_arrow()).location
    held = ("hold", *warehouse.table(lakeward, "held").address, "case-17")
    lakeward.json(*held, *APPLY)
    command = (AT_ONCE[0], warehouse.folder, *AT_ONCE[1:], "--tables", "*")

    plan = lakeward.json(*command, exit_code=REFUSED)
    assert [table["name"] for table in plan["without_columns"]] == ["unrelated"]
    lakeward.json(*command, "--plan", "0-abc", *APPLY, exit_code=REFUSED)
    partly = lakeward.json(*command, "--plan", plan["id"], *APPLY, exit_code=FAILED)
    refused = {each["table"]["name"]: bool(each["refusal"]) for each in partly["tables"]}
    assert refused == {"first": False, "held": True, "delta": False}
    lakeward.json(*held, "--release", *APPLY)
    lakeward.json(*command, *APPLY)

    assert first.refresh().scan().to_arrow().to_pylist() == customers([8])
    assert read_deltalake(delta) == customers([10])
    assert_gone(lakeward, warehouse.folder)


def test_an_approval_keeps_the_value_out_of_the_state_folder_and_the_log(
    lakeward, warehouse, tmp_path, capfd, monkeypatch
):
    monkeypatch.setenv("LAKEWARD_LOG", "debug")
    append(writer := warehouse.create(CUSTOMERS), JANE + customers([8]))
    config = sources(tmp_path, prod=warehouse.uri)
    config[1].write_text(config[1].read_text() + '[[approvals]]\non = "prod.db"\n')
    request = {"action": "erase", "filter": WHERE_ERASED, "grace_ms": 0}
    asked = {"table": "prod.db.t", "request": request}
    with served(lakeward, *config) as api:
        second = replace(api, token=lakeward.json("token", "issue", "second", "--grant", "operator,rows")["secret"])
        assert "second person" in api.ended(api.start("prod.db.t", **request))["error"]["message"]
        approval = api.post("/tables/{table}/approvals", **asked, confirmation={"reason": f"for {ERASED}"})["id"]
        assert traces(lakeward.state) == []
        assert second.get("/approvals/{id}", id=approval)["request"]["filter"] == WHERE_ERASED
        second.post("/approvals/{id}/decision", id=approval, verdict="approve", reason=f"{ERASED} asked")
        other = asked | {"request": request | {"filter": "email = 'c8'"}}
        for wanted, is_done in ((other, False), (asked, True)):
            job = api.post("/tables/{table}/jobs", **wanted, confirmation={"reason": "x", "approval": approval})["job"]
            assert (api.ended(job)["error"] is None) == is_done
        assert ITS_BEGINNING not in json.dumps(second.get("/approvals/{id}", id=approval))

    assert writer.refresh().scan().to_arrow().to_pylist() == customers([8])
    assert_gone(lakeward, warehouse.folder)
    assert json.loads((lakeward.state / "erasure-keys-1.json").read_text()) == {}
    assert ITS_BEGINNING not in capfd.readouterr().err


def test_a_backup_from_the_grace_period_cannot_give_the_value_away(lakeward, table, tmp_path):
    lakeward.apply(table.plan(*ERASE, "--grace", "1s"))
    (tmp_path / "backups").mkdir()
    lakeward.json("audit", "backup", backup := tmp_path / "backups" / "state.db")
    assert traces(backup.parent) == []
    shutil.rmtree(lakeward.state)
    lakeward.json("audit", "restore", backup)
    time.sleep(1)

    [erasure] = lakeward.json("erasures", tmp_path / "lake", "--finish", exit_code=FAILED)["erasures"]

    assert "Erase again" in erasure["problem"]
    lakeward.apply(table.plan(*AT_ONCE))
    assert_gone(lakeward, tmp_path / "lake")


@pytest.mark.parametrize("mishap", [None, "killed after its commit", "overtaken"])
def test_the_lost_snapshots_leave_no_file_behind(lakeward, warehouse, mishap):
    writer, expected = warehouse.create(CUSTOMERS), customers([*range(4), *range(8, 12), 20])
    for rows in (customers(range(4)), JANE + customers(range(8, 12)), customers([20])):
        append(writer, rows)
    table = warehouse.table(lakeward)
    lists, erase = set(table.folder.rglob("snap-*")), ("erase", *table.address, *AT_ONCE[1:], *APPLY)

    def rival():
        append(writer, customers([30]))
        expected.extend(customers([30]))
        lists.update(table.folder.rglob("snap-*"))

    if mishap == "overtaken":
        race(warehouse, table, rival, *AT_ONCE)
    elif mishap == "killed after its commit":
        kill_at_commit(warehouse, table, *erase, has_landed=True)
    else:
        lakeward.json(*erase)
    lakeward.json("erasures", "--finish")

    assert_gone(lakeward, warehouse.folder)
    assert len(lists) == (4 if mishap == "overtaken" else 3)
    assert not lists & set(table.folder.rglob("snap-*"))
    table.assert_rows(expected)


@pytest.mark.parametrize("has_landed", [False, True])
def test_a_second_step_that_is_killed_at_its_own_commit_is_finished_later(lakeward, warehouse, has_landed):
    """Commits in the grace period leave metadata files that name her partition, and that the short log forgets."""
    properties = {"write.summary.partition-limit": 9, "write.metadata.previous-versions-max": 1}
    writer = warehouse.create(CUSTOMERS, [("identity", "email", "email")], properties)
    for rows in (customers(range(3)), JANE + customers([8])):
        append(writer, rows)
    table = warehouse.table(lakeward)
    lakeward.json("erase", *table.address, "--where", WHERE_ERASED, "--grace", "2s", *APPLY)
    for number in (9, 10):
        append(writer.refresh(), customers([number]))
    time.sleep(2)

    kill_at_commit(warehouse, table, "erasures", "--finish", has_landed=has_landed)
    lakeward.json("erasures", "--finish")

    assert_gone(lakeward, warehouse.folder)
    table.assert_rows(customers([0, 1, 2, 8, 9, 10]))

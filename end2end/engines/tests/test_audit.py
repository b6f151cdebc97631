"""The ledger from the command line: what it sees of other writers, its evidence, and its upkeep."""

import csv
import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import requests

from harness.api import served
from harness.cli import APPLY, FAILED, REFUSED
from harness.evidence import entry_hash, is_signed, observed, records, statement
from harness.samples import EVENTS, events
from harness.warehouse import append


@pytest.fixture
def writer(warehouse):
    writer = warehouse.create(EVENTS)
    for commit in range(3):
        append(writer, events([commit]))
    return writer


@pytest.fixture
def table(lakeward, warehouse, writer):
    lakeward.json("audit", "sync", warehouse.uri)
    return warehouse.table(lakeward)


@pytest.fixture
def key(lakeward, table):
    return lakeward.json("audit", "key")["public_key"]


def export(table, file):
    table.lakeward.json("audit", "export", *table.address, "--output", file)
    return file


def log(lakeward):
    return lakeward.json("audit", "log")["entries"]


def database(lakeward):
    return closing(sqlite3.connect(lakeward.state / "state.db", isolation_level=None))


def test_another_tools_rollback_is_observed(lakeward, warehouse, table, writer):
    first, _, third = table.metadata().ancestors()
    writer.manage_snapshots().rollback_to_snapshot(first).commit()
    # By the next look, main has moved on.
    fourth = append(writer, events([3]))

    assert lakeward.json("audit", "sync", warehouse.uri)["entries"] == 2
    [move] = observed(log(lakeward), "ref")
    assert (move["name"], move["from"], move["to"], move["backwards"]) == ("main", str(third), str(first), True)
    line = lakeward.json("audit", "lineage", *table.address, "--commit", fourth)["commit"]
    assert [past["id"] for past in line["ancestors"]] == [str(first)]
    assert lakeward.json("audit", "sync", warehouse.uri)["entries"] == 0


def test_an_export_opens_with_the_versions_that_were_missed(table, writer, tmp_path):
    append(writer, events([3]))
    missed = table.pointer()
    append(writer, events([4]))
    missed.unlink()

    rows = list(csv.reader(export(table, tmp_path / "evidence.csv").read_text().splitlines()))
    opening = rows[: [row[0] for row in rows].index("Entry")]
    assert [label for label, _ in opening] == ["# Covers", "# Period", "# Exported", "# Entries", "# Proof", "# Gap"]
    assert [row[6] for row in rows[len(opening) + 1 :] if row[6]] == [
        f"id {each}" for each in table.metadata().ancestors()
    ]


def test_a_bundle_holds_for_openssl_and_names_the_files_that_were_written(table, key, tmp_path):
    bundle = export(table, tmp_path / "bundle.json")
    entries = records(bundle, key)
    assert [int(commit["id"]) for commit in observed(entries, "commit")] == table.metadata().ancestors()
    assert {line for entry in entries for line in entry["files"]} == {
        f"+{file['file_path']}" for file in table.metadata().data_files(None)
    }
    signed = json.loads(bundle.read_text())
    assert not is_signed(f"{signed['format']}\n{signed['statement']} ", signed["signature"], key)


def test_a_bundle_is_verified_without_a_ledger(lakeward, table, key, tmp_path):
    bundle, offline = export(table, tmp_path / "bundle.json"), replace(lakeward, state=tmp_path / "none")
    assert offline.json("audit", "verify", bundle, "--public-key", key)["pinned"]
    bundle.write_text(bundle.read_text().replace("1 row added", "2 rows added", 1))
    first_commit = next(entry["sequence"] for entry in log(lakeward) if observed([entry], "commit"))
    assert offline.json("audit", "verify", bundle, exit_code=FAILED)["broken"] == f"Entry {first_commit} was altered."
    assert not offline.state.exists()


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("UPDATE ledger SET record = json_set(record, '$.summary', 'x') WHERE sequence = 3", "Entry 3 was altered"),
        ("DELETE FROM ledger WHERE sequence = 3", "Entry 3 is missing"),
        (
            "UPDATE ledger SET sequence = -sequence WHERE sequence IN (3, 4);"
            "UPDATE ledger SET sequence = 7 + sequence WHERE sequence < 0",
            "Entry 3 does not follow",
        ),
        ("DELETE FROM ledger WHERE sequence >= 3", "Entry 3 is missing: the checkpoint"),
    ],
    ids=["edited", "removed", "reordered", "truncated"],
)
def test_verifying_names_the_first_bad_entry(lakeward, key, tmp_path, script, verdict):
    lakeward.json("audit", "checkpoint", tmp_path / "kept")
    verify = ("audit", "verify", "--checkpoints", tmp_path / "kept", "--public-key", key)
    assert lakeward.json(*verify)["broken"] is None
    with database(lakeward) as db:
        db.executescript(script)
    assert lakeward.json(*verify, exit_code=FAILED)["broken"].startswith(verdict)
    lakeward.json("audit", "checkpoint", tmp_path / "kept", exit_code=FAILED)


def test_only_a_checkpoint_shows_a_chain_that_was_rebuilt(lakeward, key, tmp_path):
    lakeward.json("audit", "checkpoint", tmp_path / "kept")
    [checkpoint] = (tmp_path / "kept").iterdir()
    assert statement(checkpoint, key)["hash"] == log(lakeward)[-1]["hash"]
    with database(lakeward) as db:
        previous = "0" * 64
        for sequence, record in db.execute("SELECT sequence, record FROM ledger ORDER BY sequence").fetchall():
            forged = record.replace("1 row added", "2 rows added")
            row = (previous, previous := entry_hash(previous, forged), forged, sequence)
            db.execute("UPDATE ledger SET previous_hash = ?, hash = ?, record = ? WHERE sequence = ?", row)
        db.execute("DELETE FROM ledger_index")

    assert lakeward.json("audit", "verify")["head"] == previous
    assert (
        "was rebuilt"
        in lakeward.json("audit", "verify", "--checkpoints", tmp_path / "kept", exit_code=FAILED)["broken"]
    )


def test_the_api_and_the_page_step_through_every_entry_once(lakeward, warehouse, writer, table):
    for commit in range(3, 55):
        append(writer, events([commit]))
    lakeward.json("audit", "sync", warehouse.uri)
    with served(lakeward, warehouse.uri, "--watch-every", "0s") as api:
        slices = [api.get("/ledger/entries", size=7)]
        while slices[-1]["older"]:
            slices.append(api.get("/ledger/entries", size=7, before=slices[-1]["older"]))
        numbers = [each["sequence"] for each in reversed(log(lakeward))]
        assert [each["sequence"] for one in slices for each in one["entries"]] == numbers

        def page(query):
            text = requests.get(f"{api.origin}/audit?{query}", headers={"Authorization": f"Bearer {api.token}"}).text
            return [int(each) for each in re.findall(r'title="Hash [^>]*>(?:<[^>]*>)*(\d+)', text)], text

        newest, text = page("")
        [older] = re.findall(r'href="/audit\?(before=\d+)"', text)
        assert newest + page(older)[0] == newest + page("page=2")[0] == numbers


def test_sealing_loses_no_entry(lakeward, table, key, tmp_path):
    table.roll_back(table.metadata().ancestors()[1])
    before = records(export(table, tmp_path / "before.json"), key)
    count = len(log(lakeward))

    [segment] = lakeward.json("audit", "seal", tmp_path / "sealed", "--older-than", "0s")["segments"]
    [file] = (tmp_path / "sealed").iterdir()
    assert (segment["first"], segment["last"]) == (1, count)
    assert [entry["sequence"] for entry in records(file, key)] == list(range(1, count + 1))
    assert [entry["action"] for entry in log(lakeward)] == ["rollback", "seal"]
    *after, last = records(export(table, tmp_path / "after.json"), key)
    assert (after, last["action"]) == (before, "export")

    file.unlink()
    assert lakeward.json("audit", "verify", exit_code=FAILED)["broken"].startswith("Entry 1 cannot be checked")


def test_a_restored_backup_goes_on_where_it_was_taken(lakeward, warehouse, table, writer, tmp_path):
    lakeward.json("audit", "seal", tmp_path / "sealed", "--older-than", "0s")
    table.json("tag", "kept", *APPLY)
    before, backup = log(lakeward), tmp_path / "backup.db"
    lakeward.json("audit", "backup", backup)
    assert backup.stat().st_mode & 0o077 == 0
    lakeward.json("audit", "backup", backup, exit_code=REFUSED)
    lakeward.json("audit", "restore", backup, exit_code=REFUSED)

    restored = replace(lakeward, state=tmp_path / "restored")
    restored.json("audit", "restore", backup)
    assert log(restored)[:-1] == before
    head = append(writer, events([3]))
    restored.json("audit", "sync", warehouse.uri)
    assert [commit["id"] for commit in observed(log(restored), "commit")] == [str(head)]
    assert restored.json("audit", "verify")["broken"] is None


def test_a_backup_of_a_broken_chain_fails_and_is_not_restored(lakeward, table, tmp_path):
    with database(lakeward) as db:
        db.execute("DELETE FROM ledger WHERE sequence = 3")
    assert lakeward.json("audit", "backup", tmp_path / "backup.db", exit_code=FAILED)["broken"] == "Entry 3 is missing."
    restored = replace(lakeward, state=tmp_path / "restored")
    restored.json("audit", "restore", tmp_path / "backup.db", exit_code=REFUSED)
    assert not (restored.state / "state.db").exists()


def test_a_rotated_key_is_vouched_for_by_the_old_one(lakeward, table, key, tmp_path):
    earlier = export(table, tmp_path / "earlier.json")
    new = lakeward.json("audit", "key", "--rotate")["public_key"]
    named, replaced, signature = re.findall("[0-9a-f]{64,}", log(lakeward)[-1]["summary"])
    assert (named, replaced) == (new, key)
    assert is_signed(f"lakeward-key\n{new}", signature, key)

    later = export(table, tmp_path / "later.json")
    assert records(later, new)[:-1] == records(earlier, key)
    lakeward.json("audit", "verify", later, "--public-key", key, exit_code=FAILED)
    assert lakeward.json("audit", "verify", earlier, "--public-key", key, "--public-key", new)["pinned"]


def test_an_approval_is_asked_given_and_used_once(lakeward, warehouse, table, writer, tmp_path, monkeypatch):
    config = tmp_path / "lakeward.toml"
    config.write_text(f'[sources.prod]\nuri = "{warehouse.uri}"\n[[approvals]]\non = "prod.db"\n')
    monkeypatch.setenv("LAKEWARD_CONFIG", str(config))
    rollback = ("rollback", "--to", table.metadata().ancestors()[0])
    assert "second person" in table.refusal(*rollback)
    assert f"--config {config}" in table.json(*rollback)["command"]
    with served(lakeward) as api:

        def remote(name, *arguments, exit_code=0):
            monkeypatch.setenv("LAKEWARD_TOKEN", lakeward.json("token", "issue", name, "--grant", "operator")["secret"])
            return lakeward.json("--server", api.origin, *arguments, exit_code=exit_code)

        asking = ("rollback", "prod.db.t", *rollback[1:], "--ask", "--greatest-loss", 3, "--reason", "a bad load")
        approval = remote("author", *asking)["id"]
        remote("author", "approvals", "approve", approval, "--reason", "mine", exit_code=REFUSED)
        remote("approver", "approvals", "approve", approval, "--reason", "seen")
    assert f"rollback --to {rollback[-1]}" in lakeward.run("approvals", "show", approval).stdout
    append(writer, events([3]))
    table.json(*rollback, "--approval", approval, *APPLY)
    table.assert_rows(events([0]))
    append(writer, events([4]))
    assert "it is used" in table.refusal(*rollback, "--approval", approval)

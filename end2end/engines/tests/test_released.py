"""What the release 0.1 stored opens whole, verifies, and can be used. See released/README.md."""

import fcntl
import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from harness.api import served
from harness.cli import APPLY, REFUSED, Lakeward
from harness.delta.writer import Writer
from harness.evidence import observed, records
from harness.samples import events
from harness.warehouse import Warehouse, append

HOME = Path("/tmp/lakeward-0.1")
ORDERS, DRAFTS, PAYMENTS = "prod.sales.orders", "prod.sales.drafts", "lake.sales.payments"


@pytest.fixture
def stated(monkeypatch):
    """Unpacks the archive, and gives what the release said of it."""
    monkeypatch.setenv("LAKEWARD_CONFIG", str(HOME / "lakeward.toml"))
    monkeypatch.setenv("USER", "author")
    with HOME.with_name(f"{HOME.name}.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        shutil.rmtree(HOME, ignore_errors=True)
        with tarfile.open(Path(__file__).parents[1] / "released" / f"{HOME.name}.tar.gz") as archive:
            # Python has such filters from 3.11.4.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(HOME.parent)
        yield json.loads((HOME / "stated.json").read_text())
        shutil.rmtree(HOME)


@pytest.fixture
def lakeward(binary, stated):
    return Lakeward(binary, HOME / "state")


def stop_ageing():
    """Tokens and approvals would otherwise have expired since they were stored."""
    with closing(sqlite3.connect(HOME / "state" / "state.db", isolation_level=None)) as db:
        for table, column in (("tokens", "token"), ("approvals", "approval")):
            db.execute(f"UPDATE {table} SET {column} = json_set({column}, '$.expires_ms', 4102444800000)")


def assert_holds(now, then, path):
    """Later releases add fields, and links are no part of what is stored."""
    if isinstance(then, dict):
        for key in then.keys() - {"table_id", "expires_ms", "next_run_ms"}:
            assert_holds(now[key], then[key], f"{path}.{key}")
    elif isinstance(then, list):
        for position, (one, other) in enumerate(zip(now, then, strict=True)):
            assert_holds(one, other, f"{path}[{position}]")
    else:
        assert now == then, path


def test_everything_that_it_listed_is_listed_still(lakeward, stated):
    stop_ageing()
    for command, answer in stated["answers"].items():
        assert_holds(lakeward.json(*command.split()), answer, command)


def test_its_chain_checkpoint_segment_and_bundle_verify_and_its_key_signs(lakeward, stated, tmp_path):
    pinned = ("--public-key", key := stated["answers"]["audit key"]["public_key"])
    for file in (HOME / "bundle.json", *(HOME / "sealed").iterdir()):
        assert lakeward.json("audit", "verify", file, *pinned)["pinned"]
    lakeward.json("audit", "export", ORDERS, "--output", tmp_path / "now.json")
    then = records(HOME / "bundle.json", key)
    assert records(tmp_path / "now.json", key)[: len(then)] == then

    lakeward.json("audit", "checkpoint", HOME / "checkpoints")
    verified = lakeward.json("audit", "verify", "--checkpoints", HOME / "checkpoints", *pinned)
    assert verified["entries"] > stated["answers"]["audit verify"]["entries"]


def test_its_tables_are_watched_from_where_it_stopped(lakeward):
    assert lakeward.json("audit", "sync", "--rehash") == {"tables": 2, "entries": 0, "warnings": [], "problems": []}
    known = len(lakeward.json("audit", "log")["entries"])
    catalog = Warehouse(HOME / "warehouse").catalog
    snapshot = append(catalog.load_table("sales.orders"), events([7]))
    version = Writer(HOME / "lake" / "sales" / "payments").append(events([7]))
    catalog.rename_table("sales.orders", "db.orders")

    assert lakeward.json("audit", "sync")["entries"] == 3
    new = lakeward.json("audit", "log")["entries"][known:]
    assert {commit["id"] for commit in observed(new, "commit")} == {str(snapshot), str(version)}
    assert [rename["from"]["name"] for rename in observed(new, "renamed")] == ["sales.orders"]
    assert lakeward.json("audit", "lineage", PAYMENTS, "--commit", 0)["commit"]["added_files"]


def test_its_token_reads_its_namespace_with_the_table_that_was_dropped(lakeward, stated):
    stop_ageing()
    with served(lakeward) as admin:
        replace(admin, token=stated["revoked"]).get("/ledger", 401)
        auditor = replace(admin, token=stated["secret"])
        entries = auditor.get("/ledger")["entries"]["items"]
        assert {entry["table_name"] for entry in entries} == {ORDERS, DRAFTS}
        assert {each["id"] for each in auditor.get("/approvals")["items"]} > set(stated["approvals"].values())
        assert "1 row added" in auditor.get("/ledger/evidence", table=DRAFTS, format="csv")["content"]


def test_its_approval_acknowledgement_hold_pause_and_quarantine_are_in_force(lakeward, stated):
    stop_ageing()
    asked = stated["approvals"]
    lakeward.json("tag", ORDERS, "waiting", "--approval", asked["waiting"], *APPLY, exit_code=REFUSED)
    lakeward.json("tag", ORDERS, "approved", "--approval", asked["approved"], *APPLY)
    assert "a planned purge" in json.dumps(lakeward.json("history", ORDERS))
    assert "case-17" in lakeward.json("vacuum", PAYMENTS, exit_code=REFUSED)["error"]["message"]
    lakeward.json("policies", "resume", "lake.sales")
    assert lakeward.json("policies", "list")["pauses"] == []

    [quarantine] = (HOME / "quarantine").iterdir()
    lakeward.json("quarantine", ORDERS, quarantine, "--restore", *APPLY)
    assert (HOME / "warehouse" / "sales" / "orders" / "data" / "stray.txt").read_text() == "left behind\n"

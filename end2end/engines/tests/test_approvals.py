"""An approval takes two people, binds every process and its content, and does not outlive a restore."""

import os
import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from harness.api import served
from harness.cli import APPLY, REFUSED, USAGE, Lakeward
from harness.samples import events
from harness.warehouse import append

NAME = "prod.db.t"
DAY_MS = 86_400_000


@pytest.fixture
def config(warehouse, tmp_path):
    file = tmp_path / "lakeward.toml"
    file.write_text(f'[sources.prod]\nuri = "{warehouse.uri}"\n[[approvals]]\non = "prod.db"\n')
    return file


@pytest.fixture
def api(lakeward, table, config, tmp_path):
    (tmp_path / "in").mkdir()
    with served(lakeward, "--config", config, "--allow-folder", tmp_path) as api:
        yield api


@pytest.fixture
def person(lakeward, api):
    """Somebody whose token comes from the command line."""
    return lambda name, grants="operator", *options: replace(
        api, token=lakeward.json("token", "issue", name, "--grant", grants, *options)["secret"]
    )


def issued_by(admin, name, *grants):
    return replace(admin, token=admin.post("/tokens", name=name, grants=grants, life_ms=DAY_MS)["secret"])


def ask(author, request):
    return author.post("/tables/{table}/approvals", table=NAME, request=request, confirmation={"reason": "test"})["id"]


def decide(who, approval, status=200, verdict="approve"):
    return who.post("/approvals/{id}/decision", status, id=approval, verdict=verdict, reason=verdict)


def refusal(author, request, approval):
    """Empty if the change went through."""
    confirmation = {"reason": "test", "approval": approval}
    job = author.post("/tables/{table}/jobs", table=NAME, request=request, confirmation=confirmation)["job"]
    return (author.ended(job)["error"] or {"message": ""})["message"]


def rollback(table):
    return {"action": "rollback", "to": str(table.metadata().ancestors()[0])}


def test_the_tokens_that_somebody_issues_count_as_that_person(table, person):
    ann = person("ann", "admin")
    deputy, sibling = issued_by(ann, "deputy", "admin"), issued_by(ann, "sibling", "operator")
    grandchild = issued_by(deputy, "grandchild", "operator")
    for author, other in [
        (ann, grandchild),
        (grandchild, ann),
        (grandchild, sibling),
        (ann, person("Ann@example.com")),
    ]:
        approval = ask(author, rollback(table))
        assert other.get("/approvals/{id}", id=approval)["not_for_you"]
        assert "second person" in decide(other, approval, 403)["message"]
    approval = ask(grandchild, rollback(table))
    decide(person("bob"), approval)
    assert refusal(grandchild, rollback(table), approval) == ""
    table.assert_rows(events([0]))


def test_another_login_name_or_a_token_of_its_own_gives_a_command_no_second_person(
    lakeward, table, config, person, monkeypatch
):
    monkeypatch.setenv("USER", "ann")
    target = rollback(table)["to"]
    approval = lakeward.json("--config", config, "rollback", NAME, "--to", target, "--ask", "--reason", "test")["id"]
    monkeypatch.setenv("USER", "bob")
    error = lakeward.json("approvals", "approve", approval, "--reason", "mine", exit_code=REFUSED)["error"]
    assert "same account" in error["message"]
    decide(person("carl"), approval, 403)


def test_nobody_grants_what_they_lack_and_a_revocation_reaches_what_was_granted(person):
    ann = person("ann", "admin,rows@prod.db", "--expires-after", "1h")
    [own] = [token for token in ann.get("/tokens") if token["name"] == "ann"]
    assert "lack" in ann.post("/tokens", 403, name="x", grants=["viewer", "rows"], life_ms=1000)["message"]
    child = issued_by(ann, "child", "admin", "rows@prod.db")
    grandchild = issued_by(child, "grandchild", "viewer")
    assert ann.get("/tokens")[0]["expires_ms"] == own["expires_ms"]
    grandchild.get("/tables")
    ann.post("/tokens/revoke", id=own["id"])
    for revoked in (ann, child, grandchild):
        revoked.get("/tables", 401)


def test_a_scope_that_covers_nothing_is_refused(lakeward, api):
    for scope in ["all", "prod.bd", "db", NAME]:
        error = api.post("/tokens", 400, name="x", grants=[f"viewer@{scope}"], life_ms=1000)
        assert f"No table lies in {scope}" in error["message"]
    lakeward.json("token", "issue", "x", "--grant", "viewer@all", exit_code=USAGE)


def test_a_rule_binds_commands_without_its_file_until_the_file_drops_it(lakeward, warehouse, table, config, tmp_path):
    with served(lakeward, "--config", config):
        pass
    (tmp_path / "link").symlink_to(warehouse.folder)
    (tmp_path / "other.toml").write_text(f'[sources.mine]\nuri = "{warehouse.folder}"\n')
    with served(lakeward, warehouse.uri):
        pass
    for name in [
        ["db.t", "--catalog", warehouse.uri],
        ["db.t", "--catalog", f"sqlite:///{tmp_path / 'link' / warehouse.database.name}"],
        ["mine.db.t", "--config", tmp_path / "other.toml"],
    ]:
        error = lakeward.json("tag", name[0], "x", *name[1:], *APPLY, exit_code=REFUSED)["error"]
        assert f"A rule in {config} covers every change on prod.db" in error["message"]

    for row in range(2):
        write_deltalake(tmp_path / "scratch", pa.table({"id": [row]}), mode="append")
    lakeward.json("rollback", tmp_path / "scratch", "--to", 0, *APPLY)
    config.write_text(f'[sources.prod]\nuri = "{warehouse.uri}"\n')
    with served(lakeward, "--config", config):
        pass
    lakeward.json("tag", "db.t", "x", "--catalog", warehouse.uri, *APPLY)
    assert "no longer asks for any approval" in lakeward.run("audit", "log").stdout


def test_a_rule_covers_a_delta_table_by_its_log_folder(lakeward, tmp_path):
    folder, config = tmp_path / "lake/db/d", tmp_path / "lakeward.toml"
    for row in range(2):
        write_deltalake(folder, pa.table({"id": [row]}), mode="append")
    config.write_text(f'[sources.prod]\nuri = "{tmp_path / "lake"}"\n[[approvals]]\non = "prod.db.d"\n')
    for name in (["prod.db.d", "--config", config], [folder / "_delta_log"]):
        lakeward.json("rollback", *name, "--to", 0, *APPLY, exit_code=REFUSED)
    assert DeltaTable(folder).version() == 1


def test_an_approval_binds_the_bytes_of_a_load(warehouse, table, person, tmp_path):
    file, schema = tmp_path / "in/rows.parquet", warehouse.catalog.load_table("db.t").schema().as_arrow()

    def write(commit):
        """Every version has the same size and time."""
        pq.write_table(pa.Table.from_pylist(events([commit]), schema), file, compression="none")
        os.utime(file, (1, 1))

    ann, bob, load = person("ann"), person("bob"), {"action": "append", "files": [str(file)]}
    write(4)
    approval = ask(ann, load)
    write(6)
    assert "has changed" in decide(bob, approval, 409)["message"]
    write(4)
    decide(bob, approval)
    write(6)
    assert "has changed" in refusal(ann, load, approval)
    write(4)
    assert refusal(ann, load, approval) == ""
    table.assert_rows(events([0, 1, 4]))


def test_an_approval_binds_the_column_and_the_commits_that_were_meant(warehouse, table, person):
    ann, bob, writer = person("ann"), person("bob"), warehouse.catalog.load_table("db.t")
    requests = [{"action": "evolve", "changes": ["DROP COLUMN note"]}, rollback(table), {"action": "tag", "name": "x"}]
    approvals = [decide(bob, ask(ann, request))["id"] for request in requests]
    writer.manage_snapshots().rollback_to_snapshot(int(rollback(table)["to"])).commit()
    append(writer, events([2]))
    kind = writer.schema().find_type("note")
    writer.update_schema().rename_column("note", "old").commit()
    writer.update_schema().add_column("note", kind).commit()
    causes = ["change something else", "other commits or files", "change something else"]
    for request, approval, cause in zip(requests, approvals, causes, strict=True):
        assert cause in refusal(ann, request, approval)


def test_a_withdrawn_approval_keeps_its_second_person_and_a_revoked_one_is_void(api, table, person):
    ann, bob = person("ann"), person("bob")
    first, second = (decide(bob, ask(ann, rollback(table)))["id"] for _ in range(2))
    withdrawn = decide(ann, first, verdict="reject")
    names = [withdrawn[part]["by"]["name"] for part in ("decision", "withdrawal")]
    assert (withdrawn["state"], names) == ("withdrawn", ["bob", "ann"])
    assert "it is withdrawn" in refusal(ann, rollback(table), first)
    api.post("/tokens/revoke", id=bob.token)
    assert "token of bob has been revoked" in refusal(ann, rollback(table), second)


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_backup_brings_back_no_token_and_no_approval(binary, lakeward, table, config, person, tmp_path, by_hand):
    ann, bob = person("ann"), person("bob")
    approval = decide(bob, ask(ann, rollback(table)))["id"]
    lakeward.json("audit", "backup", tmp_path / "backup.db")
    assert ann.get("/approvals/{id}", id=approval)["state"] == "approved"

    restored = Lakeward(binary, tmp_path / "restored")
    if by_hand:
        restored.state.mkdir()
        shutil.copy(tmp_path / "backup.db", restored.state / "state.db")
    else:
        restored.json("audit", "restore", tmp_path / "backup.db")
    with served(restored, "--config", config) as api:
        replace(api, token=ann.token).get("/tables", 401)
        assert "it is expired" in refusal(api, rollback(table), approval)
        assert api.get("/ledger/verification")["broken"] is None

"""Bad input and damaged tables: each gets its exit code and a message that names the cause."""

import json
import subprocess

import pytest

from harness.cli import APPLY, FAILED, USAGE
from harness.samples import EVENTS, events
from harness.warehouse import append


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["rollback", "--to", "12345"], "12345"),
        (["rollback", "--to", "no-such-tag"], "no-such-tag"),
        (["rollback", "--to", "2001-01-01"], "2001"),
        (["rollback", "--undo", "abc123"], "abc123"),
        (["expire", "--older-than", "6M"], "6M"),
        (["expire", "--older-than", "0s", "--retain-last", "0"], "retain"),
        (["expire", "--snapshot-id", "12345"], "12345"),
        (["compact", "--target-size", "1,5GB"], "1,5GB"),
        (["compact", "--target-size", "0"], "target"),
        (["compact", "--rewrite-all", "--partition", "region=mars"], "region=mars"),
        (["compact", "--rewrite-all", "--plan", "0000"], "plan"),
        (["compact", "--rewrite-all", "--where", "regoin = 'eu'"], "regoin"),
        (["compact", "--rewrite-all", "--branch", "no-such-branch"], "no-such-branch"),
        (["compact", "--rewrite-all", "--sort", "regoin"], "regoin"),
        (["compact", "--rewrite-all", "--sort", "zorder(id, regoin)"], "regoin"),
        (["compact", "--rewrite-all", "--sort", "table"], "order"),
        (["compact", "--delete-ratio-threshold", "1.5"], "ratio"),
        (["compact", "--delete-file-threshold", "0"], "threshold"),
        (["compact", "--rewrite-all", "--max-commits", "2"], "--partial-progress"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_options_change_nothing(lakeward, table, arguments, named):
    command, *options = arguments
    before = table.files()
    result = lakeward.run(command, *table.address, *options, *APPLY)
    assert result.returncode != 0
    assert named.lower() in (result.stdout + result.stderr).lower()
    assert table.files() == before


@pytest.mark.parametrize(
    ("arguments", "exit_code", "named"),
    [
        (["scan", "--where", "regoin = 'eu'"], USAGE, "regoin"),
        (["scan", "--where", "id = 'one'"], USAGE, "'one'"),
        (["scan", "--where", "id = 1.5"], USAGE, "1.5"),
        (["scan", "--where", "region = eu"], USAGE, "'eu'"),
        (["scan", "--where", "region = NULL"], USAGE, "IS NULL"),
        (["scan", "--where", "id = 1 AND"], USAGE, "filter"),
        (["scan", "--where", "id = 1 note"], USAGE, "note"),
        (["scan", "--where", "lower(region) = 'eu'"], USAGE, "lower"),
        (["scan", "--columns", "id,regoin"], USAGE, "regoin"),
        (["scan", "--columns", "_row_id"], USAGE, "_row_id"),
        (["scan", "--count", "--explain"], USAGE, "--explain"),
        (["scan", "--count", "--limit", "1"], USAGE, "--limit"),
        (["scan", "--offset", "1", "--output", "rows.csv"], USAGE, "--offset"),
        (["scan", "--output", "rows.xlsx"], USAGE, "xlsx"),
        (["scan", "--output", "no/such/rows.csv"], FAILED, "no/such/rows.csv"),
        (["scan", "--at", "no-such-tag"], FAILED, "no-such-tag"),
        (["diff", "12345"], FAILED, "12345"),
        (["diff", "main", "--where", "regoin = 'eu'"], USAGE, "regoin"),
        (["find"], USAGE, "--where"),
        (["find", "--where", "regoin = 'eu'"], USAGE, "regoin"),
        (["find", "--where", "id = 1", "--from", "12345"], FAILED, "12345"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_bad_query_prints_no_rows(lakeward, table, tmp_path, monkeypatch, arguments, exit_code, named):
    monkeypatch.chdir(tmp_path)
    command, *options = arguments
    result = lakeward.run(command, *table.address, *options)
    assert (result.returncode, result.stdout) == (exit_code, ""), result.stderr
    assert named in result.stderr


def test_rows_cannot_send_control_characters_to_the_terminal(lakeward, warehouse):
    append(warehouse.create(EVENTS), events([1], "\x1b[2Jone\ntwo\rthree"))
    table = warehouse.table(lakeward)
    for command, *options in (["scan"], ["diff", "main"]):
        printed = lakeward.run(command, *table.address, *options).stdout
        [line] = [line for line in printed.splitlines() if "one" in line]
        assert ("three" in line, line.isprintable()) == (True, True)


@pytest.mark.parametrize("reason", [[], ["--reason", "  "]], ids=["absent", "blank"])
def test_a_change_needs_a_reason(lakeward, table, reason):
    before = table.files()
    result = lakeward.run("compact", *table.address, "--rewrite-all", "--apply", *reason)
    assert (result.returncode, "reason" in result.stderr) == (USAGE, True)
    assert table.files() == before


def test_a_catalogs_table_is_read_only_by_its_folder(table):
    table.address = [table.folder]
    assert table.json("show")["rows"] == 2
    assert "--catalog" in table.refusal("compact", "--rewrite-all")
    assert "--catalog" in table.refusal("compact", "--rewrite-all", "--moved")


def test_a_mistyped_catalog_is_not_created(lakeward, tmp_path):
    error = lakeward.json("tables", f"sqlite:///{tmp_path}/typo.db", exit_code=FAILED)["error"]
    assert "typo.db" in error["message"]
    assert not (tmp_path / "typo.db").exists()


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'{"format-version": 2}', b"\x1f\x8b\x08"], ids=repr)
def test_a_broken_table_is_named_and_does_not_spoil_the_list(lakeward, warehouse, table, content):
    warehouse.create(EVENTS, name="healthy")
    table.pointer().write_bytes(content)
    assert table.pointer().name in table.json("show", exit_code=FAILED)["error"]["message"]
    rows = {row["table"]["name"]: row for row in lakeward.json("tables", warehouse.uri)["tables"]}
    assert rows["healthy"]["error"] is None
    assert table.pointer().name in rows["t"]["error"]


def test_looking_goes_on_without_a_manifest_but_changing_does_not(table):
    metadata = table.metadata()
    path = metadata.path(metadata.manifests(metadata.head)[0]["manifest_path"])
    path.unlink()
    shown = table.json("show")
    assert shown["data_files"] == 1
    assert path.name in shown["problems"][0]
    assert path.name in table.refusal("compact", "--rewrite-all", exit_code=FAILED)


def test_a_format_from_the_future_is_not_changed(lakeward, table):
    table.pointer().write_text(json.dumps(table.metadata().json | {"format-version": 4}))
    before = table.files()
    result = lakeward.run("expire", *table.address, "--older-than", "0s", *APPLY)
    assert result.returncode != 0
    assert "version 4" in result.stderr
    assert table.files() == before


def test_bash_completes_a_flag(lakeward):
    typed = "COMP_WORDS=(lakeward compact --rew); COMP_CWORD=2; _lakeward lakeward --rew compact"
    script = f"{lakeward.run('completions', 'bash').stdout}\n{typed}; echo ${{COMPREPLY[*]}}"
    assert subprocess.run(["bash"], input=script, capture_output=True, text=True).stdout == "--rewrite-all\n"

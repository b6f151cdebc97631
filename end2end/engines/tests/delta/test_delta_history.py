"""Time travel, differences and the ledger, on a history that deltalake wrote."""

import os
from datetime import UTC, datetime, timedelta
from itertools import pairwise, permutations

import pyarrow as pa
import pytest

from harness.delta.table import AT_ONCE
from harness.delta.writer import EVENTS
from harness.evidence import observed, records
from harness.samples import events
from harness.values import assert_same_rows, multiset

START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=1)
OPERATIONS = ["WRITE", "WRITE", "UPDATE", "MERGE", "OPTIMIZE", "DELETE"]


@pytest.fixture(autouse=True)
def history(table, writer):
    """One commit to the hour, by the times of their files."""
    writer.create(events([0, 1, 1]) + events([2], "us"), events([3]), by=["region"])
    writer.open().update({"note": "'changed'"}, predicate="id = 0")
    source = pa.Table.from_pylist(events([2, 4], "asia"), EVENTS)
    writer.open().merge(source, "s.id = t.id", "s", "t").when_matched_delete().when_not_matched_insert_all().execute()
    writer.open().optimize.compact()
    writer.delete("id = 1")
    for version in table.log.versions:
        os.utime(table.log.file(version), 2 * ((START + timedelta(hours=version)).timestamp(),))


def test_history_has_each_commits_operation_and_the_time_of_its_file(table):
    commits = [entry["commit"] for entry in table.json("history")["entries"] if "commit" in entry][::-1]

    assert [commit["operation"] for commit in commits] == OPERATIONS
    assert [commit["at_ms"] for commit in commits] == [(START.timestamp() + 3600 * hour) * 1000 for hour in range(6)]


def test_a_time_means_the_version_that_deltalake_loads(table, writer):
    for minutes in (0, 59, 60, 150, 400):
        moment, opened = START + timedelta(minutes=minutes), writer.open()
        opened.load_as_version(moment)
        assert_same_rows(multiset(table.scan("--at", moment.isoformat())), table.rows(opened.version()), str(moment))
    assert table.lakeward.run("scan", table.folder, "--at", (START - timedelta(seconds=1)).isoformat()).returncode != 0
    table.restore((START + timedelta(minutes=150)).isoformat(), lands_on=2)


def test_diff_is_the_difference_of_deltalakes_reads(table, writer):
    [merged] = table.log.actions(writer.append(events([5, 6, 7])), "add")
    writer.delete_by_vector(merged["path"], [0])
    writer.delete_by_vector(merged["path"], [0, 2])
    rows = {version: table.rows(version) for version in table.log.versions}

    for old, new in [*zip(rows, list(rows)[1:], strict=False), *permutations([0, 4, 7, 8], 2)]:
        changes = table.json("diff", old, new)["changes"]
        for side, expected in (("before", rows[old] - rows[new]), ("after", rows[new] - rows[old])):
            cells = [change[side] for change in changes if change[side]]
            shown = multiset({"id": int(key), "region": region, "note": note} for key, region, note in cells)
            assert_same_rows(shown, expected, f"{side}, from {old} to {new}")


def ledger(lakeward):
    assert lakeward.json("audit", "verify")["broken"] is None
    return lakeward.json("audit", "log")["entries"]


def test_the_ledger_records_each_commit_once_with_its_files(lakeward, table, writer, tmp_path):
    lakeward.json("audit", "sync", table.folder.parent)
    writer.open().restore(1)
    lakeward.json("audit", "sync", table.folder.parent)
    assert lakeward.json("audit", "sync", table.folder.parent)["entries"] == 0

    lakeward.json("audit", "export", table.folder, "--output", tmp_path / "bundle.json")
    entries = records(tmp_path / "bundle.json", lakeward.json("audit", "key")["public_key"])
    assert [commit["operation"] for commit in observed(entries, "commit")] == [*OPERATIONS, "RESTORE"]
    sizes = [0, *(table.rows(version).total() for version in table.log.versions)]
    growth = [commit["rows"]["added"] - commit["rows"]["removed"] for commit in observed(entries, "commit")]
    assert growth == [after - before for before, after in pairwise(sizes)]
    assert "Version 0 (WRITE): 4 rows added." in [entry["summary"] for entry in entries]
    live = set()
    for line in (line for entry in entries for line in entry["files"]):
        (live.add if line[0] == "+" else live.remove)(line.rpartition("/")[2])
    assert live == {path.name for path in table.log.needed()}


def test_history_is_in_the_ledger_before_the_log_is_cleaned(lakeward, table):
    table.checkpoint()
    table.clean_log(*AT_ONCE)

    assert table.log.versions == [5]
    commits = sorted(observed(ledger(lakeward), "commit"), key=lambda commit: commit["id"])
    assert [commit["operation"] for commit in commits] == OPERATIONS
    assert observed(ledger(lakeward), "gap") == []


def test_commits_that_left_the_log_unseen_are_a_gap(lakeward, table, writer):
    lakeward.json("audit", "sync", table.folder.parent)
    for key in (5, 6):
        writer.append(events([key]))
    writer.open().create_checkpoint()
    for version in range(7):
        table.log.file(version).unlink()

    lakeward.json("audit", "sync", table.folder.parent)

    assert len(observed(ledger(lakeward), "gap")) == 1

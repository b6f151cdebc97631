"""A clean-up that could not delete every planned file fails, and its receipt says what it did."""

import json
import subprocess

import pyarrow as pa
import pytest

from harness.cli import APPLY, FAILED
from harness.delta.table import AT_ONCE
from harness.delta.writer import Writer
from harness.folders import backdate, litter
from harness.samples import events


@pytest.fixture
def with_stuck(lakeward, strace):
    """Runs a command during which one file cannot be deleted, and returns the job's receipt."""

    def run(file, *arguments):
        failing = [*strace, "-P", file, "-e", "inject=unlink,unlinkat:error=EACCES"]
        command = lakeward.command("--json", *arguments, *APPLY)
        result = subprocess.run([*failing, *command], capture_output=True, text=True)
        job = json.loads(result.stdout)
        assert (result.returncode, job["state"], file.exists()) == (FAILED, "failed", True)
        assert file.name in job["error"]["message"]
        [entry] = [each for each in lakeward.json("audit", "log")["entries"] if each["event"] == "failed"]
        assert (entry["job"], entry["receipt"]) == (job["id"], job["receipt"])
        return job["receipt"]

    return run


def test_orphans(with_stuck, table):
    stuck, other = sorted(litter(table.folder, "data/a.parquet", "data/b.parquet"))
    backdate(table.folder, days=10)
    receipt = with_stuck(stuck, "orphans", *table.address)["files"]
    assert (receipt["files"], len(receipt["failures"]), other.exists()) == (1, 1, False)


def test_an_expiry(with_stuck, table, warehouse):
    stuck = min(table.folder.rglob("*.parquet"))
    writer = warehouse.catalog.load_table("db.t")
    writer.overwrite(pa.Table.from_pylist(events([2, 3]), writer.schema().as_arrow()))
    plan = table.json("expire", "--older-than", "0s")["expire"]
    receipt = with_stuck(stuck, "expire", *table.address, "--older-than", "0s")["expire"]
    assert (receipt["deleted_files"], len(receipt["failures"])) == (plan["files"] - 1, 1)


def test_a_purge_keeps_its_index_for_another_run(with_stuck, table, tmp_path):
    litter(table.folder, "data/a.parquet", "data/b.parquet")
    backdate(table.folder, days=10)
    folder = table.apply("orphans", "--quarantine", tmp_path / "held").job["receipt"]["files"]["quarantine"]
    [stuck] = (tmp_path / "held").rglob("a.parquet")

    assert with_stuck(stuck, "quarantine", *table.address, folder, "--purge")["files"]["files"] == 1

    table.apply("quarantine", folder, "--purge")
    assert [path for path in (tmp_path / "held").rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("others", [0, 1])
def test_a_vacuum(with_stuck, tmp_path, others):
    writer = Writer(tmp_path / "t").create(events([0]), *[events([1])] * others)
    [stuck] = writer.log.needed(0)
    writer.append(events([2, 3]), mode="overwrite")
    assert with_stuck(stuck, "expire", writer.location, *AT_ONCE)["files"]["files"] == others


def test_a_log_clean_up_stops_without_a_gap(with_stuck, tmp_path):
    writer = Writer(tmp_path / "t").create(*[events([key]) for key in range(4)])
    writer.open().create_checkpoint()
    assert with_stuck(writer.log.file(1), "clean-log", writer.location, *AT_ONCE)["files"]["files"] == 1
    assert writer.log.versions == [1, 2, 3]

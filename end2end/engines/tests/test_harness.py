"""The harness notices each kind of damage that a faulty action could do."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.cli import Lakeward
from harness.manifests import check_rewrite
from harness.metadata import ADDED, Metadata
from harness.samples import events
from harness.values import records


def after_applying(monkeypatch, damage):
    run = Lakeward.run

    def run_and_damage(self, *arguments):
        result = run(self, *arguments)
        if "--apply" in arguments:
            damage()
        return result

    monkeypatch.setattr(Lakeward, "run", run_and_damage)


def test_a_large_table_has_the_values_that_pyarrow_gives():
    columns = {
        "id": [1, 2, None],
        "price": [Decimal("1.10"), None, Decimal("-0.01")],
        "day": [None, date(1969, 12, 31), date(2026, 1, 1)],
        "at": [datetime(2026, 1, 1, tzinfo=UTC), None, datetime(1969, 1, 1, 0, 0, 0, 1, tzinfo=UTC)],
    }
    table = pa.concat_tables([pa.table(columns)] * 500)
    assert records(table) == table.to_pylist()


def test_a_changed_value_is_noticed_though_the_count_holds(table, monkeypatch):
    def change_a_value():
        metadata = table.metadata()
        path = metadata.path(metadata.data_files()[0]["file_path"])
        pq.write_table(pa.Table.from_pylist(events([0, 0]), pq.read_schema(path)), path)

    after_applying(monkeypatch, change_a_value)
    with pytest.raises(AssertionError, match="1 rows lost and 1 gained"):
        table.compact("--rewrite-all")


def test_a_deleted_file_that_is_still_needed_is_noticed(table, monkeypatch):
    victim = next(table.folder.rglob("*.parquet"))
    after_applying(monkeypatch, victim.unlink)
    with pytest.raises(AssertionError, match="missing files"):
        table.expire()


@pytest.mark.parametrize(
    "wrong",
    [{"upper_bounds": [{"key": 1, "value": bytes(8)}]}, {"null_value_counts": [{"key": 1, "value": 1}]}],
    ids=["bound", "count"],
)
def test_a_wrong_metric_is_noticed(table, monkeypatch, wrong):
    metadata = table.compact("--rewrite-all").after.metadata
    entries = Metadata.entries

    def misreported(self, manifest):
        for entry in entries(self, manifest):
            is_new = (entry["status"], entry["snapshot_id"]) == (ADDED, metadata.head)
            yield entry | {"data_file": entry["data_file"] | wrong} if is_new else entry

    monkeypatch.setattr(Metadata, "entries", misreported)
    with pytest.raises(AssertionError):
        check_rewrite(metadata)

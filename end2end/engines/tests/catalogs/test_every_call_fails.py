"""Each change, with one of its requests to the store or the catalog failing. docs/faults.md has the promises."""

from pathlib import Path

import pytest

from harness.faults.calls import sweep
from harness.faults.subjects import DELTA_CHANGES, Delta, Iceberg, iceberg_changes
from harness.faults.verdict import Change
from harness.remote.stores import deltalake_options
from harness.samples import EVENTS, events, parquet_file


@pytest.mark.parametrize("kind", ["rest"])
@pytest.mark.parametrize("name", iceberg_changes([0] * 5, Path()))
def test_an_iceberg_table_ends_wholly_old_or_wholly_new(user, source, tmp_path, name):
    store = source.store
    table = Iceberg(source.catalog, store.io, f"{store.root}/db/t", ["prod.db.t"])
    rows = parquet_file(tmp_path / "rows.parquet", events([7]), EVENTS)

    struck = sweep(Change(user, table, iceberg_changes(table.commits, rows)[name]), [store.proxy, source.proxy])

    assert struck
    print(f"{struck} faults")


@pytest.mark.parametrize("name", DELTA_CHANGES)
def test_a_delta_table_ends_wholly_old_or_wholly_new(user, s3, name):
    user.configure(lake={"uri": s3.root, **s3.properties, "lakeward.unsafe-folder-commits": "true"})
    table = Delta(s3.io, f"{s3.root}/db/t", ["lake.db.t"], deltalake_options(s3))

    struck = sweep(Change(user, table, DELTA_CHANGES[name]), [s3.proxy])

    assert struck
    print(f"{struck} faults")

"""Each change, with one of its requests to the store or the catalog failing. docs/faults.md has the promises."""

from pathlib import Path

import pytest

from harness.faults.calls import sweep
from harness.faults.subjects import (
    DELTA_CHANGES,
    DELTA_ROW_CHANGES,
    ICEBERG_ROW_CHANGES,
    Delta,
    Iceberg,
    iceberg_changes,
)
from harness.faults.verdict import Change
from harness.remote.stores import deltalake_options
from harness.samples import EVENTS, events, parquet_file


@pytest.mark.parametrize("kind", ["rest"])
@pytest.mark.parametrize("name", [*iceberg_changes([0] * 5, Path()), *ICEBERG_ROW_CHANGES])
def test_an_iceberg_table_ends_wholly_old_or_wholly_new(user, source, tmp_path, name):
    store = source.store
    table = Iceberg(source.catalog, store.io, f"{store.root}/db/t", ["prod.db.t"])
    rows = parquet_file(tmp_path / "rows.parquet", events([7]), EVENTS)
    arguments = table.spoil(user, name) if name in ICEBERG_ROW_CHANGES else iceberg_changes(table.commits, rows)[name]
    # The sweep counts the writes that the proxies have seen, which must be the change's own.
    store.proxy.requests.clear()
    source.proxy.requests.clear()

    struck = sweep(Change(user, table, arguments), [store.proxy, source.proxy])

    assert struck
    print(f"{struck} faults")


@pytest.mark.parametrize("name", [*DELTA_CHANGES, *DELTA_ROW_CHANGES])
def test_a_delta_table_ends_wholly_old_or_wholly_new(user, s3, name):
    user.configure(lake={"uri": s3.root, **s3.properties, "lakeward.unsafe-folder-commits": "true"})
    table = Delta(s3.io, f"{s3.root}/db/t", ["lake.db.t"], deltalake_options(s3))
    arguments = table.spoil(name) if name in DELTA_ROW_CHANGES else DELTA_CHANGES[name]

    struck = sweep(Change(user, table, arguments), [s3.proxy])

    assert struck
    print(f"{struck} faults")

"""A path in a table's metadata reaches nothing outside `lakeward.allowed-locations`."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.cli import APPLY, REFUSED
from harness.samples import EVENTS, events
from harness.values import multiset
from harness.warehouse import append


@pytest.mark.parametrize("way", ["path", "link", "dots"])
def test_a_file_outside_is_neither_shown_nor_copied_nor_deleted(lakeward, warehouse, tmp_path, way):
    writer, secret = warehouse.create(EVENTS), tmp_path / "warehouse-2/secret.parquet"
    secret.parent.mkdir()
    pq.write_table(pa.table({"id": [424242]}), secret)
    (warehouse.folder / "link.parquet").symlink_to(secret)
    paths = {
        "path": secret,
        "link": warehouse.folder / "link.parquet",
        "dots": warehouse.folder / "../warehouse-2/secret.parquet",
    }
    append(writer, events([1]))
    writer.add_files([f"file://{paths[way]}"])
    table = ["db.t", "--catalog", warehouse.uri]
    confined = [*table, "--set", f"lakeward.allowed-locations={warehouse.folder}"]

    for command, *options in (["scan"], ["compact", "--rewrite-all", *APPLY]):
        result = lakeward.run(command, *confined, *options)
        assert result.returncode
        assert "lakeward.allowed-locations" in result.stderr
        assert "424242" not in result.stdout
    assert len(lakeward.scan(*table, "--set", f"lakeward.allowed-locations={warehouse.folder}, {secret.parent}")) == 2

    writer.delete("id = 424242")
    expiry = ["--older-than", "0s", *APPLY]
    lakeward.json("expire", *confined, *expiry, "--delete-outside", exit_code=REFUSED)
    assert secret.exists()

    lakeward.json("expire", *table, *expiry)
    lakeward.json("compact", *confined, "--rewrite-all", *APPLY)
    lakeward.json("orphans", *confined, "--older-than", "0s", "--force", *APPLY)
    assert multiset(lakeward.scan(*confined)) == multiset(events([1]))

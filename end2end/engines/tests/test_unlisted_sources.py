"""A source that is down stops the clean-ups of the tables whose storage it may share, and no others."""

import socket

import pytest

from harness.cli import APPLY, REFUSED
from harness.delta.table import AT_ONCE
from harness.delta.writer import Writer
from harness.folders import backdate, litter
from harness.metadata import local_path
from harness.samples import EVENTS, events
from harness.warehouse import append


@pytest.fixture
def dead():
    """An address at which every connection is refused."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture(params=["iceberg", "delta"])
def clean_up(request, lakeward, warehouse, tmp_path):
    """Cleans a local table beside a source with these settings. Gives the result, and whether its orphan is left."""
    if request.param == "iceberg":
        append(writer := warehouse.create(EVENTS), events([1]))
        folder, command = local_path(writer.location()), ("orphans", "prod.db.t")
    else:
        folder = Writer(tmp_path / "delta").create(events([1])).location
        command = ("expire", folder, *AT_ONCE)
    (orphan,) = litter(folder, "stray.parquet")
    backdate(folder, days=10)

    def run(settings):
        config = tmp_path / "lakeward.toml"
        config.write_text(f'[sources.prod]\nuri = "{warehouse.uri}"\n[sources.down]\n{settings}')
        return lakeward.run(*command, "--config", config, *APPLY), orphan.exists()

    return run


@pytest.mark.parametrize(
    "settings",
    [
        'uri = "s3://bucket/lake"\n"s3.endpoint" = "{dead}"',
        'uri = "{dead}"\nwarehouse = "s3://bucket/lake"',
    ],
    ids=["bucket", "catalog of a bucket"],
)
def test_a_source_on_other_storage_stops_nothing(clean_up, dead, settings):
    result, is_left = clean_up(settings.format(dead=dead))

    assert (result.returncode, is_left) == (0, False), result.stderr


@pytest.mark.parametrize("warehouse_setting", ["", 'warehouse = "prod"', 'warehouse = "file:///elsewhere"'])
def test_a_catalog_that_may_use_this_disk_stops_the_clean_up(clean_up, dead, warehouse_setting):
    result, is_left = clean_up(f'uri = "{dead}"\n{warehouse_setting}')

    assert (result.returncode, is_left) == (REFUSED, True)
    assert "whether a table of down" in result.stderr

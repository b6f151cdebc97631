"""The help, the forms and the OpenAPI document name the defaults that plans really go by."""

import html
import re

import pytest
import requests

from harness.api import served
from harness.delta.writer import Writer
from harness.samples import events

UNITS = {"MiB": 1 << 20, "GiB": 1 << 30}


def for_format(text, title):
    """One format's value in a text like `Iceberg and Hudi: 5; Delta Lake: a.property, or 2`."""
    [own] = (part for part in text.split("; ") if title in part.split(": ")[0])
    return own.split(": ")[1].split(", or ")[-1]


def number(text):
    amount, _, unit = text.partition(" ")
    return int(amount) * UNITS.get(unit, 1)


def in_help(lakeward, command, flag):
    text = " ".join(lakeward.run(command, "--help").stdout.split())
    return re.search(rf"{flag} <[^\[]*\[default: ([^\]]*)\]", text)[1]


@pytest.fixture
def delta(warehouse):
    return Writer(warehouse.folder / "db" / "d").create(events([0]), events([1]))


@pytest.mark.parametrize(("name", "title"), [("t", "Iceberg"), ("d", "Delta Lake")])
def test_every_front_end_names_what_a_compaction_uses(lakeward, warehouse, table, delta, name, title):
    with served(lakeward, warehouse.folder) as api:
        table_id = api.get("/names", name=f"db.{name}")["id"]
        plan = api.post("/tables/{table}/plans", table=table_id, request={"action": "compact"})["compact"]
        pages = [f"/tables/{table_id}/compact", "/policy"]
        form, editor = (
            html.unescape(requests.get(api.origin + page, headers={"Authorization": f"Bearer {api.token}"}).text)
            for page in pages
        )
    for option, field in [("target_size", "target_file_size_bytes"), ("min_input_files", "min_input_files")]:
        described = api.document["components"]["schemas"]["CompactRequest"]["properties"][field]["description"]
        shown = [
            for_format(in_help(lakeward, "compact", "--" + option.replace("_", "-")), title),
            for_format(described.split("If absent: ")[1].removesuffix("."), title),
            re.search(rf'name="{option}"[^>]*placeholder="([^"]*)"', form)[1],
        ]
        assert [number(text) for text in shown] == [plan[field]] * 3
        assert re.search(rf"{title}: ([\w.-]+, or )?{shown[0]}\b", editor)


def test_a_delta_file_is_rewritten_at_the_share_of_deleted_rows_that_the_help_names(lakeward, tmp_path):
    share = float(for_format(in_help(lakeward, "compact", "--delete-ratio-threshold"), "Delta Lake"))
    writer = Writer(tmp_path / "d").create(events(range(1000)))
    [path] = (add["path"] for add in writer.log.state().live.values())
    for deleted, is_left_alone in [(int(share * 1000) - 1, True), (int(share * 1000) + 1, False)]:
        writer.delete_by_vector(path, range(deleted))
        assert lakeward.json("compact", writer.location)["nothing_to_do"] is is_left_alone

"""Exports as pyarrow and Python's csv and json modules read them back."""

import csv
import json
from contextlib import closing, suppress
from datetime import date, datetime, time
from decimal import Decimal
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from uuid import UUID

import pyarrow.parquet as pq
import pytest
import requests

from harness.api import served
from harness.cli import FAILED, REFUSED
from harness.delta.writer import Writer
from harness.samples import ALL_TYPES, EDGE_VALUES, EVENTS, all_type_rows, events
from harness.values import assert_same_rows, multiset
from harness.warehouse import append

PARSERS = {
    "boolean": {"true": True, "false": False, True: True, False: False}.__getitem__,
    "int": int,
    "long": int,
    "float": float,
    "double": float,
    "decimal": Decimal,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timestamp": datetime.fromisoformat,
    "timestamptz": datetime.fromisoformat,
    "string": str,
    "uuid": lambda text: UUID(text).bytes,
    "fixed": lambda text: bytes.fromhex(text.removeprefix("0x")),
    "binary": lambda text: bytes.fromhex(text.removeprefix("0x")),
}
TYPES = {"id": "long"} | {name: kind for name, (kind, _) in EDGE_VALUES.items()}


def parse(kind, value):
    """Types are written as in `samples.schema_of`."""
    match kind:
        case _ if value is None:
            return None
        case dict():
            assert list(value) == list(kind)
            return {name: parse(kind[name], value[name]) for name in kind}
        case tuple((key, item)):
            return [(parse(key, name), parse(item, each)) for name, each in value.items()]
        case [element]:
            return [parse(element, each) for each in value]
    return PARSERS[kind.split("(")[0].split("[")[0]](value)


def load_json(text):
    return json.loads(text, parse_float=str, parse_constant=pytest.fail)


def export(table, file, *options):
    table.json("scan", "--output", file, *options)
    return file


def read_csv(file):
    with file.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream, strict=True))


@pytest.fixture
def all_types(lakeward, warehouse):
    append(warehouse.create(ALL_TYPES), all_type_rows(range(14)))
    return warehouse.table(lakeward)


def test_json_lines_hold_every_value_exactly(all_types, tmp_path):
    lines = export(all_types, tmp_path / "rows.jsonl").read_bytes().splitlines()
    rows = [parse(TYPES, load_json(line)) for line in lines]
    assert_same_rows(multiset(rows), multiset(all_type_rows(range(14))), "JSON Lines")


def test_csv_holds_every_value_exactly(all_types, tmp_path):
    def value(name, cell):
        return cell if isinstance(TYPES[name], str) else load_json(cell)

    cells = read_csv(export(all_types, tmp_path / "rows.csv"))
    rows = [parse(TYPES, {name: value(name, cell) if cell else None for name, cell in row.items()}) for row in cells]
    # The csv module cannot tell an empty string, which is quoted, from null.
    expected = [row | {"text": row["text"] or None} for row in all_type_rows(range(14))]
    assert_same_rows(multiset(rows), multiset(expected), "CSV")


PLAIN = ['a,"b"', "two\r\nlines", "a=b", "-5", "+1.5", "'t Hart", "\tx", "-"]
FORMULAS = ["=1+1", "-5+3", "+A1", "@a", " =1"]


@pytest.fixture
def notes(lakeward, warehouse):
    append(warehouse.create(EVENTS), [{"id": -1, "note": note} for note in PLAIN + FORMULAS])
    return warehouse.table(lakeward)


@pytest.mark.parametrize("way", ["here", "server", "page"])
@pytest.mark.parametrize("exact", [False, True], ids=["marked", "exact"])
def test_csv_marks_only_formulas_and_counts_them(lakeward, warehouse, notes, tmp_path, monkeypatch, way, exact):
    file, flags = tmp_path / "rows.csv", ["--exact"] * exact
    with served(lakeward, warehouse.uri) as api:
        monkeypatch.setenv("LAKEWARD_TOKEN", api.token)
        if way == "page":
            address = f"{api.origin}/tables/shared.db.t/export?format=csv&exact={int(exact)}"
            answer = requests.get(address, headers={"Authorization": f"Bearer {api.token}"})
            file.write_bytes(answer.content)
            marked = int(answer.headers["Lakeward-Marked-Cells"])
            assert ("5-cells-marked.csv" in answer.headers["Content-Disposition"]) is not exact
        elif way == "server":
            marked = lakeward.json("--server", api.origin, "scan", "db.t", "--output", file, *flags)["marked_cells"]
        else:
            marked = notes.json("scan", "--output", file, *flags)["marked_cells"]
    rows = read_csv(file)
    assert [row["note"] for row in rows] == PLAIN + [note if exact else f"'{note}" for note in FORMULAS]
    assert ({row["id"] for row in rows}, marked) == ({"-1"}, 0 if exact else len(FORMULAS))


def test_the_audit_csv_marks_and_counts_likewise(lakeward, table, tmp_path):
    table.json("tag", "v1", "--apply", "--reason", "=1+1")
    for name, flags, reason in [("marked.csv", [], "'=1+1"), ("exact.csv", ["--exact"], "=1+1")]:
        marked = lakeward.json("audit", "export", "--output", tmp_path / name, *flags)["marked_cells"]
        text = (tmp_path / name).read_text()
        assert f'"{reason}"' in text
        assert text.count("\"'=") == marked


def fetch(api, path, version):
    """The status and the body of an answer, or None if it breaks off."""
    link = HTTPConnection(api.origin.removeprefix("http://"))
    link._http_vsn, link._http_vsn_str = version, f"HTTP/1.{version % 10}"
    link.request("GET", path, headers={"Authorization": f"Bearer {api.token}", "Host": f"{link.host}:{link.port}"})
    with closing(link), suppress(OSError, HTTPException):
        answer = link.getresponse()
        return answer.status, answer.read()
    return None


def test_an_export_that_fails_late_never_looks_whole(lakeward, tmp_path, monkeypatch):
    """Each file gives more than the server holds back before it answers."""
    rows = [{"id": 1, "note": "x" * 10_000}] * 2000
    writer, file = Writer(tmp_path / "lake/db/t").create(rows, rows), tmp_path / "rows.csv"
    paths = [f"{root}/tables/lake.db.t/export?format=csv" for root in ("", "/api/v1")]
    last = Path(lakeward.scan(writer.location, "--columns", "_file")[-1]["_file"])
    with served(lakeward, tmp_path / "lake") as api:
        monkeypatch.setenv("LAKEWARD_TOKEN", api.token)
        for version in (10, 11):
            status, body = fetch(api, paths[1], version)
            assert (status, body.count(b"\n")) == (200, 4001)
        (writer.location / last.name).unlink()
        assert [fetch(api, path, 10)[0] for path in paths] == [500, 500]
        assert [fetch(api, path, 11) for path in paths] == [None, None]
        lakeward.json("--server", api.origin, "scan", "db.t", "--output", file, exit_code=FAILED)
        assert not file.exists()
        inside = writer.location / "rows.csv"
        lakeward.json("--server", api.origin, "scan", "db.t", "--output", inside, exit_code=REFUSED)
    entries = lakeward.json("audit", "log")["entries"]
    assert sum((entry["action"], entry["event"]) == ("export", "failed") for entry in entries) == 5


def test_an_export_follows_the_columns_the_filter_and_the_limit(table, tmp_path):
    assert table.scan("--columns", "note,id", "--where", "id = 1") == [{"note": "note 1", "id": 1}]
    assert len(table.scan("--limit", 1)) == 1
    empty = pq.read_table(export(table, tmp_path / "none.parquet", "--columns", "note,id", "--where", "id = 7"))
    assert (empty.num_rows, empty.column_names) == (0, ["note", "id"])


def test_pages_add_up_to_the_export(lakeward, warehouse):
    writer = warehouse.create(EVENTS)
    for start in range(0, 15, 5):
        append(writer, events(range(start, start + 5)))
    table = warehouse.table(lakeward)
    pages = [table.json("scan", "--where", "id != 6", "--offset", offset, "--limit", 4) for offset in range(0, 16, 4)]
    assert [page["more"] for page in pages] == [True, True, True, False]
    exported = table.scan("--where", "id != 6")
    assert [int(row[0]) for page in pages for row in page["rows"]] == [row["id"] for row in exported]


def test_a_failed_export_leaves_the_earlier_file(table, tmp_path):
    (tmp_path / "out").mkdir()
    file = export(table, tmp_path / "out" / "rows.csv")
    content, victim = file.read_bytes(), next(table.folder.rglob("*.parquet"))
    victim.unlink()
    assert victim.name in table.json("scan", "--output", file, exit_code=FAILED)["error"]["message"]
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], content)


@pytest.mark.parametrize("through_a_link", [False, True], ids=["directly", "through_a_link"])
def test_an_export_never_replaces_a_data_file(table, tmp_path, through_a_link):
    victim = next(table.folder.rglob("*.parquet"))
    content = victim.read_bytes()
    (tmp_path / "link").symlink_to(victim.parent)
    table.json("scan", "--output", tmp_path / "link" / victim.name if through_a_link else victim, exit_code=REFUSED)
    assert victim.read_bytes() == content

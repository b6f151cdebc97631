"""Input past the limits in docs/deployment.md, and cycles, under a cap on memory and processor time."""

import gzip
import json
import resource
import subprocess
import zlib

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.api import served
from harness.cli import APPLY
from harness.delta.writer import Writer
from harness.metadata import avro_header, local_path
from harness.samples import events

MIB = 1 << 20
DEEP = "[" * 100_000 + "]" * 100_000


def capped(lakeward, *arguments, mebibytes=2048):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    result = subprocess.run(lakeward.command(*arguments), capture_output=True, text=True, preexec_fn=cap)
    assert result.returncode in range(4), f"{arguments} ended with {result.returncode}: {result.stderr}"
    assert "panicked" not in result.stderr
    return result


def refusal(lakeward, *arguments, **caps):
    result = capped(lakeward, *arguments, **caps)
    assert result.returncode
    return result.stderr


def manifest_list(table):
    metadata = table.metadata()
    return local_path(metadata.snapshots[metadata.head]["manifest-list"])


def write_container(file, schema, codec, block):
    header = {"avro.schema": schema.encode(), "avro.codec": codec.encode()}
    with file.open("wb") as stream:
        stream.write(b"Obj\x01")
        fastavro.schemaless_writer(stream, {"type": "map", "values": "bytes"}, header)
        stream.write(bytes(16))
        fastavro.schemaless_writer(stream, "long", 1)
        fastavro.schemaless_writer(stream, "bytes", block)
        stream.write(bytes(16))


@pytest.mark.parametrize(
    ("packed", "cause"),
    [
        (lambda: gzip.compress(b" " * 16 * MIB) * 4096, "over 1 GiB"),
        (lambda: gzip.compress(b'{"x": [') + gzip.compress(b"0," * MIB, 1) * 100 + gzip.compress(b"0]}"), "unpack to"),
        (lambda: b'{"x": [' + b"0," * 10 * MIB + b"0]}", "10 million values"),
    ],
    ids=["endless", "200 MB", "plain"],
)
def test_metadata_that_would_fill_the_memory_harms_no_other_table(lakeward, warehouse, table, tmp_path, packed, cause):
    table.pointer().write_bytes(packed())
    message = refusal(lakeward, "show", *table.address, mebibytes=512)
    assert cause in message
    assert table.pointer().name in message

    pq.write_table(pa.table({"id": [1]}), tmp_path / "rows.parquet")
    beside = table.folder.with_name("beside")
    created = capped(lakeward, "create", beside, tmp_path / "rows.parquet", *APPLY, mebibytes=512)
    assert created.returncode == 0, created.stderr
    with served(lakeward, warehouse.folder) as api:
        tables = {each["table"]["name"]: each["error"] for each in api.get("/tables")["tables"]["items"]}
        assert tables["beside"] is None
        assert cause in tables["t"]


@pytest.mark.parametrize("codec", ["deflate", "zstandard", "snappy"])
def test_an_avro_block_that_unpacks_without_end(lakeward, table, codec):
    file, deflater = manifest_list(table), zlib.compressobj(wbits=-15)
    blocks = {
        "deflate": (deflater.compress(bytes(16 * MIB)) + deflater.flush(zlib.Z_FULL_FLUSH)) * 1024,
        "zstandard": pa.compress(bytes(16 * MIB), "zstd", asbytes=True) * 1024,
        # It begins with its unpacked length, here 4 GiB.
        "snappy": b"\xff\xff\xff\xff\x0f" + bytes(100),
    }
    write_container(file, avro_header(file)["avro.schema"], codec, blocks[codec])
    message = refusal(lakeward, "scan", *table.address, mebibytes=512)
    assert file.name in message
    assert "Lakeward's limit" in message


@pytest.mark.parametrize(("levels", "cause"), [(40, "implausibly large"), (100_000, "recursion limit")])
def test_a_deeply_nested_avro_schema(lakeward, table, levels, cause):
    nested = '{"type": "array", "items": ' * levels + '"long"' + "}" * levels
    schema = f'{{"type": "record", "name": "r", "fields": [{{"name": "f", "field-id": 1, "type": {nested}}}]}}'
    write_container(manifest_list(table), schema, "null", b"\0")
    message = refusal(lakeward, "scan", *table.address)
    assert manifest_list(table).name in message
    assert cause in message


@pytest.mark.parametrize(("levels", "cause"), [(99, "recursion limit"), (3000, "over 100 levels")])
def test_a_deeply_nested_parquet_file(lakeward, tmp_path, levels, cause):
    kind = pa.int64()
    for _ in range(levels):
        kind = pa.struct({"inner": kind})
    pq.write_table(pa.table({"deep": pa.nulls(1, kind)}), tmp_path / "deep.parquet", store_schema=False)
    assert cause in refusal(lakeward, "create", tmp_path / "t", tmp_path / "deep.parquet", *APPLY)
    assert not (tmp_path / "t").exists()


def test_endless_brackets_in_pyicebergs_settings(lakeward, tmp_path):
    (tmp_path / "settings.yaml").write_text(f"catalog: {DEEP}")
    assert "2000 opening brackets" in refusal(lakeward, "--pyiceberg", tmp_path / "settings.yaml", "tables")


@pytest.mark.parametrize("command", [["tables", "--config"], ["tables", "--pyiceberg"], ["audit", "verify"]])
def test_a_huge_file_where_a_small_one_belongs(lakeward, tmp_path, command):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(6000 * MIB)
    assert "is larger than" in refusal(lakeward, *command, tmp_path / "huge", mebibytes=512)


def test_deeply_nested_metadata(lakeward, table):
    table.pointer().write_text(f'{{"extra": {DEEP},' + table.pointer().read_text()[1:])
    message = refusal(lakeward, "compact", *table.address, *APPLY)
    assert table.pointer().name in message
    assert "recursion limit" in message


@pytest.mark.parametrize("action", ["commitInfo", "metaData"])
def test_a_deeply_nested_delta_commit(lakeward, tmp_path, action):
    Writer(tmp_path / "t", None).create(events([0]))
    [*_, last] = sorted((tmp_path / "t/_delta_log").glob("*.json"))
    schema = {"id": "x", "format": {"provider": "parquet"}, "partitionColumns": [], "schemaString": DEEP}
    content = {"commitInfo": f'{{"extra": {DEEP}}}', "metaData": json.dumps(schema)}[action]
    last.with_stem(f"{int(last.stem) + 1:020}").write_text(f'{{"{action}": {content}}}\n')
    message = refusal(lakeward, "scan", tmp_path / "t")
    assert "_delta_log" in message
    assert "recursion limit" in message


@pytest.mark.parametrize(
    "condition", ["(" * 50_000 + "id = 1" + ")" * 50_000, "id = 1" + " OR id = 1" * 10_000], ids=len
)
def test_an_endless_filter(lakeward, table, condition):
    message = refusal(lakeward, "scan", *table.address, "--where", condition)
    assert "filter" in message
    assert "over 1000 words" in message


@pytest.mark.parametrize("parents", [(1, 0), (0, 1)], ids=["each other", "themselves"])
def test_snapshots_that_descend_from_themselves_hang_nothing_and_lose_no_row(lakeward, table, parents):
    document, rows = table.metadata().json, table.rows()
    ids = [each["snapshot-id"] for each in document["snapshots"]]
    for snapshot, parent in zip(document["snapshots"], parents, strict=True):
        snapshot["parent-snapshot-id"] = ids[parent]
    table.pointer().write_text(json.dumps(document))

    for command, *options in [
        ["show"],
        ["history"],
        ["check"],
        ["storage"],
        ["diff", ids[1]],
        ["find", "--where", "id = 0"],
        ["rollback", "--to", ids[0]],
        ["revert", ids[0]],
        ["cherry-pick", ids[0]],
        ["compact", "--rewrite-all", *APPLY],
        ["expire", "--older-than", "0s", *APPLY],
        ["orphans", "--older-than", "0s", "--force", *APPLY],
    ]:
        assert "Usage:" not in capped(lakeward, command, *table.address, *options).stderr
    assert table.rows() == rows

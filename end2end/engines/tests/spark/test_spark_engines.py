"""Spark Connect and Trino compact tables for Lakeward, and other readers judge the result."""

import os
import shlex
from contextlib import contextmanager, suppress

import pytest

from harness.api import eventually, served
from harness.cli import APPLY, FAILED, REFUSED
from harness.metadata import local_path
from harness.processes import free_port
from harness.spark import MERGE_ON_READ, SparkTable
from harness.trino import query
from harness.warehouse import CATALOG_NAME

BOTH = pytest.mark.parametrize("engine", ["spark", "trino"])
# Each would end a string or a name, or be taken for a variable, if it were pasted.
ODD = 'it\'s \\ "`${env:HOME}`" -- é'


@pytest.fixture(autouse=True)
def config(spark, trino_address, tmp_path, monkeypatch):
    engines = {
        "spark": (f"sc://127.0.0.1:{spark.connect_port}", CATALOG_NAME),
        "trino": (trino_address, "lake"),
        "elsewhere": (f"sc://127.0.0.1:{spark.connect_port}", "hadoop"),
        "down": (f"http://127.0.0.1:{free_port()}", "lake"),
    }
    sections = [
        f'[engines.{name}]\nuri = "{uri}"\ncatalog = "{catalog}"\nsource = "prod"\n'
        for name, (uri, catalog) in engines.items()
    ]
    file = tmp_path / "lakeward.toml"
    file.write_text("".join([f'[sources.prod]\nuri = "{spark.shared.uri}"\n', *sections]))
    monkeypatch.setenv("LAKEWARD_CONFIG", str(file))
    return file


def filled(create, regions=("eu", "us"), **settings):
    writer = create(CATALOG_NAME, **settings)
    for commit in range(5):
        writer.insert([commit], *regions)
    return writer


def compact(lakeward, writer, *options):
    """Checks that the rows stay, and that the receipt is what Spark's own metadata tables say."""
    files = f"SELECT file_path, file_size_in_bytes FROM {writer}.data_files"
    rows, before = writer.rows(), {tuple(row.values()) for row in writer.spark.sql(files)}
    plan = lakeward.json("compact", f"prod.db.{writer.name.strip('`')}", *options)
    job = lakeward.apply(plan)
    after, receipt = {tuple(row.values()) for row in writer.spark.sql(files)}, job["receipt"]["compact"]
    assert writer.rows() == rows
    for side, changed in (("input", before - after), ("output", after - before)):
        assert (receipt[f"{side}_files"], receipt[f"{side}_bytes"]) == (len(changed), sum(size for _, size in changed))
    assert (int(receipt["snapshot"]), job["receipt"]["warnings"]) == (writer.sql(), [])
    return plan, receipt


@BOTH
def test_an_orc_table_with_deletes_is_compacted_and_lakeward_deletes_the_old_files(lakeward, create, engine):
    writer = filled(create, properties={"write.format.default": "orc", **MERGE_ON_READ})
    writer.insert([8, 9])
    writer.sql("DELETE FROM {t} WHERE id = 8")
    name, rows = f"prod.db.{writer.name}", writer.rows()
    assert "ORC" in lakeward.json("compact", name, exit_code=REFUSED)["error"]["message"]
    old = [local_path(row["file_path"]) for row in writer.spark.sql(f"SELECT file_path FROM {writer}.data_files")]

    _, receipt = compact(lakeward, writer, "--engine", engine)
    assert (receipt["input_files"], receipt["output_files"], receipt["deleted_rows"]) == (11, 2, 1)
    assert all(file.exists() for file in old)
    lakeward.json("expire", name, "--older-than", "0s", *APPLY)
    assert not any(file.exists() for file in old)
    assert writer.rows() == rows
    entries = lakeward.json("audit", "log", name)["entries"]
    assert [entry["event"] for entry in entries if entry["action"] == "compact"] == ["intent", "done"]


@BOTH
def test_names_and_filters_are_quoted(lakeward, spark, engine):
    writer = SparkTable(spark, CATALOG_NAME, f'`odd-{engine}\'s "t"`')
    writer.sql(
        "CREATE TABLE {t} (id bigint, `a \"b'` string, ts timestamp) USING iceberg PARTITIONED BY (`a \"b'`, day(ts))"
    )
    schema = spark.session.table(str(writer)).schema
    for commit in range(5):
        rows = [(commit, text, None) for text in (ODD, "other")]
        frame = spark.session.createDataFrame(rows, schema).selectExpr(
            "id", "`a \"b'`", "timestamp'2026-01-02 03:04:05Z' AS ts"
        )
        frame.writeTo(str(writer)).append()
    literal = ODD.replace("'", "''")
    where = f"\"a \"\"b'\" = '{literal}' AND ts >= '2026-01-02' AND ts < '2026-01-03' -- a comment"
    plan, receipt = compact(lakeward, writer, "--engine", engine, "--where", where)
    assert (receipt["input_files"], receipt["output_files"]) == (5, 1)
    assert "comment" not in plan["compact"]["handover"]["statement"]
    [merged] = spark.sql(f"SELECT partition FROM {writer}.data_files WHERE record_count = 5")
    assert ODD in merged["partition"].values()


def test_spark_sorts_and_compacts_a_branch_in_parts(lakeward, create):
    writer = filled(create)
    compact(lakeward, writer, "--engine", "spark", "--sort", "id DESC", "--where", "region = 'eu'")
    assert [row["id"] for row in writer.spark.sql(f"SELECT id FROM {writer} WHERE region = 'eu'")] == [4, 3, 2, 1, 0]

    main = writer.sql("ALTER TABLE {t} CREATE BRANCH audit")
    options = (
        "--engine",
        "spark",
        "--branch",
        "audit",
        "--rewrite-all",
        "--partial-progress",
        "--sort",
        "zorder(id, note)",
    )
    job = lakeward.json("compact", f"prod.db.{writer.name}", *options, *APPLY)
    assert (job["receipt"]["compact"]["input_files"], job["receipt"]["figures"][0]["note"]) == (6, "in 2 commits")
    assert (writer.sql(), writer.rows("audit")) == (main, writer.rows())


def test_the_size_threshold_chooses_and_the_plan_id_holds_to_the_choice(lakeward, create, config, trino_address):
    writer = filled(create)
    name, size = f"prod.db.{writer.name}", lakeward.json("show", f"prod.db.{writer.name}")["bytes"]
    config.write_text(config.read_text().replace("[engines.trino]", f"[engines.trino]\nabove = {size - 1}"))
    assert "handover" not in lakeward.json("compact", name, "--where", "region = 'eu'")["compact"]
    assert "handover" not in lakeward.json("compact", name, "--engine", "local")["compact"]
    assert "a sort order" in lakeward.json("compact", name, "--sort", "id", exit_code=REFUSED)["error"]["message"]
    shown = lakeward.json("compact", name)
    other = lakeward.json(
        *shlex.split(shown["command"])[1:], "--engine", "spark", "--plan", shown["id"], *APPLY, exit_code=REFUSED
    )
    assert other["error"]["kind"] == "stale"

    plan, _ = compact(lakeward, writer)
    assert plan["compact"]["handover"]["engine"] == "Trino (trino)"
    assert query(trino_address, f"SELECT count(*), sum(id) FROM lake.db.{writer.name}") == [[10, 20]]


def test_what_an_engine_lacks_or_cannot_see_changes_nothing(lakeward, create):
    writer = filled(create, ["eu"])
    head = writer.sql()
    for options, exit_code, cause in [
        (("trino", "--min-input-files", "2", "--partial-progress"), REFUSED, "input files, partial progress"),
        (("spark", "--verify"), REFUSED, "verifying values"),
        (("spark", "--partition", "region=eu"), REFUSED, "a list of partitions"),
        (("spark", "--where", "true); DROP TABLE x; --"), 2, "Cannot use the filter"),
        (("elsewhere",), REFUSED, "in its catalog hadoop"),
        (("down",), REFUSED, "cannot be reached"),
        (("trino", "--where", "id >= 0"), FAILED, "The table shows no commit of it"),
    ]:
        job = lakeward.json("compact", f"prod.db.{writer.name}", "--engine", *options, *APPLY, exit_code=exit_code)
        assert cause in job["error"]["message"]
    assert writer.sql() == head


@contextmanager
def stuck(writer):
    """Whoever opens one of the table's files waits until the block ends."""
    file = local_path(writer.spark.sql(f"SELECT file_path FROM {writer}.data_files")[0]["file_path"])
    kept = file.rename(file.with_suffix(".kept"))
    os.mkfifo(file)
    try:
        yield
    finally:
        pipe = file.rename(file.with_suffix(".pipe"))
        kept.rename(file)
        with suppress(OSError):
            os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))


def running_on(api, job, engine):
    progress = api.get("/jobs/{job}", job=job)["progress"]
    return progress["step"].endswith(f"({engine})") and progress["total"] > 0


@BOTH
def test_progress_shows_and_a_rollback_stops_the_engine(lakeward, create, engine, trino_address):
    writer = create(CATALOG_NAME)
    first, rows = writer.insert([9]), writer.rows()
    for commit in range(5):
        writer.insert([commit])
    name = f"prod.db.{writer.name}"
    with served(lakeward, "--watch-every", "0s") as api, stuck(writer):
        job = api.start(name, "compact", engine=engine)
        eventually(lambda: running_on(api, job, engine))
        assert lakeward.json("rollback", name, "--to", first, *APPLY)["state"] == "done"
        assert api.ended(job)["state"] == "cancelled"
        eventually(lambda: not writer.spark.session.sparkContext.statusTracker().getActiveJobsIds())
        active = (
            "SELECT 1 FROM system.runtime.queries WHERE source = 'lakeward' AND state NOT IN ('FINISHED', 'FAILED')"
        )
        eventually(lambda: not query(trino_address, active))
    assert (writer.sql(), writer.rows()) == (first, rows)


def test_a_server_killed_while_the_engine_works_says_that_it_does_not_know(lakeward, create):
    writer = filled(create, ["eu"])
    rows = writer.rows()
    with stuck(writer), served(lakeward, "--watch-every", "0s") as api:
        job = api.start(f"prod.db.{writer.name}", "compact", engine="trino")
        eventually(lambda: running_on(api, job, "trino") and lakeward.json("jobs", "show", job)["plan"])
    with served(lakeward, "--watch-every", "0s") as api:
        assert "while the engine was at work" in api.ended(job)["error"]["message"]
    assert writer.rows() == rows

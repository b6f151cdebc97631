"""No clean-up deletes a file that another known table refers to, wherever that file lies."""

import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.api import served
from harness.cli import APPLY, FAILED
from harness.delta.log import removal
from harness.delta.table import AT_ONCE, Delta
from harness.delta.writer import EVENTS as ARROW_EVENTS
from harness.delta.writer import Writer
from harness.folders import backdate, litter
from harness.metadata import local_path
from harness.samples import EVENTS, events
from harness.values import multiset
from harness.warehouse import Warehouse, append, rows, sources


def landed(writer, name="landed.parquet"):
    """A file without field ids in the table's folder, as an upstream job leaves it."""
    file = local_path(writer.location()) / "data" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(events([7]), writer.schema().as_arrow()).cast(ARROW_EVENTS), file)
    return file


def shallow_clone(source, folder, state=None):
    """A Delta table whose only commit adds the source's live files by their absolute paths."""
    state = state or source.log.state()
    (folder / "_delta_log").mkdir(parents=True)
    adds = [{"add": add | {"path": source.log.path(add).as_uri()}} for add in state.live.values()]
    metadata = state.metadata | {"id": "11111111-2222-3333-4444-555555555555"}
    Writer(folder).log.commit({"protocol": state.protocol}, {"metaData": metadata}, *adds)
    return folder


def kept_for_others(plan):
    return [warning["detail"] for warning in plan["warnings"] if "other tables" in warning["title"]]


@pytest.mark.parametrize("where", ["same catalog", "other catalog"])
def test_an_imported_file_is_no_orphan(lakeward, warehouse, tmp_path, where):
    source = warehouse.create(EVENTS)
    append(source, events([1]))
    second = warehouse if where == "same catalog" else Warehouse(tmp_path / "second")
    importer, file = second.create(EVENTS, name="importer"), landed(source)
    importer.add_files([file.as_uri()])
    stray = litter(file.parent, "stray.parquet")
    backdate(file.parent, days=10)
    command = [
        "prod.db.t",
        *sources(tmp_path, prod=warehouse.uri, **({} if second is warehouse else {"x": second.uri})),
    ]

    plan = lakeward.json("orphans", *command)
    [orphans] = [share for share in lakeward.json("storage", *command)["shares"] if share["kind"] == "orphans"]
    lakeward.apply(plan)

    assert rows(importer) == multiset(events([7]))
    assert not any(path.exists() for path in stray)
    assert "db.importer" in kept_for_others(plan)[0]
    assert orphans["files"] == len(plan["change"]["files"]) == 1


@pytest.mark.parametrize("held_by", ["its head", "an earlier snapshot", "a link"])
def test_an_expiry_leaves_a_file_that_another_table_imported(lakeward, warehouse, held_by):
    source, importer = warehouse.create(EVENTS), warehouse.create(EVENTS, name="importer")
    file = named = landed(source)
    if held_by == "a link":
        named = local_path(importer.location()) / "link.parquet"
        named.symlink_to(file)
    source.add_files([file.as_uri()])
    importer.add_files([named.as_uri()])
    snapshot = importer.current_snapshot().snapshot_id
    if held_by == "an earlier snapshot":
        importer.delete()
    source.overwrite(pa.Table.from_pylist(events([1]), source.schema().as_arrow()))
    table = warehouse.table(lakeward)

    outcome = table.apply("expire", "--older-than", "0s")

    assert multiset(importer.scan(snapshot_id=snapshot).to_arrow().to_pylist()) == multiset(events([7]))
    assert "db.importer" in kept_for_others(outcome.plan)[0]
    assert outcome.plan["expire"]["files"] == len(outcome.vanished) > 0


def test_deleting_outside_spares_the_table_that_the_file_came_from(lakeward, warehouse, tmp_path):
    source, importer = warehouse.create(EVENTS), warehouse.create(EVENTS, name="importer")
    file = landed(source)
    source.add_files([file.as_uri()])
    importer.add_files([file.as_uri()])
    importer.overwrite(pa.Table.from_pylist(events([1]), source.schema().as_arrow()))

    warehouse.table(lakeward, "importer").apply("expire", "--older-than", "0s", "--delete-outside")

    assert rows(source) == multiset(events([7]))


def test_an_expiry_leaves_the_files_that_a_copy_beside_it_still_names(lakeward, warehouse):
    writer = warehouse.create(EVENTS)
    append(writer, events([1]))
    folder = local_path(writer.location())
    [original] = folder.glob("data/*.parquet")
    shutil.copytree(folder, folder.with_name("backup"))
    writer.overwrite(pa.Table.from_pylist(events([2]), writer.schema().as_arrow()))

    plan = warehouse.table(lakeward).apply("expire", "--older-than", "0s").plan

    assert original.exists()
    assert "backup" in kept_for_others(plan)[0]


def test_a_quarantine_is_not_purged_once_another_table_needs_one_of_its_files(lakeward, warehouse, tmp_path):
    source, importer = warehouse.create(EVENTS), warehouse.create(EVENTS, name="importer")
    append(source, events([1]))
    file, table = landed(source), warehouse.table(lakeward)
    content = file.read_bytes()
    backdate(file.parent, days=10)
    folder = table.apply("orphans", "--quarantine", tmp_path / "held").job["receipt"]["files"]["quarantine"]
    file.write_bytes(content)
    importer.add_files([file.as_uri()])
    file.unlink()

    assert "db.importer refers to" in table.refusal("quarantine", folder, "--purge")


def test_a_broken_table_elsewhere_does_not_stop_an_expiry(lakeward, warehouse):
    writer, broken = warehouse.create(EVENTS), warehouse.create(EVENTS, name="broken")
    for each in (writer, broken):
        append(each, events([1]))
    writer.overwrite(pa.Table.from_pylist(events([2]), writer.schema().as_arrow()))
    local_path(broken.current_snapshot().manifest_list).write_text("cut")

    assert warehouse.table(lakeward).expire().vanished


@pytest.mark.parametrize("place", ["lake/clone", "elsewhere/clone"])
def test_a_vacuum_leaves_the_files_of_a_shallow_clone(lakeward, tmp_path, place):
    source = Writer(tmp_path / "lake/source").create(events([1]))
    clone = shallow_clone(source, tmp_path / place)
    source.append(events([2]))
    unshared = source.log.needed(1) - source.log.needed(0)
    source.append(events([3, 4]), mode="overwrite")
    source.log.age(days=30)
    config = sources(tmp_path, other=clone.parent)

    outcome = Delta(lakeward, source.location).vacuum(*config)

    assert outcome.vanished == unshared
    assert "clone" in kept_for_others(outcome.plan)[0]
    # deltalake does not follow absolute paths.
    assert lakeward.scan(clone, "--set", "lakeward.allowed-locations=*") == events([1])


def overwritten_source(folder):
    """Returns the table, a function that clones its first version, and that version's file."""
    source = Writer(folder).create(events(range(10)))
    [file] = source.log.needed()
    state = source.log.state()
    source.append(events(range(10, 20)), mode="overwrite")
    return source, lambda place: shallow_clone(source, place, state), file


def test_a_warehouse_that_is_named_beside_the_table_is_known(lakeward, tmp_path):
    source, clone, file = overwritten_source(tmp_path / "lake/prod/source")
    clone(tmp_path / "lake/dev/clone")
    stray = litter(source.location, "stray.parquet")
    source.log.age(days=30)

    lakeward.apply(lakeward.json("expire", "prod.source", "--catalog", tmp_path / "lake"))

    assert (file.exists(), [path.exists() for path in stray]) == (True, [False])


def test_a_table_that_the_ledger_follows_is_known_without_the_configuration(lakeward, tmp_path):
    source, clone, _ = overwritten_source(tmp_path / "lake/source")
    clone(tmp_path / "elsewhere/clone")
    lakeward.json("audit", "sync", *sources(tmp_path, other=tmp_path / "elsewhere"))
    Delta(lakeward, source.location).assert_spared("expire", *AT_ONCE)


@pytest.mark.parametrize("state", ["with Iceberg metadata", "damaged", "emptied long ago"])
def test_a_clone_counts_whatever_has_become_of_it(lakeward, warehouse, tmp_path, state):
    source, clone, _ = overwritten_source(tmp_path / "lake/source")
    log = Writer(clone(tmp_path / "lake/clone")).log
    if state == "with Iceberg metadata":
        warehouse.catalog.create_table("db.t", EVENTS, location=log.table.as_uri())
    elif state == "damaged":
        log.file(1).write_text('{"add": {"pa')
    else:
        log.commit(*(removal(add, hours_ago=30 * 24) for add in log.state().live.values()))
        lakeward.json("checkpoint", log.table, *APPLY)
    Delta(lakeward, source.location).assert_spared("expire", *AT_ONCE)


def test_a_vacuum_leaves_a_file_that_an_iceberg_table_imported(lakeward, warehouse, tmp_path):
    source, importer = Writer(tmp_path / "delta").create(events([1])), warehouse.create(EVENTS)
    importer.add_files([file.as_uri() for file in source.log.needed()])
    source.append(events([2]), mode="overwrite")

    Delta(lakeward, source.location).assert_spared("expire", *AT_ONCE, *sources(tmp_path, prod=warehouse.uri))

    assert rows(importer) == multiset(events([1]))


def test_a_vacuum_leaves_the_files_that_a_hudi_table_was_bootstrapped_from(lakeward, tmp_path):
    source = Writer(tmp_path / "lake/source").create(events([1]))
    source.append(events([2]), mode="overwrite")
    (metadata := tmp_path / "lake/hudi/.hoodie").mkdir(parents=True)
    settings = f"hoodie.table.name=t\nhoodie.table.version=6\nhoodie.bootstrap.base.path=file\\:{source.location}\n"
    (metadata / "hoodie.properties").write_text(settings)
    delta = Delta(lakeward, source.location)

    assert "hudi" in kept_for_others(delta.json("expire", *AT_ONCE))[0]
    delta.assert_spared("expire", *AT_ONCE)


def test_a_vacuum_leaves_the_files_that_a_symlink_manifest_lists(lakeward, tmp_path):
    writer = Writer(tmp_path / "t").create(events([1]))
    [listed] = writer.log.needed()
    (manifest := writer.location / "_symlink_format_manifest/manifest").parent.mkdir()
    manifest.write_text(f"file:{listed}\n")
    writer.append(events([2]), mode="overwrite")
    unlisted = writer.log.needed()
    writer.append(events([3]), mode="overwrite")

    outcome = Delta(lakeward, writer.location).vacuum(*AT_ONCE)

    assert outcome.vanished == unlisted
    assert any("symlink manifest" in warning["title"] for warning in outcome.plan["warnings"])


def test_a_server_sees_a_second_registration_however_recent(lakeward, warehouse, tmp_path):
    writer, second = warehouse.create(EVENTS), Warehouse(tmp_path / "second")
    append(writer, events([1]))
    earlier = writer.metadata_location
    writer.overwrite(pa.Table.from_pylist(events([2]), writer.schema().as_arrow()))
    with served(lakeward, *sources(tmp_path, one=warehouse.uri, two=second.uri)) as api:
        request = {"action": "expire", "older_than": "0s"}
        assert not api.post("/tables/{table}/plans", table="one.db.t", request=request)["nothing_to_do"]
        other = second.catalog.register_table("db.t", earlier)

        job = api.ended(api.start("one.db.t", "expire", older_than="0s"))

    assert "two.db.t is this same table" in job["error"]["message"]
    assert rows(other) == multiset(events([1]))


def test_two_catalogs_at_one_version_both_keep_their_history(lakeward, warehouse, tmp_path):
    writer, second = warehouse.create(EVENTS), Warehouse(tmp_path / "second")
    first = append(writer, events([1]))
    writer.overwrite(pa.Table.from_pylist(events([2]), writer.schema().as_arrow()))
    other = second.catalog.register_table("db.t", writer.metadata_location)
    config = sources(tmp_path, one=warehouse.uri, two=second.uri)

    job = lakeward.json("expire", "one.db.t", *config, "--older-than", "0s", *APPLY, exit_code=FAILED)

    assert multiset(other.scan(snapshot_id=first).to_arrow().to_pylist()) == multiset(events([1]))
    assert (job["receipt"]["expire"]["deleted_files"], "two.db.t" in job["error"]["message"]) == (0, True)

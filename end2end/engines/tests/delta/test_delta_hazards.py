"""Ways in which maintenance has lost or resurrected the rows of Delta tables."""

import json
import shutil
from uuid import uuid4

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.cli import APPLY
from harness.delta.log import removal
from harness.delta.table import AT_ONCE
from harness.delta.writer import EVENTS
from harness.folders import backdate, litter
from harness.samples import events


def only_path(table):
    [add] = table.log.state().live.values()
    return add["path"]


def test_h71_vacuum_decodes_a_logged_path_exactly_once(table, writer):
    value, folder = "2024-12-13 00:00:00", "region=2024-12-13 00%3A00%3A00"
    writer.create(events([0]), by=["region"])
    live, dead = (writer.add_file(f"{folder}/{key}.parquet", events([key], value), region=value) for key in (1, 2))
    assert live["path"] == "region=2024-12-13%2000%253A00%253A00/1.parquet"
    table.log.commit({"add": live}, {"add": dead})
    table.log.commit(removal(dead))
    table.log.age(days=30)

    assert table.vacuum().vanished == {table.folder / folder / "2.parquet"}
    table.assert_rows(events([0]) + events([1], value))


def test_h72_vacuum_spares_hidden_names_but_not_partitions_or_change_data(table, writer):
    writer.create([{"id": 0, "_p": "a"}], schema=pa.schema({"id": pa.int64(), "_p": pa.string()}), by=["_p"])
    litter(table.folder, "metadata/snap-1.avro", "_checkpoints/offsets/0", ".hoodie/x", "_SUCCESS", "_p=a/.hidden")
    litter(table.folder, "_delta_log/_commits/x.json", "_other=1/x.parquet")
    old = litter(table.folder, "_p=a/x.parquet", "_change_data/old.parquet", "_change_data/_p=a/x", "_delta_index/x")
    table.log.age(days=30)
    litter(table.folder, "_change_data/recent.parquet", "_p=a/recent.parquet")

    assert table.vacuum().vanished == old


def test_a_file_that_the_log_never_named_is_spared_for_a_day_whatever_the_flags(table, writer):
    writer.create(events([0]))
    old = litter(table.folder, "old.parquet")
    table.log.age(days=0.1)
    being_written = writer.add_file("new.parquet", events([1]))
    table.log.age(days=0.95)

    assert "--force" in table.refusal("expire", "--older-than", "1h")
    table.assert_spared("expire")
    assert table.vacuum(*AT_ONCE).vanished == old
    table.log.commit({"add": being_written})
    table.assert_rows(events([0, 1]))


def test_h73_a_restore_takes_a_vector_off_and_puts_it_back(table, writer):
    writer.create(events(range(10)))
    path = only_path(table)
    writer.delete_by_vector(path, [3, 4])
    assert table.rows().total() == 8

    version = table.restore(0).version

    table.assert_rows(events(range(10)))
    [add], [remove] = table.log.actions(version, "add"), table.log.actions(version, "remove")
    assert (add["path"], add.get("deletionVector"), remove["path"]) == (path, None, path)
    assert remove["deletionVector"] == table.log.actions(1, "add")[0]["deletionVector"]
    table.restore(1)
    table.assert_rows(events([0, 1, 2, 5, 6, 7, 8, 9]))


@pytest.mark.parametrize("suffix", [".parquet", ".bin"])
def test_h73_a_restore_is_refused_without_a_data_or_vector_file(table, writer, suffix):
    writer.create(events(range(10)))
    writer.delete_by_vector(only_path(table), [3, 4])
    table.optimize("--rewrite-all")
    [gone] = (path for path in table.log.needed(1) if path.suffix == suffix)
    gone.unlink()

    assert gone.name in table.refusal("rollback", "--to", 1)


def test_a_revert_of_one_vector_keeps_the_deletes_of_the_others(table, writer):
    writer.create(events(range(5)))
    path = only_path(table)
    first, second = writer.delete_by_vector(path, [1]), writer.delete_by_vector(path, [1, 3])

    table.revert(first, events([0, 1, 2, 4]))
    table.revert(second, events(range(5)))


def test_h74_a_restore_brings_back_the_columns_and_properties(table, writer):
    writer.create(events([0]))
    writer.append([events([1])[0] | {"score": 5}], EVENTS.append(pa.field("score", pa.int32())), schema_mode="merge")
    writer.set_properties({"owner": "sales"})

    table.restore(0)

    old, new = table.log.state(0), table.log.state()
    assert (new.fields, new.properties) == (old.fields, old.properties)
    writer.append(events([2]))
    table.assert_rows(events([0, 2]))


def test_h75_a_restore_leaves_a_legacy_protocol_without_feature_lists(table, writer):
    writer.create(events([0]), events([1]))

    table.restore(0)
    table.checkpoint()

    [protocol] = (action["protocol"] for action in table.log.checkpointed(2) if "protocol" in action)
    assert protocol == table.log.state().protocol == {"minReaderVersion": 1, "minWriterVersion": 2}


def test_h75_a_restore_never_lowers_the_protocol(table, writer):
    writer.create(events(range(3)))
    writer.delete_by_vector(only_path(table), [0])

    table.restore(0)

    protocol = writer.open().protocol()
    assert (protocol.min_reader_version, protocol.min_writer_version) == (3, 7)
    assert "deletionVectors" in protocol.reader_features


def test_h76_a_filtered_optimize_keeps_partitions_apart(table, writer):
    places = [(region, note) for region in ("eu", "us", None) for note in "xy"]
    loads = [[{"id": key, "region": region, "note": note} for region, note in places] for key in range(2)]
    writer.create(*loads, by=["region", "note"])

    version = table.optimize("--where", "note = 'x'").version

    written = [add["partitionValues"] for add in table.log.actions(version, "add")]
    assert sorted(written, key=str) == [{"region": region, "note": "x"} for region in ("eu", "us", None)]
    table.assert_rows(loads[0] + loads[1])


def test_a_filter_on_values_drops_no_other_row_of_a_file(table, writer):
    writer.create(events([0, 9]), events([1, 8]), events([20]))

    table.optimize("--where", "id < 2")

    table.assert_rows(events([0, 1, 8, 9, 20]))


def test_partition_values_come_from_the_log_and_an_empty_one_is_null(table, writer):
    writer.create(events([0], None), by=["region"])
    misplaced = writer.add_file("region=eu/a.parquet", events([1]), region="us")
    table.log.commit({"add": misplaced}, {"add": writer.add_file("b.parquet", events([2]), region="")})

    table.json("compact", "--rewrite-all", *APPLY)

    table.assert_rows(events([0, 2], None) + events([1], "us"))


@pytest.fixture
def odd_paths(table, writer):
    writer.create(events([0]))
    adds = [
        writer.add_file("Upper/PART-A.parquet", events([1, 2])),
        writer.add_file("a b+c%20é.parquet", events([3])),
        writer.add_file("needless.parquet", events([4]), "%6eeedless.parquet"),
        writer.add_file("absolute.parquet", events([5]), f"file://{table.folder}/absolute.parquet"),
        writer.add_file("hadoop.parquet", events([6]), f"file:{table.folder}/hadoop.parquet"),
    ]
    table.log.commit(*({"add": add} for add in adds))
    writer.delete_by_vector(adds[0]["path"], [0], prefix="Ab")
    return adds


def test_h77_removes_repeat_the_logged_path_and_vector(table, odd_paths):
    inputs, files = table.log.state().live.keys(), table.log.needed()

    table.json("compact", *APPLY)

    assert len(table.log.state().live) == 1
    assert table.log.state().tombstones.keys() >= inputs
    table.assert_rows(events([0, 2, 3, 4, 5, 6]))
    assert table.vacuum(*AT_ONCE).vanished == files


def test_h77_a_vacuum_knows_a_live_file_by_any_spelling(table, odd_paths):
    stray = litter(table.folder, "stray.parquet")
    table.log.age(days=30)

    assert table.apply("expire").vanished == stray


def test_h77_a_delete_on_an_input_ends_a_planned_optimize(table, writer, odd_paths):
    plan = table.json("compact")
    writer.delete_by_vector(odd_paths[0]["path"], [0, 1])

    assert table.refusal("compact", "--plan", plan["id"])
    table.json("compact", *APPLY)
    table.assert_rows(events([0, 3, 4, 5, 6]))


@pytest.fixture
def checkpointed(table, writer):
    """Six loads of one row, with checkpoints at 2 and 4 and no commit before 2. Gives a file that may be vacuumed."""
    writer.create(*(events([key]) for key in range(3))).open().create_checkpoint()
    for key in (3, 4):
        writer.append(events([key]))
    writer.open().create_checkpoint()
    writer.append(events([5]))
    for version in (0, 1):
        table.log.file(version).unlink()
    return litter(table.folder, "stray.parquet")


def split_checkpoint(log, version):
    whole = log.file(version, "checkpoint.parquet")
    actions, parts = pq.read_table(whole), [log.file(version, f"checkpoint.{n:010}.{3:010}.parquet") for n in (1, 2, 3)]
    for start, part in enumerate(parts):
        pq.write_table(actions.take(list(range(start, len(actions), 3))), part)
    whole.unlink()
    (log.folder / "_last_checkpoint").write_text(json.dumps({"version": version, "size": len(actions), "parts": 3}))
    return parts


def move_to_sidecars(log, version):
    """Makes a v2 checkpoint of a classic one."""
    whole, state = log.file(version, "checkpoint.parquet"), log.state(version)
    features = {"readerFeatures": ["v2Checkpoint"], "writerFeatures": ["v2Checkpoint"]}
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
    log.file(version).write_text(f"{log.file(version).read_text().strip()}\n{json.dumps(protocol)}\n")
    actions = [{"checkpointMetadata": {"version": version}}, protocol, {"metaData": state.metadata}]
    files = pq.read_table(whole, columns=["add", "remove"])
    files = files.filter(files["add"].is_valid())
    sidecars = [log.folder / "_sidecars" / f"{uuid4()}.parquet" for _ in range(2)]
    sidecars[0].parent.mkdir(exist_ok=True)
    for sidecar, part in zip(sidecars, (files[:2], files[2:]), strict=True):
        pq.write_table(part, sidecar)
        actions += [{"sidecar": {"path": sidecar.name, "sizeInBytes": sidecar.stat().st_size, "modificationTime": 0}}]
    log.file(version, f"checkpoint.{uuid4()}.json").write_text("\n".join(map(json.dumps, actions)))
    whole.unlink()
    (log.folder / "_last_checkpoint").unlink()
    return sidecars


CHECKPOINTS = {
    "missing_part": lambda log: split_checkpoint(log, 4)[1].unlink(),
    "all_parts": lambda log: split_checkpoint(log, 4),
    "stale_pointer": lambda log: (log.folder / "_last_checkpoint").write_text('{"version":2,"size":5}'),
    "torn_pointer": lambda log: (log.folder / "_last_checkpoint").write_text('{"vers'),
    "no_pointer": lambda log: (log.folder / "_last_checkpoint").unlink(),
    "sidecars": lambda log: move_to_sidecars(log, 4),
}


@pytest.mark.parametrize("case", CHECKPOINTS)
def test_h78_the_latest_complete_checkpoint_gives_the_whole_state(table, checkpointed, case):
    CHECKPOINTS[case](table.log)
    backdate(table.folder, days=60)

    assert sorted(row["id"] for row in table.scan()) == list(range(6))
    assert table.apply("expire").vanished == checkpointed
    table.json("clean-log", *APPLY)

    assert table.log.versions[0] == (2 if case == "missing_part" else 4)
    # deltalake trusts the pointer, even where the checkpoint that it names is incomplete or gone.
    (table.log.folder / "_last_checkpoint").unlink(missing_ok=True)
    table.assert_rows(events(range(6)))


@pytest.mark.parametrize("damage", ["gap", "torn_commit", "missing_sidecar", "torn_checkpoint", "no_checkpoint"])
def test_h78_a_partial_state_is_an_error_and_deletes_nothing(table, writer, checkpointed, damage):
    log = table.log
    writer.append(events([6]))
    match damage:
        case "gap":
            log.file(5).unlink()
        case "torn_commit":
            log.file(5).write_text(log.file(5).read_text()[:-40])
        case "missing_sidecar":
            move_to_sidecars(log, 4)[1].unlink()
        case "torn_checkpoint":
            log.file(4, "checkpoint.parquet").write_bytes(b"PAR1")
        case "no_checkpoint":
            log.file(4, "checkpoint.parquet").unlink()
    if damage not in ("gap", "torn_commit"):
        log.file(2, "checkpoint.parquet").unlink()
    backdate(table.folder, days=60)
    before = table.files()

    assert table.lakeward.run("scan", table.folder, "--count").returncode != 0
    for command in ("expire", "clean-log", "compact", "checkpoint"):
        assert table.lakeward.run(command, table.folder, *APPLY).returncode != 0, command
    assert table.files() == before


def test_log_clean_up_keeps_what_the_retained_versions_start_from(table, writer, checkpointed):
    sidecars = move_to_sidecars(table.log, 4)
    unused = shutil.copy(sidecars[0], sidecars[0].with_name(f"{uuid4()}.parquet"))
    backdate(table.folder, days=60)
    table.log.commit({"add": writer.add_file("late.parquet", events([6]))})
    table.checkpoint()

    assert "--force" in table.refusal("clean-log", "--older-than", "1d")
    vanished = table.clean_log().vanished

    assert vanished == {table.log.file(2), table.log.file(3), table.log.file(2, "checkpoint.parquet"), unused}
    table.assert_rows(events(range(6)), 5)


@pytest.mark.parametrize("source", ["commits", "checkpoint"])
def test_x07_vacuum_ages_a_file_by_its_removal_and_keeps_live_vectors(table, writer, source):
    writer.create(events(range(4)))
    marked = only_path(table)
    recent, dead = (writer.add_file(f"{key}.parquet", events([key])) for key in (4, 5))
    table.log.commit({"add": recent}, {"add": dead})
    table.log.commit(removal(dead))
    [old_vector] = (path for path in table.log.needed(writer.delete_by_vector(marked, [0])) if path.suffix == ".bin")
    before_removal = writer.delete_by_vector(marked, [0, 1], prefix="xY")
    table.log.age(days=365)
    table.log.commit(removal(recent, hours_ago=1))
    if source == "checkpoint":
        table.checkpoint()
        table.clean_log(*AT_ONCE)

    assert table.vacuum().vanished == {table.log.path(dead), old_vector}

    table.assert_rows(events([2, 3]))
    if source == "commits":
        table.assert_rows(events([2, 3, 4]), before_removal)


def test_vacuum_keeps_the_vector_of_a_recent_tombstone(table, writer):
    writer.create(events(range(4)))
    marked = writer.delete_by_vector(only_path(table), [0])
    table.log.age(days=365)
    table.optimize("--rewrite-all")

    table.assert_spared("expire")

    table.restore(marked)


def test_vacuum_follows_the_tables_own_retention(table, writer):
    writer.create(events([0]), events([1]), properties={"delta.deletedFileRetentionDuration": "interval 4 weeks"})
    writer.delete("id = 0")
    table.log.age(days=20)

    table.assert_spared("expire")
    assert "--force" in table.refusal("expire", "--older-than", "7d")
    table.log.age(days=10)
    assert table.vacuum().vanished == table.log.needed(0)


def test_vacuum_deletes_nothing_of_the_table_that_a_clone_points_to(table, writer, tmp_path):
    writer.create(events([0]))
    source = tmp_path / "lake" / "source.parquet"
    borrowed = writer.add_file("../source.parquet", events([1]), source.as_uri())
    table.log.commit({"add": borrowed})
    table.log.commit(removal(borrowed))
    stray = litter(table.folder, "stray.parquet")
    table.log.age(days=30)

    assert table.vacuum().vanished == stray
    assert source.is_file()

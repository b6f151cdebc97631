"""Delta tables that Spark, Databricks and delta-rs wrote, read in place and maintained as copies."""

from functools import partial

import pytest

from harness.corpus import FIGURES, each_of, left_alone, published, writable_copy
from harness.delta.readers import read_deltalake, read_files
from harness.delta.table import AT_ONCE, Delta

TABLES = published("delta")
tables = partial(each_of, TABLES)


def is_maintained(table):
    return "protocol:liquid" not in table["features"]


@pytest.fixture(scope="module", autouse=True)
def corpus_stays_as_it_is(corpus):
    with left_alone(corpus / "delta"):
        yield


@pytest.fixture
def table(lakeward, corpus, name):
    reader = read_deltalake if "deltalake" in TABLES[name]["checked_by"] else read_files
    return Delta(lakeward, corpus / TABLES[name]["path"], reader)


@pytest.fixture
def copy(table, tmp_path):
    return Delta(table.lakeward, writable_copy(table.folder, tmp_path / "copy"), table.reader)


def test_the_corpus_is_complete():
    assert len(TABLES) == 15


@tables()
def test_show_and_count_give_the_published_figures(table, name):
    expected, shown = TABLES[name], table.json("show")
    assert {key: shown[key] for key in FIGURES} == {key: expected[key] for key in FIGURES}
    assert shown["problems"] == []
    assert table.json("scan", "--count") == expected["rows"]


@tables()
def test_scan_gives_the_values_that_another_reader_sees(table, name):
    assert table.rows().total() == TABLES[name]["rows"]
    if table.reader is read_deltalake:
        for version in table.log.versions:
            if all(path.is_file() for path in table.log.needed(version)):
                table.rows(version)


@tables()
def test_history_log_and_partitions_account_for_every_version(table, name):
    versions = [str(version) for version in reversed(table.log.versions)]
    assert [entry["commit"]["id"] for entry in table.json("history")["entries"] if "commit" in entry] == versions
    assert [entry["commit"] for entry in table.json("log")["entries"] if entry["kind"] == "commit"] == versions
    assert sum(each["data_files"] for each in table.json("partitions")["partitions"]) == TABLES[name]["data_files"]


@tables(is_maintained)
def test_upkeep_keeps_the_values(copy):
    copy.optimize("--rewrite-all", "--verify")
    assert copy.json("diff", copy.log.head)["changes"] == []
    assert copy.vacuum(*AT_ONCE).vanished
    copy.assert_whole()
    copy.checkpoint()
    copy.clean_log(*AT_ONCE)
    assert copy.log.versions == [copy.log.head]
    copy.hold("case-1")


@tables(is_maintained)
def test_an_optimize_can_be_restored_away_from_a_checkpoint(copy):
    head = copy.log.head
    copy.optimize("--rewrite-all")
    copy.checkpoint()
    copy.restore(head)
    copy.checkpoint()
    copy.clean_log(*AT_ONCE)
    assert copy.vacuum(*AT_ONCE).vanished


@tables(lambda table: is_maintained(table) and table["snapshots"] > 1)
@pytest.mark.parametrize("command", ["rollback", "revert"])
def test_the_last_change_of_files_is_undone_however_old_its_tombstones_are(copy, command):
    log = copy.log
    last = max(version for version in log.versions if log.actions(version, "add") + log.actions(version, "remove"))
    if log.needed(last - 1) - log.needed():
        # The files come back as copies, which no running vacuum can have listed.
        rows, earlier = copy.rows(last - 1), log.needed(last - 1) - log.needed()
        copy.apply(command, *(["--to", last - 1] if command == "rollback" else [last]))
        assert (copy.rows(), log.needed() & earlier) == (rows, set())
    elif command == "rollback":
        copy.restore(last - 1)
    else:
        copy.apply("revert", last)
        if log.actions(last, "remove"):
            assert copy.rows() == copy.rows(last - 1)
        else:
            # A revert keeps the present columns, so the rows are compared by their files.
            assert log.state().live.keys() == log.state(last - 1).live.keys()
        assert copy.rows().total() == len(copy.reader(copy.folder, last - 1))


@tables(lambda table: not is_maintained(table))
def test_a_feature_that_cannot_be_honoured_is_refused_by_name(copy):
    for command in (["compact", "--rewrite-all"], ["expire", *AT_ONCE], ["checkpoint"], ["clean-log", *AT_ONCE]):
        assert "liquid" in copy.refusal(*command)

"""deltalake writes while Lakeward works. Races at a chosen moment need a proxy, and are in the catalogs tier."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from threading import Event

from deltalake.exceptions import CommitFailedError

from harness.cli import APPLY
from harness.delta.table import AT_ONCE
from harness.samples import events


@contextmanager
def appending(writer):
    """Yields the rows whose commits were acknowledged, by version."""
    acknowledged, stop = {}, Event()

    def append():
        for key in count(100):
            # deltalake gives up an append that meets a commit which deletes rows.
            with suppress(CommitFailedError):
                acknowledged[writer.append(events([key]))] = events([key])[0]
            if stop.wait(0.02) and acknowledged:
                return

    with ThreadPoolExecutor(1) as pool:
        appender = pool.submit(append)
        try:
            yield acknowledged
        finally:
            stop.set()
            appender.result()


def test_upkeep_beside_appends_loses_and_doubles_no_row(table, writer):
    writer.create(events([0]), events([1]), by=["region"])

    with appending(writer) as acknowledged:
        for command, *options in 6 * [["compact", "--rewrite-all"], ["checkpoint"], ["expire", *AT_ONCE]]:
            assert table.json(command, *options, *APPLY)["state"] == "done"

    operations = [table.log.actions(version, "commitInfo")[0]["operation"] for version in table.log.versions[2:]]
    assert operations.count("OPTIMIZE") == 6
    assert "WRITE" in operations[operations.index("OPTIMIZE") :]
    table.assert_rows([*events([0, 1]), *acknowledged.values()])


def test_reverts_beside_appends_take_back_only_their_own_rows(table, writer):
    writer.create(*(events([key]) for key in range(6)))

    with appending(writer) as acknowledged:
        for version in range(1, 6):
            table.json("revert", version, *APPLY)

    table.assert_rows([*events([0]), *acknowledged.values()])


def test_a_restore_beside_appends_keeps_exactly_those_that_follow_it(table, writer):
    writer.create(events([0]), events([1]))

    with appending(writer) as acknowledged:
        table.json("rollback", "--to", 0, "--drop-newer", *APPLY)

    [restore] = (version for version in table.log.versions if table.log.actions(version, "remove"))
    table.assert_rows(events([0]) + [row for version, row in acknowledged.items() if version > restore])


def test_a_planned_optimize_survives_an_append(table, writer):
    writer.create(events([0]), events([1]))
    plan = table.json("compact")
    writer.append(events([2]))

    table.lakeward.apply(plan)

    table.assert_rows(events(range(3)))


def test_an_optimize_beside_deletes_commits_the_partitions_that_they_leave_alone(table, writer):
    rows = [{**row, "region": region} for row, region in zip(events(range(12)), "ab" * 6, strict=True)]
    writer.create(rows[:4], rows[4:8], rows[8:], by=["region"])
    plan = table.json("compact")
    writer.delete("id = 0")

    receipt = table.lakeward.apply(plan)["receipt"]

    assert [warning["title"] for warning in receipt["warnings"]] == ["A group in region=a was left as it is."]
    assert len(list(table.folder.glob("region=a/*"))) == len(list(table.folder.glob("region=b/*"))) == 4
    assert len(writer.open().file_uris()) == 4
    table.assert_rows(rows[1:])


def test_a_planned_vacuum_spares_what_a_restore_brought_back(table, writer):
    writer.create(events([0]), events([1])).delete("id = 1")
    table.lakeward.acknowledge_all(table.folder)
    plan = table.json("expire", *AT_ONCE)
    assert not plan["nothing_to_do"]
    writer.open().restore(1)

    table.assert_spared("expire", *AT_ONCE, "--plan", plan["id"])

    table.assert_rows(events([0, 1]))

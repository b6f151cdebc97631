"""The metastore's lock protocol."""

import re
import socket
from threading import Timer

import pytest
from hive_metastore.ttypes import (
    LockComponent,
    LockLevel,
    LockRequest,
    LockType,
    ShowLocksRequest,
    UnlockRequest,
)

from harness.api import eventually
from harness.cli import APPLY, REFUSED
from harness.processes import HOST
from harness.remote.catalogs import HIVE4_COMMIT, HIVE_COMMIT
from harness.remote.table import RemoteTable
from harness.remote.user import UNKNOWN


@pytest.fixture(params=["hive", "hive3", "hive4"])
def kind(request):
    return request.param


class Metastore:
    def __init__(self, catalog):
        self.catalog = catalog

    def call(self, method, *arguments):
        with self.catalog._client as client:
            return getattr(client, method)(*arguments)

    def entry(self):
        return self.call("get_table", "db", "t")

    def locks(self):
        return [lock.lockid for lock in self.call("show_locks", ShowLocksRequest()).locks]

    def end_locks(self):
        """As the metastore does when a lock times out."""
        for lock in self.locks():
            self.call("unlock", UnlockRequest(lock))


@pytest.fixture
def hive(source):
    metastore = Metastore(source.catalog)
    yield metastore
    left = metastore.locks()
    metastore.end_locks()
    assert left == []


def test_a_commit_rereads_under_the_lock_and_changes_only_the_pointer(table, source, hive):
    before = hive.entry()
    before.parameters["comment"], before.sd.cols[0].comment, before.retention = "Orders", "The key", 7
    before.sd.serdeInfo.parameters = {"kept": "yes"}
    hive.call("alter_table", "db", "t", before)

    table.compact()

    calls = source.proxy.thrift_calls()
    locked = " ".join(calls[calls.index("lock") : calls.index("unlock")])
    assert locked.index("get_table") < locked.rindex("heartbeat", 0, locked.index("alter_table"))
    after = hive.entry()
    assert after.parameters["previous_metadata_location"] == before.parameters["metadata_location"]
    assert after.parameters["comment"] == "Orders"
    assert (after.sd, after.owner, after.retention, after.tableType) == (before.sd, before.owner, 7, before.tableType)
    table.assert_whole()


@pytest.mark.parametrize(("place", "position"), [("", 3), ("AFTER id", 1)])
def test_engines_that_read_the_metastores_columns_see_a_new_one(table, hive, place, position):
    table.apply("evolve", f"ADD COLUMN score int {place}")

    columns = [(column.name, column.type) for column in hive.entry().sd.cols]
    assert (len(columns), columns[position]) == (4, ("score", "int"))


def test_a_commit_waits_for_another_writers_lock(table, source, hive):
    hive.call("lock", LockRequest([LockComponent(LockType.EXCLUSIVE, LockLevel.TABLE, "db", "t")], None, "me", "here"))
    [theirs], calls_meanwhile = hive.locks(), []

    def release():
        calls_meanwhile.extend(source.proxy.thrift_calls())
        hive.call("unlock", UnlockRequest(theirs))

    timer = Timer(0.5, release)
    source.proxy.on(rb"^.{8}lock", timer.start)

    table.compact()

    timer.join()
    assert [call for call in calls_meanwhile if call.startswith("alter")] == []
    assert table.rewrites() == 1
    table.assert_whole()


def test_a_slow_commit_keeps_its_lock_alive(table, user, source, hive):
    user.configure(prod=source.settings | {"hive.lock-heartbeat-interval-ms": "100"})
    source.proxy.on(HIVE_COMMIT, lambda: eventually(lambda: source.proxy.thrift_calls().count("heartbeat") >= 4))

    table.compact()

    assert source.proxy.thrift_calls().count("heartbeat") >= 4
    table.assert_whole()


@pytest.mark.parametrize("moment", [rb"^.{8}heartbeat", HIVE_COMMIT], ids=["before-confirming", "before-altering"])
def test_a_lock_that_times_out_loses_no_other_writers_commit(table, user, source, hive, kind, moment):
    rival = source.proxy.on(moment, lambda: (hive.end_locks(), table.append()))

    result = user.run("compact", table.id, "--rewrite-all", *APPLY)

    assert rival.hits == 1
    if (kind, moment) == ("hive3", HIVE_COMMIT):
        # Nothing stops the request there, so the user must be told.
        assert (result.returncode, "one writer may overwrite another" in result.stderr) == (UNKNOWN, True)
        return
    table.assert_whole()
    if result.returncode != UNKNOWN:
        assert table.rewrites() == int(result.returncode == 0)


def test_the_lock_is_kept_while_a_lost_request_may_still_land(table, source, hive, kind):
    commit = HIVE4_COMMIT if kind == "hive4" else HIVE_COMMIT

    def cut():
        raise ConnectionResetError

    source.proxy.on(commit, cut)

    table.compact(exit_code=UNKNOWN)

    assert (len(hive.locks()), table.rewrites()) == (1, 0)
    [late] = (request for request in source.proxy.requests if re.search(commit, request, re.DOTALL))
    with socket.create_connection((HOST, source.proxy.upstream)) as connection:
        connection.sendall(late)
        connection.recv(1024)
    hive.end_locks()
    assert table.rewrites() == 1
    table.assert_whole()


def test_without_locks_the_metastore_compares_the_pointer(user, source, hive, kind):
    """Hive 3.1 does not look at the expected value, and Hive 4.0 cannot on Derby."""
    table = RemoteTable(user, source, **{"engine.hive.lock-enabled": "false"})
    table.append(2)
    if kind != "hive":
        before = hive.entry()
        assert "engine.hive.lock-enabled" in table.compact(exit_code=REFUSED)["error"]["message"]
        assert hive.entry() == before
        table.assert_whole()
        return
    rival = source.proxy.on(HIVE_COMMIT + rb"(?!.*\x04none)", table.append)

    table.compact()

    assert "lock" not in source.proxy.thrift_calls()
    assert (rival.hits, table.rewrites()) == (1, 1)
    table.assert_whole()


def test_other_formats_are_left_out(table, user, hive):
    plain = hive.entry()
    plain.tableName, plain.parameters = "plain", {"EXTERNAL": "TRUE"}
    hive.call("create_table", plain)
    try:
        assert user.tables() == {table.id}
        assert "Iceberg" in user.run("show", "prod.db.plain").stderr
    finally:
        hive.call("drop_table", "db", "plain", False)

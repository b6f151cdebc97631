"""How many requests a job makes of an object store, and that it does not wait for them one at a time."""

import random
from threading import Barrier, BrokenBarrierError, Lock

import pytest

from harness.cli import APPLY
from harness.delta.writer import Writer
from harness.remote.http_proxy import ALWAYS, delay
from harness.remote.stores import deltalake_options, s3_error
from harness.remote.table import RemoteTable, read
from harness.samples import events
from harness.values import multiset
from harness.warehouse import append

COMMITS = 8
DATA = r"^(GET|HEAD) .*/region.*\.parquet"


class Meeting:
    """Holds requests back until so many are under way, which a client that waits for each never gets to."""

    def __init__(self, proxy, pattern, size):
        self.barrier, self.took_place = Barrier(size), False
        proxy.rules.clear()
        proxy.on(pattern, self.attend, ALWAYS)

    def attend(self, request, upstream):
        try:
            if not self.took_place:
                self.barrier.wait(2)
                self.took_place = True
        except BrokenBarrierError:
            self.barrier.reset()
        return upstream(request)


@pytest.fixture(params=["iceberg", "delta"])
def history(request, user, source):
    """A table's name, and the ids of its commits. Each adds a file."""
    if request.param == "iceberg":
        table = RemoteTable(user, source)
        return table.id, table.append(COMMITS)
    store = source.store
    user.configure(lake={"uri": store.root, **store.properties, "lakeward.unsafe-folder-commits": "true"})
    Writer(f"{store.root}/db/t", deltalake_options(store)).create(*(events([n]) for n in range(COMMITS)), by=["region"])
    return "lake.db.t", list(range(COMMITS))


def test_each_job_fetches_several_data_files_at_once_and_each_only_once(user, source, history, tmp_path):
    (name, commits), proxy = history, source.store.proxy
    jobs = [
        ["scan", name, "--output", tmp_path / "rows.parquet"],
        ["scan", name, "--count", "--where", "note LIKE '%e%'"],
        ["check", name, "--deep"],
        ["diff", name, commits[0], commits[-1]],
        ["find", name, "--where", "note LIKE '%e%'"],
        ["compact", name, *APPLY],
    ]
    for job in jobs:
        meeting = Meeting(proxy, DATA, 6)
        proxy.requests.clear()
        user.json(*job)
        assert meeting.took_place, job
        assert len(proxy.seen(DATA)) <= COMMITS, job


def test_a_first_sync_reads_several_commits_at_once(user, source):
    table = RemoteTable(user, source)
    commits = table.append(COMMITS)
    meeting = Meeting(source.store.proxy, r"^GET .*-m0\.avro", 6)

    user.json("audit", "sync", table.id)

    assert meeting.took_place
    for commit in commits[1], commits[-1]:
        assert len(user.json("audit", "lineage", table.id, "--commit", commit)["commit"]["added_files"]) == 1


def test_a_large_file_is_read_and_written_in_parts_side_by_side(user, source):
    table, noise = RemoteTable(user, source), random.Random(0)
    rows = [{"id": each, "region": "eu", "note": noise.randbytes(20_000).hex()} for each in range(1000)]
    append(table.load(), rows)
    for pattern in (r"^PUT .*partNumber", DATA):
        meeting = Meeting(source.store.proxy, pattern, 3)
        table.compact()
        assert meeting.took_place, pattern
    assert read(table.load()) == multiset(rows)


def test_a_store_that_takes_only_a_few_requests_at_once_gets_fewer(user, source):
    table, lock, counts = RemoteTable(user, source), Lock(), {"under way": 0, "refused": 0}
    append(table.load(), [row for number in range(300) for row in events([number], f"r{number}")])

    def throttle(request, upstream):
        with lock:
            is_refused = counts["under way"] >= 8
            counts["refused" if is_refused else "under way"] += 1
        if is_refused:
            return s3_error(503, "SlowDown")
        try:
            return delay(0.02)(request, upstream)
        finally:
            with lock:
                counts["under way"] -= 1

    source.store.proxy.on(DATA, throttle, ALWAYS)

    assert len(user.scan(table.id)) == 300
    assert 0 < counts["refused"] < 150

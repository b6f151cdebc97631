"""An object store that denies, throttles or fails."""

import json
import random
from dataclasses import replace

import pytest

from harness.cli import APPLY, FAILED, REFUSED
from harness.remote.http_proxy import ALWAYS, answer, delay
from harness.remote.stores import BUCKET, DELETES, aws_client, s3_error
from harness.remote.table import RemoteTable, reachable, read
from harness.values import multiset
from harness.warehouse import append

DENY = answer(s3_error(403, "AccessDenied"))
LISTS = r"^GET .*[?&]list-type="


@pytest.mark.parametrize("denied", [r"\.metadata\.json", r"/snap-.*\.avro", r"-m0\.avro"])
def test_nothing_is_deleted_when_metadata_is_denied(table, user, denied):
    table.compact()
    table.store.put(f"{table.location}/data/stray.parquet")
    before = table.state()
    table.store.proxy.on(f"^(GET|HEAD) .*{denied}", DENY, ALWAYS)

    for command in (["expire", "--older-than", "0s"], ["orphans", "--older-than", "0s", "--force"]):
        result = user.run(*command, table.id, *APPLY)
        assert result.returncode in (FAILED, REFUSED)
        assert "no permission" in result.stderr
        assert "roll back" not in result.stderr

    assert table.state() == before


def test_a_denied_data_file_is_not_taken_for_lost(table, user):
    before = table.state()
    table.store.proxy.on(rf"{LISTS}|^(GET|HEAD) .*\.parquet", DENY, ALWAYS)

    check = user.json("check", table.id, exit_code=FAILED)
    repair = user.run("repair", table.id, *APPLY)

    assert not check.get("fixes")
    assert not check.get("damaged_snapshots")
    assert repair.returncode != 0
    assert "usage" not in repair.stderr.lower()
    assert user.error("scan", table.id, exit_code=FAILED)["kind"] != "not_found"
    assert table.state() == before


def test_a_denied_folder_is_not_taken_for_empty(table, user):
    user.configure(storage=table.store.properties)
    table.store.proxy.on("", DENY, ALWAYS)

    assert user.error("show", table.location, exit_code=FAILED)["kind"] != "not_found"
    listing = user.run("tables", table.store.root)
    assert "403" in listing.stdout + listing.stderr or "permission" in listing.stdout + listing.stderr


def test_a_denied_delete_is_reported(table, user):
    table.compact()
    files = table.files()
    table.store.proxy.on(DELETES, DENY, ALWAYS)

    result = user.run("--json", "expire", table.id, "--older-than", "0s", *APPLY)

    receipt = json.loads(result.stdout)["receipt"]["expire"]
    assert (receipt["deleted_files"], files <= table.files()) == (0, True)
    assert (result.returncode, bool(receipt["failures"])) == (FAILED, True)
    table.assert_whole()


def test_throttled_requests_are_repeated_after_a_pause(table):
    proxy, slow_down = table.store.proxy, answer(s3_error(503, "SlowDown"))
    patterns = [r"^GET .*\.metadata\.json", r"^GET .*\.parquet", r"^PUT .*\.parquet", r"^PUT .*\.json", DELETES]
    rules = [proxy.on(pattern, slow_down, 2) for pattern in patterns]
    before = reachable(table.load())

    table.compact()
    table.expire()

    assert [rule.hits for rule in rules] == [2] * len(rules)
    refused, _, accepted, *_ = proxy.seen(patterns[0])
    assert accepted.time - refused.time > 0.05
    assert (before - reachable(table.load())) & table.files() == set()
    table.assert_whole()


def test_a_read_that_breaks_off_is_repeated(table):
    losses = [table.store.proxy.on(rf"^GET .*\.{kind}", answer(None)) for kind in ("json", "avro", "parquet")]

    table.assert_scanned()

    assert [loss.hits for loss in losses] == [1, 1, 1]


def test_requests_overlap_and_deletes_go_in_bulk(table):
    table.append(9)
    proxy = table.store.proxy
    proxy.on(r"^GET .*\.avro", delay(0.05), ALWAYS)

    table.compact()
    receipt = table.expire()["receipt"]["expire"]

    assert proxy.peak > 4
    assert len(proxy.seen(DELETES)) <= 4 < 30 < receipt["deleted_files"]
    table.assert_whole()


# moto checks no signatures, so the proxy can alter the query.
@pytest.mark.parametrize("kind", ["sqlite-moto"])
def test_orphans_are_found_on_every_page_of_a_listing(table):
    def two_to_a_page(request, upstream):
        return upstream(replace(request, target=request.target + "&max-keys=2"))

    files = table.files()
    for name in ("a", "data/z", "z"):
        table.store.put(f"{table.location}/{name}.parquet")
    table.store.proxy.on(LISTS, two_to_a_page, ALWAYS)

    table.remove_orphans()

    assert table.store.proxy.seen("continuation-token")
    assert table.files() == files


def test_a_large_file_goes_in_parts_and_a_failed_upload_is_aborted(user, source, minio):
    table, noise = RemoteTable(user, source), random.Random(0)
    rows = [{"id": each, "region": "eu", "note": noise.randbytes(20_000).hex()} for each in range(1000)]
    for half in (rows[:500], rows[500:]):
        append(table.load(), half)
    before, proxy = table.state(), table.store.proxy
    denial = proxy.on(r"^PUT .*partNumber=2", DENY)

    table.compact(exit_code=FAILED)

    assert (denial.hits, table.state()) == (1, before)
    assert aws_client("s3", minio).list_multipart_uploads(Bucket=BUCKET).get("Uploads", []) == []
    table.compact()
    assert read(table.load()) == multiset(rows)


def test_new_objects_are_encrypted_as_asked(table, user, source, minio):
    user.configure(prod=source.settings | {"s3.sse.type": "kms", "s3.sse.key": "dummy-key"})
    before = table.files()

    table.compact()

    s3, keys = aws_client("s3", minio), [file.removeprefix(f"s3://{BUCKET}/") for file in table.files() - before]
    assert {s3.head_object(Bucket=BUCKET, Key=key).get("ServerSideEncryption") for key in keys} == {"aws:kms"}
    table.assert_whole()


def test_orphans_go_to_a_quarantine_in_the_bucket_and_come_back(table, user):
    store, files = table.store, table.files()
    user.configure(storage=store.properties, prod=table.source.settings)
    stray = store.put(f"{table.location}/data/a, é%2F.parquet", b"content")

    job = table.apply("orphans", "--older-than", "0s", "--force", "--quarantine", f"{store.root}/held")

    assert table.files() == files
    table.apply("quarantine", job["receipt"]["files"]["quarantine"], "--restore")
    assert store.get(stray) == b"content"

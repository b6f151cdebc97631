"""Storage keys that a REST catalog hands out. MinIO issues them, and confines each to its folder."""

import time
from urllib.parse import unquote

import pytest

from harness.cli import APPLY
from harness.remote.http_proxy import delay
from harness.remote.scripted_rest import ScriptedRest
from harness.remote.stores import aws_client, s3_error
from harness.remote.vending import confined_keys


@pytest.fixture
def kind():
    return "rest"


class Vendor:
    """MinIO's keys last at least 15 minutes, so the proxy ends them sooner."""

    def __init__(self, minio, proxy):
        self.sts, self.minio = aws_client("sts", minio), proxy.upstream
        self.expiry, self.late = {}, []
        proxy.upstream = self.check

    def check(self, request):
        if self.expiry.get(request.access_key, 0) < time.time():
            self.late.append(request)
            return s3_error(400, "ExpiredToken")
        return self.minio(request)

    def keys(self, folder, seconds=600, listing=False):
        keys = confined_keys(self.sts, folder, seconds, listing)
        self.expiry[keys["s3.access-key-id"]] = time.time() + seconds
        return keys


@pytest.fixture
def vendor(minio, s3):
    return Vendor(minio, s3.proxy)


@pytest.fixture
def script(source, user):
    user.configure(prod={key: value for key, value in source.settings.items() if "access-key" not in key})
    source.proxy.upstream = ScriptedRest(source.proxy.upstream)
    return source.proxy.upstream


def test_keys_in_a_tables_config_are_used(table, source, vendor, script):
    script.vend = lambda: {"config": vendor.keys(table.location)}

    table.compact()
    table.expire()

    table.assert_whole()
    asked = ["x-iceberg-access-delegation" in request.headers for request in source.proxy.seen("^GET .*/tables/t")]
    assert 2 * sum(asked) < len(asked), "most reads of the pointer need no new keys"
    assert [request for request in vendor.late if "/db/t/" in unquote(request.target)] == []


def test_orphans_go_with_keys_for_the_tables_folder_alone(table, vendor, script, monkeypatch):
    credentials = [{"prefix": table.location, "config": vendor.keys(table.location, listing=True)}]
    script.vend = lambda: {"storage-credentials": credentials}
    files = table.files()
    table.store.put(f"{table.location}/data/stray.parquet")

    with monkeypatch.context() as without_keys:
        without_keys.delenv("AWS_ACCESS_KEY_ID")
        without_keys.delenv("AWS_SECRET_ACCESS_KEY")
        table.user.json("orphans", table.id, "--older-than", "0s", "--force", *APPLY)

    assert table.files() == files


def test_the_longest_prefix_wins(table, vendor, script):
    data, metadata = f"{table.location}/data", f"{table.location}/metadata"
    folders = {"s3": "s3://lake/elsewhere", data: data, table.location: metadata}
    credentials = [{"prefix": prefix, "config": vendor.keys(folder)} for prefix, folder in folders.items()]
    script.vend = lambda: {"config": vendor.keys("s3://lake/elsewhere"), "storage-credentials": credentials}

    table.compact()

    assert table.rewrites() == 1
    table.assert_whole()


def test_keys_are_renewed_during_a_job_that_outlasts_them(table, user, vendor, script):
    script.vend = lambda: {"storage-credentials": [{"prefix": "s3", "config": vendor.keys(table.location, 2)}]}
    table.store.proxy.on(r"^PUT .*\.parquet", lambda request, upstream: (upstream(request), time.sleep(2.5))[0])

    table.compact()

    assert len({request.access_key for request in table.store.proxy.requests}) > 1
    assert vendor.late == []
    table.assert_whole()


def test_keys_that_end_without_notice_are_replaced(table, vendor, script):
    def vend():
        keys = vendor.keys(table.location, 2)
        del keys["s3.session-token-expires-at-ms"]
        return {"config": keys}

    script.vend = vend
    table.store.proxy.on(r"^PUT .*\.parquet", delay(2.5))

    table.compact()

    assert vendor.late
    table.assert_whole()

"""What single object stores do in a way of their own."""

import pytest

from harness.remote.http_proxy import ALWAYS, Reply, answer
from harness.remote.servers import REGION
from harness.remote.stores import BUCKET, aws_client, s3_error
from harness.remote.table import reachable


@pytest.mark.parametrize("kind", ["sqlite-abfss"])
@pytest.mark.parametrize("told", [False, True])
def test_a_store_without_batches_gets_single_deletes(table, user, source, told):
    batches = table.store.proxy.on("comp=batch", answer(s3_error(400, "UnsupportedOperation")), ALWAYS)
    user.configure(prod=source.settings | ({"lakeward.bulk-delete": "false"} if told else {}))
    table.compact()
    files, needed = table.files(), reachable(table.load())

    assert table.expire()["receipt"]["expire"]["failures"] == []

    assert files - table.files() == needed - reachable(table.load()) != set()
    assert bool(batches.hits) != told
    table.assert_whole()


@pytest.mark.parametrize("way", ["as MinIO", "as AWS"])
def test_a_bucket_in_another_region_is_followed_there(table, user, source, way):
    def redirect(request, upstream):
        is_right = f"/{REGION}/" in request.headers["authorization"]
        return upstream(request) if is_right else Reply(301, headers={"x-amz-bucket-region": REGION})

    if way == "as AWS":
        table.store.proxy.on("", redirect, ALWAYS)
    user.configure(prod=source.settings | {"s3.region": "eu-west-1"})

    table.compact()

    assert sum("/eu-west-1/" in request.headers["authorization"] for request in table.store.proxy.requests) <= 2
    table.assert_whole()


def test_the_requester_pays(table, user, source):
    user.configure(prod=source.settings | {"s3.requester-pays": "true"})

    table.compact()
    table.expire()

    assert {request.headers.get("x-amz-request-payer") for request in table.store.proxy.requests} == {"requester"}


@pytest.mark.parametrize("kind", ["sqlite-moto"])
def test_a_key_with_an_empty_segment_stays_and_breaks_no_listing(table, moto):
    client, folder = aws_client("s3", moto), table.location.removeprefix(f"s3://{BUCKET}/")

    def keys():
        return {each["Key"] for each in client.list_objects_v2(Bucket=BUCKET, Prefix=folder)["Contents"]}

    for key in ("/odd", "data//odd", "data/odd", "data/stray"):
        client.put_object(Bucket=BUCKET, Key=f"{folder}/{key}", Body=b"stray")
    before = keys()

    table.remove_orphans()

    assert before - keys() == {f"{folder}/data/odd", f"{folder}/data/stray"}

"""A stand-in for the XML API of Google Cloud Storage, which is S3's but for tokens and generations."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from urllib.parse import quote, unquote
from uuid import uuid4

from harness.processes import url
from harness.remote.http_proxy import Reply, Request, forward_to, http_proxy
from harness.remote.stores import Store, aws_client, aws_properties, s3_error

BUCKET = "gcs-lake"
TOKEN = "dummy-secret-of-gcs"


@contextmanager
def gcs_store(minio: int) -> Iterator[Store]:
    client, upstream = aws_client("s3", minio), forward_to(minio)
    with suppress(client.exceptions.BucketAlreadyOwnedByYou):
        client.create_bucket(Bucket=BUCKET)
    resources = [f"arn:aws:s3:::{BUCKET}", f"arn:aws:s3:::{BUCKET}/*"]
    unsigned = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": resources}
    client.put_bucket_policy(Bucket=BUCKET, Policy=json.dumps({"Version": "2012-10-17", "Statement": [unsigned]}))

    def translate(request: Request) -> Reply:
        headers = dict(request.headers)
        if headers.pop("authorization", None) != f"Bearer {TOKEN}":
            return s3_error(401, "AuthenticationRequired")
        if "delete" in request.query:
            return s3_error(400, "NotImplemented")
        if headers.pop("x-goog-if-generation-match", None) == "0":
            headers["if-none-match"] = "*"
        # GCS lets a client escape any character of a path, slashes included.
        target = quote(unquote(request.path)) + request.target.removeprefix(request.path)
        reply = upstream(replace(request, target=target, headers=headers))
        return replace(reply, headers=reply.headers | {"x-goog-generation": "1"})

    with http_proxy(translate) as proxy:
        properties = {"gcs.service.host": proxy.url, "gcs.oauth2.token": TOKEN}
        yield Store(f"gs://{BUCKET}/{uuid4().hex}", proxy, properties, aws_properties("s3", url(minio)))

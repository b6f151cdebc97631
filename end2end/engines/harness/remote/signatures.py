"""Checks AWS signatures, since neither moto nor Iceberg's REST server looks at them, and makes Azure's."""

import hmac
import re
from base64 import b64decode, b64encode
from dataclasses import replace
from hashlib import sha256

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.remote.http_proxy import Request
from harness.remote.servers import ACCESS_KEY, AZURE_ACCOUNT, AZURE_KEY, SECRET_KEY


def assert_signed(request: Request, service: str, region: str) -> None:
    form = (
        r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/([^/]+)/([^/]+)/aws4_request, ?SignedHeaders=(.+), ?Signature=(.+)"
    )
    found = re.fullmatch(form, request.headers.get("authorization", ""))
    assert found, f"{request} is not signed"
    assert found.group(1, 2, 3) == (ACCESS_KEY, region, service)
    digest = sha256(request.body).hexdigest()
    assert request.headers.get("x-amz-content-sha256", digest) == digest

    headers = {name: request.headers[name] for name in found[4].split(";")}
    copy = AWSRequest(request.method, f"http://{headers['host']}{request.target}", headers, request.body)
    copy.context["timestamp"] = request.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), service, region)
    assert found[5] == signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy), request


def with_shared_key(request: Request) -> Request:
    headers = request.headers | {"content-length": str(len(request.body) or "")}
    usual = "content-encoding content-language content-length content-md5 content-type date if-modified-since if-match"
    lines = [
        request.method,
        *(headers.get(name, "") for name in f"{usual} if-none-match if-unmodified-since range".split()),
    ]
    lines += sorted(f"{name}:{value}" for name, value in headers.items() if name.startswith("x-ms-"))
    lines += [f"/{AZURE_ACCOUNT}{request.path}", *sorted(f"{name}:{value}" for name, value in request.query.items())]
    digest = b64encode(hmac.digest(b64decode(AZURE_KEY), "\n".join(lines).encode(), sha256)).decode()
    return replace(request, headers=request.headers | {"authorization": f"SharedKey {AZURE_ACCOUNT}:{digest}"})

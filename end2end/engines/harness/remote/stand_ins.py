"""REST catalogs that cannot be run here. Each puts the ways of its source or its manual before Iceberg's own server."""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from harness.remote.http_proxy import ALWAYS, Reply, Request, Upstream, answer, json_reply
from harness.remote.scripted_rest import CLIENT_ID, CLIENT_SECRET, rest_error
from harness.remote.servers import ACCESS_KEY, REGION, SECRET_KEY
from harness.remote.signatures import assert_signed
from harness.remote.stores import DELETES, Store, s3_error
from harness.remote.vending import confined_keys, signature

TABLE = "/v1/{prefix}/namespaces/{namespace}/tables/{table}"
READS = ["GET /v1/{prefix}/namespaces", "GET /v1/{prefix}/namespaces/{namespace}/tables", f"GET {TABLE}"]
WRITES = [f"POST {TABLE}", "POST /v1/{prefix}/namespaces/{namespace}/register"]
TOKEN = "dummy-secret-of-the-catalog"


def is_delegating(request: Request, mode: str) -> bool:
    return mode in request.headers.get("x-iceberg-access-delegation", "").split(",")


@dataclass
class StandIn:
    server: Upstream
    store: Store
    sts: Any

    path: ClassVar[str] = ""
    prefix: ClassVar[str] = "lake"
    endpoints: ClassVar[list[str]] = READS + WRITES

    def connect(self, address: str, folder: Path) -> dict[str, str]:
        """Returns the settings of a source that reaches it at this address."""
        return {"warehouse": "lake"}

    def __call__(self, request: Request) -> Reply:
        if not request.path.startswith(f"{self.path}/v1/"):
            return Reply(404)
        request = replace(request, target=request.target.removeprefix(self.path))
        if refusal := self.admit(request):
            return refusal
        if request.path == "/v1/config":
            return json_reply({"defaults": {}, "overrides": {"prefix": self.prefix}, "endpoints": self.endpoints})
        if not request.path.startswith(f"/v1/{self.prefix}/"):
            return rest_error(404, "NoSuchWarehouseException")
        request = replace(request, target=request.target.replace(f"/{self.prefix}", "", 1))
        if "/tables/" not in request.path:
            return self.server(request)
        if request.method == "POST":
            return self.commit(request)
        reply = self.server(request)
        return json_reply(self.loaded(request, reply.json)) if reply.status == 200 else reply

    def admit(self, request: Request) -> Reply | None:
        """An answer of its own, before the prefix is looked at."""
        return None

    def loaded(self, request: Request, table: Any) -> Any:
        return table

    def commit(self, request: Request) -> Reply:
        return self.server(request)


class Gravitino(StandIn):
    """Version 1.3.0."""

    path = "/iceberg"

    def loaded(self, request: Request, table: Any) -> Any:
        metadata = table["metadata"]
        if request.query.get("snapshots") == "refs" and metadata["last-sequence-number"] > 1:
            del table["metadata-location"]
        return table


class Polaris(Gravitino):
    """Up to version 1.6, which filters snapshots in the same way."""

    path = "/api/catalog"
    endpoints: ClassVar[list[str]] = [*READS, *WRITES, "GET polaris/v1/{prefix}/namespaces/{namespace}/generic-tables"]

    def connect(self, address: str, folder: Path) -> dict[str, str]:
        return {"warehouse": "lake", "credential": f"{CLIENT_ID}:{CLIENT_SECRET}", "scope": "PRINCIPAL_ROLE:ALL"}

    def admit(self, request: Request) -> Reply | None:
        if request.path != "/v1/oauth/tokens":
            return None if request.headers.get("authorization") == f"Bearer {TOKEN}" else rest_error(401)
        if (request.form["client_secret"], request.form["scope"]) != (CLIENT_SECRET, "PRINCIPAL_ROLE:ALL"):
            return json_reply({"error": "invalid_scope"}, 400)
        return json_reply({"access_token": TOKEN, "expires_in": 3600})

    def loaded(self, request: Request, table: Any) -> Any:
        if is_delegating(request, "vended-credentials"):
            location = table["metadata"]["location"]
            keys = confined_keys(self.sts, location, listing=True)
            table |= {"config": keys, "storage-credentials": [{"prefix": location, "config": keys}]}
        return super().loaded(request, table)


class Lakekeeper(StandIn):
    """A warehouse without STS, so it signs each request."""

    path = "/catalog"
    prefix = "0193a4c2-5f6e-7b10-8a3d-2c9e41f07b55"

    def admit(self, request: Request) -> Reply | None:
        if request.path.startswith("/v1/signer/"):
            return signature(request.json, urlsafe_b64decode(request.path.split("/")[3]).decode())
        return None

    def loaded(self, request: Request, table: Any) -> Any:
        signer = f"v1/signer/{urlsafe_b64encode(table['metadata']['location'].encode()).decode()}/v1/aws/s3/sign"
        config = {"s3.signer.uri": f"http://{request.headers['host']}{self.path}/", "s3.signer.endpoint": signer}
        return table | {"config": config | {"s3.remote-signing-enabled": "true", "s3.signer": "S3V4RestSigner"}}

    def commit(self, request: Request) -> Reply:
        if {"type": "assert-create"} in request.json["requirements"]:
            return rest_error(404, "NoSuchTableException")
        for name in (name for update in request.json["updates"] for name in update.get("updates", {})):
            if name in ("write.data.path", "write.metadata.path"):
                error = {"message": f"Unsupported property: {name}", "type": "FailedToSetProperties", "code": 409}
                return json_reply({"error": error}, 409)
        return self.server(request)


class S3Tables(StandIn):
    """Its buckets can be neither listed nor deleted from."""

    path = "/iceberg"
    prefix = "arn%3Aaws%3As3tables%3Aus-east-1%3A111122223333%3Abucket%2Flake"
    endpoints: ClassVar[list[str]] = [*READS, f"POST {TABLE}"]

    def connect(self, address: str, folder: Path) -> dict[str, str]:
        self.store.proxy.on(f"{DELETES}|list-type=2", answer(s3_error(405, "MethodNotAllowed")), ALWAYS)
        signing = {"rest.sigv4-enabled": "true", "rest.signing-name": "s3tables", "rest.signing-region": REGION}
        return signing | {"client.access-key-id": ACCESS_KEY, "client.secret-access-key": SECRET_KEY}

    def __call__(self, request: Request) -> Reply:
        assert_signed(request, "s3tables", REGION)
        return super().__call__(request)


class BigLake(StandIn):
    """A catalog that vends credentials, with Google's token exchange beside it."""

    path = "/iceberg/v1/restcatalog"
    prefix = "projects/1/catalogs/lake"

    def connect(self, address: str, folder: Path) -> dict[str, str]:
        account = external_account(folder, f"{address}{self.path}/v1/token")
        return {"warehouse": "gs://lake", "auth.type": "google", "auth.google.credentials_path": str(account)}

    def admit(self, request: Request) -> Reply | None:
        if request.path == "/v1/token":
            return exchange_token(request, TOKEN)
        if request.headers.get("authorization") != f"Bearer {TOKEN}":
            return rest_error(401)
        is_of_a_table = "/tables/" in request.path or request.path.endswith("/register")
        return rest_error(400) if is_of_a_table and not is_delegating(request, "vended-credentials") else None


class OneLake(StandIn):
    """It only reads."""

    endpoints = READS

    def commit(self, request: Request) -> Reply:
        raise AssertionError("the catalog has said that it takes no commits")


def external_account(folder: Path, token_url: str, **more: object) -> Path:
    """The credentials of a workload whose own token lies in a file."""
    (folder / "own-token").write_text("dummy-secret-of-the-workload\n")
    account = {
        "type": "external_account",
        "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/lake/providers/cluster",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": token_url,
        "credential_source": {"file": str(folder / "own-token")},
    }
    (folder / "account.json").write_text(json.dumps(account | more))
    return folder / "account.json"


def exchange_token(request: Request, token: str) -> Reply:
    form = request.form
    if form["grant_type"].endswith(":token-exchange") and form["subject_token"] == "dummy-secret-of-the-workload":
        return json_reply({"access_token": token, "expires_in": 3600})
    return json_reply({"error": "invalid_grant", "error_description": form["subject_token"]}, 400)


STAND_INS = {each.__name__.lower(): each for each in (Polaris, Gravitino, Lakekeeper, S3Tables, BigLake, OneLake)}

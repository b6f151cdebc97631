"""A catalog with an empty namespace `db`. Lakeward reaches it through a proxy, and PyIceberg directly."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Generic, TypeVar
from urllib.parse import quote
from uuid import uuid4

from pyiceberg.catalog import Catalog
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from harness.processes import HOST, url
from harness.remote.http_proxy import HttpProxy, Reply, Request, Upstream, forward_to, http_proxy, json_reply
from harness.remote.servers import POSTGRES_PASSWORD, POSTGRES_USER, connect_to_postgres
from harness.remote.stores import Store, aws_properties
from harness.remote.tcp_proxy import TcpProxy, tcp_proxy

Proxy = TypeVar("Proxy", covariant=True)
#: The request lines that commit.
REST_COMMIT, GLUE_COMMIT = r"^POST .*/tables/[^/]+$", r"\.UpdateTable$"
HIVE_COMMIT = rb"^.{8}alter_table"
#: Only a commit sends the name of a metadata file.
POSTGRES_COMMIT = rb"\.metadata\.json"


@dataclass
class Source(Generic[Proxy]):
    uri: str
    catalog: Catalog
    store: Store
    proxy: Proxy
    properties: dict[str, str]

    @property
    def settings(self) -> dict[str, str]:
        """Its section of lakeward.toml."""
        return {"uri": self.uri, **self.store.properties, **self.properties}


@contextmanager
def fresh_namespace(catalog: Catalog, store: Store) -> Iterator[None]:
    catalog.create_namespace("db", {"location": f"{store.root}/db"})
    try:
        yield
    finally:
        for name in catalog.list_tables("db"):
            catalog.drop_table(name)
        catalog.drop_namespace("db")


@contextmanager
def sqlite_source(folder: Path, store: Store) -> Iterator[Source[None]]:
    uri = f"sqlite:///{folder}/catalog.db"
    with SqlCatalog("shared", uri=uri, warehouse=store.root, **store.direct) as catalog:
        catalog.create_namespace("db")
        yield Source(uri, catalog, store, None, {"warehouse": store.root})


@contextmanager
def postgres_source(port: int, store: Store) -> Iterator[Source[TcpProxy]]:
    database = f"catalog_{uuid4().hex}"
    with closing(connect_to_postgres(port)) as connection:
        connection.cursor().execute(f"CREATE DATABASE {database}")
    server = f"{POSTGRES_USER}:{quote(POSTGRES_PASSWORD, safe='')}@{HOST}"
    direct = f"postgresql+psycopg2://{server}:{port}/{database}"
    with tcp_proxy(port) as proxy, SqlCatalog("shared", uri=direct, warehouse=store.root, **store.direct) as catalog:
        catalog.create_namespace("db")
        yield Source(f"postgres://{server}:{proxy.port}/{database}", catalog, store, proxy, {"warehouse": store.root})


@contextmanager
def rest_source(port: int, store: Store) -> Iterator[Source[HttpProxy]]:
    catalog = RestCatalog("rest", uri=url(port), **store.direct)
    with http_proxy(forward_to(port)) as proxy, fresh_namespace(catalog, store):
        yield Source(proxy.url, catalog, store, proxy, {})


@contextmanager
def hive_source(port: int, store: Store) -> Iterator[Source[TcpProxy]]:
    settings = {"hive.hive2-compatible": "true", "lock-check-min-wait-time": "0.05", "lock-check-retries": "10"}
    catalog = HiveCatalog("hive", uri=f"thrift://{HOST}:{port}", **settings, **store.direct)
    with tcp_proxy(port) as proxy, fresh_namespace(catalog, store):
        yield Source(f"thrift://{HOST}:{proxy.port}", catalog, store, proxy, {})


@contextmanager
def glue_source(moto: int, store: Store) -> Iterator[Source[HttpProxy]]:
    glue = with_version_check(forward_to(moto))
    with http_proxy(glue) as direct, http_proxy(glue) as proxy:
        catalog = GlueCatalog("glue", None, **aws_properties("glue", direct.url), **store.direct)
        with fresh_namespace(catalog, store):
            yield Source("glue://", catalog, store, proxy, aws_properties("glue", proxy.url))


def glue_error(kind: str, status: int = 400) -> Reply:
    return json_reply({"__type": kind, "Message": kind}, status)


def with_version_check(moto: Upstream) -> Upstream:
    """moto ignores the VersionId of UpdateTable, on which every commit to Glue depends."""
    one_at_a_time = Lock()

    def glue(request: Request) -> Reply:
        with one_at_a_time:
            if request.line.endswith(".UpdateTable") and "VersionId" in request.json:
                name = request.json | {"Name": request.json["TableInput"]["Name"]}
                headers = request.headers | {"x-amz-target": "AWSGlue.GetTable"}
                current = moto(replace(request, headers=headers, body=json_reply(name).body))
                if current.status == 200 and current.json["Table"]["VersionId"] != request.json["VersionId"]:
                    return glue_error("ConcurrentModificationException")
            return moto(request)

    return glue

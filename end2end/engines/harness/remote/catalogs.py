"""A catalog with an empty namespace `db`. Lakeward reaches it through a proxy, and PyIceberg directly."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any, Generic, TypeVar
from urllib.parse import quote
from uuid import uuid4

from hive_metastore.ttypes import GetTableRequest
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.hive import HiveCatalog, _HiveClient
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from harness.processes import HOST, url
from harness.remote.http_proxy import HttpProxy, Reply, Request, Upstream, forward_to, http_proxy, json_reply
from harness.remote.servers import POSTGRES_PASSWORD, POSTGRES_USER, connect_to_postgres
from harness.remote.services import connect_to_mysql
from harness.remote.stand_ins import STAND_INS
from harness.remote.stores import Store, aws_properties
from harness.remote.tcp_proxy import TcpProxy, tcp_proxy

Proxy = TypeVar("Proxy", covariant=True)
#: The request lines that commit.
REST_COMMIT, GLUE_COMMIT = r"^POST .*/tables/[^/]+$", r"\.UpdateTable$"
HIVE_COMMIT = rb"^.{8}alter_table"
#: Hive 4 on Derby fails a change that it is asked to check, so the one that counts follows.
HIVE4_COMMIT = HIVE_COMMIT + rb"(?!.*expected_parameter_key)"
#: Only a commit sends the name of a metadata file.
SQL_COMMIT = rb"\.metadata\.json"


@dataclass
class Source(Generic[Proxy]):
    uri: str
    catalog: Catalog
    store: Store
    proxy: Proxy
    properties: dict[str, str]
    #: Whether the catalog signs requests, so that the source has no keys of its own.
    signs: bool = False

    @property
    def settings(self) -> dict[str, str]:
        """Its section of lakeward.toml."""
        storage = {key: each for key, each in self.store.properties.items() if not (self.signs and "access-key" in key)}
        return {"uri": self.uri, **storage, **self.properties}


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
def stand_in_source(kind: str, port: int, store: Store, sts: Any, folder: Path) -> Iterator[Source[HttpProxy]]:
    with rest_source(port, store) as source:
        source.proxy.upstream = stand_in = STAND_INS[kind](source.proxy.upstream, store, sts)
        properties = stand_in.connect(source.uri, folder)
        yield replace(source, uri=source.uri + stand_in.path, properties=properties, signs=kind == "lakekeeper")


@contextmanager
def service_source(port: int, path: str, warehouse: str, store: Store, signs: bool) -> Iterator[Source[HttpProxy]]:
    """PyIceberg is not told of the catalog's own way to storage, for which it would need further packages."""

    def without_storage(request: Request) -> Reply:
        reply = forward_to(port)(request)
        if reply.status != 200 or not reply.body:
            return reply
        answer = reply.json | {"config": {}, "storage-credentials": []}
        for settings in (answer.get("defaults", {}), answer.get("overrides", {})):
            settings.pop("py-io-impl", None)
        return json_reply(answer)

    with http_proxy(without_storage) as direct, http_proxy(forward_to(port)) as proxy:
        plain = {"header.Accept-Encoding": "identity"}
        catalog = RestCatalog("rest", uri=direct.url + path, warehouse=warehouse, **plain, **store.direct)
        with fresh_namespace(catalog, store):
            yield Source(proxy.url + path, catalog, store, proxy, {"warehouse": warehouse}, signs)


@contextmanager
def mysql_source(port: int, store: Store) -> Iterator[Source[TcpProxy]]:
    database = f"catalog_{uuid4().hex[:16]}"
    with closing(connect_to_mysql(port)) as connection:
        # The catalog's key is too long for four bytes a character.
        connection.cursor().execute(f"CREATE DATABASE {database} CHARACTER SET utf8mb3")
        connection.cursor().execute(f"CREATE USER {database} IDENTIFIED BY %s", [POSTGRES_PASSWORD])
        connection.cursor().execute(f"GRANT ALL ON {database}.* TO {database}")
    server = f"{database}:{quote(POSTGRES_PASSWORD, safe='')}@{HOST}"
    direct = f"mysql+pymysql://{server}:{port}/{database}"
    with tcp_proxy(port) as proxy, SqlCatalog("shared", uri=direct, warehouse=store.root, **store.direct) as catalog:
        catalog.create_namespace("db")
        # The proxy has to see the statements. The server takes a password without TLS once it has seen it with.
        uri = f"jdbc:mysql://{server}:{proxy.port}/{database}?sslMode=DISABLED"
        yield Source(uri, catalog, store, proxy, {"warehouse": store.root})


class HiveClient(_HiveClient):
    """Hive 4.0.1 has dropped two calls that PyIceberg makes."""

    def __enter__(self) -> Any:
        client: Any = super().__enter__()
        client.get_table = lambda dbname, tbl_name: client.get_table_req(GetTableRequest(dbname, tbl_name)).table
        client.get_table_objects_by_name = lambda dbname, tbl_names: [
            client.get_table(dbname, each) for each in tbl_names
        ]
        return client


@contextmanager
def hive_source(port: int, store: Store) -> Iterator[Source[TcpProxy]]:
    settings = {"hive.hive2-compatible": "true", "lock-check-min-wait-time": "0.05", "lock-check-retries": "10"}
    catalog = HiveCatalog("hive", uri=f"thrift://{HOST}:{port}", **settings, **store.direct)
    catalog._client = HiveClient(catalog.properties["uri"])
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

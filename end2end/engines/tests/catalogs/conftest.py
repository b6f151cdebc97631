"""Each server starts when a test first needs it, and lasts for the run."""

import os
from contextlib import ExitStack
from unittest import mock

import pytest

from harness.processes import HOST, url
from harness.remote import catalogs, servers, services, stores
from harness.remote.certificates import issue_certificates
from harness.remote.gcs import gcs_store
from harness.remote.stand_ins import STAND_INS
from harness.remote.table import RemoteTable
from harness.remote.user import User

NESSIE = {"path": "/iceberg", "warehouse": "lake", "signs": True}
UNITY = {"path": f"{services.UNITY_API}/iceberg", "warehouse": services.UNITY_CATALOG, "signs": False}


@pytest.fixture(scope="session", autouse=True)
def loopback_only(offline, tmp_path_factory):
    """A client that ignores its endpoint meets the tripwire, and none finds the developer's own profiles."""
    missing = str(tmp_path_factory.mktemp("aws") / "missing")
    settings = {"AWS_CONFIG_FILE": missing, "AWS_SHARED_CREDENTIALS_FILE": missing}
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        settings[name] = settings[name.upper()] = HOST if name == "no_proxy" else os.environ["AWS_ENDPOINT_URL"]
    with mock.patch.dict(os.environ, settings):
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"):
            os.environ.pop(name, None)
        yield


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as port:
        yield port


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    with servers.azurite(tmp_path_factory.mktemp("azurite")) as port:
        yield port


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    with servers.moto(tmp_path_factory.mktemp("moto")) as port:
        yield port


@pytest.fixture(scope="session")
def postgres_server():
    with servers.postgres() as port:
        yield port


@pytest.fixture(scope="session")
def rest_server(tmp_path_factory, minio):
    properties = stores.aws_properties("s3", url(minio)) | {"warehouse": f"s3://{stores.BUCKET}/rest"}
    with servers.rest(tmp_path_factory.mktemp("rest"), properties) as port:
        yield port


@pytest.fixture(scope="session")
def metastore(tmp_path_factory):
    with servers.metastore(tmp_path_factory.mktemp("metastore")) as port:
        yield port


@pytest.fixture(scope="session")
def hive3(tmp_path_factory):
    with services.hive(tmp_path_factory.mktemp("hive3"), 3) as port:
        yield port


@pytest.fixture(scope="session")
def hive4(tmp_path_factory):
    with services.hive(tmp_path_factory.mktemp("hive4"), 4) as port:
        yield port


@pytest.fixture(scope="session")
def nessie(tmp_path_factory, minio):
    with services.nessie(tmp_path_factory.mktemp("nessie"), minio) as port:
        yield port


@pytest.fixture(scope="session")
def unity(tmp_path_factory, minio):
    with services.unity(tmp_path_factory.mktemp("unity"), minio) as port:
        yield port


@pytest.fixture(scope="session")
def mysql(tmp_path_factory):
    with services.mysql(tmp_path_factory.mktemp("mysql")) as port:
        yield port


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return issue_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if parameters.get("kind") in ("hive3", "hive4", "mysql", "nessie", "unity"):
            item.add_marker("service")


@pytest.fixture
def user(binary, tmp_path):
    return User(binary, tmp_path / "state")


@pytest.fixture
def stack():
    with ExitStack() as contexts:
        yield contexts


@pytest.fixture
def s3(minio):
    with stores.s3_store(minio) as store:
        yield store


@pytest.fixture
def open_source(request, stack, tmp_path):
    def open_source(kind):
        server = request.getfixturevalue
        match kind:
            case "rest":
                source = catalogs.rest_source(server("rest_server"), server("s3"))
            case "postgres":
                source = catalogs.postgres_source(server("postgres_server"), server("s3"))
            case "glue":
                source = catalogs.glue_source(server("moto"), server("s3"))
            case "hive":
                source = catalogs.hive_source(server("metastore"), server("s3"))
            case "hive3" | "hive4":
                source = catalogs.hive_source(server(kind), server("s3"))
            case "mysql":
                source = catalogs.mysql_source(server("mysql"), server("s3"))
            case "nessie":
                source = catalogs.service_source(store=server("s3"), port=server(kind), **NESSIE)
            case "unity":
                source = catalogs.service_source(store=server("s3"), port=server(kind), **UNITY)
            case _ if kind in STAND_INS:
                sts = stores.aws_client("sts", server("minio"))
                source = catalogs.stand_in_source(kind, server("rest_server"), server("s3"), sts, tmp_path)
            case "sqlite-s3":
                source = catalogs.sqlite_source(tmp_path, server("s3"))
            case "sqlite-moto":
                source = catalogs.sqlite_source(tmp_path, stack.enter_context(stores.s3_store(server("moto"))))
            case "sqlite-gcs":
                source = catalogs.sqlite_source(tmp_path, stack.enter_context(gcs_store(server("minio"))))
            case "sqlite-abfss" | "sqlite-wasbs":
                store = stores.azure_store(server("azurite"), kind.removeprefix("sqlite-"))
                source = catalogs.sqlite_source(tmp_path, stack.enter_context(store))
        return stack.enter_context(source)

    return open_source


@pytest.fixture
def kind():
    """A file overrides this fixture, or a test parametrises it."""
    return "sqlite-s3"


@pytest.fixture
def source(open_source, kind, user):
    source = open_source(kind)
    user.configure(prod=source.settings)
    return source


@pytest.fixture
def table(user, source):
    """Three commits of one row each."""
    table = RemoteTable(user, source)
    table.append(3)
    return table

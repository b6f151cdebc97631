"""Starts the servers of the services tier on free loopback ports. Each is a context manager that yields the port."""

import getpass
import hashlib
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pymysql
import requests

from harness.processes import HOST, JAVA_SOURCES, free_port, installed, java, listens, running, url
from harness.remote.certificates import Certificates
from harness.remote.servers import ACCESS_KEY, REGION, SECRET_KEY
from harness.remote.stores import BUCKET, aws_client

UNITY_API = "/api/2.1/unity-catalog"
UNITY_CATALOG = "lake"
TRINO_USER, TRINO_PASSWORD = "keeper@example.org", "dummy-secret-of-trino"


def distribution(pattern: str) -> Path:
    return next(found for found in (installed("LAKEWARD_SERVICES") / "distributions").glob(pattern))


def new_java() -> list[object]:
    return [installed("LAKEWARD_NEW_JAVA") / "bin/java", "-Xmx2g", "-XX:TieredStopAtLevel=1"]


def write_properties(file: Path, settings: Mapping[str, object]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


@contextmanager
def hive(folder: Path, version: int) -> Iterator[int]:
    port, schema = (
        free_port(),
        distribution("apache-hive-*/scripts/metastore/upgrade/derby/hive-schema-4.0.0.derby.sql"),
    )
    command = [*java(installed("LAKEWARD_SERVICES") / f"hive{version}"), JAVA_SOURCES / "Metastore.java"]
    with running([*command, port, version, schema], folder, listens(port)):
        yield port


@contextmanager
def nessie(folder: Path, minio: int) -> Iterator[int]:
    """It signs its clients' requests to MinIO."""
    port, s3 = free_port(), "nessie.catalog.service.s3.default-options"
    settings = {
        "quarkus.http.host": HOST,
        "quarkus.http.port": port,
        "quarkus.management.host": HOST,
        "quarkus.management.port": free_port(),
        "quarkus.otel.sdk.disabled": "true",
        "nessie.catalog.default-warehouse": "lake",
        "nessie.catalog.warehouses.lake.location": f"s3://{BUCKET}/",
        f"{s3}.region": REGION,
        f"{s3}.endpoint": url(minio),
        f"{s3}.path-style-access": "true",
        f"{s3}.access-key": "urn:nessie-secret:quarkus:minio",
        "minio.name": ACCESS_KEY,
        "minio.secret": SECRET_KEY,
    }
    write_properties(folder / "config/application.properties", settings)
    with running([*new_java(), "-jar", distribution("nessie-*.jar")], folder, listens(port)):
        yield port


@contextmanager
def unity(folder: Path, minio: int) -> Iterator[int]:
    """It vends keys for MinIO."""
    port, role = free_port(), {"RoleArn": "arn:aws:iam::123456789012:role/unity", "RoleSessionName": "unity"}
    keys = aws_client("sts", minio).assume_role(**role, DurationSeconds=12 * 3600)["Credentials"]
    settings = {
        "server.env": "test",
        "s3.bucketPath.0": f"s3://{BUCKET}",
        "s3.region.0": REGION,
        "s3.accessKey.0": keys["AccessKeyId"],
        "s3.secretKey.0": keys["SecretAccessKey"],
        "s3.sessionToken.0": keys["SessionToken"],
    }
    write_properties(folder / "etc/conf/server.properties", settings)
    command = [*java(installed("LAKEWARD_SERVICES") / "unity"), JAVA_SOURCES / "unity/Unity.java", port]
    with running(command, folder, listens(port), {"AWS_ENDPOINT_URL": url(minio)}):
        requests.post(f"{url(port)}{UNITY_API}/catalogs", json={"name": UNITY_CATALOG}).raise_for_status()
        yield port


def connect_to_mysql(port: int) -> pymysql.Connection:
    return pymysql.connect(host=HOST, port=port, user="root", autocommit=True)


@contextmanager
def mysql(folder: Path) -> Iterator[int]:
    port = free_port()
    server: list[object] = [installed("LAKEWARD_MYSQL"), "--no-defaults", f"--datadir={folder}/data"]
    server += [f"--user={getpass.getuser()}"]
    subprocess.run([*map(str, server), "--initialize-insecure"], check=True, capture_output=True)
    command = [*server, f"--bind-address={HOST}", f"--port={port}", "--socket=socket", "--mysqlx=OFF", "--skip-log-bin"]
    # A commit must last even so.
    command += ["--autocommit=0"]
    with running(command, folder, lambda: connect_to_mysql(port).close(), unready=pymysql.OperationalError):
        yield port


@contextmanager
def trino(folder: Path, rest: int, minio: int, certificates: Certificates) -> Iterator[int]:
    """Behind TLS and a password. It knows its user by the name before the @, as many companies' do."""
    home, port, plain = distribution("trino-server-core-*/"), free_port(), free_port()
    (folder / "plugin").mkdir()
    (folder / "plugin/iceberg").symlink_to(distribution("trino-iceberg-*/"))
    (folder / "plugin/passwords").symlink_to(home / "plugin/password-authenticators")
    (folder / "secrets-plugin").mkdir()
    (folder / "server.pem").write_text(certificates.key.read_text() + certificates.certificate.read_text())
    digest = hashlib.pbkdf2_hmac("sha1", TRINO_PASSWORD.encode(), b"salt", 1000)
    (folder / "passwords").write_text(f"{TRINO_USER}:1000:{b'salt'.hex()}:{digest.hex()}\n")
    files: dict[str, dict[str, object]] = {
        "config": {
            "node.environment": "test",
            "node.bind-ip": HOST,
            "node.internal-address": HOST,
            "discovery.uri": url(plain),
            "http-server.http.port": plain,
            "http-server.log.enabled": "false",
            "http-server.https.enabled": "true",
            "http-server.https.port": port,
            "http-server.https.keystore.path": "server.pem",
            "http-server.authentication.type": "PASSWORD",
            "http-server.authentication.password.user-mapping.pattern": "(.*)@.*",
            "internal-communication.shared-secret": "dummy",
        },
        "password-authenticator": {"password-authenticator.name": "file", "file.password-file": "passwords"},
        "catalog/lake": {
            "connector.name": "iceberg",
            "iceberg.catalog.type": "rest",
            "iceberg.rest-catalog.uri": url(rest),
            "fs.native-s3.enabled": "true",
            "s3.endpoint": url(minio),
            "s3.region": REGION,
            "s3.path-style-access": "true",
            "s3.aws-access-key": ACCESS_KEY,
            "s3.aws-secret-key": SECRET_KEY,
        },
    }
    for name, settings in files.items():
        write_properties(folder / f"etc/{name}.properties", settings)

    def ready() -> None:
        if requests.get(f"{url(plain)}/v1/info", timeout=30).json()["starting"]:
            raise OSError("Trino is starting")

    command = [
        *new_java(),
        "-Djdk.attach.allowAttachSelf=true",
        "-Dconfig=etc/config.properties",
        "-cp",
        home / "lib/*",
    ]
    with running([*command, "io.trino.server.TrinoServer"], folder, ready):
        yield port

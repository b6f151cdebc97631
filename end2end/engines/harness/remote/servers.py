"""Starts real servers on free loopback ports. Each function is a context manager that yields the port."""

import os
import shutil
import signal
import subprocess
import sys
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psycopg2
import requests

from harness.processes import HOST, JAVA_SOURCES, free_port, installed, java, listens, running, url

REGION = "us-east-1"
ACCESS_KEY, SECRET_KEY = "dummy-access", "dummy-secret-of-s3"
AZURE_ACCOUNT, AZURE_KEY = "dummyaccount", b64encode(b"dummy-secret-of-azure").decode()
POSTGRES_USER, POSTGRES_PASSWORD = "keeper", "dummy-secret@of/postgres"


@contextmanager
def minio(folder: Path) -> Iterator[int]:
    port = free_port()
    command = [installed("LAKEWARD_MINIO"), "server", "--address", f"{HOST}:{port}", "--certs-dir", "certs", "data"]
    environment = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_SITE_REGION": REGION,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_KMS_SECRET_KEY": f"dummy-key:{b64encode(bytes(32)).decode()}",
    }

    def ready() -> None:
        requests.get(f"{url(port)}/minio/health/cluster", timeout=5).raise_for_status()

    with running(command, folder, ready, environment):
        yield port


@contextmanager
def azurite(folder: Path) -> Iterator[int]:
    port = free_port()
    command = [installed("LAKEWARD_AZURITE"), "--blobHost", HOST, "--blobPort", port]
    command += ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    with running(command, folder, listens(port), {"AZURITE_ACCOUNTS": f"{AZURE_ACCOUNT}:{AZURE_KEY}"}):
        yield port


def connect_to_postgres(port: int, database: str = "postgres") -> Any:
    connection = psycopg2.connect(host=HOST, port=port, user=POSTGRES_USER, password=POSTGRES_PASSWORD, dbname=database)
    connection.autocommit = True
    return connection


@contextmanager
def postgres() -> Iterator[int]:
    port, programs = free_port(), installed("LAKEWARD_POSTGRES")
    # PostgreSQL does not run as root, and another user cannot enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "password").write_text(POSTGRES_PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(folder / "password", user)
        options = ["-U", POSTGRES_USER, "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale"]
        initialise = [str(programs / "initdb"), *options, "--encoding=UTF8", "data"]
        subprocess.run(initialise, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)
        command = [programs / "postgres", "-D", "data", "-h", HOST, "-p", port, "-k", "", "-F"]
        with running(
            command,
            folder,
            lambda: connect_to_postgres(port).close(),
            stop=signal.SIGQUIT,
            unready=psycopg2.OperationalError,
            user=user,
        ):
            yield port


@contextmanager
def moto(folder: Path) -> Iterator[int]:
    port = free_port()
    with running([sys.executable, "-m", "moto.server", "--host", HOST, "--port", port], folder, listens(port)):
        yield port


@contextmanager
def rest(folder: Path, properties: Mapping[str, str]) -> Iterator[int]:
    port = free_port()
    settings = {
        "uri": f"jdbc:sqlite:{folder}/catalog.db",
        # SQLite takes one writer at a time.
        "clients": "1",
        "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "s3.path-style-access": "true",
        "client.region": REGION,
        **properties,
    }
    arguments = [f"{key}={value}" for key, value in settings.items()]
    command = [*java(installed("LAKEWARD_REST_JARS")), JAVA_SOURCES / "RestServer.java", port, *arguments]
    with running(command, folder, listens(port)):
        yield port


@contextmanager
def metastore(folder: Path) -> Iterator[int]:
    port, pyspark = free_port(), find_spec("pyspark")
    if not pyspark or not pyspark.origin:
        raise RuntimeError("The metastore's jars come with pyspark. Run scripts/test catalogs, which installs it.")
    command = [*java(Path(pyspark.origin).parent / "jars"), JAVA_SOURCES / "Metastore.java", port, 2]
    with running(command, folder, listens(port)):
        yield port

"""A fresh folder in an object store. Lakeward reaches it through a proxy, and PyIceberg directly."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

import boto3
from pyarrow.fs import FileSelector
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.typedef import EMPTY_DICT, Properties

from harness.processes import HOST, url
from harness.remote.http_proxy import HttpProxy, Reply, forward_to, http_proxy
from harness.remote.servers import ACCESS_KEY, AZURE_ACCOUNT, AZURE_KEY, REGION, SECRET_KEY

BUCKET = "lake"
#: The request lines by which S3, Azure and GCS delete.
DELETES = r"^DELETE (?!.*uploadId)|^POST .*[?&](delete|comp=batch)"
CLIENTS: dict[object, Any] = {}


class Files(PyArrowFileIO):
    """pyarrow does not take Azure's container@account form, and the stand-in for GCS keeps its objects in MinIO."""

    @staticmethod
    def parse_location(location: str, properties: Properties = EMPTY_DICT) -> tuple[str, str, str]:
        scheme, host, path, *_ = urlsplit(re.sub("^gs:", "s3:", location))
        bucket = host.partition("@")[0]
        return scheme, bucket, bucket + path

    def _initialize_fs(self, scheme: str, netloc: str | None = None) -> Any:
        """PyIceberg would make a new client for each load of a table, which takes most of a test's time."""
        key = (scheme, *sorted(each for each in self.properties.items() if each[0].startswith(("s3.", "adls."))))
        if key not in CLIENTS:
            CLIENTS[key] = super()._initialize_fs(scheme, netloc)
        return CLIENTS[key]


@dataclass
class Store:
    root: str
    proxy: HttpProxy
    properties: dict[str, str]
    direct: dict[str, str]

    def __post_init__(self) -> None:
        self.direct = {**self.direct, "py-io-impl": f"{__name__}.Files"}
        self.io = Files(self.direct)

    def file_system(self) -> Any:
        scheme, bucket, _ = Files.parse_location(self.root)
        return self.io.fs_by_scheme(scheme, bucket)

    def files(self, folder: str | None = None) -> set[str]:
        folder = folder or self.root
        path = Files.parse_location(folder)[2]
        found = self.file_system().get_file_info(FileSelector(path, allow_not_found=True, recursive=True))
        return {folder + each.path.removeprefix(path) for each in found if each.is_file}

    def put(self, location: str, content: bytes = b"stray") -> str:
        with self.io.new_output(location).create(overwrite=True) as file:
            file.write(content)
        return location

    def upload(self, folder: Path, location: str) -> None:
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            self.put(f"{location}/{file.relative_to(folder)}", file.read_bytes())

    def get(self, location: str) -> bytes:
        with self.io.new_input(location).open() as file:
            return file.read()


def aws_client(service: str, port: int) -> Any:
    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
    return boto3.client(service, REGION, endpoint_url=url(port), **keys)


def aws_properties(prefix: str, endpoint: str) -> dict[str, str]:
    settings = {"endpoint": endpoint, "region": REGION, "access-key-id": ACCESS_KEY, "secret-access-key": SECRET_KEY}
    return {f"{prefix}.{key}": value for key, value in settings.items()}


def deltalake_options(s3: Store) -> dict[str, str]:
    keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY, "AWS_REGION": REGION}
    return keys | {"AWS_ENDPOINT_URL": s3.direct["s3.endpoint"], "AWS_ALLOW_HTTP": "true"}


def s3_error(status: int, code: str) -> Reply:
    body = f"<?xml version='1.0' encoding='UTF-8'?><Error><Code>{code}</Code><Message>{code}</Message></Error>"
    return Reply(status, body.encode(), {"content-type": "application/xml"})


@contextmanager
def s3_store(port: int) -> Iterator[Store]:
    client = aws_client("s3", port)
    with suppress(client.exceptions.BucketAlreadyOwnedByYou):
        client.create_bucket(Bucket=BUCKET)
    with http_proxy(forward_to(port)) as proxy:
        properties = aws_properties("s3", proxy.url) | {"s3.path-style-access": "true"}
        yield Store(f"s3://{BUCKET}/{uuid4().hex}", proxy, properties, aws_properties("s3", url(port)))


@contextmanager
def azure_store(port: int, scheme: str = "abfss") -> Iterator[Store]:
    account = {"adls.account-name": AZURE_ACCOUNT, "adls.account-key": AZURE_KEY}
    direct = dict(account)
    for service in ("blob", "dfs"):
        direct |= {f"adls.{service}-storage-authority": f"{HOST}:{port}", f"adls.{service}-storage-scheme": "http"}
    container, service = uuid4().hex, "dfs" if scheme.startswith("abfs") else "blob"
    with http_proxy(forward_to(port)) as proxy:
        root = f"{scheme}://{container}@{AZURE_ACCOUNT}.{service}.core.windows.net/warehouse"
        store = Store(root, proxy, account | {"adls.endpoint": f"{proxy.url}/{AZURE_ACCOUNT}"}, direct)
        store.file_system().create_dir(container)
        yield store

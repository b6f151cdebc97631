"""Calls a server's JSON API, and checks each answer against the OpenAPI document that the server gives."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import Popen
from typing import Any, TypeVar

import requests
from jsonschema import Draft202012Validator

from harness.cli import Lakeward

Found = TypeVar("Found")


def eventually(look: Callable[[], Found | None]) -> Found:
    """The suite's own timeout ends a wait that is in vain."""
    while not (found := look()):
        time.sleep(0.1)
    return found


@dataclass
class Api:
    process: Popen[str]
    origin: str
    token: str
    document: Any

    def call(self, method: str, path: str, status: int = 200, /, **fields: Any) -> Any:
        """`path` is the document's, and takes the fields that it names."""
        responses = self.document["paths"][path][method]["responses"]
        address = f"{self.origin}/api/v1{path.format(**fields)}"
        rest = {name: value for name, value in fields.items() if f"{{{name}}}" not in path}
        sent: dict[str, Any] = {"params": rest} if method == "get" else {"json": rest}
        answer = requests.request(method, address, headers={"Authorization": f"Bearer {self.token}"}, **sent)
        assert answer.status_code == status, answer.text
        self.validate(answer.json(), responses.get(str(status), responses["default"]))
        return answer.json()

    def validate(self, value: object, message: Any) -> None:
        schema = message["content"]["application/json"]["schema"]
        Draft202012Validator({**schema, "components": self.document["components"]}).validate(value)

    def get(self, path: str, status: int = 200, /, **fields: Any) -> Any:
        return self.call("get", path, status, **fields)

    def post(self, path: str, status: int = 200, /, **fields: Any) -> Any:
        return self.call("post", path, status, **fields)

    def start(self, table: str, action: str, **options: object) -> str:
        request = {"action": action, **options}
        return str(
            self.post("/tables/{table}/jobs", table=table, request=request, confirmation={"reason": "test"})["job"]
        )

    def ended(self, job: str) -> Any:
        while (found := self.get("/jobs/{job}", job=job, wait_ms=5000))["finished_ms"] is None:
            pass
        return found


@contextmanager
def served(lakeward: Lakeward, *arguments: object) -> Iterator[Api]:
    token = lakeward.json("token", "issue", "tester", "--grant", "admin,rows")["secret"]
    with lakeward.started("--json", "serve", *arguments, "--listen", "127.0.0.1:0") as process:
        assert process.stdout
        origin = json.loads(process.stdout.readline())["url"].split("/sign-in")[0]
        yield Api(process, origin, token, requests.get(f"{origin}/api/v1/openapi.json").json())

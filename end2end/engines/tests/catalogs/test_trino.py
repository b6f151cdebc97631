"""A recent Trino, behind TLS and a password, compacts a table of a REST catalog."""

import pytest
import requests

from harness.cli import APPLY, REFUSED
from harness.processes import HOST
from harness.remote import services
from harness.remote.http_proxy import ALWAYS, Reply, answer, http_proxy
from harness.remote.services import TRINO_PASSWORD, TRINO_USER

pytestmark = pytest.mark.service


@pytest.fixture
def kind():
    return "rest"


@pytest.fixture(scope="module")
def trino(tmp_path_factory, rest_server, minio, certificates):
    with services.trino(tmp_path_factory.mktemp("trino"), rest_server, minio, certificates) as port:
        yield f"https://{HOST}:{port}"


@pytest.fixture
def gateway(trino, certificates):
    def forward(request):
        headers = {name: value for name, value in request.headers.items() if name.startswith(("x-", "auth"))}
        options = {"headers": headers, "data": request.body, "verify": certificates.authority}
        reply = requests.request(request.method, trino + request.target, **options)
        return Reply(reply.status_code, reply.content)

    with http_proxy(forward) as proxy:
        yield proxy


@pytest.fixture
def compact(table, user):
    def compact(uri, *options, password=TRINO_PASSWORD, exit_code=0):
        settings = {"uri": uri, "source": "prod", "catalog": "lake", "user": TRINO_USER, "password": password}
        user.configure(prod=table.source.settings)
        engine = "".join(f'\n{key} = "{value}"' for key, value in settings.items())
        user.config.write_text(f"{user.config.read_text()}\n[engines.trino]{engine}")
        job = user.json(
            "compact", table.id, "--engine", "trino", "--rewrite-all", *options, *APPLY, exit_code=exit_code
        )
        assert table.rewrites() == (exit_code == 0)
        table.assert_whole()
        return job.get("error") and job["error"]["message"]

    return compact


def test_it_takes_a_trusted_authority_and_the_right_password(compact, trino, certificates, monkeypatch):
    assert "SSL_CERT_FILE" in compact(trino, exit_code=REFUSED)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))
    assert "401" in compact(trino, password="dummy-secret-wrong", exit_code=REFUSED)

    compact(trino, "--target-size", "64MiB")


def test_a_version_without_the_session_property_goes_by_the_table(compact, gateway):
    def as_version_482(request, upstream):
        if "x-trino-session" in request.headers:
            request.headers["x-trino-session"] = request.headers["x-trino-session"].replace("=", "_is_gone=")
        return upstream(request)

    gateway.on("^POST", as_version_482, ALWAYS)

    assert "write.target-file-size-bytes" in compact(gateway.url, "--target-size", "64MiB", exit_code=REFUSED)
    compact(gateway.url)


def test_a_gateway_that_loses_its_coordinator_is_waited_for(compact, gateway):
    outages = [gateway.on("^GET .*/executing/", answer(Reply(status)), 3) for status in (502, 503, 504)]

    compact(gateway.url)

    assert [outage.hits for outage in outages] == [3, 3, 3]

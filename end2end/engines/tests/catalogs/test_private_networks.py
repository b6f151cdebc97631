"""A private certificate authority, a client's certificate, and a proxy."""

from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from harness.cli import FAILED
from harness.remote.http_proxy import http_proxy


@pytest.fixture
def kind():
    return "rest"


@pytest.fixture
def behind_tls(source, stack, certificates):
    def settings(checks_clients=False):
        catalog, store = (
            stack.enter_context(http_proxy(each.upstream, certificates.server(checks_clients)))
            for each in (source.proxy, source.store.proxy)
        )
        return source.settings | {"uri": catalog.url, "s3.endpoint": store.url}

    return settings


def test_a_private_authority_is_named_in_the_source_or_the_environment(
    table, user, behind_tls, certificates, monkeypatch
):
    settings = behind_tls()
    for untrusted in (settings, settings | {"uri": table.source.uri, "lakeward.timeout": "1s"}):
        user.configure(prod=untrusted)
        assert "ssl.cabundle" in user.error("show", table.id, exit_code=FAILED)["message"]

    user.configure(prod=settings | {"ssl.cabundle": str(certificates.key)})
    assert "holds no certificate" in user.error("show", table.id, exit_code=FAILED)["message"]

    user.configure(prod=settings | {"ssl.cabundle": str(certificates.authority)})
    table.compact()

    user.configure(prod=settings)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))
    table.assert_scanned()


def test_a_client_shows_its_own_certificate(table, user, behind_tls, certificates):
    settings = behind_tls(checks_clients=True) | {"ssl.cabundle": str(certificates.authority)}
    user.configure(prod=settings)
    user.error("show", table.id, exit_code=FAILED)

    user.configure(
        prod=settings | {"ssl.client.cert": str(certificates.certificate), "ssl.client.key": str(certificates.key)}
    )
    table.assert_scanned()


@pytest.fixture
def gateway(source):
    """A forward proxy that knows two servers."""
    servers = {each.url: each.upstream for each in (source.proxy, source.store.proxy)}

    def forward(request):
        origin = f"http://{urlsplit(request.target).netloc}"
        return servers[origin](replace(request, target=request.target.removeprefix(origin)))

    with http_proxy(forward) as proxy:
        yield proxy


def test_the_environments_proxy_carries_the_catalog_and_the_store(table, gateway, monkeypatch):
    with monkeypatch.context() as proxied:
        for name, value in {"http_proxy": gateway.url, "no_proxy": ""}.items():
            proxied.setenv(name, value)
            proxied.setenv(name.upper(), value)
        table.compact()

    assert (table.source.proxy.requests, table.store.proxy.requests) == ([], [])
    table.assert_whole()


def test_a_sources_proxy_carries_its_store_alone(table, user, source, gateway):
    user.configure(prod=source.settings | {"s3.proxy-uri": gateway.url})

    table.assert_scanned()

    assert (bool(source.proxy.requests), table.store.proxy.requests) == (True, [])

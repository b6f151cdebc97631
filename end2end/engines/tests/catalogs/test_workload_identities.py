"""Google's and Azure's identities, against stand-ins for their token services."""

import os

import pytest

from harness.cli import FAILED
from harness.remote import gcs
from harness.remote.http_proxy import Reply, http_proxy, json_reply
from harness.remote.scripted_rest import ScriptedRest
from harness.remote.signatures import with_shared_key
from harness.remote.stand_ins import exchange_token, external_account

ENTRA_TOKEN = "dummy-secret-of-entra"


@pytest.fixture(autouse=True)
def no_sign_in(tmp_path, monkeypatch):
    """The developer's own are out of reach."""
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith(("AZURE_", "GOOGLE_"))]:
        monkeypatch.delenv(name)


def without(source, key):
    return {name: value for name, value in source.settings.items() if name != key}


@pytest.mark.parametrize("kind", ["sqlite-gcs"])
@pytest.mark.parametrize("way", ["file", "url", "impersonation"])
def test_a_workloads_token_is_exchanged_for_googles(table, user, source, tmp_path, monkeypatch, way):
    def google(request):
        if request.path == "/own":
            assert request.headers["metadata"] == "true"
            return json_reply({"value": "dummy-secret-of-the-workload"})
        if request.path == "/impersonate":
            assert request.headers["authorization"] == "Bearer federated"
            return json_reply({"accessToken": gcs.TOKEN})
        return exchange_token(request, "federated" if way == "impersonation" else gcs.TOKEN)

    with http_proxy(google) as service:
        as_json = {"headers": {"Metadata": "true"}, "format": {"type": "json", "subject_token_field_name": "value"}}
        more = {
            "file": {},
            "url": {"credential_source": {"url": f"{service.url}/own", **as_json}},
            "impersonation": {"service_account_impersonation_url": f"{service.url}/impersonate"},
        }
        account = external_account(tmp_path, f"{service.url}/token", **more[way])
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(account))
        user.configure(prod=without(source, "gcs.oauth2.token"))

        table.compact()

        assert len(service.seen("/token")) == 1
        table.assert_whole()
        if way == "file":
            (tmp_path / "own-token").write_text("dummy-secret-outdated")
            message = user.error("show", table.id, exit_code=FAILED)["message"]
            assert "invalid_grant" in message
            assert "dummy-secret" not in message


@pytest.mark.parametrize(("kind", "key"), [("sqlite-gcs", "gcs.oauth2.token"), ("sqlite-abfss", "adls.account-key")])
def test_without_credentials_the_error_names_the_setting_for_the_machines_own(table, user, source, key):
    user.configure(prod=without(source, key))

    assert "lakeward.instance-credentials=true" in user.error("show", table.id, exit_code=FAILED)["message"]


@pytest.fixture
def entra_only(table, user, source):
    """Azurite takes tokens only over TLS, so the proxy signs in its stead."""
    azurite = table.store.proxy.upstream

    def check(request):
        is_signed_in = request.headers.get("authorization") == f"Bearer {ENTRA_TOKEN}"
        return azurite(with_shared_key(request)) if is_signed_in else Reply(401)

    table.store.proxy.upstream = check
    user.configure(prod=without(source, "adls.account-key") | {"lakeward.bulk-delete": "false"})


@pytest.fixture
def workload(tmp_path, monkeypatch):
    """As Azure's webhook for Kubernetes sets a pod up."""

    def entra(request):
        assert (request.path, request.form["client_id"]) == ("/tenant/oauth2/v2.0/token", "client")
        assert request.form["client_assertion"] == "dummy-secret-of-the-pod"
        return json_reply({"access_token": ENTRA_TOKEN, "expires_in": 3600})

    (tmp_path / "token").write_text("dummy-secret-of-the-pod")
    with http_proxy(entra) as service:
        variables = {"TENANT_ID": "tenant", "CLIENT_ID": "client", "FEDERATED_TOKEN_FILE": str(tmp_path / "token")}
        for name, value in (variables | {"AUTHORITY_HOST": f"{service.url}/"}).items():
            monkeypatch.setenv(f"AZURE_{name}", value)
        yield


@pytest.mark.parametrize("kind", ["sqlite-abfss"])
def test_azures_workload_identity(table, entra_only, workload):
    table.compact()

    assert table.expire()["receipt"]["expire"]["deleted_files"] > 0
    table.assert_whole()


@pytest.mark.parametrize("kind", ["sqlite-abfss"])
def test_the_sign_in_of_azures_command_line(table, entra_only, tmp_path, monkeypatch):
    (tmp_path / ".azure").mkdir()
    (tmp_path / ".azure/azureProfile.json").write_text("{}")
    token = f'{{"accessToken": "{ENTRA_TOKEN}", "expiresOn": "2099-01-01 00:00:00.000000", "tokenType": "Bearer"}}'
    (tmp_path / "az").write_text(f"#!/bin/sh\necho '{token}'\n")
    (tmp_path / "az").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    table.assert_scanned()


@pytest.mark.parametrize("kind", ["rest"])
def test_a_catalog_takes_entras_token(table, user, source, workload):
    source.proxy.upstream = ScriptedRest(source.proxy.upstream, token_lifetime=60, tokens={ENTRA_TOKEN: float("inf")})
    user.configure(prod=source.settings | {"auth.type": "entra"})

    table.assert_scanned()

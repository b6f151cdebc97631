"""Sign-in through stand-ins that answer as Auth0, Cognito and Entra ID do."""

import hmac
import json
import time
from base64 import urlsafe_b64encode

import pytest
import requests

from harness.processes import HOST
from harness.remote.http_proxy import Reply, http_proxy, json_reply

SECRET = "dummy-secret-of-the-client"
ADDRESS = {"email": "ada@example.org"}
VERIFIED = ADDRESS | {"email_verified": True}
# Its sign-in names count only under its own address, so a unit test covers those.
ENTRA = ADDRESS | {"xms_edov": True}
TOO_MANY = {"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": f"http://{HOST}:1/"}}}


def signed(claims):
    def encoded(part):
        return urlsafe_b64encode(part).rstrip(b"=")

    text = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return (text + b"." + encoded(hmac.digest(SECRET.encode(), text, "sha256"))).decode()


@pytest.fixture
def sign_in(lakeward, warehouse, tmp_path, monkeypatch):
    def sign_in(claims, user_info=None, graph=None):
        """Returns the page that the browser ends on."""
        asked = {}

        def provider(request):
            match request.path.removeprefix("/tenant"):
                case "/.well-known/openid-configuration":
                    paths = {"authorization_endpoint": "ask", "token_endpoint": "token", "jwks_uri": "keys"}
                    places = {key: f"{issuer}/{path}" for key, path in (paths | {"userinfo_endpoint": "me"}).items()}
                    kinds = {"response_types_supported": ["code"], "subject_types_supported": ["public"]}
                    return json_reply(
                        {"issuer": issuer, "id_token_signing_alg_values_supported": ["HS256"]} | places | kinds
                    )
                case "/keys":
                    return json_reply({"keys": []})
                case "/ask":
                    asked.update(request.query)
                    return Reply(303, headers={"location": f"{asked['redirect_uri']}?code=1&state={asked['state']}"})
                case "/token":
                    usual = {"iss": issuer, "sub": "7", "aud": "lakeward", "nonce": asked["nonce"]}
                    times = {"iat": int(time.time()), "exp": int(time.time()) + 600}
                    return json_reply(
                        {"access_token": "opaque", "token_type": "Bearer", "id_token": signed(usual | times | claims)}
                    )
                case "/me" if user_info:
                    return json_reply({"sub": "7"} | user_info)
                case "/v1.0/me/getMemberGroups" if graph:
                    assert request.headers["authorization"] == "Bearer opaque"
                    return json_reply({"value": graph})
            return Reply(403)

        monkeypatch.setenv("CLIENT_SECRET", SECRET)
        with http_proxy(provider) as service:
            issuer, config = f"{service.url}/tenant", tmp_path / "lakeward.toml"
            config.write_text(
                f'[sources.prod]\nuri = "{warehouse.uri}"\n[roles.groups]\ndata = ["viewer"]\n'
                f'[oidc]\nissuer = "{issuer}"\nclient_id = "lakeward"\nclient_secret_env = "CLIENT_SECRET"\n'
            )
            with lakeward.serving("serve", "--config", config, "--watch-every", "0s") as link:
                return requests.Session().get(f"{link}sign-in/provider")

    return sign_in


@pytest.mark.parametrize(
    "answers",
    [
        [VERIFIED | {"updated_at": "2026-01-05T09:30:00.000Z", "groups": ["data"]}],
        [{"cognito:groups": ["data"]}, ADDRESS | {"email_verified": "true"}],
        [ENTRA | {"groups": ["data"]}],
        [ENTRA | TOO_MANY, None, ["other", "data"]],
        [VERIFIED | {"groups": ["data"], "aud": ["lakeward", "account"], "azp": "lakeward"}],
    ],
    ids=["auth0", "cognito", "entra", "entra-with-many-groups", "two-audiences"],
)
def test_the_name_and_the_groups_are_found(sign_in, answers):
    page = sign_in(*answers)

    assert page.status_code == 200
    assert "ada@example.org" in page.text


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        (VERIFIED, "gave no user info"),
        (ENTRA | TOO_MANY, "add User.Read to scopes"),
        (VERIFIED | {"groups": ["data"], "aud": ["lakeward", "other"], "azp": "other"}, "Signing in failed"),
        (VERIFIED | {"groups": ["data"], "aud": "other"}, "Signing in failed"),
    ],
    ids=["no-user-info", "no-graph", "issued-to-another", "for-another"],
)
def test_a_refusal_says_what_is_missing(sign_in, claims, words):
    page = sign_in(claims)

    assert page.status_code >= 400
    assert words in page.text


def test_user_info_that_fails_keeps_nobody_out_who_has_a_role(sign_in):
    assert "subject 7" in sign_in({"groups": ["data"]}).text

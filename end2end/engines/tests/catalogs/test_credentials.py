"""Each way to give Lakeward its keys."""

import hashlib
import hmac
import json
import re
from base64 import b64decode, b64encode
from urllib.parse import urlencode, urlsplit

import pytest

from harness.cli import FAILED
from harness.remote.http_proxy import ALWAYS, Reply, answer, forward_to, http_proxy, json_reply
from harness.remote.servers import ACCESS_KEY, AZURE_ACCOUNT, AZURE_KEY, REGION, SECRET_KEY
from harness.remote.stores import s3_error

ROLE = "arn:aws:iam::123456789012:role/keeper"
KEYS = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET_KEY}
HIDDEN = "dummy-hidden-text"


@pytest.fixture
def keyless(source):
    return {key: value for key, value in source.settings.items() if "access-key" not in key}


@pytest.fixture
def sts(request, kind, stack):
    """MinIO assumes roles, but takes web identities only from a provider that it knows."""
    server = forward_to(request.getfixturevalue("moto" if kind == "sqlite-moto" else "minio"))

    def record(request):
        reply = server(request)
        proxy.issued.update(re.findall("<AccessKeyId>(.*?)<", reply.body.decode()))
        return reply

    proxy = stack.enter_context(http_proxy(record))
    proxy.issued = set()
    return proxy


def keys_used(table):
    table.store.proxy.requests.clear()
    table.assert_scanned()
    return {request.access_key for request in table.store.proxy.requests}


def test_the_environment_gives_keys_and_endpoint(table, user, source, monkeypatch):
    user.configure(prod={"uri": source.uri})
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", table.store.proxy.url)

    assert keys_used(table) == {ACCESS_KEY}


def test_client_keys_serve_unless_s3_has_its_own(table, user, source, keyless):
    user.configure(prod=keyless | {"client.access-key-id": ACCESS_KEY, "client.secret-access-key": SECRET_KEY})
    assert keys_used(table) == {ACCESS_KEY}

    user.configure(prod=source.settings | {"client.access-key-id": "wrong", "client.secret-access-key": "wrong"})
    assert keys_used(table) == {ACCESS_KEY}


@pytest.fixture
def profiles(tmp_path, monkeypatch):
    (tmp_path / "credentials").write_text(
        "[default]\naws_access_key_id = wrong\naws_secret_access_key = wrong\n\n"
        f"# Ours\r\n[lake]\r\naws_access_key_id={ACCESS_KEY}\r\naws_secret_access_key = {SECRET_KEY}\r\n"
    )
    (tmp_path / "config").write_text(f"[profile role]\nrole_arn = {ROLE}\nsource_profile = lake\nregion = {REGION}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))


@pytest.mark.usefixtures("profiles")
def test_a_profile_is_chosen_by_property_or_variable(table, user, keyless, monkeypatch):
    user.configure(prod=keyless | {"s3.profile-name": "lake"})
    assert keys_used(table) == {ACCESS_KEY}

    user.configure(prod=keyless | {"s3.profile-name": "absent"})
    assert "absent" in user.run("show", table.id).stderr

    user.configure(prod=keyless)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_PROFILE", "lake")
    assert keys_used(table) == {ACCESS_KEY}


@pytest.mark.usefixtures("profiles")
@pytest.mark.parametrize("by_profile", [False, True], ids=["property", "profile"])
def test_a_role_is_assumed_once(table, user, source, keyless, sts, by_profile):
    settings = keyless | {"s3.profile-name": "role"} if by_profile else source.settings | {"s3.role-arn": ROLE}
    user.configure(prod=settings | {"sts.endpoint": sts.url})

    assert keys_used(table) == sts.issued

    [request] = sts.requests
    assert (request.access_key, (request.query | request.form)["RoleArn"]) == (ACCESS_KEY, ROLE)


@pytest.mark.parametrize("kind", ["sqlite-moto"])
@pytest.mark.parametrize("by_variable", [False, True], ids=["property", "variable"])
def test_a_web_identity_is_exchanged_for_keys(table, user, keyless, sts, tmp_path, monkeypatch, by_variable):
    token = tmp_path / "token"
    token.write_text("dummy-secret.web+identity\n")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    if by_variable:
        monkeypatch.setenv("AWS_ROLE_ARN", ROLE)
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(token))
    identity = {} if by_variable else {"s3.role-arn": ROLE, "s3.web-identity-token-file": str(token)}
    user.configure(prod=keyless | identity | {"sts.endpoint": sts.url})

    assert keys_used(table) == sts.issued

    [request] = sts.requests
    expected = {"Action": "AssumeRoleWithWebIdentity", "RoleArn": ROLE, "WebIdentityToken": "dummy-secret.web+identity"}
    assert expected.items() <= (request.query | request.form).items()


def test_a_role_that_is_refused_is_not_replaced_by_the_plain_keys(table, user, source, sts):
    sts.on("", answer(s3_error(403, "AccessDenied")), ALWAYS)
    user.configure(prod=source.settings | {"s3.role-arn": ROLE, "sts.endpoint": sts.url})

    assert user.error("show", table.id, exit_code=FAILED)["kind"] != "not_found"
    assert table.store.proxy.requests == []


@pytest.mark.parametrize(("status", "words"), [(403, "403 Trouble"), (503, "try again")])
def test_an_error_tells_a_refusal_from_an_outage_and_quotes_neither(table, user, source, sts, status, words):
    error = f"<ErrorResponse><Error><Code>Trouble</Code><Message>{HIDDEN}</Message></Error></ErrorResponse>"
    sts.on("", answer(Reply(status, error.encode())), ALWAYS)
    user.configure(prod=source.settings | {"s3.role-arn": ROLE, "sts.endpoint": sts.url})

    message = failure(user, table)

    assert ROLE in message
    assert words in message
    assert (len(sts.requests) > 1) == (status == 503)


@pytest.fixture
def use_profile(user, keyless, tmp_path, monkeypatch):
    """Gives the source one profile, in a home folder of its own."""

    def use_profile(text, settings=None):
        (tmp_path / "config").write_text(f"[profile lake]\n{text}\n")
        user.configure(prod=keyless | {"s3.profile-name": "lake"} | (settings or {}))

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return use_profile


def failure(user, table):
    message = user.error("show", table.id, exit_code=FAILED)["message"]
    assert HIDDEN not in "".join(user.output)
    return message


def test_a_credential_process_gives_keys_also_for_a_role(table, use_profile, sts, tmp_path):
    (tmp_path / "keys").write_text(json.dumps(KEYS | {"Version": 1}))
    process = f"credential_process = cat '{tmp_path}/keys'"
    use_profile(process)
    assert keys_used(table) == {ACCESS_KEY}

    use_profile(f"role_arn = {ROLE}\nsource_profile = base\n[profile base]\n{process}", {"sts.endpoint": sts.url})
    assert keys_used(table) == sts.issued


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"credential_process = echo {HIDDEN} >&2 && false", "credential_process"),
        (f"credential_process = echo {HIDDEN}", "credential_process"),
        ("credential_process = sleep 5", "lakeward.timeout"),
        (f"aws_secret_access_key {HIDDEN}", "line 2"),
        ("sso_session = absent", "absent"),
        (f"role_arn = {ROLE}\nsource_profile = lake", "No AWS credentials"),
    ],
    ids=["exit", "output", "slow", "malformed", "session", "circle"],
)
def test_a_profile_that_gives_no_keys_is_explained_without_its_secrets(table, user, use_profile, text, words):
    use_profile(text, {"lakeward.timeout": "1s"})

    assert words in failure(user, table)


def test_single_sign_on_trades_the_token_of_a_login_for_keys(table, user, use_profile, stack, tmp_path, monkeypatch):
    keys = {"accessKeyId": ACCESS_KEY, "secretAccessKey": SECRET_KEY, "expiration": 4_102_444_800_000}
    portal = stack.enter_context(http_proxy(lambda request: json_reply({"roleCredentials": keys})))
    monkeypatch.setenv("AWS_ENDPOINT_URL_SSO", portal.url)
    use_profile(
        "sso_session = work\nsso_account_id = 123456789012\nsso_role_name = keeper\n"
        f"[sso-session work]\nsso_region = {REGION}\nsso_start_url = {portal.url}"
    )
    assert "aws sso login --profile lake" in failure(user, table)

    token = tmp_path / ".aws/sso/cache" / f"{hashlib.sha1(b'work').hexdigest()}.json"
    token.parent.mkdir(parents=True)
    token.write_text(json.dumps({"accessToken": HIDDEN, "expiresAt": "2100-01-01T00:00:00Z"}))
    assert keys_used(table) == {ACCESS_KEY}
    [request] = portal.requests
    assert request.query == {"account_id": "123456789012", "role_name": "keeper"}
    assert request.headers["x-amz-sso_bearer_token"] == HIDDEN

    portal.on("", answer(json_reply({"message": HIDDEN}, 401)), ALWAYS)
    assert "aws sso login --profile lake" in failure(user, table)


def test_a_containers_role_is_used_only_if_allowed(table, user, keyless, use_profile, sts, stack, monkeypatch):
    keys = KEYS | {"Token": "", "Expiration": "2100-01-01T00:00:00Z"}
    container = stack.enter_context(http_proxy(lambda request: json_reply(keys)))
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", container.url)
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", container.url)
    monkeypatch.delenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", raising=False)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    allowed, role = {"lakeward.instance-credentials": "true"}, f"role_arn = {ROLE}\ncredential_source = EcsContainer"

    user.configure(prod=keyless)
    assert "lakeward.instance-credentials" in failure(user, table)
    for text in (role, "credential_source = EcsContainer\ncredential_process = true"):
        use_profile(text, {"sts.endpoint": sts.url})
        assert "lakeward.instance-credentials" in failure(user, table)
    assert container.requests == []

    user.configure(prod=keyless | allowed)
    assert keys_used(table) == {ACCESS_KEY}
    use_profile(role, allowed | {"sts.endpoint": sts.url})
    assert keys_used(table) == sts.issued


@pytest.mark.parametrize("kind", ["sqlite-abfss"])
def test_azure_takes_a_connection_string(table, user, source):
    account = f"DefaultEndpointsProtocol=http;AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY}"
    endpoint = source.settings["adls.endpoint"]
    user.configure(prod={"uri": source.uri, "adls.connection-string": f"{account};BlobEndpoint={endpoint};"})

    table.assert_scanned()


@pytest.mark.parametrize("kind", ["sqlite-abfss"])
def test_azure_takes_a_shared_access_signature(table, user, source):
    # A container's signature, since Azurite fails on a batch of deletes that bears an account's.
    fields = {"sp": "racwdl", "se": "2100-01-01T00:00:00Z", "sv": "2019-12-12", "sr": "c"}
    container = f"/blob/{AZURE_ACCOUNT}/{urlsplit(table.location).username}"
    signed = "\n".join([fields["sp"], "", fields["se"], container, "", "", "", fields["sv"], fields["sr"], *[""] * 6])
    token = urlencode(fields | {"sig": b64encode(hmac.digest(b64decode(AZURE_KEY), signed.encode(), "sha256"))})
    settings = {key: value for key, value in source.settings.items() if key != "adls.account-key"}
    user.configure(prod=settings | {"adls.sas-token": token})

    table.compact()
    expiry = table.expire()["receipt"]["expire"]

    assert (expiry["deleted_files"], expiry["failures"]) == (9, [])
    table.assert_whole()

"""The REST protocol: configuration, paging, names and signing in."""

import time
from base64 import b64encode

import pytest
import yaml

from harness.cli import FAILED
from harness.remote.catalogs import REST_COMMIT
from harness.remote.http_proxy import ALWAYS, answer, delay, http_proxy, json_reply
from harness.remote.scripted_rest import CLIENT_ID, CLIENT_SECRET, ScriptedRest, rest_error
from harness.remote.servers import ACCESS_KEY, SECRET_KEY
from harness.remote.signatures import assert_signed
from harness.remote.table import RemoteTable

ARN = "arn%3Aaws%3As3tables%3Aus-east-1%3A111122223333%3Abucket%2Fb"
CREDENTIAL = {"credential": f"{CLIENT_ID}:{CLIENT_SECRET}"}


@pytest.fixture
def kind():
    return "rest"


@pytest.fixture
def script(source):
    source.proxy.upstream = ScriptedRest(source.proxy.upstream)
    return source.proxy.upstream


def assert_maintainable(table):
    assert table.user.tables() == {table.id}
    table.compact()
    assert table.rewrites() == 1
    table.assert_whole()


@pytest.mark.parametrize(
    ("default", "own", "override"),
    [("a/b/c", None, None), ("wrong", "main%7Cwh", None), ("wrong", "wrong", ARN)],
    ids=["default", "own", "override"],
)
def test_the_last_prefix_wins_and_is_sent_as_it_is(table, user, source, script, default, own, override):
    script.prefix = override or own or default
    script.defaults, script.overrides = {"prefix": default}, {"prefix": override} if override else {}
    settings = {"warehouse": "s3://a b/c&d", "header.X-Team": "data"} | ({"prefix": own} if own else {})
    user.configure(prod=source.settings | settings)

    assert_maintainable(table)

    assert {request.query["warehouse"] for request in source.proxy.seen("/v1/config")} == {"s3://a b/c&d"}
    assert {request.headers.get("x-team") for request in source.proxy.requests} == {"data"}


def test_the_server_can_send_its_clients_elsewhere(table, user, source):
    config = {"defaults": {}, "overrides": {"uri": source.uri}}
    with http_proxy(lambda request: json_reply(config)) as front:
        user.configure(prod=source.settings | {"uri": front.url + "/catalog/"})
        assert_maintainable(table)
    assert {request.path for request in front.requests} == {"/catalog/v1/config"}


@pytest.mark.parametrize("last_page", [{}, {"next-page-token": None}], ids=["absent", "null"])
def test_every_page_is_listed(table, user, script, last_page):
    script.last_page = last_page
    script.tables = {(levels, name): "t" for levels in [("a",), ("a", "inner"), ("b",)] for name in "xy"}

    assert user.tables() == {f"prod.{namespace}.{name}" for namespace in ("a", "a.inner", "b") for name in "xy"}


@pytest.mark.parametrize("separator", [None, "%7C"])
def test_odd_names_are_encoded_once(table, user, source, script, separator):
    script.tables = {(("a.b", "c d", "50%+é"), "x/y"): "t"}
    if separator:
        script.separator, script.overrides = "|", {"namespace-separator": separator}

    [listed] = (each["table"] for each in user.json("tables")["tables"])
    assert (listed["namespace"], listed["name"]) == (["a.b", "c d", "50%+é"], "x/y")
    user.change("compact", listed["id"], "--rewrite-all")

    path = (separator or "%1F").join(["a.b", "c%20d", "50%25%2B%C3%A9"])
    assert [request.path for request in source.proxy.seen(REST_COMMIT)] == [f"/v1/namespaces/{path}/tables/x%2Fy"]
    table.assert_whole()


def test_nested_namespaces_work_with_icebergs_own_server(user, source):
    source.catalog.create_namespace("db.inner")
    table = RemoteTable(user, source, "inner.t")
    try:
        table.append(2)
        assert_maintainable(table)
    finally:
        source.catalog.drop_table(table.name)
        source.catalog.drop_namespace("db.inner")


def test_a_commit_asserts_what_it_relies_on_and_keeps_retention(table, user, source):
    oldest, *_, head = table.commits
    table.load().manage_snapshots().create_tag(oldest, "old").commit()
    table.load().manage_snapshots().create_branch(head, "main", min_snapshots_to_keep=2).commit()

    table.compact()
    head = table.load().refs()["main"].snapshot_id
    table.expire()

    compaction, expiry = (request.json["requirements"] for request in source.proxy.seen(REST_COMMIT))
    same_table = {"type": "assert-table-uuid", "uuid": str(table.load().metadata.table_uuid)}
    assert same_table in compaction
    assert same_table in expiry
    assert {each["ref"]: each["snapshot-id"] for each in expiry if "ref" in each} == {"main": head, "old": oldest}
    assert (table.load().refs()["main"].min_snapshots_to_keep, len(table.load().snapshots())) == (2, 3)
    table.assert_whole()


def test_a_fixed_token_is_sent(table, user, source, script):
    script.token_lifetime, script.tokens = 60, {"dummy-secret-fixed": time.monotonic() + 600}
    assert user.error("show", table.id, exit_code=FAILED)["kind"] != "not_found"

    user.configure(prod=source.settings | {"token": "dummy-secret-fixed"})
    assert_maintainable(table)


def test_a_token_is_renewed_before_it_expires(table, user, source, script):
    script.token_lifetime, script.token_path = 2, "/sign-in/token"
    server = {"oauth2-server-uri": source.uri + script.token_path, "scope": "PRINCIPAL_ROLE:ALL"}
    user.configure(prod=source.settings | CREDENTIAL | server)
    table.store.proxy.on(r"^PUT .*\.parquet", delay(2.5))

    table.compact()

    assert len(script.tokens) > 1
    assert script.rejected == []
    assert {request.form["scope"] for request in source.proxy.seen(script.token_path)} == {"PRINCIPAL_ROLE:ALL"}
    table.assert_whole()


@pytest.mark.parametrize("status", [401, 419])
def test_a_revoked_token_is_replaced_once(table, user, source, script, status):
    script.token_lifetime = 600
    user.configure(prod=source.settings | CREDENTIAL)
    source.proxy.on(REST_COMMIT, answer(rest_error(status)))

    table.compact()

    refused, accepted = (request.headers["authorization"] for request in source.proxy.seen(REST_COMMIT))
    assert refused != accepted
    assert table.rewrites() == 1
    table.assert_whole()

    loads = source.proxy.on("^GET .*/tables/t", answer(rest_error(status)), ALWAYS)
    assert user.error("show", table.id, exit_code=FAILED)["kind"] != "not_found"
    assert loads.hits == 2


def test_requests_are_signed_for_aws(table, user, source, script):
    script.prefix, script.overrides = ARN, {"prefix": ARN}
    signing = {"rest.sigv4-enabled": "true", "rest.signing-name": "s3tables", "rest.signing-region": "eu-west-1"}
    keys = {"client.access-key-id": ACCESS_KEY, "client.secret-access-key": SECRET_KEY}
    user.configure(prod=source.settings | signing | keys | {"warehouse": "arn:aws:s3tables:a b/c"})

    assert_maintainable(table)

    for request in source.proxy.requests:
        assert_signed(request, "s3tables", "eu-west-1")


def test_a_rollback_is_known_as_lakewards_though_the_server_dates_it(table, user):
    oldest, *_, head = table.commits
    table.apply("rollback", "--to", oldest)
    table.load().manage_snapshots().set_current_snapshot(head).commit()
    table.load().manage_snapshots().rollback_to_snapshot(oldest).commit()

    events = [entry["event"] for entry in user.json("history", table.id)["entries"] if "event" in entry]
    theirs, ours = (event["summary"] for event in events if event["kind"] == "rollback")
    assert (theirs, ours.endswith(" in Lakeward")) == ("made outside Lakeward", True)


@pytest.mark.parametrize("way", ["basic", "oauth2"])
def test_the_auth_section_of_pyiceberg_signs_in(table, user, source, tmp_path, way):
    password = "Basic " + b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
    sections = {
        "basic": {"username": CLIENT_ID, "password": CLIENT_SECRET},
        "oauth2": {
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "token_url": f"{source.uri}/token",
            "scope": "all",
        },
    }
    tokens = source.proxy.on("/token", answer(json_reply({"access_token": "issued"})), ALWAYS)
    file = tmp_path / ".pyiceberg.yaml"
    file.write_text(
        yaml.safe_dump({"catalog": {"prod": source.settings | {"auth": {"type": way, way: sections[way]}}}})
    )
    user.config.unlink()

    assert user.tables("--pyiceberg", file) == {table.id}

    sent = {(request.path == "/token", request.headers["authorization"]) for request in source.proxy.requests}
    assert sent == ({(True, password), (False, "Bearer issued")} if tokens.hits else {(False, password)})
    assert bool(tokens.hits) == (way == "oauth2")


def test_a_sign_in_that_lakeward_lacks_is_named(table, user, source):
    user.configure(prod=source.settings | {"auth.type": "custom"})

    assert "cannot sign in to a catalog by custom" in user.run("show", table.id).stderr
    assert source.proxy.requests == []

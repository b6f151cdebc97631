"""Setting sources up, diagnosing them, and keeping their secrets."""

import json
import re
import socket
import time
from urllib.parse import quote

import pytest
import yaml

from harness.cli import APPLY, FAILED
from harness.processes import HOST, free_port
from harness.remote.http_proxy import ALWAYS, answer
from harness.remote.scripted_rest import CLIENT_ID, CLIENT_SECRET, ScriptedRest, rest_error
from harness.remote.servers import AZURE_KEY, POSTGRES_PASSWORD, SECRET_KEY
from harness.remote.stores import s3_error
from harness.remote.table import RemoteTable


@pytest.fixture
def silent():
    """Accepts connections and never answers."""
    with socket.create_server((HOST, 0)) as server:
        yield f"{HOST}:{server.getsockname()[1]}"


def diagnosis(user):
    """The details of the checks that fail, by source."""
    sources = user.json("doctor", exit_code=FAILED)["sources"]
    failed = {each["name"]: [check["detail"] for check in each["checks"] if not check["ok"]] for each in sources}
    assert {each["name"]: each["ok"] for each in sources} == {name: not details for name, details in failed.items()}
    return {name: " ".join(details).lower() for name, details in failed.items()}


def assert_no_secret_was_kept(user):
    kept = {str(file): file.read_bytes().decode("latin-1") for file in user.state.rglob("*") if file.is_file()}
    for where, text in [*kept.items(), *enumerate(user.output)]:
        found = re.search(f".{{0,200}}(dummy-secret|{re.escape(AZURE_KEY[:20])}).{{0,50}}", text)
        assert not found, f"{where}: {found[0]}"


def test_several_sources_work_side_by_side(user, open_source):
    sources = {
        kind.replace("-", "_"): open_source(kind) for kind in ("rest", "postgres", "glue", "hive", "sqlite-abfss")
    }
    for source in sources.values():
        RemoteTable(user, source).append()
    user.configure(**{name: source.settings for name, source in sources.items()})

    assert user.tables() == {f"{name}.db.t" for name in sources}
    assert {each["name"]: each["ok"] for each in user.json("doctor")["sources"]} == dict.fromkeys(sources, True)
    assert [each["name"] for each in user.json("doctor", "glue")["sources"]] == ["glue"]
    with user.dashboard() as dashboard:
        pages = [dashboard.page("/"), dashboard.page("/sources")]
        for name in sources:
            assert name in pages[1]
            pages += [dashboard.page(f"/tables/{name}.db.t{page}") for page in ("", "/files", "/rows")]
            assert "note 0" in pages[-1]
    user.output.extend(pages)
    assert_no_secret_was_kept(user)


def test_doctor_says_what_is_wrong_with_a_catalog(user, open_source, silent):
    rest, postgres = open_source("rest"), open_source("postgres")
    rest.proxy.on("/forbidden/", answer(rest_error(403, "ForbiddenException")), ALWAYS)
    rest.proxy.on("/expired/", answer(rest_error(419, "AuthenticationTimeoutException")), ALWAYS)
    closed, patience = f"{HOST}:{free_port()}", {"lakeward.timeout": "1s"}
    user.configure(
        fine=rest.settings,
        forbidden={"uri": f"{rest.uri}/forbidden"},
        expired={"uri": f"{rest.uri}/expired", "token": "dummy-secret-token"},
        password={"uri": postgres.uri.replace(quote(POSTGRES_PASSWORD, safe=""), "dummy-secret-wrong")},
        closed_rest={"uri": f"http://{closed}"} | patience,
        closed_hive={"uri": f"thrift://{closed}"} | patience,
        closed_postgres={"uri": f"postgres://me:dummy-secret@{closed}/db"} | patience,
        silent_rest={"uri": f"http://{silent}"} | patience,
        silent_hive={"uri": f"thrift://{silent}"} | patience,
        silent_postgres={"uri": f"postgres://me:dummy-secret@{silent}/db"} | patience,
    )

    found = diagnosis(user)

    words = {"fine": "^$", "forbidden": "permission", "expired": "expired", "password": "password"}
    words |= {"closed": "refused", "silent": "timed out|no answer|not answer"}
    assert len(found) == 10
    assert {name: text for name, text in found.items() if not re.search(words[name.partition("_")[0]], text)} == {}
    assert_no_secret_was_kept(user)


@pytest.mark.parametrize(
    ("change", "reply", "words"),
    [
        ({"s3.secret-access-key": "dummy-secret-wrong"}, None, "secret|signature"),
        ({}, s3_error(400, "AuthorizationHeaderMalformed"), "region"),
        ({}, s3_error(400, "ExpiredToken"), "expired"),
        ({}, s3_error(403, "AccessDenied"), "permission"),
    ],
    ids=["key", "region", "expired", "denied"],
)
def test_doctor_says_what_is_wrong_with_storage(table, user, source, change, reply, words):
    user.configure(prod=source.settings | change, lake=source.settings | change | {"uri": table.store.root})
    if reply:
        table.store.proxy.on("", answer(reply), ALWAYS)

    found = diagnosis(user)

    assert re.search(words, found["prod"])
    assert re.search(words, found["lake"])
    assert_no_secret_was_kept(user)


def test_a_dead_source_stalls_no_other(table, user, source, silent):
    addresses = {"a": f"http://{silent}", "b": f"thrift://{silent}", "c": f"postgres://me@{silent}/db"}
    dead = {name: {"uri": uri, "lakeward.timeout": "60s"} for name, uri in addresses.items()}
    user.configure(**dead, prod=source.settings)
    start = time.monotonic()

    table.compact()
    with user.dashboard() as dashboard:
        assert "note 2" in dashboard.page(f"/tables/{table.id}/rows")
        assert table.id in dashboard.page("/")

    assert time.monotonic() - start < 20
    user.configure(**{name: each | {"lakeward.timeout": "1s"} for name, each in dead.items()}, prod=source.settings)
    listing = json.loads(user.run("--json", "tables").stdout)
    assert ([each["table"]["id"] for each in listing["tables"]], len(listing["problems"])) == ([table.id], 3)


@pytest.mark.parametrize("kind", ["postgres"])
def test_secrets_on_the_command_line_are_not_printed_or_kept(table, user, source):
    user.config.unlink()
    address = ["db.t", "--catalog", source.uri]
    for key, value in table.store.properties.items():
        address += ["--set", f"{key}={value}"]

    user.run("compact", *address, "--rewrite-all")
    plan = user.json("compact", *address, "--rewrite-all")
    user.json("compact", *address, "--rewrite-all", *APPLY, "--plan", plan["id"])
    user.error("show", "db.absent", *address[1:], exit_code=FAILED)
    user.json("audit", "log")

    assert table.rewrites() == 1
    assert_no_secret_was_kept(user)


@pytest.mark.parametrize("kind", ["rest"])
def test_secrets_come_from_the_environment_and_stay_out_of_the_log(table, user, source, monkeypatch):
    source.proxy.upstream = ScriptedRest(source.proxy.upstream, token_lifetime=600)
    secrets = {"credential": CLIENT_ID + ":${CLIENT}", "s3.secret-access-key": "${STORE}"}
    # Dotted keys, where the other tests quote them.
    user.configure(prod=source.settings | secrets)
    user.config.write_text(re.sub(r'(?m)^"(.*?)"', r"\1", user.config.read_text()))
    monkeypatch.setenv("CLIENT", CLIENT_SECRET)
    assert "STORE" in user.run("show", table.id).stderr
    monkeypatch.setenv("STORE", SECRET_KEY)
    monkeypatch.setenv("LAKEWARD_LOG", "debug")

    user.change("compact", table.id, "--rewrite-all")
    table.expire()
    user.json("doctor")

    table.assert_whole()
    assert_no_secret_was_kept(user)


def test_the_catalogs_of_pyiceberg_are_picked_up(user, open_source, tmp_path):
    rest, postgres, glue = (open_source(kind) for kind in ("rest", "postgres", "glue"))
    tables = {name: RemoteTable(user, each) for name, each in {"lake": rest, "shared": postgres, "aws": glue}.items()}
    catalogs = {
        "lake": {"uri": rest.uri, "s3": {key.removeprefix("s3."): each for key, each in rest.store.properties.items()}},
        "shared": postgres.settings
        | {"type": "sql", "uri": postgres.uri.replace("postgres", "postgresql+psycopg2", 1)},
        "aws": {"type": "glue", **glue.properties, **glue.store.properties, "s3.path-style-access": True},
    }
    file = tmp_path / ".pyiceberg.yaml"
    file.write_text("# Ours\n" + yaml.safe_dump({"catalog": catalogs, "max-workers": 4}))

    assert user.tables("--pyiceberg", file) == {f"{name}.db.t" for name in tables}
    for name, table in tables.items():
        table.append(2)
        user.change("--pyiceberg", file, "compact", f"{name}.db.t", "--rewrite-all")
        table.assert_whole()
    assert_no_secret_was_kept(user)

"""Slips in a source's settings are named, with the way on."""

import re

import pytest

from harness.cli import FAILED
from harness.remote.table import RemoteTable


def says(user, settings):
    user.configure(prod=settings)
    result = user.run("doctor")
    assert result.returncode != 0
    return " ".join((result.stdout + result.stderr).split())


@pytest.mark.parametrize("kind", ["rest"])
def test_the_address_of_a_catalog_or_a_store(table, user, source):
    uri = source.settings["uri"]
    for change, advice in [
        ({"uri": uri.replace("http:", "https:")}, "start the address with http://"),
        ({"uri": uri.removeprefix("http://")}, "A source is a folder"),
        ({"s3.endpoint": "127.0.0.1:9"}, "s3.endpoint must be an address"),
        ({"s3.secret-access-key": ""}, "s3.secret-access-key"),
        ({"ref": "dev"}, "end the address in /iceberg/dev"),
    ]:
        assert advice in says(user, source.settings | change)


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_a_database_without_its_password(user, source):
    uri = re.sub(r":[^:@/]*@", "@", source.settings["uri"])
    assert "jdbc.password" in says(user, source.settings | {"uri": uri, "jdbc.password": "dummy-wrong"})


@pytest.mark.parametrize("kind", ["mysql"])
@pytest.mark.parametrize(("mode", "advice"), [("require", "sslMode must be"), ("VERIFY_CA", "ssl-ca=FILE")])
def test_how_a_database_is_to_use_tls(user, source, mode, advice):
    assert advice in says(user, source.settings | {"uri": source.settings["uri"].replace("DISABLED", mode)})


@pytest.mark.parametrize("kind", ["hive"])
def test_a_path_after_a_metastores_port_is_ignored(table, user, source):
    user.configure(prod=source.settings | {"uri": source.settings["uri"] + "/db"})
    table.assert_scanned()


def test_tables_of_several_sources_are_listed_under_names_that_open_them(table, user, source, open_source):
    other = open_source("rest")
    RemoteTable(user, other).append()
    user.configure(prod=source.settings, test=other.settings)

    names = [line.split()[0] for line in user.run("tables").stdout.splitlines() if ".db.t " in line]

    assert [user.json("scan", name, "--count") for name in sorted(names)] == [3, 1]
    assert "source.namespace.table" in user.error("show", "db.t", exit_code=FAILED)["message"]

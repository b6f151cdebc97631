"""What Glue needs beyond the conformance suite."""

from dataclasses import replace

import pytest

from harness.cli import APPLY, FAILED
from harness.remote.catalogs import GLUE_COMMIT, glue_error
from harness.remote.http_proxy import ALWAYS, answer, json_reply
from harness.remote.servers import REGION
from harness.remote.signatures import assert_signed
from harness.remote.stores import aws_client
from harness.remote.table import RemoteTable
from harness.remote.vending import confined_keys
from harness.samples import EVENTS, events, parquet_file


@pytest.fixture
def kind():
    return "glue"


@pytest.fixture
def glue(moto):
    return aws_client("glue", moto)


def test_a_commit_changes_only_the_pointer(table, source, glue):
    def entry():
        return glue.get_table(DatabaseName="db", Name="t")["Table"]

    wanted = {key: entry()[key] for key in ("Name", "TableType", "Parameters", "StorageDescriptor")}
    wanted |= {"Description": "Orders", "Owner": "sales", "Retention": 7}
    wanted["Parameters"]["classification"] = "secret"
    wanted["StorageDescriptor"]["Columns"][0]["Comment"] = "The key"
    glue.update_table(DatabaseName="db", TableInput=wanted)
    before = entry()

    table.compact()

    [commit] = (request.json for request in source.proxy.seen(GLUE_COMMIT))
    assert commit["VersionId"] == before["VersionId"]
    wanted["Parameters"]["previous_metadata_location"] = before["Parameters"]["metadata_location"]
    wanted["Parameters"]["metadata_location"] = table.load().metadata_location
    assert {key: commit["TableInput"].get(key) for key in wanted} == wanted
    # Glue rejects what only GetTable may hold, and moto does not.
    assert commit["TableInput"].keys() <= glue.meta.service_model.shape_for("TableInput").members.keys()
    table.assert_whole()


def test_engines_that_read_glues_columns_see_a_new_one(table, glue):
    table.apply("evolve", "ADD COLUMN score int")

    columns = glue.get_table(DatabaseName="db", Name="t")["Table"]["StorageDescriptor"]["Columns"]
    assert {column["Name"]: column["Type"] for column in columns}.get("score") == "int"


def test_requests_are_signed_and_name_the_catalog(table, user, source):
    user.configure(prod=source.settings | {"uri": "glue://123456789012"})

    assert user.tables() == {table.id}
    table.compact()

    for request in source.proxy.requests:
        assert_signed(request, "glue", REGION)
        assert request.json["CatalogId"] == "123456789012"
    table.assert_whole()


def test_every_page_is_listed_and_other_formats_are_left_out(table, user, source, glue):
    def one_to_a_page(request, upstream):
        number, asked = int(request.json.get("NextToken", 0)), {"DatabaseName": request.json["DatabaseName"]}
        tables = upstream(replace(request, body=json_reply(asked).body)).json["TableList"]
        more = {"NextToken": str(number + 1)} if number + 1 < len(tables) else {}
        return json_reply({"TableList": [tables[number]], **more})

    glue.create_table(DatabaseName="db", TableInput={"Name": "plain", "TableType": "EXTERNAL_TABLE"})
    other = RemoteTable(user, source, "u")
    source.proxy.on(r"\.GetTables$", one_to_a_page, ALWAYS)
    try:
        assert user.tables() == {table.id, other.id}
        assert "Iceberg" in user.run("show", "prod.db.plain").stderr
    finally:
        glue.delete_table(DatabaseName="db", Name="plain")


def test_throttling_is_waited_out_and_a_denial_is_not_absence(table, user, source):
    source.proxy.on(r"\.GetTable$", answer(glue_error("ThrottlingException")), 2)
    source.proxy.on(GLUE_COMMIT, answer(glue_error("ThrottlingException")))
    table.compact()
    assert table.rewrites() == 1
    table.assert_whole()

    source.proxy.on(r"\.GetTable$", answer(glue_error("AccessDeniedException")), ALWAYS)
    assert user.error("show", table.id, exit_code=FAILED)["kind"] != "not_found"


def test_a_creation_that_glue_turns_down_can_be_run_again(user, source, tmp_path):
    file = parquet_file(tmp_path / "rows.parquet", events([1]), EVENTS)
    source.proxy.on(r"\.CreateTable$", answer(glue_error("AccessDeniedException")))

    assert "no permission" in user.error("create", "prod.db.made", file, *APPLY, exit_code=FAILED)["message"]
    assert source.store.files() == set()

    user.change("create", "prod.db.made", file)
    assert source.catalog.load_table("db.made").scan().to_arrow().to_pylist() == events([1])


def test_another_spelling_of_a_name_is_no_second_registration(table, user):
    table.compact()
    source, name = table.id.split(".", 1)

    job = user.change("expire", f"{source}.{name.upper()}", "--older-than", "0s")

    assert job["receipt"]["expire"]["deleted_files"] > 0
    table.assert_whole()


def test_a_comment_reaches_glue_on_one_line(table, glue):
    table.apply("evolve", "ADD COLUMN score int COMMENT 'two\nlines'")

    assert (
        glue.get_table(DatabaseName="db", Name="t")["Table"]["StorageDescriptor"]["Columns"][-1]["Comment"]
        == "two lines"
    )
    assert table.load().schema().find_field("score").doc == "two\nlines"


@pytest.mark.parametrize("link", ["database", "table"])
def test_a_resource_link_leads_to_another_accounts_table(table, user, source, link):
    """moto stands for the owner's catalog. Ours has the link, and a second one that shows the same again."""
    owner, ours, moto = "123456789012", "999999999999", source.proxy.upstream
    target = {"CatalogId": owner, "DatabaseName": "db"}
    database = {"Name": "shared", "CatalogId": ours} | ({"TargetDatabase": target} if link == "database" else {})
    again = {"Name": "again", "CatalogId": ours, "TargetDatabase": {"CatalogId": ours, "DatabaseName": "shared"}}
    entry = {"Name": "alias", "CatalogId": ours, "TargetTable": target | {"Name": "t"}}

    def glue(request):
        operation, asked = request.line.rpartition(".")[2], request.json
        if asked.get("CatalogId") == owner:
            assert "TargetTable" not in asked.get("TableInput", {})
            return moto(request)
        if operation == "GetDatabases":
            return json_reply({"DatabaseList": [database, again]})
        assert operation != "UpdateTable", "a commit goes to the owner's catalog"
        if link == "table":
            return json_reply({"Table": entry, "TableList": [entry]})
        return moto(replace(request, body=json_reply(asked | target).body))

    source.proxy.upstream = glue
    table.id = "prod.shared.t" if link == "database" else "prod.shared.alias"

    assert user.tables() == {table.id}
    table.compact()

    assert table.rewrites() == 1
    table.assert_whole()


@pytest.mark.parametrize("grant", ["ALL", "SELECT", None])
def test_lake_formation_hands_out_the_keys(table, user, source, minio, grant):
    def registered(request, upstream):
        entry = upstream(request).json
        entry["Table"]["IsRegisteredWithLakeFormation"] = True
        return json_reply(entry)

    def vend(request, upstream):
        assert_signed(request, "lakeformation", REGION)
        assert request.json["TableArn"] == f"arn:aws:glue:{REGION}:123456789012:table/db/t"
        if request.json["Permissions"] != [grant]:
            return glue_error("AccessDeniedException")
        keys = confined_keys(aws_client("sts", minio), table.location, listing=True)
        return json_reply(dict(zip(["AccessKeyId", "SecretAccessKey", "SessionToken"], keys.values(), strict=False)))

    source.proxy.on(r"\.GetTable$", registered, ALWAYS)
    source.proxy.on("/GetTemporaryGlueTableCredentials", vend, ALWAYS)
    settings = {"glue.lakeformation-enabled": "true", "lakeformation.endpoint": source.proxy.url}
    user.configure(prod=replace(source, signs=True).settings | settings)

    if grant is None:
        assert "Lake Formation gave no keys" in user.error("show", table.id, exit_code=FAILED)["message"]
        return
    table.assert_scanned()
    if grant == "ALL":
        table.compact()
        table.assert_whole()

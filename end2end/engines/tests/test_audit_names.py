"""Whose record a table's entries are in, as it is dropped, renamed and created again, and in which source."""

import csv
import json
import shutil
from dataclasses import replace

import pytest
import requests

from harness.api import served
from harness.cli import APPLY, FAILED, USAGE
from harness.delta.writer import Writer
from harness.samples import EVENTS, events
from harness.warehouse import Warehouse, append

ORDERS = "prod.sales.orders"


def create(warehouse, name, commits=1, **options):
    warehouse.catalog.create_namespace_if_not_exists(name.split(".")[0])
    writer = warehouse.catalog.create_table(name, EVENTS, **options)
    return writer, [str(append(writer, events([commit]))) for commit in range(commits)]


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def configure(**sources):
        sections = [f'[sources.{name}]\nuri = "{uri}"\n' for name, uri in sources.items()]
        (tmp_path / "lakeward.toml").write_text("".join(sections) + '[[approvals]]\nactions = ["tag"]\n')
        monkeypatch.setenv("LAKEWARD_CONFIG", str(tmp_path / "lakeward.toml"))

    return configure


@pytest.fixture
def api(lakeward, warehouse, configure, tmp_path):
    (tmp_path / "lake").mkdir()
    configure(prod=warehouse.uri, lake=tmp_path / "lake")
    warehouse.catalog.create_namespace("hr")
    with served(lakeward, "--watch-every", "0s") as api:
        yield api


@pytest.fixture
def auditor(lakeward, api):
    def auditor(scope):
        return replace(api, token=lakeward.json("token", "issue", scope, "--grant", f"auditor@{scope}")["secret"])

    return auditor


def entries(api, **query):
    return api.get("/ledger", size=1000, **query)["entries"]["items"][::-1]


def changes(api, **query):
    found = (entry["observation"]["change"] for entry in entries(api, **query) if "observation" in entry)
    return [change for change in found if change not in ("schema", "setting", "property", "other")]


def commits(api, **query):
    return [entry["observation"]["id"] for entry in entries(api, operation="commit", **query)]


def page(api, path):
    return requests.get(api.origin + path, headers={"Authorization": f"Bearer {api.token}"})


def test_a_dropped_table_stays_with_its_auditor(lakeward, warehouse, api, auditor):
    _, made = create(warehouse, "sales.orders", commits=2)
    job = lakeward.json("evolve", ORDERS, "ADD COLUMN extra int", *APPLY)["id"]
    approval = lakeward.json("tag", ORDERS, "kept", "--ask", "--reason", "year end")["id"]
    api.post("/ledger/sync")
    warehouse.catalog.drop_table("sales.orders")
    api.post("/ledger/sync")
    sales, hr = auditor("prod.sales"), auditor("prod.hr")

    assert changes(sales) == changes(sales, table=ORDERS) == ["began", "commit", "commit", "dropped"]
    assert [each["id"] for each in sales.get("/jobs")["items"]] == [job]
    assert [each["id"] for each in sales.get("/approvals")["items"]] == [approval]
    coverage = sales.get("/ledger/evidence", table=ORDERS, format="json")["coverage"]
    assert (coverage["table"]["source"], ["found gone" in gap for gap in coverage["gaps"]]) == ("prod", [True])
    paths = [
        f"/tables/{ORDERS}/audit",
        f"/tables/{ORDERS}/lineage?commit={made[0]}",
        f"/evidence?table={ORDERS}&format=csv",
    ]
    for path in paths:
        assert (page(sales, path).status_code, made[0] in page(sales, path).text) == (200, True), path
        assert (page(hr, path).status_code, made[1] in page(hr, path).text) == (404, False), path
    assert (entries(hr), hr.get("/jobs")["items"], hr.get("/approvals")["items"]) == ([], [], [])


def test_a_dropped_table_is_named_on_the_command_line(lakeward, warehouse, api, auditor, monkeypatch):
    _, [commit] = create(warehouse, "sales.orders")
    lakeward.json("audit", "sync")
    warehouse.catalog.drop_table("sales.orders")
    assert "is gone" in lakeward.json("audit", "sync", ORDERS)["warnings"][0]

    monkeypatch.setenv("LAKEWARD_TOKEN", auditor("prod.sales").token)
    for table in ([ORDERS], ["sales.orders"], [ORDERS, "--server", api.origin]):
        assert lakeward.json("audit", "log", *table)["entries"][-1]["observation"]["change"] == "dropped"
        assert lakeward.json("audit", "lineage", *table, "--commit", commit)["commit"]["table_gone_ms"]


def test_a_table_that_was_never_looked_at_keeps_its_jobs(lakeward, warehouse, auditor):
    create(warehouse, "sales.orders")
    lakeward.json("evolve", ORDERS, "ADD COLUMN extra int", *APPLY)
    warehouse.catalog.drop_table("sales.orders")
    assert [entry["event"] for entry in entries(auditor("prod.sales"), table=ORDERS)] == ["intent", "done"]


def test_a_table_that_takes_over_a_folder_does_not_take_over_its_record(lakeward, warehouse, api, auditor):
    writer, old = create(warehouse, "sales.orders")
    lakeward.json("evolve", ORDERS, "ADD COLUMN extra int", *APPLY)
    api.post("/ledger/sync")
    warehouse.catalog.purge_table("sales.orders")
    _, new = create(warehouse, "hr.people", location=writer.location())
    api.post("/ledger/sync")
    sales, hr = auditor("prod.sales"), auditor("prod.hr")

    assert (commits(sales), commits(hr), commits(hr, table="prod.hr.people")) == (old, new, new)
    assert (hr.get("/jobs")["items"], [job["table_id"] for job in sales.get("/jobs")["items"]]) == ([], [None])
    assert old[0] not in hr.get("/ledger/evidence", table="prod.hr.people", format="csv")["content"]
    hr.post("/tables/{table}/lineage", 404, table="prod.hr.people", query={"commit": old[0]})


def test_a_rename_is_recorded_and_ends_the_former_auditors_record(lakeward, warehouse, api, auditor):
    _, before = create(warehouse, "sales.orders")
    api.post("/ledger/sync")
    warehouse.catalog.rename_table("sales.orders", "hr.orders")
    after = [str(append(warehouse.catalog.load_table("hr.orders"), events([9])))]
    lakeward.json("evolve", "prod.hr.orders", "ADD COLUMN salary int", *APPLY)
    assert api.post("/ledger/sync")["warnings"] == [f"prod.hr.orders: Renamed from {ORDERS} to prod.hr.orders."]
    sales, hr = auditor("prod.sales"), auditor("prod.hr")

    assert changes(sales) == changes(sales, table=ORDERS) == ["began", "commit", "renamed"]
    assert "salary" not in json.dumps([entries(sales), sales.get("/jobs")])
    evidence = sales.get("/ledger/evidence", table=ORDERS, format="csv")
    assert [each in evidence["content"] for each in before + after] == [True, False]
    assert ["prod.hr.orders" in gap for gap in evidence["coverage"]["gaps"]] == [True]
    sales.post("/tables/{table}/lineage", 404, table=ORDERS, query={"commit": after[0]})
    assert commits(hr, table="prod.hr.orders") == before + after
    assert hr.get("/ledger/evidence", table="prod.hr.orders", format="csv")["coverage"]["gaps"] == []


@pytest.mark.parametrize("first", [None, ORDERS, "prod.hr.orders"], ids=["all", "the new table", "the renamed one"])
def test_a_renamed_table_and_its_successor_in_the_same_folder_are_kept_apart(warehouse, api, auditor, first):
    _, old = create(warehouse, "sales.orders")
    api.post("/ledger/sync")
    warehouse.catalog.rename_table("sales.orders", "hr.orders")
    _, new = create(warehouse, "sales.orders")
    api.post("/ledger/sync", table=first)
    api.post("/ledger/sync")

    assert api.post("/ledger/sync")["entries"] == 0
    assert changes(api, table=ORDERS) == ["began", "commit", "renamed", "began", "commit"]
    assert (commits(auditor("prod.sales")), commits(auditor("prod.hr"))) == (old + new, old)


def test_a_link_to_a_version_of_an_earlier_delta_table_still_leads_to_it(api, auditor, tmp_path):
    folder, table = tmp_path / "lake" / "sales" / "pay", "lake.sales.pay"
    Writer(folder).create(events(range(3)))
    api.post("/ledger/sync")
    shutil.rmtree(folder)
    Writer(folder).create(events(range(7)))
    api.post("/ledger/sync")
    sales = auditor("lake.sales")

    assert changes(sales, table=table) == ["began", "commit", "replaced", "began", "commit"]
    listed = page(sales, f"/tables/{table}/audit").text
    for entry, rows in zip(entries(sales, operation="commit"), (3, 7), strict=True):
        link = f"/tables/{table}/lineage?entry={entry['sequence']}&commit=0"
        assert link.replace("&", "&amp;") in listed
        assert f"{rows} rows added" in page(sales, link).text


def test_a_delta_folder_that_is_moved_is_renamed_and_one_that_is_copied_is_not(api, auditor, tmp_path):
    lake = tmp_path / "lake"
    Writer(lake / "sales" / "pay").create(events([0]))
    api.post("/ledger/sync")
    shutil.copytree(lake / "sales" / "pay", lake / "test" / "pay")
    assert api.post("/ledger/sync")["warnings"] == []
    (lake / "hr").mkdir()
    (lake / "sales" / "pay").rename(lake / "hr" / "pay")
    api.post("/ledger/sync")

    assert changes(auditor("lake.sales"), table="lake.sales.pay") == ["began", "commit", "renamed"]
    assert changes(auditor("lake.hr"), table="lake.hr.pay") == ["renamed", "began", "commit"]


def test_what_was_recorded_without_the_configuration_belongs_to_the_same_auditor(
    lakeward, warehouse, api, auditor, monkeypatch
):
    _, made = create(warehouse, "sales.orders")
    monkeypatch.delenv("LAKEWARD_CONFIG")
    lakeward.json("audit", "sync", warehouse.uri)
    warehouse.catalog.drop_table("sales.orders")
    lakeward.json("audit", "sync", warehouse.uri)

    assert commits(auditor("prod.sales"), search=ORDERS) == made
    assert {entry["table_name"] for entry in entries(api, table=ORDERS)} == {ORDERS}


def test_two_sources_with_one_table_name_are_told_apart(lakeward, configure, tmp_path):
    warehouses = {name: Warehouse(tmp_path / name) for name in ("prod", "test")}
    configure(**{name: warehouse.uri for name, warehouse in warehouses.items()})
    made = {name: create(warehouse, "sales.orders")[1] for name, warehouse in warehouses.items()}
    names = {f"{name}.sales.orders" for name in warehouses}

    assert "Write prod in place of" in lakeward.json("doctor", ORDERS, exit_code=USAGE)["error"]["message"]
    assert lakeward.json("audit", "sync", ORDERS)["tables"] == 1
    assert {entry["table"]["source"] for entry in lakeward.json("audit", "log")["entries"]} == {"prod"}
    for name in names:
        lakeward.json("evolve", name, "ADD COLUMN extra int", *APPLY)
        lakeward.json("tag", name, "kept", "--ask", "--reason", "year end")
    for ending in ("csv", "html"):
        lakeward.json("audit", "export", "--output", tmp_path / f"all.{ending}")
    assert {row[3] for row in csv.reader((tmp_path / "all.csv").open()) if row[0].isdigit()} - {""} == names
    shown = [lakeward.run(*command.split()).stdout for command in ("audit log", "approvals list", "jobs list")]
    with served(lakeward, "--watch-every", "0s") as api:
        assert commits(api, search=ORDERS) == made["prod"]
        shown += [page(api, path).text.split("<main")[1] for path in ("/audit", "/approvals", "/jobs")]
    for text in [*shown, (tmp_path / "all.html").read_text()]:
        assert all(name in text for name in names), text

    for warehouse in warehouses.values():
        warehouse.catalog.drop_table("sales.orders")
    logged = lakeward.json("audit", "log", "test.sales.orders", "--operation", "commit")["entries"]
    assert [entry["observation"]["id"] for entry in logged] == made["test"]
    assert "several tables" in lakeward.json("audit", "log", "sales.orders", exit_code=USAGE)["error"]["message"]


def test_what_could_not_be_read_fails_a_sync_and_an_export(lakeward, warehouse, configure, tmp_path):
    configure(prod=warehouse.uri)
    create(warehouse, "sales.orders")
    lakeward.json("audit", "sync")
    warehouse.table(lakeward, "orders").pointer().write_text("cut")

    for position, table in enumerate(([], [ORDERS])):
        assert lakeward.json("audit", "sync", *table, exit_code=FAILED)["problems"][0].startswith(ORDERS)
        file = tmp_path / f"{position}.csv"
        coverage = lakeward.json("audit", "export", *table, "--output", file, exit_code=FAILED)
        assert (len(coverage["unreached"]), "could not be read" in file.read_text()) == (1, True)


def test_an_export_without_the_sources_says_that_it_has_not_looked(lakeward, warehouse, tmp_path):
    create(warehouse, "sales.orders")
    lakeward.json("audit", "sync", warehouse.uri)
    [gap] = lakeward.json("audit", "export", "--output", tmp_path / "all.csv")["gaps"]
    assert "were not looked for" in gap

"""How flags are grouped into incidents, how those end, who sees them, and what webhooks are told."""

import json
import shutil
import time
from base64 import b64encode
from dataclasses import replace

import pyarrow as pa
import pytest
import requests
from deltalake import write_deltalake

from harness.api import eventually, served
from harness.cli import APPLY, FAILED, REFUSED, Lakeward
from harness.lakes import DeltaLake, IcebergLake
from harness.samples import EVENTS, events
from harness.warehouse import append
from harness.webhooks import receiver

ROWS = events(range(10)) + events(range(10, 20), "us")
SECRET = f"whsec_{b64encode(b'a' * 32).decode()}"
WATCHING = ("--watch-every", "1s")
HOUR_MS = 3_600_000


@pytest.fixture
def config(warehouse, tmp_path, monkeypatch):
    """Adds sections to the configuration of every command. Its sources are the catalog and a folder for Delta."""
    file = tmp_path / "lakeward.toml"
    (tmp_path / "lake").mkdir(exist_ok=True)
    file.write_text(f'[sources.prod]\nuri = "{warehouse.uri}"\n[sources.lake]\nuri = "{tmp_path / "lake"}"\n')
    monkeypatch.setenv("LAKEWARD_CONFIG", str(file))
    return lambda sections: file.write_text(f"{file.read_text()}\n{sections}")


@pytest.fixture(params=["iceberg", "delta"])
def lake(request, lakeward, warehouse, tmp_path, config):
    if request.param == "iceberg":
        return IcebergLake(lakeward, warehouse, ROWS, ["region"])
    return DeltaLake(lakeward, tmp_path / "lake" / "db" / "t", ROWS, ["region"])


@pytest.fixture
def hook(config):
    """Gives what a receiver of all notices has got so far."""
    with receiver([]) as (address, got):
        config(f'[webhooks.all]\nurl = "{address}"\nsecret = "{SECRET}"')
        yield lambda: [json.loads(body) for body, _ in got]


def told(hook, count):
    """Waits for that many notices."""
    return eventually(lambda: len(hook()) >= count and hook())


def listed(lakeward, *arguments):
    return lakeward.json("incidents", *arguments)["incidents"]


def load(number, nulled=False):
    rows = events(range(number * 200, number * 200 + 200))
    return [row | {"note": None} for row in rows] if nulled else rows


def wipe(warehouse, name, run):
    """A table of which a run of Spark deletes every row."""
    namespace = name.split(".")[0]
    warehouse.catalog.create_namespace_if_not_exists(namespace)
    writer = warehouse.catalog.create_table(name, EVENTS)
    append(writer, ROWS)
    writer.delete("id >= 0", snapshot_properties={"spark.app.id": run})
    return writer


def metric(api, name):
    text = requests.get(f"{api.origin}/metrics", headers={"Authorization": f"Bearer {api.token}"}).text
    return sum(float(line.split()[-1]) for line in text.splitlines() if line.startswith(f"lakeward_{name}"))


def test_a_job_that_nulls_a_column_again_and_again_is_one_incident(lakeward, lake):
    for number in range(1, 16):
        lake.append(load(number))
    bad = [str(lake.append(load(number, nulled=True))) for number in range(16, 41)]

    [incident] = listed(lakeward)
    [part] = incident["parts"]
    assert (incident["kind"], incident["column"], incident["change"]) == ("nulls", "note", bad[0])
    repair = part["repair"]
    assert (part["change_count"], repair["action"], [repair["snapshot"], *repair["also"]]) == (25, "revert", bad)

    lake.append(load(41))
    lake.append(load(42, nulled=True))
    assert len(listed(lakeward)) == 2, "a sound load ends the run"

    lakeward.json("acknowledge", "--incident", incident["id"], "--reason", "no notes that week")
    assert incident["id"] not in [each["id"] for each in listed(lakeward)]
    entries = [each for each in lakeward.json("audit", "log")["entries"] if each["action"] == "acknowledge"]
    assert {(each["history_key"], each["reason"]) for each in entries} == {(key, "no notes that week") for key in bad}
    lakeward.json("acknowledge", "--incident", incident["id"], "--reason", "again", exit_code=REFUSED)


def test_an_id_is_the_same_in_every_process_and_under_every_name(lakeward, lake, binary, tmp_path):
    lake.delete("region = 'eu'")
    stranger = Lakeward(binary, tmp_path / "other-state")

    with served(lakeward, *WATCHING) as api:
        [incident] = eventually(lambda: api.get("/incidents")["incidents"]["items"])

    for lister in (lakeward, stranger):
        for arguments in ([], lake.address, [incident["table"]["id"]], [incident["table"]["source"]], [tmp_path]):
            assert [each["id"] for each in listed(lister, *arguments)] == [incident["id"]]
    assert incident["id"].isalnum()


@pytest.mark.parametrize("remedy", ["revert", "by the engine", "acknowledge"])
def test_closing_shows_everywhere_and_each_turn_is_told_once(lakeward, lake, hook, remedy):
    good, loss = lake.head(), lake.delete("region = 'eu'")
    with served(lakeward, *WATCHING) as api:
        [opened] = told(hook, 1)
        data = opened["data"]
        assert (opened["type"], data["change"], data["severity"]) == ("commit.suspicious", str(loss), "critical")
        assert data["url"] == f"{api.origin}/incidents/{data['incident']}"
        assert metric(api, "open_incidents") == 1

    with served(lakeward, *WATCHING) as api:
        eventually(lambda: api.get("/fleet")["totals"]["suspicious_commits"])
        match remedy:
            case "revert":
                lake.table.json("revert", loss, *APPLY)
            case "by the engine":
                lake.go_back(good)
            case _:
                lake.table.json("acknowledge", loss, "--reason", "erased on request")
        state = api.get("/incidents/{id}", id=data["incident"])["incident"]["state"]
        assert state == ("acknowledged" if remedy == "acknowledge" else "repaired")
        assert api.get("/incidents")["incidents"]["items"] == []
        assert api.get("/fleet")["totals"]["suspicious_commits"] == metric(api, "open_incidents") == 0
        closed = told(hook, 2)[1]
        assert closed["type"] == "incident.closed"
        assert all(closed["data"][key] == data[key] for key in ("incident", "table", "source", "severity"))
        if remedy != "acknowledge":
            lake.go_back(loss)
            again = told(hook, 3)[2]
            assert (again["type"], again["data"]["incident"]) == ("commit.suspicious", data["incident"])
        eventually(lambda: metric(api, "undelivered_notices") == 0)
    assert len(hook()) == (2 if remedy == "acknowledge" else 3)
    assert "region=eu" not in json.dumps(hook())


def test_a_graver_commit_is_told_and_an_equal_one_is_not(lakeward, warehouse, config, hook):
    lake = IcebergLake(lakeward, warehouse, load(0), [])
    for number in range(1, 16):
        lake.append(load(number))
    run = {"spark.app.id": "application_1"}
    nulled = [pa.Table.from_pylist(load(number, nulled=True), lake.writer.schema().as_arrow()) for number in (16, 17)]
    with served(lakeward, *WATCHING) as api:
        lake.writer.append(nulled[0], snapshot_properties=run)
        incident = told(hook, 1)[0]["data"]["incident"]
        lake.writer.append(nulled[1], snapshot_properties=run)
        assert api.get("/incidents/{id}", id=incident)["incident"]["parts"][0]["change_count"] == 2
        lake.writer.delete("id < 2000", snapshot_properties=run)
        notices = told(hook, 2)
    assert [(each["data"]["incident"], each["data"]["severity"]) for each in notices] == [
        (incident, "warning"),
        (incident, "critical"),
    ]


def test_a_link_outlives_the_commits_and_says_how_it_ended(lakeward, warehouse, config):
    lake = IcebergLake(lakeward, warehouse, ROWS, ["region"])
    first = lake.delete("region = 'eu'")
    with served(lakeward, *WATCHING) as api:
        [repaired] = eventually(lambda: api.get("/incidents")["incidents"]["items"])
        lake.table.json("revert", first, *APPLY)
        lake.delete("region = 'us'")
        [ignored] = api.get("/incidents", table="prod.db.t")["incidents"]["items"]
    head = lake.append(events(range(20, 30)))
    others = [each.snapshot_id for each in lake.writer.snapshots() if each.snapshot_id != head]
    lake.writer.maintenance.expire_snapshots().by_ids(others).commit()

    with served(lakeward, *WATCHING) as api:
        views = [api.get("/incidents/{id}", id=each["id"])["incident"] for each in (repaired, ignored)]
        assert [view["state"] for view in views] == ["repaired", "lapsed"]
        for view, words in zip(views, ["reverted by", "has expired"], strict=True):
            page = requests.get(
                f"{api.origin}/incidents/{view['id']}", headers={"Authorization": f"Bearer {api.token}"}
            )
            assert (page.status_code, words in page.text) == (200, True)
        api.get("/incidents/{id}", 404, id="0123456789abcdef")


def test_a_rollback_counts_as_a_repair_even_if_its_commit_has_expired_by_the_next_look(lakeward, warehouse, config):
    lake = IcebergLake(lakeward, warehouse, ROWS, ["region"])
    good, loss = lake.head(), lake.delete("region = 'eu'")
    with served(lakeward, *WATCHING) as api:
        eventually(lambda: api.get("/incidents")["incidents"]["items"])
    lake.go_back(good)
    lake.writer.maintenance.expire_snapshots().by_id(loss).commit()

    assert [each["state"] for each in listed(lakeward, "--all")] == ["repaired"]


def test_a_table_that_cannot_be_read_closes_nothing_and_is_named(lakeward, warehouse, config, hook):
    lake = IcebergLake(lakeward, warehouse, ROWS, ["region"])
    lake.delete("region = 'eu'")
    with served(lakeward, *WATCHING) as api:
        incident = told(hook, 1)[0]["data"]["incident"]
        lake.append(events([30]))
        lake.table.pointer().write_text("{")
        answer = eventually(lambda: (answer := api.get("/incidents"))["problems"] and answer)
        assert [(each["id"], each["state"]) for each in answer["incidents"]["items"]] == [(incident, "open")]
        assert lakeward.json("incidents", exit_code=FAILED)["problems"][0].startswith("prod.db.t: ")

        view = api.post("/incidents/{id}/acknowledgement", id=incident, reason="the table is being retired")
        assert view["incident"]["state"] == "acknowledged"
        assert [each["type"] for each in told(hook, 2)] == ["commit.suspicious", "incident.closed"]


def test_one_run_is_one_incident_and_everybody_gets_their_own_tables_of_it(lakeward, warehouse, config, hook):
    for name in ("db.a", "db.b", "hr.pay"):
        wipe(warehouse, name, "application_1")
    wipe(warehouse, "db.other", "application_2")
    secrets = [lakeward.json("token", "issue", "ann", "--grant", grant) for grant in ("operator@prod.hr", "viewer")]

    with receiver([]) as (address, got):
        config(f'[webhooks.hr]\nurl = "{address}"\nsecret = "{SECRET}"\ntables = ["prod.hr.*"]')
        with served(lakeward, *WATCHING) as api:
            clerk, viewer = (replace(api, token=each["secret"]) for each in secrets)
            eventually(lambda: api.get("/fleet")["totals"]["suspicious_commits"] == 4)
            alone, shared = sorted(api.get("/incidents")["incidents"]["items"], key=lambda each: len(each["parts"]))
            assert {part["table"]["name"] for part in shared["parts"]} == {"a", "b", "pay"}
            assert [each["id"] for each in listed(lakeward, "prod.db.b")] == [shared["id"]]

            [own] = clerk.get("/incidents")["incidents"]["items"]
            assert (own["id"], [part["table"]["name"] for part in own["parts"]]) == (shared["id"], ["pay"])
            clerk.get("/incidents/{id}", 404, id=alone["id"])
            viewer.post("/incidents/{id}/acknowledgement", 403, id=shared["id"], reason="not mine")
            clerk.post("/incidents/{id}/acknowledgement", id=shared["id"], reason="ours was planned")
            parts = api.get("/incidents/{id}", id=shared["id"])["incident"]["parts"]
            assert {part["table"]["name"] for part in parts if part["state"] == "open"} == {"a", "b"}

            api.post("/incidents/{id}/acknowledgement", id=shared["id"], reason="all were")
            eventually(lambda: len(got) >= 2 and len(hook()) >= 3 and metric(api, "undelivered_notices") == 0)
    for notices in (hook(), [json.loads(body) for body, _ in got]):
        kinds = [each["type"] for each in notices if each["data"]["incident"] == shared["id"]]
        assert kinds == ["commit.suspicious", "incident.closed"]


def test_a_run_that_lives_for_days_has_separate_incidents(lakeward, warehouse, config):
    now_ms = int(time.time() * 1000)
    # The first two lie on either side of midnight.
    midnight_ms = now_ms - now_ms % (24 * HOUR_MS) - 48 * HOUR_MS
    for name, at_ms in [("a", midnight_ms - 60_000), ("b", midnight_ms + 60_000), ("c", midnight_ms + 24 * HOUR_MS)]:
        wipe(warehouse, f"db.{name}", "thrift-server")
        file = warehouse.table(lakeward, name).pointer()
        metadata = json.loads(file.read_text())
        for key in ("snapshots", "snapshot-log"):
            metadata[key][0]["timestamp-ms"], metadata[key][1]["timestamp-ms"] = at_ms - 1000, at_ms
        file.write_text(json.dumps(metadata))

    groups = [sorted(part["table"]["name"] for part in each["parts"]) for each in listed(lakeward)]
    assert groups == [["c"], ["a", "b"]]


def test_a_dropped_table_is_an_incident_until_it_is_back(lakeward, warehouse, table, config, hook):
    with served(lakeward, *WATCHING) as api:
        eventually(lambda: api.get("/ledger", table="prod.db.t")["entries"]["items"])
        last = warehouse.metadata_location("t")
        warehouse.catalog.drop_table("db.t")
        [opened] = told(hook, 1)
        assert (opened["type"], opened["data"]["table"]) == ("incident.opened", "db.t")
        for arguments in ([], ["prod.db.t"]):
            [incident] = listed(lakeward, *arguments)
            assert (incident["id"], incident["kind"]) == (opened["data"]["incident"], "dropped_table")
        page = requests.get(opened["data"]["url"], headers={"Authorization": f"Bearer {api.token}"})
        assert (page.status_code, "The table was dropped" in page.text) == (200, True)

        warehouse.catalog.register_table("db.t", last)
        assert "The table is back" in told(hook, 2)[1]["data"]["summary"]


def test_a_table_that_is_rebuilt_is_flagged_until_that_is_accepted_once(lakeward, tmp_path, config):
    folder = tmp_path / "lake" / "db" / "t"
    for night, expected in enumerate([0, 1, 0]):
        shutil.rmtree(folder, ignore_errors=True)
        write_deltalake(folder, pa.table({"id": [night]}))
        lakeward.json("audit", "sync")
        incidents = listed(lakeward)
        assert len(incidents) == expected
        for incident in incidents:
            assert incident["title"] == "The table was replaced by another"
            lakeward.json("acknowledge", "--incident", incident["id"], "--reason", "rebuilt every night")


def test_a_rename_is_flagged_and_the_tables_other_incident_follows_it(lakeward, warehouse, config, hook):
    lake = IcebergLake(lakeward, warehouse, ROWS, ["region"])
    lake.delete("region = 'eu'")
    with served(lakeward, *WATCHING) as api:
        loss = told(hook, 1)[0]["data"]["incident"]
        eventually(lambda: api.get("/ledger", table="prod.db.t")["entries"]["items"])
        warehouse.catalog.rename_table("db.t", "db.u")
        renamed = told(hook, 2)[1]
        assert (renamed["type"], renamed["data"]["table"]) == ("incident.opened", "db.u")
        now = api.get("/incidents")["incidents"]["items"]
        assert [(each["id"], each["table"]["name"]) for each in now] == [
            (loss, "u"),
            (renamed["data"]["incident"], "u"),
        ]
        assert "renamed_table" in [each["flag"] for each in lakeward.json("show", "prod.db.u")["findings"]]

        warehouse.catalog.rename_table("db.u", "db.t")
        closed = told(hook, 3)[2]
        assert (closed["type"], closed["data"]["incident"]) == ("incident.closed", renamed["data"]["incident"])
        assert [each["id"] for each in api.get("/incidents")["incidents"]["items"]] == [loss]


def test_damage_is_an_incident_until_a_check_finds_the_table_whole(lakeward, lake, hook, tmp_path):
    [file] = (each for each in tmp_path.rglob("*.parquet") if "region=eu" in str(each))
    with served(lakeward, *WATCHING) as api:
        file.rename(tmp_path / "aside")
        lake.table.json("check", exit_code=FAILED)
        [incident] = eventually(lambda: api.get("/incidents")["incidents"]["items"])
        assert (incident["kind"], incident["severity"]) == ("damage", "critical")
        lake.table.json("check", exit_code=FAILED)

        (tmp_path / "aside").rename(file)
        lake.table.json("check")
        assert api.get("/incidents/{id}", id=incident["id"])["incident"]["state"] == "repaired"
        assert [each["type"] for each in told(hook, 2)] == ["incident.opened", "incident.closed"]
    assert "region=eu" not in json.dumps(hook())


def test_acknowledged_damage_opens_again_when_it_gets_worse(lakeward, lake, tmp_path):
    first, second = tmp_path.rglob("*.parquet")
    first.unlink()
    lake.table.json("check", exit_code=FAILED)
    [incident] = listed(lakeward)
    lake.table.json("acknowledge", incident["change"], "--reason", "known")
    lake.table.json("check", exit_code=FAILED)
    assert listed(lakeward) == lake.table.json("show")["findings"] == []

    second.unlink()
    lake.table.json("check", exit_code=FAILED)
    assert [each["id"] for each in listed(lakeward)] == [incident["id"]]


def test_a_table_becomes_late_without_a_commit_and_a_load_repairs_it(lakeward, warehouse, table, config, hook):
    config('[flags."prod.db.t"]\nfresh_within = "1h"')
    metadata = json.loads(table.pointer().read_text())
    for key in ("snapshots", "snapshot-log"):
        for position, entry in enumerate(metadata[key]):
            entry["timestamp-ms"] = int(time.time() * 1000) - HOUR_MS + 5000 + position
    table.pointer().write_text(json.dumps(metadata))

    with served(lakeward, *WATCHING) as api:
        [opened] = told(hook, 1)
        incident = api.get("/incidents/{id}", id=opened["data"]["incident"])["incident"]
        assert (opened["type"], incident["kind"], incident["parts"][0]["repair"]) == ("incident.opened", "late", None)

        append(warehouse.catalog.load_table("db.t"), events([5]))
        assert "has been loaded" in told(hook, 2)[1]["data"]["summary"]


def test_the_commands_work_through_a_server(lakeward, lake, binary, tmp_path, monkeypatch):
    lake.delete("region = 'eu'")
    with served(lakeward, "--watch-every", "0s") as api:
        monkeypatch.setenv("LAKEWARD_TOKEN", api.token)
        monkeypatch.setenv("LAKEWARD_SERVER", api.origin)
        client = Lakeward(binary, tmp_path / "unused")
        [incident] = listed(client)
        assert incident["title"] in client.run("incidents", incident["table"]["id"]).stdout
        client.json("acknowledge", "--incident", incident["id"], "--reason", "planned")
        assert (listed(client), [each["state"] for each in listed(client, "--all")]) == ([], ["acknowledged"])
        client.json("incidents", "prod.db.absent", exit_code=FAILED)
    assert not (tmp_path / "unused").exists()


def held_steps(lakeward):
    """The actions that the policy leaves out because of a finding."""
    steps = lakeward.json("policies", "preview", "all")["steps"]
    return [step["action"] for step in steps if step["why"].startswith("Left alone")]


POLICY = """[policies.all]
tables = ["prod.*"]
cron = "@daily"
compact = { min_input_files = 2 }
rewrite_manifests = { min_manifests = 1 }
expire = { older_than = "0s" }
orphans = { older_than = "3d" }
"""


@pytest.mark.parametrize(
    ("cause", "held"),
    [
        ("row_loss", ["expire"]),
        ("nulls", []),
        ("dropped_column", ["compact"]),
        ("changed_partitioning", ["compact"]),
        ("damage", ["compact", "rewrite-manifests", "expire", "orphans"]),
        ("small_load", []),
        ("new_writer", []),
        ("renamed_table", []),
        ("late", []),
    ],
)
def test_a_policy_pauses_only_the_steps_that_would_harm_the_repair(lakeward, warehouse, config, cause, held):
    config(POLICY)
    lake = IcebergLake(lakeward, warehouse, load(0), [])
    for number in range(1, 16):
        lake.append(load(number))
    match cause:
        case "row_loss":
            lake.delete("id < 2000")
        case "nulls":
            lake.append(load(16, nulled=True))
        case "dropped_column":
            lake.writer.update_schema().delete_column("note").commit()
        case "changed_partitioning":
            lake.writer.update_spec().add_identity("region").commit()
        case "damage":
            next(lake.table.folder.rglob("*.parquet")).unlink()
            lake.table.json("check", exit_code=FAILED)
        case "small_load":
            lake.append(load(16)[:2])
        case "new_writer":
            rows = pa.Table.from_pylist(load(16), lake.writer.schema().as_arrow())
            lake.writer.append(rows, snapshot_properties={"engine-name": "trino"})
        case "renamed_table":
            lakeward.json("audit", "sync")
            warehouse.catalog.rename_table("db.t", "db.u")
            lakeward.json("audit", "sync")
        case _:
            config('[flags."prod.db.t"]\nfresh_within = "1h"')
            lake.date([int(time.time() * 1000) - 2 * HOUR_MS + number for number in range(16)])
    [incident] = listed(lakeward)
    assert incident["kind"] == cause

    assert held_steps(lakeward) == held
    if cause != "damage":
        lakeward.json("acknowledge", "--incident", incident["id"], "--reason", "planned")
        assert held_steps(lakeward) == []


def test_the_steps_that_go_on_leave_the_revert_possible(lakeward, warehouse, config):
    lake = IcebergLake(lakeward, warehouse, ROWS, ["region"])
    lake.append(events([20], "us"))
    loss = lake.delete("region = 'eu'")
    lake.append(events([21], "us"))

    lake.table.json("compact", "--rewrite-all", *APPLY)
    lake.table.json("rewrite-manifests", *APPLY)
    assert lake.table.json("expire", "--older-than", "0s", *APPLY)["receipt"]["expire"]["expired"]
    [incident] = listed(lakeward)
    assert (incident["parts"][0]["repair"]["snapshot"], incident["parts"][0]["is_repair_doubtful"]) == (
        str(loss),
        False,
    )
    lake.table.json("revert", loss, *APPLY)

    lake.table.assert_rows(ROWS + events([20, 21], "us"))


def test_a_finding_keeps_its_fix_after_a_compaction_and_a_delete(lakeward, lake):
    for number in range(1, 16):
        lake.append(load(number))
    bad = str(lake.append(load(16, nulled=True)))
    lake.table.json("compact", "--rewrite-all", *APPLY)
    lake.delete("id = 3")

    [fix] = [each["fix"] for each in lake.table.json("show")["findings"] if each["history_key"] == bad]
    assert (fix["action"], fix["snapshot"]) == ("revert", bad)
    lake.table.json("revert", bad, *APPLY)

    lake.table.assert_rows([row for row in ROWS if row["id"] != 3] + [row for n in range(1, 16) for row in load(n)])


def test_a_double_load_whose_earlier_state_has_expired_offers_dedupe(lakeward, warehouse, config):
    lake = IcebergLake(lakeward, warehouse, load(0), [])
    for number in range(1, 16):
        lake.append(load(number))
    double = lake.append(load(15))
    assert [each["kind"] for each in listed(lakeward)] == ["double_load"]
    earlier = [each.snapshot_id for each in lake.writer.snapshots() if each.snapshot_id != double]
    lake.append(load(16))
    lake.writer.maintenance.expire_snapshots().by_ids(earlier).commit()

    [incident] = listed(lakeward)
    assert incident["parts"][0]["repair"]["action"] == "dedupe"
    lake.table.json("dedupe", *APPLY)

    lake.table.assert_rows([row for number in range(17) for row in load(number)])

"""An unreachable source, a damaged table and a failed step of a policy never look like success."""

import json
from base64 import b64encode

import pytest
import requests

from harness.api import eventually, served
from harness.cli import FAILED
from harness.delta.writer import Writer
from harness.processes import free_port, url
from harness.samples import events
from harness.webhooks import receiver

SECRET = f"whsec_{b64encode(b'a' * 32).decode()}"


@pytest.fixture
def configure(tmp_path, monkeypatch):
    file = tmp_path / "lakeward.toml"
    monkeypatch.setenv("LAKEWARD_CONFIG", str(file))
    monkeypatch.setenv("HOOK_SECRET", SECRET)
    return lambda *sections: file.write_text("\n".join(sections))


@pytest.fixture
def prod(warehouse):
    return f'[sources.prod]\nuri = "{warehouse.folder}"'


@pytest.fixture
def down():
    return f'[sources.down]\nuri = "{url(free_port())}"\n"lakeward.timeout" = "1s"'


def page(api, path):
    return requests.get(api.origin + path, headers={"Authorization": f"Bearer {api.token}"})


def policy(name, tables, steps):
    return f'[policies.{name}]\nenabled = true\ntables = ["{tables}"]\n{steps}'


@pytest.mark.parametrize("command", ["tables", "fleet"])
def test_a_list_that_lacks_a_source_is_a_failure(lakeward, table, configure, prod, down, command):
    configure(down)
    alone = lakeward.run(command)
    assert (alone.returncode, "No table was found" in alone.stdout, "refused" in alone.stdout) == (FAILED, False, True)
    configure(prod, down)
    partly = lakeward.json(command, exit_code=FAILED)
    assert (len(partly["tables"]), len(partly["problems"])) == (1, 1)


def test_a_server_whose_only_source_is_down_does_not_show_an_empty_lake(lakeward, configure, down):
    with receiver([]) as (address, got):
        configure(down, f'[webhooks.pager]\nurl = "{address}"\nsecret = "${{HOOK_SECRET}}"')
        with served(lakeward, "--watch-every", "1s") as api:
            eventually(lambda: got and "lakeward_source_problems 1\n" in page(api, "/metrics").text)
            assert [page(api, path).status_code for path in ("/", "/fleet")] == [503, 503]
            assert all("refused" in api.get(path, 500)["message"] for path in ("/tables", "/fleet"))
            assert "could not be listed" in api.get("/names", 500, name="down.db.t")["message"]
            assert [each["place"] for each in api.post("/pauses", place="down.db")] == ["down.db"]
    assert [json.loads(body)["type"] for body, _ in got] == ["source.failed"]


def test_a_step_that_the_table_refuses_fails_its_run(lakeward, table, configure, prod, down):
    steps = 'compact = { min_files_to_save = 1, min_input_files = 2, sort = "absent" }'
    Writer(table.folder.parent / "d").create(*(events([commit]) for commit in range(6)))
    with receiver([]) as (address, got):
        hook = f'[webhooks.pager]\nurl = "{address}"\nsecret = "${{HOOK_SECRET}}"\nevents = ["run.failed"]'
        configure(prod, down, hook, policy("sorted", "prod.db.d", steps), policy("wide", "*.nothing", steps))
        previews = [lakeward.json("policies", "preview", name, exit_code=FAILED) for name in ("sorted", "wide")]
        assert [step["outcome"] for step in previews[0]["steps"]] == ["failed"]
        assert [len(preview["problems"]) for preview in previews] == [0, 1]
        with served(lakeward, "--watch-every", "1s") as api:
            eventually(lambda: got)
            metrics = page(api, "/metrics").text
            run = api.get("/policies/{name}", name="sorted")["last_run"]
    assert "lakeward_failed_policies 1\n" in metrics
    assert 'lakeward_policy_steps{outcome="failed"} 1\n' in metrics
    assert json.loads(got[0][0])["data"]["url"] == f"{api.origin}/runs/{run['id']}"
    assert "absent" in lakeward.json("policies", "run", run["id"], exit_code=FAILED)["steps"][0]["why"]


def test_one_expiry_step_serves_both_formats_and_keeps_what_each_was_told_to(lakeward, warehouse, configure, prod):
    short, long = (Writer(warehouse.folder / "db" / name) for name in ("short", "long"))
    for writer, retention in [(short, "0 seconds"), (long, "30 days")]:
        writer.create(events([0]), properties={"delta.deletedFileRetentionDuration": f"interval {retention}"})
        for commit in range(1, 5):
            writer.append(events([commit]), mode="overwrite")
    step = 'expire = { older_than = "0s", retain_last = 2, min_bytes_to_free = "1B" }'
    configure(prod, policy("tidy", "prod.*", step))
    planned = lakeward.json("policies", "preview", "tidy")["steps"]
    assert {step["table"]["name"]: step["outcome"] for step in planned} == {"short": "planned", "long": "skipped"}
    with served(lakeward, "--watch-every", "1s") as api:
        runs = lambda: api.get("/policies/{name}/runs", name="tidy")["items"]  # noqa: E731
        eventually(lambda: any(run["acted"] and run["ended_ms"] for run in runs()))
    assert [len(list(writer.location.glob("*.parquet"))) for writer in (short, long)] == [2, 5]
    earlier = short.open()
    earlier.load_as_version(3)
    assert earlier.to_pyarrow_table()["id"].to_pylist() == [3]


@pytest.mark.parametrize("name", ["t", "d"])
def test_damage_shows_everywhere_until_a_check_finds_the_table_whole(lakeward, warehouse, table, configure, prod, name):
    Writer(warehouse.folder / "db" / "d").create(events([0]), events([1]))
    configure(prod, policy("tidy", f"prod.db.{name}", 'cron = "0 2 1 1 *"\nexpire = { older_than = "0s" }'))
    victim, full = next((warehouse.folder / "db" / name).rglob("*.parquet")), f"prod.db.{name}"
    content, title = victim.read_bytes(), "A check found the table damaged"

    def shown():
        pages = [title in page(api, path).text for path in (f"/tables/{full}", "/fleet", "/")]
        kinds = [finding["kind"] for finding in lakeward.json("show", full)["findings"]]
        [step] = lakeward.json("policies", "preview", "tidy")["steps"]
        metric = "lakeward_damaged_tables 1\n" in page(api, "/metrics").text
        return {*pages, "damaged" in kinds, title in lakeward.run("fleet").stdout, title in step["why"], metric}

    with served(lakeward) as api:
        eventually(lambda: api.get("/fleet")["indexed_ms"])
        victim.write_bytes(b"x" * len(content))
        lakeward.json("check", full, "--deep", exit_code=FAILED)
        assert shown() == {True}
        assert lakeward.json("check", full)["whole"]
        assert shown() == {True}, "a check that does not look inside the files cannot clear it"
        victim.write_bytes(content)
        assert "nothing needs attention" in page(api, f"/tables/{full}/check?run=1&deep=1").text
        assert shown() == {False}

"""Alerts in Slack's, Teams' and PagerDuty's formats: routing, retries, rejections and tests."""

import json
import sqlite3
from contextlib import closing

import pytest
import requests

from harness.alert_services import Reply, service
from harness.api import eventually, served
from harness.cli import FAILED, USAGE
from harness.samples import EVENTS, events
from harness.warehouse import append

KEY = "0123456789abcdef0123456789abcdef"
SECRETS = [KEY, "header-secret", "path-secret"]


@pytest.fixture
def declare(warehouse, tmp_path, monkeypatch):
    """Adds a receiver to the configuration of every command."""
    file = tmp_path / "lakeward.toml"
    file.write_text(f'[sources.prod]\nuri = "{warehouse.folder}"\n')
    for name, value in {"LAKEWARD_CONFIG": str(file), "PD_KEY": KEY, "PROXY_TOKEN": "header-secret"}.items():
        monkeypatch.setenv(name, value)

    def declare(name, url, more=""):
        key = 'routing_key = "${PD_KEY}"\n' if name == "pagerduty" else ""
        file.write_text(f'{file.read_text()}[webhooks.{name}]\nformat = "{name}"\nurl = "{url}"\n{key}{more}\n')

    return declare


def lose_rows(warehouse, name):
    writer = warehouse.create(EVENTS, name=name)
    append(writer, events(range(100)))
    writer.delete("id >= 10")
    return writer.current_snapshot().snapshot_id


def receivers(api):
    return {each["name"]: each for each in api.get("/alerts")}


def test_an_incident_reaches_those_it_is_routed_to_and_pagerduty_resolves_it(lakeward, warehouse, declare):
    bad = lose_rows(warehouse, "orders")
    lose_rows(warehouse, "scratch")
    with service("slack") as slack, service("teams") as teams, service("pagerduty") as pagerduty:
        declare("slack", slack.url, 'except = ["*.scratch"]\nheaders = { Authorization = "Bearer ${PROXY_TOKEN}" }')
        declare("teams", teams.url, 'events = ["commit.suspicious"]')
        routing = 'tables = ["prod.db.ord*"]\nmin_severity = "critical"\nevents = ["commit.suspicious"]'
        declare("pagerduty", pagerduty.url, routing)
        with served(lakeward, "--watch-every", "1s") as api:
            eventually(lambda: slack.taken and pagerduty.taken and len(teams.taken) == 2)
            api.post("/tables/{table}/acknowledgements", table="prod.db.orders", key=str(bad), reason="meant")
            eventually(lambda: len(slack.taken) == len(pagerduty.taken) == 2)
            eventually(lambda: not any(each["pending"] for each in receivers(api).values()))
    trigger, resolve = pagerduty.taken
    assert (trigger["payload"]["severity"], trigger["payload"]["source"]) == ("critical", "prod.db.orders")
    assert trigger["links"][0]["href"].startswith(f"{api.origin}/incidents/")
    assert resolve == {"routing_key": KEY, "event_action": "resolve", "dedup_key": trigger["dedup_key"]}
    headlines = [each["blocks"][0]["text"]["text"] for each in slack.taken]
    assert headlines == ["Suspicious commit: prod.db.orders", "Incident closed: prod.db.orders"]
    assert (slack.headers[0]["authorization"], len(teams.taken)) == ("Bearer header-secret", 2)


def test_hostile_and_endless_text_stays_text_within_each_services_limits(lakeward, declare):
    hostile = "<!channel> <http://127.0.0.1/|click> [a](http://127.0.0.1/) &amp; 😀\x00\n" * 2000
    with service("slack") as slack, service("teams") as teams, service("pagerduty") as pagerduty:
        for name, each in {"slack": slack, "teams": teams, "pagerduty": pagerduty}.items():
            declare(name, each.url)
        with served(lakeward), closing(sqlite3.connect(lakeward.state / "state.db", isolation_level=None)) as state:
            for summary in [hostile, ""]:
                data = {"source": "prod", "table": hostile, "summary": summary, "url": "/jobs/1"}
                notice = json.dumps({"type": "job.failed", "timestamp": "2026-12-25T02:41:07.000Z", "data": data})
                state.execute("INSERT INTO notices (key, at_ms, notice) VALUES (?, 0, ?)", [len(summary), notice])
            eventually(lambda: len(slack.headers) == len(teams.headers) == len(pagerduty.headers) == 2)
    sent = json.dumps(slack.taken[0])
    assert (sent.count("<"), "&lt;!channel&gt;" in sent) == (1, True)
    assert teams.taken[0]["attachments"][0]["content"]["body"][1]["inlines"][0]["text"].startswith(hostile[:50])
    assert pagerduty.taken[0]["dedup_key"] != pagerduty.taken[1]["dedup_key"]


def test_a_rejected_notice_is_shown_and_holds_up_no_other(lakeward, warehouse, declare, capfd):
    for name in "abc":
        lose_rows(warehouse, name)
    complaint = json.dumps({"errors": [f"No key {KEY} for header-secret at /services/path-secret"]})
    with service("pagerduty") as pagerduty, service("slack") as slack:
        pagerduty.script += [Reply(400, complaint), Reply(503), Reply(429, headers={"Retry-After": "1"})]
        slack.script.append(Reply(429, "rate_limited", {"Retry-After": "Fri, 31 Dec 9999 23:59:59 GMT"}))
        declare("pagerduty", pagerduty.url, 'headers = { X-Token = "Bearer ${PROXY_TOKEN}" }')
        declare("slack", slack.url)
        with served(lakeward) as api:
            eventually(lambda: len(pagerduty.taken) == 2 and receivers(api)["pagerduty"]["pending"] == 0)
            listed = receivers(api)
            page = requests.get(f"{api.origin}/alerts", headers={"Authorization": f"Bearer {api.token}"}).text
    (rejected,) = listed["pagerduty"]["rejected"]
    assert (rejected["answer"], len(pagerduty.headers)) == ("it answered 400 (No key … for … at /…/…)", 5)
    assert (listed["slack"]["pending"], len(slack.headers)) == (3, 1)
    assert listed["slack"]["retrying"]["answer"] == "it answered 429 (rate_limited)"
    log, text = capfd.readouterr().err, lakeward.run("alerts", "list").stdout
    for shown in (page, log, text):
        assert "it answered 400" in shown
        assert [secret for secret in SECRETS if secret in shown + json.dumps(listed)] == []


def test_a_test_is_sent_from_the_command_line_and_by_an_admin_only(lakeward, declare, monkeypatch):
    with service("slack") as slack, service("pagerduty") as pagerduty:
        declare("slack", slack.url, 'tables = ["prod.none.*"]')
        declare("pagerduty", pagerduty.url)
        assert lakeward.json("alerts", "test", "pagerduty")["outcome"] == "delivered"
        assert [each["event_action"] for each in pagerduty.taken] == ["trigger", "resolve"]
        slack.script.append(Reply(404, "no_service"))
        refused = lakeward.run("alerts", "test", "slack")
        assert (refused.returncode, "404 (no_service). Check its url" in refused.stdout) == (FAILED, True)
        operator = lakeward.json("token", "issue", "olga", "--grant", "operator")["secret"]
        with served(lakeward) as api:
            assert api.post("/alerts/{name}/test", name="slack")["outcome"] == "delivered"
            api.post("/alerts/{name}/test", 404, name="other")
            api.token = operator
            api.post("/alerts/{name}/test", 403, name="slack")
        assert len(slack.taken) == 1
    monkeypatch.delenv("PD_KEY")
    assert len(lakeward.json("alerts", "list")["receivers"]) == 2
    assert "PD_KEY" in lakeward.json("serve", "--listen", "127.0.0.1:0", exit_code=USAGE)["error"]["message"]


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ('tables = ["db.orders"]', "starts with no source's name"),
        ('min_severity = "high"', "critical"),
        ('headers = { Host = "x" }', "sets the header host itself"),
        ('headers = "X-Thing: header-secret"', "write it like"),
        ('headers = { X-Thing = "header-secret"', "line"),
        ('routing_key = "x"', "only for"),
    ],
)
def test_a_slip_in_a_receiver_is_named_without_its_secrets(lakeward, declare, setting, complaint):
    declare("slack", "http://127.0.0.1:9/hook", setting)
    message = lakeward.json("alerts", "list", exit_code=USAGE)["error"]["message"]
    assert (complaint in message, "header-secret" in message) == (True, False), message

"""A real Prometheus scrapes a server, and evaluates the rules and the dashboard's queries in deploy/."""

import json
import re
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
import requests
import yaml
from deltalake import write_deltalake

from harness.api import eventually, served
from harness.processes import HOST, free_port, running, url

DEPLOY = Path(__file__).parents[4] / "deploy"
RULES = yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"][0]["rules"]
ODD_NAME = 'say "hi" \\ é'
#: For each alert, series that raise it, over 90 minutes. With 0 for each of their values, they do not.
TROUBLE = {
    "LakewardCriticalIncident": {'lakeward_open_incidents{severity="critical"}': "1+0x90"},
    "LakewardTableIncident": {'lakeward_table_open_incidents{table="t"}': "1+0x90"},
    "LakewardDamagedTable": {"lakeward_damaged_tables": "1+0x90"},
    "LakewardTableUnreadable": {'lakeward_table_unreadable{table="t"}': "1+0x90"},
    "LakewardSourceDown": {"lakeward_source_problems": "1+0x90"},
    "LakewardWatcherBehind": {"lakeward_watcher_lag_seconds": "0+60x90"},
    "LakewardJobOutcomeUnknown": {'lakeward_jobs{state="unknown"}': "0+0x60 1+0x30"},
    "LakewardPolicyFailed": {
        f'lakeward_policy_{name}{{policy="p"}}': "1+0x90" for name in ("last_run_failed", "enabled")
    },
    "LakewardSaturated": {'lakeward_pool_refused_total{pool="scans"}': "0+1x90"},
    "LakewardNoticesUndelivered": {"lakeward_undelivered_notices": "1+0x90"},
    "LakewardDown": {},
}


def promtool(*arguments, given=None):
    result = subprocess.run(["promtool", *arguments], input=given, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("alert", [rule["alert"] for rule in RULES])
def test_each_alert_fires_on_its_own_trouble_alone(tmp_path, alert):
    calm = {series: "0+0x90" for trouble in TROUBLE.values() for series in trouble}
    series = calm | {'up{job="lakeward"}': "0+0x90" if alert == "LakewardDown" else "1+0x90"} | TROUBLE[alert]
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "90m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    case = {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(DEPLOY / "alerts.yml")], "tests": [case]}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_prometheus_gets_all_that_the_dashboard_and_the_rules_ask_for(user, tmp_path):
    for name, sizes in [("orders", [200] * 3), (ODD_NAME, [200] * 2), ("smallest", [1])]:
        for commit, size in enumerate(sizes):
            rows = pa.table({"id": range(commit * size, (commit + 1) * size)})
            write_deltalake(tmp_path / "lake/db/new", rows, mode="append")
        (tmp_path / "lake/db/new").rename(tmp_path / "lake/db" / name)
    write_deltalake(tmp_path / "lake/db/orders", pa.table({"id": [0]}), mode="overwrite")
    user.config.write_text(
        '[serve]\nmetrics_tables = 2\n[sources.prod]\nuri = "lake"\n'
        '[policies.tidy]\nenabled = true\ntables = ["*say*"]\ncompact = { min_files_to_save = 1 }\n'
    )
    port = free_port()

    def query(expression):
        return requests.get(f"{url(port)}/api/v1/query", {"query": expression}).json()["data"]["result"]

    with served(user, "--watch-every", "1s") as api:
        job = {
            "job_name": "lakeward",
            "authorization": {"credentials": api.token},
            "static_configs": [{"targets": [api.origin.removeprefix("http://")]}],
        }
        every_second = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        settings = {"global": every_second, "rule_files": [str(DEPLOY / "alerts.yml")], "scrape_configs": [job]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
        command = [
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={HOST}:{port}",
        ]
        with running(command, tmp_path, lambda: requests.get(f"{url(port)}/-/ready").raise_for_status()):
            eventually(lambda: query('lakeward_policy_last_run_files_saved{policy="tidy"} == 1'))
            [alert] = eventually(lambda: query('ALERTS{alertname="LakewardTableIncident"}'))
            assert alert["metric"]["table"] == "prod.db.orders"
            rows = {each["metric"]["table"]: each["value"][1] for each in query("lakeward_table_rows")}
            assert rows == {"prod.db.orders": "1", f"prod.db.{ODD_NAME}": "400"}
            assert query("lakeward_tables_without_series == 1")

            eventually(lambda: query("count_over_time(up[1m]) > 2"))
            panels = json.loads((DEPLOY / "grafana-dashboard.json").read_text())["panels"]
            for target in (target for panel in panels for target in panel["targets"]):
                assert query(re.sub(r"\$\w+", ".*", target["expr"])), target["expr"]
            for name in {name for rule in RULES for name in re.findall(r"lakeward_\w+", rule["expr"])}:
                assert query(name), name
        metrics = requests.get(f"{api.origin}/metrics", headers={"Authorization": f"Bearer {api.token}"})
        promtool("check", "metrics", given=metrics.text)

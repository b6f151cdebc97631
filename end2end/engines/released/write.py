"""Has the release 0.1 store a little of everything, and packs it. See README.md."""

import json
import os
import tarfile
from pathlib import Path
from typing import Any

from harness.api import served
from harness.cli import APPLY, Lakeward
from harness.delta.writer import Writer
from harness.offline import no_cloud
from harness.samples import EVENTS, events
from harness.warehouse import Warehouse, append

HOME = Path("/tmp/lakeward-0.1")
ORDERS, PAYMENTS = "prod.sales.orders", "lake.sales.payments"
CONFIGURATION = f"""version = 1
state = "state"
memory = "256MiB"

[serve]
listen = "127.0.0.1:3000"
allow_folders = ["{HOME}/quarantine"]

[audit]
watch_every = "0s"

[jobs]
concurrency = 1

[sources.prod]
uri = "sqlite:///{HOME}/warehouse/catalog.db"

[sources.lake]
uri = "{HOME}/lake"

[roles.groups]
compliance = ["auditor@prod.sales"]

[[approvals]]
on = "prod.sales"
actions = ["tag"]

[policies.nightly]
enabled = false
tables = ["prod.sales.*"]
cron = "0 2 * * *"
expire = {{ older_than = "7d", retain_last = 5 }}
"""


def write(lakeward: Lakeward) -> dict[str, Any]:
    """Returns the secret of a token, and what the release itself says of all that it stored."""

    def run(person: str, *arguments: object) -> Any:
        os.environ["USER"] = person
        return lakeward.json(*arguments)

    warehouse = Warehouse(HOME / "warehouse")
    warehouse.catalog.create_namespace("sales")
    orders, drafts = (warehouse.catalog.create_table(f"sales.{name}", EVENTS) for name in ("orders", "drafts"))
    append(drafts, events([0]))
    append(orders, events(range(1000)))
    append(orders, events(range(1000, 1010)))
    payments = Writer(HOME / "lake" / "sales" / "payments").create(events([0]), events([1]))
    run("author", "audit", "sync")
    run("author", "audit", "seal", HOME / "sealed", "--older-than", "0s")

    orders.delete("id < 1000")
    run("author", "acknowledge", ORDERS, orders.metadata.current_snapshot_id, "--reason", "a planned purge")
    run("author", "evolve", ORDERS, "ADD COLUMN extra int", *APPLY)
    run("author", "compact", PAYMENTS, "--min-input-files", 2, *APPLY)
    run("author", "hold", PAYMENTS, "case-17", *APPLY)
    (HOME / "warehouse" / "sales" / "orders" / "data" / "stray.txt").write_text("left behind\n")
    run("author", "orphans", ORDERS, "--older-than", "0s", "--force", "--quarantine", HOME / "quarantine", *APPLY)
    tags = ("used", "rejected", "approved", "waiting")
    asked = {tag: run("author", "tag", ORDERS, tag, "--ask", "--reason", "year end")["id"] for tag in tags}
    for tag, verdict in (("used", "approve"), ("rejected", "reject"), ("approved", "approve")):
        run("approver", "approvals", verdict, asked[tag], "--reason", "seen")
    run("author", "tag", ORDERS, "used", "--approval", asked["used"], *APPLY)
    run("author", "tag", ORDERS, "urgent", "--emergency", "nobody is in", *APPLY)
    run("author", "policies", "pause", "lake.sales", "--reason", "a migration")
    secret = run("admin", "token", "issue", "auditor", "--grant", "auditor@prod.sales")["secret"]
    revoked = run("admin", "token", "issue", "leaver", "--grant", "operator")
    run("admin", "token", "revoke", revoked["token"]["id"])
    with served(lakeward) as api:
        policy = {"enabled": True, "tables": ["prod.sales.*"], "compact": {"min_files_to_save": 100}}
        api.post("/policies/{name}", name="tidy", policy=policy, reason="upkeep")
    warehouse.catalog.drop_table("sales.drafts")
    payments.append(events([2]))
    run("auditor", "audit", "sync")
    run("auditor", "audit", "export", ORDERS, "--output", HOME / "bundle.json")
    run("admin", "audit", "checkpoint", HOME / "checkpoints")
    commands = ("audit log", "audit key", "audit verify", "jobs list", "token list", "approvals list", "policies list")
    answers = {command: run("admin", *command.split()) for command in commands}
    return {"secret": secret, "revoked": revoked["secret"], "approvals": asked, "answers": answers}


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    HOME.mkdir()
    for folder in ("lake", "quarantine"):
        (HOME / folder).mkdir()
    (HOME / "lakeward.toml").write_text(CONFIGURATION)
    os.environ["LAKEWARD_CONFIG"] = str(HOME / "lakeward.toml")
    with no_cloud():
        stated = write(Lakeward(Path(os.environ["LAKEWARD_BIN"]), HOME / "state"))
    (HOME / "stated.json").write_text(json.dumps(stated, indent=1))
    with tarfile.open(Path(__file__).with_name(f"{HOME.name}.tar.gz"), "w:gz") as archive:
        archive.add(HOME, HOME.name, filter=without_owner)


if __name__ == "__main__":
    main()

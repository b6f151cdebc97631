"""Lakeward's upkeep, round after round, beside other writers."""

import json
import os
from collections import Counter
from dataclasses import dataclass, field

from harness.cli import APPLY, REFUSED
from harness.table import Table

UPKEEP: dict[str, list[object]] = {
    "rewrite-manifests": [],
    "compact": ["--rewrite-all"],
    "expire": ["--older-than", "0s", "--retain-last", 5],
}


def scaled(size: int) -> int:
    return size * int(os.environ.get("LAKEWARD_SOAK", 1))


@dataclass
class Keeper:
    table: Table
    #: How often each action committed.
    landed: Counter[str] = field(default_factory=Counter)

    def round(self) -> None:
        # In so small a table most deletes are flagged, and an expiry would keep the way back from each.
        self.table.lakeward.acknowledge_all(*self.table.address)
        for action, options in UPKEEP.items():
            result = self.table.lakeward.run("--json", action, *self.table.address, *options, *APPLY)
            assert result.returncode in (0, REFUSED), f"{action}: {result.stdout}{result.stderr}"
            receipt = json.loads(result.stdout).get("receipt") or {}
            self.landed[action] += bool(receipt.get("metadata_file"))

    def has_landed_each(self) -> bool:
        return all(self.landed[action] for action in UPKEEP)

    def finish(self) -> None:
        """Once the writers have stopped."""
        assert self.has_landed_each(), self.landed
        self.table.json("orphans", "--older-than", "0s", "--force", *APPLY)
        assert self.table.lakeward.json("audit", "verify")["broken"] is None
        self.table.observe()

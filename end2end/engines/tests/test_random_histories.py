"""Seeded mixtures of PyIceberg's writes and Lakeward's actions, against a model that is a plain list of rows."""

import itertools
import random

import pytest

from harness.samples import EVENTS, events
from harness.values import multiset
from harness.warehouse import append

STEPS = {"append": 6, "delete": 3, "tag": 1, "respec": 1, "compact": 3, "rollback": 2, "undo": 1, "expire": 2}


@pytest.mark.parametrize("seed", range(4))
def test_every_snapshot_keeps_the_rows_of_the_model(lakeward, warehouse, seed):
    chance, ids = random.Random(seed), itertools.count()
    merging = {"commit.manifest-merge.enabled": seed > 1, "commit.manifest.min-count-to-merge": 3}
    writer = warehouse.create(EVENTS, [("identity", "region", "region")], merging, version=1 + seed % 2)
    table = warehouse.table(lakeward)
    rows, rows_at, rollbacks = [], {}, []

    for step in ["append", *chance.choices(list(STEPS), list(STEPS.values()), k=30)]:
        writer.refresh()
        metadata = table.metadata()
        earlier = metadata.ancestors()[:-1]
        off_main = metadata.snapshots.keys() - set(metadata.ancestors())
        undoable = [each for each in rollbacks if each.before.metadata.head in off_main]
        if step == "append":
            new = [row for region in chance.sample(["eu", "us", None], 2) for row in events([next(ids)], region)]
            append(writer, new)
            rows = rows + new
        elif step == "delete" and rows:
            victim = chance.choice(rows)
            writer.delete(f"id = {victim['id']}")
            rows = [row for row in rows if row != victim]
        elif step == "tag":
            writer.manage_snapshots().create_tag(chance.choice(metadata.ancestors()), f"tag-{next(ids)}").commit()
        elif step == "respec" and len(writer.specs()) == 1:
            writer.update_spec().add_field("id", "bucket[2]", "shard").commit()
        elif step == "compact" and not table.json("compact", "--min-input-files", 2)["nothing_to_do"]:
            table.compact("--min-input-files", 2)
        elif step == "rollback" and earlier:
            rollbacks.append(table.roll_back(chance.choice(earlier[-3:])))
            rows = rows_at[table.metadata().head]
        elif step == "undo" and undoable:
            table.undo(undoable[-1])
            rows = rows_at[table.metadata().head]
        elif step == "expire":
            options = ("--older-than", "0s", "--retain-last", chance.randint(1, 4))
            table.lakeward.acknowledge_all(*table.address)
            if not table.json("expire", *options)["nothing_to_do"]:
                table.expire(*options)
        rows_at[table.metadata().head] = rows
        table.assert_rows(rows)

    final = table.observe()
    for snapshot in final.metadata.snapshots:
        assert final.rows[snapshot] == multiset(rows_at[snapshot])

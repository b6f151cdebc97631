"""Each revert in a random history gives the model's rows or a true conflict. `LAKEWARD_UNDO_SEEDS=0..300` runs more."""

import json
import os

import pytest

from harness.cli import APPLY, REFUSED
from harness.undo import editors
from harness.undo.model import History, assert_between

SEEDS = range(*map(int, os.environ.get("LAKEWARD_UNDO_SEEDS", "0..12").split("..")))


def revert_and_judge(history):
    table, chance = history.table, history.chance
    for _ in range(chance.randint(0, 2)):
        history.step()
    before, parent = history.state, table.head()
    history.write()
    after, bad = history.state, table.head()
    history.story.append(f"^ reverted: {bad}")
    history.has_merged_several = False
    history.deletes, history.gone = [], [row for identity, row in before.items() if identity not in after]
    for _ in range(chance.randint(1, 5)):
        history.step()
    # Three states cannot tell a row that stayed from one that was deleted and loaded again.
    expires = not table.records_conditions and chance.random() < 0.3 and not history.has_reloaded_a_deleted_row()
    # Nor, without a key, a deleted row from a changed one, so the revert would ask for one.
    expires &= history.has_key or not history.deletes
    if expires:
        line = table.table.metadata().ancestors()
        table.expire_all_but(*line[line.index(parent) : line.index(bad) + 1])
        history.story.append("expire")
    table.assert_rows(history.state.values())
    expected, head = history.expect(before, after, sees_deletes=not expires), table.head()
    key = ("--key", "id") if history.has_key else ()
    command = ("--json", "revert", *table.address, bad, *key, *APPLY)

    result = table.lakeward.run(*command)

    history.story.append(result.stderr)
    if result.returncode == 0:
        assert not expected.has_conflict, "a conflict went unnoticed"
        table.assert_rows(expected.settled["keep-later"] + expected.returning)
    else:
        assert result.returncode == REFUSED
        assert "--on-conflict" in json.loads(result.stdout)["error"]["message"]
        assert table.head() == head
        # Where the condition of a later delete is not recorded, any returning row may be suspected.
        # PyIceberg's merge is a delete too.
        is_in_doubt = (bool(history.deletes) or history.has_merged_several) and not table.records_conditions
        assert expected.has_conflict or (is_in_doubt and expected.returning + expected.erased), "a needless conflict"
        choice = chance.choice(list(expected.settled))
        history.story.append(choice)
        table.lakeward.json(*command[1:], "--on-conflict", choice)
        least, besides = expected.settled[choice] + expected.returning, []
        if is_in_doubt and choice == "keep-later":
            least, besides = expected.settled[choice], expected.returning
        elif is_in_doubt:
            besides = expected.erased
        assert_between(table.read(), least, besides)
    if table.head() != head:
        history.story.append("revert the revert")
        table.change("revert", table.head(), *key)
        table.assert_rows(history.state.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_a_revert_gives_the_models_rows_or_a_true_conflict(lakeward, tmp_path, seed):
    kind = ["v2", "delta", "v1", "delta"][seed % 4]
    history = History(seed, lambda rows: editors.create(kind, lakeward, tmp_path / "t", rows), has_key=seed % 3 > 0)
    try:
        revert_and_judge(history)
    except AssertionError as error:
        error.add_note("\n".join([kind, *history.story]))
        raise

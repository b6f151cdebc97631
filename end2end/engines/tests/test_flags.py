"""When a flag is open, what counts as a precedent, and how a time that the history shows is read back."""

import re

import pytest

from harness.cli import APPLY, USAGE
from harness.lakes import DeltaLake, IcebergLake
from harness.samples import events

ROWS = events(range(10)) + events(range(10, 20), "us")
#: 25 Dec 2025, 02:41:07 UTC.
SECOND_MS = 1_766_630_467_000


@pytest.fixture(params=["iceberg", "delta"])
def lake(request, lakeward, warehouse, tmp_path):
    if request.param == "iceberg":
        return IcebergLake(lakeward, warehouse, ROWS, ["region"])
    return DeltaLake(lakeward, tmp_path / "delta", ROWS, ["region"])


def open_flags(lake):
    """As the findings have them. The history must agree."""
    found = [int(finding["history_key"]) for finding in lake.table.json("show")["findings"] if finding["history_key"]]
    commits = [entry["commit"] for entry in lake.table.json("history")["entries"] if "commit" in entry]
    flags = [(int(commit["id"]), flag) for commit in commits for flag in commit["flags"]]
    assert [commit for commit, flag in flags if not (flag["undone"] or flag["acknowledged"])] == found
    return found


def history_line(lake, commit):
    lines = lake.table.lakeward.run("history", *lake.address).stdout.splitlines()
    [line] = (line for line in lines if re.search(rf"UTC +\S+ +{commit} ", line))
    return line


@pytest.mark.parametrize("remedy", ["revert", "rollback", "by the engine", "left open"])
def test_a_loss_that_nobody_accepted_is_no_precedent(lake, remedy):
    for _ in range(4):
        before, wipe = lake.head(), lake.delete("id >= 0")
        assert wipe in open_flags(lake)
        match remedy:
            case "revert":
                lake.table.json("revert", wipe, *APPLY)
            case "rollback":
                lake.table.json("rollback", "--to", before, *APPLY)
            case "by the engine":
                lake.go_back(before)
            case _:
                lake.append(ROWS[:10])
                lake.append(ROWS[10:])
        assert (wipe in open_flags(lake)) == (remedy == "left open")


def test_emptying_and_loading_again_is_routine_from_the_second_time_but_emptying_alone_never_is(lake):
    for night in range(4):
        wipe = lake.delete("id >= 0")
        assert wipe in open_flags(lake)
        lake.append(ROWS)
        assert open_flags(lake) == ([] if night else [wipe])


def test_three_accepted_losses_make_the_next_routine(lake):
    for _ in range(3):
        lake.table.json("acknowledge", lake.delete("id >= 0"), "--reason", "nightly reload")
        lake.append(ROWS)
    lake.delete("id >= 0")

    assert open_flags(lake) == []


def test_accepted_losses_stay_precedents_after_their_commits_are_gone(lake):
    for night in range(5):
        wipe = lake.delete("id >= 0")
        if night < 3:
            lake.table.json("acknowledge", wipe, "--reason", "nightly reload")
        lake.append(ROWS)
        if night == 3 and isinstance(lake, DeltaLake):
            lake.table.json("checkpoint", *APPLY)

    if isinstance(lake, DeltaLake):
        lake.table.json("clean-log", "--older-than", "0s", "--force", *APPLY)
    else:
        lake.table.json("expire", "--older-than", "0s", "--retain-last", 3, *APPLY)

    commits = [entry["commit"]["id"] for entry in lake.table.json("history")["entries"] if "commit" in entry]
    assert (len(commits), commits[1]) == (3, str(wipe))
    assert open_flags(lake) == []


def test_a_flag_opens_again_when_its_revert_is_taken_back(lake):
    loss = lake.delete("region = 'eu'")
    lake.table.json("revert", loss, *APPLY)
    revert = lake.head()
    assert open_flags(lake) == []
    assert f"reverted by {revert}" in history_line(lake, loss)

    lake.table.json("revert", revert, *APPLY)
    assert open_flags(lake) == [loss]
    lake.table.json("revert", loss, *APPLY)
    assert open_flags(lake) == []
    lake.table.assert_rows(ROWS)

    lake.go_back(loss)
    assert open_flags(lake) == [loss]
    assert "reverted" not in history_line(lake, loss)


def test_a_flag_is_closed_once_every_partition_is_restored(lakeward, warehouse):
    lake = IcebergLake(lakeward, warehouse, ROWS, ["region"])
    good, loss = lake.head(), lake.delete("id >= 0")

    lake.table.change("restore", "--to", good, "--partition", "region=eu")
    assert open_flags(lake) == [loss]
    lake.table.change("restore", "--to", good, "--partition", "region=us")
    assert open_flags(lake) == []
    assert "restored" in history_line(lake, loss)

    lake.table.change("revert", lake.head())
    assert open_flags(lake) == [loss]


def test_a_restore_by_time_closes_a_flag(lakeward, tmp_path):
    lake = DeltaLake(lakeward, tmp_path / "delta", ROWS, ["region"])
    loss = lake.delete("id >= 0")
    lake.date([SECOND_MS, SECOND_MS + 60_000])

    lake.go_back("2025-12-25T02:41:30Z")

    assert open_flags(lake) == []
    assert "restored" in history_line(lake, loss)


def test_a_displayed_time_names_the_commit_that_shows_it(lake):
    commits = [lake.head(), *(lake.append(events([each])) for each in (30, 31, 32))]
    lake.date([SECOND_MS + offset for offset in (-5000, 420, 2100, 2900)])
    shown, shared = (re.match(r" *(.*? UTC)", history_line(lake, commit))[1] for commit in commits[1:3])

    assert lake.table.json("show", "--at", shown)["shown"] == str(commits[1])
    assert lake.table.json("show", "--at", "2025-12-25T02:41:07Z")["shown"] == str(commits[0])
    refusal = lake.table.refusal("rollback", "--to", shared, exit_code=USAGE)
    assert f"{commits[3]} at 2025-12-25T02:41:09.900Z, {commits[2]} at" in refusal

    lake.table.json("rollback", "--to", shown, *APPLY)
    lake.table.assert_rows(ROWS + events([30]))

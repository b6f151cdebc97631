"""`find` also sees rows that are no longer in the history of main, and goes on past files that are gone."""

from harness.cli import APPLY
from harness.lakes import DeltaLake, IcebergLake
from harness.samples import events
from harness.warehouse import append


def found(lake, where):
    answer = lake.table.json("find", "--where", where)
    return answer, [(int(each["commit"]["id"]), each["added"], each["removed"]) for each in answer["commits"]]


def test_a_row_that_a_rollback_removed_or_that_only_a_branch_has(lakeward, warehouse):
    lake = IcebergLake(lakeward, warehouse, events([1]), ())
    first, lost = lake.head(), lake.append(events([2]))
    lake.go_back(first)
    lake.writer.manage_snapshots().create_branch(first, "side").commit()
    aside = append(lake.writer, events([3]), "side")

    answer, commits = found(lake, "id > 1")

    assert commits == [(aside, 1, 0), (lost, 1, 0)]
    assert answer["commits"][1]["commit"]["undone"]["kind"] == "rolled_back"
    assert "rolled back" in lakeward.run("find", *lake.address, "--where", "id = 2").stdout
    newest = lake.table.json("find", "--where", "id > 1", "--limit", 1)
    rest = lake.table.json("find", "--where", "id > 1", "--from", newest["next"])
    assert newest["commits"] + rest["commits"] == answer["commits"]


def test_a_row_that_only_a_tag_holds(lakeward, warehouse):
    lake = IcebergLake(lakeward, warehouse, events(range(20)), ())
    tagged = lake.append(events([50]))
    lake.writer.manage_snapshots().create_tag(tagged, "month-end").commit()
    lake.delete("id = 7")
    lake.append(events([51]))
    lake.table.json("expire", "--older-than", "0s", *APPLY)

    answer, commits = found(lake, "id = 7")

    assert (commits, answer["oldest"]["rows"]) == ([], 0)
    assert [(int(each["commit"]["id"]), each["rows"]) for each in answer["held"]] == [(tagged, 1)]
    assert "month-end" in lakeward.run("find", *lake.address, "--where", "id = 7").stdout


def test_commits_whose_vector_was_vacuumed_are_named_and_passed(lakeward, tmp_path):
    lake = DeltaLake(lakeward, tmp_path / "t", events(range(30)), ())
    [add] = lake.writer.log.state().live.values()
    lake.writer.delete_by_vector(add["path"], [1])
    [superseded] = lake.table.folder.glob("deletion_vector_*")
    lake.writer.delete_by_vector(add["path"], [1, 2])
    superseded.unlink()

    answer, commits = found(lake, "id = 2")

    assert commits == [(0, 1, 0)]
    assert [each["commit"]["id"] for each in answer["unexamined"]] == ["2", "1"]
    assert "cannot be examined: 2, 1" in lakeward.run("find", *lake.address, "--where", "id = 2").stdout

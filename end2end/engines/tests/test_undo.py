"""Mistakes of PyIceberg and deltalake that are found late, and taken back row by row."""

import json
from datetime import date
from decimal import Decimal
from math import nan

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.transforms import BucketTransform

from harness.cli import APPLY, REFUSED
from harness.undo import editors
from harness.undo.editors import FORMATS, customers

KEY = ("--key", "id")
each_format = pytest.mark.parametrize("kind", FORMATS)
both_formats = pytest.mark.parametrize("kind", ["v2", "delta"])


@pytest.fixture
def create(lakeward, tmp_path, kind):
    return lambda rows: editors.create(kind, lakeward, tmp_path / "lake", rows)


@each_format
def test_a_load_that_ran_twice_goes_once_and_the_revert_can_be_reverted(create):
    table = create(customers(range(4)))
    table.append(customers(range(4, 8), score=nan))
    twice = table.append(customers(range(4, 8), score=nan))
    table.append(customers([8, 9]))
    table.compact()
    doubled, good = table.read(), customers([0, 1, 2, 3, 8, 9]) + customers(range(4, 8), score=nan)

    revert = table.change("revert", twice)
    table.assert_rows(good)
    assert "already" in table.refusal("revert", twice)
    table.change("revert", revert)
    table.assert_rows(doubled)
    table.change("revert", twice)
    table.assert_rows(good)


@each_format
def test_a_nulled_column_comes_back_and_later_work_stays(create):
    table = create(customers(range(10)))
    bad = table.merge(customers(range(6), email=None))
    table.merge(customers([1], email=None, visits=-1) + customers([8], visits=-1))
    table.delete("id = 2")
    table.compact()

    assert "--key" in table.refusal("revert", bad)
    effect = table.plan("revert", bad, *KEY)["rows"]
    table.change("revert", bad, *KEY)

    table.assert_rows(customers([0, 3, 4, 5, 6, 7, 9]) + customers([1, 8], visits=-1))
    assert [effect[each] for each in ("changed", "stay_deleted", "returning", "removed")] == [5, 1, 0, 0]


@both_formats
def test_a_commit_is_taken_back_part_by_part(create):
    table = create(customers(range(6)))
    bad = table.merge(customers(range(4), email=None, visits=0))
    table.compact()

    table.change("revert", bad, *KEY, "--columns", "email", "--where", "region = 'eu'")
    table.assert_rows(customers([0, 2], visits=0) + customers([1, 3], email=None, visits=0) + customers([4, 5]))
    table.change("revert", bad, *KEY, "--where", "email = 'c1'")
    table.assert_rows(customers([0, 2], visits=0) + customers([3], email=None, visits=0) + customers([1, 4, 5]))
    table.change("revert", bad, *KEY)
    table.assert_rows(customers(range(6)))


@both_formats
@pytest.mark.parametrize(("choice", "email"), [("keep-later", "new"), ("take-earlier", "c1")])
def test_a_cell_that_was_changed_again_is_a_conflict(create, choice, email):
    table = create(customers(range(4)))
    bad = table.merge(customers(range(3), email=None))
    table.merge(customers([1], email="new", visits=-1) + customers([2]))

    assert "--on-conflict" in table.refusal("revert", bad, *KEY)
    table.change("revert", bad, *KEY, "--on-conflict", choice)

    table.assert_rows(customers([0, 2, 3]) + customers([1], email=email, visits=-1))


@each_format
def test_deleted_rows_return_once_after_a_partial_reload(create):
    table = create(customers(range(20)))
    bad = table.delete("id < 6")
    table.delete("id = 12")
    table.merge(customers([13], visits=-1))
    table.append(customers([0, 1]))
    table.compact()

    table.change("revert", bad)

    table.assert_rows(customers(set(range(20)) - {12, 13}) + customers([13], visits=-1))


@both_formats
def test_a_customer_who_was_erased_since_does_not_return(create):
    table = create(customers([0, 1, *range(3, 9)]) + customers([2, 9], email="erased"))
    bad = table.delete("id < 4")
    erasure = table.delete("email = 'erased'")

    if table.records_conditions:
        table.change("revert", bad)
    else:
        assert str(erasure) in table.refusal("revert", bad)
        table.change("revert", bad, "--on-conflict", "keep-later")

    table.assert_rows(customers([0, 1, *range(3, 9)]))


@both_formats
@pytest.mark.parametrize(
    ("row", "key"),
    [
        (lambda n, load: {"id": n + 100 * load, "email": f"c{n}"}, "email"),
        (lambda n, load: {"id": n // 4, "email": f"c{n % 4}", "visits": n + 100 * load}, "id,region,email"),
    ],
    ids=["new_ids", "three_columns"],
)
def test_a_reload_with_newer_values_is_not_doubled(create, row, key):
    def load(numbers, version):
        return [customers([n], visits=version, score=float(n))[0] | row(n, version) for n in numbers]

    table = create(load(range(24), 0))
    bad = table.delete("score < 8")
    table.append(load(range(4), 1))

    assert "--key" in table.refusal("revert", bad)
    table.change("revert", bad, "--key", key, "--on-conflict", "keep-later")

    table.assert_rows(load(range(4), 1) + load(range(4, 24), 0))


@both_formats
@pytest.mark.parametrize("later", ["id < 9", "score > 100"])
def test_a_later_range_that_is_open_at_one_end_keeps_its_rows_deleted(create, later):
    table = create([row | {"score": 200.0 - row["id"] * 12} for row in customers(range(20))])
    bad = table.delete("id < 4 OR id = 15")
    table.delete(later)

    table.change("revert", bad, "--on-conflict", "keep-later")

    assert sorted(row["id"] for row in table.read()) == list(range(9, 20))


@pytest.mark.parametrize("kind", ["v2"])
def test_a_later_delete_of_nan_keeps_its_rows_deleted(create):
    table = create(customers(range(0, 12, 3), score=nan) + customers(set(range(12)) - {0, 3, 6, 9}))
    bad = table.delete("id < 2")
    table.delete("score IS NAN")

    table.change("revert", bad, "--on-conflict", "keep-later")

    table.assert_rows(customers(set(range(12)) - {0, 3, 6, 9}))


@both_formats
def test_an_overwrite_with_the_rows_that_were_left_may_have_been_meant_without_the_others(create, kind):
    table = create(customers(range(10)))
    bad = table.delete("id < 4")
    rows = pa.Table.from_pylist(customers([4, 6, 8]), editors.CUSTOMERS.as_arrow())
    if kind == "delta":
        write_deltalake(table.table.folder, rows, mode="overwrite", predicate="region = 'eu'")
    else:
        table.writer.overwrite(rows, "region = 'eu'")

    table.change("revert", bad, "--on-conflict", "keep-later")

    table.assert_rows(customers([1, 3, *range(4, 10)]))


def test_a_reload_under_a_second_column_that_is_named_like_a_key_is_not_doubled(lakeward, tmp_path):
    def load(numbers, offset):
        rows = [{"row_id": n + offset, "order_id": n, "status": "new"} for n in numbers]
        write_deltalake(tmp_path / "t", pa.Table.from_pylist(rows), mode="append")

    load(range(24), 0)
    DeltaTable(tmp_path / "t").delete("order_id < 8")
    load(range(4), 100)

    answer = lakeward.json("revert", tmp_path / "t", 1, *APPLY, exit_code=REFUSED)

    assert "--key order_id" in answer["error"]["message"]


def test_deltalakes_casts_and_fields_in_a_later_predicate_are_read(lakeward, tmp_path):
    rows = [
        {"id": n, "day": date(2026, 1, 1 + n % 8), "amount": Decimal(f"{n % 8}.50"), "home": {"city": f"c{n % 8}"}}
        for n in range(16)
    ]
    write_deltalake(tmp_path / "t", pa.Table.from_pylist(rows))
    for where in ("id < 8", "day < '2026-01-03'", "amount > 7.25", "home.city = 'c4'"):
        DeltaTable(tmp_path / "t").delete(where)

    lakeward.json("revert", tmp_path / "t", 1, *APPLY)

    ids = DeltaTable(tmp_path / "t").to_pyarrow_table()["id"].to_pylist()
    assert sorted(ids) == [n for n in range(16) if n % 8 in {2, 3, 5, 6}]


@pytest.mark.parametrize("kind", ["delta"])
@pytest.mark.parametrize(
    ("logged", "in_conflict", "back"),
    [
        ("EndsWith(email#7, 2)", 0, [0, 1, 3]),
        ("id#1L INSET 12, 2", 0, [0, 1, 3]),
        ("((lower(email#7) = c12) AND (region#2 = eu))", 2, [1, 3]),
        ("id#1L INSET 12, ... 30 more fields", 4, []),
        # The row that went does not meet it, so it was misread.
        ("(id#1L = 1)", 4, []),
    ],
)
def test_rows_return_only_where_a_later_predicate_rules_them_out(create, logged, in_conflict, back):
    table = create(customers(range(20)))
    bad = table.delete("id < 4")
    commit = table.writer.log.file(table.delete("id = 12"))
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    info = next(action["commitInfo"] for action in actions if "commitInfo" in action)
    info["operationParameters"]["predicate"] = json.dumps([logged])
    commit.write_text("\n".join(map(json.dumps, actions)))

    plan = table.plan("revert", bad, "--on-conflict", "keep-later")
    if back:
        table.lakeward.apply(plan)

    assert plan["nothing_to_do"] == (not back)
    assert plan["nothing_to_do"] or plan["rows"]["conflicts"] == in_conflict
    table.assert_rows(customers({*back, *range(4, 20)} - {12}))


@both_formats
@pytest.mark.parametrize("at_once", [True, False], ids=["at_once", "newest_first"])
def test_several_commits_are_taken_back_around_good_ones(create, at_once):
    table = create(customers(range(8)))
    bad = [table.merge(customers([0, 1], email="first"))]
    table.append(customers([8]))
    bad.append(table.merge(customers([1, 2], email="second")))
    table.merge(customers([2], email="second", visits=-1))
    bad += [table.delete("id IN (0, 4)"), table.append(customers([50, 51]))]
    table.append(customers([9]))
    table.compact()

    for commits in [bad] if at_once else [[each] for each in reversed(bad)]:
        table.change("revert", *commits, *KEY)

    table.assert_rows(customers([0, 1, *range(3, 10)]) + customers([2], visits=-1))


@pytest.mark.parametrize("kind", ["v1", "v2"])
def test_the_snapshots_in_between_may_have_expired(create):
    table = create(customers(range(8)))
    before = table.head()
    bad = table.merge(customers(range(4), email=None))
    # PyIceberg's merge is a delete and an append, and only the second names the first as its parent.
    first_half = table.table.metadata().ancestors()[-2]
    table.merge(customers([1], email=None, visits=-1))
    table.delete("id = 2")
    table.compact()
    table.append(customers([8]))
    table.expire_all_but(before, first_half, bad)

    table.change("revert", bad, *KEY)

    table.assert_rows(customers([0, *range(3, 9)]) + customers([1], visits=-1))


@each_format
def test_rows_return_under_the_schema_and_partitioning_of_today(create, kind):
    table = create(customers(range(8)))
    bad = [table.delete("id < 2"), table.merge(customers([2, 3], email=None))]
    table.add_column("tier")
    table.merge(customers([3], email=None, tier=1))
    good = customers([0, 1, 2, *range(4, 8)], tier=None) + customers([3], tier=1)
    if kind != "delta":
        table.writer.update_schema().rename_column("email", "mail").delete_column("score").commit()
        table.writer.update_spec().add_field("id", BucketTransform(2)).commit()
        good = [{"mail": row.pop("email")} | {name: row[name] for name in row.keys() - {"score"}} for row in good]
    table.compact()

    table.change("revert", *bad, *KEY)

    table.assert_rows(good)


@pytest.mark.parametrize("kind", ["v1", "v2"])
def test_a_dropped_column_comes_back_from_files_and_from_snapshots(create):
    table = create(customers(range(6)))
    table.writer.update_schema().delete_column("email").commit()
    table.delete("id = 2")
    table.merge(customers([4], visits=-1))
    table.append(customers([6]))

    table.change("restore", "--column", "email", *KEY)

    table.assert_rows(customers([0, 1, 3, 5]) + customers([4], visits=-1) + customers([6], email=None))


@pytest.mark.parametrize("kind", ["delta"])
def test_deltalake_finds_only_the_net_rows_in_the_change_data_feed(create):
    table = create(customers(range(8)))
    bad = [table.merge(customers([0], email=None)), table.delete("id = 1"), table.append(customers([50]))]
    table.compact()

    revert = table.change("revert", *bad, *KEY)

    feed = pa.table(table.writer.open().load_cdf(starting_version=revert).read_all())
    assert sorted((row["_change_type"], row["id"], row["email"]) for row in feed.to_pylist()) == [
        ("delete", 50, "c50"),
        ("insert", 1, "c1"),
        ("update_postimage", 0, "c0"),
        ("update_preimage", 0, None),
    ]


@each_format
def test_dedupe_keeps_one_of_each_whole_row(create):
    distinct = customers([0, 1]) + customers([1], email=None) + customers([2], score=nan) + customers([3], region=None)
    table = create(distinct * 2)
    table.append(distinct[1:] + customers([4]))

    table.change("dedupe", "--where", "id < 2")
    table.assert_rows(distinct + distinct[3:] * 2 + customers([4]))
    dedupe = table.change("dedupe")
    table.assert_rows(distinct + customers([4]))
    assert table.plan("dedupe")["nothing_to_do"]
    table.change("revert", dedupe)
    table.assert_rows(distinct + distinct[3:] * 2 + customers([4]))


@both_formats
def test_dedupe_by_key_keeps_the_first_in_order_and_every_row_without_a_key(create):
    keyless = customers([7], id=None) + customers([8], id=None)
    table = create(customers(range(3)) + keyless)
    newest = customers([0], visits=99, region="us") + customers([1], visits=99)
    table.append(newest + customers([1], visits=99) + customers([2], visits=None))

    assert "--keep" in table.lakeward.run("dedupe", *table.address, *KEY).stderr
    table.change("dedupe", *KEY, "--keep", "visits DESC NULLS LAST")

    table.assert_rows(newest + customers([2]) + keyless)


@both_formats
def test_dedupe_does_not_choose_between_rows_that_tie(create):
    tied = customers([1], email="a") + customers([1], email="b")
    table = create(tied + customers([1], visits=0))

    assert "tie" in table.refusal("dedupe", *KEY, "--keep", "visits DESC")
    table.change("dedupe", *KEY, "--keep", "visits DESC, email")

    table.assert_rows(tied[:1])

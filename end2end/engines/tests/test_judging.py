"""Each kind of flag on a month of daily loads, what is stored of them, and what lakeward.toml can say of them."""

import gzip
import json
import re
import subprocess
import time
from datetime import UTC, date, datetime, timedelta
from random import Random

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from harness.cli import APPLY, FAILED, REFUSED, USAGE
from harness.delta.table import AT_ONCE
from harness.samples import schema_of

SCHEMA = schema_of(id="long", day="date", email="string", amount="double", status="string")
ARROW = pa.schema(
    {"id": pa.int64(), "day": pa.date32(), "email": pa.string(), "amount": pa.float64(), "status": pa.string()}
)
DAYS, ROWS = 14, 200
FIRST_DAY = date(2026, 3, 2)
HOUR_MS = 3_600_000


def load(day, count=ROWS, **changed):
    random = Random(day)
    rows = [
        {
            "id": day * 10_000 + number,
            "day": FIRST_DAY + timedelta(day),
            "email": f"user{random.randrange(10**6)}@example.com",
            "amount": round(random.uniform(5, 90), 2),
            "status": random.choice(["open", "paid", "sent"]),
        }
        for number in range(count)
    ]
    return [row | {column: change(row[column]) for column, change in changed.items()} for row in rows]


class Orders:
    """Partitioned by day, in the source `lake`."""

    def __init__(self, lakeward, folder, source):
        self.lakeward, self.config, self.source = lakeward, folder / "lakeward.toml", source
        self.configure("")

    def configure(self, text):
        self.config.write_text(f'[sources.lake]\nuri = "{self.source}"\n{text}')

    def json(self, command, *arguments, **options):
        return self.lakeward.json("--config", self.config, command, "lake.db.t", *arguments, **options)

    def flags(self):
        """The open ones, as kind and column by commit."""
        commits = [entry["commit"] for entry in self.json("history")["entries"] if "commit" in entry]
        found = {
            int(commit["id"]): [
                (flag["kind"], flag["column"])
                for flag in commit["flags"]
                if not (flag["acknowledged"] or flag["undone"])
            ]
            for commit in commits
        }
        return {commit: flags for commit, flags in found.items() if flags}

    def late(self):
        return [finding["history_key"] for finding in self.json("show")["findings"] if finding["kind"] == "late"]


class IcebergOrders(Orders):
    def __init__(self, lakeward, folder, warehouse):
        super().__init__(lakeward, folder, warehouse.uri)
        self.writer = warehouse.create(SCHEMA, [("identity", "day", "day")])
        self.table = warehouse.table(lakeward)
        self.folder = self.table.folder

    def head(self):
        return self.writer.refresh().current_snapshot().snapshot_id

    def append(self, rows):
        self.writer.refresh().append(pa.Table.from_pylist(rows, ARROW))
        return self.head()

    def overwrite(self, rows):
        self.writer.refresh().overwrite(pa.Table.from_pylist(rows, ARROW))
        return self.head()

    def delete(self, where):
        self.writer.refresh().delete(where)
        return self.head()

    def forget_history(self):
        self.json("expire", "--older-than", "0s", *APPLY)

    def date(self, times_ms):
        metadata = json.loads(self.table.pointer().read_text())
        for key in ("snapshots", "snapshot-log"):
            for entry, at_ms in zip(metadata[key], times_ms, strict=True):
                entry["timestamp-ms"] = at_ms
        self.table.pointer().write_text(json.dumps(metadata | {"metadata-log": []}))


class DeltaOrders(Orders):
    def __init__(self, lakeward, folder):
        self.folder = folder / "lake/db/t"
        super().__init__(lakeward, folder, folder / "lake")

    def append(self, rows, mode="append"):
        write_deltalake(self.folder, pa.Table.from_pylist(rows, ARROW), mode=mode, partition_by=["day"])
        return DeltaTable(self.folder).version()

    def overwrite(self, rows):
        return self.append(rows, "overwrite")

    def delete(self, where):
        DeltaTable(self.folder).delete(where)
        return DeltaTable(self.folder).version()

    def forget_history(self):
        self.json("checkpoint", *APPLY)
        self.json("clean-log", *AT_ONCE, *APPLY)

    def date(self, times_ms):
        for version, at_ms in enumerate(times_ms):
            file = self.folder / f"_delta_log/{version:020}.json"
            file.write_text(re.sub(r'"timestamp":\d+', f'"timestamp":{at_ms}', file.read_text()))


@pytest.fixture(params=["iceberg", "delta"])
def orders(request, lakeward, warehouse, tmp_path):
    is_iceberg = request.param == "iceberg"
    orders = IcebergOrders(lakeward, tmp_path, warehouse) if is_iceberg else DeltaOrders(lakeward, tmp_path)
    for day in range(DAYS):
        orders.append(load(day))
    return orders


def month(**changed):
    return [row for day in range(DAYS) for row in load(day, **changed)]


def test_each_bad_load_is_named_and_the_good_ones_between_are_not(orders):
    bad_loads = [
        ([("nulls", "email")], lambda day: load(day, email=lambda _: None)),
        ([("range", "amount")], lambda day: load(day, amount=lambda euros: euros * 100)),
        ([("range", "amount")], lambda day: load(day, amount=lambda euros: euros / 100)),
        ([("range", "day")], lambda day: [row | {"day": date(1970, 1, 1)} for row in load(day)]),
        ([("constant", "amount")], lambda day: load(day, amount=lambda _: 0.0)),
        ([("constant", "status")], lambda day: load(day, status=lambda _: "open")),
        ([("double_load", None)], lambda day: load(day - 1)[::-1]),
        ([("double_load", None)], lambda day: load(day - 1)[:80] + load(day)),
        ([("double_load", None)], lambda day: load(day) + load(day)[:120]),
        ([("small_load", None)], lambda day: load(day, 20)),
        ([("row_growth", None)], lambda day: load(day, 6 * ROWS)),
    ]
    expected = {}
    for number, (flags, rows) in enumerate(bad_loads):
        day = DAYS + 2 * number
        expected[orders.append(rows(day))] = flags
        orders.append(load(day + 1))

    assert orders.flags() == expected


@pytest.mark.parametrize("first_rows", [1, 150 * ROWS])
def test_an_odd_first_load_hides_nothing(lakeward, tmp_path, first_rows):
    orders = DeltaOrders(lakeward, tmp_path)
    orders.append([row | {"id": -row["id"]} for row in load(0, first_rows)])
    for day in range(1, DAYS):
        orders.append(load(day))

    large, small = orders.append(load(DAYS, 6 * ROWS)), orders.append(load(DAYS + 1, ROWS // 10))

    assert orders.flags() == {large: [("row_growth", None)], small: [("small_load", None)]}


def test_an_update_is_judged_by_the_rows_that_really_changed(orders):
    orders.overwrite(sorted(month(), key=lambda row: row["email"]))
    orders.delete("id = 30007")
    assert orders.flags() == {}

    rows = [row for row in month() if row["id"] != 30007]
    changed = orders.overwrite([row | {"status": "lost"} if row["id"] % 2 else row for row in rows])
    orders.json("revert", changed, *APPLY)
    blanked = orders.overwrite([row | {"email": None} if row["id"] % 25 == 0 else row for row in rows])

    commits = {
        entry["commit"]["id"]: entry["commit"] for entry in orders.json("history")["entries"] if "commit" in entry
    }
    assert [flag["label"] for flag in commits[str(changed)]["flags"]] == ["changed 1,399 rows"]
    assert orders.flags() == {blanked: [("nulls", "email")]}


def test_an_emptied_partition_is_flagged_until_it_is_loaded_again(orders):
    emptied = orders.delete("day = '2026-03-07'")
    [flag] = next(entry["commit"] for entry in orders.json("history")["entries"] if "commit" in entry)["flags"]
    assert (flag["kind"], flag["partitions"]) == ("partition_loss", ["day=2026-03-07"])
    assert "2026-03-07" not in flag["label"] + flag["why"]
    assert orders.flags() == {emptied: [("partition_loss", None)]}

    orders.append(load(5))

    assert orders.flags() == {}


def test_a_retention_period_is_routine_from_its_second_night_and_a_shorter_one_is_not(orders):
    first = orders.delete("day < '2026-03-04'")
    assert orders.flags() == {first: [("row_loss", None)]}
    orders.append(load(DAYS))
    orders.delete("day < '2026-03-05'")
    assert orders.flags() == {}

    orders.append(load(DAYS + 1))
    too_many = orders.delete("day < '2026-03-13'")

    assert orders.flags() == {too_many: [("row_loss", None)]}


def test_an_emptied_partition_stays_flagged_if_the_next_load_brings_little_of_it(orders):
    emptied = orders.delete("day = '2026-03-07'")
    orders.append(load(5, 30) + load(DAYS))
    assert orders.flags() == {emptied: [("partition_loss", None)]}


def test_a_retention_period_excuses_no_other_rows(orders):
    for night in range(3):
        orders.append(load(DAYS + night))
        also = " OR status = 'open'" if night == 2 else ""
        last = orders.delete(f"day < '{FIRST_DAY + timedelta(night + 1)}'{also}")
    assert orders.flags() == {last: [("row_loss", None)]}


def test_what_happens_on_another_branch_excuses_no_loss(lakeward, warehouse, tmp_path):
    orders = IcebergOrders(lakeward, tmp_path, warehouse)
    for day in range(DAYS):
        orders.append(load(day))
    expected = {orders.delete("day = '2026-03-12'"): [("partition_loss", None)]}
    for branch in ("reload", "first_try", "second_try"):
        orders.writer.manage_snapshots().create_branch(orders.head(), branch).commit()
        if branch != "reload":
            orders.writer.delete("day < '2026-03-10'", branch=branch)
            expected[orders.writer.refs()[branch].snapshot_id] = [("row_loss", None)]
        orders.writer.append(pa.Table.from_pylist(load(10 if branch == "reload" else DAYS), ARROW), branch=branch)

    assert orders.flags() == expected


def test_a_table_that_awaits_its_nightly_reload_is_not_flagged_yet_nor_cleaned_up(lakeward, tmp_path):
    orders = DeltaOrders(lakeward, tmp_path)
    for night in range(4):
        orders.append(load(night))
        emptied = orders.delete("id >= 0")

    def emptied_minutes_ago(minutes):
        last_ms = round(time.time() * 1000) - minutes * 60_000
        removals = [last_ms - night * 24 * HOUR_MS for night in (4, 3, 2, 1, 0)]
        orders.date([at_ms + offset for at_ms in removals for offset in (0, 60_000)][1:-1])

    emptied_minutes_ago(2)
    assert orders.flags() == {}
    assert "reload" in orders.json("expire", *AT_ONCE, exit_code=REFUSED)["error"]["message"]
    assert "reload" in json.dumps(orders.json("gate", exit_code=FAILED))
    emptied_minutes_ago(20)
    assert orders.flags() == {emptied: [("row_loss", None)]}


def test_a_flag_gives_no_value_away(orders):
    orders.append([row | {"amount": 4155550123.0 * 90} for row in load(DAYS)[:100]] + load(DAYS)[100:])
    [finding] = (each for each in orders.json("show")["findings"] if each["history_key"])
    assert "amount is over 1,000\N{MULTIPLICATION SIGN} larger than usual" in finding["title"]
    assert not re.search(r"4,?1\d", finding["measured"] + finding["threshold"])


def test_a_nightly_refresh_raises_only_what_is_wrong_with_it(lakeward, tmp_path):
    orders = DeltaOrders(lakeward, tmp_path)

    def until(last, **changed):
        return [row for day in range(last + 1) for row in load(day, **changed)]

    for day in range(10):
        orders.overwrite(until(day))
    expected = {orders.overwrite(until(10, email=lambda _: None)): [("mass_update", None), ("nulls", "email")]}
    orders.overwrite(until(11))
    expected[orders.append(until(12))] = [("double_load", None)]

    assert orders.flags() == expected


def test_a_refresh_may_shrink_as_much_as_it_usually_varies(lakeward, tmp_path):
    orders = DeltaOrders(lakeward, tmp_path)
    for day, count in enumerate([400, 430, 395, 425, 390, 440, 370]):
        orders.overwrite([row | {"day": FIRST_DAY} for row in load(day, count)])
    halved = orders.overwrite([row | {"day": FIRST_DAY} for row in load(7, 185)])
    assert orders.flags() == {halved: [("row_loss", None)]}


def test_deletes_that_rewrite_the_whole_table_are_no_refresh(lakeward, tmp_path):
    orders, losses = DeltaOrders(lakeward, tmp_path), []
    for day, count in enumerate([1000, 400, 100, 400, 100, 400, 100]):
        orders.append([row | {"day": FIRST_DAY} for row in load(day, count)])
        losses.append(orders.delete(f"id % 11 = {day} OR id % 13 = {day}"))
    assert [commit for commit, flags in orders.flags().items() if ("row_loss", None) in flags] == losses[::-1]


def test_a_fault_stays_flagged_however_long_it_lasts_until_it_is_acknowledged(orders):
    blank = [orders.append(load(DAYS + number, email=lambda _: None)) for number in range(8)]
    assert orders.flags() == {commit: [("nulls", "email")] for commit in blank}

    orders.json("acknowledge", blank[0], "--reason", "the source no longer sends it")
    orders.append(load(DAYS + 8, email=lambda _: None))

    assert orders.flags() == {}


def test_what_is_usual_and_what_is_flagged_outlive_the_history(orders):
    orders.forget_history()
    assert len([entry for entry in orders.json("history")["entries"] if "commit" in entry]) == 1
    bad = orders.append(load(DAYS, amount=lambda euros: euros * 100))
    orders.append(load(DAYS + 1))
    twice = orders.append(load(3))
    expected = {bad: [("range", "amount")], twice: [("double_load", None)]}
    assert orders.flags() == expected

    orders.json("expire", "--older-than", "0s", *(["--force"] if isinstance(orders, DeltaOrders) else []), *APPLY)
    assert orders.flags() == expected
    for commit in (twice, bad):
        orders.json("revert", commit, *APPLY)

    assert orders.json("scan", "--count") == (DAYS + 1) * ROWS


def test_a_new_load_is_judged_from_its_own_metadata(orders, strace, tmp_path):
    def files_opened():
        command = orders.lakeward.command("--config", orders.config, "history", "lake.db.t")
        assert subprocess.run([*strace, "-e", "openat", *command], capture_output=True).returncode == 0
        return re.findall(r'"([^"]+\.(?:avro|parquet))"', (tmp_path / "strace.log").read_text())

    orders.flags()
    assert files_opened() == []
    before = set(map(str, orders.folder.rglob("*.avro")))
    bad = orders.append(load(DAYS, email=lambda _: None))

    assert set(files_opened()) == set(map(str, orders.folder.rglob("*.avro"))) - before
    assert orders.flags() == {bad: [("nulls", "email")]}


def test_no_text_of_a_row_is_stored_and_a_damaged_profile_is_made_again(orders):
    bad = orders.append(load(DAYS, status=lambda _: "confidential"))
    orders.flags()
    [file] = orders.lakeward.state.glob("profiles-1/*")
    assert not re.search(b"confidential|example.com", gzip.decompress(file.read_bytes()))

    file.write_bytes(file.read_bytes()[:100])

    assert orders.flags() == {bad: [("constant", "status")]}


def test_a_place_can_mute_tune_and_expect(orders):
    blank = orders.append(load(DAYS, email=lambda _: None, amount=lambda _: None))
    small = orders.append(load(DAYS + 1, ROWS // 2))
    one_null = orders.append([*load(DAYS + 2)[1:], load(DAYS + 2)[0] | {"status": None}])
    assert orders.flags() == {blank: [("nulls", "email"), ("nulls", "amount")]}

    orders.configure(
        '[flags."lake.db"]\nmute = ["nulls:Email"]\ntolerance = { small_load = 3 }\n'
        '[flags."lake.db.t"]\nnever_null = ["status", "stauts"]\ntolerance = { small_load = 0.5 }\n'
        '[flags."lake.other"]\nmute = ["nulls"]\n'
    )

    assert orders.flags() == {
        blank: [("nulls", "amount")],
        small: [("small_load", None)],
        one_null: [("nulls", "status")],
    }
    assert [notice for notice in orders.json("show")["notices"] if "never_null names stauts" in notice]


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ('[flags."lake"]\nmute = ["null"]', "unknown variant `null`"),
        ('[flags."lake"]\nmute = ["late:id"]', "go by column"),
        ('[flags."lake"]\ntolerance = { nulls = 0 }', "between 0.1 and 100"),
        ('[flags."lake"]\nfresh_by = "6am"', "write it like 06:00"),
        ('[flags."lake"]\nfresh_by = "06:00"\ntime_zone = "Berlin"', "not a time zone"),
        ('[flags."sales.orders"]\nmute = ["late"]', "names no source"),
        ('[flags.lake.db]\nmute = ["late"]', "in quotes"),
    ],
)
def test_a_slip_in_the_expectations_is_named(lakeward, tmp_path, section, cause):
    orders = Orders(lakeward, tmp_path, tmp_path)
    orders.configure(section)
    assert cause in orders.json("show", exit_code=USAGE)["error"]["message"]


def test_a_regular_table_is_late_until_it_is_loaded_or_acknowledged(orders):
    def loaded_daily_until(hours_ago):
        last_ms = round(time.time() * 1000) - hours_ago * HOUR_MS
        orders.date([last_ms - 24 * HOUR_MS * (DAYS - 1 - day) for day in range(DAYS)])

    assert orders.late() == []
    loaded_daily_until(30)
    assert orders.late() == []
    orders.configure('[flags."*"]\nfresh_within = "26h"')
    [key] = orders.late()

    orders.configure(f'[flags."*"]\nfresh_by = "{datetime.now(UTC) - timedelta(hours=1):%H:%M}"')
    assert orders.late() == [key]
    orders.configure("")
    loaded_daily_until(40)
    assert orders.late() == [key]
    orders.configure('[flags."lake.db.*"]\nmute = ["late"]')
    assert orders.late() == []

    orders.configure("")
    orders.json("acknowledge", key, "--reason", "the source is down")
    assert orders.late() == []

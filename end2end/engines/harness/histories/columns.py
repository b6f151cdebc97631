"""The columns of generated tables, and how their values are drawn."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random

import pyarrow as pa

TIMESTAMP = pa.timestamp("us", "UTC")
REGIONS = {"us": 40, "eu": 32, "apac": 16, "latam": 8, "mea": 4}
CUSTOMERS = 50_000


@dataclass(frozen=True)
class Event:
    """What the values of one row depend on."""

    id: int
    at: datetime
    loaded_at: datetime
    #: Days since the history began.
    age: float


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    draw: Callable[[Event], object]
    null_share: float = 0
    #: The faults that would show in it: `nulls`, `scale`, `epoch` and `collapse`.
    faults: tuple[str, ...] = ()


def choose_columns(random: Random) -> list[Column]:
    """Every table has the first few, which the shapes filter and partition by."""
    regions, weights = list(REGIONS), list(REGIONS.values())
    median, spread = random.choice([4, 30, 250]), random.uniform(0.3, 0.9)
    inflation = random.choice([0, 0, 0.003])

    def amount(event: Event) -> float:
        return round(0.5 + median * (1 + inflation * event.age) * random.lognormvariate(0, spread), 2)

    def exact_amount(event: Event) -> Decimal:
        return Decimal(f"{amount(event):.2f}")

    money = ("nulls", "scale", "collapse")
    statuses = ["paid", "open", "shipped", "returned"]
    columns = [
        Column("id", pa.int64(), lambda event: event.id),
        Column("day", pa.date32(), lambda event: event.at.date()),
        Column("ts", TIMESTAMP, lambda event: event.at, faults=("epoch",)),
        Column("region", pa.string(), lambda _: random.choices(regions, weights)[0]),
        Column("customer_id", pa.int64(), lambda _: random.randint(1, CUSTOMERS), faults=("nulls", "collapse")),
        Column("status", pa.string(), lambda _: random.choices(statuses, [9, 5, 5, 1])[0], 0, ("nulls", "collapse")),
        random.choice(
            [
                Column("amount", pa.float64(), amount, faults=money),
                Column("amount", pa.decimal128(14, 2), exact_amount, faults=money),
            ]
        ),
    ]
    columns += random.sample(_optional_columns(random), random.randint(2, 7))
    if random.random() < 0.5:
        columns.append(Column("loaded_at", TIMESTAMP, lambda event: event.loaded_at))
    return columns


def _optional_columns(random: Random) -> list[Column]:
    def temperature(event: Event) -> float:
        weather = 6 * math.sin(event.age / 9) + 4 * math.sin(event.at.hour / 24 * math.tau)
        return round(random.gauss(8 + weather, 3), 1)

    def due(event: Event) -> date:
        return event.at.date() + timedelta(random.randint(1, 30))

    def place(_: Event) -> dict[str, float]:
        return {"lat": random.gauss(48, 3), "lon": random.gauss(9, 6)}

    def rare(usual: object, other: Callable[[], object], chance: float) -> Callable[[Event], object]:
        return lambda _: other() if random.random() < chance else usual

    numeric = ("nulls", "scale", "collapse")
    return [
        Column("quantity", pa.int32(), lambda _: 1 + int(random.expovariate(0.5)), faults=numeric),
        Column("weight_kg", pa.float64(), lambda _: random.uniform(0.2, 30), 0.01, numeric),
        Column("score", pa.float32(), lambda _: random.betavariate(2, 3), 0.04, numeric),
        Column("temperature", pa.float64(), temperature, faults=numeric),
        Column("bytes_sent", pa.int64(), lambda _: int(200 * random.paretovariate(1.1)), faults=("nulls",)),
        Column("latency_ms", pa.float64(), lambda _: random.lognormvariate(4, 1.6), faults=("nulls", "collapse")),
        Column("balance", pa.float64(), lambda _: random.gauss(0, 80) * random.paretovariate(2.5)),
        Column("odometer", pa.int64(), lambda event: int(90_000 + 400 * event.age + random.uniform(0, 900))),
        Column("refund", pa.float64(), rare(0.0, lambda: round(random.uniform(1, 400), 2), 0.004)),
        Column("due_date", pa.date32(), due, faults=("nulls", "epoch")),
        Column("birth_date", pa.date32(), lambda _: date(1945, 1, 1) + timedelta(random.randrange(22_000)), 0.1),
        Column("email", pa.string(), lambda _: f"u{random.getrandbits(24)}@example.com", 0.02, ("nulls", "collapse")),
        Column("session", pa.string(), lambda _: f"{random.getrandbits(128):032x}", faults=("nulls", "collapse")),
        Column("url", pa.string(), lambda _: f"https://shop.example.com/products/{random.randrange(9000)}"),
        Column("coupon", pa.string(), lambda _: f"SAVE{random.randint(1, 6) * 5}", 0.4, ("nulls",)),
        Column("complaint", pa.string(), lambda _: random.choice(["broken", "late", "wrong size"]), 0.99),
        Column("tip", pa.float64(), lambda _: round(random.lognormvariate(1, 1), 2), 0.93),
        Column("currency", pa.string(), lambda _: "EUR", faults=("nulls",)),
        Column("is_gift", pa.bool_(), lambda _: random.random() < 0.3, faults=("nulls",)),
        Column("is_fraud", pa.bool_(), rare(False, lambda: True, 0.003)),
        Column("place", pa.struct({"lat": pa.float64(), "lon": pa.float64()}), place),
    ]


def payload_column(random: Random) -> Column:
    """The kind of column for which statistics are turned off."""
    return Column("payload", pa.string(), lambda _: f'{{"trace": {random.getrandbits(40)}}}', 0.2)


def added_column(random: Random) -> Column:
    return Column("channel", pa.string(), lambda _: random.choice(["app", "shop", "web"]), random.choice([0, 0.3]))

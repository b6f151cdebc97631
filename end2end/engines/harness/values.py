"""Rows as multisets of values that compare exactly, whichever engine read them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

Rows = Counter[Hashable]
#: The types whose values are their own canonical form.
PLAIN = frozenset({type(None), bool, int, str, bytes, Decimal, date, datetime, time})


def records(table: Any) -> list[dict[str, Any]]:
    """What an Arrow table's `to_pylist` gives, sooner."""
    if table.num_rows < 1000:
        rows: list[dict[str, Any]] = table.to_pylist()
        return rows
    names = table.column_names
    return [dict(zip(names, row, strict=True)) for row in zip(*map(_values, table.columns), strict=True)]


def _values(column: Any) -> list[Any]:
    """Decimals and times are slow to make and to hash, so each distinct one is made once."""
    if not (pa.types.is_decimal128(column.type) or pa.types.is_temporal(column.type)):
        return list(column.to_pylist())
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    distinct = encoded.dictionary.to_pylist()
    return [distinct[index] for index in encoded.indices.to_pylist()]


def multiset(rows: Iterable[Mapping[str, Any]]) -> Rows:
    return Counter(canonical(row) for row in rows)


def canonical(value: Any) -> Hashable:
    """A hashable form in which NaN equals NaN and -0.0 differs from 0.0."""
    match value:
        case dict():
            # Whole rows come this way, by the hundred thousand.
            fields = sorted(value.items())
            return tuple([field if type(field[1]) in PLAIN else (field[0], canonical(field[1])) for field in fields])
        case None | int() | str() | bytes() | Decimal() | date() | time():
            return value
        case float():
            return ("float", repr(value))
        case UUID():
            return str(value)
        case Mapping():
            return canonical(dict(value))
        case list() | tuple():
            return tuple(canonical(item) for item in value)
    raise TypeError(f"{value!r} is not a value of any Iceberg type")


def assert_same_rows(actual: Rows, expected: Rows, what: str) -> None:
    # Unlike a counter's own comparison, this one hashes no row again.
    if dict.__eq__(actual, expected):
        return
    lost, gained = expected - actual, actual - expected
    if lost or gained:
        raise AssertionError(
            f"{what}: {lost.total()} rows lost and {gained.total()} gained\n"
            f"lost: {list(lost)[:3]}\ngained: {list(gained)[:3]}"
        )

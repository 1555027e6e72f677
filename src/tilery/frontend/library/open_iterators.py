"""`zip`, `product` and `chain` of a number of iterables that is known only at run time."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import END, Indexed, Rolling, advance, iterator, tracked
from tilery.frontend.core.iterator_classes import stands_for
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.single_use import Origin
from tilery.frontend.core.type_sets import RecordType
from tilery.frontend.core.values import Tuple, Value, ValueType, constant
from tilery.frontend.objects.array import ArrayType
from tilery.frontend.objects.cursors import present, resumable
from tilery.frontend.objects.list_storage import List, ListType


def frozen(items: list[Any]) -> Any:
    """Return `tuple(items)` without a copy, for a list that nothing else holds."""


implements(frozen)(lambda b, items: OpenTuple(items))


def open_zip(b: Builder, rows: List, /, **options: Value) -> Value:
    """Return `zip(*rows)`. If the rows are tuples of one length, each column has its own type."""
    members = list(rows.type_set.members.values())
    origin = Origin.here(b, zip)
    match members:
        case [RecordType() as row] if _is_tuple(row) and row.make is Tuple and not origin.has_state:
            return tracked(b, _columns(b, rows, len(row.items)), origin, zip)
    return call(b, _zip_rows, rows, **options)


def _is_tuple(type_: ValueType) -> bool:
    cls = type_.of if isinstance(type_, RecordType) else None
    return isinstance(cls, type) and issubclass(cls, tuple)


def _columns(b: Builder, rows: Value, count: int) -> Indexed:
    columns = []
    for k in range(count):
        with b.within(k):
            columns.append(call(b, _column, rows, constant(k)))
    items = iterator(b, Tuple(tuple(columns)))
    assert isinstance(items, Indexed)
    stop = b.let(expr_builders.select(convert.truth(b, rows), items.stop, 0))
    return replace(items, stop=stop, unrolled=False, rolling=Rolling.NEVER)


def _column(rows: Any, k: int) -> Any:
    return frozen([row[k] for row in rows])


def _zip_rows(rows: Any, *, strict: Any = False) -> Any:
    if _are_sequences(rows):
        return _by_position(rows, strict)
    return _by_iterators([resumable(row) for row in rows], strict)


def _are_sequences(rows: Any) -> Any:
    """Return whether each row is sure to give its items by position. The answer is a constant."""


@implements(_are_sequences)
def _all_sequences(b: Builder, rows: List) -> Value:
    members = rows.type_set.members.values()
    return constant(all(isinstance(x, ListType | ArrayType) or _is_tuple(x) for x in members))


@stands_for(zip)
def _by_position(rows: Any, strict: Any) -> Iterator[Any]:
    k = 0
    while len(rows) and all(k < len(row) for row in rows):
        k += 1
        yield _column(rows, k - 1)
    if strict and any(k < len(row) for row in rows):
        raise ValueError("zip() arguments have different lengths")


@stands_for(zip)
def _by_iterators(sources: Any, strict: Any) -> Iterator[Any]:
    while sources:
        column: list[Any] = []
        for source in sources:
            if (item := advance(source)) is END:
                if strict and (column or any(advance(other) is not END for other in sources)):
                    raise ValueError("zip() arguments have different lengths")
                return
            column.append(present(item))
        yield frozen(column)


def open_product(iterables: Any, *, repeat: int = 1) -> Any:
    if repeat < 0:
        raise ValueError("repeat argument cannot be negative")
    return _odometer([list(iterable) for iterable in iterables if repeat] * repeat)


@stands_for(itertools.product)
def _odometer(pools: list[list[Any]]) -> Iterator[Any]:
    digits, place = [0] * len(pools), 0 if all(pools) else -1
    while place >= 0:
        yield frozen([pools[k][digits[k]] for k in range(len(pools))])
        place = len(pools) - 1
        while place >= 0 and digits[place] == len(pools[place]) - 1:
            digits[place] = 0
            place -= 1
        if place >= 0:
            digits[place] += 1


@stands_for(itertools.chain)
def chained(iterables: Any) -> Iterator[Any]:
    for iterable in iterables:
        for item in iterable:  # noqa: UP028, since it does not forward what is sent.
            yield item

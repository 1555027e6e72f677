"""The builtins that take any number of arguments, for `f(*items)` of a length that is not known."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Indexed, tracked
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import call
from tilery.frontend.core.single_use import Origin
from tilery.frontend.core.values import Tuple, Value, alternatives, constant
from tilery.frontend.library.arrays.conversion import sample_item
from tilery.frontend.objects.exceptions import Deferred
from tilery.frontend.objects.tuples import item_at
from tilery.runtime.printing import Several


def _zip(b: Builder, rows: Value, /, **named: Value) -> Value:
    row, origin = sample_item(b, rows), Origin.here(b, zip)
    kinds = [x.cls for x in alternatives(row)] if row else []
    if named or not all(issubclass(x, tuple | list | str | np.ndarray) for x in kinds):
        b.refuse("zip(*items) needs a list of sequences, and no `strict`", "Write it as a loop.")
    if not isinstance(row, Tuple) or not row.items or origin.has_state:
        return call(b, _transposed, rows)
    columns = []
    for n in range(len(row.items)):  # Each keeps a type of its own.
        with b.within(("column", n)):
            columns.append(OpenTuple(call(b, _column, rows, constant(n))))
    count = b.let(expr_builders.select(convert.truth(b, rows), len(columns), 0))
    return tracked(b, Indexed(count, partial(item_at, b, columns)), origin, zip)


def _column(rows: Any, n: int) -> list[Any]:
    return [row[n] for row in rows]


def _transposed(rows: Any) -> Iterator[Any]:
    for n in range(min([len(row) for row in rows], default=0)):
        yield tuple(_column(rows, n))


def _chain(parts: Any) -> Any:
    return itertools.chain.from_iterable(parts)


def _extreme(function: Any, b: Builder, items: Value, /, **named: Value) -> Value:
    is_several = expr_builders.lt(1, convert.index(b, call(b, len, items)))
    b.check(is_several, UnsupportedValueError, f"{function.__name__}(*items) needs two items")
    return call(b, function, items, **named)


def _print(b: Builder, items: Value, /, **named: Value) -> Value:
    return call(b, print, Deferred(tuple, Several, (items,)), **named)


# Each takes a new list of all the positional arguments, and then the keywords.
VARIADIC: dict[object, Any] = {
    zip: _zip,
    min: partial(_extreme, min),
    max: partial(_extreme, max),
    print: _print,
    itertools.chain: lambda b, parts: call(b, _chain, parts),
}

"""Subscripts and shapes whose lengths are known only at run time.

A subscript is taken to name one element. A shape may have any of a few lengths, and the code that
uses it is compiled for each. Any other length is a limit.
"""

from __future__ import annotations

import operator
from functools import partial

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.iteration import Indexed
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import SEE_DOCS, call, call_next, implements
from tilery.frontend.core.values import Slice, Tuple, Value
from tilery.frontend.library.arrays.conversion import indexed_items
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.open_tuples import as_list
from tilery.frontend.objects.tuples import spread
from tilery.ir.expressions import Const

MAX_OPEN_RANK = 4


def is_open(b: Builder, value: Value) -> bool:
    """Return whether the value is a sequence whose length is not known at compile time."""
    if isinstance(value, Array):
        return value.rank > 0 and not isinstance(value.shape[0], Const)
    if isinstance(value, List):
        return value.known_length(b) is None
    return isinstance(value, OpenTuple)


@implements(tuple, on=Array)
def _of_array(b: Builder, array: Array, /) -> Value:
    if not is_open(b, array):
        return Tuple(spread(b, array))
    # Numbers are read now, but rows are views.
    return OpenTuple(call(b, np.copy, array) if array.rank == 1 else array)


@implements(tuple, on=List)
def _of_list(b: Builder, items: List, /) -> Value:
    return OpenTuple(call(b, list, items)) if is_open(b, items) else Tuple(spread(b, items))


def _first(b: Builder, items: Indexed, count: int) -> Tuple:
    return Tuple(tuple(b.share(items.item(Const(k))) for k in range(count)))


def of_each_length(b: Builder, shape: Value) -> Value:
    """Return an open sequence as a union of tuples."""
    items = indexed_items(b, shape)
    count = b.let(items.count)
    message = f"a shape of {{}} lengths must be a tuple; other sequences have 1 to {MAX_OPEN_RANK}"
    fits = expr_builders.and_(expr_builders.le(1, count), expr_builders.le(count, MAX_OPEN_RANK))
    b.check(fits, UnsupportedValueError, message, count)

    def from_length(n: int) -> Value:
        if n == MAX_OPEN_RANK:
            return _first(b, items, n)
        paths = partial(_first, b, items, n), partial(from_length, n + 1)
        return branch(b, expr_builders.eq(count, n), *paths)

    return from_length(1)


def _subscript(b: Builder, container: Value, subscript: Value) -> Tuple:
    if not (isinstance(container, Array) and isinstance(subscript, OpenTuple)):
        b.refuse("a tuple whose length is not known at compile time cannot be used so", SEE_DOCS)
    items, rank = indexed_items(b, subscript), container.rank
    count = b.let(items.count)
    source = subscript.items
    if isinstance(source, Array) and source.dtype.kind in "iu":
        message = f"too many indices for a {rank}-dimensional array"
        b.check(expr_builders.le(count, rank), IndexError, message)
    message = f"a subscript made by tuple() must have one index for each of {rank} axes, not {{}}"
    b.check(expr_builders.eq(count, rank), UnsupportedValueError, message, count)
    return _first(b, items, rank)


@implements(operator.getitem, on=OpenTuple)
def _get(b: Builder, container: Value, subscript: Value, /) -> Value:
    if isinstance(container, OpenTuple) and isinstance(subscript, Slice):
        return OpenTuple(call(b, operator.getitem, container.items, subscript))
    if isinstance(container, OpenTuple):
        return call(b, operator.getitem, container.items, call(b, operator.index, subscript))
    return call(b, operator.getitem, container, _subscript(b, container, subscript))


@implements(operator.setitem, on=OpenTuple)
def _set(b: Builder, container: Value, subscript: Value, value: Value, /) -> Value:
    if isinstance(subscript, OpenTuple):
        return call(b, operator.setitem, container, _subscript(b, container, subscript), value)
    if isinstance(container, Array):
        return call(b, operator.setitem, container, subscript, as_list(b, value))
    return call_next(b, operator.setitem, OpenTuple, container, subscript, value)


def _of_items(function: object, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    if not isinstance(args[0], OpenTuple):
        b.refuse("a tuple whose length is not known at compile time cannot be used so", SEE_DOCS)
    return call(b, function, as_list(b, args[0]), *args[1:], **kwargs)


# To these, a tuple and a list are alike.
_OF_SEQUENCES = (
    "array asarray stack concatenate vstack hstack sum prod mean std var median min max argmin "
    "argmax any all sort argsort unique cumsum diff"
)
for _function in (getattr(np, name) for name in _OF_SEQUENCES.split()):
    implements(_function, on=OpenTuple, first=True)(partial(_of_items, _function))

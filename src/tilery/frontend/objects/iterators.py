"""`range`, `enumerate`, `zip`, `reversed`, `np.ndindex` and their kin."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import known_int, query
from tilery.frontend.core.control import branch
from tilery.frontend.core.iteration import (
    Body,
    Generator,
    Indexed,
    Iterator,
    for_each,
    iterator,
)
from tilery.frontend.core.registry import (
    attribute,
    call,
    implements,
    kernel_for,
    method_alias,
    refuse_own_method,
)
from tilery.frontend.core.values import (
    NONE,
    Range,
    Scalar,
    Slice,
    Tuple,
    Value,
    alternatives,
    boolean,
    constant,
    extent,
    integer,
)
from tilery.frontend.objects.stop_iteration import inside_iterator
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Store
from tilery.ir.types import FLOAT64, INDEX
from tilery.runtime.prange import prange

_ZERO, _ONE, _FALSE = constant(0), constant(1), constant(False)


def _int(b: Builder, value: Value) -> Scalar:
    is_small = all(FLOAT64 in x.exact_types for x in alternatives(value) if isinstance(x, Scalar))
    return (extent if is_small else integer)(convert.index(b, value))


@implements(range, unions=True)
def _range(b: Builder, first: Value, stop: Value | None = None, step: Value = _ONE, /) -> Value:
    bounds = [_int(b, x) for x in ((first, stop, step) if stop else (_ZERO, first, step))]
    b.check(expr_builders.ne(bounds[2].expr, 0), ValueError, "range() arg 3 must not be zero")
    return Range(tuple(bounds))


@implements(prange, unions=True)
def _prange(b: Builder, *bounds: Value, independent: Value = _FALSE) -> Value:
    numbers = call(b, range, *bounds)
    assert isinstance(numbers, Range)
    return replace(numbers, assume_independent=bool(known_int(b, independent, "`independent`")))


@implements(slice, unions=True)
def _slice(b: Builder, first: Value, stop: Value | None = None, step: Value = NONE, /) -> Value:
    return Slice((first, stop, step) if stop else (NONE, first, step))


for _class in (Range, Slice):
    for _position, _name in enumerate(("start", "stop", "step")):
        attribute(_class, _name)(partial(lambda i, b, value: value.items[i], _position))


def _distance(b: Builder, x: Expr, y: Expr) -> Expr:
    return convert.index(b, call(b, operator.sub, integer(x), integer(y)))


@implements(iter, on=Range)
def _iter_range(b: Builder, numbers: Range, /) -> Indexed:
    first, last, stride = map(convert.scalar, numbers.items)
    start, stop, step = first.expr, last.expr, stride.expr
    fits = first.exact_types & last.exact_types & {FLOAT64}
    if step == Const(1):
        return Indexed(
            stop,
            lambda k: Scalar(numbers.counter, (k,), fits),
            start,
            assume_independent=numbers.assume_independent,
        )
    gap = _distance(b, start, stop)
    count = gap if step == Const(-1) else expr_builders.sub(0, expr_builders.floordiv(gap, step))
    # isl divides only by positive numbers.
    if isinstance(step, Const) and -(2**31) < step.value < -1:
        last_gap = expr_builders.sub(expr_builders.max_(gap, 0), 1)
        count = expr_builders.add(expr_builders.floordiv(last_gap, -int(step.value)), 1)

    def item(k: Expr) -> Value:
        value = (
            expr_builders.sub(start, k)
            if step == Const(-1)
            else expr_builders.add(start, expr_builders.mul(k, step))
        )
        return Scalar(numbers.counter, (value,), fits)

    return Indexed(b.let(count), item, assume_independent=numbers.assume_independent)


@implements(len, on=Range)
def _len_range(b: Builder, numbers: Range, /) -> Value:
    items = _iter_range(b, numbers)
    return integer(expr_builders.select(expr_builders.lt(items.start, items.stop), items.count, 0))


@implements(operator.truth, on=Range)
def _range_truth(b: Builder, numbers: Range, /) -> Value:
    items = _iter_range(b, numbers)
    return boolean(expr_builders.lt(items.start, items.stop))


@implements(operator.getitem, on=Range, first=True)
def _get_from_range(b: Builder, numbers: Range, subscript: Value, /) -> Value:
    if isinstance(subscript, Slice):
        return call(b, _sliced_range, numbers, subscript)
    items, length = _iter_range(b, numbers), convert.index(b, call(b, len, numbers))
    index = b.let(expr_builders.wrap(convert.index(b, subscript), length))
    b.check(expr_builders.in_range(index, length), IndexError, "range object index out of range")
    return items.item(expr_builders.add(items.start, index))


@kernel_for(operator.contains, on=Range)
def _in_range(numbers: Any, wanted: Any, /) -> bool:
    if not (isinstance(numbers, range) and isinstance(wanted, int)):
        return any(item == wanted for item in numbers)
    start, stop, step = numbers.start, numbers.stop, numbers.step
    is_between = start <= wanted < stop if step > 0 else stop < wanted <= start
    return is_between and wanted % step == start % step


def _sliced_range(numbers: range, part: slice) -> range:
    start, stop, step = part.indices(len(numbers))
    first, stride = numbers.start, numbers.step
    return range(first + start * stride, first + stop * stride, step * stride)


def _indices(part: slice, length: int, /) -> tuple[int, int, int]:
    length = operator.index(length)
    step = 1 if part.step is None else operator.index(part.step)
    if length < 0:
        raise ValueError("length should not be negative")
    if step == 0:
        raise ValueError("slice step cannot be zero")
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def clamped(bound: int | None, default: int) -> int:
        if bound is None:
            return default
        index = operator.index(bound)
        return min(max(index + length if index < 0 else index, low), high)

    start = clamped(part.start, low if step > 0 else high)
    return start, clamped(part.stop, high if step > 0 else low), step


method_alias(Slice, "indices", _indices)


@implements(iter)
def _iter(b: Builder, value: Value, /) -> Value:
    if isinstance(value, Iterator):
        return value
    if not isinstance(value, Scalar):
        refuse_own_method(b, value, "__iter__", "__getitem__")
    b.fail(TypeError, f"'{value.describe()}' object is not iterable")


@implements(len)
def _len(b: Builder, value: Value, /) -> Value:
    if isinstance(text := getattr(value, "value", None), str):
        return query(b, len, text)
    refuse_own_method(b, value, "__len__")
    b.fail(TypeError, f"object of type '{value.describe()}' has no len()")


def _indexed(b: Builder, iterable: Value, user: str) -> Indexed:
    """Return an iterator whose positions start at 0. Raise CompileError for a generator."""
    items = iterator(b, iterable)
    if not isinstance(items, Indexed):
        b.refuse(f"{user}() of a generator cannot be compiled", "Make it a list first.")
    if items.start == Const(0):
        return items
    count = b.let(expr_builders.select(expr_builders.lt(items.start, items.stop), items.count, 0))
    return Indexed(count, lambda k: items.item(expr_builders.add(items.start, k)))


@implements(enumerate)
def _enumerate(b: Builder, iterable: Value, start: Value = _ZERO) -> Value:
    source, first = iterator(b, iterable), _int(b, start)
    if isinstance(source, Generator):
        return Generator(partial(_run_counting, b, source, first))
    items = _indexed(b, source, "enumerate")

    def item(k: Expr) -> Value:
        position = extent(k) if first.constant == 0 else call(b, operator.add, first, extent(k))
        return Tuple((position, items.item(k)))

    return replace(items, item=item)


def _run_counting(b: Builder, items: Generator, first: Scalar, body: Body) -> None:
    counted = b.cell("position", Const(0))

    def step(item: Value) -> None:
        position = b.load(counted)
        b.emit(Store(counted, (), expr_builders.add(position, 1)))
        body(Tuple((call(b, operator.add, first, integer(position)), item)))

    items.run(b, step, "k")


@implements(itertools.count)
def _count(b: Builder, start: Value = _ZERO, step: Value = _ONE) -> Value:
    def item(k: Expr) -> Value:
        return call(b, operator.add, start, call(b, operator.mul, integer(k), step))

    endless = Const(INDEX.limits[1])
    return Indexed(endless, item, current_stop=lambda k: endless)


@implements(zip)
def _zip(b: Builder, *iterables: Value, strict: Value = _FALSE) -> Value:
    sources = [_indexed(b, iterable, "zip") for iterable in iterables]
    if not sources:
        return iterator(b, Tuple(()))

    def current_stop(k: Expr) -> Expr:
        return reduce(
            expr_builders.min_, (s.current_stop(k) if s.current_stop else s.stop for s in sources)
        )

    zipped = Indexed(
        b.let(reduce(expr_builders.min_, (source.stop for source in sources))),
        lambda k: Tuple(tuple(source.item(k) for source in sources)),
        unrolled=all(source.unrolled for source in sources),
        rolling=min(source.rolling for source in sources),
        runs_code=any(source.runs_code for source in sources),
        current_stop=current_stop if any(source.current_stop for source in sources) else None,
    )
    if not known_int(b, strict, "`strict`"):
        return zipped

    def produce(body: Body) -> None:
        zipped.run(b, body, "k")
        lengths = [expr_builders.max_(source.stop, 0) for source in sources]
        equal = expr_builders.all_of(expr_builders.eq(lengths[0], length) for length in lengths[1:])
        b.check(equal, ValueError, "zip() arguments have different lengths")

    return Generator(produce)


@implements(reversed)
def _reversed(b: Builder, sequence: Value, /) -> Value:
    if isinstance(sequence, Iterator):
        b.fail(TypeError, "an iterator is not reversible")
    items = iterator(b, sequence)
    assert isinstance(items, Indexed)
    last = b.let(expr_builders.sub(items.stop, 1))
    count = _distance(b, items.stop, items.start)

    def current_stop(k: Expr) -> Expr:
        """End early once the list has become too short to have the next item."""
        assert items.current_stop
        position = expr_builders.sub(last, k)
        is_there = expr_builders.lt(position, items.current_stop(position))
        return expr_builders.select(is_there, count, 0)

    return Indexed(
        count,
        lambda k: items.item(expr_builders.sub(last, k)),
        unrolled=items.unrolled,
        rolling=items.rolling,
        current_stop=items.current_stop and current_stop,
    )


def _evaluated(text: str) -> str:
    """Make a deferred string real, as any expression does."""
    return text


@implements(map)
def _map(b: Builder, function: Value, /, *iterables: Value) -> Value:
    zipped = _indexed(b, _zip(b, *iterables), "map")

    def item(k: Expr) -> Value:
        args = zipped.item(k)
        assert isinstance(args, Tuple)
        with inside_iterator(b, is_library=True):
            result = call(b, function, *b.share(args).items)
            return call(b, _evaluated, result) if result.cls is str else result

    return replace(zipped, item=item, runs_code=True)


@implements(filter)
def _filter(b: Builder, function: Value, iterable: Value, /) -> Value:
    def produce(body: Body) -> None:
        def step(item: Value) -> None:
            with inside_iterator(b, is_library=True):
                passes = convert.truth(b, item if function == NONE else call(b, function, item))
            branch(b, passes, lambda: body(item))

        for_each(b, iterable, step)

    return Generator(produce)


def _nest(b: Builder, iterables: Sequence[Value]) -> Generator:
    def run(chosen: tuple[Value, ...], body: Body) -> None:
        if len(chosen) == len(iterables):
            body(Tuple(chosen))
            return
        with b.within(len(chosen)):
            for_each(
                b, iterables[len(chosen)], lambda x: run((*chosen, x), body), f"i{len(chosen)}"
            )

    return Generator(partial(run, ()))


@implements(np.ndindex)
def _ndindex(b: Builder, *shape: Value) -> Value:
    extents = shape[0].items if len(shape) == 1 and isinstance(shape[0], Tuple) else shape
    ranges = [call(b, range, length) for length in extents]
    for length in extents:
        is_valid = expr_builders.le(0, convert.index(b, length))
        b.check(is_valid, ValueError, "negative dimensions are not allowed")
    return _nest(b, ranges)


@implements(itertools.product)
def _product(b: Builder, *pools: Value) -> Value:
    return _nest(b, pools)

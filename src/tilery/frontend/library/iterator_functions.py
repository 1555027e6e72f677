"""`iter`, `zip` and their kin, as source code calls them.

Where it can, each gives the iterator without state of `objects.iterators`, which becomes a counted
loop. Otherwise it is one of the generators here.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tilery.errors import CompileError
from tilery.frontend.core import iteration
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import known_int
from tilery.frontend.core.control import Leave, exitable_block
from tilery.frontend.core.iteration import END, EXHAUSTED, Indexed, advance, pull, tracked
from tilery.frontend.core.iterator_classes import stands_for
from tilery.frontend.core.registry import FROM_SOURCE, call, implements, method_alias
from tilery.frontend.core.single_use import Origin
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Range, Scalar, Tuple, Value, constant, is_constant
from tilery.frontend.library.open_iterators import open_product
from tilery.frontend.objects.cursors import cursor, present, resumable
from tilery.frontend.objects.models import Object

_MAX_KNOWN_COUNT = 12  # Each item of a tuple may be a loop of a nest.
_FALSE, _ONE = constant(False), constant(1)


def _made(function: Any, fallback: Any, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    """Return the function's iterator, or the fallback's if this place needs one with state."""
    origin = Origin.here(b, function)

    def make(*plain: Value) -> Value:
        items = call(b, function, *plain, **kwargs)
        if not isinstance(items, iteration.Iterator) or items.tracking:
            return items
        return tracked(b, items, origin, function)

    if origin.has_state:
        return call(b, resumable, call(b, fallback, *args, **kwargs))
    return each(b, make, *args)


def _iter(b: Builder, *args: Value) -> Value:
    if len(args) != 1:
        return call(b, _until, *args)
    origin = Origin.here(b, iter)

    def make(iterable: Value) -> Value:
        items = call(b, iter, iterable)
        if not isinstance(items, iteration.Iterator) or items.tracking:
            return items
        is_sequence = isinstance(items, Indexed) and items is not iterable
        with_state = partial(cursor, b, iterable) if is_sequence else None
        return tracked(b, items, origin, items.cls, with_state)

    return call(b, resumable, *args) if origin.has_state else each(b, make, *args)


def _until(function: Any, sentinel: Any, /) -> Iterator[Any]:
    while (item := function()) != sentinel:
        yield item


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    return _numbered(iter(iterable), operator.index(start))


@stands_for(enumerate)
def _numbered(items: Any, number: int) -> Iterator[Any]:
    for item in items:
        number += 1
        yield number - 1, item


def _reversed_from_source(b: Builder, sequence: Value, /) -> Value:
    if isinstance(sequence, Object | iteration.Iterator):
        return call(b, reversed, sequence)
    return _made(reversed, _reversed, b, sequence)


def _reversed(sequence: Any, /) -> Any:
    return _backwards(sequence, len(sequence))


@stands_for(reversed)
def _backwards(sequence: Any, length: int) -> Iterator[Any]:
    while 0 < length <= len(sequence):
        length -= 1
        yield sequence[length]


@stands_for(filter)
def _filter(function: Any, iterable: Any, /) -> Any:
    return (x for x in iter(iterable) if (x if function is None else function(x)))


def _count_from_source(b: Builder, *args: Value, **kwargs: Value) -> Value:
    if all(isinstance(x, Scalar) and x.cls is int for x in (*args, *kwargs.values())):
        return _made(itertools.count, _count, b, *args, **kwargs)
    return call(b, _count, *args, **kwargs)


@stands_for(itertools.count)
def _count(start: Any = 0, step: Any = 1) -> Iterator[Any]:
    if isinstance(start, bool) and isinstance(step, int) and step == 1:
        start = int(start)
    while True:
        yield start
        start = start + step


# Several iterators side by side


def _go_in_step(sources: list[Value], *, is_strict: bool = False) -> bool:
    """Return whether one counter can serve them all. Python may take a spare item from some."""
    indexed = [x for x in sources if isinstance(x, Indexed)]
    overrun = indexed if is_strict else indexed[:-1]
    return len(indexed) == len(sources) and not any(x.runs_code for x in overrun)


def _zip_from_source(b: Builder, *iterables: Value, strict: Value = _FALSE) -> Value:
    sources = [_iter(b, iterable) for iterable in iterables]
    if is_constant(strict) and _go_in_step(sources, is_strict=strict != _FALSE):
        return _made(zip, _zip, b, *sources, strict=strict)
    return call(b, _zip, *sources, strict=strict)


def _zip(*sources: Any, strict: Any = False) -> Any:
    if not sources:
        return iter(())
    return _zipped(sources[0], all_resumable(sources[1:]), strict)


@stands_for(zip)
def _zipped(first: Any, others: Any, strict: Any) -> Iterator[Any]:
    """Zip iterators. The first drives the loop, and so needs no state."""
    for item in first:
        rest = advance_all(others)
        if rest is END and strict:
            raise ValueError("zip() arguments have different lengths")
        if rest is END:
            return
        yield (item, *present(rest))
    for other in others:
        if strict and advance(other) is not END:
            raise ValueError("zip() arguments have different lengths")


def all_resumable(iterables: Any) -> Any:
    """Return a tuple of iterators with state."""


@implements(all_resumable)
def _all_resumable(b: Builder, iterables: Tuple) -> Value:
    return Tuple(_in_turn(b, partial(call, b, resumable), iterables))


def advance_all(sources: Any) -> Any:
    """Return a tuple of the next item of each iterator, or `END` once one has none."""


@implements(advance_all)
def _advance_all(b: Builder, sources: Tuple) -> Value:
    def take(leave: Leave) -> Value:
        return Tuple(_in_turn(b, lambda x: pull(b, x, lambda: leave(EXHAUSTED)), sources))

    return exitable_block(b, "done", take)


def _in_turn(b: Builder, function: Callable[[Value], Value], values: Tuple) -> tuple[Value, ...]:
    results = []
    for position, value in enumerate(values.items):
        with b.within(position):
            results.append(function(value))
    return tuple(results)


def _map_from_source(b: Builder, function: Value, /, *iterables: Value) -> Value:
    if not iterables:
        b.fail(TypeError, "map() must have at least two arguments.")
    sources = [_iter(b, iterable) for iterable in iterables]
    if _go_in_step(sources):
        return _made(map, _map, b, function, *sources)
    return call(b, _map, function, *sources)


@stands_for(map)
def _map(function: Any, *sources: Any) -> Any:
    if len(sources) == 1:
        return (function(item) for item in sources[0])
    return (function(*items) for items in _zip(*sources))


# Nests of loops


def pool(iterable: Any) -> Any:
    """Return the items that an iterable has now, as a sequence that nothing else can change."""


@implements(pool)
def _pool(b: Builder, iterable: Value) -> Value:
    return iterable if isinstance(iterable, Range | Tuple) else call(b, list, iterable)


def known_count(b: Builder, count: Value) -> int | None:
    """Return the length of some tuples, or None unless it is a small constant."""
    try:
        known = known_int(b, count, "a length")
    except CompileError:
        return None
    return known if 0 <= known <= _MAX_KNOWN_COUNT else None


def _product_from_source(b: Builder, *iterables: Value, repeat: Value = _ONE) -> Value:
    if (copies := known_count(b, repeat)) is None:
        return call(b, open_product, Tuple(iterables), repeat=repeat)
    pools = _in_turn(b, partial(call, b, pool), Tuple(iterables)) * copies if copies else ()
    return _made(itertools.product, _product, b, *pools)


@stands_for(itertools.product)
def _product(*pools: Any) -> Iterator[Any]:
    if not pools:
        yield ()
        return
    for rest in _product(*pools[:-1]):
        for item in pools[-1]:
            yield (*rest, item)


@stands_for(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    for extent in extents:
        if extent < 0:
            raise ValueError("negative dimensions are not allowed")
    return (index for index in _product(*(range(extent) for extent in extents)))


@stands_for(np.ndenumerate)
def _ndenumerate(arr: Any) -> Any:
    array = np.asarray(arr)
    return ((index, array[index]) for index in _ndindex(array.shape))


FROM_SOURCE.update(
    {
        iter: _iter,
        zip: _zip_from_source,
        map: _map_from_source,
        reversed: _reversed_from_source,
        itertools.count: _count_from_source,
        itertools.product: _product_from_source,
        enumerate: partial(_made, enumerate, _enumerate),
        filter: partial(_made, filter, _filter),
        np.ndindex: partial(_made, np.ndindex, _ndindex),
        np.ndenumerate: partial(_made, np.ndenumerate, _ndenumerate),
    }
)
for _kind in (Indexed, iteration.Generator):
    method_alias(_kind, "__next__", next)
    method_alias(_kind, "__iter__", iter)

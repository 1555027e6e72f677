"""`itertools`, but for `count` and `product`, which are with `zip`.

Each is a function that does what Python does at the call, and returns a generator for the rest.
An iterator is asked for no more items than Python asks of it.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import Any

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import END, advance
from tilery.frontend.core.iterator_classes import stands_for
from tilery.frontend.core.registry import call, implements, kernel_for
from tilery.frontend.core.values import Tuple, Value, constant
from tilery.frontend.library.iterator_functions import all_resumable, known_count, pool
from tilery.frontend.library.open_iterators import chained, frozen
from tilery.frontend.objects.cursors import present, resumable
from tilery.frontend.objects.models import models

_MAX_BATCH = 4  # Up to this length, each length that a batch may have is a type.


@kernel_for(itertools.chain)
def _chain(*iterables: Any) -> Any:
    return chained(iterables)


@models(itertools.chain, constructs=False)
class _Chain:
    @classmethod
    def from_iterable(cls, iterables: Any, /) -> Any:
        return chained(iter(iterables))


@kernel_for(itertools.islice)
def _islice(iterable: Any, first: Any, stop: Any = END, step: Any = None, /) -> Any:
    start, last = (None, first) if stop is END else (first, stop)
    start = 0 if start is None else operator.index(start)
    step = 1 if step is None else operator.index(step)
    end = -1 if last is None else operator.index(last)
    if start < 0 or step < 1 or (last is not None and end < 0):
        raise ValueError("Indices for islice() must be None or an integer: 0 <= x <= sys.maxsize.")
    return _sliced(iter(iterable), start, end, step, -1 if last is None else max(start, end))


@stands_for(itertools.islice)
def _sliced(items: Any, wanted: int, stop: int, step: int, needed: int) -> Iterator[Any]:
    """Yield some of the items that are `needed`. A limit of -1 is none."""
    if needed == 0:
        return
    position = 0
    for item in items:
        position += 1  # noqa: SIM113, since `enumerate` would be one more generator to suspend.
        if position > wanted and (stop < 0 or position <= stop):
            wanted += min(step, 2**62)
            yield item
        if position == needed:
            return


@kernel_for(itertools.accumulate)
def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    return _accumulated(iter(iterable), operator.add if func is None else func, initial)


@stands_for(itertools.accumulate)
def _accumulated(items: Any, function: Any, initial: Any) -> Iterator[Any]:
    total = END
    if initial is not None:
        total = initial
        yield total
    for item in items:
        total = item if total is END else function(present(total), item)
        yield total


@kernel_for(itertools.pairwise)
def _pairwise(iterable: Any, /) -> Any:
    return _pairs(iter(iterable))


@stands_for(itertools.pairwise)
def _pairs(items: Any) -> Iterator[Any]:
    last = END
    for item in items:
        previous, last = last, item
        if previous is not END:
            yield present(previous), item


@kernel_for(itertools.zip_longest)
def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Any:
    return _padded(all_resumable(iterables), fillvalue)


@stands_for(itertools.zip_longest)
def _padded(sources: Any, filler: Any) -> Iterator[Any]:
    are_live = tuple(True for _ in sources)  # An exhausted iterator is not asked again.
    while True:
        items = tuple(advance(x) if is_live else END for x, is_live in zip(sources, are_live))  # noqa: B905
        are_live = tuple(item is not END for item in items)
        if not any(are_live):
            return
        yield tuple(filler if item is END else present(item) for item in items)


@kernel_for(itertools.cycle)
def _cycle(iterable: Any, /) -> Any:
    return _cycled(resumable(iterable))


@stands_for(itertools.cycle)
def _cycled(items: Any) -> Iterator[Any]:
    seen, position = [], 0
    while True:
        item = END if position else advance(items)
        if item is not END:
            seen.append(present(item))
        elif not seen:
            return
        else:
            position = position + 1 if position < len(seen) else 1
        yield seen[position - 1]


@kernel_for(itertools.repeat)
@stands_for(itertools.repeat)
def _repeat(object: Any, times: Any = END) -> Any:
    return _forever(object) if times is END else (object for _ in range(times))


@stands_for(itertools.repeat)
def _forever(item: Any) -> Iterator[Any]:
    while True:
        yield item


@kernel_for(itertools.takewhile)
def _takewhile(predicate: Any, iterable: Any, /) -> Any:
    return _taken(predicate, iter(iterable))


@stands_for(itertools.takewhile)
def _taken(predicate: Any, items: Any) -> Iterator[Any]:
    for item in items:
        if not predicate(item):
            return
        yield item


@kernel_for(itertools.dropwhile)
def _dropwhile(predicate: Any, iterable: Any, /) -> Any:
    return _left(predicate, iter(iterable))


@stands_for(itertools.dropwhile)
def _left(predicate: Any, items: Any) -> Iterator[Any]:
    has_begun = False
    for item in items:
        has_begun = has_begun or not predicate(item)
        if has_begun:
            yield item


@kernel_for(itertools.starmap)
@stands_for(itertools.starmap)
def _starmap(function: Any, iterable: Any, /) -> Any:
    return (function(*arguments) for arguments in iter(iterable))


@kernel_for(itertools.compress)
@stands_for(itertools.compress)
def _compress(data: Any, selectors: Any) -> Any:
    return (item for item, is_selected in zip(data, selectors, strict=False) if is_selected)


@kernel_for(itertools.filterfalse)
@stands_for(itertools.filterfalse)
def _filterfalse(function: Any, iterable: Any, /) -> Any:
    return (x for x in iter(iterable) if not (x if function is None else function(x)))


# Iterators that share a source


class _Groups:
    """Holds the item that `groupby` has read and not yet given out, with its key."""

    def __init__(self, items: Any, function: Any) -> None:
        self.items, self.function = items, function
        self.entry: Any = END
        self.number = 0  # Only the latest group gives items.
        self.is_head = (
            False  # The entry began that group. It belongs to it, even if its key is NaN.
        )

    def read(self) -> bool:
        item = advance(self.items)
        if item is END:
            return False
        found = present(item)
        self.entry = (found if self.function is None else self.function(found)), found
        return True


@kernel_for(itertools.groupby)
def _groupby(iterable: Any, key: Any = None) -> Any:
    return _grouped(_Groups(resumable(iterable), key))


@stands_for(itertools.groupby)
def _grouped(groups: _Groups) -> Iterator[Any]:
    key = END
    while True:
        groups.number += 1
        if groups.is_head:
            groups.entry = END
        while groups.entry is END or (key is not END and present(key) == present(groups.entry)[0]):
            if not groups.read():
                return
        key, groups.is_head = present(groups.entry)[0], True
        yield key, _group(groups, groups.number, key)


def _group(groups: _Groups, number: int, key: Any) -> Iterator[Any]:
    while groups.number == number and (groups.entry is not END or groups.read()):
        own_key, item = present(groups.entry)
        if not (groups.is_head or key == own_key):
            return
        groups.entry, groups.is_head = END, False
        yield item


@kernel_for(itertools.tee)
def _tee(iterable: Any, n: int = 2, /) -> Any:
    if n < 0:
        raise ValueError("n must be >= 0")
    items, queues = resumable(iterable), tuple(_queue() for _ in _places(n))
    return tuple(_branch(items, queue, queues) for queue in queues)


def _queue() -> list[Any]:
    return []


def _branch(items: Any, own: list[Any], queues: Any) -> Iterator[Any]:
    while True:
        if not own:
            if (item := advance(items)) is END:
                return
            for queue in queues:
                queue.append(present(item))
        yield own.pop(0)


# Tuples of several items


def _places(count: Any) -> Any:
    """Return `range(count)`: if it can, as a tuple, whose length stays known in a generator."""


@implements(_places)
def _known_places(b: Builder, count: Value) -> Value:
    if (length := known_count(b, count)) is None:
        return call(b, range, count)
    return Tuple(tuple(map(constant, range(length))))


def _picked(items: Any, indices: list[int], places: Any) -> Any:
    if isinstance(places, tuple):
        return tuple(items[indices[k]] for k in places)
    return frozen([items[indices[k]] for k in places])


def _choices(r: Any) -> Any:
    if r < 0:
        raise ValueError("r must be non-negative")
    return _places(r)


@kernel_for(itertools.combinations)
def _combinations(iterable: Any, r: int) -> Any:
    return _chosen(pool(iterable), _choices(r), 1)


@kernel_for(itertools.combinations_with_replacement)
@stands_for(itertools.combinations_with_replacement)
def _combinations_with_replacement(iterable: Any, r: int) -> Any:
    return (chosen for chosen in _chosen(pool(iterable), _choices(r), 0))


def _chosen(items: Any, places: Any, gap: int) -> Any:
    """Return a nest of loops, if its depth is known."""
    return (
        _rising(items, places, 0, gap)
        if isinstance(places, tuple)
        else _stepped(items, places, gap)
    )


@stands_for(itertools.combinations)
def _stepped(items: Any, places: range, gap: int) -> Iterator[Any]:
    """Do as `_rising`, by stepping a list of indices."""
    slack = len(items) - 1 - gap * (len(places) - 1)
    if places and slack < 0:
        return
    indices = [gap * k for k in places]
    while True:
        yield _picked(items, indices, places)
        place = len(places) - 1
        while place >= 0 and indices[place] == slack + gap * place:
            place -= 1
        if place < 0:
            return
        indices[place] += 1
        for k in range(place + 1, len(places)):
            indices[k] = indices[k - 1] + gap


@stands_for(itertools.combinations)
def _rising(items: Any, places: Any, start: int, gap: int) -> Iterator[Any]:
    """Yield an item for each place, at indices that rise by at least the gap."""
    if not places:
        yield ()
        return
    for k in range(start, len(items) - gap * (len(places) - 1)):
        if len(places) == 1:
            yield (items[k],)
        else:
            for rest in _rising(items, places[1:], k + gap, gap):
                yield (items[k], *rest)


@kernel_for(itertools.permutations)
def _permutations(iterable: Any, r: Any = None) -> Any:
    items = pool(iterable) if r is not None or isinstance(iterable, range) else tuple(iterable)
    return _arranged(items, _choices(len(items) if r is None else r))


@stands_for(itertools.permutations)
def _arranged(items: Any, places: Any) -> Iterator[Any]:
    """Yield arrangements. Behind each place, the indices that are left are kept in rising order."""
    count = len(items)
    order, taken = list(range(count)), list(range(len(places)))
    while len(places) <= count:
        yield _picked(items, order, places)
        place = len(places) - 1
        while place >= 0 and taken[place] == count - 1:
            largest, taken[place] = order[place], place
            for k in range(place, count - 1):
                order[k] = order[k + 1]
            order[count - 1] = largest
            place -= 1
        if place < 0:
            return
        taken[place] += 1
        order[place], order[taken[place]] = order[taken[place]], order[place]


def _batched(iterable: Any, n: int, *, strict: bool = False) -> Any:
    if n < 1:
        raise ValueError("n must be at least one")
    return _batches(resumable(iterable), _places(n), strict)


def _batches(items: Any, places: Any, strict: bool) -> Iterator[Any]:
    while batch := _batch(items, places):
        if strict and len(batch) < len(places):
            raise ValueError("batched(): incomplete batch")
        yield batch


def _batch(items: Any, places: Any) -> Any:
    if isinstance(places, tuple) and len(places) <= _MAX_BATCH:
        return _up_to(items, places)
    return frozen(list(itertools.islice(items, len(places))))


def _up_to(items: Any, places: Any) -> Any:
    if not places or (item := advance(items)) is END:
        return ()
    return (present(item),) + _up_to(items, places[1:])  # noqa: RUF005, since its length varies.


if hasattr(itertools, "batched"):
    kernel_for(itertools.batched)(_batched)

"""`heapq`. It makes CPython's own comparisons, so ties and NaNs fall as they do there.

Positions are NumPy's integers, whose arithmetic needs no check for overflow.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

import numpy as np

from tilery.frontend.core.registry import kernel_for
from tilery.frontend.library.list_sort import is_real

Before = Callable[[Any, Any], Any]


def _less(x: Any, y: Any) -> Any:
    return x < y


def _greater(x: Any, y: Any) -> Any:
    return y < x


def _check(heap: Any) -> None:
    if not isinstance(heap, list):
        raise TypeError("heap argument must be a list")


def _rise(heap: list[Any], top: Any, at: Any, item: Any, before: Before) -> None:
    """Move the item at a position up to its place, but not above the top."""
    while at > top:
        parent = heap[(at - 1) >> 1]
        if not before(item, parent):
            break
        heap[at] = parent
        at = (at - 1) >> 1
        if not is_real(item):  # A comparison may raise, and the heap must then have every item.
            heap[at] = item
    heap[at] = item


def _sink(heap: list[Any], top: Any, item: Any, before: Before) -> None:
    """Take the item at the top down to a leaf, and then up to its place."""
    length, at = np.intp(len(heap)), top
    while at < length >> 1:
        child = 2 * at + 1
        if child + 1 < length:
            child += not before(heap[child], heap[child + 1])
        heap[at] = heap[child]
        at = child
        if not is_real(item):
            heap[at] = item
    _rise(heap, top, at, item, before)


def _replace(heap: list[Any], item: Any, before: Before) -> Any:
    _check(heap)
    first, heap[0] = heap[0], item
    _sink(heap, np.intp(0), heap[0], before)
    return first


def _arrange(heap: list[Any], before: Before) -> None:
    _check(heap)
    for top in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, np.intp(top), heap[top], before)


@kernel_for(heapq.heappush)
def _heappush(heap: list[Any], item: Any, /) -> None:
    _check(heap)
    heap.append(item)
    _rise(heap, 0, np.intp(len(heap)) - 1, heap[-1], _less)


@kernel_for(heapq.heappop)
def _heappop(heap: list[Any], /) -> Any:
    _check(heap)
    last = heap.pop()
    return _replace(heap, last, _less) if heap else last


@kernel_for(heapq.heapreplace)
def _heapreplace(heap: list[Any], item: Any, /) -> Any:
    return _replace(heap, item, _less)


@kernel_for(heapq.heappushpop)
def _heappushpop(heap: list[Any], item: Any, /) -> Any:
    _check(heap)
    return _replace(heap, item, _less) if heap and heap[0] < item else item


@kernel_for(heapq.heapify)
def _heapify(heap: list[Any], /) -> None:
    _arrange(heap, _less)


def _best(count: int, iterable: Iterable[Any], key: Any, largest: bool) -> list[Any]:
    """Keep the best so far in a heap whose top is the worst. The first of a tie is better."""
    items = list(iterable)
    if count == 1 and items:
        return [max(items, key=key) if largest else min(items, key=key)]
    if count <= 0:
        return []
    if count >= len(items) and isinstance(iterable, Sized):
        return sorted(items, key=key, reverse=largest)
    before, step = (_less, -1) if largest else (_greater, 1)
    kept: list[tuple[Any, int]] = []
    for position, item in enumerate(items):
        rank = item if key is None else key(item)
        if position < count:
            kept.append((rank, step * position))
            if position == min(count, len(items)) - 1:
                _arrange(kept, before)
        elif before(kept[0][0], rank):
            _replace(kept, (rank, step * position), before)
    return [items[step * position] for _, position in sorted(kept, reverse=largest)]


@kernel_for(heapq.nsmallest)
def _nsmallest(n: int, iterable: Iterable[Any], key: Any = None) -> list[Any]:
    return _best(n, iterable, key, False)


@kernel_for(heapq.nlargest)
def _nlargest(n: int, iterable: Iterable[Any], key: Any = None) -> list[Any]:
    return _best(n, iterable, key, True)


@kernel_for(heapq.merge)
def _merge(*iterables: Iterable[Any], key: Any = None, reverse: bool = False) -> Iterator[Any]:
    """Keep the next item of each source in a heap. The last source that is left needs no keys."""
    step = -1 if reverse else 1
    before = lambda x, y: y < x if reverse else x < y  # noqa: E731
    sources: list[Iterator[Any]] = []
    heads: list[Any] = []
    heap: list[tuple[Any, int]] = []
    for iterable in iterables:
        source = iter(iterable)
        for item in source:
            heap.append((item if key is None else key(item), step * len(heads)))
            sources.append(source)
            heads.append(item)
            break
    _arrange(heap, before)
    while heap:
        rank, order = heap[0]
        yield heads[step * order]
        for item in sources[step * order]:
            heads[step * order] = item
            if len(heap) > 1:
                rank = item if key is None else key(item)
            break
        else:
            rank, order = heap.pop()
        if heap:
            _replace(heap, (rank, order), before)

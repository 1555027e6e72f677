"""`sorted`, by the algorithm of the CPython that is running, in the compiled subset.

Where a NaN makes the order partial, the result depends on which comparisons are made. So these are
CPython's, one for one; its `Objects/listsort.txt` explains them. What is sorted is `order`, an
array of positions in the list of keys. Keys that are real numbers go to `argsort` first.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements, kernel_for
from tilery.frontend.core.values import Scalar, Tuple, Value, alternatives, constant
from tilery.frontend.library.arrays.definitions import operation
from tilery.frontend.library.arrays.intrinsics import peek, poke

Less = Callable[[Any, Any], bool]  # It compares the keys at two positions.

_RUNS_DESCEND_THROUGH_TIES = sys.version_info >= (3, 13)
_RUNS_ARE_BALANCED = sys.version_info >= (3, 15)
_FEW = 16  # So many numbers are sorted by insertion.
_MAX_MIN_RUN = 64
_MIN_GALLOP = 7
_MAX_PENDING = 65  # The powers of pending runs rise, and a length has 64 bits.
# These are the phases of a merge. The last four make one round of galloping.
_ONE_BY_ONE, _SEARCH_LEFT, _TAKE_RIGHT, _SEARCH_RIGHT, _TAKE_LEFT = range(5)


@kernel_for(sorted)
def _sorted(iterable: Iterable[Any], /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    if not items:
        return items
    if key is None and len(items) <= _FEW and is_real(items[0]) and not _has_nan(items):
        _sort_few(items, reverse)
        return items
    keys = items if key is None else [key(item) for item in items]
    return [items[k] for k in _order_of(keys, bool(reverse))]


def is_real(key: Any) -> Any:
    """Return a constant: whether it is a real number, or a tuple of such at any depth."""


@implements(is_real, unions=True)
def _emit_is_real(b: Builder, key: Value) -> Value:
    def holds(part: Value) -> bool:
        if isinstance(part, Tuple):
            return bool(part.items) and all(map(holds, part.items))
        cases = alternatives(part)
        return all(isinstance(x, Scalar) and x.dtype.kind != "c" for x in cases)

    return constant(holds(key))


def _starts_with_number(key: Any) -> Any:
    """Return a constant: whether it is a number of one type, or a tuple that starts with one."""


@implements(_starts_with_number, unions=True)
def _emit_starts_with_number(b: Builder, key: Value) -> Value:
    return constant(isinstance(key.items[0] if isinstance(key, Tuple) else key, Scalar))


def _is_nan(key: Any) -> bool:
    if not isinstance(key, tuple):
        return isinstance(key, (float, np.floating)) and bool(key != key)
    found = False
    for part in key:
        found |= _is_nan(part)
    return found


def _has_nan(keys: list[Any]) -> bool:
    """Without a NaN, every stable sort of real numbers gives the same."""
    return any(_is_nan(key) for key in keys)


def _sort_few(items: list[Any], reverse: Any) -> None:
    for k in range(1, len(items)):
        item, at = items[k], np.intp(k)
        while at and (items[at - 1] < item if reverse else item < items[at - 1]):
            items[at] = items[at - 1]
            at -= 1
        items[at] = item


@operation()
def _order_of(keys: list[Any], reverse: bool) -> Any:
    """Return the positions of the keys, in sorted order. There is at least one."""
    order = np.arange(len(keys))[:: -1 if reverse else 1].copy()
    is_tuple, is_done = isinstance(keys[0], tuple), False
    if is_real(keys[0]) and _starts_with_number(keys[0]) and not _has_nan(keys):
        # Tuples then need only a few more comparisons.
        firsts = np.array([key[0] if is_tuple else key for key in keys])
        order[:] = order[np.argsort(firsts[order])]
        is_done = not is_tuple
    if not is_done:
        _sort_positions(keys, order)
    return order[:: -1 if reverse else 1].copy()


def _sort_positions(keys: list[Any], order: Any) -> None:
    def less(x: Any, y: Any) -> bool:
        return bool(keys[x] < keys[y])

    length = np.intp(len(keys))
    spare = np.empty_like(order)
    starts, powers = np.empty(_MAX_PENDING + 1, np.intp), np.empty(_MAX_PENDING, np.intp)
    shift = start = pending = carry = np.intp(0)
    while length >> shift >= _MAX_MIN_RUN:
        shift += 1
    min_gallop = np.intp(_MIN_GALLOP)
    while start < length or pending > 1:
        stop, power = start, np.intp(-1)
        if start < length:
            carry = length + (carry if _RUNS_ARE_BALANCED else (1 << shift) - 1)
            least, carry = min(start + (carry >> shift), length), carry & ((1 << shift) - 1)
            stop = _extend_run(less, order, start, _find_run(less, order, start, length), least)
            power = _power(peek(starts, pending - 1), start, stop, length) if pending else power
        poke(starts, pending, start)
        while pending > 1 and peek(powers, pending - 2) > power:
            at = pending - 2
            if power < 0 and at:  # At the end, a run joins the shorter of its neighbours.
                before, after = (
                    peek(starts, at) - peek(starts, at - 1),
                    start - peek(starts, at + 1),
                )
                at -= before < after
            bounds = peek(starts, at), peek(starts, at + 1), peek(starts, at + 2)
            min_gallop = _merge(less, order, spare, *bounds, min_gallop)
            poke(starts, at + 1, bounds[2])
            pending -= 1
            poke(starts, pending, start)
        if start < length:
            poke(powers, max(pending - 1, np.intp(0)), power)
            start, pending = stop, pending + 1


def _reverse(order: Any, start: Any, stop: Any) -> None:
    while start < (stop := stop - 1):
        first = peek(order, start)
        poke(order, start, peek(order, stop))
        poke(order, stop, first)
        start += 1


def _find_run(less: Less, order: Any, start: Any, length: Any) -> Any:
    """Return the end of the run that starts here, and make the run ascend."""

    def falls(at: Any) -> bool:
        return less(peek(order, at), peek(order, at - 1))

    stop = start + 1
    if not _RUNS_DESCEND_THROUGH_TIES:
        descends = stop < length and falls(stop)
        while stop < length and falls(stop) == descends:
            stop += 1
        _reverse(order, start, stop if descends else start)
        return stop
    while stop < length and not falls(stop):
        stop += 1
    if stop == length or (stop > start + 1 and less(peek(order, start), peek(order, stop - 1))):
        return stop
    tied = start  # Each stretch of ties is reversed twice, which keeps the sort stable.
    while stop < length:
        if falls(stop):
            _reverse(order, tied, stop)
            tied = stop
        elif less(peek(order, stop - 1), peek(order, stop)):
            break
        stop += 1
    _reverse(order, tied, stop)
    _reverse(order, start, stop)
    while stop < length and not falls(stop):
        stop += 1
    return stop


def _extend_run(less: Less, order: Any, start: Any, stop: Any, least: Any) -> Any:
    """Insert items into a run by binary search until it ends at `least`, and return its end."""
    while stop < least:
        item, low, high = peek(order, stop), start, stop
        while low < high:
            middle = (low + high) >> 1
            low, high = (low, middle) if less(item, peek(order, middle)) else (middle + 1, high)
        high = stop
        while high > low:
            poke(order, high, peek(order, high - 1))
            high -= 1
        poke(order, low, item)
        stop += 1
    return stop


def _power(start: Any, middle: Any, stop: Any, length: Any) -> Any:
    """Return the depth of the boundary between two runs, in the tree that halves the whole list."""
    power, left, right = np.intp(1), start + middle, middle + stop
    while (left >= length) == (right >= length):
        half = length * (left >= length)
        power, left, right = power + 1, (left - half) << 1, (right - half) << 1
    return power


def _gallop(
    less: Less, order: Any, item: Any, start: Any, stop: Any, after_ties: Any, forwards: Any
) -> Any:
    """Return where an item belongs in a run, which is searched in growing steps from one end."""
    low, high, reach = start, stop, np.intp(0)
    while low < high:
        is_galloping = 0 <= reach < stop - start
        at = (
            (start + reach if forwards else stop - 1 - reach) if is_galloping else (low + high) >> 1
        )
        other = peek(order, at)
        is_before = less(item if after_ties else other, other if after_ties else item) != after_ties
        low, high = (at + 1, high) if is_before else (low, at)
        reach = 2 * reach + 1 if is_galloping and is_before == forwards else np.intp(-1)
    return low


def _merge(
    less: Less, order: Any, spare: Any, start: Any, middle: Any, stop: Any, min_gallop: Any
) -> Any:
    """Merge two adjacent runs, and return how many wins in a row should next start a gallop."""
    start = _gallop(less, order, peek(order, middle), start, middle, True, True)
    if start < middle:
        stop = _gallop(less, order, peek(order, middle - 1), middle, stop, False, False)
    if start == middle or stop == middle:
        return min_gallop
    for k in range(start, stop):
        poke(spare, k, peek(order, k))
    # The merge starts from the end where the shorter run is. `left` and `right` are the next items.
    lefts, rights = middle - start, stop - middle
    forwards = bool(lefts <= rights)
    step = np.intp(1 if forwards else -1)
    left, right, out = (start, middle, start) if forwards else (middle - 1, stop - 1, stop - 1)
    phase, takes_right, count = _ONE_BY_ONE, forwards, np.intp(1)
    wins = np.intp(-1)  # It counts one run's wins in a row, or a round's longest gallop.
    while lefts or rights:
        source = right if takes_right else left
        lefts, rights = (lefts, rights - count) if takes_right else (lefts - count, rights)
        while count:
            poke(order, out, peek(spare, source))
            out, source, count = out + step, source + step, count - 1
        left, right = (left, source) if takes_right else (source, right)
        if lefts <= forwards or rights <= (not forwards):  # The shorter run's last item goes last.
            takes_right = bool(rights if forwards else not lefts)
            count = rights if takes_right else lefts
            continue
        if phase == _ONE_BY_ONE:
            wins += 1
            if wins >= min_gallop:
                phase, min_gallop = _SEARCH_LEFT, min_gallop + 1
        elif phase != _TAKE_LEFT:
            phase += 1
        elif wins >= _MIN_GALLOP:
            phase = _SEARCH_LEFT
        else:
            phase, wins, min_gallop = _ONE_BY_ONE, np.intp(0), min_gallop + 1
        count = np.intp(1)
        if phase == _ONE_BY_ONE:
            is_right = less(peek(spare, right), peek(spare, left)) == forwards
            wins, takes_right = wins * (is_right == takes_right), is_right
            continue
        takes_right = phase in (_TAKE_RIGHT, _SEARCH_RIGHT)
        if phase == _SEARCH_LEFT:
            min_gallop, wins = min_gallop - (min_gallop > 1), np.intp(0)
        if phase in (_SEARCH_LEFT, _SEARCH_RIGHT):
            near, rest, other = (right, rights, left) if takes_right else (left, lefts, right)
            low = near if forwards else near - rest + 1
            item = peek(spare, other)
            place = _gallop(less, spare, item, low, low + rest, not takes_right, forwards)
            count = place - low if forwards else low + rest - place
            wins = max(wins, count)
    return min_gallop

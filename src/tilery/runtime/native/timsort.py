"""The algorithm of the running CPython's `list.sort`, which its `Objects/listsort.txt` explains.

Where a NaN makes the order partial, the result depends on which comparisons are made. So these are
CPython's, one for one. What is sorted is an array of positions. The sort is a coroutine, which
leaves each comparison to its caller, so that no kernel has to compile a copy of it.
"""

from __future__ import annotations

import sys

from tilery.abi.native.language import COROUTINE_WORDS, WORD, Record, Words, c, machine

RUNS_DESCEND_THROUGH_TIES = sys.version_info >= (3, 13)
RUNS_ARE_BALANCED = sys.version_info >= (3, 15)
MAX_MIN_RUN = 64
MIN_GALLOP = 7
MAX_PENDING = 66  # The powers of pending runs rise, and a length has 64 bits.
# These are the phases of a merge. The last four make one round of galloping.
ONE_BY_ONE, SEARCH_LEFT, TAKE_RIGHT, SEARCH_RIGHT, TAKE_LEFT = range(5)
DEEPEST_CALL = 4


class Sorter(Record):
    """The start of a sort's state. The coroutines' frames, and the pending runs, follow."""

    first_key: int  # The caller is asked whether the key at this position is less than the next's.
    second_key: int
    is_less: int


FRAMES, RUNS = Sorter.WORDS, Sorter.WORDS + DEEPEST_CALL * COROUTINE_WORDS
STATE_WORDS = RUNS + 2 * MAX_PENDING


def next_comparison(state: Sorter, order: Words, spare: Words, length: int) -> int:
    """Go on sorting, and return whether a comparison is wanted. The state starts as zeros."""
    return machine.resume(_sort(state, order, spare, length), state + FRAMES * WORD)


async def _less(state: Sorter, first: int, second: int) -> int:
    state.first_key = first
    state.second_key = second
    await machine.suspend()
    return state.is_less


async def _sort(state: Sorter, order: Words, spare: Words, length: int) -> None:
    starts = Words(state + RUNS * WORD)
    powers = Words(starts + MAX_PENDING * WORD)
    shift = 0
    while length >> shift >= MAX_MIN_RUN:
        shift += 1
    start = 0
    pending = 0
    carry = 0
    min_gallop = MIN_GALLOP
    while start < length or pending > 1:
        stop = start
        power = -1
        if start < length:
            carry = length + (carry if RUNS_ARE_BALANCED else (1 << shift) - 1)
            least = start + (carry >> shift)
            carry &= (1 << shift) - 1
            stop = await _find_run(state, order, start, length)
            stop = await _extend_run(state, order, start, stop, least if least < length else length)
            if pending:
                power = _power(starts[pending - 1], start, stop, length)
        starts[pending] = start
        while pending > 1 and powers[pending - 2] > power:
            at = pending - 2
            if power < 0 and at:  # At the end, a run joins the shorter of its neighbours.
                at -= starts[at] - starts[at - 1] < start - starts[at + 1]
            min_gallop = await _merge(state, order, spare, Words(starts + at * WORD), min_gallop)
            starts[at + 1] = starts[at + 2]
            pending -= 1
            starts[pending] = start
        if start < length:
            powers[pending and pending - 1] = power
            start = stop
            pending += 1


def _reverse_positions(order: Words, start: int, stop: int) -> None:
    while start < stop - 1:
        stop -= 1
        first = order[start]
        order[start] = order[stop]
        order[stop] = first
        start += 1


async def _find_run(state: Sorter, order: Words, start: int, length: int) -> int:
    """Return the end of the run that starts here, and make the run ascend."""
    stop = start + 1
    if stop == length:
        return stop
    if not RUNS_DESCEND_THROUGH_TIES:
        descends = await _less(state, order[stop], order[start])
        stop += 1
        while stop < length and await _less(state, order[stop], order[stop - 1]) == descends:
            stop += 1
        _reverse_positions(order, start, stop if descends else start)
        return stop
    while stop < length and not await _less(state, order[stop], order[stop - 1]):
        stop += 1
    if stop == length or (stop > start + 1 and await _less(state, order[start], order[stop - 1])):
        return stop
    _reverse_positions(order, start, stop)
    tied = stop  # Each stretch of ties is reversed twice, which keeps the sort stable.
    stop += 1
    end = length
    while stop < end:
        if await _less(state, order[stop], order[stop - 1]):
            _reverse_positions(order, tied, stop)
            tied = stop
        elif await _less(state, order[stop - 1], order[stop]):
            end = stop
        stop += stop < end
    _reverse_positions(order, tied, stop)
    _reverse_positions(order, start, stop)
    while stop < length and not await _less(state, order[stop], order[stop - 1]):
        stop += 1
    return stop


async def _extend_run(state: Sorter, order: Words, start: int, stop: int, least: int) -> int:
    """Insert items into a run by binary search until it ends at `least`, and return its end."""
    while stop < least:
        item = order[stop]
        low = start
        high = stop
        while low < high:
            middle = (low + high) >> 1
            is_less = await _less(state, item, order[middle])
            high = middle if is_less else high
            low = low if is_less else middle + 1
        c.memmove(order + (low + 1) * WORD, order + low * WORD, (stop - low) * WORD)
        order[low] = item
        stop += 1
    return stop


def _power(start: int, middle: int, stop: int, length: int) -> int:
    """Return the depth of the boundary between two runs, in the tree that halves the whole list."""
    power = 1
    left = start + middle
    right = middle + stop
    while (left >= length) == (right >= length):
        half = length * (left >= length)
        power += 1
        left = (left - half) << 1
        right = (right - half) << 1
    return power


async def _gallop(
    state: Sorter, order: Words, item: int, start: int, stop: int, after_ties: int, forwards: int
) -> int:
    """Return where an item belongs in a run, which is searched in growing steps from one end."""
    low = start
    high = stop
    reach = 0
    while low < high:
        is_galloping = reach >= 0 and reach < stop - start
        at = (low + high) >> 1
        if is_galloping:
            at = start + reach if forwards else stop - 1 - reach
        first = item if after_ties else order[at]
        is_before = await _less(state, first, order[at] if after_ties else item) != after_ties
        low = at + 1 if is_before else low
        high = high if is_before else at
        reach = 2 * reach + 1 if is_galloping and is_before == forwards else -1
    return low


async def _merge(state: Sorter, order: Words, spare: Words, bounds: Words, min_gallop: int) -> int:
    """Merge two adjacent runs, and return how many wins in a row should next start a gallop."""
    middle = bounds[1]
    start = await _gallop(state, order, order[middle], bounds[0], middle, True, True)
    if start == middle:
        return min_gallop
    stop = await _gallop(state, order, order[middle - 1], middle, bounds[2], False, False)
    if stop == middle:
        return min_gallop
    c.memcpy(spare + start * WORD, order + start * WORD, (stop - start) * WORD)
    # The merge starts from the end where the shorter run is. `left` and `right` are the next items.
    lefts = middle - start
    rights = stop - middle
    forwards = lefts <= rights
    step = 1 if forwards else -1
    left = start if forwards else middle - 1
    right = middle if forwards else stop - 1
    out = start if forwards else stop - 1
    phase = ONE_BY_ONE
    takes_right: int = forwards
    count = 1
    wins = -1  # It counts one run's wins in a row, or a round's longest gallop.
    while lefts or rights:
        for taken in range(count):
            order[out + taken * step] = spare[(right if takes_right else left) + taken * step]
        out += count * step
        rights -= count * takes_right
        right += count * takes_right * step
        lefts -= count * (not takes_right)
        left += count * (not takes_right) * step
        count = 1
        if lefts <= forwards or rights <= (not forwards):  # The shorter run's last item goes last.
            takes_right = rights != 0 if forwards else not lefts
            count = rights if takes_right else lefts
        else:
            if phase == ONE_BY_ONE:
                wins += 1
                phase = SEARCH_LEFT if wins >= min_gallop else phase
                min_gallop += phase == SEARCH_LEFT
            elif phase != TAKE_LEFT:
                phase += 1
            elif wins >= MIN_GALLOP:
                phase = SEARCH_LEFT
            else:
                phase = ONE_BY_ONE
                wins = 0
                min_gallop += 1
            if phase == ONE_BY_ONE:
                is_right = await _less(state, spare[right], spare[left]) == forwards
                wins *= is_right == takes_right
                takes_right = is_right
            else:
                takes_right = phase > SEARCH_LEFT and phase < TAKE_LEFT
            if phase == SEARCH_LEFT:
                min_gallop -= min_gallop > 1
                wins = 0
            if phase & 1:  # It is a search.
                rest = rights if takes_right else lefts
                low = (right if takes_right else left) - (0 if forwards else rest - 1)
                item = spare[left if takes_right else right]
                place = await _gallop(
                    state, spare, item, low, low + rest, not takes_right, forwards
                )
                count = place - low if forwards else low + rest - place
                wins = count if count > wins else wins
    return min_gallop

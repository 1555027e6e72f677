"""`sorted`. Real numbers go to NumPy's stable sort, and other keys to `timsort`."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from tilery.abi.native.language import OFFSETS, WORD
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.operations import NEVER, operation
from tilery.frontend.core.registry import implements, kernel_for
from tilery.frontend.core.values import Scalar, Tuple, Value, alternatives, constant, integer
from tilery.frontend.library.arrays.intrinsics import peek, poke
from tilery.frontend.library.arrays.sort_calls import stable_argsort
from tilery.frontend.objects.array import Array
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import NO_EFFECTS, Call
from tilery.runtime.native.timsort import STATE_WORDS

_FEW = 16  # So many numbers are sorted by insertion.
_FIRST, _SECOND, _IS_LESS = (OFFSETS[x] // WORD for x in ("first_key", "second_key", "is_less"))


@kernel_for(sorted)
def _sorted(iterable: Iterable[Any], /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    if key is not None:
        _sort_by(items, [key(item) for item in items], bool(reverse))
    elif not isinstance(iterable, (deque, tuple)):
        _sort_plainly(items, bool(reverse))
    elif _are_few_numbers(items):  # A window's copy passes no call, and so stays on the stack.
        _sort_few(items, reverse)
    else:
        _sort_plainly(given := items.copy(), bool(reverse))
        for k in range(len(given)):
            items[k] = given[k]
    return items


def _are_few_numbers(items: list[Any]) -> bool:
    return 0 < len(items) <= _FEW and is_real(items[0]) and not _has_nan(items)


@operation(inlined_up_to=NEVER)
def _sort_plainly(items: list[Any], reverse: bool) -> None:
    if _are_few_numbers(items):
        _sort_few(items, reverse)
    elif items:
        _arrange(items, _order_of(items, reverse), reverse)


@operation(inlined_up_to=NEVER)
def _sort_by(items: list[Any], keys: list[Any], reverse: bool) -> None:
    if items:
        _arrange(items, _order_of(keys, reverse), reverse)


def _arrange(items: list[Any], order: Any, reverse: bool) -> None:
    given = items.copy()
    for k in range(len(order)):
        items[k] = given[peek(order, len(order) - 1 - k if reverse else k)]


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
    found = False
    for key in keys:
        found |= _is_nan(key)
    return found


def _sort_few(items: list[Any], reverse: Any) -> None:
    """Sort by insertion. A number goes all the way, since a branch would be mispredicted."""
    for k in range(1, len(items)):
        item = items[k]
        for at in range(k, 0, -1):
            other = items[at - 1]
            moves = other < item if reverse else item < other
            items[at] = other if moves else item
            if isinstance(item, tuple) and not moves:
                break
            item = item if moves else other
        else:
            items[0] = item


def _order_of(keys: list[Any], reverse: bool) -> Any:
    """Return the positions of the keys, of which there are some, from least to greatest.

    Under `reverse`, ties are in reverse order.
    """
    order = np.empty(len(keys), np.intp)
    for k in range(len(keys)):
        poke(order, k, len(keys) - 1 - k if reverse else k)
    is_tuple, is_done = isinstance(keys[0], tuple), False
    if is_real(keys[0]) and _starts_with_number(keys[0]) and not _has_nan(keys):
        # Tuples then need only a few more comparisons.
        stable_argsort(np.array([key[0] for key in keys] if is_tuple else keys), order)
        is_done = not is_tuple
    if not is_done:
        _sort_positions(keys, order)
    return order


def _sort_positions(keys: list[Any], order: Any) -> None:
    state, spare = np.zeros(STATE_WORDS, np.intp), np.empty_like(order)
    while _next_comparison(state, order, spare):
        is_less = bool(keys[peek(state, _FIRST)] < keys[peek(state, _SECOND)])
        poke(state, _IS_LESS, is_less)


def _next_comparison(state: Any, order: Any, spare: Any) -> Any:
    """Go on sorting, and return whether the state asks for a comparison."""


@implements(_next_comparison)
def _emit_next_comparison(b: Builder, state: Array, order: Array, spare: Array) -> Value:
    arrays, is_wanted = (state, order, spare), b.fresh("is_wanted")
    args, sections = (*(x.address for x in arrays), order.size), tuple(x.section(0) for x in arrays)
    b.emit(Call((is_wanted,), Intrinsic.NEXT_COMPARISON, args, sections, NO_EFFECTS, foreign=True))
    return integer(is_wanted)

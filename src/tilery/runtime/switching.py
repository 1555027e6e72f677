"""Does what a long call needs of Python each time that it lets other threads run."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilery.abi.lookup_log import peek
from tilery.abi.models.arrays import ArraySig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.lists import ListSig
from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS, ScalarSig
from tilery.abi.native.language import OFFSETS, WORD
from tilery.abi.references import Capture, Watch
from tilery.abi.signature import Sig, slots_of
from tilery.runtime import draws
from tilery.runtime.native.records import OUTDATED_SLOT

MAX_WATCHED_ITEMS = 4096  # Only so many of a list's items are read again.


def switch_handler(
    arguments: Sequence[Sig], captures: Callable[[], Sequence[Capture]]
) -> Callable[[int], None] | None:
    """Return an entry's `on_switch`, which takes the address of the inputs, or None for none."""
    lists = [
        (len(slots_of(arguments[:position])), sig.item)
        for position, sig in enumerate(arguments)
        if isinstance(sig, ListSig) and sig.is_watched
    ]
    may_draw = draws.may_draw(arguments, captures())
    if not (lists or may_draw or any(x.watch is not Watch.NEVER for x in captures())):
        return None
    return partial(_switch, len(slots_of(arguments)), captures, lists, may_draw)


def _switch(
    slot: int,
    captures: Callable[[], Sequence[Capture]],
    lists: Sequence[tuple[int, Sig]],
    may_draw: bool,
    inputs: int,
) -> None:
    """Bring the watched inputs up to date. The captures' slots begin at `slot`."""
    __tracebackhide__ = True
    if may_draw:
        draws.let_others_draw()
    followed = [_refresh_list(item, inputs + first * WORD) for first, item in lists]
    addresses = {}
    for capture in captures():
        addresses[capture] = inputs + slot * WORD
        slot += len(capture.sig.slots)

    def refresh(watch: Watch) -> list[bool]:
        watched = (capture for capture in addresses if capture.watch is watch)
        return [_store(x.sig, peek(x.reference), addresses[x]) for x in watched]

    followed += refresh(Watch.DECIDING)  # A thread sets its flag last, so flags are read first.
    refresh(Watch.LATEST)
    ctypes.c_int64.from_address(inputs + OUTDATED_SLOT * WORD).value = not all(followed)


def _refresh_list(item: Sig, address: int) -> bool:
    """Copy a list's numbers to its table. Return whether the table can stand for the list."""
    slots = (ctypes.c_int64 * len(ListSig(item).slots)).from_address(address)
    *_, rows, count, stride, original = slots
    items: Any = ctypes.cast(original, ctypes.py_object).value
    values = items[: min(count, MAX_WATCHED_ITEMS)] if isinstance(item, ScalarSig) else []
    stored = [_store(item, value, rows + k * stride) for k, value in enumerate(values)]
    return all(stored) and len(items) == count


def _store(sig: Sig, value: Any, address: int) -> bool:
    """Put a value in its slots, and return True, if code for this `Sig` can take it."""
    if isinstance(sig, ArraySig):  # Its first slot is its `Owner`.
        owner = ctypes.c_int64.from_address(address).value
        return ctypes.c_int64.from_address(owner + OFFSETS["array"]).value == id(value)
    if not isinstance(sig, ScalarSig):
        return sig == ConstantSig(value)
    if type(value) not in PYTHON_SCALARS and type(value) not in NUMPY_SCALARS:
        return False
    try:
        with np.errstate(all="ignore"):
            number = np.array(value, sig.dtype)
    except (OverflowError, TypeError, ValueError):
        return False
    if number.item() != value and value == value:
        return False
    for k, part in enumerate((number.real, number.imag)[: len(sig.slots)]):
        ctypes.memmove(address + k * WORD, part.tobytes(), part.itemsize)
    return True

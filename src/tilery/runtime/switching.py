"""Does what a long call needs of Python each time that it lets other threads run."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilery.abi.lookup_log import peek
from tilery.abi.models.arrays import ArraySig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.objects import ObjectSig
from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS, ScalarSig
from tilery.abi.native.language import OFFSETS, WORD
from tilery.abi.references import Capture, Watch, position_of, with_arguments
from tilery.abi.signature import Sig, slots_of
from tilery.runtime import draws
from tilery.runtime.native.records import OUTDATED_SLOT


def switch_handler(
    arguments: Sequence[Sig], captures: Callable[[], Sequence[Capture]], *, shares_draws: bool
) -> Callable[[int], None] | None:
    """Return an entry's `on_switch`, which takes the address of the inputs, or None for none."""
    may_draw = shares_draws and draws.may_draw(arguments, captures())
    if not (may_draw or any(x.watch is not Watch.NEVER for x in captures())):
        return None
    objects = (n for n, sig in enumerate(arguments) if isinstance(sig, ObjectSig))
    arguments_at = {n: len(slots_of(arguments[:n])) for n in objects}
    return partial(_switch, arguments_at, len(slots_of(arguments)), captures, may_draw)


def _switch(
    objects: Mapping[int, int],
    slot: int,
    captures: Callable[[], Sequence[Capture]],
    may_draw: bool,
    inputs: int,
) -> None:
    """Bring the watched inputs up to date. The captures' slots begin at `slot`.

    `objects` gives the slot of each argument that has a shadow, by its position.
    """
    __tracebackhide__ = True
    if may_draw:
        draws.let_others_draw()
    addresses, arguments = {}, {}
    for capture in captures():
        addresses[capture] = inputs + slot * WORD
        slot += len(capture.sig.slots)
        if (position := position_of(capture.reference)) is not None:
            shadow = ctypes.c_int64.from_address(inputs + objects[position] * WORD).value
            original = ctypes.py_object.from_address(shadow + OFFSETS["original"])
            arguments[capture.reference.name] = original.value

    def refresh(watch: Watch) -> list[bool]:
        watched = (capture for capture in addresses if capture.watch is watch)
        return [_store(x.sig, peek(x.reference), addresses[x]) for x in watched]

    with with_arguments(arguments):
        followed = refresh(Watch.DECIDING)  # A thread sets its flag last, so flags are read first.
        refresh(Watch.LATEST)
    ctypes.c_int64.from_address(inputs + OUTDATED_SLOT * WORD).value = not all(followed)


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

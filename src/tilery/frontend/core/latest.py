"""Reads a global or a cell where the source does, if another thread's change must be seen there."""

from __future__ import annotations

from enum import Enum
from itertools import takewhile
from types import NoneType

from tilery.abi.exit_tests import holds
from tilery.abi.models.arrays import ArraySig
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.references import Lookup, Query, Reference, Watch
from tilery.abi.signature import slots_of
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture
from tilery.frontend.core.texts import Text
from tilery.frontend.core.values import Scalar, Static, Value
from tilery.ir.expressions import Const
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.runtime import draws

MODES = (NoneType, str, Enum)  # These constants may serve as flags.


def can_watch(b: Builder, reference: Reference) -> bool:
    """Return whether a capture is a real number that other threads may change."""
    sig, source = b.translation.captures[reference], reference.source
    if not isinstance(sig, ScalarSig) or len(sig.slots) > 1 or reference.kind is Lookup.DEFAULT:
        return False
    return source.function is holds if isinstance(source, Query) else source is not draws.reference


def latest(b: Builder, reference: Reference) -> Value:
    """Return a capture's value at this place in the program."""
    if read := b.translation.shadows.reader_of(reference):
        return read(b)
    value, captures, watched = capture(b, reference), b.translation.captures, b.translation.watched
    is_mode = isinstance(value, Static) and isinstance(value.value, MODES)
    is_announced = watched.has_flag and watched.has_tested_exit  # The flag may say that it is new.
    is_varying = isinstance(value, Text) and reference.spelling in b.translation.texts.varying
    if is_varying and (watched.in_exit_test or is_announced):
        b.refuse("a loop may wait for this string to change", "It has to be compiled in.")
    is_array = isinstance(captures.get(reference), ArraySig)
    if (is_mode and watched.in_exit_test) or (is_announced and (is_mode or is_array)):
        watched.captures[reference] = Watch.DECIDING
    is_watched = watched.has_flag or reference in watched.captures
    if not (is_watched and isinstance(value, Scalar) and can_watch(b, reference)):
        return value
    earlier = takewhile(reference.__ne__, captures)
    slot = Const(watched.argument_slots + len(slots_of(captures[x] for x in earlier)))
    watched.inputs[slot] = reference
    watched.captures.setdefault(reference, Watch.LATEST)
    var = b.fresh(reference.spelling, value.type)
    b.emit(intrinsic(Intrinsic.LOAD_INPUT, slot, result=var))
    return Scalar(value.kind, (var,))

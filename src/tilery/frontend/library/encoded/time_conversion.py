"""Makes times of strings, integers and other times, as assignments and constructors do."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tilery.abi.layouts import is_time
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Scalar, Static, Value
from tilery.frontend.library.encoded.dispatch import (
    HINT,
    description,
    leaves,
    map_leaves,
    refuse,
    tried,
)
from tilery.frontend.library.encoded.time_units import is_generic, ticks_in
from tilery.frontend.objects.array import Array, DType
from tilery.frontend.objects.identity import Tracking
from tilery.frontend.objects.times import TICKS, Time, TimeArray, as_time
from tilery.ir.expressions import Const


def new_times(b: Builder, dtype: DType, ticks: Value, mark: int) -> Value:
    """Return the times for ticks that code since the mark has given."""

    def wrap(one: Value) -> Value:
        if isinstance(one, Array) and one.declared > mark and one.identity is Tracking.OWN:
            one = one.view(one.axes)  # The owner's own array is one of integers.
        return b.share(as_time(dtype, one))

    return each(b, wrap, ticks.in_numpys_order(b, mark))


def constant_time(b: Builder, make: Any, text: object, *rest: object) -> Time:
    """Return the time that NumPy makes of a string or None."""
    if isinstance(text, str) and text.strip().lower() in ("now", "today"):
        b.refuse(f"the time {text!r} cannot be compiled", "Pass it as an argument.")
    found = np.asarray(tried(b, make, text, *rest))
    return Time.of(found.dtype, Const(int(found.astype(TICKS))))


def _is_text(value: Value) -> bool:
    return isinstance(value, Static) and isinstance(value.value, str | None)


def _are_integers(value: Value) -> bool:
    return value.cls is range or (isinstance(value, Scalar | Array) and value.dtype.kind == "i")


def as_ticks(b: Builder, value: Value, dtype: DType) -> Value:
    """Return what to assign to an array's ticks, for a value that is assigned to its times."""

    def convert_leaf(leaf: Value) -> Value:
        leaf = convert.plain(leaf)
        if isinstance(leaf, Static) and _is_text(leaf):
            leaf = constant_time(b, np.array, leaf.value, dtype)
        if isinstance(leaf, Time | TimeArray):
            casting: Any = "same_kind" if isinstance(leaf, Time) else "unsafe"
            is_castable = leaf.dtype.kind == dtype.kind and np.can_cast(leaf.dtype, dtype, casting)
            if is_castable and (is_generic(leaf.dtype) or not is_generic(dtype)):
                return ticks_in(b, leaf, dtype)
        elif _are_integers(leaf) and (dtype.kind == "m" or not is_generic(dtype)):
            return leaf
        b.refuse(f"a {leaf.describe()} cannot be converted to {dtype} here", HINT)

    return map_leaves(b, convert_leaf, value)


def with_unit(b: Builder, dtype: DType | None, *values: Value) -> DType:
    """Return the dtype. If it has no unit, or there is none, use the one that the values share."""
    if dtype is not None and not is_generic(dtype):
        return dtype
    found = set() if dtype is None else {dtype}
    for value in values:
        own = set()
        for leaf in leaves(b, value):
            if dtype is not None and isinstance(leaf, Static) and _is_text(leaf):
                leaf = constant_time(b, np.array, leaf.value, dtype)
            if isinstance(leaf, Time | TimeArray):
                own.add(leaf.dtype)
        if len(own) > 1 and not _is_fixed(value):
            b.refuse("the unit of these times is known only at run time", "Give them one unit.")
        found |= own
    if len({x.kind for x in found}) != 1 or not all(map(is_time, found)):
        b.refuse("dates and spans of time cannot be mixed here", HINT)
    return tried(b, np.result_type, *found)  # type: ignore[no-any-return]


def _is_fixed(value: Value) -> bool:
    """Return whether it is nested tuples, each of whose items has one type."""
    items = getattr(value, "items", None)
    if isinstance(items, tuple):
        return all(map(_is_fixed, items))
    return isinstance(value, Static | Scalar | Time | TimeArray)


def _construct(cls: type, b: Builder, value: Value = NONE, unit: Value = NONE, /) -> Value:
    units = () if unit == NONE else (description(b, unit),)
    value = convert.plain(value)
    if isinstance(value, Static) and value.cls is str:
        return constant_time(b, cls, value.value, *units)
    if isinstance(value, Time):
        sample = np.zeros((), value.dtype)[()]
    elif isinstance(value, Scalar):
        sample = value.cls(1)
    else:
        refuse(b, cls, value)
    dtype = tried(b, cls, sample, *units).dtype
    return as_time(dtype, as_ticks(b, value, dtype))


for _cls in (np.datetime64, np.timedelta64):
    implements(_cls)(partial(_construct, _cls))

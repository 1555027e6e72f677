"""Sorts for a GPU, where one call sorts all the lanes of an array, and is stable."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Value, constant
from tilery.frontend.library.arrays.definitions import native
from tilery.frontend.library.arrays.intrinsics import counting, is_complex
from tilery.frontend.objects.array import Array
from tilery.ir.expressions import Const
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import NO_EFFECTS, Call


def sorts_on_device(a: Any) -> Any:
    """Return a constant: whether the code is for a GPU, which can hold the array's elements."""


def _sort_along(axis: Any, keys: Any, *columns: Any) -> None:
    """Sort new arrays of one shape alike, by the first `keys` of them."""


@native(sorts_on_device)
def _sorts_on_device(b: Builder, a: Array) -> Value:
    return constant(b.translation.has_device and a.kind.dtype != np.float16)


@native(_sort_along)
def _emit_sort_along(b: Builder, axis: int, keys: int, *columns: Array) -> None:
    args = Const(keys), Const(axis), *columns[0].shape
    sections = tuple(column.section(0) for column in columns)
    b.emit(Call((), Intrinsic.SORT_ALONG, args, sections, NO_EFFECTS, foreign=True))


def _copy(a: Any) -> Any:
    copy = np.empty_like(a, a.dtype.type)
    copy[...] = a
    return copy


def device_argsort(a: Any, axis: Any) -> Any:
    places = np.empty(a.shape, np.intp)
    places[...] = counting(a.shape[axis])[(slice(None),) + (None,) * (a.ndim - 1 - axis)]
    if is_complex(a):
        nans = (2 * np.isnan(a.real) + np.isnan(a.imag)).astype(np.int32)
        _sort_along(axis, 3, _copy(nans), _copy(a.real), _copy(a.imag), places)
    else:
        _sort_along(axis, 1, _copy(a), places)
    return places


def device_sort(a: Any, axis: Any, is_stable: bool = False) -> Any:
    """Return a sorted copy. Within one invocation, only indices keep the order of two zeros."""
    if is_complex(a) or (is_stable and a.dtype.kind == "f") or not a.dtype.isnative:
        ordered = np.empty_like(a)
        ordered[...] = np.take_along_axis(a, device_argsort(a, axis), axis)
    else:
        _sort_along(axis, 1, ordered := _copy(a))
    return ordered

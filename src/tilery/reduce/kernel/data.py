"""Finds ways to shrink a case's arguments and global data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tilery.reduce.kernel.case import Case
from tilery.tools.checking.arguments import Array, arrays_in, map_leaves

Change = Callable[[Case], Case]


def leaves(case: Case) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, (case.args, *case.data.values()))
    return found


def _mapped(change: Callable[[Any], object], case: Case) -> Case:
    data = {name: map_leaves(change, value) for name, value in case.data.items()}
    return replace(case, args=map_leaves(change, case.args), data=data)


def _at(place: int, change: Callable[[Any], object]) -> Change:
    def apply(case: Case) -> Case:
        places = iter(range(len(leaves(case))))
        return _mapped(lambda value: change(value) if next(places) == place else value, case)

    return apply


def _is_count(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and int(value) > 0


def shrink_extents(case: Case) -> Iterator[Change]:
    """Shrink equal or nearly equal axes and counts together, as they most likely must stay so."""
    values = leaves(case)
    extents = {n for array in arrays_in(tuple(values)) for n in array.shape}
    for extent in sorted(extents | {int(n) for n in values if _is_count(n)}, reverse=True):
        for cut in dict.fromkeys((extent - 2, extent // 2, extent // 4, 1)):
            if cut > 0:
                yield partial(_mapped, partial(_cut, range(extent - 2, extent + 3), cut, _head))
                if extent in extents:
                    yield partial(_mapped, partial(_cut, range(extent, extent + 1), cut, _tail))


def _head(extent: int, cut: int) -> slice:
    return slice(max(extent - cut, 1))


def _tail(extent: int, cut: int) -> slice:
    return slice(min(cut, extent - 1), None)


def _cut(extents: range, cut: int, part: Callable[[int, int], slice], value: Any) -> object:
    if isinstance(value, np.ndarray) and value.ndim:
        return value[tuple(part(n, cut) if n in extents else slice(None) for n in value.shape)]
    if _is_count(value) and int(value) in extents:
        return type(value)(max(int(value) - cut, 0))
    return value


def shrink_each_value(case: Case) -> Iterator[Change]:
    for place, value in enumerate(leaves(case)):
        if _is_count(value):
            yield _at(place, lambda n: n // 2)
            yield _at(place, lambda n: n - 1 if n > 0 else n)
        elif isinstance(value, np.ndarray):
            for axis in range(value.ndim):
                yield _at(place, partial(_halved, axis))


def _halved(axis: int, array: Array) -> Array:
    return array[(*[slice(None)] * axis, slice((array.shape[axis] + 1) // 2))]


def simplify_arrays(case: Case) -> Iterator[Change]:
    """Give each array plain contents, or memory of its own."""
    for change in (np.ones_like, _rounded, np.copy):
        for place, value in enumerate(leaves(case)):
            if isinstance(value, np.ndarray):
                yield _at(place, partial(_simplified, change))


def _simplified(change: Callable[[Array], Array], array: Array) -> Array:
    return np.asarray(change(array), array.dtype)


def _rounded(array: Array) -> Array:
    return np.rint(array) if array.dtype.kind in "fc" else array

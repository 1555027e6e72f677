"""Finds the values that differ from Python's, and strikes out those that rounding explains.

A value's bound is the furthest that it moves in any rerun of Python with rounding errors. So one
that no inexact operation feeds must be exact, and one that magnifies errors has a large bound.
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import numpy as np

from tilery.tools.checking.arguments import Array
from tilery.tools.checking.comparison import NUMBERS, difference, same_elements, shown
from tilery.tools.checking.outcome import Words
from tilery.tools.checking.state import Header, Part

# Reruns are a sample of the possible errors, and Python's own results have errors too.
_MARGIN = 1.5
_PYTHON_NUMBERS = (bool, int, float, complex)
_WIDE_NUMBERS = (np.int64, np.uint64, np.float64, np.complex128)


def form_of(part: Part) -> object:
    """Return what must be equal in two runs before the values of a part can be paired."""
    name, value = part
    if isinstance(value, np.ndarray):
        return name, value.dtype, value.shape
    if isinstance(value, list):
        return name, len(value)
    return name, value if isinstance(value, Header) else None


def differing(got: Any, want: Any) -> Array:
    """Return a mask of the values that differ between two parts of one form."""
    if isinstance(want, np.ndarray):
        return ~same_elements(got, want).ravel()
    if pickle.dumps(got) == pickle.dumps(want):  # This is quick for a list, and right for NaT.
        return np.zeros(len(_items(want)), bool)
    pairs = zip(_items(got), _items(want), strict=True)
    return np.array([_differs(*pair) for pair in pairs])


def _differs(got: Any, want: Any) -> bool:
    if type(got) is type(want) and type(want) in (int, float, np.float64) and abs(want) > 0:
        return bool(got != want)  # Only zeros and NaNs need the slower comparison.
    return bool(difference(got, want)) or not _has_type(got, want)


def _has_type(got: object, want: object) -> bool:
    """Return whether a value has Python's type. A Python number may be a NumPy one of 64 bits."""
    if isinstance(got, np.generic) and isinstance(want, np.generic):
        return got.dtype == want.dtype
    return type(got) is type(want) or (type(want) in _PYTHON_NUMBERS and type(got) in _WIDE_NUMBERS)


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _taken(value: Any, places: Array) -> Array:
    """Return the values of a part at these flat indices, as numbers if they all are."""
    if isinstance(value, np.ndarray):
        return value.ravel()[places]
    items = _items(value)
    taken = np.fromiter((items[place] for place in places), object)
    if all(isinstance(item, NUMBERS) for item in taken):
        with suppress(OverflowError):
            numbers = np.array(taken.tolist())
            return numbers.astype(float) if numbers.dtype == object else numbers
    return taken


class Mismatch:
    """Holds the values of one part that differ, and that nothing has explained so far."""

    def __init__(self, index: int, got: Part, want: Part) -> None:
        self._index, self._name = index, want[0]
        self._got, self._want, self._form = got[1], want[1], form_of(want)
        self.is_of_form = form_of(got) != self._form
        self._places = np.arange(1) if self.is_of_form else differing(got[1], want[1]).nonzero()[0]
        self._bounds = np.zeros(len(self._places))
        self.lost = 0  # So many reruns gave the part another form.

    def __len__(self) -> int:
        return len(self._places)

    def strike_unrepeated(self, parts: Sequence[Part]) -> None:
        """Strike out the values that differ in another run of Python, which had no errors added."""
        if not self._has_form(parts):
            self._keep(np.zeros(len(self), bool))
        elif not self.is_of_form:
            self._keep(~differing(parts[self._index][1], self._want)[self._places])

    def strike_rounded(self, parts: Sequence[Part], share: float) -> None:
        """Strike out the values that are no further from Python's than this rerun's are.

        If its errors were a small `share` of the allowances, its moves are scaled up to match.
        """
        margin = max(_MARGIN, 1 / share)
        if not self._has_form(parts):
            self.lost += 1
        elif not self.is_of_form and len(self):
            values = self._got, self._want, parts[self._index][1]
            got, want, other = (_taken(value, self._places) for value in values)
            if all(array.dtype.kind in "biufc" for array in (got, want, other)):
                is_explained = _is_within(got, want, other, margin)
                moves = np.abs(other.astype(complex) - want)
                self._bounds = np.fmax(self._bounds, margin * moves)
            else:
                is_explained = differing(values[2], self._want)[self._places]
            if not isinstance(self._want, np.ndarray | Words):
                mine, *theirs = map(_items, values)
                is_explained &= [
                    any(_has_type(mine[i], t[i]) for t in theirs) for i in self._places
                ]
            self._keep(~is_explained)

    def _has_form(self, parts: Sequence[Part]) -> bool:
        return self._index < len(parts) and form_of(parts[self._index]) == self._form

    def _keep(self, mask: Array) -> None:
        self._places, self._bounds = self._places[mask], self._bounds[mask]

    def __str__(self) -> str:
        got, want, name, place = self._got, self._want, self._name, int(self._places[0])
        if isinstance(want, Words) and isinstance(got, Words):
            pairs = list(zip_longest(got, want))[place:]
            got, want = next(pair for pair in pairs if _differs(*pair))
            return name.format(repr(got), repr(want))
        if self.is_of_form:
            return difference(got, want, what=name) or f"{name} is missing"
        if isinstance(want, np.ndarray):
            at = tuple(map(int, np.unravel_index(place, want.shape)))
            told = f"{name}[{', '.join(map(str, at)) or '()'}] is {got[at]!s}, not {want[at]!s}"
            told += f" ({len(self)} of {want.size} elements differ)"
        elif isinstance(want, list):
            told = f"{name}[{place}] is {shown(got[place])}, not {shown(want[place])}"
        else:
            told = f"{name} is {shown(got)}, not {shown(want)}"
        bound = self._bounds[0]
        return f"{told}; rounding explains a difference of {bound:.2g}" if bound else told


def _is_within(got: Array, want: Array, other: Array, margin: float) -> Array:
    """Return where `got` is no further from `want` than `other` shows that it may be."""
    common = np.result_type(got, want, other)
    got, want, other = (array.astype(common) for array in (got, want, other))
    if common.kind in "biu":
        gap, move = (np.abs(array.astype(object) - want.astype(object)) for array in (got, other))
        # A move by one is a rounded value that crosses a threshold, which has only two sides.
        return np.asarray(np.where(move > 1, gap <= margin * move, (got == other) & (move > 0)))
    is_within = ~same_elements(other, want)
    reach = margin * np.abs(other - want)
    for take in np.real, np.imag:
        mine, theirs, moved = take(got), take(want), take(other)
        has_moved = ~same_elements(moved, theirs)
        # Next to an infinity or a NaN, such as the root of a rounded zero, any number may lie.
        is_singular = np.isfinite(theirs) != np.isfinite(moved)
        is_near = (np.abs(mine - theirs) <= reach) | is_singular & np.isfinite(mine)
        is_within &= same_elements(mine, theirs) | same_elements(mine, moved) | has_moved & is_near
    return is_within

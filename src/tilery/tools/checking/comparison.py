"""Finds the first difference between what compiled code gave and what Python gave."""

from __future__ import annotations

from dataclasses import dataclass
from reprlib import Repr
from typing import Any

import numpy as np

from tilery.tools.checking.arguments import Array

NUMBERS = (int, float, complex, np.number, np.bool)
_BRIEF = Repr()
_BRIEF.maxother = 80


@dataclass(frozen=True)
class Tolerance:
    """Says how far floats may differ. By default only the payloads of NaNs may."""

    ulps: float = 0  # This is measured on each value.
    rtol: float = 0  # This is relative to the array's largest value.


EXACT = Tolerance()


def difference(
    actual: Any, expected: Any, tolerance: Tolerance = EXACT, what: str = "value"
) -> str | None:
    """Describe the first difference, or return None if there is none.

    A scalar may have the common type of a join, as long as its value is the same.
    """
    if isinstance(expected, tuple | list | dict):
        if type(actual) is type(expected) and _keys(actual) == _keys(expected):
            found = (
                difference(actual[key], expected[key], tolerance, f"{what}[{key!r}]")
                for key in _keys(expected)
            )
            return next(filter(None, found), None)
    elif isinstance(expected, np.ndarray):
        if isinstance(actual, np.ndarray):
            if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
                return f"{what} is {_type_of(actual)}, not {_type_of(expected)}"
            return _element_difference(actual, expected, tolerance, what)
    elif isinstance(expected, np.datetime64 | np.timedelta64 | np.void):
        if type(actual) is type(expected):
            return difference(np.asarray(actual), np.asarray(expected), tolerance, what)
    elif isinstance(expected, NUMBERS):
        if isinstance(actual, NUMBERS) and _same_number(actual, expected, tolerance):
            return None
    elif not isinstance(actual, np.ndarray) and (actual is expected or actual == expected):
        return None
    return f"{what} is {shown(actual)}, not {shown(expected)}"


def public_type(error: BaseException) -> type:
    """Return the exception's nearest public class, since NumPy raises private subclasses."""
    private = ("numpy._core", "numpy.core")
    return next(
        cls
        for cls in type(error).__mro__
        if not cls.__module__.startswith(private) and not cls.__qualname__.startswith("_")
    )


def _keys(items: Any) -> Any:
    return list(items) if isinstance(items, dict) else range(len(items))


def shown(value: object) -> str:
    return repr(value) if isinstance(value, NUMBERS) else _BRIEF.repr(value)


def _type_of(array: Array) -> str:
    return f"an array of {array.dtype} with shape {array.shape}"


def _same_number(actual: Any, expected: Any, tolerance: Tolerance) -> bool:
    got, want = np.asarray(actual), np.asarray(expected)
    if got.dtype != want.dtype:
        return bool(got.item() == want.item() or (got != got and want != want))
    return bool(same_elements(got, want, tolerance))


def _element_difference(got: Array, want: Array, tolerance: Tolerance, what: str) -> str | None:
    wrong = ~same_elements(got, want, tolerance)
    if not wrong.any():
        return None
    at = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    return (
        f"{what}[{', '.join(map(str, at)) or '()'}] is {got[at]}, not {want[at]} "
        f"({np.count_nonzero(wrong)} of {wrong.size} elements differ)"
    )


@np.errstate(all="ignore")
def same_elements(actual: Array, expected: Array, tolerance: Tolerance = EXACT) -> Array:
    if expected.dtype.kind not in "fc":
        return np.asarray((actual == expected) | (actual != actual) & (expected != expected))
    size = np.abs(expected)
    largest = np.max(size, initial=0, where=np.isfinite(size))
    same = np.ones(expected.shape, bool)
    for got, want in (actual.real, expected.real), (actual.imag, expected.imag):
        equal = (got == want) & (np.signbit(got) == np.signbit(want))
        equal |= np.isnan(got) & np.isnan(want)
        if tolerance.ulps or tolerance.rtol:
            equal |= (
                np.abs(got - want) <= tolerance.ulps * np.spacing(size) + tolerance.rtol * largest
            )
        same &= equal
    return same

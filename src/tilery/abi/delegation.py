"""Calls one of NumPy's own functions for compiled code, and hands its result over without a copy.

Each array or number in the result is a *leaf*. Its owner is an empty block that the caller has
allocated, and that is given the NumPy array to hold. The *report* is a row of words: the number of
the result's form, and then the address, the extents and the strides of each leaf.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilery.abi.models.scalars import fits_64_bits
from tilery.abi.native.language import OFFSETS

# These stand in the report instead of a form's number.
OTHER_FORM, FLOAT_ERROR = -1, -2

_hold = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
_Word = ctypes.c_int64
_DATA = object.__basicsize__  # This is where NumPy's array keeps its address.


class Form(NamedTuple):
    """One type of result that code was compiled for."""

    key: Hashable  # It is what `take_apart` returns.
    unit_axes: tuple[int | None, ...]  # Each leaf's elements are adjacent along its axis here.


@dataclass(frozen=True)
class Delegate:
    """The function of a `HostCall`. It takes the arguments, the report's address and the owners."""

    function: Callable[..., object]
    name: str
    keywords: tuple[str, ...]  # These name the last arguments.
    forms: tuple[Form, ...]
    reports_float_errors: bool

    def __call__(self, arguments: tuple[Any, ...], report: int, *owners: int) -> None:
        count = len(arguments) - len(self.keywords)
        keywords = dict(zip(self.keywords, arguments[count:], strict=True))
        try:
            with np.errstate(all="raise" if self.reports_float_errors else "ignore"):
                result = self.function(*arguments[:count], **keywords)
        except FloatingPointError:
            words = [FLOAT_ERROR]
        else:
            words = self._hand_over(result, arguments, owners)
        row = (_Word * len(words)).from_address(report)
        struct.pack_into(f"{len(words)}q", row, 0, *words)

    def _hand_over(self, result: object, arguments: object, owners: Sequence[int]) -> list[int]:
        leaves: list[Any] = []
        key = take_apart(result, list(arrays_in(arguments)), leaves)
        number = next((n for n, form in enumerate(self.forms) if form.key == key), None)
        if number is None or shares_memory(leaves, arguments):
            return [OTHER_FORM]
        words = [number]
        for n, axis in enumerate(self.forms[number].unit_axes):
            array = leaves[n] = _as_compiled(np.asarray(leaves[n]), axis, leaves[:n])
            address = _Word.from_address(id(array) + _DATA).value
            _hold(array)
            _Word.from_address(owners[n] + OFFSETS["array"]).value = id(array)
            _Word.from_address(owners[n] + OFFSETS["start"]).value = address
            words += (address, *array.shape, *array.strides)
        return words


def take_apart(result: Any, given: Sequence[object], leaves: list[Any]) -> Any:
    """Add the result's leaves to the list, and return a key that results of one type share.

    An array among those that were `given` is no leaf, and its key is its position there.
    """
    if isinstance(result, tuple | list):
        return type(result), tuple([take_apart(item, given, leaves) for item in result])
    if result is None:
        return None
    if type(result) is np.ndarray:
        for position, array in enumerate(given):
            if array is result:
                return position
        leaves.append(result)
        return result.dtype.str, result.ndim
    leaves.append(result)
    if isinstance(result, np.generic):
        return result.dtype.str
    return type(result) if fits_64_bits(result) else object


def arrays_in(value: object, classes: tuple[type, ...] = (tuple,)) -> Iterator[Any]:
    """Yield the arrays in nested containers of these classes."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, classes):
        for item in value:  # type: ignore[attr-defined]
            yield from arrays_in(item, classes)


def shares_memory(leaves: Sequence[Any], arguments: object) -> bool:
    """Return whether a leaf may be an argument's memory, and so is not new."""
    arrays = [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
    given = arrays_in(arguments, (tuple, list)) if arrays else ()
    return any(np.may_share_memory(array, other) for other in given for array in arrays)


def _as_compiled(array: Any, unit_axis: int | None, earlier: Sequence[Any]) -> Any:
    """Return the array, or a copy if it lacks what code assumes of a new one."""
    has_gaps = (
        unit_axis is not None
        and array.shape[unit_axis] > 1
        and array.strides[unit_axis] != array.itemsize
    )
    if has_gaps and array.size:
        return np.moveaxis(np.moveaxis(array, unit_axis or 0, -1).copy(), -1, unit_axis or 0)
    is_own = array.flags.writeable and not any(np.may_share_memory(array, x) for x in earlier)
    return array if is_own else _as_compiled(array.copy("K"), unit_axis, ())

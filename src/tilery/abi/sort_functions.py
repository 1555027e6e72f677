"""Finds the C functions by which NumPy sorts a vector of numbers. They need no GIL."""

from __future__ import annotations

import ctypes
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from tilery.abi.native.language import symbol

_GET_ARRFUNCS = 365  # This is the position of `_PyDataType_GetArrFuncs` in NumPy's table.
_CODES = "?bBhHiIqQefdFD"


class SortFunction(IntEnum):
    """A function's position in `PyArray_ArrFuncs`, which is fixed for all of NumPy 2."""

    QUICKSORT = 33  # It uses vector instructions where it can.
    STABLE_SORT = 35  # It is a radix sort for up to 16 bits, and otherwise Timsort.
    STABLE_ARGSORT = 38


def sort_symbol(function: SortFunction, dtype: np.dtype[Any]) -> str:
    """Return the name under which the function for a dtype is linked."""
    return symbol(f"{function.name.lower()}_{dtype.kind}{dtype.itemsize}")


@cache
def sort_addresses() -> dict[str, int]:
    """Return the address of each function that this NumPy has, by its symbol."""
    pointers = ctypes.POINTER(ctypes.c_void_p)
    open_capsule = ctypes.PYFUNCTYPE(pointers, ctypes.py_object, ctypes.c_char_p)
    table = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(
        _multiarray_umath._ARRAY_API, None
    )
    functions_of = ctypes.PYFUNCTYPE(pointers, ctypes.py_object)(table[_GET_ARRFUNCS])
    return {
        sort_symbol(function, dtype): address
        for dtype in map(np.dtype, _CODES)
        for function in SortFunction
        if (address := functions_of(dtype)[function])
    }

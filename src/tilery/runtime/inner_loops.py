"""Gives loaded code the addresses of the ufuncs' loops that it calls, and raises their errors."""

from __future__ import annotations

import ctypes
from typing import NoReturn, SupportsInt

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from tilery.abi.inner_loops import InnerLoop
from tilery.abi.native.writer import RecordWriter
from tilery.errors import InternalError
from tilery.runtime.linker import numpy_table, python_api
from tilery.runtime.native.inner_loops import LoopSite

_GETFPERR = 28  # This is the position of `PyUFunc_getfperr` in NumPy's table.


def write_loop_site(writer: RecordWriter, loop: InnerLoop) -> int:
    """Return the address of a new `LoopSite`."""
    if not (addresses := loop.addresses()):  # The cache's key covers which loops there are.
        raise InternalError(f"{loop} has gone since it was compiled")
    writer.object(loop.ufunc)
    return writer.record(
        LoopSite,
        loop_function=addresses[0],
        loop_data=addresses[1],
        operand_count=len(loop.dtypes),
        take_flags=numpy_table(_multiarray_umath._UFUNC_API)[_GETFPERR],
    )


def raise_from_loop(address: SupportsInt) -> NoReturn:
    """Raise the exception at an address, and drop the reference that the loop has left."""
    error = ctypes.cast(int(address), ctypes.py_object).value
    python_api("Py_DecRef", None, ctypes.py_object)(error)
    raise error

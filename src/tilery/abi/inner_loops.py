"""Names the inner loops of ufuncs, which are C functions that need no GIL, and finds them."""

from __future__ import annotations

import ctypes
import importlib
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

_POINTER = ctypes.c_void_p
_READWRITE, _WRITEONLY = 0x10000, 0x40000  # These are flags of an operand.


class UfuncFields(ctypes.Structure):
    """The fields of a `PyUFuncObject`, whose places are fixed from NumPy 2.1 on."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(_POINTER)),
        ("data", ctypes.POINTER(_POINTER)),
        ("ntypes", ctypes.c_int),
        ("before_obj", _POINTER * 4),
        ("obj", _POINTER),  # The ufunc owns a reference to this.
        ("before_flags", _POINTER * 10),
        ("op_flags", ctypes.POINTER(ctypes.c_uint32)),
        ("after_flags", _POINTER * 6),
        ("process_core_dims_func", _POINTER),
    )


@dataclass(frozen=True)
class InnerLoop:
    """One loop of a ufunc. It holds no address, and so means the same in another process."""

    source: np.ufunc | tuple[str, str]  # One of NumPy's own is known by its module and its name.
    types: str  # This is an item of the ufunc's `types`, such as `dd->d`.

    @property
    def ufunc(self) -> np.ufunc | None:
        return self.source if isinstance(self.source, np.ufunc) else named_ufunc(*self.source)

    @property
    def dtypes(self) -> list[np.dtype[Any]]:
        """The dtypes of the operands, and then of the results."""
        return [np.dtype(code) for code in self.types.replace("->", "")]

    def addresses(self) -> tuple[int, int] | None:
        """Return the loop's function and its last argument, or None if there is no such loop."""
        if (ufunc := self.ufunc) is None or self.types not in ufunc.types:
            return None
        fields, position = UfuncFields.from_address(id(ufunc)), ufunc.types.index(self.types)
        if not (fields.functions and fields.functions[position]):
            return None
        return fields.functions[position], (fields.data[position] or 0) if fields.data else 0


def named_ufunc(module: str, name: str) -> np.ufunc | None:
    """Return a ufunc of one of NumPy's modules, or None if this version lacks it."""
    try:
        found = getattr(importlib.import_module(module), name, None)
    except ImportError:
        return None
    return found if isinstance(found, np.ufunc) else None


def needs_only_its_loops(ufunc: np.ufunc) -> bool:
    """Return whether the ufunc writes to no operand, and has no test of its own for shapes."""
    fields = UfuncFields.from_address(id(ufunc))
    flags = fields.op_flags[: ufunc.nargs] if fields.op_flags else []
    is_updated = any(x & (_READWRITE | _WRITEONLY * (n < ufunc.nin)) for n, x in enumerate(flags))
    return not (is_updated or fields.process_core_dims_func)


def describe_ufunc(ufunc: np.ufunc) -> tuple[object, ...]:
    """Return all that code which calls the ufunc's loops assumes of it."""
    loops = [types for types in ufunc.types if InnerLoop(ufunc, types).addresses()]
    traits = needs_only_its_loops(ufunc), is_special_function(ufunc)
    return ufunc.__name__, ufunc.signature, ufunc.types, loops, traits


def is_numpys(ufunc: np.ufunc) -> bool:
    """Return whether it is one of NumPy's public ufuncs."""
    return vars(np).get(ufunc.__name__) is ufunc


def is_special_function(ufunc: np.ufunc) -> bool:
    """Return whether it is one of SciPy's, whose loops may run on several threads at once."""
    return getattr(sys.modules.get("scipy.special._ufuncs"), ufunc.__name__, None) is ufunc


def special_errors_are_ignored() -> bool:
    """Return whether `scipy.special.errstate` asks for no more than it does on a new thread."""
    modes = sys.modules["scipy.special._ufuncs"].geterr()
    return modes.pop("memory", "raise") == "raise" and set(modes.values()) == {"ignore"}

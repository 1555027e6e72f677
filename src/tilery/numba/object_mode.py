"""Runs the block of a `with objmode`, and gives what it assigns the types that are declared."""

from __future__ import annotations

import marshal
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np

from tilery.numba.core import types
from tilery.numba.np.numpy_support import as_dtype

_READ_AS: dict[str, Any] = {"b": bool, "f": float, "c": complex}


class objmode:
    """`with objmode(name=type):` runs its block in Python, and declares what that assigns."""

    def __init__(self, **declared: object) -> None:
        self.declared = declared

    def __enter__(self) -> None:
        pass

    def __exit__(self, *details: object) -> None:
        pass


@dataclass(frozen=True)
class Block:
    """It takes the variables that the block reads, and returns those that are used afterwards."""

    home: FunctionType  # The block sees this function's globals and cells.
    code: bytes  # It is marshalled, for the disk cache.
    outputs: tuple[tuple[str, types.Type], ...]

    @cached_property
    def _function(self) -> FunctionType:
        code, home = marshal.loads(self.code), self.home
        cells = dict(zip(home.__code__.co_freevars, home.__closure__ or (), strict=True))
        closure = tuple(cells[name] for name in code.co_freevars)
        return FunctionType(code, home.__globals__, closure=closure)

    def __call__(self, *inputs: object) -> tuple[object, ...]:
        values = self._function(*map(_boxed, inputs))
        return tuple(_unboxed(*output, x) for output, x in zip(self.outputs, values, strict=True))


def _boxed(value: Any) -> object:
    """Return a value as Numba gives it to Python, which is without NumPy's numbers."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_boxed, value))
    is_number = isinstance(value, np.generic) and value.dtype.kind in "biufc"
    return value.item() if is_number else value


def _unboxed(name: str, type_: Any, value: Any) -> object:
    """Return a value as numbers, arrays and tuples, which compiled code can take over."""
    match type_:
        case types.Number() | types.Boolean():
            dtype = as_dtype(type_)
            if dtype.kind in _READ_AS and not isinstance(value, str | bytes):
                return dtype.type(_READ_AS[dtype.kind](value))
            if dtype.kind in "iu":
                return np.uint64(int(value) % (1 << 64)).astype(dtype)
        case types.Array() if isinstance(value, np.ndarray):
            if (value.dtype, value.ndim) == (as_dtype(type_.dtype), type_.ndim):
                return np.asarray(value)
        case types.BaseTuple() if isinstance(value, tuple) and len(value) == len(type_):
            return tuple(_unboxed(name, *pair) for pair in zip(type_, value, strict=True))
        case types.List() if isinstance(value, list):
            return np.array([_unboxed(name, type_.dtype, x) for x in value], as_dtype(type_.dtype))
        case types.UnicodeType() if isinstance(value, str):
            return np.fromiter(map(ord, value), np.int64, len(value))
        case types.NoneType() if value is None:
            return None
    is_array = isinstance(value, np.ndarray)
    found = f"array({value.dtype}, {value.ndim}d)" if is_array else type(value).__name__
    raise TypeError(f"objmode declares '{name}' as {type_}, but its type is {found}")

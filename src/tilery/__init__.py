"""Compiles numerical Python to tiled, vectorised, threaded code that gives Python's own bits."""

import importlib
import sys
from typing import Any

from tilery import declared as types
from tilery.declared import (
    boolean,
    complex64,
    complex128,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    intp,
    uint8,
    uint16,
    uint32,
    uint64,
    uintp,
    void,
)
from tilery.decorators import jit, njit
from tilery.errors import CompileError, DeviceError, FallbackWarning, UnsupportedValueError
from tilery.ranges import prange
from tilery.runtime.threads import get_num_threads, set_num_threads
from tilery.ufuncs import guvectorize, vectorize

__version__ = "0.1.0"

__all__ = [
    "CompileError",
    "DeviceError",
    "FallbackWarning",
    "UnsupportedValueError",
    "boolean",
    "complex64",
    "complex128",
    "float32",
    "float64",
    "get_num_threads",
    "guvectorize",
    "int8",
    "int16",
    "int32",
    "int64",
    "intp",
    "jit",
    "njit",
    "prange",
    "set_num_threads",
    "types",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "uintp",
    "vectorize",
    "void",
]

sys.modules["tilery.types"] = types  # for `from tilery.types import ...`


def __getattr__(name: str) -> Any:
    """The other spellings of types, such as `f8`; and the parts that are slow to import."""
    if name in ("dask", "reduce"):
        return importlib.import_module(f"tilery.{name}")
    if name in ("check", "MismatchError"):
        return getattr(importlib.import_module("tilery.checking.check"), name)
    if name in ("to_device", "DeviceArray"):
        return getattr(importlib.import_module("tilery.device.array"), name)
    if name not in types.NAMED:
        raise AttributeError(f"module 'tilery' has no attribute {name!r}")
    return types.NAMED[name]

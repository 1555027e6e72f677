"""Compiles numerical Python to tiled, vectorised, threaded code that gives Python's own bits."""

import importlib
from typing import TYPE_CHECKING, Any

from tilery import types
from tilery.api.decorators import jit, njit
from tilery.errors import CompileError, DeviceError, FallbackWarning, UnsupportedValueError
from tilery.runtime.pool_control import register_with_threadpoolctl
from tilery.runtime.prange import prange
from tilery.runtime.threads import get_num_threads, set_num_threads
from tilery.types import (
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

if TYPE_CHECKING:
    from tilery.api.ufuncs import guvectorize, vectorize

__version__ = "0.1.0"

register_with_threadpoolctl()  # A limit may be set before any function is decorated.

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


def __getattr__(name: str) -> Any:
    """Return another spelling of a type, such as `f8`, or a part that is slow to import."""
    if name in ("dask", "reduce"):
        return importlib.import_module(f"tilery.{name}")
    if name in ("vectorize", "guvectorize"):
        return getattr(importlib.import_module("tilery.api.ufuncs"), name)
    if name in ("check", "MismatchError"):
        return getattr(importlib.import_module("tilery.tools.checking.check"), name)
    if name in ("to_device", "DeviceArray"):
        return getattr(importlib.import_module("tilery.runtime.device.array"), name)
    if name not in types.NAMED:
        raise AttributeError(f"module 'tilery' has no attribute {name!r}")
    return types.NAMED[name]

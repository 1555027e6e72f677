"""Lets Python call the native half of the GPU run time."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from tilery.abi.native.writer import fields_of
from tilery.runtime.device.native.records import DeviceRuntime, device_runtime
from tilery.runtime.library import Library
from tilery.targets.gpu import device_library

library: Callable[[], Library] = cache(device_library)


@cache
def native(routine: Callable[..., object], *, gives_object: bool = False) -> Callable[..., Any]:
    """Return a routine as a function of words. It keeps the GIL, and raises any Python error."""
    params = [ctypes.c_int64] * routine.__code__.co_argcount
    result = ctypes.py_object if gives_object else ctypes.c_int64
    return ctypes.PYFUNCTYPE(result, *params)(library().address(routine))


@cache
def blocking(routine: Callable[..., object]) -> Callable[..., int]:
    """Return a routine that may wait for a driver, as a function that releases the GIL."""
    params = [ctypes.c_int64] * routine.__code__.co_argcount
    return ctypes.CFUNCTYPE(ctypes.c_int64, *params)(library().address(routine))


@cache
def runtime() -> Any:
    """Return the fields of the `DeviceRuntime`. The first call loads the native code."""
    return fields_of(DeviceRuntime).from_address(native(device_runtime)())


def kept(value: object) -> int:
    """Return the address of an object, which from now on is never freed."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return id(value)


def object_at(address: int) -> Any:
    return ctypes.cast(address, ctypes.py_object).value

"""Finds C functions by their names. Compiled code asks at each call, so the answers are kept."""

from __future__ import annotations

import ctypes
from functools import cache
from importlib import import_module

import numpy as np
from llvmlite import binding

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def symbol_address(name: str) -> np.uintp:
    """Return the address at which LLVM would link a name. Raise LookupError if there is none."""
    if address := binding.address_of_symbol(name):
        return np.uintp(address)
    if not (function := getattr(ctypes.CDLL(None), name, None)):
        raise LookupError(f"no loaded library defines '{name}'")
    return np.uintp(ctypes.cast(function, ctypes.c_void_p).value or 0)


@cache
def cython_address(module: str, name: str) -> np.uintp:
    """Return the address of a function that a Cython module exports, or raise ValueError."""
    if not (capsule := import_module(module).__pyx_capi__.get(name)):
        raise ValueError(f"No function '{name}' found in __pyx_capi__ of '{module}'")
    return np.uintp(_open_capsule(capsule, _capsule_name(capsule)))

"""Numba's `jit`, `njit` and `jit_module`."""

from __future__ import annotations

import sys
import warnings
from types import FunctionType
from typing import Any

from tilery.abi.decorated import Decorated
from tilery.numba.core import config
from tilery.numba.core.options import options_of
from tilery.numba.core.rebound_globals import GlobalsWatch
from tilery.numba.core.registry import CPUDispatcher
from tilery.numba.core.sigutils import is_signature, read_signatures


def jit(signature_or_function: object = None, **options: Any) -> Any:
    """Compile a function with Numba's rules, on its first call with each kind of arguments.

    With signatures, it takes only the calls that convert to one of them.
    """
    first = signature_or_function
    has_signatures = isinstance(first, list) or is_signature(first)
    signatures = read_signatures(first) if has_signatures else None
    options_of(options)  # A mistake is reported at the decorator's own line.

    def decorate(function: object) -> Any:
        if isinstance(function, Decorated):
            function = function.py_func
        if not isinstance(function, FunctionType):
            raise TypeError(f"The decorated object is not a function (got type {type(function)}).")
        if config.DISABLE_JIT:
            return function
        watch = GlobalsWatch.of(function) if signatures else None
        return CPUDispatcher(function, options, signatures, watch)

    return decorate if first is None or has_signatures else decorate(first)


def njit(signature_or_function: object = None, **options: Any) -> Any:
    """Do as `jit`, which never leaves code to the interpreter either, unless by `forceobj=True`."""
    if options.pop("forceobj", False):
        warnings.warn("forceobj is set for njit and is ignored", RuntimeWarning, stacklevel=2)
    return jit(signature_or_function, **options | {"nopython": True})


def jit_module(**options: Any) -> None:
    """Apply `jit` to each function that the calling module has defined so far."""
    namespace = sys._getframe(1).f_globals
    for name, value in list(namespace.items()):
        if isinstance(value, FunctionType) and value.__globals__ is namespace:
            namespace[name] = jit(value, **options)

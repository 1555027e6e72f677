"""Lists the ways to run a plain Python function."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType

import numpy as np

import tilery
from benchmarks.compilers import clang, pythran


@dataclass(frozen=True)
class Resident:
    """Runs on a device. Sending its arguments and fetching its results is not timed."""

    run: Callable
    send: Callable
    fetch: Callable = np.asarray

    def __call__(self, *args: object) -> object:
        return self.run(*args)


def _with_helpers(function: FunctionType, wrap: Callable, **replaced: object) -> Callable:
    """Return the function in a copy of its globals, with each function of its module wrapped."""
    scope = function.__globals__ | replaced
    for name, value in function.__globals__.items():
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            scope[name] = wrap(FunctionType(value.__code__, scope, name, value.__defaults__))
    return scope[function.__name__]


def _numba(function: FunctionType, **options: bool) -> Callable:
    import numba

    warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
    return _with_helpers(function, numba.njit(**options))


def _cupy(function: FunctionType) -> Resident:
    import cupy

    ported = _with_helpers(function, lambda helper: helper, np=cupy)

    def finished(value: object) -> object:
        cupy.cuda.Device().synchronize()
        return value

    return Resident(
        lambda *args: finished(ported(*args)), lambda x: finished(cupy.asarray(x)), cupy.asnumpy
    )


def _vulkan(function: FunctionType) -> Resident:
    return Resident(tilery.njit(function, cache=False, target="vulkan"), tilery.to_device)


ENGINES: dict[str, Callable[[FunctionType], Callable]] = {
    "tilery": lambda function: tilery.njit(function, cache=False),
    "tilery-fast": lambda function: tilery.njit(function, cache=False, fastmath=True),
    "tilery-debug": lambda function: tilery.njit(function, cache=False, debug=True),
    "vulkan": _vulkan,
    "cupy": _cupy,
    "numba": _numba,
    "numba-fast": lambda function: _numba(function, fastmath=True, parallel=True),
    "clang": lambda function: clang(function, polly=False),
    "polly": lambda function: clang(function, polly=True),
    "pythran": pythran,
    "numpy": lambda function: function,
}

"""Lists the ways to run a plain Python function."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from types import FunctionType

import numpy as np

import tilery
from benchmarks.compilers import clang, pythran
from tilery.runtime.device.connection import exclusive
from tilery.targets import named_target


@dataclass(frozen=True)
class Resident:
    """Runs on a device. Sending its arguments and fetching its results is not timed."""

    run: Callable
    send: Callable
    fetch: Callable = np.asarray
    writes: bool = (
        True  # If not, it returns the arguments that it would change, ahead of any result.
    )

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
    wait = cupy.cuda.runtime.deviceSynchronize
    return Resident(_then(ported, wait), _then(cupy.asarray, wait), cupy.asnumpy)


def _jax(function: FunctionType) -> Resident:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Others need memory too.
    import jax

    from benchmarks.jax_ports import PORTS

    jax.config.update("jax_enable_x64", True)
    ported = PORTS.get(function.__name__) or _with_helpers(function, lambda f: f, np=jax.numpy)

    @cache
    def compiled(static: tuple[int, ...]) -> Callable:
        return jax.jit(ported, static_argnums=static)

    def run(*args: object) -> object:
        counts = tuple(n for n, arg in enumerate(args) if type(arg) is int)
        return jax.block_until_ready(compiled(counts)(*args))

    return Resident(run, lambda x: jax.device_put(x).block_until_ready(), writes=False)


def _on_gpu(function: FunctionType, target: str, **options: bool) -> Resident:
    def wait() -> None:
        with exclusive(named_target(target)) as device:
            device.queue.finish()

    kernel = tilery.njit(function, cache=False, target=target, **options)
    return Resident(_then(kernel, wait), lambda x: tilery.to_device(x, target))


def _on_cupys_arrays(function: FunctionType) -> Resident:
    import cupy

    kernel = tilery.njit(function, cache=False, target="cuda")
    return replace(_cupy(function), run=_then(kernel, cupy.cuda.runtime.deviceSynchronize))


def _then(function: Callable, wait: Callable) -> Callable:
    """Return a function that also waits for the device, to which it may only have sent work."""

    def call(*args: object) -> object:
        result = function(*args)
        wait()
        return result

    return call


ENGINES: dict[str, Callable[[FunctionType], Callable]] = {
    "tilery": lambda function: tilery.njit(function, cache=False),
    "tilery-fast": lambda function: tilery.njit(function, cache=False, fastmath=True),
    "tilery-debug": lambda function: tilery.njit(function, cache=False, debug=True),
    "cuda": partial(_on_gpu, target="cuda"),
    "cuda-fast": partial(_on_gpu, target="cuda", fastmath=True),
    "cuda-on-cupy": _on_cupys_arrays,
    "vulkan": partial(_on_gpu, target="vulkan"),
    "vulkan-fast": partial(_on_gpu, target="vulkan", fastmath=True),
    "cupy": _cupy,
    "jax": _jax,
    "numba": _numba,
    "numba-fast": lambda function: _numba(function, fastmath=True, parallel=True),
    "clang": lambda function: clang(function, polly=False),
    "polly": lambda function: clang(function, polly=True),
    "pythran": pythran,
    "numpy": lambda function: function,
}

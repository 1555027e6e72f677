"""`njit` and `jit`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, overload

from tilery.cpu import selected_cpu
from tilery.kernel import Kernel
from tilery.options import Options


@overload
def njit(
    function: Callable[..., Any],
    /,
    *,
    fastmath: bool = ...,
    parallel: bool = ...,
    cache: bool = ...,
) -> Kernel: ...
@overload
def njit(
    *, fastmath: bool = ..., parallel: bool = ..., cache: bool = ...
) -> Callable[[Callable[..., Any]], Kernel]: ...
def njit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    fastmath: bool = False,
    parallel: bool = True,
    cache: bool = True,
) -> Kernel | Callable[[Callable[..., Any]], Kernel]:
    """Compile a function to native code, on its first call with each kind of arguments.

    `fastmath` allows fused multiply-adds and reassociation. `parallel=False` keeps to one thread.
    `cache=False` neither reads nor writes the disk cache.
    """
    if function is None:
        return partial(njit, fastmath=fastmath, parallel=parallel, cache=cache)
    if isinstance(function, Kernel):
        function = function.py_func
    if not isinstance(function, FunctionType):
        raise TypeError(f"njit takes a function written in Python, not {function!r}")
    return Kernel(
        function, Options(selected_cpu(), bool(fastmath), bool(parallel)), cache=bool(cache)
    )


jit = njit

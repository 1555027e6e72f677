"""Numba's `vectorize` and `guvectorize`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tilery.numba.core.rebound_globals import GlobalsWatch
from tilery.numba.core.sigutils import is_signature
from tilery.numba.np.ufunc.dufunc import DUFunc
from tilery.numba.np.ufunc.gufunc import GUFunc
from tilery.numba.np.ufunc.ufunc_base import UfuncBase


def vectorize(ftylist_or_function: Any = (), **options: Any) -> Any:
    """Make a function of numbers apply to each element of arrays.

    Without signatures, each call that fits none of the loops so far adds one.
    """
    own = {name: options.pop(name) for name in ("identity", "cache") if name in options}
    make: Any = partial(DUFunc, targetoptions=options, **own)
    is_function = callable(ftylist_or_function) and not is_signature(ftylist_or_function)
    return make(ftylist_or_function) if is_function else _decorator(make, ftylist_or_function)


def guvectorize(*args: Any, **options: Any) -> Any:
    """Make a function apply to each row or block: `guvectorize([signatures,] layout)`."""
    if len(args) not in (1, 2):
        raise TypeError("guvectorize() takes one or two positional arguments")
    *signatures, layout = args
    options.setdefault("is_dynamic", not signatures)
    names = "identity", "cache", "is_dynamic", "writable_args"
    own = {name: options.pop(name) for name in names if name in options}
    make = partial(GUFunc, signature=layout, targetoptions=options, **own)
    return _decorator(make, next(iter(signatures), ()))


def _decorator(make: Callable[[Any], UfuncBase], given: Any) -> Callable[[Any], UfuncBase]:
    is_one = is_signature(given) and not isinstance(given, tuple)
    signatures = [given] if is_one else list(given or ())

    def decorate(function: Any) -> UfuncBase:
        ufunc = make(function)
        for signature in signatures:
            ufunc.add(signature)
        if signatures:
            ufunc.disable_compile()
            ufunc.globals_watch = GlobalsWatch.of(ufunc.py_func)
        return ufunc

    return decorate

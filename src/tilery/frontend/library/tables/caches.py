"""`functools.cache` and `functools.lru_cache`, of functions that compiled code defines."""

from __future__ import annotations

import functools
from collections import OrderedDict
from typing import Any

from tilery.frontend.core.registry import kernel_for
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.tables.dicts import Dict
from tilery.frontend.objects.models import models

_DEFAULT_SIZE = 128


@models(type(functools.cache(abs)), constructs=False)
class _Cached:
    def __init__(self, function: Any, maxsize: Any) -> None:
        self.function, self.maxsize = function, maxsize
        self.results: Any = Dict() if maxsize is None else OrderedDict()

    def __call__(self, *args: Any) -> Any:
        # So CPython caches f(1) apart from f(1.0), but not f(1, 2) from f(1.0, 2).
        key = args[0] if len(args) == 1 and type(args[0]) in (int, str) else args
        if key in self.results:
            if self.maxsize is not None:
                self.results.move_to_end(key)
            return self.results[key]
        result = self.function(*args)
        if self.maxsize is None:
            self.results[key] = result
        elif key not in self.results:
            self.results[key] = result
            if len(self.results) > self.maxsize:
                self.results.popitem(last=False)
        return result

    def cache_clear(self) -> None:
        self.results.clear()


@kernel_for(functools.cache)
def _cache(user_function: Any, /) -> Any:
    return _Cached(user_function, None)


@kernel_for(functools.lru_cache)
def _lru_cache(maxsize: Any = _DEFAULT_SIZE, typed: bool = False) -> Any:
    if typed:
        unsupported("lru_cache(typed=True)")
    if callable(maxsize):
        return _Cached(maxsize, _DEFAULT_SIZE)
    if not (maxsize is None or isinstance(maxsize, int)):
        raise TypeError("Expected first argument to be an integer, a callable, or None")
    return lambda function: _Cached(function, maxsize)

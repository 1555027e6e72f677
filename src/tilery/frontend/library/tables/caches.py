"""`functools.cache` and `functools.lru_cache`.

A function that Python has wrapped shares its dict of results with compiled code, as a global would.
"""

from __future__ import annotations

import functools
from collections import OrderedDict
from enum import Enum
from typing import Any

from tilery.abi import function_caches
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.registry import call, kernel_for, name_of
from tilery.frontend.core.values import Value, constant
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.tables.dicts import Dict
from tilery.frontend.objects.models import models

_DEFAULT_SIZE = 128


class _Lookup(Enum):
    MISS = 0


def _key_of(args: tuple[Any, ...]) -> Any:
    # So CPython caches f(1) apart from f(1.0), but not f(1, 2) from f(1.0, 2).
    return args[0] if len(args) == 1 and type(args[0]) in (int, str) else args


def call_cached(
    b: Builder, wrapper: Any, args: tuple[Value, ...], named: dict[str, Value]
) -> Value:
    """Call a function that was given its cache outside compiled code."""
    name = name_of(wrapper)
    if named or query(b, function_caches.is_unbounded, wrapper) != constant(True):
        b.refuse(
            f"{name}() has an `lru_cache`, and cannot be compiled in this form",
            "Use `functools.cache` or `maxsize=None`, and pass the arguments by position.",
        )
    finders = function_caches.function_of, function_caches.results_of, function_caches.counts_of
    parts = [query(b, find, wrapper, name=f"{find.__name__}({name})") for find in finders]
    return call(b, _look_up, *parts, *args)


def _look_up(function: Any, results: Any, counts: Any, *args: Any) -> Any:
    key = _key_of(args)
    found = results.get(key, _Lookup.MISS)
    if not isinstance(found, _Lookup):
        counts[0] += 1
        return found
    counts[1] += 1
    result = results[key] = function(*args)
    return result


@models(function_caches.CACHED, constructs=False)
class _Cached:
    def __init__(self, function: Any, maxsize: Any) -> None:
        self.function, self.maxsize = function, maxsize
        self.results: Any = Dict() if maxsize is None else OrderedDict()

    def __call__(self, *args: Any) -> Any:
        key = _key_of(args)
        found = self.results.get(key, _Lookup.MISS)
        if not isinstance(found, _Lookup):
            if self.maxsize is not None:
                self.results.move_to_end(key)
            return found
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

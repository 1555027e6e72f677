"""Finds the parts of a function that `functools.cache` has wrapped, which it keeps private."""

from __future__ import annotations

import ctypes
import functools
import gc
from typing import Any

import numpy as np

CACHED = type(functools.cache(abs))


def is_unbounded(wrapper: Any) -> bool:
    """Return whether its results are in a plain dict, under the arguments alone."""
    return wrapper.cache_info().maxsize is None and not wrapper.cache_parameters()["typed"]


def function_of(wrapper: Any) -> Any:
    return gc.get_referents(wrapper)[_layout()[0]]


def results_of(wrapper: Any) -> Any:
    return gc.get_referents(wrapper)[_layout()[1]]


def counts_of(wrapper: Any) -> Any:
    """Return a view of the numbers of hits and misses."""
    hits, misses = _layout()[2:]
    return _words(wrapper)[hits :: misses - hits][:2]


def _words(wrapper: Any) -> Any:
    memory: Any = (ctypes.c_char * CACHED.__basicsize__).from_address(id(wrapper))
    memory.wrapper = wrapper  # The view keeps it alive.
    return np.frombuffer(memory, np.intp)


@functools.cache
def _layout() -> tuple[int, int, int, int]:
    """Return the places of the function and the dict among the referents, and the counts' words."""
    probe, hits, misses = functools.cache(abs), 23, 19
    for key in (*range(misses), *[0] * hits):
        probe(key)
    held, words = gc.get_referents(probe), _words(probe).tolist()
    results = {key: key for key in range(misses)}
    return held.index(abs), held.index(results), words.index(hits), words.index(misses)

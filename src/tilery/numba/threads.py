"""The names by which Numba's programs ask for threads."""

from __future__ import annotations

import operator
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import SupportsIndex

import numpy as np

from tilery.numba.core import config
from tilery.runtime.threads import get_num_threads, set_num_threads

__all__ = [
    "get_num_threads",
    "get_parallel_chunksize",
    "get_thread_id",
    "parallel_chunksize",
    "pndindex",
    "prange",
    "set_num_threads",
    "set_parallel_chunksize",
    "threading_layer",
]

_chunks = threading.local()


def prange(*bounds: SupportsIndex) -> range:
    """Return `range(*bounds)`. Under `parallel=True`, its loop runs on threads, on trust."""
    return range(*bounds)


def pndindex(*shape: int) -> Iterator[tuple[int, ...]]:
    return np.ndindex(*shape)


def threading_layer() -> str:
    """Return the layer that was asked for, or else the one whose guarantees Tilery's pool gives."""
    return config.THREADING_LAYER if config.THREADING_LAYER in ("omp", "workqueue") else "tbb"


def get_thread_id() -> int:
    """Return the number of the thread that runs this iteration of a `prange`, or else 0."""
    return 0


def get_parallel_chunksize() -> int:
    return int(getattr(_chunks, "size", 0))


def set_parallel_chunksize(n: int) -> int:
    """Return the earlier size. None changes a schedule: idle threads always take the next piece."""
    if operator.index(n) < 0:
        raise ValueError("chunksize must be greater than or equal to zero")
    earlier, _chunks.size = get_parallel_chunksize(), operator.index(n)
    return earlier


@contextmanager
def parallel_chunksize(n: int) -> Iterator[None]:
    earlier = set_parallel_chunksize(n)
    try:
        yield
    finally:
        set_parallel_chunksize(earlier)

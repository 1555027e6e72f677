"""Decides how many threads kernels use."""

from __future__ import annotations

import ctypes
import operator
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tilery.runtime.cores import usable_cores
from tilery.runtime.linker import python_api
from tilery.runtime.native.pool import MAX_THREADS

_POINTER = ctypes.c_void_p


class Limits:
    """Holds the process's limit on threads, and each thread's own. Each call reads both."""

    def __init__(self) -> None:
        self.most = default_thread_count()
        self._process = ctypes.c_int64(self.most)
        self.process_address = ctypes.addressof(self._process)
        self.key: int = python_api("PyThread_tss_alloc", _POINTER)()
        python_api("PyThread_tss_create", ctypes.c_int, _POINTER)(self.key)
        self._get = python_api("PyThread_tss_get", ctypes.c_int64, _POINTER)
        self._set = python_api("PyThread_tss_set", ctypes.c_int, _POINTER, ctypes.c_int64)

    @property
    def process(self) -> int:
        return self._process.value

    @process.setter
    def process(self, count: int) -> None:
        self._process.value = min(max(count, 1), MAX_THREADS)

    @property
    def this_thread(self) -> int:
        """0 is none."""
        return int(self._get(self.key))

    @this_thread.setter
    def this_thread(self, count: int) -> None:
        """Return this thread's limit, or 0 if it has none."""
        self._set(self.key, count)


_only: dict[None, Limits] = {}


def limits() -> Limits:
    # This is atomic, unlike functools.cache.
    return _only.get(None) or _only.setdefault(None, Limits())


def get_num_threads() -> int:
    """Return how many threads the kernels that this thread calls may use."""
    return min(limits().this_thread or MAX_THREADS, limits().process)


def set_num_threads(n: int) -> None:
    """Limit the kernels that this thread calls from now on. Other threads are not affected."""
    if not 1 <= operator.index(n) <= limits().most:
        raise ValueError(
            f"the number of threads must be from 1 to {limits().most}, not {n}; "
            "set TILERY_NUM_THREADS to allow more"
        )
    limits().this_thread = operator.index(n)


@contextmanager
def one_thread() -> Iterator[None]:
    before, limits().this_thread = limits().this_thread, 1
    try:
        yield
    finally:
        limits().this_thread = before


def default_thread_count() -> int:
    """Return TILERY_NUM_THREADS, or else this process's share of the machine."""
    text = os.environ.get("TILERY_NUM_THREADS", "").strip()
    if not text:
        return min(usable_cores(), _share_of_a_worker() or MAX_THREADS)
    if not (count := _count(text)):
        raise ValueError(
            f"TILERY_NUM_THREADS={text!r} is not a whole number from 1 to {MAX_THREADS}; "
            "unset it to use every core"
        )
    return count


def _share_of_a_worker() -> int:
    """Return the share that Dask or joblib gave this worker in OMP_NUM_THREADS, or 0."""
    multiprocessing = sys.modules.get("multiprocessing")
    is_worker = multiprocessing and multiprocessing.current_process().name != "MainProcess"
    return _count(os.environ.get("OMP_NUM_THREADS", "").strip()) if is_worker else 0


def _count(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 10 and int(text) <= MAX_THREADS else 0

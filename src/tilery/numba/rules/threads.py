"""`prange`, and the functions of `numba.threads` that a kernel may call."""

from __future__ import annotations

import operator
from dataclasses import dataclass, fields, replace

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Body, Indexed
from tilery.frontend.core.registry import call, call_next, implements
from tilery.frontend.core.values import NONE, Range, Value, constant, integer
from tilery.frontend.library.arrays.delegation import Example, call_python
from tilery.frontend.objects.exceptions import Deferred, run_in_python
from tilery.frontend.objects.models import family_of
from tilery.frontend.objects.struct_construction import new_struct
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import NO_EFFECTS
from tilery.numba import threads
from tilery.numba.rules.table import RULES


@dataclass(frozen=True)
class _ParallelRange(Range):
    precedence = Range.precedence + 1


@dataclass(frozen=True)
class _ParallelLoop(Indexed):
    """Its body has NumPy's model of errors, and so do the helpers that inherit theirs."""

    def run(self, b: Builder, body: Body, name: str) -> None:
        outer, b.mode = b.mode, b.mode._replace(numpy_errors=True)
        try:
            super().run(b, body, name)
        finally:
            b.mode = outer


@implements(threads.prange, unions=True)
def _prange(b: Builder, *bounds: Value) -> Value:
    numbers = call(b, range, *bounds)
    assert isinstance(numbers, Range)
    return _ParallelRange(numbers.items) if b.mode.trusts_prange else numbers


@implements(iter, on=_ParallelRange)
def _iterate(b: Builder, numbers: _ParallelRange, /) -> Value:
    plain = call_next(b, iter, _ParallelRange, numbers)
    assert isinstance(plain, Indexed)
    loop = _ParallelLoop(**{x.name: getattr(plain, x.name) for x in fields(plain)})
    return replace(loop, assume_independent=True, is_trusted=True)


implements(threads.pndindex, unions=True)(lambda b, *shape: call(b, np.ndindex, *shape))


@implements(threads.get_thread_id)
def _thread_id(b: Builder) -> Value:
    # Like a draw, it keeps its loop on one thread unless the user has asked for more.
    number, effects = b.fresh("thread"), NO_EFFECTS._replace(draws=True)
    b.emit(intrinsic(Intrinsic.THREAD_NUMBER, result=number, effects=effects))
    return integer(number)


@implements(threads.get_parallel_chunksize)
def _get_chunk_size(b: Builder) -> Value:
    return call_python(b, threads.get_parallel_chunksize, [], {}, [Example(0)], "a chunk size")


@implements(threads.set_parallel_chunksize)
def _set_chunk_size(b: Builder, n: Value) -> Value:
    size = call(b, operator.index, n)
    return call_python(b, threads.set_parallel_chunksize, [size], {}, [Example(0)], "a chunk size")


@dataclass
class _ThreadLimit:
    is_set: bool = False  # The program sets it.
    was_assumed: bool = False  # It has been taken to be what it was when the call began.


@RULES.replaces(threads.set_num_threads)
def _set_num_threads(b: Builder, n: Value) -> Value:
    """A higher limit than the call began with gives more threads only to later calls."""
    limit = b.translation.facts(_ThreadLimit)
    b.translation.is_stale |= limit.was_assumed and not limit.is_set
    limit.is_set = True
    count = call(b, operator.index, n)
    run_in_python(b, Deferred(type(None), threads.set_num_threads, (count,)))
    return NONE


@RULES.replaces(threads.get_num_threads)
def _get_num_threads(b: Builder) -> Value | None:
    limit = b.translation.facts(_ThreadLimit)
    if limit.is_set:
        return call_python(b, threads.get_num_threads, [], {}, [Example(1)], "a number of threads")
    limit.was_assumed = True
    return None


class _ChunkSize:
    _size: int
    _earlier: int

    def __enter__(self) -> None:
        self._earlier = threads.set_parallel_chunksize(self._size)

    def __exit__(self, *error: object) -> None:
        threads.set_parallel_chunksize(self._earlier)


@implements(threads.parallel_chunksize)
def _with_chunk_size(b: Builder, n: Value) -> Value:
    return new_struct(b, family_of(_ChunkSize), _size=n, _earlier=constant(0))

"""`prange`, and the functions of `numba.threads` that a kernel may call."""

from __future__ import annotations

import operator
from dataclasses import dataclass, fields, replace

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Body, Indexed
from tilery.frontend.core.registry import call, call_next, implements
from tilery.frontend.core.values import Range, Value, integer
from tilery.frontend.library.arrays.delegation import Example, call_python
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import NO_EFFECTS
from tilery.numba import threads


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

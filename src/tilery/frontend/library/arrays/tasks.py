"""Lets a library function share its work among threads, where no analysis could prove it safe.

The scheduler cannot thread a loop around a loop of tasks. So tasks stand in an operation that is
never inlined, and they write only arrays that the library has allocated.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.operations import NEVER, operation
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Scalar, Value, constant
from tilery.frontend.library.arrays.definitions import native
from tilery.frontend.objects.array import Array
from tilery.ir.expressions import Expr
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import LoopKind

STRETCH = 1 << 13
MIN_THREADED_LENGTH = 4 * STRETCH
_ELEMENTS_PER_TASK = 1 << 12
_MIN_THREADED_ELEMENTS = 1 << 14
_LANES_PER_CACHE_LINE = 16
_MIN_TASKS = 32


def in_tasks(function: Any, count: Any, is_worth_threads: Any = True) -> None:
    """Call `function(k)` for each `intp` below the count, in any order and perhaps at once."""


def free_threads() -> Any:
    """Return how many threads would share tasks here. It is 1 within a task."""


def needs_plain_nests() -> Any:
    """Return a constant: whether a GPU, a schedule or a halo may have to model the code."""


def stretch(vector: Any, start: Any, stop: Any) -> Any:
    """Return `vector[start:stop]`, for bounds that are sure to be in order and in range."""


def _lane(a: Any, number: Any) -> Any:
    """Return a vector along the last axis. They are numbered in C order."""


@native(in_tasks)
def _in_tasks(b: Builder, function: Value, count: Expr, is_worth: Value | None = None) -> None:
    fields: dict[str, Any] = {}
    if b.translation.uses_threads:
        fields = {"kind": LoopKind.PARALLEL, "threaded_if": is_worth and convert.truth(b, is_worth)}
    with b.loop(count, name="task", **fields) as task:
        call(b, function, Scalar.numpy(task))


@native(free_threads)
def _free_threads(b: Builder) -> Value:
    if not b.translation.uses_threads:
        return Scalar.numpy(expr_builders.ONE)
    count = b.fresh("threads")
    b.emit(intrinsic(Intrinsic.FREE_THREADS, result=count))
    return Scalar.numpy(count)


@native(needs_plain_nests)
def _needs_plain_nests(b: Builder) -> Value:
    return constant(b.translation.needs_plain_nests)


@native(stretch)
def _stretch(b: Builder, vector: Array, start: Expr, stop: Expr) -> Value:
    length = b.let(expr_builders.sub(stop, start))
    return vector.view([replace(vector.axes[0], extent=length)], [start])


@native(_lane)
def _emit_lane(b: Builder, a: Array, number: Expr) -> Value:
    first: list[Expr] = [expr_builders.ZERO]
    for length in reversed(a.shape[1:-1]):
        first.insert(0, b.let(expr_builders.mod(number, length)))
        number = b.let(expr_builders.floordiv(number, length))
    return a.view(a.axes[-1:], [number, *first])


def each_lane(function: Any, source: Any, target: Any, axis: Any, *rest: Any) -> None:
    """Call `function(lane, its_target, *rest)` for each lane of an array, unless it is empty."""
    if not source.size:
        return
    if source.ndim == 1:
        function(source, target, *rest)
        return
    lanes, targets = np.moveaxis(source, axis, -1), np.moveaxis(target, axis, -1)
    if needs_plain_nests():
        for at in np.ndindex(lanes.shape[:-1]):
            function(lanes[at], targets[at], *rest)
    else:
        share_lanes(function, lanes, targets, rest)


@operation(inlined_up_to=NEVER)
def share_lanes(function: Any, lanes: Any, targets: Any, rest: Any) -> None:
    count, length = np.intp(1), np.intp(lanes.shape[-1])
    for extent in lanes.shape[:-1]:
        count *= extent
    # Neighbouring columns share cache lines, so they go to the same thread.
    neighbours = min(count // _MIN_TASKS + 1, np.intp(_LANES_PER_CACHE_LINE))
    share = max(_ELEMENTS_PER_TASK // length, neighbours)

    def run(task: Any) -> None:
        for k in range(task * share, min(task * share + share, count)):
            function(_lane(lanes, k), _lane(targets, k), *rest)

    in_tasks(run, (count - 1) // share + 1, count * length >= _MIN_THREADED_ELEMENTS)


def count_stretches(length: Any) -> Any:
    """Return into how many stretches a vector is cut. Threads have no say in it."""
    return np.intp((length - 1) // STRETCH + 1)


def each_stretch(function: Any, length: Any) -> None:
    """Call `function(start, stop)` for each stretch of a vector, as `in_tasks` does."""

    def run(k: Any) -> None:
        function(k * STRETCH, min(k * STRETCH + STRETCH, np.intp(length)))

    in_tasks(run, count_stretches(length), length >= MIN_THREADED_LENGTH)

"""Calls a ufunc's own inner loop on whole arrays.

The last axes of each operand are its *core*, which the ufunc's signature names. The others are its
*stack*. They are broadcast, and the run-time library walks them.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from tilery.abi.inner_loops import InnerLoop
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.library.arrays.nests import common_order, copy
from tilery.frontend.library.arrays.shapes import broadcast_shape, equal, same
from tilery.frontend.library.scalars.inner_loops import (
    ELEMENT_WORK,
    OUTSIDE,
    effects_of,
    may_use_threads,
    obey_errstate,
)
from tilery.frontend.objects.array import Array, Order, Shape, allocate, product
from tilery.ir import build
from tilery.ir.build import TRUE
from tilery.ir.expressions import Const, Expr, Var
from tilery.ir.inner_loops import LoopArguments
from tilery.ir.statements import Call, Section, Store
from tilery.ir.types import FLOAT64, INDEX
from tilery.runtime.native.inner_loops import ON_CALLER, ON_OWN_THREADS, ON_POOL

Cores = Sequence[Sequence[str]]  # These are the names of each operand's core dimensions.

_MAX_WORK = 2.0**60
_MAX_UNTHREADED_CORE = 48 * 48  # BLAS may start its own threads for a matrix of more elements.


def _by_volume(*sizes: Expr) -> Expr:
    return reduce(build.mul, (build.const(ELEMENT_WORK, FLOAT64), *sizes))


class Traits(NamedTuple):
    """What is known of a loop, besides its signature."""

    work: Callable[..., Expr] = _by_volume  # It takes the core's sizes, as floats.
    uses_blas: bool = False
    writes_operand: bool = False  # Then the caller gives it a fresh array of the loop's dtype.
    # Given the core's sizes, it says where a loop that uses BLAS runs. By default, the pool shares
    # small cores, and BLAS's threads each of the others.
    placement: Callable[..., Expr] | None = None


class Strided(NamedTuple):
    """An operand or a result, as a loop sees it."""

    address: Expr
    shape: Shape
    strides: tuple[Expr, ...]
    sections: tuple[Section, ...]  # It lies within these.


class Stack(NamedTuple):
    shape: Shape
    order: Order


def cores_of(loop: InnerLoop) -> Cores:
    signature = (loop.ufunc and loop.ufunc.signature) or "()" * len(loop.dtypes)
    return [re.findall(r"\w+", core) for core in re.findall(r"\((.*?)\)", signature)]


def stack_of(b: Builder, operands: Sequence[Array], cores: Cores) -> Stack:
    """Return the stack that the operands broadcast to, in the order that NumPy gives a result."""
    pairs = list(zip(operands, cores, strict=False))
    if any(array.rank < len(core) for array, core in pairs):
        b.fail(ValueError, "an operand does not have enough dimensions")
    stacks = [array.axes[: array.rank - len(core)] for array, core in pairs]
    with b.paraphrasing():
        shape = broadcast_shape(b, (tuple(axis.extent for axis in axes) for axes in stacks))
    return Stack(shape, common_order(len(shape), stacks))


def core_sizes(b: Builder, operands: Sequence[Array], cores: Cores) -> dict[str, Expr]:
    """Return the size of each dimension that the operands have, and check that they agree."""
    sizes: dict[str, Expr] = {x: Const(int(x)) for core in cores for x in core if x.isdecimal()}
    for array, core in zip(operands, cores, strict=False):
        for name, size in zip(core, array.shape[array.rank - len(core) :], strict=True):
            known = sizes.setdefault(name, size)
            message = "an operand's core dimension has the size {}, where {} is needed"
            b.check(equal(b, size, known), ValueError, message, size, known)
    return sizes


def new_results(
    b: Builder, loop: InnerLoop, stack: Stack, sizes: Mapping[str, Expr], inputs: int
) -> list[Array]:
    """Allocate the results of a loop that has so many inputs."""
    results = []
    for dtype, core in list(zip(loop.dtypes, cores_of(loop), strict=True))[inputs:]:
        if not sizes.keys() >= set(core):
            b.refuse("the shape of this ufunc's result does not follow from its operands", OUTSIDE)
        shape = (*stack.shape, *(sizes[name] for name in core))
        order = (*stack.order, *range(len(stack.shape), len(shape)))
        results.append(allocate(b, dtype.newbyteorder("="), shape, order))
    return results


def on_arrays(b: Builder, loop: InnerLoop, operands: Sequence[Array]) -> list[Array]:
    """Return the results of a loop of which only the signature is known."""
    cores = cores_of(loop)
    stack = stack_of(b, operands, cores)
    results = new_results(b, loop, stack, core_sizes(b, operands, cores), len(operands))
    obey_errstate(b, run_loop(b, loop, operands, results, Traits(uses_blas=any(cores))))
    return results


def run_loop(
    b: Builder, loop: InnerLoop, operands: Sequence[Array], results: Sequence[Array], traits: Traits
) -> Expr:
    """Emit the call, and return the mask of its floating-point errors.

    The shapes have been checked. The results are fresh memory of the loop's dtypes.
    """
    pairs = zip(operands, loop.dtypes, strict=False)
    operands = [x if x.dtype == dtype else copy(b, x, dtype) for x, dtype in pairs]
    first_written = 0 if traits.writes_operand else len(operands)
    stack = results[0].view(results[0].axes[: results[0].rank - len(cores_of(loop)[len(operands)])])

    def run(given: Sequence[Array]) -> Expr:
        arrays = [
            Strided(x.address, x.shape, x.strides, (x.section(0, written=n >= first_written),))
            for n, x in enumerate((*given, *results))
        ]
        return emit_call(b, loop, arrays, stack.order, traits)

    are_aligned = b.let(expr_builders.all_of(map(is_aligned, operands)))
    if are_aligned == TRUE:
        return run(operands)
    flags = b.cell("flags", ZERO)
    with b.when(are_aligned):
        b.emit(Store(flags, (), run(operands)))
    with b.when(expr_builders.not_(are_aligned), rare=True):
        b.emit(Store(flags, (), run([x if x.is_allocated else copy(b, x) for x in operands])))
    return b.load(flags)


def is_aligned(array: Array) -> Expr:
    """Return a test that C code may read the array. LAPACK's loops count strides in elements."""
    if array.is_allocated:
        return TRUE
    address = build.and_(build.cast(array.address, INDEX), array.dtype.alignment - 1)
    strides = build.and_(reduce(build.or_, array.strides, ZERO), array.dtype.itemsize - 1)
    return build.eq(build.or_(address, strides), 0)


def emit_call(
    b: Builder, loop: InnerLoop, arrays: Sequence[Strided], order: Order, traits: Traits
) -> Expr:
    """Do as `run_loop`, on aligned operands of the loop's dtypes. The results follow them."""
    assert loop.ufunc
    cores = cores_of(loop)
    splits = [len(array.shape) - len(core) for array, core in zip(arrays, cores, strict=True)]
    stack = arrays[-1].shape[: splits[-1]]
    sizes: dict[str, Expr] = {}
    for array, core, split in zip(arrays, cores, splits, strict=True):
        sizes = dict(zip(core, array.shape[split:], strict=True)) | sizes
    extents = tuple(sizes[name] for name in dict.fromkeys(name for core in cores for name in core))

    def stride(array: Strided, split: int, axis: int) -> Expr:
        if (own := axis - (len(stack) - split)) < 0:
            return ZERO
        if same(b, array.shape[own], stack[axis]):
            return array.strides[own]
        return expr_builders.select(expr_builders.eq(array.shape[own], 1), ZERO, array.strides[own])

    parts = list(zip(arrays, splits, strict=True))
    placement: Expr = Const(ON_POOL if may_use_threads(b, loop) else ON_CALLER)
    if traits.placement and placement == Const(ON_POOL):
        placement = traits.placement(*extents)
    elif traits.uses_blas and placement == Const(ON_POOL):
        fit = (expr_builders.le(product(x.shape[k:]), _MAX_UNTHREADED_CORE) for x, k in parts)
        placement = expr_builders.select(expr_builders.all_of(fit), placement, ON_OWN_THREADS)
    shape = tuple(stack[axis] for axis in order) or (ONE,)
    strides = tuple(stride(*part, axis) for axis in order for part in parts)
    arguments = LoopArguments(
        extents,
        shape,
        tuple(step for array, split in parts for step in array.strides[split:]),
        strides or (ZERO,) * len(parts),
        tuple(array.address for array in arrays),
        placement,
        build.cast(build.min_(_item_work(traits, extents), _MAX_WORK), INDEX),
    )
    params = [Var(f"size{n}", type=INDEX) for n in range(len(extents) + len(shape))]
    counts = (build.cast(count, FLOAT64) for count in params[len(extents) :])
    work = reduce(build.mul, counts, _item_work(traits, params[: len(extents)]))
    flags = b.fresh("flags")
    b.emit(
        Call(
            (flags,),
            loop.ufunc.__name__,
            arguments.flattened,
            tuple(section for array in arrays for section in array.sections),
            effects_of(b, loop)._replace(params=tuple(x.name for x in params), work=work),
            foreign=True,
            inner_loop=loop,
        )
    )
    return flags


def _item_work(traits: Traits, sizes: Sequence[Expr]) -> Expr:
    return build.add(traits.work(*(build.cast(size, FLOAT64) for size in sizes)), 1.0)

"""Translates calls of functions that were decorated with `vectorize` or `guvectorize`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from tilery import types
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Scalar, Tuple, Value, alternatives, constant
from tilery.frontend.interpreter.signatures import apply_signatures
from tilery.frontend.library.arrays.assignment import assign, require_writeable
from tilery.frontend.library.arrays.conversion import as_array, as_operand
from tilery.frontend.library.arrays.elementwise import kind_of, map_elements
from tilery.frontend.library.arrays.nests import Indices, copy, nest, unwrapped
from tilery.frontend.library.arrays.shapes import (
    broadcast_shape,
    equal,
    require_shape,
    spelled,
    stretched,
)
from tilery.frontend.objects.array import NEW_AXIS, Array, DType, Shape, allocate
from tilery.ir.expressions import Const, Expr
from tilery.ir.types import INDEX
from tilery.types import CoreDimensions, Signature


@dataclass(frozen=True)
class UfuncInfo:
    name: str
    parameters: Sequence[str]
    signatures: Sequence[Signature]
    layout: CoreDimensions
    run: Callable[[dict[str, Value]], Value]  # This runs the function on one element or block.


def call_ufunc(
    b: Builder, ufunc: UfuncInfo, args: Sequence[Value], kwargs: dict[str, Value]
) -> Value:
    if unknown := sorted(kwargs.keys() - {"out"}):
        b.fail(TypeError, f"{ufunc.name}() takes no keyword but 'out', and got '{unknown[0]}'")
    layout, count = ufunc.layout, len(ufunc.layout.inputs)
    counts = {len(layout.cores)}
    if ufunc.signatures or layout.is_elementwise:  # Otherwise nothing gives the outputs' dtypes.
        counts.add(count)

    def plain(out: Value, *given: Value) -> Value:
        given += out.items if isinstance(out, Tuple) else () if out == NONE else (out,)
        given = given[:count] if set(given[count:]) == {NONE} else given
        if len(given) not in counts:
            wanted = " or ".join(map(str, sorted(counts)))
            b.fail(TypeError, f"{ufunc.name}() takes {wanted} arguments, not {len(given)}")
        inputs = [as_operand(b, x) for x in given[:count]]
        outputs = [x for x in given[count:] if isinstance(x, Array)]
        if len(outputs) < len(given[count:]):
            b.fail(TypeError, f"an output of {ufunc.name}() must be an array")
        return (_elements if layout.is_elementwise else _blocks)(b, ufunc, inputs, outputs)

    return each(b, plain, kwargs.get("out", NONE), *args)


def _elements(b: Builder, ufunc: UfuncInfo, inputs: list[Value], outputs: list[Array]) -> Value:
    """Apply an elementwise ufunc, and return its result."""

    def on_numbers(*numbers: Value) -> Value:
        named = dict(zip(ufunc.parameters, numbers, strict=True))
        converted, finish = apply_signatures(b, ufunc.name, ufunc.signatures, named, ["ufunc"])
        return finish(ufunc.run(converted))

    def as_number(result: Value) -> Scalar:
        if not isinstance(result, Scalar):
            b.refuse(f"'{ufunc.name}' does not give a number", "Return one on every path.")
        return result

    results = [constant(False)]  # Any type will do for a function that always fails.
    with b.inside() as trial, suppress(Unreachable):  # It only finds the type.
        firsts = (x.load(b, [Const(0)] * x.rank) if isinstance(x, Array) else x for x in inputs)
        results = alternatives(on_numbers(*firsts))
    trial.abandoned = True  # Only now, since a join overlooks the paths of an abandoned draft.
    dtype = np.result_type(*(as_number(result).cls() for result in results))

    def element(*numbers: Value) -> Value:
        return each(b, lambda x: convert.cast(as_number(x), dtype), on_numbers(*numbers))

    for output in outputs:
        _require_output(b, ufunc, output, dtype)
    (result,) = map_elements(b, element, inputs, outputs or [dtype])
    return outputs[0] if outputs else unwrapped(b, result)


def _require_output(b: Builder, ufunc: UfuncInfo, output: Array, dtype: DType) -> None:
    require_writeable(b, output)
    if not np.can_cast(dtype, output.dtype, "same_kind"):
        b.fail(TypeError, f"cannot cast the {dtype} output of {ufunc.name}() to {output.dtype}")


def _blocks(b: Builder, ufunc: UfuncInfo, inputs: list[Value], outputs: list[Array]) -> Value:
    """Apply a generalised ufunc, and return its results."""
    cores, count = ufunc.layout.cores, len(inputs)
    arrays = [*(as_array(b, x) for x in inputs), *outputs]
    expected = _first_safe(b, ufunc, inputs).params if ufunc.signatures else ()
    dtypes = [_dtype(b, type_) for type_ in expected] or [array.kind.dtype for array in arrays]
    outer, sizes = _broadcast(b, ufunc, arrays)
    shapes = [(*outer, *map(sizes.__getitem__, core)) for core in cores]
    for output, shape, dtype in zip(outputs, shapes[count:], dtypes[count:], strict=False):
        require_shape(b, output.shape, shape, "an output has shape %s, but must have %s")
        _require_output(b, ufunc, output, dtype)
    for n, array in enumerate(arrays):
        if array.kind.dtype != dtypes[n]:
            arrays[n] = copy(b, array, dtypes[n])
        elif n < count:
            arrays[n] = _apart(b, array, outputs)
    arrays += [allocate(b, dtypes[n], shapes[n]) for n in range(len(arrays), len(cores))]
    places = [
        stretched(b, array.shape[: array.rank - len(core)], outer)
        for array, core in zip(arrays, cores, strict=True)
    ]

    def block(n: int, at: Indices) -> Value:
        array, first = arrays[n], places[n](at)
        view = array.view(array.axes[len(first) :], [*first, *[expr_builders.ZERO] * len(cores[n])])
        # An output without axes is passed as an array of one element, and so is an input if asked.
        is_boxed = n >= count or (expected and isinstance(expected[n], types.Array))
        return view.view([NEW_AXIS]) if is_boxed and not view.rank else unwrapped(b, view)

    with nest(b, outer) as at:
        ufunc.run({name: block(n, at) for n, name in enumerate(ufunc.parameters)})
    for output, written in zip(outputs, arrays[count:], strict=False):
        assign(b, output, written)
    results = tuple(unwrapped(b, array) for array in outputs or arrays[count:])
    return results[0] if len(results) == 1 else Tuple(results) if results else NONE


def _first_safe(b: Builder, ufunc: UfuncInfo, inputs: Sequence[Value]) -> Signature:
    """Return the first signature that the inputs fit, as NumPy chooses a ufunc's loop."""
    kinds = [kind_of(b, x) for x in inputs]
    samples = [kind.dtype.type().item() if kind.python else kind.dtype for kind in kinds]
    for signature in ufunc.signatures:
        pairs = zip(samples, map(partial(_dtype, b), signature.params), strict=False)
        if all(np.result_type(sample, dtype) == dtype for sample, dtype in pairs):
            return signature
    given = ", ".join(str(kind.dtype) for kind in kinds)
    known = ", ".join(map(str, ufunc.signatures))
    b.fail(TypeError, f"{ufunc.name}({given}) matches none of {known}")


def _dtype(b: Builder, type_: types.Declared) -> DType:
    number = type_.item if isinstance(type_, types.Array) else type_
    if not isinstance(number, types.Number):
        b.fail(TypeError, f"a ufunc takes numbers and arrays, not {type_}")
    return number.dtype


def _broadcast(
    b: Builder, ufunc: UfuncInfo, arrays: Sequence[Array]
) -> tuple[Shape, dict[str, Expr]]:
    """Return the shape that the function is repeated over, and the size of each named axis."""
    layout, outers = ufunc.layout, []
    names = {name for core in layout.cores for name in core}
    sizes: dict[str, Expr] = {name: Const(int(name)) for name in names if name.isdecimal()}
    for n, (array, core) in enumerate(zip(arrays, layout.cores, strict=False)):
        message = f"argument {n} has shape {spelled(array.shape)}, which does not fit {layout}"
        split = array.rank - len(core)
        b.check(expr_builders.le(0, split), ValueError, message, *array.shape)
        for name, size in zip(core, array.shape[split:], strict=True):
            b.check(equal(b, sizes.setdefault(name, size), size), ValueError, message, *array.shape)
        outers.append(array.shape[:split])
    if unknown := sorted(names - sizes.keys()):
        b.fail(ValueError, f"no argument gives the size of {unknown[0]} in {layout}")
    return broadcast_shape(b, outers), sizes


def _apart(b: Builder, source: Array, outputs: Sequence[Array]) -> Array:
    """Return the source, or a copy of it if an output overlaps it at run time."""
    others = [_span(output) for output in outputs if source.may_overlap(output)]
    if not others:
        return source
    low, high = _span(source)
    meets = expr_builders.any_of(
        expr_builders.and_(expr_builders.lt(low, y), expr_builders.lt(x, high)) for x, y in others
    )
    chosen = branch(
        b, meets, lambda: replace(copy(b, source), writeable=source.writeable), lambda: source
    )
    return chosen if isinstance(chosen, Array) else copy(b, source)


def _span(array: Array) -> tuple[Expr, Expr]:
    """Return the lowest address, and the one past the highest."""
    start = expr_builders.cast(array.address, INDEX)
    pairs = zip(array.shape, array.strides, strict=True)
    reaches = [expr_builders.mul(expr_builders.sub(n, 1), stride) for n, stride in pairs]
    low, high = (
        reduce(expr_builders.add, (side(reach, 0) for reach in reaches), start)
        for side in (expr_builders.min_, expr_builders.max_)
    )
    return low, expr_builders.add(high, array.dtype.itemsize)

"""Translates calls of functions that were decorated with `vectorize` or `guvectorize`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from tilery import types
from tilery.abi.decorated import InnerLayout, OpenLayout
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Scalar, Tuple, Value, alternatives, constant
from tilery.frontend.library.arrays.assignment import assign, require_writeable
from tilery.frontend.library.arrays.conversion import as_array, as_operand, is_sequence
from tilery.frontend.library.arrays.elementwise import kind_of, map_elements
from tilery.frontend.library.arrays.nests import Indices, copy, unwrapped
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
from tilery.options import NumberTypes
from tilery.runtime.numpy_ufuncs import UfuncTraits, choose_signature, loop_dtypes
from tilery.types import CoreDimensions, Signature

_KEYWORDS = {"out", "where", "axis", "axes", "keepdims", "dtype", "signature", "casting"}
_KEYWORDS |= {"order", "subok"}
_EVERYWHERE = constant(True)
_WEAK = {"i": int, "f": float, "c": complex}


@dataclass(frozen=True)
class UfuncInfo:
    name: str
    parameters: Sequence[str]
    signatures: Sequence[Signature]
    layout: CoreDimensions
    # This runs the function on one element or block, given the type of its result.
    run: Callable[[dict[str, Value], NumberTypes], Value]


def call_ufunc(
    b: Builder, ufunc: UfuncInfo, args: Sequence[Value], kwargs: dict[str, Value]
) -> Value:
    layout, count = ufunc.layout, len(ufunc.layout.inputs)
    if isinstance(layout, InnerLayout):
        return _inner_loop(b, ufunc, layout, [as_array(b, x) for x in args])
    for name in sorted(kwargs.keys() - ({"out", "where"} if layout.is_elementwise else {"out"})):
        if name not in _KEYWORDS:
            b.fail(TypeError, f"{ufunc.name}() got an unexpected keyword argument '{name}'")
        b.refuse(f"{ufunc.name}({name}=...) cannot be compiled", "Call it outside the kernel.")
    counts = {len(layout.cores)}
    if ufunc.signatures or layout.is_elementwise:  # Otherwise nothing gives the outputs' dtypes.
        counts.add(count)

    def plain(out: Value, where: Value, *given: Value) -> Value:
        given += out.items if isinstance(out, Tuple) else () if out == NONE else (out,)
        given = given[:count] if set(given[count:]) == {NONE} else given
        if len(given) not in counts:
            wanted = " or ".join(map(str, sorted(counts)))
            b.fail(TypeError, f"{ufunc.name}() takes {wanted} arguments, not {len(given)}")
        inputs = [as_operand(b, x) for x in given[:count]]
        outputs = [x for x in given[count:] if isinstance(x, Array)]
        if len(outputs) < len(given[count:]):
            b.fail(TypeError, f"an output of {ufunc.name}() must be an array")
        signature = _signature(b, ufunc, inputs, outputs)
        if layout.is_elementwise:
            return _elements(b, ufunc, signature, inputs, outputs, _mask(b, where))
        return _blocks(b, ufunc, signature, inputs, outputs)

    return each(b, plain, kwargs.get("out", NONE), kwargs.get("where", _EVERYWHERE), *args)


def _mask(b: Builder, where: Value) -> Value:
    mask = as_array(b, where, np.dtype(bool)) if is_sequence(where) else as_operand(b, where)
    if isinstance(mask, Array) and mask.dtype.kind != "b":
        b.fail(TypeError, f"'where' must be an array of bool, not of {mask.dtype}")
    return mask


def _signature(
    b: Builder, ufunc: UfuncInfo, inputs: Sequence[Value], outputs: Sequence[Array]
) -> Signature | None:
    """Return the signature that the operands are cast to, or None if they keep their types."""
    layout, kinds = ufunc.layout, [kind_of(b, x) for x in (*inputs, *outputs)]
    dtypes = tuple(kind.dtype for kind in kinds[: len(ufunc.parameters)])
    if isinstance(layout, OpenLayout):
        same = (x for x in ufunc.signatures if loop_dtypes(x, layout)[: len(dtypes)] == dtypes)
        return next(same, None)
    if not ufunc.signatures:
        return None
    if signature := b.rules.ufunc_signature(ufunc.signatures, layout, dtypes):
        return signature
    given: list[object] = [_WEAK.get(x.dtype.kind, x.dtype) if x.python else x.dtype for x in kinds]
    given += [None] * (len(layout.cores) - len(given))
    try:
        return choose_signature(UfuncTraits(ufunc.name, layout), ufunc.signatures, tuple(given))
    except TypeError as error:
        b.fail(TypeError, str(error))


def _inner_loop(b: Builder, ufunc: UfuncInfo, layout: InnerLayout, arrays: list[Array]) -> Value:
    signature, count = next(iter(ufunc.signatures), None), len(layout.inputs)
    sizes: dict[str, Expr] = {}  # Axes of one name have one length, as the optimiser should know.
    for n, (array, core) in enumerate(zip(arrays, layout.cores, strict=True)):
        axes = zip(("", *core)[1 + len(core) - array.rank :], array.axes, strict=True)
        arrays[n] = array.view(replace(x, extent=sizes.setdefault(k, x.extent)) for k, x in axes)
    fixed = _read_ahead(b, ufunc, signature, arrays)
    with _stack(b, layout, [sizes[""]] if "" in sizes else []) as at:
        places = [at[: x.rank - len(core)] for x, core in zip(arrays, layout.cores, strict=True)]
        if layout.is_elementwise:
            numbers = [convert.scalar(arrays[n].load(b, places[n])) for n in range(count)]
            for n in layout.python_inputs:
                numbers[n] = replace(numbers[n], kind=replace(numbers[n].kind, python=True))
            result = _element(b, ufunc, arrays[count].dtype, *numbers)
            arrays[count].store(b, places[count], result)
        else:
            _run_block(b, ufunc, signature, arrays, places, fixed)
    return NONE


@contextmanager
def _stack(b: Builder, layout: CoreDimensions, shape: Sequence[Expr]) -> Iterator[Indices]:
    """Emit the loops that repeat a ufunc's function."""
    loop = partial(b.loop, assume_independent=layout.is_trusted, is_trusted=layout.is_trusted)
    with ExitStack() as loops:
        yield [loops.enter_context(loop(n, name=f"i{i}")) for i, n in enumerate(shape)]


def _results(
    b: Builder, ufunc: UfuncInfo, numbers: Sequence[Value], declared: NumberTypes = ()
) -> Value:
    result = ufunc.run(dict(zip(ufunc.parameters, numbers, strict=True)), declared)
    if not all(isinstance(case, Scalar) for case in alternatives(result)):
        b.refuse(f"'{ufunc.name}' does not give a number", "Return one on every path.")
    return result


def _element(b: Builder, ufunc: UfuncInfo, dtype: DType, *numbers: Value) -> Scalar:
    def cast(x: Scalar) -> Scalar:
        if x.is_complex and dtype.kind != "c":
            message = f"'{ufunc.name}' gives a {x.describe()}, but is declared to give {dtype}"
            b.refuse(message, "Correct the signature, or leave it out.")
        return convert.checked_cast(b, x, dtype)

    return convert.scalar(each(b, cast, _results(b, ufunc, numbers, dtype)))


def _elements(
    b: Builder,
    ufunc: UfuncInfo,
    signature: Signature | None,
    inputs: list[Value],
    outputs: list[Array],
    where: Value,
) -> Value:
    """Apply an elementwise ufunc, and return its result."""
    dtypes = loop_dtypes(signature, ufunc.layout) if signature else ()
    for n, (x, dtype) in enumerate(zip(inputs, dtypes, strict=False)):
        inputs[n] = x if isinstance(x, Array) else b.share(convert.operand(b, x, dtype))

    def declared(numbers: Iterable[Value]) -> list[Value]:
        if not signature:
            return list(numbers)
        return [convert.cast(convert.scalar(x), t) for x, t in zip(numbers, dtypes, strict=False)]

    if signature and signature.result:
        dtype = dtypes[-1]
    else:
        results = [constant(False)]  # Any type will do for a function that always fails.
        with b.inside() as trial, suppress(Unreachable):  # It only finds the type.
            firsts = (x.load(b, [Const(0)] * x.rank) if isinstance(x, Array) else x for x in inputs)
            results = alternatives(_results(b, ufunc, declared(firsts)))
        trial.abandoned = True  # Only now, since a join overlooks the paths of an abandoned draft.
        dtype = np.result_type(*(result.cls() for result in results))

    def element(*numbers: Value) -> Value:
        return _element(b, ufunc, dtype, *declared(numbers))

    for output in outputs:
        _require_output(b, ufunc, output, dtype)
    (result,) = map_elements(b, element, inputs, outputs or [dtype], where)
    return outputs[0] if outputs else unwrapped(b, result)


def _require_output(b: Builder, ufunc: UfuncInfo, output: Array, dtype: DType) -> None:
    require_writeable(b, output)
    if not np.can_cast(dtype, output.dtype, "same_kind"):
        b.fail(TypeError, f"cannot cast the {dtype} output of {ufunc.name}() to {output.dtype}")


def _blocks(
    b: Builder,
    ufunc: UfuncInfo,
    signature: Signature | None,
    inputs: list[Value],
    outputs: list[Array],
) -> Value:
    """Apply a generalised ufunc, and return its results."""
    cores, count = ufunc.layout.cores, len(inputs)
    dtypes = [*loop_dtypes(signature, ufunc.layout)] if signature else []
    for n, (x, dtype) in enumerate(zip(inputs, dtypes, strict=False)):
        inputs[n] = x if isinstance(x, Array) else convert.operand(b, x, dtype)
    arrays = [*(as_array(b, x) for x in inputs), *outputs]
    dtypes = dtypes or [array.kind.dtype for array in arrays]
    if len(dtypes) < len(cores):
        b.fail(TypeError, f"{ufunc.name}() has no loop for these inputs, so it needs its outputs")
    outer, sizes = _broadcast(b, ufunc, arrays)
    shapes = [(*outer, *map(sizes.__getitem__, core)) for core in cores]
    for output, shape, dtype in zip(outputs, shapes[count:], dtypes[count:], strict=False):
        require_shape(b, output.shape, shape, "an output has shape %s, but must have %s")
        _require_output(b, ufunc, output, dtype)
    for n, array in enumerate(arrays):
        if array.kind.dtype != dtypes[n]:
            arrays[n] = copy(b, array, dtypes[n])
        elif n < count and b.rules.separates_ufunc_operands:
            arrays[n] = _apart(b, array, outputs)
    arrays += [allocate(b, dtypes[n], shapes[n]) for n in range(len(arrays), len(cores))]
    places = [
        stretched(b, array.shape[: array.rank - len(core)], outer)
        for array, core in zip(arrays, cores, strict=True)
    ]
    fixed = _read_ahead(b, ufunc, signature, arrays)
    with _stack(b, ufunc.layout, outer) as at:
        _run_block(b, ufunc, signature, arrays, [place(at) for place in places], fixed)
    for output, written in zip(outputs, arrays[count:], strict=False):
        assign(b, output, written)
    if outputs and not b.rules.returns_ufunc_outputs:
        return NONE
    results = tuple(unwrapped(b, array) for array in outputs or arrays[count:])
    return results[0] if len(results) == 1 else Tuple(results) if results else NONE


def _is_boxed(ufunc: UfuncInfo, signature: Signature | None, position: int) -> bool:
    """Return whether an operand that has no core axes is passed as an array of one element."""
    is_asked = signature is not None and isinstance(signature.params[position], types.Array)
    return position >= len(ufunc.layout.inputs) or is_asked


def _read_ahead(
    b: Builder, ufunc: UfuncInfo, signature: Signature | None, arrays: Sequence[Array]
) -> dict[int, Value]:
    """Return the numbers that every block gets. Loops that they bound can then be modelled."""
    chosen = enumerate(() if ufunc.layout.is_elementwise else arrays)
    return {
        n: b.share(array.load(b, ()))
        for n, array in chosen
        if not (array.rank or _is_boxed(ufunc, signature, n))
    }


def _run_block(
    b: Builder,
    ufunc: UfuncInfo,
    signature: Signature | None,
    arrays: Sequence[Array],
    places: Sequence[Indices],
    fixed: dict[int, Value],
) -> None:
    """Run a generalised ufunc's function once, on the block that each array has at its place."""

    def block(n: int) -> Value:
        array, first = arrays[n], places[n]
        origin = [*first, *[expr_builders.ZERO] * (array.rank - len(first))]
        view = array.view(array.axes[len(first) :], origin)
        is_boxed = _is_boxed(ufunc, signature, n)
        return view.view([NEW_AXIS]) if is_boxed and not view.rank else unwrapped(b, view)

    ufunc.run({name: fixed.get(n) or block(n) for n, name in enumerate(ufunc.parameters)}, ())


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

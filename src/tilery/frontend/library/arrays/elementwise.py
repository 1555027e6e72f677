"""Ufuncs and operators on arrays, and the functions that choose element by element."""

from __future__ import annotations

import math
import operator
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from tilery.abi.inner_loops import is_numpys
from tilery.abi.models.scalars import ScalarSig
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    Range,
    Scalar,
    Static,
    Tuple,
    Union,
    Value,
    alternatives,
    constant,
)
from tilery.frontend.library.arrays.assignment import in_step_with, require_writeable
from tilery.frontend.library.arrays.conversion import as_array, as_operand, is_number, is_sequence
from tilery.frontend.library.arrays.definitions import Operand, known, native
from tilery.frontend.library.arrays.inner_loops import on_arrays
from tilery.frontend.library.arrays.nests import nest, unwrapped
from tilery.frontend.library.arrays.result_orders import allocate_result
from tilery.frontend.library.arrays.shapes import (
    broadcast_shape,
    reader,
    require_broadcast,
    require_shape,
)
from tilery.frontend.library.numpy_traits import SQUARE_OF_BOOLS_IS_NARROW, WHERE_WRAPS
from tilery.frontend.library.scalars import ufuncs
from tilery.frontend.library.scalars.comparison import RELATIONS
from tilery.frontend.library.scalars.dtypes import dtype_of, supported
from tilery.frontend.library.scalars.inner_loops import loop_for
from tilery.frontend.library.scalars.operators import IN_PLACE, UFUNCS
from tilery.frontend.objects.array import Array, DType, Order, allocate
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.raising import is_caught
from tilery.ir import build
from tilery.ir.build import TRUE
from tilery.ir.expressions import Const, Expr

ALL_UFUNCS = list(
    {x: None for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature}
)
_EVERYWHERE, _SAME_KIND = constant(True), Static("same_kind")
_WEAK = {"i": int, "f": float, "c": complex}

_WRONG_OUTPUT = (
    "non-broadcastable output operand with shape %s doesn't match the broadcast shape %s"
)


def map_elements(
    b: Builder,
    function: Callable[..., Value],
    operands: Sequence[Value],
    results: Sequence[DType | Array],
    where: Value = _EVERYWHERE,
    order: Order | None = None,
    *,
    reads_first: bool = True,
) -> list[Array]:
    """Apply a function to broadcast operands. Each result is an array, or a new one's dtype.

    The loops and a new array have the `order`, or else NumPy's. Unless it `reads_first`, an
    operand that overlaps a result sees the earlier stores.
    """
    given = [x for x in results if isinstance(x, Array)]
    arrays = [x for x in (*operands, where, *given) if isinstance(x, Array)]
    masks = [where] if isinstance(where, Array) else []
    shapes = [x.shape if isinstance(x, Array) else () for x in (*operands, *given, *masks)]
    if given:
        shape = given[0].shape
        if is_caught(b, ValueError):  # This tells NumPy's two messages apart.
            whole = broadcast_shape(b, shapes)
            require_shape(b, shape, whole, _WRONG_OUTPUT)
        for array in arrays:
            require_broadcast(b, array.shape, shape, shapes)
        for array in given[1:]:
            with b.paraphrasing():
                require_broadcast(b, shape, array.shape)
    else:
        shape = broadcast_shape(b, shapes)
    avoided = given if reads_first else []
    selected, *readers = (
        reader(b, in_step_with(b, x, *avoided), shape) for x in (where, *operands)
    )

    def new(dtype: DType) -> Array:
        return (
            allocate(b, dtype, shape, order) if order else allocate_result(b, dtype, shape, arrays)
        )

    targets = [x if isinstance(x, Array) else new(x) for x in results]

    def write(at: Sequence[Any]) -> None:
        found = function(*(read(at) for read in readers))
        items = found.items if isinstance(found, Tuple) else [found]
        for target, item in zip(targets, map(b.share, items), strict=True):
            target.store(b, at, convert.cast(convert.scalar(item), target.dtype))

    with nest(b, targets[0].shape, order or targets[0].order) as at:
        if where == _EVERYWHERE:
            write(at)
        else:
            with b.when(convert.truth(b, selected(at))):
                write(at)
    return targets


def kind_of(b: Builder, operand: Value) -> ScalarSig:
    return operand.kind if isinstance(operand, Array) else ufuncs.kind_of(b, operand)


def promoted(b: Builder, *operands: Value) -> DType:
    """Return `np.result_type`."""
    kinds = [kind_of(b, operand) for operand in operands]
    return np.result_type(*(k.dtype.type().item() if k.python else k.dtype for k in kinds))


def resolve_loop(
    ufunc: np.ufunc, kinds: Sequence[ScalarSig], **options: Any
) -> tuple[DType, ...] | str:
    """Return the dtypes of NumPy's inner loop, or why it has none."""
    operands = [_WEAK.get(k.dtype.kind, k.dtype) if k.python else k.dtype for k in kinds]
    try:
        return ufunc.resolve_dtypes((*operands, *options.pop("outs")), **options)
    except (TypeError, ValueError) as error:
        return str(error)


def apply_ufunc(
    b: Builder,
    ufunc: np.ufunc,
    operands: Sequence[Value],
    outs: Sequence[Array | None] = (),
    where: Value = _EVERYWHERE,
    **options: Any,
) -> Value:
    """Apply a ufunc to operands that may be unions. The options are those of `resolve_dtypes`."""
    operands, outs = [as_operand(b, x) for x in operands], outs or [None] * ufunc.nout

    def by_cases() -> Value:
        return each(b, lambda *x: apply_ufunc(b, ufunc, x, outs, where, **options), *operands)

    if any(isinstance(x, Union) and not is_number(x) for x in operands):
        return by_cases()
    for out in filter(None, outs):
        require_writeable(b, out)
    kinds = list(product(*([kind_of(b, x) for x in alternatives(u)] for u in operands)))
    loops = {resolve_loop(ufunc, k, outs=[x and x.dtype for x in outs], **options) for k in kinds}
    if len(loops) > 1:
        return by_cases()
    (loop,) = loops
    if isinstance(loop, str):
        b.fail(TypeError, loop)

    dtypes = [supported(b, dtype) for dtype in loop]
    element: Callable[..., Value] = partial(ufuncs.apply, b, ufunc, dtypes=dtypes)
    if ufunc in RELATIONS and all(kind.dtype.kind in "iu" for case in kinds for kind in case):
        # This is exact for any Python int.
        element = partial(each, b, partial(ufuncs.apply, b, ufunc))
    else:
        pairs = zip(operands, dtypes, strict=False)
        operands = [
            x if isinstance(x, Array) else b.share(convert.operand(b, x, t)) for x, t in pairs
        ]
    if ufunc is np.power and dtypes[0].char in "fd" and isinstance(operands[1], Scalar):
        element = partial(_scalar_power, b, element)
    results = [out or dtype for out, dtype in zip(outs, dtypes[ufunc.nin :], strict=True)]
    has_axes = any(isinstance(x, Array) and x.rank for x in operands)
    if is_numpys(ufunc) or where != _EVERYWHERE or not has_axes:
        arrays = map_elements(b, element, operands, results, where)
    else:  # One call of its loop does many elements.
        arrays = on_arrays(b, loop_for(b, ufunc, dtypes), [as_array(b, x) for x in operands])
        if any(outs):
            arrays = map_elements(b, lambda *found: Tuple(found), arrays, results)
    values = [out or unwrapped(b, array) for out, array in zip(outs, arrays, strict=True)]
    return values[0] if ufunc.nout == 1 else Tuple(tuple(values))


def _scalar_power(b: Builder, power: Callable[..., Value], base: Scalar, exponent: Scalar) -> Value:
    """Return a power.

    For one exponent of 0.5, NumPy takes square roots, which differ at -0.0 and -inf.
    """
    x, y = convert.cast(base, exponent.dtype).expr, exponent.expr
    if isinstance(y, Const):
        return call(b, np.sqrt, Scalar.numpy(x)) if y.value == 0.5 else power(base, exponent)
    root = build.select(build.eq(x, 0), x, math.nan)
    differs = build.and_(build.eq(y, 0.5), build.le(x, 0))
    return Scalar.numpy(build.select(differs, root, convert.scalar(power(base, exponent)).expr))


def call_elementwise(
    ufunc: np.ufunc,
    b: Builder,
    *args: Value,
    out: Value = NONE,
    where: Value = _EVERYWHERE,
    dtype: Value = NONE,
    casting: Value = _SAME_KIND,
) -> Value:
    if any(isinstance(x, Union) for x in (*args[ufunc.nin :], out, where, dtype)):

        def plain(out: Value, where: Value, dtype: Value, *outs: Value) -> Value:
            operands = (*args[: ufunc.nin], *outs)
            return call_elementwise(
                ufunc, b, *operands, out=out, where=where, dtype=dtype, casting=casting
            )

        return each(b, plain, out, where, dtype, *args[ufunc.nin :])
    operands, outs = args[: ufunc.nin], args[ufunc.nin :]
    if not ufunc.nin <= len(args) <= ufunc.nargs or (outs and out != NONE):
        b.fail(TypeError, f"{ufunc.__name__}() takes {ufunc.nin} operands and {ufunc.nout} outputs")
    if isinstance(out, Tuple) and len(out.items) != ufunc.nout:
        b.fail(ValueError, "the 'out' tuple must have one entry for each output")
    outs = (*(out.items if isinstance(out, Tuple) else outs or [out]), *[NONE] * ufunc.nout)
    if not all(isinstance(x, Array) or x == NONE for x in outs):
        b.fail(TypeError, "return arrays must be of ArrayType")
    where = as_array(b, where, np.dtype(bool)) if is_sequence(where) else as_operand(b, where)
    if isinstance(where, Array) and where.dtype.kind != "b":
        b.fail(TypeError, f"'where' must be an array of bool, not of {where.dtype}")
    options: dict[str, Any] = {"casting": known(b, casting, "casting")}
    if dtype != NONE:
        options["signature"] = (None,) * ufunc.nin + (dtype_of(b, dtype),) * ufunc.nout
    arrays = [x if isinstance(x, Array) else None for x in outs[: ufunc.nout]]
    return apply_ufunc(b, ufunc, operands, arrays, where, **options)


def _operate(function: Any, b: Builder, *operands: Value, out: Array | None = None) -> Value:
    if function in (operator.eq, operator.ne) and NONE in operands:
        others = [x for x in operands if x != NONE]
        answer = constant(function is operator.ne)
        return unwrapped(b, map_elements(b, lambda x: answer, others, [np.dtype(bool)])[0])
    ufunc, base = UFUNCS[function], operands[0]
    if function is operator.pow and isinstance(base, Array):
        if operands[1] == constant(2) and (base.dtype.kind != "b" or SQUARE_OF_BOOLS_IS_NARROW):
            ufunc, operands = np.square, (base,)
        elif operands[1].cls is float and base.dtype.char in "eFD":
            return branch(
                b,
                convert.truth(b, call(b, operator.eq, operands[1], constant(0.5))),
                lambda: apply_ufunc(b, np.sqrt, (base,), [out]),
                lambda: apply_ufunc(b, ufunc, operands, [out]),
            )
    return apply_ufunc(b, ufunc, operands, [out])


def _is_listed(value: Value) -> bool:
    return isinstance(value, OpenTuple) or value.cls is deque


def _of_lists(ufunc: np.ufunc, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    """Apply a ufunc to sequences that NumPy takes as it takes lists."""
    return call(b, ufunc, *(call(b, list, x) if _is_listed(x) else x for x in args), **kwargs)


def _has_listed(b: Builder, args: tuple[Value, ...]) -> bool:
    return any(not isinstance(x, Union) and _is_listed(x) for x in args)


for _ufunc in ALL_UFUNCS:
    implements(_ufunc, on=OpenTuple, when=_has_listed)(partial(_of_lists, _ufunc))
    for _cls in (Array, Tuple, List, Range):
        implements(_ufunc, on=_cls, unions=True)(partial(call_elementwise, _ufunc))
for _function in UFUNCS:
    implements(_function, on=Array, unions=True)(partial(_operate, _function))
for _in_place, _plain in IN_PLACE.items():
    if _plain in UFUNCS:
        implements(_in_place, on=Array, first=True, unions=True)(
            partial(lambda plain, b, x, y: _operate(plain, b, x, y, out=x), _plain)
        )
implements(divmod, on=Array)(lambda b, x, y: apply_ufunc(b, np.divmod, (x, y)))


@native(np.where)
def where(b: Builder, condition: Array, /, *choices: Operand) -> Value:
    if not choices:
        return call(b, np.nonzero, condition)
    if len(choices) != 2:
        b.fail(ValueError, "either both or neither of x and y should be given")
    dtype = promoted(b, *choices)

    def converted(x: Value) -> Value:
        if isinstance(x, Scalar) and WHERE_WRAPS:
            return b.share(convert.cast(x, dtype))
        return x if isinstance(x, Array) else b.share(convert.operand(b, x, dtype))

    def pick(test: Scalar, x: Scalar, y: Scalar) -> Value:
        first, second = (convert.cast(z, dtype) for z in (x, y))
        return choose(b, [(convert.truth(b, test), first), (TRUE, second)])

    return map_elements(b, pick, [condition, *map(converted, choices)], [dtype])[0]


def _clip_float(x: Expr, low: Expr, high: Expr, *, ties_to_bound: bool) -> Scalar:
    """Clip a float.

    A tie decides the sign of a zero, and NumPy gives it to bounds that are arrays.
    """
    if ties_to_bound:
        clipped, may_be_lost = build.min_(high, build.max_(low, x)), (x, low)
    else:
        clipped, may_be_lost = build.min_(build.max_(x, low), high), (low, high)
    is_nan = build.any_of(map(convert.is_nan, may_be_lost))
    return Scalar.numpy(build.select(is_nan, math.nan, clipped))


@native(np.clip, "clip")
def _clip(
    b: Builder,
    a: Array,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    out: Array | None = None,
    *,
    min: Operand | None = None,
    max: Operand | None = None,
) -> Value:
    if (a_min or a_max) and (min or max):
        b.fail(ValueError, "give either 'a_min' and 'a_max', or 'min' and 'max'")
    steps = [(f, x) for f, x in ((np.maximum, a_min or min), (np.minimum, a_max or max)) if x]
    dtype = promoted(b, a, *(bound for _, bound in steps))
    if out:
        require_writeable(b, out)
        if not np.can_cast(dtype, out.dtype, "same_kind"):
            b.fail(TypeError, f"cannot cast the result of clip from {dtype} to {out.dtype}")

    def converted(ufunc: np.ufunc, bound: Value) -> Value:
        if bound.cls is int and a.dtype.kind in "iu":  # A bound beyond the dtype clips nothing.
            limit = np.iinfo(a.dtype).min if ufunc is np.maximum else np.iinfo(a.dtype).max
            if isinstance(bound, Static):
                bound = constant(int(ufunc(bound.value, limit, dtype=object)))
            elif limit in range(*expr_builders.ZERO.type.limits):
                bound = call(b, ufunc, bound, constant(limit))
                bound = convert.to_int(b, convert.scalar(bound))
        return bound if isinstance(bound, Array) else b.share(convert.operand(b, bound, dtype))

    def clipped(x: Value, *bounds: Value) -> Value:
        if dtype.kind == "f" and len(bounds) == 2:
            floats = (convert.operand(b, y, dtype).expr for y in (x, *bounds))
            return _clip_float(
                *floats, ties_to_bound=any(isinstance(y, Array) and y.rank for _, y in steps)
            )
        for (ufunc, _), bound in zip(steps, bounds, strict=True):
            x = ufuncs.apply(b, ufunc, x, bound, dtypes=[dtype] * 3)
        return x

    operands = [a, *(converted(*step) for step in steps)]
    (array,) = map_elements(b, clipped, operands, [out or dtype])
    return out or unwrapped(b, array)

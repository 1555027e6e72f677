"""Calls of intrinsics. `core/lowering.py` says how their values are laid out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilery.abi.patches import with_patches
from tilery.abi.references import Lookup, Query, Reference
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture, pin
from tilery.frontend.core.values import NONE, Static, Tuple, Value, constant, python_object
from tilery.frontend.library.foreign.conversions import machine_types
from tilery.frontend.library.foreign.pointers import first_element
from tilery.frontend.library.foreign.snippets import run_snippet
from tilery.frontend.objects.array import Array, allocate, dense_strides
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.pointers import Pointer
from tilery.frontend.objects.times import Time
from tilery.ir.expressions import Const, Expr
from tilery.ir.types import INDEX, Type
from tilery.numba.core import types
from tilery.numba.core.contexts import POINTERS, TIMES
from tilery.numba.core.errors import NumbaError
from tilery.numba.core.lowering import ADDRESSES, SCALARS, SLOT_ALIGNMENT, Lowered
from tilery.numba.foreign import c_type
from tilery.numba.intrinsics import Intrinsic, fingerprint
from tilery.numba.np.numpy_support import as_dtype
from tilery.numba.rules import signatures
from tilery.numba.rules.conversions import number
from tilery.numba.rules.foreign import calls_of
from tilery.numba.rules.value_types import literal_type_of, type_of

_MAX_SLOT_BYTES = 1 << 31  # No stack is so large.


@calls_of(Intrinsic)
def _call(b: Builder, callee: Static, /, *args: Value, **kwargs: Value) -> Value:
    intrinsic: Intrinsic = callee.value
    try:
        bound = intrinsic.parameters.bind(*args, **kwargs)
    except TypeError as error:
        b.refuse(f"{intrinsic}: {error}", "Give it the arguments that its definition takes.")
    bound.apply_defaults()
    values = [x if isinstance(x, Value) else constant(x) for x in bound.args]
    lowered = _chosen(b, intrinsic, values)
    signature, count = lowered.signature, len(intrinsic.parameters.parameters) - 1
    if any(x.kind is x.VAR_POSITIONAL for x in intrinsic.parameters.parameters.values()):
        values[count:] = [Tuple(tuple(values[count:]))]
    if len(values) != len(signature.args):
        message = f"{intrinsic} takes {len(values)} arguments, but its signature is {signature}"
        b.refuse(message, "Correct the signature.")
    given = [
        part
        for value, type_ in zip(values, signature.args, strict=True)
        for part in _flat(b, lowered, signatures.convert(b, value, types.unliteral(type_)), type_)
    ]
    given += [_scratch(b, lowered, given)] if lowered.scratch_bytes else []
    returned = signature.return_type
    results, is_derived = run_snippet(b, lowered.name, lowered.text, given, _types(returned))
    pointers = [x for x in given if isinstance(x, Pointer)]
    source = pointers[0] if is_derived and len(pointers) == 1 else None
    return _gathered(returned, iter(results), source)


def _chosen(b: Builder, intrinsic: Intrinsic, values: Sequence[Value]) -> Lowered:
    """Return the code for the plain types or else the literal ones, unless it prefers those."""
    reasons = ""
    for wants_literals in (intrinsic.prefer_literal, not intrinsic.prefer_literal):
        for value in values if wants_literals else ():
            pin(b, value)
        given = tuple(map(literal_type_of if wants_literals else type_of, values))
        try:
            with with_patches():
                found = intrinsic.lowered(given)
        except NumbaError as error:
            raise type(error)(error.msg, b.loc, error.hint) from None
        query = Query(fingerprint, (Intrinsic, intrinsic, given))
        capture(b, Reference(query, Lookup.QUERY, "intrinsic"))
        if not isinstance(found, str):
            return found
        reasons = f": {found}" if found else reasons
    listed = ", ".join(str(type_of(value)) for value in values)
    b.refuse(
        f"No implementation of function {intrinsic}({listed}) was found{reasons}",
        "Have its definition return a signature and a code generator for these types.",
    )


def _flat(b: Builder, lowered: Lowered, value: Value, type_: Any) -> Iterator[Expr | Pointer]:
    match value:
        case Tuple(items) if isinstance(type_, types.BaseTuple):
            for pair in zip(items, type_, strict=True):
                yield from _flat(b, lowered, *pair)
        case Array() | Encoded() if isinstance(type_, types.Array):
            array = value.raw if isinstance(value, Encoded) else value
            assert isinstance(array, Array)
            if not value.dtype.isnative:
                b.refuse("an intrinsic cannot take an array of swapped bytes", "Convert it first.")
            if lowered.assumes_dense and type_.is_contig:
                _check_dense(b, array, type_.layout)
            yield first_element(value)
            yield from (*array.shape, *array.strides)
        case Time(raw=ticks) if isinstance(type_, TIMES):
            yield ticks.expr
        case Static() if isinstance(type_, types.EnumMember):
            yield from _flat(b, lowered, constant(python_object(value).value), type_.dtype)
        case _ if isinstance(type_, (*SCALARS, types.Complex)):
            yield from convert.number(b, value).exprs
        case Pointer() if isinstance(type_, ADDRESSES):
            yield value
        case Encoded() if isinstance(type_, types.Record):
            yield first_element(value)
        case _ if isinstance(type_, (*ADDRESSES, types.Array)):
            b.refuse(f"an intrinsic cannot take a {value.describe()} as {type_}", "Pass an array.")


def _check_dense(b: Builder, array: Array, layout: str) -> None:
    """Check what the type of an array says, since that is known only of its innermost axis."""
    order = tuple(range(array.rank))[:: 1 if layout == "C" else -1]
    dense = dense_strides(b, Const(array.dtype.itemsize), array.shape, order)
    fits = (
        expr_builders.or_(expr_builders.eq(stride, wanted), expr_builders.le(extent, 1))
        for extent, stride, wanted in zip(array.shape, array.strides, dense, strict=True)
    )
    holds = expr_builders.or_(expr_builders.all_of(fits), expr_builders.eq(array.size, 0))
    b.check(holds, TypeError, "this intrinsic needs a contiguous array")


def _scratch(b: Builder, lowered: Lowered, given: Sequence[Any]) -> Pointer:
    """Return the memory for an intrinsic's stack slots."""
    size: Expr = Const(lowered.scratch_bytes)
    for position, item_bytes in lowered.varying_slots:
        length = b.let(expr_builders.cast(given[position], INDEX))
        is_valid = expr_builders.in_range(length, _MAX_SLOT_BYTES // max(item_bytes, 1))
        b.check(is_valid, ValueError, "a stack slot cannot have {} items", length)
        needed = expr_builders.add(expr_builders.mul(length, item_bytes), SLOT_ALIGNMENT)
        size = expr_builders.add(size, needed)
    return first_element(allocate(b, np.dtype(np.uint8), [b.let(size)], name="slots"))


def _types(type_: Any) -> list[Type]:
    if isinstance(type_, types.BaseTuple):
        return [x for item in type_ for x in _types(item)]
    if isinstance(type_, TIMES):
        return [INDEX]
    return [] if type_ == types.none else list(machine_types(c_type(type_)))


def _gathered(type_: Any, parts: Iterator[Expr], source: Pointer | None) -> Value:
    if isinstance(type_, types.BaseTuple):
        return Tuple(tuple(_gathered(item, parts, source) for item in type_), type_.instance_class)
    if isinstance(type_, TIMES):
        return Time.of(as_dtype(type_), next(parts))
    if isinstance(type_, POINTERS):
        sig: Any = c_type(type_)
        found = Pointer(sig, next(parts))
        return replace(found, array=source.array, is_inside=source.is_inside) if source else found
    return NONE if type_ == types.none else number(*(next(parts) for _ in _types(type_)))

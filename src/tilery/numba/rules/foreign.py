"""Pointers and C functions with Numba's types and conversions, and arrays over their memory."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tilery.abi.models.arrays import ArraySig
from tilery.abi.models.foreign import CFunctionSig, CType, PointerSig
from tilery.abi.symbols import cython_address, symbol_address
from tilery.dialect import PYTHON
from tilery.frontend.core import boundary, convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Scalar, Static, Tuple, Value, constant, integer
from tilery.frontend.library.foreign import conversions
from tilery.frontend.library.foreign.calls import call_c, looked_up
from tilery.frontend.library.foreign.conversions import VOID_POINTER, held_in, pointer_to
from tilery.frontend.library.foreign.pointers import declare_raw_memory, first_element
from tilery.frontend.objects.array import Array, allocate, dense_strides
from tilery.frontend.objects.pointers import CFunction, Pointer
from tilery.ir.expressions import Bitcast, Const, Expr
from tilery.ir.types import INDEX, UINT64, Type
from tilery.numba import foreign
from tilery.numba.core import types
from tilery.numba.core.ccallback import call_with_words
from tilery.numba.foreign import c_type, function_type, numba_type, prototype_of
from tilery.numba.np.linalg import LapackRoutine
from tilery.numba.np.numpy_support import as_dtype
from tilery.numba.rules.conversions import as_number, assignable, cast, number
from tilery.numba.rules.signatures import converted
from tilery.numba.rules.table import RULES
from tilery.numba.rules.value_types import type_of

_FORTRAN_INTEGER = np.dtype(np.int32)


def calls_of(cls: type) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    """Register `function(b, callee, *args, **kwargs)` for calls of a class's instances."""

    def applies(b: Builder, args: tuple[Value, ...]) -> bool:
        return isinstance(args[0], Static) and isinstance(args[0].value, cls)

    turn = type(cls.__name__, (Value,), {"precedence": 1})
    return implements(operator.call, on=turn, first=True, when=applies)


@type_of.register
def _of_pointer(value: Pointer) -> types.Type:
    if not value.is_array_ctypes:
        return numba_type(value.sig)
    return types.ArrayCTypes(types.Array(numba_type(value.sig.target), 1, "A"))


@type_of.register
def _of_function(value: CFunction) -> types.Type:
    return function_type(value.sig)


@RULES.replaces(conversions.to_c)
def to_c(b: Builder, value: Value, type_: CType) -> Value:
    found = as_number(value)
    if not isinstance(type_, PointerSig):
        if found:
            return assignable(b, found, type_)
    elif isinstance(value, Pointer) and type_ in (value.sig, VOID_POINTER):
        return replace(value, sig=type_, is_array_ctypes=False)
    elif found and found.is_integral and type_ == VOID_POINTER:
        return pointer_to(found.expr)
    b.refuse(f"No conversion from {type_of(value)} to {numba_type(type_)}", "Correct its type.")


@RULES.replaces(conversions.from_c)
def _from_c(b: Builder, value: Scalar | Pointer) -> Value:
    return cast(value, value.dtype) if isinstance(value, Scalar) else value


@RULES.replaces(conversions.from_ctypes_call)
def _from_ctypes_call(b: Builder, value: Scalar | Pointer) -> Value:
    is_address = isinstance(value, Pointer) and value.sig == VOID_POINTER
    return _address(value) if is_address and isinstance(value, Pointer) else _from_c(b, value)


def _address(pointer: Pointer) -> Scalar:
    return number(expr_builders.cast(expr_builders.cast(pointer.address, INDEX), UINT64))


@converted.register(types.CPointer)
@converted.register(types.RawPointer)
def _to_pointer(type_: types.Type, b: Builder, value: Value) -> Value:
    return to_c(b, value, c_type(type_))


@boundary.sender(Pointer)
def _send(b: Builder, value: Pointer, exact: bool, held: Expr) -> boundary.Sent:
    if b.mode.dialect == PYTHON or value.sig != VOID_POINTER:
        boundary.cannot_send(b, value)
    return boundary.send(b, integer(expr_builders.cast(value.address, INDEX)))


@implements(foreign.carray)
def _carray(b: Builder, ptr: Value, shape: Value, dtype: Value = NONE) -> Value:
    return _array_at(b, "carray", ptr, shape, dtype, 1)


@implements(foreign.farray)
def _farray(b: Builder, ptr: Value, shape: Value, dtype: Value = NONE) -> Value:
    return _array_at(b, "farray", ptr, shape, dtype, -1)


def _array_at(b: Builder, name: str, ptr: Value, shape: Value, dtype: Value, turn: int) -> Value:
    if not isinstance(ptr, Pointer):
        b.refuse(f"{name}(): pointer argument expected, got '{type_of(ptr)}'", "Pass a pointer.")
    item = ptr.sig.target if dtype == NONE else _dtype(b, name, dtype)
    if not isinstance(item, np.dtype):
        b.refuse(f"{name}(): explicit dtype required for {type_of(ptr)} argument", "Give one.")
    if ptr.sig not in (VOID_POINTER, PointerSig(item)):
        b.refuse(f"{name}(): mismatching dtype '{item}' for {type_of(ptr)}", "Leave it out.")
    conversions.require_host(b, f"{name}()")
    extents = [convert.index(b, x) for x in (shape.items if isinstance(shape, Tuple) else [shape])]
    for extent in extents:
        b.check(expr_builders.le(0, extent), ValueError, "negative dimensions are not allowed")
    order = tuple(range(len(extents)))[::turn]
    strides = dense_strides(b, Const(item.itemsize), extents, order)
    declare_raw_memory(b, ptr)
    sig = ArraySig(item, order, unit_stride=True, item_class=item.type)
    return boundary.received(b, sig, name, (ptr.owner, ptr.address, *extents, *strides))


def _dtype(b: Builder, name: str, value: Value) -> np.dtype[Any]:
    given = value.value if isinstance(value, Static) else None
    if not isinstance(given, types.Type | np.dtype | type):
        b.refuse(f"{name}(): invalid dtype spec '{type_of(value)}'", "Give a NumPy type.")
    return as_dtype(given) if isinstance(given, types.Type) else np.dtype(given)


@calls_of(types.ExternalFunction)
def _call_external(b: Builder, callee: Static, /, *args: Value) -> Value:
    address = looked_up(b, symbol_address, callee.value.symbol)
    return call(b, operator.call, CFunction(prototype_of(callee.value.sig), address), *args)


@calls_of(LapackRoutine)
def _call_lapack(b: Builder, callee: Static, kind: Value, /, *args: Value) -> Value:
    routine: LapackRoutine = callee.value
    if len(args) != len(routine.params):
        b.refuse(f"{routine.name} takes {1 + len(routine.params)} arguments", "Give it those.")
    is_right = expr_builders.eq(convert.index(b, kind), ord(routine.name[0]))
    b.check(is_right, ValueError, f"the kind that {routine.name} is given is not its own")
    targets = {"e": as_dtype(routine.dtype), "p": _FORTRAN_INTEGER}
    pointers = [
        to_c(b, x, PointerSig(targets[role]))
        if role in targets
        else first_element(_in_memory(b, x, np.dtype(np.int8) if role == "c" else _FORTRAN_INTEGER))
        for role, x in zip(routine.params, args, strict=True)
    ]
    info = _in_memory(b, constant(0), _FORTRAN_INTEGER)
    address = looked_up(b, cython_address, "scipy.linalg.cython_lapack", routine.name)
    function = CFunction(CFunctionSig(None, (VOID_POINTER,) * (len(args) + 1)), address)
    call_c(b, function, [*pointers, first_element(info)])
    return info.load(b, [Const(0)])


def _in_memory(b: Builder, value: Value, dtype: np.dtype[Any]) -> Array:
    """Return an array that holds a number, since Fortran takes each by its address."""
    array = allocate(b, dtype, [Const(1)])
    array.store(b, [Const(0)], convert.scalar(to_c(b, value, dtype)))
    return array


@implements(call_with_words, unions=True)
def _call_with_words(b: Builder, function: Value, type_: Static, words: Tuple) -> Value:
    prototype = prototype_of(type_.value.signature)
    pairs = zip(prototype.params, words.items, strict=True)
    args = [_from_c(b, b.share(_from_word(x, convert.scalar(word).expr))) for x, word in pairs]
    result = call(b, operator.call, function, *args)

    def to_word(value: Value) -> Value:
        if prototype.result is None:
            if value != NONE:
                b.refuse(f"No conversion from {type_of(value)} to none", "Correct the signature.")
            return constant(0)
        if value == NONE:
            b.fail(TypeError, f"expected {numba_type(prototype.result)}, got None")
        (part,) = conversions.parts_of(to_c(b, value, prototype.result))
        bits = Bitcast(part, type=Type("uint", part.type.bits)) if part.type.is_float else part
        return integer(expr_builders.cast(bits, INDEX))

    return each(b, to_word, result)


def _from_word(type_: CType, word: Expr) -> Scalar | Pointer:
    (wanted,) = conversions.machine_types(type_)
    if wanted.is_float:
        word = Bitcast(expr_builders.cast(word, Type("uint", wanted.bits)), type=wanted)
    return held_in(type_, [expr_builders.cast(word, wanted)])

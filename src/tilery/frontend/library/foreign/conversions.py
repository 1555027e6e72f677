"""Converts values to C's types and back as ctypes does, unless the dialect has other rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilery.abi.models.foreign import CType, PointerSig
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import SEE_DOCS
from tilery.frontend.core.rules import rules_of
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.values import NONE, PY_FLOAT, Scalar, Value, boolean, integer
from tilery.frontend.objects.pointers import Pointer
from tilery.ir.expressions import Const, Expr
from tilery.ir.types import ADDRESS, FLOAT64, INDEX, Type, of_dtype

VOID_POINTER = PointerSig(None)


def machine_types(type_: CType | None) -> tuple[Type, ...]:
    """Return the machine scalars that hold a value of a C type."""
    if isinstance(type_, np.dtype):
        return (of_dtype(type_),) * (1 + (type_.kind == "c"))
    return (ADDRESS,) if type_ else ()


def held_in(type_: CType, parts: Sequence[Expr]) -> Scalar | Pointer:
    """Return the value of a C type that these machine scalars hold."""
    return Pointer(type_, parts[0]) if isinstance(type_, PointerSig) else Scalar.numpy(*parts)


def parts_of(value: Value) -> tuple[Expr, ...]:
    assert isinstance(value, Scalar | Pointer)
    return value.exprs if isinstance(value, Scalar) else (value.address,)


def pointer_to(number: Expr) -> Pointer:
    """Return the pointer to `void` whose address is an integer."""
    return Pointer(VOID_POINTER, expr_builders.cast(expr_builders.cast(number, INDEX), ADDRESS))


def by_dialect(b: Builder, function: Callable[..., Value], *args: Any) -> Value:
    """Apply one of the conversions below, or what replaces it in the user's function at hand."""
    for rule in rules_of(b.mode.dialect).rules_for(function):
        if found := rule(b, *args):
            return found
    return function(b, *args)


def to_c(b: Builder, value: Value, type_: CType) -> Value:
    """Return a number or a pointer of exactly this type."""
    if isinstance(type_, PointerSig):
        if value == NONE:
            return Pointer(type_, Const(0, type=ADDRESS))
        if isinstance(value, Scalar) and value.cls in (int, bool) and type_ == VOID_POINTER:
            return pointer_to(value.expr)
        is_typed = isinstance(value, Pointer) and not value.is_array_ctypes
        if isinstance(value, Pointer) and type_ in (VOID_POINTER, is_typed and value.sig):
            return replace(value, sig=type_, is_array_ctypes=False)
    elif isinstance(value, Scalar) and not value.is_complex:
        if type_.kind == "f":
            return convert.cast(convert.to_float(b, value), type_)
        if type_.kind == "b" or (value.is_integral and value.cls is not np.bool_):
            return convert.cast(value, type_)
    wanted = held_in(type_, [Const(0, type=x) for x in machine_types(type_)]).describe()
    b.refuse(f"a {value.describe()} cannot be given to C as a {wanted}", SEE_DOCS)


def from_c(b: Builder, value: Scalar | Pointer) -> Value:
    """Return what a program sees of a C value."""
    if isinstance(value, Pointer):
        if value.sig != VOID_POINTER:
            return value
        number = expr_builders.cast(value.address, INDEX)
        is_null = b.let(expr_builders.eq(number, 0))
        return choose(b, [(is_null, NONE), (expr_builders.not_(is_null), integer(number))])
    if value.dtype.kind == "f":
        return Scalar(PY_FLOAT, value.parts_as(FLOAT64, 1))
    return boolean(value.expr) if value.dtype.kind == "b" else convert.to_int(b, value)


def from_ctypes_call(b: Builder, value: Scalar | Pointer) -> Value:
    """Do as `from_c`, for the result of a function of ctypes."""
    return from_c(b, value)


def require_host(b: Builder, what: str) -> None:
    """Raise CompileError where code may not touch what lies outside the program."""
    if b.translation.has_device:
        b.refuse(f"{what} cannot be compiled for a GPU", "Do it outside the kernel.")
    if b.translation.can_undo or b.mode.handled_errors:
        hint = "Use njit, under NumPy's default `errstate`."
        b.refuse(f"{what} cannot be compiled in a call that may be undone", hint)
    b.translation.has_lasting_effects = True

"""`array.ctypes`, and the subscripts of pointers, which nothing can check."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tilery.abi.models.foreign import CType, PointerSig, c_type_of
from tilery.abi.signature import UnsupportedTypeError
from tilery.dialect import PYTHON
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import SEE_DOCS, attribute, implements, method
from tilery.frontend.core.values import Scalar, Static, Value, boolean, constant
from tilery.frontend.library.foreign.conversions import (
    by_dialect,
    from_c,
    held_in,
    machine_types,
    parts_of,
    pointer_to,
    require_host,
    to_c,
)
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.pointers import Pointer
from tilery.frontend.objects.string_fields import StringArray
from tilery.frontend.objects.structured import RecArray, StructuredArray
from tilery.frontend.objects.times import TimeArray
from tilery.ir.expressions import Buffer, Const, Expr
from tilery.ir.snippets import Snippet
from tilery.ir.statements import NO_EFFECTS, Allocate, Call, Store
from tilery.ir.types import BOOL, INDEX, OWNER, UINT8, UINT64, Type


def first_element(value: Array | Encoded) -> Pointer:
    """Return the pointer to an array's first element."""
    array = value.raw if isinstance(value, Encoded) else value
    assert isinstance(array, Array)
    return Pointer(PointerSig(value.dtype), array.address, array, is_inside=True)


def _ctypes(b: Builder, array: Array | Encoded) -> Value:
    require_host(b, "an array's `.ctypes`")
    pointer = first_element(array)
    if b.mode.dialect == PYTHON:
        # An int may hold the address, and in Python a variable keeps its array after its last use.
        with b.inside(b.prologue):
            b.source_variables = ()
            b.emit(Allocate(kept := Buffer("kept", OWNER, 1), (Const(1),)))
        b.emit(Store(kept, (Const(0),), pointer.owner))
    return replace(pointer, is_array_ctypes=True)


for _cls in (Array, TimeArray, StringArray, StructuredArray, RecArray):
    attribute(_cls, "ctypes")(_ctypes)


@attribute(Pointer, "data")
def _data(b: Builder, pointer: Pointer) -> Value:
    address = expr_builders.cast(expr_builders.cast(pointer.address, INDEX), UINT64)
    return by_dialect(b, from_c, Scalar.numpy(address))


@method(Pointer, "data_as")
def _data_as(b: Builder, pointer: Pointer, obj: Value) -> Value:
    try:
        sig = c_type_of(obj.value) if isinstance(obj, Static) else None
    except UnsupportedTypeError:
        sig = None
    if not isinstance(sig, PointerSig):
        b.refuse("data_as() needs `c_void_p`, or the class of a pointer to numbers", SEE_DOCS)
    return replace(pointer, sig=sig, is_array_ctypes=False)


@implements(operator.truth, on=Pointer)
def _truth(b: Builder, pointer: Pointer, /) -> Value:
    is_set = expr_builders.ne(expr_builders.cast(pointer.address, INDEX), 0)
    return constant(True) if pointer.is_array_ctypes else boolean(is_set)


@implements(operator.getitem, on=Pointer, first=True)
def _load(b: Builder, pointer: Pointer, index: Value, /) -> Value:
    target, places = _element(b, pointer, index)
    parts = [_access(b, pointer, place, type_)[0] for place, type_ in places]
    return by_dialect(b, from_c, held_in(target, parts))


@implements(operator.setitem, on=Pointer, first=True)
def _store(b: Builder, pointer: Pointer, index: Value, value: Value, /) -> None:
    target, places = _element(b, pointer, index)
    parts = parts_of(by_dialect(b, to_c, value, target))
    for (place, type_), part in zip(places, parts, strict=True):
        _access(b, pointer, place, type_, part)


def _element(b: Builder, pointer: Pointer, index: Value) -> tuple[CType, list[tuple[Expr, Type]]]:
    """Return an element's type, and the address and the type of each of its parts."""
    target = pointer.sig.target
    is_number = isinstance(target, np.dtype) and target.kind in "biufc"
    if (
        target is None
        or pointer.is_array_ctypes
        or not (is_number or isinstance(target, PointerSig))
    ):
        b.refuse(f"a {pointer.describe()} cannot be subscripted", "Make an array over its memory.")
    if not isinstance(index, Scalar):
        b.refuse(f"a pointer cannot be subscripted by a {index.describe()}", "Use an integer.")
    require_host(b, "a subscript of a pointer")
    start, types = expr_builders.cast(pointer.address, INDEX), machine_types(target)
    if not pointer.is_inside:
        b.check(expr_builders.ne(start, 0), ValueError, "NULL pointer access")
    offset = expr_builders.mul(convert.index(b, index), sum(x.size for x in types))
    first = b.let(expr_builders.add(start, offset))
    places = (pointer_to(expr_builders.add(first, n * x.size)).address for n, x in enumerate(types))
    return target, list(zip(places, types, strict=True))


def _access(b: Builder, pointer: Pointer, place: Expr, type_: Type, *value: Expr) -> Sequence[Expr]:
    """Load, or store a value. This is a call, as passes may move a `Load` ahead of its branch."""
    kept = UINT8 if type_ == BOOL else type_
    spelt = {"float32": "float", "float64": "double", "address": "ptr"}.get(str(kept))
    spelt = spelt or f"i{kept.bits}"
    name = f"tilery.{'store' if value else 'load'}.{kept}"
    if value:
        head, body = (
            f"void @{name}(ptr %p, {spelt} %x)",
            f"store {spelt} %x, ptr %p, align 1 ret void",
        )
    else:
        head, body = (
            f"{spelt} @{name}(ptr %p)",
            f"%x = load {spelt}, ptr %p, align 1 ret {spelt} %x",
        )
    results = () if value else (b.fresh("element", kept),)
    text = f"define linkonce_odr {head} alwaysinline {{ {body} }}"
    snippet = Snippet(name, text, tuple(x.type for x in results))
    is_raw = not pointer.is_inside
    callee = NO_EFFECTS._replace(opaque=is_raw, external=is_raw, only_reads=not value)
    args = (place, *(expr_builders.cast(x, kept) for x in value))
    sections = pointer.sections(written=bool(value))
    b.emit(Call(results, name, args, sections, callee, foreign=True, snippet=snippet))
    return [expr_builders.cast(x, type_) for x in results]


def declare_raw_memory(b: Builder, pointer: Pointer) -> None:
    """Tell the callers of a helper that it reaches memory which they may know by other names."""
    if b.is_callee and not pointer.is_inside:
        name = "tilery.raw_memory"
        text = f"define linkonce_odr void @{name}() alwaysinline {{ ret void }}"
        callee = NO_EFFECTS._replace(external=True)
        b.emit(Call((), name, (), (), callee, foreign=True, snippet=Snippet(name, text, ())))

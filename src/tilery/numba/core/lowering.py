"""Runs an intrinsic's code generator, within a function of LLVM's that takes machine scalars.

A complex number is two of those, and a tuple is those of its items. An array is its address, its
extents and its strides. A type whose values have no contents, such as None's, has none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

from llvmlite import ir

from tilery.numba.core import cgutils, types
from tilery.numba.core.cgutils import MissingFeatureError, intp_t, voidptr_t
from tilery.numba.core.contexts import POINTERS, TIMES, Context
from tilery.numba.core.errors import LoweringError
from tilery.numba.core.typing.templates import Signature

SCALARS = (types.Boolean, types.Integer, types.Float, types.EnumMember, *TIMES)
ADDRESSES = (*POINTERS, types.ArrayCTypes, types.Record, types.CharSeq, types.UnicodeCharSeq)
SLOT_ALIGNMENT = 64


@dataclass(frozen=True)
class Lowered:
    signature: Signature
    name: str
    text: str
    # Its stack slots may outlive it, so they lie in a last parameter, which has so many bytes.
    scratch_bytes: int
    # That has more for each slot whose length is a parameter: its position, and an item's bytes.
    varying_slots: tuple[tuple[int, int], ...]
    assumes_dense: bool  # It has taken an array's address, but not its strides.


class _Unmodelled:
    """Stands for an argument of which only the type can be used."""

    def __init__(self, type_: types.Type) -> None:
        self._type = type_

    def __getattr__(self, name: str) -> Any:
        raise MissingFeatureError.of(f"data model for {self._type}")


class _Builder(ir.IRBuilder):  # type: ignore[misc]
    """It can take stack slots from memory that the caller provides."""

    scratch: Any = None
    scratch_bytes = 0
    varying_slots: tuple[tuple[int, int], ...] = ()

    def alloca(self, typ: Any, size: Any = None, name: str = "") -> Any:
        if self.scratch is None:
            return super().alloca(typ, size, name)
        count = 1 if size is None else getattr(size, "constant", size)
        params, item_bytes = self.function.args, Context().get_abi_sizeof(typ)
        offset = intp_t(self.scratch_bytes)
        for position, each in self.varying_slots:
            needed = self.mul(self.sext(params[position], intp_t), intp_t(each))
            padded = self.add(needed, intp_t(SLOT_ALIGNMENT - 1))
            offset = self.add(offset, self.and_(padded, intp_t(-SLOT_ALIGNMENT)))
        if not isinstance(count, int):
            if count not in params:
                raise MissingFeatureError.of(
                    "stack slot of computed size that outlives an intrinsic"
                )
            self.varying_slots += ((params.index(count), item_bytes),)
            count = 1  # Even an empty slot has its first item zeroed.
        self.scratch_bytes += -(-item_bytes * count // SLOT_ALIGNMENT) * SLOT_ALIGNMENT
        return cgutils.pointer_add(self, self.scratch, offset, typ.as_pointer())


def lower(name: str, signature: Signature, codegen: Callable[..., Any]) -> Lowered:
    """Return the function that a code generator builds. Raise NumbaError if it cannot be used."""
    plain = _lower(name, signature, codegen, has_scratch=False)
    gives_pointer = voidptr_t in _flat(Context(), signature.return_type)
    may_escape = " alloca " in plain.text and (gives_pointer or " ptrtoint " in plain.text)
    lasting = _lower(name, signature, codegen, has_scratch=True) if may_escape else plain
    return lasting if lasting.scratch_bytes else plain


def _lower(name: str, signature: Signature, codegen: Any, *, has_scratch: bool) -> Lowered:
    context, module, returned = Context(), ir.Module(), signature.return_type
    _check_result(returned)
    results = _flat(context, returned)
    result = ir.LiteralStructType(results) if results[1:] else [*results, ir.VoidType()][0]
    params = [x for type_ in signature.args for x in _flat(context, type_)]
    params += [voidptr_t] * has_scratch
    function = ir.Function(module, ir.FunctionType(result, params), f"intrinsic.{name}")
    entry, body = map(function.append_basic_block, ("entry", "body"))
    builder = _Builder(entry)
    builder.branch(body)
    builder.position_at_end(body)
    builder.scratch = function.args[-1] if has_scratch else None
    given = iter(function.args)
    args = tuple(_gathered(context, builder, type_, given) for type_ in signature.args)
    value = codegen(context, builder, signature, args)
    if results and getattr(value, "type", None) != (wanted := context.get_value_type(returned)):
        found = getattr(value, "type", value)
        raise LoweringError(f"{name}() is declared to give {wanted}, but its code gives {found}")
    parts = list(_scattered(builder, returned, value)) if results else []
    if parts:
        builder.ret(cgutils.pack_struct(builder, parts) if parts[1:] else parts[0])
    else:
        builder.ret_void()
    assumes_dense = "data" in context.read_fields and "strides" not in context.read_fields
    scratch = builder.scratch_bytes, builder.varying_slots
    return Lowered(signature, function.name, str(module), *scratch, assumes_dense)


def _check_result(type_: types.Type) -> None:
    if isinstance(type_, types.BaseTuple):
        for item in type_:
            _check_result(item)
    elif isinstance(type_, types.EnumMember) or not isinstance(
        type_, (*SCALARS, *POINTERS, types.Complex, types.NoneType)
    ):
        raise MissingFeatureError.of(f"way for an intrinsic to return a {type_}")


def _flat(context: Context, type_: Any) -> list[Any]:
    if isinstance(type_, SCALARS):
        return [context.get_value_type(type_)]
    if isinstance(type_, ADDRESSES):
        return [voidptr_t]
    match type_:
        case types.Complex():
            return [context.get_value_type(type_.underlying_float)] * 2
        case types.BaseTuple():
            return [x for item in type_ for x in _flat(context, item)]
        case types.Array():
            return [voidptr_t] + [intp_t] * (2 * type_.ndim)
    return []


def _gathered(context: Context, builder: Any, type_: Any, given: Iterator[Any]) -> Any:
    """Return a value as Numba represents it."""
    if isinstance(type_, SCALARS):
        return next(given)
    if isinstance(type_, (*POINTERS, types.Record)):
        return builder.bitcast(next(given), context.get_value_type(type_))
    match type_:
        case types.CharSeq() | types.UnicodeCharSeq():
            place = builder.bitcast(next(given), context.get_value_type(type_).as_pointer())
            return builder.load(place, align=1)
        case types.Complex():
            return cgutils.pack_struct(builder, [next(given), next(given)])
        case types.BaseTuple():
            items = [_gathered(context, builder, item, given) for item in type_]
            if any(isinstance(item, _Unmodelled) for item in items):
                return _Unmodelled(type_)
            return context.make_tuple(builder, type_, items)
        case types.Array() | types.ArrayCTypes():
            item = context.get_data_type(type_.dtype)
            data, nothing = builder.bitcast(next(given), item.as_pointer()), voidptr_t(None)
            if isinstance(type_, types.ArrayCTypes):
                return cgutils.pack_struct(builder, [data, nothing])
            shape, strides = ([next(given) for _ in range(type_.ndim)] for _ in range(2))
            sizes = reduce(builder.mul, shape, intp_t(1)), intp_t(context.get_abi_sizeof(item))
            axes = (cgutils.pack_array(builder, x, intp_t) for x in (shape, strides))
            return cgutils.pack_struct(builder, [nothing, nothing, *sizes, data, *axes])
        case types.Dummy():
            return context.get_dummy_value()
    return _Unmodelled(type_)


def _scattered(builder: Any, type_: Any, value: Any) -> Iterator[Any]:
    if isinstance(type_, types.BaseTuple):
        for pair in zip(type_, cgutils.unpack_tuple(builder, value), strict=True):
            yield from _scattered(builder, *pair)
    elif isinstance(type_, types.Complex):
        yield from cgutils.unpack_tuple(builder, value)
    elif not isinstance(type_, types.NoneType):
        yield builder.bitcast(value, voidptr_t) if isinstance(type_, POINTERS) else value

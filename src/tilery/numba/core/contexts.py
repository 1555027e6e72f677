"""The two contexts that an intrinsic is given: one for its types, and one for its instructions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from llvmlite import binding, ir

from tilery.numba.core import cgutils, typeconv, types
from tilery.numba.core.cgutils import MissingFeatureError, int8_t, intp_t, voidptr_t
from tilery.numba.core.errors import NumbaTypeError
from tilery.numba.core.typing.typeof import typeof

TIMES = (types.NPDatetime, types.NPTimedelta)
POINTERS = (types.CPointer, types.RawPointer)
_FLOATS = {16: ir.HalfType(), 32: ir.FloatType(), 64: ir.DoubleType()}
_ARRAY_FIELDS = ("meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides")


class TypingContext:
    unify_types = unify_pairs = staticmethod(typeconv.unify)
    can_convert = staticmethod(typeconv.conversion)
    resolve_value_type = resolve_argument_type = staticmethod(typeof)

    def __getattr__(self, name: str) -> Any:
        raise MissingFeatureError.of(f"`{name}` of a typing context")


class Fields:
    """Gives the members of a struct their names."""

    def __init__(self, builder: Any, value: Any, names: Sequence[str], read: set[str]) -> None:
        vars(self).update(_builder=builder, _names=names, _read=read)
        vars(self)["_place"] = cgutils.alloca_once_value(builder, value)

    def _get_ptr_by_name(self, name: str) -> Any:
        if name not in self._names or name in _ARRAY_FIELDS[:2]:
            raise MissingFeatureError.of(f"field `{name}` in this struct")
        self._read.add(name)
        return cgutils.gep_inbounds(self._builder, self._place, 0, self._names.index(name))

    def __getattr__(self, name: str) -> Any:
        return self._builder.load(self._get_ptr_by_name(name))

    def __setattr__(self, name: str, value: Any) -> None:
        self._builder.store(value, self._get_ptr_by_name(name))

    def _getvalue(self) -> Any:
        return self._builder.load(self._place)

    def _getpointer(self) -> Any:
        return self._place


class Context:
    """Spells Numba's types and casts in LLVM's IR, as Numba does."""

    address_size = 64
    typing_context = TypingContext()

    def __init__(self) -> None:
        self.read_fields: set[str] = set()

    def __getattr__(self, name: str) -> Any:
        raise MissingFeatureError.of(f"`context.{name}`")

    def get_value_type(self, ty: Any) -> Any:
        match ty:
            case types.Boolean():
                return cgutils.bool_t
            case types.Integer():
                return ir.IntType(ty.bitwidth)
            case types.Float():
                return _FLOATS[ty.bitwidth]
            case types.Complex():
                return ir.LiteralStructType([_FLOATS[ty.bitwidth // 2]] * 2)
            case types.NPDatetime() | types.NPTimedelta():
                return intp_t
            case types.EnumMember():
                return self.get_value_type(ty.dtype)
            case types.CPointer():
                return self.get_data_type(ty.dtype).as_pointer()
            case types.Record():
                return self.get_data_type(ty).as_pointer()
            case types.CharSeq() | types.UnicodeCharSeq():
                is_wide = isinstance(ty, types.UnicodeCharSeq)
                return ir.ArrayType(cgutils.int32_t if is_wide else int8_t, ty.count)
            case types.BaseTuple():
                return _tuple_type(ty, list(map(self.get_value_type, ty)))
            case types.ArrayCTypes():
                return ir.LiteralStructType([self.get_data_type(ty.dtype).as_pointer(), voidptr_t])
            case types.Array():
                data, axes = (
                    self.get_data_type(ty.dtype).as_pointer(),
                    ir.ArrayType(intp_t, ty.ndim),
                )
                return ir.LiteralStructType(
                    [voidptr_t, voidptr_t, intp_t, intp_t, data, axes, axes]
                )
            case types.Dummy():
                return voidptr_t
        raise MissingFeatureError.of(f"data model for {ty}")

    get_argument_type = get_value_type

    def get_data_type(self, ty: Any) -> Any:
        """Return the type that a value has in memory."""
        match ty:
            case types.Boolean():
                return int8_t
            case types.Record():
                return ir.ArrayType(int8_t, ty.size)
            case types.BaseTuple():
                return _tuple_type(ty, list(map(self.get_data_type, ty)))
        return self.get_value_type(ty)

    def get_dummy_type(self) -> Any:
        return voidptr_t

    def get_abi_sizeof(self, ty: Any) -> int:
        return int(ty.get_abi_size(_target_data()))

    def get_abi_alignment(self, ty: Any) -> int:
        return int(ty.get_abi_alignment(_target_data()))

    def get_constant(self, ty: Any, val: Any) -> Any:
        match ty:
            case types.Complex():
                return self.get_value_type(ty)([complex(val).real, complex(val).imag])
            case types.BaseTuple():
                return self.get_value_type(ty)(list(map(self.get_constant, ty, val)))
            case types.Float():
                return self.get_value_type(ty)(float(val))
            case types.Integer() | types.Boolean():
                return self.get_value_type(ty)(int(val))
            case types.Dummy() if not isinstance(ty, types.RawPointer):
                return self.get_dummy_value()
        raise MissingFeatureError.of(f"constant of {ty} in an intrinsic")

    def get_constant_generic(self, builder: Any, ty: Any, val: Any) -> Any:
        return self.get_constant(ty, val)

    def get_constant_null(self, ty: Any) -> Any:
        return self.get_value_type(ty)(None)

    def get_constant_undef(self, ty: Any) -> Any:
        return self.get_value_type(ty)(ir.Undefined)

    def get_dummy_value(self) -> Any:
        return voidptr_t(None)

    def insert_const_string(self, mod: Any, string: str) -> Any:
        text = cgutils.make_bytearray(string.encode() + b"\0")
        return cgutils.global_constant(mod, "text", text).bitcast(voidptr_t)

    def make_tuple(self, builder: Any, typ: Any, values: Sequence[Any]) -> Any:
        return cgutils.make_anonymous_struct(builder, values, self.get_value_type(typ))

    def make_helper(self, builder: Any, typ: Any, value: Any = None) -> Fields:
        if isinstance(typ, types.Complex):
            given = self.get_constant_null(typ) if value is None else value
            return Fields(builder, given, ("real", "imag"), set())
        if value is None or not isinstance(typ, types.Array | types.ArrayCTypes):
            raise MissingFeatureError.of(f"way for an intrinsic to build or take apart a {typ}")
        names = _ARRAY_FIELDS if isinstance(typ, types.Array) else ("data",)
        return Fields(builder, value, names, self.read_fields)

    make_complex = make_helper

    def make_array(self, typ: Any) -> Any:
        return cgutils.create_struct_proxy(typ)

    def unpack_value(self, builder: Any, ty: Any, ptr: Any, align: int | None = None) -> Any:
        """Load a value from memory."""
        if isinstance(ty, types.Record):
            return ptr
        loaded = builder.load(ptr, align=align)
        return cgutils.is_true(builder, loaded) if isinstance(ty, types.Boolean) else loaded

    def pack_value(self, builder: Any, ty: Any, value: Any, ptr: Any, align: Any = None) -> None:
        """Store a value in memory."""
        if isinstance(ty, types.Boolean | types.Record):
            value = (
                builder.load(value) if isinstance(ty, types.Record) else builder.zext(value, int8_t)
            )
        builder.store(value, ptr, align=align)

    def call_function_pointer(
        self, builder: Any, funcptr: Any, args: Any, cconv: Any = None
    ) -> Any:
        return builder.call(funcptr, args, cconv=cconv)

    def is_true(self, builder: Any, typ: Any, val: Any) -> Any:
        return self.cast(builder, val, typ, types.boolean)

    def cast(self, builder: Any, val: Any, fromty: Any, toty: Any) -> Any:
        source, target = types.unliteral(fromty), types.unliteral(toty)
        if source == target:
            return val
        wanted, cast = self.get_value_type(target), partial(self.cast, builder)
        match source, target:
            case types.BaseTuple(), types.BaseTuple() if len(source) == len(target):
                items = map(cast, cgutils.unpack_tuple(builder, val), source, target)
                return self.make_tuple(builder, target, list(items))
            case types.Complex(), types.Complex() | types.Boolean():
                part = getattr(target, "underlying_float", target)
                halves = cgutils.unpack_tuple(builder, val)
                parts = [cast(half, source.underlying_float, part) for half in halves]
                return (
                    builder.or_(*parts) if part is target else cgutils.pack_struct(builder, parts)
                )
            case types.Integer() | types.Float() | types.Boolean(), types.Complex():
                real = cast(val, source, target.underlying_float)
                return cgutils.pack_struct(builder, [real, real.type(0)])
            case types.Integer() | types.Float(), types.Boolean():
                return cgutils.is_true(builder, val)
            case types.Integer() | types.Boolean(), types.Integer() | types.Float():
                is_signed = getattr(source, "signed", False)
                if isinstance(target, types.Float):
                    return (builder.sitofp if is_signed else builder.uitofp)(val, wanted)
                widen = builder.sext if is_signed else builder.zext
                return (builder.trunc if wanted.width < val.type.width else widen)(val, wanted)
            case types.Float(), types.Float():
                return (builder.fpext if source < target else builder.fptrunc)(val, wanted)
            case types.Float(), types.Integer():
                return (builder.fptosi if target.signed else builder.fptoui)(val, wanted)
            case types.Integer(), types.RawPointer():
                return builder.inttoptr(val, wanted)
            case types.ArrayCTypes(), types.CPointer() | types.RawPointer():
                return builder.bitcast(builder.extract_value(val, 0), wanted)
            case types.CPointer(), types.RawPointer():
                return builder.bitcast(val, wanted)
            case types.Array(), types.Array() if val.type == wanted:
                return val
        raise NumbaTypeError(f"Cannot cast {fromty} to {toty}")


def _tuple_type(ty: types.BaseTuple, items: Sequence[Any]) -> Any:
    is_uniform = items and isinstance(ty, types.UniTuple | types.NamedUniTuple)
    return ir.ArrayType(items[0], len(items)) if is_uniform else ir.LiteralStructType(items)


@cache
def _target_data() -> Any:
    binding.initialize_native_target()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine().target_data

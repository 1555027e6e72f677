"""The helpers with which an intrinsic builds LLVM instructions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, NamedTuple

from llvmlite import ir

from tilery.numba.core.errors import UnsupportedError

bool_t, int8_t, int32_t, intp_t = map(ir.IntType, (1, 8, 32, 64))
voidptr_t = int8_t.as_pointer()
true_bit, false_bit, true_byte, false_byte = bool_t(1), bool_t(0), int8_t(1), int8_t(0)


class MissingFeatureError(UnsupportedError, AttributeError):
    """An intrinsic has asked for a part of Numba's own compiler."""

    @classmethod
    def of(cls, what: str) -> MissingFeatureError:
        return cls(
            f"Tilery, which stands in for Numba, has no {what}",
            hint="An intrinsic can build instructions on numbers, pointers, tuples and the memory "
            "of arrays. It cannot use Numba's data models, boxing or lowering.",
        )


def __getattr__(name: str) -> Any:
    raise MissingFeatureError.of(f"cgutils.{name}")


# Declarations


def get_or_insert_function(module: Any, fnty: Any, name: str) -> Any:
    return module.globals.get(name) or ir.Function(module, fnty, name)


def insert_pure_function(module: Any, fnty: Any, name: str) -> Any:
    function = get_or_insert_function(module, fnty, name)
    function.attributes.add("readonly")
    function.attributes.add("nounwind")
    return function


def add_global_variable(module: Any, ty: Any, name: str, addrspace: int = 0) -> Any:
    return ir.GlobalVariable(module, ty, module.get_unique_name(name), addrspace)


def global_constant(
    builder_or_module: Any, name: str, value: Any, linkage: str = "internal"
) -> Any:
    module = getattr(builder_or_module, "module", builder_or_module)
    variable = add_global_variable(module, value.type, name)
    variable.linkage, variable.global_constant, variable.initializer = linkage, True, value
    return variable


def make_bytearray(buf: bytes) -> Any:
    return ir.Constant(ir.ArrayType(int8_t, len(buf)), bytearray(buf))


def create_constant_array(ty: Any, val: Sequence[Any]) -> Any:
    return ir.Constant(ir.ArrayType(ty, len(val)), val)


def create_struct_proxy(fe_type: Any, kind: str = "value") -> Any:
    """Return what gives the fields of an array or of a complex number their names."""
    return lambda context, builder, value=None: context.make_helper(builder, fe_type, value)


# Tests


def get_null_value(ltype: Any) -> Any:
    return ltype(None)


def is_pointer(ltyp: Any) -> bool:
    return isinstance(ltyp, ir.PointerType)


def is_null(builder: Any, val: Any) -> Any:
    return builder.icmp_unsigned("==", val, val.type(None))


def is_not_null(builder: Any, val: Any) -> Any:
    return builder.icmp_unsigned("!=", val, val.type(None))


def _with_zero(builder: Any, operator: str, value: Any, *, for_nan: bool) -> Any:
    if isinstance(value.type, ir.IntType):
        return builder.icmp_signed(operator, value, value.type(0))
    compare = builder.fcmp_unordered if for_nan else builder.fcmp_ordered
    return compare(operator, value, value.type(0))


def is_scalar_zero(builder: Any, value: Any) -> Any:
    return _with_zero(builder, "==", value, for_nan=False)


def is_scalar_zero_or_nan(builder: Any, value: Any) -> Any:
    return _with_zero(builder, "==", value, for_nan=True)


def is_not_scalar_zero(builder: Any, value: Any) -> Any:
    return _with_zero(builder, "!=", value, for_nan=True)


def is_scalar_neg(builder: Any, value: Any) -> Any:
    return _with_zero(builder, "<", value, for_nan=False)


is_true = as_bool_bit = is_not_scalar_zero
is_false, is_neg_int = is_scalar_zero, is_scalar_neg


# Control flow


class Loop(NamedTuple):
    index: Any
    do_break: Any


def if_likely(builder: Any, pred: Any) -> AbstractContextManager[Any]:
    return builder.if_then(pred, likely=True)  # type: ignore[no-any-return]


def if_unlikely(builder: Any, pred: Any) -> AbstractContextManager[Any]:
    return builder.if_then(pred, likely=False)  # type: ignore[no-any-return]


def ifnot(builder: Any, pred: Any) -> AbstractContextManager[Any]:
    return builder.if_then(builder.not_(pred))  # type: ignore[no-any-return]


def if_zero(builder: Any, value: Any, likely: bool = False) -> AbstractContextManager[Any]:
    return builder.if_then(is_scalar_zero(builder, value), likely)  # type: ignore[no-any-return]


def terminate(builder: Any, bbend: Any) -> None:
    if not builder.block.is_terminated:
        builder.branch(bbend)


def increment_index(builder: Any, val: Any) -> Any:
    return builder.add(val, val.type(1), flags=["nsw"])


@contextmanager
def _counting(builder: Any, start: Any, stop: Any, step: Any, test: str) -> Iterator[Any]:
    """Yield a loop's counter, the number of its iteration, and the block that follows it."""
    before = builder.block
    head, body, end = map(builder.append_basic_block, ("head", "body", "end"))
    builder.branch(head)
    builder.position_at_end(head)
    index, number = builder.phi(start.type), builder.phi(start.type)
    index.add_incoming(start, before)
    number.add_incoming(start.type(0), before)
    builder.cbranch(builder.icmp_signed(test, index, stop), body, end)
    builder.position_at_end(body)
    yield index, number, end
    if not builder.block.is_terminated:
        index.add_incoming(builder.add(index, step), builder.block)
        number.add_incoming(increment_index(builder, number), builder.block)
        builder.branch(head)
    builder.position_at_end(end)


@contextmanager
def for_range(builder: Any, count: Any, start: Any = None, intp: Any = None) -> Iterator[Loop]:
    """Repeat for each index from `start` up to `count`."""
    type_ = intp or count.type
    with _counting(builder, start or type_(0), count, type_(1), "<") as (index, _, end):
        yield Loop(index, lambda: builder.branch(end))


@contextmanager
def for_range_slice(
    builder: Any, start: Any, stop: Any, step: Any, intp: Any = None, inc: bool = True
) -> Iterator[tuple[Any, Any]]:
    """Repeat for each index of a range, and yield it with the number of its iteration."""
    with _counting(builder, start, stop, step, "<" if inc else ">") as (index, number, _):
        yield index, number


@contextmanager
def loop_nest(builder: Any, shape: Sequence[Any], intp: Any, order: str = "C") -> Iterator[Any]:
    """Repeat for each subscript of a shape."""
    turn = 1 if order == "C" else -1
    with ExitStack() as stack:
        loops = [stack.enter_context(for_range(builder, n, intp=intp)) for n in shape[::turn]]
        yield tuple(loop.index for loop in loops[::turn])


# Tuples


def _filled(builder: Any, type_: Any, values: Iterable[Any]) -> Any:
    packed = type_(ir.Undefined)
    for position, value in enumerate(values):
        packed = builder.insert_value(packed, value, position)
    return packed


def pack_array(builder: Any, values: Sequence[Any], ty: Any = None) -> Any:
    return _filled(builder, ir.ArrayType(ty or values[0].type, len(values)), values)


def pack_struct(builder: Any, values: Sequence[Any]) -> Any:
    return make_anonymous_struct(builder, values)


def make_anonymous_struct(builder: Any, values: Sequence[Any], struct_type: Any = None) -> Any:
    return _filled(builder, struct_type or ir.LiteralStructType([x.type for x in values]), values)


def unpack_tuple(builder: Any, tup: Any, count: int | None = None) -> list[Any]:
    count = len(tup.type.elements) if count is None else count
    return [builder.extract_value(tup, position) for position in range(count)]


# Memory


def alloca_once(
    builder: Any, ty: Any, size: Any = None, name: str = "", zfill: bool = False
) -> Any:
    """Return a place on the stack that starts as zeros, and that a loop does not make anew."""
    with builder.goto_entry_block():
        place = builder.alloca(ty, size, name)
        builder.store(ty(None), place)
    if zfill:
        builder.store(ty(None), place)
    return place


def alloca_once_value(builder: Any, value: Any, name: str = "", zfill: bool = False) -> Any:
    builder.store(value, place := alloca_once(builder, value.type, name=name))
    return place


def sizeof(builder: Any, ptr_type: Any) -> Any:
    """Return the size of what a type of pointer points to."""
    return builder.ptrtoint(builder.gep(ptr_type(None), [int32_t(1)]), intp_t)


def gep(builder: Any, ptr: Any, *inds: Any, name: str = "", inbounds: bool = False) -> Any:
    indices = [int32_t(index) if isinstance(index, int) else index for index in inds]
    return builder.gep(ptr, indices, inbounds=inbounds, name=name)


def gep_inbounds(builder: Any, ptr: Any, *inds: Any, name: str = "") -> Any:
    return gep(builder, ptr, *inds, name=name, inbounds=True)


def pointer_add(builder: Any, ptr: Any, offset: Any, return_type: Any = None) -> Any:
    """Add a number of bytes to a pointer."""
    offset = intp_t(offset) if isinstance(offset, int) else offset
    moved = builder.gep(builder.bitcast(ptr, voidptr_t), [offset])
    return builder.bitcast(moved, return_type or ptr.type)


def get_item_pointer(
    context: Any,
    builder: Any,
    aryty: Any,
    ary: Any,
    inds: Sequence[Any],
    wraparound: bool = False,
    boundscheck: bool = False,
) -> Any:
    shape, strides = (unpack_tuple(builder, x, aryty.ndim) for x in (ary.shape, ary.strides))
    place = ary.data, shape, strides, aryty.layout, inds
    return get_item_pointer2(context, builder, *place, wraparound, boundscheck)


def get_item_pointer2(
    context: Any,
    builder: Any,
    data: Any,
    shape: Sequence[Any],
    strides: Sequence[Any],
    layout: str,
    inds: Sequence[Any],
    wraparound: bool = False,
    boundscheck: bool = False,
) -> Any:
    if boundscheck:
        raise MissingFeatureError.of("bounds check within an intrinsic")
    offset = intp_t(0)
    for index, extent, stride in zip(inds, shape, strides, strict=False):
        if wraparound:
            index = builder.select(is_neg_int(builder, index), builder.add(index, extent), index)
        offset = builder.add(offset, builder.mul(index, stride))
    return pointer_add(builder, data, offset)


def memset(builder: Any, ptr: Any, size: Any, value: Any) -> None:
    function = builder.module.declare_intrinsic("llvm.memset", (voidptr_t, size.type))
    byte = int8_t(value) if isinstance(value, int) else value
    builder.call(function, [builder.bitcast(ptr, voidptr_t), byte, size, false_bit])


def _copy(builder: Any, name: str, dst: Any, src: Any, count: Any, itemsize: Any) -> None:
    function = builder.module.declare_intrinsic(name, (voidptr_t, voidptr_t, count.type))
    size = builder.mul(count, count.type(itemsize) if isinstance(itemsize, int) else itemsize)
    ends = (builder.bitcast(pointer, voidptr_t) for pointer in (dst, src))
    builder.call(function, [*ends, size, false_bit])


def raw_memcpy(builder: Any, dst: Any, src: Any, count: Any, itemsize: Any, align: int = 1) -> None:
    _copy(builder, "llvm.memcpy", dst, src, count, itemsize)


def raw_memmove(
    builder: Any, dst: Any, src: Any, count: Any, itemsize: Any, align: int = 1
) -> None:
    _copy(builder, "llvm.memmove", dst, src, count, itemsize)


def memcpy(builder: Any, dst: Any, src: Any, count: Any) -> None:
    """Copy so many elements, the first one first."""
    with for_range(builder, count) as loop:
        value = builder.load(builder.gep(src, [loop.index]))
        builder.store(value, builder.gep(dst, [loop.index]))


def printf(builder: Any, format: str, *args: Any) -> Any:
    text = global_constant(builder, "format", make_bytearray(format.encode() + b"\0"))
    type_ = ir.FunctionType(int32_t, [voidptr_t], var_arg=True)
    function = get_or_insert_function(builder.module, type_, "printf")
    return builder.call(function, [builder.bitcast(text, voidptr_t), *args])

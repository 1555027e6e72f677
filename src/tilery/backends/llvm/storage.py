"""Gives buffers their memory: a register, the stack, a scratch block or a NumPy array."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import Enum, auto

from tilery.abi.native.language import OFFSETS
from tilery.backends.llvm.access import BufferLayout
from tilery.backends.llvm.arithmetic import with_overflow
from tilery.backends.llvm.expressions import THREAD
from tilery.backends.llvm.frame import HELD_CLASS, StackFrame
from tilery.backends.llvm.ssa import NULL, SsaValue, word
from tilery.backends.llvm.unit import store_slots
from tilery.ir.expressions import AliasSet, Buffer
from tilery.ir.statements import Allocate
from tilery.ir.types import INDEX, OWNER
from tilery.runtime.artifact import Failure
from tilery.runtime.native import memory

MAX_STACK_BUFFER = 4 << 10
MAX_STACK_FRAME = 32 << 10
# Only small buffers may take the last half of a frame, since LLVM may keep them in registers.
MAX_SMALL_BUFFER = 512


class Use(Enum):
    """How far an allocation is known beyond its own loads and stores."""

    PRIVATE = auto()
    ADDRESSED = auto()  # Its address is taken, but no reference, so it ends with its scope.
    OWNED = auto()


def cell(frame: StackFrame, buffer: Buffer, type_: str) -> BufferLayout:
    """Return the place of a scalar that does not escape, which LLVM keeps in a register."""
    if buffer.type == OWNER:
        return BufferLayout(frame.place(buffer), alias_class=HELD_CLASS, is_register=True)
    address = frame.b.alloca(type_, memory.ALIGNMENT)
    # Without this store, loops would carry the cell's last value.
    frame.b.store(SsaValue(type_, "zeroinitializer"), address)
    return BufferLayout(address, is_register=True)


def alias_class_of(buffer: Buffer) -> str:
    """Return the class of memory of a buffer that is bound or has escaped."""
    if buffer.alias_set is AliasSet.ARRAYS:
        return "shared"
    return f"{buffer.alias_set.value} {buffer.part.encode().hex()}".rstrip()


def allocate(
    frame: StackFrame, node: Allocate, shape: Sequence[SsaValue], *, use: Use, runs_once: bool
) -> BufferLayout:
    """Emit an allocation, which fails with MemoryError, and return its layout."""
    b, buffer = frame.b, node.buffer
    alias_class = frame.unit.unique("private") if use is Use.PRIVATE else alias_class_of(buffer)
    order = range(buffer.rank) if node.order is None else node.order
    strides, size = _layout(frame, shape, order, buffer.type.size)
    if buffer.type == OWNER and use is Use.PRIVATE and 0 < (size.literal or 0) <= MAX_SMALL_BUFFER:
        count = (size.literal or 0) // OWNER.size
        places = frame.place(buffer, count, seldom_held=True)
        return BufferLayout(places, strides, alias_class=HELD_CLASS)
    is_local = use is Use.PRIVATE or (use is Use.ADDRESSED and not node.in_numpy)
    if (
        is_local
        and not node.is_mirrored
        and buffer.type != OWNER
        and _fits_stack(frame, size.literal)
    ):
        address = b.alloca(f"[{size.ref} x i8]", memory.ALIGNMENT)
        # LLVM may take what is read from unset stack memory for a new value at each use.
        if node.zeroed or node.dtype is not None:
            b.call(
                "void",
                "llvm.memset.p0.i64",
                address,
                SsaValue("i8", "0"),
                size,
                SsaValue("i1", "0"),
            )
        return BufferLayout(address, strides, alias_class=alias_class)
    may_be_result = use is Use.OWNED and runs_once and node.dtype is not None
    if node.is_mirrored:
        from tilery.runtime.device.native.sessions import allocate_mirrored

        owner = frame.runtime(allocate_mirrored, THREAD, size, word(node.zeroed), result="ptr")
    elif (may_be_result and frame.unit.returns_arrays) or node.in_numpy:
        owner = _allocate_result(frame, node, size, shape, strides)
    else:
        zeroed = word(node.zeroed or buffer.type == OWNER or bool(node.references))
        routine = memory.allocate if node.references is None else memory.allocate_in_heap
        owner = frame.runtime(routine, THREAD, size, zeroed, result="ptr")
    with b.rarely_unless(b.compare("ne", owner, NULL)):
        message = f"cannot allocate an array of shape {str((0,) * len(shape)).replace('0', '{}')}"
        types = (INDEX,) * len(shape)
        with b.rarely_unless(b.compare("sge", size, word(0))):
            frame.fail(
                Failure(ValueError, f"array is too big; {message}", types, node.loc), types, shape
            )
        frame.fail(Failure(MemoryError, message, types, node.loc), types, shape)
    b.store(owner, frame.place(buffer))
    if buffer.type == OWNER or node.references:
        held = word(node.references) if node.references else b.op("lshr", size, word(3))
        b.store(held, b.offset(owner, OFFSETS["held_owners"]))
    return BufferLayout(
        b.load("ptr", b.offset(owner, OFFSETS["start"])), strides, owner, alias_class
    )


def _layout(
    frame: StackFrame, shape: Sequence[SsaValue], order: Collection[int], element_size: int
) -> tuple[tuple[SsaValue, ...], SsaValue]:
    """Return the strides and the size. A size that overflows becomes -1, which is refused."""
    b = frame.b
    stride = size = word(element_size)
    strides = {}
    for axis in reversed(list(order)):
        strides[axis], extent = stride, shape[axis]
        stride = b.mul(stride, extent)
        if size.literal is not None and extent.literal is not None:
            exact = size.literal * extent.literal
            size = word(exact if 0 <= exact <= INDEX.limits[1] else -1)
        else:
            product, overflows = with_overflow(b, "umul", size, extent)
            size = b.select(overflows, word(-1), product)
    return tuple(strides[axis] for axis in sorted(strides)), size


def _fits_stack(frame: StackFrame, size: int | None) -> bool:
    if size is None or not 0 <= size <= MAX_STACK_BUFFER:
        return False
    if frame.stack_bytes + size > MAX_STACK_FRAME // (1 if size <= MAX_SMALL_BUFFER else 2):
        return False
    frame.stack_bytes += size
    return True


def _allocate_result(
    frame: StackFrame,
    node: Allocate,
    size: SsaValue,
    shape: Sequence[SsaValue],
    strides: Sequence[SsaValue],
) -> SsaValue:
    assert node.dtype is not None
    b = frame.b
    rank = node.buffer.rank - (node.dtype.kind in "cV")
    layout = b.shared_alloca(f"[{2 * rank} x i64]")
    store_slots(b, layout, (INDEX,) * (2 * rank), [*shape[:rank], *strides[:rank]])
    described = (
        frame.unit.site(node.dtype),
        word(rank),
        layout,
        b.offset(layout, rank * INDEX.size),
    )
    routine = memory.allocate_in_numpy if node.in_numpy else memory.allocate_result
    return frame.runtime(routine, THREAD, size, word(node.zeroed), *described, result="ptr")

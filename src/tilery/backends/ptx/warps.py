"""Passes values between the threads of a warp."""

from __future__ import annotations

from tilery.backends.llvm.arithmetic import from_memory, to_memory
from tilery.backends.llvm.ssa import SsaValue, memory_type, word
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.types import Type
from tilery.runtime.device.cuda.layout import WARP_BITS

_ALL_LANES, _LAST_LANE = SsaValue("i32", "-1"), SsaValue("i32", str((1 << WARP_BITS) - 1))


def exchanged(b: FunctionWriter, value: SsaValue, type_: Type, distance: int) -> SsaValue:
    """Return the value of the lane `own ^ distance`. PTX moves 32 bits at a time."""

    def moved(part: SsaValue) -> SsaValue:
        operands = _ALL_LANES, part, SsaValue("i32", str(distance)), _LAST_LANE
        return b.call("i32", "llvm.nvvm.shfl.sync.bfly.i32", *operands)

    bits = b.convert("bitcast", to_memory(b, value, type_), f"i{8 * type_.size}")
    if bits.type == "i64":
        halves = bits, b.op("lshr", bits, word(32))
        low, high = [b.convert("zext", moved(b.convert("trunc", x, "i32")), "i64") for x in halves]
        other = b.op("or", low, b.op("shl", high, word(32)))
    else:
        other = b.convert("trunc", moved(b.convert("zext", bits, "i32")), bits.type)
    return from_memory(b, b.convert("bitcast", other, memory_type(type_)), type_)

"""Passes values between the invocations of a subgroup.

Vulkan promises neither that subgroups are full, nor that their invocations have neighbouring
indices. So a shader tests the first, and then numbers its invocations by their subgroups.
"""

from __future__ import annotations

from tilery.backends.vulkan import arithmetic
from tilery.backends.vulkan.shader_module import ShaderModule
from tilery.ir.types import BOOL, UINT32, UINT64, Type
from tilery.spirv import Id

_SUBGROUP = 3  # This is a scope.


def position(c: ShaderModule, index: Id, size: int) -> tuple[Id, Id]:
    """Return `LOCAL` and `SUBGROUP_BITS`, in 32 bits, given the invocation's own index."""
    c.capabilities.update(("GroupNonUniform", "GroupNonUniformShuffle"))
    names = "NumSubgroups", "SubgroupSize", "SubgroupId", "SubgroupLocalInvocationId"
    count, width, number, lane = (c.built_in(name, c.type(UINT32)) for name in names)
    are_full = c.op("IEqual", BOOL, c.op("IMul", UINT32, count, width), c.constant(size))
    local = c.op("IAdd", UINT32, c.op("IMul", UINT32, number, width), lane)
    bits = c.glsl("FindUMsb", UINT32, width)
    return c.select(UINT32, are_full, local, index), c.select(UINT32, are_full, bits, c.constant(0))


def exchanged(c: ShaderModule, value: Id, type_: Type, distance: int) -> Id:
    """Return the value of the lane `own ^ distance`. Only 32 bits at a time need no feature."""

    def moved(part: Id, held: Type) -> Id:
        operands = c.constant(_SUBGROUP), arithmetic.cast(c, part, held, UINT32)
        other = c.op("GroupNonUniformShuffleXor", UINT32, *operands, c.constant(distance))
        return arithmetic.cast(c, other, UINT32, held)

    if type_ == BOOL:
        return moved(value, BOOL)
    held = Type("uint", type_.bits)
    bits = arithmetic.bitcast(c, value, type_, held)
    other = moved(bits, held)
    if held == UINT64:
        high = moved(c.op("ShiftRightLogical", held, bits, c.constant(32)), held)
        other = c.op("BitwiseOr", held, other, c.op("ShiftLeftLogical", held, high, c.constant(32)))
    return arithmetic.bitcast(c, other, held, type_)

"""Represents vector masks on CPUs that have no mask registers.

LLVM packs a vector of i1 into narrow lanes whenever it is combined or leaves a block, and unpacks
it for each use. So masks are also kept as the all-ones lanes that comparisons give, behind a fence
that keeps LLVM from narrowing them. Whichever form is not used is dead code.
"""

from __future__ import annotations

from collections import Counter

from tilery.backends.llvm.ssa import SsaValue, like, vector_of
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.expressions import PREDICATES, Binary
from tilery.ir.statements import Function
from tilery.ir.visit import walk
from tilery.targets.cpu import Cpu


def mask_widths(function: Function, cpu: Cpu) -> dict[int, int]:
    """Map each number of lanes to the width of the operands that are most often compared."""
    nodes = () if cpu.fast_masks else walk(function.body)
    compared = Counter(
        (node.type.lanes, node.a.type.bits)
        for node in nodes
        if isinstance(node, Binary) and node.op in PREDICATES and node.type.lanes > 1
    )
    commonest = dict(shape for shape, _ in reversed(compared.most_common()))
    return {lanes: bits for lanes, bits in commonest.items() if bits >= 32}


def widen(b: FunctionWriter, mask: SsaValue, bits: int) -> SsaValue:
    """Return a mask as lanes of all ones or all zeros."""
    wide = b.convert("sext", mask, vector_of(f"i{bits}", mask.lanes))
    if mask.literal is not None:
        return wide
    floats = b.convert("bitcast", wide, vector_of("float" if bits == 32 else "double", mask.lanes))
    return b.convert("bitcast", b.intrinsic("arithmetic.fence", floats), wide.type)


def narrow(b: FunctionWriter, wide: SsaValue) -> SsaValue:
    """Return a wide mask as bits. That is free, since blends and tests look only at signs."""
    return b.compare("slt", wide, like(wide, 0))

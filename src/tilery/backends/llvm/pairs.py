"""Finds where rows of two elements, such as complex numbers, can be moved in whole vectors.

    x = z[ramp(i, 1, 4), 1]      ->      load 8 elements at z[i, 0], and keep the odd ones

    z[ramp(i, 1, 4), 0] = x
    z[ramp(i, 1, 4), 1] = y      ->      store x0 y0 x1 y1 x2 y2 x3 y3 at z[i, 0]

The loads of the two halves are then one, and no lane is stored by itself.
"""

from __future__ import annotations

from collections.abc import Callable

from tilery.analysis.effects import effects, reads_memory
from tilery.ir.expressions import Buffer, Const, Load
from tilery.ir.statements import Function, Store
from tilery.ir.visit import walk


def buffers_of_pairs(function: Function) -> set[Buffer]:
    """Return the buffers whose rows are known to have two elements."""
    declared = effects(function.body).declares.items()
    return {x for x, made in declared if made.shape[-1:] == (Const(2),) and x.type.lanes == 1}


def are_halves(first: Store, second: Store, may_overlap: Callable[[Buffer, Buffer], bool]) -> bool:
    """Return whether they are such stores, and the second reads nothing that the first writes."""
    buffer, row = first.buffer, first.indices[:-1]
    if second.buffer is not buffer or first.value.type.lanes == 1:
        return False
    if (first.indices, second.indices) != ((*row, Const(0)), (*row, Const(1))):
        return False
    if first.mask != second.mask or reads_memory(*row, *filter(None, [first.mask])):
        return False
    return all(
        x.indices == second.indices if x.buffer is buffer else not may_overlap(x.buffer, buffer)
        for x in walk(second.value)
        if isinstance(x, Load)
    )

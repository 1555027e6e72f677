"""Give fixed buffers to loops that rebind their arrays, so that their accesses are affine.

    for t in range(n):               bind u at cells
        bind u at cells         ->   for t in range(n):
        ...                              ...
        cells = another array

A variable that is rebound in a loop lives in descriptor cells, from which each iteration binds it.
`rotation` handles arrays that are swapped, and `reuse` those that are replaced by new ones.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from tilery.analysis.aliasing import Aliasing
from tilery.analysis.effects import effects
from tilery.ir.expressions import Buffer, OwnerOf
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Block, For, Free, Function, Stmt, Store, While
from tilery.ir.types import OWNER
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.passes.arrays.rebinding.carried import CarryingLoop, Unsuitable
from tilery.passes.arrays.rebinding.reuse import reuse_buffers
from tilery.passes.arrays.rebinding.rotation import unroll_rotation
from tilery.passes.versions import map_fast_blocks, with_statements
from tilery.remarks import Remark, Topic

_Owners = dict[Buffer, OwnerOf]  # This is what descriptor cells are known to hold.


def fix_rebound_arrays(function: Function, remarks: list[Remark], reuse: bool = True) -> Function:
    """Rewrite simplified code. The result needs simplifying."""
    declarations = (x for x in effects(function.body).declares.values() if isinstance(x, Allocate))
    if not any(stmt.buffer.type == OWNER for stmt in declarations):
        return function
    aliasing, names = Aliasing(function), Names(function)

    def fix(loop: For | While, owners: _Owners) -> Stmt:
        try:
            carrying = CarryingLoop.of(loop, owners, aliasing, names)
            if not carrying.arrays:
                return loop
            if any(isinstance(array.successor, Allocate) for array in carrying.arrays):
                if not reuse:
                    raise Unsuitable("a debug build keeps each result apart")
                fixed, message = reuse_buffers(carrying), "each step's result reuses one buffer"
            else:
                fixed, message = (
                    unroll_rotation(carrying),
                    "the loop is unrolled until swaps cancel",
                )
        except Unsuitable as reason:
            message = f"the arrays are bound anew in each iteration, because {reason}"
            remarks.append(Remark(Topic.REBINDING, False, loop.loc, message))
            return loop
        remarks.append(Remark(Topic.REBINDING, True, loop.loc, message))
        return replace(fixed, loc=loop.loc)

    def visit(block: Block, outer: _Owners) -> Block:
        owners, body = dict(outer), []
        for stmt in block.body:
            written = effects(stmt).writes if owners else {}
            lasting = {cell: owner for cell, owner in owners.items() if cell not in written}
            if isinstance(stmt, For | While):
                fixed = fix(stmt, owners)
                inner = partial(visit, outer=lasting)
                body.append(map_fast_blocks(stmt, inner) if fixed is stmt else fixed)
            else:
                body.append(map_fast_blocks(stmt, partial(visit, outer=owners)))
            owners = lasting
            match stmt:
                case Store(cell, (), value):
                    if isinstance(owner := aliasing.definitions.resolve(value), OwnerOf):
                        owners[cell] = owner
                case Free(buffer):
                    owners = {cell: x for cell, x in owners.items() if x.buffer is not buffer}
        return with_statements(block, body)

    fixed = with_body(function, visit(function.body, {}))
    return function if fixed is function else drop_stale_variables(fixed)

"""For the debugger: a contraction in its usual blocks, but working on the arrays themselves.

Packing and register tiles would leave memory stale, and move a line's work away from its stop.
"""

from __future__ import annotations

from tilery.ir.build import block, floordiv
from tilery.ir.statements import Stmt
from tilery.polyhedral.generate import Piece, generate
from tilery.remarks import Topic
from tilery.schedule.cpu.tile_sizes import block_sizes
from tilery.schedule.patterns.contraction_shape import Contraction
from tilery.schedule.site import Nest


def in_cache_tiles(nest: Nest, contraction: Contraction) -> Stmt:
    sizes = block_sizes(nest.site, contraction)
    row, column = contraction.rows.var, contraction.columns.var
    depth = [loop.var for loop in contraction.depth]
    tile = floordiv(column, sizes.columns), floordiv(depth[0], sizes.depth)
    time = (*(loop.var for loop in contraction.batch), *tile, row, *depth, column)
    nest.remark(Topic.TILING, f"tiles of {sizes.columns} columns, {sizes.depth} deep")
    return block(*generate(nest.dependences, [Piece(contraction.statement, time)], nest.site.names))

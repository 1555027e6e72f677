"""Sizes of a contraction's tiles, from the model of the processor."""

from __future__ import annotations

from dataclasses import dataclass

from tilery.ir.expressions import Expr, Load
from tilery.ir.visit import walk
from tilery.loops.contraction_shape import Contraction
from tilery.loops.operands import split_operands
from tilery.loops.site import Site

VECTORS_PER_ROW = 2
_MAX_TILE_ROWS = 8
_DEPTH = 192
_ROWS = 320
_L2_SHARE = 0.55  # for the packed columns; rows and results pass through the rest


@dataclass(frozen=True)
class BlockSizes:
    lanes: int
    tile_rows: int  # a tile of results stays in registers
    depth: int  # a block of packed rows, this deep, stays in the first cache
    rows: int
    columns: int  # a block of packed columns stays in the second cache

    @property
    def tile_columns(self) -> int:
        return self.lanes * VECTORS_PER_ROW


def block_sizes(site: Site, contraction: Contraction) -> BlockSizes:
    cpu, body = site.options.cpu, split_operands(contraction)
    values: list[Expr] = [*body.of_rows, *body.of_columns]
    values += [node for node in walk(*body.updates) if isinstance(node, Load)]
    lanes = cpu.vector_bytes // max(value.type.size for value in values)
    # Besides the results: each operand, and one register to compute in.
    spare = cpu.vector_registers - VECTORS_PER_ROW * len(body.of_columns) - len(body.of_rows) - 1
    tile_rows = min(max(spare // (VECTORS_PER_ROW * len(body.results)), 1), _MAX_TILE_ROWS)
    tile_columns = lanes * VECTORS_PER_ROW
    if site.options.tuning.small_tiles:
        return BlockSizes(lanes, tile_rows, 5, 2 * tile_rows, 2 * tile_columns)
    column_bytes = _DEPTH * max(sum(value.type.size for value in body.of_columns), 1)
    panels = max(int(cpu.l2_bytes * _L2_SHARE) // (column_bytes * tile_columns), 1)
    return BlockSizes(
        lanes, tile_rows, _DEPTH, _ROWS // tile_rows * tile_rows, panels * tile_columns
    )

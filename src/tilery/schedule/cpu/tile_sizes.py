"""Sizes of a contraction's tiles, from the model of the processor."""

from __future__ import annotations

from dataclasses import dataclass

from tilery.analysis.strides import mentions
from tilery.ir.expressions import Expr, Load
from tilery.ir.visit import walk
from tilery.schedule.patterns.contraction_shape import Contraction
from tilery.schedule.patterns.operands import split_operands
from tilery.schedule.site import Site

VECTORS_PER_ROW = 2
_MAX_TILE_ROWS = 8
_DEPTH = 256
_ROWS = 960
_LINE_BYTES = 64
_PANELS_PER_TASK = 4  # at least, each way, or packing would outweigh the work
_L2_SHARE = 0.6  # for the packed columns; rows and results pass through the rest
_MIN_PACKED_BYTES = 768 << 10  # a small second cache is backed by a third that keeps up


@dataclass(frozen=True)
class BlockSizes:
    lanes: int
    tile_rows: int  # a tile of results stays in registers
    depth: int  # a block of packed rows, this deep, stays in the first cache
    rows: int
    columns: int  # a block of packed columns stays in the second cache
    line: int  # elements in a line of the cache
    task_panels: int = _PANELS_PER_TASK

    @property
    def row_grain(self) -> int:
        return self.tile_rows * self.task_panels

    @property
    def column_grain(self) -> int:
        return self.tile_columns * self.task_panels

    @property
    def tile_columns(self) -> int:
        return self.lanes * VECTORS_PER_ROW


def tasks_per_thread(contraction: Contraction) -> int:
    """Each task packs its own operands, so they are few, unless their work is uneven."""
    loops = contraction.statement.loops
    ends = [end for loop in loops for end in (loop.node.start, loop.node.stop)]
    is_box = len(contraction.statement.controls) == len(loops)
    return 2 if is_box and not any(mentions(loop.var, *ends) for loop in loops) else 4


def block_sizes(site: Site, contraction: Contraction) -> BlockSizes:
    cpu, body = site.options.cpu, split_operands(contraction)
    values: list[Expr] = [*body.of_rows, *body.of_columns]
    values += [node for node in walk(*body.updates) if isinstance(node, Load)]
    size = max(value.type.size for value in values)
    lanes, line = cpu.vector_bytes // size, _LINE_BYTES // size
    # Besides the results: each operand, and one register to compute in.
    spare = cpu.vector_registers - VECTORS_PER_ROW * len(body.of_columns) - len(body.of_rows) - 1
    tile_rows = min(max(spare // (VECTORS_PER_ROW * len(body.results)), 1), _MAX_TILE_ROWS)
    tile_columns = lanes * VECTORS_PER_ROW
    if site.options.tuning.small_tiles:
        return BlockSizes(lanes, tile_rows, 5, 2 * tile_rows, 2 * tile_columns, line, 1)
    column_bytes = _DEPTH * max(sum(value.type.size for value in body.of_columns), 1)
    room = max(int(cpu.l2_bytes * _L2_SHARE), _MIN_PACKED_BYTES)
    grain = tile_columns * _PANELS_PER_TASK
    columns = max(room // (column_bytes * grain), 1) * grain
    return BlockSizes(lanes, tile_rows, _DEPTH, _ROWS, columns, line)

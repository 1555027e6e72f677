"""Run a contraction as tiles of results that stay in registers across the depth loops.

    for i in range(n):                  parallel for task in blocks of rows and columns:
        for j in range(m):                  for block of k:
            for k in range(p):                  pack B[block, columns]
                C[i, j] +=          ->          for 6 rows:
                  A[i, k] * B[k, j]                 pack A[rows, block]
                                                    for 2 vectors of columns:
                                                        load a tile of C into registers
                                                        for k in block: update the tile
                                                        store the tile

Every result still sees its updates in the source's order. The nest has just one statement.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import Box, Span, box_of
from tilery.analysis.reductions import as_reduction, identity
from tilery.ir.build import (
    TRUE,
    add,
    all_of,
    block,
    ceildiv,
    const,
    le,
    lt,
    max_,
    min_,
    mul,
    or_,
    sub,
    when,
)
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op, Var
from tilery.ir.statements import Allocate, Block, For, If, Let, LoopKind, Prefetch, Stmt, Store
from tilery.ir.visit import substitute
from tilery.polyhedral.scop import Element
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import RegisterTile, Schedule
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.contraction import Contraction, contractions
from tilery.schedule.patterns.operands import split_operands
from tilery.schedule.rewrites import differs, rewritten_buffers
from tilery.schedule.tasks import Task, TaskAxis, in_tasks
from tilery.schedule.transforms.packing import Depth, Packer
from tilery.schedule.transforms.promote import into_cells


@transform.register
def register_tile(sizes: RegisterTile, nest: Nest, rest: Schedule) -> Stmt:
    (stmt,) = nest.scop.statements
    sides = sizes.row, sizes.column
    contraction = next(x for x in contractions(nest, stmt) if (x.rows.var, x.columns.var) == sides)
    tiler = _RegisterTiler(nest, contraction, sizes)
    box = tiler.box
    shape = f"{sizes.tile_rows} by {sizes.tile_columns}"
    nest.remark(Topic.REGISTER_TILING, f"{shape} results stay in registers", detail=sizes)
    lanes = f"runs {sizes.tile_columns} iterations at once"
    nest.context.remark(Topic.VECTORISATION, contraction.columns.node.loc, lanes)
    nest.remark(Topic.PACKING, f"operands are copied into panels {sizes.depth} deep")
    axes = [
        *(TaskAxis(box[loop.var]) for loop in contraction.batch),
        TaskAxis(box[contraction.rows.var], sizes.row_grain),
        TaskAxis(box[contraction.columns.var], sizes.column_grain, Const(sizes.columns)),
    ]
    return in_tasks(
        nest.context, axes, nest.work, tiler.task, nest.loop.loc, sizes.tasks_per_thread
    )


class _RegisterTiler:
    def __init__(self, nest: Nest, contraction: Contraction, sizes: RegisterTile) -> None:
        self._nest, self._contraction, self._names = nest, contraction, nest.context.names
        self._row, self._column = contraction.rows.var, contraction.columns.var
        self._limits, self._body = contraction.constraints, split_operands(contraction)
        self.sizes = sizes
        self.box = box_of(loop.node for loop in contraction.statement.loops)
        self._depth = Depth(nest, contraction.depth, self.box, sizes.depth)
        self._row_packer, self._column_packer = (
            Packer(nest, contraction, side, width, self._depth, self.box, sizes)
            for side, width in (
                (contraction.rows, sizes.tile_rows),
                (contraction.columns, sizes.tile_columns),
            )
        )
        self._row_panels = {x: Buffer("rows", x.type, 2) for x in self._body.of_rows}
        self._column_panels = {x: Buffer("columns", x.type, 3) for x in self._body.of_columns}
        self._rows_follow_depth = self._row_packer.follows_depth(list(self._row_panels))
        failures, declarations = nest.context.failures, nest.layout.declarations
        rewritten = rewritten_buffers(nest.loop)
        self._rewritten = {x for x in rewritten if failures.is_visible(x, declarations)}

    def task(self, task: Task) -> Stmt:
        *batch, rows, columns = task.spans
        sizes, box = self.sizes, {self._row: rows, self._column: columns}
        depth = self._limits.depth_of_any(self._depth.span, box)
        code = self._in_blocks(depth, sizes.depth, lambda _, part: self._block(rows, columns, part))
        code = when(self._limits.somewhere_in(box), code)
        for loop, span in reversed(list(zip(self._contraction.batch, batch, strict=True))):
            code = replace(loop.node, start=span.start, stop=span.stop, body=block(code))
        # The depth is odd, so that the panels do not all start in the same set of the cache.
        deep = or_(max_(min_(self._depth.span.length, sizes.depth), 0), 1)
        of_rows = self._row_element(Const(sizes.tile_rows), Const(sizes.depth))
        loc = self._nest.loop.loc
        of_columns = ceildiv(columns.length, sizes.tile_columns), deep, Const(sizes.tile_columns)
        return block(
            *self._depth.allocations,
            *(Allocate(panel, of_rows, loc=loc) for panel in self._row_panels.values()),
            *(Allocate(panel, of_columns, loc=loc) for panel in self._column_panels.values()),
            code,
        )

    def _row_element(self, row: Expr, position: Expr) -> tuple[Expr, Expr]:
        return (row, position) if self._rows_follow_depth else (position, row)

    def _in_blocks(self, span: Span, size: int, body_of: Callable[[Var, Span], Stmt]) -> Stmt:
        number, context = self._names.fresh("block"), self._nest.context
        out: list[Stmt] = []
        start = context.let(out, "start", add(span.start, mul(number, size)))
        stop = context.let(out, "stop", min_(add(start, size), span.stop))
        body = block(*out, body_of(number, Span(start, stop)))
        return For(number, Const(0), ceildiv(span.length, size), body, loc=self._nest.loop.loc)

    def _block(self, rows: Span, columns: Span, depth: Span) -> Stmt:
        sizes, limits = self.sizes, self._limits

        def sweep(_: Var, part: Span) -> Stmt:
            pack = self._row_packer.pack(
                self._row_panels, lambda _, row, deep: self._row_element(row, deep), part, depth
            )
            tiles = self._in_blocks(
                columns,
                sizes.tile_columns,
                lambda panel, span: block(
                    *self._next_rows(part, panel, depth), self._tile(part, span, panel, depth)
                ),
            )
            box = {self._row: part, self._column: columns}
            used = limits.depth_of_any(depth, box)
            return If(
                all_of([limits.somewhere_in(box), lt(used.start, used.stop)]), block(pack, tiles)
            )

        return block(
            *self._depth.prepare(depth),
            self._column_packer.pack(
                self._column_panels, lambda n, column, deep: (n, deep, column), columns, depth
            ),
            self._in_blocks(rows, sizes.tile_rows, sweep),
        )

    def _tile(self, rows: Span, columns: Span, panel: Var, depth: Span) -> Stmt:
        """Return one tile. If the depth varies within it, only the common part is in registers."""
        limits, box = self._limits, {self._row: rows, self._column: columns}
        common, whole = limits.depth_of_all(depth, box), limits.depth_of_any(depth, box)
        code = [self._in_registers(box, panel, depth, common)]
        if limits.starts or limits.stops:
            code = [If(lt(common.start, common.stop), block(*code))]
        if limits.starts:
            code.insert(0, self._in_memory(box, Span(whole.start, common.start)))
        if limits.stops:
            code.append(self._in_memory(box, Span(common.stop, whole.stop)))
        return when(limits.somewhere_in(box), block(*code))

    def _next_rows(self, rows: Span, panel: Var, depth: Span) -> list[Stmt]:
        """Return a tile's share of the prefetches for the rows that are packed next."""
        if not self._rows_follow_depth:
            return []
        line, operands = self.sizes.line, list(self._row_panels)
        first = add(depth.start, mul(panel, self.sizes.prefetched_lines * line))
        hints = [
            hint
            for row in range(self.sizes.tile_rows)
            for at in range(0, self.sizes.prefetched_lines * line, line)
            for hint in self._row_packer.fetch(operands, add(rows.stop, row), add(first, at))
        ]
        return [If(lt(first, depth.stop), block(*hints))] if hints else []

    def _in_memory(self, box: Box, depth: Span) -> Stmt:
        limits, (counter,) = self._limits, self._depth.counters
        bounds = [*(le(x, counter) for x in limits.starts), *(lt(counter, x) for x in limits.stops)]
        body = If(all_of([limits.inside, *bounds]), Block(self._contraction.statement.body))
        rows, columns = box[self._row], box[self._column]
        code = For(self._column, columns.start, columns.stop, block(body))
        code = replace(code, kind=LoopKind.VECTOR, lanes=self.sizes.lanes)
        code = For(self._row, rows.start, rows.stop, block(code))
        return For(counter, depth.start, depth.stop, block(code), loc=self._nest.loop.loc)

    def _in_registers(self, box: Box, panel: Var, depth: Span, part: Span) -> Stmt:
        sizes, results = self.sizes, self._body.results
        rows, columns = box[self._row], box[self._column]
        offset, position = self._names.fresh("offset"), self._names.fresh("position")
        cells = [
            {element: Buffer(element[0].name, element[0].type) for element in results}
            for _ in range(sizes.tile_rows)
        ]
        whole = all_of([
            le(sizes.tile_rows, rows.length),
            le(sizes.tile_columns, columns.length),
            self._limits.everywhere_in(box),
        ])  # fmt: skip
        inside = all_of(
            [lt(self._row, rows.stop), lt(self._column, columns.stop), self._limits.inside]
        )

        def for_each_result(action: Callable[[Element, Buffer], Stmt]) -> Stmt:
            def row_by_row(condition: Expr) -> Block:
                code = (when(condition, block(*map(action, own, own.values()))) for own in cells)
                numbered = ({self._row.name: add(rows.start, n)} for n in range(len(cells)))
                return block(*map(substitute, code, numbered))

            return If(whole, row_by_row(TRUE), row_by_row(inside))

        total = self._partial_sum()
        start = const(0, results[0][0].type) if total is None else identity(total.op, total.type)
        body: list[Stmt] = [Let(self._column, add(columns.start, offset))]
        for own in cells:
            for cell in own.values():
                body += Allocate(cell), Store(cell, (), start if total else const(0, cell.type))
        if total is None:
            body.append(for_each_result(lambda element, cell: Store(cell, (), Load(*element))))
        # Writing an old value back could undo another thread's store.
        firsts = {
            cell: self._names.fresh("first", cell.type)
            for own in cells
            for (buffer, _), cell in own.items()
            if buffer in self._rewritten
        }
        body += (Let(first, Load(cell)) for cell, first in firsts.items())
        steps = self._steps(cells, rows, depth, (panel, position, offset))
        span = Span(sub(part.start, depth.start), sub(part.stop, depth.start))
        body.append(For(position, span.start, span.stop, steps, loc=self._nest.loop.loc))

        def finish(element: Element, cell: Buffer) -> Stmt:
            value = replace(total, a=Load(*element), b=Load(cell)) if total else Load(cell)
            store = Store(*element, value, loc=self._contraction.statement.loc)
            return when(differs(Load(cell), firsts[cell]), store) if cell in firsts else store

        body.append(for_each_result(finish))
        loop = For(
            offset, Const(0), Const(sizes.tile_columns), block(*body), loc=self._nest.loop.loc
        )
        loop = replace(loop, kind=LoopKind.VECTOR, lanes=sizes.lanes, copies=sizes.vectors)
        # Partial sums meet their results only at the end, by when these can have arrived.
        return block(*self._fetch_results(rows, columns), loop) if total else loop

    def _fetch_results(self, rows: Span, columns: Span) -> list[Stmt]:
        """Prefetch the last result of each cache line. The tile before has brought the rest."""
        width = self.sizes.tile_columns
        places = (
            {self._row.name: add(rows.start, n), self._column.name: add(columns.start, at)}
            for n in range(self.sizes.tile_rows)
            for at in range(width - 1, -1, -self.sizes.line)
        )
        return [substitute(Prefetch(*self._body.results[0]), place) for place in places]

    def _steps(
        self,
        cells: list[dict[Element, Buffer]],
        rows: Span,
        depth: Span,
        where: tuple[Var, Var, Var],
    ) -> Block:
        """Return one update of every result in a column of the tile."""
        position = where[1]
        out = self._depth.at(depth, position)
        values: dict[str, Expr] = {
            name.name: self._nest.context.let(
                out, "column", Load(self._column_panels[operand], where)
            )
            for operand, name in self._body.of_columns.items()
        }
        for n, own in enumerate(cells):
            values[self._row.name] = add(rows.start, n)
            for operand, name in self._body.of_rows.items():
                values[name.name] = Load(
                    self._row_panels[operand], self._row_element(Const(n), position)
                )
            out.append(substitute(into_cells(block(*self._body.updates), own), values))
        return block(*out)

    def _partial_sum(self) -> Binary | None:
        """Return the update if it is a sum that may be reordered, and otherwise None.

        Such a sum starts each block from zero, which keeps its error small. The blocks must not
        depend on how the tasks are cut.
        """
        *lets, last = self._body.updates
        if self._limits.starts or self._limits.stops or any(isinstance(s, Store) for s in lets):
            return None
        reduction = as_reduction(last)
        if reduction is None or reduction.op is not Op.ADD:
            return None
        reads = effects(*lets, reduction.term).reads
        value = reduction.store.value
        return value if isinstance(value, Binary) and not reads else None

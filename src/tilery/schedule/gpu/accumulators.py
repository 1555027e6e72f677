"""Finds the elements that a loop only accumulates into, so that invocations may share the loop."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery.analysis.effects import effects
from tilery.analysis.reductions import as_reduction, identity
from tilery.ir.build import all_of, in_range, when
from tilery.ir.expressions import Binary, Buffer, Expr, Load, Op
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, For, Stmt, Store
from tilery.ir.visit import N, free_vars, statements, walk
from tilery.schedule.gpu.teams import Teams
from tilery.schedule.nest import NestContext
from tilery.schedule.transforms.promote import into_cells


@dataclass(frozen=True)
class Accumulator:
    """An element that a loop only accumulates into."""

    element: Load
    update: Binary
    partial: Buffer  # This cell holds one invocation's partial result.

    @property
    def commutes(self) -> bool:
        """Whether the order of two operands never shows. In an extremum, that of two zeros does."""
        return not self.partial.type.is_float or self.update.op in (Op.ADD, Op.MUL)

    def combined(self, a: Expr, b: Expr) -> Expr:
        return replace(self.update, a=a, b=b)

    def initialised(self) -> list[Stmt]:
        neutral = identity(self.update.op, self.partial.type)
        return [Allocate(self.partial), Store(self.partial, (), neutral)]

    def accumulating(self, value: Expr) -> Stmt:
        return Store(self.partial, (), self.combined(Load(self.partial), value))

    def written_back(self, context: NestContext) -> Stmt:
        """Return the element's update. It need not exist, if the loop never reached it."""
        buffer, indices = self.element.buffer, self.element.indices
        shape = context.around.declarations[buffer].shape if indices else ()
        total = Store(buffer, indices, self.combined(self.element, Load(self.partial)))
        return when(all_of(map(in_range, indices, shape)), total)


def accumulators_of(loop: For) -> list[Accumulator]:
    inner, private = effects(loop).binds, effects(loop).declares
    stores: dict[Buffer, list[Store]] = {}
    for stmt in statements(loop):
        if isinstance(stmt, Store) and stmt.buffer not in private:
            stores.setdefault(stmt.buffer, []).append(stmt)
    reads = Counter(node.buffer for node in walk(loop) if isinstance(node, Load))
    accumulators = {}
    for buffer, updates in stores.items():
        ops = {found and found.op for found in map(as_reduction, updates)}
        indices = [index for update in updates for index in update.indices]
        is_fixed = inner.isdisjoint(free_vars(*indices)) and not effects(*indices).reads
        if len(ops) == 1 and None not in ops and reads[buffer] == len(updates) and is_fixed:
            for update in updates:
                assert isinstance(update.value, Binary)
                element = Load(buffer, update.indices)
                accumulators[element] = Accumulator(
                    element, update.value, Buffer(buffer.name, buffer.type)
                )
    return list(accumulators.values())


def into_partials(code: N, accumulators: Sequence[Accumulator]) -> N:
    return into_cells(
        code, {(x.element.buffer, x.element.indices): x.partial for x in accumulators}
    )


def totalled(found: Sequence[Accumulator], teams: Teams, names: Names) -> list[Stmt]:
    """Return code that leaves each team's totals in the partial results of all its lanes."""

    def combiner(earlier: Sequence[Expr], later: Sequence[Expr]) -> list[Expr]:
        return [x.combined(a, b) for x, a, b in zip(found, earlier, later, strict=True)]

    cells = [x.partial for x in found]
    return teams.combined(cells, combiner, names, commutes=all(x.commutes for x in found))

"""Lets a team of invocations share a loop, and combine their partial results.

for j in range(m):              for j in range(lane, m, lanes):
    s += x[j]           ->          own += x[j]
                                for distance in 1, 2, 4 ... within the subgroup:
                                    own += own of the lane so far away
                                own = the sum of the team's subgroups, through shared memory
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilery.ir.build import (
    add,
    and_,
    block,
    eq,
    le,
    lt,
    max_,
    min_,
    mul,
    not_,
    select,
    shl,
    shr,
    sub,
    when,
)
from tilery.ir.expressions import Buffer, Const, Expr, Load, Var
from tilery.ir.grids import LOCAL, SUBGROUP_BITS, Barrier, Exchange, Shared
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, For, If, Let, Stmt, Store
from tilery.schedule.gpu.coarsening import coarsening_for, copies_of
from tilery.schedule.gpu.grid_mapping import high_bits, low_bits
from tilery.schedule.gpu.shader_support import policy_of
from tilery.schedule.nest import Nest
from tilery.targets.gpu import GpuLimits

# It takes the values of the earlier lanes and those of the later ones, and returns their totals.
Combiner = Callable[[Sequence[Expr], Sequence[Expr]], Sequence[Expr]]


@dataclass(frozen=True)
class Teams:
    """Divides a workgroup into teams of `2 ** bits` invocations, which are called its lanes."""

    limits: GpuLimits
    bits: Expr
    # Neighbouring invocations belong to neighbouring teams, and not to the same one.
    is_interleaved: bool = False

    @staticmethod
    def whole(limits: GpuLimits) -> Teams:
        """Return the workgroup as one team."""
        return Teams(limits, Const(limits.workgroup_bits))

    @property
    def count_bits(self) -> Expr:
        """A workgroup has two to this power teams."""
        return sub(self.limits.workgroup_bits, self.bits)

    @property
    def lane(self) -> Expr:
        if self.is_interleaved:
            return high_bits(LOCAL, self.count_bits)
        return low_bits(LOCAL, self.bits)

    @property
    def number(self) -> Expr:
        """The number of this invocation's team in its workgroup."""
        if self.is_interleaved:
            return low_bits(LOCAL, self.count_bits)
        return high_bits(LOCAL, self.bits)

    def combined(
        self, cells: Sequence[Buffer], combiner: Combiner, names: Names, *, commutes: bool = False
    ) -> list[Stmt]:
        """Return code that leaves each team's totals in the cells of all its lanes.

        The whole workgroup must run it, and not in a loop. With `commutes`, the combiner's two
        arguments may be swapped.
        """
        first = self.count_bits if self.is_interleaved else Const(0)
        stop, width = add(first, self.bits), min_(SUBGROUP_BITS, self.limits.subgroup_bits)
        code: list[Stmt] = []

        def update(*sides: Sequence[Expr]) -> list[Stmt]:
            totals = [Let(names.fresh("total", x.type), x) for x in combiner(*sides)]
            stores = (Store(cell, (), x.var) for cell, x in zip(cells, totals, strict=True))
            return [*totals, *stores]

        own = [Load(cell) for cell in cells]
        for level in range(min(self.limits.subgroup_bits, self.limits.workgroup_bits)):
            others = [Load(Buffer("other", cell.type)) for cell in cells]
            pairs, is_earlier = list(zip(own, others, strict=True)), eq(and_(LOCAL, 1 << level), 0)
            earlier = [a if commutes else select(is_earlier, a, b) for a, b in pairs]
            later = [b if commutes else select(is_earlier, b, a) for a, b in pairs]
            step = block(
                *(Allocate(other.buffer) for other in others),
                *(Exchange(other.buffer, (), x, distance=1 << level) for x, other in pairs),
                *update(earlier, later),
            )
            is_needed = and_(and_(le(first, level), lt(level, stop)), lt(level, width))
            code.append(If(is_needed, step))

        # The lanes whose values are still apart differ in the bits from `apart` to `stop`.
        tables = [Buffer("partials", cell.type, 1) for cell in cells]
        apart = max_(first, width) if self.limits.subgroup_bits else first
        base, n = and_(LOCAL, not_(sub(shl(1, stop), shl(1, apart)))), names.fresh("part")
        parts = [Load(table, (add(base, shl(n, apart)),)) for table in tables]
        through_memory = block(
            *(Store(table, (LOCAL,), x) for table, x in zip(tables, own, strict=True)),
            Barrier(),
            *(Store(x, (), Load(table, (base,))) for x, table in zip(cells, tables, strict=True)),
            For(n, Const(1), shl(1, sub(stop, apart)), block(*update(own, parts))),
        )
        declarations = (Shared(table, (Const(self.limits.workgroup_size),)) for table in tables)
        return [*code, *declarations, when(lt(apart, stop), through_memory)]


def table_bytes(cells: Sequence[Buffer], limits: GpuLimits) -> int:
    """Return the shared memory that it takes to combine these cells."""
    return sum(limits.shared_size(cell.type, limits.workgroup_size) for cell in cells)


def strided(loop: For, stride: Var, lane: Expr, bits: Expr, nest: Nest) -> Stmt:
    """Return the iterations that fall to one of `2 ** bits` lanes. `stride` counts them."""
    names, out = nest.context.names, list[Stmt]()
    first, lanes = add(loop.start, lane), nest.context.let(out, "lanes", shl(1, bits))
    trips = nest.context.let(out, "trips", shr(add(sub(loop.stop, first), sub(lanes, 1)), bits))
    done: Expr = Const(0)
    if (count := coarsening_for(loop.body, (), policy_of(nest)).count) > 1:
        done, batch = and_(max_(trips, 0), -count), names.fresh("batch")
        strides = (add(batch, n) for n in range(count))
        iterations = [{stride.name: x, loop.var.name: add(first, mul(x, lanes))} for x in strides]
        body = copies_of(loop.body, iterations, names)
        out.append(For(batch, Const(0), done, body, count, loc=loop.loc))
    body = block(Let(loop.var, add(first, mul(stride, lanes))), *loop.body.body)
    return block(*out, For(stride, done, trips, body, loc=loop.loc))

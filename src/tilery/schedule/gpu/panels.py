"""Moves a contraction's operands from the device's memory to shared memory, by way of registers."""

from __future__ import annotations

from dataclasses import dataclass

from tilery.ir.build import add, all_of, block, const, floordiv, in_range, mod, mul, when
from tilery.ir.expressions import Buffer, Const, Expr, Load, Var
from tilery.ir.grids import LOCAL, Shared
from tilery.ir.statements import Allocate, For, If, Let, Stmt, Store
from tilery.ir.types import Type
from tilery.ir.visit import walk
from tilery.schedule.gpu.shader_support import REGISTER_BYTES
from tilery.schedule.nest import Nest
from tilery.targets.gpu import GpuLimits

WIDEST_LOAD = 16  # One instruction reads so many aligned bytes of shared memory.
_COPIES = 2  # One copy of a panel is filled while the slowest invocations still read the other.


@dataclass(frozen=True)
class Side:
    """The rows or the columns of a tile."""

    counter: Var
    first: Expr  # This is the workgroup's first value of the counter.
    lane: Expr  # This is the invocation's place along the side.
    lanes: int
    held: int  # Each invocation holds so many results,
    run: int  # in runs of so many neighbours. The runs of all lanes lie side by side.
    register: Var  # This counts the results.

    @property
    def length(self) -> int:
        return self.lanes * self.held

    @property
    def run_number(self) -> Expr:
        return add(self.lane, mul(floordiv(self.register, self.run), self.lanes))

    @property
    def place(self) -> Expr:
        return add(mul(self.run_number, self.run), mod(self.register, self.run))


def panel_bytes(type_: Type, length: int, steps: int, limits: GpuLimits) -> int:
    """Return the most shared memory that a panel takes, with any padding after it."""
    padded = length + WIDEST_LOAD // max(type_.size, REGISTER_BYTES)
    return limits.shared_size(type_, _COPIES * steps * padded) + WIDEST_LOAD


def array_loads(value: Expr) -> list[Load]:
    return [node for node in walk(value) if isinstance(node, Load) and node.indices]


class Panel:
    """An operand's values for some steps and for one side of the tile."""

    def __init__(self, nest: Nest, operand: Expr, side: Side, steps: int, size: int) -> None:
        """Share the work among a workgroup of this size, so that its loads are coalesced."""
        self.side, self._operand, self._layout = side, operand, nest.layout
        first, total = array_loads(operand)[0], side.length * steps
        self.buffer = Buffer(first.buffer.name, operand.type, 4)
        self._ahead = Buffer("ahead", operand.type, 1)
        self._turn, self._turns = nest.context.names.fresh("turn"), Const(-(-total // size))
        # Both lengths are powers of two, so only one of the two parts of a place ever carries.
        is_across = nest.layout.jumps(first.buffer, first.indices, side.counter)
        fast, done = steps if is_across else side.length, mul(self._turn, size)
        near, far = ((part(LOCAL, fast), part(done, fast)) for part in (mod, floordiv))
        step, self._place = (near, far) if is_across else (far, near)
        self._step = add(*step)
        self._has_turn = all_of([in_range(add(LOCAL, done), total)] * bool(total % size))
        # A spare run starts each step in another bank.
        shape = tuple(map(Const, (_COPIES, steps, side.length // side.run + 1, side.run)))
        self.declarations = (
            Shared(self.buffer, shape),
            Allocate(self._ahead, (self._turns,), zeroed=True),
        )

    def fetched(self, depth: Var, start: Expr, *, is_inside: bool) -> Stmt:
        """Return code that loads this invocation's share of the steps from `start` on."""
        declarations, tests = self._layout.declarations, list[Expr]()
        for load in () if is_inside else array_loads(self._operand):
            tests += map(in_range, load.indices, declarations[load.buffer].shape)
        copy, blank = (
            Store(self._ahead, (self._turn,), x)
            for x in (self._operand, const(0, self._operand.type))
        )
        return self._each_turn(
            Let(depth, add(start, self._step)),
            Let(self.side.counter, add(self.side.first, add(*self._place))),
            If(all_of(tests), block(copy), block(blank)) if tests else copy,
        )

    def stored(self, copy: Expr) -> Stmt:
        """Return code that puts what was fetched into one copy of the panel."""
        value = Load(self._ahead, (self._turn,))
        # Dividing the parts one by one lets all the turns share a register for their address.
        place = (add(*(part(x, self.side.run) for x in self._place)) for part in (floordiv, mod))
        return self._each_turn(Store(self.buffer, (copy, self._step, *place), value))

    def element(self, copy: Expr, step: Expr) -> Expr:
        side = self.side
        return Load(self.buffer, (copy, step, side.run_number, mod(side.register, side.run)))

    def _each_turn(self, *body: Stmt) -> Stmt:
        return For(self._turn, Const(0), self._turns, block(when(self._has_turn, block(*body))))

"""Speed up masked loads and stores of adjacent elements, where the processor has none.

    v = a[i : i + 8] under mask        if i + 8 <= len(a):
                                  ->       v = select(mask, a[i : i + 8], 0)
                                       else:
                                           load the active lanes one by one

LLVM would branch once for each lane. But a vector that lies inside its array can be loaded whole,
and most stores have every lane active, or none.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from operator import is_

from tilery.analysis.effects import effects
from tilery.ir.build import add, all_of, block, cast, const, in_range, select
from tilery.ir.expressions import Buffer, Const, Expr, Load, Op, Ramp, Reduce
from tilery.ir.statements import Allocate, Bind, Block, For, Function, If, Stmt, Store
from tilery.ir.types import INDEX
from tilery.ir.variables import with_body
from tilery.ir.visit import Node, map_children, rewrite
from tilery.passes.vector.vectorise.temporaries import Temporaries
from tilery.targets.cpu import Cpu

_MAX_BRANCHES = 8  # More lanes get a loop, which is less to compile and to mispredict.


def emulate_masks(function: Function, cpu: Cpu) -> Function:
    """Rewrite a function in which nothing shadows."""
    if cpu.fast_masks or not effects(function.body).has_masks:
        return function
    return with_body(function, _Emulator(function, cpu).visit(function.body))


class _Emulator:
    def __init__(self, function: Function, cpu: Cpu) -> None:
        self._names = Temporaries(function)
        self._has_wide_masks = cpu.vector_bytes >= 32  # AVX has them for 32 and 64 bits.
        self._shapes: dict[Buffer, tuple[Expr, ...]] = {}

    def visit(self, node: Node) -> Node:
        if not isinstance(node, Block):
            return map_children(node, self.visit) if isinstance(node, Stmt) else node
        out: list[Stmt] = []
        for stmt in node.body:
            self._statement(out, stmt)
        same = len(out) == len(node.body) and all(map(is_, out, node.body))
        return node if same else replace(node, body=tuple(out))

    def _statement(self, out: list[Stmt], stmt: Stmt) -> None:
        def hoist(node: Expr) -> Expr:
            if isinstance(node, Load) and self._is_slow(node) and node.buffer in self._shapes:
                return self._load(out, node, stmt)
            return node

        def part(child: Node) -> Node:
            return rewrite(child, hoist) if isinstance(child, Expr) else self.visit(child)

        new: Node = stmt
        if effects(stmt).has_masks:
            new = self.visit(stmt) if isinstance(stmt, Block) else map_children(stmt, part)
        assert isinstance(new, Stmt)
        if isinstance(new, Allocate | Bind):
            self._shapes.pop(new.buffer, None)
            if not effects(*new.shape).reads:
                self._shapes[new.buffer] = new.shape
        if isinstance(new, Store) and self._is_slow(new):
            new = self._store(out, new)
        out.append(new)

    def _is_slow(self, access: Load | Store) -> bool:
        if access.mask is None or (self._has_wide_masks and access.buffer.type.bits >= 32):
            return False
        vectors = [index for index in access.indices if index.type.lanes > 1]
        return len(vectors) == 1 and isinstance(vectors[0], Ramp) and vectors[0].stride == Const(1)

    def _load(self, out: list[Stmt], load: Load, at: Stmt) -> Expr:
        assert load.mask
        lanes, mask = load.type.lanes, self._names.let(out, "mask", load.mask, at.loc)
        inside = [
            in_range(end, extent)
            for index, extent in zip(load.indices, self._shapes[load.buffer], strict=True)
            for end in (
                [index.base, add(index.base, lanes - 1)] if isinstance(index, Ramp) else [index]
            )
        ]
        cell = Buffer("loaded", load.type)
        whole = Store(cell, (), select(mask, replace(load, mask=None), const(0, load.type)))
        by_lane: list[Stmt] = []
        if lanes <= _MAX_BRANCHES:
            by_lane.append(Store(cell, (), replace(load, mask=mask)))
        else:
            values = _spill(by_lane, const(0, load.type))

            def load_lane(lane: Expr) -> Stmt:
                return Store(values, (lane,), Load(load.buffer, _in_lane(load.indices, lane)))

            self._each_active(by_lane, mask, load_lane)
            by_lane.append(Store(cell, (), Load(values, _every_lane(lanes))))
        out += Allocate(cell), If(all_of(inside), block(whole), block(*by_lane), loc=at.loc)
        return Load(cell)

    def _store(self, out: list[Stmt], store: Store) -> Stmt:
        assert store.mask
        if store.value.type.lanes <= _MAX_BRANCHES:
            return store

        def fixed(value: Expr) -> Expr:
            if isinstance(value, Ramp):
                return replace(value, base=fixed(value.base))
            return self._names.let(out, "stored", value, store.loc)

        mask, indices = fixed(store.mask), tuple(map(fixed, store.indices))
        whole = replace(store, indices=indices, value=fixed(store.value), mask=None)
        by_lane: list[Stmt] = []
        values = _spill(by_lane, whole.value)

        def store_lane(lane: Expr) -> Stmt:
            return replace(whole, indices=_in_lane(indices, lane), value=Load(values, (lane,)))

        self._each_active(by_lane, mask, store_lane)
        some = If(Reduce(Op.OR, mask), block(*by_lane))
        return If(Reduce(Op.AND, mask), block(whole), block(some), loc=store.loc)

    def _each_active(self, out: list[Stmt], mask: Expr, step: Callable[[Expr], Stmt]) -> None:
        """Run a step for each active lane. Listing them first takes no branch on the mask."""
        lanes, active = Const(mask.type.lanes), _spill(out, mask)
        listed, count = Buffer("listed", INDEX, 1), Buffer("count", INDEX)
        lane, at = self._names.fresh("lane"), self._names.fresh("at")
        note = Store(listed, (Load(count),), lane)
        keep = Store(count, (), add(Load(count), cast(Load(active, (lane,)), INDEX)))
        out += Allocate(listed, (lanes,)), Allocate(count, zeroed=True)
        out.append(For(lane, Const(0), lanes, block(note, keep)))
        out.append(For(at, Const(0), Load(count), block(step(Load(listed, (at,))))))


def _every_lane(lanes: int) -> tuple[Expr, ...]:
    return (Ramp(Const(0), Const(1), lanes),)


def _in_lane(indices: tuple[Expr, ...], lane: Expr) -> tuple[Expr, ...]:
    return tuple(add(x.base, lane) if isinstance(x, Ramp) else x for x in indices)


def _spill(out: list[Stmt], vector: Expr) -> Buffer:
    """Return an array of the lanes, which a loop can index."""
    array, lanes = Buffer("lanes", vector.type.scalar, 1), vector.type.lanes
    out += Allocate(array, (Const(lanes),)), Store(array, _every_lane(lanes), vector)
    return array

"""A marked loop does what the same loop does serially, whatever its body."""

import random
from dataclasses import dataclass, replace

import numpy as np
import pytest

from tests.passes.vector.harness import N, function_of, run
from tilery.ir.build import add, and_, block, eq, le, lt, max_, mod, mul, ne, select, sub, xor
from tilery.ir.expressions import Buffer, Const, Load, Var
from tilery.ir.statements import (
    Allocate,
    Block,
    Check,
    Exit,
    For,
    If,
    Label,
    Labelled,
    Let,
    LoopKind,
    Store,
    While,
)
from tilery.ir.types import INT64
from tilery.ir.visit import statements
from tilery.passes.vector.vectorise import obstacle, vectorise
from tilery.targets.cpu import host_cpu

DATA, OUT, TOTAL = Buffer("data", INT64, 1), Buffer("out", INT64, 1), Buffer("total", INT64)
LANE = Var("i")
ROW = 8  # the elements of `OUT` that belong to one iteration
SIZES = [0, 1, 3, 8, 13, 32, 37]


@dataclass(frozen=True)
class InScope:
    values: tuple = (LANE, N)
    cells: tuple = ()
    arrays: tuple = ()
    labels: tuple = ()


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.names = (f"v{n}" for n in range(10**6))

    def value(self, scope, depth=2):
        pick = self.rng.choice

        def part():
            return self.value(scope, depth - 1)

        options = [lambda: Const(self.rng.randint(-2, 5)), lambda: pick(scope.values)]
        options += [lambda: Load(pick(scope.cells))] * 2
        if depth > 0:
            options += [
                lambda: Load(DATA, (LANE,)),
                lambda: Load(DATA, (and_(part(), 63),)),
                lambda: Load(pick(scope.arrays), (and_(part(), 3),)),
                lambda: pick([add, add, sub, mul, xor, max_])(part(), part()),
                lambda: select(self.condition(scope, depth - 1), part(), part()),
            ]
        return pick(options)()

    def condition(self, scope, depth=1):
        if self.rng.random() < 0.4:
            return eq(mod(self.value(scope, depth), self.rng.randint(2, 3)), 0)
        compare = self.rng.choice([lt, le, ne])
        return compare(self.value(scope, depth), self.value(scope, depth))

    def block(self, scope, depth):
        body = []
        for _ in range(self.rng.randint(1, 4)):
            kind = self.rng.random()
            if kind < 0.15:
                body.append(Let(var := Var(next(self.names)), self.value(scope)))
                scope = replace(scope, values=(*scope.values, var))
            elif kind < 0.25:
                body += Allocate(cell := Buffer("c", INT64)), Store(cell, (), self.value(scope))
                scope = replace(scope, cells=(*scope.cells, cell))
            else:
                stmt = self.compound(scope, depth - 1) if depth and kind < 0.7 else self.step(scope)
                body.append(replace(stmt, variables=(("source", scope.values[-1]),)))
        if scope.labels and self.rng.random() < 0.25:
            body.append(Exit(self.rng.choice(scope.labels)))
        return Block(tuple(body))

    def step(self, scope):
        pick, value = self.rng.choice, self.value(scope, self.rng.randint(0, 2))
        own = (add(mul(LANE, ROW), self.rng.randrange(4)),)
        options = [
            *[Store(pick(scope.cells), (), value)] * 4,
            Store(pick(scope.arrays), (and_(self.value(scope, 1), 3),), value),
            Store(OUT, own, add(mul(Load(OUT, own), 3), value)),
            Store(TOTAL, (), add(Load(TOTAL), value)),
            Check(ne(mod(value, 97), 11), ValueError, "{}", (value,)),
        ]
        return pick(options)

    def compound(self, scope, depth):
        kind = self.rng.random()
        if kind < 0.06:
            own = (mul(LANE, ROW),)
            sides = (self.block(scope, depth).body for _ in range(2))
            ending = (block(*side, Store(OUT, own, self.value(scope))) for side in sides)
            return If(self.condition(scope), *ending)
        if kind < 0.45:
            otherwise = self.block(scope, depth) if kind < 0.2 else Block()
            return If(self.condition(scope), self.block(scope, depth), otherwise)
        label = Label("out")
        inner = replace(scope, labels=(*scope.labels, label))
        if kind < 0.6:
            return Labelled(label, self.block(inner, depth))
        if kind < 0.85:
            var = Var(next(self.names))
            start = self.rng.choice([Const(0), LANE, and_(self.value(scope), 3)])
            stop = self.rng.choice([Const(3), N, add(LANE, 2), and_(self.value(scope), 7)])
            body = self.block(replace(inner, values=(*inner.values, var)), depth)
            return Labelled(label, block(For(var, start, stop, body, self.rng.choice([1, 1, 2]))))
        fuel = Buffer("fuel", INT64)
        test = If(le(Load(fuel), 0), block(Exit(label)))
        loop = While(block(test, Store(fuel, (), sub(Load(fuel), 1)), self.block(inner, depth)))
        filled = Store(fuel, (), and_(self.value(scope), 7))
        return block(Allocate(fuel), filled, Labelled(label, block(loop)))

    def loop(self):
        cells, array = tuple(Buffer(f"c{n}", INT64) for n in range(3)), Buffer("own", INT64, 1)
        scope = InScope(cells=cells, arrays=(array,))
        declared = [Allocate(cell, zeroed=True) for cell in cells]
        declared.append(Allocate(array, (Const(4),), zeroed=True))
        shown = [*map(Load, cells), Load(array, (Const(1),))]
        stores = [Store(OUT, (add(mul(LANE, ROW), 4 + n),), x) for n, x in enumerate(shown)]
        body = block(*declared, self.block(scope, 3), self.block(scope, 2), *stores)
        lanes, copies = self.rng.choice([(2, 1), (4, 1), (4, 1), (2, 2), (2, 3), (8, 1)])
        return For(LANE, Const(0), N, body, kind=LoopKind.VECTOR, lanes=lanes, copies=copies)


def with_total(loop):
    return function_of(
        [DATA, OUT], Allocate(TOTAL, zeroed=True), loop, Store(OUT, (mul(N, ROW),), Load(TOTAL))
    )


def outcome(function, data, size):
    out = np.zeros(max(SIZES) * ROW + ROW, np.int64)
    try:
        run(function, data, out, size)
    except ValueError:
        return "raised"
    return out.tolist()


@pytest.mark.parametrize("seed", range(40))
def test_lanes_agree_with_serial_order(seed):
    loop = Generator(seed).loop()
    assert obstacle(loop) is None
    serial = with_total(replace(loop, kind=LoopKind.SERIAL))
    wide = vectorise(with_total(loop), replace(host_cpu(), fast_masks=seed % 2 == 0))
    assert any(isinstance(s, Store) and s.value.type.lanes > 1 for s in statements(wide.body))
    data = np.random.default_rng(seed).integers(-3, 9, 64)
    for size in SIZES:
        assert outcome(wide, data, size) == outcome(serial, data, size)

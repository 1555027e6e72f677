"""Random functions in the frontend's naive style, whose every access is checked."""

import math
import random

import numpy as np

from tilery.ir import build as b
from tilery.ir import statements as s
from tilery.ir.expressions import Binary, Buffer, Cast, Const, Load, Op, Select, Unary, UnaryOp, Var
from tilery.ir.types import ADDRESS, BOOL, FLOAT32, FLOAT64, INDEX, INT8, OWNER, UINT8, UINT64

TYPES = [INDEX] * 6 + [BOOL, BOOL, FLOAT64, FLOAT32, INT8, UINT8, UINT64]
N, M, K, X = Var("n"), Var("m"), Var("k"), Var("x", type=FLOAT64)
ARRAYS = {Buffer("a", INDEX, 1): N, Buffer("b", FLOAT64, 1): M}

_COMMON = [Op.ADD, Op.ADD, Op.SUB, Op.SUB, Op.MUL, Op.MIN, Op.MAX]
_INTEGER = [*_COMMON, *_COMMON, Op.FLOORDIV, Op.MOD, Op.AND, Op.OR, Op.XOR, Op.SHL, Op.SHR]
BINARY = {
    **{"int": _INTEGER, "uint": _INTEGER},
    **{"float": [*_COMMON, Op.DIV], "bool": [Op.AND, Op.OR, Op.XOR]},
}
UNARY = {
    **dict.fromkeys(("int", "uint"), (UnaryOp.NEG, UnaryOp.ABS, UnaryOp.NOT)),
    "float": (UnaryOp.NEG, UnaryOp.ABS, UnaryOp.SQRT, UnaryOp.FLOOR, UnaryOp.RINT),
    "bool": (UnaryOp.NOT,),
}
_FITS = {Op.ADD: Op.ADD_FITS, Op.SUB: Op.SUB_FITS, Op.MUL: Op.MUL_FITS}


def edge_values(type_):
    if type_.is_float:
        return [0.0, -0.0, 1.0, -1.0, 2.5, math.inf, -math.inf, math.nan]
    least, greatest = type_.limits
    edges = {0, 1, 2, 3, -1, -2, least, least + 1, greatest - 1, greatest}
    return sorted(value for value in edges if least <= value <= greatest)


def random_inputs(rng):
    n, m = rng.randrange(7), rng.randrange(7)
    k = rng.choice([*edge_values(INDEX), *range(-4, 6)])
    scalars = {"n": n, "m": m, "k": k, "x": rng.choice(edge_values(FLOAT64))}
    return scalars, {"a": np.arange(n) * 3 % 5 - 1, "b": np.arange(m) / 3}


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.count = 0

    def function(self):
        none, null = Const(0, type=OWNER), Const(0, type=ADDRESS)
        binds = [s.Bind(array, none, null, (n,), (Const(8),)) for array, n in ARRAYS.items()]
        cells = [Buffer("c", type_) for type_ in (INDEX, INDEX, BOOL, FLOAT64)]
        scope = [N, M, K, X, *map(Load, cells)]
        result = s.Return(tuple(Load(cell) for cell in cells if self.rng.random() < 0.6))
        allocations = [s.Allocate(cell, zeroed=True) for cell in cells]
        body = b.block(*binds, *allocations, *self.block(scope, [], 3).body, result)
        types = tuple(value.type for value in result.values)
        return s.Function("f", (N, M, K, X), types, body, frozenset({N, M}))

    def var(self, type_=INDEX):
        """Names repeat, so some shadow."""
        return Var(f"{type_}_{self.rng.randrange(6)}", type=type_)

    def expr(self, type_, scope, depth=2):
        rng, roll = self.rng, self.rng.random()
        if depth == 0 or roll < 0.3:
            known = [value for value in scope if value.type == type_]
            if known and rng.random() < 0.7:
                return rng.choice(known[-3:] if rng.random() < 0.5 else known)
            return b.const(rng.choice([0, 1] * 4 + edge_values(type_)), type_)

        def operand(of=type_):
            return self.expr(of, scope, depth - 1)

        if type_ == BOOL and roll < 0.75:
            compared = rng.choice(TYPES)
            op = rng.choice([Op.LT, Op.LE, Op.EQ, Op.NE])
            return Binary(op, operand(compared), operand(compared))
        if roll < 0.82:
            return Binary(rng.choice(BINARY[type_.kind]), operand(), operand())
        if roll < 0.88:
            return Unary(rng.choice(UNARY[type_.kind]), operand())
        if roll < 0.95:
            return Select(operand(BOOL), operand(), operand())
        sources = [t for t in TYPES if not (t.is_float and type_.is_integer)]
        return Cast(operand(rng.choice(sources)), type=type_)

    def block(self, scope, labels, depth):
        scope, body = list(scope), []
        for _ in range(self.rng.randint(1, 5)):
            body += self.statements(scope, labels, depth)
        if labels and self.rng.random() < 0.25:
            body.append(s.Exit(self.rng.choice(labels)))
        return b.block(*body)

    def check(self, condition, exception):
        self.count += 1
        return s.Check(condition, exception, f"failure {self.count}")

    def statements(self, scope, labels, depth):
        rng = self.rng
        kinds = ["let", "assign", "assign", "access", "access", "checked", "cell", "raise"]
        match rng.choice(kinds + ["if", "if", "for", "for", "label", "while"] * (depth > 0)):
            case "let":
                let = s.Let(var := self.var(rng.choice(TYPES)), self.expr(var.type, scope))
                scope.append(var)
                return [let]
            case "assign":
                cell = rng.choice([value for value in scope if isinstance(value, Load)])
                return [s.Store(cell.buffer, (), self.expr(cell.type, scope))]
            case "cell":
                store = s.Store(cell := Buffer("d", INDEX), (), self.expr(INDEX, scope))
                scope.append(Load(cell))
                return [s.Allocate(cell), store]
            case "access":
                return self.access(scope)
            case "checked":
                op = rng.choice(list(_FITS))
                x, y = self.expr(INDEX, scope, 1), self.expr(INDEX, scope, 0)
                check = self.check(Binary(_FITS[op], x, y), OverflowError)
                scope.append(var := self.var())
                return [check, s.Let(var, Binary(op, x, y))]
            case "raise":
                failure = b.block(self.check(b.FALSE, ValueError))
                return [s.If(b.all_of(self.expr(BOOL, scope) for _ in range(2)), failure)]
            case "if":
                then, otherwise = (self.block(scope, labels, depth - 1) for _ in range(2))
                otherwise = rng.choice([otherwise, b.block()])
                return [s.If(self.expr(BOOL, scope), then, otherwise)]
            case "for":
                return [self.loop(scope, labels, depth)]
            case "label":
                label = s.Label("next")
                return [s.Labelled(label, self.block(scope, [*labels, label], depth - 1))]
        label, fuel = s.Label("done"), Buffer("fuel", INDEX)
        stop = s.If(b.lt(2, Load(fuel)), b.block(s.Exit(label)))
        burn = s.Store(fuel, (), b.add(Load(fuel), 1))
        loop = s.While(b.block(stop, burn, self.block(scope, [*labels, label], depth - 1)))
        return [s.Allocate(fuel, zeroed=True), s.Labelled(label, b.block(loop))]

    def loop(self, scope, labels, depth):
        rng, counter = self.rng, self.var()
        start = rng.choice([Const(0), Const(1), b.min_(b.max_(self.expr(INDEX, scope), -2), 9)])
        stop = rng.choice([N, M, b.sub(N, 1), Const(2), b.min_(self.expr(INDEX, scope), N)])
        body = self.block([*scope, counter, counter], labels, depth - 1)
        return s.For(counter, start, stop, body, rng.choice([1, 1, 1, 2]))

    def access(self, scope):
        array, extent = self.rng.choice(list(ARRAYS.items()))
        self.count += 1
        index = Var(f"index_{self.count}")
        wrap = s.Let(index, Binary(Op.WRAP, self.expr(INDEX, scope, 1), extent))
        check = self.check(b.in_range(index, extent), IndexError)
        if self.rng.random() < 0.5:
            store = s.Store(array, (index,), self.expr(array.type, scope))
            guarded = s.If(b.in_range(index, extent), b.block(store))
            return [wrap, guarded] if self.rng.random() < 0.6 else [wrap, check, store]
        scope.append(var := self.var(array.type))
        return [wrap, check, s.Let(var, Load(array, (index,)))]

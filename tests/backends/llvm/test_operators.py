"""Every operator, on every type, as a scalar and in vector lanes, against NumPy."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from tests.support.handmade import run_over
from tests.support.oracle import assert_equal
from tilery.ir import expressions as e
from tilery.ir.build import and_, block, const, lt, ne, not_, or_, xor
from tilery.ir.expressions import Op, UnaryOp
from tilery.ir.statements import Allocate, Block, For, Let, Store
from tilery.ir.types import BOOL, FLOAT64, of_dtype
from tilery.targets.cpu import named_cpu, runnable_models

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
FLOATS = ["f4", "f8"]
LANES = pytest.mark.parametrize("lanes", [1, 4])


def samples(code):
    """Sixteen awkward values."""
    if code == "?":
        return np.array([False, True] * 8)
    if code in FLOATS:
        special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 3e38]
        return np.array([*special, 0.5, 1.5, 2.5, -0.5, -2.7, 1 / 3, 7.0, -1.0, 100.25], code)
    info = np.iinfo(code)
    edges = [info.min, info.min + 1, info.max, info.max - 1, info.bits - 1, info.bits]
    return np.array(
        [x % 2**64 for x in [*edges, 0, 1, -1, 2, -2, 3, 7, -7, 100, -64]], "u8"
    ).astype(code)


def check(table, operands, lanes, **options):
    """`table` pairs a function that builds an expression with the expected array."""
    outputs = [np.zeros_like(expected) for _, expected in table]

    def build(*buffers):
        i = e.Var("i")
        at = (e.Ramp(i, const(1), lanes) if lanes > 1 else i,)
        loads = [e.Load(buffer, at) for buffer in buffers[: len(operands)]]
        targets = zip(buffers[len(operands) :], table, strict=True)
        stores = tuple(Store(out, at, make(*loads)) for out, (make, _) in targets)
        return [For(i, const(0), const(len(operands[0])), Block(stores), step=lanes)]

    run_over(build, *operands, *outputs, **options)
    for n, (output, (_, expected)) in enumerate(zip(outputs, table, strict=True)):
        assert_equal(output, expected, what=f"row {n}")


def each(function, *arrays, dtype=None):
    values = [function(*items) for items in zip(*(a.tolist() for a in arrays), strict=True)]
    return np.array(values, dtype or arrays[0].dtype)


def binary_table(a, b):
    table = {Op.LT: a < b, Op.LE: a <= b, Op.EQ: a == b, Op.NE: a != b}
    table |= {Op.MIN: each(min, a, b), Op.MAX: each(max, a, b)}
    if a.dtype.kind != "b":
        table |= {Op.ADD: a + b, Op.SUB: a - b, Op.MUL: a * b}
    if a.dtype.kind == "f":
        return table | {Op.DIV: a / b, Op.COPYSIGN: np.copysign(a, b)}
    table |= {Op.AND: a & b, Op.OR: a | b, Op.XOR: a ^ b}
    if a.dtype.kind == "b":
        return table
    table |= {Op.FLOORDIV: a // b, Op.MOD: a % b, Op.SHL: a << b, Op.SHR: a >> b}
    table[Op.WRAP] = np.where(a < 0, a + b, a)
    info = np.iinfo(a.dtype)
    exact = {Op.ADD_FITS: operator.add, Op.SUB_FITS: operator.sub, Op.MUL_FITS: operator.mul}
    for op, function in exact.items():
        result = function(a.astype(object), b.astype(object))
        table[op] = (info.min <= result) & (result <= info.max)
    return table


def pairs(code):
    return np.repeat(samples(code), 16), np.tile(samples(code), 16)


@LANES
@pytest.mark.parametrize("code", ["?", *INTEGERS, *FLOATS])
@np.errstate(all="ignore")
def test_binary(code, lanes):
    a, b = pairs(code)
    table = [
        (lambda x, y, op=op: e.Binary(op, x, y), want) for op, want in binary_table(a, b).items()
    ]
    check(table, (a, b), lanes)


@LANES
def test_minimum_and_maximum_keep_nan(lanes):
    a, b = (x + 0.0 for x in pairs("f8"))  # either zero may be chosen, so there is only one
    table = [
        (lambda x, y: e.Binary(Op.MINIMUM, x, y), np.minimum(a, b)),
        (lambda x, y: e.Binary(Op.MAXIMUM, x, y), np.maximum(a, b)),
    ]
    check(table, (a, b), lanes)


@LANES
def test_in_range(lanes):
    a, b = pairs("i8")
    b = np.maximum(b, 0)
    check([(lambda x, y: e.Binary(Op.IN_RANGE, x, y), (a >= 0) & (a < b))], (a, b), lanes)


@LANES
@pytest.mark.parametrize("code", ["i1", "i4", "i8", "u1", "u8"])
@np.errstate(all="ignore")
def test_division_by_constants(code, lanes):
    a = samples(code)
    table = [
        (lambda x, op=op, by=by: e.Binary(op, x, const(by, x.type)), function(a, by))
        for by in np.unique(a)
        for op, function in ((Op.FLOORDIV, np.floor_divide), (Op.MOD, np.remainder))
    ]
    check(table, (a,), lanes)


@LANES
@pytest.mark.parametrize("code", [*INTEGERS, *FLOATS])
@np.errstate(all="ignore")
def test_unary(code, lanes):
    a = samples(code)
    table = {UnaryOp.NEG: -a, UnaryOp.ABS: abs(a), UnaryOp.BYTESWAP: a.byteswap()}
    if code in FLOATS:
        names = ["SQRT", "FLOOR", "CEIL", "TRUNC", "RINT"]
        table |= {UnaryOp[name]: getattr(np, name.lower())(a) for name in names}
    else:
        bits = a.view(f"u{a.itemsize}")
        zeros = each(lambda x: 8 * a.itemsize - x.bit_length(), bits, dtype=code)
        table |= {UnaryOp.NOT: ~a, UnaryOp.LEADING_ZEROS: zeros}
        table[UnaryOp.POPCOUNT] = np.bitwise_count(bits).astype(code)
    check([(lambda x, op=op: e.Unary(op, x), want) for op, want in table.items()], (a,), lanes)


@LANES
@pytest.mark.parametrize("code", ["?", *INTEGERS, *FLOATS])
@np.errstate(all="ignore")
def test_casts(code, lanes):
    a = samples(code)
    if code in FLOATS:
        a = np.where(abs(a) < 128, abs(a), 5).astype(code)
    table = [
        (lambda x, to=to: e.Cast(x, type=of_dtype(to).with_lanes(lanes)), a.astype(to))
        for to in map(np.dtype, ["?", *INTEGERS, *FLOATS])
    ]
    bits = np.dtype(f"u{a.itemsize}")
    table.append((lambda x: e.Bitcast(x, type=of_dtype(bits).with_lanes(lanes)), a.view(bits)))
    check(table, (a,), lanes)


@LANES
def test_math_calls_libm(lanes):
    a, b = np.linspace(0.1, 9, 8), np.linspace(-3, 2, 8)
    table = [
        (lambda x, y: e.Math("exp", (x,)), each(math.exp, a)),
        (lambda x, y: e.Math("pow", (x, y)), each(math.pow, a, b)),
        (lambda x, y: e.Math("fmod", (x, y)), each(math.fmod, a, b)),
    ]
    check(table, (a, b), lanes)


@pytest.mark.parametrize("cpu", runnable_models())
@LANES
def test_only_relaxed_operations_fuse(cpu, lanes):
    a, b, c = np.random.default_rng(0).random((3, 64))
    fused = each(lambda x, y, z: float(Fraction(z) - Fraction(x) * Fraction(y)), a, b, c)
    assert not np.array_equal(fused, c - a * b)
    table = [
        (
            lambda x, y, z, inner=inner, outer=outer: e.Binary(
                Op.SUB, z, e.Binary(Op.MUL, x, y, inner), outer
            ),
            fused if inner and outer and named_cpu(cpu).fma else c - a * b,
        )
        for inner, outer in itertools.product([False, True], repeat=2)
    ]
    check(table, (a, b, c), lanes, cpu=cpu)


@pytest.mark.parametrize("lanes", [2, 8, 12])
def test_ramp_shuffle_select_and_reduce(lanes):
    out, totals = np.zeros((2, lanes)), np.zeros(3)

    def build(out, totals):
        ramp = e.Var("ramp", type=FLOAT64.with_lanes(lanes))
        across = e.Ramp(const(0), const(1), lanes)
        small = e.Binary(Op.LT, ramp, e.Broadcast(const(2.0, FLOAT64), lanes))
        return [
            Let(ramp, e.Ramp(const(1.5, FLOAT64), const(2.0, FLOAT64), lanes)),
            Store(out, (const(0), across), e.Shuffle(ramp, ramp, tuple(range(2 * lanes))[::-2])),
            Store(out, (const(1), across), e.Select(small, ramp, const(0.0, ramp.type))),
            Store(totals, (const(0),), e.Reduce(Op.ADD, ramp)),
            Store(totals, (const(1),), e.Cast(e.Reduce(Op.OR, small), type=FLOAT64)),
            Store(totals, (const(2),), e.Cast(e.Reduce(Op.AND, small), type=FLOAT64)),
        ]

    run_over(build, out, totals)
    ramp = 1.5 + 2.0 * np.arange(lanes)
    assert_equal(out, np.array([np.tile(ramp, 2)[::-2], np.where(ramp < 2, ramp, 0)]))
    assert totals.tolist() == [ramp.sum(), 1, 0]


@pytest.mark.parametrize("cpu", runnable_models())
def test_masks_survive_cells_and_lets(cpu):
    """Whatever form the back end keeps them in."""
    a, b = pairs("f8")
    out = np.zeros(a.size, bool)

    def build(a, b, out):
        i = e.Var("i")
        at = (e.Ramp(i, const(1), 8),)
        x, y = e.Load(a, at), e.Load(b, at)
        less, cell = e.Var("less", type=BOOL.with_lanes(8)), e.Buffer("m", BOOL.with_lanes(8))
        body = block(
            Let(less, lt(x, y)),
            Allocate(cell),
            Store(cell, (), not_(less)),
            Store(cell, (), xor(e.Load(cell), lt(x, 1.0)), lt(y, 2.0)),
            Store(out, at, or_(e.Load(cell, (), ne(x, 7.0)), and_(less, lt(x, 0.0)))),
        )
        return [For(i, const(0), const(256), body, step=8)]

    run_over(build, a, b, out, cpu=cpu)
    kept = np.where(b < 2, ~(a < b) ^ (a < 1), ~(a < b))
    assert_equal(out, (kept & (a != 7)) | ((a < b) & (a < 0)))

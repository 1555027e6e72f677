"""Each answer about random integer expressions is compared with brute force."""

import itertools
import random

import numpy as np
import pytest

from tests.passes import interpreter
from tests.passes.building import I, J, K, N, function_of
from tilery.analysis.integers.bounds import Bounds
from tilery.analysis.integers.boxes import Extremes, Span
from tilery.analysis.integers.constants import evaluate
from tilery.analysis.integers.linear import Linear
from tilery.analysis.integers.polynomials import divide, multiply
from tilery.ir.expressions import PREDICATES, Binary, Const, Op, Unary, UnaryOp, Var
from tilery.ir.printer import show
from tilery.ir.types import INDEX, INT8, UINT8
from tilery.ir.visit import free_vars

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RING = [Op.ADD, Op.SUB, Op.MUL]
MONOTONE = [*RING, Op.FLOORDIV, Op.MOD, Op.MIN, Op.MAX]
EVERY = [*MONOTONE, Op.AND, Op.OR, Op.XOR, Op.SHL, Op.SHR]
COMPARISONS = sorted(PREDICATES - {Op.IN_RANGE}, key=lambda op: op.value)
EDGES = [0, 1, -1, 2, 3, 7, 62, 2**31, 2**62, 2**63 - 1, -(2**63)]


def random_expr(rng, leaves, operators, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(leaves)
    a, b = (random_expr(rng, leaves, operators, depth - 1) for _ in range(2))
    if Op.XOR in operators and rng.random() < 0.2:
        return Unary(rng.choice([UnaryOp.NEG, UnaryOp.ABS, UnaryOp.NOT]), a)
    return Binary(rng.choice(operators), a, b)


def everywhere(expr, grid):
    """Return the values on whole arrays. Bytes are few enough to try every pair."""
    match expr:
        case Var(name):
            return grid[name]
        case Const(value):
            return np.full_like(grid["x"], value)
        case Unary(op, a):
            return interpreter.OPERATIONS[op](everywhere(a, grid))
    a, b = everywhere(expr.a, grid), everywhere(expr.b, grid)
    checked = {Op.ADD_FITS: np.add, Op.SUB_FITS: np.subtract, Op.MUL_FITS: np.multiply}
    if exact := checked.get(expr.op):
        return exact(a.astype(int), b) == exact(a, b)
    return (interpreter.OPERATIONS | {Op.MIN: np.minimum, Op.MAX: np.maximum})[expr.op](a, b)


@pytest.mark.parametrize("type_", [INT8, UINT8], ids=str)
def test_ranges_and_proofs_hold_for_every_pair_of_bytes(type_):
    rng, decided = random.Random(0), 0
    leaves = [Var(name, type=type_) for name in "xyxy"]
    leaves += [Const(value, type=type_) for value in (0, 1, 3, 8, 100)]
    values = np.arange(256).astype(str(type_))
    for _ in range(250):
        bounds, grid = Bounds(function_of()), {"x": values.repeat(256), "y": np.tile(values, 256)}
        for _ in range(4):
            a, b = (random_expr(rng, leaves, EVERY, 2) for _ in range(2))
            (low, high), actual = bounds.interval(a), everywhere(a, grid)
            assert low <= actual.min() <= actual.max() <= high, show(a)
            condition = Binary(rng.choice(COMPARISONS), a, b)
            holds, answer = everywhere(condition, grid), bounds.decide(condition)
            assert answer is None or (holds == answer).all(), show(condition)
            decided += answer is not None
            truth = bool(rng.choice(holds))
            bounds.assume(condition, truth)
            grid = {name: array[holds == truth] for name, array in grid.items()}
    assert decided > 100


def test_the_normal_form_and_the_folder_wrap_as_the_machine_does():
    rng = random.Random(1)
    for _ in range(500):
        expr = random_expr(
            rng, [I, J, I, J, *map(Const, rng.sample(EDGES, 3))], EVERY + RING * 4, 4
        )
        known = {var: Const(rng.choice(EDGES)) for var in (I, J)}
        names = {var.name: value.value for var, value in known.items()}
        expected = interpreter.evaluate(expr, names)
        assert evaluate(expr, known.get) == Const(int(expected)), show(expr)
        assert interpreter.evaluate(Linear.of(expr).expr(), names) == expected, show(expr)


def test_a_quotient_and_a_remainder_make_up_the_dividend():
    rng = random.Random(2)

    def polynomial():
        def linear():
            return Linear({x: rng.choice([1, -1, 2]) for x in rng.sample([I, N, K], 2)}, 1)

        return multiply(linear(), linear()) if rng.random() < 0.5 else linear()

    for _ in range(50):
        a, b, c = polynomial(), polynomial(), polynomial()
        assert divide(multiply(a, b), b) == (a, Linear())
        quotient, remainder = divide(multiply(a, b) + c, b)
        assert multiply(quotient, b) + remainder == multiply(a, b) + c


def test_ends_enclose_every_iteration_unless_a_test_fails():
    rng, enclosed, refused = random.Random(3), 0, 0
    box = {I: Span(Const(-2), Const(3)), J: Span(Const(1), Const(4))}

    def is_invariant(expr):
        return free_vars(expr).keys() <= {"k"}

    for _ in range(400):
        expr = random_expr(rng, [I, J, K, Const(3)], MONOTONE, 3)
        ends = Extremes(box, {}, is_invariant, lambda x: x in box).of(expr)
        names = {"k": rng.choice(EDGES)}
        if ends is None or not all(interpreter.evaluate(test, names) for test in ends.tests):
            refused += 1
            continue
        enclosed += 1
        low, high = (interpreter.evaluate(end, names) for end in ends[:2])
        for i, j in itertools.product(range(-2, 3), range(1, 4)):
            assert low <= interpreter.evaluate(expr, names | {"i": i, "j": j}) <= high, show(expr)
    assert enclosed > 100
    assert refused > 20


def test_a_shift_is_a_multiple():
    assert Linear.of(Binary(Op.SHL, I, Const(2))) == Linear({I: 4})
    assert Bounds(function_of()).interval(Binary(Op.SHL, Const(1), Const(63))) == INDEX.limits

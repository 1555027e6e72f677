"""The error of each function, against mpmath on some inputs and NumPy's wider type on many."""

import math
from dataclasses import replace

import mpmath
import numpy as np
import pytest

from tests.passes.vector.harness import N, function_of, run
from tilery import mathlib
from tilery.ir.build import block, const
from tilery.ir.expressions import Buffer, Const, Load, Math, Var
from tilery.ir.statements import Block, For, If, Let, LoopKind, Store
from tilery.ir.types import FLOAT64, of_dtype
from tilery.ir.visit import rewrite_statements, walk
from tilery.passes.vector.expand_math import expand_math
from tilery.passes.vector.vectorise import vectorise
from tilery.targets.cpu import host_cpu

BOUND = 3.5  # leaves half a ULP for the rounding of Python's own result
BINARY = {"pow", "atan2", "hypot"}
EXACT = {
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "pow": mpmath.power,
}
FLOATS = [np.float32, np.float64]


def is_rare(stmt):
    return isinstance(stmt, If) and stmt.rare


def evaluate(name, *args, fma=True, exponent=None):
    """The results in vector lanes, which must be those of scalar code."""
    type_, i = of_dtype(args[0].dtype), Var("i")
    inputs = [Buffer(f"x{n}", type_, 1) for n in range(len(args))]
    outputs = Buffer("lanes", type_, 1), Buffer("scalars", type_, 1)
    constant = () if exponent is None else (const(exponent, type_),)
    call = Math(name, (*(Load(x, (i,)) for x in inputs), *constant))
    wide, plain = (For(i, Const(0), N, block(Store(out, (i,), call))) for out in outputs)
    count = -(-len(args[0]) // 4) * 4
    wide = replace(wide, stop=Const(count), kind=LoopKind.VECTOR, lanes=4)
    cpu = replace(host_cpu(), fma=fma and host_cpu().fma)
    function = expand_math(vectorise(function_of([*inputs, *outputs], wide, plain), cpu), cpu)
    usual = rewrite_statements(function.body, lambda x: Block() if is_rare(x) else x)
    assert {node.name for node in walk(usual) if isinstance(node, Math)} <= {"fma"}
    lanes, scalars = np.zeros((2, count), args[0].dtype)
    run(function, *(np.resize(arg, count) for arg in args), lanes, scalars, count)
    assert_identical(lanes, scalars)
    return lanes[: len(args[0])]


def assert_identical(a, b):
    np.testing.assert_array_equal(a, b)
    np.testing.assert_array_equal(np.signbit(a) | np.isnan(a), np.signbit(b) | np.isnan(b))


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2, 3, 2.0**24, 2.0**53, 2.0**70]
    sizes += [1 - info.epsneg, 1 + info.eps, info.max, np.inf, np.nan]
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def samples(dtype, count, seed=0):
    """Any bits; moderate sizes; and the places at which some function is hard."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    signs = rng.choice([-1.0, 1.0], count)
    groups = [
        np.frombuffer(rng.bytes(count * info.bits // 8), dtype) * 1,  # with quiet NaNs
        signs * 2 ** rng.uniform(-30, 45, count),
        *(rng.uniform(-size, size, count) for size in (1, 4, 30)),
        signs * (1 + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-info.nmant, 0, count)),
        signs * (info.maxexp + rng.uniform(-4, 56, count)) * rng.choice([1, math.log(2)], count),
        np.rint(2 ** rng.uniform(0, 42, count)) * (math.pi / 2),
        rng.uniform(0, info.tiny, count),
    ]
    return np.concatenate([group.astype(dtype) for group in groups])


def arguments(name, dtype, count):
    special, x = special_values(dtype), samples(dtype, count)
    if name not in BINARY:
        closest_to_right_angle = math.ldexp(6381956970095103, 797)
        return [np.concatenate([special, np.array([closest_to_right_angle]).astype(dtype), x])]
    rng, y = np.random.default_rng(1), samples(dtype, count, seed=1)
    pairs = [np.meshgrid(special, special), (x, y), (x, rng.permutation(y))]
    if name == "pow":  # results over the whole range
        doublings = rng.uniform(-1.2, 1, len(x)) * np.finfo(dtype).maxexp
        pairs += (abs(x), doublings / np.log2(abs(x))), (x, rng.integers(-9, 10, len(x)))
    return [np.concatenate([pair[n].ravel().astype(dtype) for pair in pairs]) for n in (0, 1)]


def from_libm(name, *args):
    """In float64, which settles the special values of both types."""
    if name.startswith("erf"):
        return np.array([getattr(math, name)(x) for x in args[0]])
    return getattr(np, name)(*(arg.astype(float) for arg in args))


def worst_error(name, results, *args):
    """In ULP, with its arguments. Infinities, NaNs and the signs of zeros must be right too."""
    info, expected = np.finfo(results.dtype), from_libm(name, *args)
    rounded = expected.astype(results.dtype)
    ordinary = np.isfinite(rounded) & (expected != 0)
    assert_identical(results[~ordinary], rounded[~ordinary])
    spacing = np.spacing(np.minimum(abs(rounded), np.nextafter(info.max, 0))).astype(float)
    errors = np.where(ordinary, abs(results - expected) / spacing, 0)
    assert not np.isnan(errors).any()

    # libm is only good enough to say which inputs deserve a closer look.
    exact, found = EXACT.get(name) or getattr(mpmath, name), []
    with mpmath.workprec(120):
        for at in {*np.argsort(errors)[-100:], *range(0, len(errors), len(errors) // 100)}:
            inputs = [float(arg[at]) for arg in args]
            if ordinary[at] and all(0 < abs(x) < math.inf for x in inputs) and errors[at] > 0:
                error = abs(exact(*map(mpmath.mpf, inputs)) - float(results[at])) / spacing[at]
                found.append((float(error), inputs))
            else:
                found.append((errors[at], inputs))
    return max(found)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(
    ("dtype", "fma"), [(np.float32, True), (np.float64, True), (np.float64, False)]
)
@pytest.mark.parametrize("name", mathlib.FUNCTIONS)
def test_error_over_the_whole_range(name, dtype, fma):
    args = arguments(name, dtype, 4000)
    error, inputs = worst_error(name, evaluate(name, *args, fma=fma), *args)
    assert error <= BOUND, inputs


def test_float32_without_fma():
    args = arguments("pow", np.float32, 1000)
    assert worst_error("pow", evaluate("pow", *args, fma=False), *args)[0] <= 0.51


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 7, 64, -1, -2, -3, -12, 0.5, 1.5, 2.5, -1.5])
def test_constant_exponents(exponent, dtype):
    (x,) = arguments("sqrt", dtype, 2000)
    results = evaluate("pow", x, exponent=exponent)
    error, inputs = worst_error("pow", results, x, np.full_like(x, exponent))
    assert error <= BOUND, inputs


def test_a_constant_exponent_is_cheap():
    x, i = Buffer("x", FLOAT64, 1), Const(0)
    store = Store(x, (i,), Math("pow", (Load(x, (i,)), const(1.5, FLOAT64))))
    nodes = list(walk(expand_math(function_of([x], store), host_cpu()).body))
    assert len(nodes) < 50
    assert not any(isinstance(node, If | Math) for node in nodes)


def test_a_sine_and_its_cosine_share_one_reduction():
    x, angle = Buffer("x", FLOAT64, 1), Var("angle", type=FLOAT64)
    stores = [Store(x, (Const(n),), Math(name, (angle,))) for n, name in enumerate(["sin", "cos"])]
    function = expand_math(function_of([x], Let(angle, Load(x, (N,))), *stores), host_cpu())
    assert sum(isinstance(node, If) for node in walk(function.body)) == 1
    run(function, results := np.array([1e22, 0]), 0)
    assert results.tolist() == pytest.approx([math.sin(1e22), math.cos(1e22)], rel=1e-15)


def test_results_that_can_be_exact_are():
    pairs = [(b, e) for b in range(-40, 1000) for e in range(54) if abs(b) ** e < 2**53]
    base, exponent = np.array(pairs, float).T
    assert evaluate("pow", base, exponent).tolist() == [b**e for b, e in pairs]
    tens, twos = np.arange(-300.0, 300), np.arange(-1074.0, 1024)
    assert_identical(evaluate("log10", np.array([float(f"1e{n:.0f}") for n in tens])), tens)
    assert_identical(evaluate("log2", np.ldexp(1.0, twos.astype(int))), twos)
    assert_identical(evaluate("exp2", twos), np.ldexp(1.0, twos.astype(int)))


def test_other_functions_are_left_alone():
    x, i = Buffer("x", FLOAT64, 1), Const(0)
    function = function_of([x], Store(x, (i,), Math("nextafter", (Load(x, (i,)),) * 2)))
    assert expand_math(function, host_cpu()) is function

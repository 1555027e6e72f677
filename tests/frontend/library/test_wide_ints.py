"""Within one expression, an int may pass 64 bits before it is reduced or made a float."""

import itertools
import math
import random

import numpy as np
import pytest

import tilery
from tests.frontend.sources import define, switch
from tests.support.oracle import assert_same, compiled, lowered, remarks_of
from tilery.ir.expressions import Wide
from tilery.ir.statements import Check
from tilery.ir.visit import walk
from tilery.remarks import Topic

EDGES = [0, 1, -1, 3, -7, 10**10, 2**53 + 1, -(2**62), 2**63 - 1, -(2**63)]
RANDOM = random.Random(0)
TRIPLES = [
    *itertools.product(EDGES, repeat=3),
    *(
        tuple(RANDOM.choice([1, -1]) * RANDOM.getrandbits(RANDOM.randrange(64)) for _ in "abc")
        for _ in range(1000)
    ),
]


def outcome(function, *args):
    """Return the result, or the type of the exception. An int beyond 64 bits is an overflow."""
    try:
        result = function(*args)
    except (ArithmeticError, ValueError) as error:
        return type(error)
    too_large = type(result) is int and not -(2**63) <= result < 2**63
    return OverflowError if too_large else (type(result), repr(result))


def assert_agree(expressions, triples):
    f = switch("a, b, c", expressions)
    kernel = compiled(f)
    for (which, text), triple in itertools.product(enumerate(expressions), triples):
        assert outcome(kernel, which, *triple) == outcome(f, which, *triple), (text, triple)


def test_a_product_is_reduced():
    assert_agree(
        [
            *("a * b % c", "a * b // c", "(a * b + c) % 1000000007", "a * b >> 64", "(a + b) // 2"),
            *(
                "a * b * c % (c - 1)",
                "(a * b + 1) // (c * c)",
                "a * b & c",
                "(a + c - b) % c",
                "-a // b % 10",
            ),
            *(
                "a ** 2 % (2**89 - 1) // 2**30",
                "abs(a * b) >> (c & 127)",
                "divmod(a * 9, c | 16)[1] if c > 0 else 0",
            ),
            *("pow(a * b, 5, c | 1)", "a * b // c - a", "(a << (b & 63)) % c"),
        ],
        TRIPLES,
    )


def test_wrapping_is_enough_for_masks():
    expressions = [
        *("(a * 25214903917 + 11) % 2**48", "(a * 0x100000001b3) & 0x7fffffffffffffff"),
        *("(a ^ (a << 13)) & 0xffffffff", "(a * 0x9E3779B97F4A7C15 % 2**64) >> 40"),
        *("(a * b + 2**63) % 2**64 - 2**63", "(a * b & 2**64 - 1) / 2**64", "a * b % 2**64 % 97"),
        *("np.uint64(a * b * c * a % 2**64)", "~(a * b) % 2**63"),
    ]
    assert_agree(expressions, TRIPLES)
    program, _ = lowered(switch("a, b, c", expressions), 0, 1, 2, 3, pass_limit=2)
    assert not any(isinstance(x, Wide | Check) for x in walk(program.functions[0].body))


def test_a_wide_int_is_rounded_once():
    assert_agree(
        [
            *("a / b", "a * b / c", "c / (a * b)", "(a * b + 1) / (c * c - 1)", "float(a * b + c)"),
            *("a * b * 0.5", "1.5 / (a * b - b * c)", "math.sqrt(a * a + b * b)"),
        ],
        TRIPLES,
    )


def test_a_factorial_is_made_a_float():
    assert_agree(
        [
            *("float(math.factorial(a))", "0.5 ** a / math.factorial(a)", "b / math.factorial(a)"),
            *("math.factorial(a) / b", "math.factorial(a % 35) % b"),
        ],
        [(n, b, 0) for n in range(-1, 210) for b in (1, -3, 2**62 + 1)],
    )


def test_a_quotient_of_factorials():
    pairs = list(itertools.product(range(262), range(0, 262, 3)))
    pairs += [(n + d, n) for n in (300, 1000, 4097) for d in (-300, -90, -1, 0, 1, 5, 6, 80, 200)]
    pairs += [(20_000, 19_996), (3, 20_000), (20_000, 3)]
    f = define("def f(n, k): return math.factorial(n) / math.factorial(k)")
    kernel = compiled(f)
    assert [outcome(kernel, *x) for x in pairs] == [outcome(f, *x) for x in pairs]


def test_a_product_of_factorials_is_made_a_float():
    assert_agree(
        [
            "1.5 / (-math.factorial(a) * c)",
            "math.factorial(a) / (math.factorial(b) * math.factorial(a - b))",
        ],
        list(itertools.product(range(0, 351, 7), range(0, 180, 13), (0, 1, -(2**62) - 1))),
    )


def test_the_logarithm_of_a_factorial():
    f = define("def f(n): return math.log(math.factorial(n)), math.log2(math.factorial(n))")
    for n in (-1, 0, 1, 20, 21, 170, 171, 251, 5000):
        assert_same(f, n, ulps=4)


def test_powers_and_counts_of_up_to_128_bits():
    pairs = [
        (n, k, 10**9 + 7) for n in range(-3, 120, 5) for k in range(128) if abs(n) ** k < 2**128
    ]
    assert_agree(["a**b % c", "1 / 2**b", "math.comb(a, b) * 0.5", "math.perm(a, b) % c"], pairs)


@pytest.mark.parametrize("text", ["a * b * c * a % 7", "a**b % 7", "(a << b) % 7", "a * b + c"])
def test_any_other_wide_int_is_a_limit(text):
    f, args = define(f"def f(a, b, c): return {text}"), (2**62, 200, 2**62)
    with pytest.raises(OverflowError, match="64 bits"):
        compiled(f)(*args)


def test_jit_reduces_a_product():
    def f(a, b, m):
        return a * b % m

    assert tilery.jit(f, cache=False)(10**10, 10**10, 97) == 73


def test_updates_and_stores():
    def f(out, a, b):
        term, total, m = 1, 0.0, 2**61 - 1
        for k in range(len(out)):
            out[k] = a * b * k
            total += term / math.factorial(k)
            total += a * b
            total += np.int64(k) / +(a * b)
            m %= a * b
            term *= 0.5
        return total, m

    assert_same(f, np.zeros(40), 10**12 + 1, 10**11 + 3)


def test_a_number_that_is_an_int_only_at_first():
    def f(a, seed, m):
        fnv = 0xCBF29CE484222325
        for x in a:
            seed = ((seed * 25214903917 + 11) % m) ^ x
            fnv = ((fnv ^ int(x)) * 0x100000001B3) & (2**63 - 1)
        return seed, fnv

    assert_same(f, np.arange(9), 2**47 + 5, 10**15)


def test_lanes_that_overflow_take_the_wide_path():
    def f(a, out, k, m):
        for i in range(len(a)):
            out[i] = int(a[i]) * k % m

    args = np.array([t[0] for t in TRIPLES]), np.zeros(len(TRIPLES), int), 10**9, 2**61 - 1
    assert_same(f, *args)
    assert any(x.topic == Topic.VECTORISATION and x.done for x in remarks_of(f, *args))


def test_a_periodic_subscript_needs_no_wide_path():
    def f(a, out, n):
        for i in range(n):
            out[i] = a[(i - 1 + n) % n] + a[(i + n + 1) % n] + (i & -i)

    args = np.arange(9.0), np.zeros(9), 9
    assert_same(f, *args)
    assert any(x.topic == Topic.BOUNDARY_SPLITTING and x.done for x in remarks_of(f, *args))


def test_indices_stay_affine():
    def f(a, out, k):
        for i in range(len(out)):
            out[i] = a[(i + k) // 2] * (i * k % 7)

    args = np.arange(50.0), np.zeros(40), 9
    assert_same(f, *args)
    assert any(x.topic == Topic.VECTORISATION and x.done for x in remarks_of(f, *args))

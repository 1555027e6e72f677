"""Which helpers are inlined and which are called, and that a call means what inlining would."""

import contextlib
import math
import random
import traceback

import numpy as np
import pytest

import tilery
from tests.frontend.sources import define
from tests.support.oracle import assert_same, compiled, lowered
from tilery.api.specialise import compiling
from tilery.frontend.interpreter import inlining
from tilery.ir.statements import Call, Role
from tilery.ir.visit import statements

A = np.array([3.0, -1.5, 4.0, 1.0, -5.0])
TABLE = np.arange(5.0)
CALLED = {"inline_helpers": False}

LARGE = """
def large(t, c):
    x = 0.5
    for _ in range(8):
        step = (x * x * x + c * x - t) / (3 * x * x + c)
        x = min(max(x - step, -t), t)
        if abs(step) < 1e-12:
            break
    return x + math.sqrt(abs(x * c + t))
"""


def callees(function, *args, **options):
    return sorted(f.source_name for f in lowered(function, *args, **options)[0].functions[1:])


def assert_same_when_called(function, *args, called):
    assert callees(function, *args, **CALLED) == sorted(called.split())
    return assert_same(function, *args, **CALLED)


def with_calls(count, indent=""):
    calls = "".join(f"{indent}    t = 2 + large(t, {k + 1}.0)\n" for k in range(count))
    loop = "    for _ in range(int(t)):\n" * bool(indent)
    return define(f"{LARGE}def f(t):\n{loop}{calls}    return t")


def tree(depth, body="h{0}(x) - 0.25 * h{0}(x + 1)"):
    levels = "".join(f"def h{k + 1}(x): return {body.format(k)}\n" for k in range(depth))
    return define(
        f"def h0(x): return x * 0.5 if x > 0 else -x\n{levels}def f(x): return h{depth}(x)"
    )


def test_a_large_helper_with_many_calls_is_compiled_once():
    f = with_calls(12)
    entry, helper = lowered(f, 3.0)[0].functions
    assert helper.role is Role.HELPER
    assert sum(isinstance(stmt, Call) for stmt in statements(entry.body)) == 12
    assert_same(f, 3.0)


def test_a_helper_is_inlined_if_it_is_called_once_or_in_a_loop():
    assert callees(with_calls(1), 3.0) == []
    assert callees(with_calls(4), 3.0) == ["large"]
    assert callees(with_calls(4, indent="    "), 3.0) == []


def test_a_small_helper_is_inlined_however_often_it_is_called():
    f = define("def g(x): return x * x + 1\ndef f(x): return " + " + ".join(["g(x)"] * 60))
    assert callees(f, 1.5) == []


def test_a_debug_build_inlines_every_helper():
    assert callees(with_calls(4), 3.0, debug=True) == []


def test_a_tree_of_helpers_gives_code_in_proportion_to_its_depth():
    def size(depth):
        with compiling(function := tree(depth)):  # The compiler recurs once for each level.
            return sum(f.body.node_count for f in lowered(function, 1.0)[0].functions)

    assert size(40) < 3 * size(20) < 6000
    assert_same(tree(10), 1.0)


def test_a_tree_of_helpers_with_distinct_large_constants_stays_small(monkeypatch):
    def with_constants(depth):
        level = "def h{1}(x, k): return h{0}(x, 2 * k) - h{0}(x + 1, 2 * k + 1)\n"
        levels = "".join(level.format(n, n + 1) for n in range(depth))
        return define(f"def h0(x, k): return x * k\n{levels}def f(x): return h{depth}(x, 100_000)")

    monkeypatch.setattr(inlining, "MAX_LARGE_INT_SETS", 16)
    assert sum(f.body.node_count for f in lowered(with_constants(20), 1.0)[0].functions) < 6000
    assert_same(with_constants(7), 1.0)


def test_large_constants_stay_unbounded():
    def scaled(x, k):
        return x * (k * k * k * k * k % 1009)

    def f(x):
        return scaled(x, 1 << 40), scaled(x, 1 << 41), scaled(x, 2), scaled(x, 3)

    assert_same_when_called(f, 1.5, called="scaled scaled scaled")


def test_a_tree_of_helpers_that_do_nothing_stays_small():
    levels = "".join(f"def h{k + 1}(x): h{k}(x); h{k}(x)\n" for k in range(30))
    assert len(callees(define(f"def h0(x): pass\n{levels}def f(x): h30(x)"), 1.0)) < 30


def test_a_function_that_is_full_calls_a_helper_that_has_one_call(monkeypatch):
    f = define(f"{LARGE}def f(t): return large(t * t + t, 1.0)")
    monkeypatch.setattr(inlining, "FULL_FUNCTION", 1)
    assert callees(f, 3.0) == ["large"]


def test_the_limit_on_size_counts_all_the_functions(monkeypatch):
    monkeypatch.setattr("tilery.frontend.interpreter.callees.MAX_OPERATIONS", 100)
    with pytest.raises(tilery.CompileError, match="'f' is too large"):
        lowered(tree(30), 1.0)


def test_a_tree_whose_leaves_each_have_their_own_exponent_compiles(monkeypatch):
    monkeypatch.setattr("tilery.frontend.interpreter.inlining.MAX_UNSHARED_CALLS", 20)
    lines = ["def h0(x, n): return x ** n", "def f(x): return h11(x, 0)"]
    step = "def h{1}(x, n): return h{0}(x, 2 * n) + h{0}(x, 2 * n + 1)"
    f = define("\n".join([*lines, *(step.format(k, k + 1) for k in range(11))]))
    assert len(lowered(f, 1.0)[0].functions) < 30
    assert_same(f, -1.0)


def test_a_tree_whose_calls_alternate_in_type_stays_small():
    f = tree(20, "h{0}(float(x)) + h{0}(np.float32(x))")
    assert sum(function.body.node_count for function in lowered(f, 1.0)[0].functions) < 6000


@pytest.mark.parametrize("inline_helpers", [True, False])
def test_calls_that_nest_too_deeply_are_refused(inline_helpers):
    kernel = compiled(tree(70), inline_helpers=inline_helpers)
    with pytest.raises(tilery.CompileError, match="nested too deeply: the limit is 64"):
        kernel(1.0)


def test_each_kind_of_argument_has_its_own_function():
    def halve(x):
        return x / 2

    def f(x, k):
        return halve(x), halve(x + 1), halve(k), halve(np.float32(x))

    assert_same_when_called(f, 1.5, 3, called="halve halve halve")


def test_constants_that_the_compiler_needs_stay_constant():
    def pick(items, k):
        return items[k]

    def low_bits(x, k):
        return x & ((1 << k) - 1)

    def power(x, k):
        return x**k

    def following(k):
        return k + 1

    def f(x, n):
        items = (x, n, None)
        masks = low_bits(n, 3), low_bits(n, 63)
        powers = power(n, 2), power(n, -1), power(x, 2.0), power(x, 3.0)
        return pick(items, 0), pick(items, 1), masks, powers, items[following(0) - following(1)]

    assert callees(f, 1.1, 4, **CALLED).count("power") == 4
    assert_same(f, 1.1, 4, ulps=1, **CALLED)


def test_an_exponent_stays_constant_through_a_branch():
    def scaled(x, n):
        if n < 0:
            n = -n
        return x * 10**-n + (2**n - 1) / 4

    def f(x):
        return scaled(x, 2), scaled(x, -3), scaled(x, 70)

    assert_same_when_called(f, 1.5, called="scaled scaled scaled")


def test_a_closure_over_a_value_that_has_no_slots_is_inlined():
    @contextlib.contextmanager
    def first_of(a):
        yield a[0]

    def f(a):
        manager = first_of(a)

        def scaled(x):
            with manager as first:
                return x / first

        return scaled(a[1])

    assert "scaled" not in callees(f, A, **CALLED)
    assert assert_same(f, A, **CALLED) == -0.5


def test_a_closure_over_a_method_or_an_exception_is_called():
    def f(a):
        found, error = [0.0], ValueError("negative")
        push = found.append

        def keep(x):
            if x < -2:
                raise error
            push(x)

        for x in a:
            keep(x)
        return found

    assert "keep" in callees(f, A, **CALLED)
    assert assert_same(f, A[:2], **CALLED) == [0.0, 3.0, -1.5]
    assert isinstance(assert_same(f, A, **CALLED), ValueError)


def test_arguments_may_overlap():
    def shift(target, source):
        for i in range(len(target)):
            target[i] = source[i] + 1
        target += source

    def f(a):
        b = a * 2
        shift(a[1:], a[:-1])
        shift(b, b)
        first = a[0]
        shift(a, a[::-1])
        return b, first, a[0]

    assert_same_when_called(f, A, called="shift shift")


def test_results_are_new_arrays_or_the_arguments_themselves():
    def doubled(a):
        return (a * 2, len(a)) if a[0] > 0 else None

    def cleared(a):
        a[0] = 0
        return a

    def tail(a):
        return a[1:]

    def f(a):
        tail(a)[0] = 7
        return doubled(a), doubled(-a), cleared(a) is a

    assert_same_when_called(f, A, called="cleared doubled")


def test_a_new_array_takes_its_order_from_axes_of_length_one():
    def add(a, b):
        return a + b

    def f(a, b):
        return add(a, b).ravel("K"), add(a, b).strides[1]

    for rows in (3, 1):
        assert_same_when_called(
            f, np.ones((rows, 4)), np.arange(12.0).reshape(4, 3).T, called="add"
        )


def test_a_helper_sees_the_present_globals_and_enclosing_variables():
    def f(x):
        def scaled(k):
            return TABLE[k] * x

        def bump():
            nonlocal x, fresh
            x, fresh = x + 1, 5

        fresh: int
        first = scaled(1)
        bump()
        TABLE[2] = x
        return first, scaled(2), fresh

    assert_same_when_called(f, 1.5, called="scaled")


def test_a_helper_may_change_a_list():
    def push(items, x):
        items.append(x)

    def made(x):
        return [x]

    def f(x):
        items = made(x)
        for k in range(9):
            push(items, items[-1] + k)
        return items, made(1)

    assert "push" in callees(f, 0.5, **CALLED)
    assert_same(f, 0.5, **CALLED)


def noisy(x):
    print("at", x)
    return x + random.random()


def test_prints_and_draws_keep_their_order(capsys):
    def f(n):
        random.seed(1)
        out = np.empty(n)
        for i in range(n):
            out[i] = noisy(i) * random.random()
        return out

    assert_same_when_called(f, 3, called="noisy")
    assert capsys.readouterr().out == "at 0\nat 1\nat 2\n" * 2


def root(x):
    return math.sqrt(x)


def roots(x, y):
    first = root(x)
    return first + root(y)


def test_a_traceback_shows_each_call():
    def f(x, y):
        total = roots(1.0 + x * x, 2.0 + y * y)
        return total + roots(x, y)

    def lines(function, *args):
        with pytest.raises(ValueError, match=r"math domain|nonnegative") as caught:
            function(*args)
        entries = traceback.extract_tb(caught.value.__traceback__)
        return [(x.name, x.lineno) for x in entries if x.name in ("f", "roots", "root")]

    assert callees(f, 1.0, 1.0, **CALLED) == ["root", "roots"]
    for args in (-1.0, 1.0), (1.0, -1.0):
        assert lines(compiled(f, **CALLED), *args) == lines(f, *args)


def test_recursion_may_pass_through_a_called_helper():
    f = define("""
        def even(n): return True if n == 0 else odd(n - 1)
        def odd(n): return False if n == 0 else even(n - 1)
        def f(n): return even(n), odd(n + 2)
    """)
    assert assert_same(f, 7, **CALLED) == (False, True)


def test_many_solves_share_one_solver_and_fail_at_their_own_lines():
    def f(a, b, v):
        x = np.linalg.solve(a, v)
        y = np.linalg.solve(b, x)
        return np.linalg.solve(a, y)

    a = np.arange(25.0).reshape(5, 5) + 30 * np.eye(5)
    (solver,) = lowered(f, a, a, A)[0].functions[1:]
    assert (solver.source_name, solver.role) == ("solve", Role.OPERATION)
    assert_same(f, a, a.copy(), A, rtol=1e-12)
    with pytest.raises(np.linalg.LinAlgError) as caught:
        compiled(f)(a, np.zeros((5, 5)), A)
    entries = traceback.extract_tb(caught.value.__traceback__)
    assert [x.lineno - f.__code__.co_firstlineno for x in entries if x.name == "f"] == [2]


def test_an_operation_in_a_loop_is_inlined_only_if_it_has_one_use():
    def inverts(count):
        return define("def f(a):\n    for m in a:\n" + "        m[:] = np.linalg.inv(m)\n" * count)

    assert callees(inverts(1), np.ones((3, 5, 5)), optimise=False) == []
    assert callees(inverts(2), np.ones((3, 5, 5)), optimise=False) == ["inv"]


def test_an_operation_that_has_tasks_is_called_even_then():
    f = define("def f(a):\n    for row in a:\n        row.sort()")
    assert callees(f, np.ones((3, 3)), optimise=False) == ["sort"]


def test_matrix_products_share_a_function_only_if_they_are_many():
    def chain(count):
        return define("def f(a, b):\n" + "    a = a @ b + 1\n" * count + "    return a")

    a = np.arange(25.0).reshape(5, 5) / 50
    assert callees(chain(3), a, a, optimise=False) == []
    assert set(callees(chain(16), a, a, optimise=False)) == {"matmul"}
    assert_same(chain(16), a, a.copy(), rtol=1e-12, optimise=False)


def test_explain_names_the_calls_and_shows_the_helper():
    text = str(tilery.njit(with_calls(4)).explain(3.0))
    assert "'large' is compiled once" in text
    assert "for _ in range(8):" in text


def double(a, b):
    for i in range(len(a)):
        b[i] = 2 * a[i]


def doubles(x, y):
    double(x, y)


def test_explain_spells_a_helpers_guard_in_its_own_names():
    assert "a and b do not overlap" in str(compiled(doubles, **CALLED).explain(A, A.copy()))


def test_exported_nests_are_those_that_a_schedule_sees():
    (scop,) = compiled(doubles, **CALLED).scops(A, A.copy())
    assert scop.to_jscop() == compiled(doubles).scops(A, A.copy())[0].to_jscop()

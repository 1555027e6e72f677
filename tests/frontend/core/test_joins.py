"""Where types meet: the value is always Python's, and the common cases cost nothing."""

import warnings

import numpy as np
import pytest

import tilery
from tests.frontend.programs import program
from tests.frontend.sources import define
from tests.support.oracle import assert_same, lowered, options_of, remarks_of
from tilery.abi.signature import sig_of
from tilery.frontend import translate
from tilery.ir.expressions import Binary, Op
from tilery.ir.statements import Allocate, Bind, For, If, Labelled, Store
from tilery.ir.types import FLOAT32, FLOAT64, INT32, INT64
from tilery.ir.verifier import verify
from tilery.ir.visit import statements, walk
from tilery.pipeline import passes

# So many passes take the flags out of loops.
BEFORE_SCHEDULING = [step.name for step in passes(options_of(), [])].index("derive_flags") + 1


def body_of(function, *args, fastmath=False):
    translated = translate(function, tuple(map(sig_of, args)), fastmath=fastmath)
    verify(translated)
    return translated.functions[0].body


def found(cls, *code):
    return [node for node in walk(*code) if isinstance(node, cls)]


def assert_same_type(actual, expected):
    """Only its 64-bit twin in NumPy may stand for a Python number."""
    twins = {int: np.int64, float: np.float64, complex: np.complex128}
    assert type(actual) in (type(expected), twins.get(type(expected)))


def accumulator(start, update):
    return define(f"""
        def f(a):
            s = {start}
            for i in range(len(a)):
                {update}
            return s
    """)


@pytest.mark.filterwarnings("ignore:'s' starts as")
@pytest.mark.parametrize(
    ("start", "update", "dtype", "storage"),
    [
        ("0.0", "s += a[i]", np.float64, FLOAT64),
        ("0.0", "s += a[i]", np.float32, FLOAT32),
        ("0", "s += a[i] * a[i]", np.float32, FLOAT32),
        ("0", "s += a[i]", np.int32, INT32),
        ("0", "s += a[i]", np.int64, INT64),
        ("1", "s = s * a[i] + 0.5", np.float64, FLOAT64),
        ("np.inf", "s = min(s, a[i])", np.float32, FLOAT32),
        ("0", "s = max(s, abs(a[i]))", np.float64, FLOAT64),
        ("0.0", "s += max(a[i], 0)", np.float64, FLOAT64),
        ("200", "if a[i] < s: s = a[i]", np.int32, INT32),
        ("0.0", "s += a[i] if i % 2 else 0.0", np.float64, FLOAT64),
        ("np.inf", "if a[i] < s: s = a[i]", np.float64, FLOAT64),
        ("-1", "if a[i] > s: s = int(a[i])", np.uint8, INT64),
    ],
)
def test_an_accumulator_is_one_plain_cell(start, update, dtype, storage):
    f, a = accumulator(start, update), np.array([3.3, 0, 200, 7.1]).astype(dtype)
    loops = found(For, lowered(f, a, pass_limit=BEFORE_SCHEDULING)[0].functions[0].body)
    cells = [x.buffer for x in found(Store, *loops) if x.buffer.name != "result"]
    assert [(cell.name, cell.type) for cell in cells] == [("s", storage)]
    for items in a, a[:0], a[1:2]:
        assert_same_type(assert_same(f, items), f(items))


@pytest.mark.filterwarnings("ignore:'s' starts as")
@pytest.mark.parametrize("update", ["if a[i] > 5: s += a[i]", "s = max(a[i], s)"])
def test_a_flag_that_depends_on_data_leaves_its_loop_in_lanes(update):
    f, a = accumulator("0", update), np.arange(-100, 1, dtype=np.int32)
    assert any("vector" in str(remark.topic).lower() and remark.done for remark in remarks_of(f, a))
    for items in a[:-1], a, a + 6, -a:
        assert type(assert_same(f, items)) is type(f(items))


def test_the_mean_of_nothing_divides_by_zero():
    def f(a):
        s, n = 0.0, 0
        for x in a:
            if x > 0:
                s += x
                n += 1
        return s / n

    assert isinstance(assert_same(f, -np.ones(3)), ZeroDivisionError)
    assert assert_same(f, np.ones(3)) == 1


def test_a_narrow_sum_gets_a_warning():
    with pytest.warns(UserWarning, match=r"sum\(\) starts as an int, but becomes uint8"):
        assert assert_same(define("def f(a): return sum(a)"), np.full(3, 100, np.uint8)) == 44


@pytest.mark.filterwarnings("ignore:.* starts as")
@pytest.mark.parametrize(("start", "dtype"), [("0.0", float), ("0", np.uint8), ("False", "f4")])
def test_what_follows_a_join_is_pythons(start, dtype):
    uses = [
        *("1 / s", "s / s", "3 // s", "3 % s", "s ** -1.0", "divmod(1, s)[1]", "s - 1", "s * 0.1"),
        *("ratio(1, s)", "1 / (s, 2)[0]", "1 / [s][0]", "1 / (s if len(a) < 9 else 1)"),
        *("1 / max(s, 0)", "sum(a) / len(a)", "s"),
    ]
    cases = "".join(f"\n            if which == {i}: return {use}" for i, use in enumerate(uses))
    f = define(f"""
        def f(which, a):
            def ratio(x, y):
                return x / y
            s = {start}
            for x in a:
                s += x{cases}
    """)
    for which in range(len(uses)):
        for a in np.zeros(0, dtype), np.zeros(2, dtype), np.ones(2, dtype):
            if not isinstance(actual := assert_same(f, which, a), Exception):
                with np.errstate(all="ignore"):
                    assert_same_type(actual, f(which, a))


@pytest.mark.parametrize("decorate", [tilery.njit, tilery.jit])
def test_a_float32_accumulator_gets_a_warning(decorate):
    def f(a):
        s = 0.0
        for x in a:
            s = x + s * 0.5
        return s

    with pytest.warns(UserWarning, match="'s' starts as a float, but becomes float32"):
        decorate(f, cache=False)(np.ones(9, np.float32))
    with warnings.catch_warnings(action="error"):
        decorate(f, cache=False)(np.ones(9))


@pytest.mark.filterwarnings("ignore:'s' starts as")
@pytest.mark.parametrize(
    ("start", "update", "dtype"),
    [
        ("0.0", "s += max(a[i] - 8, 0)", np.float64),
        ("0.1", "s = s * 3 if a[i] > 5 else s + a[i]", np.float32),
        ("250", "s = a[i] if i == 2 else s + 100", np.uint8),
        ("(1 << 60) + 1", "s = s + 2 if a[i] > 5 else s / 3", np.float64),
        ("True", "s = s + s if i else s", np.int8),
        ("0", "s = s * 1j if i == 2 else s - a[i]", np.float32),
    ],
)
def test_a_flag_is_kept_where_the_types_behave_differently(start, update, dtype):
    a = np.array([7, 9.1, 200.5, 1, 8]).astype(dtype)
    for length in range(len(a) + 1):
        assert_same(accumulator(start, update), a[:length])


def test_a_cell_is_private_to_the_iteration_that_sets_it():
    def f(a, out):
        for i in range(a.shape[0]):
            total = 0.0
            for j in range(a.shape[1]):
                term = a[i, j]
                if term > 0:
                    total += term
            out[i] = total

    body = body_of(f, np.ones((2, 2)), np.ones(2))
    outer, _ = found(For, body)
    assert found(Allocate, body) == [s for s in outer.body.body if isinstance(s, Allocate)]
    assert len(found(Allocate, body)) == 1
    assert len(found(Store, found(If, body)[0])) == 1
    assert not found(Labelled, body)


def test_a_loop_variable_is_not_stored_by_its_loop():
    def f(a):
        for k in range(len(a)):
            a[k] = 0
        return k

    (loop,) = found(For, body_of(f, np.ones(2)))
    assert [store.buffer.name for store in found(Store, loop)] == ["a"]


def test_choices_without_effects_need_no_branch():
    def f(x, y, i):
        return max(x, 0), min(x, y), x if 0 < i < 5 else -x

    body = body_of(f, np.float64(1), 2.0, 3)
    assert not found(If, body)
    assert {Op.MIN, Op.MAX} <= {node.op for node in found(Binary, body)}


def test_fastmath_relaxes_arithmetic():
    f, a = accumulator("0.0", "s += a[i] ** 2"), np.ones(2)
    for fastmath in (False, True):
        floats = [x for x in found(Binary, body_of(f, a, fastmath=fastmath)) if x.type.is_float]
        assert {(x.op, x.relaxed) for x in floats} == {(Op.MUL, fastmath), (Op.ADD, fastmath)}


def test_statements_know_their_source():
    def helper(a, k):
        a[k] = k

    def f(a):
        for i in range(0, len(a), 2):
            helper(a, i)

    body = body_of(f, np.ones(2))
    (store,), (loop,) = found(Store, body), found(For, body)
    assert all(stmt.loc for stmt in statements(*loop.body.body))
    assert (store.loc.function, store.loc.caller.function) == ("helper", "f")
    assert store.loc.caller.line == loop.loc.line + 1 == store.loc.line + 4
    assert "k" in dict(store.variables)
    assert loop.id


def test_nested_accumulators_do_not_multiply_the_work():
    depth = 18
    lines = [f"{' ' * d} s{d} = 0.0\n{' ' * d} for i{d} in range(len(a)):" for d in range(depth)]
    lines += [f"{' ' * depth} s{depth} = a[0]"]
    lines += [f"{' ' * (d + 1)} s{d} += s{d + 1}" for d in reversed(range(depth))]
    f = define("\n".join(["def f(a):", *lines, " return s0"]))
    assert len(found(Allocate, body_of(f, np.ones(1)))) == depth


@pytest.mark.filterwarnings("ignore:.* starts as")
@pytest.mark.parametrize("seed", [seed for seed in range(30) if len(program(seed)) < 800])
def test_random_programs(seed):
    arrays = (
        np.array([0.3, -2.7, 1e8, 5.1], np.float32),
        np.array([1.1, -0.0, 7.3, -4.6]),
        np.array([5, -3, 2**54 + 1, 0]),
        np.array([200, 3, 0, 77], np.uint8),
    )
    for n in (0, 1, 4):
        assert_same(define(program(seed)), n, *arrays, np.zeros(4))


@pytest.mark.filterwarnings("ignore:'s' starts as")
def test_a_flag_that_follows_from_the_bounds_stays_out_of_the_loops():
    def f(a, scale):
        s = 0
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                s += a[i, j]
        return (s + 1) * scale

    outer, _ = found(For, body_of(f, np.ones((1, 1), np.float32), 0.1))
    assert [store.buffer.type for store in found(Store, outer)] == [FLOAT32]
    for shape in [(0, 2), (2, 0), (2, 3)]:
        assert_same(f, np.ones(shape, np.float32), 0.1)


def test_an_operator_in_place_does_not_rebind_its_array():
    def f(a, steps):
        inner = a[1:-1]
        for _ in range(steps):
            inner += 1

    assert len(found(Bind, body_of(f, np.ones(4), 2))) == 1


@pytest.mark.parametrize("before", ["pass", "k = last = -1"])
def test_an_inner_loops_variables_are_private_if_its_bounds_never_change(before):
    text = f"""
        def f(a, n):
            {before}
            for i in range(len(a)):
                for k in range(BOUND):
                    last = a[i] - k
                    if last < 0:
                        break
                a[i] = k + last
    """
    fixed, varying = (define(text.replace("BOUND", bound)) for bound in ("n - 1", "n - i"))
    a = np.array([2.0, 9.0, 0.5, 4.0])
    body = body_of(fixed, a, 4)
    assert found(Allocate, body) == found(Allocate, found(For, body)[0])
    for n in (0, 2, 5):
        assert_same(fixed, a, n)
        assert_same(varying, a, n)


def test_without_a_loop_a_result_keeps_its_very_type():
    def f(x):
        return max(x, 0)

    assert [type(assert_same(f, x)) for x in (-1.0, 1.0)] == [int, float]

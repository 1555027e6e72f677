"""Whole kernels whose subscripts, exits or bounds depend on data."""

import numpy as np
import pytest

from tests.support.oracle import assembly_of, assert_same, compiled, lowered, remarks_of
from tilery.ir.expressions import Binary, Expr, Load, Op
from tilery.ir.statements import For, If, Store, While
from tilery.ir.visit import statements, walk
from tilery.remarks import Topic
from tilery.targets.cpu import runnable_models

RNG = np.random.default_rng(0)
SIZES = [0, 1, 2, 3, 4, 5, 33, 70]
CPUS = runnable_models()


def did(topic, function, *args, **options):
    return any(r.topic is topic and r.done for r in remarks_of(function, *args, **options))


def nodes_of(function, *args, **options):
    return list(walk(lowered(function, *args, **options)[0].functions[0].body))


def vectors_in(nodes):
    return [node for node in nodes if isinstance(node, Expr) and node.type.lanes > 1]


def neighbours(cells):
    h, w = cells.shape
    after = np.zeros_like(cells)
    for y in range(h):
        for x in range(w):
            around = 0
            for dy in range(-1, 2):
                for dx in (-1, 0, 1):
                    if cells[(y + dy) % h, (x + dx) % w]:
                        around += 1
            after[y, x] = around == 3 or (around == 4 and cells[y, x])
    return after


def periodic(a, out, n):
    for i in range(n):
        left = (i - 2) % n
        out[i] = a[left] - a[(i + 1) % n]


def clamped(a, out, n):
    for i in range(n):
        total = 0.0
        for k in range(-3, 4):
            total += a[min(max(i + k, 0), len(a) - 1)]
        out[i] = total


def in_place(a, out, n):
    for i in range(1, n):
        a[(i + 2) % len(a)] += a[i]
        if a[i] > 1.9:
            break


@pytest.mark.parametrize("kernel", [periodic, clamped, in_place])
def test_boundaries(kernel):
    for size in SIZES:
        for n in size, size - 1, size + 2, -(2**63):
            assert_same(kernel, RNG.random(size), np.zeros(size + 2), n)
    assert did(Topic.BOUNDARY_SPLITTING, kernel, np.zeros(9), np.zeros(9), 9)


@pytest.mark.parametrize(("kernel", "op"), [(periodic, Op.MOD), (clamped, Op.MIN)])
def test_the_interior_runs_in_plain_vectors(kernel, op):
    nodes = nodes_of(kernel, np.zeros(9), np.zeros(9), 9)
    loops = [vectors_in(walk(node.body)) for node in nodes if isinstance(node, For)]
    assert any(loop and all(getattr(v, "op", None) is not op for v in loop) for loop in loops)


def test_a_small_modulus_is_no_boundary():
    def alternate(a, out):
        for i in range(len(out)):
            out[i] = a[(i + 1) % 2]

    assert not did(Topic.BOUNDARY_SPLITTING, alternate, np.zeros(2), np.zeros(9))


@pytest.mark.parametrize("cpu", CPUS)
def test_counting_neighbours(cpu):
    for size in SIZES:
        assert_same(neighbours, RNG.random((3, size)) < 0.4, cpu=cpu)


def test_neighbours_are_counted_in_bytes():
    cells = np.zeros((3, 3), bool)
    assert did(Topic.UNROLLING, neighbours, cells)
    wide = [v for v in vectors_in(nodes_of(neighbours, cells)) if v.type.lanes >= 16]
    assert {v.type.bits for v in wide if isinstance(v, Binary) and v.op is Op.ADD} == {8}


def test_only_short_inner_loops_are_unrolled():
    def long_inside(a):
        for _ in range(3):
            for i in range(50):
                a[i] += 1

    def leaves_early(a):
        for i in range(len(a)):
            for k in range(1, 8, 2):
                if a[i] < k:
                    break
                a[i] -= k

    assert not did(Topic.UNROLLING, long_inside, np.zeros(50))
    assert did(Topic.UNROLLING, leaves_early, np.zeros(50))
    assert_same(leaves_early, np.arange(30.0))


def widened_arithmetic(a, b, out, scaled):
    for i in range(len(a)):
        x, y = int(a[i]), int(b[i])
        out[i] = max(abs(x - y), (3 * x + y) // 9) + (x * y >> 3) % 7 + (-x if x < y else y << 2)
        scaled[i] = (x - y) * 0.5 + i


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint16, np.int32])
def test_narrowed_arithmetic_is_exact(dtype):
    info = np.iinfo(dtype)
    values = np.array([info.min, info.min + 1, 0, 1, 100, info.max - 1, info.max], dtype)
    a, b = (side.ravel() for side in np.meshgrid(values, values))
    args = a, b, np.zeros(len(a), np.int64), np.zeros(len(a))
    assert_same(widened_arithmetic, *args)
    assert vectors_in(nodes_of(widened_arithmetic, *args))


def conditional_bytes(flags, a, out):
    for i in range(len(flags)):
        if flags[i] and i < len(a):
            out[i] = a[i]


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_masked_accesses(dtype, cpu):
    a = np.arange(1, 101, dtype=dtype)
    for share in 0, 0.5, 1:
        for size in 7, 70, 100:
            flags = RNG.random(100) < share
            assert_same(conditional_bytes, flags, a[:size], np.zeros_like(a), cpu=cpu)


def test_bytes_need_no_vector_masks_without_instructions_for_them():
    args = np.zeros(9, bool), np.zeros(9, np.uint8), np.zeros(9, np.uint8)
    nodes = nodes_of(conditional_bytes, *args, cpu="haswell")
    assert vectors_in(nodes)
    assert not any(isinstance(node, Load | Store) and node.mask for node in nodes)


def test_both_sides_of_a_branch_share_a_store():
    def grade(a, out):
        for i in range(len(a)):
            if a[i] < 50:
                out[i] = 0
            elif a[i] < 150:
                out[i] = 7
            else:
                out[i] = 255

    args = RNG.integers(0, 256, 200, np.uint8), np.ones(200, np.uint8)
    assert_same(grade, *args)
    nodes = nodes_of(grade, *args, cpu="haswell")
    assert vectors_in(nodes)
    assert not any(isinstance(node, Store) and node.mask for node in nodes)


def halving_steps(starts, out):
    for i in range(len(starts)):
        n, steps = int(starts[i]), 0
        while abs(n) > 20:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        out[i] = steps


def test_lanes_leave_a_while_loop_one_by_one():
    args = np.arange(-15, 125), np.zeros(140, np.int64)
    assert_same(halving_steps, *args)
    assert any(vectors_in(walk(n)) for n in nodes_of(halving_steps, *args) if isinstance(n, While))


def test_a_search_among_integers_stays_scalar():
    def least_factors(out):
        for n in range(len(out)):
            d = 2
            while d * d <= n:
                if n % d == 0:
                    break
                d += 1
            out[n] = d

    assert not did(Topic.VECTORISATION, least_factors, np.zeros(9, np.int64), cpu="haswell")


def triple(a, limit):
    for i in range(len(a)):
        if a[i] != limit:
            a[i] = 3 * int(a[i])


@pytest.mark.parametrize("sign", [1, -1])
def test_only_an_active_lane_overflows(sign):
    largest = sign * (2**63 // 3)
    a = np.array([largest, largest + sign] * 20)
    assert vectors_in(nodes_of(triple, a, 0))
    assert_same(triple, a, largest + sign)
    with pytest.raises(OverflowError):
        compiled(triple)(a, 0)


def wander(steps, position):
    longest = 0
    for step in steps:
        if step:
            position = 3 * position + 1
        else:
            position -= 7
        longest = max(longest, position)
    return position, longest


def test_a_short_branch_becomes_selections():
    steps = RNG.random(30) < 0.5
    assert_same(wander, steps, 5)
    assert_same(wander, np.zeros(30, bool), 2**63 - 1)  # only the other side would overflow
    with pytest.raises(OverflowError):
        compiled(wander)(steps, 2**62)
    branches = [node for node in nodes_of(wander, steps, 5) if isinstance(node, If)]
    assert all(branch.guard for branch in branches)


@pytest.mark.parametrize("cpu", ["avx512", "neon"])
def test_code_is_made_for_other_processors(cpu):
    assert "ret" in assembly_of(neighbours, np.zeros((3, 3), bool), cpu=cpu)
    assert "ret" in assembly_of(halving_steps, *np.zeros((2, 3), np.int64), cpu=cpu)


def histogram(values, counts):
    for v in values:
        counts[int(v)] += 1


def joint_statistics(rows, columns, weights, totals, largest):
    seen = np.int64(0)
    for i in range(len(rows)):
        if weights[i] > 0:
            totals[rows[i], columns[i]] += weights[i]
            largest[rows[i]] = max(largest[rows[i]], weights[i])
            seen += weights[i]
    return seen


def copies_are_used(function, *args):
    return any("into a copy" in remark.message for remark in remarks_of(function, *args))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_scattered_sums_on_threads(threads):
    options = {"threads": threads, "thread_threshold": 10}
    for size in 0, 1, 3000:
        one = RNG.uniform(-5, 5, size), np.arange(10, dtype=np.uint8)[::2]
        assert_same(histogram, *one, **options)
        rows, columns, weights = RNG.integers(-3, 3, (3, size))
        many = rows, columns, weights * 2**61, np.ones((3, 4), np.int64), np.full(3, -9)
        assert_same(joint_statistics, *many, **options)
    assert copies_are_used(histogram, *one)
    assert copies_are_used(joint_statistics, *many)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 5.0, -6.0, 2.0**63, -(2.0**63)])
def test_bad_subscripts_raise_as_in_python(bad):
    values, counts = np.r_[np.ones(2000), bad, 2], np.zeros(5, np.int64)
    assert isinstance(assert_same(histogram, values, counts, parallel=False), Exception)
    assert_same(histogram, values, counts, threads=2, thread_threshold=10)


def test_the_usual_subscript_is_not_wrapped():
    nodes = nodes_of(histogram, np.zeros(3), np.zeros(3, np.int64), parallel=False)
    loop = next(node for node in nodes if isinstance(node, For))
    usual = [stmt for stmt in loop.body.body if not isinstance(stmt, If)]
    assert any(isinstance(stmt, Store) and stmt.indices for stmt in statements(*usual))
    assert not any(isinstance(node, Binary) and node.op is Op.WRAP for node in walk(*usual))


def test_sums_whose_order_shows_stay_in_order():
    def ranks(keys, counts, out):
        for i in range(len(keys)):
            out[i] = counts[keys[i]]
            counts[keys[i]] += 1

    keys = RNG.integers(0, 4, 3000)
    assert not copies_are_used(ranks, keys, np.zeros(4, np.int64), keys.copy())
    assert not copies_are_used(histogram, keys, np.zeros(4))
    assert_same(histogram, keys, keys[-4:], threads=2, thread_threshold=10)

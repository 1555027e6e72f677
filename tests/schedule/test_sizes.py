"""The real tile and vector widths, with sizes of 0, 1 and either side of each."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.case import dominant, rand
from benchmarks.suites import loops
from tests.schedule.probes import assert_optimised_same, lowered, remarks, rewritten
from tests.support.oracle import run_ir
from tilery.ir.build import FALSE, and_, block, le, not_, sub
from tilery.ir.expressions import Ramp
from tilery.ir.statements import Check, For, If, LoopKind, Prefetch, Save, Store
from tilery.ir.visit import statements
from tilery.remarks import Topic
from tilery.targets.cpu import runnable_models
from tilery.targets.policy import CpuPolicy

# A shortlist keeps this quick: the host, and AVX2 where that is another model.
MODELS = ["host", *(name for name in runnable_models()[1:] if name in ("haswell", "sse2"))][:2]


def around(*widths):
    return sorted({0, 1, *(width + step for width in widths for step in (-1, 0, 1))})


def detail(kernel, args, topic, cpu):
    found = remarks(kernel, *args, cpu=cpu, thread_threshold=1)
    return next(remark.detail for remark in found if remark.topic is topic)


def check(kernel, *args, cpu="host"):
    assert_optimised_same(kernel, *args, cpu=cpu, thread_threshold=1)


def wide(*shape):
    """Cut from a larger array, so that every size has the same signature."""
    return rand(*(max(extent, 2) for extent in shape))


def product(n, m, depth, A, B, C):
    for i in range(n):
        for j in range(m):
            for k in range(depth):
                C[i, j] += A[i, k] * B[k, j]


@pytest.mark.parametrize("cpu", MODELS)
def test_register_tiles(cpu):
    def args(n, m, depth):
        return n, m, depth, wide(n, depth), wide(depth, m), wide(n, m)

    sizes = detail(product, args(2, 2, 2), Topic.REGISTER_TILING, cpu)
    for n in around(sizes.tile_rows, sizes.row_grain, CpuPolicy().block_rows):
        check(product, *args(n, 5, 3), cpu=cpu)
    for m in around(sizes.lanes, sizes.tile_columns, sizes.column_grain, sizes.columns):
        check(product, *args(sizes.tile_rows + 1, m, 3), cpu=cpu)
    for depth in around(sizes.lanes, sizes.depth):
        check(product, *args(sizes.tile_rows + 1, sizes.tile_columns + 1, depth), cpu=cpu)


class PackedError(Exception):
    pass


def test_small_and_thin_products_are_not_packed():
    def trap(stmt):
        packs = isinstance(stmt, Store) and stmt.buffer.name == "columns"
        return Check(FALSE, PackedError, "") if packs else stmt

    def args(n, m, depth):
        return n, m, depth, wide(n, depth), wide(depth, m), wide(n, m)

    program = lowered(product, *args(2, 2, 2))[0]
    trapped = rewritten(program, trap)
    for sizes in [(8, 8, 8), (5000, 3, 3)]:
        run_ir(trapped, *args(*sizes))
        assert_optimised_same(product, *args(*sizes))
    with pytest.raises(PackedError):
        run_ir(trapped, *args(24, 24, 24))


def test_register_tiles_prefetch_their_operands():
    program = lowered(product, 2, 2, 2, *[wide(2, 2)] * 3)[0]
    hints = (stmt for stmt in statements(program.functions[0].body) if isinstance(stmt, Prefetch))
    assert {hint.buffer.name for hint in hints} == {"A", "B"}


def row_sums_and_scaling(n, A, x, y):
    for i in range(n):
        for j in range(len(x)):
            y[i] += A[i, j] * x[j]
    for i in range(n):
        A[i, 0] = y[i]
        y[i] *= y[i]


@pytest.mark.parametrize("cpu", MODELS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_vector_widths(cpu, dtype):
    for n in around(2, 4, 8, 16, 32, 64):
        arrays = wide(n, 5), wide(5), wide(n)
        check(row_sums_and_scaling, n, *(array.astype(dtype) for array in arrays), cpu=cpu)


def test_blocks_of_a_factorisation():
    for n in (2, 63, 64, 65, 90):
        check(loops.cholesky, dominant(n))


def test_tiles_of_a_transposition():
    for n in around(128)[2:]:
        check(loops.transpose, rand(n, 257), np.zeros((257, n)))
    check(loops.transpose, rand(3, 257), np.zeros((257, 3)))


def test_a_transposition_stores_whole_vectors():
    program = lowered(loops.transpose, *[wide(2, 2)] * 2)[0]
    stores = (stmt for stmt in statements(program.functions[0].body) if isinstance(stmt, Store))
    assert any(store.indices and isinstance(store.indices[-1], Ramp) for store in stores)


def test_a_task_takes_many_small_tiles_of_a_transposition():
    def columns(a):
        return a.transpose(0, 4, 5, 1, 2, 3).flatten()

    check(columns, rand(2, 3, 2, 3, 2, 17))
    check(columns, rand(2, 2, 2, 17, 3, 2))
    args = zeros((8, 8, 3, 3, 20, 20))
    assert Topic.TILING in {remark.topic for remark in remarks(columns, *args)}
    run_ir(rewritten(lowered(columns, *args)[0], _count_tasks), *args, threads=2)


def test_blocks_of_time_steps():
    for steps in around(6, 64):
        check(loops.jacobi, steps, rand(23, 5), rand(23, 5, seed=1))
    for rows in range(2, 12):
        check(loops.jacobi, 7, rand(rows, 11), rand(rows, 11, seed=1))


def uneven_planes(steps, U, V):
    n, m, p = U.shape
    for _ in range(steps):
        for i in range(1, n - 1):
            for j in range(2, m - 1):
                for k in range(p):
                    V[i, j, k] = U[i - 1, j + 1, k] - 0.5 * U[i + 1, j - 2, k]
        for i in range(n):
            for j in range(m - 1):
                for k in range(p):
                    U[i, j, k] = 0.25 * V[i, j + 1, k] + V[i, j, k]


def test_strips_of_planes():
    for shape in (9, 14, 3), (3, 2, 1), (20, 7, 2):
        arguments = 7, rand(*shape), rand(*shape, seed=1)
        assert_optimised_same(uneven_planes, *arguments, small_tiles=True, thread_threshold=1)
    choice = detail(uneven_planes, arguments, Topic.DIRECTIVES, "host")
    assert choice.schedule[-1].strips.cone.slope == 3


def test_jammed_rows_and_diagonals():
    for n in around(6, 30, 48)[1:]:
        for m in (1, 15, 16, 31, 125):
            check(loops.time_warp, rand(n), rand(m), np.ones((n + 1, m + 1)))


class EnoughTasksError(Exception):
    pass


def _count_tasks(stmt):
    """In place of a parallel loop, fail if it has a task for each of 64 threads."""
    if isinstance(stmt, If):  # An attempt would catch the failure.
        return replace(stmt, attempt=False)
    if isinstance(stmt, Save):
        return block()
    if not isinstance(stmt, For) or stmt.kind is not LoopKind.PARALLEL:
        return stmt
    enough = le(64, sub(stmt.stop, stmt.start))
    enough = and_(enough, stmt.threaded_if) if stmt.threaded_if else enough
    return block(Check(not_(enough), EnoughTasksError, ""), replace(stmt, body=block()))


def zeros(*shapes):
    return [np.zeros(shape) for shape in shapes]


@pytest.mark.parametrize(
    ("kernel", "args"),
    [
        (loops.matmul, zeros(*[(900, 900)] * 3)),
        (loops.cholesky, [np.eye(1500)]),
        (loops.transpose, zeros(*[(4000, 4000)] * 2)),
        (loops.jacobi, [40, *zeros(*[(2800, 2800)] * 2)]),
        (loops.diffusion_3d, [20, *zeros(*[(200, 200, 200)] * 2)]),
        (loops.gauss_seidel, [20, *zeros((2000, 2000))]),
        (loops.column_tridiagonal, zeros(*[(3500, 3500)] * 2)),
        (loops.gravity, zeros((8000, 3), 8000, (8000, 3))),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_large_cases_have_tasks_for_64_threads(kernel, args):
    program = rewritten(lowered(kernel, *args, verify=False)[0], _count_tasks)
    with pytest.raises(EnoughTasksError):
        run_ir(program, *args, threads=64)

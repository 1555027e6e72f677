import ctypes
import mmap
from dataclasses import replace

import numpy as np
import pytest

from tests.passes.vector.harness import N, function_of, run
from tests.support.oracle import assembly_of, assert_equal, assert_same, compiled, lowered
from tilery.ir.build import add, block, cast, const, lt, mul, ne
from tilery.ir.expressions import Binary, Buffer, Const, Load, Op, Ramp, Select, Var
from tilery.ir.printer import show
from tilery.ir.statements import (
    Allocate,
    Call,
    Check,
    Exit,
    For,
    If,
    Label,
    LoopKind,
    Return,
    Store,
)
from tilery.ir.types import FLOAT64, INT64, of_dtype
from tilery.ir.visit import rewrite, rewrite_statements, statements, walk
from tilery.passes.vector.vectorise import obstacle, vectorise
from tilery.targets.cpu import host_cpu

A, B, C = (Buffer(name, FLOAT64, 1) for name in "abc")
CELL = Buffer("cell", FLOAT64)
J, K = Var("j"), Var("k")


def marked(*body, stop=N, lanes=4, copies=1):
    return For(J, Const(0), stop, block(*body), kind=LoopKind.VECTOR, lanes=lanes, copies=copies)


def vectorised(buffers, *body, fast_masks=False):
    return vectorise(function_of(buffers, *body), replace(host_cpu(), fast_masks=fast_masks))


def loops_in(function):
    return [stmt for stmt in statements(function.body) if isinstance(stmt, For)]


def before_a_guard_page(values):
    """A copy, past whose end any access crashes."""
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    copy = pages[mmap.PAGESIZE - values.nbytes : mmap.PAGESIZE].view(values.dtype)
    copy[:] = values
    return copy


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("fast_masks", [False, True])
@pytest.mark.parametrize(("dtype", "copies"), [("f8", 1), ("f4", 3), ("u1", 2)])
def test_tails_stay_inside_the_arrays(dtype, copies, fast_masks, in_place):
    a, b = (Buffer(name, of_dtype(np.dtype(dtype)), 1) for name in "ab")
    loop = marked(
        Store(b, (J,), add(Load(a, (J,)), Load(b if in_place else a, (J,)))), copies=copies
    )
    function = vectorised([a, b], loop, fast_masks=fast_masks)
    assert loops_in(function)[0].step == 4 * copies
    for size in [*range(27), *range(62, 80)]:
        x, y = (before_a_guard_page(np.arange(size, dtype=dtype)) for _ in range(2))
        run(function, x, y, size)
        assert y.tolist() == list(range(0, 2 * size, 2))


@pytest.mark.parametrize("count", [1, 3, 4, 6, 8, 13, 23])
def test_constant_counts(count):
    loop = marked(Store(A, (J,), add(Load(A, (J,)), 1)), stop=Const(count), copies=2)
    run(vectorised([A], loop), a := before_a_guard_page(np.zeros(count)), 0)
    assert a.tolist() == [1] * count


def test_a_repeatable_loop_needs_no_masks():
    function = vectorised([A, B], marked(Store(B, (J,), Load(A, (J,))), lanes=8, copies=2))
    assert not any(getattr(node, "mask", None) for node in walk(function.body))


def test_the_tail_of_two_vectors_needs_no_loop():
    loop = marked(Store(B, (J,), Load(A, (J,))), copies=2)
    assert len(loops_in(vectorised([A, B], loop, fast_masks=True))) == 1


def test_long_loops_align_their_stores():
    function = vectorised([A], marked(Store(A, (J,), cast(J, FLOAT64))), fast_masks=True)

    def lane_numbers(node):
        return Ramp(Const(0), Const(1), 4) if isinstance(node, Ramp) else node

    def tell_lane(stmt):
        """Stores the lane's number in place of the counter."""
        is_store = isinstance(stmt, Store)
        return replace(stmt, value=rewrite(stmt.value, lane_numbers)) if is_store else stmt

    function = replace(function, body=rewrite_statements(function.body, tell_lane))
    for skipped in range(4):
        a = np.zeros(100)[skipped:]
        run(function, a, len(a))
        assert a[40] == a[40:].ctypes.data // 8 % 4


def test_inactive_lanes_neither_load_nor_raise():
    far = Const(1 << 40)
    wild = Store(B, (J,), add(Load(A, (far,)), Load(A, (add(J, far),))))
    never = If(lt(Load(A, (J,)), 0), block(Check(lt(N, 0), ValueError, "no"), wild))
    nonzero = Check(ne(Load(A, (J,)), 0), ZeroDivisionError, "at {}", (J,))
    function = vectorised([A, B], marked(never, nonzero))
    a, b = np.ones(7), np.zeros(7)
    run(function, a, b, 7)
    assert not b.any()
    a[5] = 0
    with pytest.raises(ZeroDivisionError, match="at 5"):
        run(function, a, b, 7)


@pytest.mark.parametrize("copies", [1, 2, 3])
def test_a_register_tile_is_straight_arithmetic(copies):
    width, cells = 4 * copies, [Buffer(f"sum{row}", FLOAT64) for row in range(4)]
    column = Load(B, (add(mul(K, width), J),))
    updates, stores = [], []
    for row, cell in enumerate(cells):
        updates.append(Store(cell, (), add(Load(cell), mul(Load(A, (add(K, row),)), column))))
        stores.append(Store(C, (add(J, row * width),), Load(cell)))
    body = [Allocate(cell, zeroed=True) for cell in cells]
    body += For(K, Const(0), Const(5), block(*updates)), If(lt(J, N), block(*stores))
    function = vectorised([A, B, C], marked(*body, stop=Const(width), copies=copies))

    (inner,) = loops_in(function)
    for node in walk(inner):
        assert not isinstance(node, If | Select)
        assert getattr(node, "mask", None) is None
    a, b, c = np.arange(8.0), np.arange(5.0 * width), np.zeros((4, width))
    run(function, a, b, c.ravel(), width - 1)
    expected = np.array([a[row : row + 5] for row in range(4)]) @ b.reshape(5, width)
    expected[:, -1] = 0
    assert (c == expected).all()


@pytest.mark.parametrize("copies", [1, 2, 3, 4])
@pytest.mark.parametrize(("op", "expected"), [(Op.ADD, np.sum), (Op.MAXIMUM, np.max)])
def test_reductions(op, expected, copies):
    update = Store(CELL, (), Binary(op, Load(CELL), Load(A, (J,)), relaxed=True))
    first = Allocate(CELL), Store(CELL, (), const(-50, FLOAT64))
    last = Store(B, (Const(0),), Load(CELL))
    function = vectorised([A, B], *first, marked(update, copies=copies), last)
    for size in range(35):
        a, b = -np.random.default_rng(size).integers(1, 99, size).astype(float), np.zeros(1)
        run(function, a, b, size)
        assert b[0] == expected([-50, *a])


def test_the_last_lane_wins_a_collision():
    where = Buffer("where", INT64, 1)
    function = vectorised([where, A], marked(Store(A, (Load(where, (J,)),), cast(J, FLOAT64))))
    a = np.zeros(2)
    run(function, np.array([0, 1, 0, 0, 1, 1]), a, 6)
    assert a.tolist() == [3, 5]


def test_affine_subscripts_stay_ramps():
    loop = marked(Store(B, (add(J, N),), Load(A, (add(mul(J, 2), 1),))))
    function = vectorised([A, B], loop, fast_masks=True)
    accesses = [node for node in walk(function.body) if isinstance(node, Load | Store)]
    assert all(isinstance(access.indices[0], Ramp) for access in accesses)
    assert {access.indices[0].stride.value for access in accesses} == {1, 2}


@pytest.mark.parametrize(
    ("stmt", "reason"),
    [
        (Call((), "f", ()), "calls a function"),
        (Return(), "returns"),
        (Exit(Label("break")), "left early"),
        (Store(CELL, (), add(Load(CELL), Load(A, (J,)))), "outlives an iteration"),
        (Allocate(C, (N,)), "only at run time"),
        (Allocate(C, (Const(1000),)), "has over"),
        (marked(), "holds a vector loop"),
    ],
)
def test_obstacles(stmt, reason):
    assert reason in obstacle(marked(stmt))


def test_a_loop_with_an_obstacle_runs_serially():
    (loop,) = loops_in(vectorised([], marked(Allocate(C, (N,)))))
    assert (loop.kind, loop.step) == (LoopKind.SERIAL, 1)


def test_nothing_marked_changes_nothing():
    function = function_of([A], For(J, Const(0), N, block(Store(A, (J,), cast(J, FLOAT64)))))
    assert vectorise(function, host_cpu()) is function


def test_the_stores_of_a_result_are_aligned_too():
    def f(a):
        return -a

    assert_same(f, np.arange(1001.0))
    assert "head = " in show(lowered(f, np.ones(3), cpu="avx512")[0])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_the_stride_of_a_narrow_channel_is_tested_at_run_time(dtype):
    def last_channel(image):
        return image[:, -1] + 1

    for channels in range(2, 6):
        for count in (2, 31, 64, 200):
            values = before_a_guard_page(np.arange(count * channels).astype(dtype))
            image = values.reshape(count, channels)
            assert_equal(compiled(last_channel)(image), last_channel(image))
    assert "vpshufb" in assembly_of(last_channel, image, cpu="haswell")

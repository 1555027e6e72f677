"""`vectorize`, `guvectorize` and `stencil` give what Numba's give."""

import pickle

import numba
import numpy as np
import pytest

import tilery.numba
from tests.support.oracle import assert_equal
from tilery.numba import errors

GRID = np.arange(12.0).reshape(3, 4) ** 2


def agree(program):
    assert_equal(program(tilery.numba), program(numba))


def minus(a, b):
    return a - b


def test_a_dynamic_ufunc_keeps_its_loops():
    def program(nb):
        ufunc, small = nb.vectorize(minus), np.array([1, 200], np.uint8)
        first = ufunc(small, small[::-1]), ufunc(GRID, 1), ufunc(small.astype(int), 1)
        return first, ufunc.types, ufunc.ufunc(GRID, 2), ufunc.ufunc.types

    agree(program)


@pytest.mark.filterwarnings("ignore:ufunc.reduce feature")
def test_declared_loops_are_chosen_alike_from_python_and_in_kernels():
    def program(nb):
        ufunc = nb.vectorize(["i4(i4, i4)", "f4(f4, f4)", "f8(f8, f8)"], identity=1)(minus)
        single, ints = GRID.astype("f4"), np.arange(3, dtype="i2")
        inside = nb.njit(lambda x, n: (ufunc(x, 1), ufunc(n, 1), ufunc.reduce(x[0])))(single, ints)
        outside = ufunc(single, 1.5), ufunc(ints, 1), ufunc(ints, 1.5), ufunc(1, 2), ufunc(1.0, 2)
        reduced = ufunc.reduce(GRID), ufunc.reduce(ints), ufunc.reduce(GRID, axis=None)
        return inside, outside, reduced, ufunc.identity

    agree(program)


def test_generalised_ufuncs():
    def scale(row, factor, out):
        for i in range(len(row)):
            out[i] = row[-1 - i] * factor[0]
        row[0] = -1

    def total(row, out):
        out[0] += row.sum()

    def program(nb):
        ufunc = nb.guvectorize(["f8[:], f8[:], f8[:]"], "(n),()->(n)", writable_args=["row"])(scale)
        ints, same = GRID.astype(np.float32), GRID.copy()
        dynamic, sums = nb.guvectorize("(n)->()")(total), np.ones(3)
        dynamic(GRID, sums)
        return ufunc(ints, 2, axis=0), ints, ufunc(same, 3.0, same), sums, dynamic.types

    agree(program)


def test_a_stack_of_many_blocks_runs_as_one_kernel():
    @tilery.numba.guvectorize(["f8[:], f8[:], f8[:]"], "(n),(n)->()", target="parallel")
    def first(a, b, out):
        out[0] = a[0] - b[0]

    a, b = np.arange(1200.0).reshape(300, 2, 2), GRID[:2, :2]
    assert_equal(first(a, b), a[..., 0] - b[..., 0])
    assert not first._numpy_ufuncs


def test_parallel_blocks_take_threads_with_no_copy_and_suit_any_count():
    @tilery.numba.guvectorize(["f8[:], i8, f8[:]"], "(n),()->(n)", target="parallel")
    def lagged(row, lag, out):
        total = 0.0
        for i in range(len(row)):
            total += row[i - lag]
            out[i] = total

    rows = np.arange(130.0).reshape(13, 10)
    for n in 2, 5, 13:
        assert_equal(lagged(rows[:n], 3), np.roll(rows[:n], 3, 1).cumsum(1))
    report = str(lagged.explain(rows, 3))
    assert "threaded" in report and "replayed" not in report


def test_a_ufunc_is_sent_with_its_loops_and_reports_typing_errors():
    ufunc = tilery.numba.vectorize(minus)
    ufunc.add("f4(f4, f4)")
    ufunc.disable_compile()
    sent = pickle.loads(pickle.dumps(ufunc))
    assert sent.types == ["ff->f"]
    with pytest.raises(TypeError, match="not supported for the input types"):
        sent(GRID, GRID)
    with pytest.raises(errors.TypingError):
        tilery.numba.vectorize(lambda x: np.ma.isMA(x))(GRID, order="C")


def test_a_ufunc_in_object_mode_is_interpreted():
    digits = tilery.numba.vectorize(["i8(i8)"], forceobj=True)(lambda n: len(f"{2**n!r}"))
    assert_equal(digits(np.array([3, 100])), np.array([1, 31]))


def test_stencils():
    def mean(a, weights):
        return a[-1:2, 0].sum() * weights[1] + a[0, 1]

    def program(nb):
        rises = nb.stencil(lambda a, b: a[0] > b[-1])
        reach = (-1, 1), (0, 1)
        blur = nb.stencil(mean, neighborhood=reach, cval=7.0, standard_indexing=("weights",))
        out = np.ones(4, np.int8)
        rises(GRID[0], GRID[0], out=out)
        return out, nb.njit(lambda a: blur(a, a[0]))(GRID)

    agree(program)


def test_a_stencil_takes_arrays_smaller_than_its_reach_and_can_be_made_in_a_kernel():
    far = tilery.numba.stencil(lambda a: a[-2] + a[3], cval=-1)
    for n in 0, 1, 5:
        assert_equal(far(np.arange(n)), np.full(n, -1))

    @tilery.numba.njit
    def inside(a, k):
        return tilery.numba.stencil(lambda x: x[1] * k)(a)

    assert_equal(inside(np.arange(3), 2), np.array([2, 4, 0]))


def test_a_stencil_is_threaded_and_vectorised():
    laplace = tilery.numba.stencil(lambda a: a[0, 1] + a[0, -1] + a[1, 0] + a[-1, 0] - 4 * a[0, 0])
    report = str(laplace.explain(GRID))
    assert "threaded" in report and "vectorised" in report


def test_mistakes_in_a_stencil():
    for kernel, message in (
        (lambda a: a[len(a)], "not constant"),
        (lambda a: a[0], "dimensionality"),
    ):
        with pytest.raises(errors.NumbaValueError, match=message):
            tilery.numba.stencil(kernel)(GRID)
    with pytest.raises(ValueError, match="no smaller"):
        tilery.numba.stencil(lambda a, b: a[0] + b[0])(GRID[0], GRID[0, :2])


def test_a_ufunc_can_be_given_a_loop_and_frozen_by_its_private_names():
    def program(nb):
        ufunc = nb.vectorize(minus)
        ufunc._compile_for_argtys((nb.float32, nb.float32))
        ufunc._frozen = True
        with pytest.raises(TypeError):
            ufunc(GRID, GRID)
        return ufunc(GRID.astype("i2"), np.int8(1)), ufunc.types, ufunc._frozen

    agree(program)

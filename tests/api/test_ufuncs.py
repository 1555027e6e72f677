"""`vectorize` and `guvectorize` take what NumPy's own ufuncs take, which are the oracle."""

import gc
import pickle
import weakref

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_equal


@tilery.vectorize(["i8(i8, i8)", "f4(f4, f4)", "f8(f8, f8)"])
def minus(a, b):
    return a - b


@tilery.vectorize
def times(a, b):
    return a * b


@tilery.guvectorize(["void(f8[:], f8[:], f8[:])"], "(n),(n)->()")
def dot(a, b, out):
    out[0] = 0
    for i in range(len(a)):
        out[0] += a[i] * b[i]


@tilery.vectorize(["f8(f8, f8)"])
def fussy(a, b):
    if b < 0:
        raise KeyError("negative")
    return a + b


GRID = np.arange(1.0, 13).reshape(3, 4)
MASK = GRID % 3 == 0


def at(ufunc, array, *args):
    changed = array.copy()
    assert ufunc.at(changed, *args) is None
    return changed


USES = [
    lambda f: f(GRID, 2, where=MASK, out=np.zeros((3, 4))),
    lambda f: f(GRID, GRID[0], dtype=np.float32),
    lambda f: f(GRID, GRID, signature="ff->f"),
    lambda f: f(GRID, GRID, np.zeros((3, 4), int), casting="unsafe"),
    lambda f: f(GRID.astype("f4"), 0.1, order="F"),
    lambda f: f(np.ma.array(GRID, mask=MASK), GRID).filled(-1),
    lambda f: f(np.ma.array(GRID, mask=MASK), GRID, subok=False),
    lambda f: f.outer([1.0, 2.0], GRID),
    lambda f: f.reduce(GRID, 1),
    lambda f: f.reduce(GRID, axis=-1, keepdims=True, dtype="f4", initial=2),
    lambda f: f.reduce(GRID, 0, where=MASK, initial=3, out=np.empty(4)),
    lambda f: f.accumulate(GRID, 1),
    lambda f: f.accumulate(GRID, out=np.empty((3, 4))),
    lambda f: f.reduceat(GRID, np.array([0, 3, 1]), 1),
    lambda f: f.reduceat(GRID, [0, 2, 1]),
    lambda f: at(f, GRID[0], np.array([0, -1, 0]), np.array([2.0, 3.0, 4.0])),
    lambda f: at(f, GRID, ([0, 0], slice(1, 3)), 2.0),
]


@pytest.mark.parametrize(
    ("ours", "numpys", "uses"), [(minus, np.subtract, USES), (times, np.multiply, USES[1::3])]
)
def test_keywords_and_methods(ours, numpys, uses):
    for use in uses:
        found, expected = use(ours), use(numpys)
        assert_equal(found, expected)
        assert found.flags.fnc == expected.flags.fnc


def test_a_generalised_ufunc_takes_axes():
    for keywords in {"axis": 0}, {"axis": 0, "keepdims": True}, {"axes": [(0,), (0,), ()]}:
        assert_equal(dot(GRID, MASK, **keywords), np.vecdot(GRID, MASK, **keywords))
    many = np.arange(60.0).reshape(20, 3)
    assert_equal(dot(many, MASK[:, 2], axis=-1), many @ MASK[:, 2])


def test_errors_are_numpys():
    mistakes = [
        lambda f: f(GRID, GRID, out=np.zeros((3, 4), int)),
        lambda f: f(GRID, GRID, dtype=np.int64),
        lambda f: f(GRID, GRID, axis=0),
        lambda f: f(GRID, GRID, GRID, out=GRID),
        lambda f: f(GRID),
        lambda f: f.reduce(GRID[:0]),
        lambda f: f.reduce(GRID, 2),
        lambda f: f.reduceat(GRID, np.array([3])),
        lambda f: at(f, GRID[0], np.array([4]), np.ones(1)),
    ]
    for mistake in mistakes:
        with pytest.raises(Exception) as expected:
            mistake(np.subtract)
        with pytest.raises(expected.type):
            mistake(minus)


def test_an_exception_passes_through_numpy():
    for use in (
        lambda a: fussy(a, a, order="C"),
        lambda a: fussy.reduce(a, (0,)),
        lambda a: fussy.accumulate(a, out=a.copy()),
        lambda a: fussy.reduceat(a, [0]),
        lambda a: fussy.at(a, [0], -1.0),
    ):
        with pytest.raises(KeyError, match="negative"):
            use(-GRID[0])


def test_a_block_that_numpy_lends_is_never_kept():
    kept = [np.zeros(1)]

    @tilery.guvectorize(["void(f8[:], f8[:])"], "(n)->()")
    def keep(row, out):
        kept.append(row)

    keep(MASK, axis=0)
    keep(GRID)
    assert_equal(kept[1:], [*MASK.T.astype(float), *GRID])


@pytest.mark.parametrize("signatures", [(), (["b1(f8, f8)"],)])
def test_a_reduction_to_bool_compares_the_items_as_they_are(signatures):
    less = tilery.vectorize(*signatures)(lambda x, y: x < y)
    a = np.array([[0.5, 2.0, 0.5], [0.0, 0.25, 3.0]])
    assert less.reduce(a, axis=1).tolist() == [False, True]
    assert less.reduce(a[1, :2]) is np.True_
    assert less.accumulate(a, axis=1).tolist() == [[True, True, False], [False, True, True]]


def test_a_reduction_with_keywords_runs_as_one_kernel(monkeypatch):
    add = tilery.vectorize(["i8(i8, i8)"], identity=0)(lambda x, y: x + y)
    monkeypatch.setattr(add, "_serve_numpy", lambda *_: pytest.fail("NumPy has walked the rows"))
    a = np.arange(24).reshape(2, 3, 4)
    for more in ({}, {"where": a[0] % 3 > 0}, {"keepdims": True, "initial": 5}):
        for axis in (-1, (2, 0), None):
            expected = np.add.reduce(a, axis, **more)
            assert_equal(add.reduce(a, axis, **more), expected)
            out = np.empty_like(expected)
            assert add.reduce(a, axis, out=out, **more) is out
            assert out.tolist() == expected.tolist()


def test_errstate_is_obeyed_in_an_inner_loop():
    huge = np.array([1.0, 1e300])
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        times(huge, huge, order="C")


def test_attributes():
    assert (minus.nin, minus.nout, minus.nargs, minus.signature) == (2, 1, 3, None)
    assert (minus.types, minus.ntypes) == (["ll->l", "ff->f", "dd->d"], 3)
    assert (dot.signature, dot.identity) == ("(n),(n)->()", None)


def test_operands_take_over_in_numpys_order():
    class Base:
        def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
            return type(self), pickle.loads(pickle.dumps(ufunc)).nin, method, len(inputs), keywords

    class Derived(Base):
        pass

    class Declines:
        def __array_ufunc__(self, *args, **keywords):
            return NotImplemented

    base = Base()
    for use in (
        lambda f: f(base, Derived()),
        lambda f: f(Declines(), 1, base),
        lambda f: f(1, 2, where=base, out=None),
        lambda f: f.reduce(base, 1, keepdims=True),
        lambda f: f.at(base, [0], 1),
    ):
        assert use(minus) == use(np.subtract)
    with pytest.raises(TypeError, match="NotImplemented"):
        minus(Declines(), 1)


def test_xarray_applies_both_kinds():
    xarray = pytest.importorskip("xarray")
    data = xarray.DataArray(GRID, dims=("x", "y"))
    assert minus(data, data[0]).equals(data - data[0])
    found = xarray.apply_ufunc(dot, data, data, input_core_dims=[["x"], ["x"]])
    assert found.equals((data * data).sum("x"))


def test_compiled_code_has_the_methods():
    def use(f, grid, mask):
        changed = grid.copy()
        f.at(changed, (np.array([0, 0]), np.array([1, 1])), 2.0)
        f(grid, 5.0, out=changed, where=mask)
        sums = f.reduce(grid, 1), f.accumulate(grid[0]), f.reduceat(grid[0], np.array([0, 2]))
        return changed, sums, f.outer(grid[0], grid[1])

    assert_equal(tilery.njit(use)(minus, GRID, MASK), use(np.subtract, GRID, MASK))


def test_a_ufunc_is_freed_with_numpys_twin():
    ufunc = tilery.vectorize(minus.py_func)
    ufunc(GRID, GRID, order="C")
    alive = weakref.ref(ufunc)
    del ufunc
    gc.collect()
    assert alive() is None

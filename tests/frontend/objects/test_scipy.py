"""Calls of SciPy's pure functions, and the objects of SciPy's that compiled code holds."""

import gc
import statistics
import weakref
from dataclasses import dataclass
from functools import wraps

import numpy as np
import pytest
import scipy.sparse as sp
from scipy import fft, interpolate, linalg, ndimage, signal, spatial, special, stats
from scipy.sparse.linalg import factorized, splu, spsolve

import tilery
from tests.support.oracle import assert_equal, assert_same, compiled, lowered
from tests.support.scripts import run_script
from tilery.abi.delegation import Delegate
from tilery.abi.references import with_arguments
from tilery.ir.statements import HostCall
from tilery.ir.visit import statements

X = np.linspace(0, 1, 40)
Y = np.sin(20 * X)
M = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])


def laplacian(n, dtype=float):
    return sp.diags([-1.0, 2, -1], [-1, 0, 1], shape=(n, n), format="csr").astype(dtype)


def agree(function, *args):
    """Compare the results, for arguments that the oracle cannot copy."""
    assert_equal(compiled(function)(*args), function(*args))


def test_functions_whose_arguments_must_be_valid():
    def analyse(m, x, y, cutoff, counts):
        factor = linalg.cho_factor(m, lower=True)
        sos = signal.butter(2, [cutoff, 40], btype="band", fs=100, output="sos")
        peaks, found = signal.find_peaks(y, height=0.5)
        slope, intercept, *_ = stats.linregress(x, y)
        return (
            linalg.cho_solve(factor, x[:3]),
            linalg.lu_solve(linalg.lu_factor(m), m),
            linalg.eig(m - 2 * np.triu(m, 1))[1],
            signal.sosfiltfilt(sos, y),
            (peaks, found["peak_heights"], ndimage.label(y > 0), fft.dct(y, norm="ortho")),
            (special.logsumexp(y), stats.norm.cdf(cutoff, scale=2), slope, intercept),
            (statistics.mean(counts), statistics.median(counts)),
        )

    assert_same(analyse, M, X, Y, 5.0, [1, 2, 4, 9])


def test_failures_are_caught_and_warnings_are_issued():
    def factor(m):
        for tries in range(9):
            try:
                return linalg.cholesky(m + tries * np.eye(3)), tries
            except linalg.LinAlgError as error:
                assert len(str(error)) > 9
        return linalg.lu_factor(m * 0)[0], -1

    assert assert_same(factor, M - 4 * np.eye(3))[1] == 3
    assert isinstance(assert_same(factor, M * np.nan), ValueError)
    with pytest.warns(linalg.LinAlgWarning):
        compiled(factor)(-9 * M)


def test_a_patched_function_is_seen(monkeypatch):
    def determinant(m):
        return linalg.det(m)

    kernel = tilery.njit(determinant, cache=False)
    assert kernel(M) == linalg.det(M)
    monkeypatch.setattr(linalg, "det", wraps(linalg.det)(lambda m: m[0, 0]))
    assert kernel(M) == 4


def scale_in_place(a):
    a *= 2


def assign(a):
    a[0, 0] = 1


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lambda m: linalg.inv(m, True), M, "with `overwrite_a`"),
        (lambda m: ndimage.laplace(m, output=m), M, "with `output`"),
        (lambda m: spatial.distance.pdist(m, lambda u, v: 0.0), M, "of a function"),
        (lambda m: linalg.logm(m), M, r"scipy.linalg.logm\(\) cannot"),
        (lambda m: stats.norm.rvs(m), M, "rvs cannot"),
        (lambda a: a.setdiag(1), laplacian(3), "csr_matrix.setdiag cannot"),
        (scale_in_place, laplacian(3), "changing a csr_matrix in place"),
        (assign, laplacian(3), "changing a csr_matrix"),
    ],
)
def test_effects_are_refused(function, argument, message):
    with pytest.raises(tilery.CompileError, match=message):
        lowered(function, argument)


def test_a_matrix_is_assembled_and_used_in_a_time_loop():
    def evolve(u, free):
        n, rows, values = len(u), [], []
        for i in range(2 * n):
            rows.append(i // 2)
            values.append(0.1 * i)
        a = sp.csr_matrix((values, (rows, rows)), shape=(n, n)) + sp.eye(n, k=1)
        a = a[free][:, free]
        solve, v = factorized(a.tocsc()), u[free]
        for _ in range(3):
            v = solve(v) + a.T @ v / a.diagonal()
            a += a
        return v, a.toarray(), a.shape, np.asarray(a.sum(axis=1)), spsolve(a, v)

    assert_same(evolve, Y[:5], np.array([0, 2, 3]))


def test_objects_share_their_arrays():
    def share(n, x):
        values, at = np.ones(n), np.arange(n)
        a = sp.coo_array((values, (at, at)), shape=(n, n))
        values[0] = 5
        first = a @ x
        a.data[1] = 7
        return a, first, values[1], a @ x, a.tocsr().indices

    a, *rest = compiled(share)(3, X[1:4])
    assert_equal(rest, list(share(3, X[1:4])[1:]))
    a.data[2] = 9
    assert a.diagonal().tolist() == [5, 7, 9]


@dataclass
class Model:
    operators: list
    spline: object


def test_objects_are_arguments_and_are_not_kept_alive():
    def use(model, lu, tree, frozen, x):
        for a in model.operators:
            x = a @ lu.solve(x)
        near = tree.query_ball_point(x[:3] * 0, 4.2)
        return model.spline(x), near, tree.query(M)[1], frozen.pdf(x), a is model.operators[0]

    a = laplacian(4)
    model = Model([a, 2 * a, a], interpolate.CubicSpline(X, Y))
    agree(use, model, splu(a.tocsc()), spatial.KDTree(M), stats.gamma(2.0), X[:4])
    watched = weakref.ref(a), weakref.ref(model.spline)
    del a, model
    gc.collect()
    assert [reference() for reference in watched] == [None, None]


def test_the_arrays_of_a_given_matrix_are_captured_unless_a_call_may_replace_them():
    def trace(a):
        total = np.float64(0)
        for i in range(a.shape[0]):
            for k in range(a.indptr[i], a.indptr[i + 1]):
                total += a.data[k] * (a.indices[k] == i)
        return total + (a @ np.arange(1.0, 5))[0]

    def merged(a):
        before = len(a.data)
        return before, a.max(), len(a.data)

    def twice():
        return sp.csr_matrix((np.ones(2), [0, 0], [0, 2]))

    kernel = tilery.njit(trace, cache=False)
    assert (kernel(laplacian(4)), kernel(laplacian(4, np.float32))) == (8, 8)
    with pytest.raises(ValueError, match="dimension mismatch"):
        kernel(laplacian(5))
    with with_arguments({"a": laplacian(4)}):
        code = statements(*(f.body for f in lowered(trace, laplacian(4))[0].functions))
    assert not any(isinstance(x, HostCall) and isinstance(x.function, Delegate) for x in code)
    assert compiled(merged)(twice()) == merged(twice()) == (2, 2, 1)


def test_the_cache_knows_scipys_version(tmp_path):
    source = """
        assert "scipy" not in sys.modules
        import scipy, scipy.sparse as sp
        from scipy.fft import dct
        from scipy.sparse.linalg import splu
        scipy.__version__ += sys.argv[1]

        @tilery.njit
        def f(a, b, x):
            return dct(splu(a[:, ::-1]).solve(b @ x))

        b = sp.csr_array(np.eye(2))
        print(f(sp.csc_array(np.eye(2)), b, np.ones(2))[0], "tilery.frontend" in sys.modules)
    """
    runs = (run_script(tmp_path, source, x, TILERY_CACHE_DIR=tmp_path) for x in "aab")
    assert [run.stdout.split() for run in runs] == [["4.0", x] for x in ("True", "False", "True")]

"""Another library's ufuncs run their own inner loops."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import tilery
from tests.frontend.library.arrays.snippets import check
from tests.support.oracle import assert_same, compiled, remarks_of, thread_count

special = pytest.importorskip("scipy.special")

X = np.random.default_rng(0).uniform(-3, 9, (70, 90))


def unary(ufunc, x):
    return ufunc(x)


def in_a_loop(x, out):
    for i in range(len(x)):
        out[i] = special.gammaln(x[i])


@pytest.mark.parametrize("x", [X, X.T[::-2].astype(">f4"), 3, 0.5 + 2j, (1, 2)], ids=type)
def test_numbers_and_arrays(x):
    assert_same(unary, special.sici, x, threads=3)


def test_broadcasting_and_keywords():
    def f(x, out):
        special.jv(x[:, :1], x[0], out=out)
        special.expit(x, out=x)
        return special.eval_legendre(3, x[::2]), special.erf(x[0], dtype=np.float32)

    assert_same(f, X, np.zeros(X.shape, np.float32), threads=3)


def test_where():
    """SciPy's own call is no oracle: its loops move the pointers that NumPy uses again."""
    masked = compiled(lambda x: special.expit(x, out=x.copy(), where=x > 0))
    assert np.array_equal(masked(X), np.where(X > 0, special.expit(X), X))


def test_operands_that_no_loop_takes():
    assert isinstance(assert_same(unary, special.gammaln, 1j), TypeError)


def test_ufuncs_with_a_signature():
    check("np.matvec(cube, row[0]), np.vecmat(column[:, 0], z)")
    check("np.matvec(m, v)")


def test_a_loop_of_calls_runs_on_threads():
    args = X.ravel(), np.zeros(X.size)
    assert_same(in_a_loop, *args, threads=3)
    assert any("runs on threads" in remark.message for remark in remarks_of(in_a_loop, *args))


def test_the_librarys_own_errors_are_raised():
    x, out = np.append(X, [-1.0, 5.0]), np.zeros(X.size + 2)
    with thread_count(3):
        compiled(in_a_loop)(x, out.copy())
        with special.errstate(singular="raise"):
            with pytest.raises(special.SpecialFunctionError):
                compiled(in_a_loop)(x, out)
            with pytest.raises(special.SpecialFunctionError):
                compiled(unary)(special.gammaln, x)
    assert np.array_equal(out, [*special.gammaln(X.ravel()), 0, 0])


def test_an_error_on_any_thread_is_raised():
    def f(n):
        return special.yn(n, 0.5)

    for position in range(0, 9000, 1000):
        n = np.where(np.arange(9000) == position, 4.5, 4.0)
        with thread_count(3), warnings.catch_warnings(action="error"), pytest.raises(Warning):
            compiled(f)(n)


def test_a_ufunc_of_objects_is_refused():
    with pytest.raises(tilery.CompileError, match="lists no inner loop for numbers"):
        tilery.njit(unary)(np.frompyfunc(abs, 1, 1), X)


def test_cached_code_finds_the_loops_of_its_own_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, numpy as np, tilery, scipy.special\n"
        "def f(a): return np.linalg.eigvalsh(chosen(a))\n"
        "a = np.arange(1.0, 10).reshape(3, 3)\n"
        "for name in sys.argv[1:]:\n"
        "    chosen = getattr(scipy.special, name)\n"
        "    assert (tilery.njit(f, cache=True)(a) == f(a)).all()\n"
        "print('tilery.frontend' in sys.modules)\n"
    )
    settings = os.environ | {"TILERY_CACHE_DIR": str(tmp_path / "cache")}
    for names, compiles in (["gammaln", "psi"], True), (["psi", "gammaln"], False):
        printed = subprocess.check_output([sys.executable, script, *names], env=settings, text=True)
        assert printed.strip() == str(compiles)

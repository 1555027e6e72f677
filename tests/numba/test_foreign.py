"""Calls to C and from it, and blocks that run in Python."""

import ctypes
import functools
import sys
import threading
import warnings
from ctypes import CFUNCTYPE, POINTER, c_double, c_int, c_size_t, c_void_p

import numba
import numpy as np
import pytest
from numba.np import linalg as real_linalg
from scipy import LowLevelCallable, integrate, ndimage

import tilery.numba
from tilery.numba import carray, cfunc, njit, objmode, types
from tilery.numba.core.errors import TypingError
from tilery.numba.np import linalg

libc = ctypes.CDLL(None)
memmove = CFUNCTYPE(c_void_p, c_void_p, c_void_p, c_size_t)(("memmove", libc))
frexp = CFUNCTYPE(c_double, c_double, POINTER(c_int))(("frexp", libc))
cos, sin = (CFUNCTYPE(c_double, c_double)((name, libc)) for name in ("cos", "sin"))
SCALE = 3.0
RECORD = np.dtype([("n", "i4"), ("x", "f8")], align=True)


@functools.cache
def kernels(nb):
    """Return the same kernels for either engine."""
    t, carray, farray, objmode = nb.types, nb.carray, nb.farray, nb.objmode
    address = nb.extending.get_cython_function_address("scipy.special.cython_special", "j0")
    bessel = CFUNCTYPE(c_double, c_double, c_int)(address)
    upper = t.ExternalFunction("toupper", t.intc(t.intc))
    solve = (real_linalg if nb is numba else linalg)._LAPACK().numba_xgesv(t.float64)

    @nb.cfunc("float32(float32, int8, boolean)")
    def scaled(x, n, flag):
        return x * n * SCALE if flag else n

    @nb.cfunc(t.int8(t.CPointer(t.float64), t.voidptr, t.intp))
    def mark(p, data, n):
        record = carray(data, 1, RECORD)[0]
        record.x = farray(p, (2, n))[1, 1] + carray(p, (2, n))[1, 1] + p[0]
        p[1] = record.n
        return 200

    @nb.njit
    def calling(a, f, g):
        fresh, exponent = a * 2, np.zeros(1, np.int32)
        end = memmove(fresh.ctypes.data + 8, a.ctypes, 16) - fresh.ctypes.data
        found = frexp(fresh[2], exponent.ctypes), exponent[0], fresh.sum(), end
        matrix, x, pivots = np.eye(2) + a[1], a[:2].copy(), np.empty(2, np.int32)
        info = solve(ord("d"), 2, 1, matrix.ctypes, 2, pivots.ctypes, x.ctypes, 2)
        own = (
            g(np.float32(a[1]), np.int8(3), a[0] > 0),
            scaled(np.float32(1), np.int8(-2), a[0] < 0),
        )
        return found, f(1), own, bessel(2, 0), upper(97), x, info

    @nb.njit
    def blocks(a, n):
        local, total = a * 2, 0.0
        for i in range(n):
            with objmode(
                x="float32",
                view="float64[:]",
                pair="UniTuple(int8, 2)",
                text="string",
                same="f8[::1]",
            ):
                local[i] += SCALE
                x, view, same = 1 / 3 + i, local[::2], a
                pair, text = (130 + i, 2.5), f"{type(total).__name__}é{address > 0}"
            view[0] += 1
            total += x + local[0] + pair[0] + pair[1] + len(text)
            same[0] += 9
        return total, local, a[0]

    return locals()


def test_calls_of_c():
    def run(nb, f):
        return kernels(nb)["calling"](np.arange(1.0, 5), f, kernels(nb)["scaled"])

    for f in (cos, sin):
        np.testing.assert_equal(run(tilery.numba, f), run(numba, f))


def test_cfuncs():
    def run(nb):
        a, record, own = np.arange(6.0), np.array([(7, 0)], RECORD), kernels(nb)
        status = own["mark"].ctypes(a.ctypes.data_as(POINTER(c_double)), record.ctypes.data, 3)
        scaled = own["scaled"]
        return status, a, record, scaled.ctypes(0.1, -3, True), scaled(2, 3, False)

    np.testing.assert_equal(run(tilery.numba), run(numba))


def test_scipy_calls_a_cfunc():
    square = cfunc("float64(float64)")(lambda x: x * x)
    assert integrate.quad(LowLevelCallable(square.ctypes), 0, 3)[0] == pytest.approx(9)

    @cfunc(
        types.intc(types.CPointer(types.f8), types.intp, types.CPointer(types.f8), types.voidptr)
    )
    def spread(values, n, result, data):
        result[0] = np.ptp(np.sort(carray(values, n)))
        return 1

    a = np.arange(20.0) ** 2
    found = ndimage.generic_filter(a, LowLevelCallable(spread.ctypes), 3)
    assert (found == ndimage.generic_filter(a, np.ptp, 3)).all()


@njit
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_a_cfunc_runs_on_a_thread_of_c_while_another_holds_the_gil():
    @cfunc("void(CPointer(int64))")
    def work(p):
        p[0] = fibonacci(p[0]) + np.arange(100_000).sum()

    holding, thread, n = ctypes.PyDLL(None), c_size_t(), ctypes.c_int64(20)
    holding.pthread_create(ctypes.byref(thread), None, work.ctypes, ctypes.byref(n))
    holding.pthread_join(thread, None)
    assert n.value == 6765 + 4_999_950_000


TABLE = [1.5, 2.5]


@pytest.mark.parametrize("function", [lambda i: 3 / (2 - i), lambda i: TABLE[i]])
def test_a_cfunc_reports_an_exception_and_gives_zero(function, monkeypatch):
    reports, call = [], cfunc("float64(int64)")(function).ctypes
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reports.append(report.exc_type))
    assert (call(0), call(2), call(0)) == (1.5, 0, 1.5)
    assert reports in ([ZeroDivisionError], [IndexError])


def test_a_cfunc_is_compiled_at_once():
    with pytest.raises(TypingError, match="No conversion from float64 to none"):
        cfunc("void(float64)")(lambda x: x)
    with pytest.raises(TypingError, match=r"test_foreign\.py") as caught:
        cfunc("void(intp)")(lambda n: carray(n, 1))
    assert "ccallback" not in str(caught.value)


def test_a_call_of_c_lets_other_threads_run():
    wait = CFUNCTYPE(c_int, c_void_p)(("sem_wait", libc))
    semaphore = np.zeros(8, np.int64)
    libc.sem_init(semaphore.ctypes, 0, 1)
    kernel = njit(lambda s: wait(s.ctypes))
    kernel(semaphore)
    threading.Timer(0.05, libc.sem_post, [semaphore.ctypes]).start()
    assert kernel(semaphore) == 0


def test_cffi():
    import cffi

    ffi = cffi.FFI()
    ffi.cdef("long labs(long);")
    assert njit(lambda f: f(-3))(ffi.dlopen(None).labs) == 3
    assert kernels(tilery.numba)["scaled"].cffi(1, 2, True) == 6


@pytest.mark.parametrize("n", [0, 2])
def test_object_mode(n):
    results = (kernels(nb)["blocks"](np.arange(4.0), n) for nb in (tilery.numba, numba))
    np.testing.assert_equal(*results)


def test_object_mode_warns_and_raises():
    @njit
    def kernel(a):
        with objmode(y="int64[:]", items=types.List(types.int32)):
            warnings.warn("careful", stacklevel=1)
            y, items = a[[2]], sorted({3, 1})
        return y + items[1]

    with pytest.warns(UserWarning, match="careful"):
        assert kernel(np.arange(3)).tolist() == [5]
        with pytest.raises(IndexError):
            kernel(np.arange(2))
        with pytest.raises(TypeError, match="declares 'y' as array"):
            kernel(np.arange(3.0))


def test_the_fields_of_any_record_are_attributes():
    def kernel(a):
        a[1].size = a[0].n + a.n.sum()
        return a.size

    dtype = [("n", "i4"), ("size", "f8")]
    ours, theirs = np.array([[(3, 0), (4, 0)]] * 2, dtype)
    assert njit(kernel)(ours) == numba.njit(kernel)(theirs)
    assert ours.tolist() == theirs.tolist()


def undeclared(a):
    with objmode():
        y = 1
    return y


def returning(a):
    with objmode():
        return 1


def with_a_list(a):
    items = [1]
    with objmode():
        items.append(2)
    return items


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (undeclared, "Missing type annotation"),
        (returning, "cannot return"),
        (with_a_list, "cannot use 'items'"),
        (lambda a: frexp(1.0, a.ctypes), r"No conversion from ArrayCTypes.* to int32\*"),
        (lambda a: cos(1, 2), "takes 1 arguments"),
        (lambda a: libc.getpid(), "without `argtypes`"),
        (lambda a: carray(a.ctypes, 2, np.int8), "mismatching dtype"),
    ],
)
def test_refusals(function, message):
    libc.getpid  # noqa: B018
    with pytest.raises(TypingError, match=message):
        njit(function)(np.ones(2))

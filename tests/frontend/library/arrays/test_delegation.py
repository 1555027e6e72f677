"""Calls that NumPy itself computes, under the GIL, while the code around them stays compiled."""

import pickle
import weakref

import numpy as np
import pytest

import tilery
from tests.frontend.library.arrays.snippets import SAMPLES, check, function_of, listed
from tests.support.oracle import assert_same, lowered, remarks_of
from tilery.abi.delegation import Delegate
from tilery.ir.statements import HostCall
from tilery.ir.visit import statements

CALLS = """
np.kaiser(k + 3, x), np.blackman(5), np.i0(f32), np.unwrap(r), np.packbits(mask, axis=k - 1)
np.polyfit(v, w, k, cov=True), np.polyfit(r, r * r, 12, full=True)[2],
    np.polydiv(v, w[:3]), np.poly(v)
np.roots(v), np.roots([1, 0, -x]), np.roots(empty)
np.emath.log2(x), np.emath.log2(-x), np.emath.power(m, x), np.add.outer(v, w, dtype='f')
np.pad(f, k, 'linear_ramp'), np.pad(swapped, 1, 'median'), np.pad(m, 1, constant_values=(1, k))
np.quantile(gaps, x, method='nearest'), np.median(cube, (0, 2)), np.interp(v, v, w, period=k)
np.unique(i64, axis=1, return_counts=yes), np.unique_counts(v).counts, np.unique_all(u8)
np.gradient(r, np.cumsum(r * r), edge_order=2), np.histogram(r, 'auto'), np.insert(v, [1, k], x)
np.histogram2d(v, w, (rising, rising)), np.histogram2d(v, w, k, [[-x, x], [0, big]])
np.choose(counts % 2, [v + 1, w]), np.setxor1d([i for i in range(k)], v), np.corrcoef(z)
np.histogram2d(v, w, [[-5, 5, 10, 20], [0, 9]]), np.polyfit(v, (1, 2, 3, 4, 5, 6, k), 1, cov=True)
np.polyfit(v, r, 1, full=True)
np.histogramdd(m[:k].T, 2), np.polynomial.legendre.leggauss(k), np.diff(m, k, k - 1)
np.choose(counts, (v, w))
np.unpackbits(v)
np.pad(v, minus, 'median')
"""


@pytest.mark.parametrize("snippet", listed(CALLS))
def test_results_and_exceptions_are_numpys(snippet):
    check(snippet, layout="roots" not in snippet, i=0)


def smoothed(a, times):
    kept = []
    for step in range(times):
        padded = np.pad(a * 0.5, 1, "mean")
        padded[0] += step
        for i in range(len(a)):
            a[i] = padded[i] + padded[i + 2]
        kept.append(padded[1:])
    return kept


def test_results_outlive_their_iteration_and_may_be_written():
    assert_same(smoothed, SAMPLES["r"], 40)
    assert_same(smoothed, np.arange(50_000.0), 3, threads=3)


def test_results_are_freed():
    result = tilery.njit(lambda n: np.blackman(n))(5)
    assert result.base is None
    alive = weakref.ref(result)
    del result
    assert alive() is None


def test_plain_results_are_taken_over_without_python(monkeypatch):
    def plain(a, n):
        return np.blackman(n), np.unique_counts(a), np.emath.sqrt(-2.0 * n), np.median(a, (0, 1))

    monkeypatch.setattr(Delegate, "_hand_over", None)
    with np.errstate(under="warn"):
        assert_same(plain, SAMPLES["m"], 5)
        assert np.geterr()["under"] == "warn"


def test_explain_says_that_numpy_is_called_and_only_where_it_must_be():
    said = [x.message for x in remarks_of(smoothed, SAMPLES["r"], 1)]
    assert said.count("NumPy computes np.pad(), under the GIL") == 1
    own = function_of("[np.roll(m, 1, axis) for axis in (0, 1)], np.pad(m, 1)")
    assert not any("NumPy" in x.message for x in remarks_of(own, SAMPLES["m"]))


def test_the_call_can_be_cached():
    program, _ = lowered(function_of("np.unique_counts(v)"), SAMPLES["v"])
    calls = (x for x in statements(program.functions[0].body) if isinstance(x, HostCall))
    (delegate,) = (x.function for x in calls)
    assert isinstance(delegate, Delegate)
    assert pickle.loads(pickle.dumps(delegate)) == delegate


def test_a_type_that_no_sample_gave_is_a_limit():
    def characteristic(a):
        a[:1] += 1
        return np.poly(a)

    with pytest.raises(tilery.UnsupportedValueError, match="another type"):
        tilery.njit(characteristic)(np.ones(0))
    assert tilery.jit(characteristic)(np.ones(0)) == 1.0


def test_a_call_that_is_undone_puts_back_what_only_numpy_read():
    def overflows(a, n):
        a[:] = np.pad(a, 1, "mean")[:-2]
        return n * n

    a, expected = np.arange(5.0), np.arange(5.0)
    assert tilery.jit(overflows)(a, 2**40) == overflows(expected, 2**40)
    assert a.tolist() == expected.tolist()


def test_errstate_is_obeyed():
    kernel = tilery.njit(lambda a: np.emath.log2(a))
    assert kernel(np.zeros(1)) == -np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        kernel(np.zeros(1))


@pytest.mark.parametrize(
    "snippet",
    [
        "np.median(cube, (0, 1), overwrite_input=True)",
        "np.choose(counts % 2, (v, w), out=v)",
        "np.meshgrid(v, w, copy=False)",
    ],
)
def test_a_call_that_has_effects_or_returns_a_view_is_refused(snippet):
    with pytest.raises(tilery.CompileError):
        check(snippet)

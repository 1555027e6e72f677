"""Sorting, searching, counting, and taking by index."""

import inspect
from itertools import chain, product

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import check, function_of, listed
from tests.support.oracle import compiled
from tilery import UnsupportedValueError

EXACT = """
np.sort(f, 0), np.sort(hollow), f.argsort(0, kind="stable"), swapped.T.sort()
np.unique(holes[:2]), np.unique(i8, True, True, True)
np.median(holes, 1), np.median(i8, keepdims=True), np.nanmedian(empty)
np.nanmedian(holes, 0), np.nanquantile(holes[:2], [0.1, x], minus, keepdims=True)
np.percentile(m, [10, 75], 1), np.percentile(f32, 33)
np.percentile(k, 0, keepdims=True), np.median(x, keepdims=True), np.nanmedian(x, keepdims=True)
np.searchsorted(rising, v), np.searchsorted(rising, 0, "right"),
    rising.searchsorted(holes), np.searchsorted(empty, v),
    np.searchsorted(rising[::-1], w, sorter=np.arange(5, -1, -1)), np.digitize(m, rising),
    np.digitize(v, rising[::-1], True), np.isin(m, picks)
np.interp(r / 5, rising, r[:6]), np.interp(x, rising, v[:6], -9, 9),
    np.interp(holes, rising, counts[:6]), np.interp(v, one, one)
np.bincount(counts), np.bincount(counts, v), np.bincount(u8, minlength=big),
    np.bincount(counts[:0]), np.bincount(counts[:0], v[:0], k)
np.bincount(picks)
np.take(v, x), v.take((1, x)), np.take(m, [x, 0.5]), np.take(v, np.float32(x)), np.repeat(v, x + 2),
    np.repeat((k, x), (k, x)), np.repeat(v, u64[0] % 3), np.put(f, (x, 0), 7), np.take(v, [])
np.take(v, (1, np.nan))
np.take(v, v)
np.repeat(v, np.ones(1, np.uint64))
np.put(v, np.ones(1, np.uint64), 7)
np.histogram(r), np.histogram(f32, 3), np.histogram(i8, 4, (0, 100)),
    np.histogram(r, rising), np.histogram(v, k, weights=w), np.histogram(empty),
    np.histogram(one, density=True)
np.histogram(holes)
np.average(hollow, 0)
m.nonzero(), np.flatnonzero(f), np.argwhere(mask), np.take(m, picks), m.take(picks, 1),
    np.take(v, big, mode="wrap"), np.take(v, [9], mode="clip"),
    np.take_along_axis(m, m.argsort(1, stable=True), 1), np.delete(v, 1),
    np.delete(m, picks, 0), np.extract(mask, m)
np.copyto(m, row); np.copyto(f, 0, where=mask); np.fill_diagonal(square, 9); v.fill(2);
    np.put_along_axis(i64, picks[:3, None], 7, 1)
np.copyto(i8, u64[:4]); np.copyto(i64, u64[0]); np.copyto(u8, 3); np.copyto(f32, [1, k, 3, 4])
np.copyto(u8, i8[0, 0])
t = np.zeros((8, k)); np.fill_diagonal(t, v[:3], yes); t
np.copyto(i8, x)
f.flat[5] = 9; [t for t in f.flat], f.flat[minus],
    [at[0] + t for at, t in np.ndenumerate(f)], len(m.flat)
np.sort(np.tile(r, 200) * np.arange(4600)),
    np.argsort(np.tile(holes, 9), None, stable=True), np.sort(np.tile(i8, 20))
np.sort(np.tile(z + holes, 20), None), np.tile(u64, 9).argsort(stable=True)
np.lexsort((counts, v > 0)), np.nanpercentile(holes[:2], 40)
np.union1d(m, picks), np.intersect1d(v, counts), np.setdiff1d(v, counts),
    np.union1d(u8, 0), np.union1d(x, f32), np.union1d(u8, [k])
np.put(f, [0, minus], [7]); np.putmask(m, mask, v); np.putmask(i8, mask, 1);
    np.insert(v, k, 9), np.insert(m, minus, column[:, 0], 1), np.insert(m, 1, 5, 0),
    m[np.ix_(picks, mask[0])]
np.unravel_index(7, m.shape), np.stack(np.unravel_index(counts, (2, 3))),
    np.ravel_multi_index((1, k), m.shape), np.stack(np.triu_indices(3, 1)),
    np.stack(np.tril_indices(k)), np.ravel_multi_index((counts[:0], big), (zero, 2))
np.ravel_multi_index((counts, 2), (4, k))
np.ravel_multi_index((1, 1), (big**4, big**4))
"""


@pytest.mark.parametrize("snippet", listed(EXACT))
def test_same_as_numpy(snippet):
    check(snippet)


@pytest.mark.parametrize(
    "snippet",
    ["np.digitize(a, b), np.digitize(a, b, True)", "np.histogram(a, np.sort(b), weights=a)"],
)
def test_edges_that_are_nan_infinite_or_missing(snippet):
    values = [-np.inf, 0.0, 2.0, np.nan]
    for edges in chain.from_iterable(product(values, repeat=count) for count in range(5)):
        for keys in ([3, np.nan, 0, -np.inf, 1, 2], [1.0, -1.0, 2.0]):
            check(snippet, a=np.array(keys), b=np.array(edges))


def test_the_first_lane_decides_the_dtype_of_quantiles():
    for rows in ([[1, 2], [np.nan] * 2], [[np.nan] * 2, [1, 2]]):
        check("np.nanpercentile(a, b, 1)", a=np.array(rows, np.float32), b=np.array([5.0, 50.0]))


def test_interpolation_of_nothing_between_no_samples():
    check("np.interp(a, a, a)", a=np.zeros(0))


def test_bincounts_of_no_weights_make_an_array_of_integers():
    snippet = "np.array([np.bincount(i, a * t, 3) for t in range(k)])"
    check(snippet, i=np.array([2, 0]), a=np.ones(2))
    check(snippet, i=np.zeros(0, int), a=np.ones(0))


def test_bincount_of_no_weights_raises_where_its_integers_cannot_be_compiled():
    snippet = "np.stack((" + ", ".join(f"np.bincount(i, a + {t}, 3)" for t in range(4)) + "))"
    check(snippet, i=np.array([2, 0]), a=np.ones(2))
    arguments = {"a": np.ones(0), "i": np.zeros(0, int), "k": 2}
    function = function_of(snippet)
    with pytest.raises(UnsupportedValueError, match="bincount"):
        compiled(function)(*(arguments[name] for name in inspect.signature(function).parameters))

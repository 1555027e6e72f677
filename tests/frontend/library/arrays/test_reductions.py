"""Reductions and running totals, with `axis` and `keepdims`."""

import pytest

from tests.frontend.library.arrays.snippets import check, listed

EXACT = """
m.sum(), m.sum(0), f.sum(-1), cube.sum((0, 2)), mixed.sum(1, keepdims=True), mixed.sum(0),
    i8.sum(), u8.sum(), mask.sum(), z.sum(1), empty.sum(), hollow.sum(1), point.sum(),
    m.sum(()), swapped.sum(0)
np.sum(-0.0 * one ** 2), np.sum([1, 2.5]), np.sum(k), i8.sum(dtype=np.int8),
    m.sum(where=mask), m.sum(initial=5), m.sum(1, out=v[:3]), m.sum(dtype=int)
m.sum(2)
m.sum((0, 0))
m.sum(minus), cube.max(axis=k), m.sum(0, keepdims=yes)
m.sum(k)
m.prod(), i8.prod(0), z.prod(1), mask.prod(), m.any(), m.all(0), z.any(1), empty.all(),
    np.count_nonzero(m), np.count_nonzero(z, axis=0)
m.min(), f.max(0), i8.min(1), u64.max(), mask.max(), z.max(), holes.max(1),
    np.nanmax(holes, 1), np.nanmin(i8), hollow.max(0), empty.max(initial=1), np.ptp(m, 0),
    m.max(where=mask, initial=-9)
hollow.max(1)
m.argmin(), f.argmax(), holes.argmax(1), holes.argmin(0), i8.argmax(0, keepdims=True),
    mask.argmax(), z.argmin(), point.argmax(), m.argmax(keepdims=True), hollow.argmax(0)
mixed.argmax(1)
empty.argmin()
np.nanargmin(holes, 1)
np.add.reduce(m), np.subtract.reduce(m, 1), np.logical_or.reduce(m, None),
    np.bitwise_and.reduce(u8), np.gcd.reduce(i64), np.maximum.accumulate(m),
    np.multiply.outer(v, m)
np.add.at(hollow, picks[:1], cube[:, :1, :0])
np.add.at(m, picks[:1], cube[:1, :1])
np.add.at(m, 0, m[:1])
np.add.at(v, 0, one)
np.add.at(v, picks, 1); np.maximum.at(m, (picks, picks), w[:5]); np.add.at(u8, picks, 1);
    np.add.at(f, 0, 1)
r.cumsum(), m.cumsum(), m.cumsum(0), f.cumsum(1), mixed.cumsum(1), i8.cumprod(1),
    mask.cumsum(), z.cumsum(0), hollow.cumsum(1), point.cumsum()
np.sum(m, axis=x)
np.mean([1, 2]), np.max((k, x)), np.std(range(5)), np.sqrt(range(k)),
    np.abs([t for t in v]), np.cumsum([1, 2]), np.prod(m.shape)
np.min(mask, initial=True), np.sum(mask, dtype=bool), np.any(m, where=mask),
    np.mean(m, where=mask)
np.diff(v), np.diff(m, 2, 0), np.diff(mask), np.diff(u8), np.diff(f, prepend=0),
    np.diff(v, append=w), np.ediff1d(m), np.trapezoid(m), np.trapezoid(v, w), np.gradient(v),
    np.gradient(i64, x), np.gradient(f32, axis=1)
np.diff(k, 0), np.diff([1, k]), np.diff((k, x)), np.diff(v, 0, None)
np.diff(v, 1, None)
np.trapezoid(v[:4], m), np.trapezoid(v[:4], dx=column), np.trapezoid(m, cube, axis=-2)
"""

ROUNDED = """
m.mean(), i8.mean(0), f32.mean(1), z.mean(), mask.mean(), empty.mean(),
    f.mean(0, keepdims=True), np.mean(k), i8.mean(dtype=np.float32)
m.var(), i8.std(0), f32.var(1, ddof=1), z.std(), m.var(ddof=20),
    cube.std((0, 1), keepdims=True), mask.var()
np.nansum(holes, 1), np.nanprod(holes, 0), np.nanmean(holes, 1), np.nanvar(holes, 1),
    np.nanstd(holes, 0, ddof=1), np.nanmean(i8), np.nancumsum(holes), np.nanargmax(holes, 0),
    np.nanstd(f32)
np.average(m), np.average(m, 1, row[0] + 9), np.average(i8, weights=i64 + 9)
"""


@pytest.mark.parametrize("snippet", listed(EXACT))
def test_same_as_numpy(snippet):
    check(snippet)


@pytest.mark.parametrize("snippet", listed(ROUNDED))
def test_same_but_for_rounding(snippet):
    check(snippet, rtol=2e-6)

"""Operators and ufuncs: broadcasting, NEP 50, `out=`."""

import pytest

from tests.frontend.library.arrays.snippets import check, listed

EXACT = """
i64 += 0.5
v += m
row += m
i8 + 200
i8 + big
i8 < big, u8 > minus, u64 > counts, u8 == 2**70, m == None, i8 / big
f32 * 0.1 + 1, i8 * 3 + 100, i8 + u8[:4], f32 + i64, f32 * np.float64(2), z + f32,
    mask + mask, mask * 2, swapped + 1
m + f, f + f, f * 2, -f, f + row, column + row, mixed + mixed, mixed * m, gaps + 1,
    m + one, point + 1, point + point, f[:, :1] + f
mask - mask
mask ** 2, i8 ** 2, m ** 2, holes ** 0.5, holes ** x, i8 ** k, m ** -1,
    np.power(holes, 0.5), f32 ** 2.0, i64 ** 0.5
i64 ** minus
m // f, m % f, i8 // i64, divmod(i64, 3), i8 >> 1, ~i8, mask & (m > 0), mask ^ True,
    np.modf(r), np.frexp(r)
np.add(m, 1, out=m), np.multiply(f, row, f), np.add(1, 2, out=v),
    np.add(i8, 1, dtype=np.int32), np.negative(w[::-1], out=(w,))
np.floor(k, dtype=np.float32), np.add(k, x, out=None), np.divmod(v[0], k, dtype=np.float32),
    np.negative(x, dtype=np.int8, casting="unsafe")
np.clip(v[0], 0, 1, out=np.ones(())), np.clip(x, 0, 1, out=np.ones(())),
    np.sum(v[0], out=np.ones(())), v[0].round(out=None), np.cumsum(v[0], out=np.ones(1))
np.add(x, 1, dtype=np.int8)
np.add(x, 1, out=k)
np.fmin(z, holes), np.fmax(z + holes, z), np.nanmax(z + holes, 0), np.nanmin(z)
np.add(m, 1, out=i64)
np.add(m, 1.5, out=i64, casting="unsafe"),
    np.divide(m, f, out=np.zeros_like(m), where=f != 0), np.add(i8, i8, out=f32)
np.add(v, 1, out=m)
np.sqrt([1, 4]), np.maximum((1, 2, 3, 4), m), m + [1, 2, 3, 4], f32 * (1, 2, 3, 4)
np.where(mask, m, 0), np.where(m, f32, 1.5), np.where(mask, 1, 0), np.where(f > 0, f, row),
    np.where(yes, 1, 2.0), np.where(mask), np.where(mask, i8, big)
np.clip(m, -1, 2), m.clip(0), np.clip(i8, -big, big), np.clip(f, None, row),
    np.clip(x, 0, 1), np.clip(i8, 0.5, 2), np.clip(holes, 0, 1), m.clip(max=1),
    np.clip(u8, -1, 300)
np.clip(holes, m * 0, abs(f)), np.clip(m, holes, 3), np.clip(m, 0, np.nan)
np.clip(m, 0, 1, out=m), np.clip(k, 0, 1), np.clip(u64, minus, k)
m.astype(np.int8), f.astype("f4"), m.astype(bool), m.astype(float, copy=False),
    z.astype(np.complex64), swapped.astype(float), np.float32(m), f.astype(int, order="C"),
    np.float64(m), np.float64(one), np.float64(point), np.complex128(one)
np.round(r), r.round(1), np.round(r, minus), np.round(i64 * 7, -1), np.round(x),
    np.round(z / 3, k), (f32 / 3).round(2), np.round(i8), np.nan_to_num(holes),
    np.isposinf(holes), np.polyval(v, w), np.select([m > 1, m < -1], [m, f32], 7)
np.isneginf(holes, holes > 0), np.spacing(holes), np.spacing(f32), np.spacing(np.float16(m))
np.select((row > 0, row < 0), ([1, 2, 3, 4], f32), (k, 0, 0, 0))
np.isclose(holes, m), np.isclose(x, 0.5), np.allclose(m, m + 1e-9),
    np.isclose(holes, holes, equal_nan=True), np.array_equal(m, f), np.array_equal(m, v),
    np.isclose(u8, 2), np.isscalar(x)
np.round(r * 1e300, 20), np.round(r, -400), np.round(r, 30)
t = 0; t += v[0]; m * t, f32 * t, np.where(mask, t, m), np.full(3, t), np.array([t, 1]),
    np.clip(m, t, 9)
t = 1 if yes else 2.5; i8 + t, np.array([t, t]), np.add(m, t, out=m), i8 < t
m + None
np.power(i8, u8[:4] % 3), np.power(2, counts), 2.0 ** counts, np.float_power(i8, 2),
    np.ldexp(v, counts), np.ldexp(v, 2), np.logical_and(m, 2), np.logical_and(i8, big),
    np.heaviside(m, x)
np.divmod(m, 2, out=(f, None)), np.exp(point, out=point)
f + row, f + column, column * row + m
"""

ROUNDED = """
2 ** m, z ** 2, z ** 0.5, abs(z), m ** f, np.exp(f32), np.arctan2(m, row), z / (z + 0.5)
np.angle(z), np.angle(m, True), np.sinc(r), np.logspace(0, 2, 5), np.angle(1j)
np.logspace(0, k, 4, base=abs(m) + 1), np.logspace(row, 2, 3, base=[[2], [3]]),
    np.logspace(f32[0], 1, 4, base=(2,))
"""


@pytest.mark.parametrize("snippet", listed(EXACT))
def test_same_as_numpy(snippet):
    check(snippet)


@pytest.mark.parametrize("snippet", listed(ROUNDED))
def test_same_but_for_rounding(snippet):
    check(snippet, rtol=2e-6)

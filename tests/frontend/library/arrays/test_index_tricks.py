"""Grids, blocks, `flat`, `as_strided`, assigned shapes, and sequences of unknown length."""

import numpy as np
import pytest
from numpy import mgrid
from numpy.lib.stride_tricks import as_strided

import tilery
from tests.frontend.library.arrays.snippets import SAMPLES, check, function_of, listed
from tests.support.oracle import assert_same, remarks_of

STRIDED = "np.lib.stride_tricks.as_strided"
EXACT = f"""
np.mgrid[0:k, minus:3], np.mgrid[:x:3j, 1:2:x, :1:1j], np.mgrid[k:7:2], np.mgrid[x:k:5j]
np.ogrid[:k, 3:zero, f32[0, 0]:9:4j], np.s_[1, ::k][1].step, m[np.index_exp[1:]]
np.mgrid[:minus, :2]
np.r_[v, k, 1:4, 0:1:3j, [x, 2]], np.r_[u8, 3], np.c_[v, w], np.c_[m, 1:4], np.r_['0,2', v, w]
np.r_[u8, big]
np.block([[m, column], [row, x]]), np.block([v, k]), np.block([[f], [f]]), np.block(f)
lines = [[m, m], [m, m]]; np.block(lines)
np.block([[m, v]])
np.ndarray((k, 3), dtype=f32.dtype).shape, np.ndarray(k, order='F').dtype, np.triu(m, k=minus)
np.fromfunction(lambda p, q: p * k - q, (k, 3), dtype=np.int32), np.diag_indices_from(square)
np.mask_indices(4, np.triu, k), np.tril_indices_from(m), np.triu_indices_from(m, 1)
m.flat[::k], f.flat[::minus], gaps.flat[1:big:5], cube.flat[i64], mixed.flat[mask.repeat(2)]
m.flat[::k] += x; f.flat[1:] = v; gaps.flat[picks] = f[0]; z.imag = m; i64.flat = empty
v.flat[1:] = v.copy(); cube.flat = [1, k]; np.place(swapped, mask, w)
m.flat[picks * 9] = 7
{STRIDED}(r, (5, 3), (16, 8)), {STRIDED}(gaps, (2, 3, 2, 2), gaps.strides * 2) + 1
{STRIDED}(m[1], (2, 4), (-32, 8), writeable=False), {STRIDED}(v, (k, 3)), {STRIDED}(z.T)
t = v * 2; s = {STRIDED}(t, (5, 3), (8, 8)); s += 1; s[:, 0] *= 2; s[1] = s[0] + 1; t, s.sum()
m[tuple(picks[:2])], cube[tuple(i64[:, :k] % 2)], np.zeros(tuple(counts[2:4])).shape
place = tuple(counts[:k]); counts[0] = 2; m[place] += 1; place[0], len(place)
m[tuple(counts)]
sizes = list(m.shape); sizes[0] += k; np.ones(sizes), np.full(shape=[k, 1], fill_value=x)
m.reshape(counts[2:4] + [0, 1]), np.tile(v, [p for p in range(1, k + 1)])
p, q = np.mgrid[:k, :3]; t = m * 2; p.shape = q.shape = 3 * k; t.shape = -1, k; p, q, t
t = np.arange(12); t.shape = 3, 4; t
t = f * 2; t.shape = 12
np.add.reduceat(r, [0, 4, 2, 2]), np.maximum.reduceat(i8, [1, 0], k - 1), np.add.reduceat(f, [1])
np.add.reduceat(v, [0, big])
np.resize(f, (k, 7)), np.resize(empty, 2), np.rot90(cube, k + 1, (2, 0)), np.rollaxis(cube, 2, 1)
np.diagflat(row, minus), np.dsplit(cube, 2), np.trim_zeros(counts[1:6]), v.compress(w > 0)
np.cumulative_sum(f, axis=1, include_initial=True), np.cumulative_prod(u8), np.isfortran(f)
np.array_equiv(m, row), np.array_equiv(m, v), np.real_if_close(m + 0j), np.fix(r),
    f.reshape(12, copy=True)
np.apply_along_axis(lambda p, q: p[:k] * q, 1, cube, x), np.apply_along_axis(np.sum, 0, m)
np.piecewise(r, [r < 0, r > 9], [lambda p: -p, 3, np.sqrt]),
    np.apply_over_axes(np.sum, cube, [0, 2])
np.asarray_chkfinite(holes)
f.reshape(12, copy=False)
"""


@pytest.mark.parametrize("snippet", listed(EXACT))
def test_exactly(snippet):
    check(snippet)


def test_fits_and_geometric_sequences():
    check("np.polyfit(r, r * r, k), np.polyfit(m[0], f.T, 1, w=square[0])")
    check("np.geomspace(x * 1e-7, 3e9, 9), np.geomspace(-1, [-big, -5], 4, False)", ulps=4)
    check("np.geomspace(1, 256, 9, dtype=int), np.geomspace(1, big, k + 2)")
    fit = function_of("np.polyfit(r, r, 2), np.geomspace(1, r, 3), np.add.reduceat(r, [0])")
    assert not any("NumPy computes" in x.message for x in remarks_of(fit, SAMPLES["r"]))


def test_an_imported_grid_and_a_list_argument():
    assert_same(lambda shape: (np.ones(shape), mgrid[: shape[0]]), [2, 3])


@pytest.mark.parametrize(
    "snippet",
    [
        f"{STRIDED}(v, (8,), (8,))",
        f"{STRIDED}(v[1:], (3,), (-8,))",
        f"{STRIDED}(v, (big, big), (2**62, 2**62))",
        f"{STRIDED}(empty, (1,), (0,))",
        f"{STRIDED}(gaps, (6,), (8,))",
        "m[tuple(counts[:1])]",
        "np.zeros(counts)",
    ],
)
def test_limits(snippet):
    function = function_of(snippet)
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    with pytest.raises(tilery.UnsupportedValueError):
        tilery.njit(function)(*map(SAMPLES.get, names))


def overlapping(n):
    base = np.zeros(n + 2)
    windows = as_strided(base, (n, 3), (8, 8))
    for i in range(n):
        for j in range(3):
            windows[i, j] += i
    windows[...] = windows * 2
    return base


def test_loops_that_write_overlapping_windows_keep_their_order():
    assert_same(overlapping, 30_000, threads=3)


@pytest.mark.parametrize(
    "snippet",
    [
        "m.shape = 12",
        "t = m * 2; u = t; t.shape = 12; u",
        "t = m * 2; u = [t]; t.shape = 12; u",
        "t = m[1:]; u = t if yes else m; t.shape = 8; u",
        "tuple(v) == (1, 2)",
        "tuple(v)",
    ],
)
def test_refusals(snippet):
    with pytest.raises(tilery.CompileError):
        check(snippet)

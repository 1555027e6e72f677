"""Grids, blocks, `flat`, `as_strided`, assigned shapes, and sequences of unknown length."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy import mgrid
from numpy.lib.stride_tricks import as_strided

import tilery
from tests.frontend.library.arrays.snippets import SAMPLES, check, function_of, listed
from tests.support.oracle import assert_same
from tilery.frontend.core.registry import DELEGATES

STRIDED = "np.lib.stride_tricks.as_strided"
EXACT = f"""
np.mgrid[0:k, minus:3], np.mgrid[:x:3j, 1:2:x, :1:1j], np.mgrid[x:k:5j]
np.ogrid[:k:2j, 3:zero, f32[0, 0]:9:4j], np.s_[1, ::k][1].step, m[np.index_exp[1:]]
np.mgrid[:minus, :2]
tuple(v), tuple(v) == (1, 2)
np.r_[v, k, 1:4, 0:1:3j, [x, 2]], np.r_[u8, 3], np.c_[m, 1:4], np.r_['0,2', v, w]
np.r_[u8, big]
np.block([[m, column], [row, x]]), np.block([v, k]), np.block(f)
lines = [[m, m], [m, m]]; np.block(lines)
np.block([[m, v]])
np.block([(v, v)])
pair = (v, v); np.block(pair)
np.ndarray((k, 3), dtype=f32.dtype).shape, np.ndarray(k, order='F').dtype,
    np.ndarray((k, 3), order='K').strides, np.triu(m, k=minus)
np.fromfunction(lambda p, q: p * k - q, (k, 3), dtype=np.int32), np.diag_indices_from(square)
np.triu_indices_from(m, 1)
f.flat[::minus], v.flat[i64], v.flat[w > 0]
m.flat[::k] += x; gaps.flat[picks] = v[:2]; w.flat = empty; z[0].imag = k
np.place(v, w > 0, [1, k])
v.flat[picks * 9] = 7
{STRIDED}(r, (5, 3), (16, 8)), {STRIDED}(gaps, (2, 3, 2, 2), gaps.strides * 2) + 1
{STRIDED}(m[1], (2, 4), (-32, 8), writeable=False), {STRIDED}(v, (k, 3)), {STRIDED}(z.T)
t = v * 2; s = {STRIDED}(t, (5, 3), (8, 8)); s += 1; s[:, 0] *= 2; s[1] = s[0] + 1; t, s.sum()
m[tuple(picks[:2])], cube[tuple(i64[:, :k] % 2)], np.zeros(tuple(counts[2:4])).shape
place = tuple(counts[:k]); counts[0] = 2; m[place] += 1; place[0], len(place)
m[tuple(counts)]
sizes = list(m.shape); sizes[0] += k; np.ones(sizes), np.full(shape=[k, 1], fill_value=x)
(m * 2).reshape(counts[k:4] + [0, 1]).shape
p, q = np.mgrid[:k, :3]; t = m * 2; p.shape = q.shape = 3 * k; t.shape = -1, k; p, q, t
t = np.arange(12); t.shape = 3, 4; t
t = f * 2; t.shape = 12
np.add.reduceat(r, [0, 4, 2, 2]), np.maximum.reduceat(i8, [1, 0], k - 1)
np.add.reduceat(v, [0, big])
np.resize(f, (k, 7)), np.rot90(cube, k + 1, (2, 0)), np.rollaxis(cube, 2, 1)
np.diagflat(row, minus), np.trim_zeros(counts[1:6])
np.cumulative_sum(f, axis=1, include_initial=True), np.isfortran(f)
np.array_equiv(m, row), np.array_equiv(m, v), np.real_if_close(m + 0j), np.fix(r),
    f.reshape(12, copy=True)
np.apply_along_axis(lambda p, q: p[:k] * q, 1, cube, x)
np.piecewise(r, [r < 0, r > 9], [lambda p: -p, 3, np.sqrt]),
    np.apply_over_axes(np.max, m, [0, 1])
np.asarray_chkfinite(holes)
widths = [(1, 0), (0, k)]; np.pad(m, widths)
z.imag *= 2; t = v + w; t.shape += (1,); t, f.flags.f_contiguous, gaps.flags['C_CONTIGUOUS']
np.piecewise(x, [x < 0, x >= 0], [-1, abs]), np.piecewise(v, v > 0, [1])
f.ravel('A'), f[::2].copy('A')
v.put([9, -9], w, 'wrap')
f.reshape(12, copy=False)
"""


@pytest.fixture(autouse=True)
def without_calls_of_numpy():
    with patch.dict(DELEGATES, clear=True):
        yield


@pytest.mark.parametrize("snippet", listed(EXACT))
def test_exactly(snippet):
    check(snippet)


def test_functions_that_round():
    check("np.polyfit(m[0], f.T, 1, w=square[0])")
    check("np.geomspace(-x * 1e-7, -3e9, 9), np.emath.sqrt(-x), np.emath.log(f32[0, 0])", ulps=4)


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


def test_an_argument_whose_elements_overlap_is_read_before_it_is_written():
    kernel = tilery.njit(lambda a: np.add(a, 1, out=a))
    for strides in ((24, 8), (32, 8), (8, 8), (24, 8), (0, 8), (16, 8)):
        base, expected = np.zeros(16), np.zeros(16)
        kernel(as_strided(base, (4, 3), strides))
        kernel.py_func(as_strided(expected, (4, 3), strides))
        assert base.tolist() == expected.tolist()


def test_loops_that_write_overlapping_windows_keep_their_order():
    assert_same(overlapping, 30_000, threads=3)


@pytest.mark.parametrize(
    "snippet",
    [
        "m.shape = 12",
        "t = m * 2; u = t; t.shape = 12; u",
        "t = m * 2; u = [t]; t.shape = 12; u",
        "t = m[1:]; u = t if yes else m; t.shape = 8; u",
        "tuple(v) + v[0]",
    ],
)
def test_refusals(snippet):
    with pytest.raises(tilery.CompileError):
        check(snippet)

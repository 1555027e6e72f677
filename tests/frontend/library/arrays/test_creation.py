"""New arrays, from shapes, ranges and sequences."""

import pytest

from tests.frontend.library.arrays.snippets import check, listed

EXACT = """
np.arange(5), np.arange(k, 9, 3), np.arange(5, k), np.arange(9, k, -2),
    np.arange(0, 1, 0.1), np.arange(x, 4), np.arange(k, dtype=np.float32),
    np.arange(1, 2, 0.1, dtype=np.float32), np.arange(counts[2]),
    np.arange(-3, 3, 0.5, dtype=int), np.arange(u8[0]), np.arange(f32[0, 0], 9)
np.arange(1, 5, zero)
np.arange(2, dtype=bool), np.arange(zero, dtype=bool), np.arange(-1, 1, dtype=bool)
np.arange(3, dtype=bool)
np.linspace(0, 1, 7), np.linspace(x, -3, k, endpoint=False), np.linspace(0, 1, 1),
    np.linspace(0, 1, 0), np.linspace(0, 10, 4, dtype=int), np.linspace(0, 1, 4, retstep=True),
    np.linspace(v, 9, 3), np.linspace(f32[0, 0], 9, 7), np.linspace(k, k, 3)
np.linspace(0, 1, minus)
np.linspace([0, x], (1, k), 3)
np.eye(3), np.eye(k, 4, 1, int), np.identity(k), np.tri(3), np.triu(m), np.tril(f, -1),
    np.triu(cube, k), np.tril(v), np.diag(v), np.diag(v, minus), np.diag(m, 1),
    cube.diagonal(-1, 1, 2), np.triu(mask), m.diagonal(big)
np.zeros(k), np.ones((k, 3), int, order="F"), np.full((2, 2), 7),
    np.full(3, x, np.float32), np.full((2, 7), v), np.zeros_like(f), np.ones_like(mixed, bool),
    np.full_like(i8, 2.7), np.zeros(()), np.zeros([2, 3]), np.full(2, -0.0),
    np.zeros_like(m, shape=k), np.zeros(3, complex), np.zeros(2, None)
np.vander(v), np.vander(counts, k, increasing=True), np.vander(f32[0], zero)
np.zeros(minus)
np.zeros(x)
np.ones(3, colour=1)
np.full(3, 300, np.int8)
np.array([1, 2]), np.array([[k, x], [1, 2]]), np.array((v, w)), np.array(k), np.array([]),
    np.array(f), np.asarray(f), np.asarray(i8, float), np.array([True, k], np.int8),
    np.array(range(k, 9)), np.array(v, ndmin=2), np.array([f32[0, 0], 1]), np.array([1j, 2])
np.array([t * 2 for t in v]), np.array([[t, s] for t, s in zip(v, w)]),
    np.array([line * 2 for line in m]), np.array([t for t in counts if t > 9], np.int32),
    np.array([[p * q for p in range(k)] for q in range(3)])
np.array([t if t > x else 0 for t in v]), np.array([t if t > 1e9 else 0 for t in v]),
    np.array([[t if t > 1e9 else True, k] for t in v]), np.cumsum([max(t, 0) for t in v]),
    np.array([t if t else k for t in i8.ravel()]), np.sum([max(t, 0) for t in v[:zero]])
np.array([[1, 2], [3]])
np.array([v, v[1:]])
np.ascontiguousarray(f), np.ascontiguousarray(m), np.asfortranarray(m), f.copy(),
    np.copy(f), mixed.copy("K"), swapped.copy(), np.ascontiguousarray(k)
np.arange(counts[2]), np.arange(u8[0], u8[1]), np.arange(k, dtype=int),
    np.arange(u64[0] % 9), np.arange(stop=k), np.arange(3, dtype=np.uint8)
np.arange(0, np.inf)
np.linspace(0, 1, 2.5)
np.linspace(0, np.inf, 3), np.linspace(1j, 2, 3), np.linspace(0, 5e-324, 4)
np.array([t for t in counts if t > 9]), np.array([line for line in m if line[0] > 9]),
    np.array(range(zero)), np.sum([t for t in counts if t > 0])
np.array([2**63]), np.array(2**64 - 1), u64 + 2**63, np.full(2, 2**63), m + 2**70,
    np.where(mask, m, 2**70)
np.zeros(2**50)
"""

ROUNDED = """
np.indices((2, k)), np.indices(point.shape),
    np.fromiter((t * 2 for t in v), np.float32), np.hanning(7),
    np.hamming(k), np.hanning(1), np.hanning(0), np.vecdot(z, m)
"""


@pytest.mark.parametrize("snippet", listed(EXACT))
def test_same_as_numpy(snippet):
    check(snippet)


@pytest.mark.parametrize("snippet", listed(ROUNDED))
def test_same_but_for_rounding(snippet):
    check(snippet, rtol=2e-6)

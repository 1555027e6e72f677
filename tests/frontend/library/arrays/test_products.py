"""Products, norms and linear systems."""

import pytest

from tests.frontend.library.arrays.snippets import check, listed

EXACT = """
m @ square, v @ w, m @ row[0], column[:, 0] @ m, cube @ square, f @ f.T, i8 @ i8.T,
    mask @ mask.T, z @ square, hollow @ hollow.T, cube[:1] @ cube.mT
m @ m
m @ 2
m @= square; np.matmul(square, square, out=square)
np.dot(m, square), v.dot(w), np.dot(cube, cube.mT), np.dot(m, 2), np.dot(f32, 2.0),
    np.inner(m, f), np.outer(v, m), np.vdot(z, z), np.tensordot(cube, m),
    np.tensordot(m, f, (0, 0)), np.kron(m, v), np.trace(m), m.trace(1)
np.einsum("ij,jk", m, square), np.einsum("ii", square), np.einsum("ii->i", square),
    np.einsum("ji", m), np.einsum("...j,j->...", cube, row[0]), np.einsum("ij,ij->ij", f, f),
    np.einsum("ij,jk,kl->il", m, square, square, optimize=True), np.einsum("ij,ij->", m, row),
    np.einsum("ij->", i8)
np.einsum("ij,jk", m, m)
np.einsum("ij->k", m)
np.cross(f.T, v[:3]), np.cross(v[:3], counts[:3])
np.convolve(v, w[:3]), np.convolve(w[:4], v, "same"), np.convolve(v, counts[:3], "valid")
np.correlate(v, w[:3]), np.correlate(v[:4], w, "same"), np.correlate(v, w[:4], "same"),
    np.correlate(z[0, :2], z[1], "full")
np.linalg.inv(square * 0)
np.linalg.inv(m)
np.linalg.cholesky(-np.eye(2))
np.dot(f32, 2), np.dot(2, 3), np.dot(i8, 2), np.inner(f32, 2.0), np.dot(one, one),
    np.dot(mask, f.T)
"""

ROUNDED = """
np.linalg.norm(v), np.linalg.norm(m), np.linalg.norm(z, axis=1), np.linalg.norm(v, 1),
    np.linalg.norm(v, np.inf), np.linalg.norm(i8, 3, 0), np.linalg.norm(m, "fro"),
    np.linalg.norm(m, 1), np.linalg.norm(f32, -np.inf, keepdims=True), np.linalg.norm(v, k),
    np.linalg.norm(f32[0], 0)
np.cov(z[:0]), np.cov(m[:0], row), np.cov(f.T, row, False), np.cov(m, column, False)
np.cov(m), np.cov(v, w), np.cov(v), np.cov(m, rowvar=False, bias=True), np.corrcoef(m),
    np.corrcoef(v, w), np.corrcoef(v)
np.linalg.solve(square, m.T), np.linalg.solve(square, row[0]), np.linalg.inv(f32[:, :3]),
    np.linalg.det(square), np.linalg.det(z[:, 1:]), np.linalg.cholesky(m @ m.T),
    np.linalg.det(i64[:, :3] * 0)
"""


@pytest.mark.parametrize("snippet", listed(EXACT))
def test_same_as_numpy(snippet):
    check(snippet)


@pytest.mark.parametrize("snippet", listed(ROUNDED))
def test_same_but_for_rounding(snippet):
    check(snippet, rtol=2e-6)

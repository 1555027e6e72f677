"""Loop nests written straight from their formulas, with no thought for cache, SIMD or threads."""

import math

import numpy as np

from benchmarks.case import case, dominant, ints, rand

# Dense linear algebra


@case(lambda n: (rand(n, n + 3), rand(n + 3, n + 5), np.zeros((n, n + 5))), large=900)
def matmul(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            acc = 0.0
            for k in range(A.shape[1]):
                acc += A[i, k] * B[k, j]
            C[i, j] = acc


@case(lambda n: (1.5, rand(n, n + 2), rand(n, n)), large=1100)
def rank_k_update(alpha, A, C):
    n, m = A.shape
    for i in range(n):
        for j in range(i + 1):
            for k in range(m):
                C[i, j] += alpha * A[i, k] * A[j, k]


@case(lambda n: (rand(n, n), rand(n, n + 4)), large=900)
def triangular_product(L, B):
    n, m = B.shape
    for i in range(n):
        for j in range(m):
            for k in range(i + 1, n):
                B[i, j] += L[k, i] * B[k, j]


@case(lambda n: (rand(n, n, n), rand(n, n), np.zeros((n, n, n))), small=13, large=150)
def mode_product(T, U, out):
    n, m, p = T.shape
    for a in range(n):
        for b in range(U.shape[0]):
            for c in range(p):
                for k in range(m):
                    out[a, b, c] += U[b, k] * T[a, k, c]


@case(lambda n: (dominant(n),), large=1200)
def lu(A):
    n = A.shape[0]
    for i in range(n):
        for j in range(i):
            for k in range(j):
                A[i, j] -= A[i, k] * A[k, j]
            A[i, j] /= A[j, j]
        for j in range(i, n):
            for k in range(i):
                A[i, j] -= A[i, k] * A[k, j]


@case(lambda n: (dominant(n),), large=1500)
def cholesky(A):
    n = A.shape[0]
    for i in range(n):
        for j in range(i):
            for k in range(j):
                A[i, j] -= A[i, k] * A[j, k]
            A[i, j] /= A[j, j]
        for k in range(i):
            A[i, i] -= A[i, k] * A[i, k]
        A[i, i] = math.sqrt(A[i, i])


@case(lambda n: (rand(n, n), rand(n), rand(n, seed=1), np.zeros(n), np.zeros(n)), large=5000)
def two_sided_matvec(A, x, y, u, v):
    n = A.shape[0]
    for i in range(n):
        for j in range(n):
            u[i] += A[i, j] * x[j]
    for i in range(n):
        for j in range(n):
            v[i] += A[j, i] * y[j]


@case(lambda n: (rand(n + 9, n), np.zeros(n), np.zeros((n, n))), large=900)
def covariance(X, mean, cov):
    n, m = X.shape
    for j in range(m):
        for i in range(n):
            mean[j] += X[i, j]
        mean[j] /= n
    for a in range(m):
        for b in range(a, m):
            s = 0.0
            for i in range(n):
                s += (X[i, a] - mean[a]) * (X[i, b] - mean[b])
            cov[a, b] = s / (n - 1)
            cov[b, a] = cov[a, b]


@case(lambda n: (rand(n + 3, n), np.zeros((n, n + 3))), large=4000)
def transpose(A, T):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            T[j, i] = A[i, j]


# Stencils


@case(lambda n: (min(n // 4, 40), rand(n, n), rand(n, n)), large=2800)
def jacobi(steps, A, B):
    n, m = A.shape
    for _t in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                B[i, j] = 0.25 * (A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1])
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                A[i, j] = 0.25 * (B[i - 1, j] + B[i + 1, j] + B[i, j - 1] + B[i, j + 1])


@case(lambda n: (min(n // 4, 20), rand(n, n)), large=2000)
def gauss_seidel(steps, A):
    n, m = A.shape
    for _t in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                A[i, j] = 0.25 * (A[i - 1, j] + A[i + 1, j] + A[i, j - 1] + A[i, j + 1])


@case(lambda n: (min(n // 4, 20), rand(n, n, n), rand(n, n, n)), small=13, large=200)
def diffusion_3d(steps, U, V):
    n, m, p = U.shape
    for _t in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                for k in range(1, p - 1):
                    V[i, j, k] = 0.4 * U[i, j, k] + 0.1 * (
                        U[i - 1, j, k]
                        + U[i + 1, j, k]
                        + U[i, j - 1, k]
                        + U[i, j + 1, k]
                        + U[i, j, k - 1]
                        + U[i, j, k + 1]
                    )
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                for k in range(1, p - 1):
                    U[i, j, k] = V[i, j, k]


@case(lambda n: (min(n // 4, 40), rand(n, n), rand(n, n, seed=1), rand(n, n, seed=2)), large=2200)
def maxwell(steps, Ex, Ey, Hz):
    n, m = Hz.shape
    for _t in range(steps):
        for i in range(1, n):
            for j in range(m):
                Ey[i, j] -= 0.4 * (Hz[i, j] - Hz[i - 1, j])
        for i in range(n):
            for j in range(1, m):
                Ex[i, j] -= 0.4 * (Hz[i, j] - Hz[i, j - 1])
        for i in range(n - 1):
            for j in range(m - 1):
                Hz[i, j] -= 0.6 * (Ex[i, j + 1] - Ex[i, j] + Ey[i + 1, j] - Ey[i, j])


@case(lambda n: (rand(n, n) + 4.0, rand(n, n, seed=1)), large=3500)
def column_tridiagonal(D, R):
    n, m = R.shape
    for j in range(m):
        for i in range(1, n):
            w = 1.0 / D[i - 1, j]
            D[i, j] -= w
            R[i, j] -= w * R[i - 1, j]
        R[n - 1, j] /= D[n - 1, j]
        for i in range(n - 2, -1, -1):
            R[i, j] = (R[i, j] - R[i + 1, j]) / D[i, j]


# Dynamic programming


@case(lambda n: (ints(1000, n, n, dtype=np.int32),), large=900)
def shortest_paths(D):
    n = D.shape[0]
    for k in range(n):
        for i in range(n):
            for j in range(n):
                D[i, j] = min(D[i, j], D[i, k] + D[k, j])


@case(lambda n: (ints(50, n + 1) + 1, np.zeros((n, n), np.int64)), large=1300)
def matrix_chain(dims, cost):
    n = cost.shape[0]
    for i in range(n - 2, -1, -1):
        for j in range(i + 1, n):
            cost[i, j] = 1 << 60
            for k in range(i, j):
                cost[i, j] = min(
                    cost[i, j], cost[i, k] + cost[k + 1, j] + dims[i] * dims[k + 1] * dims[j + 1]
                )


@case(lambda n: (rand(n), rand(n + 2), np.ones((n + 1, n + 3))), large=6000)
def time_warp(x, y, D):
    for i in range(1, x.shape[0] + 1):
        for j in range(1, y.shape[0] + 1):
            D[i, j] = abs(x[i - 1] - y[j - 1]) + min(D[i - 1, j], min(D[i, j - 1], D[i - 1, j - 1]))


# Images and learning


@case(lambda n: (rand(n, n, dtype=np.float32), np.zeros((n - 2, n - 2), np.float32)), large=5000)
def blur(image, out):
    h, w = image.shape
    rows = np.empty((h, w - 2), np.float32)
    for y in range(h):
        for x in range(w - 2):
            rows[y, x] = (image[y, x] + image[y, x + 1] + image[y, x + 2]) / np.float32(3)
    for y in range(h - 2):
        for x in range(w - 2):
            out[y, x] = (rows[y, x] + rows[y + 1, x] + rows[y + 2, x]) / np.float32(3)


@case(
    lambda n: (
        rand(n + 2, n + 2, n, dtype=np.float32),
        rand(3, 3, n, n, dtype=np.float32),
        np.zeros((n, n, n), np.float32),
    ),
    small=9,
    large=96,
)
def convolution(image, weights, out):
    h, w, filters = out.shape
    for y in range(h):
        for x in range(w):
            for f in range(filters):
                for dy in range(weights.shape[0]):
                    for dx in range(weights.shape[1]):
                        for c in range(weights.shape[2]):
                            out[y, x, f] += image[y + dy, x + dx, c] * weights[dy, dx, c, f]


@case(lambda n: (rand(n, n // 16 + 3), np.zeros((n, n))), large=2200)
def pairwise_distances(X, D):
    n, d = X.shape
    for i in range(n):
        for j in range(n):
            s = 0.0
            for k in range(d):
                diff = X[i, k] - X[j, k]
                s += diff * diff
            D[i, j] = math.sqrt(s)


@case(lambda n: (rand(n, 3), rand(n), np.zeros((n, 3))), large=8000)
def gravity(pos, mass, acc):
    n = pos.shape[0]
    for i in range(n):
        for j in range(n):
            dx = pos[j, 0] - pos[i, 0]
            dy = pos[j, 1] - pos[i, 1]
            dz = pos[j, 2] - pos[i, 2]
            r2 = dx * dx + dy * dy + dz * dz + 0.01
            f = mass[j] / (r2 * math.sqrt(r2))
            acc[i, 0] += f * dx
            acc[i, 1] += f * dy
            acc[i, 2] += f * dz


@case(lambda n: (rand(n), np.linspace(0.0, 2.0, n // 4), np.zeros(n // 4)), large=12000)
def kernel_density(samples, grid, density):
    for g in range(grid.shape[0]):
        for s in range(samples.shape[0]):
            z = (grid[g] - samples[s]) * 4.0
            density[g] += math.exp(-0.5 * z * z)

"""Other loop orders, dtypes, layouts, operators and radii: at least two for each transformation."""

import math

import numpy as np

from benchmarks.case import case, dominant, ints, rand

# Register tiles


@case(
    lambda n: (
        1.5,
        0.5,
        rand(n, n + 1, dtype=np.float32),
        rand(n + 1, n + 2, dtype=np.float32),
        rand(n, n + 2, dtype=np.float32),
    ),
    large=1100,
)
def scaled_product(alpha, beta, A, B, C):
    for i in range(C.shape[0]):
        for j in range(C.shape[1]):
            C[i, j] *= beta
        for k in range(A.shape[1]):
            a = alpha * A[i, k]
            for j in range(C.shape[1]):
                C[i, j] += a * B[k, j]


@case(
    lambda n: (
        ints(99, n, n, dtype=np.int32),
        np.asfortranarray(ints(99, n, n, dtype=np.int32, seed=1)),
    ),
    large=900,
)
def min_plus(A, B):
    C = np.empty((A.shape[0], B.shape[1]), np.int32)
    for j in range(B.shape[1]):
        for i in range(A.shape[0]):
            best = A[i, 0] + B[0, j]
            for k in range(1, A.shape[1]):
                best = min(best, A[i, k] + B[k, j])
            C[i, j] = best
    return C


@case(
    lambda n: (rand(n // 2, n + 2, n + 2), rand(n // 2, n // 2, 3, 3), np.zeros((n // 2, n, n))),
    small=19,
    large=110,
)
def channels_first(image, weights, out):
    for f in range(out.shape[0]):
        for y in range(out.shape[1]):
            for x in range(out.shape[2]):
                s = 0.0
                for c in range(image.shape[0]):
                    for dy in range(3):
                        for dx in range(3):
                            s += weights[f, c, dy, dx] * image[c, y + dy, x + dx]
                out[f, y, x] = max(s, 0.0)


# Index-set splitting


@case(lambda n: (dominant(n),), large=1200)
def elimination(A):
    n = A.shape[0]
    for k in range(n - 1):
        for i in range(k + 1, n):
            factor = A[i, k] / A[k, k]
            A[i, k] = factor
            for j in range(k + 1, n):
                A[i, j] -= factor * A[k, j]


@case(lambda n: (dominant(n), rand(n, n + 3)), large=900)
def forward_substitution(L, B):
    for j in range(B.shape[1]):
        for i in range(B.shape[0]):
            s = B[i, j]
            for k in range(i):
                s -= L[i, k] * B[k, j]
            B[i, j] = s / L[i, i]


@case(lambda n: (rand(n, n),), large=700)
def widest_paths(W):
    n = len(W)
    for k in range(n):
        for i in range(n):
            for j in range(n):
                through = min(W[i, k], W[k, j])
                if through > W[i, j]:
                    W[i, j] = through


# Time tiles


@case(
    lambda n: (min(n // 4, 30), rand(n, n, dtype=np.float32), rand(n, n, dtype=np.float32)),
    large=3000,
)
def wave(steps, u, v):
    n, m = u.shape
    for _ in range(steps):
        for i in range(2, n - 2):
            for j in range(2, m - 2):
                near = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                far = u[i - 2, j] + u[i + 2, j] + u[i, j - 2] + u[i, j + 2]
                v[i, j] = 1.5 * u[i, j] - v[i, j] + 0.13 * near - 0.008 * far
        u, v = v, u


@case(lambda n: (min(n // 4, 100), rand(n), np.zeros(n)), large=5_000_000)
def heat_rod(steps, a, b):
    n = len(a)
    for t in range(steps):
        for i in range(1, n - 1):
            b[i] = a[i] + 0.2 * (a[i - 1] - 2.0 * a[i] + a[i + 1])
        b[0] = 0.01 * t
        b[n - 1] = b[n - 2]
        for i in range(n):
            a[i] = b[i]


# Wavefronts, and skew and jam


@case(lambda n: (ints(4, n, dtype=np.uint8), ints(4, n + 5, dtype=np.uint8)), large=6000)
def edit_distance(a, b):
    D = np.empty((len(a) + 1, len(b) + 1), np.int32)
    for j in range(len(b) + 1):
        D[0, j] = j
    for i in range(1, len(a) + 1):
        D[i, 0] = i
        for j in range(1, len(b) + 1):
            differ = 0 if a[i - 1] == b[j - 1] else 1
            D[i, j] = min(D[i - 1, j] + 1, D[i, j - 1] + 1, D[i - 1, j - 1] + differ)
    return D[-1, -1]


@case(lambda n: (min(n // 4, 10), rand(n, n)), large=1800)
def nine_point_sweep(steps, A):
    n, m = A.shape
    for _ in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                above = A[i - 1, j - 1] + A[i - 1, j] + A[i - 1, j + 1]
                below = A[i + 1, j - 1] + A[i + 1, j] + A[i + 1, j + 1]
                A[i, j] = (above + A[i, j - 1] + A[i, j] + A[i, j + 1] + below) / 9.0


# Fusion with storage folding


@case(lambda n: (rand(n, n), np.zeros((n, n))), large=3500)
def unsharp_mask(image, out):
    h, w = image.shape
    down = np.zeros((h, w))
    for y in range(2, h - 2):
        for x in range(w):
            down[y, x] = 0.4 * image[y, x] + 0.3 * (image[y - 2, x] + image[y + 2, x])
    smooth = np.zeros((h, w))
    for y in range(h):
        for x in range(2, w - 2):
            smooth[y, x] = 0.4 * down[y, x] + 0.3 * (down[y, x - 2] + down[y, x + 2])
    for y in range(1, h - 1):
        for x in range(w):
            out[y, x] = 3.0 * image[y, x] - smooth[y - 1, x] - smooth[y + 1, x]


@case(lambda n: (ints(255, n, n, dtype=np.uint8), np.zeros((n - 2, n - 2), np.uint8)), large=7000)
def erosion(image, out):
    h, w = image.shape
    rows = np.empty((h, w - 2), np.uint8)
    for y in range(h):
        for x in range(w - 2):
            rows[y, x] = min(image[y, x], image[y, x + 1], image[y, x + 2])
    for y in range(h - 2):
        for x in range(w - 2):
            out[y, x] = min(rows[y, x], rows[y + 1, x], rows[y + 2, x])


# Outer-loop vectors, interchange and distribution


@case(
    lambda n: (rand(n, dtype=np.float32), rand(31, dtype=np.float32), np.zeros(n - 30, np.float32)),
    small=77,
    large=6_000_000,
)
def finite_impulse_response(signal, taps, out):
    for i in range(len(out)):
        s = 0.0
        for k in range(len(taps)):
            s += taps[k] * signal[i + k]
        out[i] = s


@case(lambda n: (rand(n, n), rand(7, 7), np.zeros((n - 6, n - 6))), small=23, large=2000)
def correlate_2d(image, weights, out):
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            for dy in range(weights.shape[0]):
                for dx in range(weights.shape[1]):
                    out[y, x] += weights[dy, dx] * image[y + dy, x + dx]


@case(lambda n: (rand(n, n + 1), rand(n + 1), np.zeros(n + 1)), large=5000)
def normal_equations(A, x, y):
    for i in range(A.shape[0]):
        t = 0.0
        for j in range(A.shape[1]):
            t += A[i, j] * x[j]
        for j in range(A.shape[1]):
            y[j] += A[i, j] * t


@case(lambda n: (rand(n, 3),), large=5000)
def pair_energy(pos):
    energy = 0.0
    for i in range(len(pos)):
        for j in range(i + 1, len(pos)):
            dx, dy, dz = pos[i, 0] - pos[j, 0], pos[i, 1] - pos[j, 1], pos[i, 2] - pos[j, 2]
            energy += 1.0 / math.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
    return energy


@case(lambda n: (rand(n, n, n), np.zeros((n, n, n))), small=13, large=260)
def rotate_axes(A, B):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            for k in range(A.shape[2]):
                B[k, i, j] = 2.0 * A[i, j, k]


@case(lambda n: (rand(n), rand(n // 8 + 2)), large=60_000)
def polynomial_product(a, b):
    out = np.zeros(len(a) + len(b) - 1)
    for i in range(len(a)):
        for j in range(len(b)):
            out[i + j] += a[i] * b[j]
    return out


@case(lambda n: (ints(99, n, dtype=np.int32), np.zeros(n, np.int32)), large=25_000)
def greatest_gain(price, gain):
    for i in range(len(price)):
        for j in range(i, len(price)):
            gain[j - i] = max(gain[j - i], price[j] - price[i])


# Flat indices


@case(lambda n: (min(n // 4, 20), n, n + 1, rand(n * n + n), rand(n * n + n, seed=1)), large=2000)
def flat_relaxation(steps, n, m, a, b):
    for _ in range(steps):
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                p = i * m + j
                b[p] = 0.25 * (a[p - m] + a[p + m] + a[p - 1] + a[p + 1])
        for i in range(1, n - 1):
            for j in range(1, m - 1):
                a[i * m + j] = b[i * m + j]


@case(lambda n: (n, rand(n * n), rand(n * n, seed=1), np.zeros(n * n)), large=700)
def flat_product(n, a, b, c):
    for i in range(n):
        for j in range(n):
            for k in range(n):
                c[i * n + j] += a[i * n + k] * b[k * n + j]

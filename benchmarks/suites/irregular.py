"""Loops whose bounds, subscripts or exits depend on data. They must run, and lose nothing."""

import numpy as np

from benchmarks.case import case, ints, rand


@case(
    lambda n: (np.arange(n + 1) * 12, ints(n, 12 * n), rand(12 * n), rand(n), np.zeros(n)),
    large=1_000_000,
)
def sparse_matvec(start, column, value, x, y):
    for row in range(y.shape[0]):
        s = 0.0
        for p in range(start[row], start[row + 1]):
            s += value[p] * x[column[p]]
        y[row] = s


@case(lambda n: (rand(n), 64), large=30_000_000)
def histogram(values, bins):
    counts = np.zeros(bins, np.int64)
    for v in values:
        counts[min(int((v - 0.5) * bins), bins - 1)] += 1
    return counts


@case(lambda n: (n, 200), large=1000)
def escape_time(n, limit):
    counts = np.zeros((n, n), np.int32)
    for i in range(n):
        for j in range(n):
            c = complex(3.0 * j / n - 2.0, 3.0 * i / n - 1.5)
            z, k = 0j, 0
            while k < limit and z.real * z.real + z.imag * z.imag <= 4.0:
                z = z * z + c
                k += 1
            counts[i, j] = k
    return counts


@case(lambda n: (rand(n, 16), rand(48, 16, seed=1)), large=250_000)
def nearest_centre(points, centres):
    label = np.empty(len(points), np.int64)
    for i in range(len(points)):
        best = np.inf
        for c in range(len(centres)):
            d = 0.0
            for k in range(points.shape[1]):
                d += (points[i, k] - centres[c, k]) ** 2
            if d < best:
                best = d
                label[i] = c
    return label


@case(lambda n: (np.sort(rand(n)), rand(n, seed=1)), large=1_000_000)
def bisect_all(table, keys):
    where = np.empty(keys.size, np.int64)
    for i, key in enumerate(keys):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < key:
                low = middle + 1
            else:
                high = middle
        where[i] = low
    return where


@case(lambda n: (rand(n, n) > 1.0,), large=2500)
def life_on_a_torus(alive):
    h, w = alive.shape
    after = np.zeros_like(alive)
    for y in range(h):
        for x in range(w):
            around = 0
            for dy in (-1, 0, 1):
                for dx in (-1, 0, 1):
                    if (dy != 0 or dx != 0) and alive[(y + dy) % h, (x + dx) % w]:
                        around += 1
            after[y, x] = around == 3 or (around == 2 and alive[y, x])
    return after

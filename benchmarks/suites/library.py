"""Single NumPy calls at the sizes of real work. Decorating a function must never slow it down."""

import numpy as np

from benchmarks.case import case, dominant, ints, rand


def vector(large, dtype=np.float64):
    return case(lambda n: (rand(n, dtype=dtype),), large=large)


@vector(3_000_000)
def sort(a):
    return np.sort(a)


@case(lambda n: (ints(1 << 30, n, dtype=np.int32),), large=3_000_000)
def sort_integers(a):
    return np.sort(a)


@case(lambda n: (rand(n, 24),), large=100_000)
def sort_rows(a):
    return np.sort(a, axis=1)


@vector(1_000_000)
def argsort(a):
    return np.argsort(a)


@vector(3_000_000)
def median(a):
    return np.median(a)


@case(lambda n: (rand(n, 301),), large=8000)
def percentile_of_columns(a):
    return np.percentile(a, 90.0, axis=0)


@case(lambda n: (ints(n // 3, n),), large=2_000_000)
def unique_counts(a):
    return np.unique(a, return_counts=True)


@case(lambda n: (ints(4 * n, n), ints(4 * n, n // 4, seed=1)), large=2_000_000)
def isin(a, b):
    return np.isin(a, b)


@case(lambda n: (np.sort(rand(n)), rand(n, seed=1)), large=500_000)
def searchsorted(a, v):
    return np.searchsorted(a, v)


@case(lambda n: (rand(n), np.linspace(0, 2, 5000), rand(5000)), large=2_000_000)
def interp(x, xp, fp):
    return np.interp(x, xp, fp)


@vector(8_000_000)
def cumsum(a):
    return np.cumsum(a)


@vector(8_000_000)
def compress(a):
    return a[a > 1.0]


@vector(8_000_000)
def nonzero(a):
    return np.nonzero(a > 1.4)[0]


@vector(8_000_000, np.float32)
def argmax(a):
    return np.argmax(a)


@vector(8_000_000)
def nanstd(a):
    return np.nanstd(a)


@vector(4_000_000)
def histogram(a):
    return np.histogram(a, 100)[0]


@case(lambda n: (ints(1000, n), rand(n)), large=8_000_000)
def bincount(a, w):
    return np.bincount(a, w)


@case(lambda n: (rand(n, 16), ints(n, n)), large=500_000)
def take_rows(a, rows):
    return a[rows]


@case(lambda n: (rand(n), rand(31)), large=2_000_000)
def convolve(a, v):
    return np.convolve(a, v, "same")


@case(lambda n: (rand(n, n), rand(n, n, seed=1)), large=1500)
def concatenate(a, b):
    return np.concatenate((a, b), axis=1)


@case(lambda n: (rand(n, n), rand(n, n, seed=1)), large=1000)
def matmul(a, b):
    return a @ b


@case(lambda n: (rand(n, n) * (1 + 1j), rand(n, n, seed=1) * (1 - 2j)), large=600)
def complex_matmul(a, b):
    return a @ b


@case(lambda n: (rand(n, 4, 4), rand(n, 4, 4, seed=1)), large=200_000)
def stacked_matmul(a, b):
    return a @ b


@case(lambda n: (rand(n, n), rand(n)), large=3000)
def matvec(a, x):
    return a @ x, x @ a


@case(lambda n: (dominant(n), rand(n)), large=1200)
def solve(a, b):
    return np.linalg.solve(a, b)


@case(lambda n: (dominant(n),), large=800)
def inverse(a):
    return np.linalg.inv(a)


@case(lambda n: (dominant(n),), large=1500)
def cholesky(a):
    return np.linalg.cholesky(a)


@case(lambda n: (rand(n // 8, n),), large=4000)
def corrcoef(a):
    return np.corrcoef(a)


@vector(4_000_000)
def power(a):
    return a**a


@case(lambda n: (rand(n) * 1e6,), large=4_000_000)
def sine_of_large_angles(a):
    return np.sin(a)


@case(lambda n: (ints(1 << 40, n), 1009), large=4_000_000)
def floor_divide(a, d):
    return a // d


@case(lambda n: (rand(n, n),), large=1024)
def spectrum(a):
    return np.abs(np.fft.rfft2(a))


@case(lambda n: (dominant(n),), large=600)
def eigenvalues(a):
    return np.linalg.eigvalsh(a)


@case(lambda n: (rand(n, 3, 3) + 4 * np.eye(3), rand(n, 3, 1)), large=300_000)
def stacked_solve(a, b):
    return np.linalg.solve(a, b)


@vector(3_000_000)
def tenth_smallest(a):
    return np.partition(a, 10)[10]


@case(lambda n: (rand(n, 2000) > 0.6,), large=10_000)
def first_hits(mask):
    return np.argmax(mask, axis=1), mask.any()


@case(lambda n: (rand(n), rand(n) > 1.499), large=8_000_000)
def sparse_selection(a, mask):
    return a[mask], np.count_nonzero(mask)


@case(lambda n: (rand(n), 2), large=4_000_000)
def power_by_argument(a, p):
    return a**p

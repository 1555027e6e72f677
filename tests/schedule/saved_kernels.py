"""The kernels whose schedules, as release 1 of the format wrote them, are kept in `saved/`.

Their statements, accesses and names are part of that format. Do not edit them or the files.
"""

import math

import numpy as np

from benchmarks.case import ints, rand

SCALE = 3


def matmul(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            s = 0.0
            for k in range(A.shape[1]):
                s += A[i, k] * B[k, j]
            C[i, j] = s


def sweep(A):
    for i in range(1, A.shape[0]):
        for j in range(A.shape[1] - 1):
            A[i, j] = 0.5 * A[i - 1, j + 1] + A[i, j]


def triangle(A, x):
    for i in range(2, len(x), 2):
        t = x[i] * 2
        for j in range(i, len(x)):
            if j > i + 1:
                A[i, j] += t * A[i - 2, j]
        x[i] = t


def jacobi(A, B, steps):
    for _t in range(steps):
        for i in range(1, len(A) - 1):
            B[i] = A[i - 1] + A[i + 1]
        for i in range(1, len(A) - 1):
            A[i] = B[i - 1] - B[i + 1]


def shared_values(A, x, y, n):
    for i in range(n - 1, -1, -1):
        cheap, quotient, wave = x[i] + y[i] * SCALE, x[i] / y[i], math.sin(x[i])
        for j in range(A.shape[1]):
            A[i, j] += cheap * quotient + wave + i % 3


def weight(a, b):
    d = a - b
    return d * d if d > 0 else -d


def helper_and_temporary(X, where, out):
    t = np.empty((len(X), X.shape[1]))
    for i in range(len(X)):
        for j in range(X.shape[1]):
            t[i, j] = weight(X[i, j], X[0, j]) + weight(X[i, 0], X[i, j])
    for i in range(1, len(X)):
        for j in range(X.shape[1]):
            out[i, j] = t[i - 1, j] + t[i, where[j]]


def views(U, V):
    V[1:-1, 1:] = U[:-2, 1:] + U[2:, :-1]


def cholesky(A):
    for i in range(len(A)):
        for j in range(i):
            for k in range(j):
                A[i, j] -= A[i, k] * A[j, k]
            A[i, j] /= A[j, j]
        for k in range(i):
            A[i, i] -= A[i, k] * A[i, k]


def shifts(A, B):
    for i in range(A.shape[0] >> 1):
        for j in range(A.shape[1]):
            A[i << 1, j] = B[i >> 1, j] + B[i & 3, j]


def red_black(A, B):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            if (i + j) & 1:
                A[i, j] += B[i, j]
                B[i, j] = A[i, j] * 2
            else:
                for k in range(j):
                    A[i, j] -= B[i, k]


def tuples(A, medium, long):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            A[i, j] *= medium[i] + long[j]


def inside_a_list(A, B):
    for c in list(B[0]):
        for i in range(A.shape[0]):
            for j in range(A.shape[1]):
                A[i, j] += B[i, j] * c


def halves(A, B):
    h = A.shape[0] >> 1
    for i in range(h):
        for j in range(A.shape[1]):
            A[i + h, j] = B[i, j] + B[i + (A.shape[0] & 3), j]


def shifted_sizes(A, B, k):
    for i in range(A.shape[0] >> 1):
        for j in range(k * k):
            A[i, j] = B[i + (k << 1), j]


def numbered_values(A):
    items = [A[i, 0] * 2 for i in range(len(A))]
    items.extend([0.0] * len(A))
    items.insert(0, 1.0)
    scaled = np.array(items[1:]) + 1
    for i in range(len(items) - 12):
        A[i, 0] = scaled[i]


def library_loops(A):
    rows = []
    for i in range(len(A)):
        rows.append(A[i] * 2)
    A[0] = np.cumsum(rows[2]) + A.max(axis=1) + np.sort(A[1]) + (A.sum(axis=1) > A.var())


ARGUMENTS = {
    halves: (rand(9, 7), rand(9, 7, seed=1)),
    shifted_sizes: (rand(9, 7), rand(9, 7, seed=1), 2),
    numbered_values: (rand(9, 7),),
    library_loops: (rand(9, 9),),
    matmul: (rand(11, 7), rand(7, 13), rand(11, 13)),
    sweep: (rand(11, 13),),
    triangle: (rand(13, 13), rand(13)),
    jacobi: (rand(23), rand(23, seed=1), 5),
    shared_values: (rand(9, 7), rand(9), rand(9, seed=1), 9),
    helper_and_temporary: (rand(9, 7), ints(7, 7), rand(9, 7, seed=1)),
    views: (rand(9, 7), rand(9, 7, seed=1)),
    cholesky: (rand(9, 9) + 20 * np.eye(9),),
    shifts: (rand(9, 7), rand(9, 7)),
    red_black: (rand(9, 7), rand(9, 7) + 1),
    inside_a_list: (rand(9, 7), rand(9, 7, seed=1)),
    tuples: (rand(9, 7), tuple(rand(20).tolist()), tuple(rand(70).tolist())),
}

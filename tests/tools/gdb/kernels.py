"""Kernels to stop in. Run as a script, it calls each of `CASES`, with tiny tiles."""

import signal

import numpy as np

SCALE = 0.5


def rand(*shape, dtype=float):
    return (np.random.default_rng(shape).random(shape) * 100).astype(dtype)


def interchanged(A, B):
    for j in range(A.shape[1]):
        for i in range(A.shape[0]):
            B[i, j] = A[i, j] * SCALE


def tiled(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            total = 0.0
            for k in range(A.shape[1]):
                total += A[i, k] * B[k, j]
            C[i, j] = total


def skewed(A):
    n, m = A.shape
    for i in range(1, n - 1):
        for j in range(1, m - 1):
            left = A[i, j - 1]
            A[i, j] = 0.25 * (left + A[i - 1, j + 1] + A[i + 1, j - 1])


def time_tiled(steps, A, B):
    n, m = A.shape
    for t in range(steps):
        for i in range(1, n - 1):
            for j in range(m):
                B[i, j] = A[i - 1, j] + A[i + 1, j] + t
        for i in range(1, n - 1):
            for j in range(m):
                A[i, j] = B[i - 1, j] - B[i + 1, j]


def swapping(steps, u, v):
    for t in range(steps):
        for i in range(len(u) - 2, 0, -2):
            v[i] = u[i - 1] + u[i] + t
        u, v = v, u


def clip(x, limit):
    if x > limit:
        x = limit
    y = x / 2
    return y


def inlining(A):
    best = 0
    for i, x in enumerate(A):
        if i % 3 == 0:
            continue
        best = max(best, clip(x, 40.0) + clip(A[i - 1], 60.0))
    count = 0
    while best > 1:
        best /= 3
        count += 1
    return count


def fibonacci(n):
    if n < 2:
        return n
    a = fibonacci(n - 1)
    return a + fibonacci(n - 2)


def layouts(A, F, Z, small, flags):
    row = A[1, ::-1]
    scratch = np.zeros((2, 3), np.float32)
    for i in range(2):
        for j in range(3):
            z, größe, flag = Z[j] * 2, small[i], flags[j]
            scratch[i, j] = A[i, j] + F[i, j] + row[j] + z.real + größe + flag
    doubled = scratch * 2
    return doubled


# For each kernel, what makes its arguments, and the elements that must be right at its stops.
CASES = {
    interchanged: (lambda: (rand(5, 4), rand(5, 4)), ["A[i][j]", "B[i][j]"]),
    tiled: (lambda: (rand(2, 7), rand(7, 3), rand(2, 3)), ["A[i][k]", "B[k][j]", "C[i][j]"]),
    skewed: (lambda: (rand(10, 22),), ["A[i][j]", "A[i-1][j+1]", "A[i+1][j-1]"]),
    time_tiled: (lambda: (4, rand(9, 2), rand(9, 2)), []),
    swapping: (lambda: (3, rand(7), rand(7)), ["u[i]", "v[i]"]),
    inlining: (lambda: (rand(6),), ["A[i]"]),
    fibonacci: (lambda: (4,), []),
    layouts: (
        lambda: (
            rand(6, 7, dtype=">i4")[::-2, 1::2],
            rand(3, 2, dtype="f4").T,
            rand(3) + 1j,
            rand(2, dtype="u1"),
            rand(3) > 50,
        ),
        ["A[i][j]", "F[i][j]", "row[j]", "scratch[i][j]", "Z[j]", "flags[j]", "doubled[1][2]"],
    ),
}
OPTIONS = {"debug": True, "small_tiles": True, "thread_threshold": 1}

if __name__ == "__main__":
    from tests.support.oracle import compiled

    def call_all():
        for function, (arguments, _) in CASES.items():
            compiled(function, **OPTIONS, verify=False)(*arguments())

    call_all()
    signal.raise_signal(signal.SIGTRAP)  # breakpoints are set now; while pending, they slow gdb
    call_all()

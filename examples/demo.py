"""A matrix product as a textbook writes it, run by the interpreter and by Tilery."""

import time

import numpy as np

import tilery


@tilery.njit
def matmul(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def timed(label, function, *args):
    start = time.perf_counter()
    result = function(*args)
    seconds = time.perf_counter() - start
    print(f"{label:24}{seconds * 1e3:10.2f} ms")
    return result, seconds


if __name__ == "__main__":
    a, b = np.random.default_rng(0).random((2, 160, 160))
    print(f"Multiplying two {len(a)} x {len(a)} matrices")
    expected, slow = timed("CPython", matmul.py_func, a, b)
    timed("Tilery, first call", matmul, a, b)
    actual, fast = timed("Tilery", matmul, a, b)
    assert actual.tobytes() == expected.tobytes()
    print(f"{slow / fast:,.0f} times sooner, with the same bits")

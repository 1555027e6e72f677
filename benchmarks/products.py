"""Times matrix products with fused multiply-adds, as a fraction of the speed of NumPy's BLAS."""

import time

import numpy as np

import tilery
from benchmarks.case import rand
from benchmarks.suites.loops import matmul

SIZES = 900, 1024, 1600
REPEATS = 5
SETTLE_SECONDS = 0.15  # OpenBLAS's threads spin for a long while.


def product(a, b, _):
    return a @ b


def main() -> None:
    engines = {
        "numpy": lambda a, b, c: np.matmul(a, b, out=c),
        "@": tilery.njit(product, cache=False),
        "loops with fastmath": tilery.njit(matmul, fastmath=True, cache=False),
    }
    for size in SIZES:
        args = rand(size, size), rand(size, size, seed=1), np.ones((size, size))
        best = dict.fromkeys(engines, float("inf"))
        for _ in range(REPEATS):
            for name, run in engines.items():
                time.sleep(SETTLE_SECONDS)
                start = time.perf_counter()
                run(*args)
                best[name] = min(best[name], time.perf_counter() - start)
        blas = best.pop("numpy")
        ratios = ", ".join(f"{name} {blas / seconds:.2f}" for name, seconds in best.items())
        print(f"{size}: NumPy {2 * size**3 / blas / 1e9:.0f} GFLOP/s; {ratios}")


if __name__ == "__main__":
    main()

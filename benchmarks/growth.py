"""Times the first result of programs with much code, beside Numba's, with empty caches.

Each program also runs at a tenth of its size, to show how the time grows. The command fails if
Tilery is later than Numba, or if the two disagree.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

TIME_LIMIT_SECONDS = 60

_SCRIPT = """\
import math, time
import numpy as np
from {library} import njit

{program}
u = np.random.default_rng(0).random((8, 8))
start = time.perf_counter()
result = main(u)
print(time.perf_counter() - start, result)
"""
_ROOT_FINDER = """\
@njit
def root(t, c):
    low, high = 0.0, 1.0
    while math.exp(high) + c * high < t:
        low, high = high, 2 * high
    x = 0.5 * (low + high)
    for _ in range(8):
        error = math.exp(x) + c * x + 0.01 * math.sin(x) - t
        step = error / (math.exp(x) + c + 0.01 * math.cos(x))
        x = min(max(x - step, low), high)
        if abs(step) < 1e-12:
            break
    return math.log1p(x)
"""


def _main(lines: Iterable[str]) -> str:
    body = "".join(f"    {line}\n" for line in ("t = u[0, 0]", *lines, "return t + u.sum()"))
    return f"@njit\ndef main(u):\n{body}"


def _helpers(results: Iterable[str]) -> str:
    return "".join(f"@njit\ndef h{k}(x):\n    return {text}\n" for k, text in enumerate(results))


def helper_tree(n: int) -> str:
    """Each helper calls the one before it twice."""
    results = (f"h{k}(x) - 0.25 * h{k}(x + {k})" for k in range(n))
    return _helpers(["x * 0.5 + 1.0 if x > 0 else -x", *results]) + _main([f"t = h{n}(t)"])


def helper_lattice(n: int) -> str:
    """Each helper names the two before it, and calls one."""
    results = (f"h{k + 1}(x - 0.1) if x > 0 else h{k}(x + 0.3)" for k in range(n - 2))
    return _helpers(["x + 1.0", "x * 2.0", *results]) + _main([f"t = h{n - 1}(t)"])


def call_sites(n: int) -> str:
    return _ROOT_FINDER + _main(f"t = 2.0 + 0.5 * t + root(t, {k + 1}.0)" for k in range(n))


def linear_solves(n: int) -> str:
    return _main(f"t += np.linalg.solve(u + {k + 9} * np.eye(8), u[{k % 8}])[0]" for k in range(n))


def slice_updates(n: int) -> str:
    return _main(
        f"u[{k % 8}, 1:-1] += 0.{k + 1} * (u[{(k + 3) % 8}, 2:] - u[{(k + 5) % 8}, :-2])"
        for k in range(n)
    )


def formula_terms(n: int) -> str:
    return _main(["t = " + " + ".join(f"{k}.5 * t**{k % 4} / (t + {k})" for k in range(n))])


def loops(n: int) -> str:
    return _main(
        f"for i in range(1, len(u)):\n        u[i, {k % 8}] += 0.{k + 1} * u[i - 1, {k * 3 % 8}]"
        for k in range(n)
    )


def tuple_items(n: int) -> str:
    return _main([f"for step in {tuple(k / 8 for k in range(n))}:", "    t = 0.5 * t + step"])


PROGRAMS: dict[Callable[[int], str], int] = {
    helper_tree: 14,
    helper_lattice: 30,
    call_sites: 32,
    linear_solves: 8,
    slice_updates: 40,
    formula_terms: 300,
    loops: 40,
    tuple_items: 200,
}


def first_result(library: str, program: str) -> tuple[float, float]:
    """Return the seconds and the value, or infinity and NaN if there is no result in time."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(_SCRIPT.format(library=library, program=program))
        try:
            output = subprocess.check_output(
                [sys.executable, script],
                env=os.environ | {"TILERY_CACHE_DIR": folder},
                timeout=TIME_LIMIT_SECONDS,
            )
        except subprocess.SubprocessError:
            return math.inf, math.nan
    seconds, value = map(float, output.split())
    return seconds, value


def main() -> int:
    names = [program.__name__ for program in PROGRAMS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--scale", type=int, default=1, help="multiply each size by this")
    options, failed = parser.parse_args(), False
    print(f"{'program':16}{'size':>6}{'Tilery s':>10}{'Numba s':>10}{'Tilery at a tenth':>19}")
    for program, size in PROGRAMS.items():
        if program.__name__ in options.only:
            size *= options.scale
            ours, actual = first_result("tilery", program(size))
            theirs, expected = first_result("numba", program(size))
            tenth, _ = first_result("tilery", program(math.ceil(size / 10)))
            differs = math.isfinite(ours + theirs) and not math.isclose(actual, expected)
            failed |= differs or ours > min(theirs, TIME_LIMIT_SECONDS)
            row = f"{program.__name__:16}{size:6}{ours:10.2f}{theirs:10.2f}{tenth:19.2f}"
            print(row + "  differs" * differs, flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

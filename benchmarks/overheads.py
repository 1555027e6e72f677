"""Measures what a kernel costs besides its loops: starting a process, one call, and memory."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from benchmarks.engines import ENGINES
from benchmarks.suites import cases_of

SCRIPT = """
import numpy as np
import {library}

@{library}.njit(cache=True)
def scale(a, b):
    for i in range(len(a)):
        b[i] = 2.0 * a[i]

scale(np.ones(9), np.ones(9))
"""

# Linux resets a process's peak of resident memory when 5 is written to clear_refs.
PEAK = """
import re, sys
from pathlib import Path
from benchmarks.engines import ENGINES
from benchmarks.suites import arrays

def kibibytes(field):
    return int(re.search(field + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

case = getattr(arrays, sys.argv[2]).case
run = ENGINES[sys.argv[1]](case.function)
run(*case.inputs(case.small))
args = case.inputs(case.large)
Path("/proc/self/clear_refs").write_text("5")
before = kibibytes("VmRSS")
run(*args)
print(kibibytes("VmHWM") - before)
"""


def process_seconds(library: str) -> float:
    """Return the time of a process that calls a cached kernel. The first run fills the cache."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.py")
        script.write_text(SCRIPT.format(library=library))
        environment = {**os.environ, "TILERY_CACHE_DIR": folder}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        times = []
        for _ in range(6):
            start = time.perf_counter()
            subprocess.run([sys.executable, script], check=True, env=environment)
            times.append(time.perf_counter() - start)
    return min(times[1:])


def copy_first(a, b):
    b[0] = a[0]


def call_seconds(engine: str) -> float:
    scope = {"run": ENGINES[engine](copy_first), "a": np.ones(4), "b": np.ones(4)}
    return min(timeit.repeat("run(a, b)", number=100_000, globals=scope)) / 100_000


def peak_mebibytes(engine: str, case: str) -> float:
    command = [sys.executable, "-c", PEAK, engine, case]
    return int(subprocess.run(command, check=True, capture_output=True).stdout) / 1024


def main() -> None:
    ours, theirs = process_seconds("tilery"), process_seconds("numba")
    print(f"process with a cached kernel: {ours:.2f} s, Numba {theirs:.2f} s")
    ours, theirs = call_seconds("tilery"), call_seconds("numba")
    print(f"one call: {ours * 1e9:.0f} ns, Numba {theirs * 1e9:.0f} ns")
    for case in cases_of("arrays") if sys.platform == "linux" else ():
        ours, theirs = peak_mebibytes("tilery", case), peak_mebibytes("numpy", case)
        print(f"peak memory of {case}: {ours:.1f} MiB, NumPy {theirs:.1f} MiB")


if __name__ == "__main__":
    main()

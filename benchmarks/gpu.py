"""Times the GPU target, with its data resident, beside the CPU target and, if installed, CuPy."""

import argparse
import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
from rich.console import Console

import tilery
from benchmarks.__main__ import report
from benchmarks.case import Case, rand
from benchmarks.measure import Row, measure
from benchmarks.suites import cases_of
from tilery.runtime.device.connection import exclusive
from tilery.targets.vulkan import VULKAN

STENCILS = "jacobi", "diffusion_3d"  # Each step reads and writes two arrays.
LONGEST = 1 << 24  # The array that is copied has this many elements.
PRODUCT_SIZE = 4096


def copy(steps, a, b):
    for _ in range(steps):
        b[:] = a
        a[:] = b


def product(a, b):
    return a @ b


def bandwidth(case: Case, row: Row) -> float:
    """Return the GB/s of the least traffic that one dispatch for each sweep can have."""
    steps, a, b = case.inputs(case.large)
    return 2 * steps * (a.nbytes + b.nbytes) / row["vulkan"].best / 1e9


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--small", action="store_true", help="sizes that suit a software driver")
    parser.add_argument("--only", nargs="+", metavar="CASE", default=[])
    parser.add_argument("--repeats", type=int, default=3)
    options, console = parser.parse_args(), Console()
    try:
        with exclusive(VULKAN) as device:
            console.print(f"{device.adapter.name}, {device.adapter.kind}", markup=False)
    except tilery.DeviceError as error:
        sys.exit(str(error))
    cupy = ["cupy"] if find_spec("cupy") else []
    single = Case(product, lambda n: (rand(n, n, dtype=np.float32),) * 2, 37, PRODUCT_SIZE)
    limits = {
        "copy": Case(copy, lambda n: (20, rand(n), rand(n)), 999, LONGEST),
        "float32_product": single,
    }
    tables = (
        (cases_of("loops"), ["tilery"]),
        (cases_of("arrays"), ["tilery"]),
        (cases_of("arrays") if cupy else {}, cupy),
        (limits, cupy or ["numpy"]),
    )
    speeds, failed = {}, False
    for known, peers in tables:
        cases = {
            name: replace(case, large=case.small) if options.small else case
            for name, case in known.items()
            if name in (options.only or known)
        }
        engines = ["vulkan", *peers]
        rows = {name: measure(case, engines, options.repeats) for name, case in cases.items()}
        if rows:
            console.print(report(" against ".join(engines), engines, rows))
        failed |= any(row["vulkan"].failure for row in rows.values())
        speeds |= {n: bandwidth(cases[n], rows[n]) for n in rows.keys() & {"copy", *STENCILS}}
    for name in sorted(speeds.keys() & STENCILS) if "copy" in speeds and not failed else ():
        print(f"{name}: {speeds[name]:.3g} GB/s, {speeds[name] / speeds['copy']:.0%} of a copy's")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

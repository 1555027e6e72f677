"""Times the GPU targets on resident data, beside CuPy and `jax.jit` where they are installed.

Every engine's results are compared with the CPU target's, at the size that is timed.
"""

import argparse
import os
import statistics
import sys
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np

import tilery
from benchmarks.case import Case, rand
from benchmarks.gpu_workers import Job, run_jobs
from benchmarks.measure import Row
from benchmarks.suites import cases_of
from benchmarks.suites.loops import matmul
from tilery.targets import TARGETS

GPU_TARGETS = [name for name, target in TARGETS.items() if target.has_device]
PARTS = "arrays", "stencils", "product", "call", "loops"
# With one dispatch for each sweep, a step reads or writes so many arrays of the first one's size.
PASSES = {"copy": 4, "jacobi": 4, "diffusion_3d": 4, "maxwell": 10, "blur": 4}
PRODUCT_SIZE = 4096


def copy(steps, a, b):
    for _ in range(steps):
        b[:] = a
        a[:] = b


def library_product(A, B, C):
    np.matmul(A, B, out=C)


def add(a, b):
    return a + b


def _factors(n):
    return *(rand(n, n, dtype=np.float32, seed=seed) for seed in (0, 1)), np.zeros((n, n), "f4")


CASES = {
    **cases_of("arrays"),
    **cases_of("loops"),
    "copy": Case(copy, lambda n: (20, rand(n), rand(n, seed=1)), 999, 1 << 24),
    "product": Case(library_product, _factors, 37, PRODUCT_SIZE),
    "call": Case(add, lambda n: (rand(n), rand(n, seed=1)), 1000, 1000),
}


def _work(name, engines, small):
    """Return a case, and the function that each engine runs."""
    case = replace(CASES[name], large=CASES[name].small) if small else CASES[name]
    return case, {x: matmul if x.endswith("-fast") else case.function for x in engines}


def _jobs(parts, targets, small):
    cupy, jax = (
        [name] if find_spec(name) and "cuda" in targets else [] for name in ("cupy", "jax")
    )
    engines = {}
    if "arrays" in parts:
        engines |= {name: [*targets, *cupy, *jax] for name in cases_of("arrays")}
    if "stencils" in parts:
        engines |= {name: [*targets, *cupy * (name == "copy")] for name in PASSES}
    if "product" in parts:  # CuPy calls cuBLAS, and uses tensor cores only if CUPY_TF32 is set.
        engines["product"] = [*(f"{target}-fast" for target in targets), *cupy]
    if "call" in parts:
        engines["call"] = [*targets, *["cuda-on-cupy"] * len(cupy), *cupy]
    if "loops" in parts:
        engines |= {name: [*targets, "tilery"] for name in cases_of("loops")}
    return [Job(name, partial(_work, name, found, small)) for name, found in engines.items()]


def _seconds(rows, name, engine):
    """Return the time of one engine on one case, or None if it has none."""
    timing = rows.get(name, {}).get(engine)
    return timing.best if timing and not timing.failure else None


def _traffic(name, small):
    """Return the least bytes that a stencil or the copy must move."""
    case = CASES[name]
    first, *others = case.inputs(case.small if small else case.large)
    steps, array = (first, others[0]) if isinstance(first, int) else (1, first)
    return steps * PASSES[name] * array.nbytes


def summary(rows: dict[str, Row], target: str, small: bool):
    """Yield a line for each aim that the rows bear on."""
    seconds = partial(_seconds, rows)
    for peer, aim in ("cupy", "3x, and none under 0.9x"), ("jax", "1x"):
        pairs = {name: (seconds(name, peer), seconds(name, target)) for name in cases_of("arrays")}
        if ratios := {name: pair[0] / pair[1] for name, pair in pairs.items() if all(pair)}:
            mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
            yield (
                f"arrays against {peer}: {mean:.2f}x over {len(ratios)} of {len(pairs)}, worst "
                f"{ratios[worst]:.2f}x in {worst} (aim: {aim})"
            )
    if copies := [time for engine in rows.get("copy", ()) if (time := seconds("copy", engine))]:
        best = _traffic("copy", small) / min(copies)
        for name in (name for name in PASSES if name != "copy" and seconds(name, target)):
            speed = _traffic(name, small) / seconds(name, target)
            yield f"{name}: {speed / 1e9:.4g} GB/s, {speed / best:.0%} of a copy's (aim: 70%)"
    if own := seconds("product", f"{target}-fast"):
        size, peer = CASES["product"].small if small else PRODUCT_SIZE, seconds("product", "cupy")
        share = f", {peer / own:.0%} of cuBLAS's (aim: 50%)" if peer else ""
        yield f"float32 product: {2 * size**3 / own / 1e12:.3g} TFLOP/s{share}"
    for engine in (target, f"{target}-on-cupy"):
        if own := seconds("call", engine):
            peer = seconds("call", "cupy")
            beside = f", and CuPy's {peer * 1e6:.1f} (aim: no more)" if peer else ""
            yield f"a tiny call of {engine}: {own * 1e6:.1f} microseconds{beside}"


def _usable(targets):
    """Return the targets that have a device, and say what each has."""
    found = []
    for name in targets:
        try:
            print(f"{name}: {TARGETS[name].open_device().adapter.name}", flush=True)
            found.append(name)
        except tilery.DeviceError as error:
            print(f"{name}: {error}", flush=True)
    return found


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=GPU_TARGETS, default=GPU_TARGETS)
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=PARTS[:-1], help="default: all but loops"
    )
    parser.add_argument("--only", nargs="+", choices=CASES, metavar="CASE", help="of those parts")
    parser.add_argument("--small", action="store_true", help="sizes that suit a software driver")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--processes", type=int, default=os.cpu_count() * 5 // 4)
    parser.add_argument("--patience", type=float, default=90, help="the seconds a case may take")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    os.environ.setdefault("JAX_PLATFORMS", "cuda")  # It would otherwise fall back to the CPU.
    if not (targets := _usable(options.targets)):
        return 1
    jobs = _jobs(options.parts, targets, options.small)
    jobs = [job for job in jobs if job.title in (options.only or CASES)]
    rows, failed = {}, False
    for job, row, problem in run_jobs(jobs, options.processes, options.repeats, options.patience):
        rows[job.title] = row
        cells = (
            f"{engine} {timing.failure or f'{timing.best * 1e3:.4g} ms'}{'=' * timing.exact}"
            for engine, timing in row.items()
        )
        print(f"{job.title:20}{problem}", *(f"{cell:24}" for cell in cells), flush=True)
        own = (timing for engine, timing in row.items() if engine.startswith(tuple(targets)))
        failed |= bool(problem) or any(timing.failure for timing in own)
    print("A time that ends in = came with the CPU target's bits.")
    for target in targets:
        print(f"\n{target}", *summary(rows, target, options.small), sep="\n  ")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

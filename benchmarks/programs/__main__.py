"""Decorates only the entry point of each program, checks it, and times it beside CPython."""

import argparse
import multiprocessing
import statistics
import sys

from rich.console import Console
from rich.table import Column, Table

from benchmarks.programs import PROGRAMS
from benchmarks.programs._measure import Result, measure


def report(results: dict[str, Result]) -> Table:
    headers = "CPython ms", "jit ms", "speed-up", "first call s", "njit"
    table = Table("program", *(Column(x, justify="right") for x in headers), title="programs")
    ratios = [result.plain / result.compiled for result in results.values()]
    for (name, result), ratio in zip(results.items(), ratios, strict=True):
        times = (f"{seconds * 1e3:.4g}" for seconds in (result.plain, result.compiled))
        speedup = result.error or f"{ratio:.2f}x"
        table.add_row(name, *times, speedup, f"{result.first:.2f}", "yes" * result.is_whole or "no")
    firsts = [result.first for result in results.values()]
    table.caption = (
        f"{statistics.geometric_mean(ratios):.2f}x geometric mean, worst {min(ratios):.2f}x; "
        f"first call {statistics.median(firsts):.1f} s median, {max(firsts):.1f} s worst"
    )
    return table


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.programs", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=PROGRAMS, metavar="PROGRAM")
    parser.add_argument("--repeats", type=int, choices=range(1, 100), default=3, metavar="N")
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        results = {name: pool.apply(measure, (name, options.repeats)) for name in options.only}
    Console().print(report(results))
    return any(result.error for result in results.values())


if __name__ == "__main__":
    sys.exit(main())

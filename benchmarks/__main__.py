"""Checks every engine against CPython, times them side by side, and prints the first one's lead."""

import argparse
import statistics
import sys
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import track
from rich.table import Column, Table

from benchmarks.chart import chart
from benchmarks.engines import ENGINES
from benchmarks.measure import Row, measure, speedup
from benchmarks.suites import SUITES, cases_of

USUAL_PEER = {"arrays": "numpy", "library": "numpy"}  # That of the others is Numba.


def report(title: str, engines: list[str], rows: dict[str, Row]) -> Table:
    headers = [*(f"{name} ms" for name in engines), "speed-up", "first call s", "same bits"]
    table = Table("case", *(Column(header, justify="right") for header in headers), title=title)
    for name, row in rows.items():
        lead, ratio = row[engines[0]], speedup(row)
        times = [timing.failure or f"{timing.best * 1e3:.4g}" for timing in row.values()]
        exact = "yes" if lead.exact else "no"
        table.add_row(name, *times, f"{ratio:.2f}x" if ratio else "", f"{lead.first:.2f}", exact)
    if ratios := [ratio for row in rows.values() if (ratio := speedup(row))]:
        mean = statistics.geometric_mean(ratios)
        table.caption = f"{mean:.2f}x geometric mean over {len(ratios)}, worst {min(ratios):.2f}x"
    return table


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, help="default: tilery and a peer")
    parser.add_argument("--only", nargs="+", metavar="CASE", default=[])
    parser.add_argument(
        "--size", nargs="+", type=int, help="time these, not each case's large size"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the speed-ups there")
    options = parser.parse_args()
    if unknown := set(options.only).difference(*map(cases_of, options.suites)):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def main() -> int:
    options, console = parse_arguments(), Console()
    groups, failed = {}, False
    for suite in options.suites:
        engines = options.engines or ["tilery", USUAL_PEER.get(suite, "numba")]
        known = cases_of(suite)
        cases = [(name, known[name]) for name in options.only or known if name in known]
        if options.size:
            cases = [
                (f"{name} {size}", replace(case, large=size))
                for name, case in cases
                for size in options.size
            ]
        if not cases:
            continue
        # Redrawn only between cases, since a thread that did it would disturb the timings.
        progress = track(cases, suite, auto_refresh=False, console=console, transient=True)
        rows = {name: measure(case, engines, options.repeats) for name, case in progress}
        title = f"{suite}, {engines[0]} against {' or '.join(engines[1:]) or 'nothing'}"
        console.print(report(title, engines, rows))
        failed |= any(row[engines[0]].failure for row in rows.values())
        if ratios := {name: ratio for name, row in rows.items() if (ratio := speedup(row))}:
            groups[title] = ratios
    if options.chart and groups:
        options.chart.write_text(chart(groups), encoding="utf-8")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

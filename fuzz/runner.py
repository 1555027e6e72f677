"""Judges the cases of many seeds, and keeps and reduces those that are at fault."""

import sys
from argparse import ArgumentParser
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tilery.fallback import residual, variant  # noqa: F401  Each child would import these anew.
from tilery.reduce.kernel.case import warm_up
from tilery.reduce.kernel.reduction import reduce_case
from tilery.reduce.language import ReductionError
from tilery.tools.checking.findings import Kind
from tilery.tools.checking.trial import SECONDS


def parser(description):
    parser = ArgumentParser(description=description)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--no-reduce", action="store_true", help="keep faults as they were found")
    parser.add_argument("--output", type=Path, default=Path("build/fuzz"), metavar="FOLDER")
    return parser


def run(options, noun, judged, is_fault):
    """Exit with 1 if there is a fault. `judged(seeds)` yields a case and its finding for each."""
    options.output.mkdir(parents=True, exist_ok=True)
    warm_up()
    counts, faults = Counter(), 0
    seeds = range(options.first, options.first + options.count)
    with suppress(KeyboardInterrupt):
        for seed, (case, finding) in zip(seeds, judged(seeds), strict=True):
            counts[finding.kind] += 1
            if finding.kind is not Kind.SAME:
                print(f"seed {seed} {finding}".partition("\n")[0], flush=True)
            if is_fault(seed, finding):
                faults += 1
                path = options.output / f"{noun}_{seed}.py"
                _keep(case, path, finding.is_fault and not options.no_reduce)
            if counts.total() % 100 == 0:
                print(_summary(counts, noun), flush=True)
    print(_summary(counts, noun))
    sys.exit(bool(faults))


def _keep(case, path, reduces):
    path.write_text(case.script())
    if reduces:
        try:
            print(f"  {path}: {reduce_case(case, SECONDS, path.write_text).culprit}", flush=True)
        except ReductionError as error:
            print(f"  {path}: {error}", flush=True)


def _summary(counts, noun):
    kinds = ", ".join(f"{count} {kind.name.lower()}" for kind, count in counts.most_common())
    return f"{counts.total()} {noun}s: {kinds}"

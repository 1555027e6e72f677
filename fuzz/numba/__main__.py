"""python -m fuzz.numba [--first SEED] [--count N] [--output FOLDER]"""

import sys
from argparse import ArgumentParser
from pathlib import Path

from fuzz.numba.cases import case_of
from numba.core.errors import NumbaError


def main():
    parser = ArgumentParser(description="Compare random functions with Numba.")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--output", type=Path, default=Path("build/fuzz"), metavar="FOLDER")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    faults = refusals = 0
    for seed in range(options.first, options.first + options.count):
        case = case_of(seed)
        try:
            difference = case.difference()
        except NumbaError:
            refusals += 1
            continue
        if difference:
            faults += 1
            (path := options.output / f"numba_{seed}.py").write_text(case.source)
            print(f"{path}: {difference}", flush=True)
    print(f"{options.count} functions: {faults} differ, and Numba refused {refusals}")
    sys.exit(bool(faults))


main()

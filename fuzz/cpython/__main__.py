"""Compares compiled code with CPython on the cases of its own tests.

    python -m fuzz.cpython [--types N] [--cases N] [--refusals] [MODULE ...]

It needs a Python that has its `test` package. The exit status is 1 if any case differs.
"""

import argparse
import importlib.util
import pickle
import sys
from collections import Counter, defaultdict

from fuzz.cpython.recording import record
from fuzz.cpython.replay import Verdict, judge, type_of

_STR = "str" if sys.version_info >= (3, 13) else "unicode"
MODULES = ("list", "tuple", "deque", "heapq", "bisect", "dict", "defaultdict", "set", _STR)


def chosen(cases, most_types, most_cases):
    """Yield, for each statement, an even spread of the cases of its commonest types."""
    groups = defaultdict(lambda: defaultdict(list))
    for case in cases:
        groups[case.statement][type_of(pickle.loads(case.operands))].append(case)
    for by_type in groups.values():
        for group in sorted(by_type.values(), key=len, reverse=True)[:most_types]:
            yield from group[:: -(-len(group) // most_cases)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("modules", nargs="*", default=MODULES, help="`set` is test.test_set")
    parser.add_argument("--types", type=int, default=20, help="of operands, for each statement")
    parser.add_argument("--cases", type=int, default=2000, help="for each of those types")
    parser.add_argument("--refusals", action="store_true", help="show them, and the limits")
    options = parser.parse_args()
    for module in options.modules:
        if not (
            importlib.util.find_spec("test") and importlib.util.find_spec(f"test.test_{module}")
        ):
            parser.error(f"this Python was installed without test.test_{module}")
    differences = 0
    for module in options.modules:
        counts, shown = Counter(), set()
        for case in chosen(record(f"test_{module}"), options.types, options.cases):
            verdict, detail = judge(case)
            counts[verdict] += 1
            operands = pickle.loads(case.operands)
            key = verdict, case.statement, type_of(operands)
            if key not in shown and (verdict is Verdict.DIFFERS or (detail and options.refusals)):
                shown.add(key)
                statement = case.statement.format(*(f"{x!a:.60}" for x in operands))
                print(f"  {verdict.name}: {statement}: {detail}", flush=True)
        print(f"{module}:", ", ".join(f"{counts[x]} {x.value}" for x in Verdict), flush=True)
        differences += counts[Verdict.DIFFERS]
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())

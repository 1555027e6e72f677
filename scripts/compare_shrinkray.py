"""Reduce failing scripts with Tilery and with Shrink Ray, and print a table.

    python scripts/compare_shrinkray.py [PATH_OF_SHRINKRAY]

Each script is a module of the standard library and one call. CPU time includes the test's.
Shrink Ray needs Python 3.12: on an older one, pip installs a forerunner that lacks these options.
"""

import importlib
import inspect
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# A module, the call, and the last line of the traceback, which must stay.
CASES = (
    ("colorsys", "hls_to_rgb(*rgb_to_hls(2, 0, 0))", "ZeroDivisionError"),
    ("graphlib", "list(TopologicalSorter({1: [2], 2: [1]}).static_order())", "CycleError: "),
    ("fnmatch", "fnmatch('a', b'[a-c]*')", "TypeError: cannot use a bytes pattern"),
)
RESULT = "out"  # with an ending, Shrink Ray would download a tree-sitter grammar for it
TEST = """#!/bin/sh
echo >> '{folder}/calls'
ulimit -t 1 && ulimit -v 1000000 || exit 2
'{python}' -I -S "$1" 2>&1 < /dev/null | tail -n 1 | grep -q '^{error}'
"""


def measure(command: list[str], folder: Path, text: str) -> tuple[float, ...]:
    """Lines and bytes left, calls of the test, and CPU time."""
    (folder / "calls").write_text("")
    for name in ("in.py", RESULT):
        (folder / name).write_text(text)
    before = os.times()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    spent = sum(os.times()[2:4]) - sum(before[2:4])
    result = (folder / RESULT).read_bytes().strip()
    lines = sum(bool(line.strip()) for line in result.splitlines())
    return lines, len(result), len((folder / "calls").read_text()), spent


def row(module: str, call: str, error: str, folder: Path, shrinkray: str) -> str:
    text = f"{inspect.getsource(importlib.import_module(module))}\n{call}\n"
    test = folder / "test.sh"
    test.write_text(TEST.format(folder=folder, python=sys.executable, error=error))
    test.chmod(0o755)
    options = ["--parallelism=1", "--ui=basic", "--no-history", "--formatter=none", "--timeout=30"]
    options += ["--no-llm", "--no-restart", "--assume-deterministic"]
    commands = (
        [sys.executable, "-m", "tilery", "reduce", "in.py", "-o", RESULT, "--", str(test)],
        [shrinkray, *options, str(test), RESULT],
    )
    ours, theirs = (measure(command, folder, text) for command in commands)
    figures = [f"{round(a, 1)} / {round(b, 1)}" for a, b in zip(ours, theirs, strict=True)]
    cells = [f"{module} ({len(text.splitlines())})", error.partition(":")[0], *figures]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Script (lines) | Wanted | Lines left | Bytes left | Test calls | CPU seconds |")
    print("|---|---|---|---|---|---|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as name:
            print(row(*case, Path(name), [*sys.argv[1:], "shrinkray"][0]), flush=True)

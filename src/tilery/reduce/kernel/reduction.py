"""Turns a failing case into a bug report."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from tilery.reduce import engine, files
from tilery.reduce.command import same_file
from tilery.reduce.judge import Verdict
from tilery.reduce.kernel.blame import blame
from tilery.reduce.kernel.case import Case, warm_up
from tilery.reduce.kernel.extraction import case_of
from tilery.reduce.kernel.language import Cases, CaseVariant
from tilery.reduce.language import ReductionError
from tilery.tools.checking.check import call_of
from tilery.tools.checking.findings import WRONG_VALUE, Finding
from tilery.tools.checking.outcome import KernelCall
from tilery.tools.checking.trial import SECONDS

_SECONDS_ONCE_SMALL = 1.0  # A candidate that needs more most likely has an endless loop.


@dataclass(frozen=True)
class Reduction:
    case: Case
    finding: Finding
    culprit: str  # This is the first pass whose output is wrong.
    steps: int

    @property
    def script(self) -> str:
        heading = [f"The kernel {self.finding}", f"First wrong pass: {self.culprit}"]
        comments = (f"# {line}\n" for part in heading for line in part.splitlines())
        return "".join(comments) + self.case.script()

    def __str__(self) -> str:
        return self.script


def reduce(
    kernel: object,
    /,
    *args: Any,
    save_as: str | os.PathLike[str] | None = None,
    time_limit: float = SECONDS,
    **keywords: Any,
) -> Reduction:
    """Shrink a call that `tilery.check` finds at fault, and write it as a script of its own.

    The script is `save_as`, or else a new file `tilery_bug_N.py`. It always holds the best so far.
    """
    call = call_of(kernel, args, keywords, time_limit)
    unused = (path for n in count(1) if not (path := Path(f"tilery_bug_{n}.py")).exists())
    path = Path(save_as) if save_as else next(unused)
    if path.exists() and any(same_file(path, source) for source in _sources(call)):
        raise ReductionError(f"the script would overwrite {path}, one of the program's own files")
    if path.is_dir() or not path.parent.is_dir():
        raise ReductionError(f"the script {path} must be a file in a folder that exists")
    reduction = reduce_case(case_of(call), time_limit, lambda text: files.save(path, text.encode()))
    print(f"tilery: wrote {path}; first wrong pass: {reduction.culprit}", file=sys.stderr)
    return reduction


def _sources(call: KernelCall) -> set[Path]:
    names = [f.__code__.co_filename for f in call.program().values if isinstance(f, FunctionType)]
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return {Path(name) for name in (*names, *(vars(m).get("__file__") for m in modules)) if name}


def reduce_case(
    case: Case,
    seconds: float,
    save: Callable[[str], None] = lambda script: None,
) -> Reduction:
    """Shrink a failing case. `save` is given each script that is better than the last."""
    warm_up()
    first = case.finding(seconds)
    if not first.is_fault:
        raise ReductionError(f"there is nothing to reduce: on its own, the kernel {first}")
    if case.finding(_SECONDS_ONCE_SMALL).is_like(first):
        seconds = min(seconds, _SECONDS_ONCE_SMALL)
    best, must_return = first, first.symptom == WRONG_VALUE

    def test(script: bytes) -> Verdict:
        nonlocal best
        finding = case.finding_of(script.decode(), seconds, must_return=must_return)
        best = finding if finding.is_like(first) else best
        return Verdict(best is finding, f"The failure comes and goes: now the kernel {finding}")

    start = CaseVariant(case)
    result = engine.reduce(
        Cases(start), start.script, test, report=lambda better: save(better.data.decode())
    )
    smallest = result.program.case
    reduction = Reduction(smallest, best, blame(smallest, seconds), result.steps)
    save(reduction.script)
    return reduction

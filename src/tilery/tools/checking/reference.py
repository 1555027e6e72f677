"""Makes a call as plain Python. This changes the process for good, so it is for a child."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tilery.api.kernel import Kernel
from tilery.tools.checking.comparison import Tolerance
from tilery.tools.checking.findings import Finding, Kind
from tilery.tools.checking.isolation import SideEffectBlocker
from tilery.tools.checking.nondeterminism import Perturbation
from tilery.tools.checking.outcome import KernelCall, Outcome, outcome_of
from tilery.tools.checking.program import Reachable
from tilery.tools.checking.reach import is_library, reachable
from tilery.tools.checking.tolerance import tolerance_for

_SLOT = vars(Kernel)["__call__"]


@dataclass(frozen=True)
class ReferenceRun:
    outcome: Outcome
    tolerance: Tolerance
    was_filled: bool


def interpret(call: KernelCall, program: Reachable, fill: int) -> ReferenceRun | Finding:
    values, blocker = program.values, SideEffectBlocker()
    perturbation = Perturbation(values, fill)
    called: set[Kernel] = set()

    def target(kernel: Kernel) -> Any:
        if is_library(kernel.py_func):  # The loop of a ufunc exists only as compiled code.
            return blocker.suspended()(perturbation.removed()(_SLOT.__get__(kernel)))
        called.add(kernel)
        return kernel.py_func

    # Every kernel is interpreted, however it is reached.
    Kernel.__call__ = property(target, _SLOT.__set__)  # type: ignore[assignment]
    outcome = outcome_of(call, program, call.kernel.py_func)
    if blocker.attempt:
        return Finding(Kind.UNDECIDED, f"it {blocker.attempt}, which must not happen twice")
    tolerance = tolerance_for(values + reachable(*called), call.kernel.options)
    return ReferenceRun(outcome, tolerance, perturbation.has_filled)

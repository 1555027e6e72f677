"""Makes a call as plain Python. This changes the process for good, so it is for a child."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from tilery.api.interpreted import with_signatures
from tilery.api.kernel import Kernel
from tilery.fallback.splitting_kernel import SplittingKernel
from tilery.tools.checking.findings import Finding, Kind
from tilery.tools.checking.isolation import SideEffectBlocker
from tilery.tools.checking.nondeterminism import Perturbation
from tilery.tools.checking.outcome import KernelCall, Outcome, outcome_of
from tilery.tools.checking.program import Reachable
from tilery.tools.checking.reach import is_library
from tilery.tools.checking.rounding import Rounding

_SLOT = vars(Kernel)["__call__"]
_cpu_time = partial(time.clock_gettime, time.CLOCK_PROCESS_CPUTIME_ID)  # Others are replaced.


@dataclass(frozen=True)
class ReferenceRun:
    outcome: Outcome
    seconds: float
    was_filled: bool
    has_limits: bool  # It reached a kernel that is not under `jit`.
    has_fastmath: bool  # It reached a kernel with `fastmath`.
    has_erred: bool  # Some inexact operation was given a rounding error.


def interpret(
    call: KernelCall, program: Reachable, fill: int, rounding: Rounding | None = None
) -> ReferenceRun | Finding:
    """Return Python's outcome, with `fill` in uninitialised memory and the errors of `rounding`."""
    start, blocker = _cpu_time(), SideEffectBlocker()
    perturbation = Perturbation(program.values, fill)
    called = {call.kernel}

    def python_of(kernel: Kernel) -> Callable[..., Any]:
        function = rounding(kernel.py_func) if rounding else kernel.py_func
        return with_signatures(function, kernel.options.signatures)

    def run(kernel: Kernel, /, *args: Any, **keywords: Any) -> Any:
        with ExitStack() as stack:
            if is_library(kernel.py_func):  # The loop of a ufunc exists only as compiled code.
                stack.enter_context(blocker.suspended())
                stack.enter_context(perturbation.removed())
                if rounding:
                    stack.enter_context(rounding.removed())
                return _SLOT.__get__(kernel)(*args, **keywords)
            assert rounding
            stack.enter_context(rounding.under(kernel.options))
            return python_of(kernel)(*args, **keywords)

    def target(kernel: Kernel) -> Callable[..., Any]:
        called.add(kernel)
        if is_library(kernel.py_func) or (rounding and rounding.is_changed_by(kernel.options)):
            return partial(run, kernel)
        return python_of(kernel)

    # Every kernel is interpreted, however it is reached.
    Kernel.__call__ = property(target, _SLOT.__set__)  # type: ignore[assignment]
    outcome = outcome_of(call, program, python_of(call.kernel))
    if blocker.attempt:
        return Finding(Kind.UNDECIDED, f"it {blocker.attempt}, which must not happen twice")
    has_erred = bool(rounding and rounding.noise.has_erred)
    has_limits = not all(isinstance(kernel, SplittingKernel) for kernel in called)
    has_fastmath = any(kernel.options.fastmath for kernel in called)
    seconds = _cpu_time() - start
    return ReferenceRun(
        outcome, seconds, perturbation.has_filled, has_limits, has_fastmath, has_erred
    )

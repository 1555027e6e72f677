"""Makes one call in Python and in compiled code. Each run is a fork of the same state."""

from __future__ import annotations

import signal
import warnings
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from tilery.tools.checking.child import TIMED_OUT, limit_time, result_of
from tilery.tools.checking.findings import Finding, Kind
from tilery.tools.checking.nondeterminism import FILLS
from tilery.tools.checking.outcome import KernelCall, Outcome, outcome_of
from tilery.tools.checking.program import Reachable
from tilery.tools.checking.reference import ReferenceRun, interpret
from tilery.tools.checking.verdict import verdict

T = TypeVar("T")

SECONDS = 10.0  # The interpreter gets this much CPU time by default.
_COMPILE_SECONDS = 30.0


def trial(prepare: Callable[[], KernelCall], seconds: float = SECONDS) -> Finding:
    """Compare the two runs of the call that `prepare` returns.

    `prepare` runs in a child too, so nothing that it or the call does reaches this process.
    """

    def prepare_and_judge() -> Finding:
        warnings.simplefilter("ignore")
        np.seterr(all="ignore")
        call = prepare()
        program = call.program()
        limit_time(0)  # Each run has a limit of its own.
        return _judge(call, program, seconds)

    return _in_child(prepare_and_judge, seconds + _COMPILE_SECONDS, Kind.TOO_LARGE, Kind.UNDECIDED)


def _judge(call: KernelCall, program: Reachable, seconds: float) -> Finding:
    def interpreted(fill: int) -> ReferenceRun | Finding:
        run = partial(interpret, call, program, fill)
        return _in_child(run, seconds, Kind.TOO_LARGE, Kind.UNDECIDED)

    def compiled() -> Outcome:
        return outcome_of(call, program, call.kernel)

    if isinstance(reference := interpreted(FILLS[0]), Finding):
        return reference
    if (finding := _unusable_reference(reference.outcome, call)) is not None:
        return finding
    actual = _in_child(compiled, seconds + _COMPILE_SECONDS, Kind.HANG, Kind.CRASH)
    if isinstance(actual, Finding):
        return actual
    finding = verdict(actual, reference, call.kernel.options, [])
    if finding.kind is not Kind.DIFFERENT:
        return finding
    # Compiled code is not to blame for what Python itself does not repeat.
    repeats = []
    for fill in FILLS[1:] if reference.was_filled else FILLS[1:2]:
        if isinstance(repeat := interpreted(fill), Finding):
            return repeat
        repeats.append(repeat.outcome)
    return verdict(actual, reference, call.kernel.options, repeats)


def _unusable_reference(expected: Outcome, call: KernelCall) -> Finding | None:
    if not (error := expected.error):
        return None
    if issubclass(error.builtin, MemoryError | RecursionError):
        return Finding(Kind.TOO_LARGE, f"Python raises {error}")
    # An OSError may only mean that the child lacks its parent's pipes.
    if call.must_return or issubclass(error.builtin, OSError):
        return Finding(Kind.UNDECIDED, f"Python raises {error}")
    return None


def _in_child(work: Callable[[], T], seconds: float, if_slow: Kind, if_dead: Kind) -> T | Finding:
    def limited() -> T | Finding:
        limit_time(seconds)
        try:
            return work()
        except Exception as error:
            return Finding(Kind.UNDECIDED, repr(error))

    result, status = result_of(limited)
    if result is not None:
        return result
    if status in TIMED_OUT:
        told = "no result after" if if_slow is Kind.HANG else "Python needs more than"
        return Finding(if_slow, f"{told} {seconds:g} s")
    ending = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
    return Finding(if_dead, f"the process ended: {ending}")

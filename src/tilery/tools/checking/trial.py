"""Makes one call in Python and in compiled code. Each run is a fork of the same state."""

from __future__ import annotations

import resource
import signal
import warnings
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from tilery.tools.checking.child import TIMED_OUT, limit_time, result_of
from tilery.tools.checking.findings import Finding, Kind
from tilery.tools.checking.fresh_process import in_fresh_process
from tilery.tools.checking.noise import Noise
from tilery.tools.checking.nondeterminism import FILLS
from tilery.tools.checking.outcome import FORKED, KernelCall, Outcome, outcome_of
from tilery.tools.checking.program import Reachable
from tilery.tools.checking.reference import ReferenceRun, interpret
from tilery.tools.checking.rounding import Rounding
from tilery.tools.checking.verdict import Verdict

T = TypeVar("T")

SECONDS = 10.0  # The interpreter gets this much CPU time by default.
_COMPILE_SECONDS = 30.0
# Reruns go on until so many in a row have explained nothing, or fewer once their time is used up.
_PATIENCE, _LEAST_PATIENCE, _MOST_RERUNS = 40, 8, 600
_SLOWDOWN = 200  # A rerun that takes this many times as long as Python's own run may never end.


def trial(prepare: Callable[[], KernelCall], seconds: float = SECONDS) -> Finding:
    """Compare the two runs of the call that `prepare` returns.

    `prepare` runs in a child too, so nothing that it or the call does reaches this process.
    """
    finding = _forked_trial(prepare, seconds)
    if finding.symptom != FORKED:
        return finding
    again = in_fresh_process(partial(_forked_trial, prepare, seconds))
    return finding if again is None else again


def _forked_trial(prepare: Callable[[], KernelCall], seconds: float) -> Finding:
    def prepare_and_judge() -> Finding:
        warnings.simplefilter("ignore")
        call = prepare()
        np.seterr(all="ignore")  # The call has its own state.
        program = call.program()
        limit_time(0)  # Each run has a limit of its own.
        return _judge(call, program, seconds)

    return in_child(prepare_and_judge, seconds + _COMPILE_SECONDS, Kind.TOO_LARGE, Kind.UNDECIDED)


def _judge(call: KernelCall, program: Reachable, seconds: float) -> Finding:
    def interpreted(fill: int) -> ReferenceRun | Finding:
        run = partial(interpret, call, program, fill)
        return in_child(run, seconds, Kind.TOO_LARGE, Kind.UNDECIDED)

    def compiled() -> Outcome:
        return outcome_of(call, program, call.kernel)

    if isinstance(reference := interpreted(FILLS[0]), Finding):
        return reference
    if (finding := _unusable_reference(reference.outcome, call)) is not None:
        return finding
    actual = in_child(compiled, seconds + _COMPILE_SECONDS, Kind.HANG, Kind.CRASH)
    if isinstance(actual, Finding):
        return actual
    verdict = Verdict(actual, reference, call.kernel.options)
    for fill in FILLS[1:] if reference.was_filled else FILLS[1:2]:
        if verdict.unexplained:
            if isinstance(repeat := interpreted(fill), Finding):
                return repeat
            verdict.add_repeat(repeat.outcome)
    if verdict.unexplained:
        _rerun_with_errors(verdict, call, program, reference, seconds)
    return verdict.finding()


def _rerun_with_errors(
    verdict: Verdict, call: KernelCall, program: Reachable, reference: ReferenceRun, budget: float
) -> None:
    """Give the verdict runs of Python with rounding errors, while they explain its differences."""
    rounding = Rounding(program, call.kernel.options, has_fastmath=reference.has_fastmath)
    limit = 1 + _SLOWDOWN * reference.seconds
    deadline, useful, unfinished = _children_seconds() + budget, 0, 0
    for number in range(_MOST_RERUNS):
        rounding.noise = Noise(number)
        run = partial(interpret, call, program, FILLS[0], rounding)
        rerun = in_child(run, limit, Kind.TOO_LARGE, Kind.UNDECIDED)
        if isinstance(rerun, ReferenceRun) and not rerun.has_erred:
            return
        before = verdict.unexplained
        verdict.add_rerun(
            None if isinstance(rerun, Finding) else rerun.outcome, rounding.noise.share
        )
        useful = number + 1 if verdict.unexplained < before else useful
        unfinished += isinstance(rerun, Finding)
        is_late = _children_seconds() > deadline
        # The longer it took to explain some differences, the longer the last may take.
        patience = max(useful, _LEAST_PATIENCE if is_late else _PATIENCE)
        if (
            not verdict.unexplained
            or number + 1 >= useful + patience
            or (is_late and unfinished > 1)
        ):
            return


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _unusable_reference(expected: Outcome, call: KernelCall) -> Finding | None:
    if not (error := expected.error):
        return None
    if issubclass(error.builtin, MemoryError | RecursionError):
        return Finding(Kind.TOO_LARGE, f"Python raises {error}")
    # An OSError may only mean that the child lacks its parent's pipes.
    if call.must_return or issubclass(error.builtin, OSError):
        return Finding(Kind.UNDECIDED, f"Python raises {error}")
    return None


def in_child(work: Callable[[], T], seconds: float, if_slow: Kind, if_dead: Kind) -> T | Finding:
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

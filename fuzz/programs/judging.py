"""Runs a program in Python and compiled, and compares what each run leaves behind."""

import gc
import re
import signal
import sys
import warnings
from collections import Counter
from itertools import count
from typing import NamedTuple

import numpy as np

from fuzz.programs.graphs import outline
from tilery.api.specialise import library
from tilery.tools.checking.findings import WRONG_VALUE, Finding, Kind
from tilery.tools.checking.outcome import finding_for

_MAX_STEPS = 2000
_NUMPY_NUMBER = re.compile(r"np\.(?:float64|int64)\((.*)\)")


class Endless(BaseException):
    """Python has taken too many steps."""


class Outcome(NamedTuple):
    error: str | None  # This is the name of its class.
    graph: list  # This is the outline of the result and of all that the call was given.
    references: list[int]  # Each object that it was given has so many, once the result is gone.


def judge(scope):
    """Compare `kernel` with `compiled` on each of the `INPUTS`, which are among these globals."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for make in scope["INPUTS"]:
            if not (finding := _judge_input(scope, make)):
                return finding
    if not getattr(scope["compiled"], "has_code", True):
        return Finding(Kind.UNDECIDED, "jit has not compiled it as a whole")
    return Finding(Kind.SAME)


def _judge_input(scope, make):
    try:
        expected = _outcome(scope, make, limited(scope["kernel"]), lambda error: None)
    except Endless:
        return Finding(Kind.TOO_LARGE)
    leaked = library().leaked_blocks
    actual = _outcome(scope, make, scope["compiled"], finding_for)
    if isinstance(actual, Finding):
        return actual
    if actual.error != expected.error:
        told = f"{actual.error or 'no error'}, not {expected.error or 'no error'}"
        return Finding(Kind.DIFFERENT, f"it raises {told}", told)
    for got, want in zip(actual.graph, expected.graph, strict=False):
        if not _agrees(got, want):
            return Finding(Kind.DIFFERENT, f"it leaves {got}, not {want}", WRONG_VALUE)
    if leaked := library().leaked_blocks - leaked:
        return Finding(Kind.DIFFERENT, f"it leaks {leaked} blocks", "leak")
    if actual.references != expected.references:
        told = f"its inputs have {actual.references} references, not {expected.references}"
        return Finding(Kind.DIFFERENT, told, "references")
    return Finding(Kind.SAME)


def _outcome(scope, make, function, finding_for):
    arguments, result, name = make(), None, None
    _, given = outline((*arguments, scope.get("shared")))
    try:
        result = function(*arguments)
        result = result, function(*arguments)  # This call sees what the first has left.
    except Exception as error:
        if (finding := finding_for(error)) is not None:
            return finding
        name = type(error).__name__
    graph = outline((result, scope.get("shared"), *given))[0]
    del result
    gc.collect()
    in_tuples = _references_of_tuples([[*arguments, scope.get("shared")], *outline(given)[1]])
    return Outcome(name, graph, [sys.getrefcount(x) - in_tuples[id(x)] for x in given])


def _references_of_tuples(objects):
    """Count the references that these hold through tuples, which may be shared or be copies."""
    tuples, pending = {}, gc.get_referents(*objects, *(getattr(x, "__dict__", 0) for x in objects))
    while pending:
        if isinstance(value := pending.pop(), tuple) and id(value) not in tuples:
            tuples[id(value)] = value
            pending += value
    return Counter(id(item) for value in tuples.values() for item in value)


def limited(function):
    """Return the function, made to raise `Endless` after too many steps."""

    def stop(*_):
        raise Endless

    def run(*arguments):
        steps, before = count(), sys.gettrace()

        def trace(frame, event, argument):
            if next(steps) > _MAX_STEPS:
                # Raising ends the tracing, and a `finally` may drop the exception.
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
                stop()
            return trace

        signal.signal(signal.SIGVTALRM, stop)
        sys.settrace(trace)
        try:
            return function(*arguments)
        finally:
            sys.settrace(before)
            if any(signal.setitimer(signal.ITIMER_VIRTUAL, 0)):
                stop()

    return run


def _agrees(got, want):
    """Compare outlines. A Python number may come back as the 64-bit NumPy number of equal value."""
    if isinstance(got, tuple | list) and isinstance(want, tuple | list):
        return len(got) == len(want) and all(map(_agrees, got, want))
    if isinstance(got, str) and (number := _NUMPY_NUMBER.fullmatch(got)):
        return want in (got, number[1], number[1].removesuffix(".0"))
    return got == want

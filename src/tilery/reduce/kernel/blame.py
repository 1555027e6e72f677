"""Finds the first pass whose output is wrong, by running fewer and fewer of the passes."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import replace

from tilery import pipeline
from tilery.reduce.kernel.case import Case

UNOPTIMISED = "the front end or the back end: it fails with no optimisation at all"


def blame(case: Case, seconds: float) -> str:
    """Return the name of the first pass with which the case goes wrong."""
    names = [step.name for step in pipeline.passes(case.options, [])]

    def fails(count: int) -> bool:
        options = replace(case.options, tuning=replace(case.options.tuning, pass_limit=count))
        return replace(case, options=options).finding(seconds).is_fault

    count = bisect_left(range(len(names)), True, key=fails)
    return names[count - 1] if count else UNOPTIMISED

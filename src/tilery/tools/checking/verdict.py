"""Judges the outcome of compiled code by that of Python."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from tilery.options import Options
from tilery.tools.checking.comparison import EXACT, Tolerance, difference, same_elements
from tilery.tools.checking.findings import WRONG_VALUE, Finding, Kind
from tilery.tools.checking.outcome import Outcome, Raised
from tilery.tools.checking.reference import ReferenceRun
from tilery.tools.checking.state import Header

_BUT_FOR_ZEROS = "but for the signs of zeros that a minimum, a maximum or a sort chose"
_NONDETERMINISTIC = "what Python itself does not repeat, such as the time or what np.empty leaves"
_MAY_BE_ROUNDING = (
    "\nSome of its operations may differ in the last digits. "
    "If it branches on those, or magnifies them, this is no fault."
)


def verdict(
    actual: Outcome, reference: ReferenceRun, options: Options, repeats: list[Outcome]
) -> Finding:
    """Return the finding for a compiled run.

    `repeats` are further runs of Python. What varies among them is not compared.
    """
    expected, tolerance = reference.outcome, reference.tolerance
    if any(_structure(repeat) != _structure(expected) for repeat in repeats):
        return Finding(Kind.UNDECIDED, f"its course depends on {_NONDETERMINISTIC}")
    error = expected.error
    is_numeric = error and issubclass(error.builtin, ArithmeticError | ValueError)
    if is_numeric and options.error_model == "numpy":
        return Finding(Kind.UNDECIDED, f'error_model="numpy" spares it {error}')
    if actual.error or error:
        return _compare_errors(actual.error, error)
    if not repeats and not any(_differences(actual, expected, [], EXACT)):
        return Finding(Kind.SAME, "bit for bit")
    if found := next(filter(None, _differences(actual, expected, repeats, tolerance)), None):
        return Finding(Kind.DIFFERENT, found + _MAY_BE_ROUNDING * tolerance.rounding, WRONG_VALUE)
    if repeats:
        return Finding(Kind.SAME, f"but for {_NONDETERMINISTIC}")
    return Finding(Kind.SAME, "within rounding" if tolerance.rounding else _BUT_FOR_ZEROS)


def _structure(outcome: Outcome) -> object:
    shapes = [
        (name, value if isinstance(value, Header) else getattr(value, "shape", ()))
        for name, value in outcome.parts
    ]
    return outcome.error and outcome.error.name, shapes


def _differences(
    actual: Outcome, expected: Outcome, repeats: list[Outcome], tolerance: Tolerance
) -> Iterator[str | None]:
    """Yield the difference of each part. If the parts do not line up, a header differs first."""
    runs = (run.parts for run in (expected, actual, *repeats))
    for (name, want), (_, got), *again in zip(*runs, strict=False):
        for _, other in again:
            got = _mask_nondeterminism(got, want, other)
        yield _difference(got, want, tolerance, name)
    # Formatting can magnify a difference in the last digit.
    if not tolerance.rounding and all(len(r.printed) == len(expected.printed) for r in repeats):
        printed = actual.printed
        for repeat in repeats:
            printed = _mask_nondeterminism(printed, expected.printed, repeat.printed)
        if _difference(printed, expected.printed, tolerance):
            for got, want in zip_longest(chain(*printed), chain(*expected.printed)):
                if difference(got, want, tolerance):
                    yield f"it prints {got!r} where Python prints {want!r}"


def _difference(got: Any, want: Any, tolerance: Tolerance = EXACT, name: str = "") -> str | None:
    if not isinstance(want, np.ndarray) and pickle.dumps(got) == pickle.dumps(want):
        return None  # This is far quicker for a long list, and right for NaT.
    return difference(got, want, tolerance, name)


def _mask_nondeterminism(got: Any, want: Any, other: Any) -> Any:
    """Return `got`, with Python's value wherever two runs of Python disagree."""
    arrays = [value for value in (got, want, other) if isinstance(value, np.ndarray)]
    if len(arrays) == 3 and len({(array.dtype, array.shape) for array in arrays}) == 1:
        got = got.copy()
        np.copyto(got, want, where=~same_elements(other, want, EXACT))
        return got
    if not _difference(other, want):
        return got
    if type(got) is type(want) is type(other) is list and len(got) == len(want) == len(other):
        return list(map(_mask_nondeterminism, got, want, other))
    return want


def _compare_errors(actual: Raised | None, expected: Raised | None) -> Finding:
    """Compare the exceptions alone. Writes before them may differ, as loops are reordered."""
    got, want = (error.name if error else "nothing" for error in (actual, expected))
    if actual and actual.finding is not None and (got != want or actual.is_refusal):
        return actual.finding
    if got == want:
        return Finding(Kind.SAME, f"both raise {got}")
    told = f"it raises {actual or got} where Python raises {want}"
    return Finding(Kind.DIFFERENT, told, f"{got} {want}")

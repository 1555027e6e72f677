"""Judges the outcome of compiled code by that of Python."""

from __future__ import annotations

from collections.abc import Iterator

from tilery.options import Options
from tilery.tools.checking.bounds import Mismatch, form_of
from tilery.tools.checking.findings import WRONG_VALUE, Finding, Kind
from tilery.tools.checking.outcome import Outcome, Raised
from tilery.tools.checking.reference import ReferenceRun
from tilery.tools.checking.state import Header

_NONDETERMINISTIC = "what Python itself does not repeat, such as the time or what np.empty leaves"
_SPARED = (ZeroDivisionError, OverflowError, ValueError)
_ON_ROUNDING = "its course depends on the rounding of inexact operations"


class Verdict:
    """Holds the differences between two outcomes, while further runs of Python explain them."""

    def __init__(self, actual: Outcome, reference: ReferenceRun, options: Options) -> None:
        expected = reference.outcome
        self._actual, self._expected = actual, expected
        self._settled = _excuse(actual.error, reference, options)
        self._explanations: list[str] = []
        self._reruns = 0
        self._mismatches: list[Mismatch] = []
        self._raises_otherwise = _raised(actual) != _raised(expected)
        # After a failure on a device, the arguments are either unchanged or partly written.
        is_unspecified = expected.error and options.target.has_device
        if self._settled is None and not self._raises_otherwise and not is_unspecified:
            self._mismatches = list(filter(len, _mismatches(actual, expected)))

    @property
    def unexplained(self) -> int:
        """The number of differences that further runs might explain."""
        if self._settled is not None:
            return 0
        return self._raises_otherwise + sum(map(len, self._mismatches))

    def add_repeat(self, repeat: Outcome) -> None:
        """Take a second run of Python. Compiled code is not to blame for what varies in it."""
        if _structure(repeat) != _structure(self._expected):
            self._settled = Finding(Kind.UNDECIDED, f"its course depends on {_NONDETERMINISTIC}")
            return
        before = self.unexplained
        for mismatch in filter(len, self._mismatches):
            mismatch.strike_unrepeated(repeat.parts)
        self._note(before, f"but for {_NONDETERMINISTIC}")

    def add_rerun(self, rerun: Outcome | None, share: float) -> None:
        """Take a run of Python that erred by `share` of each allowance, or None if it hung."""
        self._reruns += 1
        before = self.unexplained
        is_comparable = rerun and _raised(rerun) == _raised(self._expected)
        if self._raises_otherwise and rerun and _raised(rerun) == _raised(self._actual):
            self._settled = Finding(Kind.UNDECIDED, _ON_ROUNDING)
        for mismatch in filter(len, self._mismatches):
            if is_comparable or not mismatch.is_of_form:
                mismatch.strike_rounded(rerun.parts if rerun and is_comparable else [], share)
        self._note(before, "within rounding")

    def _note(self, before: int, explanation: str) -> None:
        if self.unexplained < before and explanation not in self._explanations:
            self._explanations.insert(0, explanation)

    def finding(self) -> Finding:
        if self._settled is not None:
            return self._settled
        actual, expected = self._actual.error, self._expected.error
        if self._raises_otherwise:
            got, want = (error.name if error else "nothing" for error in (actual, expected))
            told = f"it raises {actual or got} where Python raises {want}"
            return Finding(Kind.DIFFERENT, told, f"{got} {want}")
        remaining = list(filter(len, self._mismatches))
        for mismatch in remaining:
            # A bound needs reruns that can be compared.
            if mismatch.lost <= (0 if mismatch.is_of_form else self._reruns * 3 // 4):
                if not expected:
                    return Finding(Kind.DIFFERENT, str(mismatch), WRONG_VALUE)
                told = f"after {expected.name}, {mismatch}"
                return Finding(Kind.DIFFERENT, told, f"{WRONG_VALUE} after {expected.name}")
        if remaining:
            return Finding(Kind.UNDECIDED, _ON_ROUNDING)
        if expected:
            return Finding(Kind.SAME, f"both raise {expected.name}")
        return Finding(Kind.SAME, ", ".join(self._explanations) or "bit for bit")


def _raised(outcome: Outcome) -> object:
    return outcome.error and outcome.error.identity


def _structure(outcome: Outcome) -> object:
    forms = [form_of(part) for part in outcome.parts if not isinstance(part[1], list)]
    return _raised(outcome), forms


def _mismatches(actual: Outcome, expected: Outcome) -> Iterator[Mismatch]:
    """Yield the mismatch of each part. If the parts do not line up, a header differs first."""
    for index, (got, want) in enumerate(zip(actual.parts, expected.parts, strict=False)):
        yield (mismatch := Mismatch(index, got, want))
        if mismatch.is_of_form and (got[0] != want[0] or Header in (type(got[1]), type(want[1]))):
            return


def _excuse(actual: Raised | None, reference: ReferenceRun, options: Options) -> Finding | None:
    """Return the finding if an exception leaves nothing to compare."""
    expected = reference.outcome.error
    is_numeric = expected and issubclass(expected.builtin, _SPARED)
    if is_numeric and options.error_model == "numpy":
        return Finding(Kind.UNDECIDED, f'error_model="numpy" spares it {expected}')
    if actual and actual.finding is not None and (reference.has_limits or not actual.is_limit):
        is_pythons = expected and expected.text == actual.text and not actual.is_refusal
        return None if is_pythons else actual.finding
    if actual and expected and actual.identity != expected.identity and options.target.has_device:
        told = f"a GPU may raise any of several failures, and raises {actual}, not {expected.name}"
        return Finding(Kind.UNDECIDED, told)
    return None

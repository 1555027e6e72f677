"""Decides when the compiler may be started, by the work that the interpreter has done."""

from __future__ import annotations

from tilery.fallback import costs

MAX_FAILURES = 12  # So many translations may fail, in one function and all its helpers, for free.
_EAGERNESS = 4
_REPAYING = 100  # To compile takes about so many times `costs.HOT`.


class Ledger:
    """What a decorated function shares with its regions and helpers."""

    def __init__(self) -> None:
        self.calls = 0  # Its residual function counts them.
        self.failures = self.successes = 0  # These count translations.


def repays_compiling(work: int) -> bool:
    return work >= _REPAYING * costs.HOT


class Heat:
    """The work of one piece of code.

    It is hot at once if a single call of the decorated function does enough. So calls that are
    alike compile the same things, all in the first. What they do in all must repay the compiler.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._call = ledger, ledger.calls
        self._in_this_call = self._total = 0

    def add(self, work: int, *, factor: int = 1, is_spread: bool = False) -> bool:
        """Return whether it is hot. Work that `is_spread` was done since the last was added."""
        self._total += work
        if elapsed := self._ledger.calls - self._call:
            self._call, self._in_this_call = self._ledger.calls, 0
            work //= elapsed + 1 if is_spread else 1
        self._in_this_call += work
        # The first call is expected to wait for the compiler, and a later one may well be larger.
        enough = factor * costs.HOT // (_EAGERNESS if self._call <= 1 else 1)
        return self._in_this_call >= enough or repays_compiling(self._total // factor)

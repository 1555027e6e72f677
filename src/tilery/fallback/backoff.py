"""How often compiled code is still tried, where it keeps handing the work back."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain, repeat

PATIENCE = 16  # For each so many turns that the interpreter has had in a row, it gets one more.
MAX_PAUSE = 500
_ALWAYS = repeat(True).__next__


class Backoff:
    """Counts turns and never reads a clock, so that a program takes the same path on each run.

    Once compiled code would succeed again, few turns are lost beside those that had failed.
    """

    # This takes a turn, and returns whether to try compiled code in it. It runs no Python code,
    # since an interpreted loop may call it in each iteration.
    is_due: Callable[[], bool]

    def __init__(self) -> None:
        self._failures = 0
        self.is_due = _ALWAYS

    def fail(self) -> int:
        """Return how many turns this leaves to the interpreter."""
        pause = min(self._failures // PATIENCE, MAX_PAUSE)
        self._failures += 1 + pause  # The turns that are skipped count too.
        self.is_due = chain(repeat(False, pause), repeat(True)).__next__
        return 1 + pause

    def succeed(self) -> None:
        self._failures = 0
        self.is_due = _ALWAYS
